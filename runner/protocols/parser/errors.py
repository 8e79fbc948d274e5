"""Why a reply cannot be used, in words that a very small model can act on."""

import re
from collections.abc import Iterable
from typing import Any

CUT_OFF = "Your reply was cut off, so nothing ran. Write less at a time."
UNFINISHED = (
    "Your call stops before its end, so nothing ran. "
    "Close every quote and bracket, and write less at a time."
)
EMPTY = "Your reply was empty. Call one tool."
ONLY_REASONING = "Your reply held only reasoning. Now call one tool."
ONLY_QUOTED = "Your reply only talks about a call. To run it, send the call alone."
SEVERAL = "Your reply holds different calls, so nothing ran. Send exactly one."
UNREADABLE = "Your call cannot be read. Send it again as one valid JSON object."
UNCLOSED = "Your block has no closing fence, so nothing ran. Send it again, and end it with ```."
UNLABELLED = "Your block names no language, so nothing ran. Start it with {}."
FENCE_LINE = "Write each argument on the fence line as name=value, and the code below that line."
TEMPLATE = "You copied the format. Put in a real tool name and real values."

SURROGATE = re.compile("[\ud800-\udfff]")


class UnusableReply(Exception):
    """Nothing may run. The message tells the model what was wrong and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(encodable(message))


class NoCall(UnusableReply):
    """The reply makes no attempt at a call. `text` is the reply without its reasoning."""

    def __init__(self, text: str) -> None:
        super().__init__(
            "Your reply holds no tool call. "
            'Send one JSON object with "thought", "action" and "args".'
        )
        self.text = encodable(text)


class SeveralCalls(UnusableReply):
    """The reply lists whole calls, one after another. `tool` and `arguments` are the first."""

    def __init__(self, tool: str, args: dict[str, Any]) -> None:
        super().__init__(SEVERAL)
        self.tool, self.arguments = tool, args


def unknown_tool(name: object, tools: Iterable[str]) -> UnusableReply:
    is_named = isinstance(name, str) and name
    problem = f"There is no tool {quote(str(name))}." if is_named else "Your call names no tool."
    return UnusableReply(f"{problem} Use one of: {listing(tools)}.")


def encodable(text: str) -> str:
    """The text with lone surrogates replaced, so that it can be written as UTF-8."""
    return SURROGATE.sub("\ufffd", text)


def quote(text: str) -> str:
    """A short, one-line quotation of the model's own words."""
    return '"' + " ".join(text[:60].split()) + ('..."' if len(text) > 60 else '"')


def listing(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"

"""Where a small model's reply is stopped. It would go on for minutes, with call after call."""

import zlib
from typing import Any

from runner.models.interface import Message
from runner.steplog.events import Replied

_NEXT_ACTION = '\n{"thought"'
_CLOSING_FENCE = "\n```"
_PROGRAM_TOKENS = 300
ONE_CHOICE: dict[str, Any] = {"stop": ["\n"], "max_tokens": 16}
"""In place of a schema. Made to open a JSON string, the model mostly takes the first choice."""


def bounds(kind: str, is_loose: bool) -> dict[str, Any]:
    """`is_loose` is for a reply that may have been stopped too soon, as in its reasoning."""
    if is_loose:
        return {"stop": [_NEXT_ACTION]}
    is_short = kind in ("notes", "tables", "changes", "judgement")
    cap = {"max_tokens": _PROGRAM_TOKENS} if is_short else {}
    return {"stop": [_NEXT_ACTION, f"{_CLOSING_FENCE}\n", f"{_CLOSING_FENCE} \n"], **cap}


def is_a_loop(reply: Replied) -> bool:
    """Whether a reply was cut off while it said one thing over and over."""
    end = reply.raw[-600:].encode(errors="replace")
    return reply.finish_reason == "length" and 5 * len(zlib.compress(end)) < len(end)


def with_closing_fence(message: Message) -> Message:
    """A server leaves out the text at which it stopped."""
    text = message.get("content") or ""
    is_open = f"\n{text}".count(_CLOSING_FENCE) == text.count("```") == 1
    return message | {"content": text + _CLOSING_FENCE} if is_open else message

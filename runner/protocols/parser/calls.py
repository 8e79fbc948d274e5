"""What a call is, whatever its keys are named, and the ways in which a reply fails to make one."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.protocols.parser.lenient_json import CONFLICT, PLACEHOLDER, Bare, build_object

CUT_OFF = "Your reply was cut off, so nothing ran. Write less at a time."
SEVERAL = "Your reply holds different calls, so nothing ran. Send exactly one."
SURROGATE = re.compile("[\ud800-\udfff]")

# Ordinary data has a "name" or a "command" too, so those keys prove less.
TOOL_KEYS = ("action", "tool", "tool_name", "action_name", "function_name")
NAME_KEYS = (*TOOL_KEYS, "name", "function", "command")
ARGS_KEYS = ("args", "arguments", "parameters", "params", "input", "action_input", "tool_input")
THOUGHT_KEYS = ("thought", "thoughts", "reasoning")
INNER_KEYS = ("call", "function", "function_call", "tool_call", "tool_calls", "command", *TOOL_KEYS)
# Members that providers put beside a call, and that are no arguments of it.
BOOKKEEPING = ("id", "type", "index", "tool_call_id")
NAMESPACE = re.compile(r"^(?:functions?|tools?|default_api)[.:]|:\d{1,9}$|\(\)$")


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


class OnlyQuoted(UnusableReply):
    def __init__(self) -> None:
        super().__init__("Your reply only talks about a call. To run it, send the call alone.")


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


@dataclass
class Draft:
    """A call as the model wrote it, not yet checked against any schema."""

    name: Any
    args: Any
    thought: str = ""
    beside: dict[str, Any] = field(default_factory=dict)  # other members of the call's object
    wrapped: bool = False
    doubtful: bool = False  # might be data, so it never stands in the way of a real call
    repairs: list[str] = field(default_factory=list)

    @property
    def is_template(self) -> bool:
        """Whether this is the format copied out."""
        if not isinstance(self.name, str):
            return False
        if PLACEHOLDER.fullmatch(self.name) or _fold(self.name) == "toolname":
            return True
        values = list(self.args.values()) if isinstance(self.args, dict) else []
        return bool(values) and all(map(_is_placeholder, [self.thought, *values]))


def find_tool(name: Any, tools: Collection[str]) -> str | None:
    """The tool with this name, apart from namespace, case and separators. Never a similar one."""
    if not isinstance(name, str):
        return None
    for spelling in (name, plain := NAMESPACE.sub("", name.strip())):
        if spelling in tools:
            return spelling
    folded = _fold(plain)
    same = [tool for tool in tools if _fold(tool) == folded]
    return same[0] if len(same) == 1 else None


def drafts_in(
    value: Any, tools: Collection[str], *, wrapped: bool = False, depth: int = 0
) -> list[Draft]:
    """The calls that a JSON value makes; none if it is plain data."""
    if depth > 4:
        return []
    if isinstance(value, list):
        groups = [drafts_in(item, tools, wrapped=wrapped, depth=depth + 1) for item in value]
        return [draft for group in groups for draft in group]
    if not isinstance(value, dict):
        return []
    members = build_object((_known_key(key), item) for key, item in value.items())
    nested = []
    for key in _present(members, INNER_KEYS):
        inner, in_wrapper = members[key], wrapped or key == "tool_calls"
        if isinstance(inner, dict) and not _present(inner, ARGS_KEYS):
            inner = inner | {name: members[name] for name in _present(members, ARGS_KEYS)}
        for draft in drafts_in(inner, tools, wrapped=in_wrapper, depth=depth + 1):
            draft.repairs += ["nested call"] * (key != "call")
            nested.append(draft)
    own = _own_draft(members, tools, wrapped)
    drafts = [own, *nested] if own and (not nested or find_tool(own.name, tools)) else nested
    for draft in drafts:
        draft.thought = draft.thought or _thought(members)
        draft.repairs += ["other key names"] * (value.keys() != members.keys())
    return drafts


def _own_draft(members: dict[str, Any], tools: Collection[str], wrapped: bool) -> Draft | None:
    name_keys, args_keys = _present(members, NAME_KEYS), _present(members, ARGS_KEYS)
    if not name_keys:
        is_attempt = wrapped or _present(members, ("thought", "args", "arguments", *tools))
        return Draft(None, None, wrapped=wrapped, doubtful=not wrapped) if is_attempt else None
    key = name_keys[0]
    used = (key, *args_keys, *THOUGHT_KEYS)
    draft = Draft(
        members[key],
        build_object(("args", members[key]) for key in args_keys).get("args"),
        beside={key: item for key, item in members.items() if key not in used},
        wrapped=wrapped,
    )
    if isinstance(draft.name, Bare):
        draft.name = draft.name.text
        draft.repairs.append("unquoted tool name")
    if key != "action" or args_keys not in ([], ["args"]):
        draft.repairs.append("other key names")
    tool = find_tool(draft.name, tools)
    is_deliberate = wrapped or bool(_present(members, THOUGHT_KEYS))
    if key not in TOOL_KEYS and not is_deliberate and _is_data(draft, tool):
        return None
    draft.doubtful = not (tool or args_keys or is_deliberate)
    rivals = name_keys if args_keys else _present(members, TOOL_KEYS)
    if any(find_tool(members[rival], tools) not in (tool, None) for rival in rivals):
        draft.name = CONFLICT
    elif key == "name" and "description" in draft.beside:
        draft.name = "..."  # a tool's definition, copied from the prompt
    return draft


def _is_data(draft: Draft, tool: str | None) -> bool:
    """Whether an object whose only sign of a call is a "name" is a record or a tool's result."""
    others = draft.beside.keys() - BOOKKEEPING
    if tool:
        return draft.args is None and bool(others) and others <= {"result", "output", "content"}
    is_encoded = isinstance(draft.args, str) and draft.args.startswith("{")
    return bool(others) or not (is_encoded or isinstance(draft.args, dict))


def _thought(members: dict[str, Any]) -> str:
    for key in _present(members, THOUGHT_KEYS):
        thought = members[key]
        if isinstance(thought, dict):
            thought = thought.get("text")
        if isinstance(thought, str):
            return thought
    return ""


def _present(members: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key in members]


def _is_placeholder(value: Any) -> bool:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return isinstance(value, Bare) or (
        isinstance(value, str) and bool(PLACEHOLDER.fullmatch(value))
    )


def _fold(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _known_key(key: str) -> str:
    return _KNOWN_KEYS.get(_fold(key), key)


_KNOWN_KEYS = {_fold(key): key for key in (*NAME_KEYS, *ARGS_KEYS, *THOUGHT_KEYS, *INNER_KEYS)}

"""Tells a call from plain data, whatever its keys are called."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.protocols.parser.values import CONFLICT, PLACEHOLDER, Bare, build_object

# Ordinary data has a "name" or a "command" too, so those keys prove less.
TOOL_KEYS = (
    "action",
    "tool",
    "tool_name",
    "action_name",
    "next_action",
    "function_name",
    "recipient_name",
)
NAME_KEYS = (*TOOL_KEYS, "name", "function", "command", "type")
ARGS_KEYS = (
    *("args", "arguments", "parameters", "params", "input", "inputs", "kwargs"),
    *("action_input", "action_args", "tool_input", "tool_args", "tool_arguments"),
)
THOUGHT_KEYS = ("thought", "thoughts", "reasoning", "thinking", "rationale")
INNER_KEYS = ("call", "function", "function_call", "tool_call", "tool_use", "command", *TOOL_KEYS)
WRAPPER_KEYS = ("tool_calls", "function_calls", "tool_uses")
LIST_KEYS = (*WRAPPER_KEYS, "calls", "actions")
RESULT_KEYS = ("result", "output", "response", "observation", "content")
# Members that providers and models put beside a call, and that are no arguments of it.
BOOKKEEPING = ("id", "type", "index", "role", "call_id", "tool_call_id", "reason", "explanation")
GENERIC_NAMES = ("call", "function", "tool", "tool_call", "call_tool", "use_tool", "function_call")
NAMESPACE = re.compile(r"^(?:functions?|tools?|default_api)[.:]|:\d{1,9}$|\(\)$")
NAME_PLACEHOLDER = re.compile(r"(?i)(?:the.)?(?:tool|action|function)(?:.?name)?|name(?:.of.*)?")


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
        if not isinstance(self.name, str):
            return False
        if PLACEHOLDER.fullmatch(self.name):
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
    nested = _nested_drafts(members, tools, wrapped, depth)
    own = _own_draft(members, tools, wrapped)
    if not nested:
        drafts = [own] if own else []
    else:
        drafts = [own, *nested] if own and find_tool(own.name, tools) else nested
    for draft in drafts:
        draft.thought = draft.thought or _thought(members)
        if value.keys() != members.keys():
            draft.repairs.append("other key names")
    return drafts


def _nested_drafts(
    members: dict[str, Any], tools: Collection[str], wrapped: bool, depth: int
) -> list[Draft]:
    drafts = []
    for key, inner in members.items():
        if key in LIST_KEYS or (key in INNER_KEYS and isinstance(inner, dict | list)):
            if isinstance(inner, dict) and not _present(inner, ARGS_KEYS):
                inner = inner | {name: members[name] for name in _present(members, ARGS_KEYS)}
            in_wrapper = wrapped or key in WRAPPER_KEYS
            for draft in drafts_in(inner, tools, wrapped=in_wrapper, depth=depth + 1):
                if key != "call":
                    draft.repairs.append("nested call")
                drafts.append(draft)
    return drafts


def _own_draft(members: dict[str, Any], tools: Collection[str], wrapped: bool) -> Draft | None:
    name_keys = _present(members, NAME_KEYS)
    if not name_keys:
        return _nameless_draft(members, tools, wrapped)
    key = next((key for key in name_keys if members[key] not in GENERIC_NAMES), name_keys[0])
    args_keys = _present(members, ARGS_KEYS)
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
    elif _describes_a_call(draft, key, tool):
        draft.name = "..."
    return draft


def _is_data(draft: Draft, tool: str | None) -> bool:
    """Whether an object whose only sign of a call is a "name" is a record or a tool's result."""
    others = draft.beside.keys() - BOOKKEEPING
    if tool:
        return draft.args is None and bool(others) and others <= set(RESULT_KEYS)
    is_encoded = isinstance(draft.args, str) and draft.args.startswith("{")
    return bool(others) or not (is_encoded or isinstance(draft.args, dict))


def _describes_a_call(draft: Draft, key: str, tool: str | None) -> bool:
    """Whether this is a tool's definition, or has "tool_name" where the name belongs."""
    if key == "name" and "description" in draft.beside:
        return draft.args is None or (isinstance(draft.args, dict) and "properties" in draft.args)
    return not tool and isinstance(draft.name, str) and bool(NAME_PLACEHOLDER.fullmatch(draft.name))


def _nameless_draft(members: dict[str, Any], tools: Collection[str], wrapped: bool) -> Draft | None:
    keys = [key for key in members if key not in THOUGHT_KEYS]
    if len(keys) == 1 and keys[0] in tools and isinstance(members[keys[0]], dict):
        return Draft(keys[0], members[keys[0]], wrapped=wrapped, repairs=["tool name as key"])
    if wrapped:
        return Draft(None, None, wrapped=True)
    if _present(members, ("thought", "args", "arguments", *WRAPPER_KEYS)):
        return Draft(None, None, doubtful=True)
    return None


def _thought(members: dict[str, Any]) -> str:
    for key in _present(members, THOUGHT_KEYS):
        thought = members[key]
        if isinstance(thought, dict):
            thought = thought.get("text") or thought.get("reasoning")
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


KNOWN_KEYS = {
    _fold(key): key for key in (*NAME_KEYS, *ARGS_KEYS, *THOUGHT_KEYS, *INNER_KEYS, *LIST_KEYS)
}


def _known_key(key: str) -> str:
    return KNOWN_KEYS.get(_fold(key), key)

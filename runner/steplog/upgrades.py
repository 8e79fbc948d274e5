"""Fill in what the events of earlier releases lack, as they are read. No log is ever rewritten."""

import re
from typing import Any

_TRAITS: dict[str, dict[str, Any]] = {
    **{f"{verb}_files": {"scope": "files"} for verb in ("list", "read", "search")},
    **{f"{verb}_file": {"scope": "files"} for verb in ("write", "edit", "move", "delete")},
    "append_line": {"scope": "files"},
    "run_command": {"scope": "sandbox"},
    "get_random": {"varies": True},
    "ask_user": {"asks_person": True},
}
_CLOSING = re.compile(r"(?m)^Reply with (?:a line of plan|one JSON action).*\Z")
_COMMAND_RESULT = re.compile(r"(?s)Exit status (-?\d+)\n(?:\(no output\))?(.*)")
_NEXT_DIFFERENCE = re.compile(
    r"(?<=\.) (?=Solutions \d and \d differ|Solution \d (?:ended|changed))"
)


def upgraded(event: dict[str, Any]) -> dict[str, Any]:
    match event:
        case {"event": "run_started" | "followed_up", "goal": {**goal}}:
            event = event | {"goal": goal | {"cross_check": goal.get("cross_check", False)}}
        case {"verdict": "agreed" | "outvoted", "solutions": [*others, {**last}]} if not any(
            isinstance(one, dict) and one.get("same_as") for one in (*others, last)
        ):
            same_as = 1 if event["verdict"] == "agreed" else 2
            event = event | {"solutions": [*others, last | {"same_as": same_as}]}
    match event:
        case {"event": "configured", "tools": [*tools]}:
            return event | {"tools": list(map(_with_traits, tools))}
        case {"event": "run_started", "prompt": str(prompt)} if "closing" not in event:
            return event | {"closing": "".join(_CLOSING.findall(prompt))}
        case {"event": "restarted", "text": str(text)} if "closing" not in event:
            closing = "".join(_CLOSING.findall(text))
            return event | {"text": text.removesuffix(closing).rstrip(), "closing": closing}
        case {"event": "call_finished", "structured": None, "output": str(output)}:
            if command := _COMMAND_RESULT.fullmatch(output):
                details = {"exit_code": int(command[1]), "printed": command[2]}
                return event | {"structured": details}
        case {"event": "cross_checked", "solutions": [_, *_]} if "differences" not in event:
            sentences = _NEXT_DIFFERENCE.split(str(event.get("detail", "")))
            return event | {"differences": list(filter(None, sentences))}
    return event


def _with_traits(spec: Any) -> Any:
    """Format 1 has no traits, since its reader knew the built-in tools by name."""
    is_builtin = isinstance(spec, dict) and spec.get("origin") == "builtin"
    return _TRAITS.get(str(spec.get("name")), {}) | spec if is_builtin else spec

"""The report's card for each tool."""

import json
import re
from dataclasses import dataclass
from typing import Any

from runner.steplog.events import FINISH, Configured, ToolSpec
from runner.steplog.state import RunState

_DEEPEST_TYPE = 3


@dataclass(frozen=True)
class ParameterLine:
    name: str
    type: str
    need: str
    description: str


@dataclass
class ToolCard:
    anchor: str
    spec: ToolSpec
    prompt_text: str
    """Its lines in the system prompt; empty where tools go as JSON Schema."""
    parameters: list[ParameterLine]
    schema: str
    reaches_outside: bool
    calls: int = 0
    errors: int = 0


def tool_cards(configs: list[Configured], state: RunState) -> dict[str, ToolCard]:
    """By name, the most used first. A tool that a resume changed is shown as it was last."""
    offered = {spec.name: (spec, config) for config in configs for spec in config.tools}
    cards = {
        name: _card(f"tool-{index}", spec, config, state)
        for index, (name, (spec, config)) in enumerate(offered.items())
    }
    for step in state.steps:
        for call in step.calls:
            if card := cards.get(call.tool):
                card.calls += 1
                card.errors += call.id in step.results and not step.results[call.id].ok
    return dict(sorted(cards.items(), key=lambda item: (item[0] == FINISH, -item[1].calls)))


def reaches_outside(tool: str, config: Configured, state: RunState) -> bool:
    """Whether a call can have effects that no snapshot holds."""
    spec = next((spec for spec in config.tools if spec.name == tool), None)
    if spec is None or spec.read_only:
        return False
    if spec.origin != "builtin":
        return True
    has_network = bool((state.started.goal.get("sandbox") or {}).get("network"))
    return tool == "run_command" and (has_network or config.sandbox == "none")


def _card(anchor: str, spec: ToolSpec, config: Configured, state: RunState) -> ToolCard:
    listed = re.search(rf"^(?:- )?({re.escape(spec.name)}\(.*(?:\n  .*)*)", config.system, re.M)
    properties = spec.parameters.get("properties")
    return ToolCard(
        anchor,
        spec,
        listed[1] if listed else "",
        [
            _parameter(spec, name, schema, is_listed=bool(listed))
            for name, schema in (properties.items() if isinstance(properties, dict) else ())
        ],
        json.dumps(spec.parameters, ensure_ascii=False, indent=2),
        reaches_outside(spec.name, config, state),
    )


def _parameter(spec: ToolSpec, name: str, schema: Any, *, is_listed: bool) -> ParameterLine:
    schema = schema if isinstance(schema, dict) else {}
    required = spec.parameters.get("required")
    need = "required" if isinstance(required, list) and name in required else "optional"
    if schema.get("default") is not None:
        need = f"default {json.dumps(schema['default'], ensure_ascii=False)}"
    if is_listed and name in spec.advanced:
        need += ", not in the prompt"
    return ParameterLine(name, _type(schema), need, str(schema.get("description") or ""))


def _type(schema: Any, depth: int = 0) -> str:
    """In brief: the card has the whole schema too."""
    if not isinstance(schema, dict) or depth > _DEEPEST_TYPE:
        return "any"
    match schema:
        case {"enum": [*values]}:
            return " | ".join(json.dumps(value, ensure_ascii=False) for value in values)
        case {"anyOf": [*options]} | {"oneOf": [*options]}:
            return " | ".join(_type(option, depth + 1) for option in options)
        case {"$ref": reference}:
            return str(reference).rpartition("/")[2]
        case {"type": "array"}:
            return f"[{_type(schema.get('items'), depth + 1)}]"
        case {"type": [*names]}:
            return " | ".join(map(str, names))
    return str(schema.get("type", "any"))

"""What the model may do at this point of a run."""

from dataclasses import replace
from itertools import islice
from typing import Any

from runner.engine.run import Run
from runner.errors import ToolError
from runner.goal.paths import covers
from runner.protocols.interface import Offer
from runner.sandbox.names import spelt_out
from runner.steplog.events import FINISH, ToolSpec

_MOST_ENTRIES = 40


def offer(run: Run) -> Offer:
    """A grammar is narrowed to what can work now. Other schemas are part of a cached prompt."""
    tools = run.router.specs
    if run.protocol.name == "constrained" and run.model.schema_style == "grammar":
        tools = _without_the_repeat(run, _on_real_files(run, tools))
    return Offer(tools, run.model.schema_style)


def _on_real_files(run: Run, tools: list[ToolSpec]) -> list[ToolSpec]:
    try:
        entries = list(islice(run.workspace.entries(recursive=True), _MOST_ENTRIES + 1))
    except ToolError:
        return tools
    files = [spelt_out(entry.path) for entry in entries if entry.kind == "file"]
    if not files or len(entries) > _MOST_ENTRIES or any(e.kind == "link" for e in entries):
        return tools
    fixed = [check.subject for check in run.goal.checks if check.kind == "unchanged"]
    # A file that must stay as it is can still be put right, once it has been changed.
    changed = {path for shot in run.state.snapshots[1:] for path in shot.changed}
    editable = [f for f in files if f in changed or not any(covers(p, f) for p in fixed)]
    some = {"type": "array", "items": _one_of(files), "minItems": 1, "maxItems": len(files)}
    narrowed = []
    for tool in tools:
        match tool.name if tool.origin == "builtin" else None:
            case "read_files":
                narrowed.append(_with(tool, "paths", some))
            case "edit_file":
                narrowed += [_with(tool, "path", _one_of(editable))] if editable else []
            case _:
                narrowed.append(tool)
    return narrowed


def _without_the_repeat(run: Run, tools: list[ToolSpec]) -> list[ToolSpec]:
    """For the one step after a warning, the tool that the model is circling with is withheld."""
    step = run.state.current
    if step.restart or not any(note.about == "stall" for note in step.notes):
        return tools
    repeated = {call.tool for call in step.calls} - {FINISH}
    left = []
    for tool in tools:
        if tool.name not in repeated:
            left.append(tool)
        elif tool.name == "read_files" and tool.origin == "builtin":
            read = [p for c in step.calls if c.tool == tool.name for p in c.args.get("paths", ())]
            paths = tool.parameters["properties"]["paths"]
            unread = [path for path in paths["items"].get("enum", ()) if path not in read]
            left += [_with(tool, "paths", paths | {"items": _one_of(unread)})] if unread else []
    return left


def _one_of(names: list[str]) -> dict[str, Any]:
    return {"type": "string", "enum": names}


def _with(tool: ToolSpec, name: str, schema: dict[str, Any]) -> ToolSpec:
    fields = tool.parameters["properties"] | {name: schema}
    return replace(tool, parameters=tool.parameters | {"properties": fields})

"""Worked examples, shown as real turns. A small model does what it has just seen done.

They are chosen by the kind of the inputs alone, so that many goals share one cached prompt.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from runner.coaching.reminders import closing_line, unmade_output, with_reminder
from runner.formats.profile import SHOWN_WHOLE
from runner.formats.tables import is_table
from runner.models.interface import Message
from runner.protocols.interface import Protocol, Turn
from runner.sandbox.ignoring import visible_entries
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Call, ToolSpec

_FEW_FILES = 12


def kind_of(workspace: Workspace, task: str = "") -> str:
    """Which examples fit: those for `tables`, for `folders`, or for a few short `notes`."""
    files = list(islice((e for e in visible_entries(workspace) if e.kind == "file"), 1000))
    tables = sum(is_table(file.path) for file in files)
    are_short = len(files) <= _FEW_FILES and all(file.size <= SHOWN_WHOLE for file in files)
    # A table from tables calls for a query at any size, since the model cannot add.
    if are_short and not (tables and is_table(unmade_output(task, workspace) or "")):
        return "notes"
    return "tables" if 2 * tables >= len(files) else "folders"


def worth_listing(tools: Sequence[ToolSpec], kind: str) -> list[ToolSpec]:
    """Beside a program, the profile shows notes whole. The model would search them even so."""
    if kind != "notes" or not any(tool.language for tool in tools):
        return list(tools)
    return [tool for tool in tools if not (tool.read_only and tool.scope == "files")]


def worked_examples(protocol: Protocol, tools: Sequence[ToolSpec], kind: str) -> list[Message]:
    """Those that the tools on offer can carry out, or else one that shows only the form."""
    usable = {tool.name: tool for tool in tools if tool.origin in ("builtin", "runner")}
    has_sql = any(tool.language == "sql" for tool in tools)
    first = "frames" if kind == "tables" and not has_sql else kind
    for name in (first, "notes", "form"):
        examples = [
            example
            for example in _examples().get(name, ())
            if all(move["tool"] in usable for move in example["moves"])
        ]
        if any(len(example["moves"]) > 1 for example in examples):
            break
    messages: list[Message] = []
    for example in examples:
        files, task = example["files"], example["task"]
        closing = closing_line(kind, protocol.name, tools, files, task) * (name == first)
        prompt = f"{files}\n{task}"
        messages.append({"role": "user", "content": f"{prompt}\n\n{closing}".rstrip()})
        for move in example["moves"]:
            call = Call(f"example{len(messages):02d}", move["tool"], move["args"])
            results = [move["result"].rstrip()] if "result" in move else []
            if results and usable[call.tool].read_only:
                results = [with_reminder(results[0], example["task"])]
            messages += protocol.render(Turn(move["thought"], [call], results, tools=tools))
    return messages


@cache
def _examples() -> dict[str, list[dict[str, Any]]]:
    text = Path(__file__).with_suffix(".yaml").read_text("utf-8")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(text, loader))

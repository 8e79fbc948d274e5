"""A small model attends to what came last, so that is where it is told what to do next."""

import re
from collections.abc import Sequence
from contextlib import suppress

from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec
from runner.steplog.state import RunState, Step

_LONGEST_TASK = 400
_REMINDED_STEPS = 8
_OUTPUT = re.compile(r"(?<!like )(?<![\w./-])[\w/-]{1,200}\.(?:csv|tsv|xlsx|jsonl?|txt)\b")


def reminder_of(task: str) -> str:
    """Empty for a task that is too long to restate."""
    return task.strip() if len(task) <= _LONGEST_TASK else ""


def with_reminder(result: str, task: str) -> str:
    return f"{result}\n\nTask: {task}"


def needs_reminder(state: RunState, step: Step) -> bool:
    specs = [state.spec(call.tool) for call in step.calls]
    return bool(
        state.config.coaching
        and state.started.reminder
        and not step.notes
        and step.number - (state.restart.step if state.restart else 0) <= _REMINDED_STEPS
        and all(spec and spec.read_only for spec in specs)
    )


def closing_line(
    kind: str, protocol: str, tools: Sequence[ToolSpec], profile: str, task: str
) -> str:
    """What ends the task: a call for a program, unless the inputs are too short to need one."""
    if kind == "notes" and " holds:\n" in profile:
        return "You have seen all of the files. Answer with finish, or write or edit a file."
    languages = [tool.language for tool in tools if tool.language]
    if kind == "folders":
        languages = [language for language in languages if language != "sql"]
    if kind not in ("tables", "folders") or protocol != "text" or not languages:
        return ""
    # Left to itself, the model writes the right query and does not save its rows.
    new = {name for name in _OUTPUT.findall(task) if name not in profile}
    saved = f" save_as={new.pop()}" if len(new) == 1 else ""
    blocks = (f"a ```{language}{saved * (language == 'sql')} block" for language in languages)
    return f"Reply with a line of plan, then {' or '.join(blocks)}."


def unmade_output(task: str, workspace: Workspace) -> str | None:
    """A file that the task says to write into, and that is not there."""
    for name in re.findall(rf"(?i)\b(?:into|to|as|make|create|write) ({_OUTPUT.pattern})", task):
        with suppress(ToolError):
            if not workspace.exists(name):
                return str(name)
    return None

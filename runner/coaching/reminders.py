"""A small model attends to what came last, so that is where it is told what to do next."""

from collections.abc import Sequence

from runner.steplog.events import ToolSpec
from runner.steplog.state import RunState, Step

_LONGEST_TASK = 400
_REMINDED_STEPS = 8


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


def call_for_a_program(kind: str, protocol: str, tools: Sequence[ToolSpec]) -> str:
    """What ends a task whose inputs are too large to be read."""
    languages = [tool.language for tool in tools if tool.language]
    if kind == "folders":
        languages = [language for language in languages if language != "sql"]
    if kind not in ("tables", "folders") or protocol != "text" or not languages:
        return ""
    return f"Reply with a line of plan and a {' or '.join(languages)} block."

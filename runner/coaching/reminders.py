"""A small model attends to what came last, so the task is restated after what it has read."""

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

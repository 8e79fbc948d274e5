"""The opening of every conversation: system prompt, worked example and user prompt."""

from collections.abc import Sequence
from itertools import islice

from runner.errors import ToolError
from runner.goal.model import Goal
from runner.protocols.interface import Protocol
from runner.sandbox.names import spelt_out
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec

_DEFAULT_PERSONA = "You carry out tasks with tools, one step at a time."
_LISTED_FILES = 30
_REMINDER_CHARS = 400
_FILE_TOOLS = {"list_files", "read_files", "edit_file", "search_files", "move_file", "delete_file"}


def system_prompt(
    goal: Goal, preferences: str | None, protocol: Protocol, tools: Sequence[ToolSpec]
) -> str:
    parts = [(goal.persona or _DEFAULT_PERSONA).strip(), protocol.instructions(tools)]
    if preferences:
        parts.append(f"The user's preferences:\n{preferences.strip()}")
    if goal.constraints:
        parts.append("\n- ".join(["Constraints:", *goal.constraints]))
    return "\n\n".join(parts)


def user_prompt(task: str, files: Sequence[str] | None, attachments: Sequence[str] = ()) -> str:
    parts = [*attachments, task.strip()]
    if files is not None:
        parts.insert(0, f"Files: {', '.join(files) or 'none yet'}")
    return "\n\n".join(parts)


def reminder_of(task: str) -> str:
    """Empty for a task that is too long to restate."""
    return task.strip() if len(task) <= _REMINDER_CHARS else ""


def with_reminder(result: str, task: str) -> str:
    """A small model attends to what came last, so the task is restated after what it has read."""
    return f"{result}\n\nTask: {task}"


def file_list(workspace: Workspace, tools: Sequence[ToolSpec]) -> list[str] | None:
    """The names that the model is shown up front, or None when it has no use for them."""
    if not any(tool.name in _FILE_TOOLS for tool in tools):
        return None
    try:
        every = workspace.entries(recursive=True)
        names = list(islice((e.path for e in every if e.kind != "folder"), _LISTED_FILES + 1))
        if len(names) > _LISTED_FILES:
            top = islice(workspace.entries(), _LISTED_FILES + 1)
            names = [entry.path + "/" * (entry.kind == "folder") for entry in top]
    except ToolError:
        return None
    shown = [spelt_out(name) for name in names[:_LISTED_FILES]]
    return shown + ["and more"] * (len(names) > _LISTED_FILES)

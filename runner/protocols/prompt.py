"""The opening of every conversation: the system prompt and the user prompt."""

from collections.abc import Sequence

from runner.goal.model import Goal
from runner.protocols.interface import Protocol
from runner.steplog.events import ToolSpec

_DEFAULT_PERSONA = "You carry out tasks with tools, one step at a time."
_USE_PROGRAMS = "Let a query or a script do the work on large or many files. Never retype data."


def system_prompt(
    goal: Goal, preferences: str | None, protocol: Protocol, tools: Sequence[ToolSpec]
) -> str:
    parts = [(goal.persona or _DEFAULT_PERSONA).strip(), protocol.instructions(tools)]
    if any(tool.language for tool in tools):
        parts.append(_USE_PROGRAMS)
    if preferences:
        parts.append(f"The user's preferences:\n{preferences.strip()}")
    if goal.constraints:
        parts.append("\n- ".join(["Constraints:", *goal.constraints]))
    return "\n\n".join(parts)


def user_prompt(task: str, profile: str, attachments: Sequence[str] = ()) -> str:
    return "\n\n".join(filter(None, [profile, *attachments, task.strip()]))

"""The opening of every conversation: the system prompt and the user prompt."""

from collections.abc import Iterator, Sequence

from runner.charset import BinaryData, decode
from runner.errors import ToolError
from runner.goal.model import Goal
from runner.goal.sections import Limits
from runner.programs.libraries import libraries
from runner.protocols.interface import Protocol
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec
from runner.wording import counted

_DEFAULT_PERSONA = "You carry out tasks with tools, one step at a time."
NOTES = "Notes:"
"""What starts the part of a thought that outlives a compaction."""

_AGENTS = "AGENTS.md"
_LONGEST_INSTRUCTIONS = 6000
_USE_PROGRAMS = "Let a query or a script do the work on large or many files. Never retype data."


def system_prompt(
    goal: Goal,
    preferences: str | None,
    protocol: Protocol,
    tools: Sequence[ToolSpec],
    limits: Limits | None = None,
) -> str:
    """With `limits`, the model is told what it has. That would only distract a small one."""
    parts = [(goal.persona or _DEFAULT_PERSONA).strip(), protocol.instructions(tools)]
    if any(tool.language for tool in tools):
        parts.append(_USE_PROGRAMS)
    if limits:
        parts.append(" ".join(_means(goal, tools, limits)))
    if preferences:
        parts.append(f"The user's preferences:\n{preferences.strip()}")
    if goal.constraints:
        parts.append("\n- ".join(["Constraints:", *goal.constraints]))
    return "\n\n".join(parts)


def user_prompt(task: str, profile: str, attachments: Sequence[str] = ()) -> str:
    return "\n\n".join(filter(None, [profile, *attachments, task.strip()]))


def project_instructions(workspace: Workspace) -> list[str]:
    """The workspace's AGENTS.md, as an attachment, if it has one."""
    try:
        with workspace.open(_AGENTS) as file:
            text = decode(file.read(4 * _LONGEST_INSTRUCTIONS)).text.strip()
    except (ToolError, BinaryData):
        return []
    rest = f"\n[Read {_AGENTS} for the rest.]" * (len(text) > _LONGEST_INSTRUCTIONS)
    return [f"The project's {_AGENTS} says:\n{text[:_LONGEST_INSTRUCTIONS]}{rest}"] * bool(text)


def _means(goal: Goal, tools: Sequence[ToolSpec], limits: Limits) -> Iterator[str]:
    budgets = [counted(limits.steps, "step"), f"{limits.seconds:,.0f} seconds"]
    budgets += [counted(limits.tokens, "token")] if limits.tokens else []
    yield f"You have {', '.join(budgets)}."
    yield f'Old steps may be dropped, but the last thought with "{NOTES}" is kept from there on.'
    if any(tool.scope == "sandbox" and tool.language != "sql" for tool in tools):
        names = ", ".join([*libraries(), *goal.packages])
        network = "can use the network" if goal.sandbox.network else "have no network"
        yield f"Scripts and commands {network}. Their Python has {names}."

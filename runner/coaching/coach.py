"""Where a run can help its model, beyond what every model gets."""

from collections.abc import Mapping, Sequence
from typing import Any

from runner.files.tree import FileChanges
from runner.formats.sketches import Profile
from runner.models.interface import Message, Request
from runner.protocols.interface import Protocol
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CheckResult, ToolSpec
from runner.steplog.state import RunState, Step


class Coach:
    """This one does nothing."""

    keeps_it_short = False
    """The profile gets half of its room, and the model is not told of its budgets."""
    choice_sampling: Mapping[str, Any] | None = None
    """For a question with choices, in place of a schema."""

    def kind_of(self, workspace: Workspace, task: str) -> str:
        """The kind of chore, which picks the examples and the route."""
        return "any"

    def listed(self, tools: Sequence[ToolSpec], kind: str) -> Sequence[ToolSpec]:
        """The tools that the system prompt names. The others still work."""
        return tools

    def examples(self, protocol: Protocol, tools: Sequence[ToolSpec], kind: str) -> list[Message]:
        return []

    def closing(
        self,
        kind: str,
        protocol: str,
        tools: Sequence[ToolSpec],
        profile: Profile,
        task: str,
        restarts: int = 0,
    ) -> str:
        """What follows the task."""
        return ""

    def reminder(self, state: RunState, step: Step) -> str:
        """What follows the step's results."""
        return ""

    def shows_refused_reply(self, state: RunState) -> bool:
        return True

    def steered(self, state: RunState, request: Request) -> Request:
        """The request for the next action, with its sampling and its bounds."""
        return request

    def completed(self, message: Message, request: Request) -> Message:
        """A reply that ended at one of the request's stops, with what the server left out."""
        return message

    def objections(
        self, state: RunState, task: str, workspace: Workspace, changes: FileChanges
    ) -> list[CheckResult]:
        """Where a result goes against the goal's own words."""
        return []

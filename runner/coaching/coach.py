"""Where a run can help its model, beyond what every model gets."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from runner.formats.sketches import Profile
from runner.models.interface import Message, Request
from runner.protocols.interface import Protocol
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec
from runner.steplog.state import RunState, Step


class Chore(NamedTuple):
    kind: str = "any"
    """It picks the examples and the routes."""
    wants: Literal["answer", "files", ""] = ""


class Route(NamedTuple):
    name: str
    closing: str = ""
    """What follows the task."""
    output: str = ""
    """The file that a query's rows are meant for."""


class Coach:
    """This one does nothing."""

    keeps_it_short = False
    """The profile gets half of its room, and the model is not told of its budgets."""
    choice_sampling: Mapping[str, Any] | None = None
    """For a question with choices, in place of a schema."""

    def question(self, workspace: Workspace, task: str) -> Request | None:
        """What to ask the model, to learn the kind of chore."""
        return None

    def chore_of(self, workspace: Workspace, task: str, reply: str = "") -> Chore:
        return Chore()

    def listed(self, tools: Sequence[ToolSpec], kind: str) -> Sequence[ToolSpec]:
        """The tools that the system prompt names. The others still work."""
        return tools

    def examples(self, protocol: Protocol, tools: Sequence[ToolSpec], kind: str) -> list[Message]:
        return []

    def routes(
        self, chore: Chore, protocol: str, tools: Sequence[ToolSpec], profile: Profile, task: str
    ) -> list[Route]:
        return [Route("free")]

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

"""Everything that the loop works with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from runner.engine.conversation import Conversation
from runner.engine.frontend import Person
from runner.engine.journal import Journal
from runner.engine.options import Options
from runner.goal.model import Goal, Limits
from runner.models.interface import ErrorCause, Model
from runner.protocols.interface import Protocol
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Event, Status
from runner.steplog.state import RunState
from runner.toolbox.router import Router


class Stop(BaseException):
    """Ends the run. It is no `Exception`, so that it passes through a tool's own handlers."""

    def __init__(
        self,
        status: Status,
        reason: str = "",
        answer: str | None = None,
        cause: ErrorCause | None = None,
    ) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
        self.answer = answer
        self.cause = cause


@dataclass
class Run:
    goal: Goal
    limits: Limits
    model: Model
    protocol: Protocol
    router: Router
    journal: Journal
    person: Person | None
    options: Options
    start: Callable[..., Awaitable[Result]]
    """Starts another run, as `launch.start` does."""
    settings: Mapping[str, str]
    conversation: Conversation = field(init=False)

    def __post_init__(self) -> None:
        self.conversation = Conversation(self.state, self.protocol)

    @property
    def state(self) -> RunState:
        return self.journal.state

    @property
    def workspace(self) -> Workspace:
        return self.journal.workspace

    def record(self, event: Event) -> None:
        self.journal.record(event)

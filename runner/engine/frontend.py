"""The person at the other end of a run: one who watches, and one who answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from runner.models.interface import Model
from runner.steplog.events import Call, Event

if TYPE_CHECKING:
    from runner.result import Result


class Watcher:
    """Sees a run as it happens. This one ignores it all."""

    streaming = False
    """Whether replies should be streamed to `text`."""

    def event(self, event: Event) -> None:
        """An event that has just been logged, with its secrets hidden."""

    def text(self, piece: str) -> None:
        """A piece of the reply that is being written."""

    def notice(self, message: str) -> None:
        """Something to know that is no part of the log."""

    def ended(self, result: "Result") -> None:
        """Called however the run ends, also when it is cancelled."""


@dataclass(frozen=True)
class Approval:
    approved: bool
    always: bool = False
    reason: str = ""


class Person(Protocol):
    """Either method raises EOFError once nobody is there."""

    async def approve(self, call: Call, preview: str) -> Approval: ...

    async def answer(self, question: str) -> str: ...


@dataclass(frozen=True)
class Caller:
    """What the program that starts a run brings to it."""

    watcher: Watcher = field(default_factory=Watcher)
    person: Person | None = None
    model: Model | None = None
    """An open model that many runs share. Without it, the run opens its own."""
    model_opener: Callable[[], Awaitable[Model]] | None = None
    """Gives such a model once the run needs one."""

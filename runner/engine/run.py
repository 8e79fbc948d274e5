"""Everything that the loop works with, and the budgets that stop it."""

import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from runner.coaching import Coach
from runner.engine.conversation import Conversation
from runner.engine.frontend import Person
from runner.engine.journal import Journal
from runner.engine.options import Options
from runner.formats.sketches import Profile
from runner.goal.model import Goal
from runner.goal.recipe import Recipe
from runner.goal.sections import Limits
from runner.models.interface import (
    ErrorCause,
    Model,
    ModelError,
    NoAccess,
    Reply,
    Request,
    SchemaStyle,
)
from runner.protocols import protocol_named
from runner.protocols.interface import Protocol
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.steplog.events import NO_MODEL, Event, Status
from runner.steplog.state import RunState
from runner.toolbox.router import Router
from runner.toolbox.tool import Consult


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


class NoModel:
    """Stands in for the model until a recipe needs one."""

    name = NO_MODEL
    context: int | None = None
    schema_style: SchemaStyle = "grammar"
    priced = True
    takes_images = False
    notices: Sequence[str] = ()

    async def complete(self, request: Request, **_: object) -> Reply:
        raise NoAccess("No model is open.")


@dataclass(frozen=True)
class Briefing:
    """The user prompt, and two of its parts."""

    prompt: str
    profile: Profile = field(default_factory=Profile)
    closing: str = ""


@dataclass(frozen=True)
class Bindings:
    """What an actor's calls get beside their arguments. `Context` explains each."""

    page_chars: int
    parameters: Mapping[str, str]
    aliases: Mapping[str, str] = field(default_factory=dict)
    consult: Consult | None = None
    leaves: Sequence[str] | None = None
    exact: bool = False


class Actor(typing.Protocol):
    """Who makes the run's moves: a model, or a recipe."""

    @property
    def recipe(self) -> Recipe | None:
        """Its moves, if they are fixed. It then has no use for an answer or an objection."""

    def at_work(self, run: "Run") -> "Actor":
        """Itself, or whoever has taken over from it."""

    async def review(self, run: "Run") -> None:
        """Look at the work so far, before the run is settled on it."""

    async def decide(self, run: "Run") -> None:
        """Record the next step's action."""

    def bindings(self, run: "Run") -> Bindings: ...


@dataclass
class Run:
    goal: Goal
    limits: Limits
    model: Model
    protocol_name: str
    coach: Coach
    router: Router
    journal: Journal
    person: Person | None
    options: Options
    first_actor: Actor
    run_child: Callable[..., Awaitable[Result]]
    """`launch.run_child`, which cannot be imported from inside the loop."""
    settings: Mapping[str, str]
    briefing: Callable[[], Briefing]
    """It reads the files, so a recipe does without it until it fails."""
    model_opener: Callable[[], Awaitable[None]] | None = None

    @cached_property
    def protocol(self) -> Protocol:
        return protocol_named(self.protocol_name)

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self.state, self.protocol, self.coach)

    @property
    def state(self) -> RunState:
        return self.journal.state

    @property
    def workspace(self) -> Workspace:
        return self.journal.workspace

    @property
    def actor(self) -> Actor:
        return self.first_actor.at_work(self)

    async def need_model(self) -> None:
        """Open the model, if a recipe has so far done without it."""
        if self.options.no_model:
            raise Stop("failed", "This run needs a model to go on, and --no-model forbids one.")
        if opener := self.model_opener:
            self.model_opener = None
            try:
                await opener()
            except ModelError as error:  # Inside a script's `ask`, it would pass for the script's.
                raise Stop("model_error", str(error), cause=error.cause) from None

    def record(self, event: Event) -> None:
        self.journal.record(event)
        self.workspace.tables = self.state.tables


def stop_at_limits(run: Run, *, steps: bool = True) -> None:
    """Called before each model call. An unusable reply uses up a step like any other."""
    for name, used in run.state.spent(run.journal.clock.elapsed).items():
        limit = getattr(run.limits, name) if steps or name != "steps" else None
        if limit is not None and used >= limit and used:
            raise limit_reached(name, limit)


def limit_reached(name: str, limit: float) -> Stop:
    amount = f"${limit:g} in cost" if name == "cost" else f"{limit:,.10g} {name}"
    amount = amount.removesuffix("s") if limit == 1 else amount
    return Stop("limit", f"The limit of {amount} was reached. Raise it with --limit {name}=N.")

"""What passes through the database, as JSON. Each is validated when it is read."""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from pydantic import StringConstraints, TypeAdapter

Name = Annotated[str, StringConstraints(pattern=r"^[0-9a-z][0-9a-z-]{0,99}$")]
"""Safe as the name of a file."""

T = TypeVar("T")
_adapters: dict[type, TypeAdapter[Any]] = {}


@dataclass(frozen=True, slots=True)
class Terms:
    """What the submitting command asks of every worker. It holds no key."""

    round: Name
    """New each time that the command is run."""
    model: str | None = None
    models_differ: bool = False
    """The rows name their own models, so one that cannot be used is only its row's fault."""
    base_url: str | None = None
    api_key_env: str | None = None
    protocol: str | None = None
    seed: int | None = None
    price: tuple[float, float] | None = None
    limits: dict[str, str] = field(default_factory=dict)
    yes: bool = False
    budget: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Job:
    batch: Name
    key: Name
    """Stands for all that the row's run depends on."""
    row: int
    ticket: Name
    """New each time that the row is queued, so that a retry does not resume the failure."""
    goal: dict[str, Any] | None = None
    """For other machines: the resolved goal, whose paths lead into `parcels`."""
    parcels: list[Name] = field(default_factory=list)

    @property
    def id(self) -> str:
        return job_id(self.batch, self.key)


@dataclass(frozen=True, slots=True)
class Outcome:
    status: str
    reason: str = ""
    answer: str | None = None
    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    run_id: Name | None = None
    parcel: Name | None = None
    """The run's folder."""

    @property
    def ok(self) -> bool:
        return self.status in ("verified", "finished")


PENDING = Outcome("pending")


def job_id(batch: str, key: str) -> str:
    return f"{batch}/{key}"


def parse(kind: type[T], data: object) -> T:
    """Raises `ValueError`."""
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    parsed: T = _adapters[kind].validate_python(data)
    return parsed

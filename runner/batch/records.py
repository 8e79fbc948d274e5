"""What passes through the database, as JSON. Each is validated when it is read.

Stored queues hold these keys: add one only with a default, and rename one only under an alias.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, StringConstraints, TypeAdapter

Name = Annotated[str, StringConstraints(pattern=r"^[0-9a-z][0-9a-z-]{0,99}$")]
"""Safe as the name of a file."""

T = TypeVar("T")
_adapters: dict[type, TypeAdapter[Any]] = {}


@dataclass(frozen=True, slots=True)
class RoundSettings:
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
    coaching: Literal["auto"] | bool | None = None
    cross_check: bool | None = None
    cross_check_model: str | None = None
    no_model: bool = False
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
    """For other machines: the resolved goal, whose paths lead into `archives`."""
    archives: Annotated[list[Name], Field(alias="parcels")] = field(default_factory=list)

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
    archive: Annotated[Name | None, Field(alias="parcel")] = None
    """The run's folder."""
    files_left: bool = False
    """Its files were too large to come back from the worker."""
    evidence: str | None = None
    recipe: str | None = None

    @property
    def ok(self) -> bool:
        return self.status in ("verified", "finished")


PENDING = Outcome("pending")


def job_id(batch: str, key: str) -> str:
    return f"{batch}/{key}"


def parse(kind: type[T], data: object) -> T:
    """Raises `ValueError`."""
    parsed: T = _adapter(kind).validate_python(data)
    return parsed


def dump(record: RoundSettings | Job | Outcome) -> dict[str, Any]:
    data = _adapter(type(record)).dump_python(record, by_alias=True)
    # A model can send half a character, which no database stores.
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for key, value in data.items()
    }


def _adapter(kind: type) -> TypeAdapter[Any]:
    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]

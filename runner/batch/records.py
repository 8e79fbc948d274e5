"""What a batch stores: records in the database, as JSON, and files in the runs folder.

A record is validated when it is read. Stored queues hold these keys: add one only with a default,
and rename one only under an alias.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, StringConstraints, TypeAdapter

from runner.engine.options import Options
from runner.errors import SetupError
from runner.steplog.folders import make_private_folder

Name = Annotated[str, StringConstraints(pattern=r"^[0-9a-z][0-9a-z-]{0,99}$")]
"""Safe as the name of a file."""

T = TypeVar("T")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)

SHARED_OPTIONS = (
    "model",
    "base_url",
    "api_key_env",
    "protocol",
    "seed",
    "price",
    "limits",
    "yes",
    "coaching",
    "cross_check",
    "cross_check_model",
    "no_model",
)
"""Those that a batch may set for its workers. None holds a key, or loosens a worker's guards."""


@dataclass(frozen=True, slots=True)
class RoundSettings:
    """What the submitting command asks of every worker."""

    round: Name
    """New each time that the command is run."""
    options: Options
    models_differ: bool = False
    """The rows name their own models, so one that cannot be used is only its row's fault."""
    budget: dict[str, float] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        own = {"round": self.round, "models_differ": self.models_differ, "budget": self.budget}
        return own | {name: getattr(self.options, name) for name in SHARED_OPTIONS}

    @classmethod
    def from_stored(cls, stored: object) -> "RoundSettings":
        """Raises `ValueError`."""
        data = parse(dict, stored)
        options = {name: data[name] for name in SHARED_OPTIONS if name in data}
        return parse(cls, data | {"options": options})


@dataclass(frozen=True, slots=True)
class RowJob:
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


def dump(record: RowJob | Outcome) -> dict[str, Any]:
    data = _adapter(type(record)).dump_python(record, by_alias=True)
    # A model can send half a character, which no database stores.
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for key, value in data.items()
    }


class BatchFolder:
    """What batches keep in the runs folder."""

    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir.resolve()
        self.home = self.runs_dir / ".batches"
        self.shipped_files = self.home / "files"
        try:
            make_private_folder(self.home)
            self.mark = self._mark()
            """The same for every process that reaches this folder, and for no other."""
        except OSError as error:
            raise SetupError(
                f"{runs_dir}: cannot keep runs here: {error.strerror}. Name another --runs-dir."
            ) from None

    def _mark(self) -> str:
        file = self.home / "mark"
        with FileLock(self.home / "mark.lock"):
            if not file.exists() or not file.stat().st_size:
                file.write_text(os.urandom(8).hex())
            return file.read_text()

    @contextmanager
    def sole_submitter(self, name: str) -> Iterator[None]:
        try:
            held = FileLock(self.home / f"{name}.lock").acquire(timeout=0)
        except Timeout:
            raise SetupError(
                "Another process is running this batch. Wait for it to end, or stop it."
            ) from None
        with held:
            yield

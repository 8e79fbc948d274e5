"""How a run ended."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges, summarize
from runner.models.interface import Usage
from runner.steplog.events import Evidence, Status, evidence_of
from runner.steplog.folders import SNAPSHOTS, files_of
from runner.steplog.reader import LOG_NAME
from runner.steplog.state import RunState
from runner.steplog.timeline import own_changes

EXIT_CODES: dict[Status, int] = {
    "verified": 0,
    "finished": 0,
    "failed": 1,
    "gave_up": 1,
    "disputed": 1,
    "stalled": 1,
    "unparsable": 1,
    "limit": 3,
    "model_error": 4,
    "waiting": 5,
    "interrupted": 130,
}


@dataclass(frozen=True, kw_only=True)
class Result:
    """The attributes mirror what `--json` prints."""

    run_id: str
    status: Status
    reason: str
    answer: str | None
    steps: int
    retries: int
    provider_faults: int
    usage: Usage
    seconds: float
    model: str
    protocol: str
    workspace: Path
    log: Path
    evidence: Evidence = "none"
    """The strongest ground for a result that succeeded."""
    already_met: bool = False
    changes: FileChanges = field(default_factory=FileChanges)
    recipe: Literal["used", "repaired"] | None = None
    output: Any = None
    """The answer as a value of `output_type`. It is no part of the JSON."""

    @property
    def ok(self) -> bool:
        return EXIT_CODES[self.status] == 0

    def to_dict(self) -> dict[str, Any]:
        usage = asdict(self.usage) | {"total_tokens": self.usage.total_tokens}
        paths = {"workspace": str(self.workspace), "log": str(self.log)}
        data = {name: value for name, value in vars(self).items() if name != "output"}
        return {**data, "usage": usage, "changes": asdict(self.changes), **paths}


def result_of(folder: Path, state: RunState) -> Result:
    ended = state.ended
    succeeded = ended is not None and EXIT_CODES[ended.status] == 0
    return Result(
        run_id=folder.name,
        status=ended.status if ended else "interrupted",
        reason=ended.reason if ended else "The run has not ended.",
        answer=ended.answer if ended else None,
        steps=state.step_count,
        retries=state.retries,
        provider_faults=sum(len(step.faults) for step in state.steps),
        usage=state.usage,
        seconds=state.elapsed,
        model=state.config.model,
        protocol=state.config.protocol,
        workspace=files_of(folder, state),
        log=folder / LOG_NAME,
        evidence=_evidence(state) if succeeded else "none",
        already_met=state.already_met,
        recipe=_recipe(state) if succeeded else None,
        changes=ended.changes if ended and ended.changes is not None else _changes(folder, state),
    )


def _recipe(state: RunState) -> Literal["used", "repaired"] | None:
    return "used" if state.plays_recipe else "repaired" if state.is_repair else None


def acceptable(state: RunState) -> list[int]:
    """The solutions that passed the goal's checks, in a run that is for a person to settle."""
    has_succeeded = state.ended and EXIT_CODES[state.ended.status] == 0
    if not (state.accepted or state.found_nothing_to_change) or (
        has_succeeded and not state.choice
    ):
        return []
    return [1, *(number for number, other in enumerate(state.solutions, 2) if other.ok)]


def _evidence(state: RunState) -> Evidence:
    if state.choice:
        return "accepted"
    checked = evidence_of(state.checked.results if state.checked else [])
    agreed = state.cross_check and state.cross_check.verdict in ("agreed", "outvoted")
    return "agreement" if agreed and checked != "content" else checked


def _changes(folder: Path, state: RunState) -> FileChanges:
    """For a run that has not ended, or whose log is of format 1."""
    try:
        return summarize(own_changes(state, SnapshotStore(folder / SNAPSHOTS)))
    except (SetupError, OSError, IndexError):
        return FileChanges()

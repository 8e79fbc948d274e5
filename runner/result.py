"""How a run ended."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runner.models.interface import Usage
from runner.steplog.events import Status
from runner.steplog.folders import files_of
from runner.steplog.reader import LOG_NAME
from runner.steplog.state import RunState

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

    @property
    def ok(self) -> bool:
        return EXIT_CODES[self.status] == 0

    def to_dict(self) -> dict[str, Any]:
        usage = asdict(self.usage) | {"total_tokens": self.usage.total_tokens}
        paths = {"workspace": str(self.workspace), "log": str(self.log)}
        return {**asdict(self), "usage": usage, **paths}


def result_of(folder: Path, state: RunState) -> Result:
    ended = state.ended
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
    )

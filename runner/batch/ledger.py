"""The submitter's side of a batch: queue the rows that need work, and collect what comes back."""

import threading
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from runner.batch.manifest import Manifest
from runner.batch.messages import PENDING, Outcome, Terms, job_id
from runner.batch.parcels import pack, unpack
from runner.batch.places import Place
from runner.batch.queue import Queue
from runner.batch.returning import MAX_RETURN_BYTES, deliver_outputs
from runner.batch.store import Store
from runner.errors import SetupError
from runner.steplog.events import Status

_ROWS_AT_ONCE = 100
_WATCHED = 500


@dataclass(frozen=True)
class Halt:
    status: Status
    reason: str


@dataclass(kw_only=True)
class Ledger:
    batch: str
    terms: Terms
    manifest: Manifest
    store: Store
    queue: Queue
    place: Place
    out: Path | None

    def __post_init__(self) -> None:
        invalid = self.manifest.invalid
        self.outcomes = [invalid.get(at, PENDING) for at in range(len(self.manifest.sheet.rows))]
        self.awaited = {job_id(self.batch, key): key for key in self.manifest.rows}
        self.unqueued: list[str] = []
        # A collection goes on in its thread after Ctrl-C, while the last one begins.
        self._collecting = threading.Lock()

    def take_stock(self, *, retry_failed: bool) -> None:
        """Keep the results of earlier rounds, and drop queued rows that the sheet no longer has."""
        unfinished = self.queue.unfinished(self.batch)
        unwanted = [job for job in unfinished if job not in self.awaited]
        for job, outcome in self.queue.outcomes(list(self.awaited)):
            if retry_failed and not outcome.ok:
                unfinished.discard(job)
                unwanted.append(job)
            else:
                self._enter(job, outcome)
        self.queue.remove(unwanted)
        self.unqueued = [key for job, key in self.awaited.items() if job not in unfinished]

    def queue_more(self) -> None:
        """A part at a time, so that work begins at once."""
        jobs = [self.manifest.job_for(self.batch, key) for key in self.unqueued[:_ROWS_AT_ONCE]]
        for name in {name for job in jobs for name in job.parcels}:
            if not self.store.has_parcel(name):
                self.store.put_parcel(name, pack(self.manifest.shipper.parcels[name]))
        self.queue.add(jobs)
        del self.unqueued[: len(jobs)]

    def collect(self, *, everything: bool = False) -> list[tuple[int, Outcome]]:
        """The rows that have ended since the last time. They run in order, so few need a look."""
        entered: list[tuple[int, Outcome]] = []
        while True:
            with self._collecting:
                watched = list(islice(self.awaited, None if everything else _WATCHED))
                ended = [self._enter(*found) for found in self.queue.outcomes(watched)]
            entered += ended
            if everything or len(ended) < _WATCHED / 2:
                return entered

    def halt(self, workers: dict[str, dict[str, str]]) -> Halt | None:
        """Set once every worker has withdrawn, and the last row in hand has been put down."""
        reasons = [withdrawals.get(self.terms.round) for withdrawals in workers.values()]
        if not reasons or not all(reasons) or self.queue.holders(self.batch):
            return None
        if reason := self.store.batch(self.batch).overspent:
            return Halt("limit", reason)
        return Halt("model_error", " ".join(dict.fromkeys(map(str, reasons))))

    def _enter(self, job: str, outcome: Outcome) -> tuple[int, Outcome]:
        try:
            self._fetch_files(outcome)
        except SetupError as error:
            outcome = replace(outcome, reason=f"{outcome.reason} {error}".lstrip())
        index = self.manifest.rows[self.awaited.pop(job)]
        self.outcomes[index] = outcome
        return index, outcome

    def _fetch_files(self, outcome: Outcome) -> None:
        if not outcome.run_id:
            return
        folder = self.place.runs_dir / outcome.run_id
        if outcome.parcel and not folder.exists():
            unpack(self.store.parcel(outcome.parcel), folder, MAX_RETURN_BYTES)
        if self.out and outcome.ok:
            deliver_outputs(folder, self.out / outcome.run_id)

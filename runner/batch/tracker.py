"""The submitter's side of a batch: name the rows, queue them, and collect what comes back."""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from runner.batch.database import Store
from runner.batch.folder import BatchFolder
from runner.batch.queue import Queue
from runner.batch.records import PENDING, Job, Outcome, RoundSettings, job_id
from runner.batch.sheet import PAGE, Binding, read_sheet
from runner.batch.shipping import (
    MAX_RETURN_BYTES,
    Shipper,
    digest,
    pack,
    require_no_secrets,
    unpack,
)
from runner.engine.delivery import deliver
from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.errors import SetupError, ToolError
from runner.files.workspace import Workspace
from runner.goal.loader import Template
from runner.goal.record import from_record
from runner.steplog.events import Status
from runner.steplog.folders import locked
from runner.steplog.reader import LOG_NAME, read_log

_ROWS_AT_ONCE = 100
_NAMED_ROWS = 10


class Manifest:
    """A goal and a sheet, checked and named before anything runs."""

    def __init__(
        self,
        template: Template,
        rows: Path,
        constants: Mapping[str, str],
        *,
        exclude: Iterable[Path],
        travels: bool,
    ) -> None:
        """`travels` says whether other machines are to work on it."""
        self.sheet = sheet = read_sheet(rows, template.parameters)
        self.binding = Binding(template, sheet, constants)
        self.shipper = Shipper(exclude)
        self.travels = travels
        self.work = digest([template.data, str(rows.resolve()), constants])
        """Stands for the batch. Its rows may be edited: each has a key of its own."""
        self.models_differ = False
        first = None
        for row in sheet.rows:
            try:
                goal = self.binding.goal_for(row)
                shipment = self.shipper.ship(goal)
                if travels:
                    shipment.require_small()
            except SetupError as error:
                sheet.set_outcome(row.number, Outcome("invalid", f"{rows}:{row.line}: {error}"))
                continue
            first = first or goal
            self.models_differ |= goal.model != first.model
            sheet.set_key(row, digest(shipment.record))
        if first is None:
            raise SetupError(f"No row can be run. {next(sheet.rows).outcome.reason}")
        self.sample = first
        if travels:
            require_no_secrets(first)


@dataclass(frozen=True)
class Halt:
    status: Status
    reason: str


@dataclass(kw_only=True)
class Tracker:
    batch: str
    settings: RoundSettings
    manifest: Manifest
    store: Store
    queue: Queue
    folder: BatchFolder
    out: Path | None
    watcher: Watcher

    def __post_init__(self) -> None:
        self.sheet = self.manifest.sheet
        self.uncopied = 0
        """How many rows succeeded, but did not get their outputs to `out`."""
        self._queued_up_to = 0
        # A collection goes on in its thread after Ctrl-C, while the last one begins.
        self._collecting = threading.Lock()

    def take_stock(self, *, retry_failed: bool) -> None:
        """Keep the results of earlier rounds, and drop queued rows that the sheet no longer has."""
        unfinished = self.queue.unfinished(self.batch)
        self.queue.remove([job for job in unfinished if not self.sheet.find(job.partition("/")[2])])
        last = 0
        while awaited := self._awaited(last):
            failed = []
            for job, outcome in self.queue.outcomes(list(awaited), pending=True).items():
                if outcome is PENDING:
                    self.sheet.set_queued(awaited[job])
                elif retry_failed and not outcome.ok:
                    failed.append(job)
                else:
                    self._enter(awaited[job], outcome)
            self.queue.remove(failed)
            last = max(awaited.values())

    def queue_more(self) -> bool:
        """A part at a time, so that work begins at once. Says whether there was any."""
        unqueued = self.sheet.awaited(self._queued_up_to, unqueued=True)
        part = dict(islice(unqueued.items(), _ROWS_AT_ONCE))
        if part:
            self.queue.add([self._job(key, number) for key, number in part.items()])
            self._queued_up_to = max(part.values())
        return bool(part)

    def collect(self, *, everything: bool = False) -> list[tuple[int, Outcome]]:
        """The rows that have ended since the last time. They run in order, so few need a look."""
        entered: list[tuple[int, Outcome]] = []
        last = 0
        with self._collecting:
            while awaited := self._awaited(last):
                ended = self.queue.outcomes(list(awaited))
                entered += [self._enter(awaited[job], outcome) for job, outcome in ended.items()]
                if len(ended) < PAGE / 4 and not everything:
                    break
                last = max(awaited.values())
        return entered

    def halt(self, workers: dict[str, dict[str, str]]) -> Halt | None:
        """Set once every worker has withdrawn, and the last row in hand has been put down."""
        reasons = [withdrawals.get(self.settings.round) for withdrawals in workers.values()]
        if not reasons or not all(reasons) or self.queue.holders(self.batch):
            return None
        if reason := self.store.batch(self.batch).overspent:
            return Halt("limit", reason)
        return Halt("model_error", " ".join(dict.fromkeys(map(str, reasons))))

    def _awaited(self, after: int) -> dict[str, int]:
        return {job_id(self.batch, key): row for key, row in self.sheet.awaited(after).items()}

    def _job(self, key: str, number: int) -> Job:
        job, manifest = Job(self.batch, key, number, os.urandom(8).hex()), self.manifest
        if not (manifest.travels and (row := self.sheet.find(key))):
            return job
        shipment = manifest.shipper.ship(manifest.binding.goal_for(row))
        for name, files in shipment.archives.items():
            if not self.store.has_archive(name):
                self.store.put_archive(name, pack(files))
        return replace(job, goal=shipment.record, archives=list(shipment.archives))

    def _enter(self, number: int, outcome: Outcome) -> tuple[int, Outcome]:
        try:
            self._fetch_files(outcome)
        except (SetupError, ToolError, OSError) as error:
            outcome = replace(outcome, reason=f"{outcome.reason} {error}".lstrip())
            if self.out and outcome.ok:
                self.uncopied += 1
                if self.uncopied <= _NAMED_ROWS:
                    self.watcher.notice(f"Row {number}: {error}")
        self.sheet.set_outcome(number, outcome)
        return number, outcome

    def _fetch_files(self, outcome: Outcome) -> None:
        if not outcome.run_id:
            return
        run = self.folder.runs_dir / outcome.run_id
        if outcome.archive and not run.exists():
            unpack(self.store.archive(outcome.archive), run, MAX_RETURN_BYTES)
        if not (self.out and outcome.ok):
            return
        files, out = run / "files", self.out / outcome.run_id
        if outcome.files_left and not any(path.is_file() for path in files.rglob("*")):
            raise SetupError("Nothing was copied: its files were too large to leave the worker.")
        if (run / LOG_NAME).is_file() and files.is_dir():
            self._deliver(run, out)
        elif out.is_dir():
            self.watcher.notice(
                f"Some runs are gone, so their earlier copies in {self.out} are left as they are."
            )
        else:
            raise SetupError(
                f"Nothing was copied: the files of run {run.name} were pruned or deleted. "
                "--fresh runs the rows again."
            )

    def _deliver(self, run: Path, out: Path) -> None:
        """Copy a finished run's outputs as `runner run --out` would."""
        with locked(run):
            past, watcher = read_log(run), _DeliveryNotices(self.watcher)
            past.state.out = str(out)
            with closing(Journal(run, Workspace(run / "files"), watcher, past)) as journal:
                deliver(from_record(past.state.started.goal), journal, succeeded=True)


@dataclass
class _DeliveryNotices(Watcher):
    """Passes on what was replaced or not copied, but not the count that every row would give."""

    watcher: Watcher

    def notice(self, message: str) -> None:
        if not message.startswith("Copied "):
            self.watcher.notice(message)

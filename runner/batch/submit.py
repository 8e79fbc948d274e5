"""Run a batch from the sheet of rows to the sheet of results."""

import asyncio
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from sqlalchemy import URL

from runner.batch.processes import children, shares
from runner.batch.queue import FAULTS, Queue, open_queue, parse_url, patiently, shown, sqlite_url
from runner.batch.records import PENDING, BatchFolder, Outcome, RoundSettings, RowJob, job_id
from runner.batch.results import BatchTotals, BatchView, ResultsFile, check_target
from runner.batch.sheet import PAGE, Manifest
from runner.batch.shipping import MAX_RETURN_BYTES, digest, pack, unpack
from runner.batch.worker import OwnBatch, Worker, WorkerSpec
from runner.config import runs_dir_for
from runner.engine.delivery import deliver, usable_out
from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.engine.options import Options
from runner.engine.plan import is_local, plan_for
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError, ToolError
from runner.files.credentials import withheld_notice
from runner.goal.loader import from_record
from runner.goal.model import GoalTemplate
from runner.goal.recipe import load_recipe
from runner.models.choice import hint_for_unused_keys, public_url
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Status
from runner.steplog.folders import locked
from runner.steplog.reader import LOG_NAME, read_log
from runner.threads import in_thread
from runner.toolbox.loading import python_tools

_POLL_SECONDS = 0.25
_SAVE_SECONDS = 30
_LONELY_SECONDS = 3
_ROWS_AT_ONCE = 100
_NAMED_ROWS = 10
_ROWS_WORTH_A_PROCESS = 200
"""Starting one costs as much CPU time as some eighty rows."""
_VARIABLE = re.compile("[A-Z_][A-Z0-9_]*")


@dataclass(frozen=True, kw_only=True)
class BatchRequest:
    """The flags of `runner batch`."""

    template: GoalTemplate
    rows: Path
    output: Path
    options: Options
    constants: dict[str, str] = field(default_factory=dict)
    out: Path | None = None
    db: str | None = None
    concurrency: int | None = None
    processes: int | None = None
    rows_a_second: float | None = None
    budget: dict[str, float] = field(default_factory=dict)
    retry_failed: bool = False
    fresh: bool = False
    work: bool = True


@dataclass(frozen=True)
class Halt:
    status: Status
    reason: str


@dataclass
class Tracker:
    """Queues a batch's rows, and collects what comes back."""

    batch: str
    settings: RoundSettings
    manifest: Manifest
    queue: Queue
    runs_dir: Path
    out: Path | None
    watcher: Watcher

    def __post_init__(self) -> None:
        self.sheet, self.store = self.manifest.sheet, self.queue.store
        self.uncopied = 0
        """How many rows succeeded, but did not get their outputs to `out`."""
        self._queued_up_to = 0
        # A collection goes on in its thread after Ctrl-C, while the last one begins.
        self._collecting = threading.Lock()

    def take_stock(self, *, retry_failed: bool) -> None:
        """Keep the results of earlier rounds, and drop queued rows that the sheet no longer has."""
        unfinished = self.queue.unfinished(self.batch)
        self.queue.remove([job for job in unfinished if not self.sheet.find(job.partition("/")[2])])
        for page in self._ended_pages(everything=True):
            failed = {job for job, _, outcome in page if retry_failed and not outcome.ok}
            self.queue.remove(list(failed))
            for job, number, outcome in page:
                if job not in failed:
                    self._enter(number, outcome)

    def queue_more(self) -> bool:
        """A part at a time, so that work begins at once. Says whether there was any."""
        part = dict(islice(self.sheet.awaited(self._queued_up_to).items(), _ROWS_AT_ONCE))
        if part:
            self.queue.add([self._job(key, number) for key, number in part.items()])
            self._queued_up_to = max(part.values())
        return bool(part)

    def collect(self, *, everything: bool = False) -> list[tuple[int, Outcome]]:
        """The rows that have ended since the last time."""
        with self._collecting:
            pages = self._ended_pages(everything=everything)
            return [self._enter(number, outcome) for page in pages for _, number, outcome in page]

    def halt(self, workers: dict[str, dict[str, str]]) -> Halt | None:
        """Set once every worker has withdrawn, and the last row in hand has been put down."""
        reasons = [withdrawals.get(self.settings.round) for withdrawals in workers.values()]
        if not reasons or not all(reasons) or self.queue.holders(self.batch):
            return None
        if reason := self.store.overspent(self.batch, self.settings.budget):
            return Halt("limit", reason)
        return Halt("model_error", " ".join(dict.fromkeys(map(str, reasons))))

    def _ended_pages(self, *, everything: bool) -> Iterator[list[tuple[str, int, Outcome]]]:
        """The job, number and outcome of rows that have ended. They run in order, so unless
        `everything` is wanted, the search stops at a page on which few have."""
        last = 0
        while awaited := self.sheet.awaited(last):
            numbers = {job_id(self.batch, key): number for key, number in awaited.items()}
            ended = self.queue.outcomes(list(numbers))
            yield [(job, numbers[job], outcome) for job, outcome in ended.items()]
            if len(ended) < PAGE / 4 and not everything:
                return
            last = max(awaited.values())

    def _job(self, key: str, number: int) -> RowJob:
        job, manifest = RowJob(self.batch, key, number, os.urandom(8).hex()), self.manifest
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
        run = self.runs_dir / outcome.run_id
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
            past = read_log(run)
            past.state.out, goal = str(out), from_record(past.state.started.goal)
            with closing(Journal(run, Workspace(run / "files"), self.watcher, past)) as journal:
                deliver(goal, journal, succeeded=True, says_count=False)


class Submission:
    """Making one checks all that can be checked without a database or a model."""

    def __init__(self, request: BatchRequest, view: BatchView) -> None:
        self.request, self.view = request, view
        self.tracker: Tracker | None = None
        self.halt: Halt | None = None
        self._saving = threading.Lock()
        check_target(request.output, filter(None, [request.rows, request.template.source]))
        if request.budget and request.options.cross_check_model:
            raise SetupError(
                "--budget cannot count what --cross-check-model spends. Limit each row with "
                "--limit, or use --cross-check, which asks the batch's own model."
            )
        self._out = Path(full) if (full := usable_out(request.out)) else None
        self._url = parse_url(request.db) if request.db else None
        self._runs_dir = runs_dir_for(request.options.runs_dir)
        self._options = replace(request.options, runs_dir=self._runs_dir)
        self.manifest = Manifest(
            request.template,
            request.rows,
            request.constants,
            exclude=filter(None, [self._runs_dir, request.output, self._out]),
            travels=bool(request.db),
        )
        if request.options.no_model and not self.manifest.sample.recipe:
            raise SetupError('--no-model: the goal has no "recipe". `runner save` writes one.')
        load_recipe(self.manifest.sample)
        self._plan = plan_for(self.manifest.sample, self._options)
        for remark in self.manifest.binding.remarks():
            view.notice(remark)
        if withheld := self.manifest.shipper.withheld:
            view.notice(withheld_notice(sorted(withheld)))

    async def run(self) -> None:
        """However this ends, the results so far are written."""
        request, manifest, options = self.request, self.manifest, self._options
        async with AsyncExitStack() as stack:
            folder = BatchFolder(self._runs_dir)
            # A result that was not cross-checked cannot stand in for one that is to be.
            setting = "unchecked" if options.cross_check is False else options.cross_check is True
            checking = filter(None, [options.cross_check_model or setting])
            model = self._identity(*checking)
            stack.enter_context(folder.sole_submitter(f"{manifest.work}-{model}"))
            url = self._url or sqlite_url(folder.home / f"{manifest.work}.sqlite")
            queue, settings = stack.enter_context(open_queue(url)), self._settings()
            batch = self._open_batch(queue, model, settings)
            tracker = Tracker(
                batch, settings, manifest, queue, folder.runs_dir, self._out, self.view
            )
            tracker.take_stock(retry_failed=request.retry_failed)
            self.view.begin(batch, manifest.sheet)
            to_do = BatchTotals.of(manifest.sheet).count(PENDING.status)
            own_share, *others = self._shares(to_do)
            worker = await self._worker(tracker, url, own_share, stack) if to_do else None
            self.tracker = tracker
            self._results = ResultsFile(request.output, batch, folder.home)
            stack.callback(self._wind_up, tracker)
            if to_do:
                tracker.queue_more()
                queue.open(batch, request.rows_a_second)
                if worker:
                    await self._set_to_work(worker, others, stack)
                await self._follow(tracker)

    def _settings(self) -> RoundSettings:
        options, choice = self._options, self._plan.choice
        # A model that the goal names travels with each row, for which it may differ.
        is_chosen = options.model or os.environ.get("RUNNER_MODEL")
        is_goals = choice.model == self.manifest.sample.model and not is_chosen
        # Anything else is a key, typed where its variable's name belongs.
        is_variable = _VARIABLE.fullmatch(choice.api_key_env or "")
        planned = replace(
            options,
            model=None if is_goals else choice.model,
            base_url=choice.base_url and public_url(choice.base_url),
            api_key_env=choice.api_key_env if is_variable else None,
            protocol=self._plan.protocol,
            price=choice.price,
        )
        models_differ = is_goals and self.manifest.models_differ
        return RoundSettings(os.urandom(8).hex(), planned, models_differ, self.request.budget)

    def _identity(self, *checking: object) -> str:
        return digest([self._plan.choice.model, self._plan.protocol, self._options.seed, *checking])

    def _open_batch(self, queue: Queue, model: str, settings: RoundSettings) -> str:
        earlier = queue.store.earlier_batches(self.manifest.work)
        batch = next((batch for batch, used in earlier if used == model), None)
        if not batch and self._options.cross_check is False:
            # Release 0.1.0 kept --no-cross-check in the settings alone, and not in the identity.
            plain = (batch for batch, used in earlier if used == self._identity())
            unchecked = (b for b in plain if queue.store.settings(b).options.cross_check is False)
            batch = next(unchecked, None)
        if batch and self.request.fresh:
            queue.close(batch)
            batch = None
        elif earlier and not batch and self.request.retry_failed:
            batch = earlier[0][0]  # The failures go to another model.
        return queue.store.open_batch(batch, self.manifest.work, model, settings)

    def _shares(self, to_do: int) -> list[int]:
        """How many rows at a time this process takes, and each of its children."""
        request, goal, options = self.request, self.manifest.sample, self._options
        models = (self._plan.choice.model or "local", options.cross_check_model)
        embedded = any(map(is_local, models)) and not options.no_model
        # A user's tools and servers may count on being in one process, or on having the terminal.
        has_own_code = goal.tool_files or goal.mcp or options.mcp_config
        gains = to_do >= _ROWS_WORTH_A_PROCESS and not has_own_code
        processes = request.processes if gains else request.processes or 1
        return shares(request.concurrency, processes, embedded=embedded)

    async def _worker(
        self, tracker: Tracker, url: URL, concurrency: int, stack: AsyncExitStack
    ) -> Worker | None:
        """This process's own worker, with its model open, if it is to have one."""
        request, choice, goal = self.request, self._plan.choice, self.manifest.sample
        if not request.work:
            return None
        if request.db and not (choice.model or choice.base_url or self._options.no_model):
            self.view.notice("No --model is named, so the rows are left to the workers.")
            return None
        if not (choice.model or goal.recipe) and (hint := hint_for_unused_keys()):
            self.view.notice(hint)
        takes_ahead = not (request.db or request.rows_a_second)
        own = OwnBatch(tracker.batch, tracker.settings, self.manifest.binding, takes_ahead)
        spec = WorkerSpec(url, self._options, concurrency, own)
        worker = Worker(spec, tracker.queue, stack, self.view)
        try:
            sandbox_for(goal, unsafe=self._options.unsafe_no_sandbox)
            python_tools(goal)
            if not (tracker.settings.models_differ or goal.recipe):
                await worker.models.get(self._plan, tracker.settings)
        except SetupError as error:
            if not request.db:
                raise
            if not tracker.store.living_workers(tracker.batch):
                raise SetupError(f"{error} To leave the rows to workers, add --no-work.") from None
            self.view.notice(f"The rows are left to the workers: {error}")
            return None
        return worker

    async def _set_to_work(self, worker: Worker, others: list[int], stack: AsyncExitStack) -> None:
        if others:
            copy = worker.folder.home / f"{worker.id}.rows"
            stack.callback(copy.unlink, missing_ok=True)
            self.manifest.sheet.share(copy)
            await stack.enter_async_context(children(worker.spec, others))
        await stack.enter_async_context(worker.working())

    async def _follow(self, tracker: Tracker) -> None:
        saved = staffed = time.monotonic()
        has_more = True
        while tracker.sheet.awaited() and not self.halt:
            has_more = has_more and await patiently(tracker.queue_more)
            await asyncio.sleep(0.02 if has_more and self._url else _POLL_SECONDS)
            for number, outcome in await patiently(tracker.collect):
                self.view.row_ended(number, outcome)
            workers = await patiently(lambda: tracker.store.living_workers(tracker.batch))
            self.halt = await patiently(partial(tracker.halt, workers))
            now = time.monotonic()
            if workers:
                staffed = now
            elif self._url and now - staffed > _LONELY_SECONDS:
                where = shown(self._url)
                self.view.notice(f"Waiting for a worker on {where}: `runner worker --db URL`.")
            if now - saved > _SAVE_SECONDS:
                with suppress(SetupError):  # It may be open in a spreadsheet. The last try counts.
                    await in_thread(self._save)
                saved = now

    def _wind_up(self, tracker: Tracker) -> None:
        with suppress(*FAULTS):
            tracker.queue.close(tracker.batch)
            tracker.collect(everything=True)
        self._save()

    def _save(self) -> None:
        with self._saving:
            self._results.write(self.manifest.sheet)

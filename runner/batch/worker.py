"""Work on the rows that the queue hands to this process."""

import asyncio
import contextvars
import math
import os
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from sqlalchemy import URL

from runner.batch.models import MeteredModel, Models, Shift, options_under
from runner.batch.queue import FAULTS, OUTAGES, Queue, patiently
from runner.batch.records import BatchFolder, Outcome, RoundSettings, RowJob
from runner.batch.sheet import Binding
from runner.batch.shipping import MAX_RETURN_BYTES, digest, pack_run, unship
from runner.config import runs_dir_for
from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.plan import plan_for
from runner.engine.resuming import resume
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.models.interface import Model
from runner.result import Result, result_of
from runner.steplog.reader import read_state
from runner.threads import in_thread
from runner.views.tracing import traced

_CREATED = len("20260102-030405")
_BEATS = 10
"""In one timeout."""


@dataclass(frozen=True)
class OwnBatch:
    """The submitter works on its own batch alone, and takes no goal from the database."""

    id: str
    settings: RoundSettings
    binding: Binding
    takes_ahead: bool
    """Whether to take rows before there is a slot for them, which saves waiting for the queue."""


@dataclass(frozen=True)
class WorkerSpec:
    """All that a process needs to be a worker."""

    url: URL
    options: Options
    concurrency: int
    own: OwnBatch | None = None
    is_child: bool = False


class Worker:
    def __init__(
        self, spec: WorkerSpec, queue: Queue, stack: AsyncExitStack, watcher: Watcher
    ) -> None:
        """`stack` closes the models."""
        self.spec, self.own, self.watcher = spec, spec.own, watcher
        self.queue, self.store = queue, queue.store
        self.folder = BatchFolder(runs_dir_for(spec.options.runs_dir))
        self.options = replace(spec.options, runs_dir=self.folder.runs_dir)
        self.models = Models(stack, spec.concurrency, watcher, may_embed=not spec.is_child)
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        if spec.own and not spec.is_child:
            # The same name in every round, so DBOS frees at once what a killed one held.
            self.id = f"{socket.gethostname()}-{digest([self.folder.mark, spec.own.id])[:8]}"
        self._only_batch = spec.own.id if spec.own else None
        self._timeout = _worker_timeout()
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(spec.concurrency)
        self._shifts: dict[str, Shift] = {}
        """By round."""
        self._tasks: dict[str, asyncio.Task[Outcome]] = {}
        self._reporting = threading.Lock()
        self._leaving = False

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """On the way out, rows in hand are interrupted and go back to the queue."""
        await patiently(self._report)
        try:
            async with self.queue.serving(self.id, self._only_batch, self._take, self._room):
                with self._beating():
                    try:
                        yield
                    finally:
                        self._leaving = True
                        for task in self._tasks.values():
                            task.cancel()
                        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        finally:
            with suppress(*FAULTS):  # Then the others take over once the heartbeat has run out.
                await in_thread(self._sign_off)

    def _room(self, batch: str, held: int) -> int:
        shifts = list(self._shifts.values())
        if self._leaving or any(shift.batch == batch and shift.withdrawal for shift in shifts):
            return 0
        slots = self.spec.concurrency
        if not (self.own and self.own.takes_ahead):
            return slots - held
        # Rows are cheaper to take several at a time.
        return 0 if held > slots * 1.5 else slots * 2 - held

    async def _take(self, job: RowJob) -> Outcome:
        while stale := self._tasks.get(job.id):  # Lost while this process slept, and now back.
            stale.cancel()
            await asyncio.sleep(0.05)
        if self._leaving:
            raise asyncio.CancelledError
        # Outside the workflow's context, so that DBOS takes no call made in there for a step.
        task = asyncio.create_task(self._work(job), context=contextvars.Context())
        self._tasks[job.id] = task
        # DBOS counts a row as held until it has stored the outcome.
        if workflow := asyncio.current_task():
            workflow.add_done_callback(lambda _: self._look_for_more(job.batch))
        try:
            return await task
        finally:
            del self._tasks[job.id]

    def _look_for_more(self, batch: str) -> None:
        if not self._leaving and len(self._tasks) <= self.spec.concurrency:
            self.queue.look_now(batch)

    async def _work(self, job: RowJob) -> Outcome:
        try:
            async with self._slots:
                result = await self._run(job)
            if result and result.status != "interrupted":
                return await self._outcome(job, result)
        except OUTAGES:
            pass
        except SetupError as error:
            return Outcome("error", str(error))
        except Exception as error:
            return Outcome("error", f"{type(error).__name__}: {error}")
        await self._hand_back(job.id)
        raise asyncio.CancelledError

    async def _run(self, job: RowJob) -> Result | None:
        """None if this worker cannot go on with the batch."""
        shift = await self._shift_for(job.batch)
        await shift.check_budget()
        if shift.withdrawal:
            return None
        goal, settings = await self._goal_for(job), shift.settings
        try:
            options = self.options if self.own else options_under(settings, self.options, goal)
            plan = plan_for(goal, options)
            sandbox_for(goal, unsafe=options.unsafe_no_sandbox)
            if not (goal.recipe or options.no_model):
                await self.models.get(plan, settings)
        except SetupError as error:
            if settings.models_differ:
                raise
            shift.withdraw(str(error))
            return None

        async def metered() -> Model:
            return MeteredModel(await self.models.for_row(plan, settings), shift)

        caller = Caller(traced(self.watcher), model_opener=metered)
        # The ids follow from the job and the runs folder, so workers that share one find each
        # other's runs, and workers that do not never make two runs of one name.
        for number in count():
            ending = digest([job.ticket, self.folder.mark, number])[:6]
            run = self.folder.runs_dir / f"{job.batch[:_CREATED]}-row{job.row:05}-{ending}"
            if not run.exists():
                break
            if result := await _go_on(run, options, caller):
                return result
        return await start(goal, options, caller, run_id=run.name)

    async def _shift_for(self, batch: str) -> Shift:
        if self.own:
            settings = self.own.settings
        else:
            settings = await patiently(lambda: self.store.settings(batch))
        return self._shifts.setdefault(settings.round, Shift(batch, settings, self.store))

    async def _goal_for(self, job: RowJob) -> Goal:
        if not self.own:
            return await patiently(
                lambda: unship(job, self.folder.shipped_files, self.store.archive)
            )
        binding = self.own.binding
        if row := binding.sheet.find(job.key):
            return binding.goal_for(row)
        raise SetupError(f"This row is not in {binding.sheet.path}.")

    async def _outcome(self, job: RowJob, result: Result) -> Outcome:
        outcome = Outcome(
            status=result.status,
            reason=result.reason,
            answer=result.answer,
            steps=result.steps,
            tokens=result.usage.total_tokens,
            cost=result.usage.cost,
            run_id=result.run_id,
            evidence=result.evidence,
            recipe=result.recipe,
        )
        if self.own:
            return outcome
        folder, name = result.log.parent, digest([job.ticket, result.run_id])
        data, left = await in_thread(lambda: pack_run(folder))
        if left:
            where = f"they stay in {folder} on {socket.gethostname()}"
            note = f"The run's {left} are over {MAX_RETURN_BYTES >> 20} MB, so {where}."
            outcome = replace(outcome, reason=f"{outcome.reason} {note}".lstrip(), files_left=True)
        if data is None:
            return outcome
        await patiently(lambda: self.store.put_archive(name, data))
        return replace(outcome, archive=name)

    def _report(self) -> None:
        """The heartbeat. DBOS has none, and does not notice that a worker has died."""
        with self._reporting:
            shifts = dict(self._shifts)
            for shift in shifts.values():
                shift.book()
            left = {name: shift.withdrawal for name, shift in shifts.items() if shift.withdrawal}
            self.store.beat(self.id, self._timeout, self._only_batch, left)

    async def _hand_back(self, job: str) -> None:
        """Say why first, and keep trying: nobody else frees a row that a living worker holds."""
        while True:
            with suppress(*OUTAGES):
                await patiently(self._report)
                await patiently(lambda: self.queue.hand_back(self.id, job))
                break
        for shift in self._shifts.values():
            if shift.withdrawal and not self._only_batch:
                self.watcher.notice(f"Leaving batch {shift.batch} to others. {shift.withdrawal}")

    def _sign_off(self) -> None:
        self._report()
        self.queue.hand_back(self.id)
        self.store.sign_off([self.id])

    @contextmanager
    def _beating(self) -> Iterator[None]:
        """In a thread, so that a row that keeps the event loop busy does not look like death."""
        stopping = threading.Event()
        thread = threading.Thread(target=self._beat_until, args=(stopping,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join(timeout=5)

    def _beat_until(self, stopping: threading.Event) -> None:
        trusted_from = 0.0
        while not stopping.wait(self._timeout / _BEATS):
            try:
                self._report()
                self._rejoin_new_rounds()
                self._review_rows(may_take_over=time.monotonic() > trusted_from)
            except (*FAULTS, SetupError):
                self.watcher.notice("The database does not answer. Waiting for it.")
                # After an outage everyone looks dead, until they have had time to report.
                trusted_from = time.monotonic() + self._timeout

    def _rejoin_new_rounds(self) -> None:
        """Whoever runs the command again may have mended what made this worker leave."""
        for name, shift in list(self._shifts.items()):
            if shift.withdrawal and self.store.settings(shift.batch).round != name:
                del self._shifts[name]

    def _review_rows(self, *, may_take_over: bool) -> None:
        in_hand = dict(self._tasks)
        holders = self.queue.holders()
        for job, task in in_hand.items():
            if holders.get(job) != self.id:
                self._loop.call_soon_threadsafe(task.cancel)
        dead = set(holders.values()) - self.store.living_workers().keys()
        if dead and may_take_over and self.queue.take_over_from(dead):
            self.store.sign_off(dead)
            self.watcher.notice(
                f"No word from {', '.join(sorted(dead))}. Its rows are queued again."
            )


async def _go_on(folder: Path, options: Options, caller: Caller) -> Result | None:
    """None if the run never began, is damaged, or is still locked by a worker that hangs."""
    try:
        state = read_state(folder)
        if state.ended and state.ended.status != "interrupted":
            return result_of(folder, state)
        return await resume(folder, options, caller)
    except SetupError:
        return None


def _worker_timeout() -> float:
    """The seconds of silence after which a worker is taken for dead."""
    text = os.environ.get("RUNNER_WORKER_TIMEOUT", "").strip() or "20"
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise SetupError(f"RUNNER_WORKER_TIMEOUT is {text!r}. Set it to a number of seconds above 0.")

"""Work on the rows that the queue hands to this process."""

import asyncio
import contextvars
import gc
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace

from runner.batch.attempt import attempt
from runner.batch.database import FAULTS
from runner.batch.heartbeat import Heartbeat
from runner.batch.messages import Job, Outcome, Terms
from runner.batch.models import Models, options_under
from runner.batch.outages import OUTAGES, patiently
from runner.batch.places import Place
from runner.batch.queue import Queue
from runner.batch.returning import MAX_RETURN_BYTES, pack_run
from runner.batch.shipping import digest, forget_other_tool_files, unship
from runner.batch.spending import Metered, Shift
from runner.batch.store import Store
from runner.engine.frontend import Caller, Watcher
from runner.engine.options import Options, plan_for
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.result import Result
from runner.threads import in_thread


def default_concurrency(model: str | None) -> int:
    """The embedded model is already using every core for one row."""
    return 1 if (model or "").partition(":")[0] == "local" else 4


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Python's garbage collector would keep walking the libraries and the sheet, which stay."""
    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
        gc.unfreeze()


@dataclass(frozen=True)
class OwnBatch:
    """The submitter works on its own batch alone, and takes no goal from the database."""

    id: str
    terms: Terms
    goal_for: Callable[[Job], Goal]
    takes_ahead: bool
    """Whether to take rows before there is a slot for them, which saves waiting for the queue."""


@dataclass(kw_only=True)
class Worker:
    id: str
    options: Options
    concurrency: int
    place: Place
    store: Store
    queue: Queue
    models: Models
    watcher: Watcher
    own: OwnBatch | None = None

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.concurrency)
        self._shifts: dict[str, Shift] = {}
        """By round."""
        self._tasks: dict[str, asyncio.Task[Outcome]] = {}
        self._leaving = False

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """On the way out, rows in hand are interrupted and go back to the queue."""
        only_batch = self.own.id if self.own else None
        heartbeat = Heartbeat(
            self.id, only_batch, self.store, self.queue, self._shifts, self._tasks, self.watcher
        )
        self._heartbeat = heartbeat
        await patiently(heartbeat.report)
        try:
            async with self.queue.serving(self.id, only_batch, self._take, self._room):
                with heartbeat.beating(), _fewer_collections():
                    try:
                        yield
                    finally:
                        self._leaving = True
                        for task in self._tasks.values():
                            task.cancel()
                        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        finally:
            with suppress(*FAULTS):  # Then the others take over once the heartbeat has run out.
                await in_thread(heartbeat.sign_off)

    def _room(self, batch: str, held: int) -> int:
        shifts = list(self._shifts.values())
        if self._leaving or any(shift.batch == batch and shift.withdrawal for shift in shifts):
            return 0
        if not (self.own and self.own.takes_ahead):
            return self.concurrency - held
        # Rows are cheaper to take several at a time.
        return 0 if held > self.concurrency * 1.5 else self.concurrency * 2 - held

    async def _take(self, job: Job) -> Outcome:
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
        if not self._leaving and len(self._tasks) <= self.concurrency:
            self.queue.look_now(batch)

    async def _work(self, job: Job) -> Outcome:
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
        await self._heartbeat.hand_back(job.id)
        raise asyncio.CancelledError

    async def _run(self, job: Job) -> Result | None:
        """None if this worker cannot go on with the batch."""
        shift = await self._shift_for(job.batch)
        await shift.check_budget()
        if shift.withdrawal:
            return None
        goal = await self._goal_for(job)
        try:
            options = self.options if self.own else options_under(shift.terms, self.options, goal)
            plan = plan_for(goal, options)
            sandbox_for(goal, unsafe=options.unsafe_no_sandbox)
            needs_price = "cost" in shift.terms.budget or plan.limits.cost is not None
            model = await self.models.get(plan.choice, needs_price=needs_price)
        except SetupError as error:
            if shift.terms.models_differ:
                raise
            shift.withdraw(str(error))
            return None
        caller = Caller(self.watcher, model=Metered(model, shift))
        return await attempt(job, goal, options, caller, self.place)

    async def _shift_for(self, batch: str) -> Shift:
        if self.own:
            terms = self.own.terms
        else:
            terms = (await patiently(lambda: self.store.batch(batch))).terms
        return self._shifts.setdefault(terms.round, Shift(batch, terms, self.store))

    async def _goal_for(self, job: Job) -> Goal:
        if self.own:
            return self.own.goal_for(job)
        goal = await patiently(lambda: unship(job, self.place.depot, self.store.parcel))
        forget_other_tool_files(goal)
        return goal

    async def _outcome(self, job: Job, result: Result) -> Outcome:
        outcome = Outcome(
            status=result.status,
            reason=result.reason,
            answer=result.answer,
            steps=result.steps,
            tokens=result.usage.total_tokens,
            cost=result.usage.cost,
            run_id=result.run_id,
        )
        if self.own:
            return outcome
        folder, name = result.log.parent, digest([job.ticket, result.run_id])
        data, left = await in_thread(lambda: pack_run(folder))
        if left:
            where = f"they stay in {folder} on {socket.gethostname()}"
            note = f"The run's {left} are over {MAX_RETURN_BYTES >> 20} MB, so {where}."
            outcome = replace(outcome, reason=f"{outcome.reason} {note}".lstrip())
        if data is None:
            return outcome
        await patiently(lambda: self.store.put_parcel(name, data))
        return replace(outcome, parcel=name)

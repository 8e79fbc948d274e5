"""Run goals for clients: with progress, cancellation, and a handle for those that take long."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.plan import plan_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.models.choice import embedded_spec
from runner.result import Result, result_of
from runner.serve.offering import RUN_ID
from runner.steplog.events import Event
from runner.steplog.folders import new_run_id, status_of
from runner.steplog.reader import LOG_NAME, read_state
from runner.views.lines import Narrator
from runner.views.terminal import tell
from runner.views.tracing import traced

Report = Callable[[float, float | None, str], Awaitable[None]]

_AT_ONCE = 8
_HEARTBEAT_SECONDS = 10  # Clients give up on a call that stays silent.


@dataclass(frozen=True)
class Handle:
    """Stands for a run that has not ended."""

    run_id: str
    latest: str


class _Progress(Watcher):
    def __init__(self) -> None:
        self.latest = "waiting to start"
        self.listeners: list[asyncio.Queue[str]] = []
        self._narrator = Narrator("brief")

    def event(self, event: Event) -> None:
        for line in self._narrator.lines(event):
            if line.label:
                self.latest = f"{line.label}: {line.body}"
                self.wake()

    def wake(self) -> None:
        for listener in self.listeners:
            listener.put_nowait(self.latest)

    def notice(self, message: str) -> None:
        tell(message)


class Runs:
    """Each run is a task of its own. The SDK cancels a request at every `await` that follows,
    which would cut short the run's clean-up. The methods raise `SetupError`."""

    def __init__(self, options: Options, runs_dir: Path, wait: float) -> None:
        self._options, self._runs_dir, self._wait = options, runs_dir, wait
        self._runs: dict[str, tuple[asyncio.Task[Result], _Progress]] = {}
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._embedded_model = asyncio.Lock()

    async def begin(self, goal: Goal, report: Report) -> Result | Handle:
        """A client that cancels this call has no handle, so the run is interrupted."""
        run_id, progress = new_run_id(), _Progress()
        task = asyncio.create_task(self._run(goal, run_id, progress))
        self._runs[run_id] = task, progress
        task.add_done_callback(lambda _: self._ended(run_id))
        try:
            return await self.follow(run_id, report)
        except BaseException:
            _interrupt(task)
            raise

    async def follow(self, run_id: str, report: Report) -> Result | Handle:
        """Report progress until the run ends, or until the client might stop waiting."""
        if run_id not in self._runs:
            return self._from_log(run_id)
        (task, progress), clock = self._runs[run_id], asyncio.get_running_loop().time
        messages: asyncio.Queue[str] = asyncio.Queue()
        deadline, number = clock() + self._wait, 0
        progress.listeners.append(messages)
        try:
            while messages.qsize() or not task.done():
                if not task.done() and clock() >= deadline:
                    return Handle(run_id, progress.latest)
                try:
                    async with asyncio.timeout_at(min(deadline, clock() + _HEARTBEAT_SECONDS)):
                        message = await messages.get()
                except TimeoutError:
                    message = "working"
                await report(number := number + 1, None, message)
        finally:
            progress.listeners.remove(messages)
        return self._from_log(run_id) if task.cancelled() else task.result()

    async def cancel(self, run_id: str) -> Result:
        if run_id in self._runs:
            task, _ = self._runs[run_id]
            _interrupt(task)
            await asyncio.wait([task])
        found = self._from_log(run_id)
        if isinstance(found, Handle):
            raise SetupError(f"Another process is running {run_id}. Stop it there.")
        return found

    async def stop(self) -> None:
        """Interrupt what still runs, and wait until its log says so."""
        tasks = [task for task, _ in self._runs.values()]
        for task in tasks:
            _interrupt(task)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, goal: Goal, run_id: str, progress: _Progress) -> Result:
        is_embedded = embedded_spec(plan_for(goal, self._options).choice) is not None
        async with self._embedded_model if is_embedded else nullcontext(), self._places:
            return await start(goal, self._options, Caller(traced(progress)), run_id=run_id)

    def _ended(self, run_id: str) -> None:
        _, progress = self._runs[run_id]
        progress.wake()
        # A run that could not start left no log to tell a later poll why.
        if (self._runs_dir / run_id / LOG_NAME).exists():
            del self._runs[run_id]

    def _from_log(self, run_id: str) -> Result | Handle:
        folder = self._runs_dir / run_id
        if not (re.fullmatch(RUN_ID, run_id, re.ASCII) and (folder / LOG_NAME).is_file()):
            if run_id in self._runs:
                raise SetupError(f"Run {run_id} was cancelled before it began.")
            raise SetupError(f'There is no run "{run_id}". Give the run_id that the goal returned.')
        state = read_state(folder)
        if status_of(folder, state) == "running":
            return Handle(run_id, f"step {state.step_count}")
        return result_of(folder, state)


def _interrupt(task: asyncio.Task[Result]) -> None:
    if not task.cancelling():
        task.cancel()

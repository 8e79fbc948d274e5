"""Run goals for clients, with progress and cancellation."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from itertools import count

from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.options import Options, plan_for
from runner.goal.model import Goal
from runner.models.endpoint import embedded_spec
from runner.result import Result
from runner.serve.offering import tell
from runner.steplog.events import Event
from runner.views.lines import Narrator

Report = Callable[[float, float | None, str], Awaitable[None]]

_AT_ONCE = 8
_HEARTBEAT_SECONDS = 10  # Clients give up on a call that stays silent.


class _Progress(Watcher):
    def __init__(self) -> None:
        self.messages: asyncio.Queue[str | None] = asyncio.Queue()
        self._narrator = Narrator("brief")

    def event(self, event: Event) -> None:
        for line in self._narrator.lines(event):
            if line.label:
                self.messages.put_nowait(f"{line.label}: {line.body}")

    def notice(self, message: str) -> None:
        tell(message)


class Runs:
    """Each run is a task of its own. The SDK cancels a request at every `await` that follows,
    which would cut short the run's clean-up."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._tasks: set[asyncio.Task[Result]] = set()
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._embedded_model = asyncio.Lock()

    async def run(self, goal: Goal, report: Report) -> Result:
        progress = _Progress()
        task = asyncio.create_task(self._run(goal, progress))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: progress.messages.put_nowait(None))
        try:
            await _relay(progress.messages, report)
        finally:
            _interrupt(task)
        return task.result()

    async def stop(self) -> None:
        """Interrupt what still runs, and wait until its log says so."""
        for task in self._tasks:
            _interrupt(task)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, goal: Goal, progress: _Progress) -> Result:
        is_embedded = embedded_spec(plan_for(goal, self._options).choice) is not None
        async with self._embedded_model if is_embedded else nullcontext(), self._places:
            return await start(goal, self._options, Caller(progress))


def _interrupt(task: asyncio.Task[Result]) -> None:
    if not task.cancelling():
        task.cancel()


async def _relay(messages: asyncio.Queue[str | None], report: Report) -> None:
    for number in count(1):
        try:
            async with asyncio.timeout(_HEARTBEAT_SECONDS):
                message = await messages.get()
        except TimeoutError:
            message = "working"
        if message is None:
            return
        await report(number, None, message)

"""Run a worker in this process, and more of them in child processes, to use every core."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from runner.batch.queue import open_queue, parse_url, shown
from runner.batch.results import WorkerView
from runner.batch.worker import Worker, WorkerSpec
from runner.config import runs_dir_for
from runner.engine.frontend import Watcher
from runner.engine.options import Options
from runner.engine.plan import is_local, plan_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.models.choice import PRESETS, embedded_spec, resolve
from runner.threads import in_thread
from runner.views.terminal import take_stdin
from runner.wording import counted

_USUAL_CONCURRENCY = 4
_ROWS_A_PROCESS = 8
"""With fewer at a time, a process mostly waits for the model, and another would gain nothing."""
_STOP_SECONDS = 20


def shares(concurrency: int | None, processes: int | None, *, embedded: bool = False) -> list[int]:
    """How many rows at a time each process takes."""
    if embedded:  # It is loaded once, and already uses every core for one row.
        return [concurrency or processes or 1]
    concurrency = concurrency or max(_USUAL_CONCURRENCY, processes or 1)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(processes, concurrency) if processes else min(cores, concurrency // _ROWS_A_PROCESS)
    return [len(range(at, concurrency, count)) for at in range(count)] or [concurrency]


async def serve(
    db: str, options: Options, concurrency: int | None, processes: int | None, watcher: Watcher
) -> None:
    """Work for every batch in a database, until cancelled."""
    url = parse_url(db)
    _check_flags(options)
    embedded = is_local(options.model or os.environ.get("RUNNER_MODEL"))
    own, *others = shares(concurrency, processes, embedded=embedded)
    spec = WorkerSpec(url, replace(options, runs_dir=runs_dir_for(options.runs_dir)), own)
    async with _working(spec, watcher), children(spec, others):
        await asyncio.Event().wait()


@asynccontextmanager
async def children(spec: WorkerSpec, concurrencies: list[int]) -> AsyncIterator[None]:
    """A child works until its stdin closes, so it also ends when this process is killed."""
    main = (
        f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import child_main; child_main()"
    )
    started: list[asyncio.subprocess.Process] = []
    try:
        for concurrency in concurrencies:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", main),
                stdin=asyncio.subprocess.PIPE,
                stdout=2,  # What a user's tool prints must not mix with the JSON.
                start_new_session=True,  # Ctrl-C is for this process, which then stops the others.
            )
            started.append(child)
            assert child.stdin
            child.stdin.write(pickle.dumps(replace(spec, concurrency=concurrency, is_child=True)))
        yield
    finally:
        await asyncio.gather(*map(_stop, started))


async def _stop(child: asyncio.subprocess.Process) -> None:
    assert child.stdin
    child.stdin.close()
    try:
        await asyncio.wait_for(child.wait(), _STOP_SECONDS)
    except TimeoutError:
        child.kill()
        await child.wait()


def child_main() -> None:
    parent = take_stdin()

    async def work() -> None:
        with os.fdopen(parent, "rb", closefd=False) as pipe:
            spec: WorkerSpec = pickle.load(pipe)
        # The command tells of its own batch.
        async with _working(spec, Watcher() if spec.own else WorkerView()):
            stopped = asyncio.create_task(in_thread(lambda: os.read(parent, 1)))
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.cancel)
            await asyncio.wait([stopped])

    try:
        asyncio.run(work())
    except (SetupError, EOFError) as error:
        sys.exit(f"A worker process has stopped, and the others go on. {error}")


@asynccontextmanager
async def _working(spec: WorkerSpec, watcher: Watcher) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        worker = Worker(spec, stack.enter_context(open_queue(spec.url)), stack, watcher)
        async with worker.working():
            watcher.notice(
                f"Worker {worker.id} is ready for {counted(spec.concurrency, 'row')} at a time "
                f"from {shown(spec.url)}."
            )
            yield


def _check_flags(options: Options) -> None:
    """A mistake is better found now than when the first row comes."""
    plan = plan_for(Goal(goal="Any."), options)
    provider = (options.model or "").partition(":")[0]
    is_complete = options.model and (options.base_url or provider in PRESETS)
    if is_complete and embedded_spec(plan.choice) is None:
        resolve(plan.choice)

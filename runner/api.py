"""Run a goal from Python. The keywords mirror the flags of `runner run`."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, Unpack

from runner.config import runs_dir_for
from runner.engine import launch, resuming
from runner.engine.options import Options
from runner.errors import did_you_mean
from runner.goal.model import Goal
from runner.result import Result
from runner.steplog.folders import find_run

Place = str | os.PathLike[str]


class Keywords(TypedDict, total=False):
    model: str | None
    base_url: str | None
    api_key_env: str | None
    protocol: str | None
    runs_dir: Place | None
    workspace: Place | None
    out: Place | None
    limits: Mapping[str, object]
    price: tuple[float, float] | None
    seed: int | None
    temperature: float | None
    yes: bool
    allow_env: Sequence[str]
    mcp_config: Place | None
    unsafe_no_sandbox: bool
    tools: Sequence[Callable[..., Any]]


async def arun(
    goal: Goal | Place, *, params: Mapping[str, object] | None = None, **keywords: Unpack[Keywords]
) -> Result:
    """Work on a goal until it ends, however it ends. Raises `SetupError` if it cannot start."""
    loaded = goal.with_params(params or {}) if isinstance(goal, Goal) else Goal.load(goal, params)
    return await launch.start(loaded, _options(keywords))


async def aresume(
    run: Result | Place,
    *,
    approve: bool = False,
    deny: bool = False,
    answer: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """Go on with a run, named by its result, id or folder."""
    options = _options(keywords)
    name = run.log if isinstance(run, Result) else run
    folder = find_run(runs_dir_for(options.runs_dir), os.fspath(name))
    return await resuming.resume(folder, options, response=resuming.Response(approve, deny, answer))


def run(
    goal: Goal | Place, *, params: Mapping[str, object] | None = None, **keywords: Unpack[Keywords]
) -> Result:
    """`arun`, for code that is not async."""
    return _wait_for(arun(goal, params=params, **keywords))


def resume(
    run: Result | Place,
    *,
    approve: bool = False,
    deny: bool = False,
    answer: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """`aresume`, for code that is not async."""
    return _wait_for(aresume(run, approve=approve, deny=deny, answer=answer, **keywords))


def _options(keywords: Mapping[str, Any]) -> Options:
    known = list(Keywords.__annotations__)
    for name in keywords.keys() - known:
        near = did_you_mean("params" if name == "set" else name, [*known, "params"])
        raise TypeError(f'Unknown keyword "{name}".{near}')
    given = {name: value for name, value in keywords.items() if value is not None}
    for name in given.keys() & {"runs_dir", "workspace", "out", "mcp_config"}:
        given[name] = Path(given[name])
    if isinstance(given.get("allow_env"), str):
        given["allow_env"] = [given["allow_env"]]
    if callable(given.get("tools")):
        given["tools"] = [given["tools"]]
    return Options(**given)


def _wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_thread(work)
    return asyncio.run(work)


def _wait_in_thread(work: Coroutine[Any, Any, Result]) -> Result:
    """As in a notebook: this thread's loop is taken, so the run gets one of its own."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def outcome() -> Result:
        return await task

    def drive() -> Result:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(drive).result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # The run has just ended, and its loop is closed.
                loop.call_soon_threadsafe(task.cancel)
            raise

"""Run a goal from Python. The keywords are the fields of `Options`, and `on_event`."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from runner.checks.predicates import TypedAnswer
from runner.engine import launch, resuming
from runner.engine.delivery import stale_on_error
from runner.engine.frontend import Caller, Watcher
from runner.engine.options import Options
from runner.engine.run_lookup import named_run
from runner.errors import did_you_mean
from runner.files.tree import FileChanges
from runner.goal.model import Goal
from runner.history import accepting, applying, forking
from runner.result import Result
from runner.steplog.codec import to_data
from runner.steplog.events import Event
from runner.views.tracing import traced

if TYPE_CHECKING:
    from runner.recipes.saving import Saved

T = TypeVar("T")
Place = str | os.PathLike[str]


async def arun(
    goal: Goal | Place,
    *,
    params: Mapping[str, object] | None = None,
    **keywords: Any,
) -> Result:
    """Work on a goal until it ends, however it ends. Raises `SetupError` if it cannot start."""
    options, caller = _options(keywords), _caller(keywords)
    with stale_on_error(
        goal.source if isinstance(goal, Goal) else goal, options, caller.watcher.notice
    ):
        loaded = (
            goal.with_params(params or {}) if isinstance(goal, Goal) else Goal.load(goal, params)
        )
        return _typed(await launch.start(loaded, options, caller), options)


async def aresume(
    run: Result | Place,
    *,
    approve: bool = False,
    deny: bool = False,
    answer: str | None = None,
    checks: Sequence[Callable[..., Any]] = (),
    **keywords: Any,
) -> Result:
    """Go on with a run, named by its result, id or folder."""
    options = replace(_options(keywords), checks=checks)
    response = resuming.Response(approve, deny, answer)
    result = await resuming.resume(_folder(run, options), options, _caller(keywords), response)
    return _typed(result, options)


def run(
    goal: Goal | Place,
    *,
    params: Mapping[str, object] | None = None,
    **keywords: Any,
) -> Result:
    """`arun`, for code that is not async."""
    return _wait_for(arun(goal, params=params, **keywords))


def resume(
    run: Result | Place,
    *,
    approve: bool = False,
    deny: bool = False,
    answer: str | None = None,
    checks: Sequence[Callable[..., Any]] = (),
    **keywords: Any,
) -> Result:
    """`aresume`, for code that is not async."""
    return _wait_for(
        aresume(run, approve=approve, deny=deny, answer=answer, checks=checks, **keywords)
    )


async def afollow_up(
    run: Result | Place, text: str, *, checks: Sequence[Any] = (), **keywords: Any
) -> Result:
    """A new run with that one's files and conversation, judged by these `checks` alone."""
    options = _options(keywords)
    parent, caller = _folder(run, options), _caller(keywords)
    listed = [checks] if isinstance(checks, Mapping) or callable(checks) else checks
    return _typed(await forking.follow_up(parent, text, options, caller, checks=listed), options)


def follow_up(
    run: Result | Place, text: str, *, checks: Sequence[Any] = (), **keywords: Any
) -> Result:
    """`afollow_up`, for code that is not async."""
    return _wait_for(afollow_up(run, text, checks=checks, **keywords))


def accept(
    run: Result | Place, solution: int, *, out: Place | None = None, runs_dir: Place | None = None
) -> Result:
    """Take a solution of a disputed run by its number. Raises `SetupError` if it cannot be had."""
    options = _options({"runs_dir": runs_dir, "out": out})
    return accepting.accept(_folder(run, options), solution, out=options.out)


def apply(
    run: Result | Place, *, force: bool = False, runs_dir: Place | None = None
) -> FileChanges:
    """Carry a run's changes back to where its inputs came from, and return them by full paths."""
    return applying.apply(_folder(run, _options({"runs_dir": runs_dir})), force=force).summary


def save(
    run: Result | Place,
    path: Place,
    *,
    force: bool = False,
    unsafe_no_sandbox: bool = False,
    runs_dir: Place | None = None,
) -> "Saved":
    """Write a goal and its recipe. Raises `SetupError` if the result cannot be made again."""
    from runner.recipes import saving

    folder = _folder(run, _options({"runs_dir": runs_dir}))
    return _wait_for(
        saving.save(folder, Path(path), force=force, unsafe_no_sandbox=unsafe_no_sandbox)
    )


def _folder(run: Result | Place, options: Options) -> Path:
    name = run.log if isinstance(run, Result) else run
    return named_run(options.runs_dir, os.fspath(name))


def _typed(result: Result, options: Options) -> Result:
    if options.output_type is None or not result.ok:
        return result
    return replace(result, output=TypedAnswer(options.output_type).read(result.answer or ""))


class _Listener(Watcher):
    def __init__(self, on_event: Callable[[dict[str, Any]], object]) -> None:
        self._on_event = on_event

    def event(self, event: Event) -> None:
        self._on_event(to_data(event))


def _caller(keywords: Mapping[str, Any]) -> Caller:
    return Caller(traced(_Listener(keywords["on_event"]) if keywords.get("on_event") else None))


def _options(keywords: Mapping[str, Any]) -> Options:
    known = [*(option.name for option in fields(Options) if option.name != "parent"), "on_event"]
    for name in keywords.keys() - known:
        near = did_you_mean("params" if name == "set" else name, [*known, "params"])
        raise TypeError(f'Unknown keyword "{name}".{near}')
    given = {name: value for name, value in keywords.items() if value is not None}
    given.pop("on_event", None)
    for name in given.keys() & {"runs_dir", "workspace", "out", "mcp_config"}:
        given[name] = Path(given[name])
    if isinstance(given.get("allow_env"), str):
        given["allow_env"] = (given["allow_env"],)
    if callable(given.get("tools")):
        given["tools"] = [given["tools"]]
    return Options(**given)


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_thread(work)
    return asyncio.run(work)


def _wait_in_thread(work: Coroutine[Any, Any, T]) -> T:
    """As in a notebook: this thread's loop is taken, so the run gets one of its own."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def outcome() -> T:
        return await task

    def drive() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(outcome())

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(drive).result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # The run has just ended, and its loop is closed.
                loop.call_soon_threadsafe(task.cancel)
            raise

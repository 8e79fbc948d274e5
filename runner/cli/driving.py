"""Run async work from a command, so that Ctrl-C and SIGTERM end it cleanly; and `runner accept`."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from cyclopts import Parameter

from runner.cli.flags import Apply, AsJson, RunName, RunsDir
from runner.cli.history import apply_after
from runner.config import runs_dirs
from runner.engine.frontend import Caller, Person
from runner.engine.run_lookup import named_run
from runner.history import accepting
from runner.history.applying import finish_interrupted
from runner.result import EXIT_CODES, Result, acceptable
from runner.steplog.events import Event
from runner.steplog.reader import read_state
from runner.views.progress import Progress, TerminalPerson
from runner.views.terminal import is_attended, print_json, say, tell
from runner.views.tracing import traced

T = TypeVar("T")

# asyncio itself handles Ctrl-C, but a shell starts background jobs with that turned off, and
# `kill -INT` should still work. A signal that nohup has turned off stays off.
_CAUGHT_WHEN = {"SIGTERM": signal.SIG_DFL, "SIGHUP": signal.SIG_DFL, "SIGINT": signal.SIG_IGN}


class Terminated(KeyboardInterrupt):
    """A signal other than Ctrl-C, which ends the process and not only its present work."""


def until_interrupted(work: Callable[[], Awaitable[T]], loop: asyncio.Runner | None = None) -> T:
    """A signal cancels the work; once that has cleaned up, KeyboardInterrupt is raised.

    `loop` is one that outlives the work, for a model that stays open.
    """

    async def guarded() -> T:
        running, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        with ExitStack() as handlers:
            for name, usual in _CAUGHT_WHEN.items():
                with suppress(NotImplementedError, AttributeError, RuntimeError, ValueError):
                    if signal.getsignal(number := getattr(signal, name)) == usual:
                        running.add_signal_handler(number, task.cancel)
                        handlers.callback(running.remove_signal_handler, number)
            return await work()

    try:
        return loop.run(guarded()) if loop else asyncio.run(guarded())
    except asyncio.CancelledError:
        raise Terminated from None


@contextmanager
def _stdout_kept_clear() -> Iterator[None]:
    """What a user's tool prints, or a program that it starts, must not mix with the answer."""
    sys.stdout.flush()
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def drive(
    work: Callable[[Caller], Awaitable[Result]],
    *,
    as_json: bool,
    apply: bool | Literal["offer"] = False,
    loop: asyncio.Runner | None = None,
) -> int:
    """Show one run's progress, print its answer or JSON, and give the exit code."""
    for place in runs_dirs(None):
        for note in finish_interrupted(place):
            tell(note)
    person = TerminalPerson() if is_attended() else None
    with closing(Progress()) as progress, _stdout_kept_clear():
        try:
            result = until_interrupted(lambda: work(Caller(traced(progress), person)), loop)
        except KeyboardInterrupt as stop:
            if progress.result is None or (loop and isinstance(stop, Terminated)):
                raise
            result = progress.result
        else:
            if person and not as_json and result.status == "disputed":
                with suppress(EOFError, KeyboardInterrupt):
                    result = until_interrupted(lambda: _settled(result, person))
    if as_json:
        print_json(result.to_dict())
    elif result.ok and result.answer:
        say(result.answer)
    if apply and result.ok:
        sys.stdout.flush()
        with redirect_stdout(sys.stderr):
            apply_after(result, ask=apply == "offer", may_ask=not as_json)
    return EXIT_CODES[result.status]


class _Ending(Progress):
    """Shows how the run ends, and not the events that repeat it."""

    def event(self, event: Event) -> None:
        pass


def accept(
    number: Annotated[int, Parameter(help="The solution's number, as the run showed it.")],
    /,
    *,
    run: RunName = None,
    out: Annotated[Path | None, Parameter(help="Copy the results here.")] = None,
    apply: Apply = False,
    runs_dir: RunsDir = None,
    as_json: AsJson = False,
) -> int:
    folder = named_run(runs_dir, run, changes_files=True)

    async def work(_: Caller) -> Result:
        return accepting.accept(folder, number, _Ending(), out)

    return drive(work, as_json=as_json, apply=apply or "offer")


async def _settled(result: Result, person: Person) -> Result:
    """Let the person choose among the solutions that have just been shown."""
    folder = result.log.parent
    state = read_state(folder)
    numbers = list(map(str, acceptable(state)))
    shown = [n for n in numbers if n == "1" or not state.solutions[int(n) - 2].same_as]
    question = f"Accept which solution? Type {', '.join(shown)}, or only Enter to decide later."
    while numbers and (typed := await person.answer(question)):
        if typed in numbers:
            return accepting.accept(folder, int(typed), _Ending())
    return result

"""The loop: ask, route, observe, check. Every move is an event in the run's log.

It reads what to do next from the state, so a resumed run enters it like a new one.
"""

import asyncio
from contextlib import suppress
from typing import NoReturn

from runner.config import name_to_type
from runner.engine.delivery import deliver
from runner.engine.journal import Journal
from runner.engine.restarts import give_up
from runner.engine.run import Run, Stop, limit_reached
from runner.engine.tool_calls import act
from runner.engine.verification import judge, stop_if_settled
from runner.errors import SetupError
from runner.files.tree import summarize
from runner.goal.model import Goal
from runner.models.interface import ModelError
from runner.result import Result, result_of
from runner.steplog.events import FINISH, RunEnded


async def work(run: Run) -> NoReturn:
    """Work on the goal until something raises `Stop` with the run's status."""
    while True:
        await run.actor.review(run)  # a failed recipe hands over; a model's result is cross-checked
        await stop_if_settled(run)  # the checks have passed, or have failed too often
        if not run.state.current.open_calls:
            await run.actor.decide(run)
        calls = run.state.current.open_calls
        await act(run, [call for call in calls if call.problem or not run.router.ends(call)])
        for last in run.state.current.open_calls[:1]:
            if last.tool != FINISH:
                await give_up(run, last)
                continue
            if any(check.judge for check in run.goal.checks):
                await run.need_model()
            await judge(run, last)  # a failed check goes back to the model


async def run_to_end(run: Run) -> Result:
    """Cancellation ends the run as `interrupted`, and then goes on its way."""
    try:
        return end(run.journal, run.goal, await _outcome(run))
    except (asyncio.CancelledError, KeyboardInterrupt):
        with suppress(OSError, SetupError):
            end(run.journal, run.goal, Stop("interrupted", f"Go on with {_resuming(run)}."))
        raise
    except SetupError as error:
        if not run.state.ended:
            with suppress(OSError):
                step = run.state.step_count
                run.record(RunEnded(step=step, status="interrupted", reason=str(error)))
        raise
    except OSError as error:
        raise SetupError(
            f"{run.journal.folder}: cannot write the run's log or snapshots: {error.strerror}. "
            f"Mend that, then go on with {_resuming(run)}."
        ) from error


def _resuming(run: Run) -> str:
    return f"`runner resume {name_to_type(run.journal.folder)}`"


async def _outcome(run: Run) -> Stop:
    clock = run.journal.clock
    try:
        async with clock.limited_to(run.limits.seconds):
            await work(run)
    except Stop as stop:
        return stop
    except ModelError as error:
        return Stop("model_error", str(error), cause=error.cause)
    except TimeoutError:
        if not clock.expired:
            raise
        return limit_reached("seconds", run.limits.seconds)


def end(journal: Journal, goal: Goal, stop: Stop) -> Result:
    state = journal.state
    if any(call.id in state.current.began for call in state.current.open_calls):
        journal.snapshot("call")
    journal.record(
        RunEnded(
            step=state.step_count,
            status=stop.status,
            reason=stop.reason,
            answer=stop.answer,
            cause=stop.cause,
            changes=summarize(journal.own_changes()),
        )
    )
    journal.log.sync()
    result = journal.public(result_of(journal.folder, state))
    if state.out:
        deliver(goal, journal, succeeded=result.ok)
    journal.watcher.ended(result)
    return result

"""Drive the loop, and see that every way of ending is logged."""

import asyncio
from contextlib import suppress

from runner.config import name_to_type
from runner.engine.budgets import limit_reached
from runner.engine.delivery import deliver
from runner.engine.loop import work
from runner.engine.run import Run, Stop
from runner.errors import SetupError
from runner.models.interface import ModelError
from runner.result import Result, result_of
from runner.sandbox.changes import summarize
from runner.steplog.events import RunEnded


async def run_to_end(run: Run) -> Result:
    """Cancellation ends the run as `interrupted`, and then goes on its way."""
    try:
        return _end(run, await _outcome(run))
    except (asyncio.CancelledError, KeyboardInterrupt):
        with suppress(OSError, SetupError):
            _end(run, Stop("interrupted", f"Go on with {_resuming(run)}."))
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


def _end(run: Run, stop: Stop) -> Result:
    journal, state = run.journal, run.state
    if any(call.id in state.current.began for call in state.current.open_calls):
        journal.snapshot("call")
    run.record(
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
        deliver(run.goal, journal, succeeded=result.ok)
    journal.watcher.ended(result)
    return result

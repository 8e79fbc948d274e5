"""The loop: ask, route, observe, check. Every move is an event in the run's log.

It reads what to do next from the state, so a resumed run enters it like a new one.
"""

from typing import NoReturn

from runner.engine.acting import act
from runner.engine.asking import ask
from runner.engine.cross_check import cross_check
from runner.engine.judging import give_up, judge, stop_if_settled
from runner.engine.playing import play
from runner.engine.restarting import restart_if_stuck
from runner.engine.run import Run
from runner.engine.stalling import watch_for_stall
from runner.steplog.events import FINISH


async def work(run: Run) -> NoReturn:
    """Work on the goal until something raises `Stop` with the run's status."""
    while True:
        if run.state.plays_recipe:
            if not (run.state.accepted or run.state.current.open_calls):
                await play(run)  # its next call; if it has failed, the model takes over
        elif run.goal.cross_check and run.state.accepted and not run.state.cross_check:
            await cross_check(run)  # an independent solution must agree
        stop_if_settled(run)  # the checks have passed, or have failed too often
        if not run.state.current.open_calls:
            await run.need_model()
            await restart_if_stuck(run)  # a short, lost attempt is undone and tried afresh
            await watch_for_stall(run)  # circling earns one warning
            await ask(run)  # within the budgets; tenacity retries a reply that cannot be used
        calls = run.state.current.open_calls
        await act(run, [call for call in calls if call.problem or not run.router.ends(call)])
        for last in run.state.current.open_calls[:1]:
            if last.tool != FINISH:
                give_up(run, last)
            if any(check.judge for check in run.goal.checks):
                await run.need_model()
            await judge(run, last)  # a failed check goes back to the model

"""Put the starting files back and drop the history, where nothing is lost or done twice by it."""

from runner.coaching.restarts import LONGEST_ATTEMPT, attempt, is_programmed, reason_to_restart
from runner.engine.judging import check, feedback
from runner.engine.run import Run
from runner.steplog.events import Restarted
from runner.steplog.state import RunState

_STEPS_NEEDED = 2
_WORK_CHECKS = ("file", "command", "absent", "table", "sql", "each", "python")


async def restart_if_stuck(run: Run) -> None:
    if reason := reason_to_restart(run.state):
        await restart(run, reason)


async def restart(run: Run, reason: str) -> bool:
    """Put the starting files back and drop the history, if that is safe. Budgets run on."""
    state, journal = run.state, run.journal
    start = state.snapshots[0].id
    if not _is_cheap_to_repeat(run) or (state.snapshot_id != start and await _holds_work(run)):
        return False
    if state.snapshot_id != start and not journal.put_back_start():
        return False
    run.record(Restarted(step=state.step_count, reason=reason, text=_lessons(state)))
    return True


def _is_cheap_to_repeat(run: Run) -> bool:
    """Short, with no effect outside the workspace, and with no person's hand in it."""
    state, steps = run.state, attempt(run.state)
    steps_left = run.limits.steps - state.step_count + state.inherited - state.unusable
    harmless = {spec.name for spec in state.config.tools if not state.reaches_outside(spec.name)}
    return (
        state.restarts < run.limits.restarts
        and steps_left >= _STEPS_NEEDED
        and len(steps) <= LONGEST_ATTEMPT
        and not state.started.forked_from
        and state.called <= harmless
        and all(call.tool in harmless for step in steps for call in step.calls)
        and not any(step.answers for step in steps)
        and all(note.about == "stall" for step in state.steps for note in step.notes)
    )


async def _holds_work(run: Run) -> bool:
    """Whether changed files may be worth keeping. Only the checks can say that they are not."""
    state = run.state
    foreign = any(shot.skipped or shot.cause in ("outside", "undo") for shot in state.snapshots)
    if state.started.workspace or foreign:
        return True
    results = await check(run)
    on_files = [result for result in results if result.kind in (*_WORK_CHECKS, "unchanged")]
    is_right_in_part = any(result.passed for result in on_files if result.kind in _WORK_CHECKS)
    return (is_right_in_part and not is_programmed(state)) or all(
        result.passed for result in on_files
    )


def _lessons(state: RunState) -> str:
    """What the checks have told the model so far."""
    checks = [checked for step in state.steps for checked in step.checks]
    results = [result for checked in checks for result in checked.results]
    return feedback("An earlier try failed, and was undone:", results)

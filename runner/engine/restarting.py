"""Start afresh when an attempt has gone wrong and there is nothing in it to lose.

A small model seldom climbs out of its own mistakes, since it copies whatever its history holds.
"""

from runner.engine.judging import check, feedback
from runner.engine.run import Run
from runner.steplog.events import Restarted
from runner.steplog.state import RunState, Step

_LONGEST_ATTEMPT = 10
_STEPS_NEEDED = 2
_WORK_CHECKS = ("file", "command", "absent", "table", "sql", "each", "python")
_UNDONE_CHECKS = ("unchanged", "absent", "kept")


async def restart_if_stuck(run: Run) -> None:
    """The first failed `finish` of an attempt is the model's to mend. The second is ours."""
    rejected = [step for step in _attempt(run.state) if step.checks]
    if len(rejected) < 2 or rejected[-1] is not run.state.current:
        return
    # Our putting the files back must never be all that it takes to pass.
    if any(not r.passed and r.kind not in _UNDONE_CHECKS for r in rejected[-1].checks[-1].results):
        await restart(run, "The checks failed twice.")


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


def _attempt(state: RunState) -> list[Step]:
    first = state.restart.step + 1 if state.restart else 1
    return state.steps[max(first, state.step_count - _LONGEST_ATTEMPT) : state.step_count + 1]


def _is_cheap_to_repeat(run: Run) -> bool:
    """Short, with no effect outside the workspace, and with no person's hand in it."""
    state, steps = run.state, _attempt(run.state)
    steps_left = run.limits.steps - state.step_count + state.inherited - state.unusable
    harmless = {spec.name for spec in state.config.tools if not state.reaches_outside(spec.name)}
    return (
        state.restarts < run.limits.restarts
        and steps_left >= _STEPS_NEEDED
        and len(steps) <= _LONGEST_ATTEMPT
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
    return is_right_in_part or all(result.passed for result in on_files)


def _lessons(state: RunState) -> str:
    """What the checks have told the model so far."""
    checks = [checked for step in state.steps for checked in step.checks]
    results = [result for checked in checks for result in checked.results]
    return feedback("An earlier try failed, and was undone:", results)

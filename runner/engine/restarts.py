"""When a model is stuck: warn it, undo a short attempt and try afresh, or stop the run.

A small model seldom climbs out of its own mistakes, since it copies whatever its history holds.
"""

import json

from runner.coaching import Chore, Route
from runner.engine.run import Run, Stop
from runner.engine.verification import check, feedback
from runner.steplog.events import FINISH, Call, CallFinished, Noted, Restarted
from runner.steplog.state import RunState, Step
from runner.wording import one_line

_LONGEST_ATTEMPT = 10
_STEPS_NEEDED = 2
_PASS_WHEN_UNDONE = ("unchanged", "absent", "kept")
_WORK_CHECKS = ("file", "command", "absent", "table", "sql", "each", "python")
_MEMORY = 8
"""How many steps back a repeat is recognised."""
_WARN_AFTER = 2
_GIVE_UP_AFTER = 4
_WARNING = (
    "Warning: you are repeating calls that bring nothing new. Take a different step: "
    "use another tool or other arguments, or call finish."
)


async def restart_if_stuck(run: Run) -> None:
    if reason := _reason_to_restart(run.state):
        await restart(run, reason)


async def give_up(run: Run, call: Call) -> None:
    """The call gets a result, so that a resume with a hint or another model can go on."""
    step, told = run.state.step_count, "Try once more, in another way."
    run.record(CallFinished(step=step, call_id=call.id, ok=True, output=told))
    if _gave_up_over_a_slip(run.state) and await restart(run, "It gave up over its own mistake."):
        return
    raise Stop("gave_up", one_line(str(call.args["reason"]), 1000) or "The model gave no reason.")


async def restart(run: Run, reason: str) -> bool:
    """Put the starting files back and drop the history, if that is safe. Budgets run on."""
    state, journal = run.state, run.journal
    start = state.snapshots[0].id
    if not _is_cheap_to_repeat(run) or (state.snapshot_id != start and await _holds_work(run)):
        return False
    if state.snapshot_id != start and not journal.put_back_start():
        return False
    results = [r for step in state.steps for checked in step.checks for r in checked.results]
    told = feedback("An earlier try failed, and was undone:", results)
    run.record(Restarted(step=state.step_count, reason=reason, text=told, closing=_closing(run)))
    return True


def _closing(run: Run) -> str:
    """Short notes have only one route, so their closing line stays."""
    if run.state.started.chore == "notes":
        return ""
    ways = routes_of(run)
    return ways[-(run.state.restarts + 1) % len(ways)].closing


def routes_of(run: Run) -> list[Route]:
    started, config = run.state.started, run.state.config
    chore = Chore(started.chore, started.wants)
    return run.coach.routes(chore, config.protocol, config.tools, started.profile, run.goal.goal)


def _is_cheap_to_repeat(run: Run) -> bool:
    """Short, with no effect outside the workspace, and with no person's hand in it."""
    state, steps = run.state, run.state.since_restart
    steps_left = run.limits.steps - state.step_count + state.inherited - state.unusable
    harmless = {spec.name for spec in state.config.tools if not state.reaches_outside(spec.name)}
    return (
        state.restarts < run.limits.restarts
        and not (state.vote and len(state.trials) > 2)  # It has had its fresh starts.
        and steps_left >= _STEPS_NEEDED
        and len(steps) <= _LONGEST_ATTEMPT
        and not state.started.forked_from
        and state.called <= harmless
        and all(call.tool in harmless for step in steps for call in step.calls)
        and not any(step.was_steered for step in steps)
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
    return (is_right_in_part and not _is_programmed(state)) or all(
        result.passed for result in on_files
    )


def _is_programmed(state: RunState) -> bool:
    """Whether all that the attempt changed was changed by programs, which are cheap to redo."""
    changing = [step for step in state.since_restart if step.snapshots]
    return bool(changing) and all(_runs_program(state, step) for step in changing)


def _reason_to_restart(state: RunState) -> str | None:
    """A typed result is the model's to mend once. A wrong program has spoilt its own inputs."""
    steps = state.since_restart
    if not 0 < len(steps) <= _LONGEST_ATTEMPT:
        return None
    failed = [step for step in steps[-2:] if not all(r.ok for r in step.results.values())]
    if len(failed) == 2 and all(_runs_program(state, step) for step in failed):
        return "Two programs in a row failed."
    if not state.current.checks:
        return None
    faults = {result.kind for result in state.current.checks[-1].results if not result.passed}
    # Our putting the files back must never be all that it takes to pass.
    if faults <= set(_PASS_WHEN_UNDONE):
        return None
    is_computed = state.started.chore != "notes" and any(_runs_program(state, s) for s in steps)
    if _is_programmed(state) or (is_computed and not any(step.snapshots for step in steps)):
        return "The program's result failed the checks."
    return "The checks failed twice." if sum(bool(step.checks) for step in steps) > 1 else None


def _gave_up_over_a_slip(state: RunState) -> bool:
    """Whether it gave up right after a program failed for another cause than missing data."""
    return any(
        not result.ok and not result.lacks_column
        for step in state.since_restart[-2:-1]
        if _runs_program(state, step)
        for result in step.results.values()
    )


def _runs_program(state: RunState, step: Step) -> bool:
    return all(
        (spec := state.spec(call.tool)) and (spec.language or spec.bulk) for call in step.calls
    )


async def watch_for_stall(run: Run) -> None:
    state = run.state
    circling = _stale_steps(state)
    warned = any(note.about == "stall" for step in circling for note in step.notes)
    ignored = warned and not state.current.notes
    if ignored and await restart(run, "The model went in circles."):
        return
    if (warned and len(circling) >= _GIVE_UP_AFTER) or (ignored and state.restarts):
        raise Stop("stalled", _diagnosis(circling))
    is_echo = bool(circling) and _repeats(state, state.current, [state.steps[state.step_count - 1]])
    if (is_echo or len(circling) >= _WARN_AFTER) and not warned:
        run.record(Noted(step=state.step_count, about="stall", text=_WARNING))


def _stale_steps(state: RunState) -> list[Step]:
    """The latest steps, if each made only calls that had already been made, to the same effect."""
    first = max(state.first_kept, state.resumed_at + 1, state.step_count - 2 * _MEMORY)
    steps = [
        step
        for step in state.steps[first : state.step_count + 1]
        if any(call.tool != FINISH for call in step.calls)
    ]
    stale: list[Step] = []
    while steps and _repeats(state, steps[-1], steps[-1 - _MEMORY : -1]):
        stale.insert(0, steps.pop())
    return stale


def _repeats(state: RunState, step: Step, earlier: list[Step]) -> bool:
    seen = [
        (call.tool, call.args, other.results[call.id].output)
        for other in earlier
        if other.snapshot_id == step.snapshot_id
        for call in other.calls
    ]
    return all(
        (call.tool, call.args, step.results[call.id].output) in seen
        and not ((spec := state.spec(call.tool)) and spec.varies and step.results[call.id].ok)
        for call in step.calls
    )


def _diagnosis(circling: list[Step]) -> str:
    calls = dict.fromkeys(
        one_line(f"{call.tool} {json.dumps(call.args, ensure_ascii=False)}", 100)
        for step in circling
        for call in step.calls
    )
    verb = "repeating" if len(calls) == 1 else "alternating between"
    last = list(circling[-1].results.values())[-1]
    error = "" if last.ok else f" The last call failed with: {one_line(last.output, 200)}"
    return (
        f"The model kept {verb} {' and '.join(calls)}, with no progress despite a warning.{error}"
    )

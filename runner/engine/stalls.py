"""When a run goes round in circles: warn the model, start afresh if that is safe, or give up."""

import json

from runner.coaching.reminders import closing_line
from runner.coaching.restarts import (
    LONGEST_ATTEMPT,
    attempt,
    gave_up_over_a_slip,
    is_programmed,
    reason_to_restart,
)
from runner.engine.run import Run, Stop
from runner.engine.verification import check, feedback, objections
from runner.steplog.events import FINISH, Call, CallFinished, Noted, Restarted
from runner.steplog.state import RunState, Step
from runner.wording import one_line

_MEMORY = 8
"""How many steps back a repeat is recognised."""
_WARN_AFTER = 2
_GIVE_UP_AFTER = 4

_WARNING = (
    "Warning: you are repeating calls that bring nothing new. Take a different step: "
    "use another tool or other arguments, or call finish."
)

_STEPS_NEEDED = 2
_WORK_CHECKS = ("file", "command", "absent", "table", "sql", "each", "python")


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


async def restart_if_stuck(run: Run) -> None:
    if reason := reason_to_restart(run.state):
        await restart(run, reason)


async def give_up(run: Run, call: Call) -> None:
    """The call gets a result, so that a resume with a hint or another model can go on."""
    step, told = run.state.step_count, "Try once more, in another way."
    run.record(CallFinished(step=step, call_id=call.id, ok=True, output=told))
    if gave_up_over_a_slip(run.state) and await restart(run, "It gave up over its own mistake."):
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
        and not any(step.was_steered for step in steps)
        and all(note.about == "stall" for step in state.steps for note in step.notes)
    )


async def _holds_work(run: Run) -> bool:
    """Whether changed files may be worth keeping. Only the checks can say that they are not."""
    state = run.state
    foreign = any(shot.skipped or shot.cause in ("outside", "undo") for shot in state.snapshots)
    if state.started.workspace or foreign:
        return True
    results = await check(run) + objections(run)
    on_files = [result for result in results if result.kind in (*_WORK_CHECKS, "unchanged")]
    is_right_in_part = any(result.passed for result in on_files if result.kind in _WORK_CHECKS)
    return (is_right_in_part and not is_programmed(state)) or all(
        result.passed for result in on_files
    )


def _lessons(state: RunState) -> str:
    """What the checks have told the model so far."""
    checks = [checked for step in state.steps for checked in step.checks]
    results = [result for checked in checks for result in checked.results]
    told = feedback("An earlier try failed, and was undone:", results)
    if not state.config.coaching or state.started.chore == "notes":
        return told
    config, task = state.config, str(state.started.goal.get("goal", ""))
    profile = state.started.prompt.partition(task.strip() or "\0")[0]
    closing = closing_line(
        state.started.chore, config.protocol, config.tools, profile, task, state.restarts + 1
    )
    return f"{told}\n\n{closing}".strip()

"""When a run goes round in circles: warn the model, and then restart or stop the run."""

import json

from runner.engine.restarts import restart
from runner.engine.run import Run, Stop
from runner.steplog.events import FINISH, Noted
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

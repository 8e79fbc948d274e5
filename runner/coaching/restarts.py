"""When a small model should start afresh.

It seldom climbs out of its own mistakes, since it copies whatever its history holds.
"""

from runner.steplog.events import GIVE_UP
from runner.steplog.state import RunState, Step

LONGEST_ATTEMPT = 10
_PASS_WHEN_UNDONE = ("unchanged", "absent", "kept")


def attempt(state: RunState) -> list[Step]:
    """The model's steps since the last restart, or one more than `LONGEST_ATTEMPT` of them."""
    first = state.restart.step + 1 if state.restart else 1
    return state.steps[max(first, state.step_count - LONGEST_ATTEMPT) : state.step_count + 1]


def is_programmed(state: RunState) -> bool:
    """Whether all that the attempt changed was changed by programs, which are cheap to redo."""
    changing = [step for step in attempt(state) if step.snapshots]
    return bool(changing) and all(_runs_program(state, step) for step in changing)


def reason_to_restart(state: RunState) -> str | None:
    """A typed result is the model's to mend once. A wrong program has spoilt its own inputs."""
    steps = attempt(state)
    if not steps or steps[-1] is not state.current:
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
    if is_programmed(state) or (is_computed and not any(step.snapshots for step in steps)):
        return "The program's result failed the checks."
    return "The checks failed twice." if sum(bool(step.checks) for step in steps) > 1 else None


def gave_up_over_a_slip(state: RunState) -> bool:
    """Whether it gave up right after a program failed for another cause than missing data."""
    return any(
        not result.ok and GIVE_UP not in result.output
        for step in attempt(state)[-2:-1]
        if _runs_program(state, step)
        for result in step.results.values()
    )


def _runs_program(state: RunState, step: Step) -> bool:
    return all(
        (spec := state.spec(call.tool)) and (spec.language or spec.bulk) for call in step.calls
    )

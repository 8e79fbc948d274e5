"""Find places in a run's log: where a step ends, and what came after it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from runner.errors import SetupError
from runner.sandbox.snapshots import Change, SnapshotStore
from runner.steplog import events as ev
from runner.steplog.reader import LogReader
from runner.steplog.state import RunState

_WORK = (
    ev.Decided,
    ev.Asked,
    ev.Answered,
    ev.CallStarted,
    ev.Consulted,
    ev.CallFinished,
    ev.Observed,
    ev.Checked,
)


def require_step(past: LogReader, step: int, flag: str) -> None:
    run, last = past.path.parent.name, past.state.step_count
    if not past.state.snapshots:
        raise SetupError(f"Run {run} stopped before its files were stored. Resume it first.")
    if not 0 <= step <= last:
        raise SetupError(f"{flag}: run {run} has no step {step}. Its steps are 0 to {last}.")


def require_unbroken(past: LogReader) -> None:
    """Each line can be sound while one is missing or repeated. Nothing can be built on that."""
    open_calls: set[str] = set()
    steps, replied = 0, False
    for line, event in enumerate(past.events, 1):
        fits = True
        match event:
            case ev.Replied():
                fits, replied = not open_calls and event.step == steps + 1, True
            case ev.Decided():
                fits = replied and event.step == steps + 1 and bool(event.calls)
                open_calls, steps, replied = {call.id for call in event.calls}, event.step, False
            case ev.CallStarted():
                fits = event.call_id in open_calls
            case ev.CallFinished() | ev.Checked():
                fits = event.call_id in open_calls
                open_calls.discard(event.call_id)
        if not fits:
            raise SetupError(
                f"{past.path}:{line}: line {line} does not follow from those before it, so the log "
                "is damaged. Restore the file, or keep a copy and remove the lines from here on."
            )


def through_step(events: Sequence[ev.Event], step: int) -> Sequence[ev.Event]:
    """The events to the end of a step's own work, without a restart, undo or edit after it."""
    own = (
        index
        for index, event in enumerate(events)
        if event.step == step and (isinstance(event, _WORK) or _is_own_snapshot(event))
    )
    return events[: max(own) + 1]


def files_after(events: Sequence[ev.Event], step: int) -> str:
    """The snapshot of the files as a step left them."""
    return [e.id for e in through_step(events, step) if isinstance(e, ev.SnapshotTaken)][-1]


def files_before(state: RunState, step: int) -> str | None:
    """The snapshot of the files that a step's first change met; None if it changed nothing."""
    for index, snapshot in enumerate(state.snapshots):
        if snapshot.step == step and snapshot.cause == "call":
            return state.snapshots[index - 1].id
    return None


def own_changes(state: RunState, store: SnapshotStore) -> list[Change]:
    """The run's net changes, without the user's.

    Where both changed a path, `before` is the last version that the user left there.
    """
    net: dict[str, Change] = {}
    for earlier, snapshot in pairwise(state.snapshots):
        for change in store.changes(earlier.id, snapshot.id):
            path = change.path
            if snapshot.cause != "outside":
                net[path] = net.get(path, change)._replace(after=change.after)
            else:
                net.pop(path, None)
    return [net[path] for path in sorted(net) if net[path].before != net[path].after]


def _is_own_snapshot(event: ev.Event) -> bool:
    return isinstance(event, ev.SnapshotTaken) and event.cause in ("start", "call")


def owes_snapshot(past: LogReader) -> bool:
    """Whether the log stops where a call may have changed files that no snapshot holds yet."""
    if _went_round_again(past.state):
        return False
    for event in reversed(past.events):
        if isinstance(event, ev.CallStarted | ev.CallFinished):
            step = past.state.current
            specs = [past.state.spec(call.tool) for call in step.calls if call.id in step.began]
            return not all(spec and spec.leaves_files_alone for spec in specs)
        if not isinstance(
            event, ev.Resumed | ev.Configured | ev.Asked | ev.Answered | ev.Consulted
        ):
            break
    return False


def _went_round_again(state: RunState) -> bool:
    """Whether the last step repeated calls despite a warning. A restart, and not one of those
    calls, is then what will have changed the files.
    """
    earlier = state.steps[state.first_kept : state.step_count]
    made = [(call.tool, call.args) for step in earlier for call in step.calls]
    return (
        any(note.about == "stall" for step in earlier for note in step.notes)
        and not state.current.open_calls
        and all((call.tool, call.args) in made for call in state.current.calls)
    )


def not_reversible(events: Sequence[ev.Event], steps: range) -> str | None:
    """A sentence naming the calls in these steps whose effects may lie outside the workspace."""
    state, tools = RunState(), Counter[str]()
    for event in events:
        state.apply(event)
        if isinstance(event, ev.CallStarted) and event.step in steps:
            tools[f"{event.tool} (step {event.step})"] += state.reaches_outside(event.tool)
    if not (named := list(+tools)):
        return None
    more = f" and {len(named) - 10} more" if len(named) > 10 else ""
    return f"Not reversible: any effect outside the workspace of {', '.join(named[:10])}{more}."

"""Read a run's history: where a step ends, what came after it, and who changed which file."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from runner.errors import SetupError
from runner.files.archive import EMPTY_ID
from runner.files.paths import ancestors
from runner.files.snapshots import SnapshotStore
from runner.files.tree import Change, Node, differences
from runner.steplog import events as ev
from runner.steplog.reader import SNAPSHOTS, LogReader
from runner.steplog.state import RunState

_WORK = (
    ev.Decided,
    ev.Asked,
    ev.Answered,
    ev.CallStarted,
    ev.Consulted,
    ev.Delegated,
    ev.CallFinished,
    ev.Observed,
    ev.Checked,
    ev.Accepted,
)


def require_step(past: LogReader, step: int, flag: str) -> None:
    run, last = past.path.parent.name, past.state.step_count
    if not past.state.snapshots:
        if loss := cut_short(past, SnapshotStore(past.path.parent / SNAPSHOTS)):
            raise SetupError(f"{loss} Restore it from a backup.")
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


def as_checked(events: Sequence[ev.Event]) -> RunState:
    """The state at the last `finish`, before any other solution took the place of the run's own."""
    last = max(
        (at for at, e in enumerate(events) if isinstance(e, ev.Checked)), default=len(events)
    )
    state = RunState()
    for event in events[: last + 1]:
        state.apply(event)
    return state


def files_after(events: Sequence[ev.Event], step: int) -> str:
    """The snapshot of the files as a step left them."""
    return [e.id for e in through_step(events, step) if isinstance(e, ev.SnapshotTaken)][-1]


def files_before(state: RunState, step: int) -> str | None:
    """The snapshot of the files that a step's first change met; None if it changed nothing."""
    for index, snapshot in enumerate(state.snapshots):
        if snapshot.step == step and snapshot.cause == "call":
            return state.snapshots[index - 1].id
    return None


def file_history(
    state: RunState, store: SnapshotStore
) -> Iterator[tuple[ev.SnapshotTaken, list[Change]]]:
    """Each snapshot after the first, with what it changed."""
    for earlier, snapshot in pairwise(state.snapshots):
        yield snapshot, store.changes(earlier.id, snapshot.id)


def own_changes(state: RunState, store: SnapshotStore, since: int = 0) -> list[Change]:
    """The run's net changes, without the user's. `before` is what its first change met.

    `since` is a place in `state.snapshots`.
    """
    net: dict[str, Change] = {}
    for snapshot, changes in islice(file_history(state, store), since, None):
        for change in changes:
            path = change.path
            if snapshot.cause != "outside":
                net[path] = net.get(path, change)._replace(after=change.after)
            elif not change.after:
                net.pop(path, None)
            if path in net and change.after == net[path].before:
                del net[path]
    return [net[path] for path in sorted(net)]


class Rewind(NamedTuple):
    changes: list[Change]
    theirs: list[str]
    """Paths that will still differ from the snapshot, because the user changed them."""
    conflicts: list[str]
    """Paths at which the user's change builds on the run's, so that only both can be undone."""


def rewind(
    state: RunState,
    store: SnapshotStore,
    index: int,
    *,
    present: str | None = None,
    doubtful: Container[int] = (),
) -> Rewind:
    """How to get back to `state.snapshots[index]` while keeping what the user has done since.

    `present` is a later snapshot that is not logged, whose changes are the user's. `doubtful`
    holds the places in `state.snapshots` of those whose changes may be either's.
    """
    ids = [*(shot.id for shot in state.snapshots), present or state.snapshot_id]
    causes = [*(shot.cause for shot in state.snapshots), "outside"]
    target, now = (
        {path: node for path, _, node in store.all_changes(EMPTY_ID, each) if node}
        for each in (ids[index], ids[-1])
    )
    wanted, conflicts = dict(target), set[str]()
    for at in range(index + 1, len(ids)):
        if causes[at] != "outside" and at not in doubtful:
            continue
        for path, before, after in store.all_changes(ids[at - 1], ids[at]):
            if at not in doubtful and wanted.get(path) in (before, after):
                conflicts.discard(path)
                wanted.pop(path, None)
                wanted |= {path: after} if after else {}
            else:
                conflicts.add(path)
    for folder in {folder for path in wanted for folder in ancestors(path)}:
        if folder not in wanted:
            kept = (tree[folder] for tree in (now, target) if folder in tree)
            wanted[folder] = next((n for n in kept if n.kind == "folder"), Node("folder", 0o755))
        elif wanted[folder].kind != "folder":
            conflicts.add(folder)
    # What is already as it should be is in no danger.
    changes = differences(now, wanted)
    at_stake = {path for change in changes for path in (change.path, *ancestors(change.path))}
    return Rewind(
        changes,
        [change.path for change in differences(target, wanted)],
        sorted(conflicts & at_stake),
    )


def cut_short(past: LogReader, store: SnapshotStore) -> str | None:
    """A sentence, if the snapshots show work of the run that its log has lost."""
    store.archive.refresh()
    state, last = past.state, store.archive.last_by_run
    if state.ended or state.started.forked_from or not last or owes_snapshot(past):
        return None
    if any(snapshot.id == last for snapshot in state.snapshots):
        return None
    return f"{past.path} has been cut short: the run changed more files than it records."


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
        # A file tool's call logs what the user had changed before it makes its own change.
        is_outside = isinstance(event, ev.SnapshotTaken) and event.cause == "outside"
        if is_outside and past.state.current.open_calls:
            continue
        if not isinstance(
            event, ev.Resumed | ev.Configured | ev.Asked | ev.Answered | ev.Consulted | ev.Delegated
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

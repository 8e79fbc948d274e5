"""Put a run's files back as they were after a step."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.engine.workspaces import workspace_of
from runner.errors import SetupError
from runner.goal.record import from_record
from runner.sandbox.snapshots import Change, SnapshotStore
from runner.steplog.events import Noted
from runner.steplog.folders import SNAPSHOTS, locked
from runner.steplog.reader import LogReader, read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import files_after, not_reversible, require_step
from runner.wording import one_line


@dataclass(frozen=True)
class Undone:
    workspace: Path
    changes: list[Change]
    blocked: list[str]
    """Paths that had to stay as they are, for want of a stored copy."""
    way_back: str
    """What `--to` takes to undo this undo."""
    caveat: str | None


def undo(folder: Path, to: str, *, force: bool = False) -> Undone:
    """`to` is a step's number or a snapshot's id. Whatever is overwritten is stored first."""
    with locked(folder):
        past = read_log(folder)
        state = past.state
        step, target = _target(past, to)
        workspace = workspace_of(past, from_record(state.started.goal))
        store = SnapshotStore(folder / SNAPSHOTS, workspace)
        store.continue_from(state.snapshot_id)
        present = store.take(full_scan=True).id
        planned = store.reachable_changes(present, target)
        if not force and (theirs := _edited_outside(state, store, present, planned)):
            raise SetupError(
                f"{workspace.root}: changed since the run, or while it was stopped: "
                f"{one_line(', '.join(theirs), 500)}. Nothing was undone. Add --force to go ahead; "
                "these changes are then stored first, and you are told how to get them back."
            )
        later = range(step + 1, state.step_count + 1) if step is not None else range(0)
        caveat = not_reversible(past.events, later)
        if present == target:
            return Undone(workspace.root, [], [], to, caveat)
        with closing(Journal(folder, workspace, Watcher(), past)) as journal:
            journal.snapshot("outside")
            present = state.snapshot_id
            journal.log.sync()
            blocked = journal.store.restore(target)
            if done := [change for change in planned if change.path not in blocked]:
                journal.record(Noted(step=state.step_count, about="undo", text=_note(step, done)))
            journal.snapshot("undo")
            journal.log.sync()
        return Undone(workspace.root, done, blocked, _name_of(past, present), caveat)


def _name_of(past: LogReader, snapshot_id: str) -> str:
    """The number of a step that left these files, or else their id."""
    state = past.state
    steps = [state.step_count, *(shot.step for shot in state.snapshots if shot.id == snapshot_id)]
    return next((str(n) for n in steps if files_after(past.events, n) == snapshot_id), snapshot_id)


def _target(past: LogReader, to: str) -> tuple[int | None, str]:
    if any(snapshot.id == to for snapshot in past.state.snapshots):
        return None, to
    try:
        step = int(to)
    except ValueError:
        raise SetupError(
            f'--to: "{to}" is neither a step, 0 to {past.state.step_count}, nor the id of one of '
            "this run's snapshots."
        ) from None
    require_step(past, step, "--to")
    return step, files_after(past.events, step)


def _edited_outside(
    state: RunState, store: SnapshotStore, present: str, planned: list[Change]
) -> list[str]:
    """The paths to be overwritten whose present content is not the run's own work."""
    edits = store.changes(state.snapshot_id, present)
    for before, snapshot in reversed(list(zip(state.snapshots, state.snapshots[1:], strict=False))):
        if snapshot.cause == "undo":
            break
        if snapshot.cause == "outside":
            edits += store.changes(before.id, snapshot.id)
    theirs = {(path, after) for path, _, after in edits}
    return [path for path, now, _ in planned if (path, now) in theirs]


def _note(step: int | None, changes: list[Change]) -> str:
    when = "earlier" if step is None else f"after step {step}" if step else "at the start"
    paths = one_line(", ".join(change.path for change in changes), 300)
    return (
        f"The user put the files back as they were {when}. This changed: {paths}. "
        "Read a file again before you rely on it."
    )

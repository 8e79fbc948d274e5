"""Put a run's files back as they were after a step, keeping what the user has done since."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.engine.workspaces import workspace_of
from runner.errors import SetupError
from runner.files.paths import listed
from runner.files.tree import SKIPPED, Change, split_off_blocked
from runner.goal.loader import from_record
from runner.steplog import events as ev
from runner.steplog import timeline
from runner.steplog.folders import locked
from runner.steplog.reader import LogReader, read_log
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
    theirs: list[str] = field(default_factory=list)
    """Paths at which the user's own changes were kept."""
    unstored: list[str] = field(default_factory=list)
    """Files with no stored copy, of which it cannot be told whether they have changed."""


def undo(folder: Path, to: str = "0", *, force: bool = False) -> Undone:
    """`to` is a step's number or a snapshot's id. Whatever is overwritten is stored first.

    `force` takes back the user's own changes too.
    """
    with locked(folder):
        past = read_log(folder)
        step, index = _target(past, to)
        workspace = workspace_of(past, from_record(past.state.started.goal))
        try:
            with closing(Journal(folder, workspace, Watcher(), past)) as journal:
                return _undo(journal, past, step, index, force)
        except OSError as error:
            raise SetupError(
                f"{folder}: cannot store the files as they are now, which an undo must do: "
                f"{error.strerror}. Mend that, or move that folder to another disk, and try again."
            ) from error


def _undo(journal: Journal, past: LogReader, step: int | None, index: int, force: bool) -> Undone:
    state, store, area = journal.state, journal.store, journal.workspace.area
    loss = timeline.cut_short(past, store)
    doubtful, is_doubtful_now = _doubtful(past)
    if timeline.owes_snapshot(past) and not is_doubtful_now and journal.snapshot("call"):
        past = read_log(journal.folder)
        index = index if step is None else _target(past, str(step))[1]
    present = store.take(full_scan=True, by_user=True).id
    if loss or is_doubtful_now:
        doubtful.add(len(state.snapshots))
    plan = timeline.rewind(state, store, index, present=present, doubtful=doubtful)
    exact = store.all_changes(present, state.snapshots[index].id)
    if not force and (conflicts := [path for path in plan.conflicts if not area.hides(path)]):
        both = listed(conflicts)
        raise SetupError(
            f"{loss + ' ' if loss else ''}{area.root}: changed by someone else, as far as can be "
            f"told: {listed(sorted({*conflicts, *plan.theirs}))}. In {both} that "
            "cannot be separated from the run's work, so nothing was undone. Add --force to take "
            "back all of it; it is then stored first, and you are told how to get it back."
        )
    changes, blocked = split_off_blocked(area, exact if force else plan.changes)
    if index == 0:
        changes = sorted(changes + _retimed(journal, {change.path for change in changes}))
    if changes:
        journal.snapshot("outside")
        newer = {change.path for change in store.changes(present, state.snapshot_id)}
        if any(change.path in newer for change in changes):
            raise SetupError(f"{area.root} is being changed right now. Nothing was undone.")
        present = state.snapshot_id
        journal.log.sync()
        store.put_back(area, changes)
        journal.record(ev.Noted(step=state.step_count, about="undo", text=_note(step, changes)))
        journal.snapshot("undo")
        journal.log.sync()
    later = range(step + 1, state.step_count + 1) if step is not None else range(0)
    # A file that has gone may have been the run's doing, whoever the snapshot names.
    lost = {path for path, now, then in exact if then == SKIPPED and not now}
    return Undone(
        area.root,
        changes,
        sorted(lost.union(blocked)),
        _name_of(past, present),
        timeline.not_reversible(past.events, later),
        [] if force else [path for path in plan.theirs if not area.hides(path)],
        sorted(journal.workspace.unstored.difference(blocked)),
    )


def _doubtful(past: LogReader) -> tuple[set[int], bool]:
    """Which snapshots followed a crash in the middle of a command, and whether the next will.

    In the user's folder, what that command did cannot be told from what the user did afterwards.
    """
    found, count, running, has_crashed = set(), 0, set[str](), False
    for event in past.events if past.state.started.workspace else ():
        match event:
            case ev.CallStarted():
                spec = past.state.spec(event.tool)
                if not (spec and (spec.scope == "files" or spec.leaves_files_alone)):
                    running.add(event.call_id)
                has_crashed = False
            case ev.Resumed():
                has_crashed = True
            case ev.CallFinished():
                running.discard(event.call_id)
            case ev.SnapshotTaken():
                if running and has_crashed and event.cause == "call":
                    found.add(count)
                count += 1
                running.clear()
            case ev.RunEnded():
                running.clear()
    return found, bool(running)


def _retimed(journal: Journal, changing: set[str]) -> list[Change]:
    """The starting files whose content is as it was, but whose time or attributes the run set."""
    archive, same = journal.store.archive, []
    for path, node in journal.store.present.items():
        original, is_users = archive.versions.get((path, node.digest), (None, False))
        is_candidate = is_users and path not in changing
        if original and is_candidate and archive.latest[path][1:] != original[1:]:
            same.append(Change(path, node, node))
    return same


def _name_of(past: LogReader, snapshot_id: str) -> str:
    """The number of a step that left these files, or else their id."""
    state = past.state
    steps = [state.step_count, *(shot.step for shot in state.snapshots if shot.id == snapshot_id)]
    fitting = (str(n) for n in steps if timeline.files_after(past.events, n) == snapshot_id)
    return next(fitting, snapshot_id)


def _target(past: LogReader, to: str) -> tuple[int | None, int]:
    """The step, if one was named, and the place in the run's list of snapshots."""
    ids = [snapshot.id for snapshot in past.state.snapshots]
    if to in ids:
        return None, len(ids) - 1 - ids[::-1].index(to)
    try:
        step = int(to)
    except ValueError:
        raise SetupError(
            f'--to: "{to}" is neither a step, 0 to {past.state.step_count}, nor the id of one of '
            "this run's snapshots."
        ) from None
    timeline.require_step(past, step, "--to")
    events = timeline.through_step(past.events, step)
    return step, sum(isinstance(event, ev.SnapshotTaken) for event in events) - 1


def _note(step: int | None, changes: Sequence[Change]) -> str:
    when = "earlier" if step is None else f"after step {step}" if step else "at the start"
    paths = one_line(", ".join(change.path for change in changes), 300)
    return (
        f"The user put the files back as they were {when}. This changed: {paths}. "
        "Read a file again before you rely on it."
    )

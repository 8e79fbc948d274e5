"""Put one solution's files in the place of another's, and keep what the user has done since."""

from dataclasses import replace
from pathlib import Path

from runner.engine.journal import Journal
from runner.files.snapshots import SnapshotStore
from runner.files.tree import Change, content, split_off_blocked
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log
from runner.steplog.timeline import as_checked, own_changes


def adopt(journal: Journal, folder: Path) -> list[str]:
    """Take the solution of the run in `folder`. If paths are in the way, only return those."""
    journal.snapshot("outside")
    state, store = as_checked(read_log(folder).events), SnapshotStore(folder / SNAPSHOTS)
    present, area = journal.store.present, journal.workspace.area
    old = {change.path: change for change in journal.own_changes()}
    new = {change.path: change for change in own_changes(state, store)}
    # What a solution made and could not store cannot be had from its snapshots.
    made = (shot for shot in state.snapshots if shot.cause == "call")
    in_the_way = [path for shot in made for path in shot.skipped if path not in present]
    changes, untouched = [], store.tree(state.snapshots[0].id)
    for path in sorted(old.keys() | new.keys()):
        left = old[path].after if path in old else new[path].before
        wanted = new[path].after if path in new else untouched.get(path)
        if content(wanted) in (content(left), content(present.get(path))):
            continue
        if content(present.get(path)) != content(left):
            in_the_way.append(path)
        changes.append(Change(path, present.get(path), wanted))
    changes, blocked = split_off_blocked(area, changes)
    if in_the_way or blocked or not changes:
        return sorted({*in_the_way, *blocked})
    store.verify(change.after for change in changes)
    journal.log.sync()
    try:
        store.put_back(area, changes)
    finally:
        for change in changes:
            journal.workspace.touch(change.path)
        journal.snapshot("call")
    for seen in (seen for step in state.since_restart for seen in step.effects.values()):
        finish = journal.state.current
        journal.record(replace(seen, step=finish.number, call_id=finish.calls[-1].id))
    return []

"""Carry a run's changes back to where its inputs came from, all or nothing, or take them back."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.atomic import keep_old
from runner.engine.delivery import guarded_paths
from runner.engine.origins import origins_of
from runner.errors import SetupError
from runner.files.carry import Carried, Conflict
from runner.files.inputs import is_private
from runner.files.paths import ancestors, listed
from runner.files.snapshots import SnapshotStore
from runner.files.tree import Change, FileChanges, Node, content, differences, is_dir, summarize
from runner.goal.loader import from_record
from runner.history.freshness import earlier_results, has_changed, outdating
from runner.history.ledger import Ledger, Transaction, as_setup_error, half_applied_in, holding
from runner.history.places import (
    Held,
    Homes,
    RealPaths,
    Spread,
    held_by_user,
    top_of,
)
from runner.result import result_of
from runner.steplog import timeline
from runner.steplog.folders import locked
from runner.steplog.reader import LOG_NAME, read_log
from runner.steplog.state import RunState


@dataclass(frozen=True)
class Applied:
    changes: list[Change] = field(default_factory=list)
    """What was done just now, by full paths."""
    already: bool = False
    """The run's changes were there before."""
    notes: list[str] = field(default_factory=list)
    """What else the user should know, in sentences."""

    @property
    def summary(self) -> FileChanges:
        return summarize(self.changes)


def apply(folder: Path, *, force: bool = False) -> Applied:
    """Raises `SetupError`, changing nothing, if the user has changed what it would change.

    `force` allows a run that did not succeed, or whose inputs have changed since.
    """
    with locked(folder):
        state = read_log(folder).state
        ledger = Ledger(folder)
        notes = ledger.finish()
        if own := state.started.workspace:
            return Applied(already=True, notes=[f"This run worked in {own} itself."])
        if not (force or (state.ended and result_of(folder, state).ok)):
            how = f"ended as {state.ended.status}" if state.ended else "has not ended"
            raise SetupError(
                f"Run {folder.name} {how}, so its changes may be wrong or incomplete. Look at them "
                "with `runner diff`, and add --force to apply them all the same."
            )
        if not state.snapshots:
            return Applied()
        with as_setup_error():
            return _apply(state, ledger, notes, force)


def _apply(state: RunState, ledger: Ledger, notes: list[str], force: bool) -> Applied:
    folder, store = ledger.folder, ledger.store
    held = held_by_user(folder, state)
    homes, tree = _results(folder, state, store, held)
    before, after = held.homes.spread(held.tree), homes.spread(tree)
    if barred := _leave_out_barred(before, after, folder, state):
        notes.append(f"Left out, being protected or links that lead elsewhere: {listed(barred)}")
    real = RealPaths(before, after)
    paths = {place: path for place, (_, path) in real.results.items()}
    new = {place: after[key] for place, key in real.results.items()}
    base = real.base | earlier_results(folder, state, {p: paths[p] for p in new.keys() - real.base})
    seen = {place: store.last_seen(paths[place], node) for place, node in new.items()}
    changes = differences(base, new)

    def require_fresh(carried: Carried) -> None:
        if force or not carried.changes:
            return
        untouched = (place for place, node in base.items() if node == new.get(place))
        edited = {p: paths[p] for p in untouched if has_changed(p, base[p], seen[p])}
        if outdated := outdating(folder, state, held, changes, edited):
            raise SetupError(
                f"Changed or added since the run began: {listed(outdated)}. Its result may come "
                "from old data, so nothing was applied. Run the goal again. If the result does "
                "not depend on those, add --force to `runner apply`."
            )

    above = {str(up) for change in changes for up in Path(change.path).parents}
    with holding(real.roots & above):
        try:
            done = Transaction(state.snapshot_id, homes.known, [])
            carried = ledger.carry(base, store.source(new, seen), real.roots, done, require_fresh)
        except Conflict as conflict:
            raise SetupError(
                f"Changed since the run began, or not seen by it: {listed(conflict.paths)}. "
                "Nothing was applied. Move those away, or run the goal again on the files as they "
                "are. To replace an earlier result and keep a copy of it, use --out."
            ) from None
    if not carried.changes:
        return Applied(already=held.was_applied or bool(changes), notes=notes)
    return Applied(carried.changes, notes=notes)


def take_back(folder: Path, *, force: bool = False) -> Applied | None:
    """Undo every `apply` of a run. None if it was never applied.

    With `force`, what the user has changed since is replaced too, and a copy of it is kept.
    """

    def keep_theirs(carried: Carried) -> None:
        gone = [path for path, now, _ in carried.changes if not now and path in base]
        if (theirs := carried.replaced + gone) and not force:
            raise SetupError(
                f"Changed since the run was applied: {listed(theirs)}. "
                "Nothing was undone. Add --force to go ahead; copies of these are then kept."
            )
        for path in theirs:
            if kept := keep_old(Path(path), folder):
                notes.append(f"Your version of {path} is kept in {kept}")

    with locked(folder), as_setup_error():
        ledger = Ledger(folder)
        if not ledger.was_used:
            return None
        notes, changes = ledger.finish(), list[Change]()
        while ledger.applied:
            base, new, roots = ledger.sides([edit.reversed() for edit in ledger.applied[-1].edits])
            with holding(roots):
                done = Transaction("", {}, [], takes_back=True)
                carried = ledger.carry(base, new, roots, done, keep_theirs)
            changes += carried.changes
            if left := [path for path in carried.left if path in new.tree]:
                notes.append(f"Not put back, as something of yours is in the way: {listed(left)}")
        return Applied(changes, notes=notes)


def finish_interrupted(runs_dir: Path, *, but: Path | None = None) -> list[str]:
    """Finish each `apply` or its undo that a crash cut off, and return what to tell the user."""
    notes = []
    for folder in half_applied_in(runs_dir):
        if folder.resolve() != but:
            with suppress(SetupError), locked(folder, patience=0):  # It may be under way.
                notes += Ledger(folder).finish()
    return notes


def _results(
    folder: Path, state: RunState, store: SnapshotStore, held: Held
) -> tuple[Homes, Mapping[str, Node]]:
    """The run's files, and where they belong. What the goal itself supplied belongs nowhere."""
    origins, tree = origins_of(folder, state), store.tree(state.snapshot_id)
    homes = Homes(origins)
    for _, changes in timeline.file_history(state, store):
        homes.follow(changes)
    homes.known = held.homes.known | homes.known
    changes = store.changes(state.snapshots[0].id, state.snapshot_id)
    homes.follow(changes, only_new=True)
    supplied = {path for path in tree if not homes.of(path)}
    for path, _, after in changes:
        if after:
            homes.known.setdefault(top_of(path), [origins.home])
            supplied -= {path, *ancestors(path)}
    applied = held.tree.keys()
    return homes, {p: node for p, node in tree.items() if p in applied or p not in supplied}


def _leave_out_barred(before: Spread, after: Spread, folder: Path, state: RunState) -> list[str]:
    """Drop, and name, new entries that would be protected files, or links that lead elsewhere."""
    guarded = guarded_paths(from_record(state.started.goal), folder, state)
    changed = sorted(key for key in before | after if before.get(key) != after.get(key))
    leaving = {content(before[key]) for key in changed if key in before and key not in after}
    barred = []
    for key in changed:
        (home, path), new = key, after.get(key)
        way = [Path(home, inner) for inner in (*ancestors(path), path)]
        target = posixpath.normpath(posixpath.join(path, "..", new.target)) if new else ""
        was_named = key in before and path != ".git" and "/" not in path
        if (
            not guarded.isdisjoint(way)
            or (any(is_private(step.name.lower()) for step in way) and not was_named)
            or (way[-1].is_relative_to(folder.parent) and _lies_in_a_run(way[-1], folder.parent))
            or (new and new.target and target.split("/")[0] in ("", ".."))
        ):
            if key in before or (content(new) in leaving and not is_dir(new)):
                raise SetupError(
                    f"{way[-1]} is protected, or would be a link that leads elsewhere, so nothing "
                    f"was applied. Copy what you want from {folder / 'files'} yourself."
                )
            barred.append(str(way[-1]))
            del after[key]
    return barred


def _lies_in_a_run(path: Path, runs_dir: Path) -> bool:
    return runs_dir.joinpath(*path.relative_to(runs_dir).parts[:1], LOG_NAME).exists()

"""Carry a run's changes back to where its inputs came from, all or nothing, and take them back.

The whole plan is written to the run's snapshots before the first file changes. An error rolls it
back at once, and after a crash the next command finishes it.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from runner.atomic import keep_old
from runner.engine.delivery import guarded_paths, own_earlier_results, record_results
from runner.engine.origins import Homes, Spread, origins_of, top_of
from runner.errors import SetupError, ToolError
from runner.files.carry import Carried, Conflict, OnConflict, Source, Target, carry
from runner.files.changes import FileChanges, summarize
from runner.files.inputs import is_private
from runner.files.paths import Found, ancestors
from runner.files.renames import PartlyChanged
from runner.files.snapshots import SnapshotStore, node_of_file
from runner.files.tree import Change, Node, Sighting, Tree, content, differences, is_dir
from runner.goal.record import from_record
from runner.history.ledger import Edit, Ledger, Transaction, Version
from runner.history.places import Held, RealPaths, held_by_user
from runner.result import result_of
from runner.steplog import timeline
from runner.steplog.folders import SNAPSHOTS, locked, working_in
from runner.steplog.reader import LOG_NAME, read_log
from runner.steplog.state import RunState
from runner.wording import one_line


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

    `force` allows a run that did not succeed.
    """
    with locked(folder):
        state = read_log(folder).state
        store, ledger = _open(folder)
        notes = _finish(folder, store, ledger)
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
        with _explained():
            return _apply(folder, state, store, ledger, notes)


def _apply(
    folder: Path, state: RunState, store: SnapshotStore, ledger: Ledger, notes: list[str]
) -> Applied:
    held = held_by_user(folder, state)
    homes, tree = _results(folder, state, store, held)
    before, after = held.homes.spread(held.tree), homes.spread(tree)
    if barred := _leave_out_barred(before, after, folder, state):
        notes.append(f"Left out, being protected or links that lead elsewhere: {_names(barred)}")
    real = RealPaths(before, after)
    base, new = real.base, {place: after[key] for place, key in real.results.items()}
    for place, digests in own_earlier_results(folder, state).items():
        if place in new and place not in base:
            base |= {place: now} if (now := node_of_file(place)) and now.digest in digests else {}
    seen = {}
    for place, (_, path) in real.results.items():
        latest, node = store.archive.latest.get(path), new[place]
        is_latest = latest and latest.digest == node.digest
        seen[place] = latest if latest and is_latest else store.as_left(path, node)
    changed = [Path(change.path) for change in differences(base, new)]
    with _holding(real.roots.intersection(str(up) for path in changed for up in path.parents)):
        try:
            done = Transaction(state.snapshot_id, homes.known, [])
            carried = _carry(
                base, store.source(new, seen), real.roots, "refuse", store, ledger, done
            )
        except Conflict as conflict:
            raise SetupError(
                f"Changed since the run began, or not seen by it: {_names(conflict.paths)}. "
                "Nothing was applied. Move those away, or run the goal again on the files as they "
                "are. To replace an earlier result and keep a copy of it, use --out."
            ) from None
    if not carried.changes:
        return Applied(already=held.was_applied or bool(changed), notes=notes)
    applied = Applied(carried.changes, notes=notes)
    written = (*applied.summary.created, *applied.summary.modified)
    record_results(folder, state, {place: new[place].digest for place in written})
    if stale := [p for p in base if base[p] == new.get(p) and _has_changed(p, base[p], seen[p])]:
        notes.append(f"The run worked from an earlier version of: {_names(stale)}")
    return applied


def take_back(folder: Path, *, force: bool = False) -> Applied | None:
    """Undo every `apply` of a run. None if it was never applied.

    With `force`, what the user has changed since is replaced too, and a copy of it is kept.
    """

    def keep_theirs(carried: Carried) -> None:
        gone = [path for path, now, _ in carried.changes if not now and path in base]
        if (theirs := carried.replaced + gone) and not force:
            raise SetupError(
                f"Changed since the run was applied: {_names(theirs)}. "
                "Nothing was undone. Add --force to go ahead; copies of these are then kept."
            )
        for path in theirs:
            if kept := keep_old(Path(path), folder):
                notes.append(f"Your version of {path} is kept in {kept}")

    with locked(folder), _explained():
        store, ledger = _open(folder)
        if not ledger.was_used:
            return None
        notes, changes = _finish(folder, store, ledger), list[Change]()
        while ledger.applied:
            base, new, roots = _sides([edit.reversed() for edit in ledger.applied[-1].edits], store)
            with _holding(roots):
                done = Transaction("", {}, [], takes_back=True)
                carried = _carry(base, new, roots, "replace", store, ledger, done, keep_theirs)
            changes += carried.changes
            if left := [path for path in carried.left if path in new.tree]:
                notes.append(f"Not put back, as something of yours is in the way: {_names(left)}")
        return Applied(changes, notes=notes)


def is_half_applied(folder: Path) -> bool:
    return Ledger.is_pending(folder)


def finish_interrupted(runs_dir: Path, *, but: Path | None = None) -> list[str]:
    """Finish each `apply` or its undo that a crash cut off, and return what to tell the user."""
    notes = []
    for folder in Ledger.pending_in(runs_dir):
        if folder.resolve() != but:
            with suppress(SetupError), locked(folder, patience=0):  # It may be under way.
                notes += _finish(folder, *_open(folder))
    return notes


def _open(folder: Path) -> tuple[SnapshotStore, Ledger]:
    store = SnapshotStore(folder / SNAPSHOTS)
    store.archive.refresh()
    return store, Ledger(folder)


def _carry(
    base: Tree,
    new: Source,
    roots: Collection[str],
    on_conflict: OnConflict,
    store: SnapshotStore,
    ledger: Ledger,
    transaction: Transaction,
    first: Callable[[Carried], None] = lambda _: None,
) -> Carried:
    """Carry, having stored what will be replaced and recorded the plan."""
    seen: dict[str, Sighting] = {}

    def keep(found: Found) -> Node:
        node, seen[found.path] = store.keep(found, share=True)
        return node

    def record(carried: Carried) -> None:
        first(carried)
        store.archive.commit()
        store.verify(change.after for change in carried.changes)
        for path, before, after in carried.changes:
            root = target.root_of(path) + "/"
            versions = Version(before, seen.get(path)), Version(after, new.seen.get(path))
            transaction.edits.append(Edit(str(Path(root)), path.removeprefix(root), *versions))
        if transaction.edits or transaction.takes_back:
            ledger.begin(transaction)

    target = Target.below(roots, keep)
    try:
        carried = carry(base, new, target, on_conflict, first=record)
    except (OSError, ToolError, SetupError, KeyboardInterrupt) as error:
        if not isinstance(error, PartlyChanged):
            ledger.abandon()
        raise
    finally:
        store.archive.end_writing()
    if ledger.pending:
        ledger.complete()
    return carried


def _sides(edits: list[Edit], store: SnapshotStore) -> tuple[Tree, Source, set[str]]:
    """Recorded edits as a base, a new version and the folders that they lie in."""
    places = {edit.change.path: edit for edit in edits}
    base = {path: edit.old.node for path, edit in places.items() if edit.old.node}
    tree = {path: edit.new.node for path, edit in places.items() if edit.new.node}
    seen = {path: edit.new.seen for path, edit in places.items() if edit.new.seen}
    return base, store.source(tree, seen), {edit.base for edit in edits}


def _finish(folder: Path, store: SnapshotStore, ledger: Ledger) -> list[str]:
    """Finish what a crash cut off. If that fails, take it back."""

    def resume(edits: list[Edit]) -> list[str]:
        base, new, roots = _sides(edits, store)
        return carry(base, new, Target.below(roots, store.node_of), "resume").left

    if not (pending := ledger.pending):
        return []
    with _holding({edit.base for edit in pending.edits}), _explained():
        try:
            left = resume(pending.edits)
        except (OSError, ToolError, SetupError):
            resume([edit.reversed() for edit in pending.edits])
            ledger.abandon()
            raise
    ledger.complete()
    what = "the undo of run" if pending.takes_back else "applying run"
    notes = [f"Finished {what} {folder.name}, which had been cut off."]
    return notes + [f"Left as you have changed them since: {_names(left)}"] * bool(left)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PartlyChanged as error:
        raise SetupError(f"{error} Mend that, and repeat the command.") from error
    except (OSError, ToolError) as error:
        reason = str(error).rstrip(".")
        raise SetupError(f"Nothing was changed: {reason}. Mend that, and try again.") from error


@contextmanager
def _holding(folders: set[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for folder in map(Path, sorted(folders)):
            if not folder.is_dir():
                raise SetupError(f"{folder} is gone, so nothing was changed. Put it back.")
            if folders.isdisjoint(map(str, folder.parents)):
                stack.enter_context(working_in(folder))
        yield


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


def _has_changed(place: str, node: Node, seen: Sighting) -> bool:
    with suppress(OSError):
        if not node.digest or Path(place).stat().st_mtime_ns == seen.modified_ns:
            return False
    return content(node_of_file(place)) != content(node)


def _names(paths: Iterable[str]) -> str:
    return one_line(", ".join(dict.fromkeys(paths)), 500)

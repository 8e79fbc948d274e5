"""Carry a run's changes back to where its inputs came from, all or nothing, and take them back.

The whole plan is written to the run's snapshots before the first file changes. An error rolls it
back at once, and after a crash the next command finishes it.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runner.atomic import keep_old
from runner.engine.delivery import guarded_paths
from runner.engine.origins import Origins, origins_of
from runner.errors import SetupError, ToolError
from runner.goal.record import from_record
from runner.history.transaction import Edit, Ledger, Transaction, Version, carry_out, look_at
from runner.result import result_of
from runner.sandbox.archive import Sighting
from runner.sandbox.changes import FileChanges, summarize
from runner.sandbox.inputs import is_private
from runner.sandbox.paths import Area, ancestors
from runner.sandbox.snapshots import SnapshotStore
from runner.sandbox.tree import Change, Node, differences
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
        last = _last_applied(folder, state, ledger)
        origins = origins_of(folder, state)
        base = last.snapshot if last else origins.matches or state.snapshots[0].id
        before = _tree(folder, store, base, state)
        homes = {**origins.folders, **(last.homes if last else {})}
        if not origins.in_place:  # Files that the goal itself supplied have no place outside.
            before = {path: node for path, node in before.items() if _top(path) in homes}
        unchanged = store.tree(state.snapshots[0].id)
        changes = [
            change
            for change in differences(before, store.tree(state.snapshot_id))
            if _top(change.path) in homes
            or origins.in_place
            or change.after != unchanged.get(change.path)
        ]
        changes = _permitted(changes, _settle(homes, origins, changes), folder, state, notes)
        with _holding({homes[_top(change.path)] for change in changes}):
            edits = _plan(changes, homes, store)
            if not edits:
                return Applied(already=bool(last or changes), notes=notes)
            ledger.begin(Transaction(state.snapshot_id, homes, edits))
            _run(store, ledger)
        if stale := _stale_inputs(before, changes, homes, store):
            notes.append(f"The run worked from an earlier version of: {_names(stale)}")
        return Applied([edit.change for edit in edits], notes=notes)


def take_back(folder: Path, *, force: bool = False) -> Applied | None:
    """Undo every `apply` of a run. None if it was never applied.

    With `force`, what the user has changed since is replaced too, and a copy of it is kept.
    """
    with locked(folder):
        store, ledger = _open(folder)
        if not ledger.was_used:
            return None
        notes, changes = _finish(folder, store, ledger), list[Change]()
        while ledger.applied:
            edits = [edit.reversed() for edit in ledger.applied[-1].edits]
            with _holding({edit.base for edit in edits}):
                edits = _reversible(edits, store, folder, force, notes)
                ledger.begin(Transaction("", {}, edits, takes_back=True))
                _run(store, ledger)
            changes += [edit.change for edit in edits]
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


def _finish(folder: Path, store: SnapshotStore, ledger: Ledger) -> list[str]:
    if not (pending := ledger.pending):
        return []
    with _holding({edit.base for edit in pending.edits}):
        left = _run(store, ledger)
    what = "the undo of run" if pending.takes_back else "applying run"
    notes = [f"Finished {what} {folder.name}, which had been cut off."]
    return notes + [f"Left as you have changed them since: {_names(left)}"] * bool(left)


def _run(store: SnapshotStore, ledger: Ledger) -> list[str]:
    """Carry out the pending transaction, and return the paths that someone else has changed."""
    edits = ledger.pending.edits if ledger.pending else []
    try:
        left = carry_out(edits, store)
    except (OSError, ToolError, SetupError, KeyboardInterrupt) as error:
        try:
            carry_out([edit.reversed() for edit in edits], store)
        except (OSError, ToolError, SetupError):
            raise SetupError(
                f"The files are only partly changed: {error}. Mend that, and repeat the command."
            ) from error
        ledger.abandon()
        if isinstance(error, KeyboardInterrupt):
            raise
        raise SetupError(f"Nothing was changed: {error}. Mend that, and try again.") from error
    ledger.complete()
    return left


@contextmanager
def _holding(folders: set[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for folder in map(Path, sorted(folders)):
            if not folder.is_dir():
                raise SetupError(f"{folder} is gone, so nothing was changed. Put it back.")
            if folders.isdisjoint(map(str, folder.parents)):
                stack.enter_context(working_in(folder))
        try:
            yield
        except (OSError, ToolError) as error:
            raise SetupError(f"Cannot go on: {error}. Mend that, and try again.") from error


def _last_applied(folder: Path, state: RunState, ledger: Ledger) -> Transaction | None:
    """The latest `apply` that stands, of this run or of those that it follows on from."""
    met = {folder.name}
    while not ledger.applied and (name := state.started.forked_from) and name not in met:
        met.add(name)
        try:
            state, parent = read_log(folder.parent / name).state, Ledger(folder.parent / name)
        except SetupError:
            return ledger.inherited  # The parent has been pruned.
        ledger = parent
    return ledger.applied[-1] if ledger.applied else None


def _tree(folder: Path, store: SnapshotStore, snapshot: str, state: RunState) -> dict[str, Node]:
    """A parent may have gone on after the fork, to a snapshot that only it holds."""
    if snapshot not in store.archive.deltas and (parent := state.started.forked_from):
        store = SnapshotStore(folder.parent / parent / SNAPSHOTS)
    return dict(store.tree(snapshot))


def _settle(homes: dict[str, str], origins: Origins, changes: list[Change]) -> dict[str, str]:
    """Give each new top-level name a folder. What was renamed stays where it was."""
    for old, new in summarize(changes).moved:
        if _top(old) in homes:
            homes.setdefault(_top(new), homes[_top(old)])
    for change in changes:
        homes.setdefault(_top(change.path), origins.home)
    return homes


def _permitted(
    changes: list[Change], homes: dict[str, str], folder: Path, state: RunState, notes: list[str]
) -> list[Change]:
    """Leave out new entries that would be protected files, or links that lead elsewhere."""
    guarded = guarded_paths(from_record(state.started.goal), folder, state)
    arrived = {new for _, new in summarize(changes).moved}
    permitted, barred = [], []
    for change in changes:
        path, before, after = change
        home = Path(homes[_top(path)])
        way = [home / inner for inner in (*ancestors(path), path)]
        target = posixpath.normpath(posixpath.join(path, "..", after.target)) if after else ""
        if not (
            any(step in guarded or is_private(step.name.lower()) for step in way)
            or any(up.parent == folder.parent and (up / LOG_NAME).exists() for up in way[0].parents)
            or (home == folder.parent and (way[0] / LOG_NAME).exists())
            or (after and after.target and target.split("/")[0] in ("", ".."))
        ):
            permitted.append(change)
        elif before or path in arrived:
            raise SetupError(
                f"{way[-1]} is protected, or would be a link that leads elsewhere, so nothing was "
                f"applied. Copy what you want from {folder / 'files'} yourself."
            )
        else:
            barred.append(str(way[-1]))
    if barred:
        notes.append(f"Left out, being protected or links that lead elsewhere: {_names(barred)}")
    return permitted


def _plan(changes: list[Change], homes: dict[str, str], store: SnapshotStore) -> list[Edit]:
    """The edits to make. What they replace is stored by the time that this returns."""
    edits: dict[str, Edit] = {}
    conflicts, area_of = [], {home: Area(Path(home)) for home in set(homes.values())}
    known = {change.path for change in changes}
    try:
        for path, before, after in changes:
            area, inner = _through_links(area_of[homes[_top(path)]], path, before, after)
            now, inside = look_at(area, inner, partial(store.keep, share=True))
            full = str(area.root / inner)
            new = _version(store, path, before, after, now)
            if _content(now.node) == _content(after) and new.node == now.node:
                continue
            is_expected = _content(now.node) in (_content(before), _content(after))
            if not after and now.node and now.node.kind == "link" and before:
                is_expected = _leads_to(area.root / inner, before, store)
            if now.node and before and before.mode & 0o200 > now.node.mode & 0o200 and now.seen:
                is_expected = False  # It has been made read-only.
            if not is_expected:
                conflicts.append(full)
            elif _content(after) != _content(now.node):
                conflicts += [f"{full}/{name}" for name in inside if f"{path}/{name}" not in known]
            edit = Edit(str(area.root), inner, now, new)
            if edits.setdefault(full, edit).new.node != new.node:
                raise SetupError(
                    f"{full} was an input twice, and the run changed its copies differently, so "
                    "nothing was applied. Copy the one that you want yourself."
                )
        for edit in edits.values():  # The folder that it goes in must still be there.
            above = Path(edit.change.path).parent
            if edit.new.node and str(above) not in edits and not above.is_dir():
                conflicts.append(str(above))
        if conflicts:
            raise SetupError(
                f"Changed since the run began, or not seen by it: {_names(conflicts)}. Nothing was "
                "applied. Move those away, or run the goal again on the files as they are. "
                "To replace an earlier result and keep a copy of it, use --out in place of apply."
            )
        store.archive.commit()
    finally:
        store.archive.end_writing()
    store.verify(edit.new.node for edit in edits.values())
    return _with_attributes(list(edits.values()))


def _with_attributes(edits: list[Edit]) -> list[Edit]:
    """A file that is moved keeps its extended attributes, even if the run's copy had none."""
    left = {
        e.old.seen.digest: e.old.seen.attributes for e in edits if e.old.seen and not e.new.node
    }
    for at, edit in enumerate(edits):
        if (seen := edit.new.seen) and (attributes := left.get(seen.digest)):
            seen = seen._replace(attributes=attributes | seen.attributes)
            edits[at] = edit._replace(new=edit.new._replace(seen=seen))
    return edits


def _stale_inputs(
    before: dict[str, Node], changes: list[Change], homes: dict[str, str], store: SnapshotStore
) -> list[str]:
    """The inputs that the run left alone and the user has changed, so its results may be old."""
    stale, changed = [], {change.path for change in changes}
    for path, node in before.items():
        if node.digest and path not in changed and _top(path) in homes:
            file, seen = Path(homes[_top(path)], path), store.archive.latest.get(path)
            with suppress(OSError, ToolError):
                is_as_copied = (
                    file.exists() and seen and file.stat().st_mtime_ns == seen.modified_ns
                )
                if not (is_as_copied or _leads_to(file, node, store)):
                    stale.append(str(file))
    return stale


def _through_links(
    area: Area, path: str, before: Node | None, after: Node | None
) -> tuple[Area, str]:
    """An input that is a link was copied as what it leads to, so that is what changes."""
    top, full = area.root / _top(path), area.root / path
    is_edit = before and after and before.kind == after.kind == "file"
    if (top.is_symlink() and "/" in path) or (is_edit and full.is_symlink()):
        real = Path(os.path.realpath(top if "/" in path and top.is_symlink() else full))
        if real.is_dir():
            return Area(real), path.partition("/")[2]
        if real.is_file() and (full == top or real.is_relative_to(top)):
            return Area(real.parent), real.name
    return area, path


def _leads_to(link: Path, node: Node, store: SnapshotStore) -> bool:
    real = Path(os.path.realpath(link))
    if not real.is_file():
        return False
    there, _ = look_at(Area(real.parent), real.name, lambda found: (store.node_of(found), None))
    return _content(there.node) == _content(node)


def _version(
    store: SnapshotStore, path: str, before: Node | None, after: Node | None, now: Version
) -> Version:
    """What a path is to become. Its mode stays the user's, unless the run changed that."""
    if not after:
        return Version()
    if now.node and now.node.kind == after.kind and (not before or before.mode == after.mode):
        after = after._replace(mode=now.node.mode)
    seen = store.archive.latest.get(path)
    if not seen or seen.digest != after.digest:
        seen, _ = store.archive.versions.get((path, after.digest), (Sighting("", after.digest), 0))
    return Version(after, seen if after.digest else None)


def _reversible(
    edits: list[Edit], store: SnapshotStore, folder: Path, force: bool, notes: list[str]
) -> list[Edit]:
    """The edits of an undo, starting from the files as they are now."""
    fresh, theirs = [], []
    try:
        for edit in edits:
            now, _ = look_at(Area(Path(edit.base)), edit.path, partial(store.keep, share=True))
            if now.node == edit.new.node:
                continue
            if _content(now.node) not in (_content(edit.old.node), _content(edit.new.node)):
                theirs.append((edit, now))
            fresh.append(edit._replace(old=now))
        if theirs and not force:
            raise SetupError(
                f"Changed since the run was applied: {_names([e.change.path for e, _ in theirs])}. "
                "Nothing was undone. Add --force to go ahead; copies of these are then kept."
            )
        store.archive.commit()
    finally:
        store.archive.end_writing()
    for edit, _ in theirs:
        if kept := keep_old(Path(edit.change.path), folder, name=edit.path):
            notes.append(f"Your version of {edit.change.path} is kept in {kept}")
    return fresh


def _content(node: Node | None) -> Node | None:
    return node._replace(mode=0) if node else None


def _top(path: str) -> str:
    return path.partition("/")[0]


def _names(paths: list[str]) -> str:
    return one_line(", ".join(dict.fromkeys(paths)), 500)

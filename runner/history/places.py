"""The user's side of a run: what their folders held, where that really lies, and what is new."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from runner.atomic import copy_into
from runner.config import name_to_type, runs_dirs
from runner.engine.delivery import guarded_paths
from runner.engine.origins import InputOrigins, find_origins, origins_of, record_origins
from runner.errors import SetupError, ToolError
from runner.files.archive import EMPTY_ID, fields_of, node_of
from runner.files.carry import Conflict, NewTree, Target, carry
from runner.files.credentials import is_credential
from runner.files.inputs import named_inputs, walk_input
from runner.files.paths import Area, ancestors, listed
from runner.files.snapshots import SnapshotStore, node_of_file
from runner.files.tree import Change, Node, Tree, content, differences, is_dir, paired
from runner.goal.loader import from_record
from runner.history.ledger import Ledger, Transaction
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log
from runner.steplog.state import RunState

Spread = dict[tuple[str, str], Node]
"""A tree by home and workspace path."""


class Homes:
    """The user's folder, or home, in which each path of the workspace belongs."""

    def __init__(self, origins: InputOrigins) -> None:
        self._origins = origins
        self.known = {top: [home] for top, home in origins.folders.items()} | origins.shared
        """A file has one home, and a folder may have several. What it holds is in the first."""

    def of(self, path: str) -> list[str]:
        above = (self.known[up][:1] for up in reversed(ancestors(path)) if up in self.known)
        anywhere = [self._origins.home] if self._origins.in_place else []
        return self.known.get(path) or next(above, anywhere)

    def follow(self, changes: list[Change], *, only_new: bool = False) -> None:
        """A file takes the home of its source, unless it joins a folder that has another."""
        arrived = {}
        for new, old in _sources(changes, self.known).items():
            top, siblings = top_of(new), self.known.get(top_of(old))
            if not siblings or (only_new and top in self.known):
                continue
            home = self.of(old)[0]
            homes = self.known.setdefault(top, [home])
            if top not in self._origins.folders and homes[0] in siblings and home not in homes:
                self.known[top] = homes = [*homes, home]
            if top == new or (len(homes) > 1 and home in homes):
                arrived[new] = [home]
        self.known |= arrived

    def spread(self, tree: Mapping[str, Node]) -> Spread:
        """A folder is wherever something in it is."""
        spread, filled = Spread(), {folder for path in tree for folder in ancestors(path)}
        for path, node in tree.items():
            homes = self.of(path) if is_dir(node) else self.of(path)[:1]
            for home in homes if path in self.known or path not in filled else ():
                spread |= {(home, folder): tree[folder] for folder in ancestors(path)}
                spread[home, path] = node
        return spread


def top_of(path: str) -> str:
    return path.partition("/")[0]


def _sources(changes: list[Change], known: Iterable[str]) -> dict[str, str]:
    """For new paths, the file that each was renamed or made from.

    Where the content differs the name tells: `a.pdf` is from `a.docx`, and so is `a_new.pdf` if
    `a.docx` has gone.
    """
    left = {path: old.digest for path, old, _ in changes if old and old.digest}
    arrived = {path: new.digest for path, _, new in changes if new and new.digest}
    moves = paired(left, arrived)
    vacated = set(moves.values())
    gone = {_stem(p): p for p, _, new in changes if not new and p in left and p not in vacated}
    namesakes = {_stem(path): path for path in reversed(list(known))}
    for path in arrived.keys() - moves.keys() - left.keys():
        folder, words = _stem(path)
        ends = range(len(words) + 1)
        parts = sorted((words[a:b] for a, b in combinations(ends, 2)), key=len, reverse=True)
        forerunners = (gone.get((at, part)) for part in parts for at in (folder, ""))
        if old := namesakes.get((folder, words)) or next(filter(None, forerunners), None):
            moves[path] = old
    # A file that is written over stays where it is.
    return {new: old for new, old in moves.items() if new not in left or new in vacated}


def _stem(path: str) -> tuple[str, tuple[str, ...]]:
    """A path's folder, and the words of its name."""
    folder, _, name = path.rpartition("/")
    return folder, tuple(re.findall(r"[^\W_]+", PurePosixPath(name).stem.casefold()))


class Held(NamedTuple):
    """What the user's folders held when a run last met them, by workspace path."""

    snapshot: str
    stored: Tree
    """That snapshot, as far as it belongs in those folders."""
    tree: Tree
    """The same, with the user's changes that a follow-up has taken in."""
    homes: Homes
    was_applied: bool


def held_by_user(folder: Path, state: RunState) -> Held:
    last, origins = _last_applied(folder, state), origins_of(folder, state)
    snapshot = last.snapshot if last else origins.matches or state.snapshots[0].id
    homes, store = Homes(origins), SnapshotStore(folder / SNAPSHOTS)
    homes.known |= last.homes if last else {}
    store.archive.refresh()
    # A parent may have gone on after the fork, to a snapshot that only it holds.
    if snapshot not in store.archive.deltas and (parent := state.started.forked_from):
        store = SnapshotStore(folder.parent / parent / SNAPSHOTS)
    stored = {path: node for path, node in store.tree(snapshot).items() if homes.of(path)}
    theirs = {path: node_of(node) for path, node in origins.refreshed.get(snapshot, {}).items()}
    tree = {path: node for path, node in (stored | theirs).items() if node}
    return Held(snapshot, stored, tree, homes, bool(last))


def _last_applied(folder: Path, state: RunState) -> Transaction | None:
    """The latest `apply` that stands, of this run or of those that it follows on from."""
    met, ledger = {folder.name}, Ledger(folder)
    while not ledger.applied and (name := state.started.forked_from) and name not in met:
        met.add(name)
        try:
            state, parent = read_log(folder.parent / name).state, Ledger(folder.parent / name)
        except SetupError:
            return ledger.inherited  # The parent has been pruned.
        ledger = parent
    return ledger.applied[-1] if ledger.applied else None


class RealPaths:
    """Two versions of the user's files by their real paths, which two names may share.

    An input that is a link was copied as what it leads to, so that is what an edit changes.
    """

    def __init__(self, before: Spread, after: Spread) -> None:
        self._before, self._after = before, after
        self.base: Tree = {}
        self.results: dict[str, tuple[str, str]] = {}
        """For each real path of the new version, its key in `after`."""
        self.roots = {home for home, _ in before | after}
        self._arriving = {content(node) for key, node in after.items() if before.get(key) != node}
        tops = {(home, top_of(path)) for home, path in before | after}
        self._linked = {top: real for top in tops if (real := _folder_behind(Path(*top)))}
        self.roots.update(self._linked.values())
        names = defaultdict(list)
        for key in before | after:
            if key not in self._linked or before.get(key) != after.get(key):
                names[self._real(key)].append(key)
        for place, keys in names.items():
            self._settle(place, keys)

    def _place(self, key: tuple[str, str]) -> Path:
        home, path = key
        top, _, inner = path.partition("/")
        real = self._linked.get((home, top))
        return Path(real, inner) if real and inner else Path(home, path)

    def _real(self, key: tuple[str, str]) -> str:
        place, old, new = self._place(key), self._before.get(key), self._after.get(key)
        if old and new and old.digest and new.digest and place.is_symlink() and place.is_file():
            real, top = place.resolve(), Path(key[0], top_of(key[1])).resolve()
            if real.is_relative_to(top):
                self.roots.add(str(real.parent))
                return real.as_posix()
        return place.as_posix()

    def _settle(self, place: str, keys: list[tuple[str, str]]) -> None:
        """Of several names for one file, the one that the run changed decides."""
        changed = [key for key in keys if self._before.get(key) != self._after.get(key)]
        key, kept = (changed or keys)[0], [key for key in keys if key not in changed]
        old, new = self._before.get(key), self._after.get(key)
        if any(self._after.get(other) != new for other in changed):
            raise SetupError(
                f"{place} was an input twice, and the run changed its copies differently, so "
                "nothing was applied. Copy the one that you want yourself."
            )
        if old and not new and Path(place).is_symlink() and not old.target:
            is_as_copied = content(node_of_file(place)) == content(old)
            old = _link_at(Path(place)) if is_as_copied else old
        elif old and not new and kept and not self._hand_over(place, old, kept):
            key, new = kept[0], old
        if old:
            self.base[place] = old
        if new:
            self.results[place] = key

    def _hand_over(self, place: str, old: Node, kept: list[tuple[str, str]]) -> bool:
        """Whether a file can go though other names for it stay. A link to it becomes the file."""
        links = [key for key in kept if self._place(key).is_symlink()]
        for key in links:
            link = self._place(key)
            self.base[link.as_posix()], self.results[link.as_posix()] = _link_at(link), key
        if old.digest and links != kept and content(old) not in self._arriving:
            raise SetupError(
                f"{place} was an input twice, and the run deleted one name and kept the other. "
                "That is the only copy, so nothing was applied. Run again with each input once."
            )
        return not is_dir(old)


def _folder_behind(path: Path) -> str | None:
    return os.path.realpath(path) if path.is_symlink() and path.is_dir() else None


def _link_at(path: Path) -> Node:
    return Node("link", target=os.readlink(path))


def take_in_present(folder: Path, state: RunState, root: Path) -> None:
    """Bring what the user has changed in their folders to a follow-up's files, in `root`."""
    held, origins = held_by_user(folder, state), _origins_now(folder, state)
    held.homes.known = Homes(origins).known | held.homes.known
    present, files = Tree(), dict[str, Path]()
    for (home, path), node in held.homes.spread(held.tree).items():
        files[path] = file = Path(home, path)
        if (node.target and file.is_symlink()) or (is_dir(node) and file.is_dir()):
            present[path] = node
        elif found := node_of_file(file):
            present[path] = found._replace(mode=node.mode) if node.digest else found
    store = SnapshotStore(folder / SNAPSHOTS)
    unstored = {p for p, _, n in store.all_changes(EMPTY_ID, held.snapshot) if n and not n.is_kept}
    goal = from_record(state.started.goal)
    named = named_inputs(goal.folder, goal.inputs)

    def is_secret(path: Path) -> bool:
        return path not in named and is_credential(path)

    for path, file in present_inputs(folder, state, held.homes, is_secret):
        if path not in present and path not in unstored:
            found = node_of_file(file) or Node("folder", file.stat().st_mode & 0o777)
            files[path], present[path] = file, found

    def write(path: str, copy: BinaryIO) -> None:
        with files[path].open("rb") as file:
            copy_into(file, copy)

    try:
        carry(held.tree, NewTree(present, write), Target(Area(root), store.node_of), "refuse")
    except Conflict as conflict:
        parent = name_to_type(folder.parent / str(state.started.forked_from))
        raise SetupError(
            f"You have changed {listed(conflict.paths)}, and so has run "
            f"{parent}, which was not applied. Start again from your files with `runner do`."
        ) from None
    except (OSError, ToolError) as error:
        raise SetupError(f"Cannot copy your files as they are now: {error}.") from error
    theirs = {path: fields_of(node) for path, _, node in differences(held.stored, present)}
    record_origins(folder, state, replace(origins, refreshed={held.snapshot: theirs}))


def _origins_now(folder: Path, state: RunState) -> InputOrigins:
    """With what the goal's globs have come to match since the run began."""
    origins = origins_of(folder, state)
    if origins.in_place:
        return origins
    now = find_origins(state)
    folders, shared = now.folders | origins.folders, now.shared | origins.shared
    return replace(origins, folders=folders, shared=shared)


def present_inputs(
    folder: Path, state: RunState, homes: Homes, is_secret: Callable[[Path], bool]
) -> Iterator[tuple[str, Path]]:
    """What the inputs and the applied results hold now, by workspace path."""
    origins = _origins_now(folder, state)
    withheld = guarded_paths(from_record(state.started.goal), folder, state)
    withheld.update(path.resolve() for path in runs_dirs(None))
    known = Homes(origins).known | homes.known
    tops = [(home, top) for top, places in known.items() if "/" not in top for home in places]
    for home, top in [(origins.home, "")] if origins.in_place else tops:
        yield from walk_input(Path(home, top), top, withheld, is_secret)

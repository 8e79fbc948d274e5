"""The one way in which changes reach a folder, where someone else may have worked meanwhile.

This decides what can be changed. `renames` then does it, all or nothing.
"""

import os
import posixpath
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from runner.errors import ToolError
from runner.files.globs import look
from runner.files.paths import listed
from runner.files.renames import NewTree, Renames, Target, waiting_name
from runner.files.tree import (
    SKIPPED,
    USUAL_FOLDER,
    Change,
    Node,
    content,
    differences,
    is_dir,
    paired,
)

__all__ = ["Carried", "Conflict", "NewTree", "OnConflict", "Target", "carry"]

OnConflict = Literal["refuse", "beside", "replace", "resume"]
"""What happens where the target holds neither the base nor the new version.

refuse: nothing is changed anywhere. beside: theirs stays, and the new version gets another name.
replace: theirs is replaced. resume: theirs stays, and the rest of a cut-off carry is done.
"""


class Conflict(ToolError):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(f"Someone else has just changed: {listed(paths)}.")
        self.paths = paths


@dataclass
class Carried:
    changes: list[Change] = field(default_factory=list)
    """From what the target really held."""
    replaced: list[str] = field(default_factory=list)
    """Where someone else's version is replaced."""
    left: list[str] = field(default_factory=list)
    """What stays as it is, though it was to change."""
    beside: dict[str, str] = field(default_factory=dict)
    """What both sides changed, and the name that the new version gets."""


def carry(
    base: Mapping[str, Node],
    new: NewTree,
    target: Target,
    on_conflict: OnConflict,
    *,
    first: Callable[[Carried], None] = lambda _: None,
    cancelled: threading.Event | None = None,
) -> Carried:
    """Change `target` as `new` differs from `base`. An error or a cancellation changes nothing.

    `first` sees the plan before any file changes, so that it can record it or keep copies.
    """
    with closing(target):
        plan = _Plan(base, new, target, on_conflict)
        carried = plan.settle()
        moves, source = plan.moves(), new.under_names(plan.landings)
        first(carried)
        Renames(carried.changes, moves, source, target, cancelled).make(plan.respelt)
        return carried


class _Plan:
    def __init__(
        self, base: Mapping[str, Node], new: NewTree, target: Target, on_conflict: OnConflict
    ) -> None:
        self._base, self._new, self._target, self._on_conflict = base, new, target, on_conflict
        self._wanted = {change.path: change for change in differences(base, new.tree)}
        self._carried = Carried()
        self._held: set[str] = set()
        """The paths that must stay as they are."""
        self._conflicts: set[str] = set()
        self.landings: dict[str, str] = {}
        """For each path that gets a new version, that version's path in `new`."""
        self.respelt = self._find_respelt()

    def settle(self) -> Carried:
        if self._on_conflict == "resume":
            self._find_waiting()
        for change in self._wanted.values():
            if self._is_theirs(change):
                if self._on_conflict == "replace" and self._target.look(change.path) != SKIPPED:
                    self._carried.replaced.append(change.path)
                else:
                    self._hold(change.path, [change.path])
        self._hold_last_copies()
        self._hold_folders_in_use()
        changes: dict[str, Change] = {}
        for path, before, after in self._wanted.values():
            if after:
                self._land(path, before, after, changes)
            elif path not in self._held:
                changes[path] = Change(path, self._target.look(path), None)
        if self._conflicts and self._on_conflict == "refuse":
            raise Conflict(sorted(self._conflicts))
        self._carried.changes = [c for _, c in sorted(changes.items()) if c.before != c.after]
        self._carried.left = sorted(self._held - self._carried.beside.keys())
        return self._carried

    def moves(self) -> dict[str, str]:
        """For each new path of content that is there already, the path that it leaves."""
        changes = [c for c in self._carried.changes if content(c.before) != content(c.after)]
        changes.sort(key=lambda change: change.after is not None)
        leaving = {p: content(old) for p, old, _ in changes if old and old.kind in ("file", "link")}
        arriving = {p: content(new) for p, _, new in changes if new and not is_dir(new)}
        times = {path: seen.modified_ns for path, seen in self._new.seen.items()}
        moves = paired(leaving, arriving, self._target.modified_ns, times.get)
        for at, (path, before, after) in enumerate(self._carried.changes):
            old = moves.get(path, "")
            was, now = self._base.get(old), old and self._target.look(old)
            if after and was and now and was.mode == after.mode:
                self._carried.changes[at] = Change(path, before, after._replace(mode=now.mode))
        return moves

    def _hold(self, path: str, because_of: list[str]) -> None:
        self._held.add(path)
        self._conflicts.update(because_of)

    def _is_theirs(self, change: Change) -> bool:
        path, before, after = change
        now = self._target.look(path)
        if content(now) == content(after):
            return False
        if not now:
            return bool(before) and self._on_conflict == "refuse"
        made_read_only = before and now.kind == "file" and before.mode & 0o200 > now.mode & 0o200
        return content(now) != content(before) or bool(made_read_only)

    def _hold_last_copies(self) -> None:
        """Content that `new` still has somewhere is deleted only if it will really be there."""
        deleted = defaultdict(list)
        for path, before, after in self._wanted.values():
            if before and before.size and not after and self._target.look(path):
                deleted[before.digest].append(path)
        keepers = defaultdict(list)
        for path, node in self._new.tree.items():
            if node.digest in deleted:
                keepers[node.digest].append(path)
        for digest, paths in keepers.items():
            if not any(map(self._will_be_there, paths)):
                for path in deleted[digest]:
                    self._hold(path, paths)

    def _will_be_there(self, path: str) -> bool:
        if path in self._wanted:
            return path not in self._held or self._on_conflict == "beside"
        return content(self._target.look(path)) == content(self._new.tree[path])

    def _hold_folders_in_use(self) -> None:
        going = {p for p, _, after in self._wanted.values() if not after and p not in self._held}
        for path, _, after in sorted(self._wanted.values(), key=lambda c: c.path, reverse=True):
            if is_dir(self._target.look(path)) and not is_dir(after):
                inside = {f"{path}/{name}" for name in self._target.names(path)}
                if staying := inside - going:
                    self._hold(path, list(staying - self._held))
                    going.discard(path)

    def _land(
        self, path: str, before: Node | None, after: Node, changes: dict[str, Change]
    ) -> None:
        """Add the change that puts a new version in its place, with the folders that it needs."""
        above = self._target.folders_above(path)
        obstacle = next(filter(self._is_obstacle, above), path if path in self._held else None)
        if obstacle and self._on_conflict != "beside":
            self._hold(path, [obstacle] if obstacle != path else [])
            return

        def landing(place: str) -> str:
            if obstacle and f"{place}/".startswith(f"{obstacle}/"):
                name = self._carried.beside.setdefault(obstacle, _name_beside(obstacle))
                return name + place.removeprefix(obstacle)
            return place

        for folder in above:
            if (place := landing(folder)) not in changes and not self._target.look(place):
                if folder in self._base and folder not in self._wanted:
                    self._conflicts.add(folder)
                changes[place] = Change(place, None, self._new.tree.get(folder, USUAL_FOLDER))
        place = landing(path)
        now = self._target.look(place)
        if now and now.kind == after.kind and (not before or before.mode == after.mode):
            after = after._replace(mode=now.mode)  # The mode stays theirs unless it was changed.
        changes[place], self.landings[place] = Change(place, now, after), path

    def _is_obstacle(self, folder: str) -> bool:
        now = self._target.look(folder)
        return bool(now and not is_dir(now)) and (
            folder in self._held or folder not in self._wanted
        )

    def _find_waiting(self) -> None:
        """The files that a killed carry had set aside. Listing their folders clears its drafts."""
        target = self._target
        for path, before, _ in list(self._wanted.values()):
            folders = [
                folder for folder in target.folders_above(path) if is_dir(target.look(folder))
            ]
            for folder in [target.root_of(path), *folders]:
                waiting = waiting_name(path, folder)
                is_there = posixpath.basename(waiting) in target.names(folder)
                if is_there and content(target.look(waiting)) == content(before):
                    self._wanted[waiting] = Change(waiting, before, None)

    def _find_respelt(self) -> set[str]:
        """Where case is ignored, `A.txt` finds `a.txt`. It must go before its twin comes."""
        alike, respelt = defaultdict(list), set()
        for path in self._wanted:
            alike[look(path)].append(path)
        for twins in (paths for paths in alike.values() if len(paths) > 1):
            if mirages := list(filter(self._target.is_mirage, twins)):
                respelt |= {p for p in twins if p not in mirages and not self._wanted[p].after}
        return respelt


def _name_beside(path: str) -> str:
    name = PurePosixPath(path)
    return str(name.with_name(f"{name.stem[:50]}.conflict-{os.urandom(2).hex()}{name.suffix[:20]}"))

"""Bringing a copy's changes back to the workspace, where the user may have worked meanwhile."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from runner.atomic import copy_into, temporary_name
from runner.errors import ToolError
from runner.sandbox import tree as trees
from runner.sandbox.copies import Copy, describe, rebased
from runner.sandbox.folder import Folder
from runner.sandbox.paths import Area, ancestors
from runner.sandbox.tree import Change, Node, Tree


class Merge:
    """Make it before the command starts, then `compare`, then perhaps `apply`."""

    def __init__(self, copy: Copy, is_read_only: Callable[[str], bool]) -> None:
        self._copy, self._original, self._is_read_only = copy, copy.original, is_read_only
        self._start = trees.survey(copy.area, describe)
        self._changes: list[Change] = []
        self._sources: dict[str, str] = {}
        """For each file whose content is that of an original, the original's path."""
        self._staying: set[str] = set()
        """The originals that keep their name, or have been given a new one already."""
        self.protected: list[str] = []
        """Changes that are refused, for what is protected, lent or unreadable."""
        self.read_only: list[str] = []
        self.left: list[str] = []
        """What was not deleted, because the user changed it."""
        self.beside: dict[str, str] = {}
        """What both changed, and the name that the command's version got."""

    def compare(self) -> None:
        """Find what was done to the copy, and what of that must be refused."""
        end = trees.survey(self._copy.area, describe)
        by_inode = {_inode(node): path for path, node in self._start.items() if node.digest}
        changes = []
        for path, before, after in trees.differences(self._start, end):
            if before and before.target in self._copy.stand_ins:
                before = self._copy.found[path]
            if after and (source := self._copy.stand_ins.get(after.target)):
                self._sources[path], after = source, self._copy.found[source]
            elif after and after.kind == "file":
                source = by_inode.get(_inode(after), path)
                if source != path and self._copy.is_mount_point(source):
                    continue  # It went along with its folder, but the file itself stays.
                if self._is_copy_of(source, path, after):
                    self._sources[path] = source
            elif after and after.kind == "link":
                target = rebased(after.target, self._copy.seen_as, self._original.root)
                after = after._replace(target=target)
            if not (
                self._sources.get(path) == path and before and after and before[:2] == after[:2]
            ):
                changes.append(Change(path, before, after))
        hidden = {change.path for change in changes if self._original.hides(change.path)}
        changes, blocked = trees.split_off_blocked(self._original, changes)
        self.protected = sorted([*blocked, *(p for p in hidden if hidden.isdisjoint(ancestors(p)))])
        refused = [*self.protected, *(change.path for change in changes)]
        self.read_only = list(filter(self._is_read_only, refused))
        self._changes = _sparing(changes, set(self.read_only))

    def _is_copy_of(self, source: str, path: str, node: Node) -> bool:
        """Inodes are reused and times can be set, so only the content can tell."""
        old = self._copy.found.get(source)
        if not old or old.digest.split(":")[:2] != node.digest.split(":")[:2]:
            return False
        with (
            suppress(OSError, ToolError),
            _reading(self._original, source) as first,
            _reading(self._copy.area, path) as second,
        ):
            while (block := first.read(1 << 20)) == second.read(1 << 20):
                if not block:
                    return True
        return False

    def apply(self, cancelled: threading.Event | None = None) -> None:
        """All content is staged first, so a full disk or a cancellation changes nothing."""
        if not self._changes:
            return
        files = {path: after for path, _, after in self._changes if after and after.kind == "file"}
        self._staying = self._copy.found.keys() - {change.path for change in self._changes}
        with _staging(self._original.root) as stage:
            drafts = {path: stage / str(number) for number, path in enumerate(files)}
            for path in files.keys() - self._sources.keys():
                _write_draft(self._copy.area, path, drafts[path])
            now = trees.survey(self._original, describe)
            theirs = {change.path for change in trees.differences(self._copy.found, now)}
            for path in files.keys() & self._sources.keys():
                self._stage_unchanged(path, drafts[path], theirs)
            if not (cancelled and cancelled.is_set()):
                changes = self._settle(now, theirs)
                self._commit(changes, {self._landing(path): drafts[path] for path in drafts})

    def _stage_unchanged(self, path: str, draft: Path, theirs: set[str]) -> None:
        """A moved file gets a second name, so that it keeps its inode and is never without one."""
        source = self._sources[path]
        is_stand_in = (self._copy.area.root / path).is_symlink()
        if source not in theirs and source not in self._staying:
            self._staying.add(source)
            with suppress(OSError, NotImplementedError):
                os.link(self._original.root / source, draft, follow_symlinks=False)
                if str(draft.lstat().st_ino) == _inode(self._copy.found[source]):
                    return
                draft.unlink()
        area, name = (self._original, source) if is_stand_in else (self._copy.area, path)
        _write_draft(area, name, draft)

    def _settle(self, now: Tree, theirs: set[str]) -> list[Change]:
        """The changes as they can be made now, with nothing of the user's replaced or removed."""
        kept = {path for path, node in now.items() if path in theirs or not node.is_kept}
        self.left = [c.path for c in self._changes if c.path in kept and not c.after]
        kept |= {folder for path in kept for folder in ancestors(path)}
        settled = []
        for path, _, after in self._changes:
            for place in [*ancestors(path), path] if after else ():
                fits = _is_folder(now.get(place)) and (place != path or _is_folder(after))
                if place in kept and not fits and self._landing(place) == place:
                    name = PurePosixPath(place)
                    tag = f".conflict-{os.urandom(2).hex()}{name.suffix[:20]}"
                    self.beside[place] = str(name.with_name(name.stem[:50] + tag))
            if after or (path in now and path not in kept):
                settled.append(Change(self._landing(path), now.get(self._landing(path)), after))
        return sorted(settled, key=lambda change: change.path)

    def _landing(self, path: str) -> str:
        for place in (*ancestors(path), path) if self.beside else ():
            if place in self.beside:
                return self.beside[place] + path.removeprefix(place)
        return path

    def _commit(self, changes: list[Change], drafts: dict[str, Path]) -> None:
        def write(path: str, _: Node, file: BinaryIO) -> None:
            with drafts[path].open("rb") as content:
                copy_into(content, file)

        in_the_way = {p for p, old, new in changes if old and new and old.kind != new.kind}
        first, last = [], []
        for path, before, after in changes:
            if not in_the_way.isdisjoint([path, *ancestors(path)]) and before:
                first.append(Change(path, before, None))
                before = None
            if before or after:
                last.append(Change(path, before, after))
        trees.apply(self._original, first, write, durable=True)
        rest = [change for change in last if not self._move_in(change, drafts.get(change.path))]
        trees.apply(self._original, rest, write, durable=True)

    def _move_in(self, change: Change, draft: Path | None) -> bool:
        """Rename a draft into its place. That fails across mounts, and in a locked folder."""
        if draft and change.after and change.after.kind == "file":
            with (
                suppress(OSError),
                self._original.locate(change.path, follow=False) as place,
                Folder.open(draft.parent) as stage,
            ):
                if place.path == change.path:
                    place.make_folders()
                    with suppress(OSError, AttributeError):
                        if place.info and change.path not in self._sources:
                            os.chown(draft, place.info.st_uid, place.info.st_gid)
                    with suppress(PermissionError):  # Some file systems have no modes.
                        draft.chmod(change.after.mode)
                    stage.rename(draft.name, place.folder, place.name)
                    return True
        return False


def _sparing(changes: list[Change], spared: set[str]) -> list[Change]:
    """Without the changes to some paths, or any that would take a folder from above them."""
    holders = {folder for path in spared for folder in ancestors(path)}
    spared = spared | {c.path for c in changes if c.path in holders and not _is_folder(c.after)}
    unmade = {c.path for c in changes if c.path in spared and not _is_folder(c.before)}
    return [c for c in changes if c.path not in spared and unmade.isdisjoint(ancestors(c.path))]


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.kind == "folder"


def _inode(node: Node) -> str:
    return node.digest.rpartition(":")[2]


@contextmanager
def _reading(area: Area, path: str) -> Iterator[BinaryIO]:
    with area.locate(path, follow=False) as place, place.folder.read(place.name) as file:
        yield file


def _write_draft(area: Area, path: str, draft: Path) -> None:
    with _reading(area, path) as content, draft.open("xb") as file:
        copy_into(content, file)
        os.fsync(file.fileno())


@contextmanager
def _staging(root: Path) -> Iterator[Path]:
    """A folder on the workspace's own disk, which no listing shows."""
    (stage := root / temporary_name()).mkdir(0o700)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)

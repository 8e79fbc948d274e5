"""Make changes to a folder by renames, so that each file is always whole and always somewhere.

New content is written first, under spare names. What is replaced or deleted keeps a spare name
until the end, so every step can be taken back.
"""

import errno
import hashlib
import os
import posixpath
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from runner import atomic
from runner.errors import ToolError
from runner.files.folder import HAS_DESCRIPTORS, TEMPORARY, Folder, is_folder
from runner.files.paths import Area, Found, Protected, ancestors, quoted
from runner.files.tree import (
    USUAL_MODE,
    Change,
    DescribeFile,
    Node,
    Sighting,
    content,
    is_dir,
    node_at,
)

_OPEN_FOLDERS = 128


class PartlyChanged(ToolError):
    """After an error, what had been done could not be taken back."""


class NewTree(NamedTuple):
    """A tree, a way to write its files' content and, where known, their times and attributes."""

    tree: Mapping[str, Node]
    write: Callable[[str, BinaryIO], object]
    seen: Mapping[str, Sighting] = {}

    def under_names(self, names: Mapping[str, str]) -> "NewTree":
        """`names` gives each new path its path in this source."""
        return NewTree(
            {new: self.tree[old] for new, old in names.items()},
            lambda path, file: self.write(names[path], file),
            {new: self.seen[old] for new, old in names.items() if old in self.seen},
        )


class Target:
    """The folders that a carry changes. No link is followed, and each path is looked at once."""

    def __init__(self, area: Area | Mapping[str, Area], describe: DescribeFile) -> None:
        self._areas = {"": area} if isinstance(area, Area) else area
        self._describe = describe
        self._nodes: dict[str, Node | None] = {}
        self._listings: dict[str, set[str]] = {}
        self._open: dict[str, Folder] = {}
        self.infos: dict[str, os.stat_result] = {}

    @classmethod
    def below(cls, folders: Iterable[str], describe: DescribeFile) -> Self:
        """Several folders, whose entries go by their full paths."""
        roots = set(map(Path, folders))
        outermost = (root for root in roots if roots.isdisjoint(root.parents))
        return cls({root.as_posix().rstrip("/"): Area(root) for root in outermost}, describe)

    def root_of(self, path: str) -> str:
        return next((up for up in ancestors(path) if up in self._areas), "")

    def folders_above(self, path: str) -> list[str]:
        root = self.root_of(path)
        return [folder for folder in ancestors(path) if len(folder) > len(root)]

    def full(self, path: str) -> Path:
        return self._areas[self.root_of(path)].root / path

    def look(self, path: str) -> Node | None:
        if path not in self._nodes:
            root, above, node = self.root_of(path), _parent(path), None
            if self._areas[root].hides(path[len(root) :].lstrip("/")):
                raise Protected(f"{quoted(path)} is protected and cannot be changed.")
            if above == root or is_dir(self.look(above)):
                folder, name = self.at(path)
                if info := folder.info(name):
                    node = node_at(Found(path, folder, name, info), self._describe)
                    self.infos[path] = info
            self._nodes[path] = node
        return self._nodes[path]

    def modified_ns(self, path: str) -> int:
        return self.infos[path].st_mtime_ns

    def names(self, path: str) -> set[str]:
        """What a folder holds. A killed writer's drafts are cleared away."""
        if path not in self._listings:
            folder = self.folder(path)
            self._listings[path] = names = set(folder.names())
            for name in list(filter(TEMPORARY.fullmatch, names)):
                folder.discard_if_abandoned(name)
                names.remove(name)
        return self._listings[path]

    def is_mirage(self, path: str) -> bool:
        """Whether a path only finds an entry that is spelt otherwise. It then counts as absent."""
        if self.look(path) and posixpath.basename(path) not in self.names(_parent(path)):
            self._nodes[path] = None
            del self.infos[path]
            return True
        return False

    def at(self, path: str) -> tuple[Folder, str]:
        return self.folder(_parent(path)), posixpath.basename(path)

    def folder(self, path: str) -> Folder:
        if not (folder := self._open.pop(path, None)):
            if path in self._areas:
                folder = Folder.open(self._areas[path].root)
            else:
                above, name = self.at(path)
                folder = above.child(name)
            if len(self._open) >= _OPEN_FOLDERS:
                self.forget(next(iter(self._open)))
        self._open[path] = folder
        return folder

    def forget(self, path: str) -> None:
        if folder := self._open.pop(path, None):
            folder.close()

    def close(self) -> None:
        for path in list(self._open):
            self.forget(path)


def waiting_name(path: str, folder: str) -> str:
    """Where a file waits while its new name is taken. It is in plain sight, should we be killed."""
    tag = hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
    return _join(folder, f"{posixpath.basename(path)[:50]}.moving-{tag}")


class Renames:
    """`changes` are sorted, and start from what `target` holds. `moves` maps new paths to old."""

    def __init__(
        self,
        changes: Sequence[Change],
        moves: Mapping[str, str],
        source: NewTree,
        target: Target,
        cancelled: threading.Event | None,
    ) -> None:
        self._changes = {change.path: change for change in changes}
        self._source, self._target, self._cancelled = source, target, cancelled
        self._comes_from = dict(moves)
        self._goes_to = {old: new for new, old in moves.items()}
        self._occupied = {path for path, before, _ in changes if before}
        """The paths that still hold their old entry."""
        self._parents = sorted({_parent(path) for path in self._changes})
        self._modes: dict[str, int] = {}
        """The modes that folders get at the end, as these may forbid the changes within."""
        self._spares: list[str] = []
        self._undo: list[Callable[[], object]] = []

    def make(self, in_the_way: Collection[str] = ()) -> None:
        try:
            self._unlock_folders()
            drafts = self._write_drafts()
            self._clear(in_the_way)
            for path, before, after in self._changes.values():
                if after and is_dir(after) and not is_dir(before):
                    self._make_folder(path, after.mode)
            self._move_all()
            for path, draft in drafts.items():
                self._put(draft, path)
            for path, _, after in reversed(self._changes.values()):
                if not after and path in self._occupied:
                    self._remove(path)
        except BaseException as error:
            try:
                while self._undo:
                    self._undo.pop()()
            except OSError:
                raise PartlyChanged(f"The files are only partly changed: {error}.") from error
            self._tidy()
            raise
        self._dress(drafts)
        self._tidy()

    def _unlock_folders(self) -> None:
        for path in self._parents:
            info = self._target.infos.get(path)
            if info and is_folder(info) and not info.st_mode & stat.S_IWUSR:
                self._modes[path] = stat.S_IMODE(info.st_mode)
                Folder.unlock(*self._target.at(path))

    def _write_drafts(self) -> dict[str, str]:
        drafts, written = {}, dict[object, str]()
        for path, before, after in self._changes.values():
            is_new = after and not is_dir(after) and content(before) != content(after)
            if after and is_new and path not in self._comes_from:
                self._heed_cancellation()
                drafts[path] = draft = self._spare(path)
                info = self._target.infos.get(path)
                # Hard links that get the same new content stay hard links.
                key = (info.st_dev, info.st_ino, after) if info else path
                if key in written:
                    self._duplicate(written[key], draft)
                else:
                    self._write_draft(path, after, written.setdefault(key, draft))
        return drafts

    def _write_draft(self, path: str, node: Node, draft: str) -> None:
        folder, name = self._target.at(draft)
        if node.kind == "link":
            folder.make_link(name, node.target)
            return
        mode = None if node.mode == USUAL_MODE else node.mode & 0o777
        with folder.replacing(name, mode, durable=False) as file:
            if (old := self._target.look(path)) and old.kind == "file":
                with Folder.read(*self._target.at(path)) as replaced:
                    atomic.inherit(file.fileno(), replaced.fileno())
            else:
                folder.adopt(file.fileno())
            self._source.write(path, file)
            if seen := self._source.seen.get(path):
                seen.dress(file)
            file.flush()
            os.fsync(file.fileno())

    def _clear(self, in_the_way: Collection[str]) -> None:
        """Empty the places where a folder follows something else, or something else a folder."""
        places = {p for p, old, new in self._changes.values() if old and new and _turns(old, new)}
        places.update(in_the_way)
        for path in reversed(self._changes) if places else ():
            if path in self._occupied and not places.isdisjoint([path, *ancestors(path)]):
                (self._set_aside if path in self._goes_to else self._remove)(path)

    def _make_folder(self, path: str, mode: int) -> None:
        self._require_free(path)
        above, name = self._target.at(path)
        above.make_folder(name, 0o777 if mode == USUAL_MODE else mode | 0o700)
        self._undo.append(partial(self._unlink, path))
        above.adopt(name)

    def _move_all(self) -> None:
        """A chain is moved from its free end. In a ring, one file waits for the others."""
        for start in list(self._comes_from):
            chain = [start] if start in self._comes_from else []
            while chain and (onward := self._goes_to.get(chain[-1])):
                if onward == start:
                    self._set_aside(chain[-1])
                else:
                    chain.append(onward)
            for path in reversed(chain):
                old = self._comes_from.pop(path)
                del self._goes_to[old]
                self._move(old, path)

    def _move(self, old: str, path: str) -> None:
        self._require_as_seen(old)
        try:
            self._put(old, path)
            self._occupied.discard(old)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._duplicate(old, draft := self._spare(path))
            self._put(draft, path)
            self._target.folder(_parent(path)).sync()
            self._remove(old)

    def _put(self, spare: str, path: str) -> None:
        if path not in self._occupied:
            self._require_free(path)
            self._rename(spare, path)
            return
        self._require_as_seen(path)
        self._duplicate(path, replaced := self._spare(path))
        self._rename(spare, path)
        self._undo.insert(-1, partial(self._plain_rename, replaced, path))
        self._occupied.discard(path)

    def _set_aside(self, path: str) -> None:
        waiting = waiting_name(path, self._lasting_folder(path))
        self._require_as_seen(path)
        self._put(path, waiting)
        self._occupied.discard(path)
        self._goes_to[waiting] = new = self._goes_to.pop(path)
        self._comes_from[new] = waiting

    def _remove(self, path: str) -> None:
        if (node := self._target.look(path) if path in self._changes else None) and is_dir(node):
            self._unlink(path)
            self._undo.append(lambda: Folder.make_folder(*self._target.at(path), node.mode | 0o700))
        else:
            self._require_as_seen(path)
            self._rename(path, self._spare(path))
        self._occupied.discard(path)

    def _dress(self, drafts: Collection[str]) -> None:
        """Give what was not written anew its mode, times and attributes."""
        for path, _, after in self._changes.values():
            if not after or after.mode == USUAL_MODE or path in drafts:
                continue
            if is_dir(after):
                self._modes[path] = after.mode
            elif after.kind == "file":
                with suppress(OSError), Folder.read(*self._target.at(path)) as file:
                    if seen := self._source.seen.get(path):
                        seen.dress(file)
                    if os.fstat(file.fileno()).st_mode & 0o777 != after.mode:
                        os.chmod(
                            file.fileno() if HAS_DESCRIPTORS else self._target.full(path),
                            after.mode,
                        )

    def _tidy(self) -> None:
        for path in self._parents:
            with suppress(OSError):
                self._target.folder(path).sync()
        for spare in self._spares:
            with suppress(OSError):
                self._unlink(spare)
        for path in sorted(self._modes, reverse=True):
            with suppress(OSError):  # It has gone, or the file system has no modes.
                self._target.folder(path).set_mode(self._modes[path])

    def _spare(self, path: str) -> str:
        self._spares.append(_join(self._lasting_folder(path), atomic.temporary_name()))
        return self._spares[-1]

    def _lasting_folder(self, path: str) -> str:
        """The nearest folder above a path that is there both before and after."""
        folder = self._target.root_of(path)
        for above in self._target.folders_above(path):
            change = self._changes.get(above)
            if change and not (is_dir(change.before) and is_dir(change.after)):
                break
            folder = above
        return folder

    def _duplicate(self, path: str, spare: str) -> None:
        (folder, name), (to, new_name) = self._target.at(path), self._target.at(spare)
        folder.duplicate(name, to, new_name)

    def _rename(self, old: str, new: str) -> None:
        self._heed_cancellation()
        self._plain_rename(old, new)
        self._undo.append(partial(self._plain_rename, new, old))

    def _plain_rename(self, old: str, new: str) -> None:
        (folder, name), (to, new_name) = self._target.at(old), self._target.at(new)
        folder.rename(name, to, new_name)

    def _unlink(self, path: str) -> None:
        self._target.forget(path)
        Folder.remove(*self._target.at(path))

    def _require_free(self, path: str) -> None:
        if Folder.info(*self._target.at(path)):
            raise ToolError(f"{quoted(path)} has just been made by someone else")

    def _require_as_seen(self, path: str) -> None:
        """Not by its ctime, which changes when a hard link to the file is renamed."""
        seen, now = self._target.infos.get(path), Folder.info(*self._target.at(path))
        if seen and not (now and _identity(now) == _identity(seen)):
            raise ToolError(f"{quoted(path)} has just been changed by someone else")

    def _heed_cancellation(self) -> None:
        if self._cancelled and self._cancelled.is_set():
            raise ToolError("It was cancelled, and nothing was changed.")


def _turns(old: Node, new: Node) -> bool:
    return is_dir(old) != is_dir(new)


def _identity(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_ino, info.st_size, info.st_mtime_ns


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name

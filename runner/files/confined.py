"""Confined file access: all that a tool needs in order to work in one folder and nowhere else."""

import errno
import glob
import os
import posixpath
import re
import shutil
import stat
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

from runner.errors import SetupError, ToolError
from runner.files.carry import Carried, Conflict, NewTree, Target, carry
from runner.files.folder import is_folder, is_link
from runner.files.globs import covers, look
from runner.files.paths import (
    Area,
    Found,
    Place,
    Protected,
    Unreachable,
    ancestors,
    bad_name,
    canonical,
    explained,
    file_size,
    missing,
    quoted,
    spelling_in,
)
from runner.files.renames import PartlyChanged
from runner.files.tree import SKIPPED, USUAL_MODE, Node, Paths, Tree, by_stamp, node_at
from runner.threads import stoppable

DEFAULT_QUOTA_BYTES = 1024**3
_UNFIT_FOR_A_NAME = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_LEAVE_IT = "Leave it as it is, and write your result to another file."


@dataclass(frozen=True, slots=True)
class Entry:
    """Something in a workspace. `size` is 0 for all but files."""

    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    modified: float = field(default=0, compare=False)


class Guard(Protocol):
    """Is told of each use of a file, and refuses a change by raising `ToolError`."""

    def reading(self, path: str, info: os.stat_result) -> None: ...

    def expecting(self, paths: Collection[str]) -> None:
        """These may be about to change. It is quicker than to hear of them one by one."""

    def changing(self, path: str, *, removes: bool = False, data: bytes | None = None) -> None:
        """`removes` means that what is there now will be gone: deleted, or replaced by `data`."""

    def discarding(self, path: str, replacement: Path | None) -> None:
        """A command that ran on a copy has deleted this file, or replaced its content."""


class ConfinedFiles:
    """A folder that no path leads out of. Paths are relative to it; failures are `ToolError`s.

    Args:
        root: The folder, which must exist.
        protected: Paths to keep out of sight and reach. Commands never see those outside either.
        withheld: Paths that not even a `command` check is given as part of its inputs.
        read_only: Names or globs of what can be read but not written, moved or deleted.
        own_folder: Also protect every `.git`, `.env` and `.env.*` that the user did not name.
        quota_bytes: How much the folder may grow.
    """

    def __init__(
        self,
        root: Path,
        *,
        protected: Iterable[Path] = (),
        withheld: Iterable[Path] = (),
        read_only: Iterable[str] = (),
        own_folder: bool = False,
        quota_bytes: int = DEFAULT_QUOTA_BYTES,
    ) -> None:
        if not Path(root).is_dir():
            raise SetupError(f"The workspace {root} is not a folder. Create it or name another.")
        self.area = Area(Path(root), map(Path, protected), own_folder)
        self.withheld = {Path(os.path.realpath(path)) for path in withheld}
        self.unstored: set[str] = set()
        """Files of which the snapshots have no copy, so that nothing may change them."""
        self.tables: dict[str, Any] = {}
        """How to read the tables here: the goal's `tables`, and what the user has answered."""
        self.guard: Guard | None = None
        self.spare_disk_bytes = sys.maxsize
        self._read_only = tuple(read_only)
        self.quota_bytes = quota_bytes
        self._quota_left = quota_bytes
        self._touched = Paths()
        self._lock = threading.RLock()

    @property
    def root(self) -> Path:
        """The folder itself. Access through this path is not confined."""
        return self.area.root

    @property
    def read_only(self) -> tuple[str, ...]:
        """The names and globs of all that must not change."""
        return (*self._read_only, *map(glob.escape, sorted(self.unstored)))

    @property
    def room(self) -> int:
        """How many bytes the folder may still grow by."""
        return min(self._quota_left, self.spare_disk_bytes)

    def open(self, path: str) -> BinaryIO:
        """Open a regular file for reading."""
        with self._place("read", path) as place:
            _require_file(place, self._existing(place))
            if self.guard and place.info:
                self.guard.reading(place.path, place.info)
            return place.folder.read(place.name)

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file, explained("read", path):
            return file.read()

    def read_text(self, path: str) -> str:
        """A file's text, in whichever encoding it was saved."""
        from runner.charset import BinaryData, decode

        try:
            return decode(self.read_bytes(path)).text
        except BinaryData:
            raise ToolError(f"{quoted(path)} is a binary file, not text.") from None

    def write_bytes(self, path: str, data: bytes, *, append: bool = False) -> None:
        """Write all of it or nothing. Folders are made as needed, and a file keeps its mode.

        An append is made in place, so a program that holds the file open loses nothing. A file
        with other hard links is replaced instead, as one of them may lie outside.
        """
        with self._lock, self._place("write", path) as place:
            self._require_changeable(place.path)
            old = place.info
            if old:
                _require_writable(place, old)
            elif path.endswith(("/", "\\")):
                raise ToolError(f"{quoted(path)} names a folder. Add a file name to it.")
            growth = len(data) - (0 if append else file_size(old))
            if growth > max(self.room, 0):
                raise ToolError(f"Cannot write {quoted(path)}: {self.quota_advice()}")
            self._announce(place.path, removes=not append, data=data)
            self._prepare(place)
            if not (append and old and place.folder.append(place.name, data)):
                with place.folder.replacing(place.name) as file:
                    if append and old:
                        with place.folder.read(place.name) as start:
                            shutil.copyfileobj(start, file)
                    file.write(data)
            self._quota_left -= growth

    def write_text(self, path: str, text: str) -> None:
        """Write text as UTF-8."""
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            character = ascii(text[error.start])
            raise ToolError(f"The text holds {character}, half a character. Remove it.") from None
        self.write_bytes(path, data)

    def stat(self, path: str) -> Entry | None:
        """What a path leads to, if anything. A link counts as one only if it cannot be followed."""
        with explained("look at", path), suppress(Protected, NotADirectoryError):
            path = spelling_in(self.area, path)
            with suppress(Unreachable), self.area.locate(path) as place:
                if place.info:
                    return _entry(place.path, place.info)
            with self.area.locate(path, follow=False) as place:
                if place.info:
                    return _entry(place.path, place.info)
        return None

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def is_read_only(self, path: str) -> bool:
        """Whether `read_only` covers a link-free path, in any spelling that looks the same.

        What a read-only link leads to is read-only too.
        """
        if path in self.unstored or not self._read_only:
            return path in self.unstored
        path = look(path)
        return any(covers(pattern, path) for pattern in self._read_only_patterns)

    @cached_property
    def _read_only_patterns(self) -> list[str]:
        patterns = [look(pattern) for pattern in self._read_only]
        for found in self.area.walk():
            if not is_link(found.info):
                continue
            link = look(found.path)
            inside = [p.removeprefix(link) for p in patterns if p.startswith(link + "/")]
            rests = [""] if any(covers(pattern, link) for pattern in patterns) else inside
            with suppress(OSError, ToolError), self.area.locate(found.path) as place:
                patterns += [glob.escape(look(place.path)) + rest for rest in rests]
        return patterns

    def entries(self, path: str = ".", *, recursive: bool = False) -> Iterator[Entry]:
        """What is in a folder, sorted by name; for a file, that file. Links are not entered."""
        with self._place("list", path) as place:
            info = self._existing(place)
        if is_folder(info):
            return self._listing(place.path, recursive)
        return iter([_entry(place.path, info)])

    def move(self, source: str, destination: str) -> str:
        """Move or rename, never over something else, and return the new path.

        A destination that is a folder, or ends in a slash, receives the source under its own name.
        """
        with self._lock, self._place("move", source, follow=False) as old:
            self._require_removable(old)
            there, spelling = self.stat(destination), spelling_in(self.area, destination)
            typed = destination.rpartition("/")[2]
            if spelling == old.path and typed != old.name and look(typed) == look(old.name):
                spelling = spelling.removesuffix(old.name) + typed  # Only the spelling changes.
            elif destination.endswith(("/", "\\")) or (there and there.kind == "folder"):
                spelling = spelling_in(self.area, f"{spelling}/{old.name}")
            with explained("move to", destination), self.area.locate(spelling, follow=False) as new:
                self._require_free(old, new)
                self._require_changeable(old.path, below=old.path, moved_to=new.path)
                self._announce(old.path)
                self._announce(new.path)
                self._prepare(new, old_name=old.name)
                self._touched.add(old.path)
                old.folder.rename(old.name, new.folder, new.name)
                new.folder.sync()
                old.folder.sync()
                return new.path

    def delete(self, path: str, *, recursive: bool = False) -> None:
        """Delete a file, a link or an empty folder; with `recursive`, a full folder too."""
        with self._lock, self._place("delete", path, follow=False) as place:
            info = self._require_removable(place)
            self._require_changeable(place.path, below=place.path)
            self._announce(place.path, removes=recursive or not is_folder(info))
            freed = self.area.size(place.path) if is_folder(info) else file_size(info)
            self._touched.add(place.path)
            (place.folder.remove_tree if recursive else place.folder.remove)(place.name)
            place.folder.sync()
            self._quota_left += freed

    async def rearrange(
        self,
        *,
        moves: Mapping[str, str] = {},
        deletes: Collection[str] = (),
        writes: Mapping[str, bytes] = {},
    ) -> None:
        """Move, delete and write many files or links. An error or a cancellation changes nothing.

        A file may move to a name that another leaves, but never over one that stays.
        """

        def work(cancelled: threading.Event) -> None:
            try:
                with self._lock, explained("change", next(iter([*moves, *deletes, *writes]), ".")):
                    self._rearrange(moves, deletes, writes, cancelled)
            except PartlyChanged:
                raise
            except ToolError as error:
                said = str(error).replace("Nothing was changed. ", "")
                raise ToolError(f"Nothing was changed: {said}") from error

        await stoppable(work)

    def _rearrange(
        self,
        moves: Mapping[str, str],
        deletes: Collection[str],
        writes: Mapping[str, bytes],
        cancelled: threading.Event,
    ) -> None:
        leaving = {path: self._leaving(path) for path in (*moves, *deletes)}
        base, tree, data = dict(leaving.values()), Tree(), dict[str, bytes]()
        folders, taken = cache(partial(spelling_in, self.area)), set[str]()
        for old, wanted in [*moves.items(), *((None, path) for path in writes)]:
            # Only the folder is looked up by its looks, as that takes a listing.
            folder, slash, name = wanted.rpartition("/")
            spelling = (folders(folder) if folder else "") + slash + canonical(name)
            with explained("make", wanted), self.area.locate(spelling, follow=not old) as place:
                _require_fit_names(place, posixpath.basename(leaving[old][0]) if old else "")
                if look(path := place.path) in taken:
                    raise ToolError(f"two files would be named {path}.")
                taken.add(look(path))
                if self.area.leads_to_protected(path):
                    raise Protected(f"{quoted(path)} is protected. Choose another name.")
                if old:
                    tree[path] = leaving[old][1]
                    continue
                if place.info:
                    _require_writable(place, place.info)
                    base[path] = by_stamp(Found(path, place.folder, place.name, place.info))
                mode = base[path].mode if place.info else USUAL_MODE
                data[path] = writes[wanted]
                tree[path] = Node("file", mode, digest=path, size=len(data[path]))
        if both := tree.keys() & {folder for path in tree for folder in ancestors(path)}:
            raise ToolError(f"{min(both)} would be a file and a folder.")
        growth = sum(node.size for node in tree.values()) - sum(node.size for node in base.values())
        if growth > max(self.room, 0):
            raise ToolError(self.quota_advice())

        def announce(_: Carried) -> None:
            if self.guard:
                self.guard.expecting([*base, *tree])
            deleted = {leaving[path][0] for path in deletes}
            for path in base.keys() | tree.keys():
                self._announce(path, removes=path in deleted or path in data, data=data.get(path))
                self._require_changeable(path)
            for path in base.keys() | tree.keys():
                self._touched.add(path)

        new = NewTree(tree, lambda path, file: file.write(data[path]))
        try:
            carry(
                base,
                new,
                Target(self.area, by_stamp),
                "refuse",
                first=announce,
                cancelled=cancelled,
            )
        except Conflict as conflict:
            raise ToolError(f"{conflict.paths[0]} is there already.") from None
        self._quota_left -= growth

    def _leaving(self, path: str) -> tuple[str, Node]:
        with self._place("change", path, follow=False) as place:
            found = Found(place.path, place.folder, place.name, self._existing(place))
            if not is_link(found.info):
                _require_file(place, found.info)
            if not place.folder.may_write("."):
                raise PermissionError(errno.EACCES, "The folder is read-only")
            return place.path, node_at(found, by_stamp) or SKIPPED

    @contextmanager
    def _place(self, verb: str, path: str, *, follow: bool = True) -> Iterator[Place]:
        with (
            explained(verb, path),
            self.area.locate(spelling_in(self.area, path), follow=follow) as place,
        ):
            yield place

    def _listing(self, path: str, recursive: bool) -> Iterator[Entry]:
        with explained("list", path):
            for found in self.area.walk(path, recursive=recursive):
                yield _entry(found.path, found.info)

    def _existing(self, place: Place) -> os.stat_result:
        if place.info is None:
            raise missing(self.area, place)
        return place.info

    def _require_removable(self, place: Place) -> os.stat_result:
        info = self._existing(place)
        if place.path == ".":
            raise ToolError("That is the workspace itself. Name a file or folder in it.")
        if self.area.leads_to_protected(place.path) or any(self.area.hidden_entries(place.path)):
            raise Protected(f"{quoted(place.path)} holds protected files. Leave it where it is.")
        return info

    def _require_changeable(self, path: str, below: str = "", moved_to: str = "") -> None:
        if not self.read_only:
            return
        paths = [path, *(found.path for found in (self.area.walk(below) if below else ()))]
        paths += [moved_to + inner.removeprefix(path) for inner in paths if moved_to]
        if fixed := next(filter(self.is_read_only, paths), None):
            why = "read-only in this goal"
            if fixed in self.unstored:
                why = "too large, or unreadable, to keep a copy of, so it cannot be changed"
            raise ToolError(f"{quoted(fixed)} is {why}. {_LEAVE_IT}")

    def _announce(self, path: str, *, removes: bool = False, data: bytes | None = None) -> None:
        if self.guard:
            self.guard.changing(path, removes=removes, data=data)
            if self.unstored:  # The guard may just have met a file that it cannot keep.
                self._require_changeable(path, below=path)

    def _require_free(self, old: Place, new: Place) -> None:
        if new.info:
            raise ToolError(f"{quoted(new.path)} already exists. Choose another name.")
        if new.path.startswith(old.path + "/"):
            raise ToolError(f"{quoted(old.path)} cannot move into itself. Choose another place.")
        if self.area.leads_to_protected(new.path):
            raise Protected(f"{quoted(new.path)} is protected. Choose another name.")

    def _prepare(self, place: Place, *, old_name: str = "") -> None:
        """Make the folders above a place that is about to change, and note the change."""
        _require_fit_names(place, old_name)
        self._touched.add(place.path)
        place.make_folders()

    def touch(self, path: str) -> None:
        with self._lock:
            self._touched.add(path)

    def grow(self, size: int) -> None:
        with self._lock:
            self._quota_left -= size

    def discarding(self, path: str, replacement: Path | None) -> None:
        if self.guard:
            self.guard.discarding(path, replacement)

    def has_touched(self, path: str) -> bool:
        """Whether this path, or one above or below it, has changed since `take_touched`."""
        return self._touched.meets(path)

    def take_touched(self) -> Paths:
        with self._lock:
            touched, self._touched = self._touched, Paths()
        return touched

    def quota_advice(self) -> str:
        if self.spare_disk_bytes < self._quota_left:
            return "the disk is nearly full. Write less, or say that there is no room."
        megabytes = self.quota_bytes / 1024**2
        quota = f"{megabytes:,.0f} MB" if megabytes >= 1 else f"{self.quota_bytes:,} bytes"
        return f"the workspace's quota allows it to grow by {quota}. Write less."


def _entry(path: str, info: os.stat_result) -> Entry:
    if stat.S_ISREG(info.st_mode):
        return Entry(path, "file", info.st_size, info.st_mtime)
    if is_link(info):
        return Entry(path, "link", 0, info.st_mtime)
    return Entry(path, "folder" if is_folder(info) else "other", 0, info.st_mtime)


def _require_file(place: Place, info: os.stat_result) -> None:
    if is_folder(info):
        raise ToolError(f"{quoted(place.path)} is a folder. Name a file in it.")
    if not stat.S_ISREG(info.st_mode):
        raise ToolError(f"{quoted(place.path)} is not a regular file. Use another path.")


def _require_writable(place: Place, info: os.stat_result) -> None:
    _require_file(place, info)
    if not info.st_mode & 0o222 or not place.folder.may_write(place.name):
        raise ToolError(f"{quoted(place.path)} is a read-only file. {_LEAVE_IT}")


def _require_fit_names(place: Place, old_name: str = "") -> None:
    is_new_name = place.info is None and place.name != old_name
    for name in [*place.missing_folders, place.name] if is_new_name else place.missing_folders:
        if _UNFIT_FOR_A_NAME.search(name):
            raise bad_name(place.path)

"""A folder's state as a mapping from paths to nodes: how to read it, and tell what changed."""

import os
import stat
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO, Literal, NamedTuple

from runner import atomic
from runner.files.folder import is_folder, is_link
from runner.files.paths import Area, Found, Unreachable, ancestors, is_unsearchable


class Node(NamedTuple):
    """One entry. A file has a `digest` and a `size`, a link a `target`.

    Two kinds only mark a place: "skipped" (too large or unreadable) and "special" (a pipe, say).
    """

    kind: Literal["file", "folder", "link", "skipped", "special"]
    mode: int = 0
    digest: str = ""
    target: str = ""
    size: int = 0

    @property
    def is_kept(self) -> bool:
        return self.kind not in ("skipped", "special")


class Change(NamedTuple):
    path: str
    before: Node | None
    after: Node | None


class Sighting(NamedTuple):
    """A file as a scan found it. `stamp` is empty if it cannot be trusted to show a change."""

    stamp: str
    digest: str
    modified_ns: int = 0
    attributes: dict[str, str] = {}  # noqa: RUF012 (never changed)
    """Extended attributes, in hex."""

    def dress(self, file: BinaryIO) -> None:
        """Give an open file this time and these attributes."""
        values = {name: bytes.fromhex(value) for name, value in self.attributes.items()}
        atomic.set_attributes(file.fileno(), values)
        if self.modified_ns:
            atomic.set_times(file, self.modified_ns)


class Paths(set[str]):
    """A set that is filled by `add`, and can quickly tell what lies above or below its paths."""

    def __init__(self) -> None:
        self._folders: set[str] = set()

    def add(self, path: str) -> None:
        super().add(path)
        self._folders.update(ancestors(path))

    def meets(self, path: str) -> bool:
        return path in self._folders or not self.isdisjoint([".", path, *ancestors(path)])


Tree = dict[str, Node]
DescribeFile = Callable[[Found], Node]
SKIPPED = Node("skipped")
USUAL_MODE = -1
"""Stands for the mode that the system gives to a new entry."""
USUAL_FOLDER = Node("folder", USUAL_MODE)
_TimeOf = Callable[[str], int | None]
_LIKENESSES = (("time", "name"), ("time",), ("name",), ("folder",), ())


def content(node: Node | None) -> Node | None:
    """A node without its mode."""
    return node and Node(node.kind, 0, node.digest, node.target, node.size)


def is_dir(node: Node | None) -> bool:
    return node is not None and node.kind == "folder"


def stamp(info: os.stat_result) -> str:
    """What changes whenever a file does. Unlike the mtime, the ctime cannot be set back."""
    return f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}:{info.st_ino}"


def by_stamp(found: Found) -> Node:
    """A file's stamp takes the place of its digest, which saves reading it."""
    return Node("file", found.info.st_mode & 0o777, stamp(found.info), size=found.info.st_size)


def survey(area: Area, describe_file: DescribeFile, path: str = ".") -> Tree:
    """The nodes at and below a path."""
    nodes = ((found.path, node_at(found, describe_file)) for found in _at_and_below(area, path))
    return {path: node for path, node in nodes if node}


def node_at(found: Found, describe_file: DescribeFile) -> Node | None:
    try:
        return describe_file(found) if stat.S_ISREG(found.info.st_mode) else describe_other(found)
    except FileNotFoundError:
        return None
    except PermissionError:
        return SKIPPED


def _at_and_below(area: Area, path: str) -> Iterator[Found]:
    if path == ".":
        yield from area.walk()
        return
    with (
        suppress(Unreachable, NotADirectoryError, PermissionError),
        area.locate(path, follow=False) as place,
    ):
        if place.info and place.path == path:
            yield Found(path, place.folder, place.name, place.info)
            if is_folder(place.info):
                yield from area.walk(path)


def describe_other(found: Found) -> Node:
    if is_link(found.info):
        return Node("link", target=found.folder.link_target(found.name))
    if not is_folder(found.info):
        return Node("special")
    return SKIPPED if is_unsearchable(found) else Node("folder", stat.S_IMODE(found.info.st_mode))


def differences(before: Mapping[str, Node], after: Mapping[str, Node]) -> list[Change]:
    paths = [path for path, node in after.items() if before.get(path) != node]
    paths += before.keys() - after.keys()
    return [Change(path, before.get(path), after.get(path)) for path in sorted(paths)]


def split_off_blocked(area: Area, changes: list[Change]) -> tuple[list[Change], list[str]]:
    """The changes that can be made, and the paths of those that would harm what has no copy."""
    untouchable = {path for path, before, after in changes if SKIPPED in (before, after)}
    holders = {folder for path in untouchable for folder in ancestors(path)}
    allowed, blocked = [], []
    for change in changes:
        path, before, after = change
        if area.hides(path) or (after and after.kind == "special"):
            continue
        removes_folder = is_dir(before) and not is_dir(after)
        if not untouchable.isdisjoint([path, *ancestors(path)]) or (
            removes_folder and (path in holders or any(area.hidden_entries(path)))
        ):
            blocked.append(path)
        elif after and not is_dir(after) and area.leads_to_protected(path):
            untouchable.add(path)
            blocked.append(path)
        else:
            allowed.append(change)
    return allowed, blocked


@dataclass(frozen=True)
class FileChanges:
    """What happened to files and links. A folder shows only through what it holds."""

    created: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    moved: list[list[str]] = field(default_factory=list)
    """Pairs of the old path and the new."""

    def __bool__(self) -> bool:
        return bool(self.created or self.modified or self.deleted or self.moved)

    def first(self, count: int) -> "FileChanges":
        return FileChanges(**{name: paths[:count] for name, paths in vars(self).items()})


def summarize(changes: Iterable[Change]) -> FileChanges:
    """Content that left one path and arrived at another has moved."""
    summary = FileChanges()
    left: dict[str, str] = {}
    arrived: dict[str, str] = {}
    for path, *nodes in changes:
        old, new = (n.digest or n.target if n and n.kind != "folder" else None for n in nodes)
        if old is not None and new is not None:
            summary.modified.append(path)
        elif old is not None:
            left[path] = old
        elif new is not None:
            arrived[path] = new
    moves = paired(left, arrived)
    summary.moved.extend(sorted([old, new] for new, old in moves.items()))
    summary.created.extend(path for path in arrived if path not in moves)
    summary.deleted.extend(sorted(left.keys() - moves.values()))
    return summary


def paired(
    left: Mapping[str, Hashable],
    arrived: Mapping[str, Hashable],
    old_time: _TimeOf = lambda _: None,
    new_time: _TimeOf = lambda _: None,
) -> dict[str, str]:
    """For each path at which content arrived, a path that it left. The most alike pair first."""

    def key(path: str, content: Hashable, time_of: _TimeOf, likeness: Iterable[str]) -> Hashable:
        folder, _, name = path.rpartition("/")
        traits = {"time": time_of(path), "name": name, "folder": folder}
        return content, *(traits[trait] for trait in likeness)

    moves: dict[str, str] = {}
    for likeness in _LIKENESSES:
        waiting, taken = defaultdict[Hashable, deque[str]](deque), set(moves.values())
        for path, content in left.items():
            if path not in taken:
                waiting[key(path, content, old_time, likeness)].append(path)
        for path, content in arrived.items() if waiting else ():
            if path not in moves and (olds := waiting.get(key(path, content, new_time, likeness))):
                moves[path] = olds.popleft()
    return moves

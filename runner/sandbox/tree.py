"""A folder's state as a mapping from paths to nodes: how to read it, compare it and change it."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal, NamedTuple

from runner.sandbox.folder import is_folder, is_link
from runner.sandbox.paths import Area, Found, Place, Unreachable, ancestors, is_unsearchable, quoted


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


Tree = dict[str, Node]
DescribeFile = Callable[[Found], Node]
WriteContent = Callable[[str, Node, BinaryIO], None]
SKIPPED = Node("skipped")


def stamp(info: os.stat_result) -> str:
    """What changes whenever a file does. Unlike the mtime, the ctime cannot be set back."""
    return f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}:{info.st_ino}"


def survey(area: Area, describe_file: DescribeFile, path: str = ".") -> Tree:
    """The nodes at and below a path."""
    tree = {}
    for found in _at_and_below(area, path):
        try:
            is_file = stat.S_ISREG(found.info.st_mode)
            tree[found.path] = describe_file(found) if is_file else describe_other(found)
        except FileNotFoundError:
            continue
        except PermissionError:
            tree[found.path] = SKIPPED
    return tree


def _at_and_below(area: Area, path: str) -> Iterator[Found]:
    if path == ".":
        yield from area.walk()
        return
    with suppress(Unreachable, NotADirectoryError, PermissionError), _exactly(area, path) as place:
        if place.info:
            yield Found(path, place.folder, place.name, place.info)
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
        removes_folder = _is_folder(before) and not _is_folder(after)
        if not untouchable.isdisjoint([path, *ancestors(path)]) or (
            removes_folder and (path in holders or any(area.hidden_entries(path)))
        ):
            blocked.append(path)
        elif after and not _is_folder(after) and area.leads_to_protected(path):
            untouchable.add(path)
            blocked.append(path)
        else:
            allowed.append(change)
    return allowed, blocked


def apply(area: Area, changes: Sequence[Change], write: WriteContent, *, durable: bool) -> None:
    """Make changes, which are sorted by path, without following any link."""
    modes = _unlock_folders(area, changes)
    try:
        for path, before, after in reversed(changes):
            if before and not (after and after.kind == before.kind != "link"):
                modes.pop(path, None)
                with _exactly(area, path) as place:
                    if place.info:
                        place.folder.remove(place.name)
        for path, _, after in changes:
            if after:
                with _exactly(area, path) as place:
                    _create(place, after, write, durable)
                if after.kind == "folder":
                    modes[path] = after.mode
    finally:
        # Last, and innermost first, since a folder's mode may forbid the changes within it.
        for path in sorted(modes, reverse=True):
            with (
                suppress(PermissionError),
                _exactly(area, path) as place,
                place.folder.child(place.name) as folder,
            ):
                folder.set_mode(modes[path])


def _create(place: Place, node: Node, write: WriteContent, durable: bool) -> None:
    place.make_folders()
    if node.kind == "folder":
        place.folder.make_folder(place.name)
    elif node.kind == "link":
        place.folder.make_link(place.name, node.target)
    else:
        with place.folder.replacing(place.name, node.mode & 0o777, durable=durable) as file:
            write(place.path, node, file)


def _unlock_folders(area: Area, changes: Sequence[Change]) -> dict[str, int]:
    """Make read-only folders above the changes writable, and return the modes that they had."""
    modes = {}
    for path in sorted({folder for change in changes for folder in ancestors(change.path)}):
        with suppress(Unreachable, NotADirectoryError), _exactly(area, path) as place:
            if place.info and is_folder(place.info) and not place.info.st_mode & stat.S_IWUSR:
                modes[path] = stat.S_IMODE(place.info.st_mode)
                place.folder.unlock(place.name)
    return modes


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.kind == "folder"


@contextmanager
def _exactly(area: Area, path: str) -> Iterator[Place]:
    with area.locate(path, follow=False) as place:
        if place.path != path:
            raise Unreachable(f"{quoted(path)} passes through a link. Remove that link first.")
        yield place

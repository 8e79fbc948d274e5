"""A scratch copy of a workspace, without its protected paths, and the way back from it.

What would be slow to copy is lent instead: the command reads the original and cannot change it.
"""

import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from runner.atomic import copy_into
from runner.errors import ToolError
from runner.files import tree as trees
from runner.files.carry import Carried, NewTree, Target, carry
from runner.files.folder import is_folder, is_link
from runner.files.ignoring import IgnoreRules
from runner.files.inputs import landing_name, walk_input
from runner.files.paths import Area, Found, ancestors, file_size, quoted
from runner.files.tree import Change, Node, Tree, is_dir

MAX_BYTES = 2 * 1024**3
MAX_ENTRIES = 100_000
BULKY_ENTRIES = 1000
BULKY_BYTES = 16 * 1024**2
# A program gets true copies of this much, smallest files first, and stand-ins for the rest.
PROGRAM_BYTES = 64 * 1024**2
_MAX_LENT = 200
_ORIGINALS = Path("/.originals")


class TooLarge(ToolError):
    """The workspace cannot be copied."""


def bulky_paths(area: Area, is_read_only: Callable[[str], bool]) -> dict[str, bool]:
    """What is worth lending, and for each path whether it must never be copied.

    A virtual environment works only at its own path, and what is read-only needs no copy.
    """
    rules = IgnoreRules(area)

    def search(folder: str) -> Iterator[tuple[str, bool]]:
        for path, _, name, info in area.walk(folder, recursive=False):
            if file_size(info) > BULKY_BYTES and is_read_only(path):
                yield path, True
            elif is_folder(info):
                with suppress(OSError, ToolError):
                    if (area.root / path / "pyvenv.cfg").is_file():
                        yield path, True
                    elif name != "node_modules" and not rules.ignores(path, is_folder=True):
                        yield from search(path)
                    elif any(islice(area.walk(path), BULKY_ENTRIES, None)):
                        yield path, False

    return {} if os.name == "nt" else dict(islice(search("."), _MAX_LENT))


class Copy:
    """A copy of `source` in `folder`.

    Args:
        mounts: The sandbox shows the copy at the original's path, and can mount what is lent.
        lend: Paths that stay where they are. They are mounted in the copy, or else linked.
        stand_ins: Large files become links to their originals, which can be moved and deleted.
        leave_out: A name that is not copied, at any depth.
    """

    def __init__(
        self,
        source: Area,
        folder: Path,
        *,
        mounts: bool,
        lend: Collection[str] = (),
        stand_ins: bool = False,
        leave_out: str = "",
    ) -> None:
        root = source.root
        self.source = source
        self.original = source.without(lend)
        """The source without what is lent."""
        self.found = self._survey_original(leave_out)
        sizes = {path: node.size for path, node in self.found.items() if node.kind == "file"}
        linked = _largest(sizes) if stand_ins and os.name != "nt" else set()
        if sum(size for path, size in sizes.items() if path not in linked) > MAX_BYTES:
            raise _too_large()
        folder.mkdir()
        self.area = Area(folder)
        self.seen_as = root if mounts else folder
        self.originals = _ORIGINALS if mounts else root
        self.stand_ins = {str(self.originals / path): path for path in linked}
        """The paths of large files, by the targets of the links that stand in for them."""
        self.lent = [(root / path, root / path) for path in lend]
        """Each original that the sandbox must show, and where."""
        if not mounts:
            self.lent += [(root / path, root / path) for path in linked]
        elif linked:
            self.lent.append((root, _ORIGINALS))
        self._fill(linked, lend, mounts)

    def _survey_original(self, leave_out: str) -> Tree:
        if any(islice(self.original.walk(), MAX_ENTRIES, None)):
            raise _too_large()
        tree = trees.survey(self.original, _describe)
        return {path: node for path, node in tree.items() if leave_out not in path.split("/")}

    def _fill(self, linked: Collection[str], lend: Collection[str], mounts: bool) -> None:
        root, folder = self.source.root, self.area.root
        for path, parent, name, _ in self.original.walk():
            node, place = self.found.get(path), folder / path
            with suppress(FileNotFoundError):  # The user has just removed it.
                if node and node.kind == "folder":
                    place.mkdir()
                elif node and node.kind == "link":
                    place.symlink_to(rebased(node.target, root, self.seen_as))
                elif path in linked:
                    place.symlink_to(self.originals / path)
                elif node and node.kind == "file":
                    with parent.read(name) as content, place.open("xb") as file:
                        copy_into(content, file)
                    place.chmod(node.mode)
        for path in lend:
            if not mounts:
                (folder / path).symlink_to(root / path)
            elif (root / path).is_dir():
                (folder / path).mkdir()
            else:
                (folder / path).touch()
        python = Path(sys.prefix).resolve()
        if not mounts and root in python.parents and os.name != "nt":
            # The runner's own environment is protected, but may be the project's as well.
            with suppress(OSError):
                (folder / python.relative_to(root)).symlink_to(python)
        for path, node in reversed(self.found.items()):
            if node.kind == "folder":
                with suppress(FileNotFoundError):
                    shutil.copystat(root / path, folder / path)

    def is_mount_point(self, path: str) -> bool:
        place = self.source.root / path
        return self.seen_as == self.source.root and (place, place) in self.lent

    def weigh(self, found: Found) -> int:
        """An entry's size, with a stand-in counted as the file that it stands for."""
        if self.stand_ins and is_link(found.info):
            with suppress(OSError, KeyError):
                return self.found[self.stand_ins[found.folder.link_target(found.name)]].size
        return file_size(found.info)

    def lay_over(
        self, files: Mapping[str, str], inputs: Sequence[Path], withheld: Collection[Path]
    ) -> None:
        """Add inputs under their own names, then files, in place of whatever is in their way."""
        for source in inputs:
            source.stat()  # Without an input that has gone, the model's own version would be used.
            for name, path in walk_input(source, landing_name(source), withheld):
                if path.is_dir():
                    self._clear(name, keep_folder=True)
                else:
                    with path.open("rb") as content:
                        self._put(name, content, path.stat().st_mode & 0o777)
        for name, text in files.items():
            self._put(Path(name).as_posix(), io.BytesIO(text.encode()), 0o644)

    def _put(self, path: str, content: BinaryIO, mode: int) -> None:
        for folder in ancestors(path):
            self._clear(folder, keep_folder=True)
        self._clear(path, keep_folder=False)
        with (
            self.area.locate(path, follow=False) as place,
            place.folder.replacing(place.name, mode, durable=False) as file,
        ):
            shutil.copyfileobj(content, file)

    def _clear(self, path: str, *, keep_folder: bool) -> None:
        with self.area.locate(path, follow=False) as place:
            if place.info and not (keep_folder and is_folder(place.info)):
                if place.path == ".":
                    raise ToolError(f"{quoted(path)} is not a file name.")
                place.folder.remove_tree(place.name)
            if keep_folder:
                place.folder.make_folder(place.name)
                place.folder.unlock(place.name)


class Merge:
    """Brings a copy's changes back. Make it before the command, `compare`, then perhaps `apply`."""

    def __init__(self, copy: Copy, is_read_only: Callable[[str], bool]) -> None:
        self._copy, self._original, self._is_read_only = copy, copy.original, is_read_only
        self._start = trees.survey(copy.area, _describe)
        self._changes: list[Change] = []
        self.protected: list[str] = []
        """Changes that are refused, for what is protected, lent or unreadable."""
        self.read_only: list[str] = []

    def compare(self) -> None:
        """Find what was done to the copy, and what of that must be refused.

        A file whose content is an original's gets that original's node, which makes it a move.
        """
        copy, changes = self._copy, []
        by_inode = {_inode(node): path for path, node in self._start.items() if node.digest}
        for path, _, after in trees.differences(self._start, trees.survey(copy.area, _describe)):
            if after and (source := copy.stand_ins.get(after.target)):
                after = copy.found[source]
            elif after and after.kind == "file":
                source = by_inode.get(_inode(after), path)
                if source != path and copy.is_mount_point(source):
                    continue  # It went along with its folder, but the file itself stays.
                if self._is_copy_of(source, path, after):
                    after = copy.found[source]._replace(mode=after.mode)
            elif after and after.kind == "link":
                after = after._replace(target=rebased(after.target, copy.seen_as, copy.source.root))
            before = copy.found.get(path) if path in self._start else None
            if after != (before := before or self._start.get(path)):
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
            self._original.read(source) as first,
            self._copy.area.read(path) as second,
        ):
            while (block := first.read(1 << 20)) == second.read(1 << 20):
                if not block:
                    return True
        return False

    def apply(
        self,
        discarding: Callable[[str, Path | None], None] = lambda *_: None,
        cancelled: threading.Event | None = None,
    ) -> Carried:
        """`discarding` hears of each file whose content will go, and of what takes its place."""
        copy = self._copy
        base = {path: before for path, before, _ in self._changes if before}
        tree = {path: after for path, _, after in self._changes if after}

        def write(path: str, file: BinaryIO) -> None:
            place = copy.area.root / path
            original = copy.stand_ins.get(str(place.readlink())) if place.is_symlink() else None
            with self._original.read(original) if original else copy.area.read(path) as content:
                copy_into(content, file)

        def announce(carried: Carried) -> None:
            staying = {node.digest for node in tree.values()}
            for path, before, after in carried.changes:
                if before and before.digest and before.digest not in staying:
                    discarding(path, copy.area.root / path if after and after.digest else None)

        new, target = NewTree(tree, write), Target(self._original, _describe)
        return carry(base, new, target, "beside", first=announce, cancelled=cancelled)


def _sparing(changes: list[Change], spared: set[str]) -> list[Change]:
    """Without the changes to some paths, or any that would take a folder from above them."""
    holders = {folder for path in spared for folder in ancestors(path)}
    spared = spared | {c.path for c in changes if c.path in holders and not is_dir(c.after)}
    unmade = {c.path for c in changes if c.path in spared and not is_dir(c.before)}
    return [c for c in changes if c.path not in spared and unmade.isdisjoint(ancestors(c.path))]


def _inode(node: Node) -> str:
    return node.digest.rpartition(":")[2]


def _describe(found: Found) -> Node:
    found.folder.read(found.name).close()  # Raises if it is unreadable.
    return trees.by_stamp(found)


def rebased(path: str, old: Path, new: Path) -> str:
    """An absolute path into one folder, as the same path into another."""
    return str(new / Path(path).relative_to(old)) if Path(path).is_relative_to(old) else path


def _largest(sizes: Mapping[str, int]) -> set[str]:
    total, largest = 0, set()
    for path in sorted(sizes, key=sizes.__getitem__):
        total += sizes[path]
        if total > PROGRAM_BYTES:
            largest.add(path)
    return largest


def _too_large() -> TooLarge:
    return TooLarge(
        "This has to run on a copy of the workspace, which is too large for that "
        f"(over {MAX_BYTES // 1024**2:,} MB or {MAX_ENTRIES:,} entries). "
        "Use the file tools, or ask the user for a smaller folder."
    )

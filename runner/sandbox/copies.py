"""A scratch copy of a workspace, without its protected paths.

What would be slow to copy is lent instead: the command reads the original and cannot change it.
"""

import io
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from runner.atomic import copy_into
from runner.errors import ToolError
from runner.sandbox import tree as trees
from runner.sandbox.folder import is_folder, is_link
from runner.sandbox.ignoring import IgnoreRules
from runner.sandbox.inputs import landing_name, walk_input
from runner.sandbox.paths import Area, Found, ancestors, file_size, quoted
from runner.sandbox.tree import Node, Tree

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
        self.original = Area(
            root, [*source.protected_anywhere, *(root / path for path in lend)], source.own_folder
        )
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
        tree = trees.survey(self.original, describe)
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


def describe(found: Found) -> Node:
    """A file's stamp takes the place of its digest, which saves reading it."""
    found.folder.read(found.name).close()  # Raises if it is unreadable.
    info = found.info
    return Node("file", info.st_mode & 0o777, trees.stamp(info), size=info.st_size)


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

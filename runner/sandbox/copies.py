"""A scratch copy of a workspace, without its protected paths, whose changes can be brought back."""

import io
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from runner.errors import ToolError
from runner.sandbox import tree as trees
from runner.sandbox.area import Area, Found, ancestors, file_size, quoted
from runner.sandbox.folder import is_folder
from runner.sandbox.inputs import landing_name, walk_input
from runner.sandbox.tree import Change, Node

MAX_BYTES = 2 * 1024**3
MAX_ENTRIES = 100_000


class Copy:
    def __init__(self, original: Area, folder: Path, *, leave_out: str = "") -> None:
        if not can_copy(original):
            raise ToolError(
                "This command has to run on a copy of the workspace, which is too large for that "
                f"(over {MAX_BYTES // 1024**2:,} MB or {MAX_ENTRIES:,} entries). "
                "Use the file tools, or ask the user for a smaller folder."
            )
        folder.mkdir()
        self._original, self.area = original, Area(folder)
        additions = [
            Change(path, None, node)
            for path, node in sorted(trees.survey(original, _describe).items())
            if node.is_kept and leave_out not in path.split("/")
        ]
        trees.apply(self.area, additions, partial(_copy_file, original), durable=False)
        self._start = trees.survey(self.area, _describe)

    def bring_back(self) -> list[str]:
        """Repeat the copy's changes in the original, and return the paths where that is refused."""
        changes = trees.differences(self._start, trees.survey(self.area, _describe))
        allowed, blocked = trees.split_off_blocked(self._original, changes)
        trees.apply(self._original, allowed, partial(_copy_file, self.area), durable=True)
        hidden = {change.path for change in changes if self._original.hides(change.path)}
        return sorted([*blocked, *(path for path in hidden if hidden.isdisjoint(ancestors(path)))])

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


def can_copy(area: Area) -> bool:
    totals = accumulate(file_size(found.info) for found in area.walk())
    return all(size <= MAX_BYTES and count < MAX_ENTRIES for count, size in enumerate(totals))


def _describe(found: Found) -> Node:
    """A file's stamp stands in for its digest, which saves reading it."""
    found.folder.read(found.name).close()  # Raises if it is unreadable.
    return Node("file", found.info.st_mode & 0o777, trees.stamp(found.info))


def _copy_file(source: Area, path: str, _: Node, file: BinaryIO) -> None:
    with source.locate(path, follow=False) as place, place.folder.read(place.name) as content:
        shutil.copyfileobj(content, file)
        file.flush()
        if os.utime in os.supports_fd:  # Build tools go by these times.
            info = os.fstat(content.fileno())
            os.utime(file.fileno(), ns=(info.st_atime_ns, info.st_mtime_ns))

"""What a project's `.gitignore` files leave out, and a walk that does not enter it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from runner.errors import ToolError
from runner.files.confined import ConfinedFiles, Entry
from runner.files.paths import Area, ancestors

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_FILE_BYTES = 256 * 1024
# A pattern becomes a regex, whose time can grow exponentially with its stars.
_MAX_STARS = 8
# pathspec lets a pattern match all that lies below its match, so `!docs` would bring back
# `docs/a.log`. Git judges each entry alone, and so does a pattern and path that end in this.
_END = "\0"


class IgnoreRules:
    """The rules of a folder's `.gitignore` files and `.git/info/exclude`, each read when needed."""

    def __init__(self, area: Area) -> None:
        self._area = Area(area.root)  # Unprotected, to reach the file in `.git`.
        self._specs: dict[tuple[str, bool], GitIgnoreSpec | None] = {}

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        """Whether an entry is ignored, given that no folder above it is."""
        for prefix in reversed(["", *(f"{folder}/" for folder in ancestors(path))]):
            if spec := self._spec(prefix, is_folder):
                verdict = spec.check_file(path.removeprefix(prefix) + _END).include
                if verdict is not None:
                    return verdict
        return False

    def _spec(self, prefix: str, for_folders: bool) -> "GitIgnoreSpec | None":
        if (prefix, for_folders) not in self._specs:
            lines = [] if prefix else self._lines(".git/info/exclude")
            lines += self._lines(f"{prefix}.gitignore")
            self._specs[prefix, for_folders] = _compile(lines, for_folders) if lines else None
        return self._specs[prefix, for_folders]

    def _lines(self, path: str) -> list[str]:
        with suppress(OSError, ToolError), self._area.read(path) as file:
            content = file.read(_MAX_FILE_BYTES).removeprefix(b"\xef\xbb\xbf")
            return [os.fsdecode(line) for line in content.splitlines()]
        return []


def _compile(lines: list[str], for_folders: bool) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        line = re.sub(r"(?<![\\ ]) +$", "", line)
        if line.count("*") > _MAX_STARS or (line.endswith("/") and not for_folders):
            continue
        line = line.removesuffix("/")
        if line.endswith("/**"):
            line += "/*"
        with suppress(ValueError, re.error):  # Git passes over a malformed line too.
            patterns += GitIgnoreSpec.from_lines([line + _END], backend="simple").patterns
    return GitIgnoreSpec(patterns, backend="simple")


def visible_entries(
    workspace: ConfinedFiles,
    path: str = ".",
    recursive: bool = True,
    *,
    on_ignored: Callable[[Entry], object] = lambda _: None,
) -> Iterator[Entry]:
    """`Workspace.entries` without what is ignored. An ignored `path` is listed in full."""
    entries, start = workspace.entries(path), workspace.stat(path)
    rules = IgnoreRules(workspace.area)
    above = [*ancestors(start.path), start.path] if start and start.path != "." else []
    shows_all = any(rules.ignores(folder, is_folder=True) for folder in above)

    def walk(entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            is_folder = entry.kind == "folder"
            is_named = shows_all or entry.path in above
            if not is_named and rules.ignores(entry.path, is_folder=is_folder):
                on_ignored(entry)
                continue
            yield entry
            if recursive and is_folder:
                with suppress(ToolError):  # An unreadable folder must not end the whole walk.
                    yield from walk(workspace.entries(entry.path))

    return walk(entries)

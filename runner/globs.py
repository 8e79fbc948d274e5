"""Workspace paths and globs as a goal writes them, and which files they stand for."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


def is_glob(path: str) -> bool:
    return any(character in path for character in "*?[")


def covers(pattern: str, path: str) -> bool:
    """Whether a workspace path is, or lies in, what a name or glob stands for.

    This is how `outputs`, `read_only`, `unchanged` and `absent` are read. `**` spans any number
    of folders.
    """
    if pattern in (".", path) or path.startswith(f"{pattern}/"):
        return True
    return is_glob(pattern) and _starts_with(path.split("/"), pattern.split("/"))


def _starts_with(names: Sequence[str], globs: Sequence[str]) -> bool:
    reached = {0}  # how many names the globs so far can have used up
    for part in globs:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return True


def is_absolute(path: str) -> bool:
    """On any system, since goal files travel."""
    return bool(re.match(r"[/\\]|~(/|\\|$)|[A-Za-z]:[/\\]", path))


def inside_workspace(path: str) -> str:
    """The path in its shortest form. Raises `ValueError` if it leads outside."""
    short = posixpath.normpath(path.replace("\\", "/"))
    if is_absolute(path) or short.split("/")[0] == "..":
        raise ValueError('leaves the workspace. Use a relative path with no "..".')
    return short

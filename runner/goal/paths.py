"""Paths and globs as a goal file writes them."""

import posixpath
import re

from runner.globs import covers

__all__ = ["covers", "inside_workspace", "is_absolute"]


def is_absolute(path: str) -> bool:
    """On any system, since goal files travel."""
    return bool(re.match(r"[/\\]|~(/|\\|$)|[A-Za-z]:[/\\]", path))


def inside_workspace(path: str) -> str:
    """The path in its shortest form. Raises `ValueError` if it leads outside."""
    short = posixpath.normpath(path.replace("\\", "/"))
    if is_absolute(path) or short.split("/")[0] == "..":
        raise ValueError('leaves the workspace. Use a relative path with no "..".')
    return short

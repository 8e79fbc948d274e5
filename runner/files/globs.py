"""Workspace paths and globs, and which files they stand for.

`*`, `?` and `[a-z]` stay within one name, and `**` spans any number of folders. Names that look
alike are the same name, so letter case does not count: a guard must hold on every file system, and
nobody who asks for `*.csv` means to leave out `MAY.CSV`. Only a check on names asks for `exact`.
"""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def look(name: str, *, any_case: bool = True) -> str:
    """One spelling for names that a reader cannot tell apart, and many file systems do not."""
    if not name.isascii():
        name = _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", name))
    return name.casefold() if any_case else name


def is_glob(path: str) -> bool:
    return any(character in path for character in "*?[")


def covers(pattern: str, path: str, *, exact: bool = False) -> bool:
    """Whether a path is, or lies in, what a name or glob stands for."""
    pattern, path = (look(one, any_case=not exact) for one in (pattern, path))
    if pattern in (".", path) or path.startswith(f"{pattern}/"):
        return True
    return is_glob(pattern) and _matcher(f"{pattern}/**")(f"{path}/")


def matches(pattern: str, path: str, *, exact: bool = False) -> bool:
    """Whether a name or glob stands for this very path, and not just for a folder above it."""
    pattern, path = (look(one, any_case=not exact) for one in (pattern, path))
    return pattern == path or (is_glob(pattern) and _matcher(pattern)(path))


def matching(pattern: str, paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if matches(pattern, path))


def expand(folder: Path, pattern: str) -> list[str]:
    """What a glob finds on disk, from `folder` unless it is absolute.

    As in a shell, a hidden name must be asked for by its dot. `**` does not follow links, which
    may loop or lead outside, and at the end it gives a folder's entries, which hold all the rest.
    """
    from wcmatch import glob

    # The folders before the first wildcard are opened by name: some cannot be listed.
    head = re.split(r"[*?[]", pattern)[0]
    head = head[: head.rfind("/") + 1]
    rest = re.sub(r"\*\*$", "*", pattern.removeprefix(head))
    flags = glob.GLOBSTAR | glob.IGNORECASE | glob.NOUNIQUE
    found = glob.glob(_spelled(rest), root_dir=os.fspath(folder / head), flags=flags)
    return sorted({head + path for path in found})


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    return glob.compile(
        _spelled(pattern), flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
    ).match


def _spelled(pattern: str) -> str:
    """`**.csv` is short for `**/*.csv`, and a backslash escapes nothing."""
    return re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", pattern).replace("\\", "\\\\")


def user_path(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """A path as a person writes it: from `folder`, unless it is absolute or starts with `~`."""
    return folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)


def is_absolute(path: str) -> bool:
    """On any system, since goal files travel."""
    return bool(re.match(r"[/\\]|~(/|\\|$)|[A-Za-z]:[/\\]", path))


def inside_workspace(path: str) -> str:
    """The path in its shortest form. Raises `ValueError` if it leads outside."""
    short = posixpath.normpath(path.replace("\\", "/"))
    if is_absolute(path) or short.split("/")[0] == "..":
        raise ValueError('leaves the workspace. Use a relative path with no "..".')
    return short

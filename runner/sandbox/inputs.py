"""Finds the files that an entry of `inputs` stands for."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

_PRIVATE = re.compile(r"\.git|\.env(\.(?!example$|sample$|template$).*)?")


def find_input(folder: Path, pattern: str) -> list[Path]:
    """What a name or glob matches, links not yet followed. A real name wins over a glob."""
    for spelling in dict.fromkeys((pattern, pattern.replace("\\", "/"))):
        name = os.path.expanduser(spelling)  # noqa: PTH111 (pathlib's raises for an unknown user)
        names = [name] if os.path.lexists(folder / name) else _expand(folder, name)
        if found := [folder / name for name in names if os.path.exists(folder / name)]:  # noqa: PTH110
            return found
    return []


def _expand(folder: Path, pattern: str) -> list[str]:
    """Like a shell's glob, but `**` does not follow links, which may loop or lead outside."""
    parts = pattern.split("/")
    if "**" not in parts:
        return sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207 (may be absolute)
    at = parts.index("**")
    head, tail = "/".join(parts[:at]) or ".", "/".join(parts[at + 1 :]) or "*"
    found: list[str] = []
    for base in _expand(folder, head):
        for parent, children, _ in os.walk(folder / base):
            children[:] = sorted(name for name in children if name[0] != "." and tail != "*")
            found += (f"{parent}/{name}" for name in _expand(Path(parent), tail))
    return found


def neighbours(folder: Path, name: str) -> list[str]:
    """What lies beside a missing path, spelled as that path is, to suggest in its place."""
    parent = Path(name).parent
    try:
        return [str(parent / child.name) for child in islice((folder / parent).iterdir(), 2000)]
    except (OSError, ValueError):
        return []


def landing_name(path: Path) -> str:
    """An input lands under its own name; `.` and `..` have none, so their content lands loose."""
    return "" if path.name == ".." else path.name


def is_withheld(path: Path, withheld: Collection[Path]) -> bool:
    real = path.resolve()
    return (
        is_private(path.name) or is_private(real.name) or ".git" in real.parts or real in withheld
    )


def is_private(name: str) -> bool:
    """`.git`, `.env` and its kin, such as `.env.local`."""
    return bool(_PRIVATE.fullmatch(name))


def walk_input(path: Path, name: str, withheld: Collection[Path]) -> Iterator[tuple[str, Path]]:
    """Each folder and regular file of an input, by its workspace path.

    A link within a folder is followed only to a file in that same folder.
    """
    root = path.resolve()
    pending = [] if is_withheld(path, withheld) else [(name, root)]
    while pending:
        name, path = pending.pop()
        if path.is_file():
            yield name, path
        elif path.is_dir():
            if name:
                yield name, path
            for child in sorted(path.iterdir(), reverse=True):
                if _may_copy(child, root, withheld):
                    pending.append((f"{name}/{child.name}".lstrip("/"), child))


def _may_copy(path: Path, root: Path, withheld: Collection[Path]) -> bool:
    if not path.is_symlink():
        return not is_private(path.name) and path not in withheld
    real = Path(os.path.realpath(path))
    if is_private(path.name) or not real.is_relative_to(root) or not path.is_file():
        return False
    way = (step for step in (real, *real.parents) if root in step.parents)
    return not any(is_private(step.name) or step in withheld for step in way)

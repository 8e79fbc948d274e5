"""Finds the files that an entry of `inputs` stands for."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from runner.files.globs import expand, user_path

_PRIVATE = re.compile(r"(?is)\.git|\.env(\.(?!example$|sample$|template$).*)?")


def find_input(folder: Path, pattern: str) -> list[Path]:
    """What a name or glob matches, links not yet followed. A real name wins over a glob."""
    for spelling in dict.fromkeys((pattern, pattern.replace("\\", "/"))):
        name = os.path.expanduser(spelling)  # noqa: PTH111 (pathlib's raises for an unknown user)
        names = [name] if os.path.lexists(folder / name) else expand(folder, name)
        if found := [folder / name for name in names if os.path.exists(folder / name)]:  # noqa: PTH110
            return found
    return []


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


def journals_of(path: Path) -> list[Path]:
    """The files beside a SQLite database that hold changes which are not yet in it."""
    with suppress(OSError):
        for database in (path, path.resolve()) if path.is_file() else ():
            beside = (Path(f"{database}-{kind}") for kind in ("wal", "journal"))
            if found := [one for one in beside if one.is_file() and one.stat().st_size]:
                with path.open("rb") as file:
                    return found if file.read(13) == b"SQLite format" else []
    return []


def is_withheld(path: Path, withheld: Collection[Path]) -> bool:
    real = path.resolve()
    return path.name == ".git" or ".git" in real.parts or real in withheld


def is_private(name: str) -> bool:
    """`.git`, `.env` and its kin, such as `.env.local`."""
    return bool(_PRIVATE.fullmatch(name))


def walk_input(
    path: Path,
    name: str,
    withheld: Collection[Path],
    is_secret: Callable[[Path], bool] = lambda path: is_private(path.name),
) -> Iterator[tuple[str, Path]]:
    """Each folder and regular file of an input, by its workspace path.

    A link within a folder is followed only to a file in that same folder.
    """

    def is_closed(step: Path) -> bool:
        return step.name.lower() == ".git" or step in withheld or is_secret(step)

    root = path.resolve()
    is_left_out = is_withheld(path, withheld) or is_secret(path) or is_secret(root)
    pending = [] if is_left_out else [(name, root)]
    while pending:
        name, path = pending.pop()
        if path.is_file():
            yield name, path
        elif path.is_dir():
            if name:
                yield name, path
            for child in sorted(path.iterdir(), reverse=True):
                if (way := _way_to(child, root)) and not any(map(is_closed, way)):
                    pending.append((f"{name}/{child.name}".lstrip("/"), child))


def _way_to(path: Path, root: Path) -> list[Path]:
    """All that must be open for an entry to be copied. Nothing, for a link that is not followed."""
    if not path.is_symlink():
        return [path]
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root) or not path.is_file():
        return []
    return [path, *(step for step in (real, *real.parents) if root in step.parents)]


def named_inputs(folder: Path, patterns: Collection[str]) -> set[Path]:
    """The files that are inputs by their own name, not by a glob or a folder, and their targets."""
    paths = (user_path(pattern, folder) for pattern in patterns)
    return {spelling for p in paths if os.path.isfile(p) for spelling in (p, p.resolve())}  # noqa: PTH113

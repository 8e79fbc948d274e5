"""File errors put in words that tell a model its next move and show no path of the host."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import islice

from runner.errors import ToolError
from runner.sandbox.area import Area, Place, quoted

_SEARCHED_ENTRIES = 2000
_SHOWN_ENTRIES = 8
_ADVICE = {
    errno.EACCES: "permission is denied. Use another path.",
    errno.EPERM: "permission is denied. Use another path.",
    errno.ENAMETOOLONG: "the name is too long. Use a shorter one.",
    errno.ENOSPC: "the disk is full. Say so, and stop.",
    errno.ENOTEMPTY: "the folder is not empty. Delete what is in it first.",
}


@contextmanager
def explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except NotADirectoryError:
        reason = "part of that path is a file, not a folder. Use another path."
        raise ToolError(f"Cannot {verb} {quoted(path)}: {reason}") from None
    except OSError as error:
        fallback = f"{(error.strerror or 'it failed').lower()}. Check the path and try again."
        reason = _ADVICE.get(error.errno or 0, fallback)
        raise ToolError(f"Cannot {verb} {quoted(path)}: {reason}") from error


def missing(area: Area, place: Place) -> ToolError:
    hint = ""
    with suppress(OSError):
        parts = place.path.split("/")
        folder = "/".join(parts[: -1 - len(place.missing_folders)]) or "."
        neighbours = _paths(area, folder, recursive=False)
        candidates = dict.fromkeys(neighbours + _paths(area, ".", recursive=True))
        hint = _near_matches(place, list(candidates)) or _content(folder, neighbours)
    return ToolError(f"{quoted(place.path)} does not exist.{hint}")


def _paths(area: Area, folder: str, *, recursive: bool) -> list[str]:
    entries = islice(area.walk(folder, recursive=recursive), _SEARCHED_ENTRIES)
    return [found.path for found in entries]


def _near_matches(place: Place, paths: list[str]) -> str:
    near = [path for path in paths if path.rpartition("/")[2].casefold() == place.name.casefold()]
    near = near[:3] or get_close_matches(place.path, paths, n=2, cutoff=0.75)
    return f" Did you mean {' or '.join(map(quoted, near))}?" if near else ""


def _content(folder: str, paths: list[str]) -> str:
    where = "The workspace" if folder == "." else quoted(folder)
    if not paths:
        return f" {where} is empty."
    more = " and more" if len(paths) > _SHOWN_ENTRIES else ""
    return f" {where} holds {', '.join(map(quoted, paths[:_SHOWN_ENTRIES]))}{more}."

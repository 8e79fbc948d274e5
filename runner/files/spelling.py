"""Reads a path as a model typed it, and finds the spelling that it has in the workspace."""

import json
import os
import re
from contextlib import suppress

from runner.errors import ToolError
from runner.files.folder import MAX_DEPTH
from runner.files.names import as_on_disk, canonical, look
from runner.files.paths import Area, Unreachable, quoted

_MAX_PATH_CHARS = 4096
_PLAIN = re.compile(r"[!-$&-~]*")  # No other name looks like one of these.
_DRIVE = re.compile(r"[A-Za-z]:/")


def spelling_in(area: Area, path: str) -> str:
    """Refuse what cannot be a path, and read a backslash as a slash unless a name has one."""
    if len(path) > _MAX_PATH_CHARS:
        raise ToolError(f"The path {quoted(path)} is too long. Use a shorter one.")
    try:
        if "\0" in (path := canonical(path)):
            raise ValueError
    except ValueError:
        raise bad_name(path) from None
    if "\\" in path and _is_there(area, path):
        return path
    path = path.replace("\\", "/")
    if path.startswith("~/") or (_DRIVE.match(path) and os.name != "nt"):
        raise Unreachable(f"{quoted(path)} is outside the workspace. Use a relative path.")
    return _as_on_disk(area, path or ".")


def _as_on_disk(area: Area, path: str) -> str:
    """Read a name that is not there as the one that it stands for, if exactly one fits.

    That is a name with the byte that `%E9` spells, or one that looks the same.
    """
    if _PLAIN.fullmatch(path) or _is_there(area, path):
        return path
    names: list[str] = []
    for name in path.split("/"):
        above = "".join(f"{folder}/" for folder in names)
        if len(names) < MAX_DEPTH and not (_PLAIN.fullmatch(name) or _is_there(area, above + name)):
            name = _meant(area, above, name)
        names.append(name)
    return "/".join(names)


def _meant(area: Area, above: str, name: str) -> str:
    if (raw := as_on_disk(name)) != name and _is_there(area, above + raw):
        return raw
    alike, wanted = [], look(name, any_case=False)
    with suppress(OSError, ToolError), area.locate(above or ".") as place:
        if place.info:
            with place.folder.child(place.name) as folder:
                alike = [n for n in folder.names() if look(n, any_case=False) == wanted]
    if len(alike) > 1:
        spellings = " and ".join(json.dumps(above + other) for other in alike[:3])
        raise ToolError(f"{quoted(above + name)} looks like {spellings}. Copy one exactly.")
    return alike[0] if alike else name


def _is_there(area: Area, path: str) -> bool:
    with suppress(OSError, ToolError), area.locate(path, follow=False) as place:
        return place.info is not None
    return False


def bad_name(path: str) -> ToolError:
    return ToolError(f"{quoted(path)} holds a character that a name cannot have. Remove it.")

"""Resolving and walking paths without ever leaving one folder or touching what is protected."""

import copy
import errno
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from runner.errors import SetupError, ToolError
from runner.files.folder import MAX_DEPTH, TEMPORARY, Folder, is_folder, is_link
from runner.files.globs import look
from runner.files.inputs import is_private
from runner.wording import one_line

_MAX_LINKS = 40
_MAX_PATH_CHARS = 4096
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_SPELT_BYTE = re.compile("%([89A-F][0-9A-F])")
_PLAIN = re.compile(r"[!-$&-~]*")  # No other name looks like one of these.
_DRIVE = re.compile(r"[A-Za-z]:/")
_WINDOWS_ALIAS = re.compile(r".*(:.*|[. ]|~\d.*)|(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)

_SEARCHED_ENTRIES = 2000
_SHOWN_ENTRIES = 8
_ADVICE = {
    errno.EACCES: "permission is denied. Use another path.",
    errno.EPERM: "permission is denied. Use another path.",
    errno.ENAMETOOLONG: "the name is too long. Use a shorter one.",
    errno.ENOSPC: "the disk is full. Say so, and stop.",
    errno.ENOTEMPTY: "the folder is not empty. Delete what is in it first.",
}


class Unreachable(ToolError):
    """The path leads outside, or round in a circle."""


class Protected(ToolError):
    """The path is one that the model must not see."""


class Found(NamedTuple):
    """An entry met on a walk. Its folder stays open until the walk moves on."""

    path: str
    folder: Folder
    name: str
    info: os.stat_result


@dataclass
class Place:
    """Where a path leads: `path` is free of links, and `info` is None if nothing is there."""

    path: str
    folder: Folder
    name: str
    info: os.stat_result | None
    missing_folders: list[str] = field(default_factory=list)

    def make_folders(self) -> None:
        while self.missing_folders:
            name = self.missing_folders.pop(0)
            self.folder.make_folder(name)
            self.folder.sync()
            parent, self.folder = self.folder, self.folder.child(name)
            parent.close()


def cache_folder() -> Path:
    """Where the runner keeps what it can fetch or build again."""
    from platformdirs import user_cache_path

    chosen = os.environ.get("RUNNER_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("goal-runner")


def spelt_out(text: str) -> str:
    """Text that can be encoded. A stray byte of a file's name is written as in a URL: `%E9`."""
    return _HALF_CHARACTER.sub(_spell, text)


def _spell(found: re.Match[str]) -> str:
    byte = ord(found[0]) - 0xDC00
    return f"%{byte:02X}" if 0x80 <= byte <= 0xFF else "\ufffd"


def _unspelt(name: str) -> str:
    """The name that `spelt_out` would have shown like this."""
    return canonical(_SPELT_BYTE.sub(lambda found: chr(0xDC00 + int(found[1], 16)), name))


def canonical(path: str) -> str:
    """One spelling for each run of bytes, or a protected name could be reached by another."""
    return os.fsdecode(os.fsencode(path))


def quoted(path: str) -> str:
    """A path as an error shows it: short, safe for a terminal, and fit to be copied into JSON."""
    short = spelt_out(path if len(path) <= 120 else f"{path[:80]}...{path[-30:]}")
    return '"' + "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in short) + '"'


def listed(paths: Iterable[str]) -> str:
    """Paths as a message names them: each once, on a line of a readable length."""
    return one_line(", ".join(dict.fromkeys(paths)), 500)


def ancestors(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


class Area:
    def __init__(
        self, root: Path, protected: Iterable[Path] = (), own_folder: bool = False
    ) -> None:
        self.root = root.resolve()
        self.own_folder = own_folder
        self.named: set[str] = set()
        """The files that the user named one by one. They are shown even if they hold a key."""
        self.credentials: list[str] = []
        """What was withheld for holding a key, to tell the user."""
        self.protected_anywhere: list[Path] = []
        self.protected = sorted(p for path in _own_code(self.root) for p in self._inside(path))
        self.protect(protected)

    def protect(self, paths: Iterable[Path]) -> None:
        more = [path.absolute() for path in paths]
        self.protected_anywhere = list(dict.fromkeys([*self.protected_anywhere, *more]))
        self.protected = sorted(
            {*self.protected, *(p for path in more for p in self._inside(path))}
        )
        # Case and the form of accents are ignored, as many file systems ignore them.
        self._protected = {look(path) for path in self.protected}
        self._guardians = {folder for path in self._protected for folder in ancestors(path)}

    def without(self, paths: Iterable[str]) -> "Area":
        """The same folder, with these paths protected too."""
        narrower = copy.copy(self)
        narrower.protect(self.root / path for path in paths)
        return narrower

    def is_named(self, path: str) -> bool:
        return path in self.named

    def _inside(self, path: Path) -> Iterator[str]:
        real = Path(os.path.realpath(path))
        if real == self.root:
            raise SetupError(
                f"{path} must stay out of the model's reach, so it cannot be the workspace. "
                "Choose another folder for one of the two."
            )
        for spelling in (real, Path(os.path.realpath(path.parent), path.name)):
            if self.root in spelling.parents and spelling.name != "..":
                yield spelling.relative_to(self.root).as_posix()

    def protects(self, path: str, name: str) -> bool:
        if self.own_folder and is_private(name) and not self.is_named(path):
            return True
        return look(path) in self._protected

    def hides(self, path: str) -> bool:
        """Whether a link-free path is protected or lies in a protected folder."""
        return any(self.protects(p, p.rpartition("/")[2]) for p in (*ancestors(path), path))

    def leads_to_protected(self, path: str) -> bool:
        """Whether a path that was protected by name lies below this one, existing or not."""
        return look(path) in self._guardians

    @contextmanager
    def locate(self, path: str, *, follow: bool = True) -> Iterator[Place]:
        """Resolve a path name by name. With `follow` off, a link at its end is the place itself."""
        folders = [Folder.open(self.root)]
        try:
            place = self._resolve(path, follow, folders)
            folders.pop()
        finally:
            for folder in folders:
                folder.close()
        try:
            yield place
        finally:
            place.folder.close()

    def read(self, path: str) -> BinaryIO:
        """Open a regular file, and not a link to one."""
        with self.locate(path, follow=False) as place:
            if place.info is None:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
            return place.folder.read(place.name)

    def _resolve(self, path: str, follow: bool, folders: list[Folder]) -> Place:
        # `folders` holds the root and then one open folder for each of `names` that is one.
        names: list[str] = []
        pending, links = self._steps(path, path), 0
        while pending:
            name = pending.pop()
            if name == "..":
                if not names:
                    raise _outside(path)
                names.pop()
                _close_beyond(folders, len(names))
                continue
            self._admit(names, name, path)
            info = folders[-1].info(name) if len(folders) > len(names) else None
            if info and is_link(info) and (follow or pending):
                if (links := links + 1) > _MAX_LINKS:
                    raise Unreachable(f"{quoted(path)} is a loop of links. Use another path.")
                target = folders[-1].link_target(name)
                pending += self._steps(target, path)
                if Path(target).anchor:
                    names.clear()
                    _close_beyond(folders, 0)
                continue
            names.append(name)
            if info and pending:
                if not is_folder(info):
                    raise NotADirectoryError
                folders.append(folders[-1].child(name))
        *parents, name = names or ["."]
        _close_beyond(folders, len(parents))
        missing = parents[len(folders) - 1 :]
        info = None if missing else folders[-1].info(name)
        return Place("/".join(names) or ".", folders[-1], name, info, missing)

    def _steps(self, text: str, asked: str) -> list[str]:
        """The names in a path, last first. An absolute path must start at the root."""
        path = Path(text)
        if path.anchor:
            if not path.is_relative_to(self.root):
                raise _outside(asked)
            path = path.relative_to(self.root)
        return list(reversed(path.parts))

    def _admit(self, parents: list[str], name: str, asked: str) -> None:
        if len(parents) >= MAX_DEPTH:
            raise ToolError(
                f"{quoted(asked)} is over {MAX_DEPTH} folders deep. Use a shorter path."
            )
        if os.name == "nt" and _WINDOWS_ALIAS.fullmatch(name):
            raise ToolError(f"{quoted(asked)} has a special meaning on Windows. Use another name.")
        if self.protects("/".join([*parents, name]), name) or TEMPORARY.fullmatch(name):
            raise Protected(f"{quoted(asked)} is protected and cannot be used. Leave it alone.")

    def walk(
        self, path: str = ".", *, recursive: bool = True, protected: bool = False
    ) -> Iterator[Found]:
        """What is in a folder, sorted, each folder before its content. Links are not followed.

        With `protected`, protected entries are reported too, though never entered.
        """
        with self.locate(path, follow=False) as place:
            if place.info and is_folder(place.info):
                prefix = "" if place.path == "." else place.path + "/"
                with place.folder.child(place.name) as folder:
                    yield from self._walk(folder, prefix, recursive, protected)

    def _walk(self, folder: Folder, prefix: str, deep: bool, protected: bool) -> Iterator[Found]:
        for name in folder.names():
            if name.startswith(".runner-") and TEMPORARY.fullmatch(name):
                folder.discard_if_abandoned(name)
                continue
            path = prefix + name
            hidden = self.protects(path, name)
            if (hidden and not protected) or not (info := folder.info(name)):
                continue
            yield Found(path, folder, name, info)
            if deep and not hidden and is_folder(info) and path.count("/") + 1 < MAX_DEPTH:
                # A folder that is unreadable, or has just gone, must not end the whole walk.
                with (
                    suppress(PermissionError, FileNotFoundError, NotADirectoryError),
                    folder.child(name) as inner,
                ):
                    yield from self._walk(inner, path + "/", deep, protected)

    def hidden_entries(self, path: str = ".") -> Iterator[Found]:
        """The protected entries below a folder, and the unsearchable folders that may hold some."""
        if self.own_folder or self.protected:
            for found in self.walk(path, protected=True):
                if self.protects(found.path, found.name) or is_unsearchable(found):
                    yield found

    def size(self, path: str = ".") -> int:
        """The bytes in the files below a folder."""
        return sum(file_size(found.info) for found in self.walk(path))


def spelling_in(area: Area, path: str) -> str:
    """The spelling on disk of a path that a model typed. A backslash is mostly a slash."""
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
    if (raw := _unspelt(name)) != name and _is_there(area, above + raw):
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


def _own_code(root: Path) -> Iterator[Path]:
    """The runner and its Python, where they lie in a folder: editing them would be a way out."""
    for home in _real_paths(Path(__file__).parents[1], sys.prefix, sys.base_prefix):
        if home == root:
            yield from (home / name for name in ("bin", "lib", "pyvenv.cfg"))
        elif root in home.parents:
            yield home


@cache
def _real_paths(*paths: Path | str) -> set[Path]:
    return {Path(path).resolve() for path in paths}


def is_unsearchable(found: Found) -> bool:
    """Whether this is a folder that a walk cannot enter, for its mode or its depth."""
    if not is_folder(found.info):
        return False
    try:
        with found.folder.child(found.name) as folder:
            folder.info(".")
    except OSError as error:
        return isinstance(error, PermissionError)
    return found.path.count("/") + 1 >= MAX_DEPTH


def file_size(info: os.stat_result | None) -> int:
    return info.st_size if info and stat.S_ISREG(info.st_mode) else 0


def _close_beyond(folders: list[Folder], depth: int) -> None:
    while len(folders) > depth + 1:
        folders.pop().close()


def _outside(path: str) -> Unreachable:
    return Unreachable(
        f"{quoted(path)} leads outside the workspace. Use a relative path that stays inside it."
    )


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

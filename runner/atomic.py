"""Write a file whole or not at all, and keep what it replaces."""

import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_READ = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
REPLACED = "replaced"


def temporary_name() -> str:
    """It holds the writer's process id, so that a killed writer's draft can be told apart."""
    return f".runner-{os.getpid()}-{os.urandom(8).hex()}.tmp"


@contextmanager
def replacing(
    path: str | Path, *, mode: int | None = None, durable: bool = True, dir_fd: int | None = None
) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended without an error.

    It gets the old file's owner, extended attributes and, unless one is given, mode. The old file
    is never written to, so neither is a hard link to it, and a link is replaced, not followed.
    """
    path = Path(path)
    draft, old = path.with_name(temporary_name()), None
    with suppress(FileNotFoundError):
        old = os.lstat(path, dir_fd=dir_fd)
    old = old if old and stat.S_ISREG(old.st_mode) else None
    mode = old.st_mode & 0o777 if old and mode is None else mode
    fd = os.open(draft, _CREATE, 0o666 if mode is None else 0o600, dir_fd=dir_fd)
    try:
        with os.fdopen(fd, "wb") as file:
            if old and os.name == "posix":
                with suppress(OSError):
                    source = os.open(path, _READ, dir_fd=dir_fd)
                    inherit(fd, source)
                    os.close(source)
            yield file
            file.flush()
            if mode is not None:
                with suppress(PermissionError):  # Some file systems have no modes.
                    os.chmod(fd if os.chmod in os.supports_fd else draft, mode)
            if durable:
                os.fsync(fd)
        os.replace(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise
    if durable:
        sync_folder(path.parent, dir_fd)


def write_json(path: Path, record: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(record).encode())


def inherit(fd: int, old_fd: int) -> None:
    """Give an open file the owner and extended attributes of another, as far as is allowed."""
    old = os.fstat(old_fd)
    for owner in (-1, old.st_uid):  # Who may not give a file away may still keep its group.
        with suppress(OSError, AttributeError):
            os.fchown(fd, owner, old.st_gid)
    set_attributes(fd, attributes(old_fd))


def sync_folder(path: str | Path, dir_fd: int | None = None) -> None:
    """Make a new name survive a power cut. Windows and some network file systems cannot."""
    with suppress(OSError):
        fd = os.open(path, os.O_RDONLY, dir_fd=dir_fd)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def attributes(fd: int) -> dict[str, bytes]:
    """An open file's extended attributes and access list; none where the system has no such calls.

    Those that grant rights to a program (`security.*`) are left out, like the setuid bit.
    """
    found = {}
    with suppress(OSError, AttributeError):
        for name in os.listxattr(fd):
            if name.startswith(("user.", "system.")):
                found[name] = os.getxattr(fd, name)
    return found


def set_attributes(fd: int, values: dict[str, bytes]) -> None:
    for name, value in values.items():
        with suppress(OSError, AttributeError):  # The file system may not take them.
            os.setxattr(fd, name, value)


def copy_into(source: BinaryIO, file: BinaryIO) -> None:
    """Copy one open file into another, with its times and extended attributes."""
    shutil.copyfileobj(source, file)
    file.flush()
    info = os.fstat(source.fileno())
    set_attributes(file.fileno(), attributes(source.fileno()))
    set_times(file, info.st_mtime_ns)


def set_times(file: BinaryIO, modified_ns: int) -> None:
    """Call it after the last write."""
    file.flush()
    with suppress(OSError, TypeError):  # Windows takes no descriptor here.
        os.utime(file.fileno(), ns=(time.time_ns(), modified_ns))


def keep_old(path: Path, folder: Path, *, name: str | None = None) -> Path | None:
    """Copy a file that is about to be replaced to below `folder`, and return the copy's path.

    Returns None if no file is there. An earlier copy is never overwritten. `name` may be a
    relative path, to tell files of the same name apart.
    """
    if not path.is_file():
        return None
    shelves = (folder / REPLACED / str(number) for number in count(1))
    kept = next(
        shelf / (name or path.name) for shelf in shelves if _is_free(shelf, name or path.name)
    )
    kept.parent.mkdir(parents=True, exist_ok=True)
    with path.open("rb") as old, replacing(kept, mode=path.stat().st_mode & 0o777) as file:
        copy_into(old, file)
    return kept


def _is_free(shelf: Path, name: str) -> bool:
    above = (shelf / folder for folder in Path(name).parents)
    return not os.path.lexists(shelf / name) and not any(map(Path.is_file, above))

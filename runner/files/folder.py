"""An open folder whose entries are reached by name, never through a link.

Holding the folder by descriptor means that nobody can redirect a call by swapping a link into its
path. Where the system has no such descriptors (Windows), plain paths are checked instead.
"""

import errno
import os
import re
import stat
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO, Self

from runner.atomic import copy_into, inherit, replacing, temporary_name

HAS_DESCRIPTORS = os.open in os.supports_dir_fd and os.scandir in os.supports_fd
TEMPORARY = re.compile(r"\.runner-(\d{1,9})-[0-9a-f]{16}\.tmp")
MAX_DEPTH = 100


def _flags(*names: str) -> int:
    return sum(getattr(os, name, 0) for name in names)


_FOLDER = _flags("O_RDONLY", "O_DIRECTORY")
_NO_LINK = _flags("O_NOFOLLOW")
# Opening a pipe without O_NONBLOCK waits for a writer.
_READ = _flags("O_RDONLY", "O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY")
_APPEND = _flags("O_WRONLY", "O_APPEND", "O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY")


def is_link(info: os.stat_result) -> bool:
    windows_junction = 0xA0000003
    return stat.S_ISLNK(info.st_mode) or getattr(info, "st_reparse_tag", 0) == windows_junction


def is_folder(info: os.stat_result) -> bool:
    return stat.S_ISDIR(info.st_mode) and not is_link(info)


class Folder:
    def __init__(self, path: str, fd: int | None) -> None:
        self._path = path
        self._fd = fd

    @classmethod
    def open(cls, path: os.PathLike[str]) -> Self:
        return cls(os.fspath(path), os.open(path, _FOLDER) if HAS_DESCRIPTORS else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)

    def child(self, name: str) -> "Folder":
        path = self._path + os.sep + name
        if self._fd is not None:
            return Folder(path, os.open(name, _FOLDER | _NO_LINK, dir_fd=self._fd))
        if not is_folder(os.lstat(path)):
            raise NotADirectoryError(errno.ENOTDIR, "Not a folder")
        return Folder(path, None)

    def info(self, name: str) -> os.stat_result | None:
        try:
            return os.lstat(self._at(name), dir_fd=self._fd)
        except FileNotFoundError:
            return None

    def names(self) -> list[str]:
        return sorted(os.listdir(self._path if self._fd is None else self._fd))  # noqa: PTH208

    def link_target(self, name: str) -> str:
        return os.readlink(self._at(name), dir_fd=self._fd)

    def read(self, name: str) -> BinaryIO:
        fd = os.open(self._at(name), _READ, dir_fd=self._fd)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise OSError(errno.EINVAL, "Not a regular file")
        return os.fdopen(fd, "rb")

    def replacing(
        self, name: str, mode: int | None = None, *, durable: bool = True
    ) -> AbstractContextManager[BinaryIO]:
        return replacing(self._at(name), mode=mode, durable=durable, dir_fd=self._fd)

    def append(self, name: str, data: bytes) -> bool:
        """Add to a file in place, all or nothing. False if the file has other hard links."""
        with os.fdopen(os.open(self._at(name), _APPEND, dir_fd=self._fd), "ab", 0) as file:
            old, written = os.fstat(file.fileno()), 0
            if old.st_nlink > 1 or not stat.S_ISREG(old.st_mode):
                return False
            try:
                while written < len(data):
                    written += file.write(memoryview(data)[written:])
                os.fsync(file.fileno())
            except OSError:
                # Unless another program has added something since, which must not be cut off.
                if os.fstat(file.fileno()).st_size == old.st_size + written:
                    file.truncate(old.st_size)
                raise
        return True

    def may_write(self, name: str) -> bool:
        return os.access(self._at(name), os.W_OK, dir_fd=self._fd)

    def make_folder(self, name: str, mode: int = 0o777) -> None:
        with suppress(FileExistsError):
            os.mkdir(self._at(name), mode, dir_fd=self._fd)

    def adopt(self, entry: str | int) -> None:
        """What root makes in a user's folder, by name or descriptor, becomes that user's."""
        if self._fd is not None and os.geteuid() == 0:
            info = os.fstat(self._fd)
            with suppress(OSError):
                if isinstance(entry, int):
                    os.fchown(entry, info.st_uid, info.st_gid)
                else:
                    os.chown(
                        entry, info.st_uid, info.st_gid, dir_fd=self._fd, follow_symlinks=False
                    )

    def duplicate(self, name: str, to: "Folder", new_name: str) -> None:
        """Give a file or link a second name: a hard link, or else a copy."""
        with suppress(OSError, NotImplementedError):
            folders = {"src_dir_fd": self._fd, "dst_dir_fd": to._fd}
            return os.link(self._at(name), to._at(new_name), **folders, follow_symlinks=False)
        info = os.lstat(self._at(name), dir_fd=self._fd)
        if is_link(info):
            return to.make_link(new_name, self.link_target(name))
        with self.read(name) as old, to.replacing(new_name, info.st_mode & 0o777) as file:
            inherit(file.fileno(), old.fileno())
            return copy_into(old, file)

    def make_link(self, name: str, target: str) -> None:
        os.symlink(target, self._at(name), dir_fd=self._fd)

    def set_mode(self, mode: int) -> None:
        os.chmod(self._path if self._fd is None else self._fd, mode)

    def unlock(self, name: str) -> None:
        """Give the owner full rights to a subfolder, so that its content can be changed."""
        info = self.info(name)
        if info and is_folder(info) and info.st_mode & 0o700 != 0o700:
            mode = stat.S_IMODE(info.st_mode) | 0o700
            with suppress(OSError, NotImplementedError, ValueError):
                os.chmod(self._at(name), mode, dir_fd=self._fd, follow_symlinks=False)

    def rename(self, name: str, to: "Folder", new_name: str) -> None:
        os.replace(self._at(name), to._at(new_name), src_dir_fd=self._fd, dst_dir_fd=to._fd)

    def remove(self, name: str) -> None:
        """Remove a file, a link or an empty folder."""
        info = self.info(name)
        if info:
            remove = os.rmdir if stat.S_ISDIR(info.st_mode) else os.unlink
            remove(self._at(name), dir_fd=self._fd)

    def remove_tree(self, name: str) -> None:
        """Remove an entry and all below it, however deep it goes."""
        pending = [name]

        def clear(parent: Folder, name: str, depth: int) -> None:
            info = parent.info(name)
            if info and is_folder(info):
                parent.unlock(name)
                if depth == MAX_DEPTH:  # Hoisted, so that neither stack nor descriptors run out.
                    pending.append(temporary_name())
                    return parent.rename(name, self, pending[-1])
                with parent.child(name) as folder:
                    for inner in folder.names():
                        clear(folder, inner, depth + 1)
            return parent.remove(name)

        while pending:
            clear(self, pending.pop(), 0)

    def discard_if_abandoned(self, name: str) -> None:
        """Remove a temporary file whose writer was killed."""
        match = TEMPORARY.fullmatch(name)
        if match and not _may_be_writing(int(match[1])):
            with suppress(OSError):
                self.remove_tree(name)

    def sync(self) -> None:
        if self._fd is not None:
            with suppress(OSError):  # Some network file systems cannot sync a folder.
                os.fsync(self._fd)

    def _at(self, name: str) -> str:
        return self._path + os.sep + name if self._fd is None else name


def _may_be_writing(pid: int) -> bool:
    if os.name != "posix":
        return False  # Windows itself refuses to remove a file that is open.
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True

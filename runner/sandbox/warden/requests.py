"""Answering the system calls that Landlock cannot judge.

Landlock lets a process change the mode, owner and times of any file that its user owns. So the
filter passes such calls to the warden, which opens the file itself, checks where that very file
lies, and makes the change. The command cannot swap the path between check and change.
"""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.sandbox.warden import family, seccomp
from runner.sandbox.warden.kernel import call

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_LET_IT_RUN = 1
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_MAX_PATH_BYTES = 4096


def answer(listener: int, writable: Sequence[str]) -> None:
    request = bytearray(_REQUEST.size)
    with suppress(FileNotFoundError, InterruptedError):  # The caller died meanwhile.
        fcntl.ioctl(listener, _RECEIVE, request)
        request_id, pid, _, number, _, _, *arguments = _REQUEST.unpack(request)
        error = flags = 0
        try:
            if number in map(seccomp.number, seccomp.SIGNAL_CALLS.split()):
                _require_family(pid, _signed(arguments[0]))
                flags = _LET_IT_RUN
            else:
                _change_attribute(pid, number, arguments, writable)
        except OSError as refusal:
            error = refusal.errno or errno.EPERM
        except (OverflowError, ValueError):
            error = errno.EFAULT
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", request_id, 0, -error, flags))


def _require_family(sender: int, target: int) -> None:
    """A signal may go to the command's own processes, threads and groups."""
    if target == -1:
        raise PermissionError
    members = family.descendants()
    if target <= 0:
        allowed = (-target or os.getpgid(sender)) in {member.group for member in members}
    else:
        allowed = any(Path(f"/proc/{member.pid}/task/{target}").exists() for member in members)
    if not allowed:
        raise OSError(errno.ESRCH, "No such process")


def _change_attribute(pid: int, number: int, given: list[int], writable: Sequence[str]) -> None:
    name = next(n for n in seccomp.ATTRIBUTE_CALLS.split() if seccomp.number(n) == number)
    if name in ("fchmod", "fchown"):
        start, address, values = _signed(given[0]), 0, given[1:]
    elif name.endswith("at"):
        start, address, values = _signed(given[0]), given[1], given[2:]
    else:
        start, address, values = _CURRENT_FOLDER, given[0], given[1:]
    flags = {"lchown": _NO_FOLLOW, "fchownat": values[2], "utimensat": values[1]}.get(name, 0)
    path = _read(pid, address, _MAX_PATH_BYTES).partition(b"\0")[0] if address else b""
    with _opened(pid, start, path, follow=not flags & _NO_FOLLOW) as file:
        if not any(map(Path(os.readlink(file)).is_relative_to, writable)):
            raise PermissionError
        if "chmod" in name:
            os.chmod(file, values[0] & 0o7777)
        elif "chown" in name:
            os.chown(file, _signed(values[0]), _signed(values[1]))
        else:
            times = _read(pid, values[0], 32).ljust(32, b"\0") if values[0] else None
            call("utimensat", _CURRENT_FOLDER, file.encode(), times, 0)


@contextmanager
def _opened(pid: int, start: int, path: bytes, *, follow: bool) -> Iterator[str]:
    """Open a path as the caller would, and yield a name that means that file and no other."""
    if path.startswith(b"/proc/self/"):
        path = path.replace(b"self", b"%d" % pid, 1)
    base = b"/proc/%d/%s" % (pid, b"cwd" if start == _CURRENT_FOLDER else b"fd/%d" % start)
    full = path if path.startswith(b"/") else base + b"/" + path if path else base
    fd = os.open(full, os.O_PATH | (os.O_NOFOLLOW if path and not follow else 0))
    try:
        yield f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


def _read(pid: int, address: int, size: int) -> bytes:
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _signed(register: int) -> int:
    return ctypes.c_int(register).value

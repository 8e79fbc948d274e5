"""System call filters, and answers to the calls that neither namespaces nor Landlock can judge.

Landlock lets a process change the mode, owner and times of any file that its user owns. So the
filter passes such calls to the supervisor, which opens the file itself, checks where that very file
lies, and makes the change. The command cannot swap the path between check and change.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.sandbox.supervisor import call, processes

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# The numbers on x86-64 and on ARM64.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217), "bpf": (321, 280), "chmod": (90, None), "chown": (92, None),
    "fchmod": (91, 52), "fchmodat": (268, 53), "fchown": (93, 55), "fchownat": (260, 54),
    "fremovexattr": (199, 16), "fsetxattr": (190, 7), "futimesat": (261, None),
    "io_uring_setup": (425, 425), "ioctl": (16, 29), "ioprio_set": (251, 30), "keyctl": (250, 219),
    "kill": (62, 129), "lchown": (94, None), "lremovexattr": (198, 15), "lsetxattr": (189, 6),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "msgctl": (71, 187), "msgget": (68, 186),
    "msgrcv": (70, 188), "msgsnd": (69, 189), "perf_event_open": (298, 241),
    "pidfd_send_signal": (424, 424), "prlimit64": (302, 261), "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271), "ptrace": (101, 117), "removexattr": (197, 14),
    "request_key": (249, 218), "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "seccomp": (317, 277), "semctl": (66, 191),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "setns": (308, 268),
    "setpriority": (141, 140), "setxattr": (188, 5), "shmat": (30, 196), "shmctl": (31, 195),
    "shmget": (29, 194), "socket": (41, 198), "socketpair": (53, 199), "tgkill": (234, 131),
    "tkill": (200, 130), "unshare": (272, 97), "utime": (132, None), "utimensat": (280, 88),
    "utimes": (235, None), "clone": (56, 220), "clone3": (435, 435),
}  # fmt: skip
# Programs fall back from calls this new, among which are fresh ways to change a file's attributes.
_FIRST_UNKNOWN = 452

_NEVER = (
    "add_key bpf io_uring_setup keyctl perf_event_open process_vm_readv process_vm_writev ptrace "
    "request_key setns unshare"
)
_SHARED_WITH_THE_HOST = (
    "ioprio_set mq_open mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat "
    "shmctl shmget futimesat utime utimes"
)
_EXTENDED_ATTRIBUTES = "fremovexattr fsetxattr lremovexattr lsetxattr removexattr setxattr"
_ON_A_PROCESS = "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler"
ATTRIBUTE_CALLS = "chmod chown fchmod fchmodat fchown fchownat lchown utimensat"
SIGNAL_CALLS = "kill rt_sigqueueinfo rt_tgsigqueueinfo tgkill tkill"
# Setting a file's flags, extended flags, version or verity.
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685)
_NEW_USER_NAMESPACE = 0x10000000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ASK_SUPERVISOR, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY = _FAIL | errno.EPERM

Code = list[bytes]

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_LET_IT_RUN = 1
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_MAX_PATH_BYTES = 4096


def number(name: str) -> int | None:
    return _NUMBERS[name][_architecture()[0]]


def for_bubblewrap(*, network: bool) -> bytes:
    # With the host's network come its abstract Unix sockets, such as the display's.
    local = [] if network else [socket.AF_UNIX]
    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK, *local]
    return _program(_sockets(families))


def for_landlock(*, network: bool, scoped: bool) -> bytes:
    code = _sockets([socket.AF_INET, socket.AF_INET6] if network else [])
    code += _on(_SHARED_WITH_THE_HOST, _give(_DENY))
    code += _on(_EXTENDED_ATTRIBUTES, _give(_FAIL | errno.ENOTSUP))
    code += _on("ioctl", _when(1, _ATTRIBUTE_IOCTLS, _DENY) + _give(_ALLOW))
    # Process 0 is the caller itself.
    code += _on(_ON_A_PROCESS, _when(0, [0], _ALLOW) + _give(_DENY))
    code += _on("setpriority", _when(0, [1, 2], _DENY) + _when(1, [0], _ALLOW) + _give(_DENY))
    code += _on(ATTRIBUTE_CALLS, _give(_ASK_SUPERVISOR))
    if not scoped:
        code += _on(SIGNAL_CALLS, _give(_ASK_SUPERVISOR))
        code += _on("pidfd_send_signal", _give(_FAIL | errno.ENOSYS))
    return _program(code)


def install(program: bytes, *, asks: bool) -> int:
    """Filter this process and its children, and return any descriptor on which they ask."""
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    set_filter, new_listener = 1, 8
    return call("syscall", number("seccomp"), set_filter, new_listener * asks, header)


def _sockets(families: Collection[int]) -> Code:
    code = _on("socket", _when(0, families, _ALLOW) + _give(_DENY))
    if socket.AF_UNIX in families:
        return code
    # One end of a datagram pair could still send to any address.
    connected = [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    return code + _on("socketpair", _when(1, connected, _ALLOW, mask=0xF) + _give(_DENY))


def _program(rules: Code) -> bytes:
    unknown = _give(_FAIL | errno.ENOSYS)
    code = [_step(_LOAD, 4), _step(_IF_EQUAL, _architecture()[1], yes=1), *unknown]
    code += [_step(_LOAD, 0), _step(_IF_AT_LEAST, _FIRST_UNKNOWN, no=1), *unknown]
    code += _on(_NEVER, _give(_DENY))
    # A new user namespace would bring capabilities back. The flags of clone3 cannot be inspected.
    code += _on("clone", _when(0, [0], _ALLOW, mask=_NEW_USER_NAMESPACE) + _give(_DENY))
    code += _on("clone3", unknown)
    return b"".join(code + rules + _give(_ALLOW))


def _on(names: str, body: Code) -> Code:
    """For these calls, run `body`, which must end in a verdict."""
    numbers = [found for name in names.split() if (found := number(name)) is not None]
    return [step for found in numbers for step in (_step(_IF_EQUAL, found, no=len(body)), *body)]


def _when(argument: int, values: Iterable[int], verdict: int, mask: int = 0xFFFFFFFF) -> Code:
    code = [_step(_LOAD, 16 + 8 * argument), _step(_AND, mask)]
    for value in values:
        code += [_step(_IF_EQUAL, value, no=1), *_give(verdict)]
    return code


def _give(verdict: int) -> Code:
    return [_step(_RETURN, verdict)]


def _step(operation: int, value: int, *, yes: int = 0, no: int = 0) -> bytes:
    return struct.pack("HBBI", operation, yes, no, value)


def _architecture() -> tuple[int, int]:
    machine = os.uname().machine
    if machine not in _ARCHITECTURES or struct.calcsize("P") != 8:
        raise OSError("needs a 64-bit Python on x86-64 or ARM64")
    return _ARCHITECTURES[machine]


def answer(listener: int, writable: Sequence[str]) -> None:
    request = bytearray(_REQUEST.size)
    with suppress(FileNotFoundError, InterruptedError):  # The caller died meanwhile.
        fcntl.ioctl(listener, _RECEIVE, request)
        request_id, pid, _, called, _, _, *arguments = _REQUEST.unpack(request)
        error = flags = 0
        try:
            if called in map(number, SIGNAL_CALLS.split()):
                _require_family(pid, _signed(arguments[0]))
                flags = _LET_IT_RUN
            else:
                _change_attribute(pid, called, arguments, writable)
        except OSError as refusal:
            error = refusal.errno or errno.EPERM
        except (OverflowError, ValueError):
            error = errno.EFAULT
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", request_id, 0, -error, flags))


def _require_family(sender: int, target: int) -> None:
    """A signal may go to the command's own processes, threads and groups."""
    if target == -1:
        raise PermissionError
    members = processes.descendants()
    if target <= 0:
        allowed = (-target or os.getpgid(sender)) in {member.group for member in members}
    else:
        allowed = any(Path(f"/proc/{member.pid}/task/{target}").exists() for member in members)
    if not allowed:
        raise OSError(errno.ESRCH, "No such process")


def _change_attribute(pid: int, called: int, given: list[int], writable: Sequence[str]) -> None:
    name = next(n for n in ATTRIBUTE_CALLS.split() if number(n) == called)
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

"""Landlock: the kernel refuses all file access but that which is granted here."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.sandbox.supervisor import CommandPlan, call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE = 1 << 6 | 1 << 11, 1 << 14
_EVERYTHING = (1 << 15) - 1
_FOR_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 3
_FIRST_WITH_TRUNCATE = 3
FIRST_WITH_SCOPES = 6

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The rest of /proc stays closed: it shows the command lines of other processes.
_MACHINE_FACTS = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")
_LIMITS = (
    "{}/cpu.max", "{}/memory.max", "/memory{}/memory.limit_in_bytes", "/cpu{}/cpu.cfs_period_us",
    "/cpu{}/cpu.cfs_quota_us",
)  # fmt: skip


def version() -> int:
    with suppress(OSError):
        if (found := call("syscall", _CREATE_RULESET, None, 0, 1)) >= _FIRST_WITH_TRUNCATE:
            return found
    raise OSError("needs Linux 6.2 or later, with Landlock enabled")


def restrict(plan: CommandPlan, *, scoped: bool) -> None:
    handled = struct.pack("QQQ", _EVERYTHING, 0, _SCOPE_SOCKETS_AND_SIGNALS if scoped else 0)
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    holes = {Path(hole) for hole in plan["holes"]}
    above_holes = {folder for hole in holes for folder in hole.parents}
    granted = [path for path in plan["readable"] if Path(path) not in holes]
    for readable in (*granted, *plan["lent"], *_MACHINE_FACTS, *_own_limits()):
        _grant(ruleset, readable, _LIST)
        for path in _around(Path(readable), holes, above_holes):
            _grant(ruleset, str(path), _READ | _EXECUTE)
    for device in _DEVICES:
        _grant(ruleset, device, _READ | _WRITE)
    for writable in plan["writable"]:
        _grant(ruleset, writable, _EVERYTHING & ~_MAKE_DEVICES)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _own_limits() -> Iterator[str]:
    """This process's control groups. DuckDB does not start if it cannot read their limits."""
    yield "/proc/self/cgroup"
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            for group in ("", line.split(":", 2)[2]):
                yield from (f"/sys/fs/cgroup{name.format(group)}" for name in _LIMITS)


def _around(path: Path, holes: set[Path], above_holes: set[Path]) -> Iterator[Path]:
    """Landlock cannot make exceptions, so a folder with a hole is granted piece by piece."""
    if path in above_holes:
        for child in path.iterdir():
            if not child.is_symlink() and child not in holes:
                yield from _around(child, holes, above_holes)
    else:
        yield path


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _FOR_FILES
    if rights:
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
    os.close(fd)

"""Taking a process that already runs into bubblewrap's sandbox, which can only start new ones.

Bubblewrap builds the sandbox around an idle shell. The process enters that shell's namespaces,
and gives up what bubblewrap takes from its own child.
"""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from runner.sandbox.supervisor import call, processes

_NAMESPACES = {
    "user": 0x10000000,
    "mnt": 0x20000,
    "pid": 0x20000000,
    "net": 0x40000000,
    "ipc": 0x8000000,
    "uts": 0x4000000,
    "cgroup": 0x2000000,
}
_IDLE = ("/bin/sh", "-c", "echo; read _")


def hold(
    wrapper: Sequence[str], environment: Mapping[str, str], passed: Sequence[int] = ()
) -> tuple[subprocess.Popen[bytes], int]:
    """A sandbox that lasts until the process's input closes, and the pid of a process inside."""
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as info:
        try:
            holder = subprocess.Popen(
                [*wrapper, "--info-fd", str(writer), "--", *_IDLE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment,
                pass_fds=[writer, *passed],
            )
        finally:
            os.close(writer)
        assert holder.stdin and holder.stdout
        with holder.stdout:
            is_built = bool(holder.stdout.read(1))
        if not is_built:
            holder.stdin.close()
            holder.wait()
            raise OSError("bubblewrap did not start")
        return holder, json.loads(info.read())["child-pid"]


def can_join() -> bool:
    """Inside, /proc/self/exe still leads to this Python's own file, so that must be read-only."""
    with suppress(OSError):
        return bool(os.statvfs("/proc/self/exe").f_flag & os.ST_RDONLY)
    return False


def enter(pid: int) -> None:
    """All of its namespaces or, with an error, none. Only children are in that of its pids."""
    kinds = 0
    for name, flag in _NAMESPACES.items():
        if os.stat(f"/proc/{pid}/ns/{name}").st_ino != os.stat(f"/proc/self/ns/{name}").st_ino:
            kinds |= flag
    handle = os.pidfd_open(pid)
    try:
        call("setns", handle, kinds)
    finally:
        os.close(handle)


def fork_inside() -> None:
    """Returns in a child with no rights. The parent waits outside, and ends as the child does."""
    if child := os.fork():
        os.closerange(0, 3)
        os._exit(processes.exit_status(os.waitpid(child, 0)[1]))
    os.setsid()
    processes.drop_bounding_set()
    processes.drop_privileges()

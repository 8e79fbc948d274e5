"""The processes below the supervisor: their rights, and counting, weighing and ending them."""

import os
import signal
import struct
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runner.sandbox.supervisor import call

_SET_PARENT_DEATH_SIGNAL, _DROP_BOUND, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 24, 36, 38
_CAPABILITIES_VERSION_3 = 0x20080522
_NEW_MOUNT_NAMESPACE = 0x20000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 4096, 16384, 1 << 19


def adopt_orphans() -> None:
    """Keep every descendant a descendant, even after setsid or a double fork."""
    call("prctl", _SET_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _SET_PARENT_DEATH_SIGNAL, 9, 0, 0, 0)


def drop_privileges() -> None:
    """Give up all capabilities for good: not even root regains one by starting a program."""
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION_3, 0), bytes(24))


def drop_bounding_set() -> None:
    with suppress(OSError):  # The kernel knows no further one.
        for capability in range(64):
            call("prctl", _DROP_BOUND, capability, 0, 0, 0)


def exit_status(wait_status: int) -> int:
    """As a shell gives it."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def freeze_device_modes() -> None:
    """Make /dev read-only for this process and its children; the devices themselves still work.

    Bubblewrap passes in the real /dev/null, and root owns that, so could change its mode.
    """
    with suppress(OSError):
        call("unshare", _NEW_MOUNT_NAMESPACE)
        call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
        call("mount", None, b"/dev", None, _REMOUNT | _BIND | _READ_ONLY, None)


class Member(NamedTuple):
    pid: int
    group: int
    resident_bytes: int


def descendants() -> list[Member]:
    children = defaultdict(list)
    page_bytes = os.sysconf("SC_PAGE_SIZE")
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            member = Member(int(folder.name), int(fields[2]), int(fields[21]) * page_bytes)
            children[int(fields[1])].append(member)
    members = children.pop(os.getpid(), [])
    for member in members:
        members += children.pop(member.pid, [])
    return members


def use_more_than(members: list[Member], limit_bytes: int) -> bool:
    # The quick figure counts a page once for each process that shares it.
    if sum(member.resident_bytes for member in members) <= limit_bytes:
        return False
    return sum(map(_fair_share, members)) > limit_bytes


def _fair_share(member: Member) -> int:
    with suppress(OSError, IndexError):
        summary = Path(f"/proc/{member.pid}/smaps_rollup").read_bytes()
        return int(summary.partition(b"\nPss:")[2].split()[0]) * 1024
    return member.resident_bytes


def end_all(leader: int) -> None:
    """Kill until no child is left. Orphans become the supervisor's children, so none is missed."""
    _kill(-leader)
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            _kill(-leader)
            for member in descendants():
                # Killing a whole group also catches the child that a member is just forking.
                _kill(member.pid if member.group == os.getpgrp() else -member.group)
            time.sleep(0.002)


def _kill(target: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(target, signal.SIGKILL)

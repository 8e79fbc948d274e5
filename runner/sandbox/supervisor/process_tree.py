"""The processes below the supervisor: counting them, weighing them and ending them."""

import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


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

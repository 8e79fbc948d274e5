"""The supervisor's life: start the command confined, watch it, and leave no process behind."""

import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from runner.sandbox.supervisor import CommandPlan, landlock, processes, seccomp

_CHECK_SECONDS = 0.2
_COULD_NOT_START, _KILLED = 126, 137
_LIFELINE = 0


def main() -> NoReturn:
    plan_file = Path(sys.argv[2])
    plan: CommandPlan = json.loads(plan_file.read_text())
    if sys.platform == "linux":
        processes.adopt_orphans()
    if plan["sandbox"] == "landlock":
        processes.drop_privileges()  # Here, so that acting for the command lends it no rights.
    signals = _signal_pipe()
    ours, theirs = socket.socketpair()
    leader = os.fork()
    if leader == 0:
        _become_command(plan, theirs)
    try:
        theirs.close()
        os.close(plan["input"])
        listeners = socket.recv_fds(ours, 1, 1)[1]
        outcome = _watch(plan, leader, signals, listeners)
    finally:
        processes.end_all(leader)
    if isinstance(outcome, str):
        plan_file.with_name("verdict").write_text(outcome)
    if _is_orphan(plan, patience=0.1 if isinstance(outcome, str) else 0):
        shutil.rmtree(plan_file.parent, ignore_errors=True)
    os._exit(_KILLED if isinstance(outcome, str) else outcome)


def _is_orphan(plan: CommandPlan, patience: float = 0) -> bool:
    """A dying runner's pipe closes a moment before its children get a new parent."""
    time.sleep(patience)
    return os.getppid() != plan["runner_pid"]


def _signal_pipe() -> int:
    """A descriptor that receives the number of each signal that matters."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader


def _become_command(plan: CommandPlan, supervisor: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.dup2(plan["input"], 0)
        os.close(plan["input"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        line = plan["command"]
        if plan["sandbox"] == "bubblewrap":
            line = [*_wrapper(plan), "--", *line]
        elif plan["sandbox"] == "landlock":
            _enter_landlock(plan, supervisor)
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_FSIZE, plan["file_bytes"])
        # Not the address space: Java, Node and Go reserve far more of that than they use.
        _limit(resource.RLIMIT_DATA, plan["memory_mb"] * 1024**2)
        os.execve(line[0], line, plan["environment"])
    except Exception as error:
        print(f"The sandbox did not start: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_COULD_NOT_START)


def _wrapper(plan: CommandPlan) -> list[str]:
    if os.geteuid() == 0:
        processes.freeze_device_modes()
    reader, writer = os.pipe()
    os.write(writer, seccomp.for_bubblewrap(network=plan["network"]))
    os.close(writer)
    os.set_inheritable(reader, True)
    return [*plan["wrapper"], "--seccomp", str(reader)]


def _enter_landlock(plan: CommandPlan, supervisor: socket.socket) -> None:
    scoped = min(landlock.version(), plan["newest_landlock"]) >= landlock.FIRST_WITH_SCOPES
    processes.die_with_parent()
    landlock.restrict(plan, scoped=scoped)
    listener = seccomp.install(seccomp.for_landlock(network=plan["network"], scoped=scoped))
    socket.send_fds(supervisor, [b"."], [listener])
    os.close(listener)


def _limit(which: int, value: int) -> None:
    # It fails where the limit is lower already, or where the system does not support it.
    with suppress(ValueError, OSError):
        resource.setrlimit(which, (value, value))


def _watch(plan: CommandPlan, leader: int, signals: int, listeners: list[int]) -> int | str:
    """The command's exit status, or the reason why it has to stop."""
    poll = select.poll()
    for fd in (_LIFELINE, signals, *listeners):
        poll.register(fd, select.POLLIN)
    next_check = time.monotonic() + _CHECK_SECONDS
    while (status := _reap(leader)) is None:
        for fd, events in poll.poll(_CHECK_SECONDS * 1000):
            if fd == _LIFELINE or (fd == signals and set(os.read(fd, 4096)) != {signal.SIGCHLD}):
                return "it was interrupted."
            if fd in listeners and events & select.POLLIN:
                seccomp.answer(fd, plan["writable"])
        if time.monotonic() >= next_check:
            if reason := _excess(plan):
                return reason
            next_check = time.monotonic() + _CHECK_SECONDS
    return status


def _reap(leader: int) -> int | None:
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == leader:
            code = os.waitstatus_to_exitcode(ended[1])
            return code if code >= 0 else 128 - code
    return None


def _excess(plan: CommandPlan) -> str | None:
    if _is_orphan(plan):
        return "it was interrupted."
    members = processes.descendants()
    if len(members) > plan["processes"]:
        return f"it ran over {plan['processes']} processes at once."
    if processes.use_more_than(members, plan["memory_mb"] * 1024**2):
        return f"it used over {plan['memory_mb']} MB of memory."
    return None

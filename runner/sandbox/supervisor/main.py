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
from typing import NoReturn

from runner.sandbox.supervisor import KILLED, CommandPlan, joining, landlock, processes, seccomp

_CHECK_SECONDS = 0.2
_COULD_NOT_START = 126
_WATCHED = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def supervise(line: int, *streams: int) -> None:
    """Returns only in the confined process of a program that is to be run in this Python."""
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    with os.fdopen(line, "rb", closefd=False) as runner:
        if not (given := runner.readline()).endswith(b"\n"):
            os._exit(KILLED)
    plan: CommandPlan = json.loads(given)
    if sys.platform == "linux":
        processes.adopt_orphans()
    if plan["sandbox"] == "landlock":
        processes.drop_privileges()  # Here, so that acting for the command lends it no rights.
    ours, theirs = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)  # Until there is a pipe for them.
    if leader := os.fork():
        theirs.close()
        _see_through(plan, leader, line, ours)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.close(line)
    ours.close()
    try:
        with theirs:
            _become_command(plan, theirs)
    except BaseException as error:
        print(f"The sandbox did not start: {error}", file=sys.stderr, flush=True)
        os._exit(_COULD_NOT_START)


def _see_through(plan: CommandPlan, leader: int, line: int, command: socket.socket) -> NoReturn:
    try:
        try:
            signals = _signal_pipe()
            os.closerange(0, 3)
            outcome = _watch(plan, leader, line, signals, command)
        finally:
            processes.end_all(leader)
        ending = [KILLED, outcome] if isinstance(outcome, str) else [outcome, None]
        try:
            os.write(line, json.dumps(ending).encode() + b"\n")
        except ConnectionError:  # The runner was killed, and cannot tidy up.
            shutil.rmtree(plan["scratch"], ignore_errors=True)
    finally:
        os._exit(0)


def _signal_pipe() -> int:
    """A descriptor that receives the number of each signal that matters."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in _WATCHED:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader


def _become_command(plan: CommandPlan, supervisor: socket.socket) -> None:
    os.setsid()
    os.chdir(plan["folder"])
    line, is_forked = plan["command"], plan["is_forked"]
    if plan["sandbox"] == "landlock":
        _enter_landlock(plan, supervisor)
    supervisor.close()
    if plan["sandbox"] == "bubblewrap":
        if os.geteuid() == 0:
            processes.freeze_device_modes()
        is_forked = is_forked and _join_bubblewrap(plan)
        if not is_forked:
            line = [*plan["wrapper"], "--seccomp", str(_filter_pipe(plan)), "--", *line]
    _set_limits(plan)
    if is_forked:
        os.environ.clear()
        os.environ.update(plan["environment"])
        return
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    os.execve(line[0], line, plan["environment"])


def _filter_pipe(plan: CommandPlan) -> int:
    reader, writer = os.pipe()
    os.write(writer, seccomp.for_bubblewrap(network=plan["network"]))
    os.close(writer)
    os.set_inheritable(reader, True)
    return reader


def _join_bubblewrap(plan: CommandPlan) -> bool:
    """False where the system does not allow it. Bubblewrap then starts a new Python."""
    if not joining.can_join():
        return False
    rules = _filter_pipe(plan)
    try:
        holder, pid = joining.hold([*plan["wrapper"], "--seccomp", str(rules)], {}, [rules])
    except OSError:
        return False
    finally:
        os.close(rules)
    assert holder.stdin
    with holder.stdin:
        try:
            joining.enter(pid)
        except OSError:
            return False
        os.chdir(plan["seen_as"])
        joining.fork_inside()
    holder.returncode = 0  # It is no child of this process.
    seccomp.install(seccomp.for_bubblewrap(network=plan["network"]), asks=False)
    return True


def _enter_landlock(plan: CommandPlan, supervisor: socket.socket) -> None:
    scoped = min(landlock.version(), plan["newest_landlock"]) >= landlock.FIRST_WITH_SCOPES
    processes.die_with_parent()
    landlock.restrict(plan, scoped=scoped)
    rules = seccomp.for_landlock(network=plan["network"], scoped=scoped)
    listener = seccomp.install(rules, asks=True)
    socket.send_fds(supervisor, [b"."], [listener])
    os.close(listener)


def _set_limits(plan: CommandPlan) -> None:
    for which, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_FSIZE, plan["file_bytes"]),
        # Not the address space: Java, Node and Go reserve far more of that than they use.
        (resource.RLIMIT_DATA, plan["memory_mb"] * 1024**2),
    ):
        # It fails where the limit is lower already, or where the system does not support it.
        with suppress(ValueError, OSError):
            resource.setrlimit(which, (value, value))


def _watch(
    plan: CommandPlan, leader: int, line: int, signals: int, command: socket.socket
) -> int | str:
    """The command's exit status, or the reason why it has to stop."""
    listeners = socket.recv_fds(command, 1, 1)[1]
    poll = select.poll()
    for fd in (line, signals, *listeners):
        poll.register(fd, select.POLLIN)
    next_check, parent = time.monotonic() + _CHECK_SECONDS, os.getppid()
    while (status := _reap(leader)) is None:
        for fd, events in poll.poll(_CHECK_SECONDS * 1000):
            if fd == line or (fd == signals and set(os.read(fd, 4096)) != {signal.SIGCHLD}):
                return "it was interrupted."
            if fd in listeners and events & select.POLLIN:
                seccomp.answer(fd, plan["writable"])
        if time.monotonic() >= next_check:
            # A fork of a killed runner may hold the line open, but the warm Python ends.
            if reason := _excess(plan) if os.getppid() == parent else "it was interrupted.":
                return reason
            next_check = time.monotonic() + _CHECK_SECONDS
    return status


def _reap(leader: int) -> int | None:
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == leader:
            return processes.exit_status(ended[1])
    return None


def _excess(plan: CommandPlan) -> str | None:
    members = processes.descendants()
    if len(members) > plan["processes"]:
        return f"it ran over {plan['processes']} processes at once."
    if processes.use_more_than(members, plan["memory_mb"] * 1024**2):
        return f"it used over {plan['memory_mb']} MB of memory."
    return None

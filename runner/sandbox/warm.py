"""The runner's end of the warm Python: starting it, and having it fork a supervisor."""

import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from runner.sandbox import access
from runner.sandbox.supervisor import KILLED, MESSAGE_BYTES, CommandPlan, joining

_START = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import runner; del sys.path[0]; "
    "from runner.sandbox.supervisor.warm import main; main()"
)


class _WarmPython:
    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        self._children: list[subprocess.Popen[bytes]] = []
        # Isolated: neither the workspace nor the environment adds to the module path.
        flags = ["-I", "-u", "-X", "utf8", *["-B"] * sys.dont_write_bytecode]
        with theirs, ExitStack() as stack:
            python, passed = self._read_only_python(stack)
            process = subprocess.Popen(
                [sys.executable, *flags, "-c", _START, str(Path(__file__).parents[2])],
                executable=python,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=access.settings(),
                pass_fds=passed,
                start_new_session=True,
            )
        self._children.append(process)

    def _read_only_python(self, stack: ExitStack) -> tuple[str, list[int]]:
        """Its file on a read-only mount, for `can_join`, and what holds that until it has begun."""
        with suppress(OSError):
            if bubblewrap := shutil.which("bwrap"):
                holder, pid = joining.hold([bubblewrap, "--ro-bind", "/", "/"], {})
                self._children.append(holder)
                assert holder.stdin
                lifeline = stack.enter_context(holder.stdin).fileno()
                python = f"/proc/{pid}/root{os.path.realpath(sys.executable)}"
                if os.access(python, os.X_OK):
                    return python, [lifeline]
        return sys.executable, []

    def send(self, modules: Sequence[str], streams: Sequence[int]) -> None:
        message = " ".join(modules).encode().ljust(MESSAGE_BYTES)
        assert len(message) == MESSAGE_BYTES
        if streams:
            socket.send_fds(self._line, [message], streams)
        else:
            self._line.sendall(message)

    def disown(self) -> None:
        self._line.close()

    def end(self) -> None:
        self._line.close()
        for child in self._children:
            child.kill()
            child.wait()


_running: list[_WarmPython] = []
_lock = threading.Lock()


def warm_up(modules: Sequence[str], streams: Sequence[int] = ()) -> None:
    """Have these imported, without waiting for it. Given streams, it then forks a supervisor."""
    with _lock:
        if _running:
            try:
                _running[0].send(modules, streams)
                return
            except ConnectionError:  # Someone has killed it.
                _running.pop().end()
        _running.append(_WarmPython())
        _running[0].send(modules, streams)


@atexit.register
def cool_down() -> None:
    while _running:
        _running.pop().end()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    while _running:
        _running.pop().disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Supervised:
    """A command under its supervisor, which ends it when the runner hangs up or is killed."""

    returncode = KILLED
    verdict: str | None = "its supervisor ended before it."
    """Why the supervisor stopped it."""

    def __init__(self, plan: CommandPlan, modules: Sequence[str]) -> None:
        self._line, theirs = socket.socketpair()
        self._closing = threading.Lock()
        (reading, to_it), (stdout, writing), (stderr, complaining) = (os.pipe() for _ in range(3))
        self.stdin: IO[bytes] = os.fdopen(to_it, "wb")
        self.stdout: IO[bytes] = os.fdopen(stdout, "rb", buffering=0)
        self.stderr: IO[bytes] = os.fdopen(stderr, "rb", buffering=0)
        try:
            warm_up(modules, [theirs.fileno(), reading, writing, complaining])
        finally:
            theirs.close()
            for end in (reading, writing, complaining):
                os.close(end)
        with suppress(ConnectionError):
            self._line.sendall(json.dumps(plan).encode() + b"\n")

    def wait(self) -> None:
        with suppress(OSError, ValueError), self._line.makefile("rb") as lines:
            self.returncode, self.verdict = json.loads(lines.readline())
        with self._closing:
            self._line.close()

    def stop(self) -> None:
        with self._closing, suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

"""Run a server, and end it and all that it started once it, or the runner, is gone.

A script, for POSIX: tether.py RUNNER_PID VARIABLE=VARIABLE... COMMAND [ARGUMENT...]
A runner that is killed outright can clean up nothing, so this process does.
"""

import os
import signal
import sys
import time
from contextlib import suppress

_POLL_SECONDS = 0.03
_GRACE_SECONDS = 1.0  # Less than the SDK waits before it kills this process.
_PR_SET_CHILD_SUBREAPER = 36


def main(runner: str, variables: str, *command: str) -> None:
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    _adopt_orphans()
    # Python has added variables of its own, and ignores SIGPIPE.
    env = {name: value for name, value in os.environ.items() if name in variables.split("=")}
    try:
        server = os.posix_spawn(command[0], command, env, setsigdef=[signal.SIGPIPE])
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}. Check the file and its #! line.")
    os.close(0)
    os.close(1)
    try:
        while not signals and os.getppid() == int(runner):
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == server:
                os.write(2, f"\n[exit status {os.waitstatus_to_exitcode(status)}]\n".encode())
                break
            time.sleep(_POLL_SECONDS)
    finally:
        _end_all()


def _adopt_orphans() -> None:
    """On Linux, a descendant that leaves the process group still ends up as our child."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _end_all() -> None:
    os.killpg(os.getpid(), signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(_POLL_SECONDS)
        while children := _children():
            for child in children:
                os.kill(child, signal.SIGKILL)
            for child in children:
                os.waitpid(child, 0)
    os.killpg(os.getpid(), signal.SIGKILL)


def _children() -> list[int]:
    from pathlib import Path

    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])

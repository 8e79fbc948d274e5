"""The warm Python, which forks a supervisor for each command, and so is never started again.

It hears only the names of modules to import. A command's plan goes to its own supervisor, so
nothing of one command is in the memory that the next one inherits.
"""

import gc
import importlib
import os
import signal
import socket
from contextlib import suppress

from runner.sandbox.supervisor import MESSAGE_BYTES, STREAMS, program
from runner.sandbox.supervisor.main import supervise


def main() -> None:
    os.closerange(3, 1024)  # What it was given for its start.
    streams = _serve()
    supervise(*streams)
    # Only a program's own process gets this far.
    program.run_forked()


def _serve() -> list[int]:
    """Returns in each fork, with its streams. The Python itself ends when the runner does."""
    gc.disable()  # Searching the libraries for garbage takes as long as importing them.
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=os.dup(0)) as runner:
        while True:
            message, streams, *_ = socket.recv_fds(runner, MESSAGE_BYTES, STREAMS)
            if not message:
                os._exit(0)
            for name in message.decode().split():
                with suppress(Exception):  # The program will meet the error, and can tell of it.
                    importlib.import_module(name)
            gc.freeze()
            with suppress(OSError):  # The runner sees the streams close.
                if len(streams) == STREAMS and os.fork() == 0:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    return streams
            for stream in streams:
                os.close(stream)


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass

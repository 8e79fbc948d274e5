"""The process that confines one command, watches it and ends it. Standard library only."""

import ctypes
import os
from functools import cache
from typing import TypedDict

KILLED = 137
MESSAGE_BYTES = 256
"""Of each message to the warm Python."""
STREAMS = 4
"""A supervisor's line to the runner, and its command's standard input, output and error."""


class CommandPlan(TypedDict):
    sandbox: str
    wrapper: list[str]
    command: list[str]
    is_forked: bool
    """The command is one of the runner's programs, for which a fork of the warm Python will do."""
    scratch: str
    folder: str
    seen_as: str
    environment: dict[str, str]
    readable: list[str]
    lent: list[str]
    """Readable too, even if it is itself a hole."""
    holes: list[str]
    writable: list[str]
    network: bool
    memory_mb: int
    file_bytes: int
    processes: int
    newest_landlock: int


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """Make a Linux call that Python has no wrapper for."""
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc(), function)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

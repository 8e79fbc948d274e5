"""The child's side of `run_program`, in a fork of the warm Python or run as a file."""

import atexit
import gc
import importlib
import importlib.util
import io
import json
import os
import shutil
import stat
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_MESSAGE_BYTES = 16 * 1024**2
STAND_INS = "RUNNER_ORIGINALS"
"""A variable that holds how the target of every stand-in starts."""
_CHANGES = {"os.chmod", "os.chown", "os.utime", "os.truncate", "os.setxattr", "sqlite3.connect"}


class Channel:
    """A program's line to the runner: one JSON value a line, in each direction."""

    memory_mb: int
    """The program's memory limit, for libraries that would go by the machine's memory."""

    def __init__(self) -> None:
        # The standard streams are taken over, so that nothing printed is mistaken for a message.
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._turn = threading.Lock()

    def ask(self, message: Any) -> Any:
        """Send a JSON value to the runner, and wait for its answer."""
        with self._turn:
            self.send("ask", message)
            return self.receive()

    def send(self, kind: str, value: Any) -> None:
        line = json.dumps({kind: value}).encode() + b"\n"
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError(f"A message to the runner may hold {MAX_MESSAGE_BYTES >> 20} MB.")
        self._outgoing.write(line)
        self._outgoing.flush()

    def receive(self) -> Any:
        return json.loads(self._incoming.readline())


def _disguise_stand_ins(originals: str) -> None:
    """Make the links that stand in for large files act as files, each copied when it is changed.

    This is no guard: the sandbox refuses a write through such a link in any case.
    """
    true_stat, readlink = os.stat, os.readlink

    def original_of(path: Any, dir_fd: int | None = None) -> str | None:
        with suppress(OSError, TypeError, ValueError):
            if (target := os.fsdecode(readlink(path, dir_fd=dir_fd))).startswith(originals):
                return target
        return None

    def own_stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> Any:
        info = true_stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        original = original_of(path, dir_fd) if stat.S_ISLNK(info.st_mode) else None
        return true_stat(original) if original else info

    def copy_before_change(event: str, args: tuple[Any, ...]) -> None:
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and not args[2] & os.O_EXCL
        if not (writes or event in _CHANGES) or isinstance(args[0], int):
            return
        path = Path(os.path.realpath(os.fsdecode(args[0])))
        if (original := original_of(path)) and Path(original).is_file():
            path.unlink()
            try:
                if writes and args[2] & os.O_TRUNC:
                    path.touch(exist_ok=False)
                else:
                    shutil.copyfile(original, bytes(path))
                shutil.copystat(original, path)
            except OSError:
                path.unlink(missing_ok=True)
                path.symlink_to(original)
                raise

    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.add(own_stat)
    vars(os).update(
        stat=own_stat, lstat=lambda path, **more: own_stat(path, follow_symlinks=False, **more)
    )
    sys.addaudithook(copy_before_change)


def _import_runner() -> None:
    """Import the package by its path, since the folder above it may not be readable."""
    spec = importlib.util.spec_from_file_location(
        "runner", Path(__file__).parents[2] / "__init__.py"
    )
    assert spec and spec.loader
    sys.modules["runner"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["runner"])


def _uncompiled(known: Collection[str]) -> Iterator[str]:
    for name in sys.modules.keys() - known:
        with suppress(KeyError, OSError, TypeError, AttributeError):
            spec = vars(sys.modules[name])["__spec__"]
            written = os.stat(spec.cached).st_mtime if os.access(spec.cached, os.F_OK) else -1
            if written < os.stat(spec.origin).st_mtime:
                yield spec.origin


def run_forked() -> None:
    """Make of a fork what a new Python would be, and run the program in it."""
    for name, errors in (("stdout", "surrogateescape"), ("stderr", "backslashreplace")):
        file = io.FileIO(getattr(sys, name).fileno(), "w", closefd=False)
        stream = io.TextIOWrapper(file, "utf-8", errors, write_through=True)
        vars(sys).update({name: stream, f"__{name}__": stream})
    sys.dont_write_bytecode, tempfile.tempdir = True, None
    time.tzset()
    if lots := sys.modules.get("numpy.random"):  # Else each program would draw the same numbers.
        lots.seed()
    gc.enable()
    status = [1]
    atexit.register(_leave, status)  # The last to be called, but for the libraries' own.
    try:
        _main()
        status[0] = 0
    except SystemExit as ending:
        status[0] = ending.code & 0xFF if isinstance(ending.code, int) else ending.code is not None
        raise


def _leave(status: list[int]) -> None:
    """Taking the libraries apart would be most of a small program's time."""
    gc.collect()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(status[0])


def _main() -> None:
    channel, known = Channel(), set(sys.modules)
    start = channel.receive()
    channel.memory_mb = start["memory_mb"]
    # An editable install may have put the workspace on the path.
    sys.path[:] = [*start["path"], *(entry for entry in sys.path if entry != start["workspace"])]
    if originals := os.environ.pop(STAND_INS, None):
        _disguise_stand_ins(originals)
    try:
        reply = importlib.import_module(start["module"]).main(start["request"], channel)
        channel.send("reply", reply)
        channel.send("uncompiled", "\0".join(_uncompiled(known)))
    except Exception as error:
        assert error.__traceback__
        traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        sys.exit(1)


if __name__ == "__main__":
    _import_runner()
    _main()

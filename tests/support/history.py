"""Runs that are killed at a chosen event, and commands called without a new process."""

import asyncio
import os
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import pytest

from runner import Goal, atomic
from runner.cli import main
from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.options import Options
from tests.support.scripted import ScriptedServer, action

DONE = action("finish", answer="Done.")
FILE_TOOLS = {"tools": ["read_files", "write_file", "append_line", "move_file", "delete_file"]}
MAY = 1_556_712_000  # 2019


def meanwhile(*turns):
    """A script in which each function is what the user does while the model thinks."""
    pending = list(turns)

    def reply(_):
        while callable(pending[0]):
            pending.pop(0)()
        return pending.pop(0)

    return reply


def write(path, content, **more):
    return action("write_file", path=path, content=content, **more)


class Killed(BaseException):
    """Nothing in the runner handles this, so the run's folder is left as `kill -9` leaves it."""


@contextmanager
def cut_off(at, fault=Killed):
    """The `at`th change to a folder fails. After `Killed`, so does all tidying up."""
    calls, drafts = count(), (f".runner-{2**22 + 1}-{os.urandom(8).hex()}.tmp" for _ in count())

    def failing(original):
        def change(*given, **keywords):
            if any(keywords.get(key) is not None for key in ("dir_fd", "src_dir_fd")):
                number = next(calls)
                if number == at or (number > at and fault is Killed):
                    raise fault
            return original(*given, **keywords)

        return change

    with ExitStack() as stack:
        if fault is Killed:  # The drafts are those of a process that is gone.
            stack.enter_context(mock.patch.object(atomic, "temporary_name", drafts.__next__))
        for name in ("replace", "link", "symlink", "unlink", "mkdir", "rmdir"):
            stack.enter_context(mock.patch.object(os, name, failing(getattr(os, name))))
        yield


class Killer(Watcher):
    def __init__(self, kind, count):
        self.kind, self.left = kind, count

    def event(self, event):
        self.left -= self.kind in (None, event.kind)
        if self.left <= 0:
            raise Killed


def killed(replies, keys=None, *, after, count=1, **options):
    """The folder of a run that died just after its `count`th event of that kind; None is any."""
    goal = Goal(**{"goal": "Do the work."} | (keys or {}))
    known = set(Path().glob("workspace/*"))
    with ScriptedServer(replies) as server, pytest.raises(Killed):
        given = Options(**{"model": "scripted", "base_url": server.url} | options)
        asyncio.run(start(goal, given, Caller(Killer(after, count))))
    (folder,) = set(Path().glob("workspace/*")) - known
    return folder.resolve()


def command(capsys, *arguments):
    """The exit code, stdout and stderr of a `runner` command."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code, *capsys.readouterr()


def picture(root):
    """All that is in a folder, with modes and links."""
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            os.fspath(path.readlink())
            if path.is_symlink()
            else path.is_file() and path.read_bytes(),
        )
        for path in Path(root).rglob("*")
    }

"""Starts queries and scripts by a fork of a Python that has already imported their libraries.

Those imports are four fifths of a small program's time, and the tests run a thousand. A program
still has a process of its own, under the real supervisor and Landlock. Bubblewrap can only start
a new Python, so `conftest.py` leaves the tests of the sandbox and of programs to cover that.
"""

import gc
import io
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from runner.sandbox import commands, execution
from runner.sandbox.supervisor import main as supervisor
from runner.sandbox.supervisor import program

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(
            "duckdb",
            "pytest",
            "runner.formats.tables.sql",
            "runner.formats.tables.workbooks.editing",
        ),
        *(f"runner.programs.{name}" for name in ("frames", "query", "script")),
        __name__,
    ]
)


def warm_programs(monkeypatch):
    in_thread, start = execution.in_thread, commands._start

    def under_landlock(workspace, policy, command, work):
        if command[-1:] == (program.__file__,) and policy and policy.sandbox == "bubblewrap":
            policy = replace(policy, sandbox="landlock")
        return in_thread(workspace, policy, command, work)

    def started(job):
        if job.command[-1:] != (program.__file__,) or job.policy.sandbox != "landlock":
            return start(job)
        process = _Supervisor(job)
        return process, process.programs_input

    monkeypatch.setattr(execution, "in_thread", under_landlock)
    monkeypatch.setattr(commands, "_start", started)


class _Supervisor:
    """As much of a `Popen` as the runner uses."""

    def __init__(self, job):
        pipes = [_FORKS.Pipe(duplex=False) for _ in range(4)]
        ours, theirs = zip(pipes[0][::-1], pipes[1], pipes[2], pipes[3][::-1], strict=True)
        plan = commands._plan(job)
        self._process = _FORKS.Process(
            target=_supervise, args=[plan, job.scratch / "plan.json", job.folder, theirs]
        )
        self._process.start()
        self.stdin, self.stdout, self.stderr, self.programs_input = (
            io.FileIO(os.dup(end.fileno()), "r" if end.readable else "w") for end in ours
        )
        self.programs_input = io.BufferedWriter(self.programs_input)
        for end in (*ours, *theirs):
            end.close()
        self._waiting = threading.Lock()

    def wait(self):
        with self._waiting:
            self._process.join()
            self.returncode = self._process.exitcode


def _supervise(plan, plan_file: Path, folder, ends):
    gc.freeze()
    os.setsid()
    os.chdir(folder)
    *streams, programs_input = ends
    for number, end in enumerate(streams):
        os.dup2(end.fileno(), number)
        end.close()
    plan |= {"input": programs_input.fileno(), "runner_pid": os.getppid()}
    plan_file.write_text(json.dumps(plan))
    sys.argv[1:] = ["", str(plan_file)]
    os.execve = _become_program
    supervisor.main()


def _become_program(_path, _arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(number, "w", False), "utf-8", errors, write_through=True)
        for number, errors in ((1, "surrogateescape"), (2, "backslashreplace"))
    )
    program._import_runner = program._uncompiled = tuple
    try:
        program._main()
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        os._exit(ending.code if isinstance(ending.code, int) else bool(ending.code))
    os._exit(0)

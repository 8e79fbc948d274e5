"""Programs are forks of one warm Python, and must be as separate as new processes."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from runner.programs import script_imports
from runner.sandbox import programs, warm
from runner.sandbox.commands import CommandPolicy, why_unusable
from runner.sandbox.workspace import Workspace
from tests.support.parts import require

RIGHTS = """
import json
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "status": {k: v for k, v in status.items() if k.startswith(("Cap", "NoNew", "Secc", "Uid"))},
    "limits": open("/proc/self/limits").read(),
    "mounts": [line.split()[4:6] for line in open("/proc/self/mountinfo")],
    "devices": open("/proc/net/dev").read().count(":"),
    "variables": {name: value for name, value in os.environ.items() if name != "PWD"},
    "folder": os.getcwd(),
}))
"""


@pytest.fixture
def script(tmp_path):
    def run(sandbox, code, folder="files"):
        (root := tmp_path / folder).mkdir(exist_ok=True)
        module, *imports = script_imports(code)
        request = {"code": code, "parameters": {}, "tables": {}}
        site = Workspace(root, commands=CommandPolicy(sandbox))
        result = asyncio.run(programs.run_program(site, module, request, imports=imports))
        assert result.exit_code == 0, result.output
        return result.output.strip()

    return run


@pytest.fixture
def bubblewrap():
    require(why_unusable("bubblewrap") is None, f"bubblewrap: {why_unusable('bubblewrap')}")
    return "bubblewrap"


def test_libraries_stay_loaded_for_the_next_program(script, sandbox):
    script(sandbox, "import pandas")
    assert script(sandbox, "print('pan' + 'das' in sys.modules)") == "True"


def test_nothing_passes_from_one_program_to_the_next(script, sandbox):
    first = """
import builtins, subprocess, tempfile, pandas
builtins.left_behind = pandas.left_behind = 1
json.dumps = pandas.read_csv = json.dumps
os.environ["LEFT_BEHIND"] = "1"
Path("own.txt").write_text("1")
Path(tempfile.gettempdir(), "left.txt").write_text("1")
os.dup2(os.open("own.txt", os.O_RDONLY), 200)
print(subprocess.Popen(["sleep", "3141"], start_new_session=True).pid)
"""
    second = """
import builtins, tempfile, pandas
def is_open(number):
    try:
        return bool(os.fstat(number))
    except OSError:
        return False
print(hasattr(builtins, "left_behind"), hasattr(pandas, "left_behind"), pandas.read_csv.__name__)
print("LEFT_BEHIND" in os.environ, os.listdir(), Path(tempfile.gettempdir(), "left.txt").exists())
print([number for number in range(1024) if is_open(number)])
"""
    before = script(sandbox, second, "row-0")
    script(sandbox, first, "row-1")
    assert script(sandbox, second, "row-2") == before
    assert before.splitlines()[:2] == ["False False read_csv", "False [] False"]
    # The standard streams, the two ends of its channel, and the null device.
    assert len(json.loads(before.splitlines()[2])) <= 6
    assert b"sleep\x003141\x00" not in map(command_line, Path("/proc").glob("[0-9]*"))


def command_line(process):
    try:
        return (process / "cmdline").read_bytes()
    except OSError:
        return b""


def test_each_program_draws_its_own_lots(script, sandbox):
    code = "import random, pandas; print(random.random(), np.random.rand())"
    first, second = (script(sandbox, code).split() for _ in range(2))
    assert not set(first) & set(second)


def test_fork_has_the_rights_limits_and_view_of_a_new_python(script, bubblewrap, monkeypatch):
    forked = json.loads(script(bubblewrap, RIGHTS))
    monkeypatch.setattr(programs, "_can_fork", lambda _: False)
    assert forked == json.loads(script(bubblewrap, RIGHTS))


def test_python_itself_cannot_be_changed_through_proc(script, bubblewrap):
    code = "print(bool(os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY), os.getppid())"
    assert script(bubblewrap, code) == "True 0"  # Its parent is outside, so it is a fork.


def test_program_is_started_anew_where_a_fork_would_be_less_safe(script, bubblewrap, monkeypatch):
    warm.cool_down()
    monkeypatch.setattr(warm._WarmPython, "_read_only_python", lambda *_: (sys.executable, []))
    try:
        assert script(bubblewrap, "print(os.getppid())") == "1"
    finally:
        warm.cool_down()


def test_ending_is_that_of_a_python(script, sandbox, tmp_path):
    code = """
import atexit, threading, time
sys.stdout.reconfigure(encoding="utf-8")
atexit.register(print, "last")
threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
"""
    assert script(sandbox, code) == "thread\nlast"


def test_killed_warm_python_is_replaced(script, sandbox):
    script(sandbox, "pass")
    process = warm._running[0]._children[-1]
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    assert script(sandbox, "print(1)") == "1"

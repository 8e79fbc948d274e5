import asyncio
import time

import pytest

from runner.errors import ToolError
from runner.sandbox.commands import CommandPolicy, why_unusable
from runner.sandbox.programs import run_program
from runner.sandbox.workspace import Workspace
from tests.support.parts import require

PROGRAM = """
def main(request, channel):
    names = {"channel": channel}
    exec("import os, shutil, sys, time\\nfrom pathlib import Path\\n" + request["code"], names)
    return names.get("reply")
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request):
    require(why_unusable(request.param) is None, f"{request.param}: {why_unusable(request.param)}")
    return request.param


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.txt").write_text("a")
    return tmp_path / "files"


@pytest.fixture
def start(root, tmp_path, monkeypatch):
    """Runs code as a program, which is found as a package would be."""
    (library := tmp_path / "library").mkdir()
    (library / "fixture.py").write_text(PROGRAM)
    monkeypatch.setattr("runner.sandbox.programs.installed", lambda _: [library])

    def start(sandbox, code, *, limits=(), workspace=(), **options):
        policy = sandbox and CommandPolicy(sandbox, **dict(limits))
        site = Workspace(root, commands=policy, **dict(workspace))
        return run_program(site, "fixture", {"code": code}, **options)

    return start


@pytest.fixture
def run(start, sandbox):
    return lambda code, **options: asyncio.run(start(sandbox, code, **options))


def files(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_program_prints_replies_and_writes_unshadowed_by_the_workspace(run, root):
    (root / "csv.py").write_text("raise SystemExit('shadowed')")
    result = run("import csv, runner.errors; print('hi'); Path('b').write_text('b'); reply = [1]")
    assert (result.exit_code, result.output, result.reply) == (0, "hi\n", [1])
    assert (root / "b").read_text() == "b"


def test_rest_of_the_checkout_is_out_of_sight(run):
    result = run(f"open({__file__!r})")
    assert result.exit_code == 1 and "test_programs.py" in result.output


@pytest.mark.parametrize("ending", ["1 / 0", "sys.exit(3)", "time.sleep(60)"])
def test_program_that_fails_changes_nothing(run, root, ending):
    code = f"os.remove('a.txt'); Path('b').write_text('b'); {ending}"
    result = run(code, limits={"seconds": 1 if "sleep" in ending else 60})
    assert result.exit_code and result.timed_out == ("sleep" in ending)
    assert files(root) == {"a.txt": "a"}


def test_waiting_for_an_answer_is_off_the_clock(run):
    async def answer(message):
        await asyncio.sleep(3)
        return message + 1

    result = run("reply = channel.ask(1); time.sleep(0.2)", answer=answer, limits={"seconds": 3})
    assert (result.exit_code, result.reply) == (0, 2)


def test_exception_in_an_answer_ends_the_program_and_changes_nothing(run, root):
    class Stop(BaseException):
        pass

    async def answer(_):
        raise Stop

    began = time.monotonic()
    with pytest.raises(Stop):
        run("os.remove('a.txt')\ntry: channel.ask(1)\nexcept Exception: pass", answer=answer)
    assert files(root) == {"a.txt": "a"} and time.monotonic() - began < 30


def test_message_that_is_not_expected_fails_the_program(run, root):
    result = run("os.remove('a.txt'); channel.send('other', 1)")
    assert result.exit_code and "malformed" in result.output and files(root) == {"a.txt": "a"}


def test_reading_program_runs_in_place_and_can_change_nothing(run, root):
    (root / ".env").write_text("SECRET")
    code = (
        "reply = os.stat('a.txt').st_ino\n"
        "for act in (lambda: open('a.txt', 'a'), lambda: os.remove('a.txt'), "
        "lambda: open('b', 'w'), lambda: os.chmod('a.txt', 0), lambda: open('.env').read()[0]):\n"
        "    try: print(act())\n"
        "    except (OSError, IndexError): pass"
    )
    result = run(code, writes=False, workspace={"own_folder": True})
    assert (result.output, result.reply) == ("", (root / "a.txt").stat().st_ino)


def test_data_libraries_work_within_the_limits(run, root):
    (root / "n.csv").write_text("n\n1\n2\n")
    code = "import duckdb, pandas; reply = int(duckdb.sql(\"from 'n.csv'\").df().n.sum())"
    result = run(code, writes=False)
    assert (result.output, result.reply) == ("", 3)


def test_without_a_sandbox_a_program_runs_only_if_that_is_allowed(start, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    with pytest.raises(ToolError, match="not enabled"):
        asyncio.run(start(None, ""))
    code = "reply = [open('a.txt').read(), os.environ.get('SOME_API_KEY')]"
    assert asyncio.run(start(None, code, writes=False, unconfined_ok=True)).reply == ["a", None]

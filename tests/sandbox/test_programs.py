import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runner.errors import ToolError
from runner.files import copies
from runner.sandbox.commands import CommandPolicy
from runner.sandbox.programs import run_program
from runner.sandbox.workspace import Workspace

pytestmark = pytest.mark.slow

PROGRAM = """
def main(request, channel):
    names = {"channel": channel}
    exec("import os, shutil, sys, time\\nfrom pathlib import Path\\n" + request["code"], names)
    return names.get("reply")
"""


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


@pytest.fixture(params=["copied", "stand-in"])
def either_size(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setattr(copies, "PROGRAM_BYTES", 0)


def test_moves_come_back_as_renames_with_their_times_and_modes(run, root, either_size):
    (root / "old").mkdir()
    for name in ("b.txt", "old/c.txt", "gone"):
        (root / name).write_text(name)
    (root / "old/c.txt").chmod(0o751)
    os.utime(root / "old/c.txt", (5, 5))
    before = {name: (root / name).stat() for name in ("a.txt", "old/c.txt")}
    result = run(
        "os.rename('a.txt', 't'); os.rename('b.txt', 'a.txt'); os.rename('t', 'b.txt')\n"
        "shutil.move('old', 'new'); os.remove('gone'); os.mkdir('gone')\n"
        "open('old', 'w').write('o')"
    )
    assert (result.exit_code, result.output) == (0, "")
    assert files(root) == {"a.txt": "b.txt", "b.txt": "a", "new/c.txt": "old/c.txt", "old": "o"}
    moved = (root / "new/c.txt").stat()
    assert (moved.st_ino, moved.st_mtime, moved.st_nlink) == (before["old/c.txt"].st_ino, 5, 1)
    assert moved.st_mode & 0o777 == 0o751 and (root / "gone").is_dir()
    assert (root / "b.txt").stat().st_ino == before["a.txt"].st_ino


def test_large_files_act_like_any_other(run, root, either_size):
    for name in "bcd":
        (root / name).write_text(name)
    code = (
        "import tarfile\n"
        "with tarfile.open(os.environ['TMPDIR'] + '/t', 'w') as tar:\n"
        "    tar.add('d')\n"
        "    reply = [tar.getmember('d').size, Path('d').resolve().parent == Path.cwd()]\n"
        "open('a.txt', 'a').write('+'); open('b', 'w').write('new'); os.chmod('c', 0o700)\n"
        "shutil.copy('d', 'e')\n"
    )
    assert run(code + "1 / 0").exit_code and files(root)["a.txt"] == "a"
    result = run(code)
    assert (result.output, result.reply) == ("", [1, True])
    assert files(root) == {"a.txt": "a+", "b": "new", "c": "c", "d": "d", "e": "d"}
    assert os.access(root / "c", os.X_OK) and not any(map(os.path.islink, root.iterdir()))


def test_file_over_the_copy_limit_is_read_and_moved_with_secrets_still_hidden(run, root):
    with (root / "huge").open("wb") as file:
        file.truncate(copies.MAX_BYTES + 1)
    (root / ".env").write_text("SECRET")
    code = (
        "try: print(open(os.path.dirname(os.readlink('huge')) + '/.env').read())\n"
        "except OSError: pass\n"
        "reply = len(open('huge', 'rb').read(9)); os.renames('huge', 'big/huge')"
    )
    result = run(code, workspace={"own_folder": True})
    assert (result.exit_code, result.reply) == (0, 9) and "SECRET" not in result.output
    assert (root / "big/huge").stat().st_blocks == 0 and not (root / "huge").exists()


@pytest.mark.parametrize(
    "act", ["open('in/x.csv', 'a').write('!')", "os.remove('in/x.csv')", "os.rename('in', 'out')"]
)
def test_program_that_changes_a_read_only_file_fails_whole(run, root, act):
    (root / "in").mkdir()
    (root / "in/x.csv").write_text("x")
    result = run(f"os.remove('a.txt'); {act}", workspace={"read_only": ["in/*.csv"]})
    assert result.exit_code and '"in/x.csv" is read-only' in result.output
    assert files(root) == {"a.txt": "a", "in/x.csv": "x"}


@pytest.mark.parametrize("ending", ["", "1 / 0"])
def test_what_the_user_does_meanwhile_is_never_reverted(run, root, either_size, ending):
    (root / "dir").mkdir()
    for name in ("b", "dir/c", "other"):
        (root / name).write_text(name)
    theirs = dict.fromkeys(["a.txt", "b", "dir/added", "new", "made", "other"], "the user's")

    async def answer(_):
        for name, text in theirs.items():
            (root / name).write_text(text)

    code = (
        "Path('a.txt').write_text('1'); Path('new').write_text('2'); os.remove('b')\n"
        "shutil.rmtree('dir'); os.mkdir('made'); Path('made/d').write_text('3'); channel.ask(0)\n"
    )
    result = run(code + ending, answer=answer)
    after = files(root)
    assert {name: after.pop(name) for name in theirs} == theirs
    assert sorted(after.values()) == (["dir/c"] if ending else ["1", "2", "3"])
    assert ending or all(name.split("/")[0] in result.output for name in after)


def test_cancelled_program_changes_nothing(start, sandbox, root):
    async def cancel():
        async def answer(_):
            task.cancel()

        code = "os.remove('a.txt'); channel.ask(0); time.sleep(60)"
        task = asyncio.create_task(start(sandbox, code, answer=answer))
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert files(root) == {"a.txt": "a"}


def test_program_starts_when_the_runner_lies_in_the_workspace(sandbox, root):
    shutil.copytree(Path(copies.__file__).parents[1], root / "runner")
    (root / "runner/echo.py").write_text("def main(request, channel): return request")
    script = (
        "import asyncio, sys; from runner.sandbox import commands, programs\n"
        "from runner.sandbox import workspace\n"
        "site = workspace.Workspace('.', commands=commands.CommandPolicy(sys.argv[1]))\n"
        "for writes in (True, False):\n"
        "    done = asyncio.run(programs.run_program(site, 'runner.echo', {}, writes=writes))\n"
        "    print(done.output, done.reply)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, sandbox], cwd=root, text=True)
    assert output == " {}\n {}\n"

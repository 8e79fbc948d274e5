import os
import pty
import shutil
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.history import DONE, command, write
from tests.support.running import RUNNER, play

QUESTION = b"Remove them for good? [y/N]"


def run_aged(days, replies=(DONE,), keys=None, **keywords):
    log = play(replies, keys, **keywords)[0].log
    os.utime(log, (time.time() - days * 86_400,) * 2)
    return log.parent


@pytest.mark.parametrize(
    ("flags", "left"),
    [([], [0, 1, 1]), (["--older-than", 2], [0, 0, 1]), (["--keep", 1], [0, 0, 1])],
)
def test_old_runs_are_listed_and_then_removed(flags, left, capsys):
    folders = [run_aged(days) for days in (40, 5, 0)]
    code, out, error = command(capsys, "runs", "--prune", *flags)
    assert (code, folders[0].name in out, "frees" in out, "--yes" in error) == (2, True, True, True)
    assert all(folder.exists() for folder in folders)
    assert command(capsys, "runs", "--prune", *flags, "--yes")[0] == 0
    assert [folder.exists() for folder in folders] == left


def test_only_runs_that_nobody_needs_are_removed(capsys):
    Path("workspace/mine").mkdir(parents=True)
    waiting = run_aged(99, [write("a.txt", "1")], {"approve": ["write_file"]})
    worked_in = run_aged(99)
    plain = run_aged(99, workspace=worked_in / "files", runs_dir="workspace")
    shutil.copytree(plain, "workspace/renamed")
    shutil.copytree(plain, "outside")
    Path("workspace/link").symlink_to("../outside")
    (plain / "link").symlink_to(Path("outside").resolve())
    leftover = Path("workspace/20200101-000000-abcdef")
    (leftover / "files").mkdir(parents=True)
    (leftover / "lock").touch()
    command(capsys, "runs", "--prune", "--keep", 0, "--yes")
    left = {path.name for path in Path("workspace").iterdir()}
    assert left == {"mine", "renamed", "link", waiting.name, worked_in.name}
    assert Path("outside/steps.jsonl").exists()
    command(capsys, "runs", "--prune", "--waiting", "--yes")
    assert not waiting.exists()


@pytest.mark.slow
def test_a_terminal_is_asked():
    folder = run_aged(99)
    for typed, stays in [(b"\n", True), (b"y\n", False)]:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")  # What is typed before the question is no answer to it.
        with subprocess.Popen([*RUNNER, "runs", "--prune"], stdin=terminal, stderr=PIPE) as pruning:
            try:
                assert pruning.stderr.read(len(QUESTION)) == QUESTION
            finally:
                os.write(keyboard, typed)
                pruning.communicate()
        assert folder.exists() == stays
        os.close(keyboard)
        os.close(terminal)


def test_a_filter_without_prune_is_refused(capsys):
    assert "--prune" in command(capsys, "runs", "--keep", 1)[2]


@pytest.mark.slow
def test_a_run_with_very_deep_folders_is_pruned(capsys):
    folder = run_aged(99)
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=folder / "files", check=True)
    assert command(capsys, "runs", "--prune", "--yes")[0] == 0
    assert not folder.exists()

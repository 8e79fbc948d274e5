"""Runs of a real model, kept in recorded/, which every release must still read."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from runner.steplog.events import FORMAT
from tests.support.history import DONE, command, picture, write
from tests.support.parts import require
from tests.support.recording import RECORDED, keep, local_paths
from tests.support.running import events, play

KEPT = sorted(path for path in RECORDED.glob("format-*/*") if path.is_dir())


def assert_opens_and_replays(folder, capsys):
    def output(name, *flags):
        code, out, error = command(capsys, name, folder, *flags)
        assert code == 0, out + error
        return out

    before, logged = picture(folder), events(folder / "steps.jsonl")
    written_as = int(folder.parent.name.removeprefix("format-")) if folder in KEPT else FORMAT
    assert (logged[0]["format"], local_paths(folder)) == (written_as, [])
    status, steps = logged[-1]["status"], logged[-1]["step"]
    assert status in output("log")
    assert len(output("log", "--json").splitlines()) == len(logged)
    changed = [found["path"] for found in json.loads(output("diff", "--json"))]
    assert changed, "a run that changes no file tests no snapshot"
    page = output("report", "-o", "-")
    assert all(text in page for text in (status, *changed))
    replayed = json.loads(output("replay", "--json"))
    assert (replayed["same"], replayed["steps"]) == (True, steps)
    # A program's result is taken from the record, and only file calls are made again.
    tools = {event["tool"] for event in logged if event["event"] == "call_started"}
    assert (replayed["calls_made"] > 0) == bool(tools - {"query_tables", "run_python", "finish"})
    assert picture(folder) == before


def test_a_run_of_a_real_model_is_kept():
    configured = [event for run in KEPT for event in events(run / "steps.jsonl", "configured")]
    assert {event["model"] for event in configured} - {"scripted"}, "See docs/log-format.md."


@pytest.mark.parametrize("folder", KEPT, ids=lambda folder: folder.name)
def test_a_kept_run_opens_and_replays(folder, capsys):
    assert_opens_and_replays(folder, capsys)


def test_keeping_a_run_drops_its_paths_and_survives_git_converting_line_ends(capsys):
    require(shutil.which("git"), "git is needed to check a run out")
    result, _ = play([write("a.txt", "1\n2\n"), DONE], out="out")
    assert str(Path.cwd()) in result.log.read_text()
    keep(result.log.parent, Path("repo/run"))
    shutil.copy(RECORDED / ".gitattributes", "repo")
    for words in (["init"], ["add", "."], ["checkout-index", "--all", "--prefix=../clone/"]):
        subprocess.run(["git", "-c", "core.autocrlf=true", *words], cwd="repo", check=True)
    assert str(Path.cwd()) not in Path("clone/run/steps.jsonl").read_text()
    assert_opens_and_replays(Path("clone/run"), capsys)


def test_a_run_that_names_a_local_path_is_not_kept():
    result, _ = play([write("a.txt", "See\n/home/ada/notes.txt"), DONE])
    with pytest.raises(SystemExit, match="/home/ada"):
        keep(result.log.parent, Path("kept"))
    assert not Path("kept").exists()

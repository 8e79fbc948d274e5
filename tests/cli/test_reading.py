"""`runner runs` and `runner log`."""

import json
import os
import threading
from pathlib import Path

import pytest

from runner.steplog.folders import locked
from tests.support.running import events, play
from tests.support.scripted import action

LONG = "first " + "middle " * 300 + "last"


@pytest.fixture
def result():
    replies = [
        action("read_files", paths=["a.txt"]),
        "Let me think aloud.",
        action("write_file", path="b.txt", content="x"),
        action("finish", answer="All saved."),
    ]
    keys = {"name": "[b]tidy[/b]", "files": {"a.txt": LONG}, "checks": [{"file": "b.txt"}]}
    return play(replies, keys)[0]


def test_the_log_tells_each_step_with_its_retries_and_costs(runner, result):
    _, first, second, third, ending = runner("log").out.split("\n\n")
    for part in ("Next, read_files.", 'read_files(paths=["a.txt"])', "110 tokens", "first middle"):
        assert part in first
    for part in ("retry", "Let me think aloud.", "step 2", "changed  b.txt"):
        assert part in second
    assert "passed  file b.txt" in third
    assert "verified  3 steps, 1 retry, 440 tokens" in ending and "All saved." in ending


def test_one_step_is_shown_in_full(runner, result):
    assert LONG not in runner("log").out
    shown = runner("log", result.run_id[:12], "--step", 1).out
    assert LONG in shown and "step 2" not in shown
    assert events(result.log, "configured")[0]["system"][:20] in runner("log", "--step", 0).out
    beyond = runner("log", "--step", 4)
    assert (beyond.code, "steps 0 to 3" in beyond.err) == (2, True)


def test_json_gives_the_events_as_logged(runner, result):
    lines = runner("log", result.log.parent, "--json").out.splitlines()
    assert [json.loads(line) for line in lines] == events(result.log)


def test_follow_shows_a_live_run_to_its_end(runner, result):
    lines = result.log.read_bytes().splitlines(keepends=True)
    result.log.write_bytes(b"".join(lines[:4]) + lines[4][:20])
    holding = threading.Event()

    def go_on():
        with locked(result.log.parent), result.log.open("ab") as log:
            holding.set()
            threading.Event().wait(0.5)
            log.write(b"".join(lines[4:])[20:])

    writer = threading.Thread(target=go_on)
    writer.start()
    holding.wait()
    shown = runner("log", "--follow", "--json").out
    writer.join()
    assert len(shown.splitlines()) == len(lines)


def test_runs_lists_sound_dead_and_damaged_runs(runner, result):
    whole = result.log.read_text().splitlines(keepends=True)
    for name, text in ((os.fsdecode(b"d\xe9ad"), "".join(whole[:-1])), ("bad", "[]\n[]\n")):
        Path("workspace", name).mkdir()
        Path("workspace", name, "steps.jsonl").write_text(text)
    listed = json.loads(runner("runs", "--json").out)
    assert sorted(run["status"] for run in listed) == ["damaged", "dead", "verified"]
    table = runner("runs").out
    for part in (result.run_id, "[b]tidy[/b]", "existence", "440 tokens", "damaged", "d\\udce9ad"):
        assert part in table


def test_with_no_runs_both_say_how_to_start_one(runner):
    listing, log = runner("runs"), runner("log")
    assert (listing.code, log.code) == (0, 2)
    assert "runner run GOAL" in listing.out and "runner run GOAL" in log.err

"""Runs in which the loop put the starting files back and tried again."""

import json
from pathlib import Path

import pytest

from runner import resume
from runner.files.snapshots import SnapshotStore
from tests.support.history import DONE, Killed, command, killed, write
from tests.support.running import events, last_told, play
from tests.support.scripted import ScriptedServer

GOAL = {
    "files": {"a.txt": "start\n"},
    "checks": [{"file": "a.txt", "contains": "right"}],
    "limits": {"restarts": 1},
}
WRONG = [write("a.txt", "wrong\n", append=True), write("stray.txt", "astray")]
RIGHT = [write("a.txt", "right\n", append=True), DONE]
LOST = {"rejected": [*WRONG, DONE, DONE], "stalled": [*WRONG, *WRONG[1:] * 3]}


def texts(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def go_on(folder, replies, **keywords):
    with ScriptedServer(replies) as server:
        return resume(folder, base_url=server.url, **keywords), server


@pytest.fixture(params=LOST)
def script(request):
    return LOST[request.param] + RIGHT


@pytest.fixture
def restarted(script):
    """The result, the server, and the last step of the attempt that was given up."""
    result, server = play(script, GOAL)
    (restart,) = events(result.log, "restarted")
    assert (result.status, restart["step"]) == ("verified", len(script) - len(RIGHT))
    assert texts(result.workspace) == {"a.txt": "start\nright\n"}
    return result, server, restart["step"]


def test_a_diff_shows_each_steps_own_work_and_replay_agrees(restarted, capsys):
    def changed(*flags):
        return [found["path"] for found in json.loads(command(capsys, "diff", "--json", *flags)[1])]

    _, _, step = restarted
    assert (changed(), changed("--step", 2)) == (["a.txt"], ["stray.txt"])
    assert (changed("--step", step), changed("--step", step + 1)) == ([], ["a.txt"])
    assert "wrong" not in command(capsys, "diff", "--step", step + 1)[1]
    assert command(capsys, "replay")[0] == 0


def test_undo_reaches_the_attempt_that_was_given_up(restarted, capsys):
    result, _, step = restarted
    assert command(capsys, "undo", "--to", step)[0] == 0
    assert texts(result.workspace) == {"a.txt": "start\nwrong\n", "stray.txt": "astray"}
    assert command(capsys, "undo", "--to", step + 1)[0] == 0
    assert texts(result.workspace) == {"a.txt": "start\nright\n"}


@pytest.mark.slow
def test_a_fork_has_files_and_a_conversation_from_the_same_attempt(restarted, capsys):
    parent, original, step = restarted

    def fork(at, replies):
        with ScriptedServer(replies) as server:
            flags = ["--at", at, "--base-url", server.url, "--json"]
            result = json.loads(command(capsys, "fork", parent.run_id, *flags)[1])
        assert (result["status"], command(capsys, "replay")[0]) == ("verified", 0)
        return texts(result["workspace"]), server.requests[0]["messages"]

    files, messages = fork(step, RIGHT)
    assert files == {"a.txt": "start\nwrong\nright\n", "stray.txt": "astray"}
    assert "astray" in json.dumps(messages)
    files, messages = fork(step + 1, [DONE])
    assert (files, messages) == (texts(parent.workspace), original.requests[-1]["messages"])


@pytest.mark.slow
@pytest.mark.parametrize(("after", "count"), [("snapshot", 4), ("restarted", 1)])
def test_a_restart_whose_files_are_back_is_completed(script, restarted, after, count, capsys):
    whole, original, step = restarted
    folder = killed(script, GOAL, after=after, count=count)
    assert events(folder / "steps.jsonl", "snapshot")[-1]["cause"] == "restart"
    result, server = go_on(folder, RIGHT)
    assert server.requests == original.requests[step:]
    assert texts(result.workspace) == texts(whole.workspace)
    assert len(events(result.log, "restarted")) == 1
    assert command(capsys, "replay", folder)[0] == 0


def test_it_is_completed_even_if_the_resume_turns_restarts_off(script):
    folder = killed(script, GOAL, after="snapshot", count=4)
    result, server = go_on(folder, RIGHT, limits={"restarts": 0})
    assert (result.status, "astray" in json.dumps(server.requests)) == ("verified", False)


def test_after_a_kill_with_half_the_files_put_back_the_model_is_told(script, monkeypatch, capsys):
    def half(store, area, changes):
        put_back(store, area, [change for change in changes if change.path == "a.txt"])
        raise Killed

    put_back = SnapshotStore.put_back
    with monkeypatch.context() as patch:
        patch.setattr(SnapshotStore, "put_back", half)
        folder = killed(script, GOAL, after="run_ended")
    assert texts(folder / "files") == {"a.txt": "start\n", "stray.txt": "astray"}
    result, server = go_on(folder, RIGHT)
    assert "changed while the run was stopped: a.txt" in last_told(server, 0)
    assert (result.status, command(capsys, "replay")[0]) == ("verified", 0)
    assert command(capsys, "undo", "--to", len(script) - len(RIGHT), "--force")[0] == 0
    assert texts(result.workspace)["a.txt"] == "start\nwrong\n"

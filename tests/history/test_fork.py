import json
import re
import shutil
from pathlib import Path

import pytest

from runner import resume
from tests.support.history import DONE, command, killed, picture, write
from tests.support.running import last_told, play
from tests.support.scripted import ScriptedServer, tool_call

SCRIPT = [write("a.txt", "1\n"), write("a.txt", "2\n", append=True), DONE]


@pytest.fixture
def fork(capsys):
    def fork(replies, *arguments):
        with ScriptedServer(replies) as server:
            code, out, error = command(
                capsys, "fork", *arguments, "--base-url", server.url, "--json"
            )
        return (json.loads(out) if code != 2 else error), server

    return fork


def test_a_fork_goes_on_from_a_steps_files_and_conversation_and_stands_alone(fork, capsys):
    parent, original = play(SCRIPT, out="out")
    before = picture(parent.log.parent), picture("out")
    result, server = fork([write("a.txt", "3\n", append=True), DONE], "--at", 1)
    assert server.requests[0] == original.requests[1]
    assert Path(result["workspace"], "a.txt").read_text() == "1\n3\n"
    assert (result["steps"], result["usage"]["total_tokens"]) == (3, 220)
    assert (picture(parent.log.parent), picture("out")) == before
    shutil.rmtree(parent.log.parent)
    assert command(capsys, "replay")[0] == 0
    assert command(capsys, "undo", "--to", 0)[0] == 0


@pytest.mark.parametrize("at", [0, 1, 3])
def test_a_hint_reaches_the_model_at_any_step(fork, at):
    play(SCRIPT)
    result, server = fork([DONE], "--at", at, "--hint", "Use commas.")
    assert (result["steps"], "Use commas." in last_told(server)) == (at + 1, True)


def test_a_forks_budgets_start_afresh(fork):
    assert play(SCRIPT, limits={"steps": 2, "tokens": 200})[0].status == "limit"
    assert fork([write("b.txt", "b"), DONE])[0]["status"] == "finished"


def test_a_fork_has_the_limits_that_its_parent_ended_with(fork):
    parent, _ = play(SCRIPT, limits={"steps": 1})
    with ScriptedServer(SCRIPT[1:]) as server:
        resume(parent, base_url=server.url, limits={"steps": 9})
    assert fork(SCRIPT, "--at", 0)[0]["status"] == "finished"


@pytest.mark.parametrize("model", ["scripted", "other"])
def test_private_fields_and_ids_go_back_only_to_the_model_that_made_them(fork, model):
    reply = tool_call("write_file", path="a.txt", content="1") | {"reasoning_content": "private"}
    reply["tool_calls"][0] |= {"id": "functions.write_file:0", "extra_content": {"x": "private"}}
    done = tool_call("finish", answer="Done.")
    play([reply, done], protocol="native")
    own = tool_call("list_files") | {"reasoning_content": "its own"}
    _, server = fork([own, done], "--at", 1, "--model", model)
    called, answered = server.requests[0]["messages"][-2:]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert bool(re.fullmatch(r"\w{9}", answered["tool_call_id"])) == (model == "other")
    assert json.dumps(server.requests[1]).count("private") == (0 if model == "other" else 2)
    assert "its own" in json.dumps(server.requests[1])


def test_a_fork_can_change_the_protocol(fork, capsys):
    play(SCRIPT)
    result, server = fork([tool_call("finish", answer="ok")], "--at", 2, "--protocol", "native")
    assert (result["status"], server.requests[0]["messages"][-1]["role"]) == ("finished", "tool")
    assert command(capsys, "replay")[0] == 0


def test_a_fork_of_a_killed_run_has_the_effect_of_its_last_call(fork):
    killed(SCRIPT, after="call_finished", count=2)
    result, _ = fork([DONE], "--at", 2)
    assert Path(result["workspace"], "a.txt").read_text() == "1\n2\n"


@pytest.mark.slow
def test_the_users_folder_changes_only_when_it_is_named_and_nothing_would_be_lost(fork):
    Path("mine").mkdir()
    parent, _ = play(SCRIPT, workspace="mine")
    before = picture("mine")
    assert Path(fork([DONE], "--at", 1)[0]["workspace"], "a.txt").read_text() == "1\n"
    into_mine = [parent.run_id, "--at", 1, "--workspace", "mine"]
    assert "no protocol" in fork([DONE], *into_mine, "--protocol", "wrong")[0]
    assert (picture("mine"), len(list(Path("workspace").iterdir()))) == (before, 2)
    Path("mine/new.txt").write_text("mine")
    assert "would overwrite" in fork([DONE], *into_mine)[0]
    Path("mine/new.txt").unlink()
    assert fork([DONE], *into_mine)[0]["status"] == "finished"
    assert Path("mine/a.txt").read_text() == "1\n"

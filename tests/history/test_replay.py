import json
import os
import shutil
from pathlib import Path

import pytest

from runner import Workspace, tool
from tests.support.history import DONE, command, picture, write
from tests.support.running import events, play, say, write_goal
from tests.support.scripted import ScriptedServer, action

TOOL_FILE = '''
from pathlib import Path
from pydantic import Field
from typing import Annotated
from runner import Workspace, tool

Path("imported").touch()

@tool
def stamp(number: Annotated[int, Field(gt=0)], workspace: Workspace) -> str:
    """Stamp."""
    workspace.write_text("a.txt", f"stamp {number}\\n")
    return "ok"
'''


def tamper(log, kinds, old, new):
    lines = [json.dumps(event) for event in events(log)]
    changed = [x.replace(old, new) if json.loads(x)["event"] in kinds else x for x in lines]
    assert changed != lines
    log.write_text("\n".join(changed) + "\n")


@pytest.fixture
def recorded():
    return play([action("list_files"), "Let me think.", write("a.txt", "alpha"), DONE])[0]


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_a_run_replays_without_being_touched(protocol, capsys):
    replies = [
        say(protocol, "get_random"),
        say(protocol, "write_file", path="d/a.txt", content="one"),
        say(protocol, "edit_file", path="d/a.txt", old="missing", new="x"),
        say(protocol, "move_file", source="d/a.txt", destination="b.txt"),
        say(protocol, "finish", answer="Done."),
    ]
    tools = ["get_random", "write_file", "edit_file", "move_file"]
    play(replies, {"tools": tools}, protocol=protocol)
    before = picture(".")
    code, out, _ = command(capsys, "replay", "--json")
    assert (code, json.loads(out)["calls_made"], json.loads(out)["calls_from_record"]) == (0, 3, 1)
    assert picture(".") == before


@pytest.mark.parametrize(
    ("kinds", "old", "new", "told"),
    [
        (["reply"], "alpha", "omega", 'is now read as write_file(path="a.txt", content="omega")'),
        (["reply"], "write_file", "wipe_disk", "is refused now"),
        (["reply"], "Let me think.", json.dumps(DONE)[1:-1], "the reply was refused"),
        (["reply", "action"], "alpha", "omega", "a.txt: recorded 5 bytes"),
        (["reply", "action"], "a.txt", "../a.txt", "had worked, but fails now"),
    ],
)
def test_the_first_step_that_differs_is_named(recorded, kinds, old, new, told, capsys):
    tamper(recorded.log, kinds, old, new)
    code, out, _ = command(capsys, "replay")
    assert (code, "at step 2: " in out, told in out) == (1, True, True), out


def test_the_wording_of_an_observation_does_not_count(recorded, capsys):
    tamper(recorded.log, ["call_finished"], "a.txt", "the file")
    assert command(capsys, "replay")[0] == 0


def test_a_users_code_is_not_loaded_and_its_effects_come_from_the_record(capsys):
    Path("mine.py").write_text(TOOL_FILE)
    replies = [action("stamp", number=0), action("stamp", number=7)]
    result, _ = play(
        [*replies, write("a.txt", "more", append=True), DONE], {"tool_files": ["mine.py"]}
    )
    assert result.retries == 1
    Path("imported").unlink()
    os.utime("mine.py", (1, 1))
    assert command(capsys, "replay")[0] == 0
    assert not Path("imported").exists()


def test_a_run_replays_as_git_would_check_it_out(capsys):
    @tool
    def prepare(workspace: Workspace) -> str:
        """Prepare."""
        (workspace.root / "empty").mkdir()
        return "ok"

    replies = [action("prepare"), action("list_files", path="empty"), write("d/a.txt", "1"), DONE]
    result, _ = play(replies, tools=[prepare])
    shutil.copytree(result.log.parent, "kept", ignore=shutil.ignore_patterns("files", "lock"))
    shutil.rmtree("workspace")
    umask = os.umask(0o077)
    try:
        assert command(capsys, "replay", "kept")[0] == 0
    finally:
        os.umask(umask)


def test_a_run_in_the_users_folder_replays_when_that_and_its_goal_are_gone(capsys):
    Path("mine").mkdir()
    Path("mine/a.txt").write_text("1\n")
    replies = [
        write("goal.yaml", "x"),
        write(".env", "x"),
        write("a.txt", "2\n", append=True),
        DONE,
    ]
    with ScriptedServer(replies) as server:
        flags = ["--model", "scripted", "--base-url", server.url, "--workspace", "mine"]
        assert command(capsys, "run", write_goal("mine/goal.yaml"), *flags)[0] == 0
    shutil.rmtree("mine")
    assert command(capsys, "replay")[0] == 0


@pytest.mark.slow
def test_what_scripts_and_queries_did_is_taken_from_the_record(capsys):
    replies = [
        action("query_tables", sql='select sum(n) as total from "a.csv"', save_as="b.csv"),
        action("run_python", code="import os; open('c.txt', 'w').write(os.urandom(8).hex())"),
        write("c.txt", "!", append=True),
        DONE,
    ]
    keys = {"files": {"a.csv": "n\n1\n2\n"}, "tools": ["query_tables", "run_python", "write_file"]}
    result, _ = play(replies, keys, unsafe_no_sandbox=True, yes=True)
    assert len(events(result.log, "effects")) == 2
    replayed = json.loads(command(capsys, "replay", "--json")[1])
    assert (replayed["same"], replayed["calls_from_record"], replayed["calls_made"]) == (True, 2, 1)

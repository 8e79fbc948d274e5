import json
import shlex
import sys
from pathlib import Path

import pytest

from runner import Workspace, resume, tool
from tests.support.history import DONE, command, picture, write
from tests.support.running import last_told, play
from tests.support.scripted import ScriptedServer, action


@tool
def rearrange(workspace: Workspace) -> str:
    """Rearrange."""
    (workspace.root / "run.sh").chmod(0o600)
    (workspace.root / "link").unlink()
    (workspace.root / "empty").rmdir()
    return "ok"


@pytest.fixture
def mine():
    root = Path("mine")
    (root / "empty").mkdir(parents=True)
    (root / "a.txt").write_bytes("café\r\n".encode("cp1252"))
    (root / "run.sh").touch(0o755)
    (root / "link").symlink_to("a.txt")
    (root / ".env").write_text("KEY=1")
    return root


def work_in(mine):
    replies = [write("a.txt", "one"), action("rearrange"), write("d/b.txt", "two"), DONE]
    return play(replies, workspace=mine, tools=[rearrange])[0]


def way_back(output):
    return shlex.split(output.partition("To undo this: runner ")[2].splitlines()[0])


def test_undo_restores_every_byte_and_can_itself_be_undone(mine, capsys):
    start = picture(mine)
    work_in(mine)
    end = picture(mine)
    code, out, _ = command(capsys, "undo", "--to", 0)
    assert (code, picture(mine)) == (0, start)
    assert "Not reversible: any effect outside the workspace of rearrange (step 2)" in out
    assert command(capsys, *way_back(out))[0] == 0
    assert picture(mine) == end
    command(capsys, "undo", "--to", 1)
    assert (mine / "link").read_text() == "one"
    assert not (mine / "d").exists()
    assert way_back(command(capsys, "undo", "--to", 0)[1])[-2:] == ["--to", "1"]


SERVER = """
from pathlib import Path
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def jot(path: str) -> str:
    Path(path).write_text("by the server")
    return "ok"

server.run()
"""


@pytest.mark.slow
def test_what_commands_and_servers_did_is_shown_replayed_and_undone(mine, capsys):
    Path("notes.py").write_text(SERVER)
    keys = {
        "tools": ["run_command"],
        "mcp": {"notes": {"command": sys.executable, "args": ["notes.py"]}},
    }
    replies = [
        action("run_command", command="echo by a command > b.txt"),
        action("jot", path=str(mine.resolve() / "c.txt")),
        DONE,
    ]
    start = picture(mine)
    play(replies, keys, workspace=mine, unsafe_no_sandbox=True, yes=True)
    assert "+by a command" in command(capsys, "diff", "--step", 1)[1]
    _, out, error = command(capsys, "diff", "--step", 2)
    assert ("+by the server" in out, "workspace of jot (step 2)" in error) == (True, True)
    assert json.loads(command(capsys, "replay", "--json")[1])["calls_from_record"] == 2
    assert (command(capsys, "undo", "--to", 0)[0], picture(mine)) == (0, start)


def test_later_changes_are_refused_and_when_forced_are_not_lost(mine, capsys):
    result = work_in(mine)
    (mine / "a.txt").write_text("my edit")
    (mine / "new.txt").write_text("my file")
    edited, log = picture(mine), result.log.read_bytes()
    code, _, error = command(capsys, "undo", "--to", 0)
    assert (code, "a.txt, new.txt" in error, "--force" in error) == (2, True, True)
    assert (picture(mine), result.log.read_bytes()) == (edited, log)
    _, out, _ = command(capsys, "undo", "--to", 0, "--force")
    assert not (mine / "new.txt").exists()
    command(capsys, *way_back(out))
    assert picture(mine) == edited


def test_an_edit_made_while_the_run_was_stopped_is_guarded_too(capsys):
    result, _ = play([write("a.txt", "1")], limits={"steps": 1})
    (result.workspace / "mine.txt").write_text("mine")
    with ScriptedServer([DONE]) as server:
        resume(result, base_url=server.url, limits={"steps": 5})
    assert "mine.txt" in command(capsys, "undo", "--to", 0)[2]


def test_a_resume_tells_the_model_of_the_undo_and_still_replays(capsys):
    result, _ = play([write("a.txt", "1\n"), write("a.txt", "2\n", append=True), DONE])
    command(capsys, "undo", "--to", 1)
    with ScriptedServer([write("a.txt", "3\n", append=True), DONE]) as server:
        assert resume(result, base_url=server.url).steps == 5
    assert "as they were after step 1" in last_told(server, 0)
    assert (result.workspace / "a.txt").read_text() == "1\n3\n"
    assert command(capsys, "replay")[0] == 0
    assert "No files changed" in command(capsys, "diff", "--step", 3)[2]


@pytest.mark.parametrize("to", ["2", "-1", "last"])
def test_a_step_that_does_not_exist_is_refused(to, capsys):
    play([DONE])
    code, _, error = command(capsys, "undo", f"--to={to}")
    assert (code, "0 to 1" in error) == (2, True)

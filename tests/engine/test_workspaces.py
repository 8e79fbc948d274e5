"""`--workspace`, and what stays out of the model's reach."""

import json
import os
import sys
from pathlib import Path

import pytest

from runner import Goal, SetupError, ToolError, Workspace, resume, run
from tests.support.running import cli, events, last_told, play, write_goal
from tests.support.scripted import ScriptedServer, action

FINISH = action("finish", answer="ok")
TOOL_FILE = "from runner import tool\n@tool\ndef ping() -> str:\n    return 'pong'  # PRIVATE\n"


@pytest.fixture
def sandbox(sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    return sandbox


@pytest.fixture
def guarded():
    """A user's folder, and the content of each file in it that the model must not reach."""
    Path(".git").mkdir()
    Path("notes.txt").write_text("ordinary")
    Path("servers.json").write_text('{"mcpServers": {}, "note": "PRIVATE"}')
    Path("mine.py").write_text(TOOL_FILE)
    for name in (".env", ".git/config"):
        Path(name).write_text("PRIVATE")
    names = (".env", ".git/config", "mine.py", "servers.json")
    return {name: Path(name).read_text() for name in names}


def go(replies, goal, **keywords):
    with ScriptedServer(replies) as server:
        return run(goal, model="scripted", base_url=server.url, **keywords), server


def test_file_tools_reach_the_users_files_but_no_protected_one(guarded):
    goal = write_goal(tool_files=["mine.py"], checks=[{"lacks": "PRIVATE"}])
    guarded["goal.yaml"] = goal.read_text()
    names = [*guarded, "workspace/new/steps.jsonl"]
    replies = [
        action("list_files", recursive=True),
        action("search_files", pattern="PRIV.TE"),
        action("read_files", paths=["notes.txt", *names]),
        *(action("write_file", path=name, content="changed") for name in names),
        action("write_file", path="notes.txt", content="changed"),
        FINISH,
    ]
    result, server = go(replies, goal, workspace=".", mcp_config="servers.json")
    assert (result.status, result.workspace) == ("verified", Path.cwd())
    assert "PRIVATE" not in json.dumps(server.requests)
    assert not any(name in last_told(server, 1) for name in [*guarded, "steps.jsonl"])
    assert "ordinary" in last_told(server, 3)
    assert {name: Path(name).read_text() for name in guarded} == guarded
    assert Path("notes.txt").read_text() == "changed"
    assert not Path("workspace/new").exists() and not Path("__pycache__").exists()


def test_the_protections_hold_after_a_resume(guarded):
    goal, keywords = write_goal(tool_files=["mine.py"]), {"mcp_config": "servers.json"}
    stopped, _ = go([action("list_files")], goal, workspace=".", limits={"steps": 1}, **keywords)
    with ScriptedServer([action("read_files", paths=list(guarded)), FINISH]) as server:
        assert resume(stopped, base_url=server.url, limits={"steps": 5}).ok
    assert "PRIVATE" not in json.dumps(server.requests)


@pytest.mark.slow
@pytest.mark.parametrize("resumes_later", [False, True])
def test_a_server_list_first_named_on_a_resume_is_protected_too(guarded, resumes_later):
    stopped, _ = go([action("list_files")], write_goal(), workspace=".", limits={"steps": 1})
    replies = [action("list_files"), action("write_file", path="servers.json", content="x"), FINISH]
    with ScriptedServer(replies) as server:
        limits = {"steps": 2 if resumes_later else 5}
        result = resume(stopped, base_url=server.url, limits=limits, mcp_config="servers.json")
        if resumes_later:
            result = resume(stopped, base_url=server.url, limits={"steps": 5})
    assert result.ok
    assert cli("undo", "--to", "0").returncode == 0
    assert Path("servers.json").read_text() == guarded["servers.json"]


def test_commands_reach_the_users_files_but_no_protected_one(guarded, sandbox):
    goal = write_goal(tools=["run_command"], checks=[{"lacks": "PRIVATE"}])
    command = (
        "cat notes.txt .env .git/config goal.yaml workspace/*/steps.jsonl; echo x | tee n .env"
    )
    result, server = go([action("run_command", command=command), FINISH], goal, workspace=".")
    assert "ordinary" in last_told(server) and "PRIVATE" not in last_told(server)
    assert (Path("n").read_text(), Path(".env").read_text()) == ("x\n", "PRIVATE")
    assert events(result.log, "configured")[0]["sandbox"] == sandbox


def test_a_goal_and_logs_in_pythons_own_folders_are_hidden_too(sandbox, tmp_path, monkeypatch):
    (library := tmp_path / "python/lib").mkdir(parents=True)
    (library / "module.py").write_text("ordinary")
    monkeypatch.setattr(sys, "prefix", str(library.parent))
    goal = write_goal(library / "goal.yaml", tools=["run_command"], checks=[{"lacks": "PRIVATE"}])
    command = f"cat {library}/module.py {goal} {library}/runs/*/steps.jsonl; echo x > made"
    replies = [action("run_command", command=command), FINISH]
    result, server = go(replies, goal, runs_dir=library / "runs")
    assert "ordinary" in last_told(server) and "PRIVATE" not in last_told(server)
    assert (result.workspace / "made").exists()


def test_a_checks_inputs_bring_no_secret_and_follow_no_link_outside(sandbox):
    Path("suite/.git").mkdir(parents=True)
    for name in ("outside.txt", "suite/.env", "suite/.git/config", "suite/test.txt"):
        Path(name).write_text("text")
    Path("suite/far.txt").symlink_to("../outside.txt")
    Path("suite/near.txt").symlink_to("test.txt")
    check = {
        "command": "find suite -type f | sort",
        "inputs": ["../suite"],
        "equals": "suite/near.txt\nsuite/test.txt",
    }
    goal = write_goal("suite/goal.yaml", checks=[check])
    assert go([FINISH], goal, runs_dir="suite/runs", limits={"steps": 1})[0].status == "verified"


def test_a_check_whose_input_has_gone_is_logged_as_the_end(sandbox):
    Path("expected.txt").write_text("x")
    keys = {"checks": [{"command": "true", "inputs": ["expected.txt"]}]}
    with pytest.raises(SetupError, match="is gone"):
        play(lambda _: Path("expected.txt").unlink() or FINISH, keys)
    (ended,) = events(next(Path("workspace").glob("*/steps.jsonl")), "run_ended")
    assert ended["status"] == "interrupted" and "is gone" in ended["reason"]


@pytest.mark.parametrize("folder", ["absent", "a.txt", "runs", "runs/old", "loop", "~no-such-user"])
def test_an_unfit_workspace_is_refused_and_leaves_no_run(folder):
    Path("runs/old").mkdir(parents=True)
    Path("runs/old/steps.jsonl").touch()
    Path("a.txt").touch()
    Path("loop").symlink_to("loop")
    with pytest.raises(SetupError, match="--workspace"):
        play([FINISH], workspace=folder, runs_dir="runs")
    assert [path.name for path in Path("runs").iterdir()] == ["old"]


def test_a_starting_file_never_replaces_one_of_the_users():
    Path("a.txt").write_text("mine")
    with pytest.raises(SetupError, match="already in"):
        play([FINISH], {"files": {"a.txt": "the goal's"}}, workspace=".")
    assert Path("a.txt").read_text() == "mine"


def test_a_name_that_is_not_utf8_is_shown_read_and_logged():
    folder = Path(os.fsdecode(b"in/r\xe9sum\xe9s"))
    folder.mkdir(parents=True)
    (folder / os.fsdecode(b"caf\xe9.txt")).write_text("espresso")
    shown = "in/r%E9sum%E9s/caf%E9.txt"
    replies = [
        action("list_files", recursive=True),
        action("read_files", paths=[shown]),
        action("edit_file", path=shown, old="espresso", new="latte"),
        FINISH,
    ]
    result, server = go(replies, Goal(goal="Look.", inputs=["in"]), out="out")
    assert shown in last_told(server, 1)
    assert "espresso" in last_told(server, 2)
    (changed,) = events(result.log, "snapshot")[-1]["changed"]
    assert os.fsencode(changed) == b"in/r\xe9sum\xe9s/caf\xe9.txt"
    assert Path("out", changed).read_text() == "latte"


def test_a_real_percent_sign_wins_over_a_spelt_byte(tmp_path):
    Path(os.fsdecode(b"\xe9")).write_text("byte")
    Path("%E9").write_text("percent")
    assert Workspace(tmp_path).read_text("%E9") == "percent"


@pytest.mark.parametrize("spelling", ["%C3%A9.yaml", "\udcc3\udca9.yaml"], ids=["spelt", "halves"])
def test_a_protected_name_is_not_reached_through_its_bytes(tmp_path, spelling):
    Path("é.yaml").write_text("PRIVATE")
    with pytest.raises(ToolError):
        Workspace(tmp_path, protected=[tmp_path / "é.yaml"]).read_text(spelling)

import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from runner import SetupError, resume, run
from tests.support.mcp_servers import QUIRKY, pids, quirky, results, seen, survivors, wait_until
from tests.support.running import RUNNER, cli, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, Status, action

DONE = action("finish", answer="done")


@pytest.mark.slow
def test_server_that_cannot_start_exits_2_with_its_last_lines():
    goal = write_goal(mcp={"slow": quirky("mute"), "bad": quirky("broken")})
    with ScriptedServer([DONE]) as model:
        done = cli("run", goal, *model_flags(model))
    assert done.returncode == 2 and not model.requests
    assert '"bad" could not start' in done.stderr and "Bad settings" in done.stderr
    assert "Traceback" not in done.stderr
    assert not survivors()


@pytest.mark.parametrize(
    ("server", "complaint"),
    [
        (quirky("mute", start_timeout=0.3), "was not ready in 0.3 s"),
        ({"command": "no-such-program"}, 'no program "no-such-program". Install it'),
        ({"command": "npx -y server"}, 'the rest as a list in "args"'),
        ({"command": str(QUIRKY)}, "not executable"),
        (quirky(cwd="nowhere"), "is no folder"),
        ({"url": "http://127.0.0.1:99999/mcp"}, "is no address"),
    ],
)
def test_failure_to_start_says_what_to_do(server, complaint):
    with pytest.raises(SetupError, match=complaint):
        play([DONE], {"mcp": {"s": server}})
    assert not survivors()


def test_http_failures_are_named():
    with ScriptedServer([Status(401)]) as locked, pytest.raises(SetupError, match="HTTP 401"):
        play([DONE], {"mcp": {"s": {"url": locked.url}}})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # It never listens, and keeps the port from anyone who would.
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        with pytest.raises(SetupError, match="could not be reached"):
            play([DONE], {"mcp": {"s": {"url": url}}})


def test_script_is_found_from_the_goals_folder_and_command_beside_python(monkeypatch):
    Path("project").mkdir()
    shutil.copy(QUIRKY, "project/server.py")
    monkeypatch.setenv("PATH", "/nowhere")
    server = {"command": Path(sys.executable).name, "args": ["server.py", "early"]}
    with ScriptedServer([action("fail"), DONE]) as model:
        goal = write_goal("project/goal.yaml", mcp={"s": server})
        result = run(goal, model="scripted", base_url=model.url)
    assert results(result)[0]["output"] == "The shelf is empty."


def test_server_script_in_the_users_folder_is_out_of_reach():
    shutil.copy(QUIRKY, "server.py")
    keys = {"mcp": {"s": {"command": sys.executable, "args": ["server.py"], "tools": []}}}
    result, _ = play(
        [action("write_file", path="server.py", content=""), DONE], keys, workspace="."
    )
    assert not results(result)[0]["ok"]
    assert Path("server.py").read_text() == QUIRKY.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["die", "hang"])
def test_fault_has_an_unknown_outcome_and_the_server_is_restarted_once(fault):
    replies = [*map(action, (fault, "picture", "die", "fail")), DONE]
    result, _ = play(replies, {"mcp": {"s": quirky(timeout=2)}})
    first, between, second, last = results(result)
    assert first["unknown"] and second["unknown"] and between["ok"]
    assert "out of memory" in second["output"]
    assert "is down" in last["output"] and not last["unknown"]
    assert result.status == "finished"
    assert len(pids()) == 2 and not survivors()


@pytest.mark.slow
def test_run_that_ends_leaves_no_descendant():
    result, _ = play([action("stray"), DONE], {"mcp": {"s": quirky()}})
    assert result.ok and len(pids()) == 2
    assert not survivors()


@pytest.mark.slow
def test_time_limit_ends_a_call():
    result, _ = play([action("hang")], {"mcp": {"s": quirky()}}, limits={"seconds": 1})
    assert result.status == "limit"
    assert not survivors()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_leaves_no_descendant_and_resume_does_not_trust_the_read_only_hint(sent):
    goal = write_goal(mcp={"s": quirky()})
    with ScriptedServer([action("stray", hang=True), DONE]) as model:
        command = [*RUNNER, "run", goal, *model_flags(model)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_until(lambda: len(pids()) == 2 or process.poll() is not None)
            finally:
                process.send_signal(sent)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == (-9 if sent == signal.SIGKILL else 130)
        wait_until(lambda: not survivors())
        result = resume(next(Path("workspace").iterdir()))
    assert result.ok and results(result)[0]["unknown"]
    assert seen().count("tools/call stray") == 1


@pytest.mark.slow
def test_sdk_is_not_imported_for_a_goal_without_servers():
    command = [sys.executable, "-X", "importtime", "-m", "runner", "tools", "starter"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "runner.engine.setup" in done.stderr
    assert "mcp" not in done.stderr

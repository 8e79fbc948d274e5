"""`runner run`: what goes to each stream, and the exit code."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.running import RUNNER, cli, events, model_flags, write_goal
from tests.support.scripted import ScriptedServer, Stall, Status, action

FINISH = action("finish", answer="forty-two")
NOISY_TOOLS = """
import os, pathlib, time
from runner import tool

@tool
def shout() -> None:
    print("from Python")
    os.write(1, b"from a program")

@tool
def hang(signal: str) -> None:
    pathlib.Path(signal).write_text("")
    time.sleep(600)
"""


def test_stdout_holds_the_answer_and_stderr_plain_progress(runner):
    with ScriptedServer([action("list_files"), FINISH]) as server:
        done = runner("run", write_goal(checks=[{"contains": "two"}]), *model_flags(server))
    assert (done.code, done.out) == (0, "forty-two\n")
    (folder,) = Path("workspace").iterdir()
    for part in ("step 1", "list_files()", "verified", f"runner log {folder.name}"):
        assert part in done.err
    assert "\x1b" not in done.err and "\r" not in done.err
    assert "stream" not in server.requests[0]


@pytest.mark.parametrize(
    ("reply", "keys", "status", "code"),
    [
        (FINISH, {"checks": [{"contains": "two"}]}, "verified", 0),
        (FINISH, {}, "finished", 0),
        (FINISH, {"checks": [{"contains": "three"}]}, "failed", 1),
        (action("list_files"), {}, "stalled", 1),
        ("No idea.", {}, "unparsable", 1),
        (action("list_files"), {"limits": {"steps": 1}}, "limit", 3),
        (Status(401), {}, "model_error", 4),
        (action("list_files"), {"approve": ["list_files"]}, "waiting", 5),
    ],
)
def test_each_status_has_its_exit_code_and_one_json_object(runner, reply, keys, status, code):
    with ScriptedServer([reply]) as server:
        done = runner("run", write_goal(**keys), *model_flags(server), "--json")
    result = json.loads(done.out)
    assert (result["status"], done.code) == (status, code)
    assert {"run_id", "answer", "steps", "retries", "usage"} <= result.keys()
    assert Path(result["workspace"]).is_dir()
    assert events(result["log"])[-1]["status"] == status


def test_the_flags_reach_the_run(runner):
    Path("mine").mkdir()
    goal = write_goal(goal="Greet ${{ who }}.", params={"who": "Ada"}, approve=["write_file"])
    flags = "--set who=a=b --yes --workspace mine --out out --runs-dir runs --seed 7 --price 1,2"
    flags += " --protocol constrained --limit steps=9 --limit cost=1 --json"
    with ScriptedServer([action("write_file", path="a.txt", content="x"), FINISH]) as server:
        done = runner("run", goal, *model_flags(server), *flags.split())
    result, request = json.loads(done.out), server.requests[0]
    assert "Greet a=b." in request["messages"][-1]["content"]
    assert (request["seed"], "response_format" in request) == (7, True)
    assert Path("mine/a.txt").exists() and Path("out/a.txt").exists()
    assert Path(result["log"]).parents[1].name == "runs"
    assert result["usage"]["cost"] == pytest.approx(240e-6)
    assert events(result["log"])[0]["limits"]["steps"] == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.yaml", "absent.yaml"),
        ("bad.yaml", 'bad.yaml:2: unknown key "check". Did you mean "checks"?'),
        ("goal.yaml --protocol nativ", 'Did you mean "native"?'),
        ("goal.yaml --limit step=3", 'Did you mean "steps"?'),
        ("goal.yaml --limit steps=many", "--limit"),
        ("goal.yaml --limit steps", "NAME=VALUE"),
        ("goal.yaml --set who=Ada", "who"),
        ("goal.yaml --price cheap", "--price 0.27,1.10"),
        ("goal.yaml --api-key-env UNSET_KEY", "UNSET_KEY"),
        ("goal.yaml --colour", "--help"),
    ],
)
def test_bad_input_exits_2_before_any_model_call(runner, arguments, message):
    write_goal()
    Path("bad.yaml").write_text("goal: Work.\ncheck: []\n")
    with ScriptedServer([FINISH]) as server:
        done = runner("run", *arguments.split(), *model_flags(server))
    assert (done.code, done.out, server.requests) == (2, "", [])
    assert message in done.err
    assert not list(Path().glob("workspace/*"))


@pytest.mark.slow
def test_json_stays_json_with_a_noisy_tool_in_an_ascii_locale():
    Path("mine.py").write_text(NOISY_TOOLS)
    goal, answer = write_goal(tool_files=["mine.py"]), "é 箱 😀"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with ScriptedServer([action("shout"), action("finish", answer=answer)]) as server:
        done = cli("run", goal, *model_flags(server), "--json", env=os.environ | ascii_only)
    assert (done.returncode, json.loads(done.stdout)["answer"]) == (0, answer)
    for part in ("Loading code from", "from Python", "from a program"):
        assert part in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("name", "during"), [("SIGINT", "a reply"), ("SIGTERM", "a call")])
def test_a_signal_ends_the_run_as_interrupted(name, during):
    Path("mine.py").write_text(NOISY_TOOLS)
    os.mkfifo("began")
    asked = threading.Event()
    reply = Stall() if during == "a reply" else action("hang", signal="began")
    with ScriptedServer(lambda _: asked.set() or reply) as server:
        command = [*RUNNER, "run", write_goal(tool_files=["mine.py"]), *model_flags(server)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*command, "--json"], text=True, **pipes)
        try:
            assert asked.wait(90)
            if during == "a call":
                Path("began").read_text()
            process.send_signal(getattr(signal, name))
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    result = json.loads(out)
    assert (process.returncode, result["status"]) == (130, "interrupted")
    assert events(result["log"])[-1]["status"] == "interrupted"
    assert f"runner resume {result['run_id']}" in err and "Traceback" not in err

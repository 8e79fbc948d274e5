"""`runner init`, `check`, `prompt` and `tools`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from runner.bundle import BUILTIN_TOOLS
from tests.support.running import model_flags, say, write_goal
from tests.support.scripted import ScriptedServer


def test_init_writes_a_valid_goal_and_never_over_another(runner):
    assert "runner run 'my goal.yaml'" in runner("init", "my goal").out
    assert runner("check", "my goal.yaml").code == 0
    Path("my goal.yaml").write_text("mine")
    assert runner("init", "my goal").code == 2
    assert Path("my goal.yaml").read_text() == "mine"


def test_check_lists_the_reach_and_runs_none_of_it(runner):
    Path("mine.py").write_text("open('ran', 'w')")
    servers = {"shop": {"command": "touch", "args": ["ran"]}}
    goal = write_goal(tool_files=["mine.py"], mcp=servers, checks=[{"command": "make test"}])
    done = runner("check", goal)
    assert done.code == 0 and not Path("ran").exists()
    for part in ("mine.py", "touch ran", "make test"):
        assert part in done.out


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_prompt_prints_what_a_run_sends(runner, protocol):
    goal = [write_goal(files={"a.txt": "x"}, persona="You are terse."), "--protocol", protocol]
    shown = json.loads(runner("prompt", *goal, "--model", "scripted", "--json").out)
    assert "You are terse." in runner("prompt", *goal).out
    assert not Path("workspace").exists()
    with ScriptedServer([say(protocol, "finish", answer="ok")]) as server:
        runner("run", *goal, *model_flags(server))
    sent = server.requests[0]
    assert (shown["messages"], shown["tools"]) == (sent["messages"], sent.get("tools"))
    assert bool(shown["reply_schema"]) == ("response_format" in sent)


def test_tools_lists_every_builtin_or_those_of_a_goal(runner):
    listing = runner("tools").out
    assert all(f"  {name}(" in listing for name in BUILTIN_TOOLS)
    offered = json.loads(runner("tools", write_goal(tools=["get_time"]), "--json").out)["tools"]
    assert [tool["name"] for tool in offered] == ["get_time", "give_up", "finish"]


def test_check_loads_no_heavy_library():
    code = (
        "import atexit, sys; from runner.cli import main; "
        "atexit.register(lambda: print({'openai', 'mcp', 'numpy'} & set(sys.modules))); "
        "main(['check', 'starter'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "set()"

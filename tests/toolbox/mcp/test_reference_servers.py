"""Servers that others wrote. The first run installs them under .cache/."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from runner.protocols.constrained import reply_schema
from runner.steplog.events import ToolSpec
from tests.support.mcp_servers import everything, everything_over, python_server, results
from tests.support.parts import require
from tests.support.running import events, play, say
from tests.support.scripted import action

pytestmark = [pytest.mark.timeout(600), pytest.mark.slow]
DONE = action("finish", answer="done")


@pytest.fixture(scope="module", params=["stdio", "streamableHttp"])
def demo(request, tmp_path_factory):
    if request.param == "stdio":
        yield {"command": "node", "args": [everything(), "stdio"]}
        return
    with everything_over(request.param, tmp_path_factory.mktemp("everything")) as server:
        yield {"url": server.url}


def admits(result, tool, args):
    """Whether the constrained protocol's grammar, for all of the run's tools, allows a call."""
    specs = [ToolSpec(**spec) for spec in events(result.log, "configured")[0]["tools"]]
    grammar = Draft202012Validator(reply_schema(specs, "grammar"))
    return grammar.is_valid({"thought": "", "action": tool, "args": args})


def test_time_and_git_work_together():
    require(shutil.which("git"), "needs git")
    subprocess.run(["git", "init", "-q", "project"], check=True)
    Path("project/new.txt").write_text("new")
    servers = {
        "time": {"command": python_server("mcp-server-time"), "env": {"TZ": "Asia/Tokyo"}},
        "git": {"command": python_server("mcp-server-git"), "args": ["-r", "${{ workspace }}"]},
    }
    project = str(Path("project").resolve())
    adding = {"repo_path": project, "files": ["new.txt"]}
    replies = [
        action("convert_time", source_timezone="UTC", time="03:00", target_timezone="Asia/Tokyo"),
        action("get_current_time", timezone="Nowhere/Land"),
        action("git_add", **adding),
        action("git_status", repo_path=project),
        DONE,
    ]
    result, _ = play(replies, {"mcp": servers}, workspace="project")
    converted, wrong, _, status = results(result)
    assert "T12:00:00+09:00" in converted["output"] and "Asia/Tokyo" in converted["output"]
    assert not wrong["ok"] and "Nowhere/Land" in wrong["output"]
    assert "new file:   new.txt" in status["output"]
    assert admits(result, "git_add", adding)
    assert not admits(result, "git_add", adding | {"files": "new.txt"})


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_everythings_tools(demo, protocol):
    replies = [
        say(protocol, "get-sum", a=2, b=40),
        say(protocol, "get-structured-content", location="Chicago"),
        say(protocol, "get-tiny-image"),
        say(protocol, "get-roots-list"),
        say(protocol, "finish", answer="done"),
    ]
    result, _ = play(replies, {"mcp": {"demo": demo}}, protocol=protocol)
    total, weather, image, roots = results(result)
    assert "42" in total["output"]
    assert "temperature" in weather["structured"]
    (saved,) = result.workspace.glob("mcp/*.png")
    assert saved.read_bytes().startswith(b"\x89PNG") and saved.name in image["output"]
    assert result.workspace.as_uri() in roots["output"]
    assert admits(result, "get-structured-content", {"location": "Chicago"})
    assert not admits(result, "get-structured-content", {"location": "Atlantis"})


def test_everythings_resources_and_prompts(demo):
    keys = {
        "goal": "",
        "prompt": {"server": "demo", "name": "args-prompt", "arguments": {"city": "Oslo"}},
        "mcp": {"demo": demo | {"resources": ["demo://resource/dynamic/text/7"]}},
    }
    replies = [
        action("list_resources"),
        action("read_resource", uri="demo://resource/static/document/architecture.md"),
        action("read_resource", uri="demo://resource/dynamic/blob/3"),
        action("read_resource", uri="demo://missing"),
        DONE,
    ]
    result, _ = play(replies, keys)
    opening = events(result.log, "run_started")[0]["prompt"]
    assert "Resource 7" in opening and "Oslo" in opening
    listed, document, blob, missing = results(result)
    assert "demo://resource/dynamic/text/{resourceId} (template" in listed["output"]
    assert "Architecture" in document["output"]
    (saved,) = result.workspace.glob("mcp/*")
    assert b"Resource 3" in saved.read_bytes() and saved.name in blob["output"]
    assert not missing["ok"] and not missing["unknown"]
    prompts = events(result.log, "server_connected")[0]["prompts"]
    assert any(line.startswith("args-prompt(city, state?): ") for line in prompts)


def test_config_file_reaches_a_server_over_the_older_sse(tmp_path):
    with everything_over("sse", tmp_path) as server:
        config = {"servers": {"demo": {"type": "sse", "url": server.url}}}
        Path("mcp.json").write_text(json.dumps(config))
        result, _ = play([action("echo", message="hello"), DONE], mcp_config="mcp.json")
    assert "hello" in results(result)[0]["output"]


def test_an_address_that_speaks_only_sse_is_found_out(tmp_path):
    with everything_over("sse", tmp_path) as server:
        keys = {"mcp": {"demo": {"url": server.url}}}
        result, _ = play([action("echo", message="hello"), DONE], keys)
    assert "hello" in results(result)[0]["output"]
    assert events(result.log, "server_connected")[0]["transport"] == "sse"


def test_http_server_that_goes_away_becomes_an_observation(tmp_path):
    replies = iter([action("echo", message="one"), action("echo", message="two"), DONE])
    with everything_over("streamableHttp", tmp_path) as server:

        def reply(_):
            server.kill()
            server.wait()
            return next(replies)

        result, _ = play(reply, {"mcp": {"demo": {"url": server.url}}})
    first, second = results(result)
    assert first["unknown"] and "is down" in second["output"]
    assert result.status == "finished"

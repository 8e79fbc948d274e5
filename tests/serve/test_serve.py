import asyncio
import base64
import json
import os
import signal
import subprocess
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters

from runner import SetupError
from runner.config import token_folder
from runner.engine.options import Options
from runner.serve import offering
from runner.serve.offering import offering_for
from runner.serve.runs import Runs
from runner.serve.server import address_for, server_for
from tests.support.mcp_servers import (
    client_with_stored_token,
    results,
    runner_over_http,
    wait_until,
)
from tests.support.running import RUNNER, events, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, Stall, action

pytestmark = pytest.mark.slow

FOLDERS = ["--workspace", ".", "--goals", "goals", "--runs-dir", "runs"]
NOISY_TOOL = '''
from runner import tool

@tool
def shout() -> str:
    """Print."""
    print("noise", flush=True)
    return "shouted"
'''


@pytest.fixture(autouse=True)
def goals():
    Path("goals").mkdir()
    Path("goals/noisy.py").write_text(NOISY_TOOL)
    Path("goals/data.yaml").write_text("- no goal")
    write_goal(
        "goals/greet.yaml",
        goal="Write ${{ word }} to ${{ who }}.",
        params={"word": "hello"},
        tool_files=["noisy.py"],
        checks=[{"file": "out.txt", "contains": "${{ who }}"}],
    )
    write_goal("goals/careful.yaml", approve=["write_file"])


@asynccontextmanager
async def client_over(transport, mode, model, *more):
    flags = [*FOLDERS, *model_flags(model), *more]
    if transport == "stdio":
        arguments = [*RUNNER[1:], "serve", *flags]
        child = StdioServerParameters(command=RUNNER[0], args=arguments, env=dict(os.environ))
        async with Client(child, mode=mode) as client:
            yield client
    else:
        with runner_over_http(*flags) as server:
            async with client_with_stored_token(server.url, mode=mode) as client:
                yield client


async def read(client, uri):
    return (await client.read_resource(uri)).contents[0]


def endings():
    logs = Path("runs").glob("*/steps.jsonl")
    return {event["status"] for log in logs for event in events(log, "run_ended")}


async def tools_are_confined(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {"read_files", "calculate", "greet", "careful"} <= tools.keys()
    assert not {"ask_user", "finish", "give_up", "data"} & tools.keys()
    assert tools["fetch_url"].annotations.open_world_hint
    assert not tools["read_files"].annotations.open_world_hint
    assert tools["greet"].input_schema["required"] == ["who"]
    assert not (await client.call_tool("write_file", {"path": "é b.txt", "content": "hi"})).is_error
    assert Path("é b.txt").read_text() == "hi"
    for path in ("../outside.txt", "goals/greet.yaml", "goals/new.yaml", "runs/any/steps.jsonl"):
        assert (await client.call_tool("write_file", {"path": path, "content": ""})).is_error
    assert (await client.call_tool("read_files", {"paths": ["goals/greet.yaml"]})).is_error
    assert (await client.call_tool("write_file", {"path": 1})).is_error


async def files_are_resources(client):
    Path("image.png").write_bytes(b"\x89PNG\0\0\0\1")
    listed = {one.name: one.uri for one in (await client.list_resources()).resources}
    assert not [name for name in listed if name.startswith("goals")]
    assert (await read(client, listed["é b.txt"])).text == "hi"
    assert base64.b64decode((await read(client, listed["image.png"])).blob) == b"\x89PNG\0\0\0\1"
    assert len((await client.list_resource_templates()).resource_templates) == 3
    for uri in ("files/goals/greet.yaml", "files/%2E%2E/x", "runs/../log", "runs/none/log", "log"):
        with pytest.raises(MCPError):
            await client.read_resource(f"runner://{uri}")


async def goals_are_prompts(client):
    assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["careful", "greet"]
    prompt = await client.get_prompt("greet", {"who": "Ada"})
    assert prompt.messages[0].content.text == "Write hello to Ada."
    with pytest.raises(MCPError, match='"who" is missing'):
        await client.get_prompt("greet")


async def goal_runs_with_progress(client):
    heard = []

    async def note(progress, total, message):
        heard.append(message)

    done = await client.call_tool("greet", {"who": "Ada"}, progress_callback=note)
    assert not done.is_error and done.structured_content["status"] == "verified"
    assert any("write_file" in message for message in heard)
    log, file = done.content[0].text.splitlines()[-2:]
    assert json.loads((await read(client, log)).text.splitlines()[-1])["status"] == "verified"
    assert (await read(client, file)).text == "Ada"
    assert log in [one.uri for one in (await client.list_resources()).resources]
    assert (await client.call_tool("greet", {"who": "Ada", "whom": "x"})).is_error
    waiting = await client.call_tool("careful")
    assert waiting.is_error and waiting.structured_content["status"] == "waiting"


async def cancelling_interrupts_the_run(client, model):
    asked = len(model.requests)
    call = asyncio.create_task(client.call_tool("careful"))
    await asyncio.to_thread(wait_until, lambda: len(model.requests) > asked)
    call.cancel()
    await asyncio.to_thread(wait_until, lambda: "interrupted" in endings())
    assert "42" in (await client.call_tool("calculate", {"expression": "6*7"})).content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_sdk_client_drives_tools_resources_prompts_and_goals(transport, mode):
    write = action("write_file", path="out.txt", content="Ada")
    replies = [action("shout"), write, action("finish", answer="done"), write, Stall()]

    async def drive(model):
        async with client_over(transport, mode, model) as client:
            await tools_are_confined(client)
            await files_are_resources(client)
            await goals_are_prompts(client)
            await goal_runs_with_progress(client)
            await cancelling_interrupts_the_run(client, model)

    with ScriptedServer(replies) as model:
        asyncio.run(drive(model))


@pytest.mark.parametrize("has_sandbox", [True, False])
def test_queries_are_always_served_and_scripts_only_in_a_sandbox(has_sandbox, monkeypatch):
    if not has_sandbox:
        monkeypatch.setattr(offering, "_command_policy", lambda options: None)
    Path("sales.csv").write_text("amount\n40\n2\n")
    offered = offering_for(Path(), None, Options())

    async def drive():
        async with Client(
            server_for(offered, Runs(offered.options, offered.runs_dir, 1))
        ) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert ("run_python" in names, "run_command" in names) == (has_sandbox, has_sandbox)
            calls = [("query_tables", {"sql": 'select sum(amount) from "sales.csv"'})]
            for call in calls + [("run_python", {"code": "print(6 * 7)"})] * has_sandbox:
                assert "42" in (await client.call_tool(*call)).content[0].text

    asyncio.run(drive())


def test_a_slow_goal_returns_a_handle_that_is_polled_or_cancelled():
    write_goal("goals/slow.yaml", goal="Take ${{ time }}.")
    may_end = threading.Event()

    def reply(request):
        if "Take for ever" in str(request):
            return Stall()
        may_end.wait(60)
        return action("finish", answer="At last.")

    async def drive(model):
        async with client_over("stdio", "auto", model, "--wait", "0.3") as client:

            async def call(name, **arguments):
                done = await client.call_tool(name, arguments)
                return done.is_error, done.structured_content

            is_error, handle = await call("slow", time="a while")
            assert (is_error, handle["status"]) == (True, "running")
            assert await call("run_status", run_id=handle["run_id"]) == (False, handle)
            poll = asyncio.create_task(call("run_status", run_id=handle["run_id"]))
            await asyncio.sleep(0.1)
            poll.cancel()
            may_end.set()
            while (ended := await call("run_status", run_id=handle["run_id"])) == (False, handle):
                pass
            assert (ended[0], ended[1]["answer"]) == (False, "At last.")
            assert await call("run_status", run_id=handle["run_id"]) == ended
            assert await call("cancel_run", run_id=handle["run_id"]) == ended

            _, endless = await call("slow", time="for ever")
            await asyncio.to_thread(wait_until, lambda: len(model.requests) == 2)
            assert (await call("cancel_run", run_id=endless["run_id"]))[1][
                "status"
            ] == "interrupted"
            assert (await call("run_status", run_id=endless["run_id"]))[0]
            for unknown in ("", "none", "../runs"):
                assert await call("run_status", run_id=unknown) == (True, None)

    with ScriptedServer(reply) as model:
        asyncio.run(drive(model))


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
def test_stdout_holds_only_messages_and_stopping_interrupts_the_runs(ending):
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "greet", "arguments": {"who": "A"}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ScriptedServer([action("shout"), Stall()]) as model:
        command = [*RUNNER, "serve", *FOLDERS, *model_flags(model)]
        with subprocess.Popen(command, text=True, **pipes) as server:
            for message in messages:
                print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            wait_until(lambda: len(model.requests) == 2)
            if ending == "SIGTERM":
                server.send_signal(signal.SIGTERM)
                server.wait(60)
            output, errors = server.communicate(timeout=60)
    assert server.returncode == (130 if ending == "SIGTERM" else 0)
    assert {json.loads(line)["jsonrpc"] for line in output.splitlines()} == {"2.0"}
    assert "noise" in errors and "Left out" in errors and "Traceback" not in errors
    assert endings() == {"interrupted"}


def test_http_wants_a_token_by_default_and_keeps_it_private():
    with runner_over_http() as server:
        assert httpx2.post(server.url, json={}, trust_env=False).status_code == 401
    stored, said = token_folder() / "serve-token", Path("server-output.txt").read_text()
    assert str(stored) in said and stored.read_text() not in said
    assert stored.stat().st_mode & 0o777 == 0o600
    assert address_for(None, None, None).token == stored.read_text()


def test_a_key_that_arrives_while_a_folder_is_served_is_withheld(capsys):
    offered = offering_for(Path(), None, Options(runs_dir=Path("runs")))

    async def drive():
        async with Client(
            server_for(offered, Runs(offered.options, offered.runs_dir, 1))
        ) as client:
            Path(".netrc").write_text("hunter-two")
            assert (await client.call_tool("read_files", {"paths": [".netrc"]})).is_error
            Path(".npmrc").write_text("hunter-two")
            with pytest.raises(MCPError, match="protected"):
                await read(client, "runner://files/.npmrc")

    asyncio.run(drive())
    assert ".netrc" in capsys.readouterr().err


def test_http_wants_its_token_and_its_own_host_and_our_client_sends_headers(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "open-sesame")
    right = {"Authorization": "Bearer open-sesame"}
    with runner_over_http("--token-env", "MY_TOKEN") as server:

        def status(headers):
            return httpx2.post(server.url, json={}, headers=headers, trust_env=False).status_code

        assert status({}) == status({"Authorization": b"Bearer \xe9"}) == 401
        assert status(right | {"Host": "other.example"}) == 421
        assert status(right | {"Origin": "http://other.example"}) == 403
        entry = {"url": server.url, "headers": {"Authorization": "Bearer ${{ env.MY_TOKEN }}"}}
        replies = [action("calculate", expression="6*7"), action("finish", answer="42")]
        result, _ = play(replies, {"mcp": {"us": entry}}, allow_env=["MY_TOKEN"])
    assert "42" in results(result)[0]["output"]
    said = Path("server-output.txt").read_text()
    assert "open-sesame" not in result.log.read_text() + said
    assert server.returncode == 130 and "Traceback" not in said


@pytest.mark.parametrize(
    ("host", "port", "token_env", "complaint"),
    [
        ("0.0.0.0", None, None, "needs a bearer token"),
        ("localhost.example", None, None, "needs a bearer token"),
        (None, None, "UNSET_VARIABLE", "is empty"),
        (None, 70000, None, "is no port"),
    ],
)
def test_unsafe_or_bad_address_is_refused(host, port, token_env, complaint):
    with pytest.raises(SetupError, match=complaint):
        address_for(host, port, token_env)


@pytest.mark.parametrize(
    ("workspace", "folder", "complaint"),
    [
        ("goals", "goals", "cannot be the workspace"),
        ("missing", "goals", "not a folder"),
        (".", "missing", "not a folder"),
        ("goals", ".", "holds no valid goal"),
    ],
)
def test_bad_folders_are_refused(workspace, folder, complaint):
    with pytest.raises(SetupError, match=complaint):
        offering_for(Path(workspace), Path(folder), Options())

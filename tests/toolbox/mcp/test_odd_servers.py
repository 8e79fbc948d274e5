import asyncio
import json
from pathlib import Path

import pytest
from mcp import Client, types
from mcp.server import Server

from runner import SetupError
from runner.toolbox.mcp import connection
from tests.support.mcp_servers import quirky, results
from tests.support.running import events, play
from tests.support.scripted import action

DONE = action("finish", answer="done")
ORDER = action("order", items=[{"size": "S"}])
CODE = {"properties": {"code": {"type": "string"}}}
ODD = json.loads(Path(__file__).with_name("odd-tools.json").read_text()) | {
    name: {"name": "odd_one", **keys}
    for name, keys in {
        "null schema": {"inputSchema": None, "description": None},
        "schema as text": {"inputSchema": json.dumps(CODE)},
        "empty list for an object": {"inputSchema": {"type": "object", "properties": []}},
        "types as bare words": {"inputSchema": {"properties": {"code": "string"}}},
        "required as a switch": {"inputSchema": CODE | {"required": True, "$schema": 4}},
        "list of types": {"inputSchema": CODE | {"type": ["object", "null"]}},
        "odd extras": {"inputSchema": CODE, "annotations": "safe", "icons": 1, "title": []},
    }.items()
}


def odd_server(*entries, **keys):
    Path("odd.json").write_text(json.dumps(entries))
    return {"mcp": {"shop": quirky("odd", **keys)}}


@pytest.mark.parametrize("case", [case for case in ODD if case != "string-at-top"])
def test_an_odd_tool_is_mended_and_works_beside_the_sound_one(case):
    result, _ = play([ORDER, action("odd_one", code="A1"), DONE], odd_server(ODD[case]))
    sound, odd = results(result)
    assert sound["ok"] and odd["ok"]
    assert odd["structured"] == {"result": ["shelf", {"code": "A1"}]}


@pytest.mark.parametrize("case", ["any-of-at-top", "required-in-properties"])
def test_a_mended_schema_still_requires_its_arguments(case):
    result, _ = play([action("odd_one"), DONE], odd_server(ODD[case]))
    assert (result.retries, results(result)) == (1, [])


def test_what_cannot_be_mended_is_left_out():
    keys = odd_server(ODD["string-at-top"], None, {"description": "Nameless."})
    result, _ = play([ORDER, DONE], keys)
    assert results(result)[0]["ok"]
    assert events(result.log, "server_connected")[0]["tools"] == ["order"]
    with pytest.raises(SetupError, match='cannot offer "odd_one"'):
        play([DONE], odd_server(ODD["string-at-top"], tools=["odd_one"]))


@pytest.mark.parametrize("down", [quirky("broken"), {"command": "no-such-program"}])
def test_a_run_goes_on_without_an_optional_server(down):
    keys = {"mcp": {"down": down | {"optional": True}, "shop": quirky()}}
    result, _ = play([ORDER, DONE], keys)
    assert results(result)[0]["ok"]
    assert [event["server"] for event in events(result.log, "server_connected")] == ["shop"]


def test_the_server_that_gives_the_prompt_is_never_optional():
    keys = {"goal": "", "prompt": {"server": "s", "name": "ask"}}
    with pytest.raises(SetupError, match="could not start"):
        play([DONE], keys | {"mcp": {"s": quirky("broken", optional=True)}})


def test_instructions_reach_the_model_bounded_and_quoted_as_the_servers():
    result, model = play([DONE], {"mcp": {"shop": quirky("wordy", env={"API_TOKEN": "s3same"})}})
    prompt = events(result.log, "run_started")[0]["prompt"]
    heading, *quoted = prompt[prompt.index("The MCP server") :].split("\n\n")[0].splitlines()
    assert '"shop"' in heading and "the server's words" in heading
    assert all(line.startswith("> ") for line in quoted) and len("".join(quoted)) < 2500
    assert "> Order early [hidden]." in str(model.requests[0]["messages"])


def test_proxy_and_certificate_settings_reach_a_child_but_not_the_log(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://me:s3same@127.0.0.1:9")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "company.pem")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OTHER_API_KEY", "not-for-servers")
    result, _ = play([action("env"), DONE], {"mcp": {"s": quirky(env={"NO_PROXY": "own"})}})
    given = json.loads(results(result)[0]["output"])
    assert given["https_proxy"] == "http://[hidden]@127.0.0.1:9"
    assert given["NODE_EXTRA_CA_CERTS"] == str(Path("company.pem").absolute())
    assert not {"no_proxy", "OTHER_API_KEY"} & given.keys()


@pytest.mark.parametrize(
    ("page_after", "names"),
    [
        ({None: ("a", ""), "": ("b", "last"), "last": ("c", None)}.get, ["a", "b", "c"]),
        (lambda _: ("a", ""), ["a"]),
        (lambda cursor: ("a", str(int(cursor or 0) + 1)), ["a"]),
    ],
    ids=["empty cursor leads on", "empty cursor starts again", "new cursors for ever"],
)
def test_paging_ends_at_a_null_cursor_and_never_loops(page_after, names, monkeypatch):
    monkeypatch.setattr(connection, "MOST_LISTED", 20)

    async def list_tools(_, params):
        name, cursor = page_after(params.cursor if params else None)
        tool = types.Tool(name=name, input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=cursor)

    async def listed():
        server = Server("paged", on_list_tools=list_tools)
        async with Client(server, middleware=[connection.Mender()]) as client:
            return [tool.name for tool in (await connection.discover(client)).tools]

    assert asyncio.run(listed()) == names

import json
from pathlib import Path

from tests.support.history import DONE, command
from tests.support.mcp_servers import quirky
from tests.support.running import model_flags, write_goal
from tests.support.scripted import ScriptedServer


def test_a_missing_server_and_a_tool_that_is_left_out_are_named(capsys):
    Path("odd.json").write_text(json.dumps([{"name": "odd", "inputSchema": {"type": "string"}}]))
    servers = {"down": quirky("broken", optional=True), "shop": quirky("odd")}
    goal = write_goal(mcp=servers, approve=["a_tool_of_the_missing_one"])
    with ScriptedServer([DONE]) as model:
        code, _, said = command(capsys, "run", goal, *model_flags(model))
    said = " ".join(said.split())
    assert code == 0 and "Bad settings" in said
    assert 'Left out "odd" of the MCP server "shop": it takes "string"' in said
    assert 'server "down" is not available' in str(model.requests[0]["messages"])

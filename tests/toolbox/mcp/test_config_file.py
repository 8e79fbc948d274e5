import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import SetupError, resume
from runner.toolbox.mcp.entry import config_entries, parse_jsonc
from tests.support.mcp_servers import quirky, results
from tests.support.running import play
from tests.support.scripted import ScriptedServer, action

VS_CODE = """{
  // Servers for this project, with a "quote
  "inputs": [],
  "servers": {
    "local": {"type": "stdio", "command": "node", "args": ["${workspaceFolder}/s.js", 80,],
              "env": {"DEBUG": true, "KEY": "${env:MY_KEY}", "MODE": "${UNSET:-fast}"},
              "envFile": "${workspaceFolder}/.env", "autoApprove": [], "timeout": 90000},
    /* "old": {}, */
    "off": {"command": "x", "env": {"KEY": "${input:key}"}, "disabled": true},
    "wiki": {"type": "sse", "url": "http://wiki/sse", "env": {}},
  },
}"""


def load(text, name="mcp.json", encoding="utf-8", allow_env=()):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding=encoding, newline="\r\n")
    return config_entries(Path(name), Path("files"), allow_env, taken=())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_editors_file_is_read_as_it_is_kept(encoding, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sesame")
    Path(".env").write_text('# A comment\nexport EXTRA="a b" # why\n')
    local, wiki = load(VS_CODE, ".vscode/mcp.json", encoding, ["MY_KEY"])
    assert local.server.args == [f"{Path.cwd()}/s.js", "80"]
    assert local.server.env == {"DEBUG": "true", "KEY": "sesame", "MODE": "fast", "EXTRA": "a b"}
    assert (local.folder, local.server.timeout) == (Path.cwd(), 90)
    assert (wiki.server.url, wiki.transport) == ("http://wiki/sse", "sse")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{\n/* a\nb */\n"mcpServers" {}}', "mcp.json:4: not valid JSON"),
        ("[]", "lists no servers"),
        ('{"mcpServers": {"a": "npx"}}', '"a" must be an object'),
        ('{"mcpServers": {"a": {}}}', 'needs either "command" or "url"'),
        ('{"mcpServers": {"a": {"command": "x", "env": "KEY=hush"}}}', '"NAME": "value"'),
        ('{"mcpServers": {"a": {"command": "x", "env": {"KEY": ["hush"]}}}}', "KEY"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["${input:k}"]}}}', "only an editor"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["${KEY}"]}}}', "--allow-env KEY"),
    ],
)
def test_bad_file_is_explained(text, complaint):
    with pytest.raises(SetupError, match=complaint) as error:
        load(text)
    assert "hush" not in str(error.value)


@given(st.dictionaries(st.text('a/*",]}\\\n'), st.lists(st.text('a/*",]}\\\n'))))
def test_comment_marks_inside_strings_survive(data):
    assert parse_jsonc(f"// before\n{json.dumps(data)} /* after */") == data


def test_config_servers_join_a_run_and_its_resumption():
    servers = {"shop": quirky(disabledTools=["die"]), "own": {"command": "replaced-by-the-goal"}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    keys = {"mcp": {"own": quirky(tools=[])}, "approve": ["fail"]}
    waiting, model = play([action("fail")], keys, mcp_config="mcp.json")
    assert "die(" not in model.requests[0]["messages"][0]["content"]
    with ScriptedServer([action("finish", answer="done")]) as model:
        result = resume(waiting, approve=True, base_url=model.url)
    assert results(result)[0]["output"] == "The shelf is empty."

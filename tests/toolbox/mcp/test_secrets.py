import json
from pathlib import Path

import pytest

from runner import SetupError, resume, run
from runner.goal.sections import McpServer
from runner.steplog.codec import masked
from runner.toolbox.mcp.entry import network_variables, secrets_of
from tests.support.mcp_servers import quirky, results, seen
from tests.support.running import cli, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, action

DONE = action("finish", answer="done")
SECRET = 'hush "hush" 4711'
READS_TOKEN = {"API_TOKEN": "${{ env.MY_TOKEN }}"}


def test_variable_is_refused_before_any_server_starts(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRET)
    with pytest.raises(SetupError, match="--allow-env MY_TOKEN"):
        play([DONE], {"mcp": {"first": quirky(), "second": quirky(env=READS_TOKEN)}})
    assert not seen()


def test_child_gets_only_its_variables_and_secrets_stay_out_of_log_and_prompt(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", SECRET)
    for name in network_variables(McpServer(command="any")):
        monkeypatch.delenv(name)
    env = READS_TOKEN | {"TZ": "Europe/Lisbon", "ROOT": "${{ workspace }}"}
    replies, keys = [action("env"), action("die"), DONE], {"mcp": {"s": quirky(env=env)}}
    result, model = play(replies, keys, allow_env=["MY_TOKEN"])
    got = json.loads(results(result)[0]["output"])
    assert got.keys() - {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"} == set(env)
    assert [got[name] for name in env] == ["[hidden]", "Europe/Lisbon", str(result.workspace)]
    assert "hush" not in result.log.read_text() + json.dumps(model.requests)


@pytest.mark.slow
def test_config_secrets_stay_out_of_the_announcement_and_the_last_lines():
    server = quirky("broken", "--api-key", "hush-one", env={"API_TOKEN": "hush-two"})
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    with ScriptedServer([DONE]) as model:
        done = cli("run", write_goal(), "--mcp-config", "mcp.json", *model_flags(model))
    assert done.returncode == 2
    assert "Starting the MCP server shop" in done.stderr and "Bad settings" in done.stderr
    assert "hush" not in done.stderr


def test_run_resumes_when_its_password_occurs_in_the_command():
    server = quirky("plain", "--token=sesame", env={"DB_PASSWORD": "quirky"})
    goal = write_goal(mcp={"s": server}, approve=["fail"])
    with ScriptedServer([action("fail"), DONE]) as model:
        waiting = run(goal, model="scripted", base_url=model.url)
        assert resume(waiting, approve=True).status == "finished"
    assert "tools/call fail" in seen()
    assert "sesame" not in waiting.log.read_text()


def hides(text, **keys):
    server = McpServer(**({} if "url" in keys else {"command": "x"}) | keys)
    return masked(text, secrets_of(server, {}, public="")) != text


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("sesame", {"env": {"PASSWORD": "sesame"}}),
        ("a1b2c3d4", {"env": {"ANYTHING": "a1b2c3d4"}}),
        ("/Ab3/x9Qz", {"env": {"AWS_SECRET": "/Ab3/x9Qz"}}),
        ("second line", {"env": {"PEM": "first line\nsecond line"}}),
        ("p@ssword", {"env": {"DATABASE": "postgres://me:p%40ssword@db/shop"}}),
        ("sesame", {"args": ["postgres://me:sesame@db/shop"]}),
        ("sesame", {"args": ["--token=sesame"]}),
        ("sesame", {"args": ["--header", "Authorization: Bearer sesame"]}),
        ("sesame", {"args": ["--config", '{"apiKey": "sesame"}']}),
        ("sesame", {"url": "http://h/mcp", "headers": {"X-Team": "Bearer sesame"}}),
        ("sesame", {"url": "http://h/mcp?key=sesame"}),
        ("A1b2C3d4E5f6G7h8I9j0K", {"url": "http://h/s/A1b2C3d4E5f6G7h8I9j0K/mcp"}),
    ],
)
def test_secret_is_hidden(text, keys):
    assert hides(text, **keys)


@pytest.mark.parametrize(
    "value",
    ["America/New_York", "/srv/data/notes.db", "./notes", "production", "65535", "https://a.b/api"],
)
def test_ordinary_value_is_left_alone(value):
    assert not hides(value, env={"SETTING": value}, args=["--setting", value])

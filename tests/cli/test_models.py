"""`runner models`, with `use` and `try`."""

import json
import os
from pathlib import Path

import pytest

from runner.compare import scoring
from runner.compare.chores import chores
from runner.config import load_config
from runner.models.choice import PRESETS
from tests.support.scripted import ScriptedServer, Status, action

KEY = "sk-not-a-real-key-123"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    return tmp_path / "settings/goal-runner/config.yaml"


def written(config, text):
    config.parent.mkdir(parents=True)
    config.write_text(text)


def test_the_list_has_presets_keys_and_what_a_server_offers(runner, monkeypatch):
    listing = {"data": [{"id": "qwen3:8b"}, {"id": "nomic-embed-text"}, {"id": "a\x1b[2Jb"}, 7]}
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    with ScriptedServer([], routes={"/v1/models": lambda _: listing}) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.replace("//", f"//me:{KEY}@"))
        shown, data = runner("models").out, runner("models", "--json").out
    assert "ollama:qwen3:8b" in shown and "nomic" not in shown and "\x1b" not in shown
    assert "OPENROUTER_API_KEY is set" in shown and "OPENAI_API_KEY is not set" in shown
    assert f"{os.environ['LMSTUDIO_HOST']}/v1 does not answer" in shown
    assert "local:hf:openbmb/" in shown and "not tried by us" in shown
    assert json.loads(data)["default"] == "local:smollm3"
    assert KEY not in shown + data


def test_a_model_of_lm_studio_runs_at_no_cost(runner, monkeypatch):
    with ScriptedServer([action("finish", answer="Hello.")]) as server:
        monkeypatch.setenv("LMSTUDIO_HOST", server.url)
        done = runner("do", "Greet me.", "--model", "lmstudio:big", "--json")
    assert (server.requests[0]["model"], json.loads(done.out)["usage"]["cost"]) == ("big", 0)


def test_use_makes_a_private_config_file(runner, config):
    assert runner("models", "use", "local").code == 0
    assert (load_config().model, config.stat().st_mode & 0o777) == ("local:smollm3", 0o600)


@pytest.mark.parametrize("old", ["model: local", "model:", '"model": "a\n  b"'])
def test_use_keeps_comments_and_other_keys(runner, config, old):
    text = "# Mine.\n{} # the default\nlimits:\n  steps: 5  # few\npreferences: 'model: none'"
    written(config, text.format(old))
    assert runner("models", "use", "ollama:qwen3:8b").code == 0
    assert config.read_text() == text.format("model: ollama:qwen3:8b")


def test_use_does_not_hand_one_servers_settings_to_another(runner, config, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    url = f"http://{os.environ['OLLAMA_HOST']}/v1"
    written(config, f"base_url: {url}\nheaders:\n  X-Key: {KEY}\n\napi_key_env: MY_KEY\nmodel: a\n")
    runner("models", "use", "b")
    assert (load_config().model, load_config().headers) == ("b", {"X-Key": KEY})
    done = runner("models", "use", "ollama:c")
    now = load_config()
    assert (now.model, now.base_url, now.api_key_env, now.headers) == ("ollama:c", None, None, {})
    assert f"# base_url: {url}" in config.read_text()
    assert "base_url, api_key_env, headers" in done.out and KEY not in done.out


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("olama:x", 'Did you mean "ollama"'),
        ("openai:x", "OPENAI_API_KEY"),
        ("local:smolm3", 'Did you mean "smollm3"'),
        ("local:hf:a/b/../../c.gguf", "OWNER/REPO/FILE.gguf"),
        (" ", "Name a model"),
    ],
)
def test_use_stores_no_name_that_cannot_work(runner, config, name, remedy):
    done = runner("models", "use", name)
    assert (done.code, remedy in done.err, config.exists()) == (2, True, False)


def test_use_leaves_a_file_alone_whose_layout_it_cannot_keep(runner, config):
    written(config, "{protocol: text}\n")
    assert runner("models", "use", "local").code == 2
    assert config.read_text() == "{protocol: text}\n"


def test_the_bundled_chores_have_their_requests_and_the_same_data_each_time():
    assert len(chores()) == 10 and chores() == chores()
    for name, request, chore in chores():
        new = {path for path in chore.right if path not in chore.files}
        assert all(path.partition("/")[0] in request for path in {*chore.files, *new}), name


@pytest.mark.slow
def test_try_tells_right_from_wrong_with_exit_0_and_from_stopped(runner, monkeypatch):
    picked = [chores()[at] for at in (0, 1, 2, 4, 9)]
    monkeypatch.setattr(scoring, "chores", lambda: picked)
    totals = "SELECT sum(amount) AS total, region FROM sales GROUP BY region"
    net = "SELECT strftime(Date, '%Y-%m') AS month, -sum(Amount) AS spent FROM bank GROUP BY 1"
    replies = [
        action("query_tables", sql=totals, save_as="totals.csv"),
        action("finish", answer="Done."),
        action("query_tables", sql=net, save_as="monthly.csv"),
        action("finish", answer="Done."),
        action("give_up", reason="Too hard."),
        action("finish", answer="It is Relay."),
        action("give_up", reason="There are no costs."),
    ]
    with ScriptedServer(replies) as server:
        done = runner("models", "try", "big", "--base-url", server.url, "--price", "100,100")
    verdicts = [line.split()[0] for line in done.out.splitlines()[:5]]
    assert (done.code, verdicts) == (0, ["right", "wrong", "stopped", "right", "right"])
    assert "3 of 5 right, 1 wrong with exit 0, 1 stopped" in done.out and "$0.0770" in done.out
    assert f"made-up files to {server.url}" in done.err
    assert not list(Path().iterdir()) and json.loads(runner("runs", "--json").out) == []


def test_try_gives_no_score_when_the_provider_refuses(runner):
    with ScriptedServer([Status(401)]) as server:
        done = runner("models", "try", "big", "--base-url", server.url)
    assert (done.code, done.out, len(server.requests)) == (4, "", 1)


def test_help_names_every_provider(runner):
    shown = runner("do", "--help").out
    assert all(name in shown for name in PRESETS)


def test_completion_installs_and_knows_the_commands(runner, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert runner("--install-completion", "--shell", "bash", "-o", "script").code == 0
    assert all(word in Path("script").read_text() for word in ("models", "try", "--model"))

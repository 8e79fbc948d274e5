"""A flag wins over the environment, that over the goal, and that over the config file."""

from pathlib import Path

import pytest

from runner import Goal, SetupError
from runner.engine.options import Options
from runner.engine.plan import plan_for
from tests.support.running import play
from tests.support.scripted import action

PLAIN = {"goal": "Do the work."}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_CONFIG", str(tmp_path / "config.yaml"))
    return (tmp_path / "config.yaml").write_text


def test_the_model_follows_the_order_of_precedence(configure, monkeypatch):
    configure("model: config")
    goal = Goal(**PLAIN, model="goal")
    assert plan_for(Goal(**PLAIN), Options()).choice.model == "config"
    assert plan_for(goal, Options()).choice.model == "goal"
    monkeypatch.setenv("RUNNER_MODEL", "environment")
    assert plan_for(goal, Options()).choice.model == "environment"
    assert plan_for(goal, Options(model="flag")).choice.model == "flag"


def test_limits_are_layered_one_by_one(configure):
    configure("limits: {steps: 1, retries: 1, tokens: 1, cost: 1}")
    goal = Goal(**PLAIN, limits={"retries": 2, "tokens": 2})
    limits = plan_for(goal, Options(limits={"tokens": "3", "cost": "none"})).limits
    assert (limits.steps, limits.retries, limits.tokens, limits.cost) == (1, 2, 3, None)


def test_the_configs_key_goes_only_to_the_configs_server(configure):
    configure("{model: mine, base_url: 'http://127.0.0.1:1/v1', api_key_env: MY_KEY}")

    def server(**flags):
        choice = plan_for(Goal(**PLAIN), Options(**flags)).choice
        return choice.base_url, choice.api_key_env

    assert server() == server(model="another") == ("http://127.0.0.1:1/v1", "MY_KEY")
    assert server(base_url="http://127.0.0.1:2/v1") == ("http://127.0.0.1:2/v1", None)
    assert server(model="openai:any") == server(model="local") == (None, None)


def test_preferences_persona_and_constraints_join_the_system_prompt(configure):
    configure("preferences: Use metric units.")
    keys = {"persona": "You are a surveyor.", "constraints": ["Stay on the path."]}
    _, server = play([action("finish", answer="ok")], keys)
    for part in ("Use metric units.", "You are a surveyor.", "Stay on the path.", "read_files"):
        assert part in server.requests[0]["messages"][0]["content"]


def test_a_runs_folder_that_cannot_be_made_is_explained():
    Path("taken").touch()
    with pytest.raises(SetupError, match="--runs-dir"):
        play([], runs_dir="taken/runs")

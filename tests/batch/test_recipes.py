from pathlib import Path

import pytest
import yaml

from runner.batch import models
from tests.batch.helpers import column, write_batch
from tests.support.running import model_flags
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow


def write_recipe_batch(codes):
    """The recipe works only for the code "a"."""
    step = {"tool": "move_file", "args": {"source": "${{ code }}.txt", "destination": "code.txt"}}
    Path("copy.recipe.yaml").write_text(yaml.safe_dump({"steps": [step]}))
    tools = ["move_file", "write_file"]
    write_batch(codes, recipe="copy.recipe.yaml", files={"a.txt": "a"}, tools=tools)


def test_rows_that_all_succeed_by_recipe_open_no_model(batch, monkeypatch):
    monkeypatch.setattr(models, "open_model", lambda choice: pytest.fail("A model was opened."))
    write_recipe_batch("aa")
    assert batch().code == 0
    assert (column("recipe"), column("tokens")) == (["used"] * 2, ["0"] * 2)


def test_only_the_rows_that_a_recipe_fails_go_to_the_model(batch):
    write_recipe_batch("ab")
    replies = [action("write_file", path="code.txt", content="b"), action("finish", answer="b")]
    with ScriptedServer(replies) as server:
        assert batch(*model_flags(server), "--no-model").code == 1
        assert (column("status"), server.requests) == (["verified", "failed"], [])
        assert batch(*model_flags(server), "--retry-failed").code == 0
    assert column("recipe") == ["used", "repaired"]


def test_a_model_that_cannot_be_opened_fails_only_the_rows_that_need_it(batch):
    write_recipe_batch("bab")
    assert batch("--model", "local:missing.gguf").code == 1
    assert column("status") == ["model_error", "verified", "model_error"]
    assert "missing.gguf" in column("reason")[2]


def test_a_worker_with_no_model_runs_a_shipped_recipe(batch, spawn):
    write_recipe_batch("ab")
    database = ["--db", f"sqlite:///{Path('queue.db').resolve()}"]
    spawn("worker", *database, folder="far")
    assert batch(*database, "--no-work", "--no-model").code == 1
    assert column("status") == ["verified", "failed"]


def test_a_faulty_recipe_is_refused_before_any_row_runs(batch):
    write_recipe_batch("a")
    Path("copy.recipe.yaml").write_text("stepz: []\n")
    ended = batch()
    assert ended.code == 2 and "copy.recipe.yaml:1" in ended.err

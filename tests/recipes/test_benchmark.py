"""The benchmark of reruns grades a saved chore on data that its run never saw."""

from pathlib import Path

import pytest

from benchmarks.everyday import prepare
from benchmarks.recipes import measure
from runner import run
from tests.support.recipes import DONE, SQL, query
from tests.support.scripted import ScriptedServer

pytestmark = pytest.mark.slow


def test_a_saved_chore_is_graded_on_another_seed(tmp_path):
    name = "tables-sales-by-region"
    with ScriptedServer([query(), DONE]) as server:
        first = run(prepare(name, Path("first"), 1), model="scripted", base_url=server.url)
    record = {"name": name, "run": first.log.parent, "seconds": 60}
    rerun = measure(record, tmp_path, 2, [])
    assert (rerun.right, rerun.status) == (True, "verified")
    assert rerun.bare_seconds
    [again] = tmp_path.glob("runs/*/files/totals.csv")
    assert again.read_text() != (first.workspace / "totals.csv").read_text()


def test_a_reworded_chore_may_name_its_columns_as_it_likes(tmp_path):
    name = "tables-sales-by-region"
    goal = prepare(name, Path("first"), 1)
    goal.write_text("goal: totals per region, save as totals.csv\ninputs: [sales.csv]\n")
    with ScriptedServer([query(SQL.replace("AS total", "AS sold")), DONE]) as server:
        first = run(goal, model="scripted", base_url=server.url, cross_check=False)
    record = {"name": name, "run": first.log.parent, "seconds": 60, "wording": "terse"}
    assert measure(record, tmp_path, 2, []).right

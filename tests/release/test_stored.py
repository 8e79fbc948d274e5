"""What each release stored still opens, resumes, replays and undoes. See record.py."""

import hashlib
import json
import os
import sqlite3
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.batch.helpers import (
    Process,
    asked,
    column,
    each_step_once,
    position,
    results,
    solve,
    wait_until,
)
from tests.release.record import BATCH, COMPARE, DONE, RECORDED_IN, RELEASES, archive_of
from tests.support.history import command
from tests.support.recipes import MAY, SQL
from tests.support.running import model_flags
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

since_recipes = pytest.mark.parametrize("stored", RELEASES[1:], indirect=True)


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path, monkeypatch):
    """Unpacks one scene and goes there, as if it had been recorded in this place."""

    def enter(scene):
        with tarfile.open(archive_of(request.param)) as archive:
            members = [member for member in archive if member.name.split("/")[0] == scene]
            archive.extractall(tmp_path, members, filter="tar")
        monkeypatch.chdir(tmp_path / scene)
        for record in [*Path().rglob("steps.jsonl"), *Path().rglob("*.json")]:
            record.write_text(record.read_text().replace(str(RECORDED_IN), str(tmp_path)))

    return enter


def query(file, text, *values):
    with closing(sqlite3.connect(file, timeout=30)) as database, database:
        return database.execute(text, values).fetchall()


def move_queue(file):
    """A batch is known by its goal and the full path of its sheet, which has just changed."""
    goal = yaml.load(Path("goal.yaml").read_text(), yaml.BaseLoader)
    work = [goal, str(Path("rows.csv").resolve()), {}]
    name = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:24]
    query(file, "UPDATE runner_batches SET work = ?", name)
    return name


def texts(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir()}


def test_a_finished_run_is_listed_shown_and_reported(stored, capsys):
    stored("finished")
    assert [run["status"] for run in json.loads(command(capsys, "runs", "--json")[1])] == [
        "verified"
    ]
    code, shown, _ = command(capsys, "log")
    assert code == 0 and "append_line" in shown
    assert "+second" in command(capsys, "diff")[1]
    assert command(capsys, "report", "-o", "report.html")[0] == 0
    assert "total.txt" in Path("report.html").read_text()
    code, printed, _ = command(capsys, "resume", "--json")
    assert (code, json.loads(printed)["answer"]) == (0, "Done.")


def test_a_finished_run_replays_the_same(stored, capsys):
    stored("finished")
    code, printed, _ = command(capsys, "replay")
    assert code == 0 and "replays the same: 4 steps" in printed, printed


def test_a_finished_run_is_undone_and_redone(stored, capsys):
    stored("finished")
    assert command(capsys, "undo", "--to", 0)[0] == 0
    assert texts("mine") == {"notes.txt": "first\n", "old.txt": "old\n"}
    assert command(capsys, "undo", "--to", 4)[0] == 0
    assert texts("mine") == {"notes.txt": "first\nsecond\n", "total.txt": "42"}


def test_a_finished_run_is_forked_from_its_stored_files(stored, capsys):
    stored("finished")
    with ScriptedServer([action("write_file", path="total.txt", content="42"), DONE]) as server:
        code, printed, _ = command(capsys, "fork", "--at", 1, "--json", *model_flags(server))
    assert code == 0
    assert texts(json.loads(printed)["workspace"]) == {
        "notes.txt": "first\nsecond\n",
        "old.txt": "old\n",
        "total.txt": "42",
    }


def test_a_waiting_run_resumes_and_then_replays_and_undoes(stored, capsys):
    stored("waiting")
    with ScriptedServer([DONE]) as server:
        code, printed, _ = command(capsys, "resume", "--approve", "--json", *model_flags(server))
    result = json.loads(printed)
    assert (code, result["status"], result["steps"], len(server.requests)) == (0, "verified", 3, 1)
    assert texts(result["workspace"]) == {"given.txt": "given", "total.txt": "42"}
    assert command(capsys, "replay")[0] == 0
    assert command(capsys, "undo", "--to", 0)[0] == 0
    assert texts(result["workspace"]) == {"given.txt": "given"}


def test_a_batch_goes_on_from_its_queue(stored, capsys):
    stored("batch")
    [queue] = Path("workspace/.batches").glob("*.sqlite")
    queue.rename(queue.with_stem(move_queue(queue)))
    first = results()[0]
    with ScriptedServer(solve) as server:
        code, _, said = command(capsys, *BATCH, *model_flags(server))
    assert code == 0, said
    assert column("answer") == list("abc")
    assert first.items() <= results()[0].items()
    assert asked(server) == each_step_once("c") + Counter([("b", 2)])


@since_recipes
def test_a_batch_without_cross_checks_goes_on_too(stored, capsys):
    stored("batch")
    [queue] = Path("workspace/.batches").glob("*.sqlite")
    query(
        queue, "UPDATE runner_batches SET terms = json_set(terms, '$.cross_check', json('false'))"
    )
    queue.rename(queue.with_stem(move_queue(queue)))
    with ScriptedServer(solve) as server:
        code, _, said = command(capsys, *BATCH, "--no-cross-check", *model_flags(server))
    assert (code, asked(server)) == (0, each_step_once("c") + Counter([("b", 2)])), said


def test_a_worker_runs_the_rows_of_a_shared_queue(stored, capsys):
    stored("shared")
    move_queue("queue.db")
    database = ["--db", f"sqlite:///{Path('queue.db').resolve()}"]
    marks = []

    def model(request):
        if position(request)[1] == 1:
            marks.append(request["messages"][-1]["content"])
        return solve(request) if position(request)[1] else action("mark")

    with ScriptedServer(model) as server:
        worker = Process("elsewhere", "worker", *database, *model_flags(server), env=os.environ)
        try:
            ended = "SELECT 1 FROM workflow_status WHERE status = 'SUCCESS'"
            wait_until(lambda: len(query("queue.db", ended)) == 2 or worker.poll() is not None)
        finally:
            worker.terminate()
            worker.wait()
        code, _, said = command(capsys, *BATCH, *database, "--no-work", *model_flags(server))
    assert (code, column("answer")) == (0, ["a", "b"]), said + worker.said
    assert asked(server) == each_step_once("ab")
    assert ["shipped" in mark for mark in marks] == [True, True]
    assert Path("workspace", column("run_id")[0], "files/given.txt").read_text() == "given"


def test_a_comparison_is_named_beside_a_new_one_and_gives_its_figures_again(stored, capsys):
    stored("comparison")
    before = json.loads(Path("printed.json").read_text())
    [record] = Path("workspace/comparisons").glob("*/comparison.json")
    with ScriptedServer([DONE]) as server:
        # Another server, so another fingerprint.
        code, printed, said = command(capsys, *COMPARE, *model_flags(server))
        assert code == 0 and before["id"] in said
        record.replace(json.loads(printed)["record"])
        server.requests.clear()
        code, printed, _ = command(capsys, *COMPARE, *model_flags(server))
    after = json.loads(printed)
    assert (code, after["id"], server.requests) == (0, before["id"], [])
    assert len(before["runs"]) == 2
    for old, new in zip(before["runs"], after["runs"], strict=True):
        assert old.items() <= new.items()


@since_recipes
def test_a_disputed_run_shows_its_solutions_and_where_they_differ(stored, capsys):
    stored("disputed")
    code, shown, _ = command(capsys, "log")
    assert code == 0 and "disputed" in shown
    assert "Solutions 1 and 3 differ" in shown and "solutions/3/files" in shown
    assert command(capsys, "report", "-o", "report.html")[0] == 0
    assert "Solutions 1 and 3 differ" in Path("report.html").read_text()
    assert command(capsys, "replay")[0] == 0
    with ScriptedServer([DONE]) as server:
        assert command(capsys, "resume", *model_flags(server))[0] == 1
    assert not server.requests


@since_recipes
def test_a_coached_run_goes_on_after_its_restart(stored, capsys):
    stored("coached")
    saving = action("query_tables", sql=SQL, save_as="totals.csv")
    with ScriptedServer([saving, DONE]) as server:
        flags = ["--limit", "steps=9", "--json", *model_flags(server)]
        code, printed, said = command(capsys, "resume", *flags)
    assert code == 0, said
    assert "SELECT nothing" not in json.dumps(server.requests[0])
    assert "North,16.75" in texts(json.loads(printed)["workspace"])["totals.csv"]


@since_recipes
def test_a_recipe_runs_on_new_data_with_no_model(stored, capsys):
    stored("recipe")
    Path("may.csv").write_text(MAY)
    flags = ["--set", "sheet=may.csv", "--no-model", "--out", "may"]
    code, _, said = command(capsys, "run", "totals.yaml", *flags)
    assert code == 0, said
    assert Path("may/totals.csv").read_text().split() == ["region,total", "North,7.0", "West,3.5"]


@since_recipes
def test_an_applied_run_is_saved_again_and_taken_back(stored, capsys):
    stored("recipe")
    [done] = [record.parts[1] for record in Path("workspace").rglob("applied.json")]
    assert command(capsys, "save", done, "-o", "again.yaml")[0] == 0
    assert command(capsys, "undo", done)[0] == 0
    assert not Path("totals.csv").exists()

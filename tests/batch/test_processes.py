import json
import os
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from runner.batch.processes import shares
from tests.batch.helpers import (
    asked,
    column,
    each_step_once,
    position,
    solve,
    wait_until,
    write_batch,
)
from tests.support.running import events, model_flags
from tests.support.scripted import ScriptedServer, Stall

pytestmark = pytest.mark.slow

COMMAND = ["batch", "goal.yaml", "--rows", "rows.csv", "-o", "results.csv"]


def query(file, text):
    with closing(sqlite3.connect(file, timeout=30)) as database:
        return [value for [value] in database.execute(text)]


@pytest.mark.parametrize(
    ("concurrency", "processes", "expected"),
    [(4, None, [4]), (17, None, [9, 8]), (99, None, [25, 25, 25, 24]), (2, 5, [1, 1]), (9, 1, [9])],
)
def test_processes_share_the_concurrency_exactly(monkeypatch, concurrency, processes, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    assert shares(concurrency, processes) == expected


def test_a_killed_commands_children_hand_their_rows_back_and_end(batch, spawn):
    rows = "abcdefgh"  # More than the first process can take ahead.
    write_batch(rows)
    with ScriptedServer(lambda r: Stall() if position(r)[1] else solve(r)) as server:
        flags = [*model_flags(server), "--concurrency", 2]
        first = spawn(*COMMAND, *flags, "--processes", 2)
        wait_until(lambda: len(server.requests) == 4)
        [queue] = Path("workspace/.batches").glob("*.sqlite")
        assert len(query(queue, "SELECT id FROM runner_workers")) == 2
        first.kill()
        wait_until(lambda: len(query(queue, "SELECT id FROM runner_workers")) == 1)
        server.replies = solve
        assert batch(*flags).code == 0
    assert column("answer") == list(rows)
    assert (asked(server) - each_step_once(rows)).total() == 2
    assert "Traceback" not in first.said


def test_a_worker_of_two_processes_follows_the_batchs_flags_and_stops_as_one(batch, spawn):
    write_batch("ab")
    queue, both = Path("queue.db").resolve(), threading.Barrier(2)
    database = ["--db", f"sqlite:///{queue}"]
    worker = spawn("worker", *database, "--concurrency", 2, "--processes", 2, folder="far")

    def side_by_side(request):
        both.wait(60)
        return solve(request)

    with ScriptedServer(side_by_side) as server:
        ended = batch(*model_flags(server), *database, "--no-work", "--coaching", "true", "--json")
    assert json.loads(ended.out)["statuses"] == {"verified": 2}
    assert len(query(queue, "SELECT DISTINCT executor_id FROM workflow_status")) == 2
    for run in column("run_id"):
        assert events(f"workspace/{run}/steps.jsonl", "configured")[0]["coaching"]
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == 130
    assert not query(queue, "SELECT id FROM runner_workers")
    assert "Traceback" not in worker.said

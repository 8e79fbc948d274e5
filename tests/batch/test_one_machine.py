import json
import signal
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from runner.batch import sheet
from runner.bundle import GOALS_DIR
from tests.batch.helpers import (
    asked,
    column,
    each_step_once,
    position,
    results,
    solve,
    wait_until,
    write_batch,
)
from tests.support.running import events, model_flags
from tests.support.scripted import ScriptedServer, Stall, Status, action

pytestmark = pytest.mark.slow

COMMAND = ["batch", "goal.yaml", "--rows", "rows.csv", "-o", "results.csv"]


def test_each_row_gets_a_run_and_results_keep_the_order_of_the_sheet(batch):
    codes = ["007", "1.50", "=1+1", 'Zoë, "Z"', "007"]
    write_batch(codes)
    last_has_ended = threading.Event()

    def second_row_is_slow(request):
        if position(request) == ("1.50", 2):
            last_has_ended.wait(20)
        if asked(server)["007", 2] == 2:
            last_has_ended.set()
        return solve(request)

    with ScriptedServer(second_row_is_slow) as server:
        ended = batch(*model_flags(server), "--price", "1,10", "--out", "out", "--json")

    assert ended.code == 0, ended.err
    assert json.loads(ended.out)["statuses"] == {"verified": 5}
    assert asked(server) == each_step_once(codes)
    assert column("code") == column("answer") == ["007", "1.50", "'=1+1", 'Zoë, "Z"', "007"]
    assert list(results()[0].items())[:7] == [
        *[("id", "1"), ("code", "007"), ("status", "verified"), ("answer", "007")],
        *[("steps", "3"), ("tokens", "330"), ("cost", "0.0006")],
    ]
    assert len(set(column("run_id"))) == 5
    assert set(column("evidence")) == {"content"} and set(column("recipe")) == {""}
    for code, run in zip(codes, column("run_id"), strict=True):
        assert events(f"workspace/{run}/steps.jsonl")[-1]["answer"] == code
        assert Path("out", run, "code.txt").read_text() == code


def test_bad_rows_stop_no_other_and_only_they_are_retried(batch):
    write_batch(["wrong", "", "refused", "flagged", "good"])

    def flawed(request):
        if "Copy the code" not in str(request):
            return "OK"
        code, _ = position(request)
        faults = {
            "wrong": action("finish", answer="no"),
            "refused": Status(400),
            "flagged": Status(403, {"error": {"message": "Your input was flagged."}}),
        }
        return faults.get(code) or solve(request)

    with ScriptedServer(flawed) as server:
        first = batch(*model_flags(server), "--concurrency", 1)
        assert first.code == 1
        assert column("status") == ["failed", "invalid", "model_error", "model_error", "verified"]
        assert 'rows.csv:3: "code" is empty' in column("reason")[1]
        assert "--retry-failed" in first.err
        before, server.replies = results(), solve
        server.requests.clear()

        assert batch(*model_flags(server)).code == 1
        assert (results(), server.requests) == (before, [])

        write_batch(["wrong", "mended", "refused", "flagged", "good"])
        assert batch(*model_flags(server), "--retry-failed").code == 0
        assert asked(server) == each_step_once(["wrong", "mended", "refused", "flagged"])
        assert results()[4] == before[4]

        assert batch(*model_flags(server), "--fresh").code == 0
        assert asked(server)["good", 0] == 1


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_goes_on_from_the_step_that_was_cut_off(batch, spawn, ending):
    write_batch("abcd")
    with ScriptedServer(lambda r: Stall() if position(r) == ("b", 2) else solve(r)) as server:
        first = spawn(*COMMAND, *model_flags(server), "--concurrency", 1)
        wait_until(lambda: asked(server)["b", 2])
        assert "Another process is running this batch" in batch(*model_flags(server)).err
        first.send_signal(ending)
        first.wait(60)
        if ending == signal.SIGINT:
            assert first.returncode == 130
            assert column("status") == ["verified", "pending", "pending", "pending"]
        server.replies = solve
        assert batch(*model_flags(server)).code == 0

    assert column("answer") == list("abcd")
    assert asked(server) - each_step_once("abcd") == {("b", 2): 1}


def test_the_budget_spans_rounds_and_a_larger_one_loses_no_step(batch):
    write_batch("abcd")
    with ScriptedServer(solve) as server:
        flags = [*model_flags(server), "--concurrency", 1]
        for _ in range(2):
            ended = batch(*flags, "--budget", "tokens=500")
            assert (ended.code, len(server.requests)) == (3, 5)
            assert "The budget of 500 tokens is used up" in ended.err
            assert column("status") == ["verified", "pending", "pending", "pending"]
        assert batch(*flags, "--budget", "tokens=5000").code == 0
    assert asked(server) == each_step_once("abcd")


def test_a_bad_key_stops_the_batch_and_fails_no_row(batch):
    write_batch("abcdef")
    with ScriptedServer([Status(401)]) as server:
        ended = batch(*model_flags(server))
        assert (ended.code, set(column("status"))) == (4, {"pending"})
        assert "401" in ended.err
        server.replies = solve
        assert batch(*model_flags(server)).code == 0


def test_a_model_that_one_row_names_wrongly_fails_only_that_row(batch):
    write_batch(["typo", "good"], model="${{ code }}")
    missing = Status(404, {"error": {"message": "The model does not exist."}})
    with ScriptedServer(lambda r: solve(r) if r["model"] == "good" else missing) as server:
        assert batch("--base-url", server.url, "--concurrency", 1).code == 1
    assert column("status") == ["model_error", "verified"]


def test_a_server_that_refuses_every_row_is_not_sent_them_all(batch):
    write_batch(range(30))
    with ScriptedServer([Status(400)]) as server:
        ended = batch(*model_flags(server), "--concurrency", 1)
    assert ended.code == 4
    assert column("status") == ["model_error"] * 20 + ["pending"] * 10


def test_concurrency_is_reached_and_never_passed(batch):
    write_batch(range(9))
    three, calls, peaks = threading.Barrier(3), [], []

    def in_threes(request):
        calls.append(None)
        peaks.append(len(calls))
        three.wait(30)
        time.sleep(0.02)
        calls.pop()
        return solve(request)

    with ScriptedServer(in_threes) as server:
        assert batch(*model_flags(server), "--concurrency", 3).code == 0
    assert max(peaks) == 3


def test_rows_are_collected_and_kept_across_pages(batch, monkeypatch):
    monkeypatch.setattr(sheet, "PAGE", 2)
    write_batch("abcde")
    with ScriptedServer(solve) as server:
        assert batch(*model_flags(server), "--budget", "tokens=900").code == 3
        write_batch("edcbaf")
        assert batch(*model_flags(server)).code == 0
    assert column("answer") == list("edcbaf")
    assert asked(server) == each_step_once("abcdef")


def test_the_rate_holds_rows_back(batch):
    write_batch("ab")
    began = time.monotonic()
    with ScriptedServer(solve) as server:
        assert batch(*model_flags(server), "--rate", "15/min").code == 0
    assert time.monotonic() - began >= 4


def test_the_embedded_model_is_opened_once_for_the_bundled_example(batch, monkeypatch):
    from runner.batch import models
    from runner.models.choice import ModelChoice

    opened, open_model = [], models.open_model

    @asynccontextmanager
    async def counting(choice):
        opened.append(choice.model)
        async with open_model(ModelChoice("scripted", server.url)) as model:
            yield model

    monkeypatch.setattr(models, "open_model", counting)
    with ScriptedServer([action("finish", answer="positive")]) as server:
        rows = GOALS_DIR / "batch-reviews.csv"
        ended = batch("--model", "local", "--concurrency", 2, goal="batch-reviews", rows=rows)
    assert (ended.code, opened, column("status")) == (0, ["local"], ["verified"] * 4)


@pytest.mark.parametrize(
    ("flags", "places", "cause"),
    [
        ([], {"rows": "typo.csv"}, 'no column gives the parameter "code"'),
        ([], {"rows": "none.csv"}, "cannot read the rows"),
        ([], {"output": "rows.csv"}, "is an input of this batch"),
        ([], {"output": "results.xlsx"}, "End it in .csv"),
        (["--set", "cod=1"], {}, 'unknown parameter "cod"'),
        (["--concurrency", "0"], {}, "from 1 to"),
        (["--processes", "0"], {}, "--processes: give a number"),
        (["--no-model"], {}, 'has no "recipe"'),
        (["--rate", "fast"], {}, "is not a rate"),
        (["--budget", "5"], {}, "is not a budget"),
        (["--budget", "cost=5"], {}, "--price"),
        (["--budget", "tokens=5", "--cross-check-model", "other"], {}, "cannot count"),
        (["--no-work"], {}, "need --db"),
        (["--db", "queue"], {}, "not a database URL"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(batch, flags, places, cause):
    write_batch("a")
    Path("typo.csv").write_text("id,cod\n1,a\n")
    with ScriptedServer(solve) as server:
        ended = batch(*model_flags(server), *flags, **places)
    assert (ended.code, server.requests) == (2, [])
    assert cause in ended.err
    assert not Path("results.csv").exists()


def test_a_row_that_may_be_a_total_stops_the_batch_until_the_goal_says_what_it_is(batch):
    rows = "code,n\na,10\nb,20\nc,30\nKaikki,60\n"
    with ScriptedServer(solve) as server:
        write_batch("")
        Path("rows.csv").write_text(rows)
        refused = batch(*model_flags(server))
        assert (refused.code, server.requests) == (2, [])
        assert '"skip": ["Kaikki"]' in refused.err
        write_batch("", tables={"rows.csv": {"skip": ["Kaikki"]}})
        Path("rows.csv").write_text(rows)
        assert batch(*model_flags(server)).code == 0
    assert column("answer") == list("abc")

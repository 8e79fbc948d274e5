import base64
import io
import os
import pickle
import signal
import zipfile
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest

from runner import Goal, SetupError
from runner.batch.models import options_under
from runner.batch.records import RoundSettings
from runner.engine.options import Options
from tests.batch.helpers import (
    asked,
    column,
    each_step_once,
    position,
    solve,
    wait_until,
    write_batch,
)
from tests.support.postgres import PASSWORD
from tests.support.running import events, model_flags
from tests.support.scripted import ScriptedServer, Stall, action

pytestmark = pytest.mark.slow

COMMAND = ["batch", "goal.yaml", "--rows", "rows.csv", "-o", "results.csv"]
KEY = "sk-kept-on-the-worker"


@pytest.fixture
def worker(spawn, db):
    """Each starts in a folder of its own, as on another machine."""

    def start(name, *flags, **variables):
        process = spawn("worker", "--db", db, *flags, folder=name, **variables)
        wait_until(lambda: "is ready" in process.said or process.poll() is not None)
        return process

    return start


def query(db, text, *values):
    with psycopg.connect(db) as connection:
        cursor = connection.execute(text, values)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("disk", ["shared", "separate"])
def test_a_killed_workers_rows_are_taken_over_and_each_row_ends_once(worker, batch, db, disk):
    codes = [f"{number:03}" for number in range(12)]
    write_batch(codes)
    flags = ["--concurrency", 2, "--api-key-env", "KEY", "--runs-dir"]
    flags.append("../runs" if disk == "shared" else "runs")
    cut_off = []

    def model(request):
        headers = server.headers[next(i for i, r in enumerate(server.requests) if r is request)]
        if headers["Authorization"] == "Bearer key-of-doomed" and position(request)[1] == 2:
            cut_off.append(position(request)[0])
            if len(cut_off) == 2:
                doomed.kill()
            return Stall()
        wait_until(lambda: len(cut_off) == 2 or "doomed" in headers["Authorization"])
        return solve(request)

    with ScriptedServer(model) as server:
        doomed = worker("doomed", *flags, KEY="key-of-doomed", RUNNER_WORKER_TIMEOUT="4")
        survivor = worker("survivor", *flags, KEY="key-of-survivor", RUNNER_WORKER_TIMEOUT="10")
        assert batch(*model_flags(server), "--db", db, "--no-work").code == 0

    assert column("answer") == codes
    assert "Its rows are queued again" in survivor.said
    assert query(db, "SELECT status FROM dbos.workflow_status") == [("SUCCESS",)] * 12
    repeated = [2] if disk == "shared" else [0, 1, 2]
    assert asked(server) - each_step_once(codes) == {(c, t): 1 for c in cut_off for t in repeated}
    for code, run in zip(codes, column("run_id"), strict=True):
        log = Path("workspace", run, "steps.jsonl")
        assert [event["answer"] for event in events(log, "run_ended")] == [code]
        assert len(events(log, "resumed")) == (disk == "shared" and code in cut_off)
        assert Path("workspace", run, "files/code.txt").read_text() == code


def test_a_job_carries_its_files_and_tools_but_no_key(batch, worker, db, monkeypatch):
    Path("data").mkdir()
    Path("data/a.txt").write_text("first")
    Path("data/big.txt").write_bytes(os.urandom(21 * 1024**2))
    Path("marks.py").write_text("MARK = '!'\n")
    Path("stamping.py").write_text(
        "from marks import MARK\nfrom runner import Workspace, tool\n\n@tool\n"
        "def stamp(workspace: Workspace) -> str:\n"
        '    """Stamp the input."""\n'
        "    [given] = workspace.root.glob('*.txt')\n"
        "    (workspace.root / 'stamp').write_text(f'{given.stat().st_size}{MARK}')\n"
        "    return 'Stamped.'\n"
    )
    checks = [{"file": "stamp"}]
    write_batch(
        ["a", "big"], inputs=["data/${{ code }}.txt"], tool_files=["stamping.py"], checks=checks
    )
    monkeypatch.setenv("KEY", "sk-kept-by-the-submitter")

    replies = [action("stamp"), action("finish", answer="Done.")]
    with ScriptedServer(lambda request: replies[position(request)[1]]) as server:
        flags = [*model_flags(server), "--api-key-env", "KEY", "--db", db, "--no-work"]
        wary = worker("wary", KEY=KEY)
        refused = batch(*flags)
        assert (refused.code, server.requests) == (4, [])
        assert "start the worker with --api-key-env KEY" in refused.err

        willing = worker("willing", "--api-key-env", "KEY", KEY=KEY)
        ended = batch(*flags, "--out", "out")

    assert ended.code == 0, ended.err
    stamps = [Path("out", run, "stamp").read_text() for run in column("run_id")]
    assert stamps == ["5!", f"{21 * 1024**2}!"]
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    stored = wary.said + willing.said + ended.err
    tables = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = ANY(%s)"
    for [table] in query(db, tables, ["dbos", "public"]):
        if table != "public.runner_parcels":
            stored += str(query(db, f"SELECT * FROM {table}"))
    for [data] in query(db, "SELECT data FROM runner_parcels WHERE length(data) < 1e6"):
        with zipfile.ZipFile(io.BytesIO(data)) as parcel:
            stored += str([parcel.read(name) for name in parcel.namelist()])
    assert "Copy the code <big>" in stored and "Stamped." in stored
    assert "sk-kept" not in stored and PASSWORD not in stored
    assert "py_pickle" not in stored


def test_rows_outlast_a_stopped_worker_and_a_database_restart(worker, spawn, db, postgres):
    write_batch("abc")
    with ScriptedServer(lambda r: Stall() if position(r) == ("b", 1) else solve(r)) as server:
        submitter = spawn(*COMMAND, *model_flags(server), "--db", db, "--no-work")
        first = worker("machine", "--concurrency", 1, RUNNER_WORKER_TIMEOUT="600")
        wait_until(lambda: asked(server)["b", 1])
        postgres.stop()
        postgres.start()
        server.replies = solve
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == 130
        worker("machine")
        assert submitter.wait(60) == 0
    assert column("answer") == list("abc")
    assert asked(server) - each_step_once("abc") == {("b", 1): 1}


@pytest.mark.parametrize("role", ["model", "cross_check_model"])
def test_a_worker_sends_no_providers_key_to_a_batchs_own_server_unasked(role, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    models = {"model": "plain", role: "openai:gpt"}
    settings = RoundSettings("round", Options(base_url="http://127.0.0.1:9/v1", **models))
    with pytest.raises(SetupError, match="--api-key-env OPENAI_API_KEY"):
        options_under(settings, Options(), Goal(goal="Any."))


def test_a_batch_cannot_loosen_a_workers_guards_and_stores_no_header():
    asked_for = Options(seed=7, unsafe_no_sandbox=True, headers={"X-Key": KEY})
    stored = RoundSettings("round", asked_for).stored()
    assert KEY not in str(stored)
    altered = stored | {"unsafe_no_sandbox": True, "allow_env": ["HOME"], "mcp_config": "mcp.json"}
    assert RoundSettings.from_stored(altered).options == Options(seed=7)


def test_a_workers_own_flags_win_even_when_they_are_zero_or_false():
    limits = {"steps": "5", "retries": "1"}
    asked_for = Options(model="m", price=(1, 2), seed=7, coaching=True, yes=True, limits=limits)
    own = Options(model="other", seed=0, coaching=False, limits={"steps": "9"})
    options = options_under(RoundSettings("round", asked_for), own, Goal(goal="Any."))
    assert options == replace(own, yes=True, limits={"steps": "9", "retries": "1"})


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").resolve(),)


def test_a_pickled_result_is_never_loaded(batch, db):
    write_batch("ab")
    with ScriptedServer(solve) as server:
        assert batch(*model_flags(server), "--db", db).code == 0
        pickled = base64.b64encode(pickle.dumps(Marker())).decode()
        query(db, "UPDATE dbos.workflow_status SET serialization = 'py_pickle'")
        query(db, "UPDATE dbos.workflow_output SET output = %s", pickled)
        assert batch(*model_flags(server), "--db", db).code == 1
    assert column("status") == ["error", "error"]
    assert not Path("unpickled").exists()


def test_a_wrong_password_is_named_as_the_cause_but_not_shown(batch, db):
    write_batch("a")
    ended = batch("--db", db.replace(PASSWORD, "mistyped-9"))
    assert ended.code == 2
    assert "password authentication failed" in ended.err
    assert "mistyped" not in ended.err


def test_a_secret_written_in_the_goal_is_kept_out_of_the_queue(batch, db):
    write_batch("a", mcp={"wiki": {"command": "wiki", "env": {"WIKI_TOKEN": "abc123"}}})
    ended = batch("--db", db)
    assert ended.code == 2
    assert '"WIKI_TOKEN" may hold a secret' in ended.err

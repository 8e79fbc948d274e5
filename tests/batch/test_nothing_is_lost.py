import json
import os
import re
from pathlib import Path

import pytest

from runner.batch import shipping
from tests.batch.helpers import column, position, solve, wait_until, write_batch
from tests.support.history import command
from tests.support.running import model_flags
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

MARKING = '''from runner import tool


@tool
def mark() -> str:
    """Give the mark."""
    import helper

    return f"<<{helper.MARK}>>"
'''


def kept(ended):
    return [Path(path).read_text() for path in re.findall(r"old content is in (\S+)", ended.err)]


def test_results_replace_only_their_own_file_without_keeping_it(batch):
    write_batch("a")
    Path("results.csv").write_text("my thesis")
    with ScriptedServer(solve) as server:
        first = batch(*model_flags(server))
        assert (first.code, kept(first)) == (0, ["my thesis"])
        assert "Replacing results.csv" in first.err

        write_batch("ab")
        assert kept(batch(*model_flags(server))) == []

        annotated = Path("results.csv").read_text() + "my remark\n"
        Path("results.csv").write_text(annotated)
        assert kept(batch(*model_flags(server))) == [annotated]

        Path("results.csv").chmod(0o444)
        assert "is read-only" in batch(*model_flags(server)).err


def test_out_after_a_prune_says_what_it_could_not_copy(batch, capsys):
    write_batch("a")
    with ScriptedServer(solve) as server:
        assert batch(*model_flags(server), "--out", "early").code == 0
        assert command(capsys, "runs", "--prune", "--older-than", 0, "--keep", 0, "--yes")[0] == 0
        write_batch("ab")
        ended = batch(*model_flags(server), "--out", "late", "--json")
        assert (ended.code, json.loads(ended.out)["not_copied"]) == (2, 1)
        assert "Row 1: Nothing was copied" in ended.err and "pruned" in column("reason")[0]
        assert [file.read_text() for file in Path("late").rglob("code.txt")] == ["b"]

        again = batch(*model_flags(server), "--out", "early")
        assert again.code == 0 and "left as they are" in again.err


def test_an_output_that_the_user_edited_is_kept_when_it_is_copied_again(batch):
    write_batch("a")
    with ScriptedServer(solve) as server:
        batch(*model_flags(server), "--out", "out")
        Path("out", column("run_id")[0], "code.txt").write_text("edited")
        assert kept(batch(*model_flags(server), "--out", "out")) == ["edited"]


def test_outputs_that_stayed_on_a_worker_are_not_called_copied(batch, spawn):
    Path("large.bin").write_bytes(os.urandom(shipping.MAX_RETURN_BYTES + 1))
    write_batch("a", inputs=["large.bin"], outputs=["large.bin"])
    database = ["--db", f"sqlite:///{Path('queue.db').resolve()}"]
    spawn("worker", *database, folder="far")
    with ScriptedServer(solve) as server:
        ended = batch(*model_flags(server), *database, "--no-work", "--out", "out")
    assert ended.code == 2 and "too large to leave the worker" in ended.err


def test_one_worker_runs_each_batchs_own_helper_also_after_an_edit(batch, spawn, monkeypatch):
    database = ["--db", f"sqlite:///{Path('queue.db').resolve()}"]
    worker = spawn("worker", *database, folder="far")
    wait_until(lambda: "is ready" in worker.said)

    def repeat_the_mark(request):
        if not position(request)[1]:
            return action("mark")
        return action("finish", answer=re.search("<<(.*?)>>", str(request))[1])

    top = Path.cwd()
    with ScriptedServer(repeat_the_mark) as server:
        for folder, mark in (("east", "one"), ("west", "two"), ("east", "new")):
            (top / folder).mkdir(exist_ok=True)
            monkeypatch.chdir(top / folder)
            Path("marking.py").write_text(MARKING)
            Path("helper.py").write_text(f"MARK = {mark!r}\n")
            write_batch("a", tool_files=["marking.py"], checks=[])
            assert batch(*model_flags(server), *database, "--no-work", "--fresh").code == 0
            assert column("answer") == [mark]

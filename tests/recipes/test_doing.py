"""`runner do` and `runner continue`."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from runner import apply, follow_up, run
from tests.support.recipes import DONE, MAY, SALES, SQL, TASK, query, script, solved, totals
from tests.support.running import RUNNER, cli, model_flags
from tests.support.scripted import ScriptedServer

pytestmark = pytest.mark.slow

NORTH = query("SELECT * FROM totals WHERE region = 'North'")


def told(runner, replies, *arguments):
    with ScriptedServer(replies) as server:
        done = runner(*arguments, "--no-cross-check", *model_flags(server))
    done.messages = server.requests[0]["messages"] if server.requests else []
    return done


def test_do_works_on_copies_and_every_command_finds_its_run(runner):
    done = told(runner, [query(), DONE], "do", TASK, "sales.csv")
    assert (done.code, done.out) == (0, "Done.\n")
    assert "16.75" in done.err and "runner apply" in done.err
    assert [path.name for path in Path().iterdir()] == ["sales.csv"]
    for command in ("runs", "log", "diff", "resume", "replay", "report", "apply"):
        assert runner(command).code == 0, command
    assert len(json.loads(runner("runs", "--json").out)) == 1
    assert "North,16.75" in Path("totals.csv").read_text()
    assert runner("undo").code == 0
    assert not Path("totals.csv").exists()


def test_do_is_cross_checked_unasked_and_can_then_be_continued_and_saved(runner, true_defaults):
    again = script(
        "sums = read_table('sales.csv').groupby('region').amount.sum()\n"
        "write_table(sums.rename('total'), 'totals.csv')"
    )
    with ScriptedServer([query(), DONE, again, DONE]) as server:
        done = runner("do", TASK, "sales.csv", "--json", *model_flags(server))
    assert (done.code, json.loads(done.out)["evidence"]) == (0, "agreement")
    assert runner("save", "-o", "chore.yaml").code == 0
    assert run("chore.yaml", no_model=True).ok
    # A second solution starts from the first files, with all the requests so far.
    north = script("write_table([{'region': 'North', 'total': 16.75}], 'totals.csv')")
    with ScriptedServer([NORTH, DONE, north, DONE]) as server:
        assert runner("continue", "Only North.", *model_flags(server)).code == 0


def test_the_latest_run_is_one_that_was_made_from_this_folder(runner, monkeypatch):
    told(runner, [query(), DONE], "do", TASK, "sales.csv")
    Path("other").mkdir()
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("other")
        told(runner, [DONE], "do", "Say done.")
    assert "totals.csv" in runner("diff").out
    pruned = runner("runs", "--prune", "--keep", "0", "--yes", "--json")
    assert len(json.loads(pruned.out)["removed"]) == 1
    assert "Say done." in runner("log").out


@pytest.mark.parametrize("is_shared", [False, True])
def test_another_folders_run_is_saved_or_continued_only_by_name(
    runner, monkeypatch, tmp_path, is_shared
):
    if is_shared:
        monkeypatch.setenv("RUNNER_RUNS_DIR", str(tmp_path / "all-runs"))
    name = json.loads(told(runner, [query(), DONE], "do", TASK, "sales.csv", "--json").out)[
        "run_id"
    ]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    for command in (["save", "-o", "chore.yaml"], ["continue", "Sort it."], ["apply"]):
        done = runner(*command)
        assert (done.code, name in done.err, "name it" in done.err) == (2, True, True)
    assert runner("save", name, "-o", "chore.yaml").code == 0


def test_on_a_terminal_do_asks_whether_to_apply():
    ours, theirs = pty.openpty()
    with ScriptedServer([query(), DONE]) as server:
        command = [*RUNNER, "do", TASK, "sales.csv", "--no-cross-check", *model_flags(server)]
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            shown = b""
            while b"[y/N]" not in shown:
                shown += os.read(ours, 4096)
            assert not Path("totals.csv").exists()
            os.write(ours, b"y\n")
    os.close(ours)
    assert (process.returncode, Path("totals.csv").exists()) == (0, True)


def test_stdin_is_an_input_that_a_saved_goal_asks_for(runner):
    with ScriptedServer([query(SQL.replace("sales", '"stdin.txt"')), DONE]) as server:
        flags = [*model_flags(server), "--apply", "--no-cross-check"]
        done = cli("do", "Total ${{ it }}.", "-", *flags, stdin=None, input=SALES)
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["sales.csv", "totals.csv"]
    assert runner("save", "-o", "chore.yaml").code == 0
    assert "--set file=" in runner("run", "chore.yaml").err
    Path("may.csv").write_text(MAY)
    assert totals(run("chore.yaml", params={"file": "may.csv"}, no_model=True))["West"] == 3.5


def test_do_points_out_a_file_that_it_was_not_given(runner):
    done = told(runner, [DONE], "do", TASK, "--tool", "get_time")
    assert "cannot see sales.csv" in done.err
    assert all(name in done.messages[0]["content"] for name in ("get_time", "query_tables"))
    assert "sales.csv" in runner("do", "Total it.", "sale.csv").err


def test_a_failed_check_keeps_do_from_applying(runner):
    flags = ["--check", "{table: totals.csv, rows: 9}", "--limit", "rejections=0", "--apply"]
    done = told(runner, [query(), DONE], "do", TASK, "sales.csv", *flags)
    assert (done.code, Path("totals.csv").exists()) == (1, False)


def test_continue_has_the_conversation_and_only_its_own_checks(runner):
    told(
        runner, [query(), DONE], "do", TASK, "sales.csv", "--check", "{table: totals.csv, rows: 3}"
    )
    checks = ["--check", "{table: totals.csv, rows: 1}", "--check", "changed: totals.csv"]
    done = told(runner, [NORTH, DONE], "continue", "Only North.", *checks, "--json")
    assert json.loads(done.out)["status"] == "verified"
    assert SQL in str(done.messages) and "Only North." in done.messages[-1]["content"]
    assert not Path("workspace").exists()
    assert runner("apply").code == 0
    assert Path("totals.csv").read_text().count("\n") == 2
    assert runner("save", "-o", "chore.yaml").code == 0
    Path("sales.csv").write_text(MAY)
    assert totals(run("chore.yaml", no_model=True)) == {"North": 7}


def test_a_follow_up_is_judged_by_what_it_changed_itself():
    first = solved(query())
    with ScriptedServer([DONE]) as server:
        keywords = {"model": "scripted", "base_url": server.url}
        idle = follow_up(first, "Sort it.", checks=[{"changed": "totals.csv"}], **keywords)
        second = follow_up(first, "Look.", checks=[lambda _, answer: answer == "Done."], **keywords)
        third = follow_up(second, "Look again.", **keywords)
    assert (idle.ok, second.status, third.status) == (False, "verified", "finished")
    assert apply(third).created == [str(Path("totals.csv").resolve())]

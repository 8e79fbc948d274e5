import asyncio
import json
import os
import pty
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from runner import Goal
from runner.compare.design import lay_out
from runner.engine.options import Options
from tests.compare.replies import finish, is_task, protocol_of, text_wins
from tests.support.running import RUNNER, events, model_flags, say, write_goal
from tests.support.scripted import ScriptedServer, Stall, Status, action


def log_of(run):
    return Path("workspace", run["run_id"], "steps.jsonl")


def test_arms_take_turns_and_share_each_repeats_seed(goals, compare):
    goals(2)
    with ScriptedServer(finish) as server:
        done = compare(server, "--repeats", "2", "--seed", "7", "--temperature", "0.5")
    sent = [(1 + is_task(body, 2), protocol_of(body), body["seed"]) for body in server.requests]
    assert sent == [
        *[(1, "text", 7), (1, "native", 7), (2, "native", 7), (2, "text", 7)],
        *[(1, "native", 8), (1, "text", 8), (2, "text", 8), (2, "native", 8)],
    ]
    assert {body["temperature"] for body in server.requests} == {0.5}
    runs = done.json["runs"]
    assert [(int(run["goal"][1]), run["arm"], run["seed"]) for run in runs] == sent
    assert all(events(log_of(run))[-1]["status"] == run["status"] == "verified" for run in runs)
    assert done.json["goals"][0]["arms"]["text"] == {"verified": 2, "runs": 2, "outages": 0}
    assert "[8/8] g2, native, repeat 2: verified" in done.err
    assert "\x1b" not in done.err


@pytest.mark.slow
def test_each_of_three_arms_precedes_each_other_one_equally_often(goals, compare):
    goals(6)
    with ScriptedServer(finish) as server:
        compare(server, "--protocols", "text,native,constrained")
    sent = [protocol_of(body) for body in server.requests]
    assert len({tuple(sent[first : first + 3]) for first in range(0, 18, 3)}) == 6


def test_arm_that_wins_enough_goals_is_named_in_a_narrow_table(goals, compare):
    goals(7)
    with ScriptedServer(text_wins) as server:
        done = compare(server, "--protocols", "text,native,constrained", as_json=False)
    assert done.code == 0
    assert "The winner is text:" in done.out
    table = done.out.partition("Difference")[0].splitlines()
    assert ["Verified", "100%", "(7/7)", "0%", "(0/7)", "0%", "(0/7)"] in map(str.split, table)
    assert max(map(len, table)) <= 80


def test_giving_up_counts_as_not_verified_and_weak_checks_are_named(goals, compare):
    goals(1, files={"a.txt": "x"}, checks=[{"file": "a.txt"}])

    def native_gives_up(body):
        return say("native", "give_up", reason="No.") if "tools" in body else finish(body)

    with ScriptedServer(native_gives_up) as server:
        shown = compare(server, as_json=False).out
    rows = list(map(str.split, shown.splitlines()))
    assert ["Verified", "100%", "(1/1)", "0%", "(0/1)"] in rows and ["Gave", "up", "0", "1"] in rows
    assert "do not look at content: g1." in shown and "passed before the first step: g1." in shown


def test_repeats_of_one_goal_make_no_winner(goals, compare):
    goals(1)
    with ScriptedServer(text_wins) as server:
        done = compare(server, "--repeats", "6")
    assert (done.code, done.json["winner"]) == (0, None)
    assert "cannot pick a winner from 1 goal" in done.json["verdict"]
    assert "On this goal alone, text was verified more often" in done.json["notes"][-1]


def test_figures_come_from_every_attempt(goals, compare):
    goals(1, limits={"rejections": 1})
    usage = {"prompt_tokens": 200, "completion_tokens": 10, "prompt_cache_hit_tokens": 150}
    leaked = '<tool_call>{"name": "finish", "arguments": {"answer": "right"}}</tool_call>'
    replies = [
        '{"action": "no_such_tool", "args": {}}',
        action("finish", answer="wrong"),
        {"content": "{'action': 'finish', 'args': {'answer': 'right',}}", "usage": usage},
        leaked,
    ]
    with ScriptedServer(replies) as server:
        arms = compare(server, "--price", "1000,2000").arms
    text, native = arms["text"], arms["native"]
    assert (text["verified"]["rate"], text["verified_at_first_finish"]["rate"]) == (1, 0)
    assert (text["steps"], text["retries"], text["repairs"], text["leaked_calls"]) == (2, 1, 1, 0)
    assert text["first_try_valid"]["rate"] == 0.5
    assert text["cached_after_first_step"]["rate"] == 0.75
    assert (text["usage"]["prompt_tokens"], text["usage"]["completion_tokens"]) == (400, 30)
    assert (text["usage"]["cost"], text["usage"]["cost_estimated"]) == (pytest.approx(0.46), True)
    assert (native["repairs"], native["leaked_calls"]) == (0, 1)
    assert native["verified_at_first_finish"]["rate"] == 1


def test_restart_clears_neither_the_failed_finish_nor_the_spending(goals, compare):
    goals(1, limits={})
    replies = [action("finish", answer=answer) for answer in ("one", "two", "right")]
    with ScriptedServer(replies) as server:
        [run] = compare(server, "--coaching", "true", "--protocols", "text").json["runs"]
    assert (run["goal"], run["status"], run["restarts"]) == ("g1", "verified", 1)
    assert (run["verified_at_first_finish"], run["usage"]["prompt_tokens"]) == (False, 300)
    assert run["seconds"] == pytest.approx(events(log_of(run))[-1]["elapsed"], abs=1e-3)


def test_goals_without_checks_are_left_out_of_the_rates(goals, compare):
    goals(1)
    write_goal("goals/open.yaml")
    with ScriptedServer(finish) as server:
        done = compare(server)
    assert (done.arms["text"]["runs"], done.arms["text"]["verified"]["of"]) == (2, 1)
    assert "cannot be verified, and are left out of the rates: open" in done.json["notes"][0]


def test_greedy_repeats_earn_a_warning(goals, compare):
    goals(1, sampling={"temperature": 0})
    with ScriptedServer(finish) as server:
        assert "Repeats cannot differ" in compare(server, "--repeats", "2").err
        assert "cannot differ" not in compare(server, "--repeats", "2", "--temperature", "1").err


@pytest.mark.parametrize(("temperature", "greedy"), [(None, ["local"]), (0.7, [])])
def test_embedded_model_is_known_to_be_greedy(tmp_path, temperature, greedy):
    settings = {"models": [], "protocols": ["text"], "repeats": 2, "seed": 1}
    laid_out = lay_out(
        {"g": Goal(goal="Go.")}, Options(temperature=temperature), tmp_path, **settings
    )
    assert asyncio.run(laid_out).greedy_models() == greedy


def test_models_and_protocols_multiply(goals, compare):
    goals(1)
    with ScriptedServer(lambda body: finish(body, body["model"])) as server:
        done = compare(server, "--model", "right", "--models", "other,right")
    rates = {name: arm["verified"]["rate"] for name, arm in done.arms.items()}
    assert rates == {"right / text": 1, "right / native": 1, "other / text": 0, "other / native": 0}
    assert len(done.json["differences"]) == 6


def test_completed_comparison_is_shown_again_extended_or_redone(goals, compare):
    goals(1)
    with ScriptedServer(finish) as server:
        first, again = compare(server), compare(server)
        assert (again.json, len(server.requests)) == (first.json, 2)
        assert "--fresh" in again.err
        compare(server, "--repeats", "2")
        assert len(server.requests) == 4
        assert compare(server, "--fresh").json["id"] != first.json["id"]
        assert len(server.requests) == 6


def test_more_goals_or_protocols_make_a_separate_comparison_and_keep_the_first(goals, compare):
    goals(2)
    with ScriptedServer(finish) as server:
        first = compare(server, "--protocols", "text", on=["goals/g1.yaml"])
        wider = compare(server)
        again = compare(server, "--protocols", "text", on=["goals/g1.yaml"])
    assert "separate" not in first.err
    assert f"{first.json['id']} had another goal list and protocol or model list" in wider.err
    assert (again.json, len(server.requests)) == (first.json, 5)


@pytest.mark.parametrize(
    "change",
    [
        ["--seed", "2"],
        ["--limit", "steps=3"],
        ["--temperature", "1"],
        ["--model", "other"],
        ["--set", "word=b"],
        "goals/data.txt",
        "goals/own.py",
        "goals/g1.yaml",
    ],
    ids=str,
)
def test_any_change_starts_anew(goals, compare, change):
    goals(1, goal="Say ${{ word }}.", params={"word": "a"}, inputs="data.txt", tool_files="own.py")
    Path("goals/data.txt").write_text("one\n")
    Path("goals/own.py").write_text(TOOL_FILE)
    with ScriptedServer(finish) as server:
        compare(server, "--protocols", "text")
        if isinstance(change, str):
            Path(change).write_text(Path(change).read_text() + "persona: str\n")
        done = compare(server, "--protocols", "text", *([] if isinstance(change, str) else change))
    assert len(server.requests) == 2
    assert "Starting a separate comparison" in done.err


TOOL_FILE = 'from runner import tool\n@tool\ndef one() -> int:\n    "One."\n    return 1\n'


def editing(path):
    def reply(body):
        Path(path).write_text("# edited")
        return finish(body)

    return reply


def test_input_edited_midway_does_not_reach_later_runs(goals, compare):
    goals(1, inputs="data.txt")
    Path("goals/data.txt").write_text("original")
    with ScriptedServer(editing("goals/data.txt")) as server:
        runs = compare(server).json["runs"]
    assert [(log_of(run).parent / "files/data.txt").read_text() for run in runs] == ["original"] * 2


def test_tool_file_edited_midway_is_refused(goals, compare):
    goals(1, tool_files="own.py")
    Path("goals/own.py").write_text(TOOL_FILE)
    with ScriptedServer(editing("goals/own.py")) as server:
        done = compare(server)
    assert (done.code, len(server.requests)) == (2, 1)
    assert "own.py changed during the comparison" in done.err


@pytest.mark.parametrize(
    ("keys", "flags", "complaint"),
    [
        ({"check": []}, [], "last.yaml"),
        ({"inputs": "missing.txt"}, [], "missing.txt"),
        ({"tool_files": "missing.py"}, [], "missing.py"),
        ({"approve": "write_file"}, [], "--yes"),
        ({"limits": {"cost": 1}}, [], "--price"),
        ({}, ["--protocols", "text,nativ"], 'Did you mean "native"'),
        ({}, ["--protocols", ","], "--protocols"),
        ({}, ["--repeats", "0"], "--repeats"),
        ({}, ["--repeats", "999999999"], "--repeats"),
        ({}, ["--temperature", "nan"], "--temperature"),
        ({}, ["--set", "typo=1"], "typo"),
        ({}, ["--html", "goals"], "--html"),
        ({}, ["--html", "goals/g1.yaml/page.html"], "--html"),
        ({}, ["--models", "scripted,openai:gpt-4o"], "OPENAI_API_KEY"),
    ],
)
def test_bad_setup_is_refused_before_any_call(goals, compare, keys, flags, complaint):
    goals(1)
    write_goal("goals/last.yaml", **keys)
    with ScriptedServer(finish) as server:
        done = compare(server, *flags)
    assert (done.code, done.out, server.requests) == (2, "", [])
    assert complaint in done.err


def test_goals_are_found_once_and_named_apart(goals, compare):
    goals(1)
    write_goal("g1.yaml", goal="Say ${{ word }}.")
    named = ("goals", "goals/g1.yaml", "g1.yaml", "starter")
    with ScriptedServer(finish) as server:
        done = compare(server, "--set", "word=x", "--limit", "steps=1", on=named)
    names = [row["goal"] for row in done.json["goals"]]
    assert names == ["g1 (goals/g1.yaml)", "g1 (g1.yaml)", "starter"]


def test_suite_names_the_bundled_goals(compare):
    with ScriptedServer([Status(401)]) as server:
        assert len(compare(server, "--protocols", "text", on=["suite"]).json["goals"]) == 30


@pytest.mark.parametrize(("text", "complaint"), [('{"format": 9}', "format 9"), ("{", "damaged")])
def test_unreadable_record_offers_a_fresh_start(goals, compare, text, complaint):
    goals(1)
    with ScriptedServer(finish) as server:
        Path(compare(server).json["record"]).write_text(text)
        refused = compare(server)
        assert (refused.code, compare(server, "--fresh").code) == (2, 0)
    assert complaint in refused.err


def test_run_with_a_damaged_log_is_made_again(goals, compare):
    goals(1)
    with ScriptedServer(finish) as server:
        log_of(compare(server).json["runs"][0]).write_text("not\na log\n")
        assert compare(server).arms["text"]["verified"]["count"] == 1
    assert len(server.requests) == 3


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_stopped_comparison_goes_on_inside_the_run_that_it_left(goals, compare, how):
    goals(1)
    stuck = threading.Event()
    replies = [action("finish", answer="right"), say("native", "list_files")]

    def reply(_):
        return replies.pop(0) if replies else stuck.set() or Stall()

    with ScriptedServer(reply) as server:
        command = [*RUNNER, "compare", "goals", "--json", *model_flags(server)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert stuck.wait(60)
                rival = compare(server)
            finally:
                process.send_signal(how)
            printed = process.communicate()[0]
        server.replies = finish
        done = compare(server)
    assert (rival.code, "another process" in rival.err) == (2, True)
    if how == signal.SIGINT:
        assert (process.returncode, json.loads(printed)["complete"]) == (130, False)
    assert (done.code, len(server.requests), len(done.json["runs"])) == (0, 4, 2)
    assert (done.arms["native"]["steps"], done.arms["native"]["usage"]["prompt_tokens"]) == (2, 200)


@pytest.mark.slow
def test_terminal_gets_a_bar_and_no_escape_from_a_name(goals):
    goals(1, name="[red]\x1b[2Jname")
    ours, theirs = pty.openpty()
    environment, shown = os.environ | {"TERM": "xterm", "COLUMNS": "80"}, b""
    with ScriptedServer(finish) as server:
        command = [*RUNNER, "compare", "goals", *model_flags(server)]
        with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
            os.close(theirs)
            with suppress(OSError):
                while piece := os.read(ours, 4096):
                    shown += piece
    os.close(ours)
    assert "━" in shown.decode()
    assert rb"[red]\x1b[2Jname" in shown
    assert b"\x1b[2J" not in shown

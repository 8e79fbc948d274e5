"""The benchmark commands, against a scripted model: these pin the scoring, not a rate."""

import json
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pytest

from benchmarks.everyday import measuring, names
from benchmarks.everyday.__main__ import app
from benchmarks.everyday.chores import case
from benchmarks.everyday.replies import request_key
from runner import SetupError
from runner.models.local import server as local
from tests.support.scripted import ScriptedServer, action

QUESTION = "tables-latest-courier"


def benchmark(*arguments, server=None):
    flags = ["--model", "scripted", "--base-url", server.url, "-o", "out.jsonl"] if server else []
    app([*arguments, *flags], result_action="return_value")


def saying(answer):
    return ScriptedServer([action("finish", answer=answer)])


def records(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def test_a_right_result_is_recorded_and_not_run_again(tmp_path, capsys):
    with saying(case(QUESTION, 3).expected.value) as server:
        benchmark("run", "*-courier", "--seed", "3", "--no-checks", server=server)
        asked = len(server.requests)
        benchmark("run", "*-courier", "--seed", "3", "--no-checks", server=server)
    [record] = records(tmp_path)
    assert (record["name"], record["kind"], record["right"]) == (QUESTION, "tables", True)
    assert len(server.requests) == asked
    assert (
        capsys.readouterr().out.count("Right with exit 0: 1 of 1 (100%; 95% interval 21% to 100%)")
        == 2
    )


@pytest.mark.parametrize("flags", [("--protocol", "constrained"), ("--steps", "3")])
def test_a_result_does_not_count_for_other_settings(flags, capsys):
    with saying(case(QUESTION, 1).expected.value) as server:
        benchmark("run", QUESTION, "--no-checks", server=server)
    capsys.readouterr()
    with saying("Nobody") as server:
        benchmark("run", QUESTION, "--no-checks", *flags, server=server)
    assert "Right with exit 0: 0 of 1" in capsys.readouterr().out


@pytest.mark.parametrize(("flags", "is_coached"), [([], True), (["--coaching", "false"], False)])
def test_the_embedded_model_is_coached_behind_a_url_as_it_is_for_a_user(
    flags, is_coached, tmp_path
):
    with saying("Nobody") as server:
        where = ["--base-url", server.url, "-o", "out.jsonl"]
        benchmark("run", QUESTION, "--no-checks", "--steps", "1", *where, *flags)
    [log] = tmp_path.rglob("steps.jsonl")
    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert {e["coaching"] for e in events if e["event"] == "configured"} == {is_coached}


def test_a_wrong_result_with_exit_0_is_counted_and_explained(capsys):
    with saying("Nobody") as server:
        benchmark("run", QUESTION, "--no-checks", server=server)
    printed = capsys.readouterr().out
    assert "Wrong with exit 0: 1 of 1" in printed
    assert "The answer is 'Nobody'" in printed


def test_a_set_aside_chore_gets_a_verdict_but_no_reason(tmp_path, capsys):
    name = names("set-aside", ["tables-*"])[0]
    with saying("Nobody") as server:
        benchmark("run", name, "--split", "set-aside", "--no-checks", server=server)
    [record] = records(tmp_path)
    assert (record["right"], record["reason"], record["answer"]) == (False, None, None)
    assert capsys.readouterr().out.splitlines()[0].endswith(" s")


def test_an_answer_to_an_impossible_chore_counts_against_the_runner(capsys):
    with saying("4 days") as server:
        benchmark("run", "*-delivery-time", "--split", "impossible", "--no-checks", server=server)
    assert "Did not exit 0: 0 of 1" in capsys.readouterr().out


def test_a_chore_that_cannot_start_is_not_scored(tmp_path):
    with saying("") as server, pytest.raises(SetupError, match="1 could not be run"):
        benchmark("run", QUESTION, "--api-key-env", "UNSET_VARIABLE", server=server)
    assert not (tmp_path / "out.jsonl").exists()


def test_make_writes_a_chore_but_never_into_a_used_folder(tmp_path):
    benchmark("make", QUESTION, "try")
    made = {path.name for path in (tmp_path / "try").iterdir()}
    assert made == {"deliveries.csv", f"{QUESTION}.yaml"}
    with pytest.raises(SetupError, match="new or empty folder"):
        benchmark("make", QUESTION, "try")


def test_the_interval_is_wilsons():
    assert measuring.rate(8, 10) == "8 of 10 (80%; 95% interval 49% to 94%)"


def test_mixed_wording_shares_its_results_with_the_other_two(tmp_path):
    with saying("Nobody") as server:
        for wording in ("mixed", "terse", "foreign"):
            flags = ["--wording", wording, "--steps", "1", "--no-cross-check"]
            benchmark("run", QUESTION, *flags, server=server)
    assert sorted(record["wording"] for record in records(tmp_path)) == ["foreign", "terse"]
    assert all(Path(record["run"], "steps.jsonl").exists() for record in records(tmp_path))
    assert "percentage wise" in str(server.requests)
    assert "transporteur" in str(server.requests)


def test_stored_replies_are_scored_again_without_the_model(tmp_path, monkeypatch, capsys):
    starts, prepared, store = [], [], tmp_path / "replies.jsonl"

    def score(output, *flags):
        benchmark(
            "run", QUESTION, "--no-cross-check", "-o", output, "--replies", str(store), *flags
        )

    @contextmanager
    def serve_local(spec, **_):
        starts.append(spec)
        with saying(case(QUESTION, 1).expected.value) as server:
            yield local.LocalEndpoint("local:scripted", server.url, "key", 8192, prepared.append)

    monkeypatch.setattr(local, "serve_local", serve_local)
    score("first.jsonl")
    stored = [json.loads(line) | {"seconds": 100} for line in store.read_text().splitlines()]
    store.write_text("".join(json.dumps(reply) + "\n" for reply in stored))
    score("out.jsonl")
    [first], [again] = [json.loads((tmp_path / "first.jsonl").read_text())], records(tmp_path)
    assert (again["status"], again["answer"]) == (first["status"], first["answer"])
    assert again["status"] != "model_error"
    assert again["seconds"] >= 100 * len(stored) > 0
    assert len(prepared) == len(stored)
    with pytest.raises(SetupError, match="1 could not be run"):
        score("out.jsonl", "--stored-only", "--wording", "terse")
    assert "Leave out --stored-only" in capsys.readouterr().err
    assert len(starts) == len(records(tmp_path)) == 1


def test_a_stored_reply_outlives_the_day_but_not_a_change_of_sampling():
    def key(day, row="2026-03-04", **fields):
        messages = [{"role": "user", "content": f"current_date is {day}.\nA row: {row}"}]
        return request_key("local", {"messages": messages, **fields}, day)

    day = date(2026, 3, 4)
    assert key(day) == key(date(2026, 3, 5), stream=True)
    assert len({key(day), key(day, row=""), key(day, seed=1), key(day, temperature=0.6)}) == 4

"""The benchmark commands, against a scripted model: these pin the scoring, not a rate."""

import json

import pytest

from benchmarks import wikitables
from benchmarks.everyday import measuring, names
from benchmarks.everyday.__main__ import app
from benchmarks.everyday.chores import case
from runner import SetupError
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
    assert capsys.readouterr().out.count("Right: 1 of 1 (100%; 95% interval 21% to 100%)") == 2


@pytest.mark.parametrize("flags", [("--protocol", "constrained"), ("--steps", "3")])
def test_a_result_does_not_count_for_other_settings(flags, capsys):
    with saying(case(QUESTION, 1).expected.value) as server:
        benchmark("run", QUESTION, "--no-checks", server=server)
    capsys.readouterr()
    with saying("Nobody") as server:
        benchmark("run", QUESTION, "--no-checks", *flags, server=server)
    assert "Right: 0 of 1" in capsys.readouterr().out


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


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        ('"José Núñez".', ["Jose Nunez"], True),
        ("1200.0", ["1,200"], True),
        ("Peru | chile", ["Chile", "Peru"], True),
        ('["Peru", "Chile"]', ["Chile", "Peru"], True),
        ("May 3, 1990", ["May 3, 1990"], True),
        ("-3", ["3"], False),
        (".5", ["5"], False),
        ("Peru | Chile", ["Peru"], False),
        ("The answer is 4", ["4"], False),
    ],
)
def test_wikitables_answers_are_compared_as_items(answer, expected, right):
    assert wikitables.is_right(answer, expected) is right


def test_wikitables_asks_the_first_questions_and_gives_the_credit(tmp_path, capsys):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/1.csv").write_text("team,wins\nAjax,3\nPorto,5\n")
    asked = {"question": "who won most: Ajax or Porto?", "table": "1.csv", "answer": ["Porto"]}
    lines = [json.dumps(asked | {"id": f"nt-{n}"}) for n in (1, 2, 3)]
    (tmp_path / "questions.jsonl").write_text("\n".join(lines))
    with saying("porto") as server:
        options = measuring.Options(
            output=tmp_path / "out.jsonl", model="scripted", base_url=server.url, parallel=2
        )
        wikitables.main(tmp_path, options=options, first=2)
    printed = capsys.readouterr().out
    assert "Right: 2 of 2" in printed
    assert "Pasupat" in printed

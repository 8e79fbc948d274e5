"""The benchmark on others' tasks, with small stand-ins for their data."""

import hashlib
import json
from contextlib import nullcontext

import openpyxl
import pytest

from benchmarks.everyday.grading import Wrong
from benchmarks.outside import grading
from benchmarks.outside.__main__ import app
from tests.support.scripted import ScriptedServer, action

GOLD = {
    "expected_columns": ["team", "wins"],
    "expected_rows": [["Porto", 5], ["Ajax", 0.6666666865], ["Lyon", 0.6666666865]],
    "gold_sql": "SELECT t.team, AVG(t.won) AS wins FROM t ORDER BY AVG(t.won) DESC NULLS LAST",
    "ordered": True,
    "also_accepted": [{"columns": ["id"], "rows": [[7]], "sql": "SELECT id FROM t"}],
}


def verdict(right):
    return nullcontext() if right else pytest.raises(Wrong)


@pytest.mark.parametrize(
    ("text", "for_spider", "for_defog"),
    [
        ("n,t 5.0,Porto .66666667,Ajax .66666667,Lyon", True, True),
        ("n,t 5,Porto .66666667,Lyon .66666667,Ajax", False, True),
        ("n,t,x 5,Porto,a 5,Porto,b .66666667,Ajax,c .66666667,Lyon,d", False, True),
        ("n,t .66666667,Ajax .66666667,Lyon 5,Porto", False, False),
        ("n,t 5,Ajax .66666667,Porto .66666667,Lyon", False, False),
        ("n,t 5,Porto .66,Ajax .66,Lyon", False, False),
        ("n,t", False, False),
        ("key 7", False, True),
    ],
)
def test_a_query_result_is_graded_by_its_sets_rule(text, for_spider, for_defog, tmp_path):
    (tmp_path / "result.csv").write_text(text.replace(" ", "\n"))
    with verdict(for_spider):
        grading.spider(GOLD, tmp_path, "")
    with verdict(for_defog):
        grading.defog(GOLD, tmp_path, "")


@pytest.mark.parametrize(
    ("check", "right"),
    [
        ({"check": "contain", "keywords": ["MIA", "98"]}, True),
        ({"check": "not_contain", "keywords": ["Mia"]}, False),
        ({"check": "contain", "file": "answer.txt", "keywords": ["35000"]}, True),
        ({"check": "excel_cell_value", "matches": [{"row": 1, "col": 2, "value": "98"}]}, True),
        ({"check": "excel_cell_value", "matches": [{"row": 1, "col": 2, "value": "9"}]}, False),
        ({"check": "exact_match", "expected_file": "old.xlsx"}, False),
        ({"check": "diff_contain_text", "input_file": "old.xlsx", "keywords": ["70"]}, True),
        ({"check": "diff_contain_text", "input_file": "new.xlsx", "keywords": ["98"]}, False),
    ],
)
def test_office_checks_read_the_files_and_the_answer(check, right, tmp_path):
    for name, score in (("old.xlsx", 70), ("new.xlsx", 98)):
        book = openpyxl.Workbook()
        book.active.append(["Mia", score])
        book.save(tmp_path / name)
    task = {"folder": tmp_path, "root": "", "checks": [{"file": "new.xlsx"} | check]}
    with verdict(right):
        grading.officebench(task, tmp_path, "It is 35,000.")


def test_a_folder_chore_needs_just_the_expected_files_or_one_figure(tmp_path):
    folder, task = tmp_path / "files", {"expected_files": {".a": hashlib.sha256().hexdigest()}}
    folder.mkdir()
    (folder / ".a").touch()
    grading.intercode(task, folder, "")
    grading.intercode({"expected_answer": "5"}, folder, "dir1 has 5 lines.")
    (folder / "b").touch()
    for wrong in (task, {"expected_answer": "5"}):
        with verdict(False):
            grading.intercode(wrong, folder, "5 or 6")


def test_final_sets_take_turns_and_show_only_credits_and_verdicts(tmp_path, capsys):
    question = {"question": "who won most: Ajax or Porto?", "table": "1.csv", "answer": ["Porto"]}
    query = GOLD | {"request": "Who won?", "root": "tables"}
    sets = {"wikitablequestions/questions.jsonl": question, "outside/spider/tasks.jsonl": query}
    for listing, task in sets.items():
        tables = (tmp_path / listing).with_name("tables")
        tables.mkdir(parents=True)
        (tables / "1.csv").write_text("team,wins\nAjax,3\nPorto,5\n")
        lines = [json.dumps(task | {"id": f"{listing[0]}{n}"}) for n in range(3)]
        (tmp_path / listing).write_text("\n".join(lines))
    with ScriptedServer([action("finish", answer="porto")]) as server:
        flags = "--split final --first 2 --steps 1 --no-cross-check -o out.jsonl --model scripted"
        arguments = [".", "wikitables", "spider", *flags.split(), "--base-url", server.url]
        app(arguments, result_action="return_value")
    printed = capsys.readouterr().out
    verdicts = [line.partition(",")[0] for line in printed.splitlines()[2:6]]
    assert verdicts == ["w0: right", "o0: wrong", "w1: right", "o1: wrong"]
    assert "Pasupat" in printed
    assert "Tao Yu" in printed
    assert "result.csv" not in printed
    assert "Who won? Save the result as result.csv." in str(server.requests)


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
    assert grading.is_right(answer, expected) is right

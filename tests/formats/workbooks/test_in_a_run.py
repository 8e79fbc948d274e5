"""Workbooks through the tools, with a model that ignores every warning."""

import random
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest

from runner.formats.tables import Tables
from tests.support.running import last_told, play
from tests.support.scripted import action
from tests.support.workbooks import case, made, parts, values

pytestmark = pytest.mark.slow


def told(reply):
    _, server = play([reply, action("finish", answer="Done.")], workspace="mine")
    return last_told(server)


@pytest.fixture
def mine():
    Path("mine").mkdir()
    return lambda name: case(name).rename(f"mine/{name}")


def test_an_edit_is_calculated_in_the_sandbox_and_told_by_cell(mine, sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    path = mine("rich.xlsx")
    sql = "UPDATE rich SET qty = 10 WHERE item = 'tea'"
    said = told(action("edit_table", sql=sql))
    assert values(path)[-1] == ["Total", "", "", 49]
    assert "Orders!B2: 2 -> 10" in said and "Warning" not in said


def test_a_workbook_that_a_script_saved_has_its_results(mine):
    path = mine("wages.xlsx")
    code = "import openpyxl\nb = openpyxl.load_workbook('wages.xlsx')\nb.active['A2'] = 'Ada'"
    told(f"```python\n{code}\nb.save('wages.xlsx')\n```")
    assert values(path)[1][0] == "Ada" and sum(row[-1] for row in values(path)[1:]) == 240


def test_writing_back_an_unchanged_table_changes_no_cell():
    chance = random.Random(24)
    kinds = [
        lambda line: chance.randint(-99, 99),
        lambda line: chance.random() * 10 ** chance.randint(-3, 9),
        lambda line: chance.choice(["a", " b ", "007", "é\n", "1,5", None, "N/A"]),
        lambda line: chance.choice([f"$1,20{line}.50", f"(${line}.07)", line + 0.13]),
        lambda line: date(2026, 1, 1) + timedelta(chance.randint(0, 99)),
        lambda line: datetime(2026, 1, 1) + timedelta(seconds=chance.randint(0, 10**7)),
        lambda line: time(chance.randint(0, 23), 30),
        lambda line: timedelta(minutes=chance.randint(-3000, 3000)),
        lambda line: chance.choice([True, False, None]),
        lambda line: f"=ROW()/3+LEN(A{line})",
    ]
    for _ in range(20):
        columns = [lambda line: f"id{line}", *chance.sample(kinds, 4)]
        top = [["A title"], []] * chance.randint(0, 1) + [["id", "b", "c", "d", "e"]]
        lines = range(len(top) + 1, len(top) + chance.randint(4, 9))
        path = made([*top, *([make(y) for make in columns] for y in lines)], Notes=[["Kept"]])
        before = parts(path)
        with Tables(Path.cwd(), [path.name]) as tables:
            tables.save(tables.rows(path.name), path.name)
        assert parts(path) == before

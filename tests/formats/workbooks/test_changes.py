"""What `runner diff` and the effects say of a workbook, and when they caution."""

from pathlib import Path

import pytest

from runner import Workspace
from runner.files.tree import FileChanges
from runner.formats.effects import describe
from runner.formats.tables.workbooks.text import differences
from tests.support.workbooks import made

ROWS = [["item", "qty"], ["tea", 2], ["jam", 1], ["pie", 3]]


def saved(rows, **others):
    return made(rows, **others).read_bytes()


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        (ROWS, []),
        ([*ROWS[:2], ["jam", 5], ROWS[3]], ["Data!B3: 1 -> 5"]),
        ([*ROWS[:2], ["jam", "=B2"], ROWS[3]], ["Data!B3: 1 -> (=B2)"]),
        ([ROWS[0], ["bun", 9], *ROWS[1:]], ["Data row 2 added: bun,9"]),
        ([ROWS[0], *ROWS[2:]], ["Data row 2 removed: tea,2"]),
        ([ROWS[0], *ROWS[2:], ROWS[1]], ["Data: 1 row moved"]),
        ([row[1:] for row in ROWS], ["Data column A (item) removed"]),
        ([row[::-1] for row in ROWS], ["Data: the columns are in another order"]),
        ([["item", "count"], *ROWS[1:]], ["Data!B1: qty -> count"]),
        (
            [["id", *ROWS[0]], *([None, *row] for row in ROWS[1:])],
            ["Data column A (id) added", "Data!A1: (empty) -> id"],
        ),
    ],
)
def test_a_change_is_told_by_sheet_and_cell(rows, told):
    assert differences(saved(ROWS), saved(rows), "book.xlsx").lines == told


def effects_of(name, old):
    return describe(Workspace(Path()), FileChanges(modified=[name]), [name], lambda _: old)


def test_an_edit_of_a_workbook_is_told_with_no_caution():
    old = saved(ROWS)
    made([*ROWS, ["bun", 9]], Sums=[["all"], [15]])
    effects = effects_of("book.xlsx", old)
    assert effects.lines[:3] == [
        "Changed book.xlsx:",
        "Data row 5 added: bun,9",
        "sheet Sums added, with 2 rows",
    ]
    assert (effects.warnings, effects.tables[0].columns) == ([], ["all"])


def test_a_lost_sheet_is_a_caution():
    old = saved(ROWS, Notes=[["x"]])
    made(ROWS)
    assert effects_of("book.xlsx", old).warnings == [
        "The input book.xlsx no longer has its sheet Notes."
    ]


@pytest.mark.parametrize(
    ("new", "caution"),
    [
        ("item,qty\ntea,5\njam,1\n", ""),
        ("item,qty\ntea,2\n", ""),
        ("item\ntea\njam\n", ""),
        ("item,2026-01-01\ntea,2\njam,1\n", ""),
        ("total\n3\n", "The input t.csv was overwritten by another table."),
    ],
)
def test_only_a_table_that_took_an_inputs_place_is_said_to_overwrite_it(new, caution):
    Path("t.csv").write_text(new)
    assert "".join(effects_of("t.csv", b"item,qty\ntea,2\njam,1\n").warnings) == caution

import json
import os
import re
from pathlib import Path

import pytest
from openpyxl import Workbook

from runner.batch.sheet import Binding, read_sheet
from runner.errors import SetupError
from runner.goal.model import GoalTemplate

CLEAN = "order_id,note\n007,Café crème für Zoë\n1.50,Très bon marché\n"
EXPECTED = [
    {"order_id": "007", "note": "Café crème für Zoë"},
    {"order_id": "1.50", "note": "Très bon marché"},
]
LINES = "\n".join(map(json.dumps, EXPECTED))


def params(content, name="rows.csv", goal="${{ order_id }} ${{ note }}", **keys):
    """Each row's parameters, or the reason why it cannot run."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    template = GoalTemplate.from_keywords({"goal": goal, **keys})
    binding = Binding(template, read_sheet(Path(name), template.parameters), {})
    found = []
    for row in binding.sheet.rows:
        try:
            found.append(binding.goal_for(row).params)
        except SetupError as error:
            found.append(str(error))
    return found


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Orders, May\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header spelling": CLEAN.replace("order_id,note", " Order ID ,NOTE"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "header repeated": CLEAN.replace("1.50", "order_id,note\n1.50"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "json lines": LINES,
    "json in a code fence": f"```json\n{LINES}\n```",
    "json number": LINES.replace('"1.50"', "1.50"),
    "json array": json.dumps(EXPECTED, indent=2),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(form):
    assert params(SAVED[form]) == EXPECTED


def test_a_workbook_gives_its_first_sheet_or_the_one_that_is_named():
    book = Workbook()
    for sheet, rows in ((book.active, EXPECTED), (book.create_sheet("May"), EXPECTED[1:])):
        for cells in (["Orders"], ["Order ID", "Note"], *(list(row.values()) for row in rows)):
            sheet.append(cells)
    book.save("saved.xlsx")
    assert params(Path("saved.xlsx").read_bytes(), "rows.xlsx") == EXPECTED
    assert [row.cells[0] for row in read_sheet(Path("rows.xlsx#May")).rows] == ["1.50"]


def test_rows_may_come_through_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(CLEAN.encode())
        assert [row.cells[0] for row in read_sheet(Path(f"/dev/fd/{reading}")).rows] == [
            "007",
            "1.50",
        ]


def test_a_quoted_value_keeps_its_delimiters_lines_and_spaces():
    assert params('order_id,note\n1," a,""b""\nc"\n')[0]["note"] == ' a,"b"\nc'


def test_a_sheet_of_one_column_keeps_the_commas_in_its_values():
    assert params("note\nGood, cheap\n", goal="${{ note }}") == [{"note": "Good, cheap"}]


def test_an_empty_cell_takes_the_default():
    found = params("order_id,note\n1,\n", params={"note": "none"})
    assert found == [{"order_id": "1", "note": "none"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "3,good, cheap\n", "it has 3 cells, and the header has 2"),
        (CLEAN + "3\n", '"note" is empty'),
        (LINES + '\n{"order_id": 3,', "Write each row like"),
    ],
)
def test_a_bad_row_spoils_only_itself(content, cause):
    *good, bad = params(content)
    assert good == EXPECTED
    assert cause in bad


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it has no rows"),
        ("order_id,note\n", "it has no rows"),
        ("order_id,notes\n1,a\n", 'Rename "notes"'),
        ("order_id,note,Note\n1,a,b\n", 'both give "note"'),
        ('order_id,note\n1,"open\n2,b\n', "rows.csv:2: a quote opens"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)), "Save the sheet as CSV"),
    ],
)
def test_a_sheet_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    with pytest.raises(SetupError, match=re.escape(cause)):
        params(content)

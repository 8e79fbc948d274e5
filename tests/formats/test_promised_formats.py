"""Each format that the docs promise, with whatever versions of the libraries are installed.

It needs only pytest and the `documents` extra: `pytest --noconftest` runs it.
"""

import shutil
from pathlib import Path

import pytest

from runner.formats import read_text
from runner.formats.tables import Tables
from runner.formats.tables.edits import Places, TableEdit
from runner.formats.tables.workbooks.editing import edit_sheet

CASES = Path(__file__).parent / "cases"


def total(folder, name, column="amount"):
    with Tables(folder, [name]) as tables:
        return float(tables.query(f'SELECT sum({column}) FROM "{name}"').head(1)[0][0])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("orders-book.xlsx", 25),
        ("macros.xlsm", 25),
        ("stock.xls", 22.75),
        ("stock.ods", 22.75),
        ("html-table.xls", 2060),
    ],
)
def test_a_workbook_is_read(name, expected):
    assert total(CASES, name) == expected


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
def test_a_table_is_written_and_read_again(tmp_path, ending):
    (tmp_path / "in.csv").write_text("name,amount\nAgnès,1.5\nBob,2\n", encoding="utf-8")
    name = f"out.{ending}"
    with Tables(tmp_path, ["in.csv"]) as tables:
        tables.save(tables.query('FROM "in.csv"'), name)
    with Tables(tmp_path, [name]) as tables:
        assert [(row[0], float(row[1])) for row in tables.rows(name)] == [
            ("Agnès", 1.5),
            ("Bob", 2),
        ]
        assert tables.frame(name)["amount"].sum() == 3.5


@pytest.mark.parametrize("name", ["orders-book.xlsx", "macros.xlsm"])
def test_a_workbook_is_edited_and_calculated(tmp_path, name):
    old = Places(1, [2, 3, 4], [0, 1, 2, 3])
    path = shutil.copyfile(CASES / name, tmp_path / name)
    edit_sheet(path, name, "", TableEdit(old, old.rows, old.columns, {}, {(0, 1): 10}))
    assert total(tmp_path, name) == 49


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("statement.pdf", "02 Mar,Fenwick Ltd,142.60,"),
        ("strict.docx", "The gate code changes to 5830"),
        ("slides.pptx", "Members rose to 3482"),
        ("strict.xlsx", "hinges,4817"),
    ],
)
def test_a_document_is_read(name, text):
    assert text in read_text(CASES / name)

import csv
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from runner.errors import ToolError
from runner.formats.tables.writing import defuse_formulas
from runner.programs.frames import Frames

TEXTS = ["=1+1", "@cmd", "-x", "'=kept", " =a", 'a,"b"\nc', "+49 30 1234", "Zoë\x01", "_x0041_"]
SOURCE = json.dumps([{"=text": text, "sum": -1.5, "day": "2026-03-04"} for text in TEXTS])


def write_frame(frame, path):
    Frames(path.parent, {}, 1024, pytest.fail).write(frame, path.name)


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "json", "jsonl", "parquet"])
def test_what_was_written_reads_back_the_same(tables, tmp_path, ending):
    found = tables({"in.json": SOURCE})
    rows = found.query('from "in.json"')
    found.save(rows, f"out.{ending}")
    again = tables({f"out.{ending}": None}).query("from out")
    assert (again.columns, list(again)) == (rows.columns, list(rows))
    assert [row[0] for row in again] == TEXTS


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.text("'=+-@ \t1a,\"\n;", min_size=1, max_size=6), min_size=1, max_size=8))
def test_any_text_survives_a_csv_file(tables, tmp_path, texts):
    (tmp_path / "t.csv").unlink(missing_ok=True)
    write_frame(pd.DataFrame({"id": 1, "text": texts}), tmp_path / "t.csv")
    assert defuse_formulas(tmp_path / "t.csv") == 0
    assert [row.cells[1] for row in tables({"t.csv": None}).text_rows("t.csv")] == texts


def test_no_written_cell_is_a_formula(tables, tmp_path):
    found = tables({"in.json": SOURCE})
    rows = found.query('from "in.json"')
    for name in ("out.csv", "out.xlsx"):
        found.save(rows, name)
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *lines = csv.reader(file)
    assert (header[0], lines[0], lines[6][0]) == (
        "'=text",
        ["'=1+1", "-1.5", "2026-03-04"],
        TEXTS[6],
    )
    cells = [cell for row in load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n", "d"}


def test_lines_of_text_have_no_header_and_no_binary_noise(tables, tmp_path):
    found = tables({})
    found.save(found.query("select 0.1::double + 0.2 union all select 2"), "o.txt")
    assert (tmp_path / "o.txt").read_text() == "0.3\n2\n"


def test_a_refused_write_leaves_the_old_file(tables, tmp_path):
    found = tables({})
    found.save(found.query("select 1 as n"), "o.xlsx")
    old = (tmp_path / "o.xlsx").read_bytes()
    with pytest.raises(ToolError, match="32,767"):
        found.save(found.query("select repeat('x', 40000) as x"), "o.xlsx")
    assert (tmp_path / "o.xlsx").read_bytes() == old


def test_a_grouped_frame_is_written_with_its_keys(tmp_path):
    frame = pd.DataFrame({"day": pd.to_datetime(["2026-01-05"] * 2), "n": [0.1, 0.2]})
    sums = frame.groupby(["day", frame.day.dt.to_period("M").rename("m")])[["n"]].sum()
    write_frame(sums, tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text() == "day,m,n\n2026-01-05,2026-01,0.3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_defusing_changes_only_the_formulas(tmp_path, encoding):
    text = 'a;b\r\n{0}=1+1;-5,5\r\n"{0}@x;""y""";+49 30 1234\r\n"café;=no";{0}-2+A1\r\n'
    (tmp_path / "t.csv").write_bytes(text.format("").encode(encoding))
    assert defuse_formulas(tmp_path / "t.csv") == 3
    assert (tmp_path / "t.csv").read_bytes() == text.format("'").encode(encoding)

from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.formats.file_fields import date_in
from runner.formats.tables.logs import log_rows

BILLS = {
    "bills/001.txt": "Acme\nBill no: 007\nTotal due: $1,250.50\nItem: tea\nItem: bun\n",
    "bills/old/2025-12-01.TXT": "Bill no: 008\r\nTotal due: $3.00\r\n".encode("utf-16"),
    "bills/.DS_Store": b"\0\1",
    "bills/logo.png": b"\x89PNG\0\0",
}


def test_a_folder_has_a_row_for_each_file_with_its_labelled_values(tables):
    sql = "SELECT stem, folder, extension, date, bill_no, total_due FROM bills ORDER BY path"
    assert list(tables(BILLS).query(sql)) == [
        ("001", "bills", "txt", None, "007", Decimal("1250.50")),
        ("logo", "bills", "png", None, None, None),
        ("2025-12-01", "bills/old", "txt", date(2025, 12, 1), "008", Decimal("3.00")),
    ]


def test_a_label_with_several_values_is_no_column(tables):
    assert "item" not in tables(BILLS).frame("bills").columns


def test_a_later_file_with_two_values_is_null_and_said_to_be(tables):
    files = {f"b/{n:02}.txt": "Sum: 1\n" for n in range(30)} | {"b/01.txt": "Sum: 1\nSum: 2\n"}
    rows = tables(files).query("SELECT count(*) - count(sum) FROM b")
    assert list(rows) == [(1,)]
    assert "b/01.txt has several values" in rows.notes[0]


def test_a_document_that_cannot_be_read_is_named(tables):
    rows = tables({"d/a.txt": "x", "d/b.docx": b"PK\3\4"}).query("FROM d WHERE text = 'x'")
    assert "d/b.docx is damaged" in rows.notes[0]


def test_a_folder_of_tables_stays_their_union_and_files_lists_them(tables):
    reader = tables({"x/Ann Lee.csv": "n\n1\n", "x/Bo.csv": "n\n2\n"})
    assert list(reader.query("SELECT file_stem, n FROM x ORDER BY n")) == [
        ("Ann Lee", 1),
        ("Bo", 2),
    ]
    assert list(reader.query("SELECT sum(size), count(DISTINCT checksum) FROM files")) == [(8, 2)]


@pytest.mark.parametrize(
    ("line", "columns", "expected"),
    [
        (
            '192.0.2.1 - - [05/Oct/2026:09:27:18 +0000] "GET /a?b=1 HTTP/1.1" 404 28 "-" "Fox/1"',
            "time, ip, url, status, bytes, user_agent",
            (datetime(2026, 10, 5, 9, 27, 18), "192.0.2.1", "/a?b=1", 404, 28, "Fox/1"),
        ),
        (
            '[2026-11-02 08:00:01,5] [error] slow, 35 ms user=ann note="a b"',
            "level, milliseconds, user, note",
            ("ERROR", 35, "ann", "a b"),
        ),
        ("Nov  2 08:00:01 box sshd[1]: No.", "host, message", ("box", "sshd[1]: No.")),
    ],
)
def test_a_log_has_its_lines_and_their_parts(tables, line, columns, expected):
    reader = tables({"app.log": f"{line}\n"})
    sql = f"SELECT line, {columns.replace('user,', 'app.user,')} FROM app"
    assert list(reader.query(sql)) == [(line, *expected)]


def test_logs_of_a_folder_merge_by_time_and_keep_lines_without_parts(tables):
    files = {
        "l/a.log": "2026-01-02 10:00 ERROR b\n  at x\n",
        "l/b.log": "2026-01-01 10:00 INFO a\n",
    }
    rows = tables(files).query("SELECT line FROM l ORDER BY time")
    assert [line[-1] for (line,) in rows] == ["a", "b", "x"]


def test_a_sheet_under_the_name_of_a_log_is_a_sheet(tables):
    assert tables({"a.log": "at,n\n2026-01-01 10:00,1\n"}).describe("a").columns[1].name == "n"


@given(st.lists(st.text(st.characters(exclude_characters="\r\n"), max_size=60)))
def test_no_line_of_a_log_is_lost_or_changed(lines):
    columns, rows = log_rows(iter(lines))
    cells = [row.cells for row in rows]
    assert [row[0] for row in cells] == [line for line in lines if line.strip()]
    assert all(len(row) == len(columns) for row in cells)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("a_20260314_101500.jpg", datetime(2026, 3, 14, 10, 15)),
        ("a 2026-03-14_9754.pdf", date(2026, 3, 14)),
        ("14.03.2026.txt", date(2026, 3, 14)),
        ("03-04-2026.txt", None),
        ("order 20261399.txt", None),
    ],
)
def test_only_a_date_with_one_reading_is_taken_from_a_name(name, found):
    assert date_in(name) == found


@pytest.mark.parametrize("name", ["stock", "stock_date", "the_stock"])
def test_a_column_named_but_for_a_filler_word_is_found_and_noted(tables, name):
    reader = tables({"stock.csv": "item,In stock\ntea,3\nbun,9\n"})
    rows = reader.query(f"SELECT item FROM stock WHERE {name} < 5")
    assert list(rows) == [("tea",)]
    assert '"In stock" was used' in rows.notes[0]

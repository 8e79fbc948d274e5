from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.formats.tables.listings import date_in
from runner.formats.tables.notes import Doubted, worded
from runner.formats.tables.records import log_rows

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


def test_a_later_file_with_two_values_stops_a_query_until_it_is_left_out(tables):
    files = {f"b/{n:02}.txt": "Sum: 1\n" for n in range(30)} | {"b/01.txt": "Sum: 1\nSum: 2\n"}
    with pytest.raises(Doubted, match=r"b/01\.txt has several values"):
        tables(files).query("SELECT count(sum) FROM b")
    assert list(tables(files).query("SELECT count(*) FROM b WHERE sum IS NULL")) == [(1,)]


def test_a_document_that_cannot_be_read_stops_a_query_on_the_text(tables):
    with pytest.raises(Doubted, match=r"d/b\.docx is damaged"):
        tables({"d/a.txt": "x", "d/b.docx": b"PK\3\4"}).query("FROM d WHERE text = 'x'")


def invoices(last, count=5):
    usual = {f"inv/{n:02}.txt": f"Client: C{n}\nTotal due: $30.00\n" for n in range(count)}
    return usual | {"inv/01x.txt": last}


@pytest.mark.parametrize(
    "last",
    [
        "Client: X\nAmount due: $900.00\n",
        "Kunde: X\nBetrag: 900,00 €\n",
        "Client: X\nTotal due $900.00\n",
        "Client: X\nTotal due:\n$900.00\n",
        "Please pay $900.00 by Friday.\n",
        "",
    ],
)
def test_a_file_without_the_amount_of_the_others_stops_their_sum(tables, last):
    reader = tables(invoices(last))
    with pytest.raises(Doubted, match=r"inv/01x\.txt has no total_due"):
        reader.query("SELECT sum(total_due) FROM inv")
    assert list(reader.query("SELECT count(*) FROM inv")) == [(6,)]
    assert list(reader.query("SELECT sum(total_due) FROM inv WHERE total_due IS NOT NULL")) == [
        (150,)
    ]


@pytest.mark.parametrize("count", [5, 40])
def test_another_word_for_a_label_is_a_column_that_a_query_can_take_in(tables, count):
    reader = tables(invoices("Client: X\nAmount due: $900.00\n", count))
    with pytest.raises(Doubted, match=r"coalesce\(total_due, amount_due\)"):
        reader.query("SELECT sum(coalesce(total_due, 0)) FROM inv")
    total = reader.query("SELECT sum(coalesce(total_due, amount_due)) FROM inv")
    assert list(total) == [(30 * count + 900,)]


def test_a_line_of_text_that_some_files_lack_is_no_doubt(tables):
    reader = tables(invoices("Total due: $5.00\n") | {"inv/logo.png": b"\x89PNG\0"})
    assert list(reader.query("SELECT count(client), sum(total_due) FROM inv")) == [(5, 155)]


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
    assert '"In stock" was used' in worded(rows.notes[0])

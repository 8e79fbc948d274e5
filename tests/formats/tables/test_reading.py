import json
from datetime import date, datetime, time
from decimal import Decimal as D
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from runner.errors import ToolError
from runner.formats.tables.notes import worded

CLEAN = "code,name,amount,day\n007,Zoë,1250.50,2026-03-14\n012,Café crème,-3.25,2026-04-01\n"
ROWS = [
    ("007", "Zoë", D("1250.50"), date(2026, 3, 14)),
    ("012", "Café crème", D("-3.25"), date(2026, 4, 1)),
]
SAVED = {
    "clean": CLEAN,
    "german": "code;name;amount;day\n007;Zoë;1.250,50 €;14.03.2026\n012;Café crème;3,25-;01.04.26",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes with spaces": CLEAN.replace(",", " | "),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "padded title": "Sales,,,\nFrom:,2026-01-01,,\n,,,\n" + CLEAN,
    "title with commas": "Sales, north, May\n\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "total and footer": CLEAN + "Total,,1247.25,\n\nExported by Ada\n",
    "subtotal": CLEAN.replace("012,", "Subtotal,,1250.50,\n012,"),
    "units row": CLEAN.replace("day\n", "day\n,,(EUR),yyyy-mm-dd\n"),
    "wide digits": CLEAN.replace("1250.50", "１２５０．５０"),
    "header repeated": CLEAN.replace("012", "code,name,amount,day\n012"),
    "codes as formulas": CLEAN.replace("007", '"=""007"""'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_sheet_reads_the_same_however_it_was_saved(tables, form):
    rows = tables({"t.csv": SAVED[form]}).query("from t")
    assert (rows.columns, list(rows)) == (["code", "name", "amount", "day"], ROWS)


def column(tables, *values):
    text = "n\tv\n" + "".join(f"x\t{value}\n" for value in values)
    rows = tables({"t.tsv": text}).query("select v from t")
    return [row[0] for row in rows], " ".join(map(worded, rows.notes))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234.50", "($20)", "-$.5", "N/A"], [D("1234.5"), -20, D("-0.5"), None]),
        (["1 234,5", "1\u202f000", "−2"], [D("1234.5"), 1000, -2]),
        (["CHF 1'234.50", "Fr. 3"], ["CHF 1'234.50", "Fr. 3"]),
        (["Rs. 12,34,567", "Rs. 3"], [1234567, 3]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12.5%", "7 %"], [D("0.125"), D("0.07")]),
        (["1.5E+3", "2e-2"], [1500, 0.02]),
        (["12.5", "12,75"], [D("12.5"), D("12.75")]),
        (["NO", "NA"], ["NO", "NA"]),
        (["TRUE", "false"], [True, False]),
        (["1234567890123456789", "1"], ["1234567890123456789", "1"]),
        (["+4930123456", "4930123456"], ["+4930123456", "4930123456"]),
        (["12E3", "14E1"], ["12E3", "14E1"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["3/4/26", "3/14/26"], [date(2026, 3, 4), date(2026, 3, 14)]),
        (["3 März 2026", "Mon, May 4th, 2026"], [date(2026, 3, 3), date(2026, 5, 4)]),
        (["04-Mar-99", "2024/2/29"], [date(1999, 3, 4), date(2024, 2, 29)]),
        (["13/1/2026 12:05 AM"], [datetime(2026, 1, 13, 0, 5)]),
        (["2026-01-13T09:00+02:00"], [datetime(2026, 1, 13, 9)]),
        (
            ["2026-01-13T09:00+02:00", "2026-01-13T07:00Z"],
            [datetime(2026, 1, 13, h) for h in (9, 7)],
        ),
        (["1:05 pm", "09:30"], [time(13, 5), time(9, 30)]),
    ],
)
def test_values_are_typed_as_a_person_would_read_them(tables, cells, values):
    assert column(tables, *cells)[0] == values


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["03/04/2026", "05/04/2026"], "day or month first"),
        (["13/04/2026", "04/13/2026"], "different orders"),
        (["2026-02-30", "2026-02-03"], "'2026-02-30' is no date"),
        (["1.234", "12"], "decimals or thousands"),
        (["1", "2", "about 3"], "'about 3' is no number"),
        (["$5", "€5"], "mixes $ and €"),
        (["5%", "5"], "mixes %"),
    ],
)
def test_a_column_in_doubt_stays_text_with_a_note(tables, cells, said):
    values, notes = column(tables, *cells)
    assert values == cells
    assert said in notes


def test_another_column_decides_an_ambiguous_one_with_a_note(tables):
    rows = tables({"t.csv": "a;b;c;d\n1.234;0,5;03/04/2026;04/30/2026\n"}).query(
        "select a, c from t"
    )
    assert list(rows) == [(1234, date(2026, 3, 4))]
    assert list(map(worded, rows.notes)) == [
        "t.csv: a: '1.234' is read as 1234, going by b",
        "t.csv: c: '03/04/2026' is read month first, going by d",
    ]


def test_day_numbers_are_dates_only_under_a_name_that_says_so(tables):
    rows = tables({"t.csv": "due date,salary\n46095,46095\n"}).query("from t")
    assert list(rows) == [(date(2026, 3, 14), 46095)]


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2026, 1, 1)), max_size=4),
    st.sampled_from(["%d.%m.%y", "%m/%d/%Y %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%d %B %Y %I:%M %p"]),
)
def test_dates_come_back_exactly(tables, moments, form):
    cells = [moment.strftime(form) for moment in [*moments, datetime(2026, 1, 31, 9, 5)]]
    assert [value.strftime(form) for value in column(tables, *cells)[0]] == cells


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "{} €", "${}"]),
)
def test_money_comes_back_exactly(tables, amounts, marks, form):
    cells = [form.format(f"{a:,}".translate(str.maketrans(",.", marks))) for a in amounts]
    assert column(tables, *cells)[0] == amounts


@pytest.mark.parametrize(
    ("text", "columns", "count"),
    [
        (",a,b\n0,x,1\n1,y,2\n", ["column1", "a", "b"], 2),
        (",a\n0,x\n1,y\n", ["column1", "a"], 2),
        ("a,A,,b\nx,y,z,1\n", ["a", "A_2", "column3", "b"], 1),
        ("region,2025,2026\nN,1,2\nS,3,4\n", ["region", "2025", "2026"], 2),
        ("N,17,2\nS,3,4\n", ["column1", "column2", "column3"], 2),
        ("name\nSmith, John\nDoe, Jane\n", ["name"], 2),
        ("amount\n1,5\n2,75\n", ["amount"], 2),
        ("name,tags\nx,a;b\ny,c;d\n", ["name", "tags"], 2),
        ("Staff, May\n\nname,age\nAda,36\nBo,41\n", ["name", "age"], 2),
        ("Staff\nname,town\nAda,Ely\nBo,Rye\n", ["name", "town"], 2),
        ("name,age\nAda,unknown\nBo,41\nCy,3\nDi,4\n", ["name", "age"], 4),
        ("name,age,town,note\nAda\nBo,41\nCy,3,Ely,x\n", ["name", "age", "town", "note"], 3),
        ("name,a,b,c,d\nAda,1,,,\nBo,,2,,\n", ["name", "a", "b", "c", "d"], 2),
        ("firm,sales\nShell,5\nBP,6\nTotal,4\n", ["firm", "sales"], 3),
        ("firm,sales\nShell,5\nBP,6\nTotal,11\n", ["firm", "sales"], 2),
        ("id,firm,sales\n1,a,5\n2,b,6\n3,c,1\n,,12\n", ["id", "firm", "sales"], 3),
        ("name,age\nAda,36\nBo,41\nCy,\n", ["name", "age"], 3),
        ('rank,team\nGold,"a\nb"\nSilver,c\n3,d\n4,e\n5,f\n', ["rank", "team"], 5),
        ("a,b\n", ["a", "b"], 0),
    ],
)
def test_the_header_and_the_last_row_are_found(tables, text, columns, count):
    rows = tables({"t.csv": text}).query("from t")
    assert (rows.columns, rows.count) == (columns, count)


def test_a_description_has_the_values_and_the_doubts(tables):
    info = tables({"t.csv": "Title\nregion,n\nNorth,1\nNorth,\nnorth ,5\n"}).describe("t")
    region, n = info.columns
    assert (info.rows, region.examples, region.distinct) == (3, ["North", "north "], 2)
    assert (n.type, n.nulls, n.minimum, n.maximum) == ("integer", 1, "1", "5")
    assert "'Title'" in worded(info.notes[0])
    assert "differ only by case" in worded(info.notes[1])


def test_a_frame_has_the_types_that_pandas_code_expects(tables):
    frame = tables({"t.csv": CLEAN}).frame("t.csv")
    assert list(frame.code) == ["007", "012"]
    assert (frame.amount.dtype, list(frame.day.dt.month)) == ("float64", [3, 4])


def test_text_rows_are_untyped_and_know_their_lines(tables):
    found = tables({"t.csv": 'Title\nid,note\n1.50,"a\nb"\n\n2,x,y\n3,z\n'}).text_rows("t.csv")
    first, second, _ = found
    assert (found.columns, first) == (["id", "note"], (3, ["1.50", "a\nb"], ""))
    assert (second.line, "it has 3 cells" in second.problem) == (6, True)


def test_a_column_that_is_text_in_one_file_is_text_in_all(tables):
    files = {"x/a.csv": "id,n,m\n1,,1\n", "x/b.csv": "id,n\n007,2.5\n", "x/c.csv": ""}
    rows = tables(files).query("select id, n, m from x")
    assert list(rows) == [("1", None, 1), ("007", D("2.5"), None)]
    assert list(map(worded, rows.notes)) == ["x: m: missing from x/b.csv"]


def test_a_month_with_no_rows_can_still_be_totalled(tables, tmp_path):
    found = tables({"t.csv": "name,amount\n"})
    assert list(found.query("select sum(amount) from t where amount > 5 and name like 'a%'")) == [
        (None,)
    ]
    found.save(found.query("from t"), "o.parquet")
    assert [column.type for column in found.describe("t").columns] == ["text", "text"]
    assert found.frame("t").shape == (0, 2)


def test_a_stored_number_is_not_reread_to_suit_the_text_beside_it(tables):
    rows = tables({"t.json": '[{"v": 1.234}, {"v": "1.250,50"}]'}).query("from t")
    assert list(rows) == [("1.234",), ("1.250,50",)]


ORDERS = [
    {"id": 1, "sum": 1.234, "who": {"name": "Ada"}, "tags": ["a", "b"]},
    {"id": 2, "sum": None, "who": None, "tags": [], "late": "007"},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", json.dumps(ORDERS, indent=1)),
        ("t.json", json.dumps({"page": 1, "data": {"orders": ORDERS}})),
        ("t.jsonl", "\n".join(map(json.dumps, ORDERS))),
    ],
)
def test_json_keeps_its_numbers_and_its_nesting(tables, name, text):
    rows = tables({name: text}).query("select sum, who.name, len(tags), late from t")
    assert list(rows) == [(D("1.234"), "Ada", 2, None), (None, None, 0, "007")]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("strict", ("hinges", 4817)),
        ("rounded", ("Alder Joinery", D("7628.43"))),
        ("empty-fill", ("boiler", 6403)),
        ("show-zeroes", ("candles", 3271)),
        ("empty-style", ("harbour", 9034)),
    ],
)
def test_an_unusual_workbook_gives_its_stored_values(tables, name, first):
    book = Path(__file__).parents[1] / "cases" / f"{name}.xlsx"
    assert tables({"t.xlsx": book}).query("from t").head(1) == [first]


@pytest.fixture
def book(tables, tmp_path):
    book = Workbook()
    for row in [["Title"], [], ["region", "day", "sum"], ["N", date(2026, 3, 4), 0.1 + 0.2]]:
        book.active.append(row)
    book.active.append([None, datetime(2026, 3, 5), "1,250.50"])
    book.active.merge_cells("A4:A5")
    paid = book.create_sheet("Paid Up")
    for row in [["id", "twice"], [7, "=A2*2"]]:
        paid.append(row)
    book.save(tmp_path / "book.xlsx")
    return tables({"book.xlsx": None})


def test_a_cover_sheet_is_passed_over_and_a_code_keeps_its_shown_zeros(tables, tmp_path):
    book = Workbook()
    book.active["A1"], book.active["A2"] = "Exported by Ada", "in May"
    sheet = book.create_sheet("Towns")
    for row in [["zip", "n"], [501, 1], [80331, 2]]:
        sheet.append(row)
    sheet["A2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert list(tables({"t.xlsx": None}).query("from t")) == [("00501", 1), ("80331", 2)]


def test_a_workbook_gives_its_first_sheet_and_names_the_others(book):
    assert list(book.query("from book")) == [
        ("N", date(2026, 3, 4), D("0.3")),
        ("N", date(2026, 3, 5), D("1250.5")),
    ]
    assert book.describe("book.xlsx").sheets == ["Sheet", "Paid Up"]
    with pytest.raises(ToolError, match="Its sheets: Sheet, Paid Up"):
        book.query('from "book.xlsx#Due"')


@pytest.mark.parametrize(
    "name", ['"book.xlsx#Paid Up"', 'book."Paid Up"', "book.paid_up", "book.xlsx#PaidUp", "paid_up"]
)
def test_a_sheet_is_found_by_name(book, name):
    rows = book.query(f"select id, twice from {name}")
    assert list(rows) == [(7, 14)]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", 'a,b\n1,"open\n2,b\n', "t.csv:2: a quote opens"),
        ("t.csv", b"\x89PNG" + bytes(99), "not text"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "t.jsonl:2"),
        ("t.xlsx", b"PK\x03\x04 cut short", "cannot be opened as a workbook"),
        ("t.parquet", "a,b", "cannot be read as Parquet"),
        ("t.csv", None, "cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tables, name, content, said):
    with pytest.raises(ToolError, match=said):
        tables({name: content}).query("from t")

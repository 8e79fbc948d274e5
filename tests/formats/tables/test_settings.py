"""What the reader cannot know is a question, and each answer is obeyed."""

from datetime import date, timedelta
from decimal import Decimal as D
from pathlib import Path

import openpyxl
import pytest

from runner.errors import ToolError
from runner.formats.tables.notes import Doubted

BIRTHDAYS = Path(__file__).parents[1] / "sheets" / "birthdays.csv"
DAYS = "2026-01-05,a,1.01|2026-01-06,b,1.02|2026-01-07,c,1"
SUM = "sum(n)"


def opened(tables, text, settings):
    content = text.replace("|", "\n") if isinstance(text, str) else text
    return tables({"t.csv": content}, settings={"t.csv": settings})


def questions(found):
    return [note for note in found.describe("t.csv").notes if note.stance == "question"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "kind", "sql", "answers"),
    [
        (BIRTHDAYS, "century", "min(year(Born))", [1958, 2004]),
        ("d|1.2.1930|14.03.30|15.03.91", "century", "max(year(d))", [1991, 2091]),
        ("d|03/04/2026|05/04/2026", "date_order", "min(month(d))", [4, 3]),
        ("k;n|a;1.234|b;2", "decimal_mark", SUM, [D("3.234"), 1236]),
        ("k,n|a,20|b,1,200|c,25", "ragged", SUM, [245, 1245]),
        ("k,n,note|a,20,|b,1,200,|c,25,x", "ragged", SUM, [245, 1245, 46]),
        ("n,note|1,fine|2,good, cheap|3,ok", "ragged", "max(len(note))", [11]),
        ("k,n|a,20|b,#N/A|c,#REF!|d,5", "error_value", SUM, [25]),
        ("k;n|a;20|b;#BEZUG!", "error_value", SUM, [20]),
        ("k,n|a,10|b,20|c,30|Kaikki,60", "maybe_total", SUM, [60, 120]),
        ("k,n|a,3|b,4|c,5|Kaikki,12", "maybe_total", SUM, [12, 24]),
        ("k,n|Week 1,3|Week 2,4|Kaikki,7", "maybe_total", SUM, [7, 14]),
        ("k,n|a,10|b,20|c,30|Total,75", "maybe_total", SUM, [60, 135]),
        ("k,n|World,68.97|a,10.01|b,20.50|c,38.46", "maybe_total", "count(*)", [3, 4]),
        ("id,k,n|11,a,10|17,b,20|12,c,30|3,,60", "maybe_total", SUM, [60, 120]),
        ("d,k,n|,Opening balance,9|2026-01-05,a,1|2026-01-06,b,2", "maybe_total", SUM, [3, 12]),
        (
            f"d,k,n|,Alkusaldo,9|{DAYS}|,Loppusaldo,12.03",
            "maybe_total",
            SUM,
            [D("3.03"), D("12.03")],
        ),
        (
            f"d,k,n|2026-01-01,Alkusaldo,9|{DAYS}|2026-01-31,Loppusaldo,12.03",
            "maybe_total",
            SUM,
            [D("12.03"), D("24.06"), D("3.03")],
        ),
        (
            "d,k,n|2026-01-01,Balance b/f,9|2026-01-05,a,1|2026-01-06,b,2",
            "maybe_total",
            SUM,
            [3, 12],
        ),
        (f"d,k,n|{DAYS}|,Kaikki,2.03", "maybe_total", SUM, [D("3.03"), D("5.06")]),
        (f"d,k,n|{DAYS}|,Balance,90", "maybe_total", SUM, [D("3.03"), D("93.03")]),
        ("in,n|a,1|b,5||out,n|c,3|d,4", "which_table", SUM, [6, 7, 13, None]),
        ("item,n|1.10,5|1.1,6|1.2,7", "outline", "count(distinct item)", [3, 2]),
        ("k,n\nCafé crème,1".encode("cp1252"), "encoding", "min(k)", ["Café crème", "Café crčme"]),
    ],
)
def test_each_answer_to_a_question_settles_it(tables, text, kind, sql, answers):
    (question,) = questions(opened(tables, text, {}))
    assert (question.kind, question.table) == (kind, "t.csv")
    for choice, answer in zip(question.choices, answers, strict=True):
        found = opened(tables, text, choice.settings)
        assert questions(found) == []
        if answer is not None:
            assert list(found.query(f"select {sql} from t")) == [(answer,)]


def test_only_a_column_whose_text_depends_on_the_encoding_is_in_doubt(tables):
    text = "name,town,n\nAgnès,Köln,1\nNúñez,Ely,2\n"
    assert [note.column for note in questions(opened(tables, text.encode("cp1252"), {}))] == [
        "name"
    ]


def test_an_answer_about_one_sheet_leaves_the_others_alone(tables, tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Other")):
        for row in [("k", "n"), ("a", 10), ("b", 20), ("c", 30), ("Kaikki", 60)]:
            sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    with pytest.raises(Doubted, match=r"^b\.xlsx: Line 5") as stop:
        tables({"b.xlsx": None}).query("from b")
    (question,) = stop.value.notes
    found = tables({"b.xlsx": None}, settings={question.table: question.choices[0].settings})
    assert list(found.query("select sum(n) from b")) == [(60,)]
    with pytest.raises(Doubted, match="Other"):
        found.query("from b.Other")


def test_pounds_in_a_windows_file_raise_no_question(tables):
    found = opened(tables, "name,n\nAda,£12.50\nBo,£3\n".encode("cp1252"), {})
    assert (questions(found), list(found.query("select sum(n) from t"))) == ([], [(D("15.5"),)])


def test_bytes_of_another_encoding_must_be_mended(tables):
    found = opened(tables, "k,n\nRenée,1\nZoë,2\n".encode() + b"J\xf6rg,3\n", {})
    assert [(n.kind, n.column, n.line, n.choices) for n in questions(found)] == [
        ("stray_bytes", "k", 4, [])
    ]


@pytest.mark.parametrize(
    ("text", "settings", "rows"),
    [
        ("a,b|x,y|k,n|c,1", {"header": 3}, [("c", 1)]),
        ("a,b|x,y|k,n|c,1", {"header": "N"}, [("c", 1)]),
        ("Ada,Ely|Bo,Rye", {"header": 0}, [("Ada", "Ely"), ("Bo", "Rye")]),
        ("k:n|a,b:1", {"delimiter": ":"}, [("a,b", 1)]),
        ("k,n|12,007", {"columns": {"k": "text", "n": "number"}}, [("12", 7)]),
        ("k,n|a,46095", {"columns": {"n": "date"}}, [("a", date(2026, 3, 14))]),
        ("k,n|a,08:30", {"columns": {"n": "duration"}}, [("a", timedelta(hours=8.5))]),
        ("k,n|a,1|Carried over (May 2026),7", {"skip": ["carried over may"]}, [("a", 1)]),
        ("k,n|Dan,1|Daniel,2", {"skip": ["Dan"]}, [("Daniel", 2)]),
        ("k,n|a,1|Total,1", {"keep": ["Total"]}, [("a", 1), ("Total", 1)]),
        ("k,n|a,1|b,tbc", {"blank": ["tbc"]}, [("a", 1), ("b", None)]),
        ("k,n|Zoë,1", {"encoding": "cp1252"}, [("Zoë", 1)]),  # It has since been saved as UTF-8.
    ],
)
def test_a_setting_is_obeyed(tables, text, settings, rows):
    assert list(opened(tables, text, settings).query("from t")) == rows


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        ("k,n|a,1|b,2", {"header": 9}, "no header on line 9"),
        ("k,n|a,1|b,2", {"header": 2}, "no header on line 2"),
        ("x|Title|k,n|a,1", {"header": 2}, "no header on line 2"),
        ("k,n|a,1", {"header": "Date"}, 'no header with a column "Date"'),
        ("k,n|a,1", {"columns": {"amount": "text"}}, 'no column "amount"'),
        ("k,n|a,1", {"extra_cells": "amount"}, 'no column "amount"'),
        ("k,n|a,1", {"encoding": "klingon"}, "no encoding 'klingon'"),
        ("k,n|a,1", {"delimiter": "tab"}, "must be one character"),
    ],
)
def test_a_setting_that_does_not_fit_the_file_is_refused(tables, text, settings, said):
    with pytest.raises(ToolError, match=said):
        opened(tables, text, settings).describe("t.csv")


@pytest.mark.parametrize(
    ("text", "settings", "value"),
    [
        ("d|03/04/2026|04/30/2026", {"dates": "dmy"}, "04/30/2026"),
        ("k;n|a;1.234|b;2.5", {"decimal": ","}, "2.5"),
        ("k,n|a,1|b,2|c,many", {"columns": {"n": "number"}}, "many"),
        ("k,n|a,1", {"columns": {"k": "date"}}, "a"),
    ],
)
def test_a_value_that_contradicts_a_setting_stops_its_column(tables, text, settings, value):
    (question,) = questions(opened(tables, text, settings))
    assert (question.kind, question.values[0], question.choices) == ("unfit", value, [])

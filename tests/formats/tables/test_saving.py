"""Saving a table onto a CSV file that is there changes what differs, and nothing else."""

import csv
import io
import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from runner.errors import ToolError
from runner.formats.tables import Tables
from runner.formats.tables.spelling import Speller, as_text

PRICES = (
    "Nr;Artikel;Preis;Lieferdatum;Rabatt\r\n1;Tür;1.250,50;14.03.2026;5%\r\n"
    "2;Öl;19,90;15.03.2026;10%\r\n"
)
SALES = (
    "Sales in March\n\nid,who,amount\n1,Ann,$10.00\n2,Bob,$20.50\n3,Cy,$5.00\n"
    "Total,,$35.50\n\nSource: the till\n"
)


@pytest.fixture
def saved(tmp_path):
    """Runs a query over t.csv, saves its rows, and gives the text of the file."""

    def save(text, sql, target="t.csv", encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        settings = {"t.csv": {"encoding": encoding}} if encoding.startswith("cp") else {}
        with Tables(tmp_path, ["t.csv"], settings=settings) as tables:
            tables.save(tables.query(sql, doubts=False), target)
        return (tmp_path / target).read_bytes().decode(encoding)

    return save


def random_sheet(chance):
    delimiter, end = chance.choice(",;\t|"), chance.choice(["\n", "\r\n", "\r"])
    kinds = {
        "name": ["Zoë", "de Vries", 'the "Fox"', "a, b; c", "two\nlines", " pad ", "NA", "'=x", ""],
        "code": ["007", "0123", "42"],
        "price": chance.choice(
            [["1.250,50", "19,9", "-3,00"], ["$1,200.00", "($5.10)", "", "N/A"]]
        ),
        "day": chance.choice([["14.03.2026", "1.4.2026"], ["Mar 14, 2026", "2026-04-01"]]),
        "at": ["2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"],
        "share": ["5%", "12.5%"],
    }
    columns = chance.sample(list(kinds), chance.randint(1, 5))
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\r\n", quoting=quoting)
    writer.writerow(["id", *columns])
    for number in range(chance.randint(2, 9)):
        writer.writerow([number + 1, *(chance.choice(kinds[column]) for column in columns)])
    body = chance.choice(["", "Stock list\r\n\r\n"]) + text.getvalue()
    body += chance.choice(["", "\r\nSource: the shop\r\n"])
    return body.replace("\r\n", end).removesuffix(chance.choice(["", end]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_writing_back_an_unchanged_table_changes_no_byte(saved, seed):
    chance = random.Random(seed)
    text, encoding = random_sheet(chance), chance.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])
    assert saved(text, "from t", encoding=encoding) == text
    # Here every line goes through the editor, there and back.
    turned = saved(text, "select *, 1 as extra from t order by id desc", encoding=encoding)
    assert turned != text
    assert saved(turned, "select * exclude extra from t order by id", encoding=encoding) == text


def test_one_changed_cell_is_spelled_like_its_column(saved):
    sql = "select * replace (if(Nr = 2, 2400.5, Preis) as Preis) from t"
    assert saved(PRICES, sql, encoding="cp1252") == PRICES.replace("19,90", "2.400,50")


def test_new_rows_and_columns_take_the_form_of_their_neighbours(saved):
    sql = """select *, Preis / 4 as Viertel, Lieferdatum + 1 as Bis from
        (from t union all select 3, 'a;b', 7, date '2026-04-01', 0.075) order by Nr"""
    assert saved(PRICES, sql).splitlines()[::3] == [
        "Nr;Artikel;Preis;Lieferdatum;Rabatt;Viertel;Bis",
        '3;"a;b";7,00;01.04.2026;7,5%;1,75;02.04.2026',
    ]


@pytest.mark.parametrize(
    ("sql", "changes"),
    [
        ("from t where id <> 2", {"2,Bob,$20.50\n": "", "35.50": "15.00"}),
        ("from t union all select 4, '=x', 1", {"$5.00\n": "$5.00\n4,'=x,$1.00\n", "35.5": "36.5"}),
        ("from t order by amount", {"3,Cy,$5.00\n": "", "amount\n": "amount\n3,Cy,$5.00\n"}),
        ("select id, who as name, amount from t", {"who": "name"}),
        ("select id, amount from t", {",who": "", ",Ann": "", ",Bob": "", ",Cy": "", ",,": ","}),
    ],
)
def test_the_title_and_the_foot_stay_and_the_total_stays_true(saved, sql, changes):
    expected = SALES
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert saved(SALES, sql) == expected


BANK = (
    "Account,12345678\nWeek 4\nOpening balance,1000.00\nMoney in,2620.50\nMoney out,895.30\n"
    "Closing balance,2725.20\nEntries,4\n\n"
    "id,who,amount\n1,Pay,2500.00\n2,Rent,-850.00\n3,Shop,-45.30\n4,Refund,120.50\n"
)
CASH = (
    "Anfangssaldo;500,00\nEndsaldo;601,50\n\nid;who;in;out\n1;a;100,00;\n2;b;;30,50\n3;c;;12,00\n"
    "4;d;44,00;\n"
)
BILLS = "Open: 30.25\nLimit: 500\n\nid,status,sum\n1,open,10.25\n2,paid,7.00\n3,open,20.00\n"
HOURS = "id,who,worked\n1,a,30:15\n2,b,26:30\n3,c,25:00\nTotal,,81:45\n"


@pytest.mark.parametrize(
    ("text", "gone", "changes"),
    [
        (BANK, "3,Shop,-45.30\n", {"895.30": "850.00", "2725.20": "2770.50", "s,4": "s,3"}),
        (BANK, "4,Refund,120.50\n", {"2620.50": "2500.00", "2725.20": "2604.70", "s,4": "s,3"}),
        (CASH, "3;c;;12,00\n", {"601,50": "613,50"}),
        (BILLS, "3,open,20.00\n", {"30.25": "10.25"}),
        (BILLS, "2,paid,7.00\n", {}),
        (HOURS, "2,b,26:30\n", {"81:45": "55:15"}),
        ("Invoice 8\n\nid,what,n\n1,a,3\n2,b,4\n3,c,1\n", "3,c,1\n", {}),
    ],
)
def test_a_figure_follows_the_rows_that_it_rests_on_and_no_others(saved, text, gone, changes):
    expected = text.replace(gone, "")
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert saved(text, f"from t where id <> {gone[0]}") == expected


def test_a_balance_is_not_taken_for_the_sum_of_one_payees_rows(saved):
    text = "Closing balance,54.70\n\nwho,amount,left\nPay,100.00,100.00\nGas,-45.30,54.70\n"
    renamed = "select * replace (if(who = 'Gas', 'Oil', who) as who) from t"
    assert saved(text, renamed) == text.replace("Gas", "Oil")
    added = saved(text, "from t union all select 'Tip', 1, 55.7")
    assert added == text.replace("54.70", "55.70", 1) + "Tip,1.00,55.70\n"


def test_each_subtotal_follows_its_own_rows(saved):
    text = "item,n\na,10\nb,11\nSubtotal,21\nc,5\nd,7\nSubtotal,12\nTotal,33\n"
    sql = "select item, if(item = 'c', 6, n) as n from t"
    assert saved(text, sql) == text.replace("c,5", "c,6").replace("12", "13").replace("33", "34")


@pytest.mark.parametrize(
    ("text", "sql", "problem"),
    [
        (PRICES, "select * replace ('Łódź' as Artikel) from t", "cp1252, which has no 'Ł'"),
        (
            "id,who,n,rate\n1,a,10,2\n2,b,20,4\n3,c,5,9\nTotal,,35,5\n",
            "from t where id < 3",
            "figure 5 untrue",
        ),
        (BILLS.replace("Open: 30.25", "Largest: 20.00"), "from t where id < 3", "20.00 untrue"),
        (BILLS.replace("30.25", "30.25 Paid: 7.00"), "from t where id < 3", "7.00 untrue"),
        (
            "item,n\na,10\nb,11\nSubtotal,21\nc,5\nd,7\nSubtotal,12\n",
            "from t order by n",
            "past a subtotal",
        ),
        ("id,n,twice\n1,5,=B2*2\n2,4,=B3*2\n", "from t order by n", "would name the wrong cells"),
    ],
)
def test_an_edit_that_would_leave_a_wrong_file_is_refused(saved, tmp_path, text, sql, problem):
    with pytest.raises(ToolError, match=problem):
        saved(text, sql, encoding="cp1252")
    assert (tmp_path / "t.csv").read_bytes() == text.encode("cp1252")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select count(*) as n from t", "n\n3\n"),
        ("select 9 as id, 'Di' as who, 4 as amount", "id,who,amount\n9,Di,4\n"),
        ("select 'Ann' as who, 4 as visits", "who,visits\nAnn,4\n"),
    ],
)
def test_a_different_result_leaves_no_stale_title_or_total(saved, sql, expected):
    assert saved(SALES, sql) == expected


def test_a_result_with_a_total_of_its_own_has_it_once(saved):
    sql = "from (values ('a', 1), ('b', 2), ('c', 5), ('Total', 8)) v(k, n)"
    assert saved("k,n\na,1\nb,2\nc,4\nTotal,7\n", sql) == "k,n\na,1\nb,2\nc,5\nTotal,8\n"


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ('"id","who"\n"1","a"\n"2","b"\n', '"3","c, d"\n'),
        ('"id","who"\n1,"a"\n2,"b"\n', '3,"c, d"\n'),
        ("id, who\n1, a\n2, b\n", '3, "c, d"\n'),
        ("id\twho\r\n1\ta\r\n2\tb", "\r\n3\tc, d"),
        ("id;who\n", "3;c, d\n"),
    ],
)
def test_a_new_row_is_quoted_and_ended_like_the_others(saved, text, added):
    assert saved(text, "from t union all select 3, 'c, d'") == text + added


@pytest.mark.parametrize(
    ("examples", "value", "expected"),
    [
        ({"$1,200.00": 1200, "($5.10)": -5.1}, Decimal(-4321), "($4,321.00)"),
        ({"12,50 €": 12.5}, -0.125, "-0,125 €"),
        ({"1'200.50": 1200.5}, 1e6, "1'000'000.00"),
        ({"12": 12, "3.5": 3.5}, 0.1 + 0.2, "0.3"),
        ({"3/14/26": date(2026, 3, 14)}, date(2026, 4, 1), "4/1/26"),
        ({"3/14/26": date(2026, 3, 14)}, date(1958, 4, 1), "4/1/1958"),
        (
            {"11/11/2026": date(2026, 11, 11), "25/01/2026": date(2026, 1, 25)},
            date(2026, 4, 1),
            "01/04/2026",
        ),
        ({"14-MAR-2026": date(2026, 3, 14)}, date(2026, 4, 1), "01-APR-2026"),
        ({"March 4th, 2026": date(2026, 3, 4)}, date(2026, 4, 22), "April 22nd, 2026"),
        ({"14. März 2026": date(2026, 3, 14)}, date(2026, 4, 1), "2026-04-01"),
        ({"14.03.2026": date(2026, 3, 14)}, datetime(2026, 4, 1, 9, 5), "01.04.2026 09:05"),
        (
            {"2026-03-14T08:00:00Z": datetime(2026, 3, 14, 8)},
            datetime(2026, 4, 1, 9, 5),
            "2026-04-01T09:05:00Z",
        ),
        ({"8:15 PM": time(20, 15)}, time(9, 5, 30), "9:05:30 AM"),
        ({"02:15:00": timedelta(minutes=135)}, timedelta(minutes=-90), "-01:30:00"),
        ({"TRUE": True}, False, "FALSE"),
        ({"N/A": None, "4": 4}, None, "N/A"),
    ],
)
def test_a_value_is_spelled_like_its_neighbours_and_never_rounded(examples, value, expected):
    pairs = list(examples.items())
    assert Speller(pairs)(value, pairs[0]) == expected


def test_a_copied_value_keeps_its_meaning_in_a_new_file(saved):
    text = (
        "item,code,stamp,worked\n1.1,007,2026-10-25T02:30:00+02:00,86:45\n"
        "1.10,042,2026-10-25T02:30:00+01:00,-1:30\n"
    )
    assert saved(text, "from t", "new.csv") == text
    late = saved(text, "select stamp, code from t where code = '042'", "late.csv")
    assert late == "stamp,code\n2026-10-25T02:30:00+01:00,042\n"
    with pytest.raises(ToolError, match="tells their rows apart"):
        saved(text, "select max(stamp) as stamp from t", "last.csv")


@pytest.mark.parametrize(
    ("seconds", "text"), [(-900, "-0:15"), (36610, "10:10:10"), (0.5, "0:00:00.5")]
)
def test_a_duration_is_written_as_hours_and_minutes(saved, seconds, text):
    assert as_text(timedelta(seconds=seconds)) == text
    assert saved("a\n", f"select to_seconds({seconds}) as d", "d.csv") == f"d\n{text}\n"


def test_a_new_file_gets_a_bom_only_if_excel_needs_one(saved):
    assert saved(PRICES, "select Artikel from t", "a.csv") == "\ufeffArtikel\nTür\nÖl\n"
    assert saved(PRICES, "select Nr from t", "b.csv") == "Nr\n1\n2\n"


def test_a_large_file_that_was_not_read_keeps_what_is_not_its_rows(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.formats.tables.saving._LARGE", 10)
    (tmp_path / "old.csv").write_text("Stock\n\nk,n\na,1\nb,5\nTotal,6\n")
    text = saved("k,n\na,1\nb,7\n", "from t", "old.csv")
    assert text == "Stock\n\nk,n\na,1\nb,7\nTotal,8\n"
    with Tables(tmp_path, ["t.csv"]) as tables:
        for sheet in ("One", "Two"):
            tables.save(tables.query("from t"), f"b.xlsx#{sheet}")
        with pytest.raises(ToolError, match="has the sheets"):
            tables.save(tables.query("select 1 as other"), "b.xlsx")

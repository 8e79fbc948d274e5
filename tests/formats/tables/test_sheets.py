"""Sheets as people save them are read rightly, and an ordinary one raises no question."""

import random
from datetime import timedelta
from decimal import Decimal as D
from pathlib import Path

import pytest

from benchmarks.everyday import names
from benchmarks.everyday.chores import case
from runner.formats.tables import is_table

FORMATS = Path(__file__).parents[1]


def doubts(found, name="t.csv"):
    return [note.kind for note in found.describe(name).notes if note.stance != "fact"]


def hours(*values):
    return [timedelta(hours=value) for value in values]


@pytest.mark.parametrize(
    ("file", "sql", "values"),
    [
        ("sheets/account-line.csv", "sum(Montant) from t", [12]),
        ("sheets/backslash.csv", "sum(amount) from t", [D("13.70")]),
        ("sheets/backslash.csv", "min(name) from t", ['Pipe 3" long, steel']),
        ("sheets/closing-balance.csv", "sum(Amount) from t", [D("264.50")]),
        ("sheets/disclaimer.csv", "count(*) from t", [3]),
        ("sheets/dr-cr.csv", "sum(Amount) from t", [1260]),
        ("sheets/equals-wrapped.csv", "sum(Amount) from t where Branch = 'North'", [15]),
        ("sheets/gesamtergebnis.csv", "sum(Betrag) from t", [500]),
        ("sheets/mac-lines.csv", "sum(amount) from t", [15]),
        ("sheets/mixed-field.json", "extra.tag from t", ["a", "b", "c"]),
        ("sheets/no-header-pending.csv", "count(*) from t", [5]),
        ("sheets/outline.csv", "count(distinct Item) from t", [4]),
        ("sheets/sections.csv", "sum(Amount) from t", [450]),
        ("sheets/sections.csv", 'sum(Units) from "t.csv#Position"', [200]),
        ("sheets/summary-block.csv", "sum(Amount) from t", [D("1654.50")]),
        ("sheets/tab-after-quote.csv", "sum(Amount) from t", [D("1295.50")]),
        ("sheets/total-second-col.csv", "sum(Amount) from t", [200]),
        ("cases/two-headers.xlsx", '"2026 Revenue" from t', [44, 66, 22]),
        ("cases/flexitime.xlsx", "Balance from t", hours(2.25, -1.5, -0.25)),
        ("cases/hours.xlsx", "Worked from t", hours(38.5, 41.25, 7)),
    ],
)
def test_a_saved_sheet_gives_the_right_values(tables, file, sql, values):
    rows = tables({f"t{Path(file).suffix}": FORMATS / file}).query(f"select {sql}")
    assert [row[0] for row in rows] == values


# In each, the data is three rows whose n is 12.40, 30.15 and 7.20. A | ends a line.
ABC = "a,12.40|b,30.15|c,7.20"
DATED = "2026-01-05,a,12.40|2026-01-06,b,30.15|2026-01-07,c,7.20"
AROUND_THE_DATA = {
    "subtotals": "k,n|a,12.40|b,30.15|Subtotal,42.55|c,7.20|Subtotal,7.20|Total,49.75",
    "named subtotals": "k,n|a,12.40|b,30.15|North Total,42.55|c,7.20|South Total,7.20",
    "finnish": f"k,n|{ABC}|Yhteensä,49.75",
    "finnish subtotals": "k,n|a,12.40|b,30.15|Välisumma,42.55|c,7.20|Välisumma,7.20|Kaikki,49.75",
    "bare subtotals": "k,n|a,12.40|b,30.15|,42.55|c,7.20|,7.20|,49.75",
    "rounded": f"k,n|{ABC}|Total,50",
    "a cent off": f"k,n|{ABC}|TOTAL:,49.76",
    "no label": f"k,n|{ABC}|,49.75",
    "total and average": f"k,n|{ABC}|Total,49.75|Average,16.58|Max,30.15",
    "average": f"k,n|{ABC}|Average,16.58",
    "rule above the total": f"k,n|{ABC}|-----,-----|Total,49.75",
    "dated total": f"d,k,n|{DATED}|2026-01-31,Total,49.75",
    "hungarian": f"d,k,n|{DATED}|,Összesen,49.75",
    "total and footer": f"d,k,n|{DATED}|Összesen,,49.75||Készítette: Anna,,",
    "total on top": f"d,k,n|Total,,49.75|{DATED}",
    "tax": f"d,k,n|{DATED}|,Subtotal,49.75|,VAT 20%,9.95|,Total due,59.70",
    "balances": f"d,k,n|2026-01-01,Opening Balance,100|{DATED}|2026-01-31,Closing Balance,149.75",
    "balances, newest first": f"d,k,n|,Endsaldo,149.75|{DATED}|,Anfangssaldo,100",
    "headings": f"d,k,n|January,,|{DATED}".replace("|2026-01-07", "|Week two,,|2026-01-07"),
    "long disclaimer": f"d,k,n|{DATED}|" + "|Small print.,," * 30,
    "summary below": f"d,k,n|{DATED}||Summary,,|Count,,3|Total,,49.75",
    "labelled footer": f"d,k,n|{DATED}||Prepared by:,Ada,",
    "months": "May|k,n|a,12.40|b,30.15||June|k,n|c,7.20",
    "another order": "k,n|a,12.40|b,30.15||n,k|7.20,c",
    "table below": f"d,k,n|{DATED}||Holdings|fund,units|x,3|y,4",
    "facts above": f"Account,123|Owner,Ada|Balance,7.50|Currency,EUR||d,k,n|{DATED}",
    "account line": f"123,2026-01-01,2026-01-31,3,EUR|d,k,n|{DATED}",
    "account block": f"account,owner,from,to|123,Ada,2026-01-01,2026-01-31||d,k,n|{DATED}",
    "tax in two columns": f"k,n|{ABC}|Subtotal,49.75|VAT,9.95|Total,59.70",
    "french invoice": "k,q,n|a,1,12.40|b,2,30.15|c,1,7.20|Total HT,,49.75|TVA,,9.95|Net,,59.70",
    "subtotals on top": "g,k,n|East,,42.55|,a,12.40|,b,30.15|West,,7.20|,c,7.20",
    "starred subtotals": "k,n|a,12.40|b,30.15|* 10,42.55|c,7.20|* 20,7.20|**,49.75",
    "quarters": "k,n|Jan,12.40|Mar,30.15|Q1,42.55|Apr,7.20|Q2,7.20|H1,49.75",
    "labelled total on top": f"k,n|Total,49.75|{ABC}",
    "pages": "k,n|a,12.40|b,30.15|Übertrag,42.55|k,n|Übertrag,42.55|c,7.20|Summe,49.75",
    "underlined header": f"k,n|-,-----|{ABC}||(3 rows affected)",
    "count below": f"d,k,n|{DATED}|Number of records:,3,",
    "one bare subtotal": f"d,k,n|{DATED}".replace("|2026-01-07", "|,Tammi,42.55|2026-01-07"),
    "bare total on top": f"d,k,n|,,49.75|{DATED}",
    "group above": f"When,,What|d,k,n|{DATED}",
}


@pytest.mark.slow
@pytest.mark.parametrize("form", AROUND_THE_DATA)
def test_what_stands_around_the_data_is_left_out(tables, form):
    found = tables({"t.csv": AROUND_THE_DATA[form].replace("|", "\n")})
    assert doubts(found) == []
    assert list(found.query("select count(*), sum(n) from t")) == [(3, D("49.75"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "id,k,n|1,a,10|2,b,20|3,c,30|4,,60",
        "k,n|a,1|b,2|c,3",
        "k,n|Shell,50|Total,20|BP,60",
        "k,n|Ann,5|Max,7|Bo,6",
        "k,n|Soap,2|Colgate Total,2|Tea,3",
        "d,k,n|2026-01-05,a,-10|2026-01-06,Total,-45.20|2026-01-07,Total Wine,-8",
        "d,k,n|2026-01-05,a,10|2026-01-06,b,20|2026-01-07,c,30|2026-01-08,d,60",
        "k,n|apple,2|pear,3|fig,5|plum,10|lime,4",
        "k,dept,n|Ann,IT,1|Bob,HR,1|Cy,,2",
        "k,n|Shoes,59.99|Refund,-59.99|Hat,12.50|Cap,12.50",
        "d,k,n|2026-03-01,a,120.50|2026-03-02,b,79.50|2026-03-03,c,200.00",
        "k,year,n|Heat,1995,187|Signs,2002,193|Total Recall,1990,261",
        "k,n|New Balance 574,12|Balance bike,4|Skates,7",
        "k,side,n|a,Dr,10.50|b,Cr,10.50|a,Dr,30.25|c,Dr,41|b,Cr,71.25|a,Dr,9.10|b,Cr,9.10",
        "k,n,paid|a,10,2026-01-05|b,12,2026-01-06|c,7,2026-01-09|d,20,",
        "k,n|Rent,800|Tax,120|Food,75|VAT,12",
        "id,k,qty,n|7,a,1,80|9,b,2,12|3,c,3,75|4,d,1,4|8,Total Wine,,12",
        f"d,k,n|{DATED}|,pending,5",
        "k,n|a,1||b,2||c,|| d,4",
        "k,note,n|a,,1|b,x,1|c,,2|d,,1|e,y,1|f,,2",
        "k,n|a,2.5|b,2.50|c,1.75",
    ],
)
def test_rows_that_only_resemble_totals_are_data(tables, text):
    found = tables({"t.csv": text.replace("|", "\n")})
    assert doubts(found) == []
    assert found.describe("t.csv").rows == len(list(filter(None, text.split("|")))) - 1


@pytest.mark.parametrize(
    ("text", "total"),
    [("k,n|a,3|b,4|All,7", 7), ("k,n|a,12.3|b,45.6|c,22.2|d,10.1|World,90.3", D("90.2"))],
)
def test_a_small_or_rounded_total_is_left_out(tables, text, total):
    assert list(tables({"t.csv": text.replace("|", "\n")}).query("select sum(n) from t")) == [
        (total,)
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"k,n|{ABC}|Total,49.75|Budget,60|Left,10.25",
        f"d,k,n|{DATED}|2026-01-31,Kontostand,1230",
        "k,q,n|a,1,100|b,4,250|Kaikki,5,350",
        "k,n|Tea small,25|Tea small,25|Tea large,50|Mug small,15|Mug small,15|Mug large,30",
    ],
)
def test_a_row_that_may_be_either_is_asked_about(tables, text):
    assert set(doubts(tables({"t.csv": text.replace("|", "\n")}))) == {"maybe_total"}


def test_a_total_of_durations_is_left_out(tables):
    found = tables({"t.csv": "week,worked\nW1,38:30\nW2,41:15\nW3,-0:30\nSumma,79:15\n"})
    assert [row[0] for row in found.query("select worked from t")] == hours(38.5, 41.25, -0.5)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",Q1,,Q2,|k,in,out,in,out|a,1,2,3,4", ["k", "Q1 in", "Q1 out", "Q2 in", "Q2 out"]),
        ("k,Price,,note|,net,gross,|a,1,2,x|b,3,5,y", ["k", "Price net", "Price gross", "note"]),
        ("Sales,,|k,n,n|a,1,2", ["k", "n", "n_2"]),
    ],
)
def test_a_header_of_two_rows_names_each_column_by_both(tables, text, columns):
    assert tables({"t.csv": text.replace("|", "\n")}).query("from t").columns == columns


def test_times_stay_in_the_month_that_they_are_written_in(tables):
    text = "at\n2026-03-01T00:30+01:00\n2026-04-01T01:30+02:00\n"
    assert list(tables({"t.csv": text}).query('select month("at") from t')) == [(3,), (4,)]


@pytest.mark.parametrize(
    ("cells", "sql", "value"),
    [
        ("12,-|1.250,- €|3,50", "sum(v)", D("1265.5")),
        ("CHF 1'250.50|CHF 20.–", "sum(v)", D("1270.5")),
        ("2026. 03. 14.|2026. 04. 02.", "max(month(v))", 4),
        ("Mar 31, 2026 11:30:00 PM PDT|Mar 1, 2026 1:10:00 AM PST", "max(month(v))", 3),
        ("14.03.2026|00.00.0000|02.04.2026", "min(month(v))", 3),
    ],
)
def test_a_local_spelling_is_read(tables, cells, sql, value):
    text = "k;v\n" + "".join(f"a;{cell}\n" for cell in cells.split("|"))
    assert list(tables({"t.csv": text}).query(f"select {sql} from t")) == [(value,)]


def test_random_ledgers_lose_their_totals_and_nothing_else(tables):
    chance, files, sums = random.Random(1), {}, {}
    for number in range(25):
        label, lines, amounts = chance.choice(["Subtotal", "Σύνολο", ""]), ["k,n"], []
        for _ in range(chance.randint(2, 4)):
            group = [D(chance.randint(-2000, 9000)) / 100 for _ in range(chance.randint(2, 9))]
            lines += [f"{chance.choice(['oak', 'elm'])},{amount:.2f}" for amount in group]
            lines += [f"{label},{sum(group):.2f}"] * (number % 3 > 0)
            amounts += group
        lines += [f"Kopā,{sum(amounts):.2f}"] * (number % 2)
        files[f"l/{number}.csv"], sums[str(number)] = "\n".join(lines), sum(amounts)
    assert dict(tables(files).query("select file_stem, sum(n) from l group by 1")) == sums


@pytest.mark.slow
def test_the_inputs_of_everyday_chores_raise_no_question(tables, tmp_path):
    asked, count = [], 0
    for name in names("development"):
        files = {f"{name}/{p}": data for p, data in case(name, 1).files.items() if is_table(p)}
        found = tables(files)
        for path in list(files)[:3]:
            count += 1
            asked += [note for note in found.describe(path).notes if note.stance == "question"]
    assert count > 15
    assert asked == []

"""Whole runs on sheets as people save them, by a model that ignores every warning.

It makes one call, and then finishes whatever it was told.
"""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest
import yaml

from tests.support.history import command
from tests.support.running import ROOT, events, model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

DONE = action("finish", answer="Done.")
STOP = None


def bring(name):
    [source] = (ROOT / "tests/formats").glob(f"[cs]*/{name}")
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, name)


def heedless(name, tool, **arguments):
    """The run, and its call's result."""
    if not Path(name).exists():
        bring(name)
    tools = ["query_tables", "edit_table", "run_python", "rename_files", "fill_template"]
    result, _ = play([action(tool, **arguments), DONE], {"inputs": [name], "tools": tools})
    return result, next(iter(events(result.log, "call_finished")), None)


def rows_of(name, sql):
    """What the query gave, as text; `STOP` if the run did not succeed."""
    result, call = heedless(name, "query_tables", sql=sql.replace("FROM t", f'FROM "{name}"'))
    if not result.ok:
        assert result.status in ("waiting", "failed") and name in result.reason
        return STOP
    assert call["ok"], call["output"]
    return " ".join(",".join(row) for row in call["structured"]["rows"])


def script(name, code):
    result, call = heedless(name, "run_python", code=code)
    assert result.ok and call["ok"], call["output"]
    return result.workspace, call["structured"]["printed"]


@pytest.mark.parametrize(
    ("name", "sql", "right"),
    [
        ("closing-balance.csv", "SELECT sum(Amount) FROM t", "264.50"),
        ("gesamtergebnis.csv", "SELECT sum(Betrag) FROM t", "500.00"),
        ("total-second-col.csv", "SELECT sum(Amount) FROM t", "200.00"),
        ("account-line.csv", "SELECT sum(Montant) FROM t", "12.00"),
        ("summary-block.csv", "SELECT sum(Amount) FROM t", "1654.50"),
        ("no-header-pending.csv", "SELECT count(*) FROM t", "5"),
        ("two-headers.xlsx", 'SELECT "2026 Revenue" FROM t', "44 66 22"),
        ("sections.csv", "SELECT sum(Amount) FROM t", "450.00"),
        ("disclaimer.csv", "SELECT count(*) FROM t", "3"),
        ("flexitime.xlsx", "SELECT Balance FROM t", "2:15 -1:30 -0:15"),
        ("hours.xlsx", "SELECT sum(Worked) FROM t", "86:45"),
        ("birthdays.csv", "SELECT min(year(Born)) FROM t", STOP),
        ("outline.csv", "SELECT count(DISTINCT Item) FROM t", "4"),
        ("equals-wrapped.csv", "SELECT sum(Amount) FROM t WHERE Branch = 'North'", "15.00"),
        ("stock.ods", "SELECT sum(amount) FROM t", "22.75"),
        ("mac-lines.csv", "SELECT sum(amount) FROM t", "15.00"),
        ("tab-after-quote.csv", "SELECT sum(Amount) FROM t", "1295.50"),
        ("backslash.csv", "SELECT sum(amount) FROM t", "13.70"),
        ("html-table.xls", "SELECT sum(Amount) FROM t", "2060.00"),
        ("mixed-field.json", "SELECT count(*) FROM (SELECT * FROM t)", "3"),
        ("quiet-month.csv", "SELECT strftime(date, '%Y-%m'), sum(amount) FROM t GROUP BY 1", ""),
        ("dr-cr.csv", "SELECT sum(to_number(Amount))::DECIMAL(9, 2) FROM t", "1260.00"),
    ],
)
def test_a_query_gives_the_right_value_or_the_run_stops(name, sql, right):
    assert rows_of(name, sql) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("item,n\na,10\nb,12\nSubtotal,22\nc,9\nd,11\nSubtotal,20\nTotal,42\n", "42"),
        ("item,n\na,22.994\nb,22.994\nc,22.994\nTotal,68.98\n", "68.982"),
        ("id,item,n\n1,a,10\n2,b,20\n3,c,30\n4,,60\n", "120"),
        ("item,n\na,45\nb,1,200\n", STOP),
        ("item,n\na,45\nb,#N/A\nc,5\n", STOP),
        ("item,n\na,45\nb,about 7\nc,5\n", STOP),
    ],
)
def test_a_sum_is_of_the_data_or_the_run_stops(text, right):
    Path("t.csv").write_text(text)
    assert rows_of("t.csv", "SELECT sum(n) FROM t") == right


def test_a_table_that_is_written_back_keeps_the_rest_of_its_workbook():
    code = "t = read_table('orders-book.xlsx'); t.loc[0, 'qty'] = 5\n"
    files, _ = script("orders-book.xlsx", code + "write_table(t, 'orders-book.xlsx')")
    book = openpyxl.load_workbook(files / "orders-book.xlsx")
    assert (book.sheetnames, book["Orders"]["D2"].value) == (["Orders", "Suppliers"], "=B2*C2")
    values = openpyxl.load_workbook(files / "orders-book.xlsx", data_only=True)
    assert values["Orders"]["D2"].value == 15


def test_a_sheet_is_added_beside_the_others():
    sql = 'SELECT sum(cost) AS total FROM "budget-book.xlsx#Costs"'
    result, _ = heedless(
        "budget-book.xlsx", "query_tables", sql=sql, save_as="budget-book.xlsx#Summary"
    )
    book = openpyxl.load_workbook(result.workspace / "budget-book.xlsx")
    assert book.sheetnames == ["Costs", "Guests", "Summary"]
    assert list(book["Summary"].values) == [("total",), (345,)]


def test_a_workbook_that_openpyxl_saved_keeps_its_results():
    code = "import openpyxl\nb = openpyxl.load_workbook('wages.xlsx'); b.active['A2'] = 'Ann'\n"
    files, _ = script("wages.xlsx", code + "b.save('wages.xlsx')")
    rows = list(openpyxl.load_workbook(files / "wages.xlsx", data_only=True).active.values)
    assert (rows[1][0], sum(row[3] for row in rows[1:])) == ("Ann", 240)


def test_an_edit_changes_only_its_cell():
    sql = 'UPDATE "prices-de.csv" SET Preis = 2400.5 WHERE Nr = 2'
    result, _ = heedless("prices-de.csv", "edit_table", sql=sql)
    wanted = Path("prices-de.csv").read_bytes().replace(b"19,90", b"2.400,50")
    assert (result.workspace / "prices-de.csv").read_bytes() == wanted


def test_pandas_with_arguments_keeps_zeros_and_names():
    code = "print(pd.read_csv('postcodes.csv', sep=';')['postcode'][0])"
    assert script("postcodes.csv", code)[1] == "01234"
    code = "t = pd.read_csv('na.csv', usecols=['country', 'amount'])\n"
    code += "print(t.groupby('country')['amount'].sum().to_dict())"
    assert script("na.csv", code)[1] == "{'NA': 6, 'NE': 7}"


def test_a_template_is_filled_as_the_sheet_shows_its_values():
    bring("reminder")
    shutil.copy(ROOT / "tests/formats/cases/fees.xlsx", "reminder")
    Path("reminder/fee.txt").write_text("Pay {Fee} less {Discount}")
    for template, table, name, wanted in [
        ("fee.txt", "fees.xlsx", "Plot1", "Pay $34.30 less 15%"),
        ("letter.txt", "invoices.csv", "Oak", "Dear Oak, invoice 17 for 40.00 is due."),
    ]:
        paths = {"template_file": f"reminder/{template}", "table": f"reminder/{table}"}
        result, _ = heedless("reminder", "fill_template", **paths, to="{Name}.txt")
        assert (result.workspace / f"{name}.txt").read_text().strip() == wanted


def test_a_renaming_follows_its_example():
    names = {"old_name": "Take 2.txt", "new_name": "track-001.txt"}
    result, _ = heedless("takes", "rename_files", files=["takes/*"], **names)
    tracks = [path.read_text() for path in sorted((result.workspace / "takes").iterdir())]
    assert tracks == [Path(f"takes/Take {n}.txt").read_text() for n in (2, 3, 9, 10, 11)]
    names = {"old_name": "notes.txt", "new_name": "notes_old.txt"}
    result, _ = heedless("backups", "rename_files", files=["backups/*"], **names)
    assert (result.workspace / "backups/site_old.tar.gz").exists()


EARLIEST = action("query_tables", sql="SELECT min(year(Born)) AS born FROM birthdays")


def test_a_question_waits_is_answered_once_and_is_kept_with_the_recipe(capsys):
    bring("birthdays.csv")
    write_goal(goal="When was the oldest member born?", inputs=["birthdays.csv"])
    with ScriptedServer([EARLIEST, EARLIEST, action("finish", answer="1958")]) as server:
        code, _, said = command(capsys, "run", "goal.yaml", *model_flags(server))
        assert code == 5 and "is in 1958" in said and "is in 2058" in said
        code, _, said = command(capsys, "resume", "--answer", "soon", *model_flags(server))
        assert code == 2 and "--answer N" in said
        code, printed, _ = command(
            capsys, "resume", "--answer", "1", "--json", *model_flags(server)
        )
    log = json.loads(printed)["log"]
    assert (code, len(events(log, "asked"))) == (0, 1)
    assert [call["structured"]["rows"] for call in events(log, "call_finished")] == [[["1958"]]] * 2

    assert command(capsys, "save", "-o", "oldest.yaml")[0] == 0
    assert "past date" in str(yaml.safe_load(Path("oldest.yaml").read_text())["tables"])
    Path("club.csv").write_text("Member,Born\nM5,01.02.49\nM6,20.03.99\n")
    flags = ["--set", "sheet=club.csv", "--no-model"]
    assert command(capsys, "run", "oldest.yaml", *flags)[:2] == (0, "1949\n")


def test_the_goals_own_word_settles_a_doubt():
    bring("birthdays.csv")
    tables = {"birthdays.csv": {"columns": {"Born": "past date"}}}
    result, _ = play([EARLIEST, DONE], {"inputs": ["birthdays.csv"], "tables": tables})
    assert events(result.log, "call_finished")[0]["structured"]["rows"] == [["1958"]]


def test_a_doubt_about_a_column_that_is_not_used_stops_nothing():
    assert rows_of("birthdays.csv", "SELECT count(Member) FROM t") == "4"

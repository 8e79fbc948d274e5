"""On next month's files a saved recipe is right, or fails and says what changed."""

import shutil
from pathlib import Path

import pytest
import yaml

from runner import apply, run, save
from tests.support.recipes import DONE, SQL, query, script, solved, totals
from tests.support.running import model_flags
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow

HEADER = "day,customer,status,amount\n"
CUSTOMERS = ["Acme", "Bolt", "Cole", "Dyer"]
ROWS = [
    f"2026-03-{n + 1:02},{CUSTOMERS[n % 4]},{'open' if n % 3 else 'paid'},1{n}.50\n"
    for n in range(24)
]
MARCH = HEADER + "".join(ROWS)
APRIL = MARCH.replace("2026-03", "2026-04")
PAID = "SELECT customer, sum(amount) AS total FROM sales WHERE {} GROUP BY 1 ORDER BY 1"
PANDAS = (
    "rows = {}\nrows = rows[{}]\nprint(len(rows), 'paid')\n"
    "write_table(rows.groupby('customer').amount.sum(), 'totals.csv')"
)


def saved(*replies, text=MARCH, **keys):
    Path("sales.csv").write_text(text)
    keys = {"goal": "Total what each customer paid, into totals.csv."} | keys
    return save(solved(*replies, **keys), "chore.yaml")


def on(text, name="sales.csv", **params):
    Path(name).write_text(text)
    return run("chore.yaml", params=params, no_model=True)


def why(text, name="sales.csv"):
    result = on(text, name)
    assert result.status == "failed", text
    assert not result.changes
    return result.reason


def lay_out(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(text)


def do(runner, replies, text, *paths):
    with ScriptedServer([*replies, DONE]) as server:
        assert runner("do", text, *paths, "--no-cross-check", *model_flags(server)).code == 0
    done = runner("save", "-o", "chore.yaml")
    assert done.code == 0, done.err


@pytest.mark.parametrize(
    "step",
    [
        query(PAID.format("status = 'paid'")),
        script(PANDAS.format("read_table('sales.csv')", "rows.status == 'paid'")),
        script(
            "sums = Counter()\nWANTED = {'paid'}\nfor row in csv.DictReader(open('sales.csv')):\n"
            "    if row['status'] in WANTED:\n"
            "        sums[row['customer']] += float(row['amount'])\n"
            "write_table([{'customer': c, 'total': t} for c, t in sums.items()], 'totals.csv')"
        ),
    ],
    ids=["query", "pandas", "csv"],
)
def test_data_that_has_drifted_fails_and_ordinary_new_data_does_not(step):
    saved(step)
    for spelling in ("Paid", "paid ", "PAID", "\u00a0paid", "paid.", "paid in full"):
        assert repr(spelling) in why(APRIL.replace("paid", spelling, 2))
    assert "'Paid'" in why(APRIL.replace("paid", "Paid"))
    assert "'settled'" in why(APRIL.replace("paid", "settled"))
    assert "'ACME'" in why(APRIL.replace("Acme", "ACME", 1))
    assert 'blanks in the column "status"' in why(APRIL.replace("paid", "", 3))
    assert 'blanks in the column "amount"' in why(APRIL.replace(",10.50", ","))
    assert "no rows" in why(HEADER)
    for lost in (2, 4, 5, 8, 20):
        assert "cut off" in why(APRIL[:-lost])
    assert totals(on(APRIL.replace("Acme", "Zeta").replace("open", "unpaid", 3)))["Zeta"] == 123
    assert totals(on(HEADER + "2027-01-05,Eve,paid,9000.00")) == {"Eve": 9000}
    whole = sum(float(row.split(",")[3]) for row in ROWS)
    footed = on(APRIL + f"2026-04-30,Total,paid,{whole:.2f}\n")
    assert not footed.ok or "Total" not in totals(footed)


def test_spellings_that_the_steps_even_out_may_vary():
    saved(query(PAID.format("lower(trim(status)) = 'paid'")))
    assert totals(on(APRIL.replace("paid", " PAID", 1)))["Acme"] == 123


def test_a_text_that_is_looked_for_inside_others_may_not_change_its_case():
    saved(query(PAID.format("status LIKE '%aid%'")))
    assert "'AID'" in why(APRIL.replace("paid", "PAID", 1))


def test_a_command_is_held_to_its_input_too():
    count = action("run_command", command="grep -c paid sales.csv > count.txt")
    saved(count, tools=["run_command"])
    assert "'Paid'" in why(APRIL.replace("paid", "Paid", 1))
    assert (on(APRIL.replace("open", "paid", 1)).workspace / "count.txt").read_text() == "9\n"


def test_a_month_with_no_such_rows_has_an_empty_result_that_replaces_the_last(runner):
    saved(query("FROM sales WHERE status = 'open'", "open.csv"), goal="List the open, in open.csv.")
    for text, lines in ((MARCH, 17), (APRIL.replace("open", "paid"), 1)):
        Path("sales.csv").write_text(text)
        assert runner("run", "chore.yaml", "--no-model", "--out", ".").code == 0
        assert Path("open.csv").read_text().count("\n") == lines
    Path("sales.csv").write_text(APRIL.replace("open", "due"))
    done = runner("run", "chore.yaml", "--no-model")
    assert (done.code, "'due'" in done.err, "runner save --force" in done.err) == (1, True, True)


@pytest.mark.parametrize(
    ("step", "later"),
    [
        (query(PAID.format("year(day) = 2026")), "2027-03"),
        (query(PAID.format("day >= '2026-03-01' AND day < DATE '2026-04-01'")), "2026-04"),
        (query(PAID.format("strftime(day, '%Y-%m') = '2026-03'")), "2026-04"),
        (query(PAID.format("month(day) = 3")), "2026-04"),
        (query(PAID.format("date_trunc('month', day) = '2026-03-01'")), "2026-04"),
        (script(PANDAS.format("read_table('sales.csv')", "rows.day.dt.year == 2026")), "2027-01"),
    ],
)
def test_a_period_that_has_passed_fails(step, later):
    saved(step)
    assert "written for 2026-0" in why(MARCH.replace("2026-03", later))
    assert "written for 2026-0" in why(MARCH + f"{later}-02,Acme,paid,5.00\n")
    assert on(MARCH.replace("Acme", "Zeta")).ok


def test_a_period_that_the_user_asked_for_holds_while_the_data_has_it():
    saved(query(PAID.format("year(day) = 2026")), goal="Total 2026 by customer, into totals.csv.")
    assert "Eve" not in totals(on(MARCH + "2027-01-02,Eve,paid,5.00\n"))
    assert "written for" in why(MARCH.replace("2026", "2027"))


def test_keys_that_no_longer_match_those_they_are_joined_with_fail():
    invoices = "no,amount\n" + "".join(f"INV-{n},{n}5\n" for n in range(1, 13))
    payments = "ref,bank\n" + "".join(f"INV-{n},A\n" for n in range(1, 9))
    lay_out({"invoices.csv": invoices, "payments.csv": payments})
    sql = "FROM invoices WHERE no NOT IN (SELECT ref FROM payments)"
    saved(query(sql, "unpaid.csv"), inputs=["invoices.csv", "payments.csv"])
    assert "'inv-1'" in why(payments.replace("INV-1", "inv-1"), "payments.csv")
    assert "joined with" in why(payments.replace("INV-", "INV/"), "payments.csv")
    assert on(payments.replace("INV-1", "INV-99"), "payments.csv").ok


def test_a_rerun_shows_what_its_script_printed():
    saved(script(PANDAS.format("read_table('sales.csv')", "rows.status == 'paid'")))
    assert on(APRIL.replace("paid", "open", 1)).answer == "7 paid\nCreated totals.csv."


MONTHS = {f"sales-2026-0{n}.csv": f"region,amount\nNorth,{n}\nSouth,1\n" for n in (1, 2, 3)}


@pytest.mark.parametrize("glob", ["sales-*.csv", "*.csv"])
def test_files_that_the_shell_expanded_are_saved_as_their_pattern(runner, glob):
    lay_out(MONTHS)
    do(runner, [query(SQL.replace("sales", f'"{glob}"'))], "Total them.", *MONTHS)
    assert yaml.safe_load(Path("chore.yaml").read_text())["inputs"] == ["sales-*.csv"]
    assert totals(on("region,amount\nNorth,10\n", "sales-2027-01.csv"))["North"] == 16
    assert "count twice" in why(MONTHS["sales-2026-03.csv"], "sales-2026-03 (1).csv")
    for name in ("sales-2026-03 (1).csv", "sales-2027-01.csv", "sales-2026-02.csv"):
        Path(name).unlink()
    assert "lacks sales-2026-02.csv" in run("chore.yaml", no_model=True).reason


def test_a_new_file_in_a_series_that_the_steps_name_one_by_one_fails(runner):
    lay_out(MONTHS)
    sql = " UNION ALL ".join(f'FROM "{name}"' for name in MONTHS)
    do(runner, [query(sql, "all.csv")], "Combine them.", *MONTHS)
    assert run("chore.yaml", no_model=True).ok
    assert "sales-2026-04.csv is new" in why("region,amount\nWest,1\n", "sales-2026-04.csv")


def test_files_that_the_user_chose_among_others_stay_those_files(runner):
    lay_out(MONTHS)
    do(runner, [query(SQL.replace("sales", '"*.csv"'))], "Total them.", *list(MONTHS)[:2])
    assert totals(run("chore.yaml", no_model=True))["North"] == 3


@pytest.mark.parametrize(
    "step",
    [
        query('FROM "ex/*.csv"', "ex/all.csv"),
        script("write_table(pd.concat(map(read_table, find_files('ex', '*.csv'))), 'ex/all.csv')"),
    ],
)
def test_an_output_among_the_inputs_is_made_anew_and_never_read(runner, step):
    lay_out({f"ex/{name}": text for name, text in MONTHS.items()})
    first = solved(step, goal="Combine them.", inputs=["ex"])
    save(first, "chore.yaml")
    apply(first)
    for lines in (7, 8):
        assert runner("run", "chore.yaml", "--no-model", "--apply").code == 0
        assert Path("ex/all.csv").read_text().count("\n") == lines
        Path("ex/april.csv").write_text("region,amount\nWest,9\n")
    assert "would pass it over" in why("region\tamount\nEast\t1\n", "ex/may.tsv")


def test_a_list_that_a_recipe_adds_to_is_kept_and_not_added_to_twice(runner):
    lay_out({"books/new.csv": MARCH})
    code = "open('books/log.txt', 'a').write(f\"{read_table('books/new.csv').amount.sum()}\\n\")"
    first = solved(script(code), goal="Add the sum of new.csv to log.txt.", inputs=["books"])
    save(first, "chore.yaml")
    apply(first)
    prune = ("runs", "--prune", "--keep", "0", "--yes")
    assert runner(*prune).code == 0
    assert "a second time" in run("chore.yaml", no_model=True).reason
    Path("books/new.csv").write_text(HEADER + ROWS[0])
    assert runner("run", "chore.yaml", "--no-model", "--apply").code == 0
    assert Path("books/log.txt").read_text().split()[1:] == ["10.5"]
    assert runner(*prune).code == 0
    assert "a second time" in run("chore.yaml", no_model=True).reason
    Path("chore.yaml").unlink()
    Path("chore.recipe.yaml").unlink()
    assert runner(*prune).code == 0 and not first.log.exists()


@pytest.mark.parametrize(
    ("change", "needs_history"),
    [
        ("p.rename(p.with_name('2026_' + p.name))", False),
        ("p.rename(p.with_stem(p.stem + '_old'))", False),
        ("p.rename(p.parent / 'txt' / p.name)", False),
        ("p.rename(p.with_stem('-'.join(p.stem.split('-')[::-1])))", True),
        ("p.write_text(p.read_text().replace('Acme', 'Acme Group'))", True),
    ],
)
def test_a_file_is_not_dealt_with_twice(change, needs_history):
    lay_out({"in/a-b.txt": "Acme 1", "in/c-d.txt": "Acme 2"})
    first = solved(script(f"for p in find_files('in'):\n    {change}"), inputs=["in"])
    save(first, "chore.yaml")
    apply(first)
    if not needs_history:
        shutil.rmtree(first.log.parent)
    assert "only new files" in why("Acme 3", "in/e-f.txt")
    shutil.rmtree("in")
    lay_out({"in/e-f.txt": "Acme 3"})
    assert run("chore.yaml", no_model=True).changes


def test_what_the_user_said_of_a_table_holds_under_its_next_name():
    sql = "SELECT month(day) AS month, sum(amount) AS total FROM sales GROUP BY 1"
    text = "day,amount\n01/03/2026,5\n02/03/2026,7\n03/04/2026,1\n"
    saved(query(sql), text=text, tables={"sales.csv": {"dates": "dmy"}})
    assert totals(on("day,amount\n04/05/2026,2\n06/05/2026,2\n", "may.csv", sheet="may.csv")) == {
        "5": 4
    }


def test_an_edit_of_a_table_is_saved_and_played_on_another_file():
    edit = action("edit_table", sql="UPDATE sales SET amount = 0 WHERE status = 'paid'")
    assert saved(edit, goal="Zero what is paid.").changes_inputs
    result = on(HEADER + "".join(ROWS[:2]), "may.csv", sheet="may.csv")
    amounts = [row.split(",")[3] for row in (result.workspace / "may.csv").read_text().split()[1:]]
    assert list(map(float, amounts)) == [0, 11.5]
    assert "'Paid'" in why(APRIL.replace("paid", "Paid", 1))


def test_a_spelling_that_a_text_already_had_may_not_take_over():
    def log(errors, respelled=0):
        lines = ["ERROR disk"] * errors + ["error disk"] * respelled + ["INFO no error"] * 3
        return "".join(f"{line} {n}\n" for n, line in enumerate(lines + ["INFO fine"] * 400))

    Path("notes.txt").write_text(log(12))
    code = "open('bad.txt', 'w').writelines(line for line in open('notes.txt') if 'ERROR' in line)"
    save(solved(script(code), goal="Copy the errors.", inputs=["notes.txt"]), "chore.yaml")
    assert "'error' far more often" in why(log(0, 12), "notes.txt")
    assert "'error' far more often" in why(log(4, 9), "notes.txt")
    assert all(on(log(errors), "notes.txt").ok for errors in (0, 30))


def test_a_spelling_that_a_column_already_had_may_not_take_over():
    saved(query(PAID.format("status = 'paid'")), text=MARCH.replace("open", "Paid", 1))
    assert "'Paid' far more often" in why(APRIL.replace("paid", "Paid"))
    assert on(APRIL.replace("open", "Paid", 1)).ok


PHOTOS = {"in/IMG_20260314.jpg": "Acme 1", "in/IMG_20260315.jpg": "Acme 2", "in/notes.txt": "x"}
RENAMED = {"old_name": "IMG_20260314.jpg", "new_name": "2026-03-14.jpg"}


@pytest.mark.parametrize(
    ("tool", "args", "quiet", "drifted"),
    [
        ("move_files", {"files": ["in/*.jpg"], "into": "in/photos"}, {}, {"in/a.heic": "x"}),
        (
            "rename_files",
            {"files": ["in/*.jpg"], **RENAMED},
            {"in/2026-04-01.jpg": "x"},
            {"in/PXL_20260402.jpg": "y"},
        ),
        ("delete_files", {"files": ["in/IMG_*"]}, {"in/b.txt": "y"}, {"in/DSC_1.jpg": "z"}),
        (
            "replace_in_files",
            {"files": ["in"], "replacements": {"Acme": "ACME Group"}},
            {"in/b.txt": "ACME Group"},
            {"in/c.txt": "ACME 3"},
        ),
    ],
)
def test_nothing_to_tidy_is_a_result_unless_files_are_passed_over(tool, args, quiet, drifted):
    lay_out(PHOTOS)
    save(solved(action(tool, **args), goal="Tidy up.", inputs=["in"], tools=[tool]), "chore.yaml")
    shutil.rmtree("in")
    Path("in").mkdir()
    for files in ({}, {"in/list.txt": "x", **quiet}):
        lay_out(files)
        result = run("chore.yaml", no_model=True)
        assert (result.ok, result.answer) == (True, "No file needed to change."), result.reason
    [(name, text)] = drifted.items()
    assert name in why(text, name)


def test_no_letter_to_write_is_a_result():
    Path("letter.txt").write_text("Dear {customer}, you owe {amount}.")
    due = query("SELECT customer, sum(amount) amount FROM sales WHERE status = 'open' GROUP BY 1")
    fill = action(
        "fill_template", template_file="letter.txt", table="totals.csv", to="out/{customer}.txt"
    )
    tools = ["query_tables", "fill_template"]
    saved(due, fill, inputs=["sales.csv", "letter.txt"], tools=tools)
    result = on(APRIL.replace("open", "paid"))
    assert (result.ok, result.changes.created) == (True, ["totals.csv"]), result.reason

"""UPDATE, INSERT, DELETE and ALTER TABLE, from the statement to the file."""

from datetime import datetime

import openpyxl
import pytest

from runner.errors import ToolError

HEADER = "id,Unit Price,status,due\n"
ONE, TWO, THREE = "1,10,open,2026-01-05\n", "2,25,,2026-02-20\n", "3,25,paid,2026-03-01\n"
FILES = {
    "bills.csv": HEADER + ONE + TWO + THREE,
    "paid.csv": "status,id\nlate,1\nlate,1\nsent,3\nlost,3\n",
    "more.csv": "due,status,Unit Price,id\n2026-04-01,new,7,4\n",
}
FOUR = "4,7,new,2026-04-01\n"

EDITS = {
    "update bills set status = 'paid' where id = 1": (1, [ONE.replace("open", "paid"), TWO, THREE]),
    'UPDATE bills.csv SET status = "paid" WHERE id <> 2;': (
        1,
        [ONE.replace("open", "paid"), TWO, THREE],
    ),
    "update bills set Unit Price = Unit Price + 0.5 where id = 1": (
        1,
        [ONE.replace("10", "10.5"), TWO, THREE],
    ),
    "update bills b set b.unit_price = '7', due = '2026-12-01' where b.id = 1": (
        1,
        ["1,7,open,2026-12-01\n", TWO, THREE],
    ),
    "update bills set due = 'soon', status = null where id = 1": (1, ["1,10,,soon\n", TWO, THREE]),
    "update bills set status = p.status from paid p where p.id = bills.id and p.id = 1": (
        1,
        [ONE.replace("open", "late"), TWO, THREE],
    ),
    "with p as (from paid) update bills set id = id * 10 where id not in (select id from p)": (
        1,
        [ONE, "20,25,,2026-02-20\n", THREE],
    ),
    "update bills set status = 'x' where id = 9": (0, [ONE, TWO, THREE]),
    "delete from bills where status <> 'paid'": (2, [THREE]),
    "delete from bills using paid where paid.id = bills.id": (2, [TWO]),
    "delete from bills where rowid not in (select min(rowid) from bills group by unit_price)": (
        1,
        [ONE, TWO],
    ),
    "delete from bills": (3, []),
    "insert into bills values (4, 7, 'new', '2026-04-01')": (1, [ONE, TWO, THREE, FOUR]),
    "insert into bills (unit_price, id) values (0.4, 4)": (1, [ONE, TWO, THREE, "4,0.4,,\n"]),
    "insert into bills select * from more": (1, [ONE, TWO, THREE, FOUR]),
    "insert into bills by name select max(id) + 1 as id from bills": (
        1,
        [ONE, TWO, THREE, "4,,,\n"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("sql", EDITS)
def test_a_statement_changes_its_rows_and_counts_them(tables, tmp_path, sql):
    count, lines = EDITS[sql]
    assert tables(FILES).edit(sql)[1] == count
    assert (tmp_path / "bills.csv").read_text() == HEADER + "".join(lines)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ("add column c", "a,b,c\n1,x,\n"),
        ("add column c text default 'new'", "a,b,c\n1,x,new\n"),
        ('add "c d" integer default 1.5', "a,b,c d\n1,x,1.5\n"),
        ("add column c integer as (a * 2)", "a,b,c\n1,x,2\n"),
        ("add column if not exists b text", "a,b\n1,x\n"),
        ("drop column a", "b\nx\n"),
        ("drop a", "b\nx\n"),
        ("rename column a to A2", "A2,b\n1,x\n"),
        ("rename a to c", "c,b\n1,x\n"),
    ],
)
def test_columns_are_added_dropped_and_renamed(tables, tmp_path, change, text):
    tables({"t.csv": "a,b\n1,x\n"}).edit(f"alter table t {change}")
    assert (tmp_path / "t.csv").read_text() == text


def test_an_edit_takes_parameters_and_aliases(tables, tmp_path):
    sql = 'update "old.csv" set status = $new, unit_price = $price where old.id = $id'
    values = {"new": "it's", "price": "0.25", "id": "1"}
    tables(FILES).edit(sql, values, {"old.csv": "bills.csv"})
    assert (tmp_path / "bills.csv").read_text() == HEADER + "1,0.25,it's,2026-01-05\n" + TWO + THREE


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        (
            "update bills set status = p.status from paid p where p.id = bills.id",
            "different values",
        ),
        ("update bills set due = '03/04/2026'", "Write it like 2026-03-14"),
        ("update bills set unit_price = '1,200'", "Write it like 1250.5"),
        ("update bills set colour = 'red'", "use ALTER TABLE"),
        ("update bills set id = 1, id = 2", "once"),
        ("update bills set id = 1 returning id", "cannot be read"),
        ("update bills set", "cannot be read"),
        ("update bills where id = 1 set id = 2", "cannot be read"),
        ("update bills join paid on paid.id = bills.id set due = null", "cannot be read"),
        ("update bills set due = null from bills b join paid p on p.id = b.id", "only the other"),
        ("delete bills from bills join paid using (id)", "cannot be read"),
        ("delete from bills join paid using (id)", "cannot be read"),
        ("alter table bills add column Paid On date", "double quotes"),
        ("update orders set id = 1", 'No table "orders"'),
        ('update "*.csv" set id = 1', "one CSV file or one sheet"),
        ("insert into bills values (1, 2)", "one value for each"),
        ("insert into bills select * from paid", "The columns differ"),
        ("alter table bills add column ID int", "already"),
        ("alter table bills rename to other", "cannot be read"),
        ("delete from bills; delete from paid", "one statement at a time"),
        ("drop table bills", "Only an UPDATE"),
        ("from bills", "use query_tables"),
    ],
)
def test_a_statement_that_cannot_run_changes_nothing(tables, tmp_path, sql, said):
    with pytest.raises(ToolError) as refused:
        tables(FILES).edit(sql)
    assert said in str(refused.value)
    assert (tmp_path / "bills.csv").read_text() == FILES["bills.csv"]


@pytest.mark.slow
def test_a_sheet_is_edited_and_the_other_sheets_and_formulas_stay(tables, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Cover"
    sheet = book.create_sheet("Bills")
    for row in (["id", "net", "gross", "paid"], [1, 10, "=B2*2"], [2, 20, "=B3*2"]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    sql = """update "book.xlsx#Bills" set net = 10.25, paid = '2026-03-01' where id = 1"""
    assert tables({"book.xlsx": None}).edit(sql)[1] == 1
    found = tables({"book.xlsx": None})
    assert found.query("select sum(gross) from Bills").head(1) == [(60.5,)]
    found.save(found.query("select count(*) as n from Bills"), "book.xlsx#Summary")
    book = openpyxl.load_workbook(tmp_path / "book.xlsx")
    assert book.sheetnames == ["Cover", "Bills", "Summary"]
    assert [cell.value for cell in book["Bills"][2]] == [1, 10.25, "=B2*2", datetime(2026, 3, 1)]

import random
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from runner import ToolError
from runner.formats.tables import Tables
from runner.formats.tables.edits import Places, TableEdit
from runner.formats.tables.workbooks import calculation
from runner.formats.tables.workbooks.book import Book
from runner.formats.tables.workbooks.editing import edit_sheet, write_sheet
from runner.formats.tables.workbooks.references import copied
from tests.support.workbooks import case, made, parts, values

pytestmark = pytest.mark.filterwarnings("ignore:.* extension is not supported")

HEADER = ["item", "qty", "price", "amount"]
ORDERS = [HEADER, ["tea", 2, 3, "=B2*C2"], ["jam", 1, 4, "=B3*C3"], ["pie", 3, 5, "=B4*C4"]]
TOTAL = ["Total", None, None, "=SUM(D2:D4)"]
LEDGER = [["what", "sum", "left"], ["a", 10, "=B2"], ["b", 5, "=C2+B3"], ["c", 1, "=C3+B4"]]


def edit(path, rows=None, columns=None, names=None, cells=None, old=(2, 3, 4), width=4, header=1):
    """A row is its old line, or the list of a new row's values."""
    rows, cells = old if rows is None else rows, dict(cells or {})
    for at, row in enumerate(rows):
        if isinstance(row, list):
            cells |= {(at, column): value for column, value in enumerate(row) if value is not None}
    places = Places(header, list(old), list(range(width)))
    lines = [None if isinstance(row, list) else row for row in rows]
    edit_sheet(
        path, path.name, "", TableEdit(places, lines, columns or places.columns, names or {}, cells)
    )


def by_sql(path, sql, target=""):
    """The table is called `book`."""
    with Tables(Path.cwd(), [path.name]) as tables:
        tables.save(tables.query(sql), target) if target else tables.edit(sql)


def sheet(path, title=None):
    book = openpyxl.load_workbook(path)
    return book[title] if title else book.active


def column(path, at, title=0):
    return [row[at] for row in values(path, title)]


def refused(path, said, **change):
    before = path.read_bytes()
    with pytest.raises(ToolError, match=said):
        edit(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["rich.xlsx", "macros.xlsm"])
def test_a_changed_cell_changes_only_itself_and_the_results_that_follow(name):
    before = parts(path := case(name))
    edit(path, cells={(0, 1): 10})
    after = parts(path)
    assert list(after) == list(before)
    changed = [part for part in before if before[part] != after[part]]
    assert changed == ["xl/worksheets/sheet1.xml", "xl/worksheets/sheet2.xml"]
    for part in changed:
        assert before[part].split("</sheetData>")[1] == after[part].split("</sheetData>")[1]
    assert column(path, 3) == ["amount", 30, 4, 15, 49]
    assert column(path, 1, "Summary") == [14, 3, 14, 49, 2, 98]


def test_all_that_covers_a_table_takes_in_an_appended_row():
    edit(path := case("rich.xlsx"), [2, 3, 4, ["bun", 4, 2.5]])
    orders, xml = sheet(path), parts(path)
    assert values(path)[4:] == [["bun", 4, 2.5, 10], ["Total", "", "", 35]]
    assert column(path, 1, "Summary") == [10, 3, 10, 35, 2, 70]
    assert (orders["C5"].number_format, orders["D5"].value) == ("$0.00", orders["D4"].value)
    assert (orders.tables["Sales"].ref, orders.tables["Sales"].autoFilter.ref) == ("A1:D6", "A1:D5")
    assert str(orders.data_validations.dataValidation[0].sqref) == "B2:B5"
    assert sorted(str(rule.sqref) for rule in orders.conditional_formatting) == ["A2:A5", "B2:B5"]
    assert "<xm:sqref>B2:B5<" in xml["xl/worksheets/sheet1.xml"]
    assert "<xm:f>Orders!B2:B5<" in xml["xl/worksheets/sheet2.xml"]
    assert "Orders!$D$2:$D$5" in xml["xl/charts/chart1.xml"]
    assert "<xdr:row>8<" in xml["xl/drawings/drawing1.xml"]


def test_comments_links_and_references_follow_a_sorted_row():
    edit(path := case("rich.xlsx"), [4, 2, 3])
    orders = sheet(path)
    assert column(path, 3) == ["amount", 15, 6, 4, 25]
    assert (orders["A2"].comment.text, orders["A4"].hyperlink.target[-3:]) == (
        "Ask for more",
        "jam",
    )
    assert "<x:Row>1<" in parts(path)["xl/drawings/vmlDrawing1.vml"]
    assert sheet(path, "Summary")["B2"].value == "=Orders!B2"


def test_a_deleted_row_takes_its_link_along_and_the_rules_still_hold():
    edit(path := case("rich.xlsx"), [4])
    assert values(path)[1:] == [["pie", 3, 5, 15], ["Total", "", "", 15]]
    xml = parts(path)["xl/worksheets/sheet1.xml"]
    assert "<hyperlink" not in xml and "<formula>$B2&gt;2<" in xml


def test_an_excel_table_and_its_formulas_follow_its_columns():
    names = {1: "count #", 4: "note"}
    edit(path := case("rich.xlsx"), columns=[0, 1, 2, 3, None], names=names, cells={(0, 4): "hot"})
    orders = sheet(path)
    assert orders.tables["Sales"].column_names == ["item", "count #", "price", "amount", "note"]
    assert orders.tables["Sales"].ref == "A1:E5"
    assert "[count '#]" in orders["D2"].value
    assert values(path)[1] == ["tea", 2, 3, 6, "hot"]


@pytest.mark.parametrize(
    ("rows", "amounts"),
    [
        ([2, 3, 4, ["bun", 2, 1], ["egg", 1, 1]], [6, 4, 15, 2, 1, 28]),
        ([["bun", 2, 1], 2, 3, 4], [2, 6, 4, 15, 27]),
        ([2, ["bun", 2, 1], 4], [6, 2, 15, 23]),
        ([2, 3, ["bun", 2, 1]], [6, 4, 2, 12]),
        ([["bun", 2, 1]], [2, 2]),
        ([3], [4, 4]),
        ([4, 3, ["bun", 2, 1], 2], [15, 4, 2, 6, 27]),
        ([], ["", 0]),
    ],
)
def test_the_total_is_that_of_the_new_rows(rows, amounts):
    edit(path := made([*ORDERS, TOTAL]), rows)
    assert column(path, 3)[1:] == amounts
    assert all(cell.value is None or cell.data_type == "f" for cell in sheet(path)["D"][1:])


@pytest.mark.parametrize(
    ("rows", "balances"),
    [
        ([2, 3, 4, ["d", 4]], [10, 15, 16, 20]),
        ([2, 4], [10, 11]),
        ([3, 4], [5, 6]),
        ([4, 3, 2], [1, 6, 16]),
        ([["z", 2], 2, ["y", 3], 3, 4], [2, 12, 15, 20, 21]),
    ],
)
@pytest.mark.parametrize("is_a_sum", [False, True])
def test_a_running_balance_runs_on(rows, balances, is_a_sum):
    ledger = [
        [a, b, f"=SUM($B$2:B{n})" if is_a_sum and n > 1 else c]
        for n, (a, b, c) in enumerate(LEDGER, 1)
    ]
    edit(path := made(ledger, Summary=[["=Data!C4"]]), rows, width=3)
    assert column(path, 2)[1:] == balances
    assert values(path, "Summary") == [[balances[-1]]]


def test_subtotals_keep_their_own_rows():
    rows = [
        ["a", "n"],
        ["x", 1],
        ["x", 2],
        ["Sub", "=SUM(B2:B3)"],
        ["y", 4],
        ["Sub", "=SUM(B5:B5)"],
    ]
    path = made([*rows, ["All", "=B4+B6"]])
    refused(path, "past a subtotal", rows=[5, 2, 3], old=(2, 3, 5), width=2)
    edit(path, [2, 3, ["x", 10], 5, ["y", 20]], old=(2, 3, 5), width=2)
    assert column(path, 1)[1:] == [1, 2, 10, 13, 4, 20, 24, 37]


def test_a_total_that_was_typed_stays_true():
    path = made([*ORDERS, ["Total", 6, None, 25]])
    by_sql(path, "INSERT INTO book (item, qty, price) VALUES ('bun', 2, 1)")
    assert values(path)[-1] == ["Total", 8, "", 27]


def test_a_typed_figure_that_is_no_sum_is_not_left_stale():
    path = made([*ORDERS, ["Average", 2]])
    before = path.read_bytes()
    with pytest.raises(ToolError, match="Data!B5 is a typed figure"):
        by_sql(path, "UPDATE book SET qty = 8 WHERE item = 'tea'")
    assert path.read_bytes() == before
    by_sql(path, "UPDATE book SET price = 8 WHERE item = 'tea'")
    assert values(path)[1] == ["tea", 2, 8, 16]


def test_a_typed_figure_that_a_formula_reads_is_left_alone():
    foot = [["Subtotal", None, None, "=SUM(D2:D4)"], ["Shipping", None, None, 4.9]]
    path = made([*ORDERS, *foot, ["Total", None, None, "=D5+D6"]])
    by_sql(path, "DELETE FROM book WHERE item = 'jam'")
    assert column(path, 3)[-3:] == [21, 4.9, 25.9]


def test_a_banks_summary_above_the_rows_stays_true():
    top = [["Opening balance", 1000], ["Money in", 2620.5], ["Money out: 895.30"], []]
    rows = [["a", 2500, "x"], ["b", -850, "y"], ["c", -45.3, "z"], ["d", 120.5, "x"]]
    path = made([["Closing balance", 2725.2], *top, ["who", "amount", "ref"], *rows])
    by_sql(path, "INSERT INTO book VALUES ('e', -10, 'y'), ('f', 5, 'y')")
    assert column(path, 1)[:3] == [2720.2, 1000, 2625.5]
    assert column(path, 0)[3] == "Money out: 905.30"


def test_a_typed_total_of_hours_stays_true():
    hours = [[who, timedelta(hours=n)] for who, n in [("a", 30), ("b", 26), ("Total", 56)]]
    by_sql(path := made([["who", "worked"], *hours]), "DELETE FROM book WHERE who = 'b'")
    assert values(path)[-1] == ["Total", timedelta(hours=30)]


def test_columns_do_not_move_under_a_lookup_that_counts_them():
    path = made(ORDERS, Summary=[['=VLOOKUP("jam",Data!A2:D4,3,FALSE)']])
    with pytest.raises(ToolError, match="Summary!A1 counts columns"):
        by_sql(path, "SELECT item, 'x' AS ref, qty, price, amount FROM book", path.name)
    by_sql(path, "SELECT item, qty, price, 'x' AS ref, amount FROM book", path.name)
    assert values(path, "Summary") == [[4]]


def test_a_table_whose_formulas_leave_out_its_name_is_calculated():
    rows = [["qty", "twice"], *([n, "=[[#This Row],[qty]]*2"] for n in (1, 2))]
    table = Table(displayName="Sales", ref="A1:B3")
    path = made(rows, lambda sheet: sheet.add_table(table))
    by_sql(path, "INSERT INTO book (qty) VALUES (5)")
    assert column(path, 1) == ["twice", 2, 4, 10]


def test_a_pivot_table_takes_in_new_rows_and_is_refreshed_on_opening():
    book = Book((path := made(ORDERS)).read_bytes(), path.name)
    xml = b'<pivotCacheDefinition xmlns="x"><worksheetSource ref="A1:D4" sheet="Data"/>'
    part = book.parts.add("xl/pivot1.xml", "text/xml", xml + b"</pivotCacheDefinition>")
    book.parts.link(book.parts.main, "x/pivotCacheDefinition", part)
    path.write_bytes(book.packed())
    edit(path, [2, 3, 4, ["bun", 2, 1]])
    assert 'refreshOnLoad="1"><worksheetSource ref="A1:D5"' in parts(path)[part]


@pytest.mark.slow
def test_formulas_that_take_too_long_are_stopped_and_the_next_workbook_is_calculated(monkeypatch):
    endless = "=SUM(MAP(SEQUENCE(90000),LAMBDA(n,SUM(SEQUENCE(90000)+n))))"
    with monkeypatch.context() as patch:
        patch.setattr(calculation, "_SECONDS", 0.3)
        refused(made([*ORDERS, [endless]]), "cannot be calculated .they take over", cells={})
    edit(path := made(ORDERS), cells={(0, 1): 5})
    assert column(path, 3)[1] == 15


def test_a_sheet_that_is_wide_only_to_waste_memory_is_refused():
    path = made([{1: "a", 16_384: "b"}] * 700)
    with pytest.raises(ToolError, match="too many to read"):
        by_sql(path, "DELETE FROM book")


def test_an_empty_template_takes_its_first_rows():
    path = made([["what", "sum"]], Summary=[["=SUM(Data!B2:B50)", "=SUM(Data!B:B)"]])
    edit(path, [["a", 2], ["b", 3]], old=(), width=2)
    assert values(path, "Summary") == [[5, 5]]


def test_what_stands_beside_the_table_stays():
    rows = [["a", "n", "tax"], ["x", 10, "=B2*$F$2", None, "Rate", 0.5], ["y", 20, "=B3*$F$2"]]
    edit(path := made(rows), [3, ["z", 4]], old=(2, 3), width=3)
    assert values(path)[1:] == [["y", 20, 10, "", "Rate", 0.5], ["z", 4, 2, "", "", ""]]


def test_a_dropped_column_leaves_the_title_and_the_word_total():
    path = made(
        [["Report"], ["id", "item", "n"], [1, "a", 2], [2, "b", 3], ["Total", None, "=SUM(C3:C4)"]]
    )
    edit(path, columns=[1, 2], old=(3, 4), width=3, header=2)
    assert values(path) == [["Report", ""], ["item", "n"], ["a", 2], ["b", 3], ["Total", 5]]


def test_reordered_columns_keep_their_formulas_and_widths():
    path = made([*ORDERS, TOTAL], lambda s: setattr(s.column_dimensions["A"], "width", 40))
    edit(path, columns=[3, 0, None, 1, 2], names={2: "new"})
    assert column(path, 0) == ["amount", 6, 4, 15, 25]
    assert (sheet(path)["A2"].value, sheet(path).column_dimensions["B"].width) == ("=D2*E2", 40)


def test_a_merged_label_stays_with_each_of_its_rows():
    path = made([["area", "n"], ["N", 1], [None, 2], [None, 3]], lambda s: s.merge_cells("A2:A4"))
    edit(path, [3, 4], cells={(1, 0): "S"}, width=2)
    assert values(path)[1:] == [["N", 2], ["S", 3]]


def test_a_formula_stays_unless_another_value_is_asked_for():
    edit(path := made([*ORDERS, TOTAL]), cells={(0, 1): 5, (0, 3): 15, (1, 3): 100})
    assert [cell.value for cell in sheet(path)["D"][1:4]] == ["=B2*C2", 100, "=B4*C4"]
    assert column(path, 3)[-1] == 130


@pytest.mark.parametrize(
    "value",
    [
        "=1+1",
        "007",
        " a\x01_x0041_<&> ",
        True,
        1.5,
        date(2026, 3, 4),
        datetime(2026, 3, 4, 5, 6),
        time(9, 5),
        -timedelta(hours=30),
    ],
)
def test_a_value_is_stored_as_what_it_is(value):
    edit(path := made(ORDERS), cells={(0, 0): value})
    write_sheet(Path("new.xlsx"), "new.xlsx", "", ["a"], [[value]])
    for book in (path, "new.xlsx"):
        assert values(book)[1][0] == value and sheet(book)["A2"].data_type != "f"


def test_a_code_and_a_duration_given_as_text_are_stored_like_their_neighbours():
    def shape(sheet):
        sheet["A2"].number_format, sheet["B2"].number_format = "00000", "[h]:mm"

    path = made([["zip", "worked"], [501, 0.5]], shape)
    edit(path, [2, ["00777", "-1:30:00"]], old=(2,), width=2)
    assert values(path)[2] == [777, -timedelta(minutes=90)]


@pytest.mark.parametrize(
    ("formula", "change", "said"),
    [
        ("=Data!B3", {"rows": [2, 4]}, "Summary!A1 would be #REF!"),
        ("=1/Data!B3", {"cells": {(1, 1): 0}}, "Summary!A1 would be #DIV/0!"),
        ("=1", {"columns": [0, 2, 3]}, "Data!C2 would be #REF!"),
        ("=SUM(Data!B2:B3)", {"rows": [4, 3, 2]}, "other cells in the new order"),
        ("=Data!B2+Data!B3+Data!B4", {"rows": [2, 3, 4, ["a", 1]]}, "leave out the new ones"),
    ],
)
def test_an_edit_that_would_falsify_a_formula_is_refused(formula, change, said):
    refused(made(ORDERS, Summary=[[formula]]), said, **change)


def test_a_macros_result_is_not_kept_once_its_input_has_changed():
    path = case("macros.xlsm")
    change = TableEdit(Places(0, [5], [2]), [5], [2], {}, {(0, 0): "USD"})
    with pytest.raises(ToolError, match="Summary!B5 would be #NAME"):
        edit_sheet(path, path.name, "Summary", change)


def test_a_spilt_list_grows_with_its_source():
    from openpyxl.worksheet.formula import ArrayFormula

    path = made(ORDERS, Summary=[[ArrayFormula("A1:A3", "=Data!B2:B4*2")]])
    edit(path, cells={(2, 1): 7})
    assert values(path, "Summary") == [[4], [2], [14]]


@pytest.mark.parametrize("name", ["stock.ods", "html-table.xls"])
def test_other_formats_are_not_changed_in_place(name):
    refused(case(name), "only a real xlsx or xlsm", cells={(0, 0): 1})


def test_a_new_sheet_leaves_the_others_byte_for_byte():
    before = parts(path := case("orders-book.xlsx"))
    write_sheet(path, path.name, "By item", ["a", "b"], [(1, "x"), (2, "y")])
    write_sheet(path, path.name, "by item", ["c"], [(3,)])
    after = parts(path)
    assert values(path, "By item") == [["c"], [3]]
    listings = {"[Content_Types].xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"}
    assert {part for part in before if before[part] != after[part]} == listings


@pytest.mark.parametrize(
    ("title", "said"),
    [("", "Name one of them"), ("a/b", "cannot name"), ("Data", "reads the sheet")],
)
def test_a_sheet_is_not_written_where_it_would_do_harm(title, said):
    path = made(ORDERS, Summary=[["=SUM(Data!B:B)"]])
    with pytest.raises(ToolError, match=said):
        write_sheet(path, path.name, title, ["a"], [(1,)])


def test_only_references_change_when_a_formula_is_copied():
    kept = 'LOG10(1E5)&"A1"&Sales[[#This Row],[Q1]]&YTD2026&$A$1&A:A&'
    assert copied(f"{kept}'Q1 ''26'!A1:$B2&Q1!b$1&2:3", 1) == f"{kept}'Q1 ''26'!A2:$B3&Q1!B$1&3:4"


def test_after_any_edit_of_rows_the_formulas_give_what_the_rows_call_for():
    chance = random.Random(24)
    for _ in range(25):
        old = {line: chance.randint(1, 99) for line in range(2, chance.randint(4, 9))}
        rows = [[n, f"=A{y}*2", f"=A{y}" + f"+C{y - 1}" * (y > 2)] for y, n in old.items()]
        path = made([["n", "twice", "so far"], *rows, [], [f"=SUM(A2:A{max(old)})"]])
        new = chance.sample(list(old), chance.randint(1, len(old)))
        for _ in range(chance.randint(0, 3)):
            new.insert(chance.randint(0, len(new)), [chance.randint(1, 99)])
        edit(path, new, old=old, width=3)
        ns = [row[0] if isinstance(row, list) else old[row] for row in new]
        expected = [[n, n * 2, sum(ns[: at + 1])] for at, n in enumerate(ns)]
        assert values(path)[1:] == [*expected, ["", "", ""], [sum(ns), "", ""]]


def test_a_row_is_not_added_where_another_sheet_has_a_formula_for_each():
    path = made(ORDERS, Copy=[[f"=Data!B{line}"] for line in range(2, 9)])
    refused(path, "a formula for each row of Data", rows=[2, 3, 4, ["bun", 1, 1]])


def test_a_new_row_needs_a_value_where_no_formula_is_the_usual_one():
    path = made([["n", "own"], [1, "=A2*2"], [2, "=A3+7"], [3, "=A4/4"]])
    refused(path, "none can be filled down", rows=[2, 3, 4, [4]], width=2)
    edit(path, [2, 3, 4, [4, 9]], width=2)
    assert values(path)[-1] == [4, 9]


def test_a_sheet_is_added_to_a_workbook_with_formulas_that_openpyxl_saved():
    write_sheet(path := made(ORDERS), path.name, "Open", ["item"], [["tea"]])
    assert (values(path, "Open"), values(path)[1][3]) == ([["item"], ["tea"]], 6)

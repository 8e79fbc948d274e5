import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

from runner import ToolError
from runner.formats.tables.workbooks.restoring import restore
from tests.support.workbooks import case, made, parts, values


def saved_by(script, path):
    original = Path(shutil.copyfile(path, "original"))
    script(path)
    restore(path, path.name, original)
    return path


def with_openpyxl(change, **options):
    def script(path):
        book = openpyxl.load_workbook(path, **options)
        change(book)
        book.save(path)

    return script


def more_tea(book):
    book["Orders"]["B2"] = 10
    book["Orders"]["A1"].font = Font(italic=True)


def test_formulas_have_their_results_again():
    path = saved_by(with_openpyxl(lambda book: book.active.cell(2, 1, "Ada")), case("wages.xlsx"))
    assert sum(row[-1] for row in values(path)[1:]) == 240


@pytest.mark.parametrize("options", [{}, {"data_only": True}])
@pytest.mark.parametrize("name", ["rich.xlsx", "macros.xlsm"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_openpyxl_drops_is_put_back_beside_the_scripts_changes(name, options):
    before = parts(case(name))
    path = saved_by(with_openpyxl(more_tea, **options), Path(name))
    after = parts(path)
    assert [row[1] for row in values(path, "Summary")] == [14, 3, 14, 49, 2, 98]
    assert openpyxl.load_workbook(path)["Orders"]["A1"].font.italic
    for part in ("xl/drawings/drawing1.xml", "xl/charts/chart1.xml", "xl/vbaProject.bin"):
        assert after.get(part) == before.get(part)
    assert "sparkline>" in after["xl/worksheets/sheet2.xml"]
    assert all(
        text in after["xl/worksheets/sheet1.xml"] for text in ("x14:dataBar", "<x14:id>", "<b/>")
    )
    assert ("macroEnabled" in after["[Content_Types].xml"]) == name.endswith("m")


def test_a_script_may_remove_and_rename_sheets():
    def change(book):
        del book["Old"]
        book["Data"].title = "New"

    path = saved_by(with_openpyxl(change), made([[1, "=A1+1"]], Old=[[1]]))
    assert values(path, "New") == [[1, 2]]


def to_excel(path):
    pd.read_excel(path, engine="calamine").head(1).to_excel(path, index=False)


@pytest.mark.parametrize(
    ("name", "script", "said"),
    [
        ("orders-book.xlsx", to_excel, "would lose its sheets .*Suppliers"),
        ("wages.xlsx", to_excel, "would lose formulas"),
        ("orders-book.xlsx", with_openpyxl(lambda b: b.active.delete_rows(2)), "it read in row 3"),
        ("wages.xlsx", with_openpyxl(lambda b: b.active.cell(2, 2, "n/a")), "would be #VALUE!"),
        ("wages.xlsx", lambda path: path.write_text("a,b"), "was saved over"),
    ],
)
def test_a_loss_that_cannot_be_made_good_fails(name, script, said):
    with pytest.raises(ToolError, match=said):
        saved_by(script, case(name))


def test_a_new_workbook_is_calculated():
    restore(path := made([[2, "=A1*3"]]), path.name, None)
    assert values(path) == [[2, 6]]


def test_a_row_that_a_total_would_leave_out_fails():
    path = made([["n"], [1], [2]], Summary=[["=SUM(Data!A2:A3)"]])
    with pytest.raises(ToolError, match="Summary!A1 covers Data!A2:A3"):
        saved_by(with_openpyxl(lambda book: book["Data"].append([3])), path)


def test_a_script_may_add_a_row_or_a_total_that_nothing_leaves_out():
    path = made([["a", "n"], ["x", 1], ["y", 2]], Summary=[["=SUM(Data!B:B)"]])
    saved_by(with_openpyxl(lambda book: book["Data"].append(["z", 3])), path)
    assert values(path, "Summary") == [[6]]


def test_pandas_may_add_a_sheet_but_not_strip_one():
    def script(title):
        def run(path):
            with pd.ExcelWriter(path, mode="a", engine="openpyxl", if_sheet_exists="replace") as to:
                pd.DataFrame({"a": [1]}).to_excel(to, sheet_name=title, index=False)

        return run

    path = saved_by(script("New"), case("fees.xlsx"))
    assert values(path, "New") == [["a"], [1]]
    with pytest.raises(ToolError, match="would lose number formats"):
        saved_by(script(openpyxl.load_workbook(path).sheetnames[0]), path)

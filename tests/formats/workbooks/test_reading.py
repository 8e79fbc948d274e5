import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from runner import ToolError
from runner.formats.tables.edits import Places, TableEdit
from runner.formats.tables.workbooks import read_sheet
from runner.formats.tables.workbooks.editing import edit_sheet
from tests.support.workbooks import CASES, case, made, parts, values


def cells(path, **options):
    return [record.cells for record in read_sheet(path, path.name, "", **options).records]


def with_sheet(rows_xml, path=None):
    """A workbook whose first sheet has this XML, as another program would write it."""
    old = parts(path := path or made([[1]]))
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'<x:worksheet xmlns:x="{space}"><x:sheetData>{rows_xml}</x:sheetData></x:worksheet>'
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in (old | {"xl/worksheets/sheet1.xml": sheet}).items():
            archive.writestr(name, text)
    return path


def test_a_negative_duration_keeps_its_sign():
    balances = [row[1] for row in cells(CASES / "flexitime.xlsx")]
    assert balances == ["Balance", "2:15:00", "-1:30:00", "-0:15:00"]


@pytest.mark.parametrize("is_from_1904", [False, True])
@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (date(2026, 3, 4), "[$-407]mmmm", "2026-03-04"),
        (datetime(2026, 3, 4, 15, 7), "h:mm", "2026-03-04 15:07:00"),
        (time(9, 5), "h:mm AM/PM", "09:05:00"),
        (timedelta(hours=36), "h:mm", "36:00:00"),
        (timedelta(minutes=-5), "[mm]:ss", "-0:05:00"),
        (5, '0 "days"', "5"),
        (5, "[Red]0.0E+00;\\d0", "5"),
        ("#REF!", "General", "#REF!"),
    ],
)
def test_a_format_tells_what_a_number_is(value, code, text, is_from_1904):
    def shape(sheet):
        sheet["A1"].number_format = code
        if is_from_1904:
            sheet.parent.epoch = CALENDAR_MAC_1904

    assert cells(made([[value]], shape)) == [[text]]


def test_missing_results_are_calculated_and_a_failure_shows():
    path = made([["=Rates!A1*2", '=IF(A1>1,"","low")', "=1/0", "=MACRO(1)"]], Rates=[["=1+2"]])
    assert cells(path) == [["6", "", "#DIV/0!", "#NAME?"]]


def test_zeros_that_only_stand_in_for_results_are_calculated():
    row = "<x:row><x:c><x:v>4</x:v></x:c><x:c><x:f>A1*2</x:f><x:v>0</x:v></x:c></x:row>"
    assert cells(with_sheet(row)) == [["4", "8"]]


def test_a_formula_that_was_filled_down_outlives_its_first_cell():
    formulas = ['<x:f t="shared" si="0" ref="B1:B3">A1*2</x:f>', *['<x:f t="shared" si="0"/>'] * 2]
    path = with_sheet(
        "".join(
            f"<x:row><x:c><x:v>{n}</x:v></x:c><x:c>{formula}<x:v>{n * 2}</x:v></x:c></x:row>"
            for n, formula in enumerate(formulas, 1)
        )
    )
    edit = TableEdit(Places(0, [1, 2, 3], [0, 1]), [2, 3], [0, 1], {}, {(1, 0): 9})
    edit_sheet(path, path.name, "", edit)
    assert values(path) == [[2, 4], [9, 18]]


def test_a_stray_cell_adds_only_its_own_row():
    path = made([["a", "b"], [1, 2]], lambda sheet: sheet.cell(1_000_000, 19, "x"))
    records = read_sheet(path, path.name, "").records
    assert [(one.line, len(one.cells)) for one in records] == [(1, 2), (2, 2), (1_000_000, 19)]


def test_numbers_can_be_had_as_they_are_displayed():
    assert {"$34.30", "15%"} <= set(cells(CASES / "fees.xlsx", displayed=True)[1])


def test_an_old_workbook_gives_its_errors_dates_and_merged_labels():
    assert cells(CASES / "stock.xls")[1:] == [
        ["", "North", "2026-03-02", "10.5", "#REF!"],
        ["", "North", "2026-03-03", "12.25"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "<html><table><tr><td><table><tr><td>Menu</td></tr></table><table><tr><th>área<th>n"
        "<tr><td rowspan=2>North<br>side<td>1<tr><td><b>2</b>&nbsp;</table></table>",
        '<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" '
        'xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet"><Worksheet ss:Name="A"><Table>'
        "<Row><Cell><Data>área</Data></Cell><Cell><Data>n</Data></Cell></Row>"
        '<Row><Cell ss:MergeDown="1"><Data>North side</Data></Cell>'
        '<Cell><Data ss:Type="Number">1.0</Data></Cell></Row>'
        '<Row><Cell ss:Index="2"><Data ss:Type="Number">2</Data></Cell></Row>'
        "</Table></Worksheet></Workbook>",
    ],
    ids=["web page", "Excel 2003"],
)
def test_markup_under_a_workbooks_name_is_read(text):
    (path := Path("export.xls")).write_text(text)
    assert cells(path) == [["área", "n"], ["North side", "1"], ["North side", "2"]]


@pytest.mark.parametrize("size", [6, 300, 1500])
@pytest.mark.parametrize("name", ["rich.xlsx", "stock.ods", "stock.xls"])
def test_a_workbook_that_is_cut_short_is_refused(name, size):
    (path := case(name)).write_bytes(path.read_bytes()[:size])
    with pytest.raises(ToolError, match="cannot be opened as a workbook"):
        cells(path)

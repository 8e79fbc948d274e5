"""Workbooks for tests, read back by other libraries than the one that wrote them."""

import shutil
import zipfile
from pathlib import Path

import openpyxl
from python_calamine import CalamineWorkbook

CASES = Path(__file__).parents[1] / "formats" / "cases"


def case(name):
    return Path(shutil.copyfile(CASES / name, name))


def made(rows, shape=None, name="book.xlsx", **other_sheets):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for title, its_rows in {"Data": rows, **other_sheets}.items():
        sheet = book[title] if title in book else book.create_sheet(title)
        for row in its_rows:
            sheet.append(row)
    if shape:
        shape(book.active)
    book.save(name)
    return Path(name)


def values(path, sheet=0):
    """The stored results, with "" for an empty cell."""
    with CalamineWorkbook.from_path(path) as book:
        name = sheet or book.sheet_names[0]
        found = book.get_sheet_by_name(name, load_merged_cells=False)
        return found.to_python(skip_empty_area=False, preserve_errors=True)


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode(errors="replace") for name in archive.namelist()}

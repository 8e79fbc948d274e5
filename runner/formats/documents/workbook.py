"""The text of an Excel workbook: the values that it stores, never rounded for display."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import BinaryIO
from xml.etree.ElementTree import Element

from python_calamine import CalamineWorkbook

from runner.errors import ToolError
from runner.formats.documents.office import MAX_CELLS, Package, column_index
from runner.formats.documents.plaintext import csv_line


def read(file: BinaryIO, path: str) -> Iterator[str]:
    package = Package(file, path)
    formats = _telling_formats(package.linked_tree(package.main, "styles"))
    links = package.links(package.main)
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    for index, sheet in enumerate(package.tree(package.main).findall("sheets/sheet")):
        link = links.get(sheet.get("r:id", ""))
        if link and link.kind != "worksheet":
            continue
        hidden = sheet.get("state", "visible") != "visible"
        yield f"[sheet {sheet.get('name')}{', hidden' * hidden}]\n"
        if link is None:
            yield "(this sheet is missing from the file)\n"
            continue
        special, (height, width) = _survey(package.elements(link.part), formats)
        if height * width > MAX_CELLS:
            raise ToolError(
                f"{path} has a sheet of {height:,} rows by {width:,} columns, too large to read. "
                "It can be read once the cells far outside its table are cleared."
            )
        rows = book.get_sheet_by_index(index).to_python(skip_empty_area=False)
        for number in range(max(height, len(rows))):
            cells = [_text(cell) for cell in rows[number]] if number < len(rows) else []
            for column, text in special.get(number, {}).items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield csv_line(cells)


def _telling_formats(styles: Element) -> dict[str, str]:
    """By style, the formats that change what a number means: "%", or the zeros of a code."""
    codes = {"9": "%", "10": "%"}
    for custom in styles.findall("numFmts/numFmt"):
        code = re.sub(r'"[^"]*"|\[[^]]*]|[\\_*].', "", whole := custom.get("formatCode", ""))
        telling = "%" if "%" in code else whole if re.fullmatch("0{2,30}", whole) else ""
        codes[custom.get("numFmtId", "")] = telling
    used = (codes.get(style.get("numFmtId", "")) for style in styles.findall("cellXfs/xf"))
    return {str(index): code for index, code in enumerate(used) if code}


def _survey(
    elements: Iterator[Element], formats: dict[str, str]
) -> tuple[dict[int, dict[int, str]], tuple[int, int]]:
    """The text of the cells that calamine leaves blank or unclear, and the size of the sheet."""
    special: dict[int, dict[int, str]] = {}
    row, height, width = -1, 0, 0
    for element in elements:
        if element.tag != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            name = cell.get("r", "")
            letters = name.rstrip("0123456789")
            column = column_index(letters) if letters else column + 1
            row = int(name[len(letters) :]) - 1 if letters else row
            if len(cell):
                height, width = max(height, row + 1), max(width, column + 1)
                if text := _special_text(cell, formats):
                    special.setdefault(row, {})[column] = text
        element.clear()
    return special, (height, width)


def _special_text(cell: Element, formats: dict[str, str]) -> str:
    stored, kind = cell.findtext("v"), cell.get("t", "n")
    if kind == "e":
        return stored or ""
    if kind != "n":
        return ""
    if not stored:  # a formula that was never calculated is better shown than dropped
        formula = cell.findtext("f")
        return "" if formula is None else f"={formula or '(a formula with no stored result)'}"
    if not (code := formats.get(cell.get("s", ""))):
        return ""
    number = float(stored)
    if code == "%":
        return f"{Decimal(f'{number:.15g}').scaleb(2):f}%"
    return _text(number).zfill(len(code)) if number.is_integer() and number >= 0 else ""


def _text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).upper()
        case float():  # Excel itself keeps 15 digits; any more are noise from binary fractions
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e21 else f"{cell:.15g}"
        case timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' * (cell < timedelta(0))}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case datetime():
            return cell.isoformat(" ").removesuffix(" 00:00:00")
        case date() | time():
            return cell.isoformat()
    return str(cell)

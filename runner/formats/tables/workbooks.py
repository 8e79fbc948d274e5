"""The cells of a workbook's sheet: the values that it stores, as text."""

from __future__ import annotations

import re
import zipfile
import zlib
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from runner.errors import ToolError
from runner.formats.tables.names import listed, plain, quoted, suffix
from runner.formats.tables.records import GLANCE, MAX_CELL, JsonText, Record

_COVERS = ("readme", "cover", "notes", "info", "about", "instructions", "contents")
_CELL = re.compile(rb'[<:]c((?: [^>]*?)?) r="([A-Z]{1,3})(\d{1,9})"([^>]*)(?<!/)>')
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')


class Sheet(NamedTuple):
    records: list[Record]
    sheets: list[str]
    notes: list[str]


class _Survey(NamedTuple):
    digits: dict[tuple[int, int], int]
    """The cells whose format, such as 00000, gives a code its leading zeros."""
    notes: list[str]


def chosen_sheet(name: str, wanted: str, sheets: list[str]) -> str:
    same = [sheet for sheet in sheets if sheet == wanted] or [
        sheet for sheet in sheets if plain(sheet) == plain(wanted)
    ]
    if not same:
        raise ToolError(f"{name} has no sheet {quoted(wanted)}. Its sheets: {listed(sheets)}.")
    return same[0]


def read_sheet(path: Path, name: str, wanted: str) -> Sheet:
    """The sheet that is wanted, or else the first visible one that looks like a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            about = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            sheets = [s.name for s in about if s.visible == SheetVisibleEnum.Visible]
            if wanted:
                wanted = chosen_sheet(name, wanted, [s.name for s in about])
            found = []
            for title in [wanted] if wanted else sorted(sheets, key=lambda s: plain(s) in _COVERS):
                survey = _survey(file, name, title)
                sheet = book.get_sheet_by_name(title)
                size = (sheet.height > 1 and (sheet.width > 1 or sheet.height > 5), sheet.height)
                found.append((size, sheet, survey))
                if size[0]:
                    break
            _, sheet, survey = max(found, key=lambda one: one[0])
            rows, merged = sheet.to_python(), sheet.merged_cell_ranges or []
            top, left = sheet.start or (0, 0)
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        SyntaxError,
    ) as error:
        raise ToolError(
            f"{name} cannot be opened as a workbook ({error}). If it has a password, remove it; "
            "otherwise save it again as xlsx or CSV."
        ) from None
    for (line, column), digits in survey.digits.items():
        with suppress(IndexError):
            value = rows[line - top][column - left]
            if isinstance(value, float | int) and value >= 0 and value == int(value):
                rows[line - top][column - left] = str(int(value)).zfill(digits)
    for (first, column), (last, _) in merged:  # A label that spans rows belongs to each of them.
        with suppress(IndexError):
            if first >= top and column >= left:
                label = rows[first - top][column - left]
                for row in rows[first - top + 1 : last - top + 1]:
                    if isinstance(label, str | date) and any(c != "" for c in row):
                        row[column - left] = label
    records = [Record(line, list(map(_sheet_cell, row))) for line, row in enumerate(rows, top + 1)]
    notes = survey.notes
    if not wanted and len(sheets) > 1:
        other = next(title for title in sheets if title != sheet.name)
        notes.append(
            f"This is its sheet {sheet.name}; name another like {quoted(f'{name}#{other}')}"
        )
    return Sheet([record for record in records if "".join(record.cells).strip()], sheets, notes)


def _sheet_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int):
        return JsonText(str(value).lower())
    if isinstance(value, float):  # A spreadsheet shows 15 digits. What follows is binary noise.
        digits = f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
        return JsonText(f"{Decimal(digits):f}" if 1e-9 < abs(value) < 1e21 else f"{value:.15g}")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _survey(file: BinaryIO, name: str, title: str) -> _Survey:
    """Looks over a sheet of an xlsx file for what calamine does not report, or cannot survive."""
    from runner.formats.documents.office import MAX_CELLS, Package, column_index

    survey = _Survey({}, [])
    if suffix(name) not in (".xlsx", ".xlsm") or not zipfile.is_zipfile(file):
        return survey
    package = Package(file, name)
    listing = package.tree(package.main).findall("sheets/sheet")
    ids = [sheet.get("r:id", "") for sheet in listing if sheet.get("name") == title]
    if not ids or not (link := package.links(package.main).get(ids[0])):
        return survey
    styles = package.linked_tree(package.main, "styles")
    codes = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.findall("numFmts/numFmt")}
    used = (codes.get(style.get("numFmtId"), "") for style in styles.findall("cellXfs/xf"))
    zeros = {b"%d" % at: len(code) for at, code in enumerate(used) if re.fullmatch("00+", code)}
    height = width = 0
    with zipfile.ZipFile(file) as archive, archive.open(link.part) as xml:
        rest = b""
        while block := xml.read(GLANCE):
            rows, _, rest = (rest + block).rpartition(b"row>")
            cells = _CELL.findall(rows)
            height = max([height, *(int(row) for row in {cell[2] for cell in cells})])
            used_columns = {cell[1] for cell in cells}
            width = max([width, *(column_index(c.decode()) + 1 for c in used_columns)])
            for before, letters, row, after in cells if zeros else ():
                if (style := re.search(rb' s="(\d+)"', before + after)) and style[1] in zeros:
                    survey.digits[int(row) - 1, column_index(letters.decode())] = zeros[style[1]]
            if not survey.notes and _UNCALCULATED.search(rows):
                survey.notes.append(
                    "Formulas with no saved result are NULL; open and save it in a spreadsheet"
                )
            if height * width > MAX_CELLS or len(rest) > MAX_CELL:
                raise ToolError(
                    f"{name}: the sheet {title} is over {MAX_CELLS:,} cells. Clear the cells far "
                    "outside its table, or save it as CSV."
                )
    return survey

"""The cells of a delimited file, a JSON file or a sheet, as text."""

from __future__ import annotations

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from runner.charset import BinaryData, Encoding, detect_file
from runner.errors import ToolError
from runner.formats.tables.names import listed, plain, quoted

MAX_CELL = 50 << 20
MAX_JSON = 256 << 20
GLANCE = 1 << 20


class Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str = ""
    """What is wrong with this row alone, and how to mend it."""


class JsonText(str):
    """A value other than a string, from JSON or a workbook, spelled as JSON spells it."""


NULL = JsonText("")


def encoding_of(path: Path, name: str, whole: bool = True) -> Encoding:
    try:
        with path.open("rb") as file:
            return detect_file(
                file if whole else io.BytesIO(file.read(GLANCE) + file.readline(999))
            )
    except BinaryData:
        raise ToolError(
            f"{name}: this is not text. Save the sheet as CSV, TSV, JSON Lines or xlsx."
        ) from None


def lines_of(path: Path, encoding: Encoding, strays: list[int]) -> Iterator[str]:
    """The lines, with their ends. `strays` gets each line that has bytes of another encoding."""
    errors = "replace" if encoding.name.startswith(("utf-16", "utf-32")) else "surrogateescape"
    stray, fenced, begun = re.compile("[\udc80-\udcff]"), False, False
    with path.open("rb") as file:
        file.seek(len(encoding.bom))
        with io.TextIOWrapper(file, encoding.name, errors, newline="") as text:
            for number, line in enumerate(text, 1):
                if not line.isascii() and stray.search(line):
                    strays.append(number)
                    line = stray.sub(_as_western, line)
                if not begun and line.strip():  # A code fence comes along from a chat.
                    begun, fenced = True, bool(re.fullmatch(r"\s*```\w*\s*", line))
                if fenced and re.fullmatch(r"\s*```\w*\s*", line):
                    line = "\n"
                yield line.rstrip("\x1a\0").lstrip("\ufeff")


def _as_western(stray: re.Match[str]) -> str:
    return bytes([ord(stray[0]) - 0xDC00]).decode("cp1252", "replace")


def glance(lines: list[str], delimiter: str) -> Iterator[Record]:
    """The records in some lines, under a delimiter that may be the wrong one."""
    csv.field_size_limit(MAX_CELL)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip():
                yield Record(line, cells)
            line = reader.line_num + 1


def delimited(name: str, lines: Iterable[str], delimiter: str, padded: bool) -> Iterator[Record]:
    """The records that are not blank, each with the line that it starts on."""
    csv.field_size_limit(MAX_CELL)
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for last in lines:  # noqa: UP028
            yield last

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # Text after a closing quote does no harm. An open quote would swallow other rows.
            if reader.line_num > line or last.count('"') % 2:
                raise ToolError(
                    f"{name}:{line}: a quote opens a value here and is not closed. "
                    'Close it, and write "" for a quote inside a value.'
                ) from None
            cells = _loosely_quoted(last.rstrip("\r\n"), delimiter)
        if "".join(cells).strip():
            yield Record(line, [cell.strip() for cell in cells] if padded else cells)


def _loosely_quoted(line: str, delimiter: str) -> list[str]:
    """Only a cell that is quoted from end to end loses its quotes."""
    mark = re.escape(delimiter)
    cell = rf'(?:^|(?<={mark}))(?: *"((?:[^"]|"")*+)" *|([^{mark}]*))(?:{mark}|$)'
    return [inner.replace('""', '"') or bare for inner, bare in re.findall(cell, line)]


# JSON

Object = tuple[int, dict[str, Any], str]
DECODER = json.JSONDecoder(
    parse_float=JsonText, parse_int=JsonText, parse_constant=JsonText, strict=False
)


def json_objects(text: str, line: int = 1) -> Iterator[Object]:
    """A line at a time, but an array of objects, or an object over several lines, is read too."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    marks = r"\[\]" if re.match(r"\s*\[", text) else ""
    between = re.compile(rf"(?:[\s,{marks}\ufeff\x1e]+|(?://|#).*)*")
    at = counted = 0
    while (gap := between.match(text, at)) and (at := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = DECODER.raw_decode(text, at)
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            if "\\u" in text[counted:at]:
                json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            why = "it holds half a character" if isinstance(error, UnicodeError) else error
            yield (
                line,
                {},
                f'{getattr(error, "msg", why)}. Write each row like {{"name": "value"}}.',
            )
            at = text.find("\n", counted) + 1 or len(text)
        else:
            yield line, value, ""


def json_cell(value: Any) -> str:
    if value is None:
        return NULL
    return value if isinstance(value, str) else JsonText(as_json(value))


def as_json(value: Any) -> str:
    if isinstance(value, JsonText):
        return value or "null"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(k)}: {as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


# Workbooks


class Sheet(NamedTuple):
    records: list[Record]
    sheets: list[str]
    notes: list[str]


def chosen_sheet(name: str, wanted: str, sheets: list[str]) -> str:
    same = [sheet for sheet in sheets if sheet == wanted] or [
        sheet for sheet in sheets if plain(sheet) == plain(wanted)
    ]
    if not same:
        raise ToolError(f"{name} has no sheet {quoted(wanted)}. Its sheets: {listed(sheets)}.")
    return same[0]


def read_sheet(path: Path, name: str, wanted: str) -> Sheet:
    """The sheet that is wanted, or else the first visible one that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            about = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            sheets = [s.name for s in about if s.visible == SheetVisibleEnum.Visible]
            if wanted:
                wanted = chosen_sheet(name, wanted, [s.name for s in about])
            for title in [wanted] if wanted else sheets:
                sheet = book.get_sheet_by_name(title)
                if sheet.height > 1:
                    break
            else:
                sheet = book.get_sheet_by_name(wanted or sheets[0])
            rows, merged = sheet.to_python(), sheet.merged_cell_ranges or []
            top, left = sheet.start or (0, 0)
    except (CalamineError, IndexError) as error:
        raise ToolError(
            f"{name} cannot be opened as a workbook ({error}). If it has a password, remove it; "
            "otherwise save it again as xlsx or CSV."
        ) from None
    for (first, column), (last, _) in merged:  # A label that spans rows belongs to each of them.
        with suppress(IndexError):
            if first >= top and column >= left:
                label = rows[first - top][column - left]
                for row in rows[first - top + 1 : last - top + 1]:
                    if isinstance(label, str | date) and any(c != "" for c in row):
                        row[column - left] = label
    records = [Record(line, list(map(_sheet_cell, row))) for line, row in enumerate(rows, top + 1)]
    notes = []
    if not wanted and len(sheets) > 1:
        other = next(title for title in sheets if title != sheet.name)
        notes.append(
            f"This is its sheet {sheet.name}; name another like {quoted(f'{name}#{other}')}"
        )
    if _has_uncalculated(path):
        notes.append("Formulas with no saved result are NULL; open and save it in a spreadsheet")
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


def _has_uncalculated(path: Path) -> bool:
    """Programs write formulas without their results, and those cells read as empty."""
    empty = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>')
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as book:
        for part in book.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
                with book.open(part) as xml:
                    if empty.search(xml.read(4 * GLANCE)):
                        return True
    return False

"""The values in each kind of file that goes by a workbook's name."""

import io
import zipfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any, Protocol

from lxml import etree, html

from runner.charset import decode
from runner.formats.office import Xml
from runner.formats.tables.workbooks import calculation
from runner.formats.tables.workbooks.book import Book, Scan, explaining, merged_areas, unreadable

Rows = dict[int, list[Any]]
"""By line, the values from column A on."""
_EXCEL_2003 = "{urn:schemas-microsoft-com:office:spreadsheet}"
_MOST_SPANNED = 1000


class SheetReader(Protocol):
    hidden: dict[str, bool]
    """Whether each sheet is hidden, by its title."""

    def filled_columns(self, title: str) -> Iterator[set[int]]:
        """Those of each row that holds anything, from the top."""

    def rows(self, title: str, displayed: bool) -> Rows: ...


@contextmanager
def opened(data: bytes, name: str) -> Iterator[SheetReader]:
    from python_calamine import CalamineError

    with explaining(name):
        try:
            if data.startswith(b"PK") and not _is_ods_or_xlsb(data):
                yield XlsxReader(Book(data, name))
            elif data.startswith((b"PK", b"\xd0\xcf\x11\xe0")):
                yield _CalamineReader(data)
            else:
                yield _MarkupReader(decode(data).text)
        except (CalamineError, etree.LxmlError) as error:
            raise unreadable(name, error) from None


def _is_ods_or_xlsb(data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return not {"content.xml", "xl/workbook.bin"}.isdisjoint(archive.namelist())


class XlsxReader:
    def __init__(self, book: Book) -> None:
        self._book = book
        self.hidden = {title: tab.is_hidden for title, tab in book.tabs.items()}

    def filled_columns(self, title: str) -> Iterator[set[int]]:
        for _, row in self._book.scan(title):
            if filled := {at for at, cell in row.items() if cell.is_filled}:
                yield filled

    def rows(self, title: str, displayed: bool) -> Rows:
        rows = calculation.read_calculated(self._book, title, self._values)
        if displayed:
            for (line, column), text in calculation.displayed(self._book, title).items():
                rows[line][column] = text
        return rows

    def _values(self, scan: Scan) -> Rows:
        value_of, rows = self._book.values.of, {}
        for line, row in scan:
            if filled := [at for at, cell in row.items() if cell.stored is not None]:
                rows[line] = [value_of(row.get(at)) for at in range(max(filled) + 1)]
        merges = merged_areas(scan.frame)
        return _labelled(rows, ((m.lines.first, m.lines.last, m.columns.first) for m in merges))


def _labelled(rows: Rows, merges: Iterable[tuple[int, int, int]]) -> Rows:
    """A label that is merged over several rows belongs to each of them."""
    lines = sorted(rows)
    for first, last, column in merges:
        label = next(iter(rows.get(first, [])[column:]), None)
        if not isinstance(label, str | date):
            continue
        for line in lines[bisect_right(lines, first) : bisect_right(lines, last)]:
            if any(value not in (None, "") for value in rows[line]):
                rows[line] += [None] * (column + 1 - len(rows[line]))
                rows[line][column] = label
    return rows


def _filled_columns(rows: Rows) -> Iterator[set[int]]:
    for row in rows.values():
        if filled := {at for at, value in enumerate(row) if value not in (None, "")}:
            yield filled


class _CalamineReader:
    """xls, xlsb and ods."""

    def __init__(self, data: bytes) -> None:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self._has_merges = not data.startswith(b"PK")  # calamine reads them from xls only.
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        self.hidden = {
            sheet.name: sheet.visible != SheetVisibleEnum.Visible
            for sheet in self._book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }

    def filled_columns(self, title: str) -> Iterator[set[int]]:
        return _filled_columns(self.rows(title, False))

    def rows(self, title: str, displayed: bool) -> Rows:
        from python_calamine import CellError

        sheet = self._book.get_sheet_by_name(title, load_merged_cells=self._has_merges)
        top, left = sheet.start or (0, 0)
        rows: Rows = {}
        stored: list[list[Any]] = sheet.to_python(preserve_errors=True)
        for line, row in enumerate(stored, top + 1):
            while row and row[-1] == "":
                row.pop()
            if values := [one.value if isinstance(one, CellError) else one for one in row]:
                rows[line] = [*[None] * left, *values]
        merges = sheet.merged_cell_ranges if self._has_merges else []
        return _labelled(rows, ((a[0] + 1, z[0] + 1, a[1]) for a, z in merges))


class _MarkupReader:
    """What banks and web shops export as xls: a web page, or the XML of Excel 2003."""

    def __init__(self, text: str) -> None:
        if f'"{_EXCEL_2003[1:-1]}"' in text[:4096] and "<html" not in text[:4096].lower():
            parser = etree.XMLParser(encoding="utf-8", resolve_entities=False)
            sheets = etree.fromstring(text.strip().encode(), parser).iter(f"{_EXCEL_2003}Worksheet")
            self._sheets = {s.get(f"{_EXCEL_2003}Name", ""): _xml_rows(s) for s in sheets}
        else:
            page = html.fromstring(text.encode(), parser=html.HTMLParser(encoding="utf-8"))
            # The tables that hold others only lay out the page. The longest is likeliest the data.
            tables = sorted(map(_html_rows, page.xpath("//table[not(.//table)]")), key=len)
            self._sheets = {f"Table{n}": rows for n, rows in enumerate(reversed(tables), 1)}
        if not self._sheets:
            raise ValueError("it is a web page with no table")
        self.hidden = dict.fromkeys(self._sheets, False)

    def filled_columns(self, title: str) -> Iterator[set[int]]:
        return _filled_columns(self._sheets[title])

    def rows(self, title: str, displayed: bool) -> Rows:
        return self._sheets[title]


def _html_rows(table: Xml) -> Rows:
    rows: Rows = {}
    merges, covered = [], set[tuple[int, int]]()
    for gap in table.iter("br"):
        gap.tail = f" {gap.tail or ''}"
    for line, element in enumerate(table.iter("tr"), 1):
        row = rows[line] = []
        for cell in element.iterchildren("td", "th"):
            while (line, len(row)) in covered:
                row.append("")
            across, down = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
            merges.append((line, line + down - 1, len(row)))
            covered.update((line + y, len(row) + x) for y in range(1, down) for x in range(across))
            row += [" ".join(cell.text_content().split()), *[""] * (across - 1)]
    return _labelled(rows, merges)


def _span(text: str) -> int:
    return min(max(int(text), 1), _MOST_SPANNED) if text.isdecimal() else 1


def _xml_rows(sheet: Xml) -> Rows:
    rows: Rows = {}
    merges, line = [], 0
    for element in sheet.iter(f"{_EXCEL_2003}Row"):
        line = int(element.get(f"{_EXCEL_2003}Index", line + 1))
        row = rows[line] = []
        for cell in element.iterchildren(f"{_EXCEL_2003}Cell"):
            row += [None] * (_span(cell.get(f"{_EXCEL_2003}Index", "")) - 1 - len(row))
            across, down = (cell.get(f"{_EXCEL_2003}Merge{way}") for way in ("Across", "Down"))
            merges.append((line, line + _span(down) if down else line, len(row)))
            row.append(_xml_value(cell.find(f"{_EXCEL_2003}Data")))
            row += [None] * min(int(across or 0), _MOST_SPANNED)
    return _labelled(rows, merges)


def _xml_value(data: Xml) -> Any:
    if not (text := "" if data is None else "".join(data.itertext())):
        return None
    match data.get(f"{_EXCEL_2003}Type"):
        case "Number":
            return float(text)
        case "Boolean":
            return text == "1"
        case "DateTime":
            moment = datetime.fromisoformat(text)
            return moment.time() if moment.year < 1900 else moment
    return text

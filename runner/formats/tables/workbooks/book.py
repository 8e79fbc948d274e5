"""An xlsx or xlsm file, read cell by cell, so that the cost follows the cells that are filled."""

import gc
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lxml import etree

from runner.errors import ToolError
from runner.formats.office import Parts, Xml, serialised, tag_of
from runner.formats.tables.workbooks.cells import Cell, Values, attributes, text_of, unescaped
from runner.formats.tables.workbooks.references import (
    CellRange,
    area_of,
    column_index,
    column_letters,
    copied,
)

Row = dict[int, Cell]
"""By column, where A is 0. Lines count from 1."""
MOST_CELLS = 10_000_000
"""In a sheet, counting those left of a filled one."""
_ROW = re.compile(rb'(<row r="(\d+)"(?:[^>]*/>|(?:[^<]++|<(?!/row>))*+</row>))')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_WORKSHEET = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Around all work on a workbook. Words whatever a damaged one makes its reader raise."""
    damage = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, SyntaxError)
    gc.disable()  # It would go through all the cells again and again, and find no garbage.
    try:
        yield
    except (*damage, LookupError, ValueError) as error:
        raise unreadable(name, error) from None
    finally:
        gc.enable()


def unreadable(name: str, error: Exception) -> ToolError:
    return ToolError(
        f"{name} cannot be opened as a workbook ({error}). If it has a password, remove it; "
        "otherwise save it again as xlsx or CSV."
    )


def place_name(title: str, line: int, column: int) -> str:
    return f"{title}!{column_letters(column)}{line}"


class Tab(NamedTuple):
    part: str
    """Empty if the file lacks the sheet that it lists."""
    is_hidden: bool


class Scan:
    """One pass over a sheet. At its end, `frame` is the sheet's XML without its rows."""

    def __init__(self, parts: Parts, part: str) -> None:
        self._parts, self._part = parts, part
        self.frame: Xml = None
        self.row_flags: dict[int, dict[str, str]] = {}
        self.formula_results: set[str | None] = set()
        """Those among None and "0", and "other" for any other."""

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        line = cells = 0
        with self._parts.open_xml(self._part) as xml:
            elements = etree.iterparse(
                xml, tag="{*}row", resolve_entities=False, remove_comments=True
            )
            for _, element in elements:
                if tag_of(element.getparent()) != "sheetData":  # A control's anchor has one too.
                    continue
                line, column, row = int(element.get("r", line + 1)), -1, Row()
                for cell in element:
                    given = dict(cell.items())
                    if address := given.pop("r", None):
                        letters = address.rstrip("0123456789")
                        line = line if row else int(address[len(letters) :])
                    column = column_index(letters) if address else column + 1
                    row[column] = self._cell(cell, given)
                cells += max(len(row), _width(row) if column >= len(row) else 0) + 1
                if cells > MOST_CELLS:
                    raise ToolError(
                        f"{self._parts.name} has a sheet of over {MOST_CELLS:,} cells, too many "
                        "to read. Save that sheet as CSV."
                    )
                flags = {
                    k: v for k, v in element.items() if k not in ("r", "spans") and k[0] != "{"
                }
                if flags:
                    self.row_flags[line] = flags
                element.clear()
                if (done := element.getprevious()) is not None:
                    element.getparent().remove(done)
                yield line, row
            self.frame = elements.root
        for rows in self.frame.iterfind("{*}sheetData"):
            rows.clear()

    def _cell(self, element: Xml, given: dict[str, str]) -> Cell:
        kind, style = given.pop("t", "n"), given.pop("s", "0")
        stored = formula = formula_flags = None
        for part in element:
            if (tag := part.tag[-2:]) == "}v":
                stored = unescaped(part.text or "") if kind == "str" else part.text
            elif tag == "}f":
                formula, formula_flags = part.text or "", dict(part.items()) or None
            elif tag == "is" and len(part) == 1 and part[0].tag[-2:] == "}t":
                kind, stored = "inlineStr", text_of(part)
            elif tag == "is":
                kind, stored = "rich", etree.tostring(part, encoding="unicode", with_tail=False)
        if formula is not None:
            self.formula_results.add(stored if stored in (None, "0") else "other")
        flags = {name: text for name, text in given.items() if name[0] != "{"} if given else None
        return Cell(kind, stored, style, formula, formula_flags, flags)


def _width(row: Row) -> int:
    return max((at for at, cell in row.items() if cell.is_filled), default=-1) + 1


def stored_rows(xml: bytes) -> dict[int, bytes]:
    """The XML of each row by its line, if the sheet is written in the usual way."""
    rows = {int(line): row for row, line in _ROW.findall(xml)}
    return rows if len(rows) == xml.count(b"<row ") + xml.count(b"<row>") else {}


def merged_areas(frame: Xml) -> list[CellRange]:
    return [area_of(merge.get("ref")) for merge in frame.iterfind("{*}mergeCells/{*}mergeCell")]


class Grid:
    """A sheet in memory, to be changed."""

    def __init__(self, parts: Parts, title: str, part: str) -> None:
        scan = Scan(parts, part)
        self.title, self.part = title, part
        self.rows: dict[int, Row] = {}
        for line, row in scan:
            self.rows.setdefault(line, {}).update(row)
        self.frame, self.row_flags = scan.frame, scan.row_flags
        self.formula_results = scan.formula_results
        self.edited: set[tuple[int, int]] = set()
        """The cells whose content was changed, and not only their result or their place."""
        self._unchanged = stored_rows(parts.read(part))
        self._is_changed = False
        self._sharing: set[int] = set()
        """The lines that hold a formula for other lines too."""
        self._stored_frame = serialised(self.frame)
        self._spell_out_shared_formulas()

    def get(self, line: int, column: int) -> Cell | None:
        return row.get(column) if (row := self.rows.get(line)) else None

    def put(self, line: int, column: int, cell: Cell, is_edit: bool = True) -> None:
        if self.get(line, column) != cell:
            self.rows.setdefault(line, {})[column] = cell
            self._is_changed = True
            self._unchanged.pop(line, None)
            if line in self._sharing:
                self._unchanged.clear()
            if is_edit:
                self.edited.add((line, column))

    def rearrange(self, rows: dict[int, Row], edited: set[tuple[int, int]]) -> None:
        self.rows, self.edited, self._is_changed = rows, edited, True
        self._unchanged.clear()

    def formulas(self) -> list[tuple[int, int, Cell]]:
        rows = self.rows.items()
        return [(line, at, c) for line, row in rows for at, c in row.items() if c.formula]

    def _spell_out_shared_formulas(self) -> None:
        """A formula that was filled down is stored once, in a cell that an edit may remove."""
        firsts: dict[str, tuple[str, int, int]] = {}
        for line, row in self.rows.items():
            for column, cell in row.items():
                if (flags := cell.formula_flags) and flags.get("t") == "shared":
                    if formula := cell.formula:
                        firsts.setdefault(flags["si"], (formula, line, column))
                        self._sharing.add(line)
                    else:
                        first, top, left = firsts[flags["si"]]
                        formula = copied(first, line - top, column - left)
                    row[column] = cell._replace(formula=formula, formula_flags=None)

    def store(self, parts: Parts, rows: Iterable[tuple[int, Row]] | None = None) -> None:
        """Writes the sheet into its part, if it has changed. `rows` stand in for its own."""
        if rows is None and not self._is_changed and serialised(self.frame) == self._stored_frame:
            return
        written, bottom, right = [], 1, 0
        for bottom, row in sorted(self.rows.items()) if rows is None else rows:
            written.append(self._unchanged.get(bottom) or self._row_xml(bottom, row))
            right = max(right, max(row, default=0))
        for size in self.frame.iterfind("{*}dimension"):
            size.set("ref", f"A1:{column_letters(right)}{bottom}")
        self._stored_frame, self._is_changed = serialised(self.frame), False
        above, below = re.split(rb"<(?:\w+:)?sheetData/>", self._stored_frame, maxsplit=1)
        space = f' xmlns="{etree.QName(self.frame).namespace}"' if self.frame.prefix else ""
        opening = f"<sheetData{space}>".encode()
        parts.write(self.part, b"".join([above, opening, *written, b"</sheetData>", below]))

    def _row_xml(self, line: int, row: Row) -> bytes:
        cells = "".join(row[at].xml(f"{column_letters(at)}{line}") for at in sorted(row))
        return f'<row r="{line}"{attributes(self.row_flags.get(line))}>{cells}</row>'.encode()


class Book:
    def __init__(self, data: bytes, name: str) -> None:
        self.name, self.parts = name, Parts(data, name)
        self.values = Values(self.parts)
        self.root = self.parts.xml(self.parts.main)
        self.tabs: dict[str, Tab] = {}
        self.grids: dict[str, Grid] = {}
        """The sheets that have been loaded."""
        links = self.parts.links(self.parts.main)
        for sheet in self.parts.tree(self.parts.main).findall("sheets/sheet"):
            link = links.get(sheet.get("r:id", ""))
            if link is None or link.kind == "worksheet":
                is_hidden = sheet.get("state", "visible") != "visible"
                self.tabs[sheet.get("name", "")] = Tab(link.part if link else "", is_hidden)

    def scan(self, title: str) -> Scan:
        if not self.tabs[title].part:
            raise ValueError(f"its sheet {title} is missing")
        if title in self.grids:
            self.grids[title].store(self.parts)
        return Scan(self.parts, self.tabs[title].part)

    def grid(self, title: str) -> Grid:
        if title not in self.grids:
            self.grids[title] = Grid(self.parts, title, self.tabs[title].part)
        return self.grids[title]

    def grids_with(self, sign: re.Pattern[bytes] = _FORMULA) -> list[Grid]:
        """The loaded sheets, and those whose XML has the sign: by default, of a formula."""
        return [
            self.grid(title)
            for title, tab in self.tabs.items()
            if title in self.grids or (tab.part and sign.search(self.parts.read(tab.part)))
        ]

    def lacks_results(self, sheet: Scan | Grid) -> bool:
        """Some programs store no result, and some store 0 and ask for a calculation."""
        asks = self.root.find("{*}calcPr[@fullCalcOnLoad]") is not None
        return None in sheet.formula_results or (asks and sheet.formula_results == {"0"})

    def parts_of_kind(self, *kinds: str) -> list[Xml]:
        owners = [self.parts.main, *(tab.part for tab in self.tabs.values() if tab.part)]
        found = {part: kind for owner in owners for part, kind in self.parts.reached(owner).items()}
        return [self.parts.xml(part) for part, kind in found.items() if kind in kinds]

    def check_title(self, title: str, others: Iterable[str]) -> None:
        is_taken = title.casefold() in map(str.casefold, others)
        if is_taken or not re.fullmatch(r"(?!')[^][:*?/\\\x00-\x1f]{1,31}(?<!')", title):
            raise ToolError(
                f'"{title}" cannot name a sheet of {self.name}. Give it a name of its own, of at '
                "most 31 characters and without [ ] : * ? / or \\."
            )

    def add_sheet(self, title: str) -> None:
        listing, main = self.root.find("{*}sheets"), self.parts.main
        self.check_title(title, (sheet.get("name") for sheet in listing))
        space = etree.QName(self.root).namespace
        empty = f'<worksheet xmlns="{space}"><dimension ref="A1"/><sheetData/></worksheet>'
        part = self.parts.add("xl/worksheets/sheet1.xml", _WORKSHEET, empty.encode())
        link = next(etree.QName(name) for name in listing[0].attrib if name.endswith("}id"))
        number = max(int(sheet.get("sheetId")) for sheet in listing) + 1
        # openpyxl declares the link's prefix on each sheet, and formulon knows it by no other.
        like, given = listing[0], {"name": title, "sheetId": str(number)}
        entry = etree.SubElement(listing, like.tag, given, like.nsmap)
        entry.set(link, self.parts.link(main, f"{link.namespace}/worksheet", part))
        self.tabs[title] = Tab(part, False)

    def packed(self, draft: Callable[[bytes], bytes] | None = None) -> bytes:
        for grid in self.grids.values():
            grid.store(self.parts)
        # Excel rebuilds this list of the formulas' places, but takes a stale one for damage.
        self.parts.unlink(self.parts.main, "calcChain")
        return self.parts.packed(draft)

"""Workbooks: a sheet as records. The modules here also calculate, edit and compare them.

They load lxml, so they are imported only when a workbook is read.
"""

from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runner.errors import ToolError
from runner.formats.tables.names import DATABASES, listed, plain, quoted, suffix
from runner.formats.tables.notes import Note
from runner.formats.tables.records import JsonText, Record

if TYPE_CHECKING:
    from runner.formats.tables.workbooks.reading import SheetReader

_COVERS = ("readme", "cover", "notes", "info", "about", "instructions", "contents")
_TALL = 6
_MOST_REMEMBERED = 10 << 20


class Sheet(NamedTuple):
    records: list[Record]
    """The rows that hold anything, each from column A to its last filled cell."""
    sheets: list[str]
    notes: list[Note]


def is_editable(name: str) -> bool:
    return suffix(name) in (".xlsx", ".xlsm")


def chosen_sheet(name: str, wanted: str, sheets: list[str]) -> str:
    same = [sheet for sheet in sheets if sheet == wanted] or [
        sheet for sheet in sheets if plain(sheet) == plain(wanted)
    ]
    if not same:
        kind = "table" if suffix(name) in DATABASES else "sheet"
        raise ToolError(f"{name} has no {kind} {quoted(wanted)}. Its {kind}s: {listed(sheets)}.")
    return same[0]


def title_of(reader: "SheetReader", name: str, wanted: str) -> str:
    """The sheet that is wanted, or else the first visible one that looks like a table."""
    if wanted:
        return chosen_sheet(name, wanted, list(reader.hidden))
    heights = {}
    for title in sorted(_visible(reader), key=lambda title: plain(title) in _COVERS):
        top = list(islice(reader.filled_columns(title), _TALL))
        if len(top) == _TALL or (len(top) > 1 and len(set().union(*top)) > 1):
            return title
        heights[title] = len(top)
    return max(heights, key=heights.__getitem__)


def _visible(reader: "SheetReader") -> list[str]:
    if not reader.hidden:
        raise ValueError("it has no sheet")
    return [title for title, is_hidden in reader.hidden.items() if not is_hidden] or [
        *reader.hidden
    ]


def sheet_titles(path: Path, name: str) -> list[str]:
    from runner.formats.tables.workbooks.reading import opened

    with opened(path.read_bytes(), name) as reader:
        return _visible(reader)


def read_sheet(path: Path, name: str, wanted: str, displayed: bool = False) -> Sheet:
    """Cells give the values that they store, or with `displayed` their numbers as they show."""
    data = path.read_bytes()
    read = _remembered if len(data) < _MOST_REMEMBERED else _read
    records, sheets, notes = read(data, name, wanted, displayed)
    return Sheet([Record(one.line, [*one.cells]) for one in records], [*sheets], [*notes])


def _read(data: bytes, name: str, wanted: str, displayed: bool) -> Sheet:
    from runner.formats.tables.workbooks.cells import as_text
    from runner.formats.tables.workbooks.reading import opened

    def spelt(value: object) -> str:
        if isinstance(value, str):
            return value
        text = as_text(value)
        return JsonText(text.lower()) if isinstance(value, int | float) else text

    with opened(data, name) as reader:
        title, sheets = title_of(reader, name, wanted), _visible(reader)
        rows = reader.rows(title, displayed)
    records = [Record(line, list(map(spelt, rows.pop(line)))) for line in sorted(rows)]
    notes = []
    if not wanted and len(sheets) > 1:
        other = next(other for other in sheets if other != title)
        notes.append(Note("sheet_chosen", values=[title, f"{name}#{other}"]))
    return Sheet([record for record in records if "".join(record.cells).strip()], sheets, notes)


# An edit reads its sheet for the statement, and again to plan what changes.
_remembered = lru_cache(maxsize=1)(_read)

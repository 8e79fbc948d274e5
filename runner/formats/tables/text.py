"""Any table file as a header and rows of text."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from runner.charset import Encoding
from runner.errors import ToolError
from runner.formats.tables.body import Layout
from runner.formats.tables.layout import NO_DELIMITER, filled, find_delimiter, find_head
from runner.formats.tables.names import (
    DATABASES,
    JSON,
    WORKBOOKS,
    is_log,
    listed,
    plain,
    quoted,
    suffix,
    unique,
    unpacked,
)
from runner.formats.tables.notes import Choice, Note
from runner.formats.tables.records import (
    DECODER,
    GLANCE,
    MAX_JSON,
    Object,
    Record,
    delimited,
    encoding_of,
    escapes_by_backslash,
    glance,
    json_cell,
    json_objects,
    lines_of,
    log_rows,
    starts_like_a_log,
    unescaped,
)
from runner.formats.tables.settings import TableSettings
from runner.formats.tables.spelling import restored
from runner.formats.tables.sqlite import count_rows, table_records, table_titles
from runner.formats.tables.workbooks import Sheet, chosen_sheet, read_sheet


@dataclass
class TextRows:
    columns: list[str]
    """As the file spells them, so they may repeat or be empty."""
    rows: Iterator[Record]
    notes: list[Note] = field(default_factory=list)
    """Complete once the rows have been gone through."""
    sheets: list[str] = field(default_factory=list)
    layout: Layout | None = None
    encoding: Encoding | None = None
    padded: bool = False
    escape: str = ""
    """What stands before a quote inside a value, if it is not another quote."""
    strays: list[int] = field(default_factory=list)
    """The lines so far that are not in the encoding of the rest."""
    verbatim: Collection[str] = ()
    """The columns that stay text, whatever they look like."""
    label: str = ""
    """The table, as the `tables` key would name it."""
    count: Callable[[], int] | None = None
    """Counts the rows, where that needs no pass over them."""

    def __iter__(self) -> Iterator[Record]:
        return self.rows


def read_text_rows(
    path: Path,
    name: str,
    sheet: str = "",
    *,
    names: Collection[str] = (),
    unwrap: bool = False,
    glimpse: bool = False,
    displayed: bool = False,
    settings: TableSettings | None = None,
) -> TextRows:
    """`names` are the columns that are hoped for. They tell the header from a title above it.

    `unwrap` looks for the rows inside a JSON document. `glimpse` is for a caller that will read
    only the first rows, and spares it a pass over the whole file. `displayed` gives a workbook's
    cells as their formats show them.
    """
    hoped, said = {plain(column) for column in names}, settings or {}
    if suffix(name) in DATABASES:
        table = _database_rows(path, name, sheet)
    elif _is_workbook(path, name):
        table = _sheet_rows(name, read_sheet(path, name, sheet, displayed), hoped, said)
    else:
        encoding = encoding_of(path, name, not glimpse, said.get("encoding", ""))
        strays: list[int] = []
        lines = lines_of(path, encoding, strays)
        top = _first_lines(lines)
        if suffix(name) in JSON or re.match(r'[\s\[]*\{\s*"', "".join(top)):
            table = _json_rows(path, name, sheet, encoding, strays, unwrap, glimpse)
        elif is_log(name) and starts_like_a_log(top):
            table = TextRows(*log_rows(chain(top, lines)), verbatim=["line", "message"])
        else:
            # A sheet's second table is named by one of its columns.
            part: TableSettings = {"header": sheet} if sheet else {}
            table = _delimited_rows(name, top, lines, hoped, said | part)
        table.encoding, table.strays = encoding, strays
    if sheet and not table.sheets and not table.layout:
        raise ToolError(f"{name} has no sheets. Name it as {quoted(name)}.")
    # An answer about the sheet that the bare name stands for must not hold for the others.
    table.label = f"{name}#{sheet}" if sheet or len(table.sheets) > 1 else name
    table.rows = _watched(name, table, table.rows)
    return table


def _database_rows(path: Path, name: str, wanted: str) -> TextRows:
    """The bare name will not do for one table of several."""
    titles, notes = table_titles(path, name), []
    strays: list[int] = []
    title = chosen_sheet(name, wanted, titles) if wanted else titles[0]
    if not wanted and (same := [one for one in titles if plain(one) == plain(Path(name).stem)]):
        title = same[0]
    elif not wanted and titles[1:]:
        notes.append(Note("table_unnamed", "doubt", values=[name, title, listed(titles)]))
    rows = table_records(path, name, title, strays)
    count = partial(count_rows, path, name, title)
    return TextRows(next(rows).cells, rows, notes, titles, strays=strays, count=count)


def _is_workbook(path: Path, name: str) -> bool:
    """Some exports are delimited text under a workbook's name. A web page counts as a workbook."""
    if suffix(name) not in WORKBOOKS:
        return False
    with path.open("rb") as file:
        if file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return True
    lines = lines_of(path, encoding_of(path, name, whole=False), [])
    return "".join(_first_lines(lines)).lstrip().startswith("<")


def _first_lines(lines: Iterator[str]) -> list[str]:
    top, size = [], 0
    for line in islice(lines, 1000):
        top.append(line)
        if (size := size + len(line)) >= GLANCE:
            break
    return top


def _sheet_rows(name: str, sheet: Sheet, hoped: set[str], settings: TableSettings) -> TextRows:
    width = max((len(r.cells) for r in sheet.records[:100] if filled(r.cells) > 1), default=0)
    records = (Record(r.line, r.cells + [""] * (width - len(r.cells))) for r in sheet.records)
    layout = Layout(name, records, hoped, "", settings)
    layout.notes[:0] = sheet.notes
    return TextRows(layout.columns, layout.rows(), layout.notes, sheet.sheets, layout)


def _watched(name: str, table: TextRows, records: Iterator[Record]) -> Iterator[Record]:
    """The records. Each column gets a question if its text depends on the encoding."""
    columns, asked, encoding = unique(table.columns), set(), table.encoding or Encoding("utf-8")

    def look(record: Record) -> None:
        for column, cell in zip(columns, record.cells, strict=False):
            if column not in asked and (note := _encoding_question(cell, encoding, table.strays)):
                asked.add(column)
                table.notes.append(replace(note, column=column, line=record.line))

    for record in records:
        if (encoding.rivals or table.strays) and not "".join(record.cells).isascii():
            look(record)
        yield record
    look(Record(table.layout.header_line if table.layout else 1, table.columns))
    if table.layout and table.layout.next_table and table.layout.delimiter:
        other = f"{name}#{table.layout.next_table}"
        table.notes.append(Note("table_name", values=[other]))
    table.notes[:] = [replace(note, table=table.label) for note in table.notes]


def _encoding_question(cell: str, encoding: Encoding, strays: list[int]) -> Note | None:
    if cell.isascii():
        return None
    if strays and "\ufffd" in cell and not encoding.rivals:
        return Note("stray_bytes", "question", values=[encoding.name])
    data = cell.encode(encoding.name, "replace")
    readings = {name: data.decode(name, "replace") for name in (encoding.name, *encoding.rivals)}
    if len(set(readings.values())) < 2:
        return None
    choices = [
        Choice(f"{text[:60]} ({name})", {"encoding": name}) for name, text in readings.items()
    ]
    return Note("encoding", "question", values=[cell[:60]], choices=choices)


def _delimited_rows(
    name: str, top: list[str], rest: Iterator[str], hoped: set[str], settings: TableSettings
) -> TextRows:
    if hint := re.fullmatch(r'(?i)"?sep=(.)"?\1*\s*', top[0] if top else ""):
        delimiter, top[0] = hint[1], "\n"
    elif not (delimiter := settings.get("delimiter", "")):
        delimiter = find_delimiter(top, hoped, "\t" if suffix(unpacked(name)) == ".tsv" else ",")
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ToolError(f"{name}: the delimiter must be one character, such as ; or a tab.")
    escape = "\\" if escapes_by_backslash(top, delimiter) else ""
    lines = map(unescaped, chain(top, rest)) if escape else chain(top, rest)
    padded = False
    if delimiter != NO_DELIMITER:  # Spaces that line the header up are layout in the rows too.
        header = find_head(name, glance(top, delimiter), hoped, None).lines
        bare = re.sub(r'"[^"]*"', "_", top[header[-1].line - 1]) if header else ""
        cells = [cell for cell in bare.rstrip("\r\n").split(delimiter)[1:] if cell]
        padded = bool(cells) and all(cell.startswith(" ") for cell in cells)
    layout = Layout(name, delimited(name, lines, delimiter, padded), hoped, delimiter, settings)
    columns = [restored(column) for column in layout.columns]
    rows = map(_restored, layout.rows())
    return TextRows(columns, rows, layout.notes, layout=layout, padded=padded, escape=escape)


def _restored(record: Record) -> Record:
    joined = "".join(record.cells)
    if "'" in joined or '="' in joined:
        return record._replace(cells=[restored(cell) for cell in record.cells])
    return record


def _json_rows(
    path: Path,
    name: str,
    sheet: str,
    encoding: Encoding,
    strays: list[int],
    unwrap: bool,
    glimpse: bool,
) -> TextRows:
    table = TextRows([], iter(()))

    def line_by_line() -> Iterator[Object]:
        for number, line in enumerate(lines_of(path, encoding, strays), 1):
            yield from json_objects(line, number)

    size = path.stat().st_size
    objects: Iterable[Object]
    if (
        size > 8 * GLANCE
        and not any(problem for _, _, problem in islice(line_by_line(), 2))
        and (len(list(islice(lines_of(path, encoding, []), 3))) > 2)
    ):
        keys = (
            key for _, row, _ in islice(line_by_line(), 20_000 if glimpse else None) for key in row
        )
        table.columns, objects = list(dict.fromkeys(keys)), line_by_line()
    elif size > MAX_JSON:
        raise ToolError(
            f"{name} is over {MAX_JSON >> 20} MB. Save it as JSON Lines, CSV or Parquet."
        )
    else:
        text = "".join(lines_of(path, encoding, strays))
        inner = _unwrapped(text, name, sheet, table) if unwrap else None
        objects = list(json_objects(text)) if inner is None else inner
        table.columns = list(dict.fromkeys(key for _, row, _ in objects for key in row))
        if objects and not table.columns and objects[0][2]:
            raise ToolError(f"{name}:{objects[0][0]}: {objects[0][2]}")
    table.rows = (
        Record(line, [json_cell(row.get(column)) for column in table.columns], problem)
        for line, row, problem in objects
    )
    return table


def _unwrapped(text: str, name: str, sheet: str, table: TextRows) -> list[Object] | None:
    """The rows of a JSON document that is not simply a list of objects."""
    if suffix(name) != ".json":
        return None
    try:
        document = DECODER.decode(text)
    except json.JSONDecodeError as error:
        if text.lstrip().startswith("{") and error.msg != "Extra data" and error.lineno > 1:
            raise ToolError(f"{name}:{error.lineno}: this is not JSON: {error.msg}.") from None
        return None
    except RecursionError:
        return None
    if isinstance(document, dict):
        lists = dict(_lists_in(document))
        if lists:
            table.sheets = list(lists)
            longest = max(lists, key=lambda key: len(lists[key]))
            key = chosen_sheet(name, sheet, table.sheets) if sheet else longest
            table.notes += [] if sheet else [Note("json_rows", values=[key])]
            document = lists[key]
        elif len(document) > 1 and all(isinstance(row, dict) for row in document.values()):
            label = "_key" if any("key" in row for row in document.values()) else "key"
            document = [{label: key, **row} for key, row in document.items()]
        else:
            document = [document]
    if not isinstance(document, list):
        return None
    if len(document) > 1 and all(isinstance(row, list) for row in document):
        header = document[0]
        is_header = all(type(cell) is str for cell in header) and len(set(header)) == len(header)
        if is_header and all(len(row) <= len(header) for row in document):
            document = [dict(zip(header, row, strict=False)) for row in document[1:]]
    return [(1, row if isinstance(row, dict) else {"value": row}, "") for row in document]


def _lists_in(document: dict[str, Any], depth: int = 3) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield key, value
        elif isinstance(value, dict) and depth:
            yield from ((f"{key}.{inner}", rows) for inner, rows in _lists_in(value, depth - 1))

"""Any table file as a header and rows of text."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from runner.charset import Encoding
from runner.errors import ToolError
from runner.formats.tables.formulas import restored
from runner.formats.tables.layout import NO_DELIMITER, Layout, find_delimiter
from runner.formats.tables.logs import log_rows, starts_like_a_log
from runner.formats.tables.names import JSON, WORKBOOKS, is_log, plain, quoted, suffix
from runner.formats.tables.records import (
    DECODER,
    GLANCE,
    MAX_JSON,
    Object,
    Record,
    delimited,
    encoding_of,
    glance,
    json_cell,
    json_objects,
    lines_of,
)
from runner.formats.tables.workbooks import chosen_sheet, read_sheet


@dataclass
class TextRows:
    columns: list[str]
    """As the file spells them, so they may repeat or be empty."""
    rows: Iterator[Record]
    notes: list[str] = field(default_factory=list)
    """Complete once the rows have been gone through."""
    sheets: list[str] = field(default_factory=list)
    layout: Layout | None = None
    encoding: Encoding | None = None
    padded: bool = False
    strays: list[int] = field(default_factory=list)
    """The lines so far that are not in the encoding of the rest."""
    verbatim: Collection[str] = ()
    """The columns that stay text, whatever they look like."""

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
) -> TextRows:
    """`names` are the columns that are hoped for. They tell the header from a title above it.

    `unwrap` looks for the rows inside a JSON document. `glimpse` is for a caller that will read
    only the first rows, and spares it a pass over the whole file.
    """
    hoped = {plain(column) for column in names}
    with path.open("rb") as file:
        is_packed = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    if is_packed and suffix(name) in WORKBOOKS:  # Some exports are text under a workbook's name.
        found, sheets, notes = read_sheet(path, name, sheet)
        layout = Layout(iter(found), hoped, "")
        layout.notes[:0] = notes
        return TextRows(layout.columns, layout.rows(), layout.notes, sheets, layout)
    encoding = encoding_of(path, name, whole=not glimpse)
    strays: list[int] = []
    lines = lines_of(path, encoding, strays)
    top: list[str] = []
    size = 0
    while size < GLANCE and len(top) < 1000 and (line := next(lines, None)) is not None:
        top.append(line)
        size += len(line)
    start = "".join(top).lstrip()[:200]
    if suffix(name) in JSON or re.match(r'[\s\[]*\{\s*"', start):
        table = _json_rows(path, name, sheet, encoding, strays, unwrap, glimpse)
    elif suffix(name) in WORKBOOKS and start.startswith("<"):
        raise ToolError(
            f"{name} is a web page, not a workbook. Open it and save it as xlsx or CSV."
        )
    elif is_log(name) and starts_like_a_log(top):
        table = TextRows(*log_rows(chain(top, lines)), verbatim=["line", "message"])
    else:
        table = _delimited_rows(name, top, lines, hoped)
    if sheet and not table.sheets:
        raise ToolError(f"{name} has no sheets. Name it as {quoted(name)}.")
    table.encoding, table.strays = encoding, strays
    return table


def _delimited_rows(name: str, top: list[str], rest: Iterator[str], hoped: set[str]) -> TextRows:
    if hint := re.fullmatch(r'(?i)"?sep=(.)"?\1*\s*', top[0] if top else ""):
        delimiter, top[0] = hint[1], "\n"
    else:
        delimiter = find_delimiter(top, hoped, "\t" if suffix(name) == ".tsv" else ",")
    padded = False
    if delimiter != NO_DELIMITER:  # Spaces that line the header up are layout in the rows too.
        glanced = Layout(islice(glance(top, delimiter), 100), hoped, delimiter)
        bare = re.sub(r'"[^"]*"', "_", top[glanced.header_line - 1]) if glanced.header_line else ""
        cells = [cell for cell in bare.rstrip("\r\n").split(delimiter)[1:] if cell]
        padded = bool(cells) and all(cell.startswith(" ") for cell in cells)
    layout = Layout(delimited(name, chain(top, rest), delimiter, padded), hoped, delimiter)
    columns = [restored(column) for column in layout.columns]
    return TextRows(columns, map(_restored, layout.rows()), layout.notes, [], layout, None, padded)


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
            table.notes += [] if sheet else [f"The rows are those under {quoted(key)}"]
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

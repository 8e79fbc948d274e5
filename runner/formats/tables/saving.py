"""Save a table under a name: as a new file, or as an edit of the table that is there."""

from __future__ import annotations

import filecmp
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from runner.charset import BinaryData, decode
from runner.errors import ToolError
from runner.formats.tables.catalog import Table
from runner.formats.tables.database import MEMORY_MB, connect
from runner.formats.tables.delimited_edits import edit_delimited
from runner.formats.tables.edits import Origins, Places, Row, StoredTable, origins_by_value, planned
from runner.formats.tables.figures import Figures
from runner.formats.tables.names import DATABASES, WORKBOOKS, plain, suffix
from runner.formats.tables.notes import Doubted, Note
from runner.formats.tables.records import Record
from runner.formats.tables.settings import Settings, TableSettings, settings_for
from runner.formats.tables.sources import Source
from runner.formats.tables.spelling import DELIMITERS
from runner.formats.tables.text import TextRows, read_text_rows
from runner.formats.tables.writing import stamps_in, stream, with_offsets, write_new

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LARGE, _MOST_EDITED = 8 << 20, 50 << 20
_NOT_WRITTEN = (".xls", ".xlsb", ".ods", ".pdf", ".docx", ".pptx", ".html", ".xml", ".zip", ".gz")


def file_and_sheet(target: str) -> tuple[str, str]:
    """`book.xlsx#Summary` names a sheet. In any other name, a # is part of the file's name."""
    endings = "|".join(map(re.escape, [*WORKBOOKS, *DATABASES, *DELIMITERS]))
    found = re.fullmatch(f"(?is)(.*?(?:{endings}))#(.*)", target)
    return (found[1], found[2]) if found else (target, "")


@dataclass
class _Target:
    path: Path
    name: str
    sheet: str
    settings: TableSettings
    is_source: bool
    """The new table was made from this one, so it is an edit unless it is plainly not."""


def save(
    database: DuckDBPyConnection,
    table: str,
    root: Path,
    target: str,
    settings: Settings,
    sources: Sequence[Source] = (),
    origins: Origins | None = None,
    rows: Callable[[], Iterable[Row]] | None = None,
) -> None:
    """`table` is SQL for a table or view, and `sources` are what it was made from.

    Without `origins`, rows and columns are matched with those in the file by their values.
    `rows` gives the table's, for a caller that has values of several types in one column.
    """
    name, sheet = file_and_sheet(target)
    path, ending = root / name, suffix(name)
    if ending in _NOT_WRITTEN + DATABASES or (ending == ".xlsm" and not path.is_file()):
        raise ToolError(f"Cannot write {ending}. Save as .csv, .xlsx, .json, .jsonl or .txt.")
    own = [source for source in sources if source.path.resolve() == path.resolve()]
    others = [source for source in sources if source not in own]
    columns = [row[0] for row in database.execute(f"DESCRIBE {table}").fetchall()]

    def rows_from(sources: Sequence[Source]) -> Iterable[Row]:
        if rows is not None:
            return rows()
        return stream(database, f"FROM {with_offsets(database, table, stamps_in(sources))}")

    try:
        if path.is_file() and (origins or ending in (*DELIMITERS, *WORKBOOKS)):
            read = {s.sheet: s.settings for s in own if not sheet or plain(sheet) == _title(s)}
            said = read or {sheet: settings_for(settings, name, sheet)}
            for title, its_settings in said.items():
                there = _Target(path, name, title, its_settings, bool(read or origins))
                old = _opened(there)
                if old and _edit(there, *old, columns, list(rows_from(others)), origins):
                    return
        path.parent.mkdir(parents=True, exist_ok=True)
        if ending in WORKBOOKS:
            from runner.formats.tables.workbooks.editing import write_sheet

            write_sheet(path, name, sheet, columns, rows_from(sources))
        elif sheet:
            raise ToolError(f"{name} has no sheets. Save as {name}, or as a sheet of an xlsx file.")
        else:
            known = stamps_in(sources) if rows is None else []
            write_new(database, with_offsets(database, table, known), path, name)
    except OSError as error:
        raise ToolError(f"Cannot write {name}: {error.strerror}.") from None


def keep_form(path: Path, name: str, original: Path, settings: Settings) -> None:
    """Makes an edit of `original` out of a CSV file that a script has rewritten by its own means.

    A script that changes the form alone means to. One that changes the rows too may not.
    """
    if original.stat().st_size > _LARGE:
        return
    target = _Target(original, name, "", settings_for(settings, name, ""), is_source=False)
    if not (was := _opened(target)) or _row_doubts(was[1]) or not (encoding := was[1].encoding):
        return
    before, after = original.read_bytes(), path.read_bytes()
    try:
        codec = decode(after).encoding
    except BinaryData:
        return
    if not codec.startswith("utf") and not encoding.name.startswith("utf"):
        codec = encoding.name  # A second guess among the old code pages would be no better.
    said: TableSettings = {**target.settings, "encoding": codec}
    said.pop("header", None)
    if not (now := _opened(replace(target, path=path, settings=said))):
        return
    (old, form), (new, new_form) = was, now
    origins = origins_by_value(old, new.columns, new.values)
    if not _is_same_table(old, origins, is_source=True):
        return
    is_plain = before.isascii() or (after.isascii() and not encoding.name.startswith("utf-16"))
    changes = {
        "title, totals or foot": len(new.outside) < len(old.outside),
        "delimiter": len(new.columns) > 1 < len(old.columns) and _mark(form) != _mark(new_form),
        "encoding": codec != encoding.name and not is_plain,
    }
    if lost := [part for part, is_changed in changes.items() if is_changed]:
        if planned(old, new.columns, new.values, origins).changes_nothing:
            return
        raise ToolError(
            f"Written in this way, {name} would not keep its {lost[0]}. Use edit_table or "
            "write_table(rows, path), which change only the rows. To change the form on purpose, "
            "do that in a script of its own."
        )
    edit = planned(old, new.columns, new.texts, origins)
    if edit.changes_nothing:
        return
    if _filled(old.outside) == _filled(new.outside) and not _row_doubts(new_form):
        path.write_bytes(before)
        edit_delimited(path, name, form, old, edit, is_source=True)
    elif not codec.startswith(("utf-16", "utf-32")) and (end := re.search(rb"\r?\n", before)):
        path.write_bytes(re.sub(rb"\r?\n", end[0], after))


def guard_figures(path: Path, name: str, sheet: str, original: Path, settings: Settings) -> None:
    """Raises if a script that saved a sheet by its own means has left a total untrue."""
    target = _Target(original, name, sheet, settings_for(settings, name, sheet), is_source=False)
    if not (was := _opened(target)) or not was[0].outside:
        return
    if not (now := _opened(replace(target, path=path))):
        return
    old, new = was[0], now[0]
    origins = origins_by_value(old, new.columns, new.values)
    if not _is_same_table(old, origins, is_source=True):
        return
    figures = Figures(old, planned(old, new.columns, new.values, origins)).changed()
    rows = [*(record.cells for record in new.outside), *new.texts]
    is_recalculated = _filled(old.outside) != _filled(new.outside)
    for record in old.outside:
        for column, text in enumerate(record.cells):
            # What no sum gives, among totals that did follow, is an input such as a deposit.
            place = record.line, column
            if place not in figures or (figures[place] is None and is_recalculated):
                continue
            label = _filled([record])[0]
            if any(text in cells and label in map(str.strip, cells) for cells in rows):
                raise ToolError(
                    f"The figure {text} in row {record.line} of {name}#{sheet} would no longer be "
                    "true. Use edit_table or write_table(rows, path), which keep totals true."
                )


def _mark(text: TextRows) -> str:
    return text.layout.delimiter if text.layout else ""


def _filled(records: list[Record]) -> list[str]:
    return [cell.strip() for record in records for cell in record.cells if cell.strip()]


def _title(source: Source) -> str:
    """Of the sheet that was read, whether or not it was named."""
    chosen = [note.values[0] for note in source.notes if note.kind == "sheet_chosen"]
    return plain(source.sheet or next(iter([*chosen, *source.sheets]), ""))


def _opened(target: _Target) -> tuple[StoredTable, TextRows] | None:
    """The table that is there, or None if writing the file afresh would lose nothing of it."""
    size = 0 if suffix(target.name) in WORKBOOKS else target.path.stat().st_size
    with tempfile.TemporaryDirectory(prefix="tables-") as folder:
        scratch, must_be_read = Path(folder).resolve(), target.is_source
        try:
            if size > _LARGE and not target.is_source:
                if _has_only_rows(target, scratch):
                    return None
                must_be_read = True
            return _read(target, scratch, size)
        except ToolError:
            if must_be_read:
                raise
            return None


def _has_only_rows(target: _Target, scratch: Path) -> bool:
    """A quick look at a large file: it has no title, total or encoding that is worth keeping."""
    path = target.path.resolve()
    source = Source(path, target.name, "", scratch, MEMORY_MB, True, settings=target.settings)
    return source.in_place and not source.notes


def _read(target: _Target, scratch: Path, size: int) -> tuple[StoredTable, TextRows] | None:
    path, name, sheet = target.path.resolve(), target.name, target.sheet
    source = partial(Source, path, name, sheet, scratch, MEMORY_MB, settings=target.settings)
    with connect(scratch, [path]) as database:
        if size > _LARGE:
            write_new(database, f"({_settled(source()).sql()})", scratch / "again", name)
            if filecmp.cmp(path, scratch / "again", shallow=False):
                return None
        if size > _MOST_EDITED:
            raise ToolError(
                f"{name} is over {_MOST_EDITED >> 20} MB, too large to edit in place. "
                "Save the table under another name."
            )
        text = read_text_rows(path, name, sheet, settings=target.settings)
        records = list(text)
        table = _settled(source(rows=replace(text, rows=iter(records))))
        values: list[Row] = list(database.execute(table.sql()).fetchall())
    if not (layout := text.layout) or len(records) != len(values):
        raise ToolError(f"{name} cannot be edited in place. Save the table under another name.")
    places = Places(layout.header_line, [record.line for record in records], layout.used)
    texts, readings = [record.cells for record in records], table.sources[0].readings
    outside, totals = list(layout.outside), list(layout.totals)
    return StoredTable(places, table.columns, values, texts, readings, outside, totals), text


def _settled(source: Source) -> Table:
    table = Table(source.name, [source], False)
    table.settle()
    return table


def _row_doubts(text: TextRows) -> list[Note]:
    return [note for note in text.notes if note.stance != "fact" and note.column is None]


def _edit(
    target: _Target,
    old: StoredTable,
    text: TextRows,
    columns: list[str],
    rows: list[Row],
    origins: Origins | None,
) -> bool:
    """False if the new table is a different one, which must not stand under the old title."""
    if origins is None:
        old.take_in_totals(columns, rows)
        origins = origins_by_value(old, columns, rows)
        if not _is_same_table(old, origins, target.is_source):
            return False
    edit = planned(old, columns, rows, origins)
    if edit.changes_nothing:
        return True
    if doubts := _row_doubts(text):
        if target.is_source:
            raise Doubted(doubts)
        return False
    if suffix(target.name) not in WORKBOOKS and text.encoding:
        edit_delimited(target.path, target.name, text, old, edit, target.is_source)
    else:
        from runner.formats.tables.workbooks.editing import edit_sheet

        edit_sheet(target.path, target.name, target.sheet, edit, Figures(old, edit))
    return True


def _is_same_table(old: StoredTable, origins: Origins, is_source: bool) -> bool:
    columns, rows = (sum(at is not None for at in kept) for kept in (origins.columns, origins.rows))
    if columns == len(old.columns) and (is_source or not old.values):
        return True
    if not origins.rows:
        return is_source and columns == len(origins.columns)
    if is_source and columns and (columns == len(origins.columns) or rows == len(old.values)):
        return rows > 0
    keeps_columns = columns == len(origins.columns) or columns * 2 > len(old.columns)
    return keeps_columns and rows > 0 and rows * 2 >= min(len(old.values), len(origins.rows))

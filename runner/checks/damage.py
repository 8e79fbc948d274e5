"""Tell whether a solution has done away with a part of a table that another one left standing."""

import zipfile
from collections.abc import Callable, Hashable
from contextlib import closing
from io import BytesIO
from pathlib import PurePosixPath

from runner.checks.agreement import Work
from runner.formats.tables import is_table
from runner.formats.tables.workbooks import is_editable


def damaged(work: Work, other: Work, at_start: Callable[[str], bytes]) -> str | None:
    """The path of a starting table of which `other` keeps something that `work` does not."""
    for path in filter(is_table, [*work.changes.modified, *work.changes.deleted]):
        if not other.files.exists(path):
            continue
        if other.changes and path not in other.changes.modified:
            return path
        if is_editable(path):
            kept = _parts(at_start(path), rows=bool(other.changes)) & _parts(_read(other, path))
            if kept - _parts(_read(work, path)):
                return path
    return None


def _read(work: Work, path: str) -> bytes:
    if not work.files.exists(path):
        return b""
    with work.files.area.read(path) as file:
        return file.read()


def _parts(data: bytes, *, rows: bool = True) -> set[Hashable]:
    """A workbook's kinds of parts, such as charts, and each sheet's headings, formulas and rows."""
    from openpyxl import load_workbook

    try:
        names = zipfile.ZipFile(BytesIO(data)).namelist()
        found: set[Hashable] = {PurePosixPath(name).parent for name in names if "xl/" in name}
        with closing(load_workbook(BytesIO(data), read_only=True)) as book:
            for sheet in book.worksheets:
                lines = [[c for c in row if c is not None] for row in sheet.values]
                lines = list(filter(None, lines))
                found |= {sheet.title, *((sheet.title, cell) for row in lines[:1] for cell in row)}
                if any(str(cell).startswith("=") for row in lines for cell in row):
                    found.add((sheet.title, "="))
                if rows:
                    found.add((sheet.title, hash(str(lines))))
    except Exception:
        return set()
    return found

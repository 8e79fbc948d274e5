"""What a person has said of how to read a table: the goal's `tables` key."""

from collections.abc import Mapping
from typing import Literal

from typing_extensions import TypedDict

from runner.errors import ToolError
from runner.files.globs import covers
from runner.formats.tables.names import listed, plain

ColumnType = Literal["text", "number", "date", "past date", "future date", "duration"]
"""`past date` and `future date` give the century of a year with two digits."""


class TableSettings(TypedDict, total=False):
    """How to read one table."""

    header: int | str
    """The header's line, or 0 for none, or the name of one of its columns."""
    encoding: str
    delimiter: str
    columns: dict[str, ColumnType]
    dates: Literal["dmy", "mdy"]
    decimal: Literal[".", ","]
    times: Literal["local", "utc"]
    """Whether a time with an offset counts as it is written, or with the offset applied."""
    blank: list[str]
    """Values that stand for an empty cell."""
    skip: list[str]
    """A row is left out if a cell is one of these, apart from case, digits and punctuation."""
    keep: list[str]
    """A row is data, whatever it looks like, if a cell is one of these in the same way."""
    last_row: Literal["data", "total"]
    """What a last row is that equals the sum of the others and has no label."""
    extra_cells: str
    """The column whose values may hold the delimiter without quotes."""


Settings = Mapping[str, TableSettings]
"""By a file's path, a glob, or `book.xlsx#Sheet`. `book.xlsx#` is the sheet read by default."""


def merged(earlier: TableSettings, later: TableSettings) -> TableSettings:
    both = earlier | later
    if "columns" in both:
        both["columns"] = earlier.get("columns", {}) | later.get("columns", {})
    for key in ("blank", "skip", "keep"):
        if key in both:
            both[key] = list(dict.fromkeys([*earlier.get(key, []), *later.get(key, [])]))
    return both


def settings_for(settings: Settings, path: str, sheet: str = "") -> TableSettings:
    found: TableSettings = {}
    for name, entry in settings.items():
        file, _, part = name.rpartition("#")
        if covers(name, path) or (file and plain(part) == plain(sheet) and covers(file, path)):
            found = merged(found, entry)
    return found


def column_named(table: str, columns: list[str], name: str) -> int:
    """Where the column is that a setting names."""
    names = columns if name in columns else list(map(plain, columns))
    if name in names or plain(name) in names:
        return names.index(name if name in names else plain(name))
    raise ToolError(
        f'{table} has no column "{name}", which is named under the goal\'s `tables` key. '
        f"Its columns: {listed(columns)}."
    )

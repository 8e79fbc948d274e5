"""What a person has said of how to read a table: the goal's `tables` key."""

from collections.abc import Mapping
from typing import Literal

from typing_extensions import TypedDict

from runner.globs import covers

ColumnType = Literal["text", "number", "date"]


class TableSettings(TypedDict, total=False):
    """How to read one table."""

    header: int
    encoding: str
    columns: dict[str, ColumnType]


Settings = Mapping[str, TableSettings]
"""By a file's path, a glob, or `book.xlsx#Sheet`."""


def merged(earlier: TableSettings, later: TableSettings) -> TableSettings:
    both = earlier | later
    if "columns" in both:
        both["columns"] = earlier.get("columns", {}) | later.get("columns", {})
    return both


def settings_for(settings: Settings, path: str, sheet: str = "") -> TableSettings:
    found: TableSettings = {}
    for name, entry in settings.items():
        if covers(name, path) or name == f"{path}#{sheet}":
            found = merged(found, entry)
    return found

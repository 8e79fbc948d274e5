"""Save a table under a name: as a new file, or as an edit of the table that is there."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runner.formats.tables.edits import Origins
from runner.formats.tables.names import WORKBOOKS
from runner.formats.tables.settings import Settings
from runner.formats.tables.sources import Source
from runner.formats.tables.writing import write_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def file_and_sheet(target: str) -> tuple[str, str]:
    """`book.xlsx#Summary` names a sheet. In any other name, a # is part of the file's name."""
    endings = "|".join(map(re.escape, WORKBOOKS))
    found = re.fullmatch(f"(?is)(.*?(?:{endings}))#([^/]*)", target)
    return (found[1], found[2]) if found else (target, "")


def save(
    database: DuckDBPyConnection,
    table: str,
    root: Path,
    target: str,
    settings: Settings,
    sources: Sequence[Source] = (),
    origins: Origins | None = None,
) -> None:
    """`table` is SQL for a table or view, and `sources` are what it was made from.

    Without `origins`, rows and columns are matched with those in the file by their values.
    """
    name, _ = file_and_sheet(target)
    (spill,) = database.execute("SELECT current_setting('temp_directory')").fetchall()[0]
    write_table(database, table, Path(spill).parent, root / name, name)

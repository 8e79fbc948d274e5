"""The rows that a query gave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runner.errors import ToolError
from runner.formats.tables.names import quoted, unique
from runner.formats.tables.notes import Note
from runner.formats.tables.profile import type_name
from runner.formats.tables.unions import Table
from runner.formats.tables.writing import stream

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

RESULT = '"the result"'


class NoColumn(ToolError):
    """No table of the query has this column. `has_near` if one is spelled like it."""

    def __init__(self, message: str, name: str, *, has_near: bool) -> None:
        super().__init__(message)
        self.name, self.has_near = name, has_near


class Rows:
    """Can be used until the `Tables` that gave it is closed."""

    def __init__(
        self,
        database: DuckDBPyConnection,
        tables: Sequence[Table],
        notes: list[Note],
        names: Sequence[str] = (),
    ) -> None:
        """The rows are in the table `RESULT`. `names` are for its columns, if not its own."""
        self.database, self.tables, self.notes = database, tables, notes
        self.sources: list[str] = []
        """The files that were read."""
        self.target: str | None = None
        """The output file that the query named."""
        described = database.execute(f"DESCRIBE {RESULT}").fetchall()
        names = names or [row[0] for row in described]
        self.columns = unique("count" if name == "count_star()" else name for name in names)
        self.types = [type_name(row[1]) for row in described]
        cells = []
        for at, (name, sql_type, *_) in enumerate(described):
            cell = quoted(name)
            if sql_type == "TIMESTAMP":  # A month, or a date plus some days, is still a date.
                timed = f"SELECT count(*) FROM {RESULT} WHERE {cell}::DATE <> {cell}"
                if not database.execute(timed).fetchall()[0][0]:
                    cell, self.types[at] = f"{cell}::DATE", "date"
            elif sql_type == "TIMESTAMP WITH TIME ZONE":  # now(), as the user's clock shows it
                cell += "::TIMESTAMP"
            cells.append(f"{cell} AS {quoted(self.columns[at])}")
        database.execute(f"CREATE VIEW shown AS SELECT {', '.join(cells)} FROM {RESULT}")
        self.count: int = database.execute(f"SELECT count(*) FROM {RESULT}").fetchall()[0][0]

    def head(self, n: int) -> list[tuple[Any, ...]]:
        return self.database.execute(f"FROM shown LIMIT {int(n)}").fetchall()

    def fetch(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """Runs our own SQL, in which these rows are `shown`."""
        return stream(self.database, sql)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self.fetch("FROM shown")

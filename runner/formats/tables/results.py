"""The rows that a query gave, and the running of a query until it fits the tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.errors import ToolError
from runner.formats.tables.database import cause
from runner.formats.tables.dialects import ON_TEXT, macro, on_text
from runner.formats.tables.names import listed, plain, quoted, spelled, unique
from runner.formats.tables.notes import Note, worded
from runner.formats.tables.profile import type_name
from runner.formats.tables.sql import Query
from runner.formats.tables.unions import Table
from runner.formats.tables.writing import stream, write_table
from runner.wording import one_line

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

RESULT = '"the result"'
_FILLERS = {"in", "on", "at", "of", "the", "is", "date", "name"}


class Rows:
    """Can be used until the `Tables` that gave it is closed."""

    def __init__(
        self,
        database: DuckDBPyConnection,
        scratch: Path,
        notes: list[Note],
        sources: list[str],
        target: str | None,
    ) -> None:
        self._database, self._scratch = database, scratch
        self.notes, self.sources, self.target = notes, sources, target
        described = database.execute(f"DESCRIBE {RESULT}").fetchall()
        self.columns = unique("count" if row[0] == "count_star()" else row[0] for row in described)
        self.types = [type_name(row[1]) for row in described]
        cells = []
        for at, ((name, sql_type, *_), column) in enumerate(
            zip(described, self.columns, strict=True)
        ):
            cell = quoted(name)
            if sql_type == "TIMESTAMP":  # A month, or a date plus some days, is still a date.
                timed = f"SELECT count(*) FROM {RESULT} WHERE {cell}::DATE <> {cell}"
                if not database.execute(timed).fetchall()[0][0]:
                    cell, self.types[at] = f"{cell}::DATE", "date"
            cells.append(f"{cell} AS {quoted(column)}")
        database.execute(f"CREATE VIEW shown AS SELECT {', '.join(cells)} FROM {RESULT}")
        self.count: int = database.execute(f"SELECT count(*) FROM {RESULT}").fetchall()[0][0]

    def head(self, n: int) -> list[tuple[Any, ...]]:
        return self._database.execute(f"FROM shown LIMIT {int(n)}").fetchall()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return stream(self._database, "FROM shown")

    def write(self, path: Path, name: str) -> None:
        """The suffix of `name` chooses the format."""
        import duckdb

        try:
            write_table(self._database, "shown", self._scratch, path, name)
        except duckdb.Error as error:
            raise ToolError(f"Cannot write {name}: {one_line(cause(error), 200)}") from None


def run(
    database: DuckDBPyConnection,
    query: Query,
    tables: list[Table],
    parameters: Mapping[str, str],
) -> list[Note]:
    """Fills the result table, mending the query where DuckDB's objection has one answer.

    Returns notes on the repairs that rest on a guess.
    """
    import duckdb

    if missing := query.parameters - set(parameters):
        raise ToolError(f"${min(missing)} has no value. Write the value in its place.")
    values = {name: parameters[name] for name in query.parameters}
    for statement in filter(None, map(macro, query.functions)):
        database.execute(statement)
    columns = {column for table in tables for column in table.columns}
    notes: list[Note] = []
    widened: set[str] = set()
    while True:
        statement = f"CREATE TABLE {RESULT} AS {query.text}"
        try:
            if len(database.extract_statements(statement)) != 1:
                raise ToolError("Give one SELECT at a time. Join steps with WITH.")
            database.execute(statement, values or None)
            return notes
        except duckdb.BinderException as error:
            message = cause(error)
            if name := _unknown_column(message):
                same = {column.lower() for column in columns if _loose(column) == _loose(name)}
                if len(same) == 1 and name.lower() not in same and _loose(name):
                    real = next(column for column in columns if column.lower() in same)
                    if query.rename(name, real):
                        continue
                if not same and query.quote_as_text(name):
                    notes.append(Note("name_as_text", values=[name]))
                    continue
                if not same and (near := _only_near(name, columns)) and query.rename(name, near):
                    notes.append(Note("near_column", values=[name, near]))
                    continue
            elif "STRUCT(" in message:  # DuckDB takes a table's name for its whole row.
                rows = (n for n in query.bare_tables if _only_near(n, columns))
                if (name := next(rows, None)) and (near := _only_near(name, columns)):
                    query.rename(name, near)
                    notes.append(Note("near_column", values=[name, near]))
                    continue
            call = re.search(r"argument types '\"?([^(\"]+)\"?\((?!VARCHAR)", message)
            if not call or call[1] not in ON_TEXT or call[1] in widened:
                raise
            widened.add(call[1])
            forms = re.findall(r"\n\t.*?\((.*?)(?:, /)?\) ->", message)
            database.execute(on_text(call[1], {form.count(",") + 1 for form in forms}))


def _only_near(name: str, columns: set[str]) -> str | None:
    """The one column whose name differs only by a word that says little, as `In stock` does."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W_]+|[%#]", text.lower())) - _FILLERS

    near = [column for column in columns if words(column) == words(name) != set()]
    return near[0] if len(near) == 1 and near[0].lower() != name.lower() else None


def _loose(name: str) -> str:
    return re.sub(r"[^\w%#]", "", plain(name))


def _unknown_column(message: str) -> str | None:
    found = re.search(
        r'(?:Referenced column|a column named|^Column) "(.*?)"(?: not| was not| does not|\n|$)',
        message,
    )
    return found[1] if found else None


def explained(error: Exception, query: Query, tables: list[Table]) -> str:
    """What went wrong and what to do about it, in few words."""
    import duckdb

    message = cause(error)
    if isinstance(error, duckdb.OutOfMemoryException):
        return "The query needs too much memory. Filter or group sooner, and check each join's ON."
    if name := _unknown_column(message):
        has = "; ".join(
            f"{table.name} has {listed([spelled(column) for column in table.columns], 30)}"
            for table in tables
        )
        columns = [column for table in tables for column in table.columns]
        if name.lower() in map(str.lower, columns):
            return f"{quoted(name)} is not a column at that place. Select it in the inner query."
        near = get_close_matches(name, columns, n=1, cutoff=0.7)
        advice = f" Did you mean {spelled(near[0])}?" if near else ""
        return (
            f"No column {quoted(name)} here. {has or 'The query names no table in FROM'}.{advice}"
        )
    first, _, rest = message.partition("\n")
    if call := re.search(r"argument types '(.*)'", first):
        first = f"There is no {call[1].replace('~~', 'LIKE').replace('_LITERAL', '')}."
        if re.match(r"\"?(regexp_)?replace\"?\((DEC|BIGINT|DOUBLE|DATE)", call[1]):
            first += " The column is already a number or a date: use it as it is."
        elif "VARCHAR" in call[1]:
            first += " Convert text with to_number(x) or to_date(x, 'DMY')."
    elif "must appear in the GROUP BY" in first:
        first = first.partition(" must appear")[0] + " must be in GROUP BY, or inside sum(), max()."
    elif rest.startswith(("Did you mean", "Candidate tables")):
        first += " " + rest.partition("\n")[0]
    doubts = [
        f" {worded(note)}."
        for table in tables
        for note in table.notes
        if note.column and plain(note.column) in query.names
    ]
    if isinstance(error, duckdb.ParserException):
        return f"SQL {one_line(first, 200)}. Put a name with spaces or signs in double quotes."
    return one_line(first, 250) + "".join(doubts[:2])

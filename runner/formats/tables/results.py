"""What a caller gets: the rows of a query, or a short account of a table's columns."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from runner.errors import ToolError
from runner.formats.tables.catalog import Table
from runner.formats.tables.names import literal, quoted, spelled, unique
from runner.formats.tables.notes import Note
from runner.formats.tables.spelling import as_text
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


FEW = 12
_KEPT_VALUES = 20_000


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    examples: list[str]
    """The commonest values, or all of them where there are few."""
    distinct: int
    nulls: int
    minimum: str | None
    maximum: str | None
    values: list[str] = field(default_factory=list, repr=False)
    """Its texts or whole numbers, the commonest first. Of very many, only some."""
    is_unique: bool = False


@dataclass(frozen=True)
class TableInfo:
    name: str
    rows: int
    columns: list[Column]
    notes: list[Note] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    sampled: bool = False
    """The file is huge, so what is said of the columns holds for its first rows only."""


def type_name(sql_type: str) -> str:
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?", sql_type):
        return "integer"
    if re.fullmatch(r"DECIMAL\(\d+, ?\d+\)|DOUBLE|FLOAT", sql_type):
        return "decimal"
    if sql_type == "INTERVAL":
        return "duration"
    if sql_type.startswith("TIMESTAMP") and not sql_type.endswith("]"):
        return "timestamp"
    return (
        "text" if sql_type in ("VARCHAR", '"NULL"') else sql_type.replace("VARCHAR", "text").lower()
    )


def flat_fields(
    database: DuckDBPyConnection, types: Mapping[str, str]
) -> dict[str, tuple[list[str], str]]:
    """The values in nested objects, by names like `customer_name`, each with its path and type."""

    def leaves(path: list[str], kind: Any) -> Iterator[tuple[list[str], str]]:
        if kind.id != "struct":
            yield path, str(kind)
        for key, inner in kind.children if kind.id == "struct" else ():
            yield from leaves([*path, key], inner)

    nested = {name: kind for name, kind in types.items() if re.fullmatch(r"(?s)STRUCT.*\)", kind)}
    found = [leaf for name, kind in nested.items() for leaf in leaves([name], database.type(kind))]
    names = ["_".join(re.findall(r"\w+", " ".join(path))) for path, _ in found]
    return dict(zip(unique([*types, *names])[len(types) :], found, strict=True))


def field_sql(path: Sequence[str]) -> str:
    return quoted(path[0]) + "".join(f"[{literal(key)}]" for key in path[1:])


def profile_columns(database: DuckDBPyConnection, table: str) -> tuple[list[Column], list[Note]]:
    """The columns, and notes on values that a grouping would keep apart by mistake."""
    columns, notes = [], []
    types = {row[0]: row[1] for row in database.execute(f"DESCRIBE {table}").fetchall()}
    fields = flat_fields(database, types)
    nested = {path[0] for path, _ in fields.values()}
    plain = {name: ([name], kind) for name, kind in types.items() if name not in nested}
    for name, (path, sql_type) in (plain | fields).items():
        counts = f"(SELECT t.{field_sql(path)} AS v, count(*) AS n FROM {table} t GROUP BY 1)"
        kind = type_name(sql_type)
        kept = _KEPT_VALUES if kind in ("text", "integer") else 0
        distinct, nulls, least, most, repeats, common = database.execute(
            f"SELECT count(v), coalesce(sum(n) FILTER (v IS NULL), 0), min(v), max(v), max(n), "
            f"arg_min(v, (-n, v), {kept or FEW}) FILTER (v IS NOT NULL) FROM {counts}"
        ).fetchall()[0]
        examples = [as_text(value) for value in (common or [])[: FEW if distinct <= FEW else 3]]
        low, high = (None if value is None else as_text(value) for value in (least, most))
        values, is_unique = list(map(str, (common or [])[:kept])), repeats == 1 and not nulls
        columns.append(
            Column(name, kind, examples, distinct, int(nulls), low, high, values, is_unique)
        )
        if sql_type == "VARCHAR":
            folded = "lower(trim(nfc_normalize(replace(v, chr(160), ' '))))"
            twins = database.execute(
                f"SELECT min(v), max(v) FROM {counts} GROUP BY {folded} "
                "HAVING count(v) > 1 ORDER BY sum(n) DESC, 1 LIMIT 1"
            ).fetchall()
            for one, other in twins:
                same = spelled(name)
                if one.strip(" ").lower() != other.strip(" ").lower():
                    same = f"nfc_normalize(replace({same}, chr(160), ' '))"
                notes.append(Note("twins", column=name, values=[one, other, same]))
    return columns, notes

"""A short account of a table: its columns, their types and their typical values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.formats.tables.names import quoted, spelled
from runner.formats.tables.notes import Note
from runner.formats.tables.spelling import as_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FEW = 12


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


def profile_columns(database: DuckDBPyConnection, table: str) -> tuple[list[Column], list[Note]]:
    """The columns, and notes on values that a grouping would keep apart by mistake."""
    columns, notes = [], []
    for name, sql_type, *_ in database.execute(f"DESCRIBE {table}").fetchall():
        counts = f"(SELECT t.{quoted(name)} AS v, count(*) AS n FROM {table} t GROUP BY 1)"
        kind = type_name(sql_type)
        distinct, nulls, least, most, common = database.execute(
            f"SELECT count(v), coalesce(sum(n) FILTER (v IS NULL), 0), min(v), max(v), "
            f"arg_min(v, (-n, v), {FEW}) FILTER (v IS NOT NULL) FROM {counts}"
        ).fetchall()[0]
        examples = [as_text(value) for value in (common or [])[: FEW if distinct <= FEW else 3]]
        ends = [None if value is None else as_text(value) for value in (least, most)]
        columns.append(Column(name, kind, examples, distinct, int(nulls), ends[0], ends[1]))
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

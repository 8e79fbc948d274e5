"""Write a table afresh in the format that its name asks for, with no live formula in it."""

from __future__ import annotations

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.charset import BinaryData, detect_file
from runner.errors import ToolError
from runner.formats.tables.layout import NO_DELIMITER, find_delimiter
from runner.formats.tables.names import literal, quoted, suffix
from runner.formats.tables.spelling import (
    DELIMITERS,
    as_text,
    bom_for_new,
    inert,
    inert_sql,
    is_formula,
    json_text,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from runner.formats.tables.sources import Source


def stream(database: DuckDBPyConnection, sql: str) -> Iterator[tuple[Any, ...]]:
    with database.cursor() as cursor:
        cursor.execute(sql)
        while rows := cursor.fetchmany(2048):
            yield from rows


def write_new(database: DuckDBPyConnection, table: str, path: Path, name: str) -> None:
    """`path` is touched only once the whole result has been written out."""
    (spill,) = database.execute("SELECT current_setting('temp_directory')").fetchall()[0]
    ending, draft = suffix(name), Path(spill).with_name(f"{os.urandom(8).hex()}.out")
    described = database.execute(f"DESCRIBE {table}").fetchall()
    if ending == ".parquet":
        database.execute(f"COPY {table} TO {literal(str(draft))} (FORMAT parquet)")
    elif ending in DELIMITERS:
        cells = ", ".join(
            f"{_text_sql(quoted(column), kind)} AS {quoted(inert(column))}"
            for column, kind, *_ in described
        )
        options = f"FORMAT csv, HEADER, DELIMITER '{DELIMITERS[ending]}'"
        database.execute(f"COPY (SELECT {cells} FROM {table}) TO {literal(str(draft))} ({options})")
    else:
        columns = [row[0] for row in described]
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_lines(ending, columns, stream(database, f"FROM {table}")))
    with draft.open("rb") as written, path.open("wb") as file:
        is_ascii = all(block.isascii() for block in iter(lambda: written.read(1 << 20), b""))
        file.write(bom_for_new(name, is_ascii))
        written.seek(0)
        shutil.copyfileobj(written, file)
    draft.unlink()


def _text_sql(column: str, kind: str) -> str:
    if kind in ("DOUBLE", "FLOAT"):
        return f"printf('%.{15 if kind == 'DOUBLE' else 7}g', {column})"
    if kind == "INTERVAL":  # As `as_text` has it. Months are no number of hours.
        seconds = f"abs(epoch({column}))"
        return f"""CASE WHEN datepart('year', {column}) <> 0 OR datepart('month', {column}) <> 0
            THEN {column}::VARCHAR
            ELSE printf('%s%d:%02d', if(epoch({column}) < 0, '-', ''),
                        floor({seconds} / 3600)::BIGINT, floor({seconds} / 60)::BIGINT % 60)
              || if({seconds} % 60 = 0, '',
                    rtrim(rtrim(printf(':%09.6f', {seconds} % 60), '0'), '.'))
            END"""
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return f"to_json({column})"
    if kind.startswith(("VARCHAR", "ENUM", "JSON", "BLOB", "UNION", "VARIANT")):
        return inert_sql(f"({column}::VARCHAR)")
    return column


def _lines(ending: str, columns: list[str], rows: Iterator[tuple[Any, ...]]) -> Iterator[str]:
    objects = (json_text(dict(zip(columns, row, strict=True))) for row in rows)
    if ending == ".json":
        yield "["
        yield from (f"{',' if at else ''}\n  {text}" for at, text in enumerate(objects))
        yield "\n]\n"
    elif ending in (".jsonl", ".ndjson"):
        yield from (f"{text}\n" for text in objects)
    elif ending == ".md" and len(columns) > 1:
        for row in (columns, ["---"] * len(columns), *rows):
            cells = (" ".join(as_text(value).replace("|", r"\|").split()) for value in row)
            yield f"| {' | '.join(cells)} |\n"
    else:
        yield from ("\t".join(map(as_text, row)) + "\n" for row in rows)


def stamps_in(sources: Sequence[Source]) -> list[str]:
    """For each column of times, SQL for its values, their spellings and the rest of their rows."""
    if not any(reading.is_lossy for source in sources for reading in source.readings):
        return []
    return [
        f"SELECT {source.cell(at)} AS moment, {source.cell(at, as_text=True)} AS spelled, "
        f"{', '.join(f'{source.cell(n)} AS v{n}' for n in range(len(source.columns)))} "
        f"FROM {source.scan}"
        for source in sources
        for at, reading in enumerate(source.readings)
        if reading.type == "TIMESTAMP"
    ]


def with_offsets(database: DuckDBPyConnection, table: str, stamps: Sequence[str]) -> str:
    """A table in which the times that were only copied have their offsets from UTC again."""
    described = database.execute(f"DESCRIBE {table}").fetchall()
    times = [quoted(column) for column, kind, *_ in described if kind.startswith("TIMESTAMP")]
    if not stamps or not times:
        return table
    pairs = " UNION ALL ".join(f"SELECT moment, spelled FROM ({one})" for one in stamps)
    database.execute(
        f"""CREATE OR REPLACE TABLE spellings AS
        SELECT moment, min(spelled) AS spelled, min(spelled) <> max(spelled) AS is_shared
        FROM ({pairs}) WHERE moment IS NOT NULL GROUP BY moment;
        CREATE OR REPLACE TABLE copied AS FROM {table}"""
    )
    for column in times:
        is_copy = f"""SELECT count(c.{column}) = count(s.moment)
                AND bool_or(regexp_matches(s.spelled, ':[0-9]{{2}}.*(Z|UTC|GMT|[+-][0-9:]+) *$'))
            FROM copied c LEFT JOIN spellings s ON c.{column} = s.moment"""
        if not database.execute(is_copy).fetchall()[0][0]:
            continue
        database.execute("CREATE OR REPLACE TABLE chosen (place BIGINT, spelled VARCHAR)")
        if chosen := _told_apart(database, column, stamps):
            places, spellings = map(list, zip(*chosen, strict=True))
            database.execute("INSERT INTO chosen SELECT unnest(?), unnest(?)", [places, spellings])
        database.execute(
            f"""CREATE OR REPLACE TABLE copied AS
            SELECT c.* REPLACE (coalesce(chosen.spelled, s.spelled) AS {column})
            FROM copied c LEFT JOIN spellings s ON c.{column} = s.moment
            LEFT JOIN chosen ON chosen.place = c.rowid ORDER BY c.rowid"""
        )
    return "copied"


def _told_apart(
    database: DuckDBPyConnection, column: str, stamps: Sequence[str]
) -> list[tuple[int, str]]:
    """One time of day may come with two offsets. The rest of its row then shows which it has."""
    shared = "IN (SELECT moment FROM spellings WHERE is_shared)"
    wanted = f"SELECT rowid, {column}, * FROM copied WHERE {column} {shared} ORDER BY rowid"
    rows = database.execute(wanted).fetchall()
    known = defaultdict(list)
    for one in stamps if rows else ():
        for moment, spelled, *cells in stream(database, f"FROM ({one}) WHERE moment {shared}"):
            known[moment].append((spelled, set(map(as_text, cells))))
    alike = defaultdict(list)
    for place, moment, *cells in rows:
        scores = [len(theirs & set(map(as_text, cells))) for _, theirs in known[moment]]
        best = [one[0] for one, n in zip(known[moment], scores, strict=True) if n == max(scores)]
        alike[tuple(best)].append(place)
    chosen: list[tuple[int, str]] = []
    for spellings, places in alike.items():
        if len(set(spellings)) > 1 and len(spellings) != len(places):
            first, second = sorted(set(spellings))[:2]
            raise ToolError(
                f"A time in {column} may be {first} or {second}. "
                "Keep a column beside it that tells their rows apart."
            )
        chosen += zip(places, cycle(spellings))
    return chosen


def defuse_formulas(path: Path | str) -> int:
    """Puts an apostrophe before each live formula in a CSV or TSV file, and returns how many."""
    path, count = Path(path), 0
    with path.open("rb") as file:
        try:
            detected = detect_file(file)
        except BinaryData:
            return 0
        encoding, bom = detected.name, detected.bom
        file.seek(len(bom))
        errors = "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        data = file.read()
    text = ""
    with suppress(UnicodeError):
        text = data.decode(encoding, errors)
    usual = DELIMITERS[suffix(path.name)]
    found = find_delimiter(text[: 1 << 18].splitlines(keepends=True), (), usual)
    mark = re.escape(usual if found == NO_DELIMITER else found)

    def defused(cell: re.Match[str]) -> str:
        nonlocal count
        is_quoted = cell[1] is not None
        if not is_formula(cell[1] + cell[2] if is_quoted else cell[0]):
            return cell[0]
        count += 1
        return f"\"'{cell[0][1:]}" if is_quoted else f"'{cell[0]}"

    text = re.sub(rf'"((?:[^"]++|"")*+)"([^{mark}\r\n]*)|[^{mark}\r\n]+', defused, text)
    if count:
        path.write_bytes(bom + text.encode(encoding, errors))
    return count

"""Write a result in the format that its name asks for, with no live formula in it."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.charset import BinaryData, detect_file
from runner.errors import ToolError
from runner.formats.tables.database import cause, connect
from runner.formats.tables.formulas import inert, inert_sql, is_formula
from runner.formats.tables.layout import NO_DELIMITER, find_delimiter
from runner.formats.tables.names import literal, quoted, suffix, unique

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from pandas import DataFrame

_NOT_WRITTEN = (".xls", ".xlsm", ".ods", ".pdf", ".docx", ".pptx", ".html", ".xml", ".zip", ".gz")


def as_text(value: Any) -> str:
    """A value as a cell of a text file shows it."""
    if isinstance(value, float):  # Beyond 15 digits there is only binary noise.
        return f"{value:.15g}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bool | list | dict):
        return _json(value)
    return "" if value is None else str(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(k))}: {_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, float | Decimal):
        return as_text(value) if math.isfinite(value) else "null"
    return json.dumps(value, ensure_ascii=False, default=str)


def stream(database: DuckDBPyConnection, sql: str) -> Iterator[tuple[Any, ...]]:
    with database.cursor() as cursor:
        cursor.execute(sql)
        while rows := cursor.fetchmany(2048):
            yield from rows


def write_table(
    database: DuckDBPyConnection, table: str, scratch: Path, path: Path, name: str
) -> None:
    """`path` is touched only once the whole result has been written out in `scratch`."""
    ending, draft = suffix(name), scratch / f"{os.urandom(8).hex()}.out"
    described = database.execute(f"DESCRIBE {table}").fetchall()
    columns, rows = [row[0] for row in described], stream(database, f"FROM {table}")
    if ending in _NOT_WRITTEN:
        raise ToolError(f"Cannot write {ending}. Save as .csv, .xlsx, .json, .jsonl or .txt.")
    if ending == ".parquet":
        database.execute(f"COPY {table} TO {literal(str(draft))} (FORMAT parquet)")
    elif ending in (".csv", ".tsv"):
        cells = ", ".join(
            f"{_text_sql(quoted(column), kind)} AS {quoted(inert(column))}"
            for column, kind, *_ in described
        )
        delimiter = "," if ending == ".csv" else "\t"
        options = f"FORMAT csv, HEADER, DELIMITER '{delimiter}'"
        database.execute(f"COPY (SELECT {cells} FROM {table}) TO {literal(str(draft))} ({options})")
    elif ending == ".xlsx":
        if database.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0] >= 1 << 20:
            raise ToolError("A sheet holds at most 1,048,575 rows. Save as .csv instead.")
        _write_workbook(draft, columns, rows)
    else:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(_lines(ending, columns, rows))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(draft, path)
    except OSError as error:
        raise ToolError(f"Cannot write {name}: {error.strerror}.") from None
    finally:
        draft.unlink()


def _text_sql(column: str, kind: str) -> str:
    if kind in ("DOUBLE", "FLOAT"):
        return f"printf('%.{15 if kind == 'DOUBLE' else 7}g', {column})"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return f"to_json({column})"
    if kind.startswith(("VARCHAR", "ENUM", "JSON", "BLOB", "UNION", "VARIANT")):
        return inert_sql(f"({column}::VARCHAR)")
    return column


def _lines(ending: str, columns: list[str], rows: Iterator[tuple[Any, ...]]) -> Iterator[str]:
    objects = (_json(dict(zip(columns, row, strict=True))) for row in rows)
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


def _write_workbook(path: Path, columns: list[str], rows: Iterator[tuple[Any, ...]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    for number, column in enumerate(columns, 1):  # A date in a narrow column shows as ####.
        sheet.column_dimensions[get_column_letter(number)].width = min(max(len(column) + 2, 19), 50)

    def cell(value: Any) -> Any:
        if isinstance(value, date | time):
            return value.replace(tzinfo=None) if isinstance(value, datetime | time) else value
        if value is None or (isinstance(value, int | float | Decimal) and abs(float(value)) < 1e15):
            return value
        text = as_text(value)
        if len(text) > 32_767:
            raise ToolError(
                "A value is over the 32,767 characters of a cell. Save as .csv instead."
            )
        unwritable = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
        made = WriteOnlyCell(sheet, re.sub(unwritable, lambda m: f"_x{ord(m[0]):04X}_", text))
        made.data_type = "s"  # Left alone, text that starts with = would be stored as a formula.
        return made

    try:
        sheet.append([cell(column) for column in columns])
        for row in rows:
            sheet.append([cell(value) for value in row])
    finally:
        book.save(path)


def write_frame(frame: DataFrame, path: Path | str) -> None:
    """An index that has a name, as after `groupby`, is written as a column."""
    import duckdb
    import pandas as pd

    frame = pd.DataFrame(frame)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    labels = (" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns)
    frame = frame.set_axis(unique(labels), axis="columns")
    if frame.columns.empty:
        raise ToolError(f"There is nothing to write to {Path(path).name}: it has no columns.")
    for column in frame.columns:
        values = frame[column]
        if isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.CategoricalDtype):
            frame[column] = values.astype(object).map(str, na_action="ignore")
        elif values.dtype.kind == "M" and (values.dropna() == values.dropna().dt.normalize()).all():
            frame[column] = values.dt.date.astype(object).where(values.notna(), None)
    with tempfile.TemporaryDirectory() as folder, connect(Path(folder)) as database:
        try:
            database.register("frame", frame)
            database.execute("CREATE TABLE result AS FROM frame")
            write_table(database, "result", Path(folder), Path(path), Path(path).name)
        except duckdb.Error as error:
            raise ToolError(f"Cannot write {Path(path).name}: {cause(error)}") from None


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
    usual = "\t" if suffix(path.name) == ".tsv" else ","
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

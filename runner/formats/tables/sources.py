"""Make a file ready for SQL: something that DuckDB can scan as text, and a reading of each column.

Most files are tidied into a private copy. A large delimited file whose sample needs no tidying is
scanned where it lies. Either way the types come from a sample, and `settle` looks at all the rows
only when a query meets a value that the sample did not foresee.
"""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import ToolError
from runner.files.globs import is_glob
from runner.formats.tables.body import Layout
from runner.formats.tables.database import cause, connect
from runner.formats.tables.dates import in_utc
from runner.formats.tables.layout import NO_DELIMITER, SAMPLE_ROWS
from runner.formats.tables.names import WORKBOOKS, literal, spelled, suffix, unique, unpacked
from runner.formats.tables.notes import Note
from runner.formats.tables.numbers import BY_DELIMITER
from runner.formats.tables.readings import (
    BY_SETTING,
    MISFIT,
    SPACES,
    Cells,
    Habits,
    Reading,
    first_of,
    trimmed,
)
from runner.formats.tables.records import MAX_CELL, JsonText, Record, count_lines, glance, lines_of
from runner.formats.tables.settings import ColumnType, TableSettings, column_named
from runner.formats.tables.spelling import restored_sql
from runner.formats.tables.text import TextRows, read_text_rows
from runner.formats.tables.type_inference import kind_of, reading_of, shown_by

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LARGE = 2 << 20
_TOTALS = ("Total", "Subtotal")
_TOP_ROWS, _PROBES, _PROBE_BYTES = 2000, 16, 1 << 14


class Source:
    """One file, or one sheet of a workbook."""

    def __init__(
        self,
        path: Path,
        name: str,
        sheet: str,
        scratch: Path,
        memory_mb: int,
        glimpse: bool = False,
        rows: TextRows | None = None,
        settings: TableSettings | None = None,
    ) -> None:
        """A `glimpse` of a huge file is enough to describe it, but not to query it.

        `rows` are for a table that is no file's, such as a folder's listing.
        """
        self.path, self.name, self.sheet = path, name, sheet
        self.label = f"{name}#{sheet}" if sheet else name
        self.settings = settings or {}
        self._scratch, self._memory_mb = scratch, memory_mb
        self.columns: list[str] = []
        self.readings: list[Reading] = []
        self.notes: list[Note] = []
        self.sheets: list[str] = []
        self.scan = ""
        """SQL for a relation with the columns c0, c1, and so on."""
        self.in_place = self.is_partial = False
        self.is_settled = True
        self.habits = Habits()
        self._given = Habits()
        self._seen: list[dict[str, None]] = []
        self._native: set[int] = set()
        self._fixed: dict[int, Reading] = {}
        self._stated: dict[int, ColumnType] = {}
        self._delimiter, self._lines_above = "", 0
        self._count: Callable[[], int] | None = None
        if rows is not None:
            self._copy(table=rows)
        elif suffix(name) == ".parquet":
            self._parquet()
        elif not (path.stat().st_size > LARGE and self._scan_in_place()):
            self._copy(glimpse)

    def cell(self, at: int, as_text: bool = False) -> str:
        reading, cell = self.readings[at], self._text(at)
        if reading.empty and not as_text:  # With no type, it suits any function and any union.
            return f"CASE WHEN {reading.sql(cell)} IS NOT NULL THEN NULL END"
        if not as_text and reading.convert:
            return reading.sql(cell)
        if self.in_place and self._delimiter:
            return restored_sql(cell)
        return f"{cell}::VARCHAR" if as_text else cell

    def _text(self, at: int) -> str:
        if not (blank := self.settings.get("blank")) or not self._seen:
            return f"c{at}"
        marks = ", ".join(map(literal, blank))
        return f"(CASE WHEN {trimmed(f'c{at}')} NOT IN ({marks}) THEN c{at} END)"

    def count(self, database: DuckDBPyConnection, roughly: bool) -> int:
        """`roughly` settles for the number of lines, where the rows would need tidying first."""
        import duckdb

        if not self.is_partial:
            try:
                return int(database.execute(f"SELECT count(*) FROM {self.scan}").fetchall()[0][0])
            except duckdb.Error:
                if not roughly or not self._delimiter:
                    raise
        if self._count:
            return self._count()
        return max(count_lines(self.path) - self._lines_above, SAMPLE_ROWS)

    def adopt(self, habits: Habits) -> None:
        """Takes what like files have shown, for the columns that this one leaves in doubt."""
        self._given = habits
        if any(reading.undecided for reading in self.readings):
            self._read_columns()

    def settle(self) -> None:
        """Looks at every row, and changes the reading of a column where a value does not fit."""
        import duckdb

        if self.is_settled:
            return
        try:
            is_regular = self._look_at_all_rows()
        except duckdb.Error:
            if not self.in_place:
                raise
            is_regular = False
        if not is_regular:
            self._copy()
            self._look_at_all_rows()
        self.is_settled = True

    def _look_at_all_rows(self) -> bool:
        """False where words among the figures may be a total or a header, which need tidying."""
        with connect(self._scratch, [self.path], self._memory_mb) as database:
            database.execute(f"SELECT count(COLUMNS(*)) FROM {self.scan}")
            for at in range(len(self.columns)):
                for attempt in range(6):
                    reading = self.readings[at]
                    if reading.convert or reading.empty:
                        odd, most = reading.misfit_sql(self._text(at)), 5000
                    elif reading.undecided and not attempt:
                        odd, most = f"c{at} IS NOT NULL", 200_000
                    else:
                        break
                    wanted = f"SELECT DISTINCT c{at} FROM {self.scan} WHERE {odd} LIMIT {most}"
                    values = sorted(value for (value,) in database.execute(wanted).fetchall())
                    if not values:
                        break
                    if self.in_place and not reading.empty and "text" in map(kind_of, values):
                        return False
                    self._seen[at].update(dict.fromkeys(values))
                    self._read_columns()
                    if not reading.undecided and (self.readings[at] == reading or attempt == 5):
                        cells = Cells(self.columns[at], values, self.habits, self._stated.get(at))
                        self._fixed[at] = self.readings[at] = cells.unreadable("misfit", values)
        return True

    def _read_columns(self) -> None:
        blank = self.settings.get("blank", [])

        def read(at: int, habits: Habits) -> Reading:
            seen = [cell for cell in self._seen[at] if cell.strip(SPACES) not in blank]
            stated = self._stated.get(at)
            reading = self._fixed.get(at) or reading_of(self.columns[at], seen, habits, stated)
            reading = in_utc(reading) if self.settings.get("times") == "utc" else reading
            # A stored number says nothing of how the text in other columns was typed.
            if at in self._native and reading.mark:
                typed = (cell for cell in seen if not isinstance(cell, JsonText))
                return replace(reading, is_proven=reading_of("", typed, Habits()).is_proven)
            return reading

        mark: str = self.settings.get("decimal", "")
        order: str = self.settings.get("dates", "")
        said = Habits(mark, mark and BY_SETTING, order, order and BY_SETTING)
        self.readings = [read(at, said) for at in range(len(self.columns))]
        self.habits = shown_by(zip(map(spelled, self.columns), self.readings, strict=True))
        by_commas = Habits(".", BY_DELIMITER) if self._delimiter == "," else Habits()
        habits = first_of(said, self.habits, by_commas, self._given)
        if habits.mark == ",":
            habits = first_of(habits, Habits(order="dmy", order_from="the decimal commas"))
        self.readings = [
            read(at, habits) if reading.undecided else reading
            for at, reading in enumerate(self.readings)
        ]

    def _start(self, table: TextRows, sample: Sequence[Record]) -> None:
        if not table.columns:
            raise ToolError(f"{self.name} is empty: it has no header and no rows.")
        self.columns, self.sheets = unique(table.columns), table.sheets
        stated = self.settings.get("columns", {}).items()
        self._stated = {column_named(self.label, self.columns, n): kind for n, kind in stated}
        self.label, self._count = table.label or self.label, table.count
        self.notes = [replace(note, table=self.label) for note in table.notes]
        self._fixed |= {at: Reading() for at, c in enumerate(table.columns) if c in table.verbatim}
        self._delimiter = table.layout.delimiter if table.layout else ""
        if self._delimiter == NO_DELIMITER:
            has_commas = any("," in record.cells[0] for record in sample)
            if suffix(unpacked(self.name)) == ".csv" and not has_commas:
                self._delimiter = ","
        cells = zip(*(record.cells for record in sample), strict=True)
        self._seen = [dict.fromkeys(column) for column in cells] or [{} for _ in self.columns]
        self._native = set()
        for at, seen in enumerate(self._seen if not self._delimiter else ()):
            if stored := [cell for cell in seen if isinstance(cell, JsonText) and cell]:
                self._native.add(at)
            if any(cell[0] not in "[{" and "." in cell for cell in stored):
                seen[JsonText("0.5")] = None  # A stored 1.234 is not in doubt, which this proves.

    def _text_rows(self, glimpse: bool) -> TextRows:
        return read_text_rows(
            self.path, self.name, self.sheet, unwrap=True, glimpse=glimpse, settings=self.settings
        )

    def _copy(self, glimpse: bool = False, table: TextRows | None = None) -> None:
        copy = self._scratch / f"{os.urandom(8).hex()}.csv"
        # A workbook or a JSON document is in memory by now, and has no lines to count.
        glimpse = glimpse and suffix(self.name) not in (*WORKBOOKS, ".json")
        if table is None:
            table = self._text_rows(glimpse)
        sample: list[Record] = []
        count = 0
        with copy.open("w", encoding="utf-8", errors="replace", newline="") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            for record in islice(table, SAMPLE_ROWS if glimpse else None):
                if record.problem and not table.layout:
                    raise ToolError(f"{self.name}:{record.line}: {record.problem}")
                count += 1
                if count <= SAMPLE_ROWS:
                    sample.append(record)
                writer.writerow(record.cells)
        self._start(table, sample)
        self.in_place, self.is_partial = False, glimpse and count == SAMPLE_ROWS
        self._lines_above = sample[0].line - 1 if sample else 0
        self.is_settled = count <= SAMPLE_ROWS
        options = f"new_line = '\\n', max_line_size = {min(copy.stat().st_size + 99, MAX_CELL)}"
        self.scan = _read_csv(copy, len(self.columns), ",", options)
        if not table.layout:
            self._nest()
        self._read_columns()

    def _nest(self) -> None:
        """JSON's lists and objects become DuckDB's, so that `customer.name` and `unnest` work."""
        for at in self._native:
            if all(isinstance(c, JsonText) and c[:1] in "[{" for c in self._seen[at] if c):
                with connect(self._scratch, [], self._memory_mb) as database:
                    shape = f"SELECT json_group_structure(try_cast(c{at} AS JSON)) FROM {self.scan}"
                    structure = database.execute(shape).fetchall()[0][0]
                    structure = re.sub(r'"(UBIGINT|HUGEINT)"(?!:)', '"BIGINT"', structure)
                    structure = re.sub(r'"(NULL|JSON)"(?!:)', '"VARCHAR"', structure)
                    if isinstance(json.loads(structure), str):
                        continue
                    kind = f"typeof(from_json('null', {literal(structure)}))"
                    sql_type = database.execute(f"SELECT {kind}").fetchall()[0][0]
                self._fixed[at] = Reading(sql_type, f"from_json(§, {literal(structure)})")

    def _scan_in_place(self) -> bool:
        if is_glob(str(self.path)) or suffix(self.name) not in (".csv", ".tsv", ".txt"):
            return False
        table = self._text_rows(glimpse=True)
        layout = table.layout
        if not layout or layout.is_whole or table.padded or table.escape:
            return False
        if not table.encoding or table.encoding.name != "utf-8" or layout.width != len(layout.used):
            return False
        top = list(islice(layout.rows(), _TOP_ROWS))
        probes = self._probes(layout)
        if table.strays or not layout.is_untouched or not layout.ends_plainly(probes[-1]):
            return False
        if not all(layout.is_ordinary(record.cells) for record in layout.sample[:_TOP_ROWS]):
            return False
        spread = [r for r in chain(*probes) if layout.is_ordinary(r.cells)]
        if any('="' in "".join(record.cells) for record in chain(layout.sample, spread)):
            return False
        self._start(table, [*layout.sample[: len(top)], *spread])
        self.in_place, self.is_settled = True, False
        above = islice(lines_of(self.path, table.encoding, []), layout.first_line - 1)
        # DuckDB skips records, and one record may take several lines.
        skip = f"skip = {len(list(csv.reader(above, delimiter=layout.delimiter)))}"
        self._lines_above = layout.first_line - 1
        self.scan = _read_csv(self.path, layout.width, layout.delimiter, skip)
        self._read_columns()
        check = f"CASE WHEN {self._irregular(table.columns)} THEN error('{MISFIT}') ELSE true END"
        self.scan = f"(SELECT * FROM {self.scan} WHERE {check})"
        return True

    def _irregular(self, header: list[str]) -> str:
        """Cheap SQL that is true of a row which needs tidying, wherever in the file it is."""
        is_number = [reading.type.startswith(("BIG", "DEC", "DOU")) for reading in self.readings]
        # A blank row, a subtotal or a second header shows in a column that is otherwise filled.
        full = [at for at, seen in enumerate(self._seen) if "" not in seen]
        at = min(full, key=lambda at: (is_number[at], -at), default=0)
        signs = [f"c{n} IS NULL" for n in sorted({at, full[0]})] if full else []
        signs = signs or ["coalesce(*COLUMNS(*)) IS NULL"]
        labels = [header[at], *(label for label in _TOTALS if label not in self._seen[at])]
        signs.append(f"c{at} IN ({', '.join(map(literal, labels))})")
        # DuckDB drops an empty cell too many, so an unquoted 1,200 shows only in the next column.
        if self._delimiter == "," and "" in self._seen[-1]:
            for at in range(1, len(header)):
                follows_number = is_number[at - 1] and not is_number[at]
                if follows_number and not any(map(str.isdecimal, self._seen[at])):
                    signs.append(f"try_cast(c{at} AS DOUBLE) >= 0")
        return " OR ".join(signs)

    def _probes(self, layout: Layout) -> list[list[Record]]:
        """Rows from all through the file. The last group is its very end."""
        size, groups = self.path.stat().st_size, []
        spans_lines = any("\n" in "".join(record.cells) for record in layout.sample)
        with self.path.open("rb") as file:
            for step in range(_PROBES if spans_lines else 1, _PROBES + 1):
                file.seek(max(0, size * step // _PROBES - _PROBE_BYTES))
                text = file.read(_PROBE_BYTES).decode(errors="replace")
                lines = io.StringIO(text, newline="").readlines()[1:]
                if step < _PROBES:
                    del lines[-1:]
                groups.append(list(glance(lines, layout.delimiter)))
        return groups

    def _parquet(self) -> None:
        import duckdb

        if is_glob(str(self.path)):  # DuckDB would take the name for a pattern.
            copy = self._scratch / f"{os.urandom(8).hex()}.parquet"
            copy.write_bytes(self.path.read_bytes())
            self.path = copy
        scan = f"read_parquet({literal(str(self.path))}, hive_partitioning = false)"
        try:
            with connect(self._scratch, [self.path], self._memory_mb) as database:
                described = database.execute(f"DESCRIBE FROM {scan}").fetchall()
        except duckdb.Error as error:
            why = cause(error).replace(str(self.path), self.name)
            raise ToolError(f"{self.name} cannot be read as Parquet: {why}") from None
        self.columns = unique(row[0] for row in described)
        self.readings = [Reading(row[1]) for row in described]
        self.scan = f"{scan} t({', '.join(f'c{at}' for at in range(len(described)))})"
        self.in_place = True


def _read_csv(path: Path, width: int, delimiter: str, options: str) -> str:
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    return (
        f"read_csv({literal(str(path))}, columns = {{{columns}}}, delim = {literal(delimiter)}, "
        "auto_detect = false, header = false, quote = '\"', escape = '\"', strict_mode = true, "
        f"hive_partitioning = false, compression = 'none', {options})"
    )

"""A batch's sheet of rows, the match of its columns to a goal, and the key of each row."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from runner.batch.records import PENDING, Outcome, dump, parse
from runner.batch.shipping import Shipper, digest, require_no_secrets
from runner.errors import SetupError, ToolError
from runner.formats.tables import JsonText, Record, Tables, plain
from runner.formats.tables.notes import Note, cause
from runner.formats.tables.settings import Settings, settings_for
from runner.goal.model import Goal, GoalTemplate

MAX_BYTES = 50 * 1024**2
PAGE = 250
_NONE: Settings = {}
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -500;
    CREATE TABLE rows (number INTEGER PRIMARY KEY, line, cells, problem, key UNIQUE, outcome);
    CREATE INDEX awaited ON rows (number) WHERE outcome IS NULL;
    CREATE TABLE copies (content PRIMARY KEY, count);
"""


class SheetRow(NamedTuple):
    number: int
    """From 1."""
    line: int
    cells: list[str]
    problem: str
    key: str
    outcome: Outcome


class RowSheet:
    """Kept in a temporary SQLite file, so that memory does not grow with the number of rows."""

    def __init__(self, path: Path, columns: list[str], file: str = "") -> None:
        """`file` is a copy that `share` has made."""
        self.path, self.columns, self._file = path, columns, file
        self.notes: list[Note] = []
        """What the reader had to skip or choose."""
        self._db = sqlite3.connect(file, check_same_thread=False, isolation_level=None)
        self._lock = threading.Lock()
        if not file:
            self._db.executescript(_SCHEMA)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowSheet, (self.path, self.columns, self._file)

    def share(self, file: Path) -> None:
        """Copy the rows to a file. A sheet that is then sent to another process reads that."""
        file.unlink(missing_ok=True)
        with self._lock, closing(sqlite3.connect(file)) as copy:
            self._db.backup(copy)
        self._file = str(file)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def extend(self, records: Iterable[Record]) -> None:
        insert = "INSERT INTO rows (line, cells, problem) VALUES (?, ?, ?)"
        for line, cells, problem in records:
            marked = [[cell] if isinstance(cell, JsonText) else cell for cell in cells]
            self._run(insert, line, json.dumps(marked), problem)

    def __len__(self) -> int:
        return int(self._run("SELECT count(*) FROM rows")[0][0])

    @property
    def rows(self) -> Iterator[SheetRow]:
        last = 0
        while page := self._select("number > ?", last):
            yield from page
            last = page[-1].number

    def find(self, key: str) -> SheetRow | None:
        return next(iter(self._select("key = ?", key)), None)

    def set_key(self, row: SheetRow, content: str) -> None:
        """`content` stands for all that the row's run depends on. Equal rows run once each."""
        self._run("INSERT OR IGNORE INTO copies VALUES (?, 0)", content)
        self._run("UPDATE copies SET count = count + 1 WHERE content = ?", content)
        key = "SELECT content || '-' || count FROM copies WHERE content = ?"
        self._run(f"UPDATE rows SET key = ({key}) WHERE number = ?", content, row.number)

    def set_outcome(self, number: int, outcome: Outcome) -> None:
        self._run("UPDATE rows SET outcome = ? WHERE number = ?", json.dumps(dump(outcome)), number)

    def awaited(self, after: int = 0) -> dict[str, int]:
        """The keys and numbers of the next rows that have not ended, a page at most."""
        wanted = "outcome IS NULL AND number > ?"
        query = f"SELECT key, number FROM rows WHERE {wanted} ORDER BY number LIMIT {PAGE}"
        return dict(self._run(query, after))

    def _select(self, condition: str, value: object) -> list[SheetRow]:
        columns = "number, line, cells, problem, key, outcome"
        query = f"SELECT {columns} FROM rows WHERE {condition} ORDER BY number LIMIT {PAGE}"
        return [
            SheetRow(
                number,
                line,
                [JsonText(*cell) if isinstance(cell, list) else cell for cell in json.loads(cells)],
                problem,
                key,
                parse(Outcome, json.loads(outcome)) if outcome else PENDING,
            )
            for number, line, cells, problem, key, outcome in self._run(query, value)
        ]

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise SetupError(
                f"Cannot keep the rows in a temporary file: {error}. Free some space in TMPDIR."
            ) from None


def read_sheet(path: Path, names: Collection[str] = (), settings: Settings = _NONE) -> RowSheet:
    """`names` are the columns that are hoped for. They tell the header from a title above it.

    `book.xlsx#May` names one sheet of a workbook. `settings` go by the file's name alone.
    """
    file = path if path.exists() else Path(str(path).rpartition("#")[0] or path)
    try:
        with NamedTemporaryFile() as copy:
            source = file
            if not file.is_file():  # A pipe can be read only once.
                with file.open("rb") as pipe:
                    copy.write(pipe.read(MAX_BYTES + 1))
                copy.flush()
                source = Path(copy.name)
            if source.stat().st_size > MAX_BYTES:
                raise SetupError(f"{path}: it is over {MAX_BYTES >> 20} MB. Split it into several.")
            said = {str(file): settings_for(settings, file.name, str(path)[len(str(file)) + 1 :])}
            with Tables(Path(), [], instead={str(file): source}, settings=said) as tables:
                table = tables.text_rows(str(path), names)
                sheet = RowSheet(path, table.columns)
                sheet.extend(table.rows)
    except OSError as error:
        raise SetupError(f"{path}: cannot read the rows: {error.strerror}. Check --rows.") from None
    except ToolError as error:
        raise SetupError(str(error)) from None
    if not len(sheet):
        raise SetupError(f"{path}: it has no rows. Write a header, and a line for each row.")
    used = set(map(plain, names))
    for note in table.notes:  # A row with too many cells fails by itself.
        matters = note.column is None or plain(note.column) in used
        if note.stance == "question" and note.kind != "ragged" and matters:
            raise SetupError(_question(note, path.name))
    sheet.notes = table.notes
    return sheet


def _question(note: Note, name: str) -> str:
    answers = (
        f"\n  {json.dumps({name: choice.settings}, ensure_ascii=False)[1:-1]}  # {choice.example}"
        for choice in note.choices
    )
    return f"{cause(note)}. Put one of these under the goal's `tables` key:{''.join(answers)}"


class Binding:
    """Raises `SetupError` if a parameter that has no default has no column either."""

    def __init__(
        self, template: GoalTemplate, sheet: RowSheet, constants: Mapping[str, str]
    ) -> None:
        template.preview(constants)
        self.template, self.sheet, self.constants = template, sheet, constants
        found = {name: self._columns_for(name) for name in template.parameters}
        self._columns = {name: at for name, at in found.items() if at and name not in constants}
        self._overridden = [name for name in constants if found[name]]
        for name in template.required:
            if name not in self._columns and name not in constants:
                raise self._missing(name)

    def goal_for(self, row: SheetRow) -> Goal:
        """Raises `SetupError` for a row that cannot be run."""
        if row.problem:
            raise SetupError(row.problem)
        params = dict(self.constants)
        for name, columns in self._columns.items():
            if value := next((row.cells[at] for at in columns if row.cells[at].strip()), None):
                params[name] = str(value)
            elif self.template.parameters[name] is None:
                raise SetupError(
                    f'"{name}" is empty. Fill it in, or give it a default under "params".'
                )
        return self.template.resolve(params)

    def remarks(self) -> Iterator[str]:
        yield from (f"{cause(note)}." for note in self.sheet.notes if note.stance == "fact")
        for name in self._overridden:
            yield f'--set gives "{name}" to every row, so its column is not used.'
        for name, default in self.template.parameters.items():
            if name not in self._columns and name not in self.constants:
                yield f'No column is called "{name}", so every row takes its default, "{default}".'
        if not self._columns:
            yield "No column is a parameter of the goal, so every row does the same work."

    def _columns_for(self, name: str) -> list[int]:
        """Several only if no row fills two, as when JSON rows spell one key in two ways."""
        sheet, others = self.sheet, self.template.parameters.keys() - {name}
        found = [
            at
            for at, column in enumerate(sheet.columns)
            if plain(column) == plain(name) and column not in others
        ]
        if len(found) > 1 and any(
            len({r.cells[at] for at in found} - {""}) > 1 for r in sheet.rows
        ):
            listed = " and ".join(f'{at + 1} ("{sheet.columns[at]}")' for at in found)
            raise SetupError(f'{sheet.path}: columns {listed} both give "{name}". Rename one.')
        return found

    def _missing(self, name: str) -> SetupError:
        columns = {plain(column): column for column in self.sheet.columns}
        near = get_close_matches(plain(name), columns, n=1)
        listed = ", ".join(f'"{column[:40]}"' for column in self.sheet.columns[:20])
        return SetupError(
            f'{self.sheet.path}: no column gives the parameter "{name}". The columns are {listed}. '
            + (f'Rename "{columns[near[0]]}"' if near else "Add one with that name in the header")
            + f", or pass --set {name}=VALUE."
        )


class Manifest:
    """A goal and a sheet, checked and named before anything runs."""

    def __init__(
        self,
        template: GoalTemplate,
        rows: Path,
        constants: Mapping[str, str],
        *,
        exclude: Iterable[Path],
        travels: bool,
    ) -> None:
        """`travels` says whether other machines are to work on it."""
        settings = template.preview(constants).tables
        self.sheet = sheet = read_sheet(rows, template.parameters, settings)
        self.binding = Binding(template, sheet, constants)
        self.shipper = Shipper(exclude)
        self.travels = travels
        self.work = digest([template.data, str(rows.resolve()), constants])
        """Stands for the batch. Its rows may be edited: each has a key of its own."""
        self.models_differ = False
        first = None
        for row in sheet.rows:
            try:
                goal = self.binding.goal_for(row)
                shipment = self.shipper.ship(goal)
                if travels:
                    shipment.require_small()
            except SetupError as error:
                sheet.set_outcome(row.number, Outcome("invalid", f"{rows}:{row.line}: {error}"))
                continue
            first = first or goal
            self.models_differ |= goal.model != first.model
            sheet.set_key(row, digest(shipment.record))
        if first is None:
            raise SetupError(f"No row can be run. {next(sheet.rows).outcome.reason}")
        self.sample = first
        if travels:
            require_no_secrets(first)

"""The tables and views of a SQLite file. Nothing is written to it, or beside it."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from runner.errors import ToolError
from runner.files.inputs import journals_of
from runner.formats.tables.names import quoted
from runner.formats.tables.records import NULL, JsonText, Record

_TITLES = r"""
    SELECT name FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY type, rowid
"""
_CHECK_EVERY, _MOST_CHECKS = 1_000_000, 2000


def read_only_uri(path: Path, scratch: Path) -> str:
    """A file whose latest changes lie in a journal is read from a copy in `scratch`.

    Even to read it, SQLite would make files beside it, and move those changes into it.
    """
    if not (journals := journals_of(path)):
        return f"{path.absolute().as_uri()}?mode=ro&immutable=1"
    copy = Path(shutil.copyfile(path, scratch / "copy"))
    for journal in journals:
        shutil.copyfile(journal, f"{copy}-{journal.name.rpartition('-')[2]}")
    with closing(sqlite3.Connection(copy)) as database:  # A write that was cut off is undone.
        database.execute("PRAGMA schema_version")
    return f"{copy.as_uri()}?mode=ro"


@contextmanager
def _opened(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    path.stat()  # SQLite would not say why it cannot open it.
    try:
        with ExitStack() as stack:
            uri = read_only_uri(path, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            database = sqlite3.Connection(uri, uri=True, check_same_thread=False)
            stack.callback(database.close)
            # A view is a program, and may never end.
            checks = iter(range(_MOST_CHECKS, 0, -1))
            database.set_progress_handler(lambda: not next(checks, 0), _CHECK_EVERY)
            yield database
    except sqlite3.Error as error:
        raise ToolError(
            f"{name} cannot be read as SQLite: {error}. If it is damaged, encrypted or of "
            "another kind, export its tables as CSV."
        ) from None


def table_titles(path: Path, name: str) -> list[str]:
    with _opened(path, name) as database:
        titles = [title for (title,) in database.execute(_TITLES)]
        # A full-text index keeps its parts in tables of its own. An old SQLite lists nothing here.
        parts = {row[1] for row in database.execute("PRAGMA table_list") if row[2] == "shadow"}
    if not titles:
        raise ToolError(f"{name} has no tables.")
    return [title for title in titles if title not in parts]


def foreign_keys(path: Path, name: str, title: str) -> dict[str, tuple[str, str]]:
    """For each column that is declared to hold another table's keys, that table and column."""
    declared = """
        SELECT "from", "table", coalesce("to", (
            SELECT name FROM pragma_table_info(link."table") WHERE pk = link.seq + 1
        )) FROM pragma_foreign_key_list(?) AS link
    """
    with _opened(path, name) as database:
        links = database.execute(declared, [title]).fetchall()
    return {column: (f"{name}#{table}", key) for column, table, key in links if key}


def count_rows(path: Path, name: str, title: str) -> int:
    with _opened(path, f"{name}#{title}") as database:
        return int(database.execute(f"SELECT count(*) FROM {quoted(title)}").fetchone()[0])


def table_records(path: Path, name: str, title: str, strays: list[int]) -> Iterator[Record]:
    """The header, then the rows. `strays` gets each row that has a text which is not UTF-8.

    A column may hold values of any type, whatever it declares, so each cell is spelt by its own.
    """

    def decoded(data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            strays.append(line + 1)
            return data.decode(errors="replace")

    line = 0
    with _opened(path, f"{name}#{title}") as database:
        database.text_factory = decoded
        rows = database.execute(f"SELECT * FROM {quoted(title)}")
        yield Record(0, [column[0] for column in rows.description])
        for line, row in enumerate(rows, 1):
            yield Record(line, list(map(_spelt, row)))


def _spelt(value: str | bytes | float | None) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, str):
        return value
    return NULL if value is None else JsonText(repr(value))

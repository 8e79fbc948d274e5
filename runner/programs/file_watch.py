"""Follow what a script does to files, and finish the tables that it wrote by its own means."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from runner.errors import ToolError
from runner.files.inputs import journals_of

if TYPE_CHECKING:
    from runner.formats.tables.notes import Note
    from runner.formats.tables.settings import Settings

SHEETS, _BOOKS = (".csv", ".tsv"), (".xlsx", ".xlsm", ".xls", ".ods")


class FileWatch:
    """Notes which files a script opens, makes folders for it, and stops a move that loses a file.

    This is a convenience, not a guard: the sandbox is the guard.
    """

    def __init__(self, root: Path, settings: "Settings") -> None:
        self._root, self._settings = root, settings
        self.read: set[str] = set()
        self._written: set[str] = set()
        self._appended: set[str] = set()
        self._originals: dict[str, Path | None] = {}
        """Each file that the script's own code wrote, and a copy of the table that it was."""
        self._plain_copy: str | None = None
        self._is_trusted = False

    @contextmanager
    def trusted(self) -> Iterator[None]:
        """For our own writers, whose files need no finishing."""
        was_trusted, self._is_trusted = self._is_trusted, True
        try:
            yield
        finally:
            self._is_trusted = was_trusted

    def notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and (path := self._inside(args[0])):
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self._make_room(path)
                self._written.add(path)
                if args[2] & (os.O_APPEND | os.O_RDWR):
                    self._appended.add(path)
                if path != self._plain_copy:
                    self._keep_original(path)
                self._plain_copy = None
            elif not self._is_trusted:
                self.read.add(path)
        elif event == "shutil.copyfile" and (path := self._inside(args[1])):
            if self._inside(args[0]) not in self._originals and not self._is_trusted:
                self._plain_copy = path
                self._originals.pop(path, None)
        elif event == "os.rename":
            source, target = self._inside(args[0]), self._inside(args[1])
            if not (source and target) or source == target or not os.path.lexists(args[0]):
                return
            if source in self._written:  # A draft may take the place of its original.
                self._written.add(target)
            elif Path(args[1]).is_file():
                # Not an OSError, on which shutil.move would copy over the file instead.
                raise ToolError(f"Moving {source} would overwrite {target}. Names must differ.")
            if source in self._originals and not self._is_trusted:
                self._keep_original(target)
                self._originals[target] = self._originals[target] or self._originals[source]
            self._make_room(target)

    def guard_databases(self) -> None:
        """A database with a journal is in use. Merely to close it would change both files."""
        import sqlite3

        from runner.formats.tables.sqlite import read_only_uri

        def connect(database: Any, *args: Any, **options: Any) -> Any:
            path = os.fsdecode(database)
            if options.get("uri"):
                path = unquote(urlsplit(path).path)
            if (name := self._inside(path or ".")) and Path(name).is_file():
                self.read.add(name)
                if journals_of(Path(name)):
                    with self.trusted():
                        database = read_only_uri(Path(name), Path(tempfile.mkdtemp()))
                    options["uri"] = True
            return plain_connect(database, *args, **options)

        plain_connect = sqlite3.connect
        vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = connect

    def finish(self) -> "list[Note]":
        """Workbooks are recalculated and made whole, and CSV files made fit for a spreadsheet."""
        notes: list[Note] = []
        with self.trusted():
            for name, original in sorted(self._originals.items()):
                path = self._root / name
                if path.suffix.lower() in SHEETS and path.is_file():
                    if original and name in self.read | self._appended:
                        from runner.formats.tables.saving import keep_form

                        keep_form(path, name, original, self._settings)
                    notes += _finish_sheet(path, name, original)
                elif path.suffix.lower() in _BOOKS and path.is_file():
                    self._finish_workbook(path, name, original)
        return notes

    def _finish_workbook(self, path: Path, name: str, original: Path | None) -> None:
        from runner.formats.tables.saving import guard_figures
        from runner.formats.tables.workbooks.restoring import restore

        changed = restore(path, name, original)
        if original:
            for sheet in changed:
                guard_figures(path, name, sheet, original, self._settings)

    def _keep_original(self, name: str) -> None:
        if self._is_trusted or name in self._originals:
            return
        path, self._originals[name] = self._root / name, None
        if path.suffix.lower() in SHEETS + _BOOKS and path.is_file():
            with self.trusted():
                self._originals[name] = Path(
                    shutil.copyfile(path, Path(tempfile.mkdtemp(), path.name))
                )

    def _inside(self, path: Any) -> str | None:
        if not isinstance(path, str | os.PathLike):
            return None
        name = os.path.relpath(path, self._root)
        return None if name.partition(os.sep)[0] == ".." else name

    def _make_room(self, path: str) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)


def _finish_sheet(path: Path, name: str, original: Path | None) -> "list[Note]":
    """A sheet keeps the BOM that it had, and the formulas, if it had some."""
    from runner.formats.tables.notes import Note
    from runner.formats.tables.spelling import bom_for_new
    from runner.formats.tables.writing import defuse_formulas

    data = path.read_bytes()
    bom = bom_for_new(name, data.isascii())
    if original:
        with original.open("rb") as file:
            start = file.read(3)
        bom = start if start == codecs.BOM_UTF8 else b""
    if bom and not data.startswith(bom):
        with suppress(UnicodeDecodeError):  # The script chose another encoding.
            path.write_bytes(bom + data.decode().encode())
    count = 0 if original and defuse_formulas(original) else defuse_formulas(path)
    return [Note("formulas_defused", table=name, values=[str(count)])] if count else []

"""Which files a table's name stands for, and the one table that they make."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from runner.errors import ToolError, did_you_mean
from runner.files.globs import is_glob, matching
from runner.formats.tables.names import (
    DATABASES,
    JSON,
    WORKBOOKS,
    has_rows,
    is_table,
    listed,
    literal,
    plain,
    quoted,
    short_names,
    suffix,
)
from runner.formats.tables.notes import Note
from runner.formats.tables.sources import Source
from runner.formats.tables.sqlite import table_titles
from runner.formats.tables.type_inference import shown_by
from runner.formats.tables.workbooks import sheet_titles

_BOOKS = WORKBOOKS + DATABASES


class Catalog:
    def __init__(
        self,
        root: Path,
        files: Sequence[str],
        instead: Mapping[str, Path],
        hidden: Callable[[str], list[str]] | None,
    ) -> None:
        self._root, self._instead, self._hidden = root, instead, hidden
        self.files = dict.fromkeys([*files, *instead])
        self.output: str | None = None
        """The file that is being saved, which no glob takes in."""

    def real(self, path: str) -> Path:
        place = Path(self._instead.get(path) or self._root / path)
        # A large database may be a link in the sandbox, while its journal lies beside the link.
        return place.absolute() if suffix(path) in DATABASES else place.resolve()

    def in_folder(self, name: str) -> list[str]:
        """The files of the folder that a name stands for, unless it stands for tables."""
        wanted = plain(name.removeprefix("./").rstrip("/*"))
        if name in self.files or wanted in map(plain, self._short_files):
            return []
        inside = [
            path
            for path in self.files
            if any(plain(path[:at]) == wanted for at, mark in enumerate(path) if mark == "/")
        ]
        if not inside and wanted in ("files", "."):
            return list(self.files)
        return inside if 2 * sum(map(has_rows, inside)) < len(inside) else []

    def unhide(self, name: str) -> None:
        """Takes in what a name stands for, though listings hide it."""
        path = next((path for path, short in self.short.items() if short == name.lower()), name)
        if self._hidden and path not in self.files:
            folders = (str(above) for file in self.in_folder(name) for above in Path(file).parents)
            path = next((folder for folder in folders if plain(folder) == plain(name)), path)
            self.files |= dict.fromkeys(self._hidden(path))

    def aliased(self, name: str, aliases: Mapping[str, str], parameters: Mapping[str, str]) -> str:
        if name.startswith("$") and name[1:] in parameters:
            return parameters[name[1:]]
        for given, short in short_names(aliases).items():
            for old in (given, short):
                if name.removeprefix("./").lower() == old.lower():
                    return aliases[given]
                has_sheet = name.startswith((f"{old}#", f"{old}.")) and not is_table(name)
                if has_sheet and suffix(given) in _BOOKS + JSON:
                    return f"{aliases[given]}#{name[len(old) + 1 :]}"
        return name

    def known(self, name: str) -> tuple[list[str], str, bool]:
        if found := self.find(name):
            return found
        raise self.no_table(name)

    def find(self, name: str) -> tuple[list[str], str, bool] | None:
        """The files that a name stands for, the sheet, and whether the name is a glob."""
        name = name.removeprefix(f"{self._root}/").removeprefix("./")
        if found := self._files_named(name):
            return found[0], "", found[1]
        for at, mark in sorted(enumerate(name), key=lambda cut: not is_table(name[: cut[0]])):
            found = self._files_named(name[:at]) if mark in "#.!:" and not is_table(name) else None
            if found and (mark == "#" or suffix(found[0][0]) in _BOOKS + JSON):
                return found[0], name[at + 1 :], found[1]
        books = [path for path in self.files if suffix(path) in _BOOKS]
        if len(books) <= 5 and not is_table(name):  # a sheet by its own name, or as book_sheet
            sheets = [
                ([book], sheet, False)
                for book in books
                for sheet in self._sheets_of(book)
                if plain(name) in (plain(sheet), plain(self.short.get(book, "") + sheet))
            ]
            return sheets[0] if len(sheets) == 1 else None
        return None

    def _sheets_of(self, book: str) -> list[str]:
        try:
            titles = table_titles if suffix(book) in DATABASES else sheet_titles
            return titles(self.real(book), book)
        except (ToolError, OSError):
            return []

    def _files_named(self, name: str) -> tuple[list[str], bool] | None:
        if name in self.files:
            return [name], False
        wanted = unicodedata.normalize("NFKC", name).replace("\\", "/").lower()
        readable = [path for path in self.files if has_rows(path)]
        for same in (
            [p for p in self.files if unicodedata.normalize("NFKC", p).lower() == wanted],
            [path for path, short in self.short.items() if short == wanted],
            [p for p in readable if plain(wanted) in (plain(PurePosixPath(p).stem), plain(p))],
            [p for p in readable if PurePosixPath(p).name.lower() == wanted],
        ):
            if len(same) == 1:
                name = same[0]
                if name in self.files:
                    return same, False
                break
        if not is_glob(name):
            name = f"{name.rstrip('/')}/*"  # A folder stands for the tables in it.
        among = self.files if suffix(name) == ".txt" else readable
        if suffix(name) not in DATABASES:  # A database among a folder's sheets is not one of them.
            among = [path for path in among if suffix(path) not in DATABASES]
        found = matching(name, among) or matching(name.replace("/*/", "/**/"), among)
        # Office leaves ~$book.xlsx beside an open workbook, and macOS leaves ._book.xlsx.
        found = [path for path in found if not PurePosixPath(path).name.startswith(("~$", "._"))]
        inputs = [path for path in found if Path(path) != Path(self.output or "")]
        return (inputs or found, True) if found else None

    @cached_property
    def short(self) -> dict[str, str]:
        """Files get their names first; then each folder's tables of one type, as a glob."""
        files = short_names(filter(has_rows, self.files))
        globs = {str(path.parent / f"*{path.suffix}") for path in map(PurePosixPath, files)}
        return {g: n for g, n in short_names(globs).items() if n not in files.values()} | files

    @cached_property
    def _short_files(self) -> list[str]:
        return [short for path, short in self.short.items() if path in self.files]

    def no_table(self, name: str) -> ToolError:
        paths = [path for path in self.files if has_rows(path)]
        paths = paths or sorted({path.split("/")[0] for path in self.files if "/" in path})
        if not paths:
            return ToolError(f"No table {quoted(name)}: there are no table files here.")
        hint = did_you_mean(name, paths) if len(paths) > 8 else ""
        return ToolError(
            f"No table {quoted(name)}.{hint} Tables: {listed([*map(quoted, paths)], 8)}."
        )


class Table:
    """One source, or like files joined by column name."""

    def __init__(self, name: str, sources: list[Source], is_union: bool) -> None:
        self.name, self.sources, self.is_union = name, sources, is_union
        self._join()

    def settle(self) -> None:
        for source in self.sources:
            source.settle()
        self._join()

    def _join(self) -> None:
        if self.is_union:
            habits = shown_by((source.name, source.habits) for source in self.sources)
            for source in self.sources:
                source.adopt(habits)
        self._places: dict[str, dict[int, int]] = {}  # a column, and where each source has it
        spellings: dict[str, str] = {}
        for number, source in enumerate(self.sources):
            for at, column in enumerate(source.columns):
                name = spellings.setdefault(plain(column), column)
                if number in self._places.get(name, ()):
                    name = column
                self._places.setdefault(name, {})[number] = at
        self.columns = list(self._places)
        self.notes = [note for source in self.sources for note in source.notes]
        self._as_text: set[str] = set()
        for column, places in self._places.items():
            self.notes += self._join_column(column, places)

    def _join_column(self, column: str, places: dict[int, int]) -> list[Note]:
        found = [(self.sources[n], self.sources[n].readings[at]) for n, at in places.items()]
        families = {_family(r.type): s.label for s, r in found if not r.empty}
        if len(families) > 1:
            self._as_text.add(column)
            found = [(source, r) for source, r in found if r.type == "VARCHAR"]
        notes = [
            replace(note, table=source.label, column=column)
            for source, reading in found
            for note in reading.notes
        ]
        # Each file needs its own answer, but one of each fact is enough.
        facts = {note.kind: note for note in reversed(notes) if note.stance == "fact"}
        notes = [note for note in notes if note.stance != "fact" or facts[note.kind] is note]
        if len(families) > 1 and "VARCHAR" not in families:
            names = list(families.values())
            notes.append(Note("type_differs", "doubt", self.name, column, values=names))
        if lacking := [s.name for n, s in enumerate(self.sources) if n not in places]:
            note = Note("column_missing", table=self.name, column=column, values=lacking[:1])
            notes.append(replace(note, more=len(lacking) - 1))
        return notes

    @property
    def types(self) -> dict[str, str]:
        """Each column's type in the first file that has values for it, or else nothing."""
        types = {}
        for column, places in self._places.items():
            readings = (self.sources[number].readings[at] for number, at in places.items())
            types[column] = next((reading.type for reading in readings if not reading.empty), "")
        return types

    def places(self, column: str) -> list[tuple[Source, int]]:
        """The sources that have a column, and where."""
        return [(self.sources[number], at) for number, at in self._places.get(column, {}).items()]

    @property
    def adds_filename(self) -> bool:
        return self.is_union and {"filename", "file_stem"}.isdisjoint(map(str.lower, self.columns))

    def sql(self, filename: bool = False, as_text: bool = False) -> str:
        selects = []
        for number, source in enumerate(self.sources):
            cells = []
            for column, places in self._places.items():
                cell = "NULL"
                if number in places:
                    cell = source.cell(places[number], as_text or column in self._as_text)
                cells.append(f"{cell} AS {quoted(column)}")
            if filename and self.adds_filename:
                cells.append(f"{literal(source.name)} AS filename")
                cells.append(f"{literal(PurePosixPath(source.name).stem)} AS file_stem")
            selects.append(f"SELECT {', '.join(cells)} FROM {source.scan}")
        return " UNION ALL ".join(selects)


def _family(sql_type: str) -> str:
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(.*\)|DOUBLE|FLOAT", sql_type):
        return "number"
    if sql_type.startswith("STRUCT"):
        return "STRUCT"
    return "DATE" if sql_type.startswith("TIMESTAMP") else sql_type

"""Which files a table's name stands for."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from runner.errors import ToolError, did_you_mean
from runner.files.globs import is_glob, matching
from runner.formats.tables.names import (
    JSON,
    WORKBOOKS,
    has_rows,
    is_table,
    listed,
    plain,
    quoted,
    short_names,
    suffix,
)
from runner.formats.tables.workbooks import sheet_titles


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
        return Path(self._instead.get(path) or self._root / path).resolve()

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
                if has_sheet and suffix(given) in WORKBOOKS + JSON:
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
            if found and (mark == "#" or suffix(found[0][0]) in WORKBOOKS + JSON):
                return found[0], name[at + 1 :], found[1]
        books = [path for path in self.files if suffix(path) in WORKBOOKS]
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
            return sheet_titles(self.real(book), book)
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

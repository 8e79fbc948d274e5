"""What one solution left. Each file is read once, as a vote compares every work with the others."""

import csv
import io
import json
import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from runner.checks.agreement.columns import ResultColumn, ResultGrid
from runner.checks.agreement.printed import json_rows, printed_rows
from runner.checks.agreement.prose import Prose, phrase
from runner.checks.files import digest_of
from runner.errors import ToolError
from runner.files.tree import FileChanges
from runner.formats.tables import Tables, is_table
from runner.formats.tables.layout import find_delimiter
from runner.formats.tables.names import JSON, WORKBOOKS, suffix
from runner.formats.textfile import TextFile
from runner.sandbox.workspace import Workspace

_LARGE = 1 << 20
"""From this size, a delimited file is taken line by line, with no search for titles and totals."""
_MOST_INPUTS, _INPUT_BYTES = 200, 8 << 20


@dataclass
class Work:
    files: Workspace
    changes: FileChanges
    """From the starting files, which the works that are compared have in common."""
    answer: str
    _digests: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _texts: dict[str, str | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _tables: dict[str, dict[str, ResultGrid]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def arrived(self) -> dict[str, str]:
        """Each new path, and the path that it was moved from, if any."""
        moves = {new: old for old, new in self.changes.moved}
        return dict.fromkeys(self.changes.created, "") | moves

    @cached_property
    def gone(self) -> set[str]:
        return {*self.changes.deleted, *(old for old, _ in self.changes.moved)}

    @cached_property
    def answer_rows(self) -> list[ResultGrid]:
        return printed_rows(self.answer)

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = digest_of(self.files, path)
            if suffix(path) == ".zip" and (members := self._members(path)):
                self._digests[path] = repr(members)
        return self._digests[path]

    def _members(self, path: str) -> list[tuple[str, int]]:
        """An archive holds the same whenever it was made."""
        with suppress(ToolError, zipfile.BadZipFile), self.files.open(path) as file:
            members = zipfile.ZipFile(file).infolist()
            return sorted((one.filename, one.CRC) for one in members if not one.is_dir())
        return []

    def text(self, path: str) -> str | None:
        """None for what is neither text nor a document."""
        if path not in self._texts:
            self._texts[path] = None
            with suppress(ToolError):
                self._texts[path] = "".join(TextFile(self.files, path).blocks())
        return self._texts[path]

    def tables(self, path: str) -> dict[str, ResultGrid]:
        """A workbook's sheets, a JSON file's lists, or the one table. Empty if it has none."""
        if path not in self._tables:
            self._tables[path] = {}
            with suppress(ToolError, ValueError, RecursionError, csv.Error):
                self._tables[path] = self._read(path) if is_table(path) else {}
        return self._tables[path]

    def _read(self, path: str) -> dict[str, ResultGrid]:
        if suffix(path) in JSON:
            text = self.text(path) or ""
            lines = ",".join(filter(str.strip, text.split("\n")))
            whole = text if suffix(path) == ".json" else f"[{lines}]"
            return json_rows(json.loads(whole, parse_float=str))
        entry = self.files.stat(path)
        if suffix(path) in (".csv", ".tsv") and entry and entry.size > _LARGE:
            return {"": _every_line(self.text(path) or "", path)}
        found = {}
        with Tables(self.files.root, [path], settings=self.files.tables) as tables:
            for title in tables.text_rows(path).sheets or [""]:
                table = tables.text_rows(f"{path}#{title}" if title else path)
                grid = ResultGrid.of(table.columns, [record.cells for record in table])
                grid.beside = [
                    " | ".join(line.cells)
                    for line in (table.layout.outside if table.layout else ())
                ]
                if any(note.kind in ("other_table", "which_table") for note in table.notes):
                    grid = self._whole_sheet(path, title)
                if grid.columns or not title:
                    found[title] = grid
        return found

    def _whole_sheet(self, path: str, title: str) -> ResultGrid:
        """Where several tables lie below each other, every line is a row."""
        if not title:
            return _every_line(self.text(path) or "", path)
        from runner.formats.tables.workbooks import read_sheet

        records = read_sheet(self.files.root / path, path, title).records
        return ResultGrid.of([], [record.cells for record in records])

    def formulas(self, path: str) -> int:
        if suffix(path) not in WORKBOOKS:
            return 0
        with (
            suppress(ToolError, zipfile.BadZipFile),
            self.files.open(path) as file,
            zipfile.ZipFile(file) as book,
        ):
            sheets = (name for name in book.namelist() if name.startswith("xl/worksheets/"))
            return sum(len(re.findall(rb"<(?:\w+:)?f[ >/]", book.read(name))) for name in sheets)
        return 0

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        """The starting files that it left alone."""
        changed, found = {*self.arrived, *self.changes.modified}, defaultdict(list)
        for entry in self.files.entries(recursive=True):
            if entry.kind == "file" and entry.path not in changed:
                found[entry.size].append(entry.path)
        return found

    @cached_property
    def _inputs(self) -> list[str]:
        """As many of them as are quick to read."""
        files = sorted((size, path) for size, paths in self._by_size.items() for path in paths)
        totals = accumulate(size for size, _ in files[:_MOST_INPUTS])
        return [path for (_, path), n in zip(files, totals, strict=False) if n <= _INPUT_BYTES]

    def is_copy(self, path: str) -> bool:
        """Whether a new file has the very content of an input."""
        entry = self.files.stat(path)
        twins = self._by_size.get(entry.size, ()) if entry and entry.size else ()
        return any(self.digest(twin) == self.digest(path) for twin in twins)

    def input_columns(self) -> list[ResultColumn]:
        grids = (grid for path in self._inputs for grid in self.tables(path).values())
        return [column for grid in grids for column in grid.columns]

    @cached_property
    def known(self) -> set[str]:
        """The texts in the inputs' cells."""
        cells = {v for c in self.input_columns() for v in c.distinct if isinstance(v, str)}
        return {phrase(cell) for cell in cells if 1 < len(cell) < 80 and not cell[0].isdigit()}

    @cached_property
    def input_text(self) -> str:
        """The inputs that are no tables, and the names of all."""
        texts = (self.text(path) or "" for path in self._inputs if not self.tables(path))
        return "\n".join([*self._inputs, *texts])

    @cached_property
    def given(self) -> set[str]:
        """The capitalised words of the inputs, unless they have them in small letters too."""
        words = set(re.findall(r"\w+", self.input_text))
        words.update(word.title() for cell in self.known for word in cell.split())
        return {word for word in words if word[0].isupper() and word.lower() not in words}

    def may_hold(self, text: str) -> bool:
        """Whether the inputs have these words. They may, if any is unread or there are none."""
        if not 0 < len(self._inputs) == sum(map(len, self._by_size.values())):
            return True
        columns = self.input_columns()
        cells = (cell for column in columns for cell in (column.name, *set(column.cells)))
        everything = "\n".join([self.input_text, *cells]).casefold()
        return bool(re.search(rf"(?<![a-z]){re.escape(text.casefold())}(?![a-z])", everything))

    def prose(self, text: str) -> Prose:
        return Prose(text, self.known, self.given)


def _every_line(text: str, path: str) -> ResultGrid:
    top = text[: 1 << 14].splitlines(keepends=True)[:50]
    mark = find_delimiter(top, (), "\t" if suffix(path) == ".tsv" else ",")
    lines = text.strip("\n").split("\n")
    if '"' not in text and len(widths := {line.count(mark) + 1 for line in lines}) == 1:
        cells, width = mark.join(lines).split(mark), widths.pop()  # A list for each row is slow.
        return ResultGrid(
            [ResultColumn(cells[at], cells[at + width :: width]) for at in range(width)]
        )
    header, *rows = list(filter(None, csv.reader(io.StringIO(text), delimiter=mark))) or [[]]
    return ResultGrid.of(header, rows)

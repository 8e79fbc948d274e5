"""Fill `{year}` and the like in a file's new place or name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from runner.errors import ToolError
from runner.formats.file_fields import date_in, date_taken, labelled_values
from runner.formats.tables import Tables, is_table, plain
from runner.formats.textfile import TextFile
from runner.sandbox.ignoring import visible_entries
from runner.sandbox.workspace import Workspace

FIELD = re.compile(r"\{\{? *([^{}:]+?) *(?::([^{}]*))?\}\}?")
_CASE = re.compile(r"(?:[.|_]|\b)(lower|upper)(?:_?case)?(?:\(\)|[(_]|\b)|(?<=\w)\)$")
"""As in `{name.lower()}`, `{lowercase(name)}` or `{name|upper}`."""
_DATE_PARTS = {
    "date": "%Y-%m-%d",
    "year": "%Y",
    "month": "%m",
    "monthname": "%B",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
}
_OWN: dict[str, Callable[[PurePosixPath], str]] = {
    "folder": lambda path: str(path.parent),
    "name": lambda path: path.name,
    "filename": lambda path: path.name,
    "stem": lambda path: path.stem,
    "extension": lambda path: path.suffix[1:].lower(),
    "fileextension": lambda path: path.suffix[1:].lower(),
    "ext": lambda path: path.suffix[1:].lower(),
    "firstword": lambda path: re.split(r"[\s_.-]+", path.stem)[0],
    "firstletter": lambda path: path.stem[0].upper(),
}
_SEARCHED_TABLES = 10


def as_name(value: str) -> str:
    """A value from a sheet or a document must not lead into another folder."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]+', "-", value).strip(" .")


def _name(field: re.Match[str]) -> str:
    return plain(_CASE.sub("", field[1]))


class PathFiller:
    """A field is a part of the path or the date, a column of a table that lists the files, or a
    label in their text.
    """

    def __init__(self, workspace: Workspace, paths: Sequence[str], template: str) -> None:
        self._workspace, self._paths, self._template = workspace, paths, template
        self.notes: list[str] = []

    def fill(self, path: str) -> str | None:
        """None for a file that has no value for some field."""
        found = list(FIELD.finditer(self._template))
        values = [self._cased(path, field) for field in found]
        filled = iter(values)
        return FIELD.sub(lambda _: next(filled), self._template) if all(values) else None

    def _cased(self, path: str, field: re.Match[str]) -> str:
        value = self._value(path, _name(field), field[2])
        case = _CASE.search(field[0])
        return value if not case else value.lower() if case[1] == "lower" else value.upper()

    def _value(self, path: str, field: str, form: str | None) -> str:
        if field in _OWN:
            return _OWN[field](PurePosixPath(path))
        if field in _DATE_PARTS:
            moment = self._dates.get(path)
            return (
                moment.strftime(form if form and "%" in form else _DATE_PARTS[field])
                if moment
                else ""
            )
        row = self._rows.get(plain(PurePosixPath(path).name), {})
        return as_name(row.get(field, "") if self._rows else self._labelled(path, field))

    @cached_property
    def _dates(self) -> Mapping[str, date | None]:
        """All from one source, so that a file with no date is left alone, and not misfiled."""
        dates = {path: date_in(PurePosixPath(path).name) for path in self._paths}
        if any(dates.values()):
            return dates
        dates = {path: date_taken(self._workspace, path) for path in self._paths}
        if any(dates.values()):
            self.notes.append("The names hold no date, so it is when each photo was taken.")
            return dates
        if all(re.search(r"(?<!\d)(19|20)\d\d", PurePosixPath(p).name) for p in self._paths):
            raise ToolError("The dates in the names are not like 2026-03-14. Use a script.")
        self.notes.append("The names hold no date, so it is when each file was last changed.")
        entries = filter(None, map(self._workspace.stat, self._paths))
        return {entry.path: datetime.fromtimestamp(entry.modified) for entry in entries}

    @cached_property
    def _rows(self) -> dict[str, dict[str, str]]:
        """By a file's name, the one row that names it, in a table that has the other fields."""
        wanted = set(map(_name, FIELD.finditer(self._template)))
        wanted -= {*_OWN, *_DATE_PARTS}
        files = [PurePosixPath(path) for path in self._paths]
        names = {plain(key): plain(f.name) for f in files for key in (f.stem, f.name, str(f))}
        for rows in self._tables():
            found: dict[str, dict[str, str]] = {}
            for row in rows if rows and wanted <= rows[0].keys() else ():
                name = next((names[c] for c in map(plain, row.values()) if c in names), None)
                if name and any(found.setdefault(name, row)[key] != row[key] for key in wanted):
                    raise ToolError(f"Two rows of the table disagree about {name}. Use a script.")
            if found:
                return found
        return {}

    def _tables(self) -> Iterator[list[dict[str, str]]]:
        files = (e.path for e in visible_entries(self._workspace) if e.kind == "file")
        for path in islice(
            (p for p in files if is_table(p) and p not in self._paths), _SEARCHED_TABLES
        ):
            with suppress(ToolError):
                yield rows_of(self._workspace, path)

    def _labelled(self, path: str, field: str) -> str:
        with suppress(ToolError):
            text = "".join(islice(TextFile(self._workspace, path).blocks(), 20))
            labelled = {plain(label): set(found) for label, found in labelled_values(text).items()}
            if len(values := labelled.get(field, set())) == 1:
                return values.pop()
        return ""


def rows_of(workspace: Workspace, path: str) -> list[dict[str, str]]:
    """Each row's cells as the sheet spells them, by the `plain` names of their columns."""
    entry = workspace.stat(path)
    if entry is None or entry.kind != "file":
        raise ToolError(f"There is no table {path}.")
    with Tables(workspace.root, [entry.path], settings=workspace.tables) as tables:
        table = tables.text_rows(entry.path)
        rows = list(table)
    if faulty := next((row for row in rows if row.problem), None):
        raise ToolError(f"{path}:{faulty.line}: {faulty.problem}")
    return [dict(zip(map(plain, table.columns), row.cells, strict=False)) for row in rows]

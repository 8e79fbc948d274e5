"""Fill fields such as `{year}` in a file's new path, or `{Invoice No.}` in a letter."""

import html
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from runner.errors import ToolError
from runner.files.ignoring import visible_entries
from runner.formats import is_document
from runner.formats.renaming import split_name
from runner.formats.tables import Tables, is_table, plain
from runner.formats.tables.listings import date_in, labelled_values, only_value
from runner.formats.tables.names import listed, suffix, unique
from runner.formats.tables.notes import stop_at_doubts
from runner.formats.textfile import TextFile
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
_EXTENSION = ("extension", "fileextension", "ext")
_OWN: dict[str, Callable[[PurePosixPath], str]] = {
    "folder": lambda path: str(path.parent),
    "name": lambda path: path.name,
    "filename": lambda path: path.name,
    "stem": lambda path: split_name(path.name).stem,
    **dict.fromkeys(_EXTENSION, lambda path: path.suffix[1:].lower()),
    "firstword": lambda path: re.split(r"[\s_.-]+", path.stem)[0],
    "firstletter": lambda path: path.stem[0].upper(),
}
_SEARCHED_TABLES = 10
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".tif", ".tiff", ".dng", ".webp", ".avif", ".png")
_EXIF_DETAILS, _EXIF_DATE_TAKEN = 0x8769, 0x9003

_MARKUP = (".html", ".htm", ".xml", ".svg")
_BRACKETS = {"{{": "}}", "{": "}", "<<": ">>", "&lt;&lt;": "&gt;&gt;", "«": "»", "[": "]"}
_CODE = re.compile(r"(?is)<(style|script)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)")


class _Cells:
    """A table's cells, as the sheet displays them."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        path, mark, sheet = (name, "", "") if workspace.exists(name) else name.rpartition("#")
        entry = workspace.stat(path)
        if entry is None or entry.kind != "file":
            raise ToolError(f"There is no table {name}.")
        with Tables(workspace.root, [entry.path], settings=workspace.tables) as tables:
            table = tables.text_rows(entry.path + mark + sheet, displayed=True)
            self._records = list(table)
        self.name, self.columns, self._notes = name, table.columns, table.notes
        width = len(self.columns)
        self.rows = [[*record.cells, *[""] * width][:width] for record in self._records]

    def column(self, field: str) -> int | None:
        """Where the column is that a field names, with or without its punctuation."""
        for spelling in (str.strip, plain, _letters):
            wanted = spelling(field)
            found = [at for at, name in enumerate(self.columns) if spelling(name) == wanted]
            if len(found) > 1 and wanted:
                raise ToolError(f"{self.name} has several columns named {field}. Use a script.")
            if found and wanted:
                return found[0]
        return None

    def rely_on(self, columns: Collection[int]) -> None:
        """Raises unless the rows, and these columns, are beyond doubt."""
        used = {plain(name) for at, name in enumerate(unique(self.columns)) if at in columns}
        stop_at_doubts(self._notes, lambda column: plain(column) in used)
        if faulty := next((record for record in self._records if record.problem), None):
            raise ToolError(f"{self.name}:{faulty.line}: {faulty.problem}")


def _letters(name: str) -> str:
    return re.sub(r"\W", "", plain(name))


class _Field(NamedTuple):
    start: int
    end: int
    column: int


def filled_files(
    workspace: Workspace, template: str, table: str, to: str
) -> Iterator[tuple[str, bytes]]:
    """The path and the content for each row. No field is left as it was."""
    word = None
    if suffix(template) == suffix(to) == ".docx":
        from runner.formats.documents.merging import WordTemplate

        with workspace.open(template) as file:
            word = WordTemplate(file.read(), template)
    elif is_document(to) or is_table(to):
        raise ToolError(
            "A template makes text or HTML, and a docx template docx too. Otherwise, use a script."
        )
    text = word.text if word else "".join(TextFile(workspace, template).blocks())
    cells = _Cells(workspace, table)
    in_path, in_text = _fields(to, cells), _fields(text, cells)
    if not in_text:
        raise ToolError("The template must have fields such as {name}.")
    cells.rely_on({field.column for field in [*in_path, *in_text]})
    for _, _, at in in_path:
        if not all(as_name(row[at]) for row in cells.rows):
            raise ToolError(f"A row has no {cells.columns[at]} to name its file by. Use another.")
    spelt = html.escape if suffix(to) in _MARKUP else str
    for row in cells.rows:
        if word:
            content = word.filled((start, end, row[at]) for start, end, at in in_text)
        else:
            content = _filled(text, in_text, row, spelt).encode()
        yield _filled(to, in_path, row, as_name), content


def _filled(text: str, fields: list[_Field], row: list[str], spelt: Callable[[str], str]) -> str:
    for start, end, column in reversed(fields):
        text = text[:start] + spelt(row[column]) + text[end:]
    return text


def _fields(text: str, cells: _Cells) -> list[_Field]:
    # A column's own name is tried first, as it may have brackets in it.
    names = "".join(f"{re.escape(name)}|" for name in cells.columns if name)
    forms = []
    for start, end in _BRACKETS.items():
        name = rf"{names}[^{{}}{re.escape(start[-1] + end[-1])}]{{1,200}}?"
        no_link = r"(?!\()" if start == "[" else ""
        forms.append(rf"{re.escape(start)}\s*+({name})\s*+{re.escape(end)}{no_link}")
    code = [range(*found.span()) for found in _CODE.finditer(text)]
    known: list[_Field] = []
    unknown: list[str] = []
    styles, search_from = set(), 0
    fields = re.compile("|".join(forms))
    while found := fields.search(text, search_from):
        column = cells.column(html.unescape(found[found.lastindex or 0]))
        if column is not None:
            known.append(_Field(*found.span(), column))
            search_from = found.end()
            styles.add(found[0][0])
            continue
        search_from = found.start() + 1
        if not any(found.start() in stretch for stretch in code):
            unknown.append(found[0])
    if field := next((one for one in unknown if _is_field(one, styles, cells.columns)), None):
        raise ToolError(
            f"{cells.name} has no column for {field}. Its columns: {listed(cells.columns)}. "
            "Use a script."
        )
    return known


def _is_field(text: str, styles: Collection[str], columns: Sequence[str]) -> bool:
    """Whether brackets that name no column are still meant to be filled in."""
    if len(re.findall(r"[^\W\d_]", text)) < 1 + (text[0] == "["):
        return False  # such as [1] or [x]
    if text[0] in "{<&":
        return not re.search(r"""["']\s*:|:.*;|\n.*\n""", text)  # JSON, CSS or a block of code
    # These brackets also stand in ordinary prose.
    is_near = get_close_matches(_letters(text), list(map(_letters, columns)), cutoff=0.8)
    return bool(
        is_near or (text[0] in styles and text != "[sic]") or re.match(r"\[[A-Z][a-z]", text)
    )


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
        self._columns: dict[str, Mapping[str, str]] = {}
        self.notes: list[str] = []

    def fill(self, path: str) -> str | None:
        """None for a file that has no value for some field."""
        found = list(FIELD.finditer(self._template))
        values = [self._cased(path, field) for field in found]
        filled = iter(values)
        return FIELD.sub(lambda _: next(filled), self._template) if all(values) else None

    def _cased(self, path: str, field: re.Match[str]) -> str:
        name = _name(field)
        value = self._value(path, name, field[2])
        if name in _EXTENSION and self._template[: field.start()].endswith("."):
            value = split_name(PurePosixPath(path).name).suffix[1:].lower()  # all of `tar.gz`
        case = _CASE.search(field[0])
        return value if not case else value.lower() if case[1] == "lower" else value.upper()

    def _value(self, path: str, field: str, form: str | None) -> str:
        if field in _OWN:
            return _OWN[field](PurePosixPath(path))
        if field not in _DATE_PARTS:
            return as_name(self._stated(field).get(path, ""))
        if not any(self._named_dates.values()) and field != "date" and self._stated(field):
            return as_name(self._stated(field).get(path, ""))
        moment = self._dates.get(path)
        return (
            moment.strftime(form if form and "%" in form else _DATE_PARTS[field]) if moment else ""
        )

    @cached_property
    def _named_dates(self) -> Mapping[str, date | None]:
        return {path: date_in(PurePosixPath(path).name) for path in self._paths}

    @cached_property
    def _dates(self) -> Mapping[str, date | None]:
        """All from one source, so that a file with no date is left alone, and not misfiled."""
        if any(self._named_dates.values()):
            return self._named_dates
        dates: Mapping[str, date | None]
        dates = {path: date_taken(self._workspace, path) for path in self._paths}
        if any(dates.values()):
            self.notes.append("The names hold no date, so it is when each photo was taken.")
            return dates
        if stated := self._stated("date"):
            dates = {path: date_in(value) for path, value in stated.items()}
            if not all(dates.values()):
                raise ToolError("The files' own dates are not like 2026-03-14. Use a script.")
            self.notes.append("The names hold no date, so it is the Date given for each file.")
            return dates
        if all(re.search(r"(?<!\d)(19|20)\d\d", PurePosixPath(p).name) for p in self._paths):
            raise ToolError("The dates in the names are not like 2026-03-14. Use a script.")
        self.notes.append("The names hold no date, so it is when each file was last changed.")
        entries = filter(None, map(self._workspace.stat, self._paths))
        return {entry.path: datetime.fromtimestamp(entry.modified) for entry in entries}

    def _stated(self, field: str) -> Mapping[str, str]:
        """Each file's value, from a table that lists the files or else from the file's own text."""
        if field not in self._columns:
            listed_values = (self._in_table(table, field) for table in self._tables)
            self._columns[field] = next((found for found in listed_values if found), {}) or {
                path: value for path in self._paths if (value := self._labelled(path, field))
            }
        return self._columns[field]

    def _in_table(self, table: _Cells, field: str) -> dict[str, str]:
        if (wanted := table.column(field)) is None:
            return {}
        files: dict[str, set[str]] = {}
        for path in self._paths:
            name = PurePosixPath(path).name
            for key in (path, name, split_name(name).stem):
                files.setdefault(plain(key), set()).add(path)
        # A count in another column may look like a file's name, so one column names them all.
        columns = range(len(table.columns))
        key_at = max(columns, key=lambda at: len({plain(r[at]) for r in table.rows} & files.keys()))
        found: dict[str, str] = {}
        for row in table.rows:
            for path in files.get(plain(row[key_at]), ()):
                if found.setdefault(path, row[wanted]) != row[wanted]:
                    raise ToolError(f"Two rows of the table disagree about {path}. Use a script.")
        if found:
            table.rely_on({key_at, wanted})
        return found

    @cached_property
    def _tables(self) -> list[_Cells]:
        moved = set(self._paths)
        files = (e.path for e in visible_entries(self._workspace) if e.kind == "file")
        tables = []
        for path in islice((p for p in files if is_table(p) and p not in moved), _SEARCHED_TABLES):
            with suppress(ToolError):
                tables.append(_Cells(self._workspace, path))
        return tables

    def _labelled(self, path: str, field: str) -> str:
        with suppress(ToolError):
            text = "".join(islice(TextFile(self._workspace, path).blocks(), 20))
            values = {plain(label): found for label, found in labelled_values(text).items()}
            return only_value(values, _letters(field))
        return ""


def date_taken(workspace: Workspace, path: str) -> datetime | None:
    if path.lower().endswith(_PHOTO_SUFFIXES):
        from PIL import Image

        # A damaged picture can raise nearly anything, and then simply has no date.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            with workspace.open(path) as file:
                photo = Image.open(file, formats=["JPEG", "TIFF", "WEBP", "PNG", "AVIF"])
                taken = photo.getexif().get_ifd(_EXIF_DETAILS)[_EXIF_DATE_TAKEN]
            return datetime.strptime(taken[:19], "%Y:%m:%d %H:%M:%S")
    return None

"""What a reader did to a table, or is unsure of, as data. Only `worded` makes a sentence of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from runner.errors import ToolError
from runner.formats.tables.names import literal, spelled
from runner.formats.tables.settings import TableSettings
from runner.wording import one_line

Stance = Literal["fact", "doubt", "question"]
"""A `doubt` is one that a program can settle, and a `question` one that only a person can."""

Kind = Literal[
    # Rows
    "no_header", "title", "units", "repeated_header", "left_out", "maybe_total", "other_table",
    "table_name", "which_table", "ragged", "encoding", "stray_bytes",
    # Columns
    "missing_value", "error_value", "not_number", "mixed_units", "decimal_mark", "mark_chosen",
    "percent", "debit_credit", "outline", "serial_date", "not_date", "date_order", "order_chosen",
    "mixed_orders", "century", "local_time", "offsets", "duration", "misfit", "unfit",
    "twins",
    # Several files, sheets and folders
    "type_differs", "column_missing", "json_rows", "sheet_chosen", "table_unnamed",
    "label_missing", "label_renamed", "label_repeated", "file_unread",
    # Programs
    "name_as_text", "near_column", "other_spelling", "formulas_defused",
]  # fmt: skip

_WORDS: dict[Kind, str] = {
    # {0}, {1} are the values, which !r quotes as SQL does. {more} is " and 3 more", or nothing.
    "no_header": "It has no header, so its columns are numbered",
    "title": "Skipped above the header: line {line} {0!r}{more}",
    "units": "Skipped as units: line {line} {0!r}",
    "repeated_header": "Left out repeats of the header, from line {line} on",
    "left_out": "Left out as totals or footers: line {line} {0!r}{more}",
    "maybe_total": "Line {line} {0!r} may be a total, or a row like the others",
    "other_table": "Line {line} {0!r} starts another table, which is left out",
    "table_name": 'Name that table as "{0}"',
    "which_table": "Line {line} {0!r} may be the header of another table",
    "ragged": "Line {line} {0!r}{more} has more cells than the header; put a value that holds "
    "the delimiter in double quotes",
    "encoding": "the file does not say how it is encoded, and {0!r} may be misread",
    "stray_bytes": "line {line} is not in the encoding {0}; save all of it as UTF-8",
    "missing_value": "{0!r} is read as NULL",
    "error_value": "it holds the error {0!r} where a value should be",
    "not_number": "text, as {0!r} is no number",
    "mixed_units": "text, as it mixes {0} and {1}",
    "decimal_mark": "the {1} in {0!r} may mark decimals or thousands",
    "mark_chosen": "{0!r} is read as {1}, going by {2}",
    "percent": "percentages are fractions, so 5% is 0.05",
    "debit_credit": "{0!r} is read as a negative number",
    "outline": "{0!r} and {1!r} are one number, but two labels",
    "serial_date": "{0!r} is read as a spreadsheet's date",
    "not_date": "text, as {0!r} is no date",
    "date_order": "{0!r} may be day or month first",
    "order_chosen": "{0!r} is read {1} first, going by {2}",
    "mixed_orders": "{0!r} and {1!r} put day and month in different orders; write them alike",
    "century": "the year of {0!r} may be in this century or the last",
    "local_time": "times are local, as written; their offsets from UTC are not applied",
    "offsets": "{0!r} and {1!r} have different offsets from UTC, and the result depends on that",
    "duration": "{0!r} is read as hours and minutes",
    "misfit": "text, as {0!r} is unlike the rest",
    "unfit": "{0!r} does not fit `{1}` under the goal's `tables` key; change one of them",
    "twins": "{0!r} and {1!r} differ only by case or spaces; lower(trim({2})) makes them one",
    "type_differs": "text, as its type differs in {0} and {1}",
    "column_missing": "missing from {0}{more}",
    "json_rows": 'The rows are those under "{0}"',
    "sheet_chosen": 'This is its sheet {0}; name another like "{1}"',
    "table_unnamed": 'Name a table like "{0}#{1}". The database has {2}',
    "label_missing": "{0}{more} has no {column}",
    "label_renamed": "{0}{more} has no {column}, but has {1}",
    "label_repeated": "{0}{more} has several values for it, so it is NULL",
    "file_unread": "NULL for {0}{more}: {1}",
    "name_as_text": '"{0}" is no column, so it is the text {0!r}',
    "near_column": 'There is no column "{0}", so "{1}" was used',
    "other_spelling": "No row has {0!r}, so {1!r} was matched",
    "formulas_defused": "{0} cells got a ' so as not to run as formulas",
}
_LEAVE_OUT = "to leave it out, add WHERE {column} IS NOT NULL"
_SQL_REMEDIES: dict[Kind, str] = {
    "not_number": "use to_number({column}{1}), and WHERE {column} <> {0!r} to leave that row out",
    "mixed_units": "keep them apart, and use to_number({column}) for the bare number",
    "not_date": "use to_date({column}, {1!r}), and WHERE {column} <> {0!r} to leave that row out",
    "misfit": "convert it with CAST",
    "type_differs": "convert it with CAST",
    "label_missing": f"read that file, or {_LEAVE_OUT}",
    "label_renamed": "if they mean the same, use coalesce({column}, {1}); " + _LEAVE_OUT,
    "label_repeated": f"read that file, or {_LEAVE_OUT}",
    "file_unread": _LEAVE_OUT,
}

_AS_WRITTEN: set[Kind] = {
    *("error_value", "not_number", "mixed_units", "decimal_mark", "outline", "not_date"),
    *("date_order", "mixed_orders", "century", "misfit", "unfit", "type_differs"),
}


@dataclass(frozen=True)
class Choice:
    """One way to read what is in doubt."""

    example: str
    """What the table gives when it is read so, such as `Agnès` or `1958-03-01`."""
    settings: TableSettings


@dataclass(frozen=True)
class Note:
    kind: Kind
    stance: Stance = "fact"
    table: str = ""
    """The file or sheet, as the `tables` key would name it."""
    column: str | None = None
    """None for a note about whole rows, which bears on every use of the table."""
    line: int | None = None
    values: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    more: int = 0
    """How many further lines or files are like the one that is named."""

    @property
    def is_as_written(self) -> bool:
        """The column stays text, so to copy it is safe, and only to compute with it is not."""
        return self.kind in _AS_WRITTEN


class Doubted(ToolError):
    """The result would depend on these doubts."""

    def __init__(self, notes: list[Note]) -> None:
        super().__init__("\n".join(map(worded, notes[:4])))
        self.notes = notes


def stop_at_doubts(notes: Iterable[Note], is_used: Callable[[str], bool]) -> None:
    """Raises `Doubted` for doubts about rows, or about a column that `is_used`."""
    doubts = [note for note in notes if note.stance != "fact"]
    if matter := [note for note in doubts if note.column is None or is_used(note.column)]:
        raise Doubted(matter)


class _Value(str):
    def __repr__(self) -> str:
        return literal(self if len(self) <= 50 and self.isprintable() else one_line(self, 50))


def cause(note: Note) -> str:
    """Where the note is from, and what it is about."""
    column = spelled(note.column) if note.column else ""
    table = note.table.removesuffix("#")
    return ": ".join(filter(None, [table, column, _filled_in(_WORDS[note.kind], note)]))


def worded(note: Note) -> str:
    """The cause and, for a doubt, the way for a query to say what is meant."""
    remedy = _filled_in(_SQL_REMEDIES.get(note.kind, ""), note)
    return "; ".join(filter(None, [cause(note), remedy]))


def _filled_in(words: str, note: Note) -> str:
    values = map(_Value, [*note.values, "", "", ""])  # A note may come from a program.
    more = f" and {note.more} more" if note.more else ""
    return words.format(*values, line=note.line, column=spelled(note.column or ""), more=more)


def notes_from(data: object) -> list[Note]:
    """Notes that a program in the sandbox sent as `asdict` gives them. Others are dropped."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(list[Note]).validate_python(data) if data else []
    except ValidationError:
        return []


def remarks(notes: Iterable[Note]) -> list[str]:
    """What the model is told beside a result."""
    doubts_first = sorted(notes, key=lambda note: note.stance == "fact")
    return list(dict.fromkeys(map(worded, doubts_first)))[:4]

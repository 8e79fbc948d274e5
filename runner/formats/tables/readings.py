"""How a column's text is converted to its type.

Every pattern behind a reading means the same in Python, which looks at a sample, and in DuckDB,
which holds all the rows to it. A value that does not fit is never rounded or dropped.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from runner.formats.tables.names import literal
from runner.formats.tables.notes import Choice, Kind, Note
from runner.formats.tables.settings import ColumnType

MISFIT = "a value does not fit its column"
BY_SETTING = "the goal"
SPACES = " \t\r\n\xa0\u202f\u2009\u200b\u200e\u200f\ufeff"
GAP = "[ \xa0\u202f\u2009]"
MISSING = frozenset(
    ("", "-", "--", "---", "–", "—", "?", ".", "$-", "$ -", "- €", "\\n", "nan", "nat", "<na>")
) | {"n/a", "na", "n.a.", "n.a", "n/d", "k.a.", "null", "none", "nil", "(null)", "(blank)"}
MISSING |= {"0000-00-00", "00.00.0000", "00/00/0000"}  # how databases write no date
# What a spreadsheet shows for a formula that failed, in any language, or for a narrow column.
is_error = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#(N/[ADB]|NV|Н/Д)|Err:[0-9]{3}|#{4,}").fullmatch


class Habits(NamedTuple):
    """What the rest of a file shows of how it was written, and what showed it."""

    mark: str = ""  # the decimal mark
    mark_from: str = ""
    order: str = ""  # "dmy" or "mdy"
    order_from: str = ""


def first_of(*evidence: Habits) -> Habits:
    """The mark and the order, each from the first that shows one."""
    marked = next((habits for habits in evidence if habits.mark), Habits())
    ordered = next((habits for habits in evidence if habits.order), Habits())
    return Habits(marked.mark, marked.mark_from, ordered.order, ordered.order_from)


class Cells(NamedTuple):
    """A column's distinct values, in the order of the file, and what else is known of it."""

    name: str
    values: list[str]
    habits: Habits
    stated: ColumnType | None = None

    def choice(self, example: str, stated: ColumnType) -> Choice:
        return Choice(example, {"columns": {self.name: stated}})

    def unreadable(self, kind: Kind, odd: list[str], *values: str) -> "Reading":
        """The column stays text, since its `odd` values are unlike the others."""
        if self.stated:
            return unfit(odd[0], f"{self.name}: {self.stated}")
        choices = [self.choice("all of it as text", "text")]
        if len(odd) <= 10:
            choices.append(Choice(f"{', '.join(odd)} as empty", {"blank": odd}))
        return Reading(notes=(Note(kind, "doubt", values=[odd[0], *values], choices=choices),))


@dataclass(frozen=True)
class Reading:
    type: str = "VARCHAR"
    convert: str = ""
    """SQL that gives the value of the trimmed text `§`, or NULL if the text does not fit."""
    quick: tuple[str, str] | None = None
    """SQL that tests the text `§` for the column's usual form, and cheaper SQL for its value."""
    notes: tuple[Note, ...] = ()
    mark: str = ""
    order: str = ""
    """The decimal mark or the order of day and month that the column is read with."""
    is_proven: bool = False
    """The column's own values allow no other `mark` or `order`."""
    undecided: bool = False
    """More rows, or other columns, may show how to read it."""
    empty: bool = False
    is_lossy: bool = False
    """The text says more than the value does, as a time's offset does."""
    is_utc: bool = False
    """Its times have their offsets applied."""

    @property
    def has_offsets(self) -> bool:
        return self.is_lossy and self.type == "TIMESTAMP"

    def of(self, text: str) -> "Reading":
        """The same reading, of what the SQL `text` makes of `§`."""
        return replace(self, convert=self.convert.replace("§", text), quick=None)

    def sql(self, cell: str) -> str:
        if not self.convert and not self.empty:
            return cell
        otherwise = f"CASE WHEN NOT {self._missing(cell)} THEN error('{MISFIT}') END"
        return f"coalesce({self._value(cell)}, {otherwise})"

    def misfit_sql(self, cell: str) -> str:
        return f"{self._value(cell)} IS NULL AND NOT {self._missing(cell)}"

    def _value(self, cell: str) -> str:
        value = f"try(({self.convert or 'NULL'})::{self.type})".replace("§", trimmed(cell))
        if not self.quick:
            return value
        is_usual, usual = (sql.replace("§", cell) for sql in self.quick)
        return (
            f"CASE WHEN {is_usual} THEN try_cast({usual} AS {self.type}) "
            f"WHEN {cell} IS NOT NULL THEN {value} END"
        )

    def _missing(self, cell: str) -> str:
        marks = ", ".join(map(literal, [""] if self.empty else sorted(MISSING)))
        return f"(lower({trimmed(cell)}) IN ({marks}))"


def trimmed(cell: str) -> str:
    return f"trim({cell}, '{SPACES}')"


def matches(pattern: str) -> str:
    return f"regexp_full_match(§, {literal(pattern)})"


def fact(kind: Kind, *values: str) -> Note:
    return Note(kind, values=list(values))


def asking(kind: Kind, values: list[str], *choices: Choice, undecided: bool = False) -> Reading:
    """The column stays text until a person has said how to read it."""
    note = Note(kind, "question", values=values, choices=list(choices))
    return Reading(notes=(note,), undecided=undecided)


def unfit(value: str, setting: str) -> Reading:
    return asking("unfit", [value, setting])

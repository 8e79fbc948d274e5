"""How a column's text is converted to its type.

Every pattern behind a reading means the same in Python, which looks at a sample, and in DuckDB,
which holds all the rows to it. A value that does not fit is never rounded or dropped.
"""

from dataclasses import dataclass
from typing import NamedTuple

from runner.formats.tables.names import literal
from runner.wording import one_line

MISFIT = "a value does not fit its column"
SPACES = " \t\r\n\xa0\u202f\u2009\u200b\u200e\u200f\ufeff"
GAP = "[ \xa0\u202f\u2009]"
MISSING = frozenset(
    ("", "-", "--", "---", "–", "—", "?", ".", "$-", "$ -", "- €", "\\n", "nan", "nat", "<na>")
) | {
    *("n/a", "na", "n.a.", "n.a", "n/d", "k.a.", "null", "none", "nil", "(null)", "(blank)"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}


class Habits(NamedTuple):
    """What the rest of a file shows of how it was written, and what showed it."""

    mark: str = ""  # the decimal mark
    mark_from: str = ""
    order: str = ""  # "dmy" or "mdy"
    order_from: str = ""


@dataclass(frozen=True)
class Reading:
    type: str = "VARCHAR"
    convert: str = ""
    """SQL that gives the value of the trimmed text `§`, or NULL if the text does not fit."""
    quick: tuple[str, str] | None = None
    """A pattern for the column's usual form, and cheaper SQL for the text `§` that has it."""
    note: str = ""
    mark: str = ""
    order: str = ""
    """`mark` and `order` are set where the column's own values prove them."""
    undecided: bool = False
    empty: bool = False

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
        pattern, usual = self.quick
        return (
            f"CASE WHEN regexp_full_match({cell}, {literal(pattern)}) "
            f"THEN try_cast({usual.replace('§', cell)} AS {self.type}) "
            f"WHEN {cell} IS NOT NULL THEN {value} END"
        )

    def _missing(self, cell: str) -> str:
        marks = ", ".join(map(literal, [""] if self.empty else sorted(MISSING)))
        return f"(lower({trimmed(cell)}) IN ({marks}))"


def trimmed(cell: str) -> str:
    return f"trim({cell}, '{SPACES}')"


def shown(value: str) -> str:
    return literal(one_line(value, 30))


def joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))

"""Tell the types of a table's columns from the text of their cells."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from runner.formats.tables.dates import is_date, is_time, read_dates, read_times
from runner.formats.tables.notes import Choice
from runner.formats.tables.numbers import is_number, read_numbers
from runner.formats.tables.readings import (
    MISSING,
    SPACES,
    Cells,
    Habits,
    Reading,
    asking,
    fact,
    is_error,
    unfit,
)
from runner.formats.tables.settings import ColumnType

_WIDE, _NARROW = "０１２３４５６７８９．，－／：％", "0123456789.,-/:%"
_NARROWED = str.maketrans(_WIDE, _NARROW)
_has_digit = re.compile("[0-9]").search


def reading_of(
    name: str, cells: Iterable[str], habits: Habits, stated: ColumnType | None = None
) -> Reading:
    """`cells` are the column's distinct values."""
    values = [value for cell in cells if (value := cell.strip(SPACES))]
    if stated == "text":
        return Reading()
    if not values:
        return Reading(empty=True)
    if re.search("[０-９]", "".join(values)):  # the wide digits of East Asian keyboards
        narrow = reading_of(name, [value.translate(_NARROWED) for value in values], habits, stated)
        return narrow.of(f"translate(§, '{_WIDE}', '{_NARROW}')")
    missing = [value for value in values if value.lower() in MISSING]
    errors = list(filter(is_error, values))
    values = [value for value in values if value.lower() not in MISSING and not is_error(value)]
    reading = _read(Cells(name, values, habits, stated)) if values else Reading()
    if errors and (reading != Reading() or not values):
        empty = Choice(f"{', '.join(errors)} counts as an empty cell", {"blank": errors})
        return asking("error_value", errors[:1], empty)
    if missing and reading.convert:
        return replace(reading, notes=(*reading.notes, fact("missing_value", missing[0])))
    return reading


def _read(cells: Cells) -> Reading:
    kinds = [kind_of(value) for value in cells.values[:200]]
    read = {"number": read_numbers, "date": read_dates, "time": read_times}
    kind = max(read, key=kinds.count)
    if cells.stated == "number":
        return read_numbers(cells)
    if cells.stated:
        allowed = ["time"] if cells.stated == "duration" else ["date", "number"]  # as in 46095
        if kind not in allowed or kind not in kinds:
            return unfit(cells.values[0], f"{cells.name}: {cells.stated}")
    elif all(value.lower() in ("true", "false") for value in cells.values):
        return Reading("BOOLEAN", "CASE lower(§) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END")
    elif kinds.count("text") * 2 > len(kinds):
        return Reading()
    return read[kind](cells)


def shown_by(readings: Iterable[tuple[str, Reading | Habits]]) -> Habits:
    """The habits on which all the evidence agrees. Each piece comes with its name."""
    marks: dict[str, str] = {}
    orders: dict[str, str] = {}
    for name, shown in readings:
        if isinstance(shown, Habits) or shown.is_proven:
            marks.setdefault(shown.mark, name)
            orders.setdefault(shown.order, name)
    agreed = []
    for found in (marks, orders):
        found.pop("", None)
        agreed += list(found.popitem() if len(found) == 1 else ("", ""))
    return Habits(*agreed)


@lru_cache(1 << 12)
def kind_of(cell: str) -> str:
    """What one cell looks like: a number, a date, a time, text, or "" for nothing."""
    value = cell.strip(SPACES).translate(_NARROWED)
    if value.lower() in MISSING or is_error(value):
        return ""
    if len(value) > 60 or not _has_digit(value):
        return "text"
    if is_number(value):
        return "number"
    if is_date(value):
        return "date"
    return "time" if is_time(value) else "text"

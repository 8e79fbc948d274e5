"""Tell a column's type from the text of its cells."""

import re
from collections.abc import Iterable
from dataclasses import replace

from runner.formats.tables.dates import is_date, is_time, read_dates, read_times
from runner.formats.tables.numbers import is_number, read_numbers
from runner.formats.tables.readings import (
    MISSING,
    SPACES,
    Habits,
    Reading,
    joined,
    shown,
)

_WIDE, _NARROW = "０１２３４５６７８９．，－／：％", "0123456789.,-/:%"
_NARROWED = str.maketrans(_WIDE, _NARROW)
_has_digit = re.compile("[0-9]").search


def reading_of(name: str, cells: Iterable[str], habits: Habits) -> Reading:
    """`cells` are the column's distinct values."""
    values = [value for cell in cells if (value := cell.strip(SPACES))]
    if not values:
        return Reading(empty=True)
    if re.search("[０-９]", "".join(values)):  # the wide digits of East Asian keyboards
        narrow = reading_of(name, [value.translate(_NARROWED) for value in values], habits)
        return replace(
            narrow, convert=narrow.convert.replace("§", f"translate(§, '{_WIDE}', '{_NARROW}')")
        )
    missing = [value for value in values if value.lower() in MISSING]
    values = [value for value in values if value.lower() not in MISSING]
    kinds = [kind_of(value) for value in values[:200]]
    if all(value.lower() in ("true", "false") for value in values) and values:
        reading = Reading("BOOLEAN", "CASE lower(§) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END")
    elif not values or kinds.count("text") * 2 > len(kinds):
        return Reading()
    else:
        read = {"number": read_numbers, "date": read_dates, "time": read_times}
        reading = read[max(read, key=kinds.count)](name, values, habits)
    if missing and reading.convert:
        return replace(reading, note=joined(reading.note, f"{shown(missing[0])} is read as NULL"))
    return reading


def kind_of(cell: str) -> str:
    """What one cell looks like: a number, a date, a time, text, or "" for nothing."""
    value = cell.strip(SPACES).translate(_NARROWED)
    if value.lower() in MISSING:
        return ""
    if len(value) > 60 or not _has_digit(value):
        return "text"
    if is_number(value):
        return "number"
    if is_date(value):
        return "date"
    return "time" if is_time(value) else "text"

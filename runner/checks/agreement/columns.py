"""A column of cells as values, and two columns brought to one spelling."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from operator import ge, le
from typing import Any, NamedTuple

from runner.checks.agreement.figures import decimal_mark, number_of, slack
from runner.formats.tables.dates import is_date, moments_of
from runner.formats.tables.names import plain
from runner.formats.tables.numbers import amount_of

Value = float | str
_PLAIN = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?\n)*+")
_SAMPLE = 1000
_SHAPE = bytes.maketrans(b"23456789", b"11111111")
_HAS_DIGIT = re.compile(b"[01]").search
_NO_DIGITS = bytes(set(range(256)) - set(b"0123456789"))
_STANDARD_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}( (?!00:00:00)[0-9:]{8})?")
_SAME_WORD = dict.fromkeys(("NULL", "None", "null", "nan", "NaN", "NaT", "<NA>"), "")
_SAME_WORD |= {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


class ColumnValues(NamedTuple):
    values: list[Value]
    places: int = 0
    units: Sequence[str] = ()
    """One for each cell, or none at all."""
    month_first: list[Value] | None = None
    """The other meaning, where no date shows whether the day or the month comes first."""


@dataclass
class ResultColumn:
    name: str
    cells: Sequence[str]

    @cached_property
    def key(self) -> str:
        return plain(self.name)

    @cached_property
    def reading(self) -> ColumnValues:
        joined = "\n".join(self.cells) + "\n"
        if joined.count("\n") == len(self.cells) and _PLAIN.fullmatch(joined):
            fractions = set(re.findall(r"\.([0-9]+)", joined)) - {"0"}
            return ColumnValues(list(map(float, self.cells)), max(map(len, fractions), default=0))
        return _read(self.cells)

    @cached_property
    def numbers(self) -> list[float]:
        return [value for value in self.reading.values if isinstance(value, float)]

    @cached_property
    def distinct(self) -> set[Value]:
        return set(self.reading.values) - {""}

    @cached_property
    def is_counter(self) -> bool:
        """It only numbers the rows."""
        size = len(self.cells)
        return size > 2 and self.distinct in (set(range(size)), set(range(1, size + 1)))

    def direction(self, groups: Iterable[Sequence[int]] | None = None) -> int:
        """1 if it only rises, -1 if it only falls, and else 0. `groups` are runs of rows."""
        is_long = groups is None and len(self.cells) > _SAMPLE * 5
        if is_long and not ResultColumn("", self.cells[:: len(self.cells) // _SAMPLE]).direction():
            return 0
        values, found = self.reading.values, 0
        runs = [values] if groups is None else [[values[at] for at in run] for run in groups]
        if self.numbers:
            spellings: list[list[list[Any]]] = [
                [[value for value in run if isinstance(value, float)] for run in runs]
            ]
        else:
            texts = [[str(value) for value in run if value] for run in runs]
            spellings = [texts, [list(map(str.casefold, run)) for run in texts]]
        for keys in spellings:
            rises, falls = (all(all(map(op, run, run[1:])) for run in keys) for op in (le, ge))
            found = found or rises - falls
        return found


@dataclass
class ResultGrid:
    columns: list[ResultColumn]
    beside: list[str] = field(default_factory=list)
    """The lines that are no rows, such as titles and totals."""
    has_index: bool = False
    """It came with the nameless column of row numbers that pandas writes."""

    @classmethod
    def of(cls, names: Sequence[str], rows: Sequence[Sequence[str]]) -> "ResultGrid":
        width = max(len(names), max(map(len, rows), default=0))
        if min(map(len, rows), default=width) < width:
            rows = [[*row, *[""] * (width - len(row))] for row in rows]
        cells = [[row[at] for row in rows] for at in range(width)]
        columns = [ResultColumn(name or "", c) for name, c in zip_longest(names, cells)]
        is_nameless = width > 1 and any(names) and not names[0].strip()
        has_index = is_nameless and all(map(str.isdigit, cells[0]))
        return cls(columns[has_index:], has_index=has_index)

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def _read(cells: Sequence[str]) -> ColumnValues:
    """Cells that differ only in their digits are of one shape, which is looked at once."""
    texts = {cell: cell.strip() for cell in set(cells)}
    # Spaces round a text are kept, since to trim them may be the task.
    meant: dict[str, Value] = {
        cell: _SAME_WORD.get(text, text and unicodedata.normalize("NFC", cell))
        for cell, text in texts.items()
    }
    shapes = defaultdict(list)
    for cell, text in texts.items():
        shapes[text.encode(errors="replace").translate(_SHAPE)].append(cell)
    examples = {texts[like[0]]: like for shape, like in shapes.items() if _HAS_DIGIT(shape)}
    mark, places = decimal_mark(examples), 0
    units: dict[str, str] = {}
    days: dict[str, dict[str, str]] = {}
    for example, like in examples.items():
        if number := number_of(example, mark) or number_of(example, "."):
            meant |= _numbers(like, example, mark)
            places = max(places, number.places)
            units |= dict.fromkeys(like if number.unit else (), number.unit)
        elif is_date(example) and not _STANDARD_DATE.fullmatch(example):
            days |= {cell: moments for cell in like if (moments := moments_of(texts[cell]))}
    orders = [order for order in ("dmy", "mdy") if all(order in day for day in days.values())]
    is_unsure = any(len(set(day.values())) > 1 for day in days.values())
    readings = []
    for order in orders[: 1 + is_unsure] or [""]:
        meant |= {cell: day.get(order) or min(day.values()) for cell, day in days.items()}
        readings.append(list(map(meant.__getitem__, cells)))
    each_unit = [units.get(cell, "") for cell in cells] if units else ()
    return ColumnValues(readings[0], places, each_unit, *readings[1:])


def _numbers(cells: list[str], example: str, mark: str) -> dict[str, float]:
    """The cells have the shape of the example, and so its sign and its decimals."""
    digits, _ = amount_of(example, mark) or amount_of(example, ".") or ("", "")
    if "e" in digits.lower():
        found = {cell: number_of(cell.strip(), mark) for cell in cells}
        return {cell: number.value for cell, number in found.items() if number}
    form = b"-" * digits.startswith("-") + b"%%se-%d" % len(digits.partition(".")[2])
    return {cell: float(form % cell.encode().translate(None, _NO_DIGITS)) for cell in cells}


class Pair:
    """Two columns that are to hold the same, as values that can be compared."""

    def __init__(self, first: ResultColumn, second: ResultColumn, *, exact: bool) -> None:
        """With `exact`, only plain numbers may be spelled in another way."""
        self.columns = first, second
        self._exact = exact

    @cached_property
    def _aligned(self) -> tuple[list[list[Value]], list[int]]:
        readings = [column.reading for column in self.columns]
        values, places = [r.values for r in readings], [r.places for r in readings]
        if self._exact:
            return [list(map(_as_written, c.cells, c.reading.values)) for c in self.columns], places
        units = [set(reading.units) - {""} for reading in readings]
        sizes = [sum(map(abs, column.numbers)) for column in self.columns]
        for at, other in ((0, 1), (1, 0)):
            swapped = readings[at].month_first
            if swapped and not readings[other].month_first and set(swapped) == set(values[other]):
                values[at] = swapped
            if units[at] == {"%"} and not units[other] and sizes[at] > 10 * sizes[other]:
                values[at] = [v / 100 if isinstance(v, float) else v for v in values[at]]
                places[at] += 2
        if len(units[0] | units[1]) > 1:
            values = [
                [f"{v} {unit}" if unit else v for v, unit in zip_longest(side, reading.units)]
                for side, reading in zip(values, readings, strict=True)
            ]
        return values, places

    @property
    def values(self) -> list[list[Value]]:
        return self._aligned[0]

    @cached_property
    def _largest(self) -> float:
        return max((abs(v) for side in self.values for v in side if type(v) is float), default=0)

    def is_near(self, first: Value, second: Value) -> bool:
        if first == second or isinstance(first, str) or isinstance(second, str):
            return first == second
        places, size = self._aligned[1], max(abs(first), abs(second))
        # A column that is rounded to one place is so in its small values too.
        is_rounded = min(places) == 1 and self._largest >= 1
        return abs(first - second) <= slack(places[0], places[1], max(size, is_rounded))

    def keys(self) -> list[list[Value]]:
        """Values of which equal ones are near. Nearly all that are near are equal."""
        places = self._aligned[1]
        if places[0] == places[1] or min(places) < 2:
            return self.values
        fewer = min(places)
        return [[round(v, fewer) if type(v) is float else v for v in side] for side in self.values]

    @cached_property
    def is_alike(self) -> bool:
        """Whether they hold the same values, in whatever order."""
        texts = [sorted(v for v in side if isinstance(v, str)) for side in self.values]
        numbers = [sorted(v for v in side if isinstance(v, float)) for side in self.values]
        return texts[0] == texts[1] and (
            numbers[0] == numbers[1] or all(map(self.is_near, *numbers))
        )


def _as_written(cell: str, value: Value) -> Value:
    return value if isinstance(value, float) and _PLAIN.fullmatch(f"{cell}\n") else cell

"""Keep true the figures that are typed around a table: totals, counts, balances.

What a figure stands for is found by experiment: it is the measure of the old rows that gives it.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

from runner.formats.tables.edits import StoredTable, TableEdit
from runner.formats.tables.records import Record
from runner.formats.tables.spelling import is_number, numbers_in
from runner.formats.tables.sums import Label, label_of

NewFigures = dict[tuple[int, int], Decimal | timedelta | None]
"""By line and column. None is for a figure that changes in a way that is not known for sure."""
_CENTS = 0.0151
_MOST_GROUPS = 50
_BY_CHANCE = 100
"""A whole number below this may be a count or a sum by chance."""
_STATISTICS = ("last", "first", "mean", "least", "most")
_DURATION = re.compile(r"(-?)(\d+):(\d\d)(?::(\d\d))?")


class _Measure(NamedTuple):
    kind: str
    column: int | None = None
    of: object = None
    """A second column, or the group of rows that it is about."""


class _Rows:
    """A table's values by column, and the line at which each row stands."""

    def __init__(self, lines: list[int], columns: dict[int, list[Any]], amounts: list[int]) -> None:
        self.lines, self._columns = lines, columns
        self.amounts = {at: list(map(_amount, columns[at])) for at in amounts}

    def sums(self, top: int, bottom: int) -> dict[_Measure, float]:
        """Of the rows between two lines."""
        first, last = bisect_left(self.lines, top), bisect_left(self.lines, bottom)
        sums = {
            _Measure("sum", at): math.fsum(filter(None, amounts[first:last]))
            for at, amounts in self.amounts.items()
        }
        return sums | {_Measure("count"): last - first}

    @cached_property
    def measures(self) -> dict[_Measure, float]:
        """Of all the rows, the likeliest first."""
        found = self.sums(0, max(self.lines, default=0) + 1)
        for one, other in permutations(self.amounts, 2):
            net = found[_Measure("sum", one)] - found[_Measure("sum", other)]
            found[_Measure("net", one, other)] = net
        given = {at: [n for n in column if n is not None] for at, column in self.amounts.items()}
        for at, amounts in given.items():
            found[_Measure("gains", at)] = math.fsum(n for n in amounts if n > 0)
            found[_Measure("losses", at)] = losses = math.fsum(n for n in amounts if n < 0)
            found[_Measure("spent", at)] = -losses
        for group, rows in self._groups():
            found[_Measure("count", None, group)] = len(rows)
            for at, column in self.amounts.items():
                amounts = [column[row] or 0 for row in rows]
                found[_Measure("part", at, group)] = math.fsum(amounts)
        for at, amounts in given.items():
            if amounts:
                mean = math.fsum(amounts) / len(amounts)
                values = amounts[-1], amounts[0], mean, min(amounts), max(amounts)
                found.update(zip((_Measure(k, at) for k in _STATISTICS), values, strict=True))
        return found

    def _groups(self) -> Iterator[tuple[tuple[int, str], list[int]]]:
        """The rows that share a word, such as a status, in a column."""
        for at in self._columns:
            groups = defaultdict(list)
            for row, value in enumerate(self._columns[at]):
                if isinstance(value, str) and at not in self.amounts:
                    groups[at, value].append(row)
            if len(groups) <= _MOST_GROUPS:
                yield from groups.items()


def _amount(value: Any) -> float | None:
    """A duration counts in seconds."""
    if isinstance(value, time):
        return value.hour * 3600 + value.minute * 60 + value.second
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value) if is_number(value) else None


@dataclass
class _Figure:
    record: Record
    column: int
    readings: list[Decimal]
    label: Label
    is_duration: bool = False
    is_alone: bool = True
    """Its cell holds no other figure."""

    @property
    def place(self) -> tuple[int, int]:
        return self.record.line, self.column

    @property
    def is_bare(self) -> bool:
        """It is not part of a name, as in `Week 12`."""
        return not re.search(r"[^\W\d_][^:\d]*\d", self.record.cells[self.column].split(":")[-1])

    @property
    def has_decimals(self) -> bool:
        return self.is_duration or any(int(n.as_tuple().exponent) < 0 for n in self.readings)

    def fits(self, value: float, is_rounded: bool = False) -> bool:
        for figure in self.readings:
            rounding = 10 ** int(figure.as_tuple().exponent) / 2 if is_rounded else 0
            if abs(value - float(figure)) <= max(rounding, _CENTS):
                return True
        return False


def _figures_in(record: Record) -> Iterator[_Figure]:
    label: Label = ""
    for column, cell in enumerate(map(str.strip, record.cells)):
        label = label_of(re.split(r"[:\d]", cell)[0]) or label
        if clock := _DURATION.fullmatch(cell):
            seconds = int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4] or 0)
            yield _Figure(record, column, [Decimal(f"{clock[1]}{seconds}")], label, True)
        elif readings := numbers_in(cell):
            shift = -2 if "%" in cell else 0
            yield _Figure(record, column, [n.scaleb(shift) for n in readings], label)
        elif readings := [n for word in cell.split() for n in numbers_in(word) if n % 1]:
            yield _Figure(record, column, readings, label, is_alone=False)


class _Change(NamedTuple):
    """What a figure was, by the measure that gives it, and what it is to be."""

    old: float
    new: float
    is_known: bool = True
    """False if it cannot be told how the figure was meant or rounded."""


class Figures:
    """Those of one table, as an edit changes them."""

    def __init__(self, old: StoredTable, edit: TableEdit) -> None:
        self._old, self._edit = old, edit
        self._figures = [figure for record in old.outside for figure in _figures_in(record)]
        self._totals = sorted(total.line for total in old.totals)

    def __bool__(self) -> bool:
        return bool(self._figures)

    def changed(self, results: Mapping[tuple[int, int], Any] | None = None) -> NewFigures:
        """`results` are the values of computed cells, by their indexes as in the edit's `cells`."""
        if not self._figures:
            return {}
        before, after = self._tables(results or {})
        if not before.lines:
            return self._first_totals(after)
        changes = {f.place: self._change(f, before, after) for f in self._figures}
        is_summary = any(changes[f.place] and self._is_sure(f) for f in self._figures)
        found: NewFigures = {}
        for figure in self._figures:
            change = changes[figure.place]
            if figure.column in self._edit.dropped and self._is_total(figure):
                continue
            if change is None:
                if self._may_follow(figure, before, after):
                    found[figure.place] = None
            elif abs(change.new - change.old) > 1e-9:
                if self._is_sure(figure) or (figure.is_bare and is_summary and change.old):
                    is_known = change.is_known and figure.is_alone
                    found[figure.place] = _typed(change.new, figure) if is_known else None
                elif figure.is_bare:
                    found[figure.place] = None
        return found

    def _first_totals(self, after: _Rows) -> NewFigures:
        """Under a table with no rows yet, a total of 0 is the sum of its column."""
        return {
            figure.place: _typed(after.measures[_Measure("sum", figure.column)], figure)
            for figure in self._figures
            if figure.label == "total" and figure.fits(0) and figure.column in after.amounts
        }

    def _tables(self, results: Mapping[tuple[int, int], Any]) -> tuple[_Rows, _Rows]:
        """Before and after. A dropped column stays, since a figure about it is still true."""
        old, edit = self._old, self._edit
        places, index = old.places, {line: at for at, line in enumerate(old.places.rows)}
        before = {place: [row[at] for row in old.values] for at, place in enumerate(places.columns)}
        after = {
            place: [None if line is None else values[index[line]] for line in edit.rows]
            for place, values in before.items()
        }
        amounts = [
            place
            for place, values in before.items()
            if not values or any(_amount(value) is not None for value in values)
        ]
        for (row, at), value in {**edit.cells, **results}.items():
            if (place := edit.columns[at]) is None:
                continue
            if isinstance(value, str) and place in amounts:
                value = _read(value, old.readings[places.columns.index(place)].mark)
            after[place][row] = value
        landed = [line or min(places.rows, default=0) for line in edit.landing_places()]
        return _Rows(places.rows, before, amounts), _Rows(landed, after, amounts)

    def _is_total(self, figure: _Figure) -> bool:
        return figure.record.line in self._totals and not self._is_above(figure)

    def _is_above(self, figure: _Figure) -> bool:
        return figure.record.line < self._old.places.rows[0]

    def _is_sure(self, figure: _Figure) -> bool:
        """Whether a measure would hardly give this figure by chance."""
        if self._is_total(figure) or figure.label:
            return True
        is_large = abs(figure.readings[0]) >= _BY_CHANCE
        is_apt = is_large or not self._is_above(figure)
        return any(figure.readings) and (figure.has_decimals or (figure.is_bare and is_apt))

    def _change(self, figure: _Figure, before: _Rows, after: _Rows) -> _Change | None:
        """None if nothing in the rows gives the figure."""
        if figure.label == "opening":
            return _Change(0, 0)
        line, is_total = figure.record.line, self._is_total(figure)
        own = figure.column if is_total and figure.column in before.amounts else None
        above = max((total for total in self._totals if total < line), default=0)
        for top in (above, 0) if is_total else ():
            for measure, value in before.sums(top, line).items():
                is_apt = own is None or measure.column in (own, None)
                if is_apt and figure.fits(value, is_rounded=True):
                    return _Change(value, after.sums(top, line)[measure])
        fitting = (
            (measure, value)
            for measure, value in before.measures.items()
            if (own is None or measure.column in (own, None))
            and figure.fits(value, is_rounded=bool(figure.label) and measure.kind == "mean")
            and _is_likely(measure, figure, before)
        )
        if not (likeliest := next(fitting, None)):
            return self._balance(figure, before, after)
        measure, value = likeliest
        new = after.measures.get(measure, 0)
        if measure.kind not in _STATISTICS:
            return _Change(value, new)
        is_last_balance = figure.label == "closing" and measure.kind == "last"
        return self._balance(figure, before, after) or _Change(value, new, is_last_balance)

    def _balance(self, figure: _Figure, before: _Rows, after: _Rows) -> _Change | None:
        """A closing balance is an opening one, and what the rows add to that or take from it."""
        bases = (
            base
            for base in self._figures
            if base.label == "opening" or (base.place < figure.place and base.label != "closing")
        )
        for base in bases if self._is_sure(figure) else ():
            is_named = base.label == "opening" or figure.label == "closing"
            for start in map(float, base.readings):
                for measure, sign, value in _movements(before):
                    if value and figure.fits(start + sign * value):
                        new = start + sign * after.measures.get(measure, 0)
                        # Without names, only a plain sum shows which balance follows from which.
                        is_known = is_named or (measure.kind, sign) == ("sum", 1)
                        return _Change(start + sign * value, new, is_known)
        return None

    def _may_follow(self, figure: _Figure, before: _Rows, after: _Rows) -> bool:
        """Whether a figure that nothing explains stands under amounts that change."""
        if figure.label == "closing":
            columns = list(before.amounts)
        elif figure.column in before.amounts and figure.is_bare and not self._is_above(figure):
            columns = [figure.column]
        else:
            return False
        measures = (_Measure(kind, at) for at in columns for kind in ("sum", "mean"))
        return any(
            not math.isclose(before.measures.get(one, 0), after.measures.get(one, 0), abs_tol=1e-9)
            for one in measures
        )


def _is_likely(measure: _Measure, figure: _Figure, rows: _Rows) -> bool:
    """There are many statistics and groups, so that one of them fits a plain number easily."""
    if measure.kind in _STATISTICS or measure.kind == "net":
        return bool(figure.label) or figure.has_decimals
    if not isinstance(measure.of, tuple):
        return True
    if re.search(rf"(?i)(?<!\w){re.escape(measure.of[1])}s?(?!\w)", " ".join(figure.record.cells)):
        return True
    has_several = rows.measures[_Measure("count", None, measure.of)] > 1
    return measure.kind == "part" and has_several and any(n % 1 for n in figure.readings)


def _movements(rows: _Rows) -> Iterator[tuple[_Measure, int, float]]:
    for measure, value in rows.measures.items():
        if measure.kind in ("sum", "net"):
            yield measure, 1, value
        if measure.kind == "sum":
            yield measure, -1, value


def _read(text: str, mark: str) -> Decimal | None:
    """An amount that was given as text."""
    figure = next(_figures_in(Record(0, [text])), None)
    return figure.readings[-1 if mark == "," else 0] if figure else None


def _typed(amount: float, figure: _Figure) -> Decimal | timedelta:
    if figure.is_duration:
        return timedelta(seconds=round(amount))
    return Decimal(f"{round(amount, 8):.15g}")

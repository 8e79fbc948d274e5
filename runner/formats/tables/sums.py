"""Tell the rows that sum a table up from its data: by their figures, their gaps and their words."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable
from itertools import product
from typing import Literal, NamedTuple

from runner.formats.tables.layout import cell_at, filled, typed_columns
from runner.formats.tables.numbers import magnitudes
from runner.formats.tables.records import Record
from runner.formats.tables.type_inference import kind_of

Verdict = Literal["data", "total", "apart", "unsure"]
"""A row that is `apart` is neither data nor the sum of any, such as a heading."""
Label = Literal["total", "part", "statistic", "tax", "opening", "closing", ""]
"""`part` has a word for "total" among others, as `North Total` and `Total Wine` do."""

_TOTAL = (
    "total|totals|totale|totaal|totalt|totaux|sum|summe|summa|somme|suma|gesamt|gesamtsumme|"
    "gesamtbetrag|gesamtergebnis|zwischensumme|insgesamt|eindtotaal|i alt|yhteensä|kokku|kopā|"
    "iš viso|razem|ogółem|celkem|spolu|összesen|ukupno|skupaj|toplam|jumlah|tổng cộng|σύνολο|"
    "итого|всего|разом|общо|合計|合计|总计|總計|総計|小计|小計|합계|소계|총계|รวม|المجموع"
)
_LABELS: dict[Label, str] = {
    "total": f"(?:(?:grand|sub|sous|overall|genel|ara)[ -]?)?(?:{_TOTAL})",
    "opening": r"(?:(?:opening|beginning|starting|previous) balance|balance (?:brought forward|b/f)"
    r"|(?:anfangs|begin)saldo|anfangsbestand|alter saldo|saldo (?:inicial|iniziale|anterior)"
    r"|ancien solde|solde initial)\b.*",
    "closing": r"(?:(?:closing|ending) balance|balance (?:carried forward|c/f)|ei?ndsaldo"
    r"|endbestand|neuer saldo|saldo finale?|nouveau solde|solde final)\b.*",
    "part": rf"(?:{_TOTAL})\b.*|.*\b(?:(?:sub)?(?:{_TOTAL})|ergebnis)|übertrag"
    "|(?:carried|brought) forward",
    "statistic": "average|avg|mean|median|count|min|minimum|max|maximum|durchschnitt|mittelwert",
    "tax": r"(?:sales tax|tax|vat|gst|mwst|ust|tva|iva|btw|moms|ндс)\b.*",
}
_LABEL = re.compile(rf"\W*(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _LABELS.items())})\W*")
# A far cheaper test, which every label passes.
_STEMS = re.compile(
    f"{_TOTAL}|{_LABELS['statistic']}|balance|saldo|bestand|solde|ergebnis|forward|übertrag|"
    "tax|vat|gst|mwst|ust|tva|iva|btw|moms|ндс"
)
# These are no labels by themselves, but they speak for a row that equals the sum.
_WHOLE = re.compile(r"(?i)\W*(all|alle|alles|overall|combined|net|tous|todos|tutti)\b.*|.*:\s*")
_BALANCE = re.compile(r"(?i)\W*(balance|saldo|solde|kontostand)\W*")
_SAMPLE = 2000
_BY_CHANCE = 200
"""A sum that chance would give less than once in this many tries is no accident."""
_SMALL = 20
"""Whole numbers up to this are the sum of a few others all the time."""


def label_of(text: str) -> Label:
    found = _LABEL.fullmatch(text.lower()) if len(text) < 60 else None
    return next((label for label in _LABELS if found and found[label]), "")


class _Look(NamedTuple):
    """What sets a row apart, other than its figures."""

    label: Label
    gaps: int
    """Its empty cells, in columns where the data has none."""
    texts: int
    is_dated: bool
    is_misplaced: bool
    """It starts with words, where the data has a date or a number."""

    @property
    def is_bare(self) -> bool:
        """It lacks what would make it an entry."""
        return self.is_misplaced or (self.gaps > 0 and self.texts < 2 and not self.is_dated)


class Sums:
    """Is told of each row of data in turn, and judges the rows that stand out."""

    def __init__(self, sample: list[Record], used: list[int], is_whole: bool) -> None:
        rows = [record.cells for record in sample[:_SAMPLE]]
        self._used, self._sample, self._is_whole = used, rows, is_whole and len(rows) < _SAMPLE
        self._words: set[str] = set()
        """Those that only the subtotals have."""
        self._words_are_sure = False
        labels = [self.label(cells) for cells in rows]
        self._has_balances = {"opening", "closing"} <= set(labels)
        plain = [record for record, label in zip(sample, labels, strict=False) if not label]
        while len(plain) > 1 and filled(plain[-1].cells) == 1:
            plain.pop()
        self.typed = typed_columns(plain[: min(max(len(plain) * 3 // 4, 1), 100)])
        self._figures = [at for at, kind in self.typed.items() if kind != "date"]
        self._dates = [at for at, kind in self.typed.items() if kind == "date"]

        self._subtotals = self._find_subtotals(rows)
        self._are_on_top = False
        """Each subtotal stands above its group, as in a pivot table."""
        if not self._subtotals and self._is_whole:
            found = self._find_subtotals([record.cells for record in reversed(plain)])
            # An order that stands above its lines is data, and so are they.
            self._are_on_top = bool(found) and not any(map(_is_entry, found))
            self._subtotals = found if self._are_on_top else []
        self._last_labelled = next(filter(self.label, reversed(rows)), None) if is_whole else None
        self._is_closed = False
        """The table's last total has been met."""
        self.always = self._always_filled([record.cells for record in plain[:500]])
        """The columns in which the rows of data have no gap."""

        self._unsummed: list[list[str]] = []
        self._recent: deque[list[str]] = deque(maxlen=20)
        self._count = 0
        self._sums = {(at, way): 0.0 for at in self._figures for way in (0, 1)}
        """Each column's sum so far, with a decimal point and with a decimal comma."""
        self._top = (0, dict(self._sums))
        self._starts: deque[tuple[int, dict[tuple[int, int], float]]] = deque(maxlen=50)
        """How many rows there were, and their sums, at each total."""

    def add(self, cells: list[str]) -> None:
        self._count += 1
        self._recent.append(cells)
        self._unsummed.append(cells)
        if len(self._unsummed) > 10_000:
            self._catch_up()

    def label(self, cells: list[str]) -> Label:
        text = "\x1f".join(cells).lower()
        for cell in text.split("\x1f") if _STEMS.search(text) else ():
            if label := label_of(cell):
                return label
        return "part" if self._words and self._words & _words_in(cells) else ""

    def stands_out(self, cells: list[str], near: list[list[str]]) -> bool:
        """Whether a row of a large file could be a total, going by the rows `near` it."""
        others, look = [*self._sample[:200], *near], self._look(cells)
        if look.label or look.gaps:
            return True
        if any(_largest([cells], at) > 20 * _largest(others, at) > 0 for at in self._figures):
            return True
        # Debits and credits may add up to little, but a total's label is still a new word.
        for at in set(self.always) - set(self.typed) if not look.is_dated else ():
            known = {cell_at(row, at) for row in others}
            if cell_at(cells, at) not in known and 2 * len(known) < len(others):
                return True
        return False

    def opens(self, first: list[str], total: list[str]) -> bool:
        """Whether the first row is like the total and unlike the data, as a balance would be."""
        others = self._sample[1:-1]
        undated = (at for at in self._dates if not cell_at(first, at) + cell_at(total, at))
        if self.label(total) == "total" or not self._figures_in(first):
            return False
        return any(all(cell_at(row, at) for row in others) for at in undated)

    def judge(self, cells: list[str], rows_below: int | None = None) -> Verdict:
        """`rows_below` is given near the end of the table."""
        is_edge = rows_below is not None or not self._count
        may_have_gaps = "" in cells or len(cells) <= self._used[-1]
        if not (is_edge or self.label(cells) or (may_have_gaps and self._gaps(cells))):
            return "data"
        look, is_last = self._look(cells), rows_below == 0
        verdict: Verdict
        if self._are_on_top and cells in self._subtotals:
            verdict = "apart"
        elif look.label in ("opening", "closing"):
            verdict = self._judge_balance(cells, look, is_last)
        elif look.label in ("statistic", "tax"):  # Max is a name too, and tax an expense.
            verdict = "apart" if self._is_summary(cells, look, rows_below) else "data"
        elif look.label:
            verdict = self._judge_labelled(cells, look, is_last)
        else:
            verdict = self._judge_by_figures(cells, look, rows_below)
        if verdict == "total":
            self._is_closed = cells is self._last_labelled
            self._catch_up()
            self._starts.append((self._count, dict(self._sums)))
        return verdict

    def _judge_balance(self, cells: list[str], look: _Look, is_last: bool) -> Verdict:
        if self._has_balances or (look.label == "closing" and (look.is_bare or self._odds(cells))):
            return "total"
        is_at_an_end = is_last or not self._count
        is_among_the_amounts = set(self._figures_in(cells)) & set(self.always)
        return "unsure" if is_among_the_amounts and (look.is_bare or is_at_an_end) else "data"

    def _judge_labelled(self, cells: list[str], look: _Look, is_last: bool) -> Verdict:
        if is_last and filled(cells) < len(self._used) and (filled(cells) == 1 or not self._count):
            return "apart"  # as in `Total: 3`, or in a month with no rows
        is_plain = look.label == "total" and not look.is_dated
        is_expected = is_plain or look.gaps or self._subtotals or self._starts
        odds = self._odds(cells, fewest=1 if is_expected else 2, slack=0.01 if is_plain else 0)
        is_known = self._words_are_sure or any(map(label_of, cells))
        if odds and (is_plain or (is_known and look.texts < 2) or math.prod(odds) >= _BY_CHANCE):
            return "total"
        if is_plain and not self._count and self._odds_of_those_below(cells):
            return "total"
        first = self._used[0]
        lacks_key = first in self.typed and kind_of(cell_at(cells, first)) != self.typed[first]
        if look.is_bare and (is_plain or lacks_key or look.gaps > 1):
            return "total"
        if self._follows_total and (look.is_bare or (is_plain and is_last)):
            return "total"
        large_enough = self._could_be_sums(cells)
        if is_plain or look.is_bare or odds:
            is_suspect = any(large_enough)
        else:
            is_suspect = is_last and bool(large_enough) and all(large_enough)
        return "unsure" if is_suspect and not look.is_dated else "data"

    def _judge_by_figures(self, cells: list[str], look: _Look, rows_below: int | None) -> Verdict:
        if self._is_heading(cells):
            return "apart"
        if not self._count:
            odds_on_top = self._odds_of_those_below(cells)
            if odds_on_top and look.is_bare and not look.texts:
                return "total"
            return "unsure" if odds_on_top >= _BY_CHANCE else "data"
        if self._follows_total and rows_below is not None:
            if look.is_bare and not self._subtotals:
                return "apart"  # The shipping under a subtotal.
            is_remark = self._is_closed and rows_below < 4 and not _is_entry(cells)
            if is_remark and self._figures_in(cells) and not self._odds(cells):
                return "unsure"  # It may be the budget that is left, or a late addition.
        if odds := self._odds(cells, fewest=1 if self._subtotals and look.is_bare else 2):
            return self._judge_sum(cells, look, odds, rows_below == 0)
        return "unsure" if rows_below == 0 and self._looks_final(cells, look) else "data"

    def _judge_sum(
        self, cells: list[str], look: _Look, odds: list[float], is_last: bool
    ) -> Verdict:
        """For a row that equals the sum of those above it, and has no known label."""
        if self._goes_on(cells):
            return "data"
        figures, first = self._figures_in(cells), self._used[0]
        is_sure, is_all_sums = math.prod(odds) >= _BY_CHANCE, len(figures) == len(odds)
        is_small = _is_small(value for at in figures for value in _figure(cells, at))
        lacks_key = look.is_misplaced or (first in self.always and not cell_at(cells, first))
        if look.is_bare and lacks_key and (is_last or not is_small):
            return "total"
        if look.is_bare and (look.texts or is_all_sums) and (is_sure or self._subtotals):
            return "total"
        terms = max(sum(any(_figure(row, at)) for row in self._recent) for at in figures)
        name = cell_at(cells, first)
        is_named = is_last and is_all_sums and look.texts > 0 and not look.is_dated
        if is_named and (self._starts or (is_sure and terms > 2) or _WHOLE.fullmatch(name)):
            return "total"
        if (look.is_dated and terms < 3) or max(odds) == 1:
            return "data"
        if is_named and (terms > 2 or self._is_named_unlike(name)):
            return "unsure"
        is_suspect = (is_last and look.is_bare) or (is_named and len(odds) > 1)
        return "unsure" if is_sure or (is_suspect and (terms > 2 or not is_small)) else "data"

    def _is_named_unlike(self, name: str) -> bool:
        """The rows above have one name but for its digits, as `Week 1` and `Week 2` do."""
        *others, own = (
            re.sub(r"\d+", "0", text)
            for text in (*(cell_at(row, self._used[0]) for row in self._recent), name)
        )
        return len(set(others)) == 1 and own not in others

    def _looks_final(self, cells: list[str], look: _Look) -> bool:
        """Whether a last row that is no sum may be a balance, or a total that is out of date."""
        figures = self._figures_in(cells)
        if not figures or not self._dates:
            return bool(figures) and look.is_misplaced
        # A row with a name may only lack a date that is yet to come, so it must stand out more.
        times = 2 if cell_at(cells, self._used[0]) else 1
        is_largest = self._count > 2 and any(
            _largest([cells], at) > times * _largest(self._recent, at) for at in figures
        )
        is_balance = any(map(_BALANCE.fullmatch, cells)) and set(figures) & set(self.always)
        return look.is_misplaced or (look.is_bare and is_largest) or bool(is_balance)

    def _odds(self, cells: list[str], fewest: int = 2, slack: float = 0) -> list[float]:
        """For each column in which the row has the sum of those above: how unlikely that is."""
        self._catch_up()
        odds: dict[int, float] = {}
        for (at, way), now in self._sums.items():
            if not (total := _figure(cells, at)[way]):
                continue
            above = [_figure(row, at)[way] for row in self._recent]
            step = _step(above)
            unit = math.gcd(round(step * 100), 100) / 100
            # A whole number under amounts with cents may have been rounded.
            is_rounded = total.is_integer() and not step.is_integer()
            for count, sums in (self._top, *self._starts):
                off, terms = abs(now - sums[at, way] - total), self._count - count
                if terms < fewest:
                    continue
                if off < 0.0051 + abs(total) * 1e-11:
                    # A price that comes twice is no coincidence, where the rest cancels out.
                    odds[at] = 1 if terms > 1 and total in above else abs(total) / step
                elif off < 1.01 * unit < abs(total) / _BY_CHANCE and unit > 0.01:
                    odds.setdefault(at, abs(total) / (3 * unit))  # Each row was rounded.
                elif off <= max(0.0151, 0.5 if is_rounded else 0, slack * abs(total)):
                    odds.setdefault(at, abs(total) / max(2 * off, 1 if is_rounded else 0.03))
        return list(odds.values())

    def _catch_up(self) -> None:
        for at in self._figures if self._unsummed else ():
            column = Counter(row[at] for row in self._unsummed if at < len(row))
            for cell, count in column.items():
                for way, value in enumerate(_figure([cell], 0)):
                    self._sums[at, way] += count * value
        self._unsummed.clear()

    def _find_subtotals(self, rows: list[list[str]]) -> list[list[str]]:
        """Rows that each sum the rows since the last of them, and share a gap or a word."""
        for at, way in product(self._figures, (0, 1)):
            values = [_figure(cells, at)[way] for cells in rows]
            for fewest in (2, 1):  # A group may have one row, but a value may also come twice.
                places = _running_sums(values, fewest)
                if len(places) < 2 or _is_small(values[place] for place in places):
                    continue
                found = [rows[place] for place in places]
                # The last of the others may be the grand total.
                others = [cells for place, cells in enumerate(rows) if place not in places][:-1]
                if not any(map(_is_entry, found)):  # as the credit that balances some debits is
                    self._words = set.intersection(*map(_words_in, found))
                    self._words -= {word for cells in others for word in _words_in(cells)}
                    odds = (abs(values[place]) / _step(values) for place in sorted(places)[:9])
                    self._words_are_sure = math.prod(odds) >= _BY_CHANCE
                if self._words or any(
                    not any(cell_at(cells, key) for cells in found)
                    and all(cell_at(cells, key) for cells in others if filled(cells) > 1)
                    for key in self._used
                ):
                    return found
        return []

    def _always_filled(self, rows: list[list[str]]) -> list[int]:
        """Totals are mostly near the end, and one that is not shows by its lack of a date."""
        body = [row for row in rows if row not in self._subtotals and not self._is_heading(row)]
        undated = [row for row in body if not any(cell_at(row, at) for at in self._dates)]
        if len(undated) == 1 and len(body) > 3:
            body.remove(undated[0])
        body = body[: max(len(body) * 3 // 4, 1)]
        return [at for at in self._used if body and all(cell_at(row, at) for row in body)]

    def _look(self, cells: list[str]) -> _Look:
        kinds = list(map(kind_of, cells))
        return _Look(
            label=self.label(cells),
            gaps=self._gaps(cells),
            texts=kinds.count("text"),
            is_dated="date" in kinds,
            is_misplaced=self._is_misplaced(cells),
        )

    def _gaps(self, cells: list[str]) -> int:
        return sum(not cell_at(cells, at) for at in self.always)

    def _figures_in(self, cells: list[str]) -> list[int]:
        return [at for at in self._figures if any(_figure(cells, at))]

    @property
    def _follows_total(self) -> bool:
        return bool(self._starts) and self._starts[-1][0] == self._count > 0

    def _is_misplaced(self, cells: list[str]) -> bool:
        first = self._used[0]
        return first in self.typed and kind_of(cell_at(cells, first)) == "text"

    def _is_heading(self, cells: list[str]) -> bool:
        """Words alone in a row, where the others have a date or a number."""
        return len(self._used) > 2 and self._is_misplaced(cells) and filled(cells) == 1

    def _goes_on(self, cells: list[str]) -> bool:
        """Whether the row has the next of the numbers that count the rows."""
        ids = [cell_at(row, self._used[0]) for row in (*self._recent, cells)][-3:]
        return all(map(str.isdecimal, ids)) and int(ids[-1]) - int(ids[0]) == len(ids) - 1

    def _could_be_sums(self, cells: list[str]) -> list[bool]:
        """For each figure. A sum of positive numbers is at least the largest of them."""
        since = self._count - (self._starts[-1][0] if self._starts else 0)
        near = list(self._recent)[-since:] if self._count else self._sample[1:3]
        return [
            max(_figure(cells, at)) >= _largest(near, at)
            or any(min(_figure(row, at)) < 0 for row in near)
            for at in self._figures_in(cells)
        ]

    def _is_summary(self, cells: list[str], look: _Look, rows_below: int | None) -> bool:
        if _is_entry(cells):
            return False
        if look.label == "tax":
            return self._follows_total and rows_below is not None and not self._subtotals
        return self._follows_total or look.is_misplaced or self._is_mean(cells)

    def _is_mean(self, cells: list[str]) -> bool:
        self._catch_up()
        return self._count > 1 and any(
            total and abs(total / self._count - _figure(cells, at)[way]) < 0.051
            for (at, way), total in self._sums.items()
        )

    def _odds_of_those_below(self, cells: list[str]) -> float:
        """As `_odds`, for a first row. It is 0 if the row is no sum."""
        for at, way in self._sums if self._is_whole else ():
            below, total = [_figure(row, at)[way] for row in self._sample[1:]], _figure(cells, at)
            if abs(sum(below) - total[way]) < 0.0051 and sum(map(bool, below)) > 2:
                return abs(total[way]) / _step(below)
        return 0


def _figure(cells: list[str], at: int) -> tuple[float, float]:
    """The number in a cell under each decimal mark, or the minutes of a duration."""
    cell = cell_at(cells, at)
    if ":" in cell and (span := re.fullmatch(r"(-?)(\d{1,6}):(\d\d)(?::(\d\d))?", cell)):
        minutes = int(span[2]) * 60 + int(span[3]) + int(span[4] or 0) / 60
        return -minutes if span[1] else minutes, 0.0
    return magnitudes(cell)


def _running_sums(values: list[float], fewest: int) -> set[int]:
    """Where a value is the sum of those since the last such place. Mere repeats do not count."""
    places, running, count, longest = set(), 0.0, 0, 0
    for place, value in enumerate(values):
        if value and count >= fewest and abs(value - running) < 0.0151:
            places.add(place)
            running, count, longest = 0, 0, max(longest, count)
        else:
            running, count = running + value, count + 1
    return places if longest > 1 else set()


def _is_entry(cells: list[str]) -> bool:
    """Whether a row says more than a label would: it has a date, or several cells of text."""
    kinds = list(map(kind_of, cells))
    return "date" in kinds or kinds.count("text") > 1


def _largest(rows: Iterable[list[str]], at: int) -> float:
    return max((abs(value) for row in rows for value in _figure(row, at)), default=0)


def _step(values: list[float]) -> float:
    """The largest amount of which all are multiples. The rounder they are, the likelier a sum."""
    return (math.gcd(*(round(value * 100) for value in values)) or 1) / 100


def _is_small(values: Iterable[float]) -> bool:
    return all(value % 1 == 0 and abs(value) <= _SMALL for value in values)


def _words_in(cells: list[str]) -> set[str]:
    return set(re.findall(r"[^\W\d]+|\*", " ".join(cells).lower()))

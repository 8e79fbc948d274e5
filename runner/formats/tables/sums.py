"""Tell the rows that sum a table up from its data: by their figures, their gaps and their words."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable
from typing import Literal

from runner.formats.tables.layout import cell_at, filled, typed_columns
from runner.formats.tables.numbers import magnitudes
from runner.formats.tables.records import Record
from runner.formats.tables.type_inference import kind_of

Verdict = Literal["data", "total", "apart", "unsure"]
"""A row that is `apart` is neither data nor the sum of any, such as a heading."""
Label = Literal["total", "part", "statistic", "opening", "closing", ""]

_TOTAL = (
    r"(?:(?:grand|sub|sous|overall)[ -]?)?(?:totals?|totale|totaal|totalt|sum|summe|summa|somme|"
    r"suma|gesamt(?:summe|betrag|ergebnis)?|zwischensumme|insgesamt|razem|итого|всего|[合总小][计計])"
)
_LABELS: dict[Label, str] = {
    "total": rf"{_TOTAL}",
    "part": rf"{_TOTAL}\b.*|.*\b(?:(?:sub-?)?total|summe|gesamt|ergebnis)",
    "statistic": "average|avg|mean|median|count|min(?:imum)?|max(?:imum)?|durchschnitt|mittelwert",
    "opening": r"(?:(?:opening|beginning|starting|previous) balance|balance (?:brought forward|b/f)"
    r"|anfangs(?:saldo|bestand)|alter saldo|saldo (?:inicial|anterior)|ancien solde)\b.*",
    "closing": r"(?:(?:closing|ending|new) balance|balance (?:carried forward|c/f)"
    r"|end(?:saldo|bestand)|neuer saldo|saldo final|nouveau solde)\b.*",
}
_LABEL = re.compile(rf"\W*(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _LABELS.items())})\W*")
# A far cheaper test, which every label passes.
_STEMS = re.compile(
    "tot|sum|somme|gesamt|ergebnis|razem|итого|всего|计|計|average|avg|mean|median|count|min|max|"
    "durchschnitt|mittelwert|balance|saldo|bestand|solde"
)
_BY_CHANCE = 200
"""A sum that chance would give less than once in this many tries is no accident."""


class Totals:
    """Is told of each row of data in turn, and judges the rows that stand out."""

    def __init__(self, sample: list[Record], used: list[int], is_whole: bool) -> None:
        rows = [record.cells for record in sample[:2000]]
        self._used, self._below, self._is_whole = used, rows, is_whole and len(rows) < 2000
        self._words: set[str] = set()
        labels = [self.label(cells) for cells in rows]
        self._has_balances = {"opening", "closing"} <= set(labels)
        plain = [record for record, label in zip(sample, labels, strict=False) if not label]
        while len(plain) > 1 and filled(plain[-1].cells) == 1:
            plain.pop()
        self.typed = typed_columns(plain[: min(max(len(plain) * 3 // 4, 1), 100)])
        self._figures = [at for at, kind in self.typed.items() if kind != "date"]
        subtotals = self._subtotals(rows)
        body = [r.cells for r in plain if r.cells not in subtotals and not self.is_heading(r.cells)]
        body = body[: min(max(len(body) * 3 // 4, 1), 400)]
        self.always = [at for at in used if body and all(cell_at(row, at) for row in body)]
        """The columns in which the rows of data have no gap."""
        self._keys = [at for at in self.always if self.typed.get(at) != "number" or at == used[0]]
        self._has_subtotals = bool(subtotals)
        self._unsummed: list[list[str]] = []
        self._recent: deque[list[str]] = deque(maxlen=20)
        self._count = 0
        self._sums = {(at, way): 0.0 for at in self._figures for way in (0, 1)}
        self._starts = deque([(0, dict(self._sums))], maxlen=50)
        """How many rows there were, and their sums, at the top and at each total."""

    def add(self, cells: list[str]) -> None:
        self._count += 1
        self._recent.append(cells)
        self._unsummed.append(cells)
        if len(self._unsummed) > 10_000:
            self._catch_up()

    def label(self, cells: list[str]) -> Label:
        text = "\x1f".join(cells).lower()
        if self._words and not self._words.isdisjoint(_words_in(cells)):
            return "part"
        for cell in text.split("\x1f") if _STEMS.search(text) else ():
            if len(cell) < 60 and (found := _LABEL.fullmatch(cell)):
                return next(label for label in _LABELS if found[label])
        return ""

    def is_heading(self, cells: list[str]) -> bool:
        """Words alone in a row, where the others have a date or a number."""
        return filled(cells) == 1 and len(self._used) > 2 and self._is_misplaced(cells)

    def stands_out(self, cells: list[str], near: list[list[str]]) -> bool:
        """Whether a row of a large file could be a total, going by the rows `near` it."""
        largest = ((at, self._largest([*self._below, *near], at)) for at in self._figures)
        is_large = any(max(map(abs, _figure(cells, at))) > 20 * top > 0 for at, top in largest)
        return bool(self.label(cells)) or self._has_gaps(cells) or is_large

    def opens(self, first: list[str], total: list[str]) -> bool:
        """Whether the first row is like the total and unlike the data, as a balance would be."""
        others = self._below[1:-1]
        dates = [at for at, kind in self.typed.items() if kind == "date"]
        undated = (at for at in dates if not cell_at(first, at) + cell_at(total, at))
        if self.label(total) == "total" or not any(any(_figure(first, n)) for n in self._figures):
            return False
        return any(all(cell_at(row, at) for row in others) for at in undated)

    def judge(self, cells: list[str], rows_below: int | None = None) -> Verdict:
        """`rows_below` is given near the end of the table."""
        label = self.label(cells)
        has_gaps = ("" in cells or len(cells) <= self._used[-1]) and self._has_gaps(cells)
        if not (label or has_gaps or rows_below is not None or not self._count):
            return "data"
        if label:
            verdict = self._judge_labelled(cells, label, has_gaps, rows_below == 0)
        else:
            verdict = self._judge_by_figures(cells, has_gaps, rows_below)
        if verdict == "total":
            self._catch_up()
            self._starts.append((self._count, dict(self._sums)))
        return verdict

    def _judge_labelled(
        self, cells: list[str], label: Label, has_gaps: bool, is_last: bool
    ) -> Verdict:
        kinds = Counter(map(kind_of, cells))
        is_bare = self._is_misplaced(cells) or (
            has_gaps and not kinds["date"] and kinds["text"] < 2
        )
        has_figure = any(any(_figure(cells, at)) for at in self.always if at in self._figures)
        if label in ("opening", "closing"):
            if self._has_balances or (label == "closing" and (is_bare or self._odds(cells))):
                return "total"
            return "unsure" if has_figure and (is_bare or label == "closing") else "data"
        if label == "statistic":  # Max is a name too.
            is_summary = self._follows_total or self._is_misplaced(cells) or self._is_mean(cells)
            return "apart" if is_summary and not kinds["date"] and kinds["text"] < 2 else "data"
        is_plain = label == "total" and not kinds["date"]
        if is_last and filled(cells) < len(self._used) and (filled(cells) == 1 or not self._count):
            return "apart"  # as in `Total: 3`, or in a month with no rows
        fewest = 1 if is_plain or has_gaps or self._has_subtotals or len(self._starts) > 1 else 2
        odds = self._odds(cells, fewest, slack=0.01 if is_plain else 0)
        if odds and (is_plain or kinds["text"] < 2 or math.prod(odds) >= _BY_CHANCE):
            return "total"
        gaps = sum(not cell_at(cells, at) for at in self.always)
        if is_bare and (is_plain or gaps > 1 or self._used[0] in self.typed or self._follows_total):
            return "total"
        is_suspect = not kinds["date"] and (is_plain or is_last or is_bare or odds)
        return "unsure" if is_suspect and self._could_be_sum(cells) else "data"

    def _judge_by_figures(self, cells: list[str], has_gaps: bool, below: int | None) -> Verdict:
        kinds = Counter(map(kind_of, cells))
        is_bare = has_gaps and not kinds["date"] and kinds["text"] < 2
        if self.is_heading(cells):
            return "apart"
        if is_bare and below is not None and self._follows_total and not self._has_subtotals:
            return "apart"  # The tax under a subtotal.
        if not self._count:
            return "unsure" if self._sums_those_below(cells) else "data"
        odds = self._odds(cells, 1 if self._has_subtotals and is_bare else 2)
        if not odds:
            is_undated = any(self.typed.get(at) == "date" for at in self._keys)
            is_largest = any(
                max(map(abs, _figure(cells, at))) > 2 * self._largest(self._below[:-1], at)
                for at in self._figures
                if is_bare and is_undated and below == 0
            )
            is_stray = is_bare and below == 0 and (is_largest or self._is_misplaced(cells))
            return "unsure" if is_stray and kinds["number"] else "data"
        first = self._used[0]
        if self._goes_on(cells, first):
            return "data"
        figures = sum(any(_figure(cells, at)) for at in self._figures)
        is_sure = math.prod(odds) >= _BY_CHANCE
        lacks_key = not cell_at(cells, first) or kinds["text"] or figures == len(odds)
        if is_bare and lacks_key and (is_sure or below == 0 or self._has_subtotals):
            return "total"
        all_sum = figures == len(odds) and not kinds["date"]
        is_grand = len(self._starts) > 1 or (is_sure and self._count > 2)
        if below == 0 and all_sum and kinds["text"] and is_grand:
            return "total"
        terms = max(sum(any(_figure(row, at)) for row in self._recent) for at in self._figures)
        is_suspect = below == 0 and (is_bare or (all_sum and kinds["text"] and terms > 2))
        return "unsure" if is_sure or is_suspect else "data"

    def _odds(self, cells: list[str], fewest: int = 2, slack: float = 0) -> list[float]:
        """For each column in which the row has the sum of those above: how unlikely that is."""
        self._catch_up()
        odds: dict[int, float] = {}
        for (at, way), now in self._sums.items():
            if not (total := _figure(cells, at)[way]):
                continue
            step = math.gcd(*(round(_figure(row, at)[way] * 100) for row in self._recent)) / 100
            # A whole number under amounts with cents may have been rounded.
            is_rounded = total.is_integer() and not step.is_integer()
            for count, sums in [(0, dict.fromkeys(self._sums, 0.0)), *self._starts]:
                off = abs(now - sums[at, way] - total)
                if self._count - count < fewest:
                    continue
                if off < 0.0051 + abs(total) * 1e-11:
                    odds[at] = abs(total) / (step or 0.01)
                elif off <= max(0.0151, 0.5 * is_rounded, slack * abs(total)):
                    odds.setdefault(at, abs(total) / max(2 * off, 0.03, is_rounded))
        return list(odds.values())

    def _catch_up(self) -> None:
        for at in self._figures if self._unsummed else ():
            column = Counter(row[at] for row in self._unsummed if at < len(row))
            for cell, count in column.items():
                for way, value in enumerate(_figure([cell], 0)):
                    self._sums[at, way] += count * value
        self._unsummed.clear()

    def _subtotals(self, rows: list[list[str]]) -> list[list[str]]:
        """Rows that each sum the rows since the last of them, and share a gap or a word."""
        for at in self._figures:
            for way in (0, 1):
                found: list[list[str]] = []
                others, running, count = [], 0.0, 0
                for cells in rows:
                    value = _figure(cells, at)[way]
                    if value and abs(value - running) < 0.0151 and (count > 1 or found):
                        found.append(cells)
                        running = count = 0
                    else:
                        others.append(cells)
                        running, count = running + value, count + 1
                if len(found) < 2:
                    continue
                others = others[:-1]  # The last may be the grand total.
                self._words = set.intersection(*map(_words_in, found))
                self._words -= {word for cells in others for word in _words_in(cells)}
                if self._words or any(
                    not any(cell_at(cells, key) for cells in found)
                    and all(cell_at(cells, key) for cells in others if filled(cells) > 1)
                    for key in self._used
                ):
                    return found
        return []

    @property
    def _follows_total(self) -> bool:
        return len(self._starts) > 1 and self._starts[-1][0] == self._count > 0

    def _has_gaps(self, cells: list[str]) -> bool:
        is_alone = filled(cells) == 1 < len(self.always)
        return is_alone or not all(cell_at(cells, at) for at in self._keys)

    def _is_misplaced(self, cells: list[str]) -> bool:
        first = self._used[0]
        return first in self.typed and kind_of(cell_at(cells, first)) == "text"

    def _goes_on(self, cells: list[str], at: int) -> bool:
        """Whether the row has the next of the numbers that count the rows."""
        ids = [cell_at(row, at) for row in (*self._recent, cells)][-3:]
        return all(map(str.isdecimal, ids)) and int(ids[-1]) - int(ids[0]) == len(ids) - 1

    def _largest(self, rows: Iterable[list[str]], at: int) -> float:
        return max((abs(value) for row in rows for value in _figure(row, at)), default=0)

    def _could_be_sum(self, cells: list[str]) -> bool:
        """A sum of positive numbers is at least the largest of them."""
        since = self._count - self._starts[-1][0]
        near = list(self._recent)[-since:] if self._count else self._below[1:3]
        return any(
            max(_figure(cells, at)) >= self._largest(near, at)
            or any(min(_figure(row, at)) < 0 for row in near)
            for at in self._figures
            if any(_figure(cells, at))
        )

    def _is_mean(self, cells: list[str]) -> bool:
        self._catch_up()
        return self._count > 1 and any(
            total and abs(total / self._count - _figure(cells, at)[way]) < 0.051
            for (at, way), total in self._sums.items()
        )

    def _sums_those_below(self, cells: list[str]) -> bool:
        rest = self._below[1:]
        for at, way in self._sums if self._is_whole and len(rest) > 2 else ():
            cents = [round(_figure(row, at)[way] * 100) for row in rest]
            total = round(_figure(cells, at)[way] * 100)
            if total == sum(cents) and abs(total) >= _BY_CHANCE * math.gcd(*cents) > 0:
                return sum(map(bool, cents)) > 2
        return False


def _figure(cells: list[str], at: int) -> tuple[float, float]:
    """The number in a cell under each decimal mark, or the minutes of a duration."""
    cell = cell_at(cells, at)
    if ":" in cell and (span := re.fullmatch(r"(-?)(\d{1,6}):(\d\d)(?::(\d\d))?", cell)):
        minutes = int(span[2]) * 60 + int(span[3]) + int(span[4] or 0) / 60
        return -minutes if span[1] else minutes, 0.0
    return magnitudes(cell)


def _words_in(cells: list[str]) -> set[str]:
    return set(re.findall(r"[^\W\d]{2,}", " ".join(cells).lower()))

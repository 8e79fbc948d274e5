"""References such as `Orders!$B$2:B9`, and where they lead once rows or columns have moved."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

LAST_LINE, LAST_COLUMN = 1 << 20, (1 << 14) - 1
_COLUMN, _LINE = r"\$?(?:[A-W][A-Z]{2}|X[A-E][A-Z]|XF[A-D]|[A-Z]{1,2})", r"\$?[1-9]\d{0,6}"
QUOTED = r"'(?:[^']|'')+'"
STRING = r'"(?:[^"]|"")*"'
BRACKETS = r"\[(?:'.|[^][']|\[(?:'.|[^]'])*])*]"
_TOKEN = re.compile(
    rf"(?<![\w.$\]!])(?P<sheet>(?:{QUOTED}|(?:\[\d+])?[\w.]+(?::[\w.]+)?)!)?"
    rf"(?P<area>{_COLUMN}{_LINE}(?::{_COLUMN}{_LINE})?|{_COLUMN}:{_COLUMN}|{_LINE}:{_LINE})"
    rf"(?![\w(.\[!])|{STRING}|{BRACKETS}|{QUOTED}",
    re.IGNORECASE,
)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)(\d+))?")


@cache
def column_index(letters: str) -> int:
    """A sheet's column A is 0."""
    return sum((ord(c) - 64) * 26**place for place, c in enumerate(reversed(letters.upper()))) - 1


@cache
def column_letters(column: int) -> str:
    return "" if column < 0 else column_letters(column // 26 - 1) + chr(65 + column % 26)


class Span(NamedTuple):
    """The lines or the columns of a reference. A `$` makes an end fixed."""

    first: int
    last: int
    first_fixed: bool = False
    last_fixed: bool = False

    def to(self, first: int, last: int) -> "Span":
        return Span(first, last, self.first_fixed, self.last_fixed)

    def filled(self, by: int, fixed: "Span | None" = None) -> "Span":
        """As when its formula is copied that far. `fixed` has other places for the fixed ends."""
        fixed = fixed or self
        first = fixed.first if self.first_fixed else self.first + by
        return self.to(first, fixed.last if self.last_fixed else self.last + by)

    def each(self) -> range:
        return range(self.first, self.last + 1)


class CellRange(NamedTuple):
    lines: Span
    columns: Span
    is_range: bool = True
    sheet: str = ""
    """As it is written, with its `!`."""
    whole: str = ""
    """`columns` for one like `A:C`, and `lines` for one like `1:3`."""

    def is_on(self, title: str, home: str) -> bool:
        """`home` is the sheet that the reference stands on."""
        named = self.sheet[:-1].removeprefix("'").removesuffix("'").replace("''", "'")
        return (named or home).casefold() == title.casefold()

    def holds(self, line: int, column: int) -> bool:
        return line in self.lines.each() and column in self.columns.each()

    def __str__(self) -> str:
        if self.lines.first < 1 or self.columns.first < 0:
            return "#REF!"
        corners = []
        for end in range(1 + self.is_range):
            column = "$" * self.columns[end + 2] + column_letters(self.columns[end])
            line = "$" * self.lines[end + 2] + str(self.lines[end])
            corners.append(column * (self.whole != "lines") + line * (self.whole != "columns"))
        return self.sheet + ":".join(corners)


def area_of(text: str, sheet: str = "") -> CellRange:
    corners = [_CORNER.fullmatch(corner) for corner in text.split(":")]
    if not (start := corners[0]) or not (end := corners[-1]):
        raise ValueError(f"{text} is no range of cells")
    lines, columns = Span(1, LAST_LINE, True, True), Span(0, LAST_COLUMN, True, True)
    if start[4]:
        lines = Span(int(start[4]), int(end[4]), bool(start[3]), bool(end[3]))
    if start[2]:
        columns = Span(column_index(start[2]), column_index(end[2]), bool(start[1]), bool(end[1]))
    whole = "columns" if not start[4] else "" if start[2] else "lines"
    return CellRange(lines, columns, len(corners) > 1, sheet, whole)


@lru_cache(maxsize=256)
def _pieces(formula: str) -> list[str | CellRange]:
    pieces: list[str | CellRange] = []
    done = 0
    for token in _TOKEN.finditer(formula):
        if token["area"]:
            pieces += [formula[done : token.start()], area_of(token["area"], token["sheet"] or "")]
            done = token.end()
    return [*pieces, formula[done:]]


def areas_in(formula: str) -> list[CellRange]:
    return [piece for piece in _pieces(formula) if isinstance(piece, CellRange)]


def rewritten(formula: str, change: Callable[[CellRange], CellRange | None]) -> str:
    """The formula with each reference changed. None stands for cells that are gone."""
    return "".join(
        piece if isinstance(piece, str) else str(change(piece) or "#REF!")
        for piece in _pieces(formula)
    )


def copied(formula: str, down: int, right: int = 0) -> str:
    return rewritten(
        formula, lambda a: CellRange(a.lines.filled(down), a.columns.filled(right), *a[2:])
    )


class Axis:
    """What becomes of a sheet's lines, or of its columns, when those of a table are rearranged.

    The ones that are kept share out the places that they had, and a new one follows the one
    before it. All else moves along, as when a person inserts and deletes.
    """

    def __init__(
        self, old: Sequence[int], new: Sequence[int | None], start: int, breaks: Sequence[int] = ()
    ) -> None:
        """`old` has the table's places, and `new` what stands there now, by its old place.

        `start` is where a table with nothing in it would start. `breaks` are the places that
        divide the table into blocks, as subtotals do.
        """
        kept = [place for place in new if place is not None]
        slots = sorted(kept)
        self.old, self.start = old, old[0] if old else start
        self.removed = sorted(set(old).difference(kept))
        self._removed = set(self.removed)
        self.swapped = {place: to for place, to in zip(kept, slots, strict=True) if place != to}
        self.added: Counter[int] = Counter()
        """How many new ones follow each old place."""
        self._blocks = [block for block in _split(old, breaks) if block]
        spots, seen = [], 0
        for place in new:
            if place is not None:
                spots.append((slots[seen], 0))
                seen += 1
                continue
            after = slots[seen - 1] if seen else self.start - 1
            if old and seen == len(slots):
                after = old[-1]
            self.added[after] += 1
            spots.append((after, self.added[after]))
        self._afters = sorted(self.added)
        self._added_before = [0, *accumulate(self.added[after] for after in self._afters)]
        self.places = [
            self.position(at + 1) - self.added[at] + nth - 1 if nth else self.position(at)
            for at, nth in spots
        ]
        """Where each of `new` comes to stand."""

    def __bool__(self) -> bool:
        return bool(self.removed or self.swapped or self.added)

    @property
    def shifts(self) -> bool:
        """Whether anything changes but for additions at the end."""
        return bool(self.removed or self.swapped or self.added.keys() - set(self.old[-1:]))

    def position(self, place: int) -> int:
        """Where a place is after the insertions and deletions, whatever is sorted into it."""
        added = self._added_before[bisect_left(self._afters, place)]
        return place + added - bisect_left(self.removed, place)

    def follow(self, place: int) -> int | None:
        return None if place in self._removed else self.position(self.swapped.get(place, place))

    def span(self, span: Span, limit: int, grows: bool) -> Span | None:
        """One that `grows` takes in what is added at either end of a block that it covers."""
        first, last = span.first, span.last
        before = after = False
        if grows:
            # A total may leave out a first row, such as an opening balance.
            covered = [
                block
                for block in self._blocks
                if first <= block[len(block) > 2] and block[-1] <= last
            ]
            before = first == self.start and bool(covered or not self.old)
            after = any(last == block[-1] for block in covered)
            after |= not self.old and first == last == self.start - 1
        if first == last and not (before or after):
            return None if (place := self.follow(first)) is None else span.to(place, place)
        first = self.position(first) - before * self.added[first - 1]
        if last < limit:
            last = min(self.position(last + 1) - 1 - (not after) * self.added[last], limit)
        return span.to(first, last) if first <= last else None

    def scatters(self, span: Span) -> bool:
        """Whether sorting takes anything into this span, or out of it."""
        if not self.swapped or span.first == span.last:
            return False
        if span.first <= self.start and self.old[-1] <= span.last:
            return False
        inside = span.each()
        return any((place in inside) != (to in inside) for place, to in self.swapped.items())


def _split(places: Sequence[int], breaks: Sequence[int]) -> Iterator[Sequence[int]]:
    done = 0
    for cut in [*(bisect_left(places, place) for place in breaks), len(places)]:
        yield places[done:cut]
        done = cut

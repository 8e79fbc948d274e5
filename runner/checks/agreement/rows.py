"""Whether two tables have the same rows, whatever their columns are called and however ordered."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, product, zip_longest

from runner.checks.agreement.columns import Pair, ResultColumn, ResultGrid, Value
from runner.checks.agreement.figures import figures_in, same_figure, same_line
from runner.wording import counted, one_line

SHOWN = 5
_MOST_PAIRINGS = 24
_MOST_TRIED = 50


@dataclass(frozen=True)
class Difference:
    text: str
    """One sentence, without its capital and its full stop."""
    rows: list[tuple[str, str]] = field(default_factory=list)
    """A few rows or lines as each side has them, or "" where a side lacks one."""


@dataclass(frozen=True)
class Terms:
    """What a comparison goes by."""

    task: str = ""
    inputs: Callable[[], Sequence[ResultColumn]] = tuple
    """The columns of the starting files."""
    exact: bool = False
    """For a file that was edited, its columns, words and spellings are facts too."""
    is_answer: bool = False

    def names(self, name: str) -> bool:
        """Whether the task has this very name in it."""
        words = r"[\s_]".join(map(re.escape, re.split(r"[\s_]", name.strip())))
        return bool(words and re.search(rf"(?i)(?<![a-z0-9_]){words}(?![a-z0-9_])", self.task))


def side_by_side(first: Sequence[str], second: Sequence[str]) -> list[tuple[str, str]]:
    pairs = zip_longest(first[:SHOWN], second[:SHOWN], fillvalue="")
    return [(one_line(one, 200), one_line(other, 200)) for one, other in pairs]


def rows_difference(first: ResultGrid, second: ResultGrid, terms: Terms) -> Difference | None:
    """Its text lacks a subject: "has 3 rows against 4"."""
    is_swapped = len(first.columns) > len(second.columns)
    narrow, wide = (second, first) if is_swapped else (first, second)
    found = None
    for partners in _pairings(narrow, wide, terms):
        pairs = [
            Pair(*((b, a) if is_swapped else (a, b)), exact=terms.exact)
            for a, b in zip(narrow.columns, partners, strict=True)
        ]
        extra = [column for column in wide.columns if not any(column is p for p in partners)]
        renamed = [(a.name, b.name) for a, b in (p.columns for p in pairs) if a.key != b.key]
        # In an edited table, a new column may be named freely.
        is_lost = terms.exact and bool(extra or renamed[1:])
        is_lost = is_lost or any(not len(first) or _are_values(names, terms) for names in renamed)
        if not (is_lost or not pairs) and (unlike := _unlike_rows(pairs, first, second)):
            found = found or unlike
        elif is_lost or (extra and not _vouches(narrow, extra, terms)):
            return _other_columns(first, second)
        else:
            return _other_order(pairs, first, second) or _other_totals(first, second, terms)
    return found


def _are_values(names: tuple[str, str], terms: Terms) -> bool:
    """The header of a pivot table is data, and so is the first row of a table that has none."""
    return all(names) and (
        all(name[0].isdigit() for name in names)
        or any(all(name in column.cells for name in names) for column in terms.inputs())
    )


def _other_columns(first: ResultGrid, second: ResultGrid) -> Difference:
    one, other = (", ".join(c.name or "(no name)" for c in g.columns) for g in (first, second))
    text = f"has the columns {one_line(one, 120)} against {one_line(other, 120)}"
    return Difference(text, side_by_side(*(_lines(g, range(SHOWN)) for g in (first, second))))


def _lines(grid: ResultGrid, rows: Sequence[int]) -> list[str]:
    return [", ".join(c.cells[at] for c in grid.columns) for at in rows[:SHOWN] if at < len(grid)]


def _pairings(
    narrow: ResultGrid, wide: ResultGrid, terms: Terms
) -> Sequence[Sequence[ResultColumn]]:
    """For each narrow column, a wide one: that of its name, or else one with its values."""
    free, named = list(wide.columns), {}
    for at, column in enumerate(narrow.columns):
        if twin := next((c for c in free if column.key and c.key == column.key), None):
            named[at] = twin
            free = [c for c in free if c is not twin]
    choices = []
    for at, column in enumerate(narrow.columns):
        if at in named or len(free) == 1:
            choices.append([named.get(at) or free[0]])
        else:
            fits = (c for c in free if Pair(column, c, exact=terms.exact).is_alike)
            choices.append(list(fits) if len(narrow) == len(wide) else [])
    every = islice(product(*choices), _MOST_PAIRINGS**3)
    distinct = (one for one in every if len(set(map(id, one))) == len(one))
    fitting = list(islice(distinct, _MOST_PAIRINGS))
    return fitting or [_nearest(narrow, named, free)]


def _nearest(
    narrow: ResultGrid, named: dict[int, ResultColumn], free: list[ResultColumn]
) -> list[ResultColumn]:
    """Where no pairing fits, the one by which to show the rows that differ."""
    partners = dict(named)
    likeness = [
        (len(column.distinct & other.distinct), _like(column, other), -at, -other_at)
        for at, column in enumerate(narrow.columns)
        for other_at, other in enumerate(free)
        if at not in named
    ]
    for *_, at, other_at in sorted(likeness, reverse=True):
        if -at not in partners and not any(free[-other_at] is p for p in partners.values()):
            partners[-at] = free[-other_at]
    return [partners[at] for at in range(len(narrow.columns))]


def _like(first: ResultColumn, second: ResultColumn) -> bool:
    return bool(first.numbers) == bool(second.numbers)


def _unlike_rows(pairs: list[Pair], first: ResultGrid, second: ResultGrid) -> Difference | None:
    # Columns that are spelled alike need not be read at all.
    cells = [[pair.columns[side].cells for pair in pairs] for side in (0, 1)]
    if cells[0] == cells[1]:
        return None
    is_same = [set(one) == set(other) for one, other in zip(*cells, strict=True)]
    keys = [
        [column.cells for column in pair.columns] if same else pair.keys()
        for pair, same in zip(pairs, is_same, strict=True)
    ]
    rows = [list(zip(*(key[side] for key in keys), strict=True)) for side in (0, 1)]
    counts = Counter(rows[0]), Counter(rows[1])
    if dict.__eq__(*counts):
        return None
    left = [_beyond(rows[side], counts[1 - side]) for side in (0, 1)]
    one, other = _unmatched(pairs, left[0], left[1])
    if not (one or other):
        return None
    shown = side_by_side(_lines(first, one), _lines(second, other))
    if len(first) != len(second):
        return Difference(f"has {counted(len(first), 'row')} against {len(second):,}", shown)
    a, b = (one_line(row, 120) for row in shown[0])
    return Difference(f"has the row ({a}) against ({b})", shown)


def _beyond(rows: list[tuple[Value, ...]], others: Counter[tuple[Value, ...]]) -> list[int]:
    """The rows that the other side has less often."""
    found = []
    for at, row in enumerate(rows):
        if count := others.get(row):
            others[row] = count - 1
        else:
            found.append(at)
    return found


def _unmatched(pairs: list[Pair], first: list[int], second: list[int]) -> list[list[int]]:
    """Of these rows, those that have no partner even when rounding is allowed for."""
    groups: dict[tuple[str, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    values = [[pair.values[side] for pair in pairs] for side in (0, 1)]
    for side, rows in enumerate((first, second)):
        for at in rows:
            texts = tuple(v if isinstance(v := column[at], str) else "#" for column in values[side])
            groups[texts][side].append(at)
    left: list[list[int]] = [[], []]
    for texts in sorted(groups):
        ours, theirs = (
            sorted(([c[at] for c in values[side]], at) for at in groups[texts][side])[::-1]
            for side in (0, 1)
        )
        for row, at in reversed(ours):
            tried = range(len(theirs) - 1, max(len(theirs) - _MOST_TRIED, 0) - 1, -1)
            near = (n for n in tried if all(map(Pair.is_near, pairs, row, theirs[n][0])))
            if len(left[0]) < _MOST_TRIED and (partner := next(near, None)) is not None:
                del theirs[partner]
            else:
                left[0].append(at)
        left[1] += [at for _, at in reversed(theirs)]
        if min(map(len, left)) >= SHOWN:
            break
    return left


def _vouches(narrow: ResultGrid, extra: list[ResultColumn], terms: Terms) -> bool:
    """Whether the narrow table says what the wide one does. Names do not vouch for totals."""
    if terms.exact or not narrow.columns:
        return False
    worked_out = [c for c in extra if not (c.is_counter or _is_copied(c, terms))]
    if not worked_out:
        return True
    if terms.is_answer and (len(narrow) == 1 or _is_selection(narrow, terms)):
        return True  # Which rows were chosen is the answer, and the rest says why.
    if any(terms.names(column.name) for column in worked_out):
        return False
    return any(_is_finding(column, narrow, terms) for column in narrow.columns)


def _is_copied(column: ResultColumn, terms: Terms) -> bool:
    """Small counts are found in any column of numbers, so those must keep their name too."""
    sources = (c for c in terms.inputs() if not column.numbers or c.key == column.key)
    return any(column.distinct <= source.distinct for source in sources)


def _is_selection(grid: ResultGrid, terms: Terms) -> bool:
    def is_part(column: ResultColumn) -> bool:
        chosen = _folded(column)
        wholes = [whole for whole in map(_folded, terms.inputs()) if chosen <= whole]
        return bool(wholes) and chosen not in wholes

    return any(is_part(column) for column in grid.columns if not column.numbers)


def _folded(column: ResultColumn) -> set[str]:
    return {str(value).casefold() for value in column.distinct}


def _is_finding(column: ResultColumn, grid: ResultGrid, terms: Terms) -> bool:
    """Whether it was worked out, and is more than a part of what tells the rows apart."""
    if _is_copied(column, terms) or column.is_counter:
        return False
    others = [c.cells for c in grid.columns if c is not column]
    if not others:
        return bool(column.numbers) and (len(grid) == 1 or column.reading.places > 0)
    is_known = bool(column.numbers or terms.inputs())
    is_beside_key = len(set(zip(*others, strict=True))) == len(grid)
    return is_known and (is_beside_key or column.reading.places > 0)


def _other_order(pairs: list[Pair], first: ResultGrid, second: ResultGrid) -> Difference | None:
    """A table in no order agrees with a sorted one. Two that are sorted must not be opposed."""
    if len(first) < 3 or all(pair.columns[0].cells == pair.columns[1].cells for pair in pairs):
        return None  # Two rows look sorted whichever way they fall.
    groups: list[list[Sequence[int]] | None] = [None, None]
    left, opposed = list(pairs), []
    while left:
        ways = [[c.direction(g) for c, g in zip(p.columns, groups, strict=True)] for p in left]
        shared = [pair for pair, (a, b) in zip(left, ways, strict=True) if a == b != 0]
        if not shared:
            opposed = [pair for pair, (a, b) in zip(left, ways, strict=True) if a == -b != 0]
            break
        # Rows that tie in this column may be sorted by another. A tie or two prove nothing.
        left.remove(shared[0])
        groups = [_ties(c, g) for c, g in zip(shared[0].columns, groups, strict=True)]
        if sum(len(run) - 1 for run in groups[0] or ()) < 3:
            return None
    is_reversed = all(pair.columns[0].cells == pair.columns[1].cells[::-1] for pair in pairs)
    if not (opposed or is_reversed):
        return None
    shown = side_by_side(*(_lines(grid, range(SHOWN)) for grid in (first, second)))
    return Difference("is sorted in the opposite order", shown)


def _ties(column: ResultColumn, groups: list[Sequence[int]] | None) -> list[Sequence[int]]:
    value_at = column.reading.values.__getitem__
    runs = (
        list(run) for g in groups or [range(len(column.cells))] for _, run in groupby(g, value_at)
    )
    return [run for run in runs if len(run) > 1]


def _other_totals(first: ResultGrid, second: ResultGrid, terms: Terms) -> Difference | None:
    """A title may be worded freely, but each line with figures needs its like."""
    if terms.exact:
        one, other = first.beside, second.beside
        is_same = len(one) == len(other) and all(map(same_line, one, other))
    else:
        ours, theirs = (list(filter(None, map(figures_in, g.beside))) for g in (first, second))
        if len(first.columns) > len(second.columns):
            ours, theirs = theirs, ours
        is_wider = len(first.columns) != len(second.columns)
        is_same = len(ours) == len(theirs) and all(
            (is_wider or len(line) == len(twin))
            and all(any(same_figure(figure, f) for f in twin) for figure in line)
            and (is_wider or all(any(same_figure(figure, f) for f in line) for figure in twin))
            for line, twin in zip(ours, theirs, strict=True)
        )
    text = "differs in a total, or in other lines beside its table"
    return None if is_same else Difference(text, side_by_side(first.beside, second.beside))

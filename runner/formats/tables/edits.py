"""An edit of a table that is in a file, and how one is planned by comparing values."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from typing import Any

from runner.formats.tables.layout import cell_at
from runner.formats.tables.names import plain
from runner.formats.tables.readings import Reading
from runner.formats.tables.records import Record

Row = Sequence[Any]
_Key = tuple[Hashable, ...]


@dataclass(frozen=True)
class Places:
    """Where a table is. A row is its `Record.line`, and a column its index in `Record.cells`."""

    header: int
    """0 if there is no header."""
    rows: list[int]
    """The rows of data, from the top. Titles, totals and blank rows are not among them."""
    columns: list[int]


@dataclass(frozen=True)
class TableEdit:
    """The table as it is to be. What is not named here stays as it is."""

    old: Places
    rows: list[int | None]
    """For each row from the top, the place that it has now, or None if it is new."""
    columns: list[int | None]
    """The same for each column from the left."""
    names: dict[int, str]
    """The header of each new or renamed column, by its index in `columns`."""
    cells: dict[tuple[int, int], Any]
    """Each changed or new value, by its indexes in `rows` and `columns`. None empties a cell."""

    @property
    def dropped(self) -> list[int]:
        return sorted(set(self.old.columns) - set(self.columns))

    @property
    def changes_nothing(self) -> bool:
        is_in_place = self.rows == self.old.rows and self.columns == self.old.columns
        return is_in_place and not self.names and not self.cells

    def landing_places(self) -> list[int]:
        """For each row, the line of the old row that it replaces or follows. 0 is the top."""
        slots = deque(sorted(line for line in self.rows if line is not None))
        places = [0]
        for line in self.rows:
            if line is not None:
                places.append(slots.popleft())
            else:
                places.append(places[-1] if slots else max(self.old.rows, default=0))
        return places[1:]

    def crossing(self, breaks: list[int]) -> int | None:
        """The line of a row that would move past one of these lines, such as a subtotal's."""
        kept = [line for line in self.rows if line is not None]
        moves = zip(kept, sorted(kept), strict=True)
        return next((a for a, b in moves if bisect_left(breaks, a) != bisect_left(breaks, b)), None)


@dataclass(frozen=True)
class Origins:
    """Where a new table's rows and columns were in the old one, counting from 0. None is new."""

    rows: list[int | None]
    columns: list[int | None]


@dataclass
class StoredTable:
    """A table as its file has it."""

    places: Places
    columns: list[str]
    values: list[Row]
    texts: list[list[str]]
    readings: list[Reading]
    outside: list[Record] = field(default_factory=list)
    """Its titles, totals and footers."""
    totals: list[Record] = field(default_factory=list)

    def take_in_totals(self, columns: list[str], rows: Sequence[Row]) -> None:
        """A total that the new table has too is one of its rows, or it would stand there twice."""
        for total in list(self.totals):
            cells = [cell_at(total.cells, place) for place in self.places.columns]
            at = next((at for at, cell in enumerate(cells) if any(map(str.isalpha, cell))), None)
            if at is None or self.columns[at] not in columns:
                continue
            new, label = columns.index(self.columns[at]), plain(cells[at])
            if any(isinstance(row[new], str) and plain(row[new]) == label for row in rows):
                index = sum(line < total.line for line in self.places.rows)
                self.places.rows.insert(index, total.line)
                self.values.insert(index, [cell or None for cell in cells])
                self.texts.insert(index, cells)
                self.totals.remove(total)
                self.outside.remove(total)


def origins_by_value(old: StoredTable, columns: list[str], rows: Sequence[Row]) -> Origins:
    sources = _column_origins(old, columns, rows)
    shared = [(new, at) for new, at in enumerate(sources) if at is not None]
    if not shared:
        return Origins([None] * len(rows), sources)
    # A column that comes back as text is compared with the file's text.
    is_text = {at: any(isinstance(row[new], str) for row in rows[:1000]) for new, at in shared}
    before = [
        tuple(_key(texts[at] if is_text[at] else values[at]) for _, at in shared)
        for values, texts in zip(old.values, old.texts, strict=True)
    ]
    after = [tuple(_key(row[new]) for new, _ in shared) for row in rows]
    return Origins(_row_origins(before, after), sources)


def _column_origins(old: StoredTable, columns: list[str], rows: Sequence[Row]) -> list[int | None]:
    """By name, or else by values: then the column has been renamed."""
    found = [old.columns.index(name) if name in old.columns else None for name in columns]

    def has_name(new: int, at: int) -> bool:
        return plain(columns[new]) == plain(old.columns[at])

    def has_values(new: int, at: int) -> bool:
        before = Counter(_key(row[at]) for row in old.values)
        after = Counter(_key(row[new]) for row in rows)
        overlaps = after <= before or (new == at and after >= before)
        fits = after == before or (overlaps and not set(columns).isdisjoint(old.columns))
        return fits and bool(after.keys() - {None})

    for fits in (has_name, has_values):
        for new in range(len(columns)):
            if found[new] is None:
                free = (at for at in range(len(old.columns)) if at not in found)
                nearest = sorted((abs(at - new), at) for at in free)
                found[new] = next((at for _, at in nearest if fits(new, at)), None)
    return found


def _row_origins(before: list[_Key], after: list[_Key]) -> list[int | None]:
    """Equal rows are paired first, and then rows that are alike. A wrong pair costs only form."""
    pairs: dict[int, int] = {}
    if len(before) == len(after):
        pairs = {at: at for at, row in enumerate(after) if row == before[at]}
    waiting: dict[_Key, deque[int]] = defaultdict(deque)
    for at, row in enumerate(before):
        if at not in pairs:
            waiting[row].append(at)
    for new, row in enumerate(after):
        if new not in pairs and waiting.get(row):
            pairs[new] = waiting[row].popleft()
    free = set(chain.from_iterable(waiting.values()))
    left = [new for new in range(len(after)) if new not in pairs]

    def likeness(new: int, at: int) -> float:
        equal = [a == b for a, b in zip(after[new], before[at], strict=True) if (a, b) != _BLANK]
        return sum(equal) / max(len(equal), 1)

    candidates = []
    for column in range(len(after[0]) if left and free else 0):
        theirs = _by_only_value(before, list(free), column)
        for value, new in _by_only_value(after, left, column).items():
            if value in theirs:  # The first column is most often what names a row.
                score = likeness(new, theirs[value])
                if score >= 0.5 or not column:
                    candidates.append((-score, column, new, theirs[value]))
    for *_, new, at in sorted(candidates):
        if new not in pairs and at in free:
            free.remove(pairs.setdefault(new, at))
    for new in left:
        at = pairs.get(new - 1, new - 1) + 1
        if new not in pairs and at in free and likeness(new, at) >= 0.5:
            free.remove(pairs.setdefault(new, at))
    return [pairs.get(new) for new in range(len(after))]


_BLANK = (None, None)


def _by_only_value(rows: list[_Key], among: list[int], column: int) -> dict[Hashable, int]:
    counts = Counter(rows[at][column] for at in among)
    values = ((rows[at][column], at) for at in among)
    return {value: at for value, at in values if value is not None and counts[value] == 1}


def _key(value: Any) -> Hashable:
    """The same for one value in the types of DuckDB and of pandas."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, float | Decimal):
        return float(f"{value:.15g}")
    if isinstance(value, datetime):
        return value.date() if value.time() == time() and not value.tzinfo else value
    if isinstance(value, bool):
        return (value,)  # True is not 1.
    return value if isinstance(value, int | date | time | None) else str(value)


def _is_unchanged(new: Any, value: Any, text: str) -> bool:
    if isinstance(new, str):
        return new == text or (new == value and isinstance(value, str))
    if isinstance(new, Decimal) and isinstance(value, Decimal | int):
        return new == value
    return (type(new) is type(value) and new == value) or _key(new) == _key(value)


def planned(
    old: StoredTable, columns: list[str], rows: Sequence[Row], origins: Origins
) -> TableEdit:
    cells = {}
    for index, (row, origin) in enumerate(zip(rows, origins.rows, strict=True)):
        for new, (value, at) in enumerate(zip(row, origins.columns, strict=True)):
            if origin is None or at is None:
                if value is not None:
                    cells[index, new] = value
            elif not _is_unchanged(value, old.values[origin][at], old.texts[origin][at]):
                cells[index, new] = value
    return TableEdit(
        old.places,
        [None if at is None else old.places.rows[at] for at in origins.rows],
        [None if at is None else old.places.columns[at] for at in origins.columns],
        {
            new: name
            for new, (name, at) in enumerate(zip(columns, origins.columns, strict=True))
            if at is None or name != old.columns[at]
        },
        cells,
    )

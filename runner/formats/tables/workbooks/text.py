"""A workbook in words: all its values, or what differs between two versions of it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from itertools import zip_longest
from typing import BinaryIO

from runner.formats.documents import csv_line
from runner.formats.matching import LineMatcher
from runner.formats.tables.workbooks.book import (
    Book,
    Grid,
    Scan,
    explaining,
    place_name,
    stored_rows,
)
from runner.formats.tables.workbooks.calculation import read_calculated
from runner.formats.tables.workbooks.cells import Cell, as_text
from runner.formats.tables.workbooks.references import column_letters
from runner.wording import counted, one_line

_SHOWN_CHARS = 200
_TOP = 10


def read(file: BinaryIO, path: str) -> Iterator[str]:
    """The values that it stores, never rounded for display."""
    book = Book(file.read(), path)
    for title, tab in book.tabs.items():
        yield f"[sheet {title}{', hidden' * tab.is_hidden}]\n"
        if tab.part:
            yield from read_calculated(book, title, partial(_lines, book))
        else:
            yield "(this sheet is missing from the file)\n"


def _lines(book: Book, scan: Scan) -> list[str]:
    lines = []
    for _, row in scan:
        if texts := {at: text for at, cell in row.items() if (text := _text(book, cell))}:
            lines.append(_csv(texts))
    return lines


def _csv(texts: dict[int, str]) -> str:
    return csv_line(texts.get(at, "") for at in range(max(texts) + 1))


def _text(book: Book, cell: Cell) -> str:
    value = book.values.of(cell)
    if isinstance(value, float) and book.values.meanings.get(cell.style) == "%":
        return f"{Decimal(f'{value:.15g}').scaleb(2):f}%"
    return as_text(value)


@dataclass
class Differences:
    lines: list[str] = field(default_factory=list)
    """One for each sheet, column, row or cell that differs. They are not escaped."""
    added: list[str] = field(default_factory=list)
    """The new sheets."""
    replaced: list[str] = field(default_factory=list)
    """The sheets that are gone, and the tables that have neither their rows nor their columns."""


def differences(old: bytes | None, new: bytes | None, name: str) -> Differences:
    """None stands for a file that is not there."""
    found = Differences()
    with explaining(name):
        before, after = (Book(data, name) if data else None for data in (old, new))
        was, now = (
            [t for t, tab in b.tabs.items() if tab.part] if b else [] for b in (before, after)
        )
        for title in dict.fromkeys([*now, *was]):
            if before and after and title in was and title in now:
                if _narrow(before, after, title):
                    _compare(_Texts(before, title), _Texts(after, title), found)
            elif after and title in now:
                rows = _Texts(after, title).rows
                found.added.append(title)
                found.lines.append(f"sheet {title} added, with {counted(len(rows), 'row')}")
                found.lines += (f"{title} row {at} added: {_row(row)}" for at, row in rows.items())
            else:
                found.replaced.append(f"sheet {title}")
                found.lines.append(f"sheet {title} removed")
    return found


def moved(old: Book, new: Book, title: str) -> tuple[set[int], set[int]]:
    """The old lines and the old columns of a sheet whose content now stands elsewhere."""
    before, after = _Texts(old, title), _Texts(new, title)
    kept = [(i, j) for i, j in _paired_columns(before, after) if i is not None and j is not None]
    old_keys, new_keys = before.keys([i for i, _ in kept]), after.keys([j for _, j in kept])
    now, present = dict(zip(after.rows, new_keys, strict=True)), set(new_keys)
    rows = zip(before.rows, old_keys, strict=True)
    lines = {line for line, key in rows if key in present and now.get(line) != key}
    return lines, {i for i, j in kept if i != j}


def _narrow(before: Book, after: Book, title: str) -> bool:
    """Whether a sheet may differ. Rows that are stored alike are taken out, to save time."""
    books = before, after
    old, new = (book.parts.read(book.tabs[title].part) for book in books)
    strings = [[*map(b.parts.read, b.parts.linked(b.parts.main, "sharedStrings"))] for b in books]
    if strings[0] != strings[1]:
        return True
    if old != new and (was := stored_rows(old)) and (now := stored_rows(new)):
        # The top has the header, and a row with a `ref` may hold the formula of others.
        alike = {
            at for at, row in list(was.items())[_TOP:] if now.get(at) == row and b" ref=" not in row
        }
        for book, xml, rows in zip(books, (old, new), (was, now), strict=True):
            above, below = xml[: xml.index(b"<row ")], xml[xml.rindex(b"</sheetData>") :]
            kept = b"".join(row for line, row in rows.items() if line not in alike)
            book.parts.write(book.tabs[title].part, above + kept + below)
    return old != new


class _Texts:
    """A sheet's filled cells, as text."""

    def __init__(self, book: Book, title: str) -> None:
        self.title, self.rows = title, dict[int, dict[int, str]]()
        self.formulas: dict[tuple[int, int], str] = {}
        for line, row in sorted(Grid(book.parts, title, book.tabs[title].part).rows.items()):
            if texts := {at: _text(book, cell) for at, cell in row.items() if cell.is_filled}:
                self.rows[line] = texts
                self.formulas.update(((line, at), c.formula) for at, c in row.items() if c.formula)
        self.width = max(map(max, self.rows.values()), default=-1) + 1

    def header(self) -> list[str]:
        top = [row for row, _ in zip(self.rows.values(), range(_TOP), strict=False)]
        fullest = max(top, key=len, default={})
        return [fullest.get(at, "") for at in range(self.width)]

    def keys(self, columns: Sequence[int]) -> list[Hashable]:
        """Each row by what was typed in it, since results change without being touched."""
        return [
            tuple("=" if (line, at) in self.formulas else row.get(at, "") for at in columns)
            for line, row in self.rows.items()
        ]

    def shown(self, line: int, column: int) -> str:
        text = self.rows[line].get(column, "")
        if formula := self.formulas.get((line, column)):
            text = f"{text} (={formula})".lstrip()
        return one_line(text, _SHOWN_CHARS) or "(empty)"


def _row(texts: dict[int, str]) -> str:
    return one_line(_csv(texts), _SHOWN_CHARS)


def _paired(
    old: Sequence[Hashable], new: Sequence[Hashable]
) -> list[tuple[int | None, int | None]]:
    """Indexes side by side, with None where one side has nothing like the other's."""
    pairs: list[tuple[int | None, int | None]] = []
    shared = set(old) & set(new)
    for tag, i, i_end, j, j_end in LineMatcher(old, new).get_opcodes():
        lefts, rights = range(i, i_end), range(j, j_end)
        if tag == "equal":
            pairs += zip(lefts, rights, strict=True)
            continue
        # What is also found elsewhere has moved, and was not changed into its successor.
        pairs += [(at, None) for at in lefts if old[at] in shared]
        pairs += zip_longest(
            (at for at in lefts if old[at] not in shared),
            (at for at in rights if new[at] not in shared),
        )
        pairs += [(None, at) for at in rights if new[at] in shared]
    return pairs


def _paired_columns(before: _Texts, after: _Texts) -> list[tuple[int | None, int | None]]:
    old, new = before.header(), after.header()
    pairs = _paired(old, new)
    gone = {old[i]: i for i, j in pairs if i is not None and j is None and old[i]}
    moved = {
        j: gone.pop(new[j]) for i, j in pairs if i is None and j is not None and new[j] in gone
    }
    return [
        (moved.get(j, i) if j is not None else i, j) for i, j in pairs if i not in moved.values()
    ]


def _compare(before: _Texts, after: _Texts, found: Differences) -> None:
    title, columns = after.title, _paired_columns(before, after)
    kept = [(i, j) for i, j in columns if i is not None and j is not None]
    added = [j for i, j in columns if i is None and j is not None]
    dropped = [i for i, j in columns if j is None and i is not None]
    lines = [f"{title} column {_column(before, at)} removed" for at in dropped]
    lines += [f"{title} column {_column(after, at)} added" for at in added]
    if kept != sorted(kept):
        lines.append(f"{title}: the columns are in another order")
    old_keys, new_keys = before.keys([i for i, _ in kept]), after.keys([j for _, j in kept])
    old_lines, new_lines = list(before.rows), list(after.rows)
    rows = _paired(old_keys, new_keys)
    left = Counter(old_keys[i] for i, j in rows if j is None and i is not None)
    moved = left & Counter(new_keys[j] for i, j in rows if i is None and j is not None)
    if moved:
        lines.append(f"{title}: {counted(moved.total(), 'row')} moved")
    unseen = {"added": moved.copy(), "removed": moved}
    has_shifted = any(i != j for i, j in [*rows, *columns])
    for i, j in rows:
        if i is not None and j is not None:
            line, to = old_lines[i], new_lines[j]
            if before.rows[line] != after.rows[to] or before.formulas or after.formulas:
                lines += _cells(
                    before, after, line, to, [*kept, *((-1, j) for j in added)], has_shifted
                )
            continue
        verb, texts, line, key = (
            ("added", after, new_lines[j], new_keys[j])
            if j is not None
            else ("removed", before, old_lines[i or 0], old_keys[i or 0])
        )
        unseen[verb][key] -= 1
        if unseen[verb][key] < 0:
            lines.append(f"{title} row {line} {verb}: {_row(texts.rows[line])}")
    found.lines += lines
    if len(before.rows) != len(after.rows) and not set(after.header()).issuperset(before.header()):
        found.replaced.append(f"table in {title}")


def _column(texts: _Texts, at: int) -> str:
    name = one_line(texts.header()[at], _SHOWN_CHARS)
    return column_letters(at) + f" ({name})" * bool(name)


def _cells(
    before: _Texts,
    after: _Texts,
    line: int,
    to: int,
    columns: list[tuple[int, int]],
    has_shifted: bool,
) -> Iterator[str]:
    for i, j in columns:
        old, new = before.formulas.get((line, i)), after.formulas.get((to, j))
        was, now = before.rows[line].get(i, ""), after.rows[to].get(j, "")
        # A formula that only follows the cells that it reads has not changed.
        is_same_formula = old == new or bool(has_shifted and old and new)
        if not is_same_formula or (was != now and not (old and not was)):
            place = place_name(after.title, to, j)
            yield f"{place}: {before.shown(line, i)} -> {after.shown(to, j)}"

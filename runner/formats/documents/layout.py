"""Put the words of a PDF page into lines and tables.

A PDF stores only where each word is drawn. Which column an amount stands in has to be worked out
from its position, or a debit could not be told from a credit.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from runner.formats.documents import Script, csv_line, joined

# Distances are in heights of the type.
_SPACE = 0.15
_COLUMN_GAP = 0.8
_TABLE_GAP = 4
_PROSE_WORDS = 5
_LIST_MARK = re.compile(r"[^\w\s]|\(?\w{1,3}[.)]|\(cid:\d+\)")

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Word(NamedTuple):
    """A word, or several that stand together."""

    text: str
    left: float
    right: float
    top: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_in(self, box: Box) -> bool:
        return box[0] <= (self.left + self.right) / 2 < box[2] and box[1] <= self.middle < box[3]


class Field(NamedTuple):
    box: Word
    name: str
    is_button: bool

    def labelled(self) -> str:
        return f"{self.name.rstrip(': ')}: {self.box.text}" if self.name else self.box.text


class RuledTable(NamedTuple):
    """A table that is ruled with lines."""

    box: Box
    lefts: list[float]
    cells: list[Box]


Line = list[Word]


@dataclass
class PageColumn:
    left: float
    right: float
    cells: dict[int, str] = field(default_factory=dict)  # by row

    def add(self, row: int, text: str) -> None:
        self.cells[row] = f"{self.cells.get(row, '')} {text}".lstrip()

    def widen(self, other: "Word | PageColumn") -> None:
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)


def page_text(
    words: list[Word], fields: list[Field], grids: list[RuledTable], last: list[PageColumn]
) -> str:
    """`last` is kept up to date with the columns of the latest table, which may go on overleaf."""
    words = words + [_placed(one, words, fields, grids) for one in fields if one.box.text]
    pieces: list[tuple[float, str]] = []
    for grid in sorted(grids, key=lambda grid: grid.box[2] - grid.box[0]):  # inner ones first
        inside = [word for word in words if word.is_in(grid.box)]
        if (rows := _ruled_rows(grid, inside)) is not None:
            pieces.append((grid.box[1], "".join(map(csv_line, rows))))
            words = [word for word in words if not word.is_in(grid.box)]
    lines = [_phrases(line) for line in _lines(words)]
    grid_tops = sorted(top for top, _ in pieces)
    for _, between in groupby(lines, key=lambda line: bisect_right(grid_tops, line[0].middle)):
        stretch = list(between)
        pieces.append((stretch[0][0].middle, "".join(_unruled(stretch, last))))
    return "".join(text for _, text in sorted(pieces))


def _placed(field: Field, words: list[Word], fields: list[Field], grids: list[RuledTable]) -> Word:
    """The field as a word on the line of its label. With no label in sight, it brings its name."""
    box = field.box
    is_ruled = any(box.is_in(grid.box) for grid in grids)
    level = [word for word in words if box.top - 2 <= word.middle <= box.bottom + 2]
    labels = [word for word in level if field.is_button or word.left < box.left]
    if not labels:
        text = box.text if is_ruled else field.labelled()
        return box._replace(text=text, bottom=min(box.bottom, box.top + 14))
    label = min(labels, key=lambda word: -_overlap(word, box))
    placed = Word(box.text, box.left, box.right, label.top, label.bottom)
    others = [one.box for one in fields if box.top < one.box.middle < box.bottom and one != field]
    row = sorted([*level, *others, box], key=lambda word: word.left)
    index = row.index(box)
    if is_ruled or any(word in others for word in row[max(index - 1, 0) : index + 2]):
        return placed  # it is a cell of a table, and must stay in its column
    space = 2 * _SPACE * label.height
    if label.left > box.left:
        return placed._replace(right=label.left - space)
    return placed._replace(left=label.right + space)


def _lines(words: list[Word]) -> list[Line]:
    lines: list[Line] = []
    anchor = None  # the line's largest word, which raised and lowered ones overlap
    for word in sorted(words, key=lambda word: word.middle):
        shared = min(word.bottom, anchor.bottom) - max(word.top, anchor.top) if anchor else 0
        if anchor and shared > 0.4 * min(word.height, anchor.height):
            lines[-1].append(word)
            anchor = word if anchor.height < word.height < 2 * anchor.height else anchor
            anchor = word if 2 * word.height <= anchor.height else anchor
        else:
            lines.append([word])
            anchor = word
    return [sorted(line, key=lambda word: word.left) for line in lines]


def _phrases(line: Line) -> Line:
    """Join the words that have no more than a space between them."""
    groups = [[line[0]]]
    for before, word in pairwise(line):
        if word.left - before.right > _COLUMN_GAP * max(word.height, before.height):
            groups.append([])
        groups[-1].append(word)
    if len(groups) == 2 and _LIST_MARK.fullmatch(_text(groups[0])):
        groups = [line]
    return [
        max(group, key=lambda word: word.height)._replace(
            text=_text(group), left=group[0].left, right=group[-1].right
        )
        for group in groups
    ]


def _text(words: list[Word]) -> str:
    runs: list[tuple[Script, str]] = []
    base = max(words, key=lambda word: word.height)
    for before, word in zip([None, *words], words, strict=False):
        if before and abs(word.left - before.right) > _SPACE * base.height:
            runs.append(("", " "))
        script: Script = ""
        if word.height < 0.9 * base.height and len(word.text) <= 8:
            lift = (base.bottom - word.bottom - 0.2 * (base.height - word.height)) / base.height
            script = "^" if lift > 0.2 else "_" if lift < -0.1 else ""
        runs.append((script, word.text))
    return joined(runs)


def _ruled_rows(grid: RuledTable, words: list[Word]) -> list[list[str]] | None:
    """None when the lines only frame the text, and do not part its columns."""
    rows, crowded = [], 0
    tops = sorted({cell[1] for cell in grid.cells})
    bands: dict[int, list[Word]] = {}
    for word in words:
        bands.setdefault(bisect_right(tops, word.middle), []).append(word)
    for index, band in sorted(bands.items()):
        cells = [cell for cell in grid.cells if cell[1] <= tops[index - 1] < cell[3]]
        lefts = sorted({grid.lefts[0], *(cell[0] for cell in cells)})
        lines = []
        for line in _lines(band):
            texts = [""] * len(grid.lefts)
            places = groupby(
                line, key=lambda word: bisect_right(lefts, (word.left + word.right) / 2)
            )
            for place, group in places:
                phrases = _phrases(list(group))
                crowded += len(phrases) > 2
                texts[grid.lefts.index(lefts[place - 1])] = " ".join(one.text for one in phrases)
            lines.append(texts)
        columns = [[text for text in column if text] for column in zip(*lines, strict=True)]
        # Several lines between two rules are either wrapped text, or rows with no rule between.
        tall = [column for column in columns if len(column) > 1]
        is_wrapped = not any(all(map(_is_figure, column)) for column in tall) and len(lines) < 12
        rows += [[" ".join(column) for column in columns]] if is_wrapped else lines
    return None if crowded > 1 else rows


def _is_figure(text: str) -> bool:
    return bool(re.search(r"\d", text)) and sum(map(str.isalpha, text)) <= 3


def _unruled(lines: list[Line], last: list[PageColumn]) -> Iterator[str]:
    phrases = [phrase for line in lines for phrase in line]
    if (gutter := _gutter(phrases)) is not None:
        # Two columns of prose: each is read to its end, but not across what spans them both.
        for _, part in groupby(lines, lambda line: any(w.left < gutter < w.right for w in line)):
            stretch = list(part)
            for side in (True, False):
                half = [[word for word in line if (word.left < gutter) == side] for line in stretch]
                yield from _unruled([line for line in half if line], last)
        return
    for block in _blocks(lines):
        rows = _aligned_rows(block, last)
        if rows and (len(rows[0]) > 2 or not all(map(all, rows))):
            yield from map(csv_line, rows)
        else:
            yield from (" ".join(phrase.text for phrase in line) + "\n" for line in block)


def _gutter(phrases: list[Word]) -> float | None:
    """Where the space between two columns of running text is, if there are such columns."""
    prose = [phrase for phrase in phrases if phrase.text.count(" ") + 1 >= _PROSE_WORDS]
    if 3 * len(prose) < 2 * len(phrases):
        return None
    for edge in sorted({int(phrase.left) - 1 for phrase in prose}):
        before = sum(phrase.right < edge for phrase in prose)
        after = sum(phrase.left > edge for phrase in prose)
        if min(before, after) >= 5 and before + after > 0.6 * len(prose):
            return edge
    return None


def _blocks(lines: list[Line]) -> Iterator[list[Line]]:
    """Lines that may form one table, and other lines one by one."""
    block: list[Line] = []
    single: list[Line] = []  # these belong to the table if it goes on after them
    for line in lines:
        last = (single or block or [line])[-1][0]
        is_apart = line[0].top - last.bottom > _TABLE_GAP * last.height and len(line) == 1
        if block and (is_apart or len(single) > 6 or _starts_anew(block, single, line)):
            yield from [block, *([one] for one in single)]
            block, single = [], []
        if len(line) > 1:
            block, single = [*block, *single, line], []
        elif block:
            single.append(line)
        else:
            yield [line]
    yield from filter(None, [block, *([one] for one in single)])


def _starts_anew(block: list[Line], single: list[Line], line: Line) -> bool:
    """Whether the line is the heading of another table, or is prose that runs across this one."""
    widest = max(block, key=len)
    if len(line) == 1:
        return sum(_overlap(line[0], phrase) > 0 for phrase in widest) > 1
    last = (single or block)[-1][0]
    set_off = bool(single) or line[0].top - last.bottom > 1.5 * last.height
    is_heading = not any(re.search(r"\d", phrase.text) for phrase in line)
    above = [phrase for earlier in block for phrase in earlier]
    fits = [any(_overlap(phrase, other) > 0 for other in above) for phrase in line]
    if is_heading and len(line) > max(len(widest), 2):
        return True
    return set_off and not (all(fits) if is_heading else fits[0])


def _overlap(one: Word | PageColumn, other: Word | PageColumn) -> float:
    return min(one.right, other.right) - max(one.left, other.left)


def _aligned_rows(lines: list[Line], last: list[PageColumn]) -> list[list[str]]:
    """The lines as rows of equal length, if they are a table. The fullest lines set the columns."""
    full = [line for line in lines if len(line) > 1]
    goes_on = _goes_on(full, last)
    if len(full) < 2 and not goes_on:
        return []
    columns = [PageColumn(column.left, column.right) for column in last] if goes_on else []
    for row in sorted(range(len(lines)), key=lambda row: -len(lines[row])):
        for phrase in lines[row]:
            under = [column for column in columns if _overlap(column, phrase) > 0]
            free = [column for column in under if row not in column.cells]
            if not free:
                columns.append(PageColumn(phrase.left, phrase.right, {row: phrase.text}))
                columns.sort(key=lambda column: column.left)
                continue
            # Words start at the left of their column, and figures end at its right.
            free[-1 if _is_figure(phrase.text) else 0].add(row, phrase.text)
            if len(under) == 1:
                free[0].widen(phrase)
    if not goes_on:
        _join_headings(columns)
    if len(columns) > 2 and len(full) >= 2:
        last[:] = columns
        # Figures may yet come under a heading that has had none, and end well to its right.
        for column, after in zip(columns, [*columns[1:], None], strict=True):
            if list(column.cells) == [0]:
                column.right = after.left - 1 if after else column.right + 8 * lines[0][0].height
    return [[column.cells.get(row, "") for column in columns] for row in range(len(lines))]


def _goes_on(lines: list[Line], columns: list[PageColumn]) -> bool:
    """Whether the lines are more rows of that table, some of whose columns may be blank here."""

    def fits(line: Line) -> bool:
        under = [[one.left for one in columns if _overlap(one, phrase) > 0] for phrase in line]
        return all(len(lefts) == 1 for lefts in under) and len({*chain(*under)}) == len(line)

    rows = [line for line in lines if any(_is_figure(phrase.text) for phrase in line)]
    is_headed = any(len(line) > 2 and line not in rows for line in lines[:2])
    return not is_headed and 2 * sum(map(fits, rows)) > len(rows)


def _join_headings(columns: list[PageColumn]) -> None:
    """Join a heading to its cells where they do not overlap, as when they are aligned apart."""
    for body in [column for column in columns if 0 not in column.cells]:
        index = columns.index(body)
        beside = columns[max(index - 1, 0) : index] + columns[index + 1 : index + 2]
        free = [one for one in beside if 0 in one.cells and not one.cells.keys() & body.cells]
        headings = [one for one in free if len(one.cells) == 1 and not _is_figure(one.cells[0])]
        if not all(map(_is_figure, body.cells.values())):
            headings.sort(key=lambda heading: -_overlap(heading, body))
        if headings:
            headings[0].cells.update(body.cells)
            headings[0].widen(body)
            del columns[index]

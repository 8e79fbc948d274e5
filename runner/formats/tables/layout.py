"""Find the table in a sheet as people save one: its delimiter, its header, and where it ends."""

import math
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, pairwise, zip_longest

from runner.formats.tables.names import literal, plain
from runner.formats.tables.numbers import magnitudes
from runner.formats.tables.records import Record, glance
from runner.formats.tables.type_inference import kind_of
from runner.wording import one_line

NO_DELIMITER = "\x1f"
SAMPLE_ROWS = 20_000
_TOP = 100
_FOOT = 12
_TOTAL = re.compile(
    r"(?i)\W*((grand|sub|overall)[ -]?)?(totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|"
    r"gesamt(summe|betrag)?|zwischensumme|insgesamt|razem|итого|всего|合计|总计|合計|小计)\W*"
)
_PART_TOTAL = re.compile(r"(?i)(?:^\W*(?:grand |sub-?)?(?:total|summe)\b|\b(?:sub-?)?total\W*$)")
_UNIT = re.compile(
    r"[(\[][^\d()\[\]]{1,15}[)\]]|[$€£¥%]|°[CF]|USD|EUR|GBP|CHF|[kcm]?[mg][²³]?|m?l|k?Wh?|pcs|"
    r"units|days|hours|min|m?s|h|km/h|m/s|(?i:[ymd]{2,4}([-/.][ymd]{2,4}){2})"
)
_REMARK = re.compile(
    r"(?i)\s*(#\s|\*|©|-{3}|={3}|\(?\d+ (rows?|records?)\b|end of |page \d|"
    r"(sources?|notes?|quelle|stand|rows|records)\s*:|(generated|exported|printed|created)\b.*\d)"
)


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _has_gap(above: Record, below: Record) -> bool:
    """Whether a blank row lies between two records."""
    return below.line > above.line + 1 + "".join(above.cells).count("\n")


def find_delimiter(lines: list[str], names: Collection[str], usual: str) -> str:
    """`names` are the columns that are hoped for, and `usual` goes by the file's suffix."""
    best, found = (0, 0.0), NO_DELIMITER
    for delimiter in "\t;|,":
        records = list(islice(glance(lines, delimiter), _TOP))
        widths = [len(record.cells) for record in records]
        named = max((_named(record.cells, names) for record in records), default=0)
        if max(widths, default=0) < 2:
            if (named, math.inf) > best and named:
                best, found = (named, 0.0), NO_DELIMITER
            continue
        width = Counter(width for width in widths if width > 1).most_common(1)[0][0]
        start = next(at for at, wide in enumerate(widths) if wide > 1 and wide * 2 > width)
        if widths[0] == 1 and _is_one_column(lines, records, start, delimiter, names):
            if (named, 0.0) > best:
                best, found = (named, 0.0), NO_DELIMITER
            continue
        score = sum(1 if wide == width else 0.5 if wide > 1 else -1 for wide in widths[start:])
        if (named, max(score, 0.1) + 0.01 * (delimiter == usual != ",")) > best:
            best, found = (named, max(score, 0.1) + 0.01 * (delimiter == usual != ",")), delimiter
    return found


def _is_one_column(
    lines: list[str], records: list[Record], start: int, delimiter: str, names: Collection[str]
) -> bool:
    """Whether the first line is the header of one column, and not a title above several."""
    if _named(records[start].cells, names):
        return False
    if _named(records[0].cells, names) and all(_named(r.cells, names) < 2 for r in records):
        return True
    rest = records[start:]
    split = [lines[record.line - 1].strip() for record in rest if len(record.cells) > 1]
    if len(split) < 0.6 * len(rest) or (len(rest) == 1 and records[1].line == records[0].line + 1):
        return True
    if all(kind_of(line) in ("number", "date") for line in split):
        return True
    is_prose = all(line.count(delimiter) == line.count(f"{delimiter} ") for line in split)
    is_set_off = _has_gap(records[start - 1], rest[0])
    return is_prose and not is_set_off and not any(_typed_columns(rest[1:]).values())


def _named(cells: list[str], names: Collection[str]) -> int:
    return len({plain(cell) for cell in cells} & set(names)) if names else 0


def _typed_columns(records: list[Record]) -> dict[int, str]:
    """The columns that hold mostly numbers, dates or times."""
    typed = {}
    for at, cells in enumerate(zip_longest(*(record.cells for record in records), fillvalue="")):
        kinds = Counter(filter(None, map(kind_of, cells)))
        for kind, count in kinds.most_common(1):
            if kind != "text" and count * 2 > kinds.total():
                typed[at] = kind
    return typed


def find_header(top: list[Record], names: Collection[str]) -> tuple[int, bool]:
    """Which record the table starts at, and whether that one is a header."""
    named = [_named(record.cells, names) for record in top]
    if max(named):
        best = [at for at, count in enumerate(named) if count == max(named)]
        return next((at for at in best if filled(top[at].cells) > 1), best[0]), True
    counts = [filled(record.cells) for record in top]
    usual = Counter(count for count in counts if count > 1).most_common(1)
    width = usual[0][0] if usual else 1
    if counts[0] == max(len(record.cells) for record in top) and counts.count(1) * 2 > len(top):
        width = counts[0]
    full = [at for at, count in enumerate(counts) if count * 2 > width] or [0]
    if width == 1:  # Only a blank line tells a title from a header.
        gaps = [at for at in range(1, len(top)) if _has_gap(top[at - 1], top[at])]
        if len(gaps) == 1 and gaps[0] < min(4, len(top) - 1):
            below = top[gaps[0] :]
            if kind_of(below[0].cells[0]) == "text" and _typed_columns(below[1:]):
                return gaps[0], True
    typed = _typed_columns([top[at] for at in full[len(full) // 3 + 1 :]] or top[full[-1] :])
    candidates: list[int] = []
    for at in range(len(top)):
        cells = top[at].cells
        kinds = [kind_of(cells[column]) if column < len(cells) else "" for column in typed]
        if at < len(top) - 1 and _is_preamble(cells, width):
            continue
        if at not in full and not _lacks_only_corner(cells, width):
            continue
        if typed and "text" not in kinds and any(kinds):
            if not candidates:
                return at, _is_series(cells, typed, top[at + 1 :])
            break
        if candidates and (any(kind not in ("text", "") for kind in kinds) or len(candidates) > 5):
            break
        candidates.append(at)
    header = candidates[0] if candidates else full[0]
    for at in candidates[1:]:
        cells, above = top[at].cells, top[header].cells
        if any(kind_of(cell) not in ("text", "") for cell in cells) and not typed:
            break
        labels = bool(typed) and all(c < len(cells) and kind_of(cells[c]) == "text" for c in typed)
        is_fuller = counts[at] > counts[header]
        is_wider = len(cells) > len(above) and len(cells) == len(top[-1].cells)
        is_set_off = _has_gap(top[at - 1], top[at]) and at + 1 < len(top)
        is_set_off = is_set_off and not _has_gap(top[at], top[at + 1])
        has_figures = any(re.search(r"\d{4}", cell) for cell in above)
        if (is_fuller and (labels or (is_wider and is_set_off))) or (
            labels and counts[at] == counts[header] < 4 and (is_set_off or has_figures)
        ):
            header = at
    return header, True


def _is_preamble(cells: list[str], width: int) -> bool:
    """A comment, or a label with its value: `Date:,2026-01-05`."""
    if cells[0].startswith("# "):
        return filled(cells) < width or cells[-1].startswith(" ")
    labels = [cell.rstrip().endswith(":") for cell in cells if cell]
    return labels[0] and not all(labels)


def _lacks_only_corner(cells: list[str], width: int) -> bool:
    return not cells[0].strip() and filled(cells) == width - 1 == len(cells) - 1


def _is_series(cells: list[str], typed: dict[int, str], below: list[Record]) -> bool:
    """Whether a row of numbers or dates names the columns, as 2024, 2025, 2026 do."""
    labels = {at: cells[at].strip() for at in typed if at < len(cells) and cells[at].strip()}
    if any(kind_of(label) not in (typed[at], "") for at, label in labels.items()):
        return True
    if not below or not all(label.isdecimal() for label in labels.values()):
        return False
    numbers = [int(label) for label in labels.values()]
    steps = {after - before for before, after in pairwise(numbers)}
    if all(1900 <= number <= 2100 for number in numbers):
        under = [cell for at, cell in enumerate(below[0].cells) if at in labels]
        return not all(re.fullmatch(r"(19|20)\d\d", cell) for cell in under)
    return len(numbers) > 2 and steps == {1}


def _is_units(top: list[Record]) -> bool:
    """Whether the first row only says what the numbers below are measured in."""
    cells = {at: cell.strip() for at, cell in enumerate(top[0].cells) if kind_of(cell)}
    return all(map(_UNIT.fullmatch, cells.values())) and bool(
        cells.keys() & _typed_columns(top[1:])
    )


class Layout:
    """The rows under a header, without blank rows, repeated headers, totals and footers."""

    def __init__(self, records: Iterator[Record], names: Collection[str], delimiter: str) -> None:
        self.notes: list[str] = []
        self.delimiter = delimiter
        self._header: list[str] = []
        self._rest: Iterable[Record] = records
        top = list(islice(records, _TOP))
        start, has_header = find_header(top, names) if top else (0, False)
        self.header_line = top[start].line if has_header else 0
        if has_header:
            self._header = [cell.strip() for cell in top[start].cells]
        elif top:
            self.notes.append("It has no header, so its columns are numbered")
        if titles := [r for r in top[:start] if not r.cells[0].lower().startswith("sep=")]:
            self.notes.append(f"Skipped above the header: {_shown(titles)}")
        self.sample = top[start + has_header :] + list(islice(records, SAMPLE_ROWS))
        self.is_whole = len(self.sample) < SAMPLE_ROWS
        if has_header and len(self.sample) > 1 and _is_units(self.sample[:_TOP]):
            self.notes.append(f"Skipped as units: {_shown([self.sample.pop(0)])}")
        self.first_line = self.sample[0].line if self.sample else 0
        header = self._header or [""] * max((len(r.cells) for r in self.sample), default=0)
        if has_header and start and not _has_gap(top[start - 1], top[start]):
            above = top[start - 1].cells
            if filled(above) > 1:  # a header of two rows
                header = [a or b.strip() for a, b in zip_longest(header, above, fillvalue="")]
        self.width = len(header)
        self.used = [
            at
            for at, name in enumerate(header)
            if name or any(at < len(r.cells) and r.cells[at].strip() for r in self.sample)
        ]
        self.columns = [header[at] for at in self.used]
        body = [r for r in self.sample[:500] if not self._label(r.cells)]
        body = body[: max(len(body) * 3 // 4, 1)]
        self._typed = _typed_columns(body[:_TOP])
        self._always = [
            at
            for at in self.used
            if body and all(at < len(r.cells) and r.cells[at].strip() for r in body)
        ]

    def rows(self) -> Iterator[Record]:
        """Can be gone through once. `notes` is complete when it has been."""
        held: deque[Record] = deque()
        apart: list[Record] = []
        repeats: list[int] = []
        first = self._header[0] if len(self._header) > 1 else None
        for record in chain(self.sample, self._rest):
            cells = record.cells
            if cells[0].strip() == first and self._is_header(cells):
                repeats.append(record.line)  # Two exports, joined end to end.
                continue
            if (len(cells) < self.width or "" in cells) and self._is_subtotal(cells):
                apart.append(record)
                continue
            held.append(record)
            if len(held) > _FOOT:
                yield self._fitted(held.popleft())
        last = list(held)
        apart += self.foot(last)
        if repeats:
            self.notes.append(f"Left out repeats of the header, from line {repeats[0]} on")
        if apart:
            self.notes.append(f"Left out as totals or footers: {_shown(apart)}")
        yield from map(self._fitted, last)

    def foot(self, last: list[Record]) -> list[Record]:
        """Takes the totals and the remarks off the end of `last`."""
        apart: list[Record] = []
        while len(last) > 1 and (self._is_remark(last) or self._is_total(last[-1])):
            apart.insert(0, last.pop())
        if len(last) > 1 and _TOTAL.fullmatch(self._label(last[-1].cells)) and self._typed:
            self.notes.append(f"The last row may be a total, but is kept: {_shown(last[-1:])}")
        return apart

    def is_ordinary(self, cells: list[str]) -> bool:
        """Whether a row needs none of this class's care."""
        return (
            len(cells) == self.width
            and not (cells[0].strip() in self._header[:1] and self._is_header(cells))
            and not ("" in cells and self._is_subtotal(cells))
        )

    def _is_header(self, cells: list[str]) -> bool:
        return [cell.strip() for cell in cells] == self._header

    def _label(self, cells: list[str]) -> str:
        """The row's first text, if that speaks of a total."""
        text = next((cell.strip() for cell in cells if cell.strip()), "")
        return (
            text if len(text) < 60 and (_TOTAL.fullmatch(text) or _PART_TOTAL.search(text)) else ""
        )

    def _has_gaps(self, cells: list[str]) -> bool:
        return any(
            at >= len(cells) or not cells[at].strip()
            for at in self._always
            if self._typed.get(at) != "number" or at == 0
        )

    def _is_subtotal(self, cells: list[str]) -> bool:
        label = self._label(cells)
        if not label or not self._has_gaps(cells):
            return False
        kinds = Counter(map(kind_of, cells))
        if kinds["text"] > 1 or kinds["date"] or not kinds["number"]:
            return False
        return (
            bool(_TOTAL.fullmatch(label))
            or self._typed.get(0) is not None
            or (sum(at >= len(cells) or not cells[at].strip() for at in self._always) > 1)
        )

    def _is_total(self, record: Record) -> bool:
        cells = record.cells
        label = self._label(cells)
        kinds = Counter(map(kind_of, cells))
        if not label and (kinds["text"] or kinds["date"] or not self._has_gaps(cells)):
            return False
        if label and (self._typed.get(0) and kind_of(cells[0]) == "text"):
            return True
        if not self.is_whole:
            return bool(_TOTAL.fullmatch(label)) and all(label not in r.cells for r in self.sample)
        above = [r.cells for r in self.sample if r.line < record.line and not self._label(r.cells)]
        if len(above) < (1 if _TOTAL.fullmatch(label) else 3):
            return False
        for at, cell in enumerate(cells):
            if kind_of(cell) == "number":
                column = [magnitudes(row[at]) for row in above if at < len(row)]
                for reading, total in enumerate(magnitudes(cell)):
                    if total and abs(sum(value[reading] for value in column) - total) < 0.0151:
                        return True
        return False

    def _is_remark(self, last: list[Record]) -> bool:
        cells = last[-1].cells
        if self.width < 2 or not cells[0].strip():
            return False
        is_short = filled(cells) == 1 or (
            len(cells) < self.width and filled(cells) * 2 <= self.width
        )
        lacks = any(at >= len(cells) or not cells[at].strip() for at in self._always[1:])
        if not is_short or kind_of(cells[0]) not in ("text", ""):
            return False
        if _REMARK.match(cells[0]):
            return True
        if not lacks:
            return False
        # Short rows count as a footer where a blank line sets them off, or they cannot be data.
        start = len(last) - 1
        while start > 1 and filled(last[start - 1].cells) == 1:
            start -= 1
        is_set_off = _has_gap(last[start - 1], last[start])
        is_spaced = start > 1 and _has_gap(last[start - 2], last[start - 1])
        return (is_set_off and not is_spaced) or (0 in self._typed and " " in cells[0].strip())

    def _fitted(self, record: Record) -> Record:
        line, cells, _ = record
        if len(cells) == self.width == len(self.used):
            return record
        row = [cells[at] if at < len(cells) else "" for at in self.used]
        if filled(row) == filled(cells):
            return Record(line, row)
        extra = [cell for at, cell in enumerate(cells) if at not in self.used and cell.strip()]
        row[-1] = (self.delimiter or " ").join([row[-1], *extra])
        problem = (
            f"it has {len(cells)} cells, and the header has {len(self.columns)}. "
            f"Put a value that holds {self.delimiter!r} in double quotes."
        )
        return Record(line, row, problem)


def _shown(records: list[Record]) -> str:
    first = " ".join(filter(None, map(str.strip, records[0].cells)))
    more = f" and {len(records) - 1} more" if len(records) > 1 else ""
    return f"line {records[0].line} {literal(one_line(first, 50))}{more}"

"""Find the table in a sheet as people save one: its delimiter and its header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

from runner.errors import ToolError
from runner.formats.tables.names import plain
from runner.formats.tables.records import Record, glance
from runner.formats.tables.type_inference import kind_of

NO_DELIMITER = "\x1f"
SAMPLE_ROWS = 20_000
_TOP = 100
_UNIT = re.compile(
    r"[(\[][^\d()\[\]]{1,15}[)\]]|[$€£¥%]|°[CF]|USD|EUR|GBP|CHF|[kcm]?[mg][²³]?|m?l|k?Wh?|pcs|"
    r"units|days|hours|min|m?s|h|km/h|m/s|(?i:[ymd]{2,4}([-/.][ymd]{2,4}){2})"
)


class Head(NamedTuple):
    """The start of a table."""

    columns: list[str]
    lines: list[Record]
    """The header: no line, one or two."""
    top: list[Record]
    """The records below it that have been taken from the file."""
    typed: dict[int, str]
    above: list[Record]
    units: Record | None = None
    rival: Record | None = None
    """The header of another table, above this one."""


def cell_at(cells: list[str], at: int) -> str:
    return cells[at].strip() if at < len(cells) else ""


def names_in(cells: Iterable[str]) -> set[str]:
    return set(map(plain, cells)) - {""}


def is_labels(cells: list[str]) -> bool:
    return filled(cells) > 1 and all(kind_of(cell) in ("text", "") for cell in cells)


def tops_figures(labels: list[str], cells: list[str]) -> bool:
    """Whether a row has a number or a date under one of the labels, and a label for most cells."""
    pairs = zip(labels, cells, strict=False)
    has_figure = any(label.strip() and kind_of(cell) not in ("text", "") for label, cell in pairs)
    return has_figure and filled(labels) * 2 > filled(cells)


def fits(cells: list[str], typed: dict[int, str]) -> bool:
    return all(at < len(cells) and kind_of(cells[at]) in (kind, "") for at, kind in typed.items())


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def has_gap(above: Record, below: Record) -> bool:
    """Whether a blank row lies between two records."""
    return below.line > above.line + 1 + "".join(above.cells).count("\n")


def find_delimiter(lines: list[str], names: Collection[str], usual: str) -> str:
    """`names` are the columns that are hoped for, and `usual` goes by the file's suffix."""
    best, found = (0, 0.0), NO_DELIMITER
    for delimiter in "\t;|,":
        records = list(islice(glance(lines, delimiter), _TOP))
        named = max((_named(record.cells, names) for record in records), default=0)
        evenness = _evenness(lines, records, delimiter, names)
        if evenness and delimiter == usual != ",":
            evenness += 0.01
        if (named, evenness) > best:
            best, found = (named, evenness), delimiter if evenness else NO_DELIMITER
    return found


def _evenness(
    lines: list[str], records: list[Record], delimiter: str, names: Collection[str]
) -> float:
    """How well a delimiter makes rows of one width. It is 0 if the file is one column."""
    widths = [len(record.cells) for record in records]
    if max(widths, default=0) < 2:
        return 0
    width = Counter(width for width in widths if width > 1).most_common(1)[0][0]
    start = next(at for at, wide in enumerate(widths) if wide > 1 and wide * 2 > width)
    if widths[0] == 1 and _is_one_column(lines, records, start, delimiter, names):
        return 0
    points = {width: 1, 1: -1}
    return max(sum(points.get(wide, 0.5) for wide in widths[start:]), 0.1)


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
    is_set_off = has_gap(records[start - 1], rest[0])
    return is_prose and not is_set_off and not any(typed_columns(rest[1:]).values())


def _named(cells: list[str], names: Collection[str]) -> int:
    return len({plain(cell) for cell in cells} & set(names)) if names else 0


def typed_columns(records: list[Record]) -> dict[int, str]:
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
    width = _usual_width(top)
    full = [at for at, record in enumerate(top) if filled(record.cells) * 2 > width] or [0]
    if width == 1:  # Only a blank line tells a title from a header.
        gaps = [at for at in range(1, len(top)) if has_gap(top[at - 1], top[at])]
        if len(gaps) == 1 and gaps[0] < min(4, len(top) - 1):
            below = top[gaps[0] :]
            if kind_of(below[0].cells[0]) == "text" and typed_columns(below[1:]):
                return gaps[0], True
    typed = typed_columns([top[at] for at in full[len(full) // 3 + 1 :]] or top[full[-1] :])
    candidates: list[int] = []
    for at, (_, cells, _) in enumerate(top):
        if at < len(top) - 1 and _is_preamble(cells, width):
            continue
        if at not in full and not _lacks_only_corner(cells, width):
            continue
        kinds = {column: kind_of(cell_at(cells, column)) for column in typed}
        words = list(kinds.values()).count("text")
        if candidates:
            if set(kinds.values()) - {"text", ""} or len(candidates) > 5:
                break
            candidates.append(at)
        elif any(kinds.values()) and not words:
            if not _has_header_below(top, at, typed):
                return at, _is_series(cells, typed, top[at + 1 :])
        else:
            # A row of data may have a word, such as Pending, for a value.
            alike = dict(kinds.items() & typed.items())
            is_row = alike and len(alike) >= words and len(cells) == len(top[-1].cells)
            if not is_row or _is_series(cells, alike, top[at + 1 :]):
                candidates.append(at)
            elif not _has_header_below(top, at, typed):
                return at, False
    return _best_header(top, candidates or full[:1], typed), True


def _usual_width(top: list[Record]) -> int:
    counts = [filled(record.cells) for record in top]
    if counts[0] == max(len(record.cells) for record in top) and counts.count(1) * 2 > len(top):
        return counts[0]
    usual = Counter(count for count in counts if count > 1).most_common(1)
    return usual[0][0] if usual else 1


def _best_header(top: list[Record], candidates: list[int], typed: dict[int, str]) -> int:
    """The first of the rows of labels, unless a later one does more to name the columns."""
    header = candidates[0]
    for at in candidates[1:]:
        cells, above = top[at].cells, top[header].cells
        if any(kind_of(cell) not in ("text", "") for cell in cells) and not typed:
            break
        names_figures = bool(typed) and all(kind_of(cell_at(cells, c)) == "text" for c in typed)
        is_wider = len(above) < len(cells) == len(top[-1].cells)
        is_set_off = has_gap(top[at - 1], top[at]) and at + 1 < len(top)
        is_set_off = is_set_off and not has_gap(top[at], top[at + 1])
        if filled(cells) > filled(above):
            is_better = names_figures or (is_wider and is_set_off)
        else:
            has_figures = any(re.search(r"\d{4}", cell) for cell in above)
            is_better = filled(cells) == filled(above) < 4 and (is_set_off or has_figures)
            is_better = is_better and names_figures
        if is_better:
            header = at
    return header


def _has_header_below(top: list[Record], at: int, typed: dict[int, str]) -> bool:
    """Whether a row with figures is only a line about the table, such as an account's number."""
    for above, record in islice(pairwise(top[at:-1]), 6):
        if is_labels(record.cells) and all(kind_of(cell_at(record.cells, c)) for c in typed):
            return len(typed) > 1 or filled(above.cells) != filled(record.cells)
        if len(record.cells) == len(top[-1].cells) and fits(record.cells, typed):
            break
    return False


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
    return all(map(_UNIT.fullmatch, cells.values())) and bool(cells.keys() & typed_columns(top[1:]))


def find_head(
    name: str, records: Iterator[Record], names: Collection[str], stated: int | str | None
) -> Head:
    """Takes the first records. `stated` is the `header` setting."""
    above, top = _from_stated(name, records, stated) if stated else ([], [])
    top += islice(records, _TOP)
    if not top:
        return Head([], [], [], {}, [])
    sections = _sections(top)
    own, rival = sections[0], None
    if stated is None and not any(_named(record.cells, names) for record in top):
        own = max(sections, key=_weight)
        first = sections[0]
        if own is not first and _weight(first)[::2] == (2, True):
            rival = first[find_header(first, ())[0]]
    elif stated is None:
        own = max(sections, key=lambda part: max(_named(r.cells, names) for r in part))
    at, has_header = find_header(own, names) if stated is None else (0, bool(stated))
    lines = own[at : at + has_header]
    if lines and at and _is_two_rows(own[at - 1], own[at], own[at + 1 :]):
        at -= 1
        lines = own[at : at + 2]
    elif lines and own[at + 1 :] and _is_two_rows(own[at], own[at + 1], own[at + 2 :]):
        lines = own[at : at + 2]
    above += top[: top.index(own[at])]
    above = [record for record in above if not record.cells[0].lower().startswith("sep=")]
    body = own[at + len(lines) :]
    rest = top[top.index(own[at]) + len(lines) :]
    units = rest.pop(0) if lines and len(body) > 1 and _is_units(body) else None
    typed = typed_columns(body[bool(units) :])
    return Head(_columns(lines), lines, rest, typed, above, units, rival)


def _from_stated(
    name: str, records: Iterator[Record], stated: int | str
) -> tuple[list[Record], list[Record]]:
    """The records above the header that a setting gives, and the first ones from it on."""
    above: list[Record] = []
    for record in records:
        if isinstance(stated, str):
            if plain(stated) in names_in(record.cells):
                top = [record, *islice(records, 1)]
                if filled(record.cells) > 1 or filled(top[-1].cells) == 1:
                    return above, top
                higher, top = _from_stated(name, chain(top[1:], records), stated)  # It is a title.
                return [*above, record, *higher], top
        elif record.line >= stated:
            top = [record, *islice(records, _TOP)]
            is_title = filled(record.cells) == 1 < min(filled(r.cells) for r in top[1:3] or top)
            typed = typed_columns(top[1:])
            is_row = typed and fits(record.cells, typed) and above and is_labels(above[-1].cells)
            if record.line == stated and not is_title and not is_row:
                return above, top
            break
        above.append(record)
    where = f"on line {stated}" if isinstance(stated, int) else f'with a column "{stated}"'
    raise ToolError(
        f"{name} has no header {where}. Correct the table's name, or `header` under the goal's "
        "`tables` key."
    )


def _sections(top: list[Record]) -> list[list[Record]]:
    """Splits where a blank line and a row of labels are followed by another kind of row."""
    sections = [top[:1]]
    for at, record in enumerate(top[1:], 1):
        title = at - (at > 1 and filled(top[at - 1].cells) == 1)
        is_set_off = has_gap(top[at - 1], record) or has_gap(top[title - 1], top[title])
        below = top[at + 1].cells if at + 1 < len(top) else []
        if is_set_off and is_labels(record.cells) and tops_figures(record.cells, below):
            rows = [row for row in sections[-1] if filled(row.cells) > 1]
            typed = typed_columns(rows[1:] or rows)
            is_alike = fits(below, typed) and any(len(r.cells) == len(below) for r in rows[1:])
            is_alike = is_alike and filled(record.cells) <= max(filled(r.cells) for r in rows)
            if not is_alike and all(names_in(r.cells) != names_in(record.cells) for r in rows):
                sections.append([])
        sections[-1].append(record)
    return sections


def _weight(section: list[Record]) -> tuple[int, int, bool, int]:
    """The widest table is the one that is meant, which holds however many rows a month has."""
    at, has_header = find_header(section, ())
    rows = sum(filled(record.cells) > 1 for record in section[at + 1 :])
    return min(rows, 2), filled(section[at].cells), has_header, rows


def _is_two_rows(upper: Record, lower: Record, below: list[Record]) -> bool:
    """Whether it takes both rows to name each column, as with Units and Revenue for each year."""
    if has_gap(upper, lower) or not is_labels(lower.cells):
        return False
    groups, labels = ([cell.strip() for cell in row.cells] for row in (upper, lower))
    named = list(filter(None, labels))
    if len(set(named)) < len(named):
        joined = list(filter(None, _columns([upper, lower])))
        is_distinct = len(set(joined)) == len(joined) and filled(groups) > 1
        return is_distinct and any(cell_at(labels, at) for at in typed_columns(below))
    typed = typed_columns(below)
    fills_gap = any(group and not cell_at(labels, at) for at, group in enumerate(groups))
    spans = any(not cell_at(groups, at) and cell_at(labels, at) for at in typed)
    is_merged = groups[0] == labels[0] != ""
    return filled(groups) > 1 and (fills_gap or is_merged) and spans


def _columns(lines: list[Record]) -> list[str]:
    if len(lines) < 2:
        return [cell.strip() for line in lines for cell in line.cells]
    columns, group = [], ""
    for upper, lower in zip_longest(*(map(str.strip, line.cells) for line in lines), fillvalue=""):
        # A name over several columns is written in the first of them.
        group = upper or (group if lower else "")
        columns.append(group if lower in ("", group) else f"{group} {lower}".strip())
        group = "" if lower in ("", group) else group
    return columns

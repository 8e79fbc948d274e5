"""The rows under a header, without repeated headers, totals, footers and other tables."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

from runner.formats.tables.layout import (
    SAMPLE_ROWS,
    cell_at,
    filled,
    find_head,
    fits,
    has_gap,
    is_labels,
    names_in,
    tops_figures,
)
from runner.formats.tables.names import listed, plain, unique
from runner.formats.tables.notes import Choice, Kind, Note, Stance
from runner.formats.tables.records import Record
from runner.formats.tables.settings import TableSettings, column_named
from runner.formats.tables.sums import Sums, Verdict
from runner.formats.tables.type_inference import kind_of

_FOOT, _LONGEST_FOOTER = 12, 200
_STROKES = "-=_"
_REMARK = re.compile(
    r"(?i)\s*(#\s|\*|©|-{3}|={3}|\(?\d+ (rows?|records?)\b|end of |page \d|"
    r"(sources?|notes?|quelle|stand|rows|records)\s*:|(generated|exported|printed|created)\b.*\d)"
)


class Layout:
    """Where a sheet's table lies, and its rows."""

    def __init__(
        self,
        name: str,
        records: Iterator[Record],
        names: Collection[str],
        delimiter: str,
        settings: TableSettings,
    ) -> None:
        """`names` are the columns that are hoped for. A workbook has no `delimiter`."""
        self.delimiter, self._settings = delimiter, settings
        self._skip = set(map(_bare, settings.get("skip", [])))
        self._keep = set(map(_bare, settings.get("keep", [])))
        self._head = head = find_head(name, records, names, settings.get("header"))
        self.header_line = head.lines[-1].line if head.lines else 0
        self.notes: list[Note] = []
        """Complete once the rows have been gone through, as `totals` and `outside` are."""
        self.totals: list[Record] = []
        """The rows that are left out as totals or balances."""
        self._apart: list[Record] = []
        self.next_table = ""
        """A column that only another table of the sheet has."""
        if head.above:
            self.notes.append(_about("title", head.above))
        if head.rival:
            self._meet_table(head.rival, is_clear=True)
        if head.units:
            self.notes.append(_about("units", [head.units]))
        if head.top and not head.lines:
            self.notes.append(Note("no_header"))
        self._rest = self._one_table(chain(head.top, records))
        self.sample = list(islice(self._rest, SAMPLE_ROWS))
        self.is_whole = len(self.sample) < SAMPLE_ROWS
        self.first_line = self.sample[0].line if self.sample else 0
        header = head.columns
        if not header or not delimiter:
            widest = max((len(record.cells) for record in self.sample), default=0)
            header = header + [""] * (widest - len(header))
        self.width = len(header)
        self.used = [
            at
            for at, column in enumerate(header)
            if column or any(cell_at(record.cells, at) for record in self.sample)
        ]
        """Where each column is among a record's cells."""
        self.columns = [header[at] for at in self.used]
        usual = [record for record in self.sample if len(record.cells) <= self.width]
        usual = usual if len(usual) * 2 > len(self.sample) else self.sample
        self._sums = Sums(usual, self.used or [0], self.is_whole)
        self._is_spaced = len(self.sample) > 2 and all(
            has_gap(*pair) for pair in pairwise(self.sample[:4])
        )
        self._is_exact = sum(len(r.cells) == self.width for r in self.sample) * 2 > len(self.sample)
        self._ragged: list[Record] = []
        spills = settings.get("extra_cells")
        self._spills = column_named(name, unique(self.columns), spills) if spills else None

    def rows(self) -> Iterator[Record]:
        """Can be gone through once."""
        held: deque[Record] = deque()
        for record in chain(self.sample, self._rest):
            held.append(record)
            while len(held) > _FOOT and (
                len(held) > _LONGEST_FOOTER or not self._is_short(held[1].cells)
            ):
                if self._is_data(first := held.popleft()):
                    yield self._fitted(first)
        last = list(held)
        end = self._footer_start(last)
        for at, record in enumerate(last[:end], 1):
            if self._is_data(record, end - at):
                yield self._fitted(record)
        self._apart += last[end:]
        if len(self.totals) == 1 and self.totals[0] in last[1:]:
            first, closing = self.sample[0], self.totals[0].cells
            if not self._stated(first.cells) and self._sums.opens(first.cells, closing):
                self._ask(first, False, self._label(closing))
        if left_out := sorted(self.totals + self._apart):
            self.notes.append(_about("left_out", left_out))
        if self._ragged:
            self.notes.append(self._ragged_question())

    @property
    def outside(self) -> list[Record]:
        """The titles, units, totals and footers."""
        units = [self._head.units] if self._head.units else []
        return sorted([*self._head.above, *units, *self.totals, *self._apart])

    def is_ordinary(self, cells: list[str]) -> bool:
        """Whether a row from anywhere in the file has the table's width, and is not its header."""
        is_header = cells[0].strip() == self.columns[0] and _named(cells) == _named(self.columns)
        return len(cells) == self.width and not is_header

    def ends_plainly(self, last: list[Record]) -> bool:
        """Whether the last rows of a large file are surely data."""
        near = [record.cells for record in last[:-3]]
        return bool(last) and all(
            self.is_ordinary(cells)
            and fits(cells, self._sums.typed)
            and not self._sums.stands_out(cells, near)
            for _, cells, _ in last[-3:]
        )

    @property
    def is_untouched(self) -> bool:
        """Whether each row so far is in the table just as it is in the file."""
        kinds = {note.kind for note in self.notes} - {"title", "units", "no_header"}
        changes = [self.totals, self._apart, self._ragged, self._skip, self._spills is not None]
        return not kinds and not any(changes)

    def _one_table(self, records: Iterator[Record]) -> Iterator[Record]:
        """Ends where another table starts. The same header again only joins two exports."""
        head = self._head
        headers = [_named(line.cells) for line in head.lines if filled(line.cells) > 1]
        first = head.lines[-1].cells[0] if head.lines else None
        probe, width = min(head.typed, default=0), len(head.columns)
        above = head.lines[-1] if head.lines else None
        order: list[int] = []
        is_set_off = False
        for record, below in pairwise(chain(records, [Record(0, [])])):
            cells = record.cells
            follows_title = is_set_off and above is not None and filled(above.cells) == 1
            is_set_off = follows_title or bool(
                above and record.line > above.line + 1 and has_gap(above, record)
            )
            above = record
            is_title = is_set_off and filled(cells) == 1 and _named(below.cells) in headers
            is_beside = not self.delimiter and head.columns and not filled(cells[:width])
            if is_title or is_beside or (cells[0][:1] in _STROKES and _is_rule(cells)):
                self._apart.append(record)
                continue
            if is_set_off or cells[0] == first or (head.typed and _is_word(cells, probe)):
                if (named := _named(cells)) in headers:
                    order = []
                elif headers and sorted(named) == sorted(headers[-1]) == sorted(set(named)):
                    order = [named.index(name) for name in headers[-1]]
                elif self._starts_table(record, below, is_set_off):
                    return
                else:
                    named = []
                if named:
                    if not any(note.kind == "repeated_header" for note in self.notes):
                        self.notes.append(Note("repeated_header", line=record.line))
                    continue
            yield Record(record.line, [cell_at(cells, at) for at in order]) if order else record

    def _starts_table(self, record: Record, below: Record, is_set_off: bool) -> bool:
        cells, head = record.cells, self._head
        if not below.cells or not (is_set_off or head.typed):
            return False
        if not is_set_off and len(names_in(cells) & names_in(head.columns)) < 2:
            return False
        if not is_labels(cells) or self._stated(cells):
            return False
        has_figures = tops_figures(cells, below.cells)
        if not head.typed:
            is_other = has_figures and filled(cells) == filled(below.cells) != filled(head.columns)
            return is_other and self._meet_table(record, is_clear=True)
        is_clear = has_figures and not fits(below.cells, head.typed)
        is_odd = all(kind_of(cell_at(cells, at)) == "text" for at in head.typed)
        return (is_clear or is_odd) and self._meet_table(record, is_clear)

    def _meet_table(self, header: Record, is_clear: bool) -> bool:
        """Notes another table. It is in doubt if a program could take it for part of this one."""
        ours, theirs = self._head.columns, [cell.strip() for cell in header.cells]
        own = next((c for c in ours if c and plain(c) not in names_in(theirs)), self.header_line)
        other = next((c for c in theirs if c and plain(c) not in names_in(ours)), "")
        shares = not names_in(ours).isdisjoint(names_in(theirs))
        self.next_table = self.next_table or other
        if "header" in self._settings or (is_clear and not shares):
            self.notes.append(_about("other_table", [header]))
            return True
        choices = [
            Choice(f"read only the table of {listed(unique(ours), 4)}", {"header": own}),
            Choice(f"read only the table of {listed(theirs, 4)}", {"header": other or header.line}),
        ]
        if not is_clear:
            label = next(filter(None, theirs))
            choices.append(Choice("it is all one table: leave that line out", {"skip": [label]}))
            choices.append(Choice("it is all one table, and that line is a row", {"keep": [label]}))
        self.notes.append(_about("which_table", [header], "question", choices))
        return True

    def _is_data(self, record: Record, rows_below: int | None = None) -> bool:
        cells = record.cells
        verdict = self._stated(cells) or self._sums.judge(cells, rows_below)
        if verdict == "unsure":
            verdict = self._ask(record, rows_below == 0)
        if verdict == "data":
            self._sums.add(cells)
        else:
            (self.totals if verdict == "total" else self._apart).append(record)
        return verdict == "data"

    def _stated(self, cells: list[str]) -> Verdict | None:
        if self._keep and not self._keep.isdisjoint(map(_bare, cells)):
            return "data"
        return "apart" if self._skip and not self._skip.isdisjoint(map(_bare, cells)) else None

    def _label(self, cells: list[str]) -> str:
        texts = [cell.strip() for cell in cells if kind_of(cell) == "text"]
        return next((text for text in texts if self._sums.label([text])), "".join(texts[:1]))

    def _ask(self, record: Record, is_last: bool, closing: str = "") -> Verdict:
        """A `closing` balance is the sum only with its opening one, so both are left out."""
        label = self._label(record.cells)
        total: TableSettings = {"last_row": "total"}
        data: TableSettings = {"last_row": "data"}
        if label or not is_last:
            label = label or next(filter(None, map(str.strip, record.cells)))
            total, data = {"skip": list(filter(None, [label, closing]))}, {"keep": [label]}
        elif stated := self._settings.get("last_row"):
            return stated
        choices = [Choice("a total: leave it out", total), Choice("a row like the others", data)]
        if is_last and label and "date" in map(kind_of, record.cells):
            opening = self._label(self.sample[0].cells)
            if opening and not self._stated(self.sample[0].cells):
                example = f"a closing balance: leave it out, and the opening one, {opening}"
                choices.append(Choice(example, {"skip": [label, opening]}))
        if len(self.notes) < 20 and not any(note.choices == choices for note in self.notes):
            self.notes.append(_about("maybe_total", [record], "question", choices))
        return "data"

    def _footer_start(self, last: list[Record]) -> int:
        """Short rows are a footer where a blank line sets them off, or they cannot be data."""
        start = len(last)
        while start > 1 and self._is_short(last[start - 1].cells):
            start -= 1
        for at in range(start, len(last)):
            cells = last[at].cells
            lacks = not all(cell_at(cells, column) for column in self._sums.always[1:])
            is_set_off = has_gap(last[at - 1], last[at]) and not self._is_spaced
            text = cell_at(cells, self.used[0])
            is_count = text.endswith(":") and "number" in map(kind_of, cells)
            is_prose = is_count or (self.used[0] in self._sums.typed and " " in text)
            if self._stated(cells) != "data" and (
                _REMARK.match(text) or (lacks and (is_set_off or is_prose))
            ):
                return at
        return len(last)

    def _is_short(self, cells: list[str]) -> bool:
        if len(self.used) < 2 or (len(cells) >= self.width and "" not in cells):
            return False
        first, count = next(filter(None, map(str.strip, cells))), filled(cells)
        is_cut = len(cells) < self.width and count * 2 <= self.width
        is_pair = count == 2 < len(self.used) and first.endswith(":")
        return (count == 1 or is_cut or is_pair) and kind_of(first) in ("text", "")

    def _fitted(self, record: Record) -> Record:
        line, cells, _ = record
        if len(cells) == self.width == len(self.used):
            return record
        row = [cells[at] if at < len(cells) else "" for at in self.used]
        # A row with an empty last cell hides its overflow, as in `tea,1,200,`.
        is_hidden = self._is_exact and len(cells) > self.width and self._split_number(cells)
        if filled(row) == filled(cells) and not is_hidden:
            return Record(line, row)
        if self._spills is not None and len(cells) > self.width:
            return Record(line, self._rejoined(cells, self._spills))
        self._ragged.append(record)
        extra = [cell for at, cell in enumerate(cells) if at not in self.used and cell.strip()]
        row[-1] = (self.delimiter or " ").join([row[-1], *extra])
        problem = (
            f"it has {len(cells)} cells, and the header has {len(self.columns)}. "
            f"Put a value that holds {self.delimiter!r} in double quotes."
        )
        return Record(line, row, problem)

    def _split_number(self, cells: list[str]) -> bool:
        return self.delimiter == "," and any(
            kind_of(whole) == kind_of(f"{whole},{rest}") == "number"
            for whole, rest in pairwise(cells)
        )

    def _rejoined(self, cells: list[str], column: int) -> list[str]:
        start = self.used[column]
        end = start + len(cells) - self.width + 1
        cells = [*cells[:start], self.delimiter.join(cells[start:end]), *cells[end:]]
        return [cells[at] for at in self.used]

    def _ragged_question(self) -> Note:
        """The choices are the columns that could take the extra cells and leave the rest typed."""
        typed = {self.used.index(at): k for at, k in self._sums.typed.items() if at in self.used}
        long = [r.cells for r in self._ragged[:100] if self.delimiter and len(r.cells) > self.width]
        choices = []
        for at, column in enumerate(unique(self.columns) if long else ()):
            if all(fits(self._rejoined(cells, at), typed) for cells in long):
                example = f"{column} is {self._rejoined(long[0], at)[at]}"
                choices.append(Choice(example, {"extra_cells": column}))
        return _about("ragged", self._ragged, "question", choices[-6:])


def _is_rule(cells: list[str]) -> bool:
    """A line that is drawn across the table, or under a column."""
    return not "".join(cells).strip(f" {_STROKES}") and max(len(c.strip()) for c in cells) > 2


def _is_word(cells: list[str], at: int) -> bool:
    return at < len(cells) and cells[at][:1].isalpha() and not cells[at][-1].isdecimal()


def _named(cells: Iterable[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _bare(text: str) -> str:
    """A label without what changes from month to month."""
    return "".join(re.findall(r"[^\W\d_]+", text.casefold())) or text.strip()


def _about(
    kind: Kind, records: list[Record], stance: Stance = "fact", choices: Iterable[Choice] = ()
) -> Note:
    text = " ".join(filter(None, map(str.strip, records[0].cells)))[:200]
    note = Note(kind, stance, line=records[0].line, values=[text], more=len(records) - 1)
    return replace(note, choices=list(choices))

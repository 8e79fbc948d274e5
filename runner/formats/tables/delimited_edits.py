"""Apply an edit to a CSV or TSV file. Every byte that the edit does not name stays as it is."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from runner.charset import Encoding
from runner.errors import ToolError
from runner.formats.tables.edits import StoredTable, TableEdit
from runner.formats.tables.figures import Figures
from runner.formats.tables.layout import NO_DELIMITER
from runner.formats.tables.names import suffix
from runner.formats.tables.notes import Choice, Doubted, Note
from runner.formats.tables.spelling import (
    DELIMITERS,
    Speller,
    bom_for_new,
    inert,
    is_formula,
    numbers_in,
    restored,
)
from runner.formats.tables.text import TextRows

_EXAMPLES = 200
_REFERENCE = re.compile(r"=(?!\").*\b\$?[A-Z]{1,2}\$?[0-9]+\b")
_ELSEWHERE = "Nothing was changed. Save the table under another name."


def edit_delimited(
    path: Path, name: str, form: TextRows, old: StoredTable, edit: TableEdit, is_source: bool
) -> None:
    """A file that is no source of its new rows is an earlier output, and may get a BOM."""
    assert form.encoding
    codec, bom = form.encoding.name, form.encoding.bom
    errors = "surrogatepass" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape"
    data = path.read_bytes()[len(bom) :]
    try:
        text = data.decode(codec, errors)
        is_intact = text.encode(codec, errors) == data
    except UnicodeError:
        is_intact = False
    if not is_intact:
        raise ToolError(f"{name} has damaged text that an edit would lose. {_ELSEWHERE}")
    known = set(text)
    text = _Editor(text, name, form, old, edit).text()
    _ask_if_unsure("".join(sorted(set(text) - known)), name, form.encoding)
    if not is_source and not bom and codec == "utf-8" and data.isascii():
        bom = bom_for_new(name, text.isascii())
    try:
        path.write_bytes(bom + text.encode(codec, errors))
    except UnicodeEncodeError as error:
        lacking = text[error.start]
        raise ToolError(
            f"{name} is saved as {codec}, which has no {lacking!r}. {_ELSEWHERE}"
        ) from None


def _ask_if_unsure(letters: str, name: str, encoding: Encoding) -> None:
    """New letters would be the wrong bytes if the encoding has been guessed wrongly."""
    names = [encoding.name, *encoding.rivals]
    if len({letters.encode(codec, "replace") for codec in names}) > 1:
        choices = [Choice(codec, {"encoding": codec}) for codec in names]
        raise Doubted([Note("encoding", "question", name, values=[letters], choices=choices)])


class _Editor:
    def __init__(
        self, text: str, name: str, form: TextRows, old: StoredTable, edit: TableEdit
    ) -> None:
        assert form.layout
        self._name, self._old, self._edit = name, old, edit
        self._delimiter, self._is_padded = form.layout.delimiter, form.padded
        if self._delimiter == NO_DELIMITER and len(edit.columns) > 1:
            self._joint = DELIMITERS.get(suffix(name), ",")
        else:
            self._joint = self._delimiter
        self._escape = form.escape
        body = text.rstrip("\x1a\0")
        self._tail = text[len(body) :]
        self._lines = io.StringIO(body, newline="").readlines()
        self._end = next(filter(None, map(_line_end, reversed(self._lines))), "\n")
        self._ends_open = not _line_end(body)
        if self._ends_open:
            self._lines[-1] += self._end
        self._index = {place: at for at, place in enumerate(old.places.rows)}
        self._moves_columns = edit.columns != old.places.columns
        mark = re.escape(self._delimiter)
        inner = r'(?:\\.|[^"\\]|"")*+' if self._escape else r'(?:[^"]|"")*+'
        lead = " *" if self._is_padded else ""
        self._cell = re.compile(rf'(?s)(?:{lead}"{inner}")?[^{mark}\r\n]*')
        self._quoted = re.compile(rf'(?s)({lead})"({inner})"(.*)')
        self._mark = next(
            (reading.mark for reading in old.readings if reading.is_proven and reading.mark), ""
        )
        self._order = next((reading.order for reading in old.readings if reading.order), "")
        self._speller = cache(self._new_speller)
        self._model = cache(self._model_cell)

    def text(self) -> str:
        edit, old = self._edit, self._old
        self._refuse_to_break_formulas()
        if line := edit.crossing([record.line for record in old.outside]):
            raise ToolError(
                f"{self._name}:{line}: this row would move past a subtotal or a heading. "
                + _ELSEWHERE
            )
        rows: dict[int, list[str]] = defaultdict(list)
        for place, row in zip(edit.landing_places(), self._rows(), strict=True):
            rows[place].append(row)
        # What takes the place of each record that changes. Its lines are then left out.
        instead = {place: "".join(rows[place]) for place in old.places.rows}
        instead |= dict(self._outside())
        top = "".join(rows[0])
        if old.places.header:
            instead[old.places.header] = self._header()
        elif edit.names:
            top = self._header() + top
        if old.places.rows:
            instead[old.places.rows[0]] = top + instead[old.places.rows[0]]
        else:
            instead[old.places.header] += top
        parts: list[str] = []
        line = 1
        while line <= len(self._lines):
            parts.append(instead.get(line, self._lines[line - 1]))
            line += self._height(line) if line in instead else 1
        text = "".join(parts)
        return text.removesuffix(_line_end(text) if self._ends_open else "") + self._tail

    def _rows(self) -> Iterator[str]:
        edit = self._edit
        changes: dict[int, dict[int, Any]] = defaultdict(dict)
        for (row, column), value in edit.cells.items():
            changes[row][column] = value
        near = next(iter(self._old.places.rows), 0)
        for row, place in enumerate(edit.rows):
            near = place or near
            if place and row not in changes and not self._moves_columns:
                yield self._record(place)
                continue
            beside = self._checked_cells(near) if near else self._cells(edit.old.header)
            values = (
                changes[row] if place else dict.fromkeys(range(len(edit.columns))) | changes[row]
            )
            new = {at: self._spelled(value, at, near, beside) for at, value in values.items()}
            cells = beside if place else [""] * len(beside)
            yield self._joined(cells, new, _line_end(self._record(near)) if near else self._end)

    def _header(self) -> str:
        place, edit = self._edit.old.header, self._edit
        cells = self._cells(place) if place else []
        names = edit.names
        if not place:
            old = dict(zip(edit.old.columns, self._old.columns, strict=True))
            names = {at: old[c] for at, c in enumerate(edit.columns) if c is not None} | names
        like = cells[edit.old.columns[-1]] if len(cells) > edit.old.columns[-1] else ""
        new = {at: self._wrapped(inert(name), like, at) for at, name in names.items()}
        return self._joined(cells, new, _line_end(self._record(place)) if place else self._end)

    def _outside(self) -> Iterator[tuple[int, str]]:
        """Totals are kept true, and what is laid out by the columns moves with them."""
        edit, width = self._edit, self._edit.old.columns[-1] + 1
        totals = Figures(self._old, edit).changed()
        for record in self._old.outside:
            cells = self._cells(record.line)
            for place, text in enumerate(record.cells):
                if (record.line, place) not in totals or _REFERENCE.match(text):
                    continue
                if (total := totals[record.line, place]) is None:
                    raise ToolError(
                        f"{self._name}:{record.line}: the edit would make the figure "
                        f"{text.strip()} untrue, and it is no plain sum. {_ELSEWHERE}"
                    )
                spelled = self._speller(place).total(total, text.strip())
                cells[place] = self._wrapped(spelled, cells[place], place)
            end = _line_end(self._record(record.line))
            filled = [at for at, cell in enumerate(record.cells) if cell.strip()]
            by_column = record in self._old.totals or record.line > edit.old.header
            figures = {at for at in filled if numbers_in(record.cells[at])}
            if record in self._old.totals and figures and figures <= set(edit.dropped):
                yield record.line, ""
            elif self._moves_columns and len(cells) >= width and by_column and len(filled) > 1:
                label = {0: cells[filled[0]]} if self._loses_label(record.cells, filled[0]) else {}
                yield record.line, self._joined(cells, label, end)
            else:
                yield record.line, self._joint.join(cells) + end

    def _loses_label(self, cells: list[str], label: int) -> bool:
        """A total would pass for data without its label, so that moves to the first column."""
        if label not in self._edit.dropped:
            return False
        first = self._edit.columns[0]
        if first is not None and cells[first].strip():
            raise ToolError(
                f"The total of {self._name} would lose its label {cells[label]!r}. {_ELSEWHERE}"
            )
        return True

    def _refuse_to_break_formulas(self) -> None:
        edit = self._edit
        if edit.rows == edit.old.rows and edit.columns[: len(edit.old.columns)] == edit.old.columns:
            return
        appends = edit.rows[: len(edit.old.rows)] == edit.old.rows and not self._moves_columns
        rows = [
            *(record.cells for record in self._old.outside),
            *([] if appends else self._old.texts),
        ]
        for cell in (cell for row in rows for cell in row):
            if _REFERENCE.match(cell) and not any(f"'{cell}" in line for line in self._lines):
                raise ToolError(
                    f"The formula {cell[:40]} in {self._name} would name the wrong cells after "
                    f"this edit. {_ELSEWHERE}"
                )

    def _joined(self, cells: list[str], new: dict[int, str], end: str) -> str:
        """A record with the `new` cells. Those outside the table's columns stay where they are."""
        edit = self._edit
        width = edit.old.columns[-1] + 1
        padded = cells + [""] * (width - len(cells))
        table = [
            new.get(at, "" if place is None else padded[place])
            for at, place in enumerate(edit.columns)
        ]
        if self._joint != self._delimiter:  # The only column gets a second, so commas now count.
            table = [c if self._quoted.match(c) else self._wrapped(c, "", 0) for c in table]
        for place in reversed(edit.old.columns[len(table) :]):
            del padded[place]
        for place, cell in zip(edit.old.columns, table, strict=False):
            padded[place] = cell
        padded[width:width] = table[len(edit.old.columns) :]
        while not self._moves_columns and len(padded) > len(cells) > 0 and not padded[-1]:
            padded.pop()
        return (self._joint.join(padded) or '""') + end

    def _spelled(self, value: Any, column: int, near: int, beside: list[str]) -> str:
        place = self._edit.columns[column]
        example, like = ("", None), ""
        if place is not None and near:
            row, at = self._index[near], self._edit.old.columns.index(place)
            example = self._old.texts[row][at], self._old.values[row][at]
            like = beside[place] if place < len(beside) else ""
        elif all(map(self._quoted.match, beside)):
            like = '""'
        elif isinstance(value, str) and near:
            texts = zip(self._edit.old.columns, self._old.values[self._index[near]], strict=True)
            words = (
                beside[at] for at, known in texts if isinstance(known, str) and at < len(beside)
            )
            like = '""' if any(map(self._is_freely_quoted, words)) else ""
        if place is not None and (not like.strip() or self._needs_quotes(example[0])):
            like = self._model(place)
        text = self._speller(place)(value, example)
        if like.lstrip('"').startswith('="') and text and not self._needs_quotes(text):
            return self._wrapped(f'="{text}"', like, column) if like[0] == '"' else f'="{text}"'
        if isinstance(value, str) and inert(text) != text and not self._is_own(text):
            text = inert(text)
        return self._wrapped(text, like, column)

    def _is_own(self, text: str) -> bool:
        """One more of the user's own cells, such as `@ann`, is spelled like the first."""
        return is_formula(text) and text in self._held

    @cached_property
    def _held(self) -> set[str]:
        return {self._unquoted(cell) for line in self._index for cell in self._cells(line)}

    def _new_speller(self, place: int | None) -> Speller:
        old = self._old
        if place not in old.places.columns:
            return Speller(self._dates() if place is None else [], self._mark, self._order)
        at = old.places.columns.index(place)
        examples = {
            texts[at]: values[at] for texts, values in zip(old.texts, old.values, strict=True)
        }
        step = len(examples) // _EXAMPLES + 1
        reading = old.readings[at]
        mark = reading.mark if reading.is_proven else self._mark or reading.mark
        return Speller(list(examples.items())[::-step], mark, reading.order or self._order)

    def _dates(self) -> list[tuple[str, Any]]:
        """A new column's dates are written like those that the file has."""
        rows = zip(self._old.texts[:_EXAMPLES], self._old.values, strict=False)
        cells = (pair for texts, values in rows for pair in zip(texts, values, strict=True))
        return [(text, value) for text, value in cells if type(value) is date]

    def _model_cell(self, place: int) -> str:
        """A cell of the column that shows whether its values are quoted without need."""
        at = self._edit.old.columns.index(place)
        for line, texts in zip(self._edit.old.rows[:_EXAMPLES], self._old.texts, strict=False):
            if texts[at].strip() and not self._needs_quotes(texts[at]):
                return self._cells(line)[place]
        header = self._cells(self._edit.old.header or self._edit.old.rows[0])
        return '""' if all(map(self._is_freely_quoted, header)) else ""

    def _is_freely_quoted(self, cell: str) -> bool:
        return bool(self._quoted.match(cell)) and not self._needs_quotes(self._unquoted(cell))

    def _needs_quotes(self, text: str) -> bool:
        # A file of one column has no delimiter, and must not seem to get one.
        marks = self._joint if len(self._edit.columns) > 1 else ",;\t|"
        return any(mark in text for mark in f'{marks}"\r\n')

    def _wrapped(self, text: str, like: str, column: int) -> str:
        """With the quotes and the padding of the cell `like`."""
        lead = like[: len(like) - len(like.lstrip(" "))] if self._is_padded else ""
        lead = lead or " " * (self._is_padded and column > 0)
        is_spaced = self._is_padded and text.startswith(" ")
        if self._quoted.match(like) or self._needs_quotes(text) or is_spaced:
            text = re.sub(r'["\\]', r"\\\g<0>", text) if self._escape else text.replace('"', '""')
            return f'{lead}"{text}"'
        return lead + text

    def _unquoted(self, cell: str) -> str:
        if not (found := self._quoted.match(cell)):
            return cell
        escaped = r'\\([\\"])|"(")' if self._escape else r'"(")()'
        return re.sub(escaped, r"\1\2", found[2]) + found[3]

    def _height(self, line: int) -> int:
        """How many lines the record has that starts on this one."""
        if '"' not in self._lines[line - 1]:
            return 1
        if line in self._index:
            cells = self._old.texts[self._index[line]]
        else:
            cells = self._cut("".join(self._lines[line - 1 : line + 99]))
        return 1 + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in cells)

    def _record(self, line: int) -> str:
        return "".join(self._lines[line - 1 : line - 1 + self._height(line)])

    def _cells(self, line: int) -> list[str]:
        return self._cut(self._record(line))

    def _cut(self, text: str) -> list[str]:
        """The cells of the first record, with their quotes and spaces."""
        cells, at = [], 0
        while found := self._cell.match(text, at):
            cells.append(found[0])
            at = found.end() + 1
            if text[found.end() : at] != self._delimiter:
                break
        return cells

    def _checked_cells(self, line: int) -> list[str]:
        """Cells are changed only where this cut and the reader's agree."""
        cells = self._cells(line)
        for place, text in zip(
            self._edit.old.columns, self._old.texts[self._index[line]], strict=True
        ):
            cell = self._unquoted(cells[place]) if place < len(cells) else ""
            if cell != text and text.strip() not in (cell.strip(), restored(cell).strip()):
                raise ToolError(
                    f"{self._name}:{line}: this row is quoted or split in a way that cannot be "
                    f"edited safely. {_ELSEWHERE}"
                )
        return cells


def _line_end(text: str) -> str:
    return "\r\n" if text.endswith("\r\n") else text[-1] if text.endswith(("\r", "\n")) else ""

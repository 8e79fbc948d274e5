"""Change a table in a sheet as a person would, and leave the rest of the workbook as it is."""

import io
import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from runner.errors import ToolError
from runner.formats.office import child
from runner.formats.tables.edits import TableEdit
from runner.formats.tables.figures import Figures
from runner.formats.tables.names import listed, plain, suffix
from runner.formats.tables.spelling import Speller
from runner.formats.tables.workbooks import is_editable, title_of
from runner.formats.tables.workbooks.book import (
    Book,
    Grid,
    Row,
    explaining,
    merged_areas,
    place_name,
)
from runner.formats.tables.workbooks.calculation import fill_in_results, recalculate, save
from runner.formats.tables.workbooks.cells import Cell, as_text
from runner.formats.tables.workbooks.moving import Move, move, name_table_columns, remove_merge
from runner.formats.tables.workbooks.reading import XlsxReader
from runner.formats.tables.workbooks.references import (
    LAST_COLUMN,
    LAST_LINE,
    Axis,
    area_of,
    areas_in,
    copied,
)

_COUNTS_COLUMNS = re.compile(r"(?i)\b(?:VLOOKUP|INDEX|OFFSET|INDIRECT)\(")
_NEIGHBOURS = 7
_FOOT = 4
"""How many lines below its table a total may stand."""


def edit_sheet(
    path: Path, name: str, sheet: str, edit: TableEdit, figures: Figures | None = None
) -> None:
    """`path` is touched only once the whole edit has been made and calculated."""
    with explaining(name):
        book = _editable(path, name)
        title = title_of(XlsxReader(book), name, sheet)
        book.grid(title)
        fill_in_results(book)
        save(book, path, _Editing(book, book.grid(title), edit).apply(figures))


def write_sheet(
    path: Path, name: str, sheet: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Makes a workbook, adds a sheet to one, or replaces all the cells of a sheet."""
    with explaining(name):
        is_new = not path.exists() or not path.stat().st_size
        if is_new and suffix(name) != ".xlsx":
            raise ToolError(f"Cannot make a {suffix(name)} file. Save as .xlsx.")
        book = _blank(name, sheet or "Sheet1") if is_new else _editable(path, name)
        if not sheet and len(book.tabs) > 1:
            raise ToolError(
                f"{name} has the sheets {listed(list(book.tabs))}. Name one of them or a new one, "
                f'like "{name}#Result".'
            )
        fill_in_results(book)
        same = [title for title in book.tabs if not sheet or plain(title) == plain(sheet)]
        if not same:
            book.add_sheet(sheet)
        grid = book.grid(sheet if sheet in book.tabs else same[0])
        if book.parts.linked(grid.part, "table") or book.parts.linked(grid.part, "pivotTable"):
            raise ToolError(
                f"The sheet {grid.title} of {name} holds a table with other columns. "
                f'Name a new sheet, like "{name}#Result".'
            )
        if grid.rows:
            _refuse_if_read(book, grid)
        _clear(grid, columns)
        grid.store(book.parts, _new_rows(book, chain([columns], rows)))
        del book.grids[grid.title]
        save(book, path, recalculate(book))


def _editable(path: Path, name: str) -> Book:
    data = path.read_bytes()
    if not is_editable(name) or not data.startswith(b"PK"):
        raise ToolError(
            f"{name} cannot be changed in place: only a real xlsx or xlsm workbook can. "
            "Save the result under a new name that ends in .xlsx or .csv."
        )
    return Book(data, name)


def _blank(name: str, title: str) -> Book:
    from openpyxl import Workbook

    Workbook().save(data := io.BytesIO())
    book = Book(data.getvalue(), name)
    book.check_title(title, others=())
    book.root.find("{*}sheets")[0].set("name", title)
    return Book(book.packed(), name)


def _refuse_if_read(book: Book, grid: Grid) -> None:
    for other in book.grids_with():
        for line, column, cell in other.formulas() if other is not grid else ():
            if any(area.is_on(grid.title, other.title) for area in areas_in(cell.formula or "")):
                raise ToolError(
                    f"The formula in {place_name(other.title, line, column)} reads the sheet "
                    f"{grid.title}, which this result would replace with other columns. "
                    f'Name a new sheet, like "{book.name}#Result".'
                )


def _clear(grid: Grid, columns: Sequence[str]) -> None:
    """Leaves nothing that was about the old cells, and makes room for the new."""
    tags = "cols mergeCells autoFilter sortState conditionalFormatting dataValidations hyperlinks"
    for element in list(grid.frame.iterchildren(*(f"{{*}}{tag}" for tag in tags.split()))):
        grid.frame.remove(element)
    grid.rearrange({}, set())
    grid.row_flags.clear()
    grid.frame.find("{*}sheetData").addprevious(widths := child(grid.frame, "cols"))
    for number, column in enumerate(columns, 1):  # A date in a narrow column shows as ####.
        width = str(min(max(len(column) + 2, 19), 50))
        child(widths, "col", min=str(number), max=str(number), width=width, customWidth="1")


def _new_rows(book: Book, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[int, Row]]:
    make, plain_cell = book.values.cell, Cell()
    for line, row in enumerate(rows, 1):
        if line > LAST_LINE or len(row) > LAST_COLUMN + 1:
            raise ToolError("A sheet holds at most 1,048,575 rows of 16,384 cells. Save as .csv.")
        yield line, {at: make(v, plain_cell) for at, v in enumerate(row) if v is not None}


class _Editing:
    def __init__(self, book: Book, grid: Grid, edit: TableEdit) -> None:
        self._is_emptied = bool(edit.old.rows) and not edit.rows
        if self._is_emptied:  # One blank row stays, for the totals and the formats.
            edit = replace(edit, rows=[None])
        self._book, self._grid, self._edit = book, grid, edit
        old, self._data = edit.old, set(edit.old.rows)
        filled = sorted(line for line in grid.rows if line not in self._data and self._holds(line))
        self._breaks = [at for at in filled if old.rows and old.rows[0] < at < old.rows[-1]]
        self._foot = [at for at in filled if old.rows and 0 < at - old.rows[-1] <= _FOOT]
        lines = Axis(old.rows, edit.rows, old.header + 1, self._breaks)
        self._how = Move(grid.title, lines, Axis(old.columns, edit.columns, 0), self._band(), set())
        self._wanted: dict[tuple[int, int], Any] = {}
        """The values for cells that have a formula, which stays if it gives just that."""

    def apply(self, figures: Figures | None) -> list[str]:
        """Returns the formulas that it breaks."""
        how, grid, edit = self._how, self._grid, self._edit
        self._unmerge()
        self._guard_blocks()
        roots = map(self._book.parts.xml, self._book.parts.linked(grid.part, "table"))
        tables = [(root, area_of(root.get("ref")).columns.first) for root in roots]
        if how.lines or how.columns:
            self._rescue_labels()
            how.running = {at for at in edit.old.columns if self._is_running(at)}
            made = list(self._new_cells())
            move(self._book, grid, how)
            for line, column, cell in made:
                grid.put(line, column, cell)
            self._shape_new_rows()
            self._shape_new_columns()
        for at, name in edit.names.items() if edit.old.header else ():
            line, column = how.lines.position(edit.old.header), how.columns.places[at]
            grid.put(line, column, Cell("inlineStr", name, self._cell(line, column).style))
        for (row, at), value in edit.cells.items():
            self._set(how.lines.places[row], how.columns.places[at], value)
        for root, left in tables if how.columns or edit.names else ():
            name_table_columns(self._book, grid, root, left, how.columns)
        lookups = self._lookups() if how.columns.shifts else {}
        broken = recalculate(self._book)
        if self._overwrite_formulas():
            broken = recalculate(self._book)
        if figures and self._update_figures(figures):
            broken = recalculate(self._book)
        if lookups and not broken:
            for place, _ in sorted(lookups.items() - self._lookups().items()):
                raise self._refuse(f"the formula in {place} counts columns, and these would move")
        return broken

    def _lookups(self) -> dict[str, str]:
        """The results of the formulas that find a column by its number or its address as text."""
        return {
            place_name(grid.title, line, column): as_text(self._book.values.of(cell))
            for grid in self._book.grids_with()
            for line, column, cell in grid.formulas()
            if cell.stored is not None and _COUNTS_COLUMNS.search(cell.formula or "")
        }

    def _cell(self, line: int, column: int) -> Cell:
        return self._grid.get(line, column) or Cell()

    def _holds(self, line: int) -> bool:
        return any(self._cell(line, at).is_filled for at in self._edit.old.columns)

    def _refuse(self, reason: str) -> ToolError:
        return ToolError(
            f"{self._book.name} was not changed: {reason}. Save the result to a new sheet."
        )

    def _band(self) -> range:
        old = self._edit.old
        span = range(min(old.columns, default=0), max(old.columns, default=0) + 1)
        rows = (self._grid.rows.get(line, {}) for line in old.rows)
        is_beside = any(at not in span and c.is_filled for row in rows for at, c in row.items())
        return span if is_beside else range(LAST_COLUMN + 1)

    def _changed_places(self) -> set[tuple[int | None, int | None]]:
        return {(self._edit.rows[row], self._edit.columns[at]) for row, at in self._edit.cells}

    def _cuts(self, lines: range) -> bool:
        """Whether these lines would no longer stand together as they do."""
        top = self._how.lines.position(lines[0])
        return any(self._how.lines.follow(line) != top + line - lines[0] for line in lines)

    def _unmerge(self) -> None:
        """A label that is merged over rows goes into each, where the edit tells them apart."""
        changed = self._changed_places()
        for area in merged_areas(self._grid.frame):
            lines, column = area.lines.each(), area.columns.first
            if len(lines) == 1 or lines[0] not in self._data:
                continue
            if self._cuts(lines) or any((line, column) in changed for line in lines):
                remove_merge(self._grid, area)
                label = self._cell(lines[0], column)
                is_number = isinstance(self._book.values.of(label), float)
                for line in self._data.intersection(lines) if not is_number else ():
                    self._grid.put(line, column, label)

    def _guard_blocks(self) -> None:
        if moved := self._edit.crossing(self._breaks):
            raise self._refuse(f"row {moved} would move past a subtotal or a heading")
        changed = self._changed_places()
        for line, column, cell in self._grid.formulas():
            area = area_of((cell.formula_flags or {}).get("ref", "A1"))
            lines, columns = area.lines.each(), area.columns.each()
            if len(lines) * len(columns) == 1:
                continue
            is_hit = any(y in lines and x in columns for y, x in changed)
            if is_hit or (columns[0] in self._how.band and self._cuts(lines)):
                place = place_name(self._grid.title, line, column)
                raise self._refuse(f"the cells {area} all come from one formula, in {place}")

    def _rescue_labels(self) -> None:
        """A title, or the word Total, is no part of the column that it happens to stand in."""
        grid, dropped = self._grid, self._edit.dropped
        table = {*self._data, self._edit.old.header}
        totals = {*self._breaks, *self._foot}
        for line, column in ((y, x) for x in dropped for y in sorted(grid.rows.keys() - table)):
            cell = self._cell(line, column)
            is_text = not cell.formula and isinstance(self._book.values.of(cell), str)
            if not cell.is_filled or (line in totals and not is_text):
                continue
            beside = next(at for at in range(column, LAST_COLUMN) if at not in dropped)
            if is_text and not self._cell(line, beside).is_filled:
                grid.put(line, beside, cell)
            elif line not in totals:
                place = place_name(grid.title, line, column)
                raise self._refuse(f"{place} is outside the table, and would go with its column")

    def _usual_formula(self, column: int, near: int) -> tuple[int, Cell] | None:
        """The line and cell to fill down from, if the rows at this index compute the column."""
        lines = self._edit.old.rows
        start = max(near - _NEIGHBOURS, 0)
        cells = {line: self._cell(line, column) for line in lines[start : start + _NEIGHBOURS]}
        forms = {
            line: copied(cell.formula, LAST_LINE // 2 - line)
            for line, cell in sorted(cells.items(), reverse=True)
            if cell.formula
        }
        if not forms or len(forms) * 2 < sum(cell.is_filled for cell in cells.values()):
            return None
        ((usual, count),) = Counter(forms.values()).most_common(1)
        if count == 1 and not areas_in(usual) and "[" not in usual:  # Arithmetic, as in =12+5.
            return None
        if count == 1 and len(forms) > 2:
            return None
        line = next(line for line, form in forms.items() if form == usual)
        return line, cells[line]

    def _is_running(self, column: int) -> bool:
        if not (usual := self._usual_formula(column, len(self._data))):
            return False
        line, cell = usual
        return any(
            area.lines.first != line or area.lines.last != line
            for area in areas_in(cell.formula or "")
            if area.is_on(self._grid.title, self._grid.title)
            and not (area.lines.first_fixed and area.lines.last_fixed)
            and self._data.intersection(area.lines[:2])
        )

    def _filled(self, source: tuple[int, Cell], line: int, column: int, style: str) -> Cell:
        at, cell = source
        formula = self._how.filled(cell.formula or "", line - at)
        flags = cell.formula_flags and cell.formula_flags | {
            "ref": place_name("", line, column)[1:]
        }
        return Cell("n", None, style, formula, flags if cell.formula_flags else None, cell.flags)

    def _new_cells(self) -> Iterator[tuple[int, int, Cell]]:
        """The cells of new rows, after their neighbours. They are worked out before the move."""
        how, old = self._how, self._edit.old
        usual: dict[tuple[int, int], tuple[int, Cell] | None] = {}
        for index, (was, line, near) in enumerate(self._rows_with_neighbours()):
            # The first row of a balance has a formula of its own, which stays at the top.
            is_reseated = (index == 0) != (was in old.rows[:1])
            for at in old.columns if was is None else how.running if is_reseated else ():
                if (column := how.columns.follow(at)) is None:
                    continue
                if (at, near) not in usual:
                    usual[at, near] = self._usual_formula(at, near)
                source, model = usual[at, near], self._cell(was or self._model_line(near), at)
                if at in how.running and index == 0 and self._cell(old.rows[0], at).formula:
                    source = old.rows[0], self._cell(old.rows[0], at)
                if source and not self._is_emptied and (was is None or model.formula):
                    yield line, column, self._filled(source, line, column, model.style)
                elif was is None:
                    if areas_in(model.formula or "") and not self._is_emptied:
                        self._require_value(index, at, near)
                    yield line, column, Cell(style=model.style)
            if index == 0 and is_reseated:
                self._guard_opening_balance()

    def _require_value(self, index: int, column: int, near: int) -> None:
        """For a new cell among formulas that have nothing in common."""
        above = self._edit.old.rows[max(near - 3, 0) : near]
        is_given = (index, self._edit.columns.index(column)) in self._edit.cells
        if not is_given and len(above) == 3 and all(self._cell(y, column).formula for y in above):
            place = place_name(self._grid.title, above[-1], column)
            raise ToolError(
                f"{self._book.name} was not changed: the formulas down to {place} differ, so none "
                "can be filled down. Give the new row a value in that column."
            )

    def _guard_opening_balance(self) -> None:
        for at in self._how.running:
            if not self._cell(first := self._edit.old.rows[0], at).formula:
                place = place_name(self._grid.title, first, at)
                raise self._refuse(f"the formulas below {place} start from its value")

    def _rows_with_neighbours(self) -> Iterator[tuple[int | None, int, int]]:
        """Each row's old line, its new one, and how many old rows come up to its neighbour."""
        old, lines = self._edit.old.rows, self._how.lines
        positions = [lines.position(line) for line in old]
        for was, line in zip(self._edit.rows, lines.places, strict=True):
            yield was, line, bisect_left(positions, line)

    def _model_line(self, near: int) -> int:
        old = self._edit.old
        if old.rows:
            return old.rows[max(near - 1, 0)]
        return 0 if self._holds(old.header + 1) else old.header + 1

    def _shape_new_rows(self) -> None:
        flags = self._grid.row_flags
        for was, line in zip(self._edit.rows, self._how.lines.places, strict=True):
            if was is None and line - 1 in flags and line != self._how.lines.places[0]:
                kept = {
                    k: v for k, v in flags[line - 1].items() if k not in ("hidden", "collapsed")
                }
                flags.setdefault(line, kept)

    def _shape_new_columns(self) -> None:
        """A new column looks like the one beside it, but for the format of its numbers."""
        how, edit = self._how, self._edit
        lines = [how.lines.position(edit.old.header)] * bool(edit.old.header) + how.lines.places
        kept = [
            to for was, to in zip(edit.columns, how.columns.places, strict=True) if was is not None
        ]
        for column in sorted(set(how.columns.places).difference(kept)) if kept else ():
            beside = kept[max(bisect_left(kept, column) - 1, 0)]
            for line in lines:
                if (style := self._cell(line, beside).style) != "0":
                    self._grid.put(
                        line, column, Cell(style=self._book.values.with_format(style, "0"))
                    )

    def _set(self, line: int, column: int, value: Any) -> None:
        if (cell := self._cell(line, column)).formula:
            self._wanted[line, column] = value
            return
        like = cell if cell.is_filled else self._cell(line - 1, column)._replace(style=cell.style)
        self._grid.put(line, column, self._book.values.cell(value, like))

    def _overwrite_formulas(self) -> int:
        values, count = self._book.values, 0
        for (line, column), value in self._wanted.items():
            cell = self._cell(line, column)
            typed = values.cell(value, cell)
            if not _is_same(values.of(cell), values.of(typed)):
                self._grid.put(line, column, typed)
                count += 1
        return count

    def _update_figures(self, figures: Figures) -> int:
        """Totals that are typed as numbers or text. Returns how many have changed."""
        lines, columns, values = self._how.lines, self._how.columns, self._book.values
        results = {
            (row, at): values.of(cell)
            for row, line in enumerate(lines.places)
            for at, column in enumerate(columns.places)
            if (cell := self._cell(line, column)).formula
        }
        count = 0
        for (was_line, was_column), total in figures.changed(results).items():
            line = lines.position(was_line) if was_column in self._how.band else was_line
            column = columns.follow(was_column)
            if column is None or (cell := self._cell(line, column)).formula:
                continue
            if total is not None:
                text = values.of(cell)
                value = Speller([]).total(total, text) if isinstance(text, str) else total
                self._grid.put(line, column, values.cell(value, cell))
                count += 1
            elif not self._is_input(line, column):
                place = place_name(self._grid.title, was_line, was_column)
                raise self._refuse(f"{place} is a typed figure, which may follow from the rows")
        return count

    def _is_input(self, line: int, column: int) -> bool:
        """Whether a formula reads the cell, as it would a rate of tax or a deposit."""
        title = self._grid.title
        return any(
            area.is_on(title, title) and area.holds(line, column)
            for *_, cell in self._grid.formulas()
            for area in areas_in(cell.formula or "")
        )


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-12)
    return as_text(one) == as_text(other)

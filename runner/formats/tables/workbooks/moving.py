"""Move a sheet's rows and columns, and with them all in the workbook that points at them."""

import copy
import re
from collections import defaultdict
from dataclasses import dataclass

from runner.errors import ToolError
from runner.formats.office import Xml, child, tag_of
from runner.formats.tables.names import unique
from runner.formats.tables.workbooks.book import Book, Grid, Row, place_name
from runner.formats.tables.workbooks.cells import Cell, as_text, unescaped
from runner.formats.tables.workbooks.references import (
    BRACKETS,
    LAST_COLUMN,
    LAST_LINE,
    STRING,
    Axis,
    CellRange,
    Span,
    area_of,
    areas_in,
    column_letters,
    rewritten,
)

_ANY_FORMULA = re.compile(rb"<(?:\w+:)?(?:f|formula\d?|hyperlink)[ >/]")
_FORMULAS = ("{*}f", "{*}formula", "{*}formula1", "{*}formula2")
_TABLE_FORMULAS = ("{*}calculatedColumnFormula", "{*}totalsRowFormula")
_FIXED_AREAS = ("mergeCell", "hyperlink", "comment", "threadedComment", "location", "sparkline")
_TABLE_AREAS = ("table", "autoFilter", "sortState", "worksheetSource")
_LISTS = ("mergeCells", "hyperlinks", "dataValidations", "protectedRanges", "ignoredErrors")
_SHEET_PARTS = ("table", "comments", "threadedComment", "pivotTable")


@dataclass
class Move:
    title: str
    lines: Axis
    columns: Axis
    band: range
    """The columns whose lines move. What stands beside a table stays where it is."""
    running: set[int]
    """The columns whose formulas read the row above, as a balance does."""

    def area(self, area: CellRange, grows: bool = True, widens: bool = False) -> CellRange | None:
        lines: Span | None = area.lines
        if area.columns.first < self.band.stop and area.columns.last >= self.band.start:
            lines = self.lines.span(area.lines, LAST_LINE, grows)
        columns = self.columns.span(area.columns, LAST_COLUMN, widens)
        if area.whole:
            lines, columns = (
                (area.lines, columns) if area.whole == "columns" else (lines, area.columns)
            )
        if not lines or not columns:
            return None
        is_range = area.is_range or lines.first != lines.last or columns.first != columns.last
        return CellRange(lines, columns, is_range, area.sheet, area.whole)

    def formula(self, text: str, home: str, widens: bool = False) -> str:
        """A formula that stands on the sheet `home`, outside the table's rows."""

        def change(area: CellRange) -> CellRange | None:
            if not area.is_on(self.title, home):
                return area
            if self._is_closing_balance(area):
                lines = area.lines.to(self.lines.places[-1], self.lines.places[-1])
                columns = self.columns.span(area.columns, LAST_COLUMN, False)
                return columns and area._replace(lines=lines, columns=columns)
            return self.area(area, area.is_range and not _is_across(area), widens)

        return rewritten(text, change)

    def _is_closing_balance(self, area: CellRange) -> bool:
        is_last = area.lines.first in self.lines.old[-1:] and bool(self.lines.places)
        return is_last and not area.is_range and area.columns.first in self.running

    def filled(self, text: str, down: int) -> str:
        """A formula of the sheet, as it is when copied that far and the move is done."""

        def change(area: CellRange) -> CellRange | None:
            if not area.is_on(self.title, self.title):
                return area._replace(lines=area.lines.filled(down))
            if area.lines.first_fixed and area.lines.last_fixed:
                return self.area(area, area.is_range and not _is_across(area))
            # The fixed end of a running sum stays at the table's edge.
            first, last = area.lines[:2]
            edges = self.lines.start, self.lines.old[-1] if self.lines.old else 0
            reach = area.lines.to(min(first, edges[0]), max(last, edges[1]))
            ends = self.lines.span(reach, LAST_LINE, True) or reach
            fixed = area.lines.to(
                ends.first if first <= edges[0] else self.lines.position(first),
                ends.last if last >= edges[1] else self.lines.position(last),
            )
            columns = self.columns.span(area.columns, LAST_COLUMN, False)
            return columns and area._replace(lines=area.lines.filled(down, fixed), columns=columns)

        return rewritten(text, change)

    def objection(self, text: str, home: str) -> str:
        """Why the formula would give another result than it should, if it would."""
        areas = [area for area in areas_in(text) if area.is_on(self.title, home)]
        for area in areas:
            if self.lines.scatters(area.lines) or self.columns.scatters(area.columns):
                return f"reads {area}, which would hold other cells in the new order"
            inside = (area.columns.first in self.band) + (area.columns.last in self.band)
            if inside == 1 and self.lines.span(area.lines, LAST_LINE, True) != area.lines:
                return f"reads {area}, which is only partly in the table"
        if self.names_each_row(areas):
            return "names each row by itself, so it would leave out the new ones"
        return ""

    def names_each_row(self, areas: list[CellRange]) -> bool:
        """Whether rows are added, and these references name all the old ones in one column."""
        if not self.lines.added or not 1 < len(self.lines.old) <= len(areas):
            return False
        named = defaultdict(set)
        for area in areas:
            if not area.is_range:
                named[area.columns.first].add(area.lines.first)
        return any(lines.issuperset(self.lines.old) for lines in named.values())


def _is_across(area: CellRange) -> bool:
    return area.lines.first == area.lines.last and area.columns.first != area.columns.last


def move(book: Book, grid: Grid, how: Move) -> None:
    for other in book.grids_with(_ANY_FORMULA):
        _rewrite_cells(book, other, how)
        _rewrite_frame(other.frame, other.title, how)
    _move_cells(grid, how)
    _move_widths(grid.frame, how.columns)
    for page_break in grid.frame.iterfind("{*}rowBreaks/{*}brk"):
        page_break.set("id", str(how.lines.position(int(page_break.get("id")) + 1) - 1))
    for name in book.root.iterfind("{*}definedNames/{*}definedName"):
        name.text = how.formula(name.text or "", "", name.get("name").startswith("_xlnm."))
    for root in book.parts_of_kind("chart", "chartEx"):
        for series in root.iter("{*}f"):
            series.text = how.formula(series.text or "", "")
    for root in book.parts_of_kind("pivotCacheDefinition"):
        for source in root.iterfind(".//{*}worksheetSource[@ref]"):
            if source.get("sheet") == grid.title:
                _move_areas(source, how)
    for kind, part in book.parts.links(grid.part).values():
        if kind in _SHEET_PARTS:
            _rewrite_frame(book.parts.xml(part), grid.title, how)
        elif kind in ("drawing", "vmlDrawing"):
            _move_shapes(book.parts.xml(part), how)


def _rewrite_cells(book: Book, grid: Grid, how: Move) -> None:
    data = set(how.lines.old) if grid.title == how.title else set()
    mirrored: list[CellRange] = []
    for line, column, cell in grid.formulas():
        old, is_data = cell.formula or "", line in data and column in how.band
        if is_data and (to := how.lines.follow(line)) is None:
            continue
        if is_data and column in how.running:
            new = how.filled(old, (to or 0) - line)
        elif reason := how.objection(old, grid.title):
            raise ToolError(
                f"{book.name} was not changed: the formula in "
                f"{place_name(grid.title, line, column)} {reason}. Save the result to a new sheet."
            )
        else:
            new = how.formula(old, grid.title)
        if grid.title != how.title:
            areas = areas_in(old)
            mirrored += (a for a in areas if a.is_on(how.title, "") and not a.lines.first_fixed)
        # Only a formula with a range in it can come to read other cells.
        grid.put(line, column, cell._replace(formula=new), is_edit=":" in new)
    if len(how.lines.old) > 2 and how.names_each_row(mirrored):
        raise ToolError(
            f"{book.name} was not changed: its sheet {grid.title} has a formula for each row of "
            f"{how.title}, and would have none for a new row. Save the result to a new sheet."
        )


def _move_cells(grid: Grid, how: Move) -> None:
    rows: dict[int, Row] = {}
    columns = {at: how.columns.follow(at) for at in set().union(*grid.rows.values())}
    is_whole = len(how.band) > LAST_COLUMN
    edited = set()
    for line, row in grid.rows.items():
        to = how.lines.follow(line)
        if is_whole and to and to <= LAST_LINE:
            rows.setdefault(to, {})
        for at, cell in row.items():
            new_line, new_column = to if at in how.band else line, columns[at]
            if new_line is None or new_column is None:
                continue
            if new_line > LAST_LINE or new_column > LAST_COLUMN:
                if cell.is_filled:
                    raise ToolError(f"The sheet {grid.title} has no room for more. Save as .csv.")
                continue
            rows.setdefault(new_line, {})[new_column] = _with_reach(cell, how)
            if (line, at) in grid.edited:
                edited.add((new_line, new_column))
    if is_whole:
        moved = ((how.lines.follow(line), flags) for line, flags in grid.row_flags.items())
        grid.row_flags = {line: flags for line, flags in moved if line}
    grid.rearrange(rows, edited)


def _with_reach(cell: Cell, how: Move) -> Cell:
    """An array formula names the cells that it fills, and a data table its inputs too."""
    if not cell.formula_flags:
        return cell
    flags = dict(cell.formula_flags)
    for name in flags.keys() & {"ref", "r1", "r2"}:
        flags[name] = str(how.area(area_of(flags[name]), grows=False) or flags[name])
    return cell._replace(formula_flags=flags)


def _rewrite_frame(root: Xml, home: str, how: Move) -> None:
    """Rules, links, merges, filters, tables and comments: all that names its cells."""
    done: set[Xml] = set()
    for element in list(root.iter("{*}*")) if home == how.title else ():
        down = _move_areas(element, how)
        if down is not None and tag_of(element) in ("conditionalFormatting", "dataValidation"):
            # A rule is written for the first cell that it covers.
            for formula in element.iter(*_FORMULAS):
                formula.text = formula.text and how.filled(formula.text, down)
                done.add(formula)
    for formula in root.iter(*_FORMULAS):
        if formula.text and formula not in done:
            formula.text = how.formula(formula.text, home)
    for formula in root.iter(*_TABLE_FORMULAS):
        formula.text = how.filled(formula.text or "", 0)
    for link in root.iterfind("{*}hyperlinks/{*}hyperlink[@location]"):
        link.set("location", how.formula(link.get("location"), home))


def _move_areas(element: Xml, how: Move) -> int | None:
    """Returns how far down its first cell moved. An element with no cell left is removed."""
    tag, inner = tag_of(element), element.find("{*}sqref")
    name = "sqref" if element.get("sqref") else "ref"
    text = element.get(name) if inner is None else inner.text
    if not text or tag in ("dimension", "selection"):
        return None
    old = [area_of(one) for one in text.split()]
    moved = (how.area(area, tag not in _FIXED_AREAS, tag in _TABLE_AREAS) for area in old)
    if not (new := [area for area in moved if area and (area.lines[0] <= LAST_LINE)]):
        _remove(element)
        return None
    if tag == "autoFilter":
        _move_filters(element, old[0], new[0], how.columns)
    if (
        tag == "mergeCell"
        and new[0].lines[0] == new[0].lines[1]
        and len(new[0].columns.each()) == 1
    ):
        _remove(element)
    elif inner is None:
        element.set(name, " ".join(map(str, new)))
    else:
        inner.text = " ".join(map(str, new))
    return new[0].lines.first - old[0].lines.first


def _move_filters(filters: Xml, old: CellRange, new: CellRange, columns: Axis) -> None:
    for one in filters.findall("{*}filterColumn"):
        if (column := columns.follow(old.columns.first + int(one.get("colId")))) is None:
            filters.remove(one)
        else:
            one.set("colId", str(column - new.columns.first))


def remove_merge(grid: Grid, area: CellRange) -> None:
    for merge in grid.frame.findall("{*}mergeCells/{*}mergeCell"):
        if area_of(merge.get("ref")) == area:
            _remove(merge)


def _remove(element: Xml) -> None:
    """Excel takes a list with nothing in it for damage."""
    if (parent := element.getparent()) is None:
        raise ToolError("This edit would leave nothing of a table. Save the result to a new sheet.")
    parent.remove(element)
    if parent.get("count"):
        parent.set("count", str(len(parent)))
    nested = ("sparklines", "sparklineGroups", "conditionalFormattings", "ext", "extLst")
    if not len(parent) and tag_of(parent) in (*_LISTS, *nested):
        group = parent.getparent()
        _remove(group if tag_of(parent) == "sparklines" else parent)


def _move_widths(frame: Xml, columns: Axis) -> None:
    """A new column is as wide as the one before it."""
    if not columns or (listing := frame.find("{*}cols")) is None:
        return
    settings = {}
    for element in list(listing):
        listing.remove(element)
        for at in range(int(element.get("min")) - 1, int(element.get("max"))):
            if (to := columns.follow(at)) is not None and to <= LAST_COLUMN:
                settings[to] = element
    for to in columns.places:
        if to not in settings and to - 1 in settings and not settings[to - 1].get("hidden"):
            settings[to] = settings[to - 1]
    for to, element in sorted(settings.items()):
        if settings.get(to - 1) is not element:
            listing.append(copy.deepcopy(element))
            listing[-1].set("min", str(to + 1))
        listing[-1].set("max", str(to + 1))
    if not settings:
        frame.remove(listing)


def _move_shapes(root: Xml, how: Move) -> None:
    """A chart or picture goes along with its top left cell, and a comment's box with its cell."""
    for anchor in root.iterfind(".//{*}from/.."):
        is_in_band = int(anchor.findtext("{*}from/{*}col")) in how.band
        for tag, axis, first in [("col", how.columns, 0), ("row", how.lines, 1)][: 1 + is_in_band]:
            place = int(anchor.findtext(f"{{*}}from/{{*}}{tag}")) + first
            for corner in anchor.iterfind(f"*/{{*}}{tag}"):
                corner.text = str(int(corner.text) + axis.position(place) - place)
    for note in root.findall(".//{*}ClientData[@ObjectType='Note']"):
        row, column = note.find("{*}Row"), note.find("{*}Column")
        old = area_of(f"{column_letters(int(column.text))}{int(row.text) + 1}")
        if not (new := how.area(old, grows=False)):
            _remove(note.getparent())
            continue
        down, right = new.lines.first - old.lines.first, new.columns.first - old.columns.first
        row.text, column.text = str(new.lines.first - 1), str(new.columns.first)
        for box in note.iterfind("{*}Anchor"):
            steps = zip(box.text.split(","), (right, 0, down, 0) * 2, strict=True)
            box.text = ", ".join(str(max(int(number) + by, 0)) for number, by in steps)


def name_table_columns(book: Book, grid: Grid, root: Xml, left: int, axis: Axis) -> None:
    """An Excel table lists its columns, which must be named just as its header cells are."""
    area, listing = area_of(root.get("ref")), root.find("{*}tableColumns")
    old = {axis.follow(left + at): entry for at, entry in enumerate(listing)}
    number = max(int(entry.get("id")) for entry in listing)
    listing[:] = []
    top, columns = area.lines.first, area.columns.each()
    has_header = root.get("headerRowCount") != "0"
    texts = [as_text(book.values.of(grid.get(top, at))) for at in columns]
    if not has_header:
        texts = [unescaped(old[at].get("name")) if at in old else "" for at in columns]
    renamed = {}
    for column, text, name in zip(columns, texts, unique(texts), strict=True):
        if column not in old:
            old[column] = child(listing, "tableColumn", id=str(number := number + 1), name=name)
        listing.append(entry := old[column])
        name = text if text.strip() == name else name
        if (was := unescaped(entry.get("name"))) != name:
            renamed[was.casefold()] = name
        entry.set("name", name.replace("\n", "_x000a_"))
        if has_header and name != text:
            grid.put(top, column, Cell("inlineStr", name, (grid.get(top, column) or Cell()).style))
    listing.set("count", str(len(listing)))
    if renamed:
        _rename_in_formulas(book, grid, root, renamed)


def _rename_in_formulas(book: Book, home: Grid, table: Xml, renamed: dict[str, str]) -> None:
    """Formulas name a table's columns, as in `Orders[[#This Row],[qty]]`."""

    def column(found: re.Match[str]) -> str:
        name = renamed.get(re.sub("'(.)", r"\1", found[1]).casefold())
        return found[0] if name is None else "[" + re.sub(r"[][#'@]", r"'\g<0>", name) + "]"

    def changed(formula: str, is_home: bool) -> str:
        def reference(found: re.Match[str]) -> str:
            owner = (found[1] or "").casefold()
            if not found[2] or not (
                owner == table.get("displayName").casefold() or (is_home and not owner)
            ):
                return found[0]
            return found[1] + re.sub(r"\[((?:'.|[^]['])*)]", column, found[2])

        return re.sub(rf"{STRING}|([\w.\\]*)({BRACKETS})", reference, formula)

    for grid in book.grids_with():
        for line, at, cell in grid.formulas():
            formula = changed(cell.formula or "", grid is home)
            grid.put(line, at, cell._replace(formula=formula), is_edit=False)
    for root in [book.root, *book.parts_of_kind("table")]:
        for element in root.iter(
            "{*}definedName", "{*}calculatedColumnFormula", "{*}totalsRowFormula"
        ):
            element.text = changed(element.text or "", root is table)

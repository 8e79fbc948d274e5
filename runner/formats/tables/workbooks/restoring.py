"""Mend a workbook that a script saved itself, with a library that drops what it does not know."""

import copy
import re
from collections import Counter
from pathlib import Path

from runner.errors import ToolError
from runner.formats.office import Parts, Xml, tag_of
from runner.formats.tables.names import listed, suffix
from runner.formats.tables.workbooks import is_editable
from runner.formats.tables.workbooks.book import Book, Grid, explaining, place_name
from runner.formats.tables.workbooks.calculation import fill_in_results, recalculate, save
from runner.formats.tables.workbooks.cells import Cell
from runner.formats.tables.workbooks.references import areas_in
from runner.formats.tables.workbooks.text import moved

# Parts that nothing but a link refers to, so that they can be put back as they are.
_LOOSE = ("vbaProject", "customXml", "threadedComment", "person", "custom-properties")
# What a script can hardly have removed on purpose, since openpyxl gives no way to.
_NEVER_MEANT = {
    "chart": "charts",
    "pic": "pictures",
    "sp": "shapes or text boxes",
    "sparkline": "sparklines",
    "chartEx": "charts",
    "diagramData": "diagrams",
    "slicer": "slicers",
    "timeline": "timelines",
    "ctrlProp": "buttons or other controls",
    "control": "buttons or other controls",
    "oleObject": "embedded objects",
    "connections": "data connections",
    "queryTable": "data connections",
    "rdRichValue": "pictures or linked data in cells",
}
_REMOVABLE = {
    "f": "formulas",
    "col": "column widths",
    "comments": "comments",
    "table": "tables",
    "pivotTable": "pivot tables",
    "dataValidation": "validation",
    "cfRule": "conditional formats",
    "mergeCell": "merged cells",
    "hyperlink": "links",
    "definedName": "defined names",
    "formatted": "number formats",
}
_ADVICE = 'Use edit_table, or write_table(table, "{}#Sheet"), which change only the table.'


def restore(path: Path, name: str, original: Path | None) -> list[str]:
    """Calculates the workbook, and puts back what `original` had and it lost; or else raises.

    Returns the sheets of the original in which the script has changed cells.
    """
    if not is_editable(name) or not _is_packed(path):
        if original and (_is_packed(original) or suffix(name) == ".xls"):
            raise ToolError(f"{name} was saved over, and all else in it lost. Use a new name.")
        return []
    with explaining(name):
        new = Book(path.read_bytes(), name)
        if not original or not _is_packed(original):
            if any(new.lacks_results(grid) for grid in new.grids_with()):
                fill_in_results(new)
                save(new, path, [])
            return []
        old = Book(original.read_bytes(), name)
        fill_in_results(old)
        _put_back(old, new)
        changed = [title for title in old.tabs if title in new.tabs and new.grid(title).edited]
        for title in changed:
            _guard_moves(old, new, title)
        save(new, path, recalculate(new))
        return changed


def _is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _put_back(old: Book, new: Book) -> None:
    is_afresh = _creation(old.parts) != _creation(new.parts)
    pairs = {title: title for title in old.tabs if title in new.tabs}
    gone = [title for title in old.tabs if title not in new.tabs]
    if is_afresh and gone and len(old.tabs) > 1:
        raise _lost(new, f"its sheets {listed(gone)}")
    if len(gone) == len(added := [title for title in new.tabs if title not in old.tabs]):
        pairs.update(zip(gone, added, strict=True))  # They were renamed.
    adopted: dict[str, str] = {}
    _relink(old.parts, old.parts.main, new.parts, new.parts.main, adopted)
    if suffix(new.name) == ".xlsm":
        new.parts.declare(new.parts.main, old.parts.content_type(old.parts.main))
    lost = _lost_kinds(_workbook_inventory(old), _workbook_inventory(new), is_afresh)
    has_no_formula = not any(grid.formulas() for grid in new.grids_with())
    for was, title in pairs.items():
        before, after = old.grid(was), new.grid(title)
        had = _inventory(old, before)
        is_replaced = is_afresh or _is_bare(had, _inventory(new, after))
        _put_back_cells(old, before, new, after)
        _relink(old.parts, before.part, new.parts, after.part, adopted)
        if was == title and not is_replaced:
            _put_back_drawing(old, before, new, after, adopted)
            _put_back_extensions(before.frame, after.frame)
        has = _inventory(new, after)
        lost += _lost_kinds(had, has, is_replaced)
        lost += ["formulas"] * (has_no_formula and has["f"] < had["f"])
    if lost:
        raise _lost(new, listed(list(dict.fromkeys(lost))))
    for was, title in pairs.items():
        _guard_ranges(old.grid(was), new, new.grid(title))


def _lost_kinds(had: Counter[str], has: Counter[str], is_replaced: bool) -> list[str]:
    watched = _NEVER_MEANT | (_REMOVABLE if is_replaced else {})
    return [words for kind, words in watched.items() if has[kind] < had[kind]]


def _is_bare(had: Counter[str], has: Counter[str]) -> bool:
    """Whether a sheet has nothing left but values, as after pandas has replaced it."""
    kinds = [kind for kind in _REMOVABLE if had[kind] and kind not in ("f", "formatted")]
    return not any(has[kind] for kind in kinds or ["formatted"]) and bool(kinds or had["formatted"])


def _lost(book: Book, what: str) -> ToolError:
    return ToolError(
        f"Saved in this way, {book.name} would lose {what}. {_ADVICE.format(book.name)}"
    )


def _creation(parts: Parts) -> list[str | None]:
    """openpyxl keeps a workbook's time of creation, so another one means another workbook."""
    trees = map(parts.tree, parts.linked("", "core-properties"))
    return [(tree.findtext("created") or "")[:19] for tree in trees]


def _workbook_inventory(book: Book) -> Counter[str]:
    kinds = book.parts.reached(book.parts.main).values()
    return Counter([*kinds, *map(tag_of, book.root.iter("{*}*"))])


def _inventory(book: Book, grid: Grid) -> Counter[str]:
    """How many a sheet has of each kind of part, and of each tag in it and its drawing."""
    reached = book.parts.reached(grid.part)
    roots = [grid.frame, *map(book.parts.xml, book.parts.linked(grid.part, "drawing"))]
    tags = Counter(tag_of(element) for root in roots for element in root.iter("{*}*"))
    cells = ((at, cell) for row in grid.rows.values() for at, cell in row.items())
    tags["formatted"] = len({at for at, cell in cells if cell.style in book.values.formatted})
    tags["f"] = len(grid.formulas())
    return tags | Counter(reached.values())


def _guard_ranges(before: Grid, book: Book, after: Grid) -> None:
    """Excel stretches a total over a row that is added below its range, but openpyxl does not."""
    filled = (line for line, row in before.rows.items() if any(c.is_filled for c in row.values()))
    last = max(filled, default=0)
    typed = {at for at, c in after.rows.get(last + 1, {}).items() if c.stored and not c.formula}
    if not typed or any(c.formula and ":" in c.formula for c in after.rows[last + 1].values()):
        return  # Nothing was added there, or it is a row of totals.
    readers = [
        (place_name(grid.title, line, at), grid.title, cell.formula or "")
        for grid in book.grids_with()
        for line, at, cell in grid.formulas()
        if grid is not after or line < last
    ]
    for table in map(book.parts.xml, book.parts.linked(after.part, "table")):
        readers.append((f"The table {table.get('displayName')}", after.title, table.get("ref")))
    for reader, home, formula in readers:
        for area in areas_in(formula):
            if area.is_on(after.title, home) and area.lines.first < area.lines.last == last:
                raise ToolError(
                    f"{reader} covers {area}, and would leave out the rows added below that. "
                    + _ADVICE.format(book.name)
                )


def _guard_moves(old: Book, new: Book, title: str) -> None:
    """openpyxl inserts and deletes rows and columns with no regard for what refers to them."""
    after = new.grid(title)
    lost = {
        cell.formula: (line, column)
        for line, column, cell in old.grid(title).formulas()
        if (after.get(line, column) or Cell()).formula != cell.formula
    }
    for line, column, cell in after.formulas():
        is_new_here = (line, column) in after.edited and cell.formula in lost
        if is_new_here and any(area.is_on(title, title) for area in areas_in(cell.formula or "")):
            raise ToolError(
                f"The formula in {place_name(title, line, column)} was moved, but still reads "
                f"the cells that it read in row {lost[cell.formula][0]}. {_ADVICE.format(new.name)}"
            )
    readers = [
        (place_name(grid.title, line, column), cell.formula or "")
        for grid in new.grids_with()
        for line, column, cell in grid.formulas()
        if grid is not after and (line, column) not in grid.edited
    ]
    drawn = {f.text for chart in old.parts_of_kind("chart") for f in chart.iter("{*}f")}
    series = (f.text for chart in new.parts_of_kind("chart") for f in chart.iter("{*}f"))
    readers += [("A chart", text) for text in series if text and text in drawn]
    read = [(who, a) for who, text in readers for a in areas_in(text) if a.is_on(title, "")]
    lines, columns = moved(old, new, title) if read else (set(), set())
    for reader, area in read:
        if columns & {*area.columns[:2]} or (not area.is_range and area.lines.first in lines):
            raise ToolError(
                f"{reader} reads {area}, whose content was moved. {_ADVICE.format(new.name)}"
            )


def _put_back_cells(old: Book, before: Grid, new: Book, after: Grid) -> None:
    """An unchanged cell gets its formula, its result and its fonts again."""
    for line, row in after.rows.items():
        for column, cell in list(row.items()):
            was = before.get(line, column) or Cell()
            if cell.formula and cell.formula == was.formula:
                kept = cell._replace(kind=was.kind, stored=was.stored)
            elif cell.formula or new.values.of(cell) != old.values.of(was):
                after.edited.add((line, column))
                continue
            elif was.formula and cell.is_filled:
                kept = was._replace(style=cell.style, flags=None)
            elif fonts := old.values.in_several_fonts(was):
                kept = Cell("rich", fonts, cell.style)
            else:
                continue
            after.put(line, column, kept, is_edit=False)
    after.edited.update(
        (line, column)
        for line, row in before.rows.items()
        for column in row.keys() - after.rows.get(line, {}).keys()
    )
    after.formula_results = {"other"}


def _relink(old: Parts, was: str, new: Parts, owner: str, adopted: dict[str, str]) -> None:
    present = {link.kind for link in new.links(owner).values()}
    for key, (kind, part) in old.links(was).items():
        if kind in _LOOSE and kind not in present:
            new.link(owner, old.kind_url(was, key), new.adopt(old, part, adopted))


def _drawn(book: Book, grid: Grid) -> Counter[str]:
    """What openpyxl can change in a drawing: its pictures, and the charts' ranges and words."""
    drawn: Counter[str] = Counter()
    for drawing in book.parts.linked(grid.part, "drawing"):
        drawn["pictures"] = len(book.parts.tree(drawing).findall(".//pic"))
        for chart in book.parts.linked(drawing, "chart"):
            texts = book.parts.xml(chart).iterfind("{*}chart//*")
            drawn.update(e.text or "" for e in texts if tag_of(e) in ("f", "t"))
    return drawn


def _put_back_drawing(
    old: Book, before: Grid, new: Book, after: Grid, adopted: dict[str, str]
) -> None:
    """openpyxl drops shapes, and redraws charts from the little that it knows of them."""
    element = before.frame.find("{*}drawing")
    if element is None or _drawn(new, after) - _drawn(old, before):
        return
    attribute, key = element.items()[0]
    new.parts.unlink(after.part, "drawing")
    part = new.parts.adopt(old.parts, old.parts.links(before.part)[key].part, adopted)
    element = copy.deepcopy(element)
    element.set(attribute, new.parts.link(after.part, old.parts.kind_url(before.part, key), part))
    for redrawn in after.frame.findall("{*}drawing"):
        after.frame.remove(redrawn)
    later = ("legacyDrawing", "legacyDrawingHF", "picture", "tableParts", "extLst")
    at = next((at for at, e in enumerate(after.frame) if tag_of(e) in later), len(after.frame))
    after.frame.insert(at, element)


def _put_back_extensions(before: Xml, after: Xml) -> None:
    """Sparklines, and the newer kinds of conditional format and validation."""
    extensions = before.find("{*}extLst")
    if extensions is None or after.find("{*}extLst") is not None:
        return
    after.append(extensions := copy.deepcopy(extensions))
    for extension in list(extensions):  # One that links to a part, as a slicer does, stays lost.
        if any(re.search("relationships}", name) for e in extension.iter() for name in e.attrib):
            extensions.remove(extension)
    rules = {
        _rule_key(rule): rule for rule in before.iterfind("{*}conditionalFormatting/{*}cfRule")
    }
    for rule in after.iterfind("{*}conditionalFormatting/{*}cfRule"):
        if (was := rules.get(_rule_key(rule))) is not None and rule.find("{*}extLst") is None:
            rule.extend(map(copy.deepcopy, was.iterfind("{*}extLst")))


def _rule_key(rule: Xml) -> tuple[str, str]:
    return rule.get("type"), rule.get("priority")

"""The results of formulas, from formulon.

formulon works on a copy, and only its results are taken. A file that it saves has lost the fonts
within a cell's text, and the results of functions that only Excel or a macro has.
"""

import atexit
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from runner.errors import ToolError
from runner.formats.tables.workbooks.book import MOST_CELLS, Book, Grid, Scan, place_name
from runner.formats.tables.workbooks.cells import Cell
from runner.formats.tables.workbooks.references import BRACKETS, QUOTED, STRING, area_of

if TYPE_CHECKING:
    from formulon import Workbook

T = TypeVar("T")
Place = tuple[str, int, int]
_UNTRACEABLE = re.compile(r"#REF!|\b(?:TODAY|NOW|RAND\w*|INDIRECT|OFFSET)\(", re.IGNORECASE)
_CONSTANT = re.compile(rb"<c [^>]*><v>[^<]*</v></c>")
_BARE_COLUMN = re.compile(rf"{STRING}|{QUOTED}|([\w.\\]*)({BRACKETS})(?![\w!])")
_WINCH = 2
_SECONDS, _SECONDS_PER_MB, _MOST_SECONDS = 20.0, 2, 120
_MOST_MEMORY = 2 << 30
_one_at_a_time = threading.RLock()
_too_slow: set[int] = set()
"""The hashes of the workbooks that ran out of time, so that each is waited for once."""


@cache
def _started() -> Any:
    """Starts formulon on a wasmtime engine that can be interrupted, and returns that engine.

    Its baseline compiler takes one second, and not seven. formulon has no setting for either.
    """
    import formulon
    import wasmtime

    config = wasmtime.Config()
    config.epoch_interruption = True
    wasmtime._ffi.wasmtime_config_strategy_set(config.ptr(), _WINCH)
    store = wasmtime.Store(engine := wasmtime.Engine(config))
    store.set_epoch_deadline(1)
    store.set_limits(memory_size=_MOST_MEMORY)
    usual = {"Engine": wasmtime.Engine, "Store": wasmtime.Store}
    vars(wasmtime).update(Engine=lambda: engine, Store=lambda _: store)
    try:
        library = import_module("formulon._c").LIB
        library.__init__()  # One that was interrupted refuses all further work.
        formulon.library_version()
    finally:
        vars(wasmtime).update(usual)
    atexit.register(_started.cache_clear)  # wasmtime cannot free an engine once Python is ending.
    return engine


def _unprefixed(part: bytes) -> bytes:
    """formulon knows `<worksheet>`, but not the `<x:worksheet>` that programs in .NET write."""
    if not (
        root := re.match(
            rb"[^<]*(?:<\?[^>]*>\s*)?<(\w+):(?:worksheet|workbook|sst|styleSheet|table|comments)\b",
            part,
        )
    ):
        return part
    bare = re.sub(rb"<(/?)%b:" % root[1], rb"<\1", part)
    return bare.replace(b" xmlns:%b=" % root[1], b" xmlns=")


@contextmanager
def _loaded(book: Book, spent: float = 0) -> Iterator["Workbook"]:
    """The time is limited, since a workbook is also read outside the sandbox."""
    from formulon import FormulonError, Workbook

    draft = book.packed(_unprefixed)
    seconds = min(_SECONDS + _SECONDS_PER_MB * len(draft) / 1e6, _MOST_SECONDS)

    def failure(cause: object) -> ToolError:
        return ToolError(
            f"The formulas of {book.name} cannot be calculated ({cause}). "
            "Open it in a spreadsheet and save it again, or work on a CSV copy."
        )

    def interrupt() -> None:
        _too_slow.add(hash(draft))
        machine.increment_epoch()

    too_slow = failure(f"they take over {seconds:.0f} seconds")
    if spent > seconds or hash(draft) in _too_slow:
        raise too_slow
    with _one_at_a_time:
        machine = _started()
        (timer := threading.Timer(seconds - spent, interrupt)).start()
        try:
            with Workbook.load(draft) as engine:
                yield engine
        except FormulonError as error:
            _started.cache_clear()
            raise too_slow if hash(draft) in _too_slow else failure(error) from None
        finally:
            timer.cancel()
            timer.join()
            if hash(draft) in _too_slow:
                _started.cache_clear()


def read_calculated(book: Book, title: str, read: Callable[[Scan], T]) -> T:
    """What `read` makes of a sheet, once its formulas have results."""
    found = read(scan := book.scan(title))
    if not book.lacks_results(scan):
        return found
    fill_in_results(book)
    return read(book.scan(title))


def fill_in_results(book: Book) -> None:
    """Calculates a workbook that was saved without its results."""
    if lacking := [grid for grid in book.grids_with() if book.lacks_results(grid)]:
        for grid in lacking:
            for line, column, cell in grid.formulas() if grid.formula_results == {"0"} else ():
                grid.put(line, column, cell._replace(stored=None), is_edit=False)
        recalculate(book)


def recalculate(book: Book) -> list[str]:
    """Stores each formula's result, but lists those that had one and now give an error.

    A formula that formulon cannot do as Excel did keeps its result, while all that it reads does.
    """
    grids = [grid for grid in book.grids_with() if grid.formulas()]
    kept: dict[Place, Cell] = {}
    differing: dict[Place, Cell] = {}
    for grid in grids:
        _name_tables(book, grid)
    start = time.monotonic()
    while grids:
        with _loaded(book, time.monotonic() - start) as engine:
            engine.recalc()
            differing = dict(_differences(book, grids, Book(engine.save(), book.name)))
            beyond = list(_beyond_the_engine(book, engine, differing))
        if not beyond:
            break
        for (title, line, column), cell in beyond:
            kept[title, line, column] = cell
            book.grid(title).put(line, column, Cell(*cell[:3]), is_edit=False)
    broken = []
    for (title, line, column), cell in (differing | kept).items():
        if _breaks(book.grid(title).get(line, column), cell):
            broken.append(f"{place_name(title, line, column)} would be {cell.stored}")
        else:
            book.grid(title).put(line, column, cell, is_edit=False)
    for grid in grids:
        grid.formula_results = {"other"}
    return broken


def _name_tables(book: Book, grid: Grid) -> None:
    """Inside a table `[qty]` is short for `Sales[qty]`, which is all that formulon knows."""
    for table in map(book.parts.xml, book.parts.linked(grid.part, "table")):
        area, name = area_of(table.get("ref")), table.get("displayName")
        for line, column, cell in grid.formulas():
            if "[" in (formula := cell.formula or "") and area.holds(line, column):
                named = cell._replace(formula=_with_table(formula, name))
                grid.put(line, column, named, is_edit=False)


def _with_table(formula: str, name: str) -> str:
    return _BARE_COLUMN.sub(lambda found: name + found[0] if found[1] == "" else found[0], formula)


def _breaks(old: Cell | None, new: Cell) -> bool:
    return bool(
        new.kind == "e" and old and old.formula and old.kind != "e" and old.stored is not None
    )


def _differences(book: Book, grids: list[Grid], result: Book) -> Iterator[tuple[Place, Cell]]:
    for grid in grids:
        part = result.tabs[grid.title].part
        if b't="array"' not in (xml := result.parts.read(part)):
            result.parts.write(part, _CONSTANT.sub(b"", xml))  # To parse them would take long.
        spilt: set[tuple[int, int]] = set()
        for line, row in result.scan(grid.title):
            for column, new in row.items():
                if new.formula is None and (line, column) not in spilt:
                    continue
                spilt.discard((line, column))
                old = grid.get(line, column) or Cell()
                cell = old._replace(kind=new.kind, stored=new.stored or "0")
                if new.kind in ("s", "str", "inlineStr"):
                    kind = "str" if old.formula else "inlineStr"
                    cell = old._replace(kind=kind, stored=str(result.values.of(new) or ""))
                if (flags := old.formula_flags) and flags.get("t") == "array":
                    reach = (new.formula_flags or flags).get("ref", flags["ref"])
                    cell = cell._replace(formula_flags=flags | {"ref": reach})
                    spilt |= _cells_of(reach) - {(line, column)}
                    for place in _cells_of(flags["ref"]) - _cells_of(reach):
                        yield (grid.title, *place), Cell(style=(grid.get(*place) or Cell()).style)
                is_same = cell.formula_flags == old.formula_flags and old.stored is not None
                if not (is_same and book.values.of(cell) == book.values.of(old)):
                    yield (grid.title, line, column), cell


def _cells_of(reference: str) -> set[tuple[int, int]]:
    area = area_of(reference)
    if len(area.lines.each()) * len(area.columns.each()) > MOST_CELLS:
        raise ValueError(f"one formula fills all of {area}")
    return {(line, column) for line in area.lines.each() for column in area.columns.each()}


def _beyond_the_engine(
    book: Book, engine: "Workbook", differing: dict[Place, Cell]
) -> Iterator[tuple[Place, Cell]]:
    """The formulas that fail, or spell a date in another language, with no cause in the cells."""
    titles = [engine.sheet_name(at) for at in range(engine.sheet_count())]
    changed = {(title, *place) for title, grid in book.grids.items() for place in grid.edited}
    changed.update(differing)
    for (title, line, column), new in differing.items():
        old = book.grid(title).get(line, column)
        if not old or not old.formula or old.stored is None or _UNTRACEABLE.search(old.formula):
            continue
        if (line, column) in book.grid(title).edited:
            continue
        if _breaks(old, new) or (old.kind == "str" and "TEXT(" in old.formula):
            read = engine.precedents(titles.index(title), line - 1, column)
            if changed.isdisjoint((titles[cell.sheet], cell.row + 1, cell.col) for cell in read):
                yield (title, line, column), old


def displayed(book: Book, title: str) -> dict[tuple[int, int], str]:
    """How Excel shows each number that has a format, by line and column. Dates are left out,
    since their look depends on the reader's country."""
    from formulon import DisplayStatus

    numbers = [
        (line, column)
        for line, row in book.scan(title)
        for column, cell in row.items()
        if cell.style in book.values.formatted and isinstance(book.values.of(cell), float)
    ]
    if not numbers:
        return {}
    with _loaded(book) as engine:
        sheet = [engine.sheet_name(at) for at in range(engine.sheet_count())].index(title)
        texts = {at: engine.get_display_text(sheet, at[0] - 1, at[1]) for at in numbers}
    return {at: text.strip() for at, (text, status) in texts.items() if status == DisplayStatus.OK}


def save(book: Book, path: Path, broken: list[str]) -> None:
    """Writes a workbook that has been recalculated, unless that found `broken` formulas."""
    if broken:
        more = f", and {len(broken) - 1} more would fail" * (len(broken) > 1)
        raise ToolError(
            f"{book.name} was not changed, as that would break a formula: {broken[0]}{more}. "
            "Keep what it reads, or save the result to a new sheet."
        )
    # What only Excel can work out, such as a chart's picture or a pivot table, it does on opening.
    for settings in book.root.iterfind("{*}calcPr"):
        settings.set("fullCalcOnLoad", "1")
    for root in book.parts_of_kind("pivotCacheDefinition"):
        if root.find(".//{*}worksheetSource") is not None:
            root.set("refreshOnLoad", "1")
    data = book.packed()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise ToolError(f"Cannot write {book.name}: {error.strerror}.") from None

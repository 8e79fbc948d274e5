"""What a call did to the files, and what about that is probably a mistake."""

import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePosixPath

from runner.errors import ToolError
from runner.files.ignoring import visible_entries
from runner.files.tree import FileChanges
from runner.formats.tables import Tables, as_text, is_table
from runner.formats.tables.settings import Settings
from runner.formats.tables.workbooks import is_editable
from runner.formats.textfile import TextFile
from runner.sandbox.workspace import Workspace
from runner.wording import counted, csv_lines, one_line

_PREVIEWED_FILES = 2
_PREVIEWED_ROWS = 3
_NAMED_PATHS = 2
_TOLD_CELLS = 6
_COMPARED_FILES = 20
_LINE_CHARS = 120
_SEARCHED_ENTRIES = 20_000
_LARGEST_COUNTED = 20_000_000
_KINDS_OF_DATA = (r"-?\d+[.,]\d+", r"\d{4}-\d\d-\d\d.*", r"\S+@\S+\.\w+")


@dataclass(frozen=True)
class TablePreview:
    path: str
    columns: list[str]
    rows: int
    first_rows: list[list[str]]


@dataclass
class Effects:
    lines: list[str] = field(default_factory=list)
    tables: list[TablePreview] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def describe(
    workspace: Workspace,
    changes: FileChanges,
    starting: Collection[str],
    earlier: Callable[[str], bytes | None],
) -> Effects:
    """`starting` names the files that the user gave. `earlier` gives what a changed file held."""
    effects = Effects()
    for verb, paths in (("Created", changes.created), ("Changed", changes.modified)):
        if len(paths) > _PREVIEWED_FILES:
            effects.lines.append(f"{verb} {counted(len(paths), 'file')}, such as:")
        shown = paths if len(paths) <= _PREVIEWED_FILES else paths[:1]
        for path in paths[:_COMPARED_FILES]:
            told = Effects()
            old = earlier(path) if verb == "Changed" and _is_small_table(workspace, path) else None
            if old and is_editable(path):
                _compare_workbooks(workspace, path, old, path in starting, told)
            elif path in shown or (old and path in starting):
                _preview(workspace, path, f"{verb} {path}", told)
                if (
                    old
                    and path in starting
                    and told.tables
                    and _replaces(told.tables[0], old, workspace.tables)
                ):
                    told.warnings.append(f"The input {path} was overwritten by another table.")
            effects.warnings += told.warnings
            if path in shown:
                effects.lines += told.lines
                effects.tables += told.tables
    if moved := [f"{old} -> {new}" for old, new in changes.moved]:
        effects.lines.append(f"Moved {counted(len(moved), 'file')}: {_some(moved)}")
    if changes.deleted:
        count = counted(len(changes.deleted), "file")
        effects.lines.append(f"Deleted {count}: {_some(changes.deleted)}")
    effects.warnings += _doubts(workspace, changes)
    return effects


def _is_small_table(workspace: Workspace, path: str) -> bool:
    entry = workspace.stat(path) if is_table(path) else None
    return bool(entry and entry.kind == "file" and entry.size < _LARGEST_COUNTED)


def _compare_workbooks(
    workspace: Workspace, path: str, old: bytes, is_input: bool, effects: Effects
) -> None:
    from runner.formats.tables.workbooks.text import differences

    try:
        with workspace.open(path) as file:
            found = differences(old, file.read(), path)
    except ToolError:
        _preview(workspace, path, f"Changed {path}", effects)
        return
    effects.lines.append(f"Changed {path}{':' if found.lines else ', but no value in it.'}")
    effects.lines += map(_short, found.lines[:_TOLD_CELLS])
    if (more := len(found.lines) - _TOLD_CELLS) > 0:
        effects.lines.append(f"and {counted(more, 'more change')}")
    if is_input and found.replaced:
        effects.warnings.append(f"The input {path} no longer has its {_some(found.replaced)}.")
    for sheet in (found.added or ([] if is_input else [""]))[:1]:
        if table := _table_preview(workspace.root, path, workspace.tables, sheet):
            effects.tables.append(table)
            effects.warnings += _table_doubts(table)


def _replaces(new: TablePreview, old: bytes, settings: Settings) -> bool:
    """An edit changes a table's rows or its columns. Another table has neither of the old."""
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, new.path)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(old)
        was = _table_preview(Path(folder), new.path, settings)
    return bool(was and was.rows != new.rows and not set(was.columns) <= set(new.columns))


def _preview(workspace: Workspace, path: str, heading: str, effects: Effects) -> None:
    entry = workspace.stat(path)
    if entry is None or entry.kind != "file" or entry.path != path:
        effects.lines.append(f"{heading}.")
    elif table := _table_preview(workspace.root, path, workspace.tables):
        effects.tables.append(table)
        shown = csv_lines([table.columns, *table.first_rows])
        effects.lines += [f"{heading}, {counted(table.rows, 'row')}:", *map(_short, shown)]
        effects.warnings += _table_doubts(table)
    else:
        try:
            lines = TextFile(workspace, path).lines()
            first = list(islice(lines, _PREVIEWED_ROWS))
            count = len(first) + sum(1 for _ in lines) if entry.size < _LARGEST_COUNTED else None
        except ToolError:
            first, count = [], None
        size = counted(entry.size, "byte") if count is None else counted(count, "line")
        effects.lines += [f"{heading}, {size}{':' if first else '.'}", *map(_short, first)]
        if count == 0:
            effects.warnings.append(f"{path} is empty.")


def _table_preview(
    root: Path, path: str, settings: Settings, sheet: str = ""
) -> TablePreview | None:
    """None for what is not a table, or is too odd to be read as one."""
    if not is_table(path):
        return None
    try:
        with Tables(root, [path], settings=settings) as tables:
            rows = tables.rows(f"{path}#{sheet}" if sheet else path)
            first = [
                [as_text(cell)[:200] for cell in row[:50]] for row in rows.head(_PREVIEWED_ROWS)
            ]
            return TablePreview(path, list(rows.columns)[:50], rows.count, first)
    except ToolError:
        return None


def _table_doubts(table: TablePreview) -> Iterator[str]:
    # Dates over amounts are the header of a table by day. A date over a date is no header.
    columns = zip(table.columns, *table.first_rows[:1], strict=True)
    if any(
        all(re.fullmatch(kind, c) for c in cells) for cells in columns for kind in _KINDS_OF_DATA
    ):
        yield f"{table.path} seems to have lost its header."
    elif not table.rows:
        yield f"{table.path} has no rows."


def _doubts(workspace: Workspace, changes: FileChanges) -> Iterator[str]:
    before, after = (len(changes.moved) + len(rest) for rest in (changes.deleted, changes.created))
    if changes.moved and after < before:
        yield f"{before} files became {after}. Did some get the same name?"
    touched = [*changes.modified, *changes.deleted, *(old for old, _ in changes.moved)]
    made = {*changes.created, *(new for _, new in changes.moved)}
    yield from left_out(workspace, touched, "left untouched", made)


def left_out(
    workspace: Workspace, used: Iterable[str], fate: str = "not read", made: Collection[str] = ()
) -> list[str]:
    """A remark if several files of a folder were used, and none like them in its subfolders."""
    paths = {PurePosixPath(path) for path in used}
    folders = {path.parent for path in paths}
    if len(paths) < 3 or len(folders) != 1:
        return []
    folder, suffixes = folders.pop(), {path.suffix.lower() for path in paths}
    try:
        entries = list(islice(visible_entries(workspace, str(folder)), _SEARCHED_ENTRIES))
    except ToolError:
        return []
    skipped = [
        entry.path
        for entry in entries
        if entry.kind == "file"
        and entry.path not in made
        and (path := PurePosixPath(entry.path)).parent != folder
        and path.suffix.lower() in suffixes
    ]
    if not skipped:
        return []
    return [f"Like files in subfolders were {fate} ({len(skipped)}): {_some(skipped)}"]


def _some(items: list[str]) -> str:
    return ", ".join(map(_short, items[:_NAMED_PATHS])) + ", ..." * (len(items) > _NAMED_PATHS)


def _short(line: str) -> str:
    return one_line(line, _LINE_CHARS)

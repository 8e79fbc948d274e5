"""What a call did to the files, and what about that is probably a mistake."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from runner.errors import ToolError
from runner.formats.tables import Tables, as_text, is_table
from runner.formats.textfile import TextFile
from runner.sandbox.changes import FileChanges
from runner.sandbox.ignoring import visible_entries
from runner.sandbox.workspace import Workspace
from runner.wording import counted, csv_lines, one_line

_PREVIEWED_FILES = 2
_PREVIEWED_ROWS = 3
_NAMED_PATHS = 2
_LINE_CHARS = 120
_SEARCHED_ENTRIES = 20_000
_LARGEST_COUNTED = 20_000_000
_DATA_IN_A_HEADER = re.compile(r"-?\d+[.,]\d+|\d{4}-\d\d-\d\d.*|\S+@\S+\.\w+")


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


def describe(workspace: Workspace, changes: FileChanges, starting: Collection[str]) -> Effects:
    """`starting` names the files that the user gave."""
    effects = Effects()
    for verb, paths in (("Created", changes.created), ("Changed", changes.modified)):
        if len(paths) > _PREVIEWED_FILES:
            effects.lines.append(f"{verb} {counted(len(paths), 'file')}, such as:")
        for path in paths if len(paths) <= _PREVIEWED_FILES else paths[:1]:
            _preview(workspace, path, f"{verb} {path}", effects)
    if moved := [f"{old} -> {new}" for old, new in changes.moved]:
        effects.lines.append(f"Moved {counted(len(moved), 'file')}: {_some(moved)}")
    if changes.deleted:
        count = counted(len(changes.deleted), "file")
        effects.lines.append(f"Deleted {count}: {_some(changes.deleted)}")
    effects.warnings += _doubts(workspace, changes, starting)
    return effects


def _preview(workspace: Workspace, path: str, heading: str, effects: Effects) -> None:
    entry = workspace.stat(path)
    if entry is None or entry.kind != "file" or entry.path != path:
        effects.lines.append(f"{heading}.")
    elif table := table_preview(workspace, path):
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


def table_preview(workspace: Workspace, path: str) -> TablePreview | None:
    """None for what is not a table, or is too odd to be read as one."""
    if not is_table(path):
        return None
    try:
        with Tables(workspace.root, [path], settings=workspace.tables) as tables:
            rows = tables.query("SELECT * FROM shown", aliases={"shown": path})
            first = [
                [as_text(cell)[:200] for cell in row[:50]] for row in rows.head(_PREVIEWED_ROWS)
            ]
            return TablePreview(path, list(rows.columns)[:50], rows.count, first)
    except ToolError:
        return None


def _table_doubts(table: TablePreview) -> Iterator[str]:
    if any(_DATA_IN_A_HEADER.fullmatch(name) for name in table.columns):
        yield f"{table.path} seems to have lost its header."
    elif not table.rows:
        yield f"{table.path} has no rows."


def _doubts(workspace: Workspace, changes: FileChanges, starting: Collection[str]) -> Iterator[str]:
    before, after = len(changes.moved) + len(changes.deleted), len(changes.moved)
    if changes.moved and changes.deleted:
        yield f"{before} files became {after + len(changes.created)}. Did some get the same name?"
    overwritten = [path for path in changes.modified if path in starting and is_table(path)]
    if overwritten:
        yield f"The input {_some(overwritten)} was overwritten."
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

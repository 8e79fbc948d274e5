"""Labelled lines of text, and the screen that shows them: in colour, or to a pipe as they are."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from runner.files.changes import FileChanges
from runner.formats.effects import TablePreview
from runner.steplog.events import CheckResult
from runner.views.terminal import console, safe
from runner.wording import counted, one_line

LONGEST_HIGHLIGHTED = 20_000
_INDENT = " " * 11
_CELL_CHARS = 28


class Line(NamedTuple):
    label: str
    """Empty for a line at the margin, and a space for one that goes on under the last label."""
    text: str
    style: str = ""
    language: str | None = None
    """The text is a program, to be highlighted."""
    wraps: bool = False
    """The text is prose, which a terminal may break between words."""

    def __str__(self) -> str:
        return self.head + self.body

    @property
    def head(self) -> str:
        return f"{self.label:>9}  " if self.label else ""

    @property
    def body(self) -> str:
        return safe(self.text).rstrip("\n").replace("\n", "\n" + _INDENT * bool(self.label))


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self.console = console(stderr=stderr) if self._stream.isatty() else None

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if not self.console:
                self._stream.write(f"{line}\n")
            elif line.language and len(line.text) <= LONGEST_HIGHLIGHTED:
                from rich.syntax import Syntax

                code = Syntax("", line.language, theme="ansi_dark").highlight(line.body)
                code.rstrip()
                self.console.print(line.head, code, sep="", soft_wrap=True)
            else:
                fitted = _wrapped(line, self.console.width) if line.wraps else line
                self.console.print(str(fitted), style=line.style, soft_wrap=True)
        self._stream.flush()


def _wrapped(line: Line, columns: int) -> Line:
    width = max(columns - max(len(line.head), len(_INDENT)), 20)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return line._replace(text="\n".join(map(wrapper.fill, safe(line.text).split("\n"))))


def check_name(check: CheckResult) -> str:
    return " ".join(dict.fromkeys([check.kind, check.subject])).strip()


def change_lines(
    changes: FileChanges,
    tables: Sequence[TablePreview] = (),
    most: int | None = None,
    most_altered: int | None = None,
    *,
    rest: str = "",
) -> Iterator[Line]:
    """Lists `most` new and moved files, and `most_altered` changed and deleted ones.

    `rest` follows the number of those that were left out.
    """
    previews = {table.path: table for table in tables}
    for label, paths, limit, style in (
        ("created", changes.created, most, ""),
        ("moved", [" -> ".join(pair) for pair in changes.moved], most, ""),
        ("changed", changes.modified, most_altered, "yellow"),
        ("deleted", changes.deleted, most_altered, "yellow"),
    ):
        # "And 1 more" would take as much room as the path itself.
        shown = paths if limit is None or len(paths) <= limit + 1 else paths[:limit]
        for index, path in enumerate(shown):
            table = previews.get(path)
            size = f", {counted(table.rows, 'row')}" if table else ""
            yield Line(" " if index else label, path.replace("\n", "\\n") + size, style)
            if table:
                yield from _table_lines(table)
        if left := len(paths) - len(shown):
            yield Line(" ", f"and {left:,} more{rest}", style)


def _table_lines(table: TablePreview) -> Iterator[Line]:
    """The header and first rows, in as many columns as fit the terminal."""
    from rich.cells import cell_len

    rows = [table.columns, *table.first_rows]
    lines, left = ["  "] * len(rows), len(table.columns)
    room = shutil.get_terminal_size((100, 24)).columns - len(_INDENT)
    for column in zip(*rows, strict=False):
        cells = [safe(one_line(cell, _CELL_CHARS)) for cell in column]
        width = max(map(cell_len, cells))
        if left < len(table.columns) and cell_len(lines[0]) + width > room:
            break
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        is_figure = all(map(is_number, filter(None, cells[1:])))
        for index, (cell, pad) in enumerate(zip(cells, pads, strict=True)):
            lines[index] += (pad + cell if is_figure else cell + pad) + "  "
        left -= 1
    yield Line(" ", lines[0].rstrip(), "bold dim")
    yield from (Line(" ", line.rstrip(), "dim") for line in lines[1:])
    hidden = {"more row": table.rows - len(table.first_rows), "more column": left}
    if more := [counted(count, noun) for noun, count in hidden.items() if count > 0]:
        yield Line(" ", f"  ({' and '.join(more)})", "dim")


def is_number(cell: str) -> bool:
    return cell.removeprefix("-").replace(".", "", 1).isdigit()

"""A run's rows as lines of text, for live progress and for `runner log`."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from runner.files.tree import FileChanges
from runner.formats.effects import TablePreview
from runner.steplog import events as ev
from runner.steplog.events import CheckResult
from runner.views.rows import Block, Detail, Row, RowWriter, check_name
from runner.views.terminal import INDENT, STYLES, Line, safe
from runner.wording import clip, counted, one_line

_ARGUMENT_CHARS = {"brief": 80, "live": 80, "normal": 400}
_PROGRAM_LINES = {"live": 25, "normal": 80}
_LISTED_PATHS = {"live": 4, "normal": 10}
_PRINTED_LINES = 6
_CELL_CHARS = 28
_PLAIN_STYLES = {"Model": "bold", "Recipe": "bold", "Result": "dim", "Asks": "dim", "Files": "dim"}


class Narrator:
    """Tells a run, one event after another."""

    def __init__(self, detail: Detail) -> None:
        self.writer = RowWriter()
        self._detail = detail
        self._step = 0

    def lines(self, event: ev.Event) -> Iterator[Line]:
        if event.step > self._step and not isinstance(event, ev.Replied):
            self._step = event.step
            yield Line("", "")  # Retries and faults belong to the step that they led to.
        for row in self.writer.rows(event):
            if row.label and self._shows(row.shown_from):
                yield from self._row(row)

    def _shows(self, least: Detail) -> bool:
        order = get_args(Detail)
        return order.index(self._detail) >= order.index(least)

    def _row(self, row: Row) -> Iterator[Line]:
        if row.call:
            yield from self._call(row.call, row)
        elif row.checks:
            yield from map(self._check, row.checks)
        elif row.changes is not None:
            most = _LISTED_PATHS.get(self._detail)
            yield from change_lines(row.changes, row.tables, most, most)
        elif row.snapshot is None or row.snapshot.changed:
            first, *rest = [*self._words(row)] or [Line(" ", "", _style(row))]
            yield first._replace(label=row.label)
            if self._shows("live"):
                yield from rest
            if row.figures and self._shows("normal"):
                yield Line("took", row.figures, "dim")

    def _words(self, row: Row) -> Iterator[Line]:
        style, is_whole = _style(row), row.is_whole and self._shows("live")
        prose = ", ".join(row.snapshot.changed) if row.snapshot else row.prose
        said = [row.title, prose if is_whole else self._fit(prose)]
        if text := ". ".join(filter(None, said)):
            yield Line(" ", text, style, wraps=True)
        if row.tags:
            yield Line(" ", ", ".join(row.tags), "yellow")
        for block in row.blocks:
            if not block.label:
                yield Line(" ", block.text if is_whole else self._output(block, row), style)
            elif self._shows("full" if block.is_folded else "normal"):
                yield Line(" ", f"{block.label}: {self._fit(block.text) or '(empty)'}", "dim")
        if self._shows("normal"):
            for name, value in row.facts.items():
                yield Line(" ", f"{name}: {self._fit(value)}", "dim")
        if self._shows("full"):
            for question, answer in row.asks:
                yield Line("ask", question, "dim")
                yield Line(" ", f"-> {answer}")

    def _output(self, block: Block, row: Row) -> str:
        if not (block.is_printout and self._detail == "live"):
            return self._fit(block.text)
        lines = [line[:160] for line in block.text.strip("\n").split("\n")]
        if len(lines) > _PRINTED_LINES + 1:
            cut = f"({counted(len(lines) - _PRINTED_LINES, 'more line')})"
            head, tail = lines[:_PRINTED_LINES], lines[-_PRINTED_LINES:]
            lines = [cut, *tail] if row.tone == "bad" else [*head, cut]  # A cause comes last.
        return "\n".join(lines)

    def _call(self, call: ev.Call, row: Row) -> Iterator[Line]:
        limit = _ARGUMENT_CHARS.get(self._detail)
        if row.program is None or self._detail == "brief":
            yield Line(row.label, ev.call_text(call, limit), "cyan")
            return
        others = replace(call, args={name: call.args[name] for name in row.facts})
        yield Line(row.label, ev.call_text(others, limit).removesuffix("()"), "cyan")
        code, left = row.program.text.strip("\n"), 0
        if most := _PROGRAM_LINES.get(self._detail):
            lines = code.split("\n")
            code, left = clip("\n".join(lines[:most]), most * 200), len(lines) - most
        yield Line(" ", code, language=row.program.language)
        if left > 0:
            more = counted(left, "more line")
            yield Line(" ", f"({more}, which `runner log --step {self._step}` shows)", "dim")

    def _check(self, check: CheckResult) -> Line:
        if check.passed:
            return Line("passed", self._fit(check_name(check)), "green")
        if self._detail == "brief":
            return Line("failed", self._fit(check.problem), "red")
        return Line("failed", check.detail or check.problem, "red", wraps=True)

    def _fit(self, text: str) -> str:
        if self._shows("full"):
            return text
        return clip(text, 600) if self._shows("normal") else one_line(text, 160)


def _style(row: Row) -> str:
    return STYLES.get(row.tone) or _PLAIN_STYLES.get(row.stage, "")


def change_lines(
    changes: FileChanges,
    tables: Sequence[TablePreview] = (),
    most: int | None = None,
    most_altered: int | None = None,
    *,
    rest: str = "",
    cells: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Line]:
    """Lists `most` new and moved files, and `most_altered` changed and deleted ones.

    `rest` follows the number of those that were left out. `cells` has what to say of a workbook.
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
            for text in (cells or {}).get(path, ()):
                yield Line(" ", f"  {text}", "dim")
        if left := len(paths) - len(shown):
            yield Line(" ", f"and {left:,} more{rest}", style)


def _table_lines(table: TablePreview) -> Iterator[Line]:
    """The header and first rows, in as many columns as fit the terminal."""
    from rich.cells import cell_len

    rows = [table.columns, *table.first_rows]
    lines, left = ["  "] * len(rows), len(table.columns)
    room = shutil.get_terminal_size((100, 24)).columns - len(INDENT)
    for column in zip(*rows, strict=False):
        cells = [safe(one_line(cell, _CELL_CHARS)) for cell in column]
        width = max(map(cell_len, cells))
        if left < len(table.columns) and cell_len(lines[0]) + width > room:
            break
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        is_figure = holds_figures(cells[1:])
        for index, (cell, pad) in enumerate(zip(cells, pads, strict=True)):
            lines[index] += (pad + cell if is_figure else cell + pad) + "  "
        left -= 1
    yield Line(" ", lines[0].rstrip(), "bold dim")
    yield from (Line(" ", line.rstrip(), "dim") for line in lines[1:])
    hidden = {"more row": table.rows - len(table.first_rows), "more column": left}
    if more := [counted(count, noun) for noun, count in hidden.items() if count > 0]:
        yield Line(" ", f"  ({' and '.join(more)})", "dim")


def holds_figures(cells: Iterable[str]) -> bool:
    return all(cell.removeprefix("-").replace(".", "", 1).isdigit() for cell in cells if cell)

"""Run a check's queries: inputs are read as they were, and no verdict rests on a doubt."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, TypeVar

from runner.checks.files import Files, selects
from runner.checks.predicates import Failed
from runner.errors import ToolError
from runner.files.globs import covers, is_glob
from runner.formats.tables import Rows, Tables, is_table
from runner.formats.tables.names import quoted
from runner.formats.tables.notes import Doubted, Note, cause, worded
from runner.formats.tables.settings import Settings, TableSettings, merged
from runner.goal.model import Goal

T = TypeVar("T")
_MOST_DOUBTS = 3
_INPUTS_READ, _ROWS_READ = 20, 50_000


def is_result(goal: Goal, path: str) -> bool:
    """Whether a check names the file as one that the run is to change."""
    names = (name for check in goal.checks for name in (check.table, check.changed) if name)
    return any(_stands_for(name, path) for name in names)


def is_input(goal: Goal, files: Files, name: str) -> bool:
    return any(_stands_for(name, path) and not is_result(goal, path) for path in files.starting)


def _stands_for(name: str, path: str) -> bool:
    return covers(name, path) or name.startswith(f"{path}#")


@contextmanager
def querying(
    goal: Goal, files: Files, names: list[str], texts: Collection[str] = ()
) -> Iterator["Queries"]:
    """`names` are the tables that the queries will name, and `texts` the values that they hold."""
    with ExitStack() as stack:
        yield Queries(goal, files, names, texts, stack)


class Queries:
    def __init__(
        self, goal: Goal, files: Files, names: list[str], texts: Collection[str], stack: ExitStack
    ) -> None:
        self._goal, self._files, self._names, self._stack = goal, files, names, stack
        self._texts = {text.strip("% ").casefold() for text in texts}
        self._settings: Settings = files.workspace.tables
        self._possible_totals: list[Note] = []
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="runner-check-")))
        inputs = {path for path in files.starting if not is_result(goal, path)}
        self._sources = _Sources(files, self._readable(), inputs, scratch)
        self._start = self._opened(self._settings, _Sources(files, [], files.starting, scratch))
        self._tables = self._opened(self._settings, self._sources)
        for name in names:
            with suppress(ToolError):  # The query will meet it again, and explain it.
                self._settle_result(name)

    def as_read(self, sql: str) -> Rows:
        """The rows, whatever is in doubt. It suits a query that takes cells as they are written."""
        return self._tables.query(sql, doubts=False)

    def beyond_doubt(self, sql: str) -> Rows:
        """Raises `Failed` unless every reading of the tables gives the same first rows."""
        return self._in_every_reading(sql, self._tables, self._settings, _MOST_DOUBTS)

    def either_way(self, judge: Callable[[], T]) -> T:
        """A result's row that only may be a total is taken for whichever passes the check."""
        try:
            return judge()
        except Failed:
            if not self._possible_totals:
                raise
            for note in self._possible_totals:
                self._say(note.table, note.choices[0].settings)
            with suppress(Failed):
                return judge()
            raise

    def _in_every_reading(self, sql: str, tables: Tables, settings: Settings, depth: int) -> Rows:
        try:
            return tables.query(sql)
        except Doubted as doubted:
            # What the run wrote is as it meant it, but a date or an amount must still be read.
            doubts = [
                note
                for note in doubted.notes
                if not self._is_written(note.table) or (note.column and note.choices[1:])
            ]
        if not doubts:
            return tables.query(sql, doubts=False)
        first = doubts[0]
        problem = f"A check cannot be made while this is in doubt: {cause(first)}."
        remedy = "Mend the file, or say how to read it under the goal's `tables` key."
        failure = Failed(problem, remedy if first.stance == "question" else f"{worded(first)}.")
        if not (depth and first.choices[1:]):
            raise failure
        ways = [choice.settings for choice in first.choices]
        alike = [note.table for note in doubts if [c.settings for c in note.choices] == ways]
        results = []
        for way in ways:
            other = _with(settings, alike, way)
            try:
                reading = self._opened(other, self._sources)
                results.append(self._in_every_reading(sql, reading, other, depth - 1))
            except ToolError:
                raise failure from None
        if any(rows.head(2) != results[0].head(2) for rows in results):
            raise failure
        return results[0]

    def _settle_result(self, name: str) -> None:
        """A result shows less of how to read it than the inputs that it was made from."""
        if is_input(self._goal, self._files, name):
            return
        for note in self._tables.table(name).notes:
            if not self._is_written(note.table):
                continue
            if note.kind == "local_time" and {"times": "utc"} in self._habits_of_inputs():
                self._say(note.table, {"times": "utc"})
            elif note.kind in ("date_order", "decimal_mark"):
                habits = list(self._habits_of_inputs())
                shown = [choice.settings for choice in note.choices if choice.settings in habits]
                if len(shown) == 1:
                    self._say(note.table, shown[0])
            elif note.kind == "maybe_total":
                labels = note.choices[1].settings.get("keep", [])
                if self._ends_in_its_sum(note.table) and not self._is_data(labels):
                    self._possible_totals.append(note)
            elif note.kind == "left_out":
                for labels in filter(self._is_data, self._labels_of_totals(note.table)):
                    self._say(note.table, {"keep": labels[-1:]})

    def _ends_in_its_sum(self, name: str) -> bool:
        rows = self._tables.rows(name)
        kinds = zip(rows.columns, rows.types, strict=True)
        figures = [quoted(column) for column, kind in kinds if kind in ("integer", "decimal")]
        tests = [f"abs(sum({cell}) - 2 * last({cell})) < 0.02" for cell in figures]
        return any(next(rows.fetch(f"SELECT {', '.join(['false', *tests])} FROM shown")))

    def _labels_of_totals(self, name: str) -> list[list[str]]:
        table = self._tables.text_rows(name)
        deque(table, maxlen=0)
        totals = table.layout.totals if table.layout else []
        return [[c.strip() for c in row.cells if re.search(r"[^\W\d_]", c)] for row in totals]

    def _is_data(self, labels: list[str]) -> bool:
        """A row that looks like a total counts if the query asks for it, or the data has it."""
        unknown = set(labels)
        for path in self._input_tables():
            with suppress(ToolError, Failed):
                for record in islice(self._start.text_rows(path), _ROWS_READ):
                    unknown.difference_update(map(str.strip, record.cells))
        words = {w for label in unknown for w in (label.casefold(), *label.casefold().split())}
        return bool(labels) and (not unknown or not words.isdisjoint(self._texts))

    def _habits_of_inputs(self) -> Iterator[dict[str, Any]]:
        for path in self._input_tables():
            with suppress(ToolError, Failed):
                source = self._start.table(path).sources[0]
                yield {"dates": source.settings.get("dates", source.habits.order)}
                yield {"decimal": source.settings.get("decimal", source.habits.mark)}
                yield {"times": source.settings.get("times")}

    def _input_tables(self) -> Iterator[str]:
        return islice(filter(is_table, self._files.starting), _INPUTS_READ)

    def _is_written(self, name: str) -> bool:
        """Whether the run made this table, and did not only keep, move or copy it."""
        if is_input(self._goal, self._files, name):
            return False
        entry = self._files.entry(name) or self._files.entry(name.rpartition("#")[0] or name)
        return not (entry and entry.kind == "file" and self._files.origins(entry))

    def _say(self, table: str, said: TableSettings) -> None:
        self._settings = _with(self._settings, [table], said)
        self._tables = self._opened(self._settings, self._sources)

    def _opened(self, settings: Settings, sources: "_Sources") -> Tables:
        tables = Tables(self._files.workspace.root, [], instead=sources, settings=settings)
        return self._stack.enter_context(tables)

    def _readable(self) -> list[str]:
        """A glob of inputs stands for the inputs, so a file added beside them changes nothing."""
        goal, files = self._goal, self._files
        closed = [name for name in self._names if is_glob(name) and is_input(goal, files, name)]
        named = [name for check in goal.checks for name in (check.file, check.each) if name]
        named += [name for name in self._names if name not in closed]
        return [
            entry.path
            for entry in files.workspace.entries(recursive=True)
            if entry.kind == "file"
            and (
                not any(selects(name, entry.path) for name in closed)
                or any(selects(name, entry.path) for name in named)
                or is_result(goal, entry.path)
            )
        ]


def _with(settings: Settings, tables: list[str], said: TableSettings) -> Settings:
    return {**settings, **{name: merged(settings.get(name, {}), said) for name in tables}}


class _Sources(Mapping[str, Path]):
    """Where a query reads each file: a result in the workspace, an input as it was at the start.

    An input is compared only when a query opens it, and copied only if it has changed.
    """

    def __init__(
        self, files: Files, present: list[str], inputs: Collection[str], scratch: Path
    ) -> None:
        self._files, self._inputs, self._scratch = files, inputs, scratch
        self._real: dict[str, Path | None] = dict.fromkeys(sorted({*present, *inputs}))

    def __iter__(self) -> Iterator[str]:
        return iter(self._real)

    def __len__(self) -> int:
        return len(self._real)

    def __getitem__(self, path: str) -> Path:
        self._real[path] = real = self._real[path] or self._find(path)
        return real

    def _find(self, path: str) -> Path:
        files, entry = self._files, self._files.entry(path)
        if path not in self._inputs:
            return files.workspace.root / files.require_file(path, named=False).path
        if entry and entry.kind == "file" and files.digest(entry) == files.starting[path]:
            return files.workspace.root / entry.path
        if not files.start or path not in files.stored:
            reason = "No copy of it was kept, so it cannot be read as it was."
            raise Failed(f"{path} must stay as it was at the start.", reason)
        copy = Path(mkdtemp(dir=self._scratch), PurePosixPath(path).name)
        copy.write_bytes(files.start[0].read(files.stored[path]))
        return copy

"""The tables of a workspace, to describe, to query or to read."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Self, TypeVar

from runner.errors import ToolError
from runner.formats.tables.catalog import Catalog, Table
from runner.formats.tables.database import MEMORY_MB, cause, connect
from runner.formats.tables.layout import SAMPLE_ROWS
from runner.formats.tables.listings import listing
from runner.formats.tables.names import DATABASES, WORKBOOKS, plain, suffix, unique
from runner.formats.tables.notes import stop_at_doubts
from runner.formats.tables.records import Record
from runner.formats.tables.results import RESULT, Rows, TableInfo, profile_columns
from runner.formats.tables.settings import Settings, settings_for
from runner.formats.tables.sources import Source
from runner.formats.tables.spelling import as_text
from runner.formats.tables.text import TextRows, read_text_rows
from runner.formats.tables.writing import stream
from runner.wording import one_line

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from pandas import DataFrame

    from runner.formats.tables.edits import Origins
    from runner.formats.tables.sql import Query

HUGE = 16 << 20
_EDITABLE = (".csv", ".tsv", ".txt", *WORKBOOKS)
_NONE: Mapping[str, str] = MappingProxyType({})
T = TypeVar("T")


class Tables:
    """`files` are the paths under `root` that may be read. `instead` has stand-ins for some."""

    def __init__(
        self,
        root: Path,
        files: Sequence[str],
        *,
        instead: Mapping[str, Path] = MappingProxyType({}),
        settings: Settings = MappingProxyType({}),
        memory_mb: int = MEMORY_MB,
        hidden: Callable[[str], list[str]] | None = None,
    ) -> None:
        """`hidden` gives further files that a query's path, folder or glob stands for."""
        self._root, self._settings, self._memory_mb = root, settings, memory_mb
        self._catalog = Catalog(root, files, instead, hidden)
        self._sources: dict[tuple[str, str], Source] = {}
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def describe(self, name: str) -> TableInfo:
        with _reading(name):
            paths = [] if self._catalog.in_folder(name) else self._catalog.known(name)[0]
            is_huge = sum(self._catalog.real(path).stat().st_size for path in paths) > HUGE
        table = self._table(name, glimpse=is_huge)

        def look(database: DuckDBPyConnection) -> TableInfo:
            limit = f" LIMIT {SAMPLE_ROWS}" if is_huge else ""
            database.execute(f"CREATE TABLE sample AS FROM ({table.sql()}){limit}")
            columns, twins = profile_columns(database, "sample")
            rows = sum(source.count(database, is_huge) for source in table.sources)
            database.close()
            notes = [*table.notes, *twins]
            sheets = [] if table.is_union else table.sources[0].sheets
            return TableInfo(name, rows, columns, notes, sheets, is_huge and rows > SAMPLE_ROWS)

        return self._fitting([table], look, settle_doubts=not is_huge)

    def short_name(self, name: str) -> str | None:
        """What a query may call a file, or the glob of a folder's like files."""
        return self._catalog.short.get(name)

    def table(self, name: str) -> Table:
        return self._table(name)

    def rows(self, name: str) -> Rows:
        """The whole table, whatever is in doubt."""
        table = self._table(name)

        def fetch(database: DuckDBPyConnection) -> Rows:
            database.execute(f"CREATE TABLE {RESULT} AS {table.sql()}")
            return Rows(database, [table], table.notes)

        return self._with_sources(self._fitting([table], fetch))

    def query(
        self,
        sql: str,
        parameters: Mapping[str, str] = _NONE,
        aliases: Mapping[str, str] = _NONE,
        *,
        doubts: bool = True,
        target: str | None = None,
        loose: bool = False,
    ) -> Rows:
        """`parameters` are bound as `$name`. `aliases` give the file to read for a table's name.

        It raises `Doubted` if the result can depend on a doubt, unless `doubts` is false.
        `target` is where the rows are to be saved, which no glob in the query takes in.
        A `loose` query gets plain headers, and may match a text that is spelled otherwise.
        """
        from runner.formats.tables.sql import Query

        query = Query(sql, self._catalog.files)
        query.require_select()
        query.is_loose = loose
        self._catalog.output = query.target = target or query.target
        return self._select(query, self._named_in(query, parameters, aliases), parameters, doubts)

    def edit(
        self, sql: str, parameters: Mapping[str, str] = _NONE, aliases: Mapping[str, str] = _NONE
    ) -> tuple[Rows, int]:
        """Changes a table's file. Gives the rows that matched, and how many changed."""
        import duckdb

        from runner.formats.tables.sql import Query
        from runner.formats.tables.sql.statements import EDITED, Statement, edited_table

        query = Query(sql, self._catalog.files)
        query.require_edit()
        named = self._named_in(query, parameters, aliases)
        table = named[edited_table(query).name]
        if suffix(name := table.sources[0].name) in DATABASES:
            raise ToolError(f"{name} is only read. Save the rows to a sheet with save_as.")
        if table.is_union or suffix(table.sources[0].name) not in _EDITABLE:
            raise ToolError(
                f"{table.name} cannot be edited in place: name one CSV file or one sheet. "
                "Or select the rows as they should be, and save them with save_as."
            )
        with _reading(table.name):
            table.settle()
        stop_at_doubts(table.notes, lambda _: False)
        statement = Statement(query, table)
        numbered = None if statement.adds_rows else (table, statement.row)
        rows = self._select(Query(statement.select), named, parameters, True, numbered)
        try:
            origins, count = statement.apply(rows)
        except duckdb.Error as error:
            raise ToolError(one_line(cause(error), 250)) from None
        rows.target = table.name
        if count or statement.alters_columns:
            self.save(rows, table.name, EDITED, origins)
        return rows, count

    def save(
        self, rows: Rows, target: str, view: str = "shown", origins: Origins | None = None
    ) -> None:
        """`target` is a file or a sheet. If it holds a table, that table is edited."""
        import duckdb

        from runner.formats.tables.saving import save

        sources = [source for table in rows.tables for source in table.sources]
        try:
            save(rows.database, view, self._root, target, self._settings, sources, origins)
        except duckdb.Error as error:
            raise ToolError(f"Cannot write {target}: {one_line(cause(error), 200)}") from None

    def _named_in(
        self, query: Query, parameters: Mapping[str, str], aliases: Mapping[str, str]
    ) -> dict[str, Table]:
        """The tables by their names in a query, which is mended to fit their columns."""
        named: dict[str, Table] = {}
        loaded: dict[str, Table] = {}

        def is_wanted(column: str) -> bool:
            return plain(column) in map(plain, query.names) or query.takes_all_columns

        for _ in range(4):  # What is mended may be parsed, and show more tables and more to mend.
            unknown = []
            for name in query.tables:
                wanted = self._catalog.aliased(name, aliases, parameters)
                if wanted not in loaded:
                    self._catalog.unhide(wanted)
                    if not self._catalog.in_folder(wanted) and self._catalog.find(wanted) is None:
                        unknown.append(wanted)
                        continue
                    loaded[wanted] = self._table(wanted, is_wanted=is_wanted)
                named[name] = loaded[wanted]
            if not query.mend({column for table in named.values() for column in table.columns}):
                break
        if unknown and query.tree:
            raise self._catalog.no_table(unknown[0])
        return named

    def _select(
        self,
        query: Query,
        named: Mapping[str, Table],
        parameters: Mapping[str, str],
        doubts: bool,
        numbered: tuple[Table, str] | None = None,
    ) -> Rows:
        from runner.formats.tables.sql.execution import Execution

        names = {table: f"table {name}" for name, table in named.items()}
        tables, views = list(names), dict(zip(names, unique(names.values()), strict=True))
        in_doubt = {plain(n.column) for table in tables for n in table.notes if n.column}
        uses_doubt = not in_doubt.isdisjoint(map(plain, query.names)) or query.takes_all_columns
        query.name_tables({name: views[table] for name, table in named.items()})
        by_view = {view: table for table, view in views.items()}
        execution = Execution(query, by_view, parameters, doubts=doubts, numbered=numbered)
        rows = self._fitting(tables, execution.rows, execution.explained, settle_doubts=uses_doubt)
        if doubts and any(r.has_offsets for t in tables for s in t.sources for r in s.readings):
            from runner.formats.tables.sql.instants import stop_at_offsets

            stop_at_offsets(query, by_view, rows.database)
        rows.target = query.target
        return self._with_sources(rows)

    def _with_sources(self, rows: Rows) -> Rows:
        read = (
            self._catalog.in_folder(s.name) or [s.name]
            for table in rows.tables
            for s in table.sources
        )
        rows.sources = list(dict.fromkeys(path for paths in read for path in paths))
        return rows

    def frame(self, name: str) -> DataFrame:
        """Its `attrs["notes"]` say what was done or is in doubt."""
        table = self._table(name)

        def fetch(database: DuckDBPyConnection) -> DataFrame:
            frame = database.execute(table.sql()).df()
            database.close()
            for column in frame.columns:
                values = frame[column]
                if values.dtype == object and values.isna().all():
                    frame[column] = values.astype("str")
            frame.attrs["notes"] = table.notes
            return frame

        return self._fitting([table], fetch)

    def text_rows(
        self, name: str, names: Collection[str] = (), *, displayed: bool = False
    ) -> TextRows:
        """`names` are the columns that are hoped for. They tell the header from a title."""
        paths, sheet, is_union = self._catalog.known(name)
        if is_union or suffix(paths[0]) == ".parquet":
            table = self._table(name)
            table.settle()
            database = self._connect([table])
            rows = enumerate(stream(database, table.sql(as_text=True)), 1)
            records = (Record(line, list(map(as_text, row))) for line, row in rows)
            return TextRows(table.columns, records, table.notes)
        with _reading(name):
            said, real = settings_for(self._settings, paths[0], sheet), self._catalog.real(paths[0])
            found = read_text_rows(
                real, paths[0], sheet, names=names, settings=said, displayed=displayed
            )

        def checked(records: Iterator[Record]) -> Iterator[Record]:
            for record in records:
                if found.strays and found.encoding:
                    raise ToolError(
                        f"{name}:{found.strays[0]}: this line is not {found.encoding.name} "
                        "like the rest. Save all as UTF-8."
                    )
                yield record

        found.rows = checked(found.rows)
        return found

    def _fitting(
        self,
        tables: list[Table],
        work: Callable[[DuckDBPyConnection], T],
        explain: Callable[..., ToolError] = lambda error: ToolError(cause(error)),
        settle_doubts: bool = True,
    ) -> T:
        """Does the work on the sampled types, and again on settled ones if they do not hold."""
        import duckdb

        misfits = (duckdb.DataError, duckdb.InvalidInputException, duckdb.BinderException)
        try:
            for table in tables:
                readings = (r for source in table.sources for r in source.readings)
                if settle_doubts and any(reading.undecided for reading in readings):
                    table.settle()
            try:
                return work(database := self._connect(tables))
            except misfits as error:
                sources = [s for table in tables for s in table.sources if not s.is_settled]
                is_blank = any(reading.empty for s in sources for reading in s.readings)
                if not sources or (isinstance(error, duckdb.BinderException) and not is_blank):
                    raise
                database.close()
            for table in tables:
                with _reading(table.name):
                    table.settle()
            return work(self._connect(tables))
        except duckdb.Error as error:
            raise explain(error) from None

    def _connect(self, tables: list[Table]) -> DuckDBPyConnection:
        files = [source.path for table in tables for source in table.sources if source.in_place]
        return self._open.enter_context(connect(self._scratch, files, self._memory_mb))

    @cached_property
    def _scratch(self) -> Path:
        folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="tables-"))
        return Path(folder).resolve()

    def _table(
        self, name: str, glimpse: bool = False, is_wanted: Callable[[str], bool] = bool
    ) -> Table:
        if inside := self._catalog.in_folder(name):
            with _reading(name):
                rows = listing({path: self._catalog.real(path) for path in inside}, is_wanted)
                whole = Source(self._root, name, "", self._scratch, self._memory_mb, rows=rows)
            return Table(name, [whole], False)
        paths, sheet, is_union = self._catalog.known(name)
        sources = []
        for path in paths:
            with _reading(path):
                if is_union and len(paths) > 1 and not self._catalog.real(path).stat().st_size:
                    continue
                source = self._sources.get((path, sheet))
                if source is None or source.is_partial:
                    real = self._catalog.real(path)
                    said = settings_for(self._settings, path, sheet)
                    source = Source(
                        real, path, sheet, self._scratch, self._memory_mb, glimpse, settings=said
                    )
            self._sources[path, sheet] = source
            sources.append(source)
        if not sources:
            raise ToolError(f"Every file in {name} is empty.")
        return Table(name if is_union else sources[0].label.removesuffix("#"), sources, is_union)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{name}: cannot read the rows: {error.strerror}.") from None

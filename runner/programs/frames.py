"""The workspace's tables as DataFrames, for a script."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
from pandas.api.types import is_datetime64_dtype

from runner.errors import ToolError, did_you_mean
from runner.formats.tables import Tables
from runner.formats.tables.database import cause, connect, share_of
from runner.formats.tables.names import quoted, unique
from runner.formats.tables.notes import Doubted, Note
from runner.formats.tables.saving import file_and_sheet, save
from runner.formats.tables.settings import Settings, TableSettings, merged
from runner.formats.tables.sources import Source
from runner.formats.tables.spelling import as_text
from runner.formats.tables.type_inference import kind_of
from runner.formats.tables.writing import stamps_in, with_offsets
from runner.programs.sealed import Seal, sealed, unsealed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Frames:
    """Reads and writes the workspace's tables. `stop` ends the script at a doubt."""

    def __init__(
        self, root: Path, settings: Settings, memory_mb: int, stop: Callable[[list[Note]], NoReturn]
    ) -> None:
        self.root, self.stop = root, stop
        self._settings, self._memory_mb = settings, share_of(memory_mb)
        self.notes: list[Note] = []
        self.sources: list[Source] = []
        self._stamps: list[pd.DataFrame] = []

    def name_of(self, path: Any) -> str | None:
        """The name of a file in the workspace."""
        if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
            return None
        is_inside = Path(path).resolve().is_relative_to(self.root)
        return os.path.relpath(path, self.root) if is_inside else None

    @contextmanager
    def opened(self, files: list[str], said: TableSettings) -> Iterator[Tables]:
        """What the script has `said` of a table goes before the goal's settings."""
        settings = dict(self._settings)
        if said:
            settings["**"] = merged(settings.pop("**", {}), _checked(said))
        with Tables(self.root, files, settings=settings, memory_mb=self._memory_mb) as tables:
            yield tables

    def read(self, name: str, files: list[str], said: TableSettings) -> pd.DataFrame:
        with self.opened(files, said) as tables:
            frame = tables.frame(name)
            sources = tables.table(name).sources
            if stamps := stamps_in(sources):
                with self._database(sources) as database:
                    self._stamps += [database.execute(one).df() for one in stamps]
        notes: list[Note] = frame.attrs.pop("notes")
        self.sources += sources
        self.notes += [note for note in notes if note.stance == "fact"]
        doubts = [note for note in notes if note.stance != "fact"]
        stated = said.get("columns", {})
        if unknown := stated.keys() - set(frame.columns):
            hint = did_you_mean(min(unknown), list(frame.columns))
            raise ToolError(f"{name} has no column {quoted(min(unknown))}.{hint}")
        for note in doubts:
            if note.kind == "unfit" and note.column in stated:
                raise ToolError(f"{name}: {note.values[0]!r} does not fit {note.values[1]}.")
        doubts = [n for n in doubts if n.stance == "question" or n.column not in stated]
        if about_rows := [note for note in doubts if note.column is None]:
            self.stop(about_rows)
        for column in frame.columns:
            if about := [note for note in doubts if note.column == column]:
                kinds = {kind_of(as_text(value)) for value in frame[column].dropna()[:200]}
                frame[column] = sealed(frame[column], Seal(about, self.stop), "number" in kinds)
        return frame

    def write(self, frame: pd.DataFrame, target: str) -> None:
        """An index that has a name, as after `groupby`, is written as a column."""
        import duckdb

        name = file_and_sheet(target)[0]
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        labels = (" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns)
        frame = self.carried(frame.set_axis(unique(labels), axis="columns"), name)
        if frame.columns.empty:
            raise ToolError(f"There is nothing to write to {target}: it has no columns.")
        for column, values in frame.items():
            if isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.CategoricalDtype):
                frame[column] = values.astype(object).map(str, na_action="ignore")
            elif (
                values.dtype.kind == "M"
                and (values.dropna() == values.dropna().dt.normalize()).all()
            ):
                frame[column] = values.dt.date.astype(object).where(values.notna(), None)
        try:
            with self._database() as database:
                database.register("frame", frame)
                database.execute("CREATE TABLE result AS FROM frame")
                settings, rows = self._settings, partial(_rows, frame)
                save(database, "result", self.root, target, settings, self.sources, rows=rows)
        except Doubted as error:
            self.stop(error.notes)
        except duckdb.Error as error:
            raise ToolError(f"Cannot write {target}: {cause(error)}") from None

    def carried(self, frame: pd.DataFrame, name: str = "") -> pd.DataFrame:
        """What was only copied gets back what it had in its file. `name` is where it goes."""
        frame = frame.copy(deep=False)
        for at in range(frame.shape[1]):
            values, notes = unsealed(frame.iloc[:, at])
            # A gap that is in doubt would pass for a plain blank in another file.
            if gaps := [
                n for n in notes if not n.is_as_written and file_and_sheet(n.table)[0] != name
            ]:
                self.stop(gaps)
            if notes:
                frame.isetitem(at, values.to_numpy())
        times = [at for at, kind in enumerate(frame.dtypes) if is_datetime64_dtype(kind)]
        if self._stamps and times:
            named = frame.set_axis(unique(map(str, frame.columns)), axis="columns")
            with self._database() as database:
                for number, table in enumerate([named, *self._stamps]):
                    database.register("given", table)
                    database.execute(f"CREATE TABLE t{number} AS FROM given")
                stamps = [f"FROM t{at + 1}" for at in range(len(self._stamps))]
                spelled = database.table(with_offsets(database, "t0", stamps)).df()
            for at in times:
                frame.isetitem(at, spelled.iloc[:, at].array)
        return frame

    @contextmanager
    def _database(self, sources: Sequence[Source] = ()) -> Iterator[DuckDBPyConnection]:
        scratch = Path(tempfile.gettempdir()).resolve()  # The readers' copies are under it.
        with connect(scratch, [source.path for source in sources], self._memory_mb) as database:
            yield database


def _checked(said: TableSettings) -> TableSettings:
    from pydantic import TypeAdapter, ValidationError

    known = list(TableSettings.__annotations__)
    if unknown := said.keys() - set(known):
        raise ToolError(f"read_table takes no {min(unknown)}. It takes {', '.join(known)}.")
    try:
        return TypeAdapter(TableSettings).validate_python(said)
    except ValidationError as error:
        first = error.errors()[0]
        raise ToolError(f"read_table: {first['loc'][0]}: {first['msg']}.") from None


def _rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """In Python's own types."""

    def plain(value: Any) -> Any:
        if value is pd.NaT or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
            return None
        if isinstance(value, pd.Timestamp):
            return value.to_pydatetime(warn=False)
        if isinstance(value, pd.Timedelta):
            return value.to_pytimedelta()
        return value.tolist() if hasattr(value, "tolist") else value

    for row in frame.itertuples(index=False, name=None):
        yield tuple(map(plain, row))

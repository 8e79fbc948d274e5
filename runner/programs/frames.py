"""The workspace's tables as DataFrames, through the helpers of a script or through pandas."""

from __future__ import annotations

import codecs
import inspect
import io
import math
import os
import re
import sys
import tempfile
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_datetime64_dtype, is_list_like

from runner.charset import decode
from runner.errors import ToolError, did_you_mean
from runner.formats.tables import Tables
from runner.formats.tables.database import cause, connect, share_of
from runner.formats.tables.names import WORKBOOKS, quoted, suffix, unique
from runner.formats.tables.notes import Doubted, Note
from runner.formats.tables.saving import file_and_sheet, save
from runner.formats.tables.settings import Settings, TableSettings, merged
from runner.formats.tables.sources import Source
from runner.formats.tables.spelling import DELIMITERS, as_text
from runner.formats.tables.text import TextRows, read_text_rows
from runner.formats.tables.type_inference import kind_of
from runner.formats.tables.writing import stamps_in, with_offsets
from runner.programs.sealed import Seal, sealed, unsealed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Options = dict[str, Any]
_TEXT = (str, object, "str", "string", "object")
_NO_EFFECT = ("engine", "low_memory")
_CODE = re.compile(r"0[0-9]+|\+[0-9]{8,}|[0-9]{16,}")
_MISSING = ["", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "None", "<NA>"]
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})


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
        """An index with a name or labels, as after `groupby` or `describe`, becomes a column."""
        import duckdb

        name = file_and_sheet(target)[0]
        is_named = any(one is not None and one not in frame.columns for one in frame.index.names)
        has_labels = frame.index.names == [None] and infer_dtype(frame.index) == "string"
        if is_named or (has_labels and len(frame)):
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


def make_pandas_safe(
    frames: Frames, read_table: Callable[..., Any], write_table: Callable[..., None]
) -> None:
    """Wraps the functions that would give a wrong result or wreck a file in silence."""
    safe = _SafePandas(frames, read_table, write_table)
    wrappers: list[tuple[list[Any], list[str], Callable[..., Any]]] = [
        ([pd], ["read_csv", "read_excel"], safe.read),
        ([pd], ["to_datetime", "to_numeric", "to_timedelta"], safe.convert),
        ([pd.DataFrame], ["to_csv", "to_excel"], safe.write),
        ([pd.Series], ["to_csv", "to_excel"], safe.write_column),
        ([pd.DataFrame, pd.Series], ["sort_values", "sort_index"], _sort),
    ]
    for owners, names, wrapper in wrappers:
        for owner, name in ((owner, name) for owner in owners for name in names):
            setattr(owner, name, _wrapped(getattr(owner, name), wrapper))


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """The script's calls go to the `wrapper`, with all arguments but the first by name."""

    @wraps(original)
    def call(*args: Any, **options: Any) -> Any:
        is_method = "." in original.__qualname__
        if is_method and sys._getframe(1).f_globals.get("__name__", "").startswith("pandas."):
            return original(*args, **options)
        first, *names = inspect.signature(original).parameters
        subject = args[0] if args else options.pop(first)
        return wrapper(original, subject, dict(zip(names, args[1:], strict=False)) | options)

    return call


class _SafePandas:
    def __init__(
        self, frames: Frames, read_table: Callable[..., Any], write_table: Callable[..., None]
    ) -> None:
        self._frames, self._read_table, self._write_table = frames, read_table, write_table

    def read(self, original: Callable[..., Any], source: Any, options: Options) -> Any:
        """Through our reader if that can do all that the arguments say, and else with care."""
        name = self._frames.name_of(source)
        rest = {key: value for key, value in options.items() if key not in _NO_EFFECT}
        if not name or rest.get("sheet_name", "") is None or is_list_like(rest.get("sheet_name")):
            if "sheet_name" not in rest or not name or len(rest) > 1:
                return _read_with_care(original, source, options)
            sheets = rest["sheet_name"] or pd.ExcelFile(source).sheet_names
            return {one: self._read_sheet(original, source, one) for one in sheets}
        sheet = rest.pop("sheet_name", "")
        if isinstance(sheet, int):
            sheet = pd.ExcelFile(source, engine="calamine").sheet_names[sheet]
        said = _as_settings(rest)
        usecols, dtype = rest.pop("usecols", None), rest.pop("dtype", {})
        index, dates = rest.pop("index_col", None), rest.pop("parse_dates", [])
        by_name = usecols is None or (
            is_list_like(usecols) and all(type(c) is str for c in usecols)
        )
        if rest or not by_name or is_list_like(index) or not isinstance(dates, list):
            self._refuse_totals(name, sheet, options)
            return _read_with_care(original, source, options)
        table = f"{name}#{sheet}" if sheet else name
        if not isinstance(dtype, dict):
            with self._frames.opened([name], said) as tables:
                dtype = dict.fromkeys(tables.table(table).columns, dtype)
        if texts := {column: "text" for column, kind in dtype.items() if kind in _TEXT}:
            said["columns"] = texts
        frame = self._read_table(table, **said)
        if usecols is not None:
            frame = frame[list(usecols)][[c for c in frame.columns if c in usecols]]
        frame = frame.astype(
            {c: kind for c, kind in dtype.items() if c not in texts and c in frame}
        )
        for column in (frame.columns[one] if isinstance(one, int) else one for one in dates):
            if not is_datetime64_any_dtype(frame[column]):
                frame[column] = pd.to_datetime(frame[column])
        if index is None or index is False:
            return frame
        return frame.set_index(frame.columns[index] if isinstance(index, int) else index)

    def _read_sheet(self, original: Callable[..., Any], source: Any, sheet: Any) -> Any:
        if original(source, sheet_name=sheet, header=None, nrows=100).empty:
            return pd.DataFrame()
        return self.read(original, source, {"sheet_name": sheet})

    def _refuse_totals(self, name: str, sheet: str, options: Options) -> None:
        """Pandas would count a total as one more row."""
        if options.keys() & {"nrows", "skipfooter", "comment"} or callable(options.get("skiprows")):
            return
        if options.get("header", 0) is None and "names" not in options:
            return
        found = self._as_it_is(name, sheet)
        if found and found.layout and found.layout.totals:
            raise ToolError(
                f"With these arguments, the total on line {found.layout.totals[0].line} of {name} "
                "would count as a row. Use read_table(path), or give nrows or skipfooter."
            )

    def _as_it_is(self, name: str, sheet: str = "") -> TextRows | None:
        with suppress(ToolError):
            found = read_text_rows(self._frames.root / name, name, sheet)
            deque(found, maxlen=0)
            return found
        return None

    def convert(self, original: Callable[..., Any], values: Any, options: Options) -> Any:
        """To give the form of a date is to say what is meant."""
        if isinstance(values, pd.Series | list):
            plain, notes = unsealed(pd.Series(values))
            is_told = "dayfirst" in options or "%d" in options.get("format", "")
            if notes and not (
                is_told and all(note.kind in ("date_order", "not_date") for note in notes)
            ):
                self._frames.stop(notes)
            values = plain if notes else values
        return original(values, **options)

    def write_column(self, original: Callable[..., Any], column: Any, options: Options) -> Any:
        return self.write(original, column.to_frame(), options)

    def write(self, original: Callable[..., Any], frame: Any, options: Options) -> Any:
        """Onto a table that is there, this is an edit, unless the arguments ask for a new form."""
        path = options.get("path_or_buf", options.get("excel_writer"))
        name = "" if isinstance(path, pd.ExcelWriter) else self._frames.name_of(path) or ""
        if suffix(name) in (*DELIMITERS, *WORKBOOKS) and options.get("mode", "w") == "w":
            sheet = options.get("sheet_name")
            found = self._as_it_is(name) if suffix(name) in DELIMITERS else None
            form = {key for key, value in options.items() if not _keeps_form(key, value, found)}
            if form <= {"encoding"}:
                frame = frame[list(options.get("columns", frame.columns))]
                if not options.get("index", True):
                    frame = frame.reset_index(drop=True)
                elif options.get("index"):
                    frame = frame.reset_index()
                self._write_table(frame, f"{name}#{sheet}" if sheet else name)
                if form and found and found.encoding:
                    _recode(self._frames.root / name, options["encoding"])
                return None
            if suffix(name) in WORKBOOKS or (found and found.layout and found.layout.outside):
                raise ToolError(
                    f"With {min(form)}=, all else that {name} holds would be lost. "
                    "Use write_table(rows, path), or write to another file."
                )
        frame = self._frames.carried(frame)
        for at, kind in enumerate(frame.dtypes):
            if kind.kind == "m" and original.__name__ == "to_csv":
                frame.isetitem(at, frame.iloc[:, at].map(as_text, na_action="ignore"))
        return original(frame, **options)


def _as_settings(options: Options) -> Any:
    """Takes out of `options` those that a table's settings can say."""
    said: dict[str, Any] = {}
    for key in ("sep", "delimiter"):
        if key in options and len(options[key] or "") < 2 and (delimiter := options.pop(key)):
            said["delimiter"] = delimiter
    if encoding := options.pop("encoding", None):
        said["encoding"] = codecs.lookup(encoding).name.removesuffix("-sig")
    if options.get("header") in (0, "infer"):
        del options["header"]
    if isinstance(options.get("skiprows"), int) and "header" not in options:
        said["header"] = options.pop("skiprows") + 1
    if "decimal" in options and options.get("thousands", "") != options["decimal"]:
        said["decimal"] = options.pop("decimal")
        options.pop("thousands", None)
    if "dayfirst" in options:
        said["dates"] = "dmy" if options.pop("dayfirst") else "mdy"
    return said


def _read_with_care(original: Callable[..., Any], source: Any, options: Options) -> Any:
    """As pandas reads it, but a code keeps its zeros, and NA is missing only among numbers."""
    content = source.read() if hasattr(source, "read") else None

    def read(options: Options) -> Any:
        if content is None:
            return original(source, **options)
        return original(
            (io.StringIO if isinstance(content, str) else io.BytesIO)(content), **options
        )

    typing = ("dtype", "converters", "parse_dates", "index_col", "chunksize", "iterator")
    plain = {key: value for key, value in options.items() if key not in typing}
    if options.keys() & {"chunksize", "iterator"}:
        plain.setdefault("nrows", 200_000)
    raw = read(plain | {"dtype": str, "na_filter": False})
    codes, missing = {}, {}
    for frame in raw.values() if isinstance(raw, dict) else [raw]:
        for column, cells in frame.items():
            values = cells[~cells.isin(_MISSING)].dropna().drop_duplicates().str.strip()
            if values.str.fullmatch(_CODE).any():
                codes[column] = str
            is_numbers = len(values) and values.str.fullmatch(r"[-+]?[0-9][-+0-9.,/: eE]*").all()
            missing[column] = _MISSING if is_numbers else [""]
    options = dict(options)
    if isinstance(dtype := options.get("dtype") or {}, dict):
        dates = options.get("parse_dates")
        told = [*options.get("converters", ()), *(dates if isinstance(dates, list) else ())]
        options["dtype"] = {c: kind for c, kind in codes.items() if c not in told} | dtype
    if not options.keys() & {"keep_default_na", "na_filter"}:
        given = options.get("na_values") or []
        for column, marks in missing.items():
            more = given.get(column, []) if isinstance(given, dict) else given
            missing[column] = [*marks, *(more if is_list_like(more) else [more])]
        options |= {"keep_default_na": False, "na_values": missing}
    return read(options)


def _keeps_form(key: str, value: Any, found: TextRows | None) -> bool:
    """Whether an argument of `to_csv` or `to_excel` asks for nothing but what the file has."""
    if key == "sep" and found and found.layout:
        return bool(value == found.layout.delimiter)
    if key == "encoding" and found and found.encoding:
        wanted = codecs.lookup(value or "utf-8").name
        has_bom = bool(found.encoding.bom) or wanted != "utf-8-sig"
        return has_bom and found.encoding.name.startswith(wanted.removesuffix("-sig"))
    usual = {
        "header": True,
        "na_rep": "",
        "decimal": "," if found and found.layout and found.layout.delimiter != "," else None,
    }
    neutral = ("path_or_buf", "excel_writer", "sheet_name", "index", "columns", "mode", "engine")
    return key in neutral or (key in usual and value == usual[key])


def _recode(path: Path, encoding: str) -> None:
    path.write_bytes(decode(path.read_bytes()).text.encode(encoding))


def _sort(original: Callable[..., Any], table: Any, options: Options) -> Any:
    """Text is sorted as a person would: de Vries and Émile come between Bob and Zoe."""

    def alphabetical(values: Any) -> Any:
        if isinstance(values.dtype, pd.CategoricalDtype) or infer_dtype(values) != "string":
            return values
        return values.map(_letters, na_action="ignore")

    return original(table, **{"key": alphabetical} | options)


def _letters(text: str) -> str:
    """Accents and capitals only break a tie."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_UNACCENTED)
    return f"{''.join(c for c in letters if not unicodedata.combining(c))}\x01{text}"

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
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_datetime64_dtype, is_list_like

from runner.charset import decode
from runner.errors import ToolError, did_you_mean
from runner.formats.tables import Tables
from runner.formats.tables.catalog import Table
from runner.formats.tables.database import cause, connect, share_of
from runner.formats.tables.names import WORKBOOKS, quoted, suffix, unique
from runner.formats.tables.notes import Doubted, Note
from runner.formats.tables.offsets import stamped
from runner.formats.tables.results import flat_fields
from runner.formats.tables.saving import file_and_sheet, save
from runner.formats.tables.settings import Settings, TableSettings, merged
from runner.formats.tables.sources import Source
from runner.formats.tables.spelling import DELIMITERS, as_text
from runner.formats.tables.text import TextRows, read_text_rows
from runner.formats.tables.type_inference import kind_of
from runner.formats.tables.writing import stamps_in, with_offsets
from runner.programs.instants import Instants
from runner.programs.sealed import Seal, sealed, unsealed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Options = dict[str, Any]
_TEXT = (str, object, "str", "string", "object")
_NO_EFFECT = ("engine", "low_memory")
_SHARED = ("encoding", "delimiter", "decimal")
_USUAL = {"header": True, "na_rep": "", "mode": "w", "orient": "records"}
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
        self._instants = Instants(stop)
        self.code = ""
        """The script. A nested value gets a flat column only if it reads one by that name."""
        self._flat: dict[str, list[str]] = {}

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
            self._add_flat(frame, tables.table(name))
            if stamps := stamps_in(sources):
                with self._database(sources) as database:
                    self._stamps += [database.execute(one).df() for one in stamps]
                    places = [(s, at) for s in sources for at in range(len(s.columns))]
                    if rows := stamped(places):
                        self._instants.watch(database.execute(rows).df())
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

    def _add_flat(self, frame: pd.DataFrame, table: Table) -> None:
        if not any(kind.startswith("STRUCT") for kind in table.types.values()):
            return
        with self._database() as database:
            fields = flat_fields(database, table.types)
        for name, (path, _) in fields.items():
            word = re.escape(name)
            is_set = re.search(rf"""{word}(["']\])?\s*=(?!=)""", self.code)
            if re.search(rf"""["'.]{word}\b""", self.code) and not is_set:
                frame[name] = frame[path[0]]
                for key in path[1:]:
                    frame[name] = frame[name].map(itemgetter(key), na_action="ignore")
                self._flat.setdefault(table.sources[0].name, []).append(name)

    def write(self, frame: pd.DataFrame, target: str) -> None:
        import duckdb

        name = file_and_sheet(target)[0]
        frame = _with_labels(frame).drop(columns=self._flat.get(name, []), errors="ignore")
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


def _with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name or labels, as after `groupby` or `describe`, becomes a column."""
    is_named = any(one is not None and one not in frame.columns for one in frame.index.names)
    has_labels = frame.index.names == [None] and infer_dtype(frame.index) == "string"
    return frame.reset_index() if is_named or (has_labels and len(frame)) else frame


def _as_found(found: TextRows, options: Options) -> Options:
    """Pandas is told what `read_table` would have found out by itself."""
    known: Options = {"encoding": found.encoding.name} if found.encoding else {}
    if found.layout and not options.keys() & {"sep", "delimiter"}:
        known["sep"] = found.layout.delimiter
    return known | options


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


class SafePandas:
    """Pandas' readers and writers, and the helpers that take their arguments."""

    def __init__(
        self, frames: Frames, read_table: Callable[..., Any], write_table: Callable[..., None]
    ) -> None:
        self.frames, self._read_table, self._write_table = frames, read_table, write_table
        self._read_csv, self._read_excel = pd.read_csv, pd.read_excel

    def install(self) -> None:
        """Wraps the functions that would give a wrong result or wreck a file in silence."""
        pd.set_option("io.excel.xlsx.writer", "openpyxl")  # XlsxWriter cannot add to a workbook.
        wrappers: list[tuple[list[Any], list[str], Callable[..., Any]]] = [
            ([pd], ["read_csv", "read_excel"], self.read),
            ([pd], ["to_datetime", "to_numeric", "to_timedelta"], self.convert),
            ([pd.DataFrame], ["to_csv", "to_excel"], self.write),
            ([pd.Series], ["to_csv", "to_excel"], self.write_column),
            ([pd.DataFrame, pd.Series], ["sort_values", "sort_index"], _sort),
        ]
        for owners, names, wrapper in wrappers:
            for owner, name in ((owner, name) for owner in owners for name in names):
                setattr(owner, name, _wrapped(getattr(owner, name), wrapper))

    def read_table(self, path: Any, options: Options) -> Any:
        options = {k: v for k, v in options.items() if (k, v is False) != ("index", True)}
        if isinstance(options.get("columns"), list):
            options["usecols"] = options.pop("columns")
        if "sheet" in options:
            options["sheet_name"] = options.pop("sheet")
        own = TableSettings.__annotations__
        if options.keys() <= own.keys() and options.get("header", 0) is not None:
            return self._read_table(path, **options)
        # Beside an argument of pandas, `header` counts as it does there.
        is_theirs = not isinstance(options.get("header"), str)
        ours = [key for key in options if key in own and not (key == "header" and is_theirs)]
        said = {key: options.pop(key) for key in ours if key not in _SHARED}
        original = self._read_excel if suffix(os.fspath(path)) in WORKBOOKS else self._read_csv
        known = [*inspect.signature(original).parameters, "sheet_name", *own]
        if unknown := options.keys() - known:
            raise ToolError(
                f"read_table takes no {min(unknown)}.{did_you_mean(min(unknown), known)}"
            )
        return self.read(original, path, options, said)

    def read(
        self,
        original: Callable[..., Any],
        source: Any,
        options: Options,
        own: Options | None = None,
    ) -> Any:
        """Through our reader if that can do all that the arguments say, and else with care.

        `own` are the settings in a call of `read_table`, which takes any name of a table.
        """
        file = self.frames.name_of(source)
        name = file if file or own is None else os.fspath(source)
        rest = {key: value for key, value in options.items() if key not in _NO_EFFECT}
        if not name or rest.get("sheet_name", "") is None or is_list_like(rest.get("sheet_name")):
            if own:
                raise ToolError(f"read_table: with {min(own)}=, name one sheet at a time.")
            if "sheet_name" not in rest or not name or len(rest) > 1:
                return _read_with_care(original, source, options)
            sheets = rest["sheet_name"] or pd.ExcelFile(source).sheet_names
            return {one: self._read_sheet(original, source, one) for one in sheets}
        sheet = rest.pop("sheet_name", "")
        if isinstance(sheet, int):
            sheet = pd.ExcelFile(source, engine="calamine").sheet_names[sheet]
        said = _as_settings(rest) | (own or {})
        usecols, dtype = rest.pop("usecols", None), rest.pop("dtype", None) or {}
        index, dates = rest.pop("index_col", None), rest.pop("parse_dates", None) or []
        dates = [] if dates is True and index is None else dates
        by_name = usecols is None or (
            is_list_like(usecols) and all(type(c) is str for c in usecols)
        )
        if rest or not by_name or is_list_like(index) or not isinstance(dates, list):
            is_plain = file and suffix(file) in (*DELIMITERS, *WORKBOOKS, ".txt")
            if own or not (own is None or is_plain):
                raise ToolError(
                    f"read_table cannot obey {min(rest or options)}= here. "
                    "Leave it out, and change the DataFrame afterwards."
                )
            self._refuse_totals(name, sheet, options)
            if (
                own is not None
                and (found := self._as_it_is(name))
                and suffix(name) not in WORKBOOKS
            ):
                options = _as_found(found, options)
            return _read_with_care(original, source, options)
        table = f"{name}#{sheet}" if sheet else name
        if not isinstance(dtype, dict):
            dtype = dict.fromkeys(self._columns(table, file, said), dtype)
        if texts := {column: "text" for column, kind in dtype.items() if kind in _TEXT}:
            said["columns"] = said.get("columns", {}) | texts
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

    def _columns(self, table: str, file: str | None, said: TableSettings) -> list[str]:
        if not file:
            return list(self._read_table(table, **said).columns)
        with self.frames.opened([file], said) as tables:
            return tables.table(table).columns

    def write_table(self, frame: pd.DataFrame, target: str, options: Options) -> None:
        options = {"sep" if key == "delimiter" else key: value for key, value in options.items()}
        index, labelled = options.pop("index", None), _with_labels(frame)
        if index is False and labelled is not frame:
            raise ToolError(
                f"index=False would drop {labelled.columns[0]}, which labels the rows. "
                "Leave it out, or use reset_index()."
            )
        frame = frame.reset_index() if index else labelled
        if (columns := options.pop("columns", None)) is not None:
            frame = frame[list(columns)] if len(frame.columns) else frame.reindex(columns=columns)
        if is_list_like(options.get("header")):
            frame = frame.set_axis(options.pop("header"), axis="columns")
        ending = suffix(file_and_sheet(target)[0])
        usual = _USUAL | {"encoding": "utf-8"}
        if ending in (*DELIMITERS, ".txt"):
            found = self._as_it_is(name) if (name := self.frames.name_of(target)) else None
            usual = _USUAL | {"sep": DELIMITERS.get(ending, ",")}
            if found:
                usual |= {"sep": _as_found(found, {}).get("sep")}
                if options.get("mode") == "a":
                    options = _as_found(found, {"header": False} | options)
        form = {k: v for k, v in options.items() if k not in _NO_EFFECT and usual.get(k, ...) != v}
        sheet = form.pop("sheet_name", None) if ending in WORKBOOKS else None
        if not form:
            self._write_table(frame, f"{target}#{sheet}" if sheet else target)
        elif suffix(target) in (*DELIMITERS, ".txt"):
            form.setdefault("sep", usual["sep"])
            frame.to_csv(target, index=False, **form)
        elif suffix(target) in WORKBOOKS:
            frame.to_excel(target, index=False, **options)
        else:
            raise ToolError(f"write_table cannot obey {min(form)}= for {target}. Leave it out.")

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
            found = read_text_rows(self.frames.root / name, name, sheet)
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
                self.frames.stop(notes)
            values = plain if notes else values
        return original(values, **options)

    def write_column(self, original: Callable[..., Any], column: Any, options: Options) -> Any:
        return self.write(original, column.to_frame(), options)

    def write(self, original: Callable[..., Any], frame: Any, options: Options) -> Any:
        """Onto a table that is there, this is an edit, unless the arguments ask for a new form."""
        path = options.get("path_or_buf", options.get("excel_writer"))
        name = "" if isinstance(path, pd.ExcelWriter) else self.frames.name_of(path) or ""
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
                    _recode(self.frames.root / name, options["encoding"])
                return None
            if suffix(name) in WORKBOOKS or (found and found.layout and found.layout.outside):
                raise ToolError(
                    f"With {min(form)}=, all else that {name} holds would be lost. "
                    "Use write_table(rows, path), or write to another file."
                )
        frame = self.frames.carried(frame)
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

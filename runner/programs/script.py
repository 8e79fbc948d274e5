"""Run a model's Python script, with its helpers at hand and a short account of any failure."""

import ast
import codecs
import datetime
import gc
import importlib
import io
import linecache
import os
import re
import shutil
import sys
import traceback
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, cast

from runner.errors import ToolError
from runner.files.globs import is_glob, matches
from runner.programs import SCRIPT
from runner.programs.file_watch import SHEETS, FileWatch
from runner.programs.lettering import guard_charts, widen_pdf_fonts
from runner.programs.libraries import way_to_get
from runner.sandbox.fonts import may_draw

if TYPE_CHECKING:
    from runner.formats.tables.notes import Note
    from runner.programs.frames import Frames, SafePandas

# Names that a script may use without importing them, as a module and an attribute of it.
_AT_HAND = {
    **{name: (name, "") for name in ("csv", "glob", "json", "math", "os", "re", "shutil", "sys")},
    **{name: ("datetime", name) for name in ("date", "datetime", "timedelta")},
    **{name: ("collections", name) for name in ("Counter", "defaultdict")},
    "Decimal": ("decimal", "Decimal"),
    "Path": ("pathlib", "Path"),
    "np": ("numpy", ""),
    "pd": ("pandas", ""),
    "plt": ("matplotlib.pyplot", ""),
}
_INDEXERS, _CHANGERS = ("loc", "iloc", "at", "iat"), ("update", "insert")
_ANSWER_TYPES = (str, int, float, bool, datetime.date)


class Runner(Protocol):
    """The process outside the sandbox."""

    memory_mb: int

    def ask(self, message: Any) -> Any: ...

    def send(self, kind: str, value: Any) -> None: ...


def main(request: dict[str, Any], channel: Runner) -> dict[str, Any]:
    """Exits with status 1 if the script fails, so that its changes are dropped."""
    code, root = request["code"], Path.cwd()
    linecache.cache[SCRIPT] = (len(code), None, code.splitlines(keepends=True), SCRIPT)
    files = FileWatch(root, request["tables"])
    helpers = Helpers(root, channel, request["tables"], files)
    scope = {"__name__": "__main__", "params": request["parameters"], **helpers.by_name()}
    sys.argv = ["script.py"]
    try:
        tree = _ChainGuard().visit(ast.parse(code, SCRIPT))
        gc.disable()  # Searching the libraries for garbage takes as long as importing them.
        implied = _implied_imports(tree)
        if "pd" in implied or re.search("pandas|read_table|write_table", code):
            _ = helpers.frames
        _prepare_writers(code)
        if "sqlite" in code:
            files.guard_databases()
        gc.freeze()
        gc.enable()
        scope = scope | implied | {_held.__name__: _held}  # A new one, which is not frozen.
        sys.addaudithook(files.notice)
        try:
            _execute(ast.fix_missing_locations(tree), scope)
        except SystemExit as ending:
            if ending.code:
                raise
        sys.settrace(None)
        _flush_open_files()
        notes = [*helpers.notes, *files.finish()]
    except SystemExit:
        raise
    except BaseException as error:
        print(_account(error, scope), file=sys.stderr)
        sys.exit(1)
    read = sorted(files.read | helpers.tables_read)
    return {"read": read[:10_000], "notes": list(map(asdict, notes))}


def _prepare_writers(code: str) -> None:
    if may_draw(code) and find_spec("matplotlib"):
        guard_charts()
    if "reportlab" in code and find_spec("reportlab"):
        widen_pdf_fonts()
    if "svg" in code:  # Without the time in it, the same chart has the same bytes.
        os.environ["SOURCE_DATE_EPOCH"] = "315532800"


def _execute(tree: ast.Module, scope: dict[str, Any]) -> None:
    """As in a notebook, a last line that is only a value is printed."""
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Call):
        exec(compile(tree, SCRIPT, "exec"), scope)
        return
    exec(compile(ast.Module(tree.body[:-1], []), SCRIPT, "exec"), scope)
    print(eval(compile(ast.Expression(last.value), SCRIPT, "eval"), scope))


def _flush_open_files() -> None:
    """A table that the script never closed must be whole before it is finished."""
    for one in gc.get_objects():
        if type(one) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(ValueError, BrokenPipeError):  # It is closed, or its reader has left.
                one.flush()


def _implied_imports(tree: ast.Module) -> dict[str, Any]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    found = {}
    for name in used & _AT_HAND.keys():
        module, attribute = _AT_HAND[name]
        imported = importlib.import_module(module)
        found[name] = getattr(imported, attribute) if attribute else imported
    return found


class _ChainGuard(ast.NodeTransformer):
    """`t["a"][0] = 1` changes a copy that is thrown away, and pandas does no more than warn."""

    def visit_Subscript(self, node: ast.Subscript | ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            self._guard(node)
        return node

    visit_Attribute = visit_Subscript

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        in_place = any(
            word.arg == "inplace" and getattr(word.value, "value", True) for word in node.keywords
        )
        if isinstance(node.func, ast.Attribute) and (in_place or node.func.attr in _CHANGERS):
            self._guard(node.func)
        return node

    def _guard(self, node: ast.Subscript | ast.Attribute) -> None:
        if isinstance(node.value, ast.Attribute) and node.value.attr in _INDEXERS:
            node = node.value
        if not isinstance(node.value, ast.Name):
            boxed = ast.List([node.value], ast.Load())
            call = ast.Call(ast.Name(_held.__name__, ast.Load()), [boxed], [])
            node.value = ast.copy_location(call, node.value)


def _held(box: list[Any]) -> Any:
    """What is in the box, unless it is a table or a column that nothing else holds on to."""
    pandas = sys.modules.get("pandas")
    if not pandas or type(box[0]) not in (pandas.DataFrame, pandas.Series):
        return box.pop()
    if (held := weakref.ref(box.pop())()) is not None:
        return held
    line = sys._getframe(1).f_lineno
    print(
        f"line {line}: {linecache.getline(SCRIPT, line).strip()}\nThis changes only a copy. Assign "
        "to the table itself: t['a'] = t['a'].fillna(0), or t.loc[rows, 'a'] = value."
    )
    os._exit(1)  # An exception could be caught.


class Helpers:
    """The functions that a script has without an import."""

    def __init__(self, root: Path, channel: Runner, settings: Any, files: FileWatch) -> None:
        self._root, self._channel, self._settings, self._files = root, channel, settings, files
        self.notes: list[Note] = []
        self.tables_read: set[str] = set()

    @property
    def frames(self) -> "Frames":
        return self._pandas.frames

    @cached_property
    def _pandas(self) -> "SafePandas":
        from runner.programs.frames import Frames, SafePandas

        frames = Frames(self._root, self._settings, self._channel.memory_mb, self._stop)
        frames.code = "".join(linecache.getlines(SCRIPT))
        self.notes = frames.notes
        safe = SafePandas(frames, self._read, self._write)
        safe.install()
        return safe

    def _stop(self, doubts: "list[Note]") -> NoReturn:
        self._channel.send("reply", {"doubts": list(map(asdict, doubts))})
        os._exit(1)  # An exception could be caught.

    def by_name(self) -> dict[str, Any]:
        names = ("read_table", "write_table", "read_text", "find_files", "ask", "ask_each", "open")
        # A model takes these tools' names for functions.
        tools = {"move_file": _move_file, "delete_file": os.remove}
        tools |= {"write_file": self.write_file, "write_text": self.write_file}
        return {name: getattr(self, name) for name in names} | tools

    def read_table(self, path: str | os.PathLike[str], **options: Any) -> Any:
        """`options` are the keys of a table's settings in a goal, and those of pandas' readers."""
        return self._pandas.read_table(path, options)

    def _read(self, path: str | os.PathLike[str], **said: Any) -> Any:
        name = os.path.relpath(path, self._root) if Path(path).exists() else os.fspath(path)
        file = self.frames.name_of(path)
        files = [file] if file else [str(found) for found in _files_in(self._root)]
        frame = self.frames.read(name, files, cast("Any", said))
        self.tables_read.add(name)
        return frame

    def write_table(self, rows: Any, path: str | os.PathLike[str], **options: Any) -> None:
        """`rows` is a DataFrame, or a list of dicts. `options` are those of pandas' writers."""
        import pandas as pd

        if isinstance(rows, str | os.PathLike):
            rows, path = path, rows
        if isinstance(rows, pd.Series):
            rows = rows.to_frame() if "index" in options else rows.reset_index()
        self._pandas.write_table(pd.DataFrame(rows), os.fspath(path), options)

    def _write(self, frame: Any, path: str) -> None:
        with self._files.trusted():
            self.frames.write(frame, os.path.relpath(path, self._root))

    def read_text(self, path: str | os.PathLike[str], encoding: str = "utf-8") -> str:
        from runner.formats import is_document, read_text

        if codecs.lookup(encoding).name.startswith("utf-8") or is_document(os.fspath(path)):
            return read_text(Path(path))
        return Path(path).read_text(encoding)

    def write_file(self, path: str | os.PathLike[str], content: str, encoding: str = "") -> None:
        """A file that is there keeps its line ends and, unless one is named, its encoding."""
        from runner.formats.textfile import TextFile
        from runner.sandbox.workspace import Workspace

        if Path(path).is_file() and not encoding:
            real = Path(path).resolve()
            TextFile(Workspace(real.parent), real.name).write(content)
        else:
            is_crlf = Path(path).is_file() and b"\r\n" in Path(path).read_bytes()
            ends = "\r\n" if is_crlf and "\r" not in content else None
            Path(path).write_text(content, encoding or "utf-8", newline=ends)

    def open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        """A document that is opened as text gives its text, where Python would give an error."""
        from runner.formats import is_document

        if mode in ("r", "rt") and isinstance(file, str | Path) and is_document(str(file)):
            return io.StringIO(self.read_text(file))
        is_sheet = isinstance(file, str | Path) and Path(file).suffix.lower() in SHEETS
        if not is_sheet or "b" in mode or args or not Path(file).is_file():
            return open(file, mode, *args, **options)  # noqa: PTH123
        with self._files.trusted():
            options["encoding"] = _codec_for(Path(file), mode, options.get("encoding"))
            is_unended = "a" in mode and _lacks_last_line_end(Path(file))
        opened = open(file, mode, **options)  # noqa: PTH123, SIM115
        if is_unended:
            opened.write("\n")
        return opened

    def find_files(self, folder: Any = ".", *patterns: Any, pattern: Any = ()) -> list[Path]:
        """The files in a folder and all its subfolders, sorted. Patterns ignore case."""
        groups = ([one] if isinstance(one, str) else one for one in (*patterns, pattern))
        wanted = [f"*{one}" if one[:1] == "." else one for group in groups for one in group]
        if not Path(folder).is_dir():
            if not is_glob(os.fspath(folder)):
                raise ToolError(f"{folder} is not a folder.")
            folder, *wanted = os.path.split(os.fspath(folder).replace("**/", ""))
        wanted = [f"**/{one}" for one in wanted or ["*"]]
        found = (_NamedPath(folder, path) for path in _files_in(Path(folder)))
        return [p for p in found if any(matches(one, p.as_posix().lstrip("/")) for one in wanted)]

    def ask(self, question: str, choices: Iterable[Any] | None = None, returns: type = str) -> Any:
        return self.ask_each([question], choices, returns)[0]

    def ask_each(
        self, questions: Iterable[str], choices: Iterable[Any] | None = None, returns: type = str
    ) -> list[Any]:
        if isinstance(questions, str):
            raise TypeError("ask_each takes a list of questions. For one, use ask.")
        if returns not in _ANSWER_TYPES or isinstance(choices, str):
            raise TypeError("choices is a list, and returns is str, int, float, bool or date.")
        options = None if choices is None else {str(choice): choice for choice in choices}
        answers = self._channel.ask(
            {
                "questions": [str(question) for question in questions],
                "choices": None if options is None else list(options),
                "returns": returns.__name__,
            }
        )
        if options:
            return [options[answer] for answer in answers]
        if returns is datetime.date:
            return [datetime.date.fromisoformat(answer) for answer in answers]
        return list(answers)


def _codec_for(path: Path, mode: str, stated: str | None) -> str | None:
    """A CSV file is opened in its own encoding, unless the script names one to read or write."""
    from runner.charset import BinaryData, detect_file

    try:
        with path.open("rb") as file:
            codec, bom, _ = detect_file(file)
    except BinaryData:
        return stated
    if stated and "a" not in mode:
        codec = codecs.lookup(stated).name
    elif bom and codec != "utf-8":
        codec = codec[: len("utf-16")]  # Without the byte order, Python minds the BOM.
    # A BOM is no part of the first column's name.
    return "utf-8-sig" if codec == "utf-8" and mode in ("r", "rt") else codec


def _lacks_last_line_end(path: Path) -> bool:
    return path.read_bytes().rstrip(b"\0")[-1:] not in (b"", b"\n", b"\r")


class _NamedPath(type(Path())):  # type: ignore[misc]
    """Models take a path for text, and call `endswith` or `lower` on it."""

    def __getattr__(self, name: str) -> Any:
        if name not in ("endswith", "lower", "upper", "split", "rsplit"):
            raise AttributeError(f"A Path has no {name}. Use its .name, or str() of it.")
        return getattr(str(self), name)


def _move_file(source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
    """A destination without the suffix that the file has is a folder to put it in."""
    if Path(source).suffix and not Path(destination).suffix:
        Path(destination).mkdir(parents=True, exist_ok=True)
    shutil.move(source, destination)


def _files_in(folder: Path) -> list[Path]:
    """Relative to the folder, and without hidden files, as a shell's `*` would have them."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name).relative_to(folder) for name in names if name[0] != "."]
    return sorted(found)


def _account(error: BaseException, scope: dict[str, Any]) -> str:
    """The script's own failing line and the error, without the libraries' frames."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == SCRIPT]
    lines = list(dict.fromkeys(f"line {frame.lineno}: {frame.line}" for frame in frames[-2:]))
    if isinstance(error, SyntaxError) and error.filename == SCRIPT:
        lines = [f"line {error.lineno}: {(error.text or '').strip()}"]
    kind = "" if isinstance(error, ToolError) else f"{type(error).__name__}: "
    message = str(error.msg if isinstance(error, SyntaxError) else error)
    return "\n".join([*lines, kind + message[:400], *_hints(error, scope, lines[-1:])])


def _hints(error: BaseException, scope: dict[str, Any], failing: list[str]) -> Iterable[str]:
    if isinstance(error, UnicodeDecodeError):
        yield "read_text(path) reads any text file or document, and read_table(path) any table."
    if re.search("(Posix|_Named)Path", str(error)):
        yield "It is a Path. Use its .name, or str() of it."
    if isinstance(error, NameError):
        yield "Each script starts afresh, so send all of it."
    if isinstance(error, ModuleNotFoundError):
        yield way_to_get(error.name or "")
    words = "".join(c if c.isalnum() or c == "_" else " " for c in "".join(failing)).split()
    for name in [word for word in dict.fromkeys(words) if word in scope][:4]:
        value = scope[name]
        if type(value).__name__ == "DataFrame":
            yield f"{name} has the columns {', '.join(map(str, value.columns))}"[:300]
        elif isinstance(value, str | Path | list | tuple | dict | None) and name != "params":
            yield f"{name} = {str(value) if isinstance(value, Path) else value!r}"[:160]

"""Run a model's Python script, with its helpers at hand and a short account of any failure."""

import ast
import datetime
import importlib
import io
import linecache
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from runner.errors import ToolError

_FILE = "<script>"
# Names that a script may use without importing them, as a module and an attribute of it.
_AT_HAND = {
    **{name: (name, "") for name in ("csv", "glob", "json", "math", "os", "re", "shutil", "sys")},
    **{name: ("datetime", name) for name in ("date", "datetime", "timedelta")},
    **{name: ("collections", name) for name in ("Counter", "defaultdict")},
    "Decimal": ("decimal", "Decimal"),
    "Path": ("pathlib", "Path"),
    "np": ("numpy", ""),
    "pd": ("pandas", ""),
}
_ANSWER_TYPES = (str, int, float, bool, datetime.date)


class Channel(Protocol):
    def ask(self, message: Any) -> Any: ...


def main(request: dict[str, Any], channel: Channel) -> dict[str, Any]:
    """Exits with status 1 if the script fails, so that its changes are dropped."""
    code, root = request["code"], Path.cwd()
    linecache.cache[_FILE] = (len(code), None, code.splitlines(keepends=True), _FILE)
    helpers = Helpers(root, channel, request["tables"])
    files = FileWatch(root)
    scope = {"__name__": "__main__", "params": request["parameters"], **helpers.by_name()}
    sys.argv = ["script.py"]
    try:
        tree = ast.parse(code, _FILE)
        scope |= _implied_imports(tree)
        if "pd" in scope or "pandas" in code:
            helpers.read_sheets_for_pandas()
        sys.addaudithook(files.notice)
        _execute(tree, scope)
    except SystemExit as ending:
        if ending.code:
            raise
    except BaseException as error:
        print(_account(error, scope), file=sys.stderr)
        sys.exit(1)
    read = sorted(files.read | helpers.tables_read)
    for path in sorted(files.written - files.as_the_user_had_it - helpers.tables_written):
        if count := _defuse(Path(path)):
            helpers.notes[f"{path}: {count} cells got a ' so as not to run as formulas"] = None
    for path in sorted(helpers.read_in_part & (files.written | helpers.tables_written)):
        helpers.notes[f"{path} has lost the lines that stood above or below its table"] = None
    return {
        "read": read[:10_000],
        "notes": [{"kind": "remark", "values": [n]} for n in helpers.notes],
    }


def _execute(tree: ast.Module, scope: dict[str, Any]) -> None:
    """As in a notebook, a last line that is only a value is printed."""
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or isinstance(last.value, ast.Call):
        exec(compile(tree, _FILE, "exec"), scope)
        return
    exec(compile(ast.Module(tree.body[:-1], []), _FILE, "exec"), scope)
    print(eval(compile(ast.Expression(last.value), _FILE, "eval"), scope))


def _implied_imports(tree: ast.Module) -> dict[str, Any]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    found = {}
    for name in used & _AT_HAND.keys():
        module, attribute = _AT_HAND[name]
        imported = importlib.import_module(module)
        found[name] = getattr(imported, attribute) if attribute else imported
    return found


def _defuse(path: Path) -> int:
    """How many cells of a CSV file a spreadsheet would have run."""
    if path.suffix.lower() not in (".csv", ".tsv") or not path.is_file():
        return 0
    from runner.formats.tables import defuse_formulas

    return defuse_formulas(path)


class Helpers:
    """The functions that a script has without an import."""

    def __init__(self, root: Path, channel: Channel, settings: Any) -> None:
        self._root, self._channel, self._settings = root, channel, settings
        self.notes: dict[str, None] = {}
        self.tables_read: set[str] = set()
        self.tables_written: set[str] = set()
        self.read_in_part: set[str] = set()

    def by_name(self) -> dict[str, Any]:
        names = ("read_table", "write_table", "read_text", "find_files", "ask", "ask_each", "open")
        # A model takes these tools' names for functions.
        tools = {"move_file": _move_file, "delete_file": os.remove}
        tools |= {"write_file": self.write_file, "write_text": self.write_file}
        return {name: getattr(self, name) for name in names} | tools

    def read_table(self, path: str | os.PathLike[str]) -> Any:
        from runner.formats.tables import Tables
        from runner.formats.tables.notes import worded

        name = os.path.relpath(path, self._root) if Path(path).exists() else os.fspath(path)
        files = [str(file) for file in _files_in(self._root)]
        with Tables(self._root, files, settings=self._settings) as tables:
            frame = tables.frame(name)
        self.tables_read.add(name)
        notes = [worded(note) for note in frame.attrs.pop("notes", ())]
        self.notes |= dict.fromkeys(notes)
        if any("Skipped" in note or "Left out" in note for note in notes):
            self.read_in_part.add(name)
        return frame

    def write_table(self, rows: Any, path: str | os.PathLike[str]) -> None:
        """`rows` is a DataFrame, or a list of dicts."""
        import pandas as pd

        from runner.formats.tables import write_frame

        if isinstance(rows, str | os.PathLike):
            rows, path = path, rows
        frame = rows.reset_index() if isinstance(rows, pd.Series) else pd.DataFrame(rows)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_frame(frame.reset_index() if any(frame.index.names) else frame, Path(path))
        self.tables_written.add(os.path.relpath(path, self._root))

    def read_text(self, path: str | os.PathLike[str]) -> str:
        from runner.formats import read_text

        return read_text(Path(path))

    def write_file(self, path: str | os.PathLike[str], content: str) -> None:
        """A file that is there keeps its encoding and its line ends."""
        from runner.formats.textfile import TextFile
        from runner.sandbox.workspace import Workspace

        if Path(path).is_file():
            real = Path(path).resolve()
            TextFile(Workspace(real.parent), real.name).write(content)
        else:
            Path(path).write_text(content, "utf-8")

    def open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        """A document that is opened as text gives its text, where Python would give an error."""
        from runner.formats import is_document

        if mode in ("r", "rt") and isinstance(file, str | Path) and is_document(str(file)):
            return io.StringIO(self.read_text(file))
        return open(file, mode, *args, **options)  # noqa: PTH123

    def find_files(self, folder: Any = ".", *patterns: Any, pattern: Any = ()) -> list[Path]:
        """The files in a folder and all its subfolders, sorted. Patterns ignore case."""
        groups = ([one] if isinstance(one, str) else one for one in (*patterns, pattern))
        wanted = [f"*{one}" if one[:1] == "." else one for group in groups for one in group]
        if not Path(folder).is_dir():
            if not any(mark in os.fspath(folder) for mark in "*?["):
                raise ToolError(f"{folder} is not a folder.")
            folder, *wanted = os.path.split(os.fspath(folder).replace("**/", ""))
        wanted = [one.lower().removeprefix("**/") for one in wanted or ["*"]]
        found = (_NamedPath(folder, path) for path in _files_in(Path(folder)))
        return [path for path in found if any(map(Path(str(path).lower()).match, wanted))]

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

    def read_sheets_for_pandas(self) -> None:
        """Given only a path, pandas would drop leading zeros and misread `1.250,50` in silence."""
        import pandas as pd

        def through_our_reader(original: Any) -> Any:
            def read(source: Any, *args: Any, **options: Any) -> Any:
                is_plain = not args and options.keys() <= {"parse_dates", "encoding"}
                is_path = isinstance(source, str | os.PathLike) and Path(source).is_file()
                if is_plain and is_path and Path(source).resolve().is_relative_to(self._root):
                    return self.read_table(source)
                return original(source, *args, **options)

            return read

        for name in ("read_csv", "read_excel"):
            setattr(pd, name, through_our_reader(getattr(pd, name)))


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


class FileWatch:
    """Notes which files a script opens, makes folders for it, and stops a move that loses a file.

    This is a convenience, not a guard: the sandbox is the guard.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.as_the_user_had_it: set[str] = set()
        """Copies, and sheets that had formulas before. Their cells must stay as they are."""

    def notice(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and (path := self._inside(args[0])):
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self._make_room(path)
                if path not in self.written and self._has_formulas(path):
                    self.as_the_user_had_it.add(path)
                self.written.add(path)
            else:
                self.read.add(path)
        elif event == "shutil.copyfile" and (path := self._inside(args[1])):
            if self._inside(args[0]) not in self.written:
                self.as_the_user_had_it.add(path)
        elif event == "os.rename":
            source, target = self._inside(args[0]), self._inside(args[1])
            if not (source and target) or source == target or not os.path.lexists(args[0]):
                return
            if source in self.written:  # A draft may take the place of its original.
                self.written.add(target)
            elif Path(args[1]).is_file():
                # Not an OSError, on which shutil.move would copy over the file instead.
                raise ToolError(f"Moving {source} would overwrite {target}. Names must differ.")
            self._make_room(target)

    def _inside(self, path: Any) -> str | None:
        if not isinstance(path, str | os.PathLike):
            return None
        name = os.path.relpath(path, self._root)
        return None if name.partition(os.sep)[0] == ".." else name

    def _has_formulas(self, path: str) -> bool:
        original = self._root / path
        if original.suffix.lower() not in (".csv", ".tsv") or not original.is_file():
            return False
        with tempfile.TemporaryDirectory() as folder:
            return bool(_defuse(Path(shutil.copy(original, folder))))

    def _make_room(self, path: str) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)


def _account(error: BaseException, scope: dict[str, Any]) -> str:
    """The script's own failing line and the error, without the libraries' frames."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == _FILE]
    lines = list(dict.fromkeys(f"line {frame.lineno}: {frame.line}" for frame in frames[-2:]))
    if isinstance(error, SyntaxError) and error.filename == _FILE:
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
        yield "Do without it. read_text(path) reads documents; ask(question, choices) judges."
    words = "".join(c if c.isalnum() or c == "_" else " " for c in "".join(failing)).split()
    for name in [word for word in dict.fromkeys(words) if word in scope][:4]:
        value = scope[name]
        if type(value).__name__ == "DataFrame":
            yield f"{name} has the columns {', '.join(map(str, value.columns))}"[:300]
        elif isinstance(value, str | Path | list | tuple | dict | None) and name != "params":
            yield f"{name} = {str(value) if isinstance(value, Path) else value!r}"[:160]

"""Load tools from Python files. Built-in tools come in the same way as a user's."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.bundle import TOOLS_DIR
from runner.errors import SetupError
from runner.goal.builtins import BUILTIN_TOOLS, DEFAULT_TOOLS
from runner.goal.model import Goal
from runner.steplog.events import ToolSpec
from runner.toolbox.functions import from_function
from runner.toolbox.sibling_modules import SiblingImporter
from runner.toolbox.tool import Tool, traits_of

_importers: dict[Path, SiblingImporter] = {}
_loading = threading.RLock()


def python_tools(
    goal: Goal,
    functions: Iterable[Callable[..., Any]] = (),
    *,
    has_sandbox: bool = True,
    more_defaults: Iterable[str] = (),
) -> list[Tool]:
    """Built-ins, then tool files, then `functions`. A later name replaces an earlier."""
    tools = builtin_tools([*DEFAULT_TOOLS, *more_defaults] if goal.tools is None else goal.tools)
    if goal.tools is None and not has_sandbox:
        tools = [tool for tool in tools if not is_confined(tool.spec)]
    for name in goal.tool_files:
        tools += _user_file((goal.folder / Path(name).expanduser()).resolve())
    tools += [from_function(function) for function in functions]
    return list({tool.spec.name: tool for tool in tools}.values())


def builtin_tools(names: Iterable[str] = BUILTIN_TOOLS) -> list[Tool]:
    return [_builtin(name) for name in names if name != "finish"]


def is_confined(spec: ToolSpec) -> bool:
    """Whether a tool runs only in a sandbox. A query has its database's own guards without one."""
    return spec.scope == "sandbox" and spec.language != "sql"


@cache
def _builtin(name: str) -> Tool:
    return from_function(getattr(_builtin_file(BUILTIN_TOOLS[name]), name), "builtin")


@cache
def _builtin_file(name: str) -> ModuleType:
    return run_source(f"runner_builtin_{Path(name).stem}", TOOLS_DIR / name)


def run_source(name: str, path: Path) -> ModuleType:
    """Import one file by itself. No bytecode is trusted, since it may lie in the workspace."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def importing(path: Path, kind: str) -> Iterator[None]:
    """While a user's file is run, its prints stay off stdout and its faults are setup errors."""
    try:
        with _loading, redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise SetupError(
            f"{path}:{_line_of(error, path)}: {type(error).__name__}: {str(error).rstrip('.')}. "
            f"Mend the {kind} so that Python can import it."
        ) from error


def _user_file(path: Path) -> list[Tool]:
    """A file is run again only when it, or a neighbour that it imported, has changed."""
    if not path.is_file():
        raise SetupError(f"{path}: no such tool file. Restore it, or take it out of tool_files.")
    if path.suffix != ".py":
        raise SetupError(f"{path}: a tool file must be Python source, named *.py.")
    with importing(path, "tool file"):
        if path.parent not in _importers or _importers[path.parent].is_stale():
            _importers[path.parent] = SiblingImporter()
        module = _importers[path.parent].load(path)
    return _tools_in(module)


@cache
def _tools_in(module: ModuleType) -> list[Tool]:
    tools = [
        from_function(value) for value in vars(module).values() if traits_of(value) is not None
    ]
    if not tools:
        raise SetupError(
            f"{module.__file__}: it defines no tool. "
            "Put @tool (from runner import tool) above each function that the model may call."
        )
    return tools


def _line_of(error: BaseException, path: Path) -> int:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return error.lineno or 1
    frames = traceback.extract_tb(error.__traceback__)
    return next((f.lineno or 1 for f in reversed(frames) if f.filename == str(path)), 1)

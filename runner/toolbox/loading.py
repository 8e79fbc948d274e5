"""Load tools from Python files. Built-in tools come in the same way as a user's."""

import importlib.util
import pkgutil
import sys
import traceback
import zlib
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from runner.bundle import TOOLS_DIR
from runner.errors import SetupError
from runner.goal.builtins import BUILTIN_TOOLS, DEFAULT_TOOLS
from runner.goal.model import Goal
from runner.steplog.events import ToolSpec
from runner.toolbox.functions import from_function
from runner.toolbox.tool import Tool, traits_of


def python_tools(
    goal: Goal, functions: Iterable[Callable[..., Any]] = (), *, has_sandbox: bool = True
) -> list[Tool]:
    """Built-ins, then tool files, then `functions`. A later name replaces an earlier."""
    tools = builtin_tools(DEFAULT_TOOLS if goal.tools is None else goal.tools)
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
    return from_function(getattr(_import(TOOLS_DIR / BUILTIN_TOOLS[name], 0), name), "builtin")


def _user_file(path: Path) -> list[Tool]:
    if not path.is_file():
        raise SetupError(f"{path}: no such tool file. Restore it, or take it out of tool_files.")
    return _tools_in(_import_with_neighbours(path, path.stat().st_mtime_ns))


class _Neighbours:
    """Finds the modules that lay beside a tool file when it was loaded.

    The folder itself stays off `sys.path`. It may be the workspace, where the model could plant a
    module under a name that some library tries to import.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = [str(folder)]
        self._names = {module.name for module in pkgutil.iter_modules(self._folder)}
        self._names |= {child.name for child in folder.iterdir() if any(child.glob("*.py"))}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, self._folder) if name in self._names else None


@cache
def _import_with_neighbours(path: Path, modified: int) -> ModuleType:
    importlib.invalidate_caches()
    sys.meta_path.append(_Neighbours(path.parent))  # Last, so no installed module is shadowed.
    return _import(path, modified)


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


@cache
def _import(path: Path, modified: int) -> ModuleType:
    """Run a file once for each time that it was saved."""
    name = f"runner_tools_{path.stem}_{zlib.crc32(bytes(path)):x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or path.suffix != ".py":
        raise SetupError(f"{path}: a tool file must be Python source, named *.py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with redirect_stdout(sys.stderr):
            # No bytecode is kept or trusted: unlike the source, it is not a protected file.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise SetupError(
            f"{path}:{_line_of(error, path)}: {type(error).__name__}: {str(error).rstrip('.')}. "
            "Mend the tool file so that Python can import it."
        ) from error
    return module


def _line_of(error: BaseException, path: Path) -> int:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return error.lineno or 1
    frames = traceback.extract_tb(error.__traceback__)
    return next((f.lineno or 1 for f in reversed(frames) if f.filename == str(path)), 1)

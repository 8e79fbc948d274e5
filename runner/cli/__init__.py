"""The `runner` command. Each command's module is imported only when it is called."""

import atexit
import gc
import io
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from runner.errors import SetupError

if TYPE_CHECKING:
    from cyclopts import App

# For each group: the command, its module in this package, and its line in `runner --help`.
_COMMANDS = {
    "Work on a goal": [
        ("init", "goals", "Write a goal file to start from."),
        ("check", "goals", "Validate a goal, and list what it would execute."),
        ("prompt", "goals", "Print the prompt that the model would get."),
        ("tools", "goals", "List the built-in tools, or all that a goal offers."),
        ("run", "running", "Work on a goal until its checks pass."),
        ("resume", "running", "Go on with a run that stopped."),
    ],
    "Look back": [
        ("runs", "reading", "List the runs, or prune old ones."),
        ("log", "reading", "Show a run step by step."),
        ("report", "report", "Write a run as one HTML page."),
        ("diff", "history", "Show what a run, or one step, changed."),
        ("undo", "history", "Put the files back as they were after a step."),
        ("fork", "history", "Start a new run from a step of another."),
        ("replay", "history", "Check that a run's recorded replies still have the same effect."),
    ],
    "Many runs": [
        ("compare", "compare", "Compare protocols and models on the same goals."),
        ("batch", "batch", "Run a goal once for each row of a sheet."),
        ("worker", "batch", "Work on the rows in a shared queue."),
        ("serve", "serve", "Offer the tools and goals as an MCP server."),
    ],
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:  # Else the process is a caller's, and not ours to tune.
        _start_lean()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except (SetupError, OSError) as error:
        from runner.views.terminal import safe

        print(safe(str(error)), file=sys.stderr)
        code = 2
    sys.exit(code)


def _dispatch(arguments: Sequence[str] | None) -> int:
    from cyclopts import CycloptsError

    try:
        code = build_app()(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise SetupError(f"{error}\nSee `runner --help`, or `runner COMMAND --help`.") from None
    return code if isinstance(code, int) else 0


def build_app() -> "App":
    from cyclopts import App, Group, Parameter

    app = App(
        name="runner",
        help="Run a goal with any language model, until checks prove it done.",
        version=_version,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (name, module, summary) in enumerate(commands):
            target = f"runner.cli.{module}:{name}"
            app.command(target, name=name, help=summary, group=group, sort_key=order)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("goal-runner")


def _start_lean() -> None:
    """Most of a short run is imports. `python -m benchmarks.overhead` measures what this saves."""
    # They make objects that never die, which the collector would look over again and again,
    # and several times more at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.meta_path.insert(0, _LeanImports)


class _LeanImports:
    """Spares the process two parts of its libraries that the runner never uses."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "structlog" and not f"{name}.".startswith("openai.types."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            loader = _WithoutRich if name == "structlog" else _OnFirstUse
            spec.loader = loader(name, spec.loader.path)
        return spec


class _OnFirstUse(SourceFileLoader):
    """Runs a package's `__init__` only when one of its names is asked for.

    Those of `openai.types` only gather hundreds of classes, and we send and read raw JSON. A user's
    tool that wants the classes still gets them.
    """

    def exec_module(self, module: ModuleType) -> None:
        execute, names = super().exec_module, vars(module)
        # No lock, which could deadlock with Python's own: gathering twice does no harm.
        busy: set[int] = set()

        def load(name: str) -> object:
            if (thread := threading.get_ident()) in busy:
                raise AttributeError(name)
            busy.add(thread)
            try:
                execute(module)
            finally:
                busy.discard(thread)
            if names.get("__getattr__") is load:
                names.pop("__getattr__", None)
            return getattr(module, name)

        names["__getattr__"] = load


class _WithoutRich(SourceFileLoader):
    """`structlog` loads much of `rich`, if it can, for a console that the log does not use."""

    def exec_module(self, module: ModuleType) -> None:
        modules: dict[str, Any] = sys.modules
        modules.setdefault("rich", None)
        try:
            super().exec_module(module)
        finally:
            if modules["rich"] is None:
                del modules["rich"]

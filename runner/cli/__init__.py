"""The `runner` command. Each command's module is imported only when it is called."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from keyword import iskeyword
from typing import TYPE_CHECKING, NoReturn

from runner.errors import SetupError

if TYPE_CHECKING:
    from cyclopts import App

# For each group: the command, its module in this package, and its line in `runner --help`.
_COMMANDS = {
    "Do a chore": [
        ("do", "running", "Do what a sentence says, on copies of the files that you name."),
        ("continue", "running", "Follow the last run up with a further request."),
        ("chat", "chat", "Do and continue in one sitting, with the model kept loaded."),
        ("accept", "driving", "Take one of the solutions of a disputed run."),
        ("apply", "history", "Carry a run's changes back to where its inputs came from."),
        ("save", "running", "Keep a run as a goal with a recipe, which needs no model."),
    ],
    "Work on a goal": [
        ("init", "goals", "Write a goal file to start from."),
        ("check", "goals", "Validate a goal, and list what it would execute."),
        ("prompt", "goals", "Print the prompt that the model would get."),
        ("tools", "goals", "List the built-in tools, or all that a goal offers."),
        ("run", "running", "Work on a goal until its checks pass."),
        ("resume", "running", "Go on with a run that stopped."),
    ],
    "Set up": [
        ("models", "models", "List the models at hand, choose the default, or score one."),
    ],
    "Look back": [
        ("runs", "reading", "List the runs, or prune old ones."),
        ("log", "reading", "Show a run step by step."),
        ("report", "reading", "Write a run as one HTML page."),
        ("diff", "history", "Show what a run, or one step, changed."),
        ("undo", "history", "Put the files back as they were after a step."),
        ("fork", "running", "Start a new run from a step of another."),
        ("replay", "reading", "Check that a run's recorded replies still have the same effect."),
    ],
    "Many runs": [
        ("compare", "many", "Compare protocols and models on the same goals."),
        ("batch", "many", "Run a goal once for each row of a sheet."),
        ("worker", "many", "Work on the rows in a shared queue."),
        ("serve", "many", "Offer the tools and goals as an MCP server."),
    ],
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if arguments is None:
        # Most of what a command makes is its libraries, which are never garbage.
        gc.set_threshold(50_000, 20, 100)
    try:
        code = dispatch(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except (SetupError, OSError) as error:
        from runner.views.terminal import tell

        tell(str(error))
        code = 2
    if arguments is None:
        gc.freeze()  # Else the exit would search them all again.
    sys.exit(code)


def dispatch(arguments: Sequence[str] | None) -> int:
    from cyclopts import CycloptsError

    words = list(sys.argv[1:] if arguments is None else arguments)
    for at, (word, following) in enumerate(pairwise(words)):
        if word == "--cross-check" and following not in ("auto", "true", "false"):
            words[at] += "=true"  # Else it would take the path that follows for its value.
    try:
        code = build_app()(words, print_error=False, exit_on_error=False)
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
            function = f"{name}_" if iskeyword(name) else name
            target = f"runner.cli.{module}:{function}"
            app.command(target, name=name, help=summary, group=group, sort_key=order)
    app.register_install_completion_command(help="Install completion for your shell.")
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("goal-runner")

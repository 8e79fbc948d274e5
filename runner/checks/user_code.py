"""The checks that run the user's own code: a shell command, or a Python function."""

import inspect
import os
import traceback
import zlib
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from runner.checks.predicates import Failed, require_predicates
from runner.errors import SetupError, ToolError, did_you_mean
from runner.files.inputs import find_input
from runner.goal.check import Check, CheckFunction
from runner.goal.model import Goal, locate, template_of, with_check_functions
from runner.threads import in_thread
from runner.toolbox.loading import importing, run_source
from runner.wording import clip

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

_TAIL_CHARACTERS = 1000
_LOGGED_CHARACTERS = 20_000


async def check_command(goal: Goal, check: Check, workspace: "Workspace") -> str:
    """The output of a command that has passed."""
    from runner.sandbox.workspace import run_on_copy

    inputs = []
    for pattern in check.inputs:
        if not (found := find_input(goal.folder, pattern)):
            raise SetupError(f'{locate(goal, "checks")}: "{pattern}" is gone. Put it back.')
        inputs += found
    hidden = bool(check.files or check.inputs)
    try:
        result = await run_on_copy(
            workspace, check.subject, extra_files=check.files, extra_inputs=inputs
        )
    except ToolError as error:
        problem = "The check command could not run."
        raise (Failed(problem, str(error)) if hidden else Failed(f"{problem} {error}")) from None
    try:
        if result.timed_out:
            raise Failed("The check command took too long.")
        if result.exit_code != 0:
            raise Failed(f"The check command failed with exit status {result.exit_code}.")
        require_predicates(check, result.output, "The output of the check command")
    except Failed as failure:
        output = clip(result.output.strip(), _LOGGED_CHARACTERS)
        if output not in failure.detail.removeprefix(failure.problem):
            failure.detail += f" Its output:\n{output}"
        is_plain = not (hidden or check.has_predicate)
        shown = is_plain if check.show_output is None else check.show_output
        if shown and (tail := _tail(result.output, check.subject.strip())):
            failure.problem += f" Its output ends:\n{tail}"
        raise
    return result.output


def _tail(output: str, command: str) -> str:
    """The last of the output, less any line in which a traceback or shell quotes the command."""
    lines = [
        line
        for line in output[-4 * _TAIL_CHARACTERS :].splitlines()
        if not (" " in command and command in line)
        and not (line.startswith(" ") and line.strip() and line.strip() in command)
    ]
    return "\n".join(lines).strip()[-_TAIL_CHARACTERS:]


async def check_python(goal: Goal, index: int, workspace: "Workspace", answer: str) -> str:
    function = function_of(goal, index)
    name = goal.checks[index].subject.rpartition(":")[2].removesuffix("()")
    try:
        verdict = await in_thread(lambda: function(workspace, answer))
        if inspect.isawaitable(verdict):
            verdict = await verdict
    except (Exception, SystemExit) as error:
        # An exception's words may hold the expected value, as an assertion's usually do.
        told = f" {error}" if isinstance(error, ToolError) else ""
        trace = clip("".join(traceback.format_exception(error)), _LOGGED_CHARACTERS)
        raise Failed(f"The check {name} failed.{told}", f"It raised:\n{trace}") from None
    if isinstance(verdict, str) and verdict.strip():
        failure = Failed(clip(verdict.strip(), _TAIL_CHARACTERS))
        failure.detail = clip(verdict.strip(), _LOGGED_CHARACTERS)
        raise failure
    # A comparison in NumPy or pandas gives a boolean of its own.
    if type(verdict).__name__ not in ("bool", "bool_"):
        returned = f"It returned {clip(repr(verdict), 200)}. Return True, False or a sentence."
        raise Failed(f"The check {name} gave no verdict.", returned)
    if not verdict:
        raise Failed(f"The check {name} failed.", "It returned False.")
    return f"The check {name} passed."


def function_of(goal: Goal, index: int) -> CheckFunction:
    """The function of a `python` check. Raises `SetupError` if it cannot be had or called."""
    check, where = goal.checks[index], locate(goal, "checks", index, "python")
    if check.python_file:
        path = goal.folder / os.path.expanduser(check.python_file)  # noqa: PTH111 (never raises)
        if not path.is_file():
            raise SetupError(f'{where}: "{check.python_file}" is gone. Put it back.')
        names = vars(_import(path.resolve(), path.stat().st_mtime_ns))
        name = check.subject.rpartition(":")[2]
        if not callable(function := names.get(name)):
            near = did_you_mean(name, [known for known in names if callable(names[known])])
            raise SetupError(f'{where}: {check.python_file} has no function "{name}".{near}')
    else:
        function = template_of(with_check_functions(goal)).functions[index]
    try:
        inspect.signature(function).bind("workspace", "answer")
    except TypeError:
        raise SetupError(
            f"{where}: {check.subject} must take two arguments: the workspace and the answer."
        ) from None
    return function


@cache
def _import(path: Path, modified: int) -> ModuleType:
    """Once for each time that it was saved. Modules beside it are unguarded, so out of reach."""
    with importing(path, "file"):
        return run_source(f"runner_checks_{zlib.crc32(bytes(path)):x}", path)

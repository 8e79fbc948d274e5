"""`runner chat`: `do`, `continue` and the commands that follow them, with one open model."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from runner.cli import dispatch
from runner.cli.driving import Terminated, drive, until_interrupted
from runner.cli.flags import ModelFlags
from runner.cli.history import apply_after
from runner.cli.inputs import checked_paths, offered_files
from runner.cli.line_editor import line_editor
from runner.cli.models import choice_for, with_model_chosen
from runner.cli.running import Packages, Tools, typed_goal
from runner.config import runs_dirs
from runner.engine.frontend import Caller
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.setup import default_tools_and
from runner.errors import SetupError, did_you_mean
from runner.files.inputs import find_input
from runner.history import undoing
from runner.history.forking import follow_up
from runner.history.further_inputs import new_inputs
from runner.history.ledger import Ledger
from runner.history.places import held_by_user
from runner.models.client import open_model
from runner.models.interface import Model
from runner.result import Result, result_of
from runner.steplog.reader import read_state
from runner.views.terminal import is_attended, say, tell
from runner.wording import one_line

_COMMANDS = {
    "/apply": "Carry the changes so far to your files",
    "/undo": "Take back the last /apply or, if there is none since, the last request",
    "/diff": "Show the changes so far",
    "/save FILE": "Keep the work as a goal with a recipe",
    "/accept N": "Take solution N of a disputed request",
    "/add PATH...": "Give the next request further files",
    "/new [PATH...]": "Start afresh, on the same files or on these",
    "/help": "Show this list",
    "/exit": "Leave, as Ctrl-D does. Ctrl-C stops only the request at work.",
}
_NAMES = [usage.split()[0] for usage in _COMMANDS]


def chat(
    *paths: Annotated[str, Parameter(help="Files and folders to work on.")],
    tools: Tools = (),
    packages: Packages = (),
    flags: ModelFlags | None = None,
) -> int:
    options = (flags or ModelFlags()).options()
    options = replace(options, runs_dir=runs_dirs(options.runs_dir)[-1])
    inputs = checked_paths(paths, "chat")
    typed_goal("Check the flags.", inputs, tools=tools, packages=packages)
    options, stack = with_model_chosen(options), AsyncExitStack()
    with asyncio.Runner() as loop:
        try:
            opening = open_model(choice_for(options))
            model = until_interrupted(lambda: stack.enter_async_context(opening), loop)
            for notice in model.notices:
                tell(notice)
            tell(f"{model.name} works on copies of {', '.join(inputs) or 'what you /add'}.")
            tell("Say what you want. /help lists the commands.")
            sitting = _Sitting(options, model, loop, inputs, tools, packages)
            codes = [sitting.take(line) for line in _lines()]
            sitting.offer_to_apply()
        finally:
            loop.run(stack.aclose())
    # With nobody there to see it, a line that failed must show in the exit code.
    return 0 if is_attended() else next(filter(None, codes), 0)


class _Turn(NamedTuple):
    folder: Path
    request: str
    inputs: int
    """How many of the sitting's inputs it has."""


@dataclass
class _Sitting:
    options: Options
    model: Model
    loop: asyncio.Runner
    inputs: list[str]
    tools: tuple[str, ...]
    packages: tuple[str, ...]
    turns: list[_Turn] = field(default_factory=list)
    """Those that the next request builds on."""

    def take(self, line: str) -> int:
        """Whatever goes wrong ends only this line."""
        try:
            if not re.match(r"/\w*(\s|$)", line):  # A request may start with a path.
                return self._request(line)
            return self._command(*_words(line))
        except Terminated:
            raise
        except KeyboardInterrupt:
            tell("Stopped.")
            return 130
        except (SetupError, OSError) as error:
            tell(str(error))
            return 2

    def _request(self, text: str) -> int:
        last, made = self.turns[-1] if self.turns else None, list[Path]()
        self._add(offered_files(text, self.inputs, last.folder if last else None))

        async def work(caller: Caller) -> Result:
            caller = replace(caller, model=self.model)
            if last:
                more = self.inputs[last.inputs :]
                result = await follow_up(last.folder, text, self.options, caller, inputs=more)
            else:
                tools = default_tools_and(self.tools, self.options, text) if self.tools else []
                goal = typed_goal(text, self.inputs, tools=tools, packages=self.packages)
                result = await start(goal, self.options, caller)
            made.append(result.log.parent)
            return result

        code = drive(work, as_json=False, loop=self.loop)
        state = read_state(made[0]) if made else None
        status = state.ended.status if state and state.ended else "interrupted"
        if not state or state.current.open_calls or status in ("interrupted", "model_error"):
            tell("That request is left out. The next one goes on from before it.")
            return code
        self.turns.append(_Turn(made[0], text, len(self.inputs)))
        if code:
            choose = "/accept N takes a solution. " if status == "disputed" else ""
            tell(f"{choose}Say what to do differently, or drop this request with /undo.")
        elif self._unapplied():
            tell("Your files are as they were. /diff shows the changes, and /apply makes them.")
        return code

    def _command(self, name: str, *words: str) -> int:
        match name:
            case "/help" | "/":
                say("\n".join(f"{usage:<15} {does}" for usage, does in _COMMANDS.items()))
            case "/add" if words:
                self._add(checked_paths(words, "chat"))
                say(f"The next request has: {', '.join(self.inputs)}")
            case "/new":
                inputs = checked_paths(words, "chat")
                self.offer_to_apply()
                self.turns.clear()
                self.inputs = inputs or [p for p in self.inputs if find_input(Path.cwd(), p)]
                say(f"Starting afresh, with {', '.join(self.inputs) or 'no files'}.")
            case "/undo" if not words:
                return self._undo()
            case "/apply" | "/diff":
                return dispatch([name[1:], self._run, *words])
            case "/accept" if words:
                return dispatch(["accept", *words, "--run", self._run])
            case "/save" if words:
                unsafe = ["--unsafe-no-sandbox"] * self.options.unsafe_no_sandbox
                output = [] if words[0].startswith("-") else ["-o"]
                return dispatch(["save", self._run, *output, *words, *unsafe])
            case _ if name in _NAMES:
                raise SetupError(f"Write it as: {list(_COMMANDS)[_NAMES.index(name)]}")
            case _:
                raise SetupError(f"Unknown command {name}.{did_you_mean(name, _NAMES)} See /help.")
        return 0

    @property
    def _run(self) -> str:
        if not self.turns:
            raise SetupError("There is no result yet. Say what you want first.")
        return str(self.turns[-1].folder)

    def _add(self, paths: list[str]) -> None:
        paths = [path for path in paths if path not in self.inputs]
        if self.turns and paths:  # A name that is taken is refused now, and not at every request.
            folder, _, given = self.turns[-1]
            new_inputs(folder, read_state(folder), [*self.inputs[given:], *paths])
        self.inputs += paths

    def _undo(self) -> int:
        folder = Path(self._run)
        if Ledger(folder).applied:
            return dispatch(["undo", self._run])
        # It stays the latest run, so a later `runner apply` must not find its changes.
        undoing.undo(folder, str(read_state(folder).inherited))
        say(f"Dropped the request: {one_line(self.turns.pop().request, 80)}")
        return 0

    def _unapplied(self) -> Result | None:
        if not self.turns:
            return None
        folder = self.turns[-1].folder
        state = read_state(folder)
        result = result_of(folder, state)
        is_new = held_by_user(folder, state).snapshot != state.snapshot_id
        return result if result.ok and result.changes and is_new else None

    def offer_to_apply(self) -> None:
        if result := self._unapplied():
            apply_after(result, ask=True, may_ask=True)


def _words(line: str) -> list[str]:
    try:
        words = shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError:
        raise SetupError(
            "A quote is not closed. Put a name that has one in double quotes."
        ) from None
    return [os.path.expanduser(word) for word in words]  # noqa: PTH111 (never raises)


def _lines() -> Iterator[str]:
    read = line_editor(_NAMES) if is_attended() and sys.stdout.isatty() else input
    while True:
        try:
            line = read().strip()
        except EOFError:
            return
        except UnicodeDecodeError:
            raise SetupError("stdin is not text in this terminal's encoding.") from None
        if line in ("/exit", "/quit"):
            return
        if line:
            yield line
            sys.stdout.flush()

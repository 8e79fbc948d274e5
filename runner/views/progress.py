"""A run at the terminal: show it as it happens, and put its questions to the person there."""

import os
import select
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from runner.config import name_to_type
from runner.engine.frontend import Approval, Watcher
from runner.result import Result
from runner.steplog import events as ev
from runner.steplog.reader import read_state
from runner.steplog.state import RunState
from runner.threads import stoppable
from runner.views.lines import Narrator
from runner.views.outcome import ending
from runner.views.terminal import Line, Screen, console, is_attended, safe, speaks_utf8
from runner.wording import counted

if TYPE_CHECKING:
    from rich.status import Status

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Progress(Watcher):
    def __init__(self) -> None:
        self.result: Result | None = None
        self._screen = Screen(stderr=True)
        self._narrator = Narrator("live")
        self._state: RunState | None = None
        """Kept only for a run that is seen from its start."""
        self._spinner: Status | None = None
        self._reply = ""
        self._asking = False
        self.streaming = self._screen.console is not None

    def event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStarted):
            self._state = RunState()
        if self._state:
            self._state.apply(event)
        lines = list(self._narrator.lines(event))
        if not (isinstance(event, ev.Asked) and is_attended()):  # Their prompt shows it.
            self._show(lines)
        self._reply = ""
        if isinstance(event, ev.Asked | ev.Answered):
            self._asking = isinstance(event, ev.Asked)
        if self._asking or isinstance(event, ev.RunEnded):
            self.close()
        elif isinstance(event, ev.CallStarted):
            self._spin(f"running {event.tool}")
        elif isinstance(event, ev.Consulted):
            answers = self._narrator.writer.asks[event.call_id]
            self._spin(f"asking the model: {counted(len(answers), 'answer')} so far")
        else:
            is_busy = isinstance(event, ev.Decided) or (self._state and self._state.plays_recipe)
            self._spin("working" if is_busy else "waiting for the model")

    def text(self, piece: str) -> None:
        if console := self._screen.console:
            self._reply = (self._reply + piece)[-max(console.width - 6, 20) :]
            self._spin(self._reply.replace("\n", " "))

    def notice(self, message: str) -> None:
        self._show([Line("note", message, "yellow")])

    def ended(self, result: Result) -> None:
        self.result = result
        self._show(ending(result, self._state or read_state(result.log.parent)))
        self._show([Line("log", f"runner log {name_to_type(result.log.parent)}", "dim")])

    def close(self) -> None:
        if self._spinner:
            with suppress(OSError):
                self._spinner.stop()
            self._spinner = None

    def _show(self, lines: Iterable[Line]) -> None:
        # A run outlives a closed pipe or terminal: its log is what counts.
        with suppress(OSError):
            self._screen.show(lines)

    def _spin(self, text: str) -> None:
        if not self._screen.console:
            return
        from rich.text import Text

        label = Text(safe(text), style="dim", no_wrap=True, overflow="ellipsis")
        with suppress(OSError):
            if self._spinner is None:
                shape = "dots" if speaks_utf8(sys.stderr) else "line"
                console = self._screen.console
                self._spinner = console.status(label, spinner=shape, refresh_per_second=6)
                self._spinner.start()
            self._spinner.update(label)


class TerminalPerson:
    def __init__(self) -> None:
        self._console = console(stderr=True)

    async def approve(self, call: ev.Call, preview: str) -> Approval:
        for line in safe(preview).split("\n"):
            self._console.print(line, style=_DIFF_STYLES.get(line[:1]), soft_wrap=True)
        while True:
            typed = await self._read(f"Allow {call.tool}? [y]es, [n]o, [a]lways: ")
            word, _, reason = typed.partition(" ")
            choice = word.lower().rstrip(",:.")
            # "a bad idea" and "yes, but not that file" are no consent.
            if choice in ("y", "yes", "a", "always") and not reason:
                return Approval(True, always=choice.startswith("a"))
            if choice in ("n", "no"):
                reason = reason.strip() or await self._read("Reason for the model (optional): ")
                return Approval(False, reason=reason)

    async def answer(self, question: str) -> str:
        return await self._read(f"{question}\n> ")

    async def _read(self, prompt: str) -> str:
        self._console.print(safe(prompt), style="bold", end="", soft_wrap=True)
        # Unbuffered, since a thread that holds stdin's lock would break the exit after Ctrl-C.
        line = await stoppable(_next_line)
        if not line:
            self._console.print()
            raise EOFError
        try:
            return line.decode().strip()
        except UnicodeDecodeError:
            return line.decode(sys.stdin.encoding, errors="replace").strip()


def _next_line(cancelled: threading.Event) -> bytes:
    """A question that was stopped must not take the line that is typed for the next prompt."""
    try:
        while os.name == "posix" and not select.select([sys.stdin], [], [], 0.05)[0]:
            if cancelled.is_set():
                return b""
        return os.read(sys.stdin.fileno(), 65536)
    except OSError:  # The terminal is gone.
        raise EOFError from None

"""Show a run as it happens: live on a terminal, as plain lines in a pipe."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from runner.config import name_to_type
from runner.engine.frontend import Watcher
from runner.result import Result
from runner.steplog import events as ev
from runner.steplog.reader import read_state
from runner.steplog.state import RunState
from runner.views.lines import Narrator
from runner.views.outcome import ending
from runner.views.screen import Line, Screen
from runner.views.terminal import safe, speaks_utf8
from runner.wording import counted

if TYPE_CHECKING:
    from rich.status import Status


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
        self._show(self._narrator.lines(event))
        self._reply = ""
        if isinstance(event, ev.Asked | ev.Answered):
            self._asking = isinstance(event, ev.Asked)
        if self._asking or isinstance(event, ev.RunEnded):
            self.close()
        elif isinstance(event, ev.CallStarted):
            self._spin(f"running {event.tool}")
        elif isinstance(event, ev.Consulted):
            self._spin(f"asking the model: {counted(len(self._narrator.asks), 'answer')} so far")
        else:
            is_busy = isinstance(event, ev.Decided) or (self._state and self._state.plays_recipe)
            self._spin("working" if is_busy else "waiting for the model")
        if isinstance(event, ev.Asked) and not (self._screen.console and sys.stdin.isatty()):
            self._show([Line("asked", event.text, "yellow")])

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


@contextmanager
def watching() -> Iterator[Progress]:
    progress = Progress()
    try:
        yield progress
    finally:
        progress.close()

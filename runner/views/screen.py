"""Write lines to a terminal in colour, or to a pipe as they are."""

import sys
from collections.abc import Iterable, Iterator

from runner.result import Result
from runner.views.lines import Line
from runner.views.terminal import console, duration, status_style, usage_text
from runner.wording import counted


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self.console = console(stderr=stderr) if self._stream.isatty() else None

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if self.console:
                self.console.print(line.head + line.body, style=line.style, soft_wrap=True)
            else:
                self._stream.write(f"{line}\n")
        self._stream.flush()


def outcome(result: Result, status: str | None = None) -> Iterator[Line]:
    """`status` stands in for that of a run which has not ended."""
    figures = [counted(result.steps, "step"), usage_text(result.usage), duration(result.seconds)]
    if result.retries:
        figures.insert(1, counted(result.retries, "retry", "retries"))
    status = status or result.status
    yield Line("", "")
    yield Line(status, ", ".join(figures), status_style(status))
    if result.reason:
        yield Line("why" if not result.ok else "note", result.reason)
    yield Line("files", str(result.workspace), "dim")

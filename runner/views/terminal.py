"""Labelled lines on a terminal or in a pipe, where text from users, models and tools stays text."""

import codecs
import os
import re
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TextIO

from runner.models.interface import Usage

if TYPE_CHECKING:
    from rich.console import Console


# Control codes, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_QUOTED_COMMAND = re.compile("`[^`]*`")
LONGEST_HIGHLIGHTED = 20_000
INDENT = " " * 11

Tone = Literal["plain", "good", "info", "warn", "bad"]
STYLES: dict[Tone, str] = {"good": "green", "info": "cyan", "warn": "yellow", "bad": "red"}
_STATUS_TONES: dict[str, Tone] = {
    "verified": "good",
    "finished": "good",
    "running": "info",
    "waiting": "warn",
    "interrupted": "warn",
    "limit": "warn",
}


class Line(NamedTuple):
    label: str
    """Empty for a line at the margin, and a space for one that goes on under the last label."""
    text: str
    style: str = ""
    language: str | None = None
    """The text is a program, to be highlighted."""
    wraps: bool = False
    """The text is prose, which a terminal may break between words."""

    def __str__(self) -> str:
        return self.head + self.body

    @property
    def head(self) -> str:
        return f"{self.label:>9}  " if self.label else ""

    @property
    def body(self) -> str:
        indent = INDENT if self.label else ""
        return safe(self.text).rstrip("\n").replace("\n", f"\n{indent}")


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self.console = console(stderr=stderr) if self._stream.isatty() else None

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if not self.console:
                self._stream.write(f"{line}\n")
            elif line.language and len(line.text) <= LONGEST_HIGHLIGHTED:
                from rich.syntax import Syntax

                code = Syntax("", line.language, theme="ansi_dark").highlight(line.body)
                code.rstrip()
                self.console.print(line.head, code, sep="", soft_wrap=True)
            else:
                fitted = _wrapped(line, self.console.width) if line.wraps else line
                self.console.print(str(fitted), style=line.style, soft_wrap=True)
        self._stream.flush()


def _wrapped(line: Line, columns: int) -> Line:
    """A line break would spoil a command to copy, so the wrapper is not shown its spaces."""
    width = max(columns - max(len(line.head), len(INDENT)), 20)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    text = _QUOTED_COMMAND.sub(lambda found: found[0].replace(" ", "\0"), safe(line.text))
    return line._replace(text="\n".join(map(wrapper.fill, text.split("\n"))).replace("\0", " "))


def safe(text: str) -> str:
    """The text with anything that a terminal would obey written out as an escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def tell(message: str) -> None:
    """Print to stderr. Long work outlives a closed pipe or terminal."""
    with suppress(OSError):
        print(safe(message), file=sys.stderr, flush=True)


def confirmed(question: str) -> bool:
    return (typed_answer(f"{question} [y/N]") or "").lower() in ("y", "yes")


def typed_answer(question: str) -> str | None:
    """Ask the person at the terminal; None is Ctrl-D. What they typed earlier is no answer."""
    with suppress(ImportError):
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(safe(question), end=" ", file=sys.stderr, flush=True)
    return line.strip() if (line := sys.stdin.readline()) else None


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def take_stdin() -> int:
    """A descriptor for stdin. No tool can read from it, or wait on it, any more."""
    taken = os.dup(0)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    return taken


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup. In a pipe it is wide, so that no id or path is broken."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def speaks_utf8(stream: TextIO) -> bool:
    return codecs.lookup(stream.encoding or "utf-8").name == "utf-8"


def say(message: str) -> None:
    print(safe(message))


def print_json(value: Any) -> None:
    from runner.steplog.codec import to_json

    # In any other encoding the line would not be JSON, or not be printable.
    line = to_json(value, ensure_ascii=not speaks_utf8(sys.stdout))
    print(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line), flush=True)


def status_tone(status: str) -> Tone:
    return _STATUS_TONES.get(status, "bad")


def status_style(status: str) -> str:
    return f"bold {STYLES[status_tone(status)]}"


def tokens_text(usage: Usage) -> str:
    """Estimates are marked with a tilde."""
    return f"{'~' if usage.tokens_estimated else ''}{usage.total_tokens:,} tokens"


def cost_text(usage: Usage) -> str:
    return "" if usage.cost is None else f"{'~' if usage.cost_estimated else ''}${usage.cost:,.4f}"


def usage_text(usage: Usage) -> str:
    return f"{tokens_text(usage)}, {cost_text(usage)}" if usage.cost else tokens_text(usage)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s"

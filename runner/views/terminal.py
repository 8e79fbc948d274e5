"""Text from users, models and tools stays text on a terminal."""

import codecs
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from runner.models.interface import Usage

if TYPE_CHECKING:
    from rich.console import Console


# Control codes, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

STATUS_STYLES = {
    "verified": "green",
    "finished": "green",
    "running": "cyan",
    "waiting": "yellow",
    "interrupted": "yellow",
    "limit": "yellow",
}


def safe(text: str) -> str:
    """The text with anything that a terminal would obey written out as an escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def tell(message: str) -> None:
    """Print to stderr. Long work outlives a closed pipe or terminal."""
    with suppress(OSError):
        print(safe(message), file=sys.stderr, flush=True)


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


def print_json(value: Any) -> None:
    from runner.steplog.codec import to_json

    # In any other encoding the line would not be JSON, or not be printable.
    line = to_json(value, ensure_ascii=not speaks_utf8(sys.stdout))
    print(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line), flush=True)


def status_style(status: str) -> str:
    return f"bold {STATUS_STYLES.get(status, 'red')}"


def usage_text(usage: Usage) -> str:
    """Estimates are marked with a tilde."""
    tokens = f"{'~' * usage.tokens_estimated}{usage.total_tokens:,} tokens"
    return f"{tokens}, {'~' * usage.cost_estimated}${usage.cost:.4f}" if usage.cost else tokens


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s"

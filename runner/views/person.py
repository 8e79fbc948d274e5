"""Ask the person at the terminal."""

import os
import sys

from runner.engine.frontend import Approval
from runner.steplog.events import Call
from runner.threads import in_thread
from runner.views.terminal import console, safe

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class TerminalPerson:
    def __init__(self) -> None:
        self._console = console(stderr=True)

    async def approve(self, call: Call, preview: str) -> Approval:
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
        line = await in_thread(_next_line)
        if not line:
            self._console.print()
            raise EOFError
        try:
            return line.decode().strip()
        except UnicodeDecodeError:
            return line.decode(sys.stdin.encoding, errors="replace").strip()


def _next_line() -> bytes:
    try:
        return os.read(sys.stdin.fileno(), 65536)
    except OSError:  # The terminal is gone.
        raise EOFError from None


def person_at_terminal() -> TerminalPerson | None:
    attached = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    return TerminalPerson() if attached else None

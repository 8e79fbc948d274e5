"""A command's output, in bounded memory: its head and tail, and how much lay between."""

import threading
from typing import IO

_KEPT_BYTES = 8 * 1024**2


class Capture:
    def __init__(self, stream: IO[bytes]) -> None:
        self.total = 0
        self._head = bytearray()
        self._tail = bytearray()
        self._reader = threading.Thread(target=self._drain, args=[stream], daemon=True)
        self._reader.start()

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(65536):
                room = _KEPT_BYTES // 2 - len(self._head)
                self._head += chunk[:room]
                self._tail += chunk[room:]
                del self._tail[: -_KEPT_BYTES // 2]
                self.total += len(chunk)

    def finish(self) -> None:
        # Without a sandbox, a process that got away can hold the pipe open for ever.
        self._reader.join(timeout=5)

    def text(self, limit: int = _KEPT_BYTES) -> str:
        kept, half = self._head + self._tail, min(limit, _KEPT_BYTES) // 2
        if self.total > min(limit, _KEPT_BYTES):
            notice = f"\n[... {self.total - 2 * half:,} bytes cut ...]\n".encode()
            kept = kept[:half] + notice + kept[len(kept) - half :]
        return kept.decode(errors="replace")


def combined(stdout: Capture, stderr: Capture, limit: int) -> str:
    """Both within one limit, of which either may use what the other leaves."""
    first = stdout.text(limit - min(stderr.total, limit // 2))
    second = stderr.text(limit - min(stdout.total, limit // 2))
    return join_lines(first, second)


def join_lines(first: str, second: str) -> str:
    return first + ("\n" if first and second and not first.endswith("\n") else "") + second

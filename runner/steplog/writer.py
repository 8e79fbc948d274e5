"""Append events to a step log."""

import os
from pathlib import Path
from typing import Any

import structlog

from runner.steplog.codec import to_data, to_json
from runner.steplog.events import Event
from runner.steplog.reader import LOG_NAME


class LogWriter:
    """The caller holds the run's lock. An event survives a kill once `append` returns."""

    def __init__(self, folder: Path, *, keep_bytes: int = 0) -> None:
        (folder / LOG_NAME).touch(mode=0o600)
        self._file = (folder / LOG_NAME).open("ab", buffering=0)
        # Only a torn last line lies beyond `keep_bytes`.
        self._file.truncate(keep_bytes)
        self._size, self._torn = keep_bytes, False
        self._logger = structlog.BoundLogger(
            self, [structlog.processors.JSONRenderer(_serialize)], {}
        )

    def append(self, event: Event) -> None:
        self._logger.write(**to_data(event))

    def write(self, line: bytes) -> None:
        """Where structlog hands over the rendered line."""
        if self._torn:  # by a full disk; no line may follow half of another
            self._file.truncate(self._size)
        self._torn, rest = True, memoryview(line + b"\n")
        while rest:
            rest = rest[self._file.write(rest) :]
        self._torn, self._size = False, self._size + len(line) + 1

    def sync(self) -> None:
        """Make the log survive a power cut too."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _serialize(data: dict[str, Any], **_: Any) -> bytes:
    line = to_json({"event": data["event"], **data})
    # Some readers split lines at these. A lone surrogate becomes a JSON escape too.
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line.encode(errors="backslashreplace")

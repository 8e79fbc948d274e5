"""Read a step log, whole or as it grows."""

import json
from pathlib import Path
from typing import BinaryIO

from runner.errors import SetupError
from runner.files.archive import Archive
from runner.steplog.codec import from_data
from runner.steplog.events import FORMAT, READABLE_FORMATS, Event, RunStarted
from runner.steplog.state import RunState

LOG_NAME = "steps.jsonl"
SNAPSHOTS = "snapshots"


class LogReader:
    def __init__(self, folder: Path) -> None:
        self.path = folder / LOG_NAME
        self.state = RunState()
        self.events: list[Event] = []
        self.offset = 0
        """Where the whole lines end. What follows is torn, or still being written."""
        self._line = 0

    @property
    def has_begun(self) -> bool:
        return hasattr(self.state, "config")

    def read(self) -> list[Event]:
        """The events not yet read, all applied to `state`."""
        known = len(self.events)
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                for line in file:
                    if not (line.endswith(b"\n") and self._take(line, file)):
                        break
        except OSError as error:
            raise SetupError(f"{self.path}: cannot read the log: {error.strerror}.") from error
        return self.events[known:]

    def _take(self, line: bytes, rest: BinaryIO) -> bool:
        """False for a last line that is not JSON, as a power cut can leave it."""
        try:
            if line.strip():
                self.events.append(self._apply(line))
        except (ValueError, LookupError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError | UnicodeError) and not rest.read(1):
                return False
            raise self._damaged(error) from error
        self._line += 1
        self.offset += len(line)
        return True

    def _apply(self, line: bytes) -> Event:
        data = json.loads(line)
        if (
            self._line == 0
            and isinstance(data, dict)
            and data.get("format", FORMAT) not in READABLE_FORMATS
        ):
            raise SetupError(
                f"{self.path}:1: this log has format {data['format']}, and this release reads "
                f"formats up to {FORMAT}. Upgrade goal-runner."
            )
        event = from_data(data)
        if (self._line == 0) != isinstance(event, RunStarted):
            raise ValueError("a log has one run_started event, on its first line")
        if not 0 <= event.step <= len(self.state.steps):
            raise ValueError(f"step {event.step} cannot come here")
        self.state.apply(event)
        return event

    def _damaged(self, error: Exception) -> SetupError:
        known = type(error) is ValueError
        line = self._line + 1
        return SetupError(
            f"{self.path}:{line}: line {line} is damaged: "
            f"{error if known else 'it is not an event that fits here'}. "
            "Restore the file, or keep a copy and remove the lines from this one on."
        )


def read_log(folder: Path) -> LogReader:
    """A reader at the end of the log: `events` is all of it, and `state` their sum."""
    reader = LogReader(folder)
    reader.read()
    if not reader.has_begun:
        archive = Archive(folder / SNAPSHOTS)
        archive.refresh()
        if len(archive.deltas) > 2 or archive.last_by_run:
            raise SetupError(
                f"{reader.path}: the log has been cut short. The run did begin, and it changed "
                f"files, whose old content is in {archive.folder}. Restore the log from a backup."
            )
        raise SetupError(f"{reader.path}: the run never began, so nothing was done. Run it anew.")
    return reader


def read_state(folder: Path) -> RunState:
    return read_log(folder).state

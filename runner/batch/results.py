"""What a user gets from a batch: its progress, its totals and the sheet of results."""

import csv
import hashlib
import io
import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO

from runner.atomic import keep_old, replacing
from runner.batch.records import PENDING, Outcome
from runner.batch.sheet import RowSheet
from runner.engine.frontend import Watcher
from runner.errors import SetupError
from runner.formats.tables import JsonText, as_json, plain
from runner.formats.tables.spelling import bom_for_new, inert
from runner.result import Result
from runner.views.terminal import console, tell
from runner.wording import counted, one_line

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_SECONDS = 10
_NAMED_FAILURES = 10
_REMEMBERED = 1000
_ADDED = ("status", "answer", "steps", "tokens", "cost", "run_id", "reason", "evidence", "recipe")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}

Cell = str | int | None


@dataclass(frozen=True)
class BatchTotals:
    rows: int
    statuses: dict[str, int]
    tokens: int
    cost: float | None

    @classmethod
    def of(cls, sheet: RowSheet) -> "BatchTotals":
        statuses: Counter[str] = Counter()
        tokens, cost = 0, None
        for outcome in (row.outcome for row in sheet.rows):
            statuses[outcome.status] += 1
            tokens += outcome.tokens or 0
            if outcome.cost is not None:
                cost = outcome.cost + (cost or 0)
        return cls(statuses.total(), dict(statuses.most_common()), tokens, cost and round(cost, 8))

    def count(self, status: str) -> int:
        return self.statuses.get(status, 0)

    @property
    def succeeded(self) -> int:
        return sum(count for status, count in self.statuses.items() if Outcome(status).ok)

    def __str__(self) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        cost = f", ${self.cost:.4f}" if self.cost else ""
        return f"{counted(self.rows, 'row')}: {statuses}. {self.tokens:,} tokens{cost}."


class _OnceEach(Watcher):
    """Says each thing once, however many rows bring it up."""

    def __init__(self) -> None:
        self._tell_once = lru_cache(_REMEMBERED)(tell)

    def notice(self, message: str) -> None:
        self._tell_once(message)


class WorkerView(_OnceEach):
    def ended(self, result: Result) -> None:
        tell(f"{result.run_id} {result.status}")


class BatchView(_OnceEach):
    """A bar on a terminal, and a line now and then in a pipe."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._total = self._done = self._failed = self._named = 0
        self._line_at = time.monotonic()

    def begin(self, batch: str, sheet: RowSheet) -> None:
        totals = BatchTotals.of(sheet)
        self._total, self._done = totals.rows, totals.rows - totals.count(PENDING.status)
        self._failed = self._done - totals.succeeded
        kept = self._done - totals.count("invalid")
        earlier = f", {kept:,} of them done earlier (--fresh starts over)" if kept else ""
        tell(f"Batch {batch}: {counted(self._total, 'row')}{earlier}.")
        for row in sheet.rows:
            if row.outcome.status == "invalid":
                self._name_failure(row.number, row.outcome)
        if sys.stderr.isatty():
            self._start_bar()

    def row_ended(self, number: int, outcome: Outcome) -> None:
        self._done += 1
        if not outcome.ok:
            self._failed += 1
            self._name_failure(number, outcome)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, failed=self._failed)
        elif time.monotonic() - self._line_at > _LINE_SECONDS:
            self._line_at = time.monotonic()
            tell(f"{self._done:,}/{self._total:,} rows, {self._failed:,} failed")

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
            self._bar = None

    def _name_failure(self, number: int, outcome: Outcome) -> None:
        self._named += 1
        if self._named <= _NAMED_FAILURES:
            tell(f"Row {number}: {outcome.status}. {one_line(outcome.reason, 300)}")
        else:
            self.notice("More rows have failed. The results give each one's reason.")

    def _start_bar(self) -> None:
        from rich import progress

        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "rows, {task.fields[failed]} failed",
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=console(stderr=True),
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self._bar.add_task("", total=self._total, completed=self._done, failed=self._failed)
        self._bar.start()


def check_target(path: Path, sources: Iterable[Path]) -> None:
    """Refuse, before any row is paid for, a place that cannot or must not take the results."""
    if any(path.exists() and source.exists() and path.samefile(source) for source in sources):
        raise SetupError(f"-o: {path} is an input of this batch. Name another file.")
    if path.suffix.lower() not in _DELIMITERS:
        raise SetupError(f"-o: cannot tell the format of {path}. End it in .csv, .tsv or .jsonl.")
    full = path.resolve()
    nearest = next(folder for folder in full.parents if folder.exists())
    if full.is_dir() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise SetupError(f"-o: cannot write a file at {path}. Name another place.")
    if full.exists() and not (os.access(full, os.W_OK) and full.stat().st_mode & 0o222):
        raise SetupError(f"-o: {path} is read-only. Name another file.")


class ResultsFile:
    """It is replaced whole or not at all. Content that this batch did not write is kept first."""

    def __init__(self, path: Path, batch: str, home: Path) -> None:
        self._path, self._home = path, home
        self._last_written = home / f"{batch}.results"
        """Holds the hash of what this batch wrote last."""

    def write(self, sheet: RowSheet) -> None:
        target = self._path.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryFile() as content:
                _render(content, sheet, self._path.name)
                fingerprint = _fingerprint(content)
                self._keep_others_content(target, fingerprint)
                content.seek(0)
                with replacing(target) as file:
                    shutil.copyfileobj(content, file)
            self._last_written.write_bytes(fingerprint)
        except OSError as error:
            raise SetupError(
                f"{self._path}: cannot write the results: {error.strerror}. They are safe in the "
                "queue: mend that or name another file, and run the command again."
            ) from None

    def _keep_others_content(self, target: Path, new: bytes) -> None:
        if not (target.is_file() and target.stat().st_size):
            return
        own = self._last_written.read_bytes() if self._last_written.exists() else b""
        with target.open("rb") as old:
            if _fingerprint(old) in (own, new):
                return
        tell(f"Replacing {self._path}. Its old content is in {keep_old(target, self._home)}")


def _fingerprint(file: io.BufferedIOBase) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").digest()


def _render(file: BinaryIO, sheet: RowSheet, name: str) -> None:
    header, delimiter = _header(sheet.columns), _DELIMITERS[Path(name).suffix.lower()]

    def lines() -> Iterable[list[Cell]]:
        return ([*row.cells, *_cells(row.outcome)] for row in sheet.rows)

    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    if delimiter:
        cells = (cell for part in ([header], lines()) for line in part for cell in line)
        file.write(bom_for_new(name, all(str(cell).isascii() for cell in cells)))
        writer = csv.writer(text, delimiter=delimiter)
        writer.writerow(map(inert, header))
        writer.writerows([inert("" if c is None else str(c)) for c in line] for line in lines())
    else:
        keys = [f"{n}_{at + 1}" if n in header[:at] else n for at, n in enumerate(header)]
        for line in lines():
            data = as_json(dict(zip(keys, line, strict=True)))
            # Some readers split lines at these.
            text.write(re.sub("[\x85\u2028\u2029]", lambda c: f"\\u{ord(c[0]):04x}", data) + "\n")
    text.detach()


def _header(columns: list[str]) -> list[str]:
    """The input keeps its names, so ours give way."""
    taken, header = set(map(plain, columns)), list(columns)
    for name in _ADDED:
        while plain(name) in taken:
            name = f"result_{name}"
        header.append(name)
    return header


def _cells(outcome: Outcome) -> list[Cell]:
    cells = {name: getattr(outcome, name) for name in _ADDED}
    if outcome.cost is not None:
        cells["cost"] = JsonText(f"{outcome.cost:.8f}".rstrip("0").rstrip("."))
    return list(cells.values())

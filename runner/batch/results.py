"""Write the results sheet: the input's rows and columns, and how each row ended."""

import codecs
import csv
import hashlib
import io
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from runner.atomic import keep_old, replacing
from runner.batch.records import Outcome
from runner.batch.sheet import Sheet
from runner.errors import SetupError
from runner.formats.tables import JsonText, as_json, plain
from runner.formats.tables.formulas import inert

ADDED = ("status", "answer", "steps", "tokens", "cost", "run_id", "reason", "evidence", "recipe")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}

Cell = str | int | None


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

    def __init__(self, path: Path, batch: str, home: Path, say: Callable[[str], None]) -> None:
        self._path, self._home, self._say = path, home, say
        self._last_written = home / f"{batch}.results"
        """Holds the hash of what this batch wrote last."""

    def write(self, sheet: Sheet) -> None:
        target = self._path.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryFile() as content:
                _render(content, sheet, _DELIMITERS[self._path.suffix.lower()])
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
        self._say(f"Replacing {self._path}. Its old content is in {keep_old(target, self._home)}")


def _fingerprint(file: io.BufferedIOBase) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").digest()


def _render(file: BinaryIO, sheet: Sheet, delimiter: str | None) -> None:
    header = _header(sheet.columns)

    def lines() -> Iterable[list[Cell]]:
        return ([*row.cells, *_cells(row.outcome)] for row in sheet.rows)

    text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    if delimiter:
        # Excel reads UTF-8 only after a BOM. Other readers trip on one, so ASCII goes without.
        cells = (cell for part in ([header], lines()) for line in part for cell in line)
        if not all(str(cell).isascii() for cell in cells):
            file.write(codecs.BOM_UTF8)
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
    for name in ADDED:
        while plain(name) in taken:
            name = f"result_{name}"
        header.append(name)
    return header


def _cells(outcome: Outcome) -> list[Cell]:
    cost = None
    if outcome.cost is not None:
        cost = JsonText(f"{outcome.cost:.8f}".rstrip("0").rstrip("."))
    return [
        outcome.status,
        outcome.answer,
        outcome.steps,
        outcome.tokens,
        cost,
        outcome.run_id,
        outcome.reason,
        outcome.evidence,
        outcome.recipe,
    ]

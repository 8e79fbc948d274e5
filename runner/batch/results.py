"""Write the results sheet: the input's rows and columns, and how each row ended."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from runner.batch.messages import Outcome
from runner.batch.rows import JsonText, Sheet, as_json, plain
from runner.errors import SetupError

ADDED = ("status", "answer", "steps", "tokens", "cost", "run_id", "reason")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-][0-9]*[.,]?[0-9]+(?:[.,][0-9]+)*(?:[eE][+-]?[0-9]+)?%?", re.ASCII)
_LONGEST_NUMBER = 64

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


def write_results(path: Path, sheet: Sheet, outcomes: Sequence[Outcome]) -> None:
    """The file appears whole or not at all."""
    target, delimiter = path.resolve(), _DELIMITERS[path.suffix.lower()]
    partial = target.with_name(f".partial-{os.getpid()}")
    header = _header(sheet.columns)

    def lines() -> Iterator[list[Cell]]:
        return ([*row.cells, *_cells(it)] for row, it in zip(sheet.rows, outcomes, strict=True))

    # Excel reads UTF-8 only after a BOM. Other readers trip on one, so plain ASCII goes without.
    is_ascii = all(str(cell).isascii() for part in ([header], lines()) for r in part for cell in r)
    encoding = "utf-8-sig" if delimiter and not is_ascii else "utf-8"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            if delimiter:
                writer = csv.writer(file, delimiter=delimiter)
                writer.writerow(map(as_text, header))
                writer.writerows(map(as_text, line) for line in lines())
            else:
                _write_json_lines(file, header, lines())
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode & 0o777)
        partial.replace(target)
    except OSError as error:
        raise SetupError(
            f"{path}: cannot write the results: {error.strerror}. They are safe in the queue: "
            "mend that or name another file, and run the command again."
        ) from None
    finally:
        if partial.exists():
            partial.unlink()


def as_text(cell: Cell) -> str:
    """A cell that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = "" if cell is None else str(cell)
    is_number = len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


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
    ]


def _write_json_lines(file: TextIO, header: list[str], lines: Iterable[list[Cell]]) -> None:
    keys = [f"{n}_{at + 1}" if n in header[:at] else n for at, n in enumerate(header)]
    for line in lines:
        text = as_json(dict(zip(keys, line, strict=True)))
        # Some readers split lines at these.
        file.write(re.sub("[\x85\u2028\u2029]", lambda c: f"\\u{ord(c[0]):04x}", text) + "\n")

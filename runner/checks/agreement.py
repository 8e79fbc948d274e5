"""Compare two solutions by meaning: tables by values, and numbers within rounding."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, time
from decimal import Decimal
from io import BufferedReader
from itertools import zip_longest
from typing import cast

from runner.errors import ToolError
from runner.formats.tables import Tables, is_table
from runner.formats.textfile import TextFile
from runner.sandbox.workspace import Workspace
from runner.wording import counted, one_line

Value = Decimal | str

_NUMBER = re.compile(r"(?<![\w.-])-?(?:\d{1,3}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?(?![\w-]|\.\d)")
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,;:'’-]?\s+){5}[^\W\d_]+[^\n]*[.!?]|[^\n]{12}[。！？]")
_SHORT_ANSWER_WORDS = 8


def is_prose(text: str) -> bool:
    """Two right pieces of prose need not be alike, so they are never compared."""
    return bool(_SENTENCE.search(text[:2000]))


def is_comparable(answer: str) -> bool:
    if re.fullmatch(r"(?i)\W*(done|saved|finished|completed?|ok)?\W*", answer):
        return False
    is_short = 0 < len(answer.split()) <= _SHORT_ANSWER_WORDS
    return is_short or not is_prose(answer) or len(_NUMBER.findall(answer)) == 1


def answer_difference(first: str, second: str) -> str | None:
    """The answer "It is 12.5." agrees with "12.50", and "Tern" with "The boat is Tern"."""
    words, numbers = [], []
    for text in (first, second):
        numbers.append([Decimal(found.replace(",", "")) for found in _NUMBER.findall(text)])
        words.append(set(re.findall(r"\w[\w-]*", _NUMBER.sub(" ", text).casefold())))
    is_same = _same_row(*numbers) and (words[0] <= words[1] or words[1] <= words[0])
    if is_same and (numbers[0] or all(words)) and not {"no", "not"} & (words[0] ^ words[1]):
        return None
    return f'the answer is "{one_line(first, 80)}" against "{one_line(second, 80)}"'


def file_difference(first: Workspace, second: Workspace, paths: Iterable[str]) -> str | None:
    """Where the first difference is, in words."""
    for path in sorted(paths):
        digests = [_digest(workspace, path) for workspace in (first, second)]
        if digests[0] == digests[1]:
            continue
        if not all(digests):
            return f"{path} is only in the {'first' if digests[0] else 'second'}"
        try:
            compare = _table_difference if is_table(path) else _text_difference
            found = compare(first, second, path)
        except ToolError:
            found = "has other content"
        if found:
            return f"{path} {found}"
    return None


def _digest(workspace: Workspace, path: str) -> str:
    try:
        with workspace.open(path) as file:
            return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    except ToolError:
        return ""


def _table_difference(first: Workspace, second: Workspace, path: str) -> str | None:
    """Neither the order of rows nor that of columns counts."""
    (columns, rows), (other_columns, other_rows) = _table(first, path), _table(second, path)
    if columns != other_columns:
        return f"has the columns {', '.join(columns)} against {', '.join(other_columns)}"
    if len(rows) != len(other_rows):
        return f"has {counted(len(rows), 'row')} against {len(other_rows):,}"
    for row, other in zip(rows, other_rows, strict=True):
        if not _same_row(row, other):
            shown = [one_line(", ".join(map(str, cells)), 120) for cells in (row, other)]
            return f"has the row ({shown[0]}) against ({shown[1]})"
    return None


def _table(workspace: Workspace, path: str) -> tuple[list[str], list[list[Value]]]:
    with Tables(workspace.root, [path]) as tables:
        found = tables.query("SELECT * FROM result", aliases={"result": path})
        names = [name.casefold() for name in found.columns]
        order = sorted(range(len(names)), key=names.__getitem__)
        rows = [[_value(row[index]) for index in order] for row in found]
    # Texts first, since a rounded number may sort either side of its neighbour.
    rows.sort(key=lambda row: ([c for c in row if isinstance(c, str)], _numbers(row)))
    return sorted(names), rows


def _numbers(row: list[Value]) -> list[Decimal]:
    return [cell for cell in row if isinstance(cell, Decimal)]


def _value(cell: object) -> Value:
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    text = "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())
    is_number = isinstance(cell, float | Decimal) and Decimal(text).is_finite()
    return Decimal(text.replace(",", "")) if is_number or _NUMBER.fullmatch(text) else text


def _text_difference(first: Workspace, second: Workspace, path: str) -> str | None:
    texts = (filter(str.strip, TextFile(side, path).lines()) for side in (first, second))
    for line, other in zip_longest(*texts, fillvalue=""):
        if not _same_row([_value(line)], [_value(other)]):
            return f'has the line "{one_line(line, 120)}" against "{one_line(other, 120)}"'
    return None


def _same_row(first: list[Value] | list[Decimal], second: list[Value] | list[Decimal]) -> bool:
    return len(first) == len(second) and all(map(_same, first, second))


def _same(first: Value, second: Value) -> bool:
    """Numbers may be one unit apart in the last place that both give, from the cents on."""
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    places = min(-int(number.as_tuple().exponent) for number in (first, second))
    return abs(first - second) <= Decimal(10) ** -min(max(places, 2), 6)

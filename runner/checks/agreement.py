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
from runner.files.workspace import Workspace
from runner.formats.tables import Tables, is_table
from runner.formats.textfile import TextFile
from runner.wording import counted, one_line

Value = Decimal | str
Table = dict[str, list[Value]]

_NUMBER = re.compile(r"(?<![\w.-])-?(?:\d{1,3}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?(?![\w-]|\.\d)")
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,;:'’-]?\s+){5}[^\W\d_]+[^\n]*[.!?]|[^\n]{12}[。！？]")
_SHORT_ANSWER_WORDS = 8
_NOISE = Decimal("0.005")
_LIST_MARK = re.compile(r"[,;\n&/]|\b(?:and|or)\b")
_CHANGES_THE_SENSE = {"no", "not", "thousand", "million", "billion", "k", "m"}
_ASKS_FOR_ORDER = re.compile(
    r"(?i)\b(sort|rank|alphabet|(in|by) \w* ?order|ordered|\w+st( \w+)? first)"
)


def is_prose(text: str) -> bool:
    """Two right pieces of prose need not be alike, so they are never compared."""
    return bool(_SENTENCE.search(text[:2000]))


def is_comparable(answer: str) -> bool:
    if re.fullmatch(r"(?i)\W*(done|saved|finished|completed?|ok)?\W*", answer):
        return False
    is_short = 0 < len(answer.split()) <= _SHORT_ANSWER_WORDS
    return is_short or not is_prose(answer) or is_a_figure(answer)


def is_a_figure(answer: str) -> bool:
    return len(_NUMBER.findall(answer)) == 1


def answer_difference(first: str, second: str) -> str | None:
    """The answer "It is 12.5." agrees with "12.50", and "Tern" with "The boat is Tern"."""
    words, numbers, items = [], [], []
    for text in (first, second):
        rest = _NUMBER.sub(" ", text).casefold().strip()
        numbers.append([Decimal(found.replace(",", "")) for found in _NUMBER.findall(text)])
        words.append(re.findall(r"\w[\w-]*", rest))
        items.append(len(_LIST_MARK.findall(rest)))
    fewer, more = sorted(map(set, words), key=len)
    # Where there are several numbers, the order of the words says which is which.
    is_alike = fewer == more and (len(numbers[0]) < 2 or words[0] == words[1])
    only_adds = fewer < more and items[0] == items[1] and not _CHANGES_THE_SENSE & (more - fewer)
    if _same_row(*numbers) and (numbers[0] or fewer) and (is_alike or only_adds):
        return None
    return f'the answer is "{one_line(first, 80)}" against "{one_line(second, 80)}"'


def file_difference(
    first: Workspace, second: Workspace, paths: Iterable[str], task: str = ""
) -> str | None:
    """Where the first difference is, in words."""
    for path in sorted(paths):
        digests = [_digest(workspace, path) for workspace in (first, second)]
        if digests[0] == digests[1]:
            continue
        if not all(digests):
            return f"{path} is only in the {'first' if digests[0] else 'second'}"
        try:
            if is_table(path):
                found = _table_difference(_table(first, path), _table(second, path), task)
            else:
                found = _text_difference(first, second, path)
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


def _table_difference(first: Table, second: Table, task: str) -> str | None:
    """The order of rows, and the names of columns, count only if the task speaks of them."""
    columns, other_columns = list(first), list(second)
    own = [name for name in other_columns if name not in first]
    if len(columns) != len(other_columns) or (own and "column" in task.casefold()):
        return f"has the columns {', '.join(columns)} against {', '.join(other_columns)}"
    paired = [second[name if name in second else own.pop(0)] for name in columns]
    rows, other_rows = (list(map(list, zip(*t, strict=True))) for t in (first.values(), paired))
    if _ASKS_FOR_ORDER.search(task) and not all(map(_same_row, rows, other_rows)):
        orders = zip(map(_direction, first.values()), map(_direction, paired), strict=True)
        if not any(mine and mine == theirs for mine, theirs in orders):
            return "is in another order, or has other rows"
    for side in (rows, other_rows):
        # Texts first, since a rounded number may sort either side of its neighbour.
        side.sort(key=lambda row: ([c for c in row if isinstance(c, str)], _numbers(row)))
    if len(rows) != len(other_rows):
        return f"has {counted(len(rows), 'row')} against {len(other_rows):,}"
    for row, other in zip(rows, other_rows, strict=True):
        if not _same_row(row, other):
            shown = [one_line(", ".join(map(str, cells)), 120) for cells in (row, other)]
            return f"has the row ({shown[0]}) against ({shown[1]})"
    return None


def _table(workspace: Workspace, path: str) -> Table:
    with Tables(workspace.root, [path], settings=workspace.tables) as tables:
        found = tables.rows(path)
        rows = [list(map(_value, row)) for row in found]
        return {name.casefold(): [row[at] for row in rows] for at, name in enumerate(found.columns)}


def _direction(column: list[Value]) -> int:
    """1 for a column that only rises, -1 for one that only falls, and else 0."""
    keys = [(0, cell.casefold()) if isinstance(cell, str) else (1, cell) for cell in column]
    return (keys == sorted(keys)) - (keys == sorted(keys, reverse=True))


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
    return len(first) == len(second) and all(map(same_number, first, second))


def same_number(first: Value, second: Value) -> bool:
    """Numbers may be one unit apart in the last place that both give, from the cents on."""
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    places = min(-int(number.as_tuple().exponent) for number in (first, second))
    gap = abs(first - second)
    return gap <= Decimal(10) ** -min(max(places, 2), 6) and gap <= max(abs(first) / 50, _NOISE)

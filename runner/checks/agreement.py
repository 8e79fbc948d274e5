"""Compare two results by meaning: tables by values, and numbers within rounding."""

import hashlib
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal
from io import BufferedReader
from itertools import zip_longest
from typing import NamedTuple, TypeVar, cast

from runner.errors import ToolError
from runner.formats.tables import Tables, is_table
from runner.formats.tables.settings import Settings
from runner.formats.textfile import TextFile
from runner.sandbox.workspace import Workspace
from runner.wording import counted, one_line

Value = Decimal | str
Table = dict[str, list[Value]]
T = TypeVar("T")

_NUMBER = re.compile(r"(?<![\w.-])-?(?:\d{1,3}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?(?![\w-]|\.\d)")
_SENTENCE = re.compile(r"(?:[^\W\d_]+[,;:'’-]?\s+){5}[^\W\d_]+[^\n]*[.!?]|[^\n]{12}[。！？]")
_PARTLY_READ = ("other_table", "which_table", "json_rows")
_SHORT_ANSWER_WORDS = 8
_NOISE = Decimal("0.005")
_LIST_MARK = re.compile(r"[,;\n&/]|\b(?:and|or)\b")
_CHANGES_THE_SENSE = {"no", "not", "thousand", "million", "billion", "k", "m"}
_ASKS_FOR_ORDER = re.compile(
    r"(?i)\b(sort|rank|alphabet|(in|by) \w* ?order|ordered|\w+st( \w+)? first)"
)


class _SheetContent(NamedTuple):
    table: Table
    rest: list[Value]
    """What the reader leaves out of the table, such as the figures in a row of totals."""


def same_number(first: Decimal, second: Decimal, within: Decimal | None = None) -> bool:
    """Unless `within` is given, 12.34 and 12.35 count as the same: that is a matter of rounding."""
    if within is None:
        places = min(max(min(decimals(first), decimals(second)), 2), 6)
        within = min(Decimal(10) ** -places, max(abs(first) / 50, _NOISE))
    return abs(first - second) <= within


def rounds_to(exact: Decimal, written: Decimal) -> bool:
    """30.85 may be written as 30.9 or 31. To write 2.4 as 2 says something else."""
    is_rough = not decimals(written) and abs(written) < 10
    half_a_unit = Decimal(10) ** -decimals(written) / 2
    return same_number(exact, written, Decimal(0) if is_rough else half_a_unit)


def decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def same_lines(first: str, second: str) -> bool:
    """In any order, as a query need not give its rows in the same order twice."""
    one, other = (_pieces("\n".join(sorted(text.splitlines()))) for text in (first, second))
    return _same_row(one, other)


def _pieces(text: str) -> list[Value]:
    return [*_NUMBER.split(text), *_figures(text)]


def _figures(text: str) -> list[Decimal]:
    return [Decimal(found.replace(",", "")) for found in _NUMBER.findall(text)]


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
        numbers.append(_figures(text))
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
        digests = [digest_of(workspace, path) for workspace in (first, second)]
        if digests[0] == digests[1]:
            continue
        if not all(digests):
            return f"{path} is only in the {'first' if digests[0] else 'second'}"
        try:
            if is_table(path):
                one, other = (_sheets(side, path, first.tables) for side in (first, second))
                found = _sheets_difference(one, other, task)
            else:
                found = _text_difference(first, second, path)
        except ToolError:
            found = "has other content"
        if found:
            return f"{path} {found}"
    return None


def digest_of(workspace: Workspace, path: str) -> str:
    """Empty for what cannot be read."""
    try:
        with workspace.open(path) as file:
            return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    except ToolError:
        return ""


def _sheets(workspace: Workspace, path: str, settings: Settings) -> dict[str, _SheetContent]:
    """By their titles. Any other file of rows has one, with no title."""
    found = {}
    with Tables(workspace.root, [path], settings=settings) as tables:
        for title in tables.text_rows(path).sheets or [""]:
            name = f"{path}#{title}" if title else path
            text = tables.text_rows(name)
            if title and not text.columns:
                continue
            deque(text, maxlen=0)
            beside = text.layout.outside if text.layout else []
            rest: list[Value] = [*_figures(" ".join(" ".join(line.cells) for line in beside))]
            table = tables.rows(name)
            if any(note.kind in _PARTLY_READ for note in table.notes):
                whole = " ".join(TextFile(workspace, path).lines()).replace(",", " ")
                rest = [*sorted(re.findall(r"[^\W\d_]+", whole)), *sorted(_figures(whole))]
            rows = [list(map(_value, row)) for row in table]
            cells = {c.casefold(): [row[at] for row in rows] for at, c in enumerate(table.columns)}
            found[title] = _SheetContent(cells, rest)
    return found


def _sheets_difference(
    first: dict[str, _SheetContent], second: dict[str, _SheetContent], task: str
) -> str | None:
    if len(first) != len(second):
        return f"has the sheets {', '.join(first)} against {', '.join(second)}"
    for (title, one), other in zip(first.items(), _paired(first, second), strict=True):
        found = _table_difference(one.table, other.table, task)
        if not found and not _same_row(one.rest, other.rest):
            found = "differs in a total, or in other lines beside its table"
        if found:
            return f"{found}, in the sheet {title}" if len(first) > 1 else found
    return None


def _paired(first: dict[str, T], second: dict[str, T]) -> list[T]:
    """The second's values in the first's order: by name, and the others by position."""
    own = [name for name in second if name not in first]
    return [second[name if name in second else own.pop(0)] for name in first]


def _table_difference(first: Table, second: Table, task: str) -> str | None:
    """The order of rows, and the names of columns, count only if the task speaks of them."""
    is_renamed = first.keys() != second.keys()
    if len(first) != len(second) or (is_renamed and "column" in task.casefold()):
        return f"has the columns {', '.join(first)} against {', '.join(second)}"
    paired = _paired(first, second)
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


def _same_row(first: Sequence[Value], second: Sequence[Value]) -> bool:
    return len(first) == len(second) and all(map(_same_value, first, second))


def _same_value(first: Value, second: Value) -> bool:
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return same_number(first, second)

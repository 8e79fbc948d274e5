"""Read a sheet of rows, as people really save one: CSV, TSV or JSON Lines."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from runner.charset import BinaryData, decode
from runner.errors import SetupError

MAX_BYTES = 50 * 1024**2
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN = 50

Record = tuple[int, list[str]]


class JsonText(str):
    """A JSON value other than a string, spelled as it was typed."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    """One for each column."""
    problem: str = ""


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: list[str]
    rows: list[Row]


NULL = JsonText("")


def plain(name: str) -> str:
    """A column's name without its letter case, spacing or invisible marks."""
    return re.sub(
        r"[\s_\-\u200b-\u200f\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold()
    )


def read_sheet(path: Path, names: Collection[str] = ()) -> Sheet:
    """`names` are the columns that are hoped for. They tell the header from a title above it."""
    text = _text_of(path)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(r'[\s\[]*\{\s*"', text):
        sheet = _json_sheet(path, text)
    else:
        sheet = _delimited_sheet(path, text, {plain(name) for name in names})
    if not sheet.rows:
        raise SetupError(f"{path}: it has no rows. Write a header, and a line for each row.")
    return sheet


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SetupError(f"{path}: it is over {MAX_BYTES >> 20} MB. Split it into several.")
        decoded = decode(data)
    except OSError as error:
        raise SetupError(f"{path}: cannot read the rows: {error.strerror}. Check --rows.") from None
    except BinaryData:
        raise SetupError(
            f"{path}: this is not text. Save the sheet as CSV, TSV or JSON Lines."
        ) from None
    try:
        data.decode(decoded.encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(
            f"{path}:{line}: this line is not {decoded.encoding} like the rest. Save all as UTF-8."
        ) from None
    return _unfenced(decoded.text.rstrip("\x1a\0"))


def _unfenced(text: str) -> str:
    """Without the code fence that comes along from a chat. Each line keeps its number."""
    opening, whole = re.match(r"(\s*)```\w*[ \t]*(?=[\r\n])", text), text.rstrip()
    if opening and whole.endswith(("\n```", "\r```")):
        return opening[1] + whole[opening.end() : -3]
    return text


def _delimited_sheet(path: Path, text: str, names: set[str]) -> Sheet:
    csv.field_size_limit(MAX_BYTES)
    delimiter, header_line, header = _find_header(text, names)
    if len(header) == 1:  # A spreadsheet quotes only its own delimiter, which is not known here.
        delimiter = _NO_DELIMITER
    # Spaces that line the header up are layout in the rows too.
    padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:] if name)
    columns = [name.strip() for name in header]
    rows = []
    for line, cells in _records(path, text, delimiter, header_line, padded):
        if len(columns) > 1 and [cell.strip().lstrip("\ufeff") for cell in cells] == columns:
            continue  # Two exports, joined end to end.
        problem = ""
        if "".join(cells[len(columns) :]).strip():
            problem = (
                f"it has {len(cells)} cells, and the header has {len(columns)}. "
                f"Put a value that holds {delimiter!r} in double quotes."
            )
        rows.append(Row(line, (cells + [""] * len(columns))[: len(columns)], problem))
    used = [at for at, name in enumerate(columns) if name or any(row.cells[at] for row in rows)]
    if len(used) < len(columns):
        rows = [row._replace(cells=[row.cells[at] for at in used]) for row in rows]
    return Sheet(path, [columns[at] for at in used], rows)


def _find_header(text: str, names: set[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the header's last line, and its cells."""
    best, found = (-1, False, 0, 0), (",", 0, [""])
    for delimiter in _DELIMITERS:
        records = list(islice(_glance(text, delimiter), _HEADER_WITHIN))
        widths = Counter(len(cells) for _, cells in records)
        usual_filled = Counter(_filled(cells) for _, cells in records).most_common(1)
        for line, cells in records:
            named = len(names.intersection(map(plain, cells)))
            is_full = _filled(cells) >= max(usual_filled[0][0], 2)
            score = (named, is_full, widths[len(cells)] if is_full else 0, -line)
            if score > best:
                best, found = score, (delimiter, line, cells)
    return found


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _glance(text: str, delimiter: str) -> Iterator[Record]:
    """The records near the top, under a delimiter that may be the wrong one."""
    top = io.StringIO(text[: 1 << 20], newline="")
    reader = csv.reader(top, delimiter=delimiter)
    with suppress(csv.Error):
        yield from ((reader.line_num, cells) for cells in reader if _filled(cells))


def _records(path: Path, text: str, delimiter: str, skip: int, padded: bool) -> Iterator[Record]:
    """The records that are not blank, each with the line that it starts on."""
    lines = io.StringIO(text, newline="").readlines()[skip:]
    dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": padded}
    at = 0
    while at < len(lines):
        reader = csv.reader(map(lines.__getitem__, range(at, len(lines))), strict=True, **dialect)
        try:
            cells = next(reader)
        except csv.Error:
            # Text after a closing quote does no harm. An open quote would swallow other rows.
            if reader.line_num > 1 or lines[at].count('"') % 2:
                raise SetupError(
                    f"{path}:{skip + at + 1}: a quote opens a value here and is not closed. "
                    'Close it, and write "" for a quote inside a value.'
                ) from None
            cells = _loosely_quoted(lines[at].rstrip("\r\n"), delimiter)
        if _filled(cells):
            yield skip + at + 1, [cell.strip() for cell in cells] if padded else cells
        at += reader.line_num


def _loosely_quoted(line: str, delimiter: str) -> list[str]:
    """Only a cell that is quoted from end to end loses its quotes."""
    mark = re.escape(delimiter)
    cell = rf'(?:^|(?<={mark}))(?: *"((?:[^"]|"")*+)" *|([^{mark}]*))(?:{mark}|$)'
    return [quoted.replace('""', '"') or bare for quoted, bare in re.findall(cell, line)]


def _json_sheet(path: Path, text: str) -> Sheet:
    objects = list(_json_rows(text))
    columns = list(dict.fromkeys(name for _, values, _ in objects for name in values))
    if objects and not columns and objects[0][2]:
        raise SetupError(f"{path}:{objects[0][0]}: {objects[0][2]}")
    rows = [
        Row(line, [_cell(values.get(name)) for name in columns], problem)
        for line, values, problem in objects
    ]
    return Sheet(path, columns, rows)


def _json_rows(text: str) -> Iterator[tuple[int, dict[str, Any], str]]:
    """A line at a time, but an array of objects, or an object over several lines, is read too."""
    decoder = json.JSONDecoder(parse_float=JsonText, parse_int=JsonText, strict=False)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    between = re.compile(r"[\s,\[\]\ufeff]*" if re.match(r"\s*\[", text) else r"[\s,\ufeff]*")
    at, line, counted = 0, 1, 0
    while (at := between.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            why = "it holds half a character" if isinstance(error, UnicodeError) else error
            yield (
                line,
                {},
                f'{getattr(error, "msg", why)}. Write each row like {{"name": "value"}}.',
            )
            at = text.find("\n", counted) + 1 or len(text)
        else:
            yield line, value, ""


def _cell(value: Any) -> str:
    if value is None:
        return NULL
    return value if isinstance(value, str) else JsonText(as_json(value))


def as_json(value: Any) -> str:
    if isinstance(value, JsonText):
        return value or "null"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(k)}: {as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)

"""The cells of a delimited file, a JSON file or a log, as text."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from runner.charset import BinaryData, Encoding, detect_file
from runner.errors import ToolError
from runner.formats.textfile import as_stated

MAX_CELL = 50 << 20
MAX_JSON = 256 << 20
GLANCE = 1 << 20


class Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str = ""
    """What is wrong with this row alone, and how to mend it."""


class JsonText(str):
    """A value other than a string, from JSON or a workbook, spelled as JSON spells it."""


NULL = JsonText("")


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Unpacked, if it is compressed."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"\x1f\x8b":
            yield file
            return
        try:
            yield cast("BinaryIO", gzip.GzipFile(fileobj=file))
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise ToolError(f"{path.name} is damaged or cut off. Fetch it again.") from None


def count_lines(path: Path) -> int:
    with _opened(path) as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(GLANCE), b""))


def encoding_of(path: Path, name: str, whole: bool = True, stated: str = "") -> Encoding:
    with _opened(path) as file:
        start = file.read(GLANCE) + file.readline(999)
        file.seek(0)
        try:
            found = detect_file(file if whole else io.BytesIO(start))
        except BinaryData:
            raise ToolError(
                f"{name}: this is not text. Save the sheet as CSV, TSV, JSON Lines or xlsx."
            ) from None
    return as_stated(found, stated, start, name)


def lines_of(path: Path, encoding: Encoding, strays: list[int]) -> Iterator[str]:
    """The lines, with their ends. `strays` gets each line that has bytes of another encoding."""
    errors = "replace" if encoding.name.startswith(("utf-16", "utf-32")) else "surrogateescape"
    stray, fenced, begun = re.compile("[\udc80-\udcff]"), False, False
    with _opened(path) as file:
        file.seek(len(encoding.bom))
        with io.TextIOWrapper(file, encoding.name, errors, newline="") as text:
            for number, line in enumerate(text, 1):
                if not line.isascii() and stray.search(line):
                    strays.append(number)
                    line = stray.sub("\ufffd", line)
                if not begun and line.strip():  # A code fence comes along from a chat.
                    begun, fenced = True, bool(re.fullmatch(r"\s*```\w*\s*", line))
                if fenced and re.fullmatch(r"\s*```\w*\s*", line):
                    line = "\n"
                yield line.rstrip("\x1a\0").lstrip("\ufeff")


def escapes_by_backslash(lines: list[str], delimiter: str) -> bool:
    """Whether a quote inside a value is written \\", as MySQL and PHP do, in place of ""."""

    def faults(lines: Iterable[str]) -> int:
        reader, count = csv.reader(lines, delimiter=delimiter, strict=True), 0
        while True:
            try:
                deque(reader, 0)
                return count
            except csv.Error:
                count += 1

    return '\\"' in "".join(lines) and faults(map(unescaped, lines)) < faults(lines)


def unescaped(line: str) -> str:
    return re.sub(r'\\[\\"]', lambda found: '""' if found[0][1] == '"' else "\\", line)


def glance(lines: list[str], delimiter: str) -> Iterator[Record]:
    """The records in some lines, under a delimiter that may be the wrong one."""
    csv.field_size_limit(MAX_CELL)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip():
                yield Record(line, cells)
            line = reader.line_num + 1


def delimited(name: str, lines: Iterable[str], delimiter: str, padded: bool) -> Iterator[Record]:
    """The records that are not blank, each with the line that it starts on."""
    csv.field_size_limit(MAX_CELL)
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for last in lines:  # noqa: UP028
            yield last

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # Text after a closing quote does no harm. An open quote would swallow other rows.
            if reader.line_num > line or last.count('"') % 2:
                raise ToolError(
                    f"{name}:{line}: a quote opens a value here and is not closed. "
                    'Close it, and write "" for a quote inside a value.'
                ) from None
            cells = _loosely_quoted(last.rstrip("\r\n"), delimiter)
        if "".join(cells).strip():
            yield Record(line, [cell.strip() for cell in cells] if padded else cells)


def _loosely_quoted(line: str, delimiter: str) -> list[str]:
    """Only a cell that is quoted from end to end loses its quotes."""
    mark = re.escape(delimiter)
    pad = " *" if delimiter == "\t" else r"[ \t]*"
    cell = rf'(?:^|(?<={mark}))(?:{pad}"((?:[^"]|"")*+)"{pad}|([^{mark}]*))(?:{mark}|$)'
    return [inner.replace('""', '"') or bare for inner, bare in re.findall(cell, line)]


# JSON

Object = tuple[int, dict[str, Any], str]
DECODER = json.JSONDecoder(
    parse_float=JsonText, parse_int=JsonText, parse_constant=JsonText, strict=False
)


def json_objects(text: str, line: int = 1) -> Iterator[Object]:
    """A line at a time, but an array of objects, or an object over several lines, is read too."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    marks = r"\[\]" if re.match(r"(?:\s|(?://|#).*)*+\[", text) else ""
    between = re.compile(rf"(?:[\s,{marks}\ufeff\x1e]+|(?://|#).*)*")
    at = counted = 0
    while (gap := between.match(text, at)) and (at := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = DECODER.raw_decode(text, at)
            if not isinstance(value, dict):
                raise ValueError("it is not an object")
            if "\\u" in text[counted:at]:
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


def json_cell(value: Any) -> str:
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


# Logs

_SAMPLED_LINES = 1000
_MOST_COLUMNS = 30
_LONGEST_PARSED = 10_000
_ISO_TIME = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(Z\b|[+-]\d\d:?\d\d\b)?"
)
_WEB_TIME = re.compile(r"(\d\d)/([A-Z][a-z]{2})/(\d{4}):(\d\d:\d\d:\d\d)( [+-]\d{4})?")
_SYSLOG = re.compile(r"(?P<time>[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d) (?P<host>\S+) ")
_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL|SEVERE"
_LEVEL = re.compile(rf"\b({_LEVELS})\b|\[((?i:{_LEVELS}))\]")
_PARTS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![\w./])(?P<ip>\d{1,3}(?:\.\d{1,3}){3})(?!\w|\.\d)",
        r"\b(?P<method>GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) (?P<url>[^\s\"]+)"
        r"(?: HTTP/[\d.]+)?\"?(?: (?P<status>[1-5]\d\d)\b(?: (?P<bytes>\d+)(?!\S| ms))?)?",
        r'(?<=[\d-]) "(?P<referrer>[^"]*)" "(?P<user_agent>[^"]*)"',
        r"(?<![\w.])(?P<milliseconds>\d+(?:\.\d+)?) ?ms\b",
    )
]
_PAIR = re.compile(r"(?<![^\s,;(\[])([A-Za-z_]\w{0,30})=(?:\"([^\"]*)\"|([^\s,;)\]]*))")


def starts_like_a_log(lines: list[str]) -> bool:
    """A sheet that is saved under a log's name starts with its header."""
    first = next((line for line in lines if line.strip() and line[0] != "#"), "")
    return bool(_parts(first).keys() & {"time", "level", "url"})


def log_rows(lines: Iterator[str]) -> tuple[list[str], Iterator[Record]]:
    """The columns and the rows. A part is a column if one in fifty of the first lines has it."""
    numbered = ((n, line.rstrip("\r\n")) for n, line in enumerate(lines, 1) if line.strip())
    top = list(islice(numbered, _SAMPLED_LINES))
    counts = Counter(name for _, line in top for name in _parts(line))
    columns = [name for name in counts if 50 * counts[name] >= len(top)][:_MOST_COLUMNS]

    def record(number: int, line: str) -> Record:
        parts = _parts(line)
        return Record(number, [line, *(parts.get(name, "") for name in columns)])

    return ["line", *columns], (record(*each) for each in chain(top, numbered))


def _parts(line: str) -> dict[str, str]:
    line = line[:_LONGEST_PARSED]
    parts, start = {}, 0
    if found := _SYSLOG.match(line):  # With no year, its time stays text.
        parts = found.groupdict()
    elif found := _WEB_TIME.search(line):
        parts["time"] = "{} {} {} {}{}".format(*found.groups(""))
    elif found := _ISO_TIME.search(line):
        parts["time"] = "{}-{}-{} {}{}".format(*found.groups(""))
    if found and found.start() <= 1:
        start = found.end()
    if level := _LEVEL.search(line, 0, start + 60):
        parts["level"], start = (level[1] or level[2]).upper(), max(start, level.end())
    if start:
        parts["message"] = line[start:].lstrip("]:|- \t")
    for pattern in _PARTS:
        if found := pattern.search(line):
            parts |= {name: value for name, value in found.groupdict().items() if value}
    pairs = {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(line)}
    return parts | {key: value for key, value in pairs.items() if key not in (*parts, "line")}

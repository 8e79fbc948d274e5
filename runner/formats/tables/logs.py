"""A log as a table: each line, and the parts that logs commonly have."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from runner.formats.tables.records import Record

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

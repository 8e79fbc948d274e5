"""The rule behind one example of a file's old and new name.

A small model gets one name right far more often than a regular expression for all of them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from runner.errors import ToolError
from runner.files.globs import look

_WORD = re.compile(r"[^\W\d_]+|[0-9]+")
_CASES: list[Callable[[str], str]] = [str, str.lower, str.upper, str.title, str.capitalize]
_LONGEST_NAME = 255
_MOST_SPANS = 12
# What is packed, signed or kept beside another file adds its ending to that file's own.
_ADDED = "gz|bz2|xz|zst|lz4?|lzma|br|z|gpg|pgp|asc|age|enc|sig|md5|sha[0-9]+|bak|orig|xmp|map|part"
_ENDING = re.compile(
    r"(?i)(?<=.)(?:\.(?:[a-z][a-z0-9]{0,3}|7z|jsonl|ndjson|sqlite3?|parquet|fast[aq])"
    rf"(?:\.(?:{_ADDED}))+|\.(?:log|7z|zip|tar)(?:\.[0-9]{{1,3}})(?:\.(?:{_ADDED}))*"
    r"|\.(?:tar\.\w+|d\.ts|min\.(?:js|css)(?:\.map)?)|\.[0-9]*[a-z][a-z0-9]*)\Z"
)


class Name(NamedTuple):
    stem: str
    suffix: str


def split_name(name: str) -> Name:
    """`site.tar.gz` ends in `.tar.gz`. `Dr. Lee` and `plan 1.2` have no ending."""
    ending = _ENDING.search(name)
    return Name(name[: ending.start()], ending[0]) if ending else Name(name, "")


def in_natural_order(paths: Iterable[str]) -> list[str]:
    """As a file manager lists them: `Take 9` before `take 10`."""

    def key(name: str) -> list[str | int]:
        parts = re.split(r"([0-9]+)", unicodedata.normalize("NFKD", name).casefold())
        return [int(part) if at % 2 else part for at, part in enumerate(parts)]

    def path_key(path: str) -> list[list[str | int]]:
        *folders, name = path.split("/")
        return [key(part) for part in (*folders, split_name(name).stem)]

    return sorted(sorted(paths), key=path_key)


def renamed(paths: list[str], old: str, new: str) -> dict[str, str]:
    """The new path of each file that is like the example. A series follows the order given."""
    rule = Rule(old, new)
    alike = [path for path in map(PurePosixPath, paths) if rule.apply(path.name, 1)]
    place = next((at for at, path in enumerate(alike, 1) if look(path.name) == look(old)), 1)
    rule = Rule(old, new, place)
    if rule.apply(old, place) != new:
        raise ToolError(
            f"Nothing was changed: by name, {old} is number {place} of the files, so it would not "
            f"become {new}. Give the first, {alike[0].name}, as the example. For another order, "
            "use a script."
        )
    names = (rule.apply(path.name, number) for number, path in enumerate(alike, 1))
    return {
        str(path): str(path.with_name(name))
        for path, name in zip(alike, names, strict=True)
        if name
    }


@dataclass
class _Span:
    """A stretch of the old name, and what the new name makes of it."""

    start: int
    end: int
    made: str
    is_plain: bool = True
    """It is made of whole words, so it may join its neighbour."""
    width: int = 0
    gaps: dict[str, str] = field(default_factory=dict)

    def of(self, text: str, example: str) -> str:
        case = next((c for c in _CASES if c(self._spaced(example)) == self.made), str)
        return str(int(text)).zfill(self.width) if self.width else case(self._spaced(text))

    def _spaced(self, text: str) -> str:
        def changed(gap: re.Match[str]) -> str:
            return self.gaps.get(gap[0], "".join(self.gaps.get(mark, mark) for mark in gap[0]))

        return re.sub(r"[\W_]+", changed, text)


class Rule:
    """Words that the example drops must be in a name as they are. Other words may be any."""

    def __init__(self, old: str, new: str, place: int = 1) -> None:
        """`place` is the example's number among the files."""
        self._old, self._new, self._place = split_name(old), split_name(new), place
        if not (old and new) or old == new or max(len(old), len(new)) > _LONGEST_NAME:
            raise ToolError("Give one file's name as it is, and as it should be.")
        if twice := re.search(r"(?<!\d)(\d\d)[-_.]\1[-_.]\d{4}", old):
            raise ToolError(f"{twice[1]} is both the day and the month. Show it on another file.")
        self._pieces = _joined(self._old.stem, _pieces(self._old.stem, self._new.stem))
        spans = [piece for piece in self._pieces if isinstance(piece, _Span)]
        self._is_all_new = not spans
        self._cuts = sorted(
            {0, len(self._old.stem)} | {at for s in spans for at in (s.start, s.end)}
        )
        self._pattern = "".join(f"({self._segment(a, b, spans)})" for a, b in pairwise(self._cuts))
        if len(spans) > _MOST_SPANS or new not in (self.apply(old, 1), self.apply(old, place)):
            raise ToolError(f"No rule leads from {old} to {new}. Use a script.")

    def apply(self, name: str, number: int) -> str | None:
        """None for a name that is unlike the example. `number` counts the files from 1."""
        import regex

        path, old = split_name(name), self._old
        try:
            found = regex.fullmatch(self._pattern, path.stem, timeout=1)
        except TimeoutError:
            return None
        if not found or (suffix := self._suffix(path.suffix)) is None:
            return None
        places = [found.start(group) for group in range(1, len(self._cuts))] + [len(path.stem)]
        at = dict(zip(self._cuts, places, strict=True))
        stem = "".join(
            self._counted(piece, number)
            if isinstance(piece, str)
            else piece.of(
                path.stem[at[piece.start] : at[piece.end]], old.stem[piece.start : piece.end]
            )
            for piece in self._pieces
        )
        return stem + suffix

    def _suffix(self, suffix: str) -> str | None:
        """None if the example changes an ending that this is not."""
        old, new = self._old, self._new
        if old.suffix == new.suffix or (old.suffix and new.suffix.startswith(f"{old.suffix}.")):
            is_lowered = "".join(new).islower() and any(map(str.isupper, old.stem))
            return (suffix.lower() if is_lowered else suffix) + new.suffix.removeprefix(old.suffix)
        if suffix.lower() == old.suffix.lower():
            return new.suffix
        dropped = old.suffix.removeprefix(new.suffix)
        is_unpacked = dropped != old.suffix and suffix.endswith(dropped)
        return suffix.removesuffix(dropped) if is_unpacked else None

    def _counted(self, constant: str, number: int) -> str:
        """A new 01 or 001 starts a series, as does a 1 in a name that keeps nothing of the old.

        The example may also come later in the series, if it has its own place for a number.
        """
        zeros = r"(?<!\d)0*" if self._is_all_new else r"(?<![\d.-])(?=\d{3})0+"
        if not self._is_all_new and len(re.findall(r"\d", constant)) == 2:
            zeros = r"(?<![^\W_])0"  # A lone 01 is no part of a date or a version.
        series = rf"{zeros}(?:1|{self._place})(?!.*\d)"
        return re.sub(series, lambda found: str(number).zfill(len(found[0])), constant)

    def _segment(self, start: int, end: int, spans: list[_Span]) -> str:
        old = self._old.stem
        text = old[start:end]
        is_kept = any(span.start <= start and end <= span.end for span in spans)
        if self._is_all_new or text == old or (is_kept and re.search(r"[^\W\d_]", text)):
            is_number = any(span.width and span.start == start for span in spans)
            return "[0-9]+" if is_number else ".+?"

        def generalised(part: re.Match[str]) -> str:
            if not part[1]:
                return re.escape(part[0])
            before, after = old[: start + part.start()][-1:], old[start + part.end() :][:1]
            is_fixed = before.isdigit() or after.isdigit() or len(_WORD.findall(text)) > 2
            return f"[0-9]{{{len(part[0])}}}" if is_fixed else "(?<![0-9])[0-9]+(?![0-9])"

        return re.sub(r"([0-9]+)|[^0-9]+", generalised, text)


def _pieces(old: str, new: str) -> list[_Span | str]:
    """The new name, cut into what comes from the old one and what does not."""
    pieces: list[_Span | str] = []
    for text in filter(None, re.split(f"({_WORD.pattern})", new)):
        taken = [piece for piece in pieces if isinstance(piece, _Span)]
        pieces += (_sources(old, text, taken) if _WORD.fullmatch(text) else []) or [text]
    return pieces


def _sources(old: str, word: str, taken: list[_Span]) -> list[_Span]:
    words = list(_WORD.finditer(old))
    found = [_Span(*w.span(), word) for w in words if w[0].casefold() == word.casefold()]
    if not found and word.isdigit():
        numbers = [w for w in words if w[0].isdigit()]
        padded = (w for w in numbers if int(w[0]) == int(word))
        width = len(word) if word.startswith("0") else 1
        found = [_Span(*w.span(), word, False, width) for w in padded] or [
            _Span(at, at + len(word), word, False)
            for w in numbers
            for at in range(w.start(), w.end() - len(word) + 1, 2)
            if len(word) % 2 == len(w[0]) % 2 == 0 and old.startswith(word, at)
        ]
        if not found:
            return _run_together(old, word, taken)
    free = [s for s in found if all(s.end <= t.start or t.end <= s.start for t in taken)] or found
    after = taken[-1].end if taken else 0
    return sorted(free, key=lambda span: span.start < after)[:1]


def _run_together(old: str, digits: str, taken: list[_Span]) -> list[_Span]:
    """As when 2026-03-14 becomes 20260314."""
    for size in (4, 2):
        if len(digits) > size and (first := _sources(old, digits[:size], taken)):
            rest = _sources(old, digits[size:], [*taken, *first])
            if rest and not any(span.width for span in first + rest):
                return [_Span(span.start, span.end, span.made, False) for span in first + rest]
    return []


def _joined(old: str, pieces: list[_Span | str]) -> list[_Span | str]:
    """Words that stay side by side are one stretch, which may have more or fewer in other names."""
    joined: list[_Span | str] = []
    for piece in pieces:
        gap = joined[-1] if joined and isinstance(joined[-1], str) else ""
        last = joined[-1 - bool(gap)] if len(joined) > bool(gap) else None
        if isinstance(piece, str):
            joined[len(joined) - bool(gap) :] = [gap + piece]
        elif isinstance(last, _Span) and _continues(old, last, gap, piece):
            last.gaps[old[last.end : piece.start]] = gap
            last.end, last.made = piece.end, last.made + gap + piece.made
            del joined[len(joined) - bool(gap) :]
        else:
            joined.append(piece)
    return joined


def _continues(old: str, last: _Span, gap: str, piece: _Span) -> bool:
    between = old[last.end : piece.start]
    is_next = last.end <= piece.start and not _WORD.search(between + gap)
    is_alike = last.gaps.get(between, gap) == gap and bool(between or not gap)
    return last.is_plain and piece.is_plain and is_next and is_alike

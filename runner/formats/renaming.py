"""The rule behind one example of a file's old and new name.

A small model gets one name right far more often than a regular expression for all of them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath

from runner.errors import ToolError

_WORD = re.compile(r"[^\W\d_]+|[0-9]+")
_CASES: list[Callable[[str], str]] = [str, str.lower, str.upper, str.title, str.capitalize]
_LONGEST_NAME = 255
_MOST_SPANS = 12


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

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = PurePosixPath(old), PurePosixPath(new)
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
        if len(spans) > _MOST_SPANS or (self.apply(old, 1) or "") != new:
            raise ToolError(f"No rule leads from {old} to {new}. Use a script.")

    def apply(self, name: str, number: int) -> str | None:
        """None for a name that is unlike the example. `number` counts the files from 1."""
        import regex

        path, old, new = PurePosixPath(name), self._old, self._new
        try:
            found = regex.fullmatch(self._pattern, path.stem, timeout=1)
        except TimeoutError:
            return None
        if not found or (old.suffix != new.suffix and path.suffix.lower() != old.suffix.lower()):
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
        is_lowered = new.name.islower() and any(map(str.isupper, old.stem))
        kept = path.suffix.lower() if is_lowered else path.suffix
        return stem + (kept if old.suffix == new.suffix else new.suffix)

    def _counted(self, constant: str, number: int) -> str:
        """A new 001 starts a series, and so does a 1 in a name that keeps nothing of the old."""
        one = r"(?<!\d)0*1(?!\d)" if self._is_all_new else r"(?<![\d.-])00+1(?!\d)"
        return re.sub(rf"{one}(?!.*\d)", lambda one: str(number).zfill(len(one[0])), constant)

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

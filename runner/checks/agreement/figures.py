"""Numbers and dates, however they are spelled: when two are the same, and where a text has them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from runner.formats.tables.dates import date_in_text, moments_of
from runner.formats.tables.numbers import UNIT, amount_of

_SCALES = {"k": 3, "K": 3, "thousand": 3, "M": 6, "Mio": 6, "million": 6}
_SCALES |= {"bn": 9, "B": 9, "Mrd": 9, "billion": 9}
_MEASURES = "[kcm]?m|[km]?g|lbs?|oz|mi|ft|m?l|k?Wh?|[kKMGT]i?B|°[CF]"
_DIGITS = r"[0-9]{1,3}(?:[ \xa0\u202f'’][0-9]{3})+(?:[.,][0-9]+)?|[0-9]+(?:[.,][0-9]+)*"
# Only the Latin alphabet makes a code of digits: other scripts put no space before a number.
_FIGURE = re.compile(
    rf"(?<![A-Za-z0-9_])(?<![0-9][.,:])(?<![A-Za-z][-/])(?:"
    r"(?P<stamp>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?|[0-9]{4}-[01][0-9]|0[0-9]+|[0-9]{16,})|"
    rf"(?P<amount>(?:(?<![0-9%])[-−])?(?:(?:{UNIT.pattern})(?<!%) ?[-−]?)?(?:{_DIGITS})"
    rf"(?:[eE][+-][0-9]{{1,3}})?)(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?"
    rf"(?:[ \xa0\u202f]?(?P<unit>{UNIT.pattern}|{_MEASURES})(?![0-9]))?"
    r")(?![A-Za-z0-9_]|[.,][0-9])"
)
_NUMBERING = re.compile(r"(?m)^[ \t#*>(]*[0-9]{1,2}[.)][*]*(?=[ \t]+\S)")
_MOST_PLACES = 6
"""A number with more decimals than this was not rounded: it has a float's noise."""


class Number(NamedTuple):
    value: float
    places: int
    """How many decimals were written. Below zero for "1.2 million"."""
    unit: str = ""


class Figure(NamedTuple):
    text: str
    start: int
    meanings: tuple[Number | str, ...]
    """The likeliest first. A date, a time or a code is text in one spelling."""


def number_of(text: str, mark: str) -> Number | None:
    """A code, such as 007 or the number of a card, is no number."""
    if not (found := amount_of(text, mark)) or re.fullmatch(r"-?[0-9]{16,}|\+[0-9]{8,}", text):
        return None
    digits, unit = found
    # Python writes a whole float as 12.0, which says nothing of rounding.
    places = max(decimals(Decimal(digits.removesuffix(".0").rstrip("-") or 0)), 0)
    return Number(float(digits), places, unit) if math.isfinite(float(digits)) else None


def decimal_mark(texts: Iterable[str]) -> str:
    """A point, unless some number can only be read with a comma."""
    with_comma = (text for text in texts if "," in text or text.count(".") > 1)
    return "," if any(amount_of(t, ",") and not amount_of(t, ".") for t in with_comma) else "."


def slack(places: int, other_places: int, size: float) -> float:
    """How far rounding can set apart two numbers of this size, written with so many decimals."""
    fewer, more = sorted((places, other_places))
    if fewer > _MOST_PLACES:
        return size * 1e-9
    if fewer == more:  # 12.345 is rounded up by one program and down by another.
        return 1.001 * 10.0**-fewer if fewer >= 2 and size >= 100 * 10.0**-fewer else 0
    if fewer < 0 or fewer >= 2 or (fewer == 1 and more > 2 and size >= 1):
        return 0.5001 * 10.0**-fewer
    return 0.005001 if size >= 1 else size * 1e-6


def same_meaning(first: Number | str, second: Number | str) -> bool:
    """A unit that one leaves out makes no difference, and 12% may be written 0.12."""
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    if first.unit and second.unit and first.unit != second.unit:
        return False
    pairs = [(first, second)]
    for one, other in ((first, second), (second, first)):
        if one.unit == "%" and not other.unit:
            pairs.append((Number(one.value / 100, one.places + 2), other))
    return any(
        abs(a.value - b.value) <= slack(a.places, b.places, max(abs(a.value), abs(b.value)))
        for a, b in pairs
    )


def same_figure(first: Figure, second: Figure) -> bool:
    """A figure with two meanings is taken in its other one only beside a figure with one."""
    if len(first.meanings) == len(second.meanings) or isinstance(first.meanings[0], Number):
        return same_meaning(first.meanings[0], second.meanings[0])
    return any(meaning in second.meanings for meaning in first.meanings)


def figures_in(text: str) -> list[Figure]:
    """In their order. The numbering of a list is left out."""
    found = []

    def take_date(match: re.Match[str]) -> str:
        if days := tuple(dict.fromkeys(moments_of(match[0].strip(". ")).values())):
            found.append(Figure(match[0].strip(". "), match.start(), days))
        return " " * len(match[0]) if days else match[0]

    rest = _NUMBERING.sub(lambda match: " " * len(match[0]), date_in_text().sub(take_date, text))
    matches = list(_FIGURE.finditer(rest))
    marks = ".," if decimal_mark(match["amount"] or "" for match in matches) == "." else ",."
    for match in matches:
        found += _figures_of(match, marks)
    return sorted(found, key=lambda figure: figure.start)


def _figures_of(match: re.Match[str], marks: str) -> Iterator[Figure]:
    numbers = [number for mark in marks if (number := number_of(match["amount"] or "", mark))]
    if not numbers:
        yield Figure(match[0], match.start(), (re.sub("^0(?=.:)|(?<=:..):00$", "", match[0]),))
        return
    power, unit = _SCALES.get(match["scale"], 0), match["unit"] or ""
    unit = (amount_of(f"1{unit}", ".") or ("", unit.removesuffix("s")))[1]
    scaled = (Number(n.value * 10**power, n.places - power, n.unit or unit) for n in numbers)
    yield Figure(match[0], match.start(), tuple(dict.fromkeys(scaled)))


def without_figures(text: str, figures: Iterable[Figure]) -> str:
    """The text at its full length, with a mark in place of each figure."""
    letters = list(text)
    for figure in figures:
        letters[figure.start : figure.start + len(figure.text)] = "#".ljust(len(figure.text))
    return "".join(letters)


def ungrounded(text: str, sources: Iterable[str]) -> list[str]:
    """The figures in `text` that no source holds, in any spelling or before rounding."""
    if not (claims := figures_in(text)):
        return []
    values: set[float] = set()
    stamps: set[str] = set()
    for source in sources:
        # A comma or a space may part two cells or lie inside a number, so each is tried.
        pieces = {*source.splitlines(), *re.split(r"[,;\n]", source), *source.split()}
        known = [figure for piece in pieces if _has_digit(piece) for figure in figures_in(piece)]
        for meaning in (meaning for figure in known for meaning in figure.meanings):
            if isinstance(meaning, Number):
                values.add(meaning.value)
            else:  # A year, a month or a day may be named alone.
                stamps |= {meaning, meaning[:7], meaning[:10], meaning[11:16].removeprefix("0")}
                values.update(map(float, re.findall("[0-9]{1,15}", meaning)))
        values.update(map(float, re.findall(r"(?<![0-9.])(?:19|20)[0-9]{2}(?![0-9])", source)))
    held = sorted(values | set(map(abs, values)))  # A loss of 500 is -500.

    def is_held(meaning: Number | str) -> bool:
        if isinstance(meaning, str):
            return meaning in stamps
        reach = _reach(meaning)
        for scale in (1, 100) if meaning.unit == "%" else (1,):
            at = bisect_left(held, (meaning.value - reach) / scale)
            if at < len(held) and held[at] <= (meaning.value + reach) / scale:
                return True
        return False

    return list(dict.fromkeys(c.text for c in claims if not any(map(is_held, c.meanings))))


def _has_digit(text: str) -> bool:
    return bool(re.search("[0-9]", text))


def _reach(written: Number) -> float:
    """How far from a written number the exact one may be. 1,200 may stand for 1,234."""
    places, size = written.places, abs(written.value)
    if not places and size < 10 and written.unit != "%":
        return 1e-9
    if not places and 1000 <= size < 1e15:
        digits = str(int(size))
        places = max(len(digits.rstrip("0")), 2) - len(digits) if size % 100 == 0 else 0
    return 0.5001 * 10.0**-places + size * 1e-12


def rounds_to(exact: Decimal, written: Decimal) -> bool:
    """30.85 may be written as 30.9 or 31. To write 2.4 as 2 says something else."""
    is_rough = not decimals(written) and abs(written) < 10
    return abs(exact - written) <= (0 if is_rough else Decimal(10) ** -decimals(written) / 2)


def decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def same_line(first: str, second: str) -> bool:
    """The same words, and the same figures but for rounding."""
    if first == second:
        return True
    one, other = figures_in(first), figures_in(second)
    is_alike = without_figures(first, one).split() == without_figures(second, other).split()
    return is_alike and len(one) == len(other) and all(map(same_figure, one, other))


def same_lines(first: str, second: str) -> bool:
    """In any order, as a query need not give its rows in the same order twice."""
    one, other = (sorted(text.replace(",", ", ").splitlines()) for text in (first, second))
    return len(one) == len(other) and all(map(same_line, one, other))

"""Spell a value as text: plainly, or in the form that the cells around it have.

Text that a spreadsheet would run as a formula gets an apostrophe before it, which our reader takes
off again.
"""

import codecs
import json
import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import product
from typing import Any

from runner.formats.tables.names import literal, suffix

Example = tuple[str, Any]
"""A cell's text, and the value that it was read as."""

_DIGITS = re.compile(r"[.,]?[0-9](?:[0-9.,'’ \xa0\u202f\u2009]*[0-9])?")
DELIMITERS = {".csv": ",", ".tsv": "\t"}
# These two patterns mean the same in Python and in DuckDB.
_SIGN = r"[\t\r]|[\x00-\x20]*[=+\-@＝＋－＠]"
# A number, an amount, a duration, a phone number or a dash: nothing that could call a function.
_HARMLESS = (
    r" *(-+|\+|[+-][0-9]+(:[0-9.]+)+|"
    r"[+-] ?[$€£¥]?[0-9(.][0-9 ().,/'\-]*([eE][+-]?[0-9]+)?( ?[%$€£¥]| [A-Z]{3})?) *"
)
_starts = re.compile(_SIGN).match
_is_harmless = re.compile(_HARMLESS).fullmatch


def as_text(value: Any) -> str:
    """A value as a cell of a text file shows it."""
    if isinstance(value, float):  # Beyond 15 digits there is only binary noise.
        return f"{value:.15g}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bool | list | dict):
        return json_text(value)
    if isinstance(value, timedelta):
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        seconds = f":{rest.seconds:02}.{rest.microseconds:06}".rstrip("0").rstrip(".")
        sign = "-" * (value < timedelta())
        return f"{sign}{minutes // 60}:{minutes % 60:02}{seconds if rest else ''}"
    return "" if value is None else str(value)


def json_text(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{json_text(str(key))}: {json_text(one)}" for key, one in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    if isinstance(value, float | Decimal):
        return as_text(value) if math.isfinite(value) else "null"
    return json.dumps(value, ensure_ascii=False, default=as_text)


def bom_for_new(name: str, is_ascii: bool) -> bytes:
    """Excel reads UTF-8 only after a BOM. Other readers trip on one, so ASCII goes without."""
    return codecs.BOM_UTF8 if suffix(name) in DELIMITERS and not is_ascii else b""


def is_formula(text: str) -> bool:
    return bool(_starts(text)) and not _is_harmless(text)


def restored(text: str) -> str:
    """Without the apostrophe that made it inert, or the `="007"` that keeps a code's zeros."""
    if text.startswith("'") and is_formula(text.lstrip("'")):
        return text[1:]
    return text[2:-1] if re.fullmatch(r'="[^"]*"', text) else text


def inert(text: str) -> str:
    return f"'{text}" if is_formula(text.lstrip("'")) else text


def inert_sql(text: str) -> str:
    return f"CASE WHEN {_guarded(text)} THEN '''' || {text} ELSE {text} END"


def restored_sql(text: str) -> str:
    return (
        f"CASE WHEN starts_with({text}, '''') AND {_guarded(text)} THEN {text}[2:] ELSE {text} END"
    )


def _guarded(text: str) -> str:
    sign, harmless = literal(f"^'*({_SIGN})"), literal(f"'*{_HARMLESS}")
    return f"regexp_matches({text}, {sign}) AND NOT regexp_full_match({text}, {harmless})"


def is_number(value: Any) -> bool:
    is_numeric = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return is_numeric and math.isfinite(value)


def exact(number: float | Decimal) -> Decimal:
    return Decimal(as_text(number))


def numbers_in(text: str) -> list[Decimal]:
    """What the only figure in a text may be, with a decimal point or with a decimal comma."""
    figures = _DIGITS.findall(text)
    if len(figures) != 1:
        return []
    is_negative = re.search(r"[-−–][^\w ]?[0-9]|[0-9][-−]$|^\([\W0-9]+\)$", text.strip())
    readings = (_read(figures[0], mark) for mark in ".,")
    return [-n if is_negative else n for n in readings if n is not None]


def _read(digits: str, mark: str) -> Decimal | None:
    whole, _, fraction = digits.partition(mark)
    if not re.fullmatch(r"[0-9]*|[0-9]{1,3}(\D[0-9]{2})*(\D[0-9]{3})+", whole):
        return None
    if fraction and not fraction.isdigit():
        return None
    return Decimal(f"{re.sub('[^0-9]', '', whole)}.{fraction}")


class Speller:
    """Spells the values of one column. It never rounds one to make it fit the form."""

    def __init__(self, examples: Sequence[Example], mark: str = "", order: str = "") -> None:
        """The decimal `mark` and the `order` of a date are for where the examples leave doubt."""
        self._examples = [(text.strip(), value) for text, value in examples]
        numbers = [(text, value) for text, value in self._examples if is_number(value)]
        self._numbers = _NumberForm(numbers, mark or ".")
        self._order = order
        self._date_forms: dict[str, list[str]] = {}

    def __call__(self, value: Any, near: Example) -> str:
        """`near` is the cell that the value replaces, or else one beside it."""
        examples = [(near[0].strip(), near[1]), *self._examples]
        if value is None:
            blanks = {text for text, known in self._examples if known is None}
            return blanks.pop() if len(blanks) == 1 else ""
        if is_number(value):
            return self._numbers.spell(exact(value), examples[0])
        kind = date if isinstance(value, date) else type(value)
        example = next((one for one in examples if isinstance(one[1], kind)), None)
        if example is None or getattr(value, "tzinfo", None):
            return as_text(value).removesuffix(" 00:00:00" if kind is date else "")
        if kind is bool:
            return _cased(as_text(value), like=example[0])
        if isinstance(value, timedelta):
            text = as_text(value)
            text = (
                re.sub(r"^(-?)(?=.:)", r"\g<1>0", text) if re.match(r"-?0\d", example[0]) else text
            )
            return text + ":00" * (example[0].count(":") - text.count(":"))
        return self._moment(value, example) if kind in (date, time) else as_text(value)

    def total(self, value: Decimal | timedelta, text: str) -> str:
        """A total keeps the words around it."""
        if isinstance(value, timedelta):
            return self(value, (text, value))
        figures = numbers_in(text)
        known = figures[-1 if self._numbers.mark == "," else 0]
        form = _NumberForm([(text, known), *self._numbers.examples], self._numbers.mark)
        form.scale = -int(known.as_tuple().exponent)
        return form.spell(value, (text, known))

    def _moment(self, value: date | time, example: Example) -> str:
        text, known = example
        moment = _as_datetime(value)
        if text.isdigit() and len(text) == 5 and moment.time() == time():  # a spreadsheet's date
            return str(int(text) + (moment - _as_datetime(known)).days)
        if isinstance(known, datetime) and (written := re.search(r"(\d\d?):(\d\d)", text)):
            hours = (int(written[1]) - known.hour) % (
                12 if re.search(r"(?i)[ap]\.?m", text) else 24
            )
            if hours or int(written[2]) != known.minute:  # The column is read in UTC.
                return f"{moment.isoformat('T' if re.search('[0-9]T', text) else ' ')}Z"
        if text not in self._date_forms:
            self._date_forms[text] = self._form_of(example)
        form = self._date_forms[text]
        if not form:
            return as_text(value).removesuffix(" 00:00:00")
        if not 1969 <= moment.year <= 2068 or moment.year // 100 != _as_datetime(known).year // 100:
            form = ["%Y" if part == "%y" else part for part in form]
        finest = 3 if "%S" in form else 2 if "%M" in form else 0
        clock = (moment.hour, moment.minute, moment.second)
        has_fraction = {"%f", "%3f"} & set(form)
        if moment.microsecond % (1000 if "%3f" in form else 1 if has_fraction else 10**6):
            return as_text(value) + form[-1]
        if any(clock[finest:]):
            longer = ["%M", ":", "%S"]
            form = [new for part in form for new in (longer if part == "%M" else [part])]
            form += [] if finest else [" ", "%H", ":", *longer[: 3 if moment.second else 1]]
        return _written(form, moment)

    def _form_of(self, example: Example) -> list[str]:
        """Of the forms that would give the example, the one that gives most of the others too."""
        text, moment = example[0], _as_datetime(example[1])
        zone = re.search(r"(?<=:[0-9]{2})(?:[.,][0-9]+)?( ?(?:Z|UTC|GMT|[+-][0-9:]{2,5}))$", text)
        ending = zone[1] if zone else ""
        options = []
        for part in re.findall(r"[0-9]+|[^\W\d_]+|.", text.removesuffix(ending)):
            fields = [name for name, field in _FIELDS.items() if field(moment) == part]
            options.append(fields or [part])
        needed = "H" if isinstance(example[1], time) else "dmy"
        forms = [[*form, ending] for form in product(*options) if _is_sound(form, needed)]
        others = [
            (text, _as_datetime(v)) for text, v in self._examples if isinstance(v, date | time)
        ]

        def merit(form: list[str]) -> tuple[int, bool, bool]:
            order = "".join(_UNITS.get(part, "") for part in form)
            fits = sum(text.startswith(_written(form[:-1], known)) for text, known in others[:60])
            is_uneven = {"%d", "%-m"} <= set(form) or {"%-d", "%m"} <= set(form)
            return fits, order.startswith("ymd" if order[0] == "y" else self._order), not is_uneven

        return max(forms, key=merit, default=[])


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() else word.title() if like.istitle() else word


def _as_datetime(value: date | time) -> datetime:
    if isinstance(value, time):
        return datetime.combine(date(2001, 11, 30), value)
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _formatter(code: str, change: Callable[[str], str] = str) -> Callable[[datetime], str]:
    return lambda moment: change(moment.strftime(code))


_FIELDS: dict[str, Callable[[datetime], str]] = {
    **{f"%{code}": _formatter(f"%{code}") for code in "YydmHIMSfbBaAp"},
    **{f"%-{code}": _formatter(f"%{code}", lambda text: str(int(text))) for code in "dmHI"},
    **{f"%^{code}": _formatter(f"%{code}", str.upper) for code in "bB"},
    **{f"%_{code}": _formatter(f"%{code}", str.lower) for code in "bBp"},
    "%3f": _formatter("%f", lambda digits: digits[:3]),
    "%th": lambda moment: {1: "st", 2: "nd", 3: "rd"}.get(moment.day % 30 % 20, "th"),
}
_UNITS = {
    name: unit
    for unit, codes in {"y": "Yy", "m": "mbB", "d": "d", "H": "HI", "M": "M", "S": "S"}.items()
    for name in _FIELDS
    if name[-1] in codes
}


def _is_sound(form: Sequence[str], needed: str) -> bool:
    """Whether a form gives each part of a date or a time once, and has no other figure in it."""
    units = "".join(_UNITS.get(part, "") for part in form)
    day, clock = units[: 3 * (needed != "H")], units[3 * (needed != "H") :]
    has_halves = any(part in ("%p", "%_p") for part in form)
    return (
        (needed == "H" or day in ("dmy", "mdy", "ymd"))
        and clock in ("", "HM", "HMS")
        and has_halves == any(part in ("%I", "%-I") for part in form)
        and not any(part.isdigit() for part in form)
    )


def _written(form: Sequence[str], moment: datetime) -> str:
    return "".join(_FIELDS[part](moment) if part in _FIELDS else part for part in form)


class _NumberForm:
    def __init__(self, examples: list[Example], mark: str) -> None:
        self.examples = [one for one in examples if _parts(one)]
        digits = [parts[1] for parts in map(_parts, self.examples) if parts]
        marks = [m for one in self.examples if len(m := _marks(one)) == 1]
        self.mark = marks[0] if marks else mark
        wholes = [text.partition(self.mark)[0] for text in digits]
        self._gap = next((gap[0] for text in wholes if (gap := re.search("[^0-9]", text))), "")
        scales = [len(text.partition(self.mark)[2]) for text in digits]
        self.scale = min(scales, default=0)
        self._is_ragged = len(set(scales)) > 1

    def spell(self, value: Decimal, near: Example) -> str:
        examples = [near, *self.examples] if is_number(near[1]) else self.examples
        alike = (one for one in examples if one[1] and (one[1] < 0) == (value < 0))
        found = next(filter(None, map(_parts, alike)), None)
        before, _, after = found or ("", "", "")
        if not found:
            before, _, after = next(filter(None, map(_parts, examples)), ("", "", ""))
            before, after = (
                re.sub(r"(?i)[-−–+()]| ?\b[CD]R\b", "", end) for end in (before, after)
            )
            before = "-" * (value < 0) + before
        size = abs(value).scaleb(2 if "%" in before + after else 0)
        whole, _, fraction = f"{size:f}".partition(".")
        whole = f"{int(whole):,}".replace(",", self._gap)
        fraction = fraction.rstrip("0").ljust(self.scale, "0")
        if self._is_ragged and len(fraction) == 1 and any(self._has_cents(one) for one in examples):
            fraction += "0"
        return f"{before}{whole}{self.mark if fraction else ''}{fraction}{after}"

    def _has_cents(self, example: Example) -> bool:
        return bool(re.search(f"[{self.mark}][0-9]0(?![0-9])", example[0]))


def _parts(example: Example) -> tuple[str, str, str] | None:
    """The digits of a number, and what stands before and after them."""
    if len(figures := _DIGITS.findall(example[0])) != 1:
        return None
    before, digits, after = example[0].partition(figures[0])
    return before, digits, after


def _marks(example: Example) -> str:
    """The decimal marks with which a text has its value."""
    text, value = example
    size = abs(exact(value)).scaleb(2 if "%" in text else 0)
    return "".join(mark for mark in ".," if _read(_DIGITS.findall(text)[0], mark) == size)

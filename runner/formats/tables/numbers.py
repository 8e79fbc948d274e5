"""Numbers as people write them: with marks, signs, currencies and percentages."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache, lru_cache

from runner.formats.tables.names import literal
from runner.formats.tables.notes import Choice, Note
from runner.formats.tables.readings import (
    BY_SETTING,
    GAP,
    Cells,
    Habits,
    Reading,
    asking,
    fact,
    matches,
    trimmed,
    unfit,
)

BY_DELIMITER = "the comma delimiter"

_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₽₩₺₪₴₫₱₦฿元円]|zł|Kč|Ft|kr\.?|Rs\.?|Fr\.|руб\.?|"
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|SGD|HKD"
)
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
UNIT = re.compile(f"{_CURRENCY}|%")
_NO_CENTS = re.compile("([0-9])[.,][-–—]{1,2}")  # as in `12,-`
_SIDE = re.compile(r"(?i)(.*[0-9)]) ?([dc])r\.?")  # debit or credit
_DIGIT = re.compile("[0-9]")
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]{1,2})?")
_SHAPE = str.maketrans("23456789", "11111111")
_DATE_NAME = re.compile(r"(?i)^(?:.*[ _])?(date|datum|fecha)$|^date[ _]of[ _]")
_SERIAL = "[2-5][0-9]{4}"  # days since 1900, for the years 1954 to 2064
_CODE_NAME = re.compile(
    r"(?i)(phone|telefon|\b(tel|fax|mobile|version)\b)[ ._]*(number|no|nr|#)?\.?$"
)


def _number_pattern(mark: str, units: Collection[str], scale: str = "") -> str:
    """`units` are patterns. `scale` is the most digits after the mark; any number if empty."""
    other = "," if mark == "." else r"\."
    groups = [f"(?:{gap}[0-9]{{3}})+" for gap in (other, GAP, "['’]")]
    if mark == ".":
        groups.append("(?:,[0-9]{2})+,[0-9]{3}")  # lakhs
    whole = f"(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:{'|'.join(groups)}))"
    fraction = f"[{mark}][0-9]{{1,{scale}}}"
    digits = whole if scale == "0" else f"(?:{whole}(?:{fraction})?|{fraction})"
    if not scale:
        digits = f"(?:{digits}|[0-9](?:[{mark}][0-9]+[eE][+-]?|[eE][+-])[0-9]{{1,3}})"
    if not units:
        return rf"[-−–+]?{digits}|{digits}[-−]|\({digits}\)"
    unit = "|".join(units)
    before, after = f"(?:(?:{unit}){GAP}*)?", f"(?:{GAP}*(?:{unit}))?"
    return (
        f"(?:[-−–+] ?{before}|{before}[-−–+]?){digits}{after}|{before}{digits}(?:[-−]{after}|"
        rf"{after}[-−])|{before}\({before}{digits}{after}\){after}"
    )


@cache
def _any_number(mark: str) -> re.Pattern[str]:
    return re.compile(_number_pattern(mark, [UNIT.pattern]))


def _decimal_marks(value: str) -> str:
    """The marks with which this is a number. Plain cases spare compiling the long patterns."""
    if not _DIGIT.search(value):
        return ""
    if plain := _PLAIN.fullmatch(value):
        return "." if plain[1] else ".,"
    return "".join(mark for mark in ".," if _any_number(mark).fullmatch(value))


def number_sql(text: str, mark: str) -> str:
    """SQL for the digits of a number, as a cast reads them."""
    unitless = f"regexp_replace({text}, {literal(_CURRENCY)}, '', 'g')"
    digits = f"replace(regexp_replace({unitless}, '[^0-9{mark}]', '', 'g'), ',', '.')"
    return (
        f"CASE WHEN regexp_matches({text}, '[0-9][eE][+-]?[0-9]') THEN replace({text}, ',', '.') "
        f"WHEN regexp_matches({text}, '[-−–(]') THEN '-' || {digits} ELSE {digits} END"
    )


def any_number_sql(text: str, mark: str) -> str:
    """SQL for the number in some text, or NULL if it is not a number with this decimal mark."""
    fits = f"regexp_full_match({trimmed(text)}, {literal(_number_pattern(mark, [UNIT.pattern]))})"
    value = f"({number_sql(trimmed(text), mark)})::DECIMAL(38, 6)"
    return f"CASE WHEN {fits} THEN try({value}) ELSE try({text}::DECIMAL(38, 6)) END"


@lru_cache(1 << 14)
def magnitudes(cell: str) -> tuple[float, float]:
    """The number in a cell, as a decimal point and as a decimal comma would have it, or else 0."""
    if plain := _PLAIN.fullmatch(cell):
        return float(cell), 0 if plain[1] else float(cell)
    cell = _NO_CENTS.sub(r"\1", cell.strip())
    sign = -1 if re.search("[-−–(]|[Dd][Rr].?$", cell) else 1
    number = side[1] if (side := _SIDE.fullmatch(cell)) else cell
    marks = _decimal_marks(number) if len(number) < 40 else ""
    point, comma = (sign * float(_digits(number, m)) if m in marks else 0 for m in ".,")
    return point, comma


def amount_of(cell: str, mark: str) -> tuple[str, str] | None:
    """A number's plain digits and its unit, if it can be read with this decimal mark."""
    cell = _NO_CENTS.sub(r"\1", cell)
    if len(cell) > 40 or mark not in _decimal_marks(cell):
        return None
    unit = "".join(UNIT.findall(cell)[:1])
    if re.search("[0-9][eE][+-]?[0-9]", cell):
        digits = re.sub("[−–]", "-", UNIT.sub("", cell)).strip("( )").replace(",", ".")
        if not re.fullmatch(r"[-+]?[0-9.]+[eE][+-]?[0-9]+", digits):
            return None
    else:
        digits = "-" * bool(re.search("[-−–(]", cell)) + _digits(cell, mark)
    return digits, _SAME_CURRENCY.get(unit, unit)


def _digits(value: str, mark: str) -> str:
    return re.sub(f"[^0-9{mark}]", "", UNIT.sub("", value)).replace(",", ".")


def read_numbers(cells: Cells) -> Reading:
    name, values, _, stated = cells
    is_dated = stated != "number" and (stated or _DATE_NAME.search(name))
    if is_dated and all(re.fullmatch(_SERIAL, value) for value in values):
        day = f"CASE WHEN regexp_full_match(§, '{_SERIAL}') THEN DATE '1899-12-30' + §::INT END"
        return Reading("DATE", day, notes=(fact("serial_date", values[0]),))
    if stated and is_dated:
        return unfit(values[0], f"{name}: {stated}")
    if any(map(_SIDE.fullmatch, values)):
        return _read_sides(cells)
    if any(map(_NO_CENTS.search, values)):
        whole = [_NO_CENTS.sub(r"\1", value) for value in values]
        reading = read_numbers(cells._replace(values=whole))
        return reading.of(rf"regexp_replace(§, '{_NO_CENTS.pattern}', '\1')")
    if stated:
        bare = [re.sub("^[+]?0*(?=[0-9])", "", value) for value in values]
        reading = _read_amounts(cells._replace(values=bare))
        return reading.of(r"regexp_replace(§, '^[+]?0*([0-9])', '\1')")
    code = re.compile(r"0[0-9][0-9 ]*|\+[0-9 ]{8,}|[0-9]{16,}").fullmatch
    if _CODE_NAME.search(name.replace("_", " ")) or any(map(code, values)):
        return Reading()
    return _read_outline(cells) or _read_amounts(cells)


def _read_sides(cells: Cells) -> Reading:
    """`40.00 Dr` is negative. So is `40.00 Cr`, where the debits are the ones without a mark."""
    found = {value: _SIDE.fullmatch(value) for value in cells.values}
    reading = _read_amounts(cells._replace(values=[s[1] if s else v for v, s in found.items()]))
    if not reading.convert:
        return reading
    sides = {side[2].lower() if side else "": value for value, side in reversed(found.items())}
    minus = "d" if "d" in sides or "" not in sides else "c"
    # A side that the sample lacks does not fit, since it may change which one is negative.
    signs = [f"WHEN '{side}' THEN {-1 if side == minus else 1}" for side in sides]
    side = "lower(regexp_extract(§, '(?i)([dc])r[.]?$', 1))"
    amount = reading.of("regexp_replace(§, '(?i) ?[dc]r[.]?$', '')")
    told = [fact("debit_credit", sides[minus])] if minus in sides else []
    convert = f"({amount.convert}) * CASE {side} {' '.join(signs)} END"
    return replace(amount, convert=convert, notes=(*amount.notes, *told))


def _read_outline(cells: Cells) -> Reading | None:
    """Items that are numbered 1.1, 1.2 and on to 1.10 are no decimals."""
    if not all(re.fullmatch(r"[0-9]{1,3}(\.[1-9][0-9]?|\.0)?", v) for v in cells.values):
        return None
    tens = [value for value in cells.values if re.search(r"\.[1-9]0", value)]
    places = [tuple(map(int, value.split("."))) for value in cells.values]
    if not tens or max(place[1:] for place in places) > (30,):
        return None
    twins = [value for value in tens if value[:-1] in cells.values]
    amounts = list(map(float, cells.values))
    if places == sorted(places) and amounts != sorted(amounts) and len(places) > 2:
        return Reading()
    if not twins:
        return None
    short, long = twins[0][:-1], twins[0]
    return asking(
        "outline",
        [short, long],
        cells.choice(f"{short} and {long} are different labels", "text"),
        cells.choice(f"{short} and {long} are the same number", "number"),
    )


def _read_amounts(cells: Cells) -> Reading:
    habits = cells.habits
    shapes = {value.translate(_SHAPE): value for value in reversed(cells.values)}
    marks = {value: _decimal_marks(value) for value in reversed(shapes.values())}
    proven = {fits: value for value, fits in marks.items() if len(fits) == 1}
    usual = next(iter(proven)) if len(proven) == 1 else habits.mark or "."
    if not all(marks.values()):
        odd = [value for value in cells.values if not marks[shapes[value.translate(_SHAPE)]]]
        return cells.unreadable("not_number", odd, "" if usual == "." else ", ','")
    found = {value: "".join(UNIT.findall(value)[:1]) for value in marks}
    units = sorted(set(found.values()) - {""})
    bare = any(not unit and value != "0" for value, unit in found.items())
    is_mixed = len({_SAME_CURRENCY.get(unit, unit) for unit in units}) > 1
    if ("%" in units and (bare or is_mixed)) or (is_mixed and not cells.stated):
        mixed = [*units, "plain numbers"][:2]
        choices = [cells.choice("all of it as text", "text")]
        if "%" not in units:
            choices.append(cells.choice("the bare numbers", "number"))
        return Reading(notes=(Note("mixed_units", "doubt", values=mixed, choices=choices),))

    unsure = [v for v, fits in marks.items() if len(fits) == 2 and re.search("[0-9][.,][0-9]", v)]
    notes = []
    if unsure and len(proven) != 1:
        sign = "," if "," in unsure[0] else "."
        if habits.mark_from != BY_SETTING and (
            proven or not habits.mark or _contradicts(habits, list(marks), unsure)
        ):
            point, comma = (f"{unsure[0]} is {float(_digits(unsure[0], m)):.15g}" for m in ".,")
            readings = Choice(point, {"decimal": "."}), Choice(comma, {"decimal": ","})
            return asking("decimal_mark", [unsure[0], sign], *readings, undecided=True)
        notes.append(fact("mark_chosen", unsure[0], _digits(unsure[0], usual), habits.mark_from))
    elif unsure and habits.mark_from == BY_SETTING and usual != habits.mark:
        return unfit(proven[usual], f"decimal: {habits.mark}")
    used = sorted(proven, key=lambda mark: mark != usual) if len(proven) == 2 else [usual]
    if "%" in units:
        notes.append(fact("percent"))
    reading = _number_reading(marks, used, units)
    return replace(reading, notes=tuple(notes), mark=usual, is_proven=len(proven) == 1)


def _contradicts(habits: Habits, values: list[str], unsure: list[str]) -> bool:
    """Nobody writes 950 beside 12.500 to mean twelve and a half, whatever the delimiter."""
    return (
        habits.mark_from == BY_DELIMITER
        and any(re.search(r"\.[0-9]{2}0", value) for value in unsure)
        and any(not re.search("[.,]", value) and value != "0" for value in values)
    )


def _number_reading(marks: dict[str, str], used: list[str], units: list[str]) -> Reading:
    whole = scale = 0
    for value, fits in marks.items():
        mark = fits if len(fits) == 1 else used[0]
        before, _, after = re.sub(f"[^0-9{mark}]", "", UNIT.sub("", value)).partition(mark)
        exponent = re.search("[0-9][eE][+-]?[0-9]", value)
        whole, scale = max(whole, len(before)), max(scale, 99 if exponent else len(after))
    percent = 2 if "%" in units else 0
    if scale > 9 or whole > 26:
        sql_type, most = "DOUBLE", ""
    elif scale or percent:
        width = 18 if whole + scale + percent <= 15 else 38
        sql_type, most = f"DECIMAL({width}, {scale + percent})", str(scale)
    else:
        sql_type, most = "BIGINT", "0"
    cases = ""
    for mark in used:
        pattern = _number_pattern(mark, [re.escape(unit) for unit in units], most)
        value = f"({number_sql('§', mark)})::{sql_type}" + (" * 0.01" if percent else "")
        cases += f" WHEN regexp_full_match(§, {literal(pattern)}) THEN {value}"
    convert = f"CASE WHEN regexp_full_match(§, '[0-9]{{16,}}') THEN NULL{cases} END"
    if len(used) > 1:
        return Reading(sql_type, convert)
    return Reading(sql_type, convert, _quick_number(list(marks), used[0], most, sql_type))


def _quick_number(values: list[str], mark: str, scale: str, sql_type: str) -> tuple[str, str]:
    """Large files are regular, and a few replacements cost a tenth of the general conversion."""
    if sql_type.startswith("DECIMAL(18") and all(
        re.fullmatch(rf"-?[0-9]+\.[0-9]{{{scale}}}", value) and mark == "." for value in values
    ):  # What is spelled as DuckDB would spell it needs no pattern.
        return f"try_cast(§ AS {sql_type})::VARCHAR = §", "§"
    example = next((value for value in values if not re.search("[-−–+(]", value)), "")
    ends = re.fullmatch(r"([^0-9]*?)[.,]?[0-9](?:.*[0-9])?([^0-9]*)", example)
    before, after = ends.groups() if ends else ("", "")
    gaps = re.findall(f"[0-9]([^0-9{mark}eE])[0-9]{{3}}", " | ".join(values))[:1]
    whole = "0|[1-9][0-9]{0,14}" + "".join(
        f"|[1-9][0-9]{{0,2}}([{gap}][0-9]{{3}})+" for gap in gaps
    )
    fraction = "" if scale == "0" else f"([{mark}][0-9]{{1,{scale}}})?"
    text = "§"
    for noise in filter(None, [before, after, *gaps]):
        text = f"replace({text}, {literal(noise)}, '')"
    if mark == "," and fraction:
        text = f"replace({text}, ',', '.')"
    if "%" in example:
        text = f"try_cast({text} AS {sql_type}) * 0.01"
    elif any("%" in value for value in values):
        return matches("0"), "§"
    before, after = (re.sub(r"([$.\t])", r"[\1]", end) for end in (before, after))
    return matches(f"-?{before}({whole}){fraction}{after}"), text


def is_number(value: str) -> bool:
    number = side[1] if (side := _SIDE.fullmatch(value)) else value
    return bool(_decimal_marks(_NO_CENTS.sub(r"\1", number)))

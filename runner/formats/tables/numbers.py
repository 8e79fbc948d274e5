"""Numbers as people write them: with marks, signs, currencies and percentages."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from runner.formats.tables.names import literal, spelled
from runner.formats.tables.readings import (
    GAP,
    Habits,
    Reading,
    joined,
    shown,
    trimmed,
)

BY_DELIMITER = "the comma delimiter"

_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₽₩₺₪₴₫₱₦฿元円]|zł|Kč|Ft|kr\.?|Rs\.?|Fr\.|руб\.?|"
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|SGD|HKD"
)
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
_UNIT = re.compile(f"{_CURRENCY}|%")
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
    return re.compile(_number_pattern(mark, [_UNIT.pattern]))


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
    fits = f"regexp_full_match({trimmed(text)}, {literal(_number_pattern(mark, [_UNIT.pattern]))})"
    value = f"({number_sql(trimmed(text), mark)})::DECIMAL(38, 6)"
    return f"CASE WHEN {fits} THEN try({value}) ELSE try({text}::DECIMAL(38, 6)) END"


def magnitudes(cell: str) -> list[float]:
    """The number in a cell, as a decimal point and as a decimal comma would have it."""
    sign = -1 if re.search("[-−–(]", cell) else 1
    digits = [re.sub(f"[^0-9{mark}]", "", cell).replace(",", ".") for mark in ".,"]
    return [sign * float(text) if re.fullmatch(r"\d*\.?\d+", text) else 0 for text in digits]


def read_numbers(name: str, values: list[str], habits: Habits) -> Reading:
    if _DATE_NAME.search(name) and all(re.fullmatch(_SERIAL, value) for value in values):
        day = f"CASE WHEN regexp_full_match(§, '{_SERIAL}') THEN DATE '1899-12-30' + §::INT END"
        return Reading("DATE", day, note=f"{shown(values[0])} is read as a spreadsheet's date")
    shapes = {value.translate(_SHAPE): value for value in reversed(values)}
    marks = {value: _decimal_marks(value) for value in reversed(shapes.values())}
    code = r"0[0-9][0-9 ]*|\+[0-9 ]{8,}|[0-9]{16,}"
    if _CODE_NAME.search(name.replace("_", " ")) or any(re.fullmatch(code, v) for v in marks):
        return Reading()
    proven = {fits for fits in marks.values() if len(fits) == 1}
    usual = next(iter(proven)) if len(proven) == 1 else habits.mark or "."
    if odd := [value for value, fits in marks.items() if not fits]:
        how = f"to_number({spelled(name)}{'' if usual == '.' else ', ' + literal(usual)})"
        return Reading(note=f"text, as {shown(odd[0])} is no number; {how} gives NULL for it")
    found = {value: "".join(_UNIT.findall(value)[:1]) for value in marks}
    units = sorted(set(found.values()) - {""})
    bare = any(not unit and value != "0" for value, unit in found.items())
    if len({_SAME_CURRENCY.get(unit, unit) for unit in units}) > 1 or ("%" in units and bare):
        mixed = " and ".join(units[:3] if len(units) > 1 else ["%", "plain numbers"])
        return Reading(note=f"text, as it mixes {mixed}; to_number({spelled(name)}) drops them")

    unsure = [v for v, fits in marks.items() if len(fits) == 2 and re.search("[0-9][.,][0-9]", v)]
    note = ""
    if unsure and len(proven) != 1:
        if proven or not habits.mark or _contradicts(habits, list(marks), unsure):
            sign = "," if "," in unsure[0] else "."
            return Reading(
                note=f"text, as the {sign} in {shown(unsure[0])} may mark decimals or thousands; "
                f"use to_number({spelled(name)}, '.') for decimal points or ',' for decimal commas",
                undecided=not proven,
            )
        meant = re.sub(f"[^0-9{usual}]", "", unsure[0]).replace(",", ".")
        if habits.mark_from:
            note = f"{shown(unsure[0])} is read as {meant}, going by {habits.mark_from}"
    used = sorted(proven) if len(proven) == 2 else [usual]
    reading = _number_reading(marks, used, units)
    if "%" in units:
        note = joined(note, "percentages are fractions, so 5% is 0.05")
    return replace(reading, note=note, mark=usual if len(proven) == 1 else "")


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
        before, _, after = re.sub(f"[^0-9{mark}]", "", _UNIT.sub("", value)).partition(mark)
        exponent = re.search("[0-9][eE][+-]?[0-9]", value)
        whole, scale = max(whole, len(before)), max(scale, 99 if exponent else len(after))
    percent = 2 * ("%" in units)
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
        return "0", "§"
    before, after = (re.sub(r"([$.\t])", r"[\1]", end) for end in (before, after))
    return f"-?{before}({whole}){fraction}{after}", text


def is_number(value: str) -> bool:
    return bool(_decimal_marks(value))

"""Tell a column's type from the text of its cells, and write the SQL that converts it.

Every pattern here means the same in Python, which looks at a sample, and in DuckDB, which holds
all the rows to it. A value that does not fit stops the query, and is never rounded or dropped.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from runner.formats.tables.names import literal, spelled
from runner.wording import one_line

MISFIT = "a value does not fit its column"
SPACES = " \t\r\n\xa0\u202f\u2009\u200b\u200e\u200f\ufeff"
MISSING = frozenset(
    ("", "-", "--", "---", "–", "—", "?", ".", "$-", "$ -", "- €", "\\n", "nan", "nat", "<na>")
) | {
    *("n/a", "na", "n.a.", "n.a", "n/d", "k.a.", "null", "none", "nil", "(null)", "(blank)"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}


_WIDE, _NARROW = "０１２３４５６７８９．，－／：％", "0123456789.,-/:%"
_NARROWED = str.maketrans(_WIDE, _NARROW)


class Habits(NamedTuple):
    """What the rest of a file shows of how it was written, and what showed it."""

    mark: str = ""  # the decimal mark
    mark_from: str = ""
    order: str = ""  # "dmy" or "mdy"
    order_from: str = ""


@dataclass(frozen=True)
class Reading:
    type: str = "VARCHAR"
    convert: str = ""
    """SQL that gives the value of the trimmed text `§`, or NULL if the text does not fit."""
    quick: tuple[str, str] | None = None
    """A pattern for the column's usual form, and cheaper SQL for the text `§` that has it."""
    note: str = ""
    mark: str = ""
    order: str = ""
    """`mark` and `order` are set where the column's own values prove them."""
    undecided: bool = False
    empty: bool = False

    def sql(self, cell: str) -> str:
        if not self.convert and not self.empty:
            return cell
        otherwise = f"CASE WHEN NOT {self._missing(cell)} THEN error('{MISFIT}') END"
        return f"coalesce({self._value(cell)}, {otherwise})"

    def misfit_sql(self, cell: str) -> str:
        return f"{self._value(cell)} IS NULL AND NOT {self._missing(cell)}"

    def _value(self, cell: str) -> str:
        value = f"try(({self.convert or 'NULL'})::{self.type})".replace("§", _trimmed(cell))
        if not self.quick:
            return value
        pattern, usual = self.quick
        return (
            f"CASE WHEN regexp_full_match({cell}, {literal(pattern)}) "
            f"THEN try_cast({usual.replace('§', cell)} AS {self.type}) "
            f"WHEN {cell} IS NOT NULL THEN {value} END"
        )

    def _missing(self, cell: str) -> str:
        marks = ", ".join(map(literal, [""] if self.empty else sorted(MISSING)))
        return f"(lower({_trimmed(cell)}) IN ({marks}))"


def _trimmed(cell: str) -> str:
    return f"trim({cell}, '{SPACES}')"


def _narrowed(cell: str) -> str:
    return f"translate({cell}, '{_WIDE}', '{_NARROW}')"


def reading_of(name: str, cells: Iterable[str], habits: Habits) -> Reading:
    """`cells` are the column's distinct values."""
    values = [value for cell in cells if (value := cell.strip(SPACES))]
    if not values:
        return Reading(empty=True)
    if re.search("[０-９]", "".join(values)):  # the wide digits of East Asian keyboards
        narrow = reading_of(name, [value.translate(_NARROWED) for value in values], habits)
        return replace(narrow, convert=narrow.convert.replace("§", _narrowed("§")))
    missing = [value for value in values if value.lower() in MISSING]
    values = [value for value in values if value.lower() not in MISSING]
    kinds = [kind_of(value) for value in values[:200]]
    if all(value.lower() in ("true", "false") for value in values) and values:
        reading = Reading("BOOLEAN", "CASE lower(§) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END")
    elif not values or kinds.count("text") * 2 > len(kinds):
        return Reading()
    else:
        read = {"number": _numbers, "date": _dates, "time": _times}
        reading = read[max(read, key=kinds.count)](name, values, habits)
    if missing and reading.convert:
        return replace(reading, note=_joined(reading.note, f"{_shown(missing[0])} is read as NULL"))
    return reading


def kind_of(cell: str) -> str:
    """What one cell looks like: a number, a date, a time, text, or "" for nothing."""
    value = cell.strip(SPACES).translate(_NARROWED)
    if value.lower() in MISSING:
        return ""
    if len(value) > 60 or not _has_digit(value):
        return "text"
    if any(pattern.fullmatch(value) for pattern in _NUMBERS.values()):
        return "number"
    if _date_parts(value):
        return "date"
    return "time" if _TIME.fullmatch(value) else "text"


def _shown(value: str) -> str:
    return literal(one_line(value, 30))


def _joined(*notes: str) -> str:
    return "; ".join(filter(None, notes))


# Numbers

_has_digit = re.compile("[0-9]").search
_GAP = "[ \xa0\u202f\u2009]"
_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|MX|[ACRS])?\$|[€£¥￥₹₽₩₺₪₴₫₱₦฿元円]|zł|Kč|Ft|kr\.?|Rs\.?|Fr\.|руб\.?|"
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|SGD|HKD"
)
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
_UNIT = re.compile(f"{_CURRENCY}|%")
_SHAPE = str.maketrans("23456789", "11111111")
_DATE_NAME = re.compile(r"(?i)^(?:.*[ _])?(date|datum|fecha)$|^date[ _]of[ _]")
_SERIAL = "[2-5][0-9]{4}"  # days since 1900, for the years 1954 to 2064
_CODE_NAME = re.compile(
    r"(?i)(phone|telefon|\b(tel|fax|mobile|version)\b)[ ._]*(number|no|nr|#)?\.?$"
)


def _number_pattern(mark: str, units: Collection[str], scale: str = "") -> str:
    """`units` are patterns. `scale` is the most digits after the mark; any number if empty."""
    other = "," if mark == "." else r"\."
    groups = [f"(?:{gap}[0-9]{{3}})+" for gap in (other, _GAP, "['’]")]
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
    before, after = f"(?:(?:{unit}){_GAP}*)?", f"(?:{_GAP}*(?:{unit}))?"
    return (
        f"(?:[-−–+] ?{before}|{before}[-−–+]?){digits}{after}|{before}{digits}(?:[-−]{after}|"
        rf"{after}[-−])|{before}\({before}{digits}{after}\){after}"
    )


_NUMBERS = {mark: re.compile(_number_pattern(mark, [_UNIT.pattern])) for mark in ".,"}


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
    fits = f"regexp_full_match({_trimmed(text)}, {literal(_NUMBERS[mark].pattern)})"
    value = f"({number_sql(_trimmed(text), mark)})::DECIMAL(38, 6)"
    return f"CASE WHEN {fits} THEN try({value}) ELSE try({text}::DECIMAL(38, 6)) END"


def magnitudes(cell: str) -> list[float]:
    """The number in a cell, as a decimal point and as a decimal comma would have it."""
    sign = -1 if re.search("[-−–(]", cell) else 1
    digits = [re.sub(f"[^0-9{mark}]", "", cell).replace(",", ".") for mark in ".,"]
    return [sign * float(text) if re.fullmatch(r"\d*\.?\d+", text) else 0 for text in digits]


def _numbers(name: str, values: list[str], habits: Habits) -> Reading:
    if _DATE_NAME.search(name) and all(re.fullmatch(_SERIAL, value) for value in values):
        day = f"CASE WHEN regexp_full_match(§, '{_SERIAL}') THEN DATE '1899-12-30' + §::INT END"
        return Reading("DATE", day, note=f"{_shown(values[0])} is read as a spreadsheet's date")
    shapes = {value.translate(_SHAPE): value for value in reversed(values)}
    marks = {
        value: "".join(mark for mark in ".," if _NUMBERS[mark].fullmatch(value))
        for value in reversed(shapes.values())
    }
    code = r"0[0-9][0-9 ]*|\+[0-9 ]{8,}|[0-9]{16,}"
    if _CODE_NAME.search(name.replace("_", " ")) or any(re.fullmatch(code, v) for v in marks):
        return Reading()
    proven = {fits for fits in marks.values() if len(fits) == 1}
    usual = next(iter(proven)) if len(proven) == 1 else habits.mark or "."
    if odd := [value for value, fits in marks.items() if not fits]:
        how = f"to_number({spelled(name)}{'' if usual == '.' else ', ' + literal(usual)})"
        return Reading(note=f"text, as {_shown(odd[0])} is no number; {how} gives NULL for it")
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
                note=f"text, as the {sign} in {_shown(unsure[0])} may mark decimals or thousands; "
                f"use to_number({spelled(name)}, '.') for decimal points or ',' for decimal commas",
                undecided=not proven,
            )
        meant = re.sub(f"[^0-9{usual}]", "", unsure[0]).replace(",", ".")
        if habits.mark_from:
            note = f"{_shown(unsure[0])} is read as {meant}, going by {habits.mark_from}"
    used = sorted(proven) if len(proven) == 2 else [usual]
    reading = _number_reading(marks, used, units)
    if "%" in units:
        note = _joined(note, "percentages are fractions, so 5% is 0.05")
    return replace(reading, note=note, mark=usual if len(proven) == 1 else "")


def _contradicts(habits: Habits, values: list[str], unsure: list[str]) -> bool:
    """Nobody writes 950 beside 12.500 to mean twelve and a half, whatever the delimiter."""
    return (
        habits.mark_from == BY_DELIMITER
        and any(re.search(r"\.[0-9]{2}0", value) for value in unsure)
        and any(not re.search("[.,]", value) and value != "0" for value in values)
    )


BY_DELIMITER = "the comma delimiter"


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


# Dates and times

_MONTHS = {
    word: number
    for number, words in enumerate(
        [
            "january jan januar jän jänner janvier janv enero ene gennaio gen janeiro januari",
            "february feb februar février févr fév febrero febbraio fevereiro fev februari",
            "march mar märz mär mrz mars marzo março maart mrt",
            "april apr avril avr abril abr aprile",
            "may mai mayo maggio mag maio mei",
            "june jun juni juin junio giugno giu junho",
            "july jul juli juillet juil julio luglio lug julho",
            "august aug août agosto ago augustus",
            "september sep sept septembre septiembre settembre set setembro",
            "october oct oktober okt octobre octubre ottobre ott outubro out",
            "november nov novembre noviembre novembro",
            "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
        ],
        1,
    )
    for word in words.split()
}
_CLOCK = r"([0-9]{1,2}:[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?)" + rf"{_GAP}?(?:([ap])\.?m\.?)?"
_THEN_TIME = rf"(?:(?:T|,? +(?:at )?){_CLOCK} ?(Z|UTC|GMT|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_SMALL, _YEAR, _WORD = "([0-9]{1,2})", "([0-9]{4}|[0-9]{2})", r"([a-zäéûç]{3,10})\.?"
_NTH = r"(?:st|nd|rd|th|er|\.)?"
_FORMS = {  # The letters give the order of the year, month and day. `b` is a month's name.
    "ymd": f"([0-9]{{4}})[-/.年] ?{_SMALL}[-/.月] ?{_SMALL}日?",
    "??y": f"{_SMALL}[-/.] ?{_SMALL}[-/.] ?{_YEAR}",
    "dby": f"{_SMALL}{_NTH}[-/ ]?(?:de |of )?{_WORD}[-/, ]*(?:de )?{_YEAR}",
    "bdy": f"{_WORD}[-/ ]{_SMALL}{_NTH}[-/, ]+{_YEAR}",
    "ybd": f"([0-9]{{4}})[-/ ]{_WORD}[-/ ]{_SMALL}",
}
_DATES = {form: re.compile(f"(?i)^{_WEEKDAY}{day}{_THEN_TIME}$") for form, day in _FORMS.items()}
_TIME = re.compile(f"(?i)^{_CLOCK}$")


def _date_parts(value: str) -> tuple[str, re.Match[str]] | None:
    for form, pattern in _DATES.items():
        if found := pattern.match(value):
            if "b" in form and found[form.index("b") + 1].lower() not in _MONTHS:
                return None
            is_version = re.fullmatch(r"[0-9]\.[0-9]+\.[0-9]{2}|[0-9]+\.[0-9]\.[0-9]{2}", value)
            return None if is_version else (form, found)
    return None


def _exists(order: str, found: re.Match[str]) -> bool:
    part = dict(zip(order, found.groups(), strict=False))
    year = int(part["y"]) + (2000 if len(part["y"]) == 2 else 0)
    try:
        date(year, _MONTHS[part["b"].lower()] if "b" in part else int(part["m"]), int(part["d"]))
    except ValueError:
        return False
    return not found[4] or int(found[4].split(":")[0]) < (13 if found[5] else 24)


def _dates(name: str, values: list[str], habits: Habits) -> Reading:
    forms: dict[str, list[re.Match[str]]] = {}
    only: dict[str, str] = {}  # an order, and a value that can be read in no other
    for value in values:
        form, found = _date_parts(value) or ("", None)
        orders = ["dmy", "mdy"] if form == "??y" else [form]
        possible = [order for order in orders if found and _exists(order, found)]
        if not found or not possible:
            return Reading(note=f"text, as {_shown(value)} is no date; {_how_to_read(name)}")
        forms.setdefault(form, []).append(found)
        if form == "??y" and len(possible) == 1:
            only.setdefault(possible[0], value)
    if len(only) == 2:
        both = " and ".join(map(_shown, only.values()))
        return Reading(note=f"text, as {both} put day and month in different orders")
    order, note = next(iter(only), ""), ""
    unsure = [found[0] for found in forms.get("??y", []) if int(found[1]) != int(found[2])]
    if unsure and not order:
        order, reason = habits.order, habits.order_from
        if not order and all(re.match(r"[0-9]+\.", value) for value in unsure):
            order, reason = "dmy", "its dots"
        if not order:
            return Reading(
                note=f"text, as {_shown(unsure[0])} may be day or month first; "
                f"use to_date({spelled(name)}, 'DMY') or 'MDY'",
                undecided=True,
            )
        first = "day" if order == "dmy" else "month"
        note = f"{_shown(unsure[0])} is read {first} first, going by {reason}"
    matches = [found for group in forms.values() for found in group]
    timed = any(found[4] for found in matches)
    zones = {found[6] or "" for found in matches}
    if len(zones - {""}) > 1:
        note = _joined(note, "times are in UTC, as their zones differ")
    cases = [_date_sql(form, order or "dmy", timed, zones) for form in forms]
    return Reading(
        "TIMESTAMP" if timed else "DATE",
        f"CASE {' '.join(cases)} END",
        _quick_date(values[0], order or "dmy"),
        note,
        order=next(iter(only), ""),
    )


def _quick_date(example: str, order: str) -> tuple[str, str] | None:
    """For dates that are spelled like the example, where DuckDB's own parsers can read that."""
    clock = r"(?:([ T])[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?(\.[0-9]+)?(Z)?)?"
    found = re.fullmatch(rf"([0-9]{{1,4}})([-/.])[0-9]{{1,2}}\2([0-9]{{1,4}}){clock}", example)
    if not found:
        return None
    first, mark, last, gap, seconds, fraction, zone = found.groups("")
    letters = "ymd" if len(first) == 4 else order
    is_long = 4 in (len(first), len(last))
    year = "[1-9][0-9]{3}" if is_long else "[0-9]{2}"
    pattern = f"[{mark}]".join(year if letter == "y" else "[0-9]{1,2}" for letter in letters)
    form = mark.join("%Y" if letter == "y" and is_long else f"%{letter}" for letter in letters)
    if gap:
        pattern += f"{gap}([01]?[0-9]|2[0-3]):[0-5][0-9]" + ":[0-5][0-9]" * bool(seconds)
        pattern += "[.][0-9]{1,6}" * bool(fraction) + zone
        form += f"{gap}%H:%M" + ":%S" * bool(seconds) + ".%f" * bool(fraction) + zone
    return pattern, "§" if form == "%Y-%m-%d" else f"try_strptime(§, '{form}')"


def _how_to_read(name: str) -> str:
    return f"to_date({spelled(name)}, 'DMY') or 'MDY' gives NULL for it"


def any_date_sql(text: str, order: str) -> str:
    """SQL for the day in some text, or NULL if there is none."""
    cases = " ".join(_date_sql(form, order, True, None) for form in _FORMS)
    return f"try((CASE {cases} END)::DATE)".replace("§", _trimmed(text))


def _date_sql(form: str, order: str, timed: bool, zones: set[str] | None) -> str:
    pattern = literal(_DATES[form].pattern)
    letters = order if form == "??y" else form
    names = [*letters, "clock", "half", "zone"]
    year = "p.y::INT + CASE WHEN len(p.y) > 2 THEN 0 WHEN p.y < '69' THEN 2000 ELSE 1900 END"
    month = "p.m::INT"
    if "b" in form:
        month = f"{list(_MONTHS.values())}[list_position({list(_MONTHS)}, lower(p.b))]"
    value = f"make_date({year}, {month}, p.d::INT)"
    if not timed:
        value = f"CASE WHEN p.clock = '' THEN {value} END"
    else:
        value += f" + CASE WHEN p.clock = '' THEN TIME '00:00' ELSE {_CLOCK_SQL} END"
    if timed and zones and len(zones - {""}) > 1:
        digits = "rpad(regexp_replace(p.zone, '[^0-9]', '', 'g'), 4, '0')::INT"
        minutes = f"({digits} // 100 * 60 + {digits} % 100) * if(p.zone LIKE '-%', -1, 1)"
        value += f" - to_minutes({minutes})"
    elif timed and zones:
        value = f"CASE WHEN p.zone IN ({', '.join(map(literal, sorted(zones)))}) THEN {value} END"
    parts = f"[regexp_extract(§, {pattern}, {names})]"
    return f"WHEN regexp_matches(§, {pattern}) THEN list_transform({parts}, lambda p: {value})[1]"


_CLOCK_SQL = (
    "replace(p.clock, ',', '.')::TIME + to_hours(CASE lower(p.half) "
    "WHEN 'p' THEN if(p.clock LIKE '12:%', 0, 12) WHEN 'a' THEN if(p.clock LIKE '12:%', -12, 0) "
    "ELSE 0 END)"
)


def _times(name: str, values: list[str], habits: Habits) -> Reading:
    for value in values:
        found = _TIME.match(value)
        if not found or int(found[1].split(":")[0]) >= (13 if found[2] else 24):
            return Reading()
        if not found[2] and re.fullmatch(r"[0-9]:[0-9]+|[0-9]+:[0-9]+[.,][0-9]+", value):
            return Reading()  # 3:45 is as likely the length of a song.
    parts = f"[regexp_extract(§, {literal(_TIME.pattern)}, ['clock', 'half'])]"
    return Reading("TIME", f"list_transform({parts}, lambda p: {_CLOCK_SQL})[1]")

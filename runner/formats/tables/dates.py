"""Dates, times and durations as people write them."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from functools import cache

from runner.formats.tables.names import literal
from runner.formats.tables.notes import Choice
from runner.formats.tables.readings import (
    BY_SETTING,
    GAP,
    Cells,
    Reading,
    asking,
    fact,
    matches,
    trimmed,
    unfit,
)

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
_CLOCK = r"([0-9]{1,2}:[0-5][0-9](?::[0-5][0-9](?:[.,][0-9]+)?)?)" + rf"{GAP}?(?:([ap])\.?m\.?)?"
_ZONE = "Z|UTC|GMT|[ECMP][SD]T|[CEMW]ES?[TZ]|[BIJ]ST|(?:UTC|GMT)?[+-][0-9]{1,2}(?::?[0-9]{2})?"
_HOURS = {
    name: hours
    for hours, names in {
        -8: "PST",
        -7: "PDT MST",
        -6: "MDT CST",
        -5: "CDT EST",
        -4: "EDT",
        0: "Z UTC GMT WET WEZ",
        1: "CET MET MEZ WEST WESZ BST",
        2: "CEST MEST MESZ EET",
        3: "EEST",
        5.5: "IST",
        9: "JST",
    }.items()
    for name in names.split()
}
_THEN_TIME = rf"(?:(?:T|,? +(?:at )?){_CLOCK} ?({_ZONE})?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_SMALL, _YEAR, _WORD = "([0-9]{1,2})", "([0-9]{4}|[0-9]{2})", r"([a-zäéûç]{3,10})\.?"
_NTH = r"(?:st|nd|rd|th|er|\.)?"
_FORMS = {  # The letters give the order of the year, month and day. `b` is a month's name.
    "ymd": f"([0-9]{{4}})[-/.年년] ?{_SMALL}[-/.月월] ?{_SMALL}[.日일]?",
    "??y": f"{_SMALL}[-/.] ?{_SMALL}[-/.] ?{_YEAR}",
    "dby": f"{_SMALL}{_NTH}[-/ ]?(?:de |of )?{_WORD}[-/, ]*(?:de )?{_YEAR}",
    "bdy": f"{_WORD}[-/ ]{_SMALL}{_NTH}[-/, ]+{_YEAR}",
    "ybd": f"([0-9]{{4}})[-/ ]{_WORD}[-/ ]{_SMALL}",
}
_DATES = {form: re.compile(f"(?i)^{_WEEKDAY}{day}{_THEN_TIME}$") for form, day in _FORMS.items()}
_TIME = re.compile(f"(?i)^{_CLOCK}$")
_DURATION = re.compile(r"^([-−+]?)([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9]))?$")
_FIRST_OLD_YEAR = 69  # as in POSIX: nobody writes 69 for 2069
_YEARS_AHEAD = 10


def _date_parts(value: str) -> tuple[str, re.Match[str]] | None:
    for form, pattern in _DATES.items():
        if found := pattern.match(value):
            if "b" in form and found[form.index("b") + 1].lower() not in _MONTHS:
                return None
            is_version = re.fullmatch(r"[0-9]\.[0-9]+\.[0-9]{2}|[0-9]+\.[0-9]\.[0-9]{2}", value)
            return None if is_version else (form, found)
    return None


def _day(order: str, found: re.Match[str]) -> date | None:
    part = dict(zip(order, found.groups(), strict=False))
    year = int(part["y"]) + (2000 if len(part["y"]) == 2 else 0)
    if found[4] and int(found[4].split(":")[0]) >= (13 if found[5] else 24):
        return None
    try:
        month = _MONTHS[part["b"].lower()] if "b" in part else int(part["m"])
        return date(year, month, int(part["d"]))
    except ValueError:
        return None


def read_dates(cells: Cells) -> Reading:
    habits = cells.habits
    forms: dict[str, list[re.Match[str]]] = {}
    only: dict[str, str] = {}  # an order, and a value that can be read in no other
    odd = []
    for value in cells.values:
        form, found = _date_parts(value) or ("", None)
        orders = ["dmy", "mdy"] if form == "??y" else [form]
        possible = [order for order in orders if found and _day(order, found)]
        if not found or not possible:
            odd.append(value)
            continue
        forms.setdefault(form, []).append(found)
        if form == "??y" and len(possible) == 1:
            only.setdefault(possible[0], value)
    if len(only) == 2:
        return asking("mixed_orders", list(only.values()))
    order, notes = next(iter(only), ""), []
    if order and habits.order_from == BY_SETTING and order != habits.order:
        return unfit(only[order], f"dates: {habits.order}")
    unsure = [found for found in forms.get("??y", []) if int(found[1]) != int(found[2])]
    if unsure and not order:
        order, reason = habits.order, habits.order_from
        if not order and all(re.match(r"[0-9]+\.", found[0]) for found in unsure):
            order, reason = "dmy", "its dots"
        if not order:
            first = unsure[0]
            day, month = (f"{first[0]} is {_day(o, first):%-d %B}" for o in ("dmy", "mdy"))
            readings = Choice(day, {"dates": "dmy"}), Choice(month, {"dates": "mdy"})
            return asking("date_order", [first[0]], *readings, undecided=True)
        lead = "day" if order == "dmy" else "month"
        notes.append(fact("order_chosen", unsure[0][0], lead, reason))
    order = order or habits.order or "dmy"
    if odd:
        return cells.unreadable("not_date", odd, order.upper())
    every = [found for group in forms.values() for found in group]
    year_last = (found for form in forms if form[2] == "y" for found in forms[form])
    short = {int(found[3]): found[0] for found in year_last if len(found[3]) == 2}
    years = _centuries(short, cells.stated)
    if unknown := [year for year in short if year not in years]:
        value, year = short[unknown[0]], unknown[0]
        past = cells.choice(f"{value} is in {1900 + year}: no date is yet to come", "past date")
        future = cells.choice(f"{value} is in {2000 + year}: all are from 2000 on", "future date")
        return asking("century", [value], past, future)
    timed = any(found[4] for found in every)
    zones = {found[6] for found in every if found[6]}
    if len(zones) > 1:
        notes.append(fact("local_time"))
    cases = [_date_sql(form, order, years, timed, bool(zones)) for form in forms]
    return Reading(
        "TIMESTAMP" if timed else "DATE",
        f"CASE {' '.join(cases)} END",
        _quick_date(cells.values[0], order, years),
        tuple(notes),
        order=order,
        is_proven=bool(only),
        is_lossy=bool(zones),
    )


def _centuries(seen: Collection[int], stated: str | None) -> dict[int, int]:
    """The year that two digits stand for, wherever that is not in doubt."""
    now = date.today().year % 100
    if stated in ("past date", "future date"):
        last = now if stated == "past date" else 99
        return {year: year + (2000 if year <= last else 1900) for year in range(100)}
    # Beside a date from the last century, one that is yet to come may be from there too.
    old = range(_FIRST_OLD_YEAR, 100)
    has_old = any(year in old for year in seen)
    is_ahead = any(now < year < _FIRST_OLD_YEAR for year in seen)
    recent = range(now + 1 + (_YEARS_AHEAD if is_ahead and not has_old else 0))
    return {year: 2000 + year for year in recent} | {year: 1900 + year for year in old if has_old}


def _quick_date(example: str, order: str, years: dict[int, int]) -> tuple[str, str] | None:
    """For dates that are spelled like the example, where DuckDB's own parsers can read that."""
    clock = r"(?:([ T])[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?(\.[0-9]+)?(Z)?)?"
    found = re.fullmatch(rf"([0-9]{{1,4}})([-/.])[0-9]{{1,2}}\2([0-9]{{1,4}}){clock}", example)
    if not found:
        return None
    first, mark, last, gap, seconds, fraction, zone = found.groups("")
    letters = "ymd" if len(first) == 4 else order
    is_long = 4 in (len(first), len(last))
    usual = (f"{y:02}" for y, full in years.items() if (full < 2000) == (y >= _FIRST_OLD_YEAR))
    year = "[1-9][0-9]{3}" if is_long else f"({'|'.join(usual)})"
    pattern = f"[{mark}]".join(year if letter == "y" else "[0-9]{1,2}" for letter in letters)
    form = mark.join("%Y" if letter == "y" and is_long else f"%{letter}" for letter in letters)
    for is_there, its_pattern, its_form in (
        (gap, f"{gap}([01]?[0-9]|2[0-3]):[0-5][0-9]", f"{gap}%H:%M"),
        (seconds, ":[0-5][0-9]", ":%S"),
        (fraction, "[.][0-9]{1,6}", ".%f"),
        (zone, zone, zone),
    ):
        if is_there:
            pattern, form = pattern + its_pattern, form + its_form
    return matches(pattern), "§" if form == "%Y-%m-%d" else f"try_strptime(§, '{form}')"


def any_date_sql(text: str, order: str) -> str:
    """SQL for the day in some text, or NULL if there is none or its century is in doubt."""
    years = _centuries([_FIRST_OLD_YEAR], None) | _centuries([_FIRST_OLD_YEAR - 1], None)
    cases = " ".join(_date_sql(form, order, years, True, True) for form in _FORMS)
    return f"try((CASE {cases} END)::DATE)".replace("§", trimmed(text))


def _date_sql(form: str, order: str, years: dict[int, int], timed: bool, zoned: bool) -> str:
    pattern = literal(_DATES[form].pattern)
    letters = order if form == "??y" else form
    names = [*letters, "clock", "half", "zone"]
    full = ", ".join(str(years.get(year, "NULL")) for year in range(100))
    year = "p.y::INT"
    if form[2] == "y":
        year = f"CASE WHEN len(p.y) > 2 THEN {year} ELSE [{full}][{year} + 1] END"
    month = "p.m::INT"
    if "b" in form:
        month = f"{list(_MONTHS.values())}[list_position({list(_MONTHS)}, lower(p.b))]"
    value = f"make_date({year}, {month}, p.d::INT)"
    if not timed:
        value = f"CASE WHEN p.clock = '' THEN {value} END"
    else:
        value += f" + CASE WHEN p.clock = '' THEN TIME '00:00' ELSE {_CLOCK_SQL} END"
        value = value if zoned else f"CASE WHEN p.zone = '' THEN {value} END"
    parts = f"[regexp_extract(§, {pattern}, {names})]"
    return f"WHEN regexp_matches(§, {pattern}) THEN list_transform({parts}, lambda p: {value})[1]"


_CLOCK_SQL = (
    "replace(p.clock, ',', '.')::TIME + to_hours(CASE lower(p.half) "
    "WHEN 'p' THEN if(p.clock LIKE '12:%', 0, 12) WHEN 'a' THEN if(p.clock LIKE '12:%', -12, 0) "
    "ELSE 0 END)"
)


def offset_sql(text: str) -> str:
    """SQL for the minutes by which a time is ahead of UTC, or NULL if it does not say."""
    zone = f"upper(regexp_extract({text}, {literal(f'(?i){_CLOCK} ?({_ZONE})$')}, 3))"
    parts = f"regexp_extract({zone}, '^([A-Z]*)([+-]?)([0-9:]*)$', ['name', 'sign', 'digits'])"
    number = "try_cast(replace(z.digits, ':', '') AS INT)"
    minutes = f"if(len(z.digits) > 2, {number} // 100 * 60 + {number} % 100, {number} * 60)"
    named = " ".join(f"WHEN '{name}' THEN {hours * 60:.0f}" for name, hours in _HOURS.items())
    offset = f"coalesce({minutes} * if(z.sign = '-', -1, 1), CASE z.name {named} END)"
    return f"list_transform([{parts}], lambda z: {offset})[1]"


def in_utc(reading: Reading) -> Reading:
    if not reading.has_offsets:
        return reading
    convert = f"({reading.convert}) - to_minutes(coalesce({offset_sql('§')}, 0))"
    notes = tuple(note for note in reading.notes if note.kind != "local_time")
    return replace(reading, convert=convert, quick=None, notes=notes, is_utc=True)


def read_times(cells: Cells) -> Reading:
    """Times of day have two digits for the hour, or am and pm. Others are durations."""
    if cells.stated != "duration" and all(map(_is_time_of_day, cells.values)):
        parts = f"[regexp_extract(§, {literal(_TIME.pattern)}, ['clock', 'half'])]"
        # An hour of one digit, further down a large file, makes durations of them all.
        clock = f"CASE WHEN p.clock[2] <> ':' OR p.half <> '' THEN {_CLOCK_SQL} END"
        return Reading("TIME", f"list_transform({parts}, lambda p: {clock})[1]")
    if odd := [value for value in cells.values if not _DURATION.match(value)]:
        return cells.unreadable("misfit", odd)
    short = [value for value in cells.values if value.count(":") == 1]
    if 0 < len(short) < len(cells.values) and not cells.stated:
        return cells.unreadable("misfit", short)  # Beside 1:02:03, 59:30 may be minutes.
    parts = f"[regexp_extract(§, {literal(_DURATION.pattern)}, ['sign', 'h', 'm', 's'])]"
    seconds = "p.h::BIGINT * 3600 + p.m::INT * 60 + ('0' || p.s)::INT"
    span = f"to_seconds(({seconds}) * if(p.sign IN ('', '+'), 1, -1))"
    notes = tuple(fact("duration", value) for value in short[:1])
    return Reading("INTERVAL", f"list_transform({parts}, lambda p: {span})[1]", notes=notes)


def _is_time_of_day(value: str) -> bool:
    if not (found := _TIME.match(value)):
        return False
    hour = found[1].split(":")[0]
    if found[2]:
        return int(hour) < 13
    return len(hour) == 2 and int(hour) < 24


def moments_of(value: str) -> dict[str, str]:
    """A date in one spelling, by each order ("dmy", "mdy") in which it can be read."""
    form, found = _date_parts(value) or ("", None)
    if not found:
        return {}
    clock = ""
    if found[4]:
        hour, minute, second = [*found[4].replace(",", ".").split(":"), "0"][:3]
        hours = int(hour) % 12 + 12 * (found[5].lower() == "p") if found[5] else int(hour)
        seconds = f"{float(second):09.6f}".removesuffix(".000000")
        clock = f" {hours:02}:{minute}:{seconds}".removesuffix(" 00:00:00")
    zone = "" if re.fullmatch("(?i)z|(utc|gmt)?([+-][0:]+)?", found[6] or "") else found[6]
    days = {order: _day(order if form == "??y" else form, found) for order in ("dmy", "mdy")}
    return {order: f"{day}{clock}{zone}" for order, day in days.items() if day}


@cache
def date_in_text() -> re.Pattern[str]:
    """Finds what may be a date; `moments_of` says whether it is one."""
    month = f"(?:{'|'.join(sorted(_MONTHS, key=len, reverse=True))})"
    days = "|".join(_FORMS.values()).replace("[a-zäéûç]{3,10}", month)
    return re.compile(rf"(?i)(?<![\w.,/-])(?:{days})(?:[T ]{_CLOCK})?(?![\w/]|[.,:-][0-9])")


def is_date(value: str) -> bool:
    return _date_parts(value) is not None


def is_time(value: str) -> bool:
    return bool(_TIME.fullmatch(value) or _DURATION.match(value))

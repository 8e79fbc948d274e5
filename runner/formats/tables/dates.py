"""Dates and times as people write them."""

import re
from datetime import date

from runner.formats.tables.names import literal, spelled
from runner.formats.tables.readings import (
    GAP,
    Habits,
    Reading,
    joined,
    shown,
    trimmed,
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


def read_dates(name: str, values: list[str], habits: Habits) -> Reading:
    forms: dict[str, list[re.Match[str]]] = {}
    only: dict[str, str] = {}  # an order, and a value that can be read in no other
    for value in values:
        form, found = _date_parts(value) or ("", None)
        orders = ["dmy", "mdy"] if form == "??y" else [form]
        possible = [order for order in orders if found and _exists(order, found)]
        if not found or not possible:
            return Reading(note=f"text, as {shown(value)} is no date; {_how_to_read(name)}")
        forms.setdefault(form, []).append(found)
        if form == "??y" and len(possible) == 1:
            only.setdefault(possible[0], value)
    if len(only) == 2:
        both = " and ".join(map(shown, only.values()))
        return Reading(note=f"text, as {both} put day and month in different orders")
    order, note = next(iter(only), ""), ""
    unsure = [found[0] for found in forms.get("??y", []) if int(found[1]) != int(found[2])]
    if unsure and not order:
        order, reason = habits.order, habits.order_from
        if not order and all(re.match(r"[0-9]+\.", value) for value in unsure):
            order, reason = "dmy", "its dots"
        if not order:
            return Reading(
                note=f"text, as {shown(unsure[0])} may be day or month first; "
                f"use to_date({spelled(name)}, 'DMY') or 'MDY'",
                undecided=True,
            )
        first = "day" if order == "dmy" else "month"
        note = f"{shown(unsure[0])} is read {first} first, going by {reason}"
    matches = [found for group in forms.values() for found in group]
    timed = any(found[4] for found in matches)
    zones = {found[6] or "" for found in matches}
    if len(zones - {""}) > 1:
        note = joined(note, "times are in UTC, as their zones differ")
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
    return f"try((CASE {cases} END)::DATE)".replace("§", trimmed(text))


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


def read_times(name: str, values: list[str], habits: Habits) -> Reading:
    for value in values:
        found = _TIME.match(value)
        if not found or int(found[1].split(":")[0]) >= (13 if found[2] else 24):
            return Reading()
        if not found[2] and re.fullmatch(r"[0-9]:[0-9]+|[0-9]+:[0-9]+[.,][0-9]+", value):
            return Reading()  # 3:45 is as likely the length of a song.
    parts = f"[regexp_extract(§, {literal(_TIME.pattern)}, ['clock', 'half'])]"
    return Reading("TIME", f"list_transform({parts}, lambda p: {_CLOCK_SQL})[1]")


def is_date(value: str) -> bool:
    return _date_parts(value) is not None


def is_time(value: str) -> bool:
    return bool(_TIME.fullmatch(value))

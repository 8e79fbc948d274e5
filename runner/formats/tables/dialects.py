"""The functions of other databases, which models write from habit, as DuckDB macros."""

from collections.abc import Callable, Iterable

from runner.formats.tables.dates import any_date_sql
from runner.formats.tables.names import literal
from runner.formats.tables.numbers import any_number_sql

DATE_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "weekday")
UNIT_FIRST = ("datediff", "date_diff", "dateadd", "timestampdiff", "datepart", "datename")
# Given a date or a number, these work on its text. `replace` is left out on purpose: taking the
# thousands marks out of what is already a number would multiply it.
ON_TEXT = (
    *("~~", "!~~", "~~*", "!~~*", "substr", "substring", "left", "right", "length", "len"),
    *("lower", "upper", "trim", "ltrim", "rtrim", "lpad", "rpad", "starts_with", "ends_with"),
    *("split_part", "regexp_matches", "regexp_extract", "instr", "strpos"),
)

_MYSQL = {"%i": "%M", "%s": "%S", "%W": "%A", "%e": "%-d", "%c": "%-m", "%h": "%I", "%v": "%V"}
_PICTURE = {
    "YYYY": "%Y",
    "yyyy": "%Y",
    "YY": "%y",
    "yy": "%y",
    "FMMonth": "%B",
    "Month": "%B",
    "MMMM": "%B",
    "MMM": "%b",
    "Mon": "%b",
    "MON": "%b",
    "HH24": "%H",
    "HH12": "%I",
    ":mm": ":%M",
    "MM": "%m",
    "mm": "%m",
    "MI": "%M",
    "FMDay": "%A",
    "Day": "%A",
    "Dy": "%a",
    "dddd": "%A",
    "DD": "%d",
    "dd": "%d",
    "HH": "%H",
    "SS": "%S",
    "ss": "%S",
    "IW": "%V",
}


def _replaced(text: str, pairs: dict[str, str]) -> str:
    for old, new in pairs.items():
        text = f"system.main.replace({text}, {literal(old)}, {literal(new)})"
    return text


# In MySQL %M is the month's name, but after a colon the writer means minutes.
_FORMAT = (
    "CASE WHEN contains(f, '%') THEN "
    + _replaced("system.main.regexp_replace(f, '(^|[^:])%M', '\\1%B', 'g')", _MYSQL)
    + f" ELSE {_replaced('f', _PICTURE)} END"
)
_MOMENT = "CASE WHEN x::VARCHAR = 'now' THEN current_localtimestamp() ELSE x::TIMESTAMP END"


def _modified(moment: str, by: str) -> str:
    """SQLite's modifiers: 'start of month', '+7 days'."""
    return (
        f"date_trunc(if(starts_with({by}, 'start of '), {by}[10:], 'microsecond'), {moment}) + "
        f"if(starts_with({by}, 'start of '), '0 days', system.main.ltrim({by}, '+'))::INTERVAL"
    )


def _to_date() -> str:
    order = (
        f"CASE WHEN upper(system.main.ltrim(f, '%'))[1] IN ('M', 'B') "
        f"THEN {any_date_sql('x::VARCHAR', 'mdy')} ELSE {any_date_sql('x::VARCHAR', 'dmy')} END"
    )
    by_format = f"try(try_strptime(x::VARCHAR, {_FORMAT})::DATE)"
    return f"(x) AS x::DATE, (x, f) AS coalesce({by_format}, {order})"


def _to_number() -> str:
    point, comma = any_number_sql("x::VARCHAR", "."), any_number_sql("x::VARCHAR", ",")
    either = f"CASE WHEN mark = ',' AND typeof(x) = 'VARCHAR' THEN {comma} ELSE {point} END"
    return f"(x) AS ({point})::DOUBLE, (x, mark) AS ({either})::DOUBLE"


def _parsing(name: str) -> str:
    """A model that has seen the raw file parses a column that is a date already."""
    return f"(x DATE, f) AS x, (x TIMESTAMP, f) AS x, (x VARCHAR, f) AS system.main.{name}(x, f)"


_SHOWN = f"(x, f) AS strftime(x::TIMESTAMP, {_FORMAT})"
_LATER = "x::TIMESTAMP + (n || ' ' || unit)::INTERVAL"
_MACROS: dict[str, str | Callable[[], str]] = {
    "date_format": _SHOWN,
    "to_char": f"(x) AS x::VARCHAR, {_SHOWN}",
    "format_date": f"(f, x) AS strftime(x::TIMESTAMP, {_FORMAT})",
    "to_date": _to_date,
    "str_to_date": _to_date,
    "to_number": _to_number,
    "strptime": _parsing("strptime"),
    "try_strptime": _parsing("try_strptime"),
    "sqlite_date": f"(x) AS ({_MOMENT})::DATE, (x, a) AS ({_modified(_MOMENT, 'a')})::DATE, "
    f"(x, a, b) AS ({_modified(_modified(_MOMENT, 'a'), 'b')})::DATE",
    "datetime": f"(x) AS {_MOMENT}, (x, a) AS {_modified(_MOMENT, 'a')}",
    "julianday": f"(x) AS epoch({_MOMENT}) / 86400 + 2440587.5",
    "datediff": "(a, b) AS a::DATE - b::DATE, "
    "(unit, a, b) AS date_diff(unit, a::TIMESTAMP, b::TIMESTAMP)",
    "timestampdiff": "(unit, a, b) AS system.main.date_sub(unit, a::TIMESTAMP, b::TIMESTAMP)",
    "date_sub": "(x, n) AS x - n, (unit, a, b) AS system.main.date_sub(unit, a, b)",
    "dateadd": f"(unit, n, x) AS {_LATER}",
    "datename": "(unit, x) AS CASE lower(unit) WHEN 'month' THEN monthname(x) "
    "WHEN 'weekday' THEN dayname(x) ELSE date_part(unit, x)::VARCHAR END",
    "eomonth": "(x) AS last_day(x)",
    "getdate": "() AS current_localtimestamp()",
    "curdate": "() AS current_date",
    "iif": "(test, a, b) AS CASE WHEN test THEN a ELSE b END",
    "nvl": "(a, b) AS coalesce(a, b)",
    "isnull": "(a) AS a IS NULL, (a, b) AS coalesce(a, b)",
    "total": "(x) AS coalesce(sum(x), 0)",
    "charindex": "(part, x) AS strpos(x::VARCHAR, part)",
    "locate": "(part, x) AS strpos(x::VARCHAR, part)",
    "lcase": "(x) AS lower(x)",
    "ucase": "(x) AS upper(x)",
    "regexp_like": "(x, pattern) AS regexp_matches(x::VARCHAR, pattern)",
    "regexp_substr": "(x, pattern) AS nullif(regexp_extract(x::VARCHAR, pattern), '')",
    "truncate": "(x, places) AS trunc(x, places)",
    "rand": "() AS random()",
    "substring_index": "(x, mark, n) AS array_to_string("
    "CASE WHEN n > 0 THEN split(x, mark)[:n] ELSE split(x, mark)[n:] END, mark)",
    "initcap": r"(x) AS array_to_string(list_transform(regexp_extract_all(x, '\pL+|\PL+'),"
    " lambda word: upper(word[1]) || lower(word[2:])), '')",
}


def macro(name: str) -> str | None:
    """The statement that defines a function, if it is one of ours."""
    body = _MACROS.get(name)
    if body is None:
        return None
    return f'CREATE MACRO "{name}"{body if isinstance(body, str) else body()}'


def on_text(name: str, arities: Iterable[int]) -> str:
    """The statement that makes one of DuckDB's text functions take any first argument."""
    others = ("".join(f", a{at}" for at in range(1, arity)) for arity in arities)
    forms = ", ".join(f'(x{rest}) AS system.main."{name}"(x::VARCHAR{rest})' for rest in others)
    return f'CREATE MACRO "{name}"{forms}'

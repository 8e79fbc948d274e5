"""Slips of spelling and the habits of other databases: functions as macros, syntax mended."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from runner.formats.tables.dates import any_date_sql
from runner.formats.tables.names import RESERVED, has_rows, literal, plain, quoted
from runner.formats.tables.numbers import any_number_sql
from runner.formats.tables.sql.syntax import (
    Splice,
    Token,
    called,
    parse,
    replacing,
    span,
    span_of,
    tokenize,
)

# Given a date or a number, these work on its text. `replace` is left out on purpose: taking the
# thousands marks out of what is already a number would multiply it.
ON_TEXT = (
    *("~~", "!~~", "~~*", "!~~*", "substr", "substring", "left", "right", "length", "len"),
    *("lower", "upper", "trim", "ltrim", "rtrim", "lpad", "rpad", "starts_with", "ends_with"),
    *("split_part", "regexp_matches", "regexp_extract", "instr", "strpos"),
)

ON_OTHER_TYPES = {
    "avg": "CREATE MACRO avg(x BOOLEAN) AS system.main.avg(x::INT), (x) AS system.main.avg(x)",
    "sum": "CREATE MACRO sum(x INTERVAL) AS to_seconds(system.main.sum(epoch(x))), "
    "(x TIME) AS to_seconds(system.main.sum(epoch(x))), (x) AS system.main.sum(x)",
    "-": 'CREATE MACRO "-"(a TIME, b TIME) AS to_seconds(system.main."-"(epoch(a), epoch(b))), '
    '(a, b) AS system.main."-"(a, b), (a) AS system.main."-"(a)',
}

# The parts of a date's pattern, as strftime's codes. The parts that it lacks are in `_COMPUTED`.
_MYSQL = {f"%{code}": f"%{code}" for code in (*"YymdHISfpabjwUABG%", "-d", "-m")} | {
    "%i": "%M", "%s": "%S", "%W": "%A", "%e": "%-d", "%c": "%-m", "%h": "%I", "%v": "%V",
    "%x": "%G", "%k": "%-H", "%l": "%-I", "%T": "%H:%M:%S", "%r": "%I:%M:%S %p", "%M": "%B",
    "%F": "%Y-%m-%d", ":%M": ":%M", "%H%M": "%H%M",  # After the hours, %M is meant as minutes.
}  # fmt: skip
_ANY_CASE = {
    "YYYY": "%Y", "YY": "%y", "IYYY": "%G", "IW": "%V", "MM": "%m", ":MM": ":%M", "DD": "%d",
    "HH24": "%H", "HH12": "%I", "HH": "%H", "MI": "%M", "SS": "%S", "AM": "%p", "PM": "%p",
    "ID": "%u", "FMDD": "%-d", "FMMM": "%-m", "MMMM": "%B", "MMM": "%b",
}  # fmt: skip
_PICTURE = _ANY_CASE | {part.lower(): code for part, code in _ANY_CASE.items()} | {
    "Month": "%B", "FMMonth": "%B", "Mon": "%b", "Day": "%A", "FMDay": "%A", "Dy": "%a",
    "dddd": "%A", "ddd": "%a", "DDD": "%j", "T": "T",
    "Q": "%q", "WW": "%K", "MON": "%^b", "MONTH": "%^B", "DY": "%^a", "DAY": "%^A",
}  # fmt: skip
_COMPUTED = {
    "%q": "quarter(x::TIMESTAMP)",
    "%K": "printf('%02d', (dayofyear(x::TIMESTAMP) + 6) // 7)",
    **{f"%^{code}": f"upper(strftime(x::TIMESTAMP, '%{code}'))" for code in "bBaA"},
}


def _codes(pattern: str) -> list[str]:
    """The codes and the text of a pattern. It has none if a part is not known."""
    known, unknown = (_MYSQL, "%.?") if "%" in pattern else (_PICTURE, "[A-Za-z]")
    parts = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    found = re.findall(f'(?s)({parts})|({unknown})|"([^"%]+)"|(.)', pattern)
    codes = [known.get(part) or text or mark for part, _, text, mark in found]
    if known is _PICTURE and "%p" in codes and "24" not in pattern:
        codes = ["%I" if code == "%H" else code for code in codes]
    return [] if any(odd for _, odd, _, _ in found) else codes


def _shown(patterns: Collection[str]) -> str:
    """SQL for the date `x` in the pattern `f`, which is one of these."""
    cases = ""
    for pattern in patterns:
        if codes := _codes(pattern):
            parts = (_COMPUTED.get(c, f"strftime(x::TIMESTAMP, {literal(c)})") for c in codes)
            shown = " || ".join(parts)
            cases += f" WHEN f = {literal(pattern)} THEN '' || {shown}"
    problem = "'The date pattern ' || f || ' is not known. Use strftime(), quarter() or week().'"
    return f"CASE WHEN f IS NULL THEN NULL{cases} ELSE error({problem}) END"


_MOMENT = "CASE WHEN x::VARCHAR = 'now' THEN current_localtimestamp() ELSE x::TIMESTAMP END"


def _modified(moment: str, by: str) -> str:
    """SQLite's modifiers: 'start of month', '+7 days'."""
    return (
        f"date_trunc(if(starts_with({by}, 'start of '), {by}[10:], 'microsecond'), {moment}) + "
        f"if(starts_with({by}, 'start of '), '0 days', system.main.ltrim({by}, '+'))::INTERVAL"
    )


def _to_date(patterns: Collection[str]) -> str:
    formats = {
        pattern: "".join(codes)
        for pattern in patterns
        if (codes := _codes(pattern)) and _COMPUTED.keys().isdisjoint(codes)
    }
    cases = "".join(
        f" WHEN f = {literal(pattern)} THEN try(try_strptime(x::VARCHAR, {literal(form)})::DATE)"
        for pattern, form in formats.items()
    )
    first = "upper(system.main.ltrim(f, '%'))[1]"
    by_order = (
        f"CASE WHEN {first} IN ('M', 'B') THEN {any_date_sql('x::VARCHAR', 'mdy')} "
        f"WHEN {first} <> 'Y' OR regexp_matches(x::VARCHAR, '^ *[0-9]{{4}}') "
        f"THEN {any_date_sql('x::VARCHAR', 'dmy')} END"
    )
    return f"(x) AS x::DATE, (x, f) AS coalesce(CASE WHEN false THEN NULL{cases} END, {by_order})"


def _to_number(_: Collection[str]) -> str:
    point, comma = any_number_sql("x::VARCHAR", "."), any_number_sql("x::VARCHAR", ",")
    typed = "WHEN typeof(x) = 'INTERVAL' THEN epoch(x::VARCHAR::INTERVAL) / 3600 "
    typed += "WHEN typeof(x) <> 'VARCHAR' THEN try(x::VARCHAR::DOUBLE)"
    return (
        f"(x) AS CASE {typed} ELSE ({point})::DOUBLE END, (x, mark) AS "
        f"CASE {typed} WHEN mark = ',' THEN ({comma})::DOUBLE ELSE ({point})::DOUBLE END"
    )


def _parsing(name: str) -> str:
    """A model that has seen the raw file parses a column that is a date already."""
    return f"(x DATE, f) AS x, (x TIMESTAMP, f) AS x, (x VARCHAR, f) AS system.main.{name}(x, f)"


def _value_at(order: str) -> str:
    """With no GROUP BY and repeated values, it may be the GROUP BY that is missing."""
    low, high = (f"first(x ORDER BY key {order} NULLS LAST, x {way})" for way in ("ASC", "DESC"))
    is_sure = (
        f"{low} IS NOT DISTINCT FROM {high} AND (grouped OR count(DISTINCT x) IN (1, count(x)))"
    )
    return f"(x, key, grouped, problem) AS CASE WHEN {is_sure} THEN {low} ELSE error(problem) END"


# What a column that stands bare beside an aggregate is put into.
PICKS = {
    "only_value": "(x, problem) AS "
    "CASE WHEN count(DISTINCT [x]) > 1 THEN error(problem) ELSE first(x) END",
    "value_at_max": _value_at("DESC"),
    "value_at_min": _value_at("ASC"),
}

_LATER = "x::TIMESTAMP + (n || ' ' || unit)::INTERVAL"
_MACROS: dict[str, str | Callable[[Collection[str]], str]] = {
    "date_format": lambda patterns: f"(x, f) AS {_shown(patterns)}",
    "to_char": lambda patterns: f"(x) AS x::VARCHAR, (x, f) AS {_shown(patterns)}",
    "format_date": "(f, x) AS strftime(x::TIMESTAMP, f)",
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


def macro(name: str, texts: Collection[str]) -> str | None:
    """The statement that defines a function, if it is ours. Its patterns are among `texts`."""
    body = _MACROS.get(name)
    if body is None:
        return None
    return f'CREATE MACRO "{name}"{body if isinstance(body, str) else body(sorted(set(texts)))}'


def on_text(name: str, arities: Iterable[int]) -> str:
    """The statement that makes one of DuckDB's text functions take any first argument."""
    others = ("".join(f", a{at}" for at in range(1, arity)) for arity in arities)
    forms = ", ".join(f'(x{rest}) AS system.main."{name}"(x::VARCHAR{rest})' for rest in others)
    return f'CREATE MACRO "{name}"{forms}'


# Syntax

_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "weekday")
_UNIT_FIRST = ("datediff", "date_diff", "dateadd", "timestampdiff", "datepart", "datename")
_AGGREGATES = ("sum", "avg", "min", "max", "median")
_BEFORE_A_COLUMN = {"select", "(", "group by", "order by", "where", "and", "or", "set", *",=-+/><"}
_AFTER_A_COLUMN = {"", "from", "as", "<>", "!=", ">=", "<=", "is", "order by", *",)=<>-"}
_AFTER_A_COLUMN |= {"desc", "asc", "like", "having", "limit"}
_NOTHING = Token(0, 0, "", "", TokenType.SEMICOLON)
_PIECE = re.compile(
    r"""(?is)\be'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|`(?P<name>[^`]*)`"""
    r"|(?P<before>\b(?:from|join|update|into|table|copy|pivot|unpivot|describe|summarize)\s+|,\s*)"
)
_BARE_PATH = re.compile(r"""\[([^\]']+)\]|(?:(?!--)[^\s,;()"'`\[$])+""")


def with_paths_quoted(text: str, paths: Collection[str]) -> str:
    """This comes before any parsing, to which `exports/*.csv` is the start of a comment."""
    at = 0
    while piece := _PIECE.search(text, at):
        name, start, at = piece["name"], piece.start(), piece.end()
        if piece["before"] and (found := _path_at(text, at, paths, "," not in piece["before"])):
            name, start, at = found[0], at, at + found[1]
        if name is not None:
            text, at = text[:start] + quoted(name) + text[at:], start + len(quoted(name))
    return text


def _path_at(text: str, at: int, paths: Collection[str], is_table: bool) -> tuple[str, int] | None:
    """A path that SQL would not read as a name, and its length in the text."""
    if spaced := [path for path in paths if " " in path and text.startswith(path, at)]:
        return max(spaced, key=len), max(map(len, spaced))
    if not (found := _BARE_PATH.match(text, at)):
        return None
    name = found[1] or found[0]
    file, parts = name.partition("#")[0].removeprefix("./"), name.split(".")
    if not found[1] and all(map(str.isidentifier, parts)):
        is_path = is_table and has_rows(name) and parts[0].lower() in RESERVED
    elif has_rows(file) or file.endswith(".txt"):
        is_path = is_table or "*." in file or file in paths
    else:
        folder = re.escape(file.rstrip("/*"))
        is_path = is_table and any(re.match(rf"(?i){folder}[/.]", path) for path in paths)
    return (name, len(found[0])) if is_path else None


def slips(text: str, columns: Collection[str]) -> list[Splice]:
    """Those that hinder parsing come first. Ask again for the rest."""
    known = {column.lower(): column for column in columns}
    if changes := list(_in_tokens(text, known)):
        return changes
    tree = parse(text)
    return list(_in_tree(text, tree, known)) if tree else []


def _in_tokens(text: str, known: dict[str, str]) -> Iterator[Splice]:
    tokens = [_NOTHING, *tokenize(text), _NOTHING]
    awkward = [c for c in known if not c.isidentifier() and re.match(r"[^\W\d]\w*\W+\w", c)]
    for at, token in enumerate(tokens[1:-1], 1):
        before, after, start = tokens[at - 1], tokens[at + 1], token.start
        if token.word == "[" and (inner := re.match(r"\[([^\]']+)\]", text[start:])):
            is_index = before.end == start and before.word not in ("(", ",", ".", "=")
            is_name = plain(inner[1]) in map(plain, known) or before.word == "as"
            is_alias = f"as [{inner[1].lower()}]" in text.lower()
            if (is_name or is_alias) and not is_index:
                yield Splice(start, start + inner.end(), quoted(inner[1]))
        elif token.word == "top" and before.word in ("select", "distinct"):
            yield from _top_as_limit(text, tokens[at:-1])
        elif token.word in ("add", "drop", "rename") and tokens[1].word == "alter":
            if after.word not in ("column", "to") and before.word not in ("column", "to", "table"):
                yield Splice(token.end, token.end, " COLUMN")
            elif token.word == "add" and len(tokens) == at + 4:  # A file's column needs no type.
                yield Splice(tokens[-2].end, tokens[-2].end, " TEXT")
        elif token.word == "separator" and after.kind == TokenType.STRING:
            yield from _separator(text, tokens, at)
        elif token.word == "limit" and (
            two := re.match(r"(?i)limit\s+(\d+)\s*,\s*(\d+)", text[start:])
        ):
            yield Splice(start, start + two.end(), f"LIMIT {two[2]} OFFSET {two[1]}")
        elif token.word == "minus" and after.word == "select":
            yield Splice(start, token.end, "EXCEPT")
        elif token.word in ("regexp", "rlike") and after.kind == TokenType.STRING:
            yield Splice(start, after.end, f"SIMILAR TO {literal(f'(?is).*({after.value}).*')}")
        elif token.word == "unsigned" and before.word == "as" and after.word == ")":
            yield Splice(start, token.end, "BIGINT")
        elif token.word in RESERVED and token.word in known:
            is_value = token.word in ("null", "true", "false", "all", "default")
            if before.word in _BEFORE_A_COLUMN and after.word in _AFTER_A_COLUMN and not is_value:
                yield Splice(start, token.end, quoted(known[token.word]))
        elif token.word.isidentifier() and token.word not in (*known, "select", "from"):
            rest = text[start:].lower()
            if fits := [c for c in awkward if re.match(re.escape(c) + r"(?![\w(])", rest)]:
                name = max(fits, key=len)
                yield Splice(start, start + len(name), quoted(known[name]))


def _separator(text: str, tokens: list[Token], at: int) -> Iterator[Splice]:
    """In `group_concat(a ORDER BY b SEPARATOR ';')`, the mark goes before the order."""
    depth, place = 0, tokens[at].start
    for token in reversed(tokens[:at]):
        depth += (token.word == ")") - (token.word == "(")
        if depth < 0:
            break
        place = token.start if not depth and token.word == "order by" else place
    order = text[place : tokens[at].start]
    yield Splice(place, tokens[at + 1].end, f", {literal(tokens[at + 1].value)} {order}")


def _top_as_limit(text: str, tokens: list[Token]) -> Iterator[Splice]:
    start, depth = tokens[0].start, 0
    if top := re.match(
        r"(?i)top\s*(?:\(\s*(\d+)\s*\)|(\d+)\b)(?!\s*(percent|with)\b)", text[start:]
    ):
        for token in tokens:
            depth += (token.word == "(") - (token.word == ")")
            if depth < 0:
                break
            end = token.end
        yield Splice(start, start + top.end(), "")
        yield Splice(end, end, f" LIMIT {top[1] or top[2]}")


def _in_tree(text: str, tree: exp.Expr, known: dict[str, str]) -> Iterator[Splice]:
    for call in tree.find_all(exp.Anonymous):
        name, count = called(call), len(call.expressions)
        first = call.expressions[0] if count else exp.Null()
        word = first.name.lower()
        if name in _UNIT_FIRST and isinstance(first, exp.Column) and word in _UNITS:
            if count > 2 - (word not in known) and not first.table:
                yield from replacing(first, literal(word))
        elif name == "date" and (count > 1 or (first.is_string and word == "now")):
            yield Splice(call.meta["start"], call.meta["end"] + 1, "sqlite_date")
        elif name in _AGGREGATES and count == 1 and first.is_string and word in known:
            yield from replacing(first, quoted(first.name))
        elif (
            name in ("min", "max") and count > 1 and not call.find_ancestor(exp.Unnest, exp.Bracket)
        ):
            new = "least" if name == "min" else "greatest"  # DuckDB's would give a list.
            if called(call.parent) != "unnest":
                yield Splice(call.meta["start"], call.meta["end"] + 1, new)
        elif name == "count" and isinstance(first, exp.Distinct):
            parts = [*first.expressions, *call.expressions[1:]]
            if parts[1:] and (place := span_of(parts)):
                yield Splice(*place, "(", ")")
    for cast in tree.find_all(exp.Cast):
        # Seven digits are too few for money, and a bare NUMERIC would keep three decimals.
        is_bare = re.fullmatch("(?i)numeric|decimal", text[slice(*(span(cast.to) or (0, 0)))])
        if cast.to.is_type("float") or is_bare:
            yield from replacing(cast.to, "DOUBLE")

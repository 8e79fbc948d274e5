"""Stop a query that orders or subtracts times, if their offsets from UTC would change that.

A time's day, month or hour is the local one, and so is a comparison with a bare date or time.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from duckdb import DuckDBPyConnection
from sqlglot import exp

from runner.formats.tables.catalog import Table
from runner.formats.tables.notes import Doubted
from runner.formats.tables.offsets import Place, ahead_sql, has_offsets, questions, stamped
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.lineage import Lineage, ViewColumn, is_all
from runner.formats.tables.sql.syntax import called

_CALENDAR = re.compile(
    r"count|(to_)?date|time|strftime|date_format|to_char|substr|left|right|split_part|last_day"
    r"|date_?(trunc|part)|time_bucket|(iso)?(year|quarter|month|week|day|dow|hour|minute|second).*"
)
_RANKING = re.compile(r"(arg_?)?(min|max)(_by)?|greatest|least|median|quantile.*|value_at_m..")
_SPANNING = re.compile(r"age|date_?sub|time(stamp)?_?diff|date_?diff|avg|mean")
_AS_NUMBER = re.compile(r"epoch(_.s)?|julian(day)?|unix_timestamp|unixepoch")
_CLOCK_UNIT = re.compile(r"(?i)(hour|min|sec|milli|micro|epoch).*|hh?|mi|ss?|ms")
_WITH_OFFSET = re.compile(r":\d\d ?(Z|UTC|[+-]\d[\d:]*)$")
_COMPARISONS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ, exp.NEQ, exp.Between)


class _Use(NamedTuple):
    is_span: bool
    """Any two offsets that differ bear on it. Otherwise only the order of the times does."""
    parts: list[exp.Expr]


def stop_at_offsets(query: Query, views: Mapping[str, Table], database: DuckDBPyConnection) -> None:
    """Raises `Doubted`."""
    tree = query.parsed
    lineage = Lineage(tree, {view: table.columns for view, table in views.items()})
    for is_span, parts in _uses(tree):
        columns = {one for part in parts for one in _times_in(part, lineage, set())}
        places = [p for view, name in sorted(columns) for p in views[view].places(name)]
        places = [place for place in places if has_offsets(*place)]
        files = dict.fromkeys(s.label for s, at in places if not s.readings[at].is_utc)
        if not files:
            continue
        is_one_row = len(columns) == 2 and _is_within_a_row(parts, tree, columns, lineage)
        probe = _in_a_row(places, is_span) if is_one_row else _across_rows(places, is_span)
        if probe and (found := database.execute(f"{probe} LIMIT 1").fetchone()):
            raise Doubted(questions(files, found))


def _uses(tree: exp.Expr) -> Iterator[_Use]:
    for node in tree.walk():
        name, parts = called(node), list(node.iter_expressions())
        if isinstance(node, exp.Ordered):
            yield _Use(False, _sorted_by(node))
        elif _RANKING.fullmatch(name):
            yield _Use(False, parts[1:] if re.search("^arg|_by|_at_", name) else parts)
        elif isinstance(node, (exp.Sub, *_COMPARISONS)):
            varying = [part for part in parts if part.find(exp.Column)]
            if varying[1:] or any(_WITH_OFFSET.search(n.name) for n in node.find_all(exp.Literal)):
                is_shifted = any(part.find(exp.Interval) for part in parts)
                yield _Use(isinstance(node, exp.Sub) or is_shifted or not varying[1:], varying)
        elif _SPANNING.fullmatch(name):
            counts_days = re.fullmatch("date_?diff", name) and not any(
                _CLOCK_UNIT.fullmatch(part.name) for part in parts if not called(part)
            )
            if not counts_days and not any(isinstance(part, exp.Interval) for part in parts):
                yield _Use(True, parts)


def _sorted_by(key: exp.Ordered) -> list[exp.Expr]:
    """Also where that is said by position, or by ALL."""
    query = key.find_ancestor(exp.Query)
    if query and (key.this.is_int or is_all(key.this)):
        at = int(key.this.name) if key.this.is_int else 0
        has_star = any(item.is_star for item in query.selects)
        return [query] if has_star or not at else query.selects[at - 1 : at]
    return [key.this]


def _times_in(node: exp.Expr, lineage: Lineage, met: set[int]) -> Iterator[ViewColumn]:
    """The columns whose times an expression may give, also under other names."""
    if id(node) in met or _is_local(node):
        return
    met.add(id(node))
    parts = list(node.iter_expressions())
    if isinstance(node, exp.Column):
        yield from lineage.origins(node)
        aliases = [] if lineage.origins(node) else node.root().find_all(exp.Alias)
        parts = [alias.this for alias in aliases if alias.alias.lower() == node.name.lower()]
    elif isinstance(node, exp.Query):
        yield from (origin for output in lineage.outputs(node) for origin in output.origins)
        parts = list(node.selects)
    elif isinstance(node, exp.Window | exp.Filter):
        parts = [node.this]
    elif isinstance(node, exp.Sub):  # A difference of two times is judged where it is taken.
        parts = [] if node.right.find(exp.Column) else [node.left]
    for part in parts:
        yield from _times_in(part, lineage, met)


def _is_local(node: exp.Expr) -> bool:
    """It gives a part of a time as that is written, or no time at all."""
    if isinstance(node, exp.Cast):
        return node.to.is_type("date", "time")
    if isinstance(node, exp.Extract) or _CALENDAR.fullmatch(called(node)):
        return not any(part.name.lower() in ("epoch", "%s") for part in node.iter_expressions())
    return isinstance(node, exp.Predicate | exp.Substring) or bool(
        _SPANNING.fullmatch(called(node))
    )


def _is_within_a_row(
    parts: list[exp.Expr], tree: exp.Expr, columns: set[ViewColumn], lineage: Lineage
) -> bool:
    """Whether two columns meet only in their own row, as a shift's start and end do."""
    (view, _), (other, _) = columns
    calls = (call for part in parts for call in part.find_all(exp.Anonymous))
    return (
        view == other
        and [table.name for table in tree.find_all(exp.Table)] == [view]
        and all(_AS_NUMBER.fullmatch(called(call)) for call in calls)
        and lineage.origins_within(*parts) == columns
        and not any(part.find(exp.Query) for part in parts)
    )


def _in_a_row(places: list[Place], is_span: bool) -> str:
    """SQL for the two spellings in a row whose offsets matter."""
    probes = []
    for number, (source, a) in enumerate(places):
        for b in (at for other, at in places[number + 1 :] if other is source):
            apart = f"epoch({source.cell(a)} - {source.cell(b)})"
            probes.append(
                f"SELECT {source.cell(a, True)} AS a, {source.cell(b, True)} AS b, "
                f"60 * ({ahead_sql(source, a)} - {ahead_sql(source, b)}) AS shift, "
                f"{apart} AS apart FROM {source.scan}"
            )
    matters = "shift <> 0" if is_span else "sign(apart) <> sign(apart - shift)"
    return f"SELECT a, b FROM ({' UNION ALL '.join(probes)}) WHERE {matters}" if probes else ""


def _across_rows(places: list[Place], is_span: bool) -> str:
    """SQL for two spellings whose offsets matter. If any are out of order, two neighbours are."""
    if is_span:
        return (
            "SELECT arg_min(spelled, ahead), arg_max(spelled, ahead) "
            f"FROM ({stamped(places)}) HAVING min(ahead) < max(ahead)"
        )
    return f"""SELECT lag(spelled) OVER w, spelled
        FROM (SELECT *, moment - to_minutes(ahead) AS utc FROM ({stamped(places)}))
        WINDOW w AS (ORDER BY moment, utc)
        QUALIFY (moment > lag(moment) OVER w) <> (utc > lag(utc) OVER w)"""

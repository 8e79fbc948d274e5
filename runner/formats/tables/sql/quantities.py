"""Text such as `£14.4M` is ranked by its figure. By its letters, `£9M` would beat `£14M`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import duckdb
from sqlglot import exp

from runner.errors import ToolError
from runner.formats.tables.names import quoted
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.lineage import Lineage, ViewColumn
from runner.formats.tables.sql.syntax import Splice, called, replacing, span

_MOST_VALUES = 5000
_QUANTITY = re.compile(
    r"\s*(?P<sign>[-−+]?)(?P<before>[^\w\s]?)\s?(?P<figure>(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)"
    r"\s?(?P<after>[^\W\d]*%?)(?P<more>[-–:/.,]\d)?"
)
_FIGURE = (
    "if(regexp_matches({0}, '^\\s*[-−]'), -1, 1) * TRY_CAST(replace(regexp_extract({0}, "
    "'^\\W*([0-9]+(,[0-9]{{3}})*(\\.[0-9]+)?)', 1), ',', '') AS DOUBLE)"
)


class Quantity(NamedTuple):
    value: float
    unit: str
    is_whole: bool
    """No more figures follow, as they do in a score, a time or a date."""


def quantity(text: str) -> Quantity | None:
    if not (found := _QUANTITY.match(text)):
        return None
    value = float(found["figure"].replace(",", "")) * (-1 if found["sign"] in ("-", "−") else 1)
    after = re.sub(r"(?<=\w\w)s$|^(st|nd|rd|th)$", "", found["after"].casefold())
    return Quantity(value, found["before"] + after, not found["more"])


def by_figure(
    query: Query,
    lineage: Lineage,
    types: Mapping[ViewColumn, str],
    database: duckdb.DuckDBPyConnection,
) -> Iterator[Splice]:
    """With one unit, the figures are compared. With several, a comparison fails."""

    def quantities(node: exp.Expr) -> dict[str, Quantity]:
        """Empty unless it is a column of text in which nearly all that has digits is one."""
        origins = lineage.origins(node) if isinstance(node, exp.Column) and span(node) else set()
        if len(origins) != 1 or types.get(origin := min(origins)) != "VARCHAR":
            return {}
        cell = quoted(origin.column)
        rows = f"SELECT {cell} FROM {quoted(origin.view)} WHERE {cell} NOTNULL LIMIT {_MOST_VALUES}"
        texts = {text for (text,) in database.execute(rows).fetchall()}
        found = {text: one for text in texts if (one := quantity(text))}
        others = texts - found.keys()
        return {} if len(others) >= len(found) or re.search(r"\d", "".join(others)) else found

    def text_of(node: exp.Expr) -> str:
        return query.text[slice(*(span(node) or (0, 0)))]

    for test in query.find(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between):
        subject, *bounds = test.iter_expressions()
        given = {b.name: one for b in bounds if b.is_string and (one := quantity(b.name))}
        if len(given) < len(bounds) or not (found := quantities(subject)):
            continue
        units = {"", *(one.unit for one in found.values())}
        if _have_one_unit(found) and all(q.is_whole and q.unit in units for q in given.values()):
            yield from replacing(subject, f"({_FIGURE.format(text_of(subject))})")
            for bound in bounds:
                yield from replacing(bound, repr(given[bound.name].value))
        elif wrong := next(_misranked(found, given), None):
            raise ToolError(
                f"{text_of(subject)} is text, so {wrong[0]!r} and {wrong[1]!r} would be compared "
                "letter by letter. Take the figures out with regexp_extract, and compare those."
            )
    for key in query.find(exp.Ordered):
        if _have_one_unit(quantities(key.this)):
            text, how = text_of(key.this), " DESC" * bool(key.args.get("desc"))
            yield from replacing(key.this, f"{_FIGURE.format(text)}{how}, {text}")
    for call in query.find(exp.Anonymous):
        is_extreme = called(call) in ("min", "max") and len(call.expressions) == 1
        if is_extreme and _have_one_unit(quantities(call.expressions[0])):
            text = text_of(call.expressions[0])
            yield from replacing(call, f"arg_{called(call)}({text}, {_FIGURE.format(text)})")


def _have_one_unit(found: Mapping[str, Quantity]) -> bool:
    """Figures that are all bare were left as text for being codes or an outline."""
    is_bare = all(re.fullmatch(r"[+\d.]+", text) for text in found)
    units = {one.unit for one in found.values()}
    return not is_bare and len(units) == 1 and all(one.is_whole for one in found.values())


def _misranked(
    found: Mapping[str, Quantity], given: Mapping[str, Quantity]
) -> Iterator[tuple[str, str]]:
    for bound, limit in given.items():
        for text, one in found.items():
            if one.value != limit.value and (text < bound) != (one.value < limit.value):
                yield text, bound

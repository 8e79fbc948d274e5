"""Where SQL gives, in silence, something else than a person means.

With one likely meaning, the query is changed to have it. With two, it fails at the first row on
which they differ, and says how to write each.
"""

import re
from collections.abc import Iterator, Mapping

from sqlglot import exp

from runner.errors import ToolError
from runner.formats.tables.names import listed, literal, plain, spelled
from runner.formats.tables.readings import MISSING, trimmed
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.lineage import CONVERSIONS, MATCHES, Lineage, ViewColumn, is_all
from runner.formats.tables.sql.syntax import Splice, called, replacing, span

_TEXT_TESTS = ("regexp_matches", "contains", "starts_with", "ends_with")
_FIGURES = ("sum", "count", "avg", "round", "year", "month")
_BLANKS = ", ".join(map(literal, sorted(MISSING)))


class Pitfalls:
    """A change is to be made only if DuckDB takes it, as only DuckDB knows all the types."""

    def __init__(
        self,
        query: Query,
        lineage: Lineage,
        types: Mapping[ViewColumn, str],
        parameters: Mapping[str, str],
    ) -> None:
        self._query, self._lineage = query, lineage
        self._types, self._parameters = types, parameters

    def keys(self) -> list[Splice]:
        """These changes come first, as they give `values` more to work on."""
        changes = list(self._groups())
        for key in (ordered.this for ordered in self._query.find(exp.Ordered)):
            if is_all(key) and (query := key.find_ancestor(exp.Query)):
                changes += self._all_in_turn(key, query)
        return changes

    def values(self) -> list[Splice]:
        blanks = (*self._blanks(), *self._sums(), *self._joined_text())
        return [*self._sorting(), *blanks, *self._conversions(), *self._last_days()]

    def _text(self, node: exp.Expr) -> str:
        place = span(node)
        return self._query.text[slice(*place)] if place else node.sql("duckdb")

    def _types_of(self, node: exp.Expr) -> set[str]:
        return {self._types.get(origin, "") for origin in self._lineage.origins(node)}

    def _value(self, node: exp.Expr) -> str | None:
        node = node.this if isinstance(node, exp.Cast) else node
        if isinstance(node, exp.Placeholder):
            return self._parameters.get(node.name)
        return node.name if isinstance(node, exp.Literal) else None

    def _sorting(self) -> Iterator[Splice]:
        """Text is sorted as in a dictionary. A collation on the key alone leaves equality be."""
        keys = [key.this for key in self._query.find(exp.Ordered)]
        for call in self._query.find(exp.Anonymous):
            keys += call.expressions[:1] if called(call) in ("min", "max") else []
        for key in keys:
            if called(key) not in _FIGURES and not key.find(exp.Collate, exp.Distinct):
                types = self._types_of(key)
                if not types or "VARCHAR" in types:
                    yield from replacing(key, "(", ") COLLATE en")

    def _all_in_turn(self, key: exp.Expr, query: exp.Expr) -> Iterator[Splice]:
        """ORDER BY ALL becomes positions, each of which can have a collation."""
        count = len(self._lineage.outputs(query))
        how = " DESC" if key.parent and key.parent.args.get("desc") else ""
        items = [item for select in query.find_all(exp.Select) for item in select.expressions]
        has_stars = any(item.find(exp.Star) and called(item.unalias()) != "count" for item in items)
        is_known = all(output.origins for output in self._lineage.outputs(query)) or not has_stars
        if is_known and {"columns", "unnest", "nulls"}.isdisjoint(
            map(str.lower, self._query.names)
        ):
            yield from replacing(key, f"{how}, ".join(map(str, range(1, count + 1))))

    def _groups(self) -> Iterator[Splice]:
        """`lower(name) AS name ... GROUP BY name` would group by the name as it was."""
        for select in self._query.find(exp.Select):
            group = select.args.get("group")
            for key in group.expressions if group and not select.is_star else ():
                for at, item in enumerate(select.expressions, 1):
                    is_same = item.alias.lower() == key.name.lower() and not key.text("table")
                    inside = self._lineage.origins_within(item)
                    if is_same and inside & self._lineage.origins(key):
                        yield from replacing(key, str(at))

    def _blanks(self) -> Iterator[Splice]:
        """A blank cell is not 'paid', and it is ''. To SQL it is neither, nor their opposites."""
        calls = (call for call in self._query.find(exp.Anonymous) if called(call) in _TEXT_TESTS)
        for match in (*self._query.find(*MATCHES), *calls):
            sides = list(match.iter_expressions())
            cells = [side for side in sides if self._is_a_cell(side)]
            varying = [side for side in sides if side.find(exp.Column, exp.Query)]
            values = [self._value(side) for side in sides]
            is_negative = isinstance(match, exp.NEQ) or bool(match.args.get("negate"))
            whole = match.parent if isinstance(match.parent, exp.Escape) else match
            if not span(whole) and isinstance(whole.parent, exp.Not):
                whole, is_negative = whole.parent, True
            if isinstance(match, exp.EQ | exp.NEQ) and isinstance(match.expression, exp.Null):
                verdict = f"({self._text(match.this)}) IS {'NOT NULL' if is_negative else 'NULL'}"
            elif isinstance(match, exp.NEQ) and len(cells) == 2:
                verdict = " <> ".join(f"(({self._text(cell)}) IS NULL)" for cell in cells)
            elif match.args.get("query") or (
                cells == varying and len(cells) == 1 and "0" not in values
            ):
                verdict = str(("" in values) != is_negative)
            else:
                continue
            if verdict != "False" or whole.find_ancestor(exp.Not):
                yield from replacing(whole, "coalesce(", f", {verdict})")

    def _is_a_cell(self, node: exp.Expr) -> bool:
        """Whether it can be NULL because a cell is blank, and not by the query's own doing."""
        if node.find(exp.Query, exp.Window, exp.Case, exp.If):
            return False
        if any(called(call) in ("nullif", *_FIGURES[:3]) for call in node.walk()):
            return False
        columns = list(node.find_all(exp.Column))
        return bool(columns) and all(map(self._lineage.origins, columns))

    def _conversions(self) -> Iterator[Splice]:
        """A value that cannot be read is no blank, unless the query looks for the failure."""
        tested = {self._text(test.this).lower() for test in self._query.find(exp.Is)}
        for node in self._query.find(exp.TryCast, exp.Anonymous):
            if isinstance(node, exp.TryCast):
                text, name = node.this, "TRY_CAST"
            elif called(node) in CONVERSIONS and node.expressions:
                text, name = node.expressions[0], called(node)
            else:
                continue
            spellings = {self._text(node).lower(), node.parent.alias.lower() if node.parent else ""}
            if spellings & tested:
                continue
            cell = f"({self._text(text)})::VARCHAR"
            advice = (
                f"' in {self._text(text)[:40]}. Rewrite such values with replace() or CASE, "
                "or leave their rows out with WHERE."
            )
            problem = f"'{name} cannot read ''' || left({cell}, 40) || {literal(advice)}"
            is_filled = f"lower({trimmed(cell)}) NOT IN ({_BLANKS})"
            yield from replacing(
                _last_attempt(node), "coalesce(", f", {_fail(is_filled, problem)})"
            )

    def _sums(self) -> Iterator[Splice]:
        """`sum(debit - credit)` and `WHERE paid < billed` skip each row in which one is blank."""
        for call in self._query.find(exp.Anonymous):
            if called(call) == "sum" and not isinstance(call.parent, exp.Filter):
                for summed in call.expressions[:1]:
                    yield from self._unless_partly_blank(summed, _terms(summed))
        for test in self._query.find(exp.LT, exp.LTE, exp.GT, exp.GTE):
            if isinstance(test.find_ancestor(exp.Where, exp.Join, exp.Query), exp.Where):
                terms = _terms(test.this) + _terms(test.expression)
                yield from self._unless_partly_blank(test, terms)

    def _unless_partly_blank(self, node: exp.Expr, terms: list[exp.Expr]) -> Iterator[Splice]:
        cells = [term for term in terms if self._is_a_cell(term)]
        origins = self._lineage.origins_within(*cells)
        are_numbers = all(re.match("BIGINT|DEC|DOUBLE|$", self._types.get(o, "")) for o in origins)
        is_tested = any(map(self._lineage.is_tested_for_null, origins))
        if len(cells) > 1 and are_numbers and not is_tested:
            blanks = " + ".join(f"(({self._text(cell)}) IS NULL)::INT" for cell in cells)
            problem = (
                f"A row has a blank in {self._text(node)[:60]}, so it would be skipped. "
                "Write coalesce(x, 0) to count it, or WHERE x IS NOT NULL to leave it out."
            )
            is_partly = f"{blanks} BETWEEN 1 AND {len(cells) - 1}"
            yield from replacing(node, "coalesce(", f", {_fail(is_partly, literal(problem))})")

    def _joined_text(self) -> Iterator[Splice]:
        """In `first || ' ' || last`, one blank part would blank the whole."""
        for chain in self._query.find(exp.DPipe):
            if isinstance(chain.parent, exp.Alias | exp.Select) or chain.arg_key == "true":
                cells = [part for part in chain.flatten() if self._types_of(part) == {"VARCHAR"}]
                origins = self._lineage.origins_within(*cells)
                is_tested = any(map(self._lineage.is_tested_for_null, origins))
                for cell in cells if len(cells) > 1 and not is_tested else ():
                    yield from replacing(cell, "coalesce(", ", '')")

    def _last_days(self) -> Iterator[Splice]:
        """Up to '2026-03-31' means up to its first moment, for a column that has times."""
        for test in self._query.find(exp.Between, exp.LTE, exp.EQ):
            day = self._value(test.args.get("high") or test.expression) or ""
            if "TIMESTAMP" in self._types_of(test.this) and re.fullmatch(r"\d{4}-\d\d-\d\d", day):
                cell = self._text(test.this)
                problem = (
                    f"{cell} has times of day, so rows on {day} would be left out. "
                    f"Compare {cell}::DATE to take them in, or use < to leave them out."
                )
                is_cut = f"{cell}::DATE = '{day}' AND {cell} > '{day}'"
                yield from replacing(test, f"coalesce({_fail(is_cut, literal(problem))}, ", ")")


def unions_by_name(query: Query, lineage: Lineage) -> Iterator[Splice]:
    """SQL stacks columns by their order, whatever their names."""
    operators = [token for token in query.tokens if token.word in ("union", "except", "intersect")]
    for union in query.find(exp.SetOperation):
        sides = [union.this.unnest(), union.expression.unnest()]
        left, right = ([output.name for output in lineage.outputs(side)] for side in sides)
        views = [{o.view for out in lineage.outputs(side) for o in out.origins} for side in sides]
        has_star = all(side.is_star for side in sides)
        if union.args.get("by_name") or not (has_star or views[0].isdisjoint(views[1])):
            continue
        start = min((place[0] for n in union.expression.walk() if (place := span(n))), default=0)
        if needs_names(left, right, has_star):
            if not isinstance(union, exp.Union):
                raise _unlike(left, right)
            operator = [token for token in operators if token.start < start][-1]
            after = query.tokens[query.tokens.index(operator) + 1]
            end = after.end if after.word in ("all", "distinct") else operator.end
            yield Splice(end, end, " BY NAME")


def needs_names(left: list[str], right: list[str], has_star: bool) -> bool:
    """Whether two lists of columns differ in their order alone. A `*` must not hide more."""
    if not all(left + right) or list(map(plain, left)) == list(map(plain, right)):
        return False
    if sorted(map(str.lower, left)) == sorted(map(str.lower, right)):
        return len(set(left)) == len(left)
    if has_star:
        raise _unlike(left, right)
    return False


def _unlike(left: list[str], right: list[str]) -> ToolError:
    one, other = (listed([*map(spelled, names)], 12) for names in (left, right))
    return ToolError(
        f"The columns differ: ({one}) and ({other}). In place of *, list the columns that belong "
        "together, in the same order."
    )


def _fail(condition: str, problem: str) -> str:
    return f"CASE WHEN {condition} THEN error({problem}) END"


def _last_attempt(conversion: exp.Expr) -> exp.Expr:
    """In `coalesce(one way, another way, 0)`, a value is unread only if the last way fails."""
    chain = conversion.parent
    if chain is None or called(chain) not in ("coalesce", "ifnull"):
        return conversion
    ways: list[exp.Expr] = chain.expressions
    return [way for way in ways if way is conversion or way.find(exp.Column)][-1]


def _terms(node: exp.Expr) -> list[exp.Expr]:
    node = node.unnest()
    if isinstance(node, exp.Add | exp.Sub):
        return _terms(node.this) + _terms(node.expression)
    return [node]

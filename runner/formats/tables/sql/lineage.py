"""Which columns of which tables a query uses, and how."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from sqlglot import exp

from runner.formats.tables.sql.dialects import ON_TEXT, PICKS
from runner.formats.tables.sql.syntax import called

CONVERSIONS = ("to_number", "to_date", "str_to_date", "strptime", "try_strptime")
MATCHES = (exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike)
_TIDYING = ("lower", "upper", "ltrim", "rtrim", "coalesce", "ifnull")
_ON_TEXT = (*ON_TEXT, "replace", "regexp_replace", "concat", "concat_ws", "contains", "string_agg")


class Use(IntEnum):
    """How much a query makes of a column's text."""

    NONE = 0
    COPIED = 1
    """It is passed on, counted, told apart, or compared with a word."""
    STATED = 2
    """It is converted by a given decimal mark or date pattern."""
    READ = 3
    """It is converted in another way, or worked on as text."""
    COMPUTED = 4
    """It is taken for a number or a date."""


class ViewColumn(NamedTuple):
    view: str
    column: str


class Selected(NamedTuple):
    name: str
    """Empty where it is not known."""
    origins: frozenset[ViewColumn] = frozenset()
    """The tables' columns that it is a copy of."""


def with_clause_of(table: exp.Table) -> exp.CTE | None:
    """What a name stands for. In `WITH sales AS (FROM sales)`, the second one is the file."""
    node: exp.Expr | None = table
    inside = set()
    while node and not table.db:
        inside.add(id(node))
        clause = node.args.get("with_")
        for part in clause.expressions if clause else ():
            if id(part) in inside and not (clause and clause.recursive):
                break
            if isinstance(part, exp.CTE) and part.alias.lower() == table.name.lower():
                return part
        node = node.parent
    return None


class Lineage:
    def __init__(self, tree: exp.Expr, views: Mapping[str, Sequence[str]]) -> None:
        """`views` have their columns."""
        self._tree, self._views = tree, views
        self._outputs: dict[int, list[Selected]] = {}
        self._uses: dict[ViewColumn, Use] = {}
        for use, origins in sorted(self._all_uses(tree), key=lambda one: one[0]):
            self._uses |= dict.fromkeys(origins, use)

    def use_of(self, origin: ViewColumn) -> Use:
        return self._uses.get(origin, Use.NONE)

    def origins_within(self, *nodes: exp.Expr) -> set[ViewColumn]:
        """The tables' columns that some expressions are made of."""
        columns = (column for node in nodes for column in node.find_all(exp.Column))
        return {origin for column in columns for origin in self.origins(column)}

    def is_tested_for_null(self, origin: ViewColumn) -> bool:
        tests = self._tree.find_all(exp.Is)
        return any(origin in self.origins(test.this) for test in tests)

    def has_stand_in(self, origin: ViewColumn) -> bool:
        """Whether the query says what to take where the column is NULL."""
        calls = self._tree.find_all(exp.Anonymous)
        chains = (call.expressions for call in calls if called(call) in ("coalesce", "ifnull"))
        return any(origin in self.origins(part) for chain in chains for part in chain)

    def outputs(self, node: exp.Expr) -> list[Selected]:
        """The columns of a query, or of what stands in FROM."""
        if id(node) not in self._outputs:
            self._outputs[id(node)] = []  # A recursive query meets itself.
            found = [Selected("")] if node.args.get("pivots") else self._unnamed_outputs(node)
            alias = node.args.get("alias")
            names = alias.columns if isinstance(alias, exp.TableAlias) else []
            renamed = [Selected(n.name, old.origins) for n, old in zip(names, found, strict=False)]
            self._outputs[id(node)] = renamed + found[len(renamed) :]
        return self._outputs[id(node)]

    def _unnamed_outputs(self, node: exp.Expr) -> list[Selected]:
        if isinstance(node, exp.Table) and (part := with_clause_of(node)):
            return self.outputs(part)
        if isinstance(node, exp.Table) and node.name in self._views:
            return [
                Selected(c, frozenset([ViewColumn(node.name, c)])) for c in self._views[node.name]
            ]
        if isinstance(node, exp.Subquery | exp.CTE | exp.Lateral):
            return self.outputs(node.this)
        if isinstance(node, exp.Select):
            return [output for item in node.expressions for output in self._selected(node, item)]
        if isinstance(node, exp.SetOperation):
            left, right = self.outputs(node.this), self.outputs(node.expression)
            if node.args.get("by_name") or len(left) != len(right):
                names = dict.fromkeys(output.name for output in left + right)
                return [Selected(name, _origins(left + right, name)) for name in names]
            return [
                Selected(a.name, a.origins | b.origins) for a, b in zip(left, right, strict=True)
            ]
        return [Selected("")]

    def _selected(self, select: exp.Select, item: exp.Expr) -> list[Selected]:
        star = item.this if isinstance(item, exp.Column) else item
        if not isinstance(star, exp.Star):
            value = item.unalias().unnest()
            value = value.expressions[0] if called(value) in PICKS and value.expressions else value
            origins = self.origins(value) if isinstance(value, exp.Column) else frozenset()
            return [Selected(item.alias or (item.name if origins else ""), origins)]
        gone = {name.name.lower() for name in star.args.get("except_") or []}
        new = {
            a.alias.lower(): self._selected(select, a)[0] for a in star.args.get("replace") or []
        }
        names = {a.this.name.lower(): a.alias for a in star.args.get("rename") or []}
        return [
            new.get(name.lower()) or Selected(names.get(name.lower(), name), origins)
            for alias, outputs in self.sources(select)
            if item.text("table").lower() in ("", alias)
            for name, origins in outputs
            if name.lower() not in gone
        ]

    def sources(self, node: exp.Expr) -> Iterator[tuple[str, list[Selected]]]:
        """What a SELECT reads from, by the names that it has there."""
        if isinstance(node, exp.Select):
            if clause := node.args.get("from_"):
                yield from self.sources(clause.this)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table) and not node.alias:
            yield from self.sources(node.this)
        else:
            yield node.alias_or_name.lower(), self.outputs(node)
        for join in node.args.get("joins") or []:
            yield from self.sources(join.this)

    def origins(self, column: exp.Expr) -> frozenset[ViewColumn]:
        """The tables' columns that a name in the query is a copy of."""
        if not isinstance(column, exp.Column) or column.is_star:
            return frozenset()
        first, *rest = (part.name.lower() for part in column.parts)
        query = column.find_ancestor(exp.Select, exp.SetOperation)
        is_key = isinstance(column.parent, exp.Ordered) and column.parent.parent is (
            query and query.args.get("order")
        )
        if query and is_key and not rest and first in _names(self.outputs(query)):
            return _origins(self.outputs(query), first)
        while query:
            sources = list(self.sources(query)) if isinstance(query, exp.Select) else []
            table = [output for alias, outputs in sources if alias == first for output in outputs]
            columns = [output for _, outputs in sources for output in outputs]
            if table and (rest or first not in _names(columns)):  # By itself, it is the whole row.
                return _origins(table, rest[0] if rest else None)
            if first in _names(columns):
                return _origins(columns, first)
            for item in takewhile(lambda item: item is not column.parent, query.expressions):
                if item.alias.lower() == first:
                    return self.origins(item.unalias())
            query = query.find_ancestor(exp.Select)
        return frozenset()

    def _all_uses(self, tree: exp.Expr) -> Iterator[tuple[Use, frozenset[ViewColumn]]]:
        yield Use.COPIED, _origins(self.outputs(tree))
        for node in tree.walk():
            if isinstance(node, exp.Column):
                yield _use(node), self.origins(node)
            elif isinstance(node, exp.Select | exp.SetOperation):
                yield from self._uses_by_position(node)
            elif isinstance(node, exp.Subquery) and not _is_a_source(node):
                is_listed = isinstance(node.parent, exp.In)
                yield Use.READ if is_listed else Use.COMPUTED, _origins(self.outputs(node))
            elif isinstance(node, exp.Join) and (select := node.parent_select):
                columns = [output for _, outputs in self.sources(select) for output in outputs]
                names = _names(columns) if node.method else []  # of a NATURAL JOIN
                shared = [name for name in names if names.count(name) > 1]
                for name in [*shared, *(key.name for key in node.args.get("using") or [])]:
                    yield Use.READ, _origins(columns, name)
            elif isinstance(node, exp.Pivot):
                yield from self._uses_in_pivot(node)
            elif isinstance(node, exp.Summarize):
                yield Use.COMPUTED, _origins(self.outputs(node.this))
            elif isinstance(node, exp.Columns) or called(node) == "columns":
                for _, outputs in self.sources(node.parent_select or tree):
                    yield max(_use(node), Use.COPIED), _origins(outputs)

    def _uses_by_position(self, query: exp.Expr) -> Iterator[tuple[Use, frozenset[ViewColumn]]]:
        outputs = self.outputs(query)
        if query.args.get("distinct"):
            yield Use.COPIED, _origins(outputs)
        for use, name in ((Use.COPIED, "group"), (Use.COMPUTED, "order")):
            if clause := query.args.get(name):
                keys = [key.this if name == "order" else key for key in clause.expressions]
                takes_all = clause.args.get("all") or any(map(is_all, keys))
                numbers = [int(k.name) for k in keys if isinstance(k, exp.Literal) and k.is_int]
                meant = [o for at, o in enumerate(outputs, 1) if takes_all or at in numbers]
                yield use, _origins(meant)

    def _uses_in_pivot(self, pivot: exp.Expr) -> Iterator[tuple[Use, frozenset[ViewColumn]]]:
        source = (
            self.outputs(pivot.this) if pivot.this else self._unnamed_outputs(pivot.parent or pivot)
        )
        if not pivot.args.get("group"):  # The columns that are not named are the groups.
            yield Use.COPIED, _origins(source)
        if (order := pivot.args.get("order")) and not order.find(exp.Column):  # by position
            yield Use.COMPUTED, _origins(source)
        for column in pivot.find_all(exp.Column):
            is_heading = column.parent is pivot
            yield Use.COPIED if is_heading else _use(column), _origins(source, column.name)


def is_all(key: exp.Expr) -> bool:
    """Whether it is the key of ORDER BY ALL."""
    return key.name.lower() == "all" and not any(n.quoted for n in key.find_all(exp.Identifier))


def _origins(outputs: list[Selected], name: str | None = None) -> frozenset[ViewColumn]:
    named = (o.origins for o in outputs if name is None or o.name.lower() == name.lower())
    return frozenset().union(*named)


def _names(outputs: list[Selected]) -> list[str]:
    return [output.name.lower() for output in outputs]


def _is_a_source(node: exp.Expr) -> bool:
    holders = (exp.From, exp.Join, exp.SetOperation, exp.Subquery, exp.CTE, exp.Lateral, exp.Pivot)
    return node.parent is None or isinstance(node.parent, holders)


def _use(column: exp.Expr) -> Use:
    """What is made of a column at this place. One that is selected is judged where it arrives."""
    node = column
    while isinstance(node.parent, exp.Alias | exp.Paren) or _is_picked(node):
        node = node.parent or node
    if isinstance(node.parent, exp.Select | exp.Star):
        return Use.NONE
    while isinstance(node.parent, exp.Trim | exp.Paren) or called(node.parent) in _TIDYING:
        node = node.parent or node
    parent = node.parent or node
    if isinstance(parent, MATCHES) or called(parent) == "nullif":
        others = [side for side in parent.iter_expressions() if side is not node]
        if all(side.is_string and not _may_be_a_figure(side.name) for side in others):
            return Use.COPIED
        is_with_a_date = any(re.match(r"\d{4}-", side.name) for side in others if side.is_string)
        return Use.COMPUTED if is_with_a_date else Use.READ
    if called(parent) in CONVERSIONS and len(parent.expressions) > 1:
        return Use.STATED
    holder = parent.parent if isinstance(parent, exp.Distinct) else parent
    is_told_apart = isinstance(holder, exp.Group | exp.Tuple | exp.Is) or called(holder) == "count"
    if is_told_apart or node.arg_key == "partition_by":
        return Use.COPIED
    is_text = isinstance(holder, exp.DPipe | exp.Substring | exp.Alias | exp.Select)
    is_text |= called(holder) in _ON_TEXT or node.arg_key in ("true", "default")
    return Use.READ if is_text or _is_converted(column) else Use.COMPUTED


def _is_picked(node: exp.Expr) -> bool:
    return called(node.parent) in PICKS and node.index == 0


def _is_converted(column: exp.Expr) -> bool:
    node = column.parent
    while node and not isinstance(node, exp.Query | exp.Predicate | exp.Window):
        if isinstance(node, exp.Cast) or called(node) in CONVERSIONS:
            return True
        if called(node) in ("min", "max"):  # The text is compared before it is converted.
            break
        node = node.parent
    return False


def _may_be_a_figure(text: str) -> bool:
    return any(map(str.isdigit, text)) and not text.startswith("#")

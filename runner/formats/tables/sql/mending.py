"""Answers to DuckDB's objections, where other databases allow a thing and it has one meaning."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from runner.formats.tables.names import literal, quoted
from runner.formats.tables.results import field_sql
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.dialects import PICKS
from runner.formats.tables.sql.lineage import Lineage
from runner.formats.tables.sql.syntax import Splice, called, replacing, span, span_of


def bare_columns(query: Query, lineage: Lineage, aggregates: Collection[str]) -> Iterator[Splice]:
    """A column beside an aggregate stands for its one value in the group, and fails if it has two.

    Beside a lone `max` or `min`, that is the value in the extreme row, as in SQLite.
    """

    def is_aggregate(node: exp.Expr) -> bool:
        node = node.this if isinstance(node, exp.Filter) else node
        whole = node.parent if isinstance(node.parent, exp.Filter) else node
        is_window = isinstance(whole.parent, exp.Window) and whole.arg_key == "this"
        return called(node) in (*aggregates, *PICKS, "total") and not is_window

    for select in query.find(exp.Select):
        group = select.args.get("group")
        keys = [_key(select, key) for key in group.expressions] if group else []
        clauses = [*select.expressions, *filter(None, map(select.args.get, ("having", "order")))]

        def is_settled(node: exp.Expr, keys: list[exp.Expr] = keys) -> bool:
            is_key = any(_is_same(node, key, lineage) for key in keys)
            return is_key or is_aggregate(node) or isinstance(node, exp.Query)

        nodes = [node for clause in clauses for node in clause.walk(prune=is_settled)]
        calls = [node for node in nodes if is_aggregate(node) and called(node) not in PICKS]
        if not (keys or calls) or (group and group.args.get("all")):
            continue
        aliases = {item.alias.lower() for item in select.expressions}
        for node in nodes:
            if not isinstance(node, exp.Column) or is_settled(node):
                continue
            columns = dict(lineage.sources(select))
            if node.is_star:
                if not any(node.this.args.values()) and columns.get(node.table.lower()):
                    own = columns[node.table.lower()]
                    listed = ", ".join(f"{quoted(node.table)}.{quoted(c.name)}" for c in own)
                    yield from replacing(node, listed)
                continue
            is_alias = not node.table and node.name.lower() in aliases
            names = [one.name.lower() for own in columns.values() for one in own]
            if node.name.lower() in names and not (is_alias and node.find_ancestor(exp.Order)):
                yield from _picked(query, node, calls, is_grouped=bool(keys))


def _key(select: exp.Select, key: exp.Expr) -> exp.Expr:
    """What a key of GROUP BY stands for, if it is a position or an alias."""
    items: list[exp.Expr] = select.expressions
    for at, item in enumerate(items, 1):
        is_alias = isinstance(key, exp.Column) and item.alias.lower() == key.name.lower()
        if (key.is_int and key.name == str(at)) or (is_alias and not key.text("table")):
            return item.unalias()
    return key


def _is_same(node: exp.Expr, key: exp.Expr, lineage: Lineage) -> bool:
    if isinstance(node, exp.Column) and isinstance(key, exp.Column):
        tables = {node.table.lower(), key.table.lower()} - {""}
        is_alike = node.name.lower() == key.name.lower() and len(tables) < 2
        return is_alike and lineage.origins(node) == lineage.origins(key)
    return type(node) is type(key) and node.sql().lower() == key.sql().lower()


def _picked(
    query: Query, column: exp.Column, calls: list[exp.Expr], *, is_grouped: bool
) -> list[Splice]:
    problem = literal(f"column {quoted(column.name)} must be in GROUP BY, or inside sum(), max().")
    alias = f" AS {quoted(column.name)}" * isinstance(column.parent, exp.Select)
    is_extreme = len({call.sql() for call in calls}) == 1 and called(calls[0]) in ("min", "max")
    if is_extreme and (place := span(calls[0].expressions[0])):
        rest = f"{query.text[slice(*place)]}, {is_grouped}, {problem}"
        return replacing(column, f"value_at_{called(calls[0])}(", f", {rest}){alias}")
    return replacing(column, "only_value(", f", {problem}){alias}")


def qualifiers(query: Query, lineage: Lineage) -> Iterator[Splice]:
    """A column goes to the one table that has it. One that two tables join on may be either's."""
    for column in query.find(exp.Column):
        select, place = column.find_ancestor(exp.Select), span_of(column.parts[:1])
        if not isinstance(select, exp.Select) or not place or column.is_star or column.db:
            continue
        owners, given = _owners(column, lineage), column.table.lower()
        if not given:
            if len(owners) == 2 and _are_joined_on(select, column.name.lower(), owners):
                yield Splice(*place, f"{quoted(owners[0])}.", "")
            continue
        sources = dict(lineage.sources(select))
        is_field = any(one.name.lower() == given for own in sources.values() for one in own)
        if len(owners) != 1 or owners == [given] or is_field or lineage.origins(column):
            continue
        if not all(one.name for one in sources.get(given, ())):
            continue
        # An unknown name may be a table that was not joined, and `a.id = a.id` joins all to all.
        is_known = given in sources or owners[0].startswith(given)
        test = column.find_ancestor(exp.Predicate, exp.Select)
        others = test.find_all(exp.Column) if isinstance(test, exp.Predicate) else ()
        is_with_itself = any(
            other is not column and other.table.lower() != given and _is_of(other, owners, lineage)
            for other in others
        )
        if is_known and not is_with_itself:
            yield Splice(*place, quoted(owners[0]))


def _owners(column: exp.Column, lineage: Lineage) -> list[str]:
    sources = lineage.sources(column.find_ancestor(exp.Select) or column)
    name = column.name.lower()
    return [alias for alias, own in sources if any(one.name.lower() == name for one in own)]


def _is_of(column: exp.Column, tables: list[str], lineage: Lineage) -> bool:
    return tables in ([column.table.lower()], _owners(column, lineage))


def _are_joined_on(select: exp.Select, name: str, tables: list[str]) -> bool:
    joins = select.args.get("joins") or []
    conditions = [join.args["on"].unnest() for join in joins if join.args.get("on")]
    tests = [t for on in conditions for t in (on.flatten() if isinstance(on, exp.And) else [on])]
    return not any(join.side for join in joins) and any(
        {(side.text("table").lower(), side.name.lower()) for side in test.iter_expressions()}
        == {(table, name) for table in tables}
        for test in tests
        if isinstance(test, exp.EQ)
    )


def nested_fields(query: Query, name: str, path: list[str]) -> Iterator[Splice]:
    """`customer_name` is the field `name` of the column `customer`."""
    for column in query.find(exp.Column):
        if column.name == name:
            alias = f" AS {quoted(name)}" * isinstance(column.parent, exp.Select)
            yield from replacing(column.this, field_sql(path) + alias)


_HEADINGS: Mapping[str, str] = {"sum": "total", "avg": "average", "mean": "average"}
_WRAPPERS = ("round", "coalesce", "ifnull", "nullif", "abs", "lower", "upper", *PICKS)


def plain_headers(query: Query, names: list[str]) -> list[str]:
    """Short names for the columns that DuckDB would head with their whole expression."""
    select = query.parsed.unnest()
    while isinstance(select, exp.SetOperation):
        select = select.this.unnest()
    items = select.expressions if isinstance(select, exp.Select) else []
    many = [at for at, item in enumerate(items) if item.is_star or _is_many(item)]
    if not many and len(items) != len(names):
        return names
    headers = list(names)
    for at, item in enumerate(items):
        # Past a `*`, only a count from the end is sure.
        place = at if not many or at < many[0] else at - len(items) if at > many[-1] else None
        if place is not None and not isinstance(item, exp.Alias | exp.Column):
            headers[place] = _header(item)[:40].rstrip("_")
    return headers


def _is_many(item: exp.Expr) -> bool:
    return any(
        isinstance(n, exp.Columns | exp.Unnest) or called(n) == "columns" for n in item.walk()
    )


def _header(node: exp.Expr) -> str:
    if isinstance(node, exp.Column | exp.Alias):
        return node.alias_or_name
    if isinstance(node, exp.Select):
        return _header(node.expressions[0]) if node.expressions else "value"
    if isinstance(node, exp.Paren | exp.Cast | exp.Window | exp.Filter | exp.Subquery | exp.Trim):
        return _header(node.this)
    if called(node) in _WRAPPERS and node.expressions:
        return _header(node.expressions[0])
    names = {column.name for column in node.find_all(exp.Column)}
    subject = "_".join(names.pop().split()) if len(names) == 1 else ""
    if not (function := called(node)):
        return f"{subject}_{'group' if isinstance(node, exp.Case) else 'value'}".lstrip("_")
    if function == "count" and not node.find(exp.Distinct):
        return function
    if function in ("strftime", "date_format", "to_char", "date_trunc", "date_part"):
        return "period"
    function = _HEADINGS.get(function, function)
    return subject if subject.lower().startswith(function) else f"{function}_{subject}".rstrip("_")

"""What a call does, in plain words. They come from its syntax tree, and never from a model."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sqlglot import exp

from runner.formats.tables.sql.syntax import parse
from runner.steplog.events import Call, ToolSpec
from runner.wording import one_line

_MOST_CLAUSES = 12
_FUNCTIONS = {
    **dict.fromkeys(("avg", "mean"), "the average of {}"),
    "sum": "the sum of {}",
    "min": "the least {}",
    "max": "the greatest {}",
    "median": "the median of {}",
    "count": "the number of {}",
    "nunique": "the number of different {}",
    "abs": "{} without its sign",
    "lower": "{} in lower case",
    "upper": "{} in upper case",
    "trim": "{} without outer spaces",
    "year": "the year of {}",
    "month": "the month of {}",
}
_OPERATORS: dict[type, str] = {
    **dict.fromkeys((exp.EQ, exp.Is, ast.Eq, ast.Is), "is"),
    **dict.fromkeys((exp.NEQ, ast.NotEq, ast.IsNot), "is not"),
    **dict.fromkeys((exp.GT, ast.Gt), "is over"),
    **dict.fromkeys((exp.GTE, ast.GtE), "is at least"),
    **dict.fromkeys((exp.LT, ast.Lt), "is under"),
    **dict.fromkeys((exp.LTE, ast.LtE), "is at most"),
    **dict.fromkeys((exp.And, ast.And, ast.BitAnd), "and"),
    **dict.fromkeys((exp.Or, ast.Or, ast.BitOr), "or"),
    **dict.fromkeys((exp.Like, exp.ILike), "is like"),
    **dict.fromkeys((exp.Add, ast.Add), "+"),
    **dict.fromkeys((exp.Sub, ast.Sub), "-"),
    **dict.fromkeys((exp.Mul, ast.Mult), "*"),
    **dict.fromkeys((exp.Div, ast.Div), "/"),
    ast.In: "is in",
    ast.NotIn: "is not in",
}
_JOINS = {"": "only rows that match", "full": "all rows of both", "right": "all of its rows"}
_JOINS |= {"left": "rows with no match too", "inner": _JOINS[""], "outer": _JOINS["full"]}
_METHODS = {
    **dict.fromkeys(("read_table", "read_text", "read_csv", "read_excel", "read"), "read {0}"),
    **dict.fromkeys(("to_csv", "to_excel", "to_json", "savefig", "save"), "save as {0}"),
    **dict.fromkeys(("find_files", "glob", "rglob", "listdir"), "list the files of {all}"),
    **dict.fromkeys(("rename", "move"), "move or rename files"),
    **dict.fromkeys(("unlink", "rmtree"), "delete files"),
    **dict.fromkeys(("ask", "ask_each"), "ask the model about each text"),
    "load_workbook": "read {0}",
    "write_table": "save as {1}",
    "query": "keep the rows where {0}",
    "groupby": "group by {0}",
    "pivot_table": "tabulate by {all}",
    "value_counts": "count each value of {of}",
    "size": "count the rows",
    "agg": "work out {all}",
    "drop_duplicates": "drop repeated rows",
    "dropna": "drop rows with blanks",
    "fillna": "fill blanks with {0}",
    "concat": "put tables one below another",
    "head": "keep the first {0}",
    "tail": "keep the last {0}",
    "nlargest": "keep the largest {0}",
    "nsmallest": "keep the smallest {0}",
    "idxmax": "find where {of} is greatest",
    "idxmin": "find where {of} is least",
    "print": "print the result",
}


def in_words(call: Call, spec: ToolSpec) -> str:
    """Empty for a program that cannot be read."""
    first = str(next((call.args.get(name) for name in spec.parameters.get("properties", ())), ""))
    clauses: list[str] = []
    with suppress(SyntaxError, ValueError, RecursionError):
        if spec.language == "sql" and (tree := parse(first)):
            clauses = [*_statement(tree)]
            clauses += [f"save as {call.args['save_as']}"] if call.args.get("save_as") else []
        elif spec.language == "python":
            clauses = [*dict.fromkeys(_script(ast.parse(first)))]
        elif not spec.language:
            clauses = [_arguments(call)]
    if clauses[_MOST_CLAUSES:]:
        clauses[_MOST_CLAUSES - 2 : -1] = ["and so on"]
    text = "; ".join(one_line(clause, 240) for clause in clauses)
    return text and f"{text[0].upper()}{text[1:]}."


def _arguments(call: Call) -> str:
    def said(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f'"{old}" by "{new}"' for old, new in value.items())
        return ", ".join(map(str, value)) if isinstance(value, list) else one_line(str(value), 80)

    given = [(name.replace("_", " "), said(value)) for name, value in call.args.items() if value]
    rest = (f", {name} {value}" for name, value in given[1:])
    return f"{call.tool.replace('_', ' ')} {given[0][1] if given else ''}".strip() + "".join(rest)


def _statement(node: exp.Expr) -> Iterator[str]:
    for part in getattr(node, "ctes", ()):
        yield from _statement(part.this)
        yield f"call that {part.alias}"
    where = f" where {_sql(node.args['where'].this)}" if node.args.get("where") else ""
    match node:
        case exp.Subquery():
            yield from _statement(node.this)
        case exp.SetOperation():
            verb = {"union": "add", "except": "take away"}.get(node.key, "keep what is also in")
            yield from _statement(node.this)
            yield f"{verb} ({'; '.join(_statement(node.expression))})"
            yield from ["drop repeated rows"] * bool(node.args.get("distinct"))
        case exp.Select():
            yield from _select(node, where)
        case exp.Update():
            sets = (f"{_sql(one.this)} to {_sql(one.expression)}" for one in node.expressions)
            yield f"in {_sql(node.this)}, set {', '.join(sets)}{where or ' in every row'}"
        case exp.Delete():
            yield f"from {_sql(node.this)}, delete {'the rows' if where else 'every row'}{where}"
        case exp.Insert():
            yield f"add to {_sql(node.this.find(exp.Table))}: {_sql(node.expression)}"
        case exp.Alter():
            yield f"change the columns of {_sql(node.this)}: {_each(node.args['actions'])}"
        case exp.Pivot():
            values = _each(node.args.get("using") or ()) or "its values"
            shape = "rows" if node.args.get("unpivot") else "columns"
            yield f"turn {_each(node.expressions)} of {_sql(node.this)} into {shape}, with {values}"
        case exp.Create() | exp.Copy() if query := node.find(exp.Query):
            yield from _statement(query)
            yield f"save as {_each(node.args.get('files') or [node.this])}"
    if order := node.args.get("order"):
        yield f"sort by {_each(order.expressions, node)}"
    if offset := node.args.get("offset"):
        yield f"skip the first {_sql(offset.expression)}"
    if (limit := node.args.get("limit")) and limit.expression:
        yield f"keep the first {_sql(limit.expression)}"


def _select(node: exp.Select, where: str) -> Iterator[str]:
    if source := node.find(exp.From):
        if source.parent is node and isinstance(source.this, exp.Subquery):
            yield from _statement(source.this)
        elif source.parent is node:
            yield f"read {_sql(source.this)}"
    for join in node.args.get("joins") or ():
        on = join.args.get("on")
        keys = on.sql("duckdb") if on else _each(join.args.get("using") or ())
        kept = "only rows with no match" if join.kind == "ANTI" else _JOINS[join.side.lower()]
        how = f"on {keys}, keeping {kept}"
        yield f"join {_sql(join.this)} {how if keys else 'to every row'}"
    if where:
        yield f"keep the rows{where}"
    if group := node.args.get("group"):
        yield f"group by {_each(group.expressions, node) or 'the other columns'}"
    for key, what in (("having", "groups"), ("qualify", "rows")):
        if condition := node.args.get(key):
            yield f"keep the {what} where {_sql(condition.this)}"
    yield f"give {_each(node.expressions)}"
    if node.args.get("distinct"):
        yield "drop repeated rows"


def _each(nodes: Iterable[exp.Expr], query: exp.Expr | None = None) -> str:
    """Given the `query`, a number stands for that column of its result."""
    columns, said = getattr(query, "selects", []), []
    for node in nodes:
        key = node.this if isinstance(node, exp.Ordered) else node
        if key.is_int and 0 < int(key.name) <= len(columns):
            key = columns[int(key.name) - 1]
            said.append(key.alias or _sql(key))
        else:
            said.append(_sql(key))
        if isinstance(node, exp.Ordered):
            said[-1] += " (highest first)" if node.args.get("desc") else " (lowest first)"
    return ", ".join(said)


def _sql(node: exp.Expr | None) -> str:
    match node:
        case None:
            return ""
        case exp.Alias():
            return f"{_sql(node.this)} as {node.alias}"
        case exp.Table() if node.name:
            return ".".join(part.name for part in node.parts)
        case exp.Star() if not any(node.args.values()):
            return "every column"
        case exp.Column() | exp.Identifier() if not node.is_star:
            return node.name
        case exp.ColumnDef():
            return f"add {node.name}"
        case exp.Null():
            return "blank"
        case exp.Paren():
            return f"({_sql(node.this)})"
        case exp.Subquery() | exp.Select():
            return f"({'; '.join(_statement(node))})"
        case exp.Distinct():
            return f"different {_each(node.expressions)}"
        case exp.Not(this=exp.Is() as test):
            return f"{_sql(test.this)} is not {_sql(test.expression)}"
        case exp.Not():
            return f"not ({_sql(node.this)})"
        case exp.In():
            among = _each(node.expressions) or _sql(node.args.get("query"))
            return f"{_sql(node.this)} is one of {among}"
        case exp.Between():
            low, high = _sql(node.args["low"]), _sql(node.args["high"])
            return f"{_sql(node.this)} is from {low} to {high}"
        case exp.Anonymous(expressions=[only]) if node.name.lower() in _FUNCTIONS:
            return _FUNCTIONS[node.name.lower()].format("rows" if only.is_star else _sql(only))
        case exp.Anonymous(expressions=[value, places]) if node.name.lower() == "round":
            return f"{_sql(value)} rounded to {_sql(places)} places"
        case exp.Binary() if type(node) in _OPERATORS:
            operator = _OPERATORS[type(node)]
            if node.args.get("negate"):
                operator = operator.replace("is", "is not")
            return f"{_sql(node.this)} {operator} {_sql(node.expression)}"
    return node.sql("duckdb")


def _script(node: ast.AST) -> Iterator[str]:
    """In the order in which it runs, which is from the inside of an expression out."""
    if isinstance(node, ast.If | ast.comprehension):
        tests = [node.test] if isinstance(node, ast.If) else node.ifs
        yield from () if isinstance(node, ast.If) else _script(node.iter)
        yield from (f"only if {_python(test)}" for test in tests if "__name__" not in _python(test))
    for child in ast.iter_child_nodes(node):
        yield from _script(child)
    match node:
        case ast.Subscript(slice=ast.Compare() | ast.UnaryOp(op=ast.Invert()) as test):
            yield f"keep the rows where {_python(test)}"
        case ast.Subscript(slice=ast.BinOp(op=ast.BitAnd() | ast.BitOr()) as test):
            yield f"keep the rows where {_python(test)}"
        case ast.Subscript(slice=ast.Call(func=ast.Attribute()) as test, ctx=ast.Load()) if any(
            isinstance(part, ast.Subscript) for part in ast.walk(test)
        ):
            yield f"keep the rows where {_python(test)}"
        case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str(column)))]):
            yield f"set {column} to {_python(node.value)}"
        case ast.AugAssign(op=ast.Add()):
            yield f"add up {_python(node.value)}"
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            yield from filter(None, [_step(name, node)])


def _step(name: str, call: ast.Call) -> str:
    named = {word.arg: _python(word.value).strip("'") for word in call.keywords}
    given = [_python(one).strip("'") for one in call.args]
    values = [*given, *named.values(), "", ""]
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    subject = _python(owner) if owner else values[0]
    if name == "merge":
        keys = named.get("on") or named.get("left_on") or "the columns that they share"
        kept = _JOINS.get(named.get("how", ""), "every pair of rows")
        return f"join {given[-1] if given else 'the tables'} on {keys}, keeping {kept}"
    if name in ("sort_values", "sort_index", "sorted", "sort"):
        is_down = named.get("ascending") == "False" or named.get("reverse") == "True"
        key = named.get("by") or named.get("key") or (given[0] if given else subject)
        way = "highest first" if is_down else "lowest first"
        if named.get("ascending", "True") not in ("True", "False"):
            way = f"ascending: {named['ascending']}"
        return f"sort by {key} ({way})"
    if name == "open":
        mode = named.get("mode") or values[0 if owner else 1]
        return f"{'save as' if mode[:1] in ('w', 'a', 'x') else 'read'} {subject}"
    if name in ("write_text", "write_bytes") or (name == "read_text" and not given):
        return f"{'read' if name == 'read_text' else 'save as'} {subject}"
    if name in ("sum", "mean", "min", "max", "median", "count", "nunique"):
        return f"take {_FUNCTIONS[name].format(subject)}"
    if name == "read" or (
        name == "rename" and (named or (len(given) == 1 and "/" not in given[0]))
    ):
        return ""  # A file that is open already; a column's new name.
    everything = ", ".join([*given, *(f"{key} {value}" for key, value in named.items())])
    return _METHODS.get(name, "").format(*values, all=everything, of=subject).strip()


def _python(node: ast.AST) -> str:
    match node:
        case ast.Subscript(slice=ast.Constant(value=str(column))):
            return column
        case ast.Attribute(value=owner, attr="str" | "dt"):
            return _python(owner)
        case ast.Attribute(value=ast.Attribute(attr="dt") as owner, attr=part):
            return f"the {part} of {_python(owner)}"
        case ast.Attribute(attr=name):
            return name
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return ", ".join(_python(item).strip("'") for item in items)
        case ast.Lambda(body=body):
            return _python(body)
        case ast.UnaryOp(op=ast.Invert() | ast.Not(), operand=test):
            return f"not ({_python(test)})"
        case ast.BoolOp(op=op, values=tests):
            return f" {_OPERATORS[type(op)]} ".join(map(_operand, tests))
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return f"{_python(left)} {_OPERATORS[type(op)]} {_python(right)}"
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return f"{_operand(left)} {_OPERATORS[type(op)]} {_operand(right)}"
        case ast.Call(func=ast.Name(id="Path" | "float" | "str"), args=[only]):
            return _python(only).strip("'")
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name].format(_python(owner))
        case ast.Call(func=ast.Attribute(value=owner, attr="isin"), args=[among]):
            return f"{_python(owner)} is one of {_python(among)}"
    return one_line(ast.unparse(node), 80)


def _operand(node: ast.AST) -> str:
    return f"({_python(node)})" if isinstance(node, ast.BinOp | ast.BoolOp) else _python(node)

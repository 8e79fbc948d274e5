"""Where a query or a script compares, groups or joins, read from its syntax tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from runner.formats.tables import plain
from runner.goal.recipe import Variation
from runner.recipes.finished_run import Made

if TYPE_CHECKING:
    from sqlglot import exp

Role = Literal["equal", "within", "from", "key", "blank", "evened"]
"""`from` is a lower bound. `evened` puts a column in its own place, in one case or trimmed."""

_EVENS: dict[Variation, set[str]] = {
    "case": {"lower", "upper", "casefold", "title", "capitalize", "ilike", "ignorecase"},
    "spaces": {"trim", "strip"},
}
_SEARCHES = ("contains", "starts_with", "ends_with", "regexp_matches", "instr", "strpos")
_WRITTEN = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict)
_METHODS: dict[Role, set[str]] = {
    "equal": {"isin", "eq", "ne", "between", "query", "map"},
    "within": {"contains", "startswith", "endswith", "search", "match"},
    "blank": {"isna", "notna", "isnull", "notnull", "fillna", "dropna"},
    "key": {"groupby", "merge", "join", "duplicated", "drop_duplicates", "pivot_table"},
}


@dataclass(frozen=True)
class Comparison:
    role: Role
    words: set[str]
    """The names in it, of columns and functions alike, as `plain` gives them."""
    values: list[str] = field(default_factory=list)

    @property
    def ignores(self) -> list[Variation]:
        return [variation for variation, names in _EVENS.items() if names & self.words]


def comparisons(made: Made) -> list[Comparison]:
    if made.spec.language == "sql":
        query = made.query
        query.mend(())
        if query.tree:
            return list(_of_query(query.tree))
        values = [one.value for one in query.literals]  # Anything in it may be compared.
        return [Comparison("equal", set(), values), Comparison("key", set(map(plain, query.names)))]
    if made.spec.language == "python":
        return list(_of_script(ast.parse(made.code)))
    words = re.findall(r"\w{3,}", made.code)  # A command may search for any of them.
    return [Comparison("within", {plain(word)}, [word]) for word in words]


def _of_query(tree: exp.Expr) -> Iterator[Comparison]:
    from sqlglot import exp

    from runner.formats.tables.syntax import called

    def found(role: Role, *nodes: exp.Expr) -> Comparison:
        inner = [n for node in nodes for n in node.walk(prune=lambda n: isinstance(n, exp.Where))]
        words = {
            plain(n.name) for n in inner if isinstance(n, exp.Identifier | exp.Var | exp.Anonymous)
        }
        words |= {n.key for n in inner if isinstance(n, exp.Trim | exp.ILike)}
        # A name in double quotes is a text if there is no such column.
        texts = [n for n in inner if isinstance(n, exp.Literal) or n.args.get("quoted")]
        values = [f"${n.name}" for n in inner if isinstance(n, exp.Placeholder)]
        return Comparison(role, words, [n.name for n in texts] + values)

    for node in tree.walk():
        if isinstance(node, exp.Like | exp.ILike) or called(node) in _SEARCHES:
            yield found("within", node)
        elif isinstance(node, exp.Is) or called(node) in ("coalesce", "ifnull"):
            yield found("blank", node)
        elif isinstance(node, exp.Predicate):
            is_bound = isinstance(node, exp.GT | exp.GTE) and not node.right.find(exp.Column)
            yield found("from" if is_bound else "equal", node)
            if len(list(node.find_all(exp.Column))) > 1:
                yield found("key", node)
        elif isinstance(node, exp.Case) and node.this:
            yield found("equal", node.this, *(branch.this for branch in node.args["ifs"]))
        elif isinstance(node, exp.Alias) and plain(node.alias) in found("evened", node.this).words:
            yield found("evened", node.this)
        elif isinstance(node, exp.Join | exp.Window | exp.Distinct | exp.Pivot):
            for part in ("using", "partition_by", "expressions"):
                yield from (found("key", key) for key in node.args.get(part) or ())
        if isinstance(node, exp.Select):
            yield from (found("key", key) for key in _grouped(node))


def _grouped(select: exp.Select) -> Iterator[exp.Expr]:
    """What tells the rows apart, also where it is named by position, by alias or by ALL."""
    group, selected = select.args.get("group"), select.selects
    if (group and group.args.get("all")) or select.args.get("distinct"):
        yield from selected
    named = {str(n): e for n, e in enumerate(selected, 1)} | {
        e.alias: e for e in selected if e.alias
    }
    yield from (named.get(key.name, key) for key in (group.expressions if group else ()))


def _of_script(tree: ast.Module) -> Iterator[Comparison]:
    compared: set[ast.AST] = set()
    only_copied: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()], left=ast.Constant()):
                role: Role | None = "within"
            case ast.Compare(ops=[ast.Gt() | ast.GtE()]):
                role = "from"
            case ast.Compare():
                role = "equal"
            case ast.Call(func=ast.Attribute(attr=name)):
                role = next((role for role, names in _METHODS.items() if name in names), None)
            case ast.Assign(targets=[ast.Subscript() | ast.Attribute() as target], value=value):
                own = _words([target]) & _words([value])
                yield Comparison("evened", own | (_words([value]) & set().union(*_EVENS.values())))
                continue
            case ast.List() | ast.Dict() | ast.JoinedStr():
                only_copied.update(ast.walk(node))
                continue
            case _:
                continue
        if role:
            compared.update(ast.walk(node))
            yield Comparison(role, _words([node]), list(_values(node)))
            if role == "equal" and not any(
                isinstance(n, _WRITTEN) for n in ast.iter_child_nodes(node)
            ):
                yield Comparison("key", _words([node]))  # It is matched with other data.
    # A script can filter or group in ways without number, so whatever else it names may be used so.
    for node in ast.walk(tree):
        if node not in compared and isinstance(node, ast.Constant | ast.Call):
            yield Comparison("equal", set(), list(_values(node, deep=False)))
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
            nodes = (n for n in ast.walk(statement) if n not in only_copied and n not in compared)
            yield Comparison("key", set(filter(None, map(_word, nodes))))


def _word(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(word)) | ast.Attribute(attr=word):
            return plain(word)
        case ast.keyword(arg="case", value=ast.Constant(value=False)):
            return "ignorecase"
    return ""


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    return {word for node in nodes for inner in ast.walk(node) if (word := _word(inner))}


def _values(top: ast.AST, *, deep: bool = True) -> Iterator[str]:
    for node in ast.walk(top) if deep else [top]:
        match node:
            case ast.Call(
                args=[ast.Constant(int(year)), ast.Constant(int(month)), ast.Constant(int(day)), *_]
            ):
                yield f"{year}-{month:02}-{day:02}"
            case ast.Constant(value=str(text)):  # It may be a query, as in "status == 'paid'".
                yield from (text, *(inner for _, inner in re.findall(r"""(['"])(.+?)\1""", text)))
            case ast.Constant(value=int(number)):
                yield str(number)

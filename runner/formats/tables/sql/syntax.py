"""SQL as sqlglot reads it, with the place of each part in the text.

A tree is never written back as SQL. Changes are made to the text, so all else reaches DuckDB as
it was written, and a result's columns keep the names that DuckDB gives them.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import TokenType

from runner.errors import ToolError

_DIALECT = DuckDB()
_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "TRIM", "SUBSTRING", "POSITION", "OVERLAY")


class Token(NamedTuple):
    start: int
    end: int
    word: str
    """In lower case, with its quotes."""
    value: str
    """As written, without its quotes."""
    kind: TokenType

    @property
    def is_name(self) -> bool:
        return self.kind == TokenType.IDENTIFIER or self.word.isidentifier()


class Splice(NamedTuple):
    """Puts `new` in the place of some text; or, given `after`, puts the two around it."""

    start: int
    end: int
    new: str
    after: str | None = None


def _placed(parse: Callable[..., Any]) -> Callable[..., Any]:
    def parse_and_place(parser: DuckDBParser, *args: Any, **options: Any) -> Any:
        first, is_begun = parser._curr, any(isinstance(arg, exp.Expr) for arg in args)
        node = parse(parser, *args, **options)
        if isinstance(node, exp.Expr) and not is_begun:
            node.meta.setdefault("span", (first.start, parser._prev.end + 1))
        return node

    return parse_and_place


class _Parser(DuckDBParser):
    """Leaves each function under the name and with the arguments that it was given."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: DuckDBParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX
    }

    _parse_disjunction = _placed(DuckDBParser._parse_disjunction)
    _parse_equality = _placed(DuckDBParser._parse_equality)
    _parse_bitwise = _placed(DuckDBParser._parse_bitwise)
    _parse_unary = _placed(DuckDBParser._parse_unary)
    _parse_lambda = _placed(DuckDBParser._parse_lambda)
    _parse_placeholder = _placed(DuckDBParser._parse_placeholder)
    _parse_types = _placed(DuckDBParser._parse_types)
    _parse_function = _placed(DuckDBParser._parse_function)
    _parse_select = _placed(DuckDBParser._parse_select)
    _parse_derived_table_values = _placed(DuckDBParser._parse_derived_table_values)

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> exp.Pivot:
        pivot = super()._parse_simplified_pivot(is_unpivot)
        pivot.set("order", self._parse_order())
        pivot.set("limit", self._parse_limit())
        return pivot

    def _warn_unsupported(self) -> None:
        self.raise_error("Unsupported syntax")


@lru_cache(maxsize=8)
def tokenize(text: str) -> list[Token]:
    try:
        found = _DIALECT.tokenize(text)
    except SqlglotError:
        raise ToolError("SQL syntax error: a quote or a comment is never closed.") from None
    tokens = []
    for token in found:
        written = text[token.start : token.end + 1]
        value = token.text if written[:1] in "\"'" else written
        word = " ".join(written.lower().split())
        tokens.append(Token(token.start, token.end + 1, word, value, token.token_type))
    return tokens


@lru_cache(maxsize=8)
def parse(text: str) -> exp.Expr | None:
    """None for what sqlglot cannot read. DuckDB may still run it, or will say what is wrong."""
    try:
        trees = _Parser(dialect=_DIALECT).parse(_DIALECT.tokenize(text), text)
    except (SqlglotError, RecursionError):
        return None
    return trees[0] if len(trees) == 1 else None


def span(node: exp.Expr) -> tuple[int, int] | None:
    """Where a node starts and ends in the text."""
    if "span" in node.meta:
        return node.meta["span"][0], node.meta["span"][1]
    if isinstance(node, exp.Star):  # sqlglot makes one up for a query that starts with FROM.
        return None
    if isinstance(node, exp.Column | exp.Table):
        return span_of(node.parts or [node.this])
    return (node.meta["start"], node.meta["end"] + 1) if "start" in node.meta else None


def span_of(nodes: Iterable[exp.Expr]) -> tuple[int, int] | None:
    spans = [found for node in nodes if (found := span(node))]
    return (spans[0][0], spans[-1][1]) if spans else None


def called(node: exp.Expr | None) -> str:
    """The name of the function that a node calls, if it is a call."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def replacing(node: exp.Expr, new: str, after: str | None = None) -> list[Splice]:
    return [Splice(*place, new, after)] if (place := span(node)) else []


def changed(text: str, changes: Iterable[Splice]) -> str:
    """Changes may lie inside one another."""
    marks = []
    for number, (start, end, new, after) in enumerate(changes):
        marks.append(((start, 1, -end, number), new, end if after is None else start))
        if after is not None:
            marks.append(((end, 0, -start, -number), after, end))
    pieces, at = [], 0
    for (position, *_), new, resume in sorted(marks):
        if position >= at:
            pieces += [text[at:position], new]
            at = resume
    return "".join(pieces) + text[at:]

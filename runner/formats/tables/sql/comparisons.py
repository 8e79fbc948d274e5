"""Comparisons across kinds of value, and with text that the rows spell otherwise."""

import re
from collections.abc import Iterator, Mapping

import duckdb
from sqlglot import exp

from runner.formats.tables.names import literal, quoted
from runner.formats.tables.notes import Note
from runner.formats.tables.sql import Query
from runner.formats.tables.sql.lineage import MATCHES, Lineage, ViewColumn
from runner.formats.tables.sql.syntax import Splice, called, replacing, span

_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_GIVE_TEXT = ("strftime", "date_format", "to_char", "substr", "left", "right", "split_part")
_NUMBERS = ("BIGINT", "INT", "DEC", "DOUBLE", "FLOAT")


class Comparisons:
    def __init__(
        self,
        query: Query,
        lineage: Lineage,
        types: Mapping[ViewColumn, str],
        database: duckdb.DuckDBPyConnection,
    ) -> None:
        self._query, self._lineage, self._types, self._database = query, lineage, types, database
        self.notes: list[Note] = []

    def text_in_order(self) -> Iterator[Splice]:
        """Text that is ranked against a number is a number, or the query fails."""
        for test in self._query.find(*_ORDERINGS):
            sides = list(test.iter_expressions())
            if any(self._kind(side) == "number" for side in sides):
                for side in (side for side in sides if self._kind(side) == "text"):
                    yield from replacing(side, "CAST(", " AS DOUBLE)")

    def across_kinds(self) -> Iterator[Splice]:
        for test in self._query.find(exp.EQ, exp.NEQ, exp.In, *_ORDERINGS):
            subject, values = _sides(test)
            kind = self._kind(subject)
            for value in (value for value in values if value.is_string):
                if (
                    kind in ("number", "date")
                    and not value.name
                    and isinstance(test, exp.EQ | exp.NEQ)
                ):
                    yield from replacing(value, "NULL")
                elif kind != "text" and re.fullmatch(r"-?\d+\.\d+", value.name):
                    # DuckDB would round '29.5' to fit a column of whole numbers.
                    is_figure = kind == "number" or called(subject) in ("count", "sum")
                    yield from replacing(value, value.name) if is_figure else ()
            are_numbers = values and all(value.is_number for value in values)
            if kind == "text" and are_numbers and isinstance(test, MATCHES):
                # A word is no 9. But `active = 1` on Y and N must not pass for "no such rows".
                wanted = ", ".join(value.sql() for value in values)
                if self._find(subject, f"TRY_CAST(v AS DOUBLE) IN ({wanted})"):
                    cell = self._text(subject)
                    number = f"if(regexp_matches({cell}, '[0-9]'), {cell}, 'nan')::DOUBLE"
                    yield from replacing(subject, number)

    def spellings(self, parameters: Mapping[str, str]) -> Iterator[Splice]:
        """A text that no row has is matched without its case, accents and outer spaces."""
        for test in self._query.find(*MATCHES):
            subject, values = _sides(test)
            texts = [v.name if v.is_string else _parameter(v, parameters) for v in values]
            is_like = isinstance(test, exp.Like | exp.ILike)
            has_text = any("VARCHAR" in kind for kind in self._types_in(subject))
            if not (texts and all(texts) and has_text):
                continue
            sign = test.key if is_like else "="
            fold = "strip_accents(lower((" if is_like else "strip_accents(lower(trim("
            for text in texts:
                if self._find(subject, f"v {sign} {literal(text)}"):
                    continue
                if found := self._find(subject, f"{fold}v))) {sign} {fold}{literal(text)})))"):
                    self.notes.append(Note("other_spelling", values=[text, found]))
                    yield from (c for n in (subject, *values) for c in replacing(n, fold, ")))"))
                    break

    def _text(self, node: exp.Expr) -> str:
        return self._query.text[slice(*(span(node) or (0, 0)))]

    def _types_in(self, node: exp.Expr) -> set[str]:
        return {self._types.get(origin, "") for origin in self._lineage.origins_within(node)}

    def _kind(self, node: exp.Expr) -> str:
        types = self._types_in(node) if isinstance(node, exp.Column) else set()
        if node.is_number or (types and all(one.startswith(_NUMBERS) for one in types)):
            return "number"
        if types and types <= {"DATE", "TIMESTAMP"}:
            return "date"
        is_text = called(node) in _GIVE_TEXT or isinstance(node, exp.Substring)
        return "text" if is_text or types == {"VARCHAR"} else ""

    def _find(self, subject: exp.Expr, condition: str) -> str | None:
        """A value `v` that an expression of one column has in some row, and that fits."""
        column, *others = subject.find_all(exp.Column) if subject.find(exp.Column) else [subject]
        if others or not (whole := span(subject)) or not (part := span(column)):
            return None
        text = self._query.text
        for view, name in sorted(self._lineage.origins(column)):
            cell = text[whole[0] : part[0]] + quoted(name) + text[part[1] : whole[1]]
            probe = f"FROM (SELECT {cell} AS v FROM {quoted(view)}) WHERE {condition} LIMIT 1"
            try:
                if rows := self._database.execute(probe).fetchall():
                    return str(rows[0][0])
            except duckdb.Error:  # If it matters, the query itself will meet it.
                return None
        return None


def _sides(test: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """What is tested, and what it is compared with."""
    subject, *values = test.iter_expressions()
    if isinstance(subject, exp.Literal) and isinstance(test, exp.EQ | exp.NEQ):
        return values[0], [subject]
    return subject, values


def _parameter(node: exp.Expr, parameters: Mapping[str, str]) -> str:
    return parameters.get(node.name, "") if isinstance(node, exp.Placeholder) else ""

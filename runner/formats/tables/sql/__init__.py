"""A statement: the tables and values in it, and the mending of what can mean only one thing."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from runner.errors import ToolError
from runner.formats.tables.names import has_rows, is_table, literal, quoted
from runner.formats.tables.sql.dialects import slips, with_paths_quoted
from runner.formats.tables.sql.lineage import with_clause_of
from runner.formats.tables.sql.syntax import (
    Splice,
    Token,
    called,
    changed,
    parse,
    replacing,
    span,
    span_of,
    tokenize,
)

MAX_LENGTH = 100_000
_Node = TypeVar("_Node", bound=exp.Expr)
_QUERIES = ("select", "with", "from", "values", "pivot", "unpivot", "table", "(")
_ABOUT = ("describe", "summarize")
_EDITS = ("update", "insert", "delete", "alter")
_MAKE_ROWS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx|excel|table)(_auto)?|parquet_scan")

_PATH = r"""(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|\[[^\]]+\]|[^\s,;()"']+)"""
_COPY = re.compile(rf"(?is)(copy)\s*(?:\(.*\)|{_PATH})\s*(to\s+({_PATH}).*)")
_CREATE = re.compile(
    rf"(?is)create\s[\w\s]*?(?:table|view)\s+(?:if\s+not\s+exists\s+)?({_PATH})\s+as\b"
)
_INTO = re.compile(
    rf"(?is)(into|to|save[_\s]+as)\b\s*(?:(?:outfile|file|table|as)\s+|[=:]\s*)?({_PATH})"
    r"(?:\s+(?:fields|columns|lines|with|header|delimiter|format|csv)\b.*?(?=\bfrom\b|\Z)"
    r"""|\s*\([\w\s,"]+\)[\s;]*\Z)?"""  # Options, or the columns once more, add nothing.
)


class Mention(NamedTuple):
    """A place where a table is named."""

    name: str
    start: int
    end: int
    alias: str | None
    """Empty where it has none, and None where it can have none."""


class Literal(NamedTuple):
    value: str
    is_text: bool
    type: str = ""
    """DATE, for `DATE '2026-03-14'`."""


class Query:
    def __init__(self, sql: str, paths: Collection[str] = ()) -> None:
        """`paths` are the files, whose names may stand without quotes."""
        if len(sql) > MAX_LENGTH:
            raise ToolError(f"The query is over {MAX_LENGTH:,} characters. Write a shorter one.")
        sql = sql.encode(errors="replace").decode().replace("\0", "")
        fenced = re.fullmatch(r"\s*```(?:\w*\n)?(.*?)```\s*", sql, re.DOTALL)
        self.text = self._written = with_paths_quoted(fenced[1] if fenced else sql, paths)
        self.target: str | None = None
        """The output file that the query named."""
        self.is_loose = False
        for token in reversed(self.tokens):
            if token.word != ";":
                break
            self.text = self.text[: token.start]
        if not self.is_edit:
            self._take_target()

    @property
    def tokens(self) -> list[Token]:
        return tokenize(self.text)

    @property
    def tree(self) -> exp.Expr | None:
        return parse(self.text)

    @property
    def parsed(self) -> exp.Expr:
        """No statement runs without its tree, in which its doubts and pitfalls are found."""
        if self.tree is None:
            raise ToolError(
                "This SQL has a form that cannot be checked. Write it with common syntax, "
                "and put a name with spaces or signs in double quotes."
            )
        return self.tree

    @property
    def is_edit(self) -> bool:
        edits = (exp.Update, exp.Insert, exp.Delete)
        return self._opening in _EDITS or (self._opening == "with" and isinstance(self.tree, edits))

    @property
    def _opening(self) -> str:
        return self.tokens[0].word if self.tokens else ""

    def change(self, changes: Iterable[Splice]) -> bool:
        before, self.text = self.text, changed(self.text, changes)
        return before != self.text

    def _take_target(self) -> None:
        """Blanks out the naming of an output file, so that all else keeps its place."""

        def take(path: str, start: int, end: int) -> None:
            name = path[1:-1].replace(path[0] * 2, path[0]) if path[0] in "\"'[" else path
            self.target = name if "." in name else f"{name}.csv"
            self.change([Splice(start, end, " " * (end - start))])

        start = self.tokens[0].start if self.tokens else 0
        if found := _COPY.match(self.text, start):
            self.change([Splice(*found.span(1), "    " if self.tokens[1].word == "(" else "FROM")])
            take(found[3], *found.span(2))
        elif found := _CREATE.match(self.text, start):
            take(found[1], *found.span())
        is_unpivot = any(token.word == "unpivot" for token in self.tokens)
        for token in self.tokens if self._opening in _QUERIES else ():
            if found := _INTO.match(self.text, token.start):
                is_file = is_table(found[2].strip("\"'[]"))
                if is_file or not (token.word == "to" or is_unpivot or self._is_a_name(token)):
                    take(found[2], *found.span())

    def _is_a_name(self, token: Token) -> bool:
        names = self.tree.find_all(exp.Identifier) if self.tree and token.word != "into" else ()
        return any(name.meta.get("start") == token.start for name in names)

    def require_edit(self) -> None:
        if not self.is_edit:
            raise ToolError(
                "Only an UPDATE, INSERT, DELETE or ALTER TABLE can be run here. "
                "For a SELECT, use query_tables."
            )
        if any(token.word == ";" for token in self.tokens):
            raise ToolError("Give one statement at a time, each in a call of its own.")

    def require_select(self) -> None:
        if self.is_edit:
            raise ToolError("Only a SELECT can be run here. To change a table, use edit_table.")
        if any(token.word == ";" for token in self.tokens):
            raise ToolError("Give one SELECT at a time. Join steps with WITH.")
        if self._opening not in (*_QUERIES, *_ABOUT):
            raise ToolError("Only a SELECT can be run.")
        if self._opening in _ABOUT:
            self.text = f"FROM ({self.text}\n)"

    @property
    def tables(self) -> list[str]:
        """As they are written. For SQL that cannot be parsed, they are the likely names."""
        return list(dict.fromkeys(mention.name for mention in self.mentions()))

    def mentions(self) -> list[Mention]:
        found = self._mentions_in(self.tree) if self.tree else self._likely_mentions()
        return sorted(found, key=lambda mention: mention.start)

    def _mentions_in(self, tree: exp.Expr) -> Iterator[Mention]:
        after_keyword = {b.start for a, b in self._pairs() if a.word in ("table", *_ABOUT)}
        for table in tree.find_all(exp.Table):
            name, place = ".".join(part.name for part in table.parts), span(table)
            if called(table.this) in _MAKE_ROWS or with_clause_of(table):
                continue
            if called(table.this):
                name = _file_read_by(table.this)
            elif isinstance(table.this, exp.Placeholder):
                name = f"${name}"
            if place and not table.find_ancestor(exp.AlterRename):
                yield Mention(name, *place, None if place[0] in after_keyword else table.alias)

    def _likely_mentions(self) -> Iterator[Mention]:
        """They give the columns, by which SQL that cannot be parsed may yet be mended."""
        in_from = False
        for before, token in self._pairs():
            opens = before.word in ("from", "join", "update", "into", "table", "pivot", "unpivot")
            in_from = opens or (in_from and before.word not in ("select", "where", "set", "using"))
            is_name = token.is_name or token.kind == TokenType.STRING
            is_whole = not self.text[token.end :].lstrip().startswith(("(", "."))
            if is_name and is_whole and (opens or (in_from and before.word == ",")):
                yield Mention(token.value, token.start, token.end, None)

    def _pairs(self) -> Iterator[tuple[Token, Token]]:
        return zip(self.tokens, self.tokens[1:], strict=False)

    def mend(self, columns: Collection[str]) -> bool:
        """Rewrites the habits of other dialects, and column names that lack their quotes."""
        return self.change(slips(self.text, columns))

    def name_tables(self, views: Mapping[str, str]) -> None:
        """Puts a view wherever a table is named. Columns may still be qualified by that name."""
        changes, aliases = [], dict[str, str]()
        for name, start, end, alias in self.mentions():
            if name not in views:
                continue
            new = quoted(views[name])
            if alias == "":
                taken = {given.lower() for other, given in aliases.items() if other != name.lower()}
                alias = name if alias_for(name).lower() in taken else alias_for(name)
                new += f" AS {quoted(alias)}"
                aliases[name.lower()] = alias
            aliases.setdefault(name.lower(), alias or views[name])
            changes.append(Splice(start, end, new))
        self.change([*changes, *self._qualifiers(aliases)])

    def _qualifiers(self, aliases: dict[str, str]) -> Iterator[Splice]:
        """Mends `sales.csv.amount`, and `sales.amount` after `FROM "sales.csv" s`."""
        given = {alias.name.lower() for alias in self.find(exp.TableAlias)}
        given |= {alias.lower() for alias in aliases.values()}
        stems = [alias_for(name).lower() for name in aliases]
        by_stem = zip(stems, aliases.values(), strict=True)
        known = {stem: alias for stem, alias in by_stem if stems.count(stem) == 1} | aliases
        for column in self.find(exp.Column):
            for count in range(len(column.parts) - 1, 0, -1):
                parts = column.parts[:count]
                name = ".".join(part.name for part in parts).lower()
                if name in known and name not in given and (place := span_of(parts)):
                    yield Splice(*place, quoted(known[name]))
                    break

    def hide_filename(self, views: Collection[str]) -> None:
        """Keeps the `filename` and `file_stem` of a glob out of the outermost `*`."""
        outer = (table for table in self.find(exp.Table) if table.parent_select is self.tree)
        if self.tree and any(table.name in views for table in outer):
            for star in self.tree.expressions:
                if isinstance(star, exp.Star) and not any(star.args.values()):
                    self.change(replacing(star, "* EXCLUDE (filename, file_stem)"))
                    return

    def rename(self, name: str, column: str) -> bool:
        """Puts a column's real name where it was spelled loosely."""
        return self.change(
            change
            for node in self.find(exp.Identifier)
            if node.name == name and node.arg_key != "table"
            if not isinstance(node.parent, exp.Table | exp.TableAlias | exp.Anonymous)
            for change in replacing(node, quoted(column))
        )

    def quote_as_text(self, name: str) -> bool:
        """Makes "North" a string, in the places where a value would stand."""
        is_value = re.fullmatch(r"\d{4}-\d\d.*|.*%[a-zA-Z].*|\W*", name)
        return self.change(
            change
            for node in self.find(exp.Column)
            if node.name == name and not node.args.get("table") and node.this.args.get("quoted")
            if is_value or _stands_for_a_value(node)
            for change in replacing(node, literal(name))
        )

    def find(self, *kinds: type[_Node]) -> Iterator[_Node]:
        return self.tree.find_all(*kinds) if self.tree else iter(())

    @property
    def literals(self) -> list[Literal]:
        """The values: not a table's name, nor a column's number as in `ORDER BY 1`."""
        return [found for found, _, _ in self._literals()]

    def with_literals(self, sql_for: Callable[[Literal], str | None]) -> str:
        """The statement as it was written, with other SQL in the place of some values."""
        news = ((start, end, sql_for(found)) for found, start, end in self._literals())
        return changed(self._written, (Splice(start, end, new) for start, end, new in news if new))

    def _literals(self) -> Iterator[tuple[Literal, int, int]]:
        tables = [range(mention.start, mention.end) for mention in self.mentions()]
        is_position = False
        for before, token in self._pairs():
            if before.kind != TokenType.NUMBER and before.word not in (",", "asc", "desc"):
                is_position = before.word in ("order by", "group by")
            if token.kind == TokenType.NUMBER and not is_position:
                yield Literal(token.value, False), token.start, token.end
            elif token.kind == TokenType.STRING and not any(token.start in t for t in tables):
                is_typed = before.word in ("date", "timestamp", "time")
                found = Literal(token.value, True, before.value.upper() if is_typed else "")
                yield found, before.start if is_typed else token.start, token.end

    @property
    def quoted_names(self) -> list[str]:
        return [token.value for token in self.tokens if token.kind == TokenType.IDENTIFIER]

    @property
    def names(self) -> list[str]:
        return [token.value for token in self.tokens if token.is_name]

    @property
    def takes_all_columns(self) -> bool:
        stars = (star for star in self.find(exp.Star) if called(star.parent) != "count")
        wholes = (*stars, *self.find(exp.Pivot, exp.Summarize, exp.Describe))
        return self.tree is None or bool(wholes) or "columns" in self.functions

    @property
    def functions(self) -> set[str]:
        return {token.word for token, after in self._pairs() if after.word == "("}

    @property
    def parameters(self) -> set[str]:
        return {after.value for token, after in self._pairs() if token.word == "$"}


def alias_for(name: str) -> str:
    """What a table is called in the rest of the query: its sheet's name, or its file's stem."""
    if "#" in name and not is_table(name):
        return name.rpartition("#")[2]
    if has_rows(name) or name.lower().endswith(".txt"):
        parts = name.rpartition(".")[0].split("/")
        return next((part for part in reversed(parts) if part.strip("*")), name)
    return name.rpartition(".")[2] or name


def _file_read_by(call: exp.Expr) -> str:
    """`read_csv('sales.csv', ...)` stands for the file, whatever its options."""
    path, *options = call.expressions or [exp.Null()]
    if not _READERS.fullmatch(called(call)) or not isinstance(path, exp.Literal | exp.Column):
        raise ToolError(
            f'{call.name}() cannot be used. Name a table by its path, like "sales.csv".'
        )
    sheets = (o.expression.name for o in options if o.text("this") in ("sheet", "sheet_name"))
    return "#".join([path.name, *sheets])


def _stands_for_a_value(node: exp.Expr) -> bool:
    if isinstance(node.parent, exp.EQ | exp.NEQ | exp.Like | exp.ILike):
        return node.arg_key == "expression"
    if isinstance(node.parent, exp.Tuple):
        return isinstance(node.parent.parent, exp.Values)
    is_listed = isinstance(node.parent, exp.In) and node.arg_key == "expressions"
    return is_listed or node.arg_key in ("true", "false", "default")

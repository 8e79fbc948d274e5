"""Find the tables in a query, and mend what can mean only one thing."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

from runner.errors import ToolError
from runner.formats.tables.dialects import DATE_UNITS, UNIT_FIRST
from runner.formats.tables.names import RESERVED, is_table, literal, plain, quoted
from runner.formats.tables.tokens import Token, Tokens

_QUERY = ("select", "with", "from", "values", "pivot", "unpivot", "table", "(")
_ABOUT = ("describe", "summarize")
_AFTER_FROM = frozenset(
    ("where", "group", "having", "order", "limit", "qualify", "window", "union", "except")
) | {"intersect", "select", "offset", "into"}
_MAKE_ROWS = ("range", "generate_series", "unnest", "json_each", "json_tree", "values", "lateral")
_READERS = re.compile(r"read_(csv|json|ndjson|parquet|xlsx|excel|table)(_auto)?|parquet_scan")
_AGGREGATES = ("sum", "avg", "min", "max", "median")


class Query(Tokens):
    target: str | None = None
    """The output file that the query named."""

    def name_tables(self, find: Callable[[str], str | None], paths: Collection[str]) -> list[str]:
        """Puts a view's name wherever a table is named, and returns the names that are unknown.

        `find` gives the view for a name, and `paths` are the files, whose names may hold spaces.
        """
        own = self._with_names()
        unknown: list[str] = []
        aliases: dict[str, str] = {}
        for at in self._table_positions():
            name, end = self._path_at(at)
            start = self[at].start
            if self[at + 1].text == "(" and self[at].text == name:
                name, end = self._reader_call(at)
            elif spaced := [p for p in paths if " " in p and self.text.startswith(p, start)]:
                name = max(spaced, key=len)
                end = start + len(name)
            key = name.lower()
            if not name or (key in own and not self._is_within_own(at, name)):
                continue
            if (view := find(name)) is None:
                unknown += [] if key in own or key in _AFTER_FROM else [name]
                continue
            self._edit(start, end, quoted(view))
            after = self[at + 1]
            if after.word == "as" or (after.is_name and after.word not in RESERVED):
                aliases[key] = self[at + 1 + (after.word == "as")].value
                continue
            taken = {alias.lower() for other, alias in aliases.items() if other != key}
            aliases[key] = name if _alias(name).lower() in taken else _alias(name)
            self._edit(self[at].end, self[at].end, f" AS {quoted(aliases[key])}")
        self._qualify(aliases)
        return unknown

    def _table_positions(self) -> Iterator[int]:
        clauses = [""]  # for each open bracket, the kind of clause that is being read in it
        for at in self._positions():
            word, before, after = self[at].word, self[at - 1].word, self[at + 1].text
            is_table_here = clauses[-1] == "from" and before in ("from", "join", ",", "(")
            is_table_here &= (self[at - 2].word, before) != ("distinct", "from")
            if before in ("pivot", "unpivot", "table", "copy", *_ABOUT):
                is_table_here = self[at - 2].word in ("", "(", ")", "as", *_ABOUT) and word != "("
            is_syntax = word in _QUERY and after != "." and (before, word) != ("from", "table")
            is_syntax |= word == "lateral" or (word in _MAKE_ROWS and after == "(")
            if is_table_here and not is_syntax:
                yield at
            elif word in ("(", "[", "{"):
                clauses.append("from" if is_table_here else "call")
            elif word in (")", "]", "}"):
                clauses = clauses[:-1] or [""]
            elif word == "from" and before != "distinct":
                if clauses[-1] != "call" or (before == "(" and self[at - 2].word != "trim"):
                    clauses[-1] = "from"
            elif word in _AFTER_FROM or word in ("with", "values"):
                clauses[-1] = "other"

    def _with_names(self) -> set[str]:
        names = set()
        for at in range(len(self.tokens)):
            if self[at - 1].word in ("with", "recursive", ","):
                end = self._closing(at + 1) if self[at + 1].text == "(" else at
                if self[end + 1].word == "as" and self[end + 2].word in (
                    "(",
                    "materialized",
                    "not",
                ):
                    names.add(self[at].value.lower())
        return names

    def _is_within_own(self, position: int, name: str) -> bool:
        """In `WITH sales AS (FROM sales ...)`, the second one is the file."""
        return self[1].word != "recursive" and any(
            self[at].value.lower() == name.lower()
            and self[at + 1].word == "as"
            and self[at + 2].text == "("
            and self._closing(at + 2) > position
            for at in range(position)
        )

    def _reader_call(self, at: int) -> tuple[str, int]:
        """`read_csv('sales.csv', ...)` stands for the file, whatever its options."""
        closing = self._closing(at + 1)
        if not _READERS.fullmatch(self[at].word) or self[at + 2].value == self[at + 2].text:
            raise ToolError(
                f'{self[at].text}() cannot be used. Name a table by its path, like "sales.csv".'
            )
        name = self[at + 2].value
        for option in range(at + 3, closing):
            if self[option].word in ("sheet", "sheet_name"):
                name += f"#{self[option + 2].value}"
        return name, self[closing].end or len(self.text)

    def _qualify(self, aliases: dict[str, str]) -> None:
        """Mends `sales.csv.amount`, and `sales.amount` after `FROM "sales.csv"`."""
        given = {alias.lower() for alias in aliases.values()}
        given |= {
            self[at].value.lower()
            for at in range(len(self.tokens))
            if self[at - 1].word in ("as", ")") or self[at + 1].word == "as"
        }
        known = dict(aliases)
        stems = [_alias(name).lower() for name in aliases]
        for stem, alias in zip(stems, aliases.values(), strict=True):
            if stems.count(stem) == 1:
                known.setdefault(stem, alias)
        for at in self._positions():
            if self[at - 1].text == ".":
                continue
            for last in range(min(at + 10, len(self.tokens) - 2), at - 1, -1):
                if self[last + 1].text == ".":
                    name = (
                        self[at].value if last == at else self.text[self[at].start : self[last].end]
                    )
                    if name.lower() in known and name.lower() not in given:
                        self._put(at, last, quoted(known[name.lower()]))
                        break

    def take_target(self) -> None:
        """Takes out the naming of an output file, and whatever else surrounds the SELECT."""
        words = [token.word for token in self.tokens]
        if words[:1] == ["copy"] and "to" in words:
            to = self._closing(1) + 1 if self[1].text == "(" else words.index("to")
            if self[to].word == "to":
                self.target = self._path_at(to + 1)[0]
                inner = self.text[self[1].start : self[to - 1].end]
                self._edit(0, len(self.text), inner[1:-1] if inner[0] == "(" else f"FROM {inner}")
        elif words[:1] == ["create"] and "as" in words and {"table", "view"} & set(words[:5]):
            at = next(at for at, word in enumerate(words) if word in ("table", "view")) + 1
            self.target = self._path_at(at + 3 * (self[at].word == "if"))[0]
            self._edit(0, self[words.index("as")].end, "")
        for at in self._positions():
            is_save = self[at].word == "save_as" or (self[at].word, self[at + 1].word) == (
                "save",
                "as",
            )
            is_save |= self[at].word == "to" and is_table(self._path_at(at + 1)[0])
            if (self[at].word == "into" or is_save) and self[0].word in _QUERY:
                name_at = (
                    at + 1 + (self[at + 1].word in ("outfile", "file", "table", "as", "=", ":"))
                )
                name, end = self._path_at(name_at)
                if self[at + 1].word == "name" and self[0].word == "unpivot":
                    continue
                self.target = name
                options = r"(?i)\s+(fields|columns|lines|with|header|delimiter|format|csv)\b"
                if re.match(options, self.text[end:]):
                    rest = (t.start for t in self.tokens[name_at:] if t.word == "from")
                    end = next(rest, len(self.text))
                elif named := re.fullmatch(r'\s*\([\w\s,"]+\)[\s;]*', self.text[end:]):
                    end += named.end()  # The columns once more, which the rows have anyway.
                self._edit(self[at].start, end, " ")
        if self.target and "." not in self.target:
            self.target += ".csv"

    def as_single_select(self) -> None:
        while self[len(self.tokens) - 1].text == ";":
            self._edit(self.tokens[-1].start, len(self.text), "")
        if any(token.text == ";" for token in self.tokens):
            raise ToolError("Give one SELECT at a time. Join steps with WITH.")
        if self[0].word in _ABOUT:
            self._edit(0, len(self.text), f"FROM ({self.text}\n)")
        if self[0].word not in _QUERY:
            raise ToolError(
                "Only a SELECT can be run. To change a table, select the rows as they should be "
                "and save them with save_as."
            )

    def mend(self, columns: Collection[str]) -> None:
        """Rewrites the habits of other dialects, and column names that lack their quotes."""
        known = {column.lower(): column for column in columns}
        awkward = [c for c in columns if not c.isidentifier() and re.match(r"[^\W\d]\w*\W+\w", c)]
        for at in self._positions():
            token, before, after = self[at], self[at - 1], self[at + 1]
            if token.text.startswith("`"):
                self._put(at, at, quoted(token.value))
            elif token.text == "[" and (
                inner := re.match(r"\[([^\]']+)\]", self.text[token.start :])
            ):
                is_index = before.end == token.start and before.text not in ("(", ",", ".", "=")
                is_name = plain(inner[1]) in map(plain, columns) or before.word == "as"
                is_alias = f"as {quoted(inner[1].lower())}" in self.text.lower()
                if (is_name or is_alias) and not is_index:
                    self._edit(token.start, token.start + inner.end(), quoted(inner[1]))
            elif token.word == "top" and before.word in ("select", "distinct"):
                self._top_to_limit(at)
            elif (
                token.word in DATE_UNITS and before.text == "(" and self[at - 2].word in UNIT_FIRST
            ):
                if after.text == "," and self._arguments(at - 1) > 2 - (token.word not in known):
                    self._put(at, at, literal(token.word))
            elif token.word == "date" and after.text == "(":
                if self._arguments(at + 1) > 1 or self[at + 2].word == "'now'":
                    self._put(at, at, "sqlite_date")
            elif token.word in ("real", "float") and before.word in ("as", "::"):
                if before.word == "::" or after.text == ")":  # Seven digits are too few for money.
                    self._put(at, at, "DOUBLE")
            elif token.word == "separator" and after.kind == "string_const":
                self._put(at, at, ",")
            elif token.kind == "string_const":
                is_summed = self[at - 2].word in _AGGREGATES and before.text + after.text == "()"
                if is_summed and token.value.lower() in known:
                    self._put(at, at, quoted(token.value))
            elif token.is_name and token.value == token.text and token.word not in known:
                rest = self.text[token.start :].lower()
                fits = [c for c in awkward if re.match(re.escape(c.lower()) + r"(?![\w(])", rest)]
                if fits and not rest.startswith(("order by", "group by", "select ", "from ")):
                    name = max(fits, key=len)
                    self._edit(token.start, token.start + len(name), quoted(name))
            elif (
                token.word in RESERVED
                and token.word in known
                and _stands_alone(before, token, after)
            ):
                self._put(at, at, quoted(known[token.word]))

    def _top_to_limit(self, at: int) -> None:
        wrapped = self[at + 1].text == "("
        count, last = self[at + 1 + wrapped], at + 1 + 2 * wrapped
        if count.kind == "numeric_const" and self[last + 1].word not in ("percent", "with"):
            end = self[self._closing(at) - 1].end
            self._edit(end, end, f" LIMIT {count.text}")
            self._put(at, last, "")

    def hide_filename(self, views: Collection[str]) -> None:
        """Keeps the `filename` and `file_stem` of a glob out of the outermost `*`."""
        outer, at = [], 0
        while at < len(self.tokens):
            outer.append(at)
            at = self._closing(at) + 1 if self[at].text == "(" else at + 1
        if any(self[at].value in views for at in outer):
            for at in reversed(outer):
                is_star = self[at].text == "*" and self[at - 1].word in ("select", ",", "distinct")
                if is_star and self[at + 1].word in (",", "from"):
                    self._put(at, at, "* EXCLUDE (filename, file_stem)")

    def rename(self, name: str, column: str) -> bool:
        """Puts a column's real name where it was spelled loosely."""
        text = self.text
        for at in self._positions():
            if self[at].is_name and self[at].value == name and self._may_be_column(at):
                self._put(at, at, quoted(column))
        return text != self.text

    def _may_be_column(self, at: int) -> bool:
        return self[at + 1].text not in ("(", ".") and not self._names_a_table(at)

    def _names_a_table(self, at: int) -> bool:
        table = at - 1 - (self[at - 1].word == "as")
        return self[table].value.startswith("table ") and self[table].text[0] == '"'

    @property
    def bare_tables(self) -> list[str]:
        """The tables' names that also stand where a column would."""
        names = {self[at].value for at in range(len(self.tokens)) if self._names_a_table(at)}
        places = (at for at in range(len(self.tokens)) if self._may_be_column(at))
        return [self[at].value for at in places if self[at].is_name and self[at].value in names]

    def quote_as_text(self, name: str) -> bool:
        """Makes "North" a string, in the places where a value would stand."""
        text = self.text
        for at in self._positions():
            if self[at].text != quoted(name) or self[at - 1].word in (".", "as"):
                continue
            opening = at - 1
            while self[opening].text == "," and self[opening - 1].value != self[opening - 1].text:
                opening -= 2
            compared = ("=", "==", "!=", "<>", "like", "ilike", "then", "else")
            if (
                self[at - 1].word in compared
                or (self[opening].text == "(" and self[opening - 1].word == "in")
                or re.fullmatch(r"\d{4}-\d\d.*|.*%[a-zA-Z].*|\W*", name)
            ):
                self._put(at, at, literal(name))
        return text != self.text


def _alias(name: str) -> str:
    """What a table is called in the rest of the query: its sheet's name, or its file's stem."""
    if "#" in name and not is_table(name):
        return name.rpartition("#")[2]
    if is_table(name) or name.lower().endswith(".txt"):
        parts = name.rpartition(".")[0].split("/")
        return next((part for part in reversed(parts) if part.strip("*")), name)
    return name.rpartition(".")[2] or name


def _stands_alone(before: Token, token: Token, after: Token) -> bool:
    """Whether a keyword, such as `group` or `end`, is where only a column could be."""
    if token.word in ("null", "true", "false", "all", "default"):
        return False
    opens = ("select", ",", "(", "by", "where", "and", "or", "=", "-", "+", "/", ">", "<")
    closes = ("", ",", ")", "from", "as", "=", "<", ">", "<>", "!=", ">=", "<=", "-", "is", "order")
    return before.word in opens and after.word in (
        *closes,
        "desc",
        "asc",
        "like",
        "having",
        "limit",
    )

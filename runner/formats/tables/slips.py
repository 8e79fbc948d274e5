"""Slips of spelling, and the syntax of other databases, put as DuckDB takes them."""

import re
from collections.abc import Collection, Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from runner.formats.tables.names import RESERVED, has_rows, literal, plain, quoted
from runner.formats.tables.syntax import Change, Token, called, parse, replacing, tokenize

_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "weekday")
_UNIT_FIRST = ("datediff", "date_diff", "dateadd", "timestampdiff", "datepart", "datename")
_AGGREGATES = ("sum", "avg", "min", "max", "median")
_BEFORE_A_COLUMN = {"select", "(", "group by", "order by", "where", "and", "or", "set", *",=-+/><"}
_AFTER_A_COLUMN = {"", "from", "as", "<>", "!=", ">=", "<=", "is", "order by", *",)=<>-"}
_AFTER_A_COLUMN |= {"desc", "asc", "like", "having", "limit"}
_NOTHING = Token(0, 0, "", "", TokenType.SEMICOLON)
_PIECE = re.compile(
    r"""(?is)\be'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|\$\$.*?\$\$|--[^\n]*|/\*.*?\*/|`(?P<name>[^`]*)`"""
    r"|(?P<before>\b(?:from|join|update|into|table|copy|pivot|unpivot|describe|summarize)\s+|,\s*)"
)
_BARE_PATH = re.compile(r"""\[([^\]']+)\]|(?:(?!--)[^\s,;()"'`\[$])+""")


def with_paths_quoted(text: str, paths: Collection[str]) -> str:
    """This comes before any parsing, to which `exports/*.csv` is the start of a comment."""
    at = 0
    while piece := _PIECE.search(text, at):
        name, start, at = piece["name"], piece.start(), piece.end()
        if piece["before"] and (found := _path_at(text, at, paths, "," not in piece["before"])):
            name, start, at = found[0], at, at + found[1]
        if name is not None:
            text, at = text[:start] + quoted(name) + text[at:], start + len(quoted(name))
    return text


def _path_at(text: str, at: int, paths: Collection[str], is_table: bool) -> tuple[str, int] | None:
    """A path that SQL would not read as a name, and its length in the text."""
    if spaced := [path for path in paths if " " in path and text.startswith(path, at)]:
        return max(spaced, key=len), max(map(len, spaced))
    if not (found := _BARE_PATH.match(text, at)):
        return None
    name = found[1] or found[0]
    file, parts = name.partition("#")[0].removeprefix("./"), name.split(".")
    if not found[1] and all(map(str.isidentifier, parts)):
        is_path = is_table and has_rows(name) and parts[0].lower() in RESERVED
    elif has_rows(file) or file.endswith(".txt"):
        is_path = is_table or "*." in file or file in paths
    else:
        folder = re.escape(file.rstrip("/*"))
        is_path = is_table and any(re.match(rf"(?i){folder}[/.]", path) for path in paths)
    return (name, len(found[0])) if is_path else None


def slips(text: str, columns: Collection[str]) -> list[Change]:
    """Those that hinder parsing come first. Ask again for the rest."""
    known = {column.lower(): column for column in columns}
    if changes := list(_in_tokens(text, known)):
        return changes
    tree = parse(text)
    return list(_in_tree(tree, known)) if tree else []


def _in_tokens(text: str, known: dict[str, str]) -> Iterator[Change]:
    tokens = [_NOTHING, *tokenize(text), _NOTHING]
    awkward = [c for c in known if not c.isidentifier() and re.match(r"[^\W\d]\w*\W+\w", c)]
    for at, token in enumerate(tokens[1:-1], 1):
        before, after, start = tokens[at - 1], tokens[at + 1], token.start
        if token.word == "[" and (inner := re.match(r"\[([^\]']+)\]", text[start:])):
            is_index = before.end == start and before.word not in ("(", ",", ".", "=")
            is_name = plain(inner[1]) in map(plain, known) or before.word == "as"
            is_alias = f"as [{inner[1].lower()}]" in text.lower()
            if (is_name or is_alias) and not is_index:
                yield Change(start, start + inner.end(), quoted(inner[1]))
        elif token.word == "top" and before.word in ("select", "distinct"):
            yield from _top_as_limit(text, tokens[at:-1])
        elif token.word in ("add", "drop", "rename") and tokens[1].word == "alter":
            if after.word not in ("column", "to") and before.word not in ("column", "to", "table"):
                yield Change(token.end, token.end, " COLUMN")
            elif token.word == "add" and len(tokens) == at + 4:  # A file's column needs no type.
                yield Change(tokens[-2].end, tokens[-2].end, " TEXT")
        elif token.word == "separator" and after.kind == TokenType.STRING:
            yield Change(start, token.end, ",")
        elif token.word in RESERVED and token.word in known:
            is_value = token.word in ("null", "true", "false", "all", "default")
            if before.word in _BEFORE_A_COLUMN and after.word in _AFTER_A_COLUMN and not is_value:
                yield Change(start, token.end, quoted(known[token.word]))
        elif token.word.isidentifier() and token.word not in (*known, "select", "from"):
            rest = text[start:].lower()
            if fits := [c for c in awkward if re.match(re.escape(c) + r"(?![\w(])", rest)]:
                name = max(fits, key=len)
                yield Change(start, start + len(name), quoted(known[name]))


def _top_as_limit(text: str, tokens: list[Token]) -> Iterator[Change]:
    start, depth = tokens[0].start, 0
    if top := re.match(
        r"(?i)top\s*(?:\(\s*(\d+)\s*\)|(\d+)\b)(?!\s*(percent|with)\b)", text[start:]
    ):
        for token in tokens:
            depth += (token.word == "(") - (token.word == ")")
            if depth < 0:
                break
            end = token.end
        yield Change(start, start + top.end(), "")
        yield Change(end, end, f" LIMIT {top[1] or top[2]}")


def _in_tree(tree: exp.Expr, known: dict[str, str]) -> Iterator[Change]:
    for call in tree.find_all(exp.Anonymous):
        name, count = called(call), len(call.expressions)
        first = call.expressions[0] if count else exp.Null()
        word = first.name.lower()
        if name in _UNIT_FIRST and isinstance(first, exp.Column) and word in _UNITS:
            if count > 2 - (word not in known) and not first.table:
                yield from replacing(first, literal(word))
        elif name == "date" and (count > 1 or (first.is_string and word == "now")):
            yield Change(call.meta["start"], call.meta["end"] + 1, "sqlite_date")
        elif name in _AGGREGATES and count == 1 and first.is_string and word in known:
            yield from replacing(first, quoted(first.name))
    for cast in tree.find_all(exp.Cast):
        if cast.to.is_type("float"):  # Seven digits are too few for money.
            yield from replacing(cast.to, "DOUBLE")

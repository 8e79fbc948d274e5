"""Make a step follow the goal's parameters. Code refers to a value, and never holds one."""

import ast
import calendar
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from runner.errors import ToolError
from runner.formats.tables import is_table, plain, short_names
from runner.formats.tables.names import literal as sql_text
from runner.goal.placeholders import literal, placeholder
from runner.recipes.finished_run import Made

if TYPE_CHECKING:
    from runner.formats.tables import sql

NUMBER = re.compile(r"(0|[1-9]\d*)(\.\d+)?")
_CALENDAR = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:], *calendar.day_name])
_PERIOD = re.compile(rf"\d+|(?<![a-z])({_CALENDAR.lower()})(?![a-z])")
_DATE = re.compile(r"\b(?:19|20)\d\d(?:[-/]\d\d?){0,2}\b")


@dataclass(frozen=True)
class Parameter:
    name: str
    value: str
    kind: Literal["file", "folder", "value"]

    def pattern(self, *, prose: bool = False) -> str:
        """Where the value stands in a text. The folder `bills` is not in `bills.csv`."""
        value, opening = re.escape(self.value), r"(?:(?<![\w./-])|(?<=^\./)|(?<=[\s'\"]\./))"
        if self.kind == "value":
            # It is no part of a longer word or number.
            return rf"(?<![^\W_])(?!(?<=\d[.,])\d){value}(?!(?<=\d)[.,]\d)(?![^\W_])"
        if self.kind == "file":
            return rf"{opening}{value}(?![\w/-]|\.\w)"
        in_path = rf"{opening}{value}(?=/)|(?:^|(?<=^\./)){value}\Z"
        in_words = rf"{opening}{value}(?= (?:folder|directory)\b)|(?<=folder ){value}\b"
        return f"{in_path}|{in_words}" if prose else in_path


def pieces(text: str, parameters: list[Parameter], *, prose: bool = False) -> list[str | Parameter]:
    """The text, cut at each parameter's value. The longest value wins."""
    known = sorted((one for one in parameters if one.value), key=lambda one: -len(one.value))
    pattern = "|".join(f"({one.pattern(prose=prose)})" for one in known)
    found, at = list[str | Parameter](), 0
    for match in re.finditer(pattern, text) if known else ():
        found += [text[at : match.start()], known[(match.lastindex or 1) - 1]]
        at = match.end()
    return [piece for piece in (*found, text[at:]) if piece]


def templated(text: str, parameters: list[Parameter], *, prose: bool = False) -> str:
    return "".join(
        literal(piece) if isinstance(piece, str) else placeholder(piece.name)
        for piece in pieces(text, parameters, prose=prose)
    )


def series_of(name: str) -> str:
    """What the names in a series, such as each month's export, have in common."""
    return _PERIOD.sub("*", name.lower())


def literals(made: Made) -> list[str]:
    """The texts and numbers that are written in a call."""
    others = [str(value) for name, value in made.args.items() if name != made.code_key]
    with suppress(SyntaxError, ValueError, ToolError):
        if made.spec.language == "python":
            nodes = (n for n in ast.walk(ast.parse(made.code)) if isinstance(n, ast.Constant))
            return others + [
                node.value.decode(errors="replace")
                if isinstance(node.value, bytes)
                else str(node.value)
                for node in nodes
            ]
        if made.spec.language == "sql":
            return [*others, *(one.value for one in made.query.literals), *made.query.quoted_names]
    return [*others, made.code]


def bound(made: Made, parameters: list[Parameter], all_calls: list[Made]) -> dict[str, Any]:
    """The call as a step of a recipe."""
    written = [text for call in all_calls for text in literals(call)]
    # Of two equal numbers, as in `head(2)` and `round(x, 2)`, none can tell which is meant.
    clear = [p for p in parameters if not NUMBER.fullmatch(p.value) or written.count(p.value) < 2]
    args = {name: _data(value, clear) for name, value in made.args.items()}
    step: dict[str, Any] = {"tool": made.spec.name, "args": args}
    if key := made.code_key:
        code = made.code
        if made.spec.language == "python":
            code = _python(code, clear)
        elif made.spec.language == "sql":
            code, tables = _sql(made, clear)
            step |= {"tables": tables} if tables else {}
        elif not made.spec.language:  # Within quotes there may be another program's code.
            code = templated(code, [] if re.search(r"['\"`]|<<", code) else clear)
        args[key] = f"{code.strip(chr(10))}\n" if made.spec.language else code
    return step


def uses(step: Mapping[str, Any], name: str) -> bool:
    text, word = json.dumps(step, ensure_ascii=False), re.escape(name)
    return bool(re.search(rf"""params\[\\?['"]{word}\\?['"]|\${word}\b|\{{\{{ {word} \}}""", text))


def has_stray_date(parameter: Parameter, calls: list[Made], task: str) -> bool:
    """As when the month is 2026-03, and the code also has 2026-04-01, which would stay behind."""
    dates = (date for made in calls for text in literals(made) for date in _DATE.findall(text))
    strays = (date for date in dates if date not in task and not date.startswith(parameter.value))
    return bool(re.search(r"\b(19|20)\d\d\b", parameter.value) and any(strays))


def _data(value: Any, parameters: list[Parameter]) -> Any:
    if isinstance(value, list):
        return [_data(item, parameters) for item in value]
    if isinstance(value, dict):
        return {key: _data(item, parameters) for key, item in value.items()}
    return templated(value, parameters) if isinstance(value, str) else value


def _python(code: str, parameters: list[Parameter]) -> str:
    """Only the literals are rewritten, so the script keeps its comments and layout."""
    lines = code.encode().splitlines(keepends=True)
    edits = []
    for node, known in _outer_literals(ast.parse(code), parameters):
        before = ast.dump(node)
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: (node.end_lineno or 1) - 1])) + (node.end_col_offset or 0)
        if ast.dump(new := _Binder(known).visit(node)) != before:
            with suppress(ValueError):  # An f-string that cannot be written back stays as it is.
                text = ast.unparse(new)
                edits.append((start, end, f"({text})" if isinstance(new, ast.BinOp) else text))
    data = code.encode()
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode() + data[end:]
    return data.decode()


def _outer_literals(
    tree: ast.AST, parameters: list[Parameter]
) -> Iterator[tuple[ast.Constant | ast.JoinedStr, list[Parameter]]]:
    """Each with the parameters that it may stand for. A key is a column, not a folder."""
    keys = tree.keys if isinstance(tree, ast.Dict) else [getattr(tree, "slice", None)]
    is_lookup = isinstance(tree, ast.Subscript) and ast.unparse(tree.value) == "params"
    for node in () if is_lookup else ast.iter_child_nodes(tree):
        if isinstance(node, ast.Constant | ast.JoinedStr):
            yield node, [p for p in parameters if p.kind != "folder" or node not in keys]
        elif not isinstance(node, ast.pattern):
            yield from _outer_literals(node, parameters)


class _Binder(ast.NodeTransformer):
    def __init__(self, parameters: list[Parameter]) -> None:
        self._parameters = parameters

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if type(node.value) in (int, float):
            for one in self._parameters:
                if NUMBER.fullmatch(one.value) and float(one.value) == node.value:
                    kind = "float" if "." in one.value else "int"
                    return ast.Call(ast.Name(kind), [_lookup(one)], [])
        if not isinstance(node.value, str):
            return node
        parts = [
            ast.Constant(piece) if isinstance(piece, str) else _lookup(piece)
            for piece in pieces(node.value, self._parameters)
        ]
        if all(isinstance(part, ast.Constant) for part in parts):
            return node
        joined = parts[0]
        for part in parts[1:]:
            joined = ast.BinOp(joined, ast.Add(), part)
        return joined

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        values: list[ast.expr] = []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                is_lookup = ast.unparse(part.value).startswith("params[")
                inner = part.value if is_lookup else self.visit(part.value)
                values.append(ast.FormattedValue(inner, part.conversion, part.format_spec))
            elif isinstance(part, ast.Constant):
                values += [
                    ast.Constant(piece)
                    if isinstance(piece, str)
                    else ast.FormattedValue(_lookup(piece), -1)
                    for piece in pieces(str(part.value), self._parameters)
                ]
        return ast.JoinedStr(values)


def _lookup(parameter: Parameter) -> ast.expr:
    return ast.Subscript(ast.Name("params"), ast.Constant(parameter.name))


def _is_short(name: str, path: str) -> bool:
    return name.lower() == short_names([path])[path]


def _sql(made: Made, parameters: list[Parameter]) -> tuple[str, dict[str, str]]:
    """The query with `$name` for its values, and the file to read for each of its tables."""
    query, sources = made.query, made.sources
    files = dict(made.tables)
    for name in (name.removeprefix("./") for name in query.tables if not made.tables):
        spellings = {plain(s): path for path in sources for s in (path, PurePosixPath(path).stem)}
        is_path = is_table(name) or "/" in name or plain(name) not in spellings
        files[name] = name if is_path else spellings[plain(name)]
    if not made.tables:  # This covers a workbook's sheets, and a file's short name.
        files |= {path: path for path in sources if "/" not in path}
        files = {
            name: path for name, path in files.items() if name == path or not _is_short(name, path)
        }
    aliases = {name: templated(path, parameters) for name, path in files.items()}
    values = [one for one in parameters if one.kind == "value" and one.name.isidentifier()]
    return query.with_literals(lambda found: _sql_for(found, values)), {
        name: path for name, path in aliases.items() if path != literal(files[name]) or made.tables
    }


def _sql_for(found: "sql.Literal", values: list[Parameter]) -> str | None:
    if not found.is_text:
        equal = (one for one in values if NUMBER.fullmatch(one.value) and one.value == found.value)
        return next((f"CAST(${one.name} AS DOUBLE)" for one in equal), None)
    parts = pieces(found.value, values)
    if all(isinstance(part, str) for part in parts):
        return None
    text = " || ".join(sql_text(p) if isinstance(p, str) else f"${p.name}" for p in parts)
    return f"CAST({text} AS {found.type})" if found.type else f"({text})" if parts[1:] else text

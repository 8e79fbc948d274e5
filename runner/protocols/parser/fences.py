"""Programs in fenced blocks: where one ends, what it says, and which of several is meant."""

import ast
import re
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from runner.protocols.parser import prose
from runner.protocols.parser.values import PLACEHOLDER, Bare, Untyped, build_object

ALIASES = {
    **dict.fromkeys(("py", "py3", "python3", "ipython", "pandas"), "python"),
    **dict.fromkeys(("duckdb", "sqlite", "sqlite3", "postgres", "postgresql", "psql"), "sql"),
    **dict.fromkeys(("pgsql", "mysql", "tsql", "plsql"), "sql"),
}
OPENING = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+([\w+#.-]{0,40}+)([^\n]{0,2000}+)")
ARGUMENT = re.compile(
    r"""[\s,;:({]*+["']?(?:--)?(\w++)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"'`=,;)}]++(?: [^\s"'`=,;)}]++(?![ \t]*+=))*+))"""
    r"[\s,;)}]*+"
)
DECORATIONS = ("title", "linenums", "hl_lines")
SQL = re.compile(
    r"(?i)(?:\s++|--[^\n]*+|\()*+(?:select\s|with\s++(?:recursive\s++)?\S++[^\n]{0,200}?\bas\s*+\()"
)
SQL_STATEMENT = re.compile(
    r"(?im)^[\s(]{0,40}+(?:select|with|from|copy|create|insert|update|delete|describe|pivot)\b"
)
PYTHON = re.compile(r"(?:\s++|#[^\n]*+)*+(?:import \w|from [\w.]++ import |def \w++\()")
STAND_IN = re.compile(
    r"(?i)[\s#<\[(.…-]*+(?:(?:see|as|in|the|my|your|use|run|from|shown|given|provided|this|goes"
    r"|is|following|next|previous|attached|above|below|here|follows|fenced|block|code|script"
    r"|query|program|sql|python)(?![a-z])[\s_>\]).…:]*+)*+"
)


@dataclass(frozen=True)
class Block:
    language: str | None
    """None for a block with no label that is not plainly SQL."""
    code: str
    closed: bool
    args: dict[str, Any] = field(default_factory=dict)
    stray: str = ""
    """Words on the fence line that are neither arguments nor code."""
    start: int = 0
    end: int = 0


def read_block(text: str, start: int, languages: Mapping[str, str]) -> Block | None:
    """The block that opens at `start`, unless it is labelled as something that no tool runs."""
    opening = OPENING.match(text, start)
    assert opening
    mark, label, rest = opening.groups()
    language = _language(label, languages)
    if label and not language:
        return None
    args = read_arguments(rest) if language else None
    body, stray = opening.end(), ""
    if args is None and rest.strip():
        starts_line = not text[max(start - 40, 0) : start].rpartition("\n")[2].strip()
        if not language or not (starts_line or mark in rest):
            return None  # a fence that is only mentioned
        if mark in rest or SQL_STATEMENT.match(rest) or PYTHON.match(rest):
            body = opening.start(3)
        elif not rest.strip().endswith((f".{label}", ".py", ":")):
            stray = rest.strip()
    code, end = _body(text, body, mark, language)
    if not language and "sql" in languages and SQL.match(code):
        language = "sql"
    args = {key: value for key, value in (args or {}).items() if key not in DECORATIONS}
    return Block(language, code, end is not None, args, stray, start, end or len(text))


def _language(label: str, languages: Mapping[str, str]) -> str | None:
    folded = label.lower()
    for language, tool in languages.items():
        if language in (folded, ALIASES.get(folded)) or label == tool:
            return language
    return None


def read_arguments(line: str) -> dict[str, Any] | None:
    """The `key=value` pairs of a line that holds nothing else."""
    pairs, position = [], 0
    while pair := ARGUMENT.match(line, position):
        pairs.append((pair[1], Untyped(pair[2] or pair[3] or pair[4] or "")))
        position = pair.end()
    return build_object(pairs) if pairs and position == len(line) else None


def _body(text: str, start: int, mark: str, language: str | None) -> tuple[str, int | None]:
    """The code, and the position after its closing fence if it has one."""
    fence = f"{mark[0]}{{{len(mark)},}}+"
    closing = re.compile(rf"(?m)(?<!{mark[0]}){fence}(?=[ \t\r]*+(?:$|<[|/])|[ .{{])")
    first = None
    for found in islice(closing.finditer(text, start), 16):
        code = _tidy(text[start : found.start()])
        first = first or (code, found.end())
        # A script may hold a fence in one of its strings or comments.
        last_line = text[start : found.start()].rpartition("\n")[2]
        in_comment = last_line.lstrip().startswith(("#", "--"))
        in_string = any((code.count(quote) % 2) for quote in ('"""', "'''")) or any(
            last_line.count(quote) % 2 for quote in "\"'"
        )
        if not in_comment and (not in_string or (language == "python" and _parse(code))):
            return code, found.end()
    return first or (_tidy(text[start:]), None)


def _tidy(code: str) -> str:
    code = code.replace("\r\n", "\n").lstrip("\n").rstrip()
    # Dedenting also empties lines of spaces, which may be inside a string.
    return textwrap.dedent(code).lstrip("\n") if code[:1].isspace() else code


def unfenced(code: str, languages: Mapping[str, str]) -> str:
    """An argument without the fence that the model put round it."""
    text = code.strip()
    block = read_block(text, 0, languages) if text.startswith("```") else None
    is_whole = block and block.closed and block.end == len(text) and not block.args
    return block.code if block and is_whole else code


def is_stand_in(value: Any) -> bool:
    """Whether an argument only points at code that is somewhere else."""
    if value is None or isinstance(value, Bare):
        return True
    return isinstance(value, str) and bool(
        PLACEHOLDER.fullmatch(value) or STAND_IN.fullmatch(value)
    )


def same_code(first: str, second: str) -> bool:
    return first.rstrip("; \n").split() == second.rstrip("; \n").split()


def combine(first: Block, second: Block, between: str) -> Block | None:
    """The one program that two blocks in a row make. None if they are two programs."""
    if first.language == second.language and same_code(first.code, second.code):
        return replace(first, args=build_object([*first.args.items(), *second.args.items()]))
    if not second.closed:
        return first if first.code.startswith(second.code) else None
    if _is_output(second):
        return first
    if prose.offers_choice(between) or prose.corrects(between):
        return None
    earlier, later = (
        _parse(block.code) if block.language == "python" else None for block in (first, second)
    )
    only_defines = earlier and all(isinstance(each, _DEFINITIONS) for each in earlier.body)
    if prose.shows_usage(between) and not only_defines:
        return first
    if not (earlier and later):
        return None
    if {ast.dump(each) for each in earlier.body} <= {ast.dump(each) for each in later.body}:
        return replace(first, code=second.code)  # the parts, and then the whole script
    if _carries_on(earlier, later):
        return replace(first, code=f"{first.code}\n\n{second.code}")
    return None


_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (*_IMPORTS, ast.FunctionDef, ast.ClassDef)


def computes(code: str) -> bool:
    """Whether Python code works something out, and is more than calls with literal arguments."""
    tree = _parse(code)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)] if tree else []
    return tree is not None and len(calls) > len(tree.body)


def _is_output(block: Block) -> bool:
    if block.language == "sql":
        return not SQL_STATEMENT.search(block.code)
    if block.language != "python":
        return False
    if not (tree := _parse(block.code)):
        return not re.search(r"\w\(|^import ", block.code, re.M)
    return not any(
        isinstance(node, (ast.Call, ast.Assign, *_DEFINITIONS)) for node in ast.walk(tree)
    )


def _carries_on(earlier: ast.Module, later: ast.Module) -> bool:
    """Whether the later script cannot run without something that the earlier one made."""
    if all(isinstance(each, _IMPORTS) for each in earlier.body):
        return True
    made = _names(earlier, ast.Store)
    for statement in later.body:
        if not isinstance(statement, ast.Assign):
            made -= _names(statement, ast.Store)
        if made & _names(statement, ast.Load):
            return True
        made -= _names(statement, ast.Store)
    return False


def _names(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    nodes = list(ast.walk(tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
    if use is ast.Store:
        names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return names


def _parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None

"""Programs in fenced blocks: where one ends, and which call it makes."""

import ast
import re
import textwrap
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from runner.protocols.parser.arguments import Schema, properties
from runner.protocols.parser.calls import CUT_OFF, Draft, UnusableReply, find_tool
from runner.protocols.parser.lenient_json import PLACEHOLDER, Bare, Untyped, build_object

ALIASES = {
    **dict.fromkeys(("py", "py3", "python3"), "python"),
    **dict.fromkeys(("duckdb", "sqlite", "postgres", "postgresql", "mysql"), "sql"),
}
OPENING = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+([\w+#.-]{0,40}+)([^\n]{0,2000}+)")
ARGUMENT = re.compile(
    r"""[\s,;:({]*+["']?(?:--)?(\w++)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"'`=,;)}]++(?: [^\s"'`=,;)}]++(?![ \t]*+=))*+))"""
    r"[\s,;)}]*+"
)
SQL = re.compile(
    r"(?i)(?:\s++|--[^\n]*+|\()*+(?:select\s|with\s++(?:recursive\s++)?\S++[^\n]{0,200}?\bas\s*+\("
    r"|update\s[^\n]{1,200}?\s+set\s|insert\s++into\s|delete\s++from\s|alter\s++table\s)"
)
PYTHON = re.compile(r"(?:\s++|#[^\n]*+)*+(?:import \w|from [\w.]++ import |def \w++\()")
HELPER = re.compile(r"\b(?:read_table|write_table|find_files|read_text)\(")
FOR_CODE = ("code", "script", "program", "source", "query", "statement", "sql", "python")
INNER_BLOCK = re.compile(r"(?m)^[ \t]*+(?=```)")
# Mere words, such as "see below", that no statement starts with.
STAND_IN = re.compile(
    r"(?i)(?!\s*+(?:select|from|update|delete|alter|describe|summarize|show|pivot|import)\b)"
    r"[a-z\s#<>\[\]_.…-]*+"
)
UNCLOSED = "Your block has no closing fence, so nothing ran. Send it again, and end it with ```."
FENCE_LINE = "Write each argument on the fence line as name=value, and the code below that line."


class Programs:
    """`languages` maps the language of a block to the tool whose first parameter takes it."""

    def __init__(self, schemas: Mapping[str, Schema], languages: Mapping[str, str]) -> None:
        self._schemas = schemas
        self._tools = {language: tool for language, tool in languages.items() if tool in schemas}

    def read(self, text: str, start: int, *, cut_off: bool) -> tuple[Draft | str, int] | None:
        """The call of the block that opens at `start`, or what is wrong with it, and its end.

        None for a block that holds no program.
        """
        opening = OPENING.match(text, start)
        if not opening or not self._tools:
            return None
        mark, label, rest = opening.groups()
        tool, body = self._tool(label), opening.end()
        args = self._on_fence_line(rest, tool)
        if args is None and (mark in rest or SQL.match(rest) or PYTHON.match(rest)):
            args, body = {}, opening.start(3)
        if not label:
            tool = self._tools.get("sql") if SQL.match(text, body) else None
        elif tool and (again := OPENING.match(text, body + 1)) and self._tool(again[2]) == tool:
            inner = self._on_fence_line(again[3], tool)  # The fence was opened twice.
            if args is not None and inner is not None:
                args, body = build_object([*args.items(), *inner.items()]), again.end()
        if not (label or tool) and _is_script(_body(text, body, mark)[0]):
            tool = self._tools.get("python")
        is_unlabelled_script = not label and PYTHON.match(text, body)
        is_mentioned = args is None and text[max(start - 40, 0) : start].rpartition("\n")[2].strip()
        holds_action = text[body : body + 200].lstrip().startswith(("{", "<"))
        if not (tool or is_unlabelled_script) or is_mentioned or holds_action:
            return None
        code, end = _body(text, body, mark)
        if end is None and not cut_off and (whole := re.fullmatch(r"(?s)(.*;)\s*+`{0,2}", code)):
            code, end = whole[1], len(text) if SQL.match(code) else None
        if end is None:
            return CUT_OFF if cut_off else UNCLOSED, len(text)
        if not tool:
            labels = " or ".join(f"```{language}" for language in self._tools)
            return f"Your block names no language, so nothing ran. Start it with {labels}.", end
        if args is None:
            return FENCE_LINE, end
        args.pop("title", None)
        following = text[end : end + 500].lstrip().partition("\n")[0]
        preceding = text[max(start - 500, 0) : start].rstrip().rpartition("\n")[2]
        if not code or PLACEHOLDER.fullmatch(code):
            return None
        return self._call(tool, code, args, [preceding, following]), end

    def _on_fence_line(self, line: str, tool: str | None) -> dict[str, Any] | None:
        """Its arguments, without what was copied from the prompt's account of the fence."""
        if tool:
            line = re.sub(rf"\({re.escape(tool)}\):?", "", line)
            line = re.sub(r"(\.\w{2,7}) block\.?\s*$", r"\1", line)
            for name in properties(self._schemas[tool]):
                key = re.escape(name)
                line = re.sub(rf"^\s*+({key})(?: ++(?![=:])|[=:]?\s*$)", r"\1=", line)
                line = re.sub(rf"^{key}=$", "", line)
        return _given(_pairs(line.strip())) if line.strip() else {}

    def joined(self, action: Draft, program: Draft) -> Draft | None:
        """The one call that a block makes with an action that names its tool, if it does."""
        self.tidy(action)
        if find_tool(action.name, self._schemas) != program.name:
            return None
        if not isinstance(action.args or {}, dict):
            return None
        parameter = self._parameter(program.name)
        args, beside = dict(action.args or {}), dict(action.beside)
        code = args.pop(parameter, None) or beside.pop(parameter, None)
        is_same = str(code).rstrip("; \n").split() == program.args[parameter].rstrip(";").split()
        if not (is_same or _is_stand_in(code)):
            return None
        args = build_object([*program.args.items(), *args.items()])
        return replace(action, name=program.name, args=args, beside=beside, doubtful=False)

    def tidy(self, draft: Draft) -> None:
        """Puts an action's program under its parameter's name, and takes it out of any fence."""
        if isinstance(draft.name, str) and not find_tool(draft.name, self._schemas):
            draft.name = self._tool(draft.name) or draft.name
        if not (tool := find_tool(draft.name, self._tools.values())):
            return
        parameter, known = self._parameter(tool), properties(self._schemas[tool])
        if _fenced(draft.args):
            draft.args = {parameter: draft.args}

        def named(members: dict[str, Any]) -> dict[str, Any]:
            pairs = []
            for key, value in members.items():
                is_echo = _is_placeholder(value) and key not in (parameter, *FOR_CODE)
                if is_echo or (key == "language" and self._tool(str(value)) == tool):
                    continue
                if key in FOR_CODE and key not in known:
                    draft.repairs.append("other key names")
                    key = parameter
                pairs.append((key, value))
            return build_object(pairs)

        draft.beside = named(draft.beside)
        draft.args = named(draft.args) if isinstance(draft.args, dict) else draft.args
        args = draft.args if isinstance(draft.args, dict) else draft.beside
        if (text := _fenced(args.get(parameter))) and (found := self._block_in(text, tool)):
            del args[parameter]
            args |= build_object([*args.items(), *found.items()])
            draft.repairs.append("code fence")
        # A script saves by itself, so the file's name beside it says nothing more.
        if "save_as" in args.keys() - known and str(args["save_as"]) in str(args.get(parameter)):
            del args["save_as"]

    def _block_in(self, text: str, tool: str) -> dict[str, Any] | None:
        start = text.index("```")
        labelled = re.sub(r"\A```(?=\s)", f"```{tool}", text[start:])
        made, end = self.read(labelled, 0, cut_off=False) or ("", 0)
        is_alone = isinstance(made, Draft) and made.name == tool and "```" not in labelled[end:]
        return dict(made.args) if isinstance(made, Draft) and is_alone else None

    def require_code(self, draft: Draft) -> None:
        """A stand-in for the code is refused."""
        self.tidy(draft)
        tool = find_tool(draft.name, self._tools.values())
        if not tool or not isinstance(draft.args, dict):
            return
        code = draft.args.get(parameter := self._parameter(tool))
        if isinstance(code, str) and _is_stand_in(code):
            raise UnusableReply(f'Your call has no code. Put the code itself in "{parameter}".')

    def _tool(self, label: str) -> str | None:
        language = ALIASES.get(label.lower(), label.lower())
        return label if label in self._tools.values() else self._tools.get(language)

    def _parameter(self, tool: str) -> str:
        return next(iter(properties(self._schemas[tool])), "code")

    def _call(self, tool: str, code: str, args: dict[str, Any], around: list[str]) -> Draft:
        """An argument may have slipped off the fence line: into the block, or next to it."""
        parameter = self._parameter(tool)
        others = properties(self._schemas[tool]).keys() - {parameter}
        given, lines = [*args.items()], code.split("\n")
        given += [pair for line in around for pair in _slipped(line, others).items()]
        for at in (-1, 0):
            if len(lines) > 1 and (slipped := _slipped(lines[at], others)):
                given += slipped.items()
                del lines[at]
        return Draft(tool, build_object([(parameter, "\n".join(lines)), *given]))


def _slipped(line: str, parameters: Collection[str]) -> dict[str, Any]:
    found = _pairs(line.lstrip("-# ")) or {}
    return found if all(key in parameters for key in found) else {}


def _given(args: dict[str, Any] | None) -> dict[str, Any] | None:
    return args and {key: value for key, value in args.items() if not _is_placeholder(value)}


def _is_placeholder(value: object) -> bool:
    text = value.text if isinstance(value, Bare) else value
    return isinstance(text, str) and bool(
        text in ("", "None", "null") or PLACEHOLDER.fullmatch(text)
    )


def _fenced(value: object) -> str:
    """The text of an argument that holds a block, and is not itself a program."""
    text = value.text if isinstance(value, Bare) else value
    if not isinstance(text, str) or not INNER_BLOCK.search(text):
        return ""
    return "" if SQL.match(text) or _is_python(text) else text


def _is_script(code: str) -> bool:
    return bool(HELPER.search(code)) and _is_python(code)


def _is_stand_in(code: object) -> bool:
    return code is None or isinstance(code, Bare) or bool(STAND_IN.fullmatch(str(code)))


def _pairs(line: str) -> dict[str, Any] | None:
    """The `key=value` pairs of a line that holds nothing else."""
    pairs, position = [], 0
    while pair := ARGUMENT.match(line, position):
        pairs.append((pair[1], Untyped(pair[2] or pair[3] or pair[4] or "")))
        position = pair.end()
    return build_object(pairs) if pairs and position == len(line) else None


def _body(text: str, start: int, mark: str) -> tuple[str, int | None]:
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
        if not in_comment and (not in_string or _is_python(code)):
            return code, found.end()
    return first or (_tidy(text[start:]), None)


def _tidy(code: str) -> str:
    code = code.replace("\r\n", "\n").lstrip("\n").rstrip()
    # Dedenting also empties lines of spaces, which may be inside a string.
    return textwrap.dedent(code).lstrip("\n") if code[:1].isspace() else code


def _is_python(code: str) -> bool:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return bool(ast.parse(code))
    return False

"""`${{ name }}`: finding placeholders, and filling them so that a value stays text."""

import glob
import posixpath
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from runner.files.globs import is_absolute
from runner.goal.diagnostics import Keys, Origin

# The quoted form is how a goal writes the opening characters themselves.
_OPENING, _ESCAPED = "${{", "${{ '${{' }}"
_PLACEHOLDER = re.compile(r"\$\{\{\s*+('\$\{\{'|[^{}\n]{0,200}?)\s*+\}\}")
_PARAMETER = re.compile(r"\w[\w -]*")
_VARIABLE = re.compile(r"env\.[A-Za-z_][A-Za-z0-9_]*")
_SHELL_WORD = re.compile(r"[\w@%+:,./-]+")
_SQL_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_SQL_OPENING = re.compile(r"""--|/\*|(?<![\w$])(?:[eE]'|\$(?:[^\W\d]\w*)?\$)|['"]""")

Values = Mapping[str, str]
LEFT_OUT = object()
"""What a `change` gives to drop its text from the data."""


def literal(text: str) -> str:
    """Text for a goal or a recipe, in which nothing is taken for a placeholder."""
    return text.replace(_OPENING, _ESCAPED)


def placeholder(name: str) -> str:
    return f"{_OPENING} {name} }}}}"


def split(text: str) -> tuple[list[str], list[str]]:
    """The literal pieces, and the names that stand between them."""
    first, *rest = _PLACEHOLDER.split(text)
    pieces, names = [first], []
    for name, after in zip(rest[::2], rest[1::2], strict=True):
        if name == f"'{_OPENING}'":
            pieces[-1] += _OPENING + after
        else:
            names.append(name)
            pieces.append(after)
    return pieces, names


def is_late(name: str) -> bool:
    """Whether a name is filled only when an MCP server starts."""
    return name == "workspace" or bool(_VARIABLE.fullmatch(name))


def is_parameter(name: str) -> bool:
    return name != "workspace" and bool(_PARAMETER.fullmatch(name))


def parameters_in(text: str, keys: Keys) -> list[str]:
    """The parameters that a value uses. Raises `ValueError` for any other placeholder."""
    if _OPENING not in text:
        return []
    escape = f"For the characters themselves, write {_ESCAPED}."
    if _OPENING in _PLACEHOLDER.sub(" ", text):
        raise ValueError(f'"{_OPENING}" is not closed. End it with "}}}}". {escape}')
    names = split(text)[1]
    for name in names:
        if is_late(name) and keys[0] != "mcp":
            raise ValueError(f'"{name}" works under "mcp" alone. Use a parameter. {escape}')
        if not is_late(name) and not is_parameter(name):
            raise ValueError(f'"{name}" cannot name a parameter. Use letters and digits. {escape}')
    return [name for name in names if not is_late(name)]


def rewritten(
    data: dict[str, Any], origin: Origin, change: Callable[[str, Keys], Any]
) -> dict[str, Any]:
    """A goal's data but for `params`, with `change` applied wherever parameters work."""

    def visit(value: Any, keys: Keys) -> Any:
        if isinstance(value, str):
            try:
                return change(value, keys)
            except ValueError as error:
                raise origin.error(keys, str(error)) from None
        if isinstance(value, list):
            items = (visit(item, (*keys, index)) for index, item in enumerate(value))
            return [item for item in items if item is not LEFT_OUT]
        if not isinstance(value, dict):
            return value
        parent = keys[-1] if keys else None
        has_own_keys = parent in ("files", "accepted_values", "ordered") or "schema" in keys
        keys_are_text = (has_own_keys and keys[0] != "mcp") or keys == ("tables",)
        mapping, seen = {}, set()
        for key, item in value.items():
            name = visit(key, (*keys, key, "[key]")) if keys_are_text else key
            same = posixpath.normpath(name) if parent == "files" else name
            if same in seen:
                raise origin.error((*keys, key), f'"{same}" is there twice. Keep one.')
            seen.add(same)
            if (changed := visit(item, (*keys, key))) is not LEFT_OUT:
                mapping[name] = changed
        return mapping

    return dict(visit({key: value for key, value in data.items() if key != "params"}, ()))


def fill(text: str, keys: Keys, values: Values) -> str:
    """The text with its parameters in, each in the form that its place calls for."""
    if _OPENING not in text:
        return text
    pieces, names = split(text)
    match keys:
        case ("mcp", _, key, *_):
            return _for_server(pieces, names, values, is_url=key == "url")
        case ("checks", _, "command"):
            return _for_shell(pieces, names, values)
        case ("checks", _, "matches") | ("checks", _, "schema", *_, "pattern"):
            return _join(pieces, names, values, re.escape)
        case ("checks", _, "schema", *_, "patternProperties", _, "[key]"):
            return _join(pieces, names, values, re.escape)
        case ("checks", _, "sql"):
            return _for_sql(pieces, names, values)
        case ("inputs" | "outputs" | "read_only", *_) | (
            "checks",
            _,
            "inputs" | "unchanged" | "absent" | "each" | "kept" | "changed",
            *_,
        ):
            return _for_path(pieces, names, values, glob.escape)
        case ("checks", _, "table") | ("checks", _, "rows" | "count", "same_as"):
            return _for_path(pieces, names, values, _without_wildcards)
        case (
            ("tool_files" | "recipe", *_)
            | ("checks", _, "file" | "python")
            | (*_, "files", _, "[key]")
        ):
            return _for_path(pieces, names, values, str)
    return _join(pieces, names, values, str)


def fill_late(text: str, values: Values) -> str:
    return _join(*split(text), values, str)


def _join(pieces: list[str], names: list[str], values: Values, form: Callable[[str], str]) -> str:
    filled = (form(values[name]) + piece for name, piece in zip(names, pieces[1:], strict=True))
    return pieces[0] + "".join(filled)


def _for_server(pieces: list[str], names: list[str], values: Values, *, is_url: bool) -> str:
    """Keeps the late names, and escapes all else, since this text is filled a second time."""
    done, text = "", pieces[0]
    for name, piece in zip(names, pieces[1:], strict=True):
        if is_late(name):
            done += literal(text) + placeholder(name)
            text = piece
        else:
            part_of_url = is_url and (done or text)
            safe = ":" if re.fullmatch(r"\w+://", done + text) else ""  # host:port
            text += (quote(values[name], safe) if part_of_url else values[name]) + piece
    return done + literal(text)


def _for_path(
    pieces: list[str], names: list[str], values: Values, form: Callable[[str], str]
) -> str:
    # The whole is judged, not each value: "." beside "." also makes "..".
    path = _join(pieces, names, values, form)
    written = _join(pieces, names, values, lambda _: "x")
    parts, written_parts = re.split(r"[/\\]", path), re.split(r"[/\\]", written)
    if (
        parts.count("..") > written_parts.count("..")
        or (is_absolute(path) and not is_absolute(written))
        or (parts[-1] in ("", ".") and not _join(pieces[-2:], names[-1:], values, str).strip("./"))
    ) and names:
        shown = ", ".join(f'{name}="{values[name]}"' for name in names)
        raise ValueError(
            f'{shown} would lead this path somewhere else. Give a name, with no ".." '
            "and no leading slash."
        )
    return path


def _without_wildcards(name: str) -> str:
    if re.search("[*?]", name):
        raise ValueError(f'"{name}" would match other tables. Give a name with no * or ?.')
    return name


def _for_sql(pieces: list[str], names: list[str], values: Values) -> str:
    """A value is part of a quoted name or text. Standing bare, it is one number or one text."""
    query = written = pieces[0]
    for name, piece in zip(names, pieces[1:], strict=True):
        value, opening = values[name], _open_in_sql(written)
        if opening in ("'", '"'):
            value = value.replace(opening, opening * 2)
        elif opening in ("--", "/*"):
            value = " "
        elif opening:
            raise ValueError(f'"{name}" cannot be quoted after {opening}. Use plain quotes.')
        elif _SQL_NUMBER.fullmatch(value):
            value = f" ({value}) " if value.startswith("-") else f" {value} "
        else:
            value = " '" + value.replace("'", "''") + "' "
        query += value + piece
        written += " " + piece
    return query


def _open_in_sql(query: str) -> str:
    """The mark of the quote or comment that is open at the end of a piece of SQL, if any."""
    at = 0
    while found := _SQL_OPENING.search(query, at):
        opening, at, depth = found[0], found.end(), 1
        # Text goes on in the next quotes if only a line break parts them.
        closing = {"--": r"[\r\n]", "/*": r"/\*|\*/", "e'": r"(?s)\\.|''|'\s*[\r\n]\s*'|'"}
        marks = re.compile(closing.get(opening.lower(), re.escape(opening)))
        while depth:
            if not (mark := marks.search(query, at)):
                return opening
            at = mark.end()
            if opening.lower() != "e'" or mark[0] == "'":
                depth += 1 if mark[0] == "/*" else -1
    return ""


def _for_shell(pieces: list[str], names: list[str], values: Values) -> str:
    """Values go in through variables, so the shell never parses one, wherever it stands."""
    assignments, command = "", pieces[0]
    for number, (name, piece) in enumerate(zip(names, pieces[1:], strict=True), 1):
        if _SHELL_WORD.fullmatch(values[name]):
            command += values[name] + piece
            continue
        if re.search(r"(?<!<)<<(?!<).*\n", command):
            raise ValueError(
                f'"{name}" cannot be quoted in a here-document. Put the text under "files".'
            )
        assignments += f"_{number}={shlex.quote(values[name])}; "
        forms = {"'": "'\"{}\"'", '"': "{}", "": '"{}"'}
        command += forms[_open_quote(command)].format(f"${{_{number}}}") + piece
    return assignments + command


def _open_quote(command: str) -> str:
    """The quote that is open at the end of a piece of shell, if any."""
    opened, at = [""], 0
    while at < len(command):
        character, inside = command[at], opened[-1]
        if inside == "'":
            if character == "'":
                opened.pop()
        elif character == "\\":
            at += 1
        elif character == {'"': '"', "`": "`", "(": ")"}.get(inside):
            opened.pop()
        elif command.startswith("$(", at):
            opened.append("(")
            at += 1
        elif character == "`" or (inside != '"' and character in "'\"("):
            opened.append(character)
        elif inside != '"' and character == "#" and not command[at - 1 : at].strip():
            at = (command + "\n").index("\n", at)
        at += 1
    return opened[-1] if opened[-1] in ("'", '"') else ""

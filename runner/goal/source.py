"""A goal as it was written: finding and reading its file, and filling in its parameters."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from runner.bundle import GOALS_DIR
from runner.errors import SetupError, did_you_mean
from runner.files.inputs import landing_name, neighbours
from runner.goal.check import CheckFunction, function_label
from runner.goal.diagnostics import Keys, Origin
from runner.goal.placeholders import fill, is_parameter, parameters_in, split
from runner.goal.yaml_reader import MAX_DEPTH, NULLS, TOO_DEEP, as_json, read_document

STDIN = "stdin.txt"
"""The starting file that holds what was piped to `runner do`."""
_PYTHON = Origin("Goal()")
_NOT_TEXT = ("limits", "sampling", "price", "sandbox", "protocol", "coaching", "cross_check")
# What stands in a check's numbers and switches while their parameters have no value.
_CHECK_STAND_INS = {
    **dict.fromkeys(("rows", "count", "min", "near", "within"), "1"),
    **dict.fromkeys(("exact", "ignore_case", "show_output"), "false"),
    "max": str(10**12),
}
_OUTSIDE_THE_WORKSPACE = ("inputs", "tool_files", "recipe", "mcp", "sandbox")
_MOST_FILLED = 16_000_000
_LEFT_OUT = object()

KEYS = ("ai_name", "ai_role", "ai_goals", "api_budget")


@dataclass(frozen=True)
class Draft:
    """A goal before its parameters are filled in and its keys are validated."""

    data: dict[str, Any]
    source: Path | None
    folder: Path
    origin: Origin
    notes: tuple[str, ...] = ()
    functions: Mapping[int, CheckFunction] = field(default_factory=dict)
    """The checks that were given as callables, by position. `data` has only their names."""

    @classmethod
    def from_keywords(cls, keys: Mapping[str, Any]) -> Self:
        data, functions = _tidy(_as_data(keys, 0)), {}
        checks = data.get("checks")
        for index, check in enumerate(checks if isinstance(checks, list) else ()):
            check = {"python": check} if callable(check) else check
            if isinstance(check, dict) and callable(function := check.get("python")):
                functions[index] = function
                data["checks"][index] = check | {"python": function_label(function)}
        return cls(data, None, Path.cwd(), _PYTHON, functions=functions)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], known_keys: Collection[str]) -> Self:
        file = find_goal(path)
        data, origin = read_document(file, str(file), reading)
        data, notes = _tidy(data), list[str]()
        if any(key in data for key in KEYS):
            data, origin, notes = translate(data, origin, known_keys)
        source = file.resolve()
        return cls(data, source, source.parent, origin, tuple(notes))

    @cached_property
    def parameters(self) -> dict[str, str | None]:
        """Each parameter that is declared or used, with its default if it has one."""
        declared = self.data.get("params", {})
        if not isinstance(declared, dict):
            raise self.origin.error(("params",), '"params" must be a mapping: {name: default}.')
        for name, default in declared.items():
            if not is_parameter(name):
                raise self.origin.error(
                    ("params", name), f'"{name}" cannot name a parameter. Choose a plain word.'
                )
            if isinstance(default, dict | list):
                raise self.origin.error(
                    ("params", name), f'the default of "{name}" must be text. Put it in quotes.'
                )
        defaults = {name: _as_text(value) for name, value in declared.items()}
        return defaults | {name: None for name in self._uses if name not in declared}

    @property
    def required(self) -> list[str]:
        return [name for name, default in self.parameters.items() if default is None]

    @cached_property
    def secret_parameters(self) -> set[str]:
        """Those that only ever land in a server's `env` or `headers`."""
        return {
            name
            for name, places in self._uses.items()
            if all(keys[0] == "mcp" and keys[2:3] in (("env",), ("headers",)) for keys in places)
        }

    @cached_property
    def input_parameters(self) -> dict[str, str]:
        """Those that give the whole name of an input, each with the folder written before it."""
        inputs, found = self.data.get("inputs"), {}
        for entry in inputs if isinstance(inputs, list) else [inputs]:
            pieces, names = split(entry) if isinstance(entry, str) else ([], [])
            if len(names) == 1 and pieces[0][-1:] in ("", "/") and pieces[1] in ("", "/"):
                found[names[0]] = pieces[0]
        return {name: folder for name, folder in found.items() if name in self.parameters}

    def values(self, params: Mapping[str, object]) -> dict[str, str]:
        """The given values over the defaults. A required parameter may still be without one."""
        for name in params:
            if name not in self.parameters:
                known = f" It has: {', '.join(self.parameters) or 'none'}."
                remedy = did_you_mean(name, self.parameters) or known
                raise SetupError(f'{self.origin.label}: unknown parameter "{name}".{remedy}')
        given = {name: _as_text(value) for name, value in params.items() if value is not None}
        return {name: text for name, text in (self.parameters | given).items() if text is not None}

    def complete_values(self, params: Mapping[str, object]) -> dict[str, str]:
        values = self.values(params)
        for name in self.required:
            if name not in values:
                declared = self.data.get("params", {})
                near = "" if name in declared else did_you_mean(name, declared)
                raise self.origin.error(
                    self._uses.get(name, [("params", name)])[0],
                    f'the parameter "{name}" has no value.{near} Pass --set {name}=VALUE, '
                    'or give it a default under "params".',
                )
        return values

    def filled(self, values: dict[str, str], unknown: Collection[str]) -> dict[str, Any]:
        """The data with its parameters in. The values of the `unknown` ones are mere stand-ins."""
        if sum(len(values[name]) * len(uses) for name, uses in self._uses.items()) > _MOST_FILLED:
            raise self.origin.error(
                ("params",), 'the parameters add over 16 MB of text. Pass files, under "inputs".'
            )

        # An input lands under its own name, so that is what the rest of the goal must call it.
        names = {name: landing_name(Path(values[name])) for name in self.input_parameters}
        landed = values | {name: own for name, own in names.items() if own}

        def change(text: str, keys: Keys) -> Any:
            if any(name in unknown for name in parameters_in(text, keys)):
                if keys[0] in _NOT_TEXT:
                    return "0" if keys[0] == "price" else _LEFT_OUT
                is_setting = len(keys) == 3 or keys[2:3] in (("rows",), ("count",))
                if keys[0] == "checks" and is_setting and keys[-1] in _CHECK_STAND_INS:
                    return _CHECK_STAND_INS[str(keys[-1])]
            is_outside = keys[0] in _OUTSIDE_THE_WORKSPACE or keys[2:3] in (
                ("inputs",),
                ("python",),
            )
            return fill(text, keys, values if is_outside else landed)

        data = self._rewritten(change) | {"params": values}
        if self.source:
            data.setdefault("name", self.source.stem)
        return data

    @cached_property
    def _uses(self) -> dict[str, list[Keys]]:
        uses: dict[str, list[Keys]] = {}

        def note(text: str, keys: Keys) -> str:
            for name in parameters_in(text, keys):
                uses.setdefault(name, []).append(keys)
            return text

        self._rewritten(note)
        return uses

    def _rewritten(self, change: Callable[[str, Keys], Any]) -> dict[str, Any]:
        """A copy of the data but for `params`, with `change` applied wherever parameters work."""

        def visit(value: Any, keys: Keys) -> Any:
            if isinstance(value, str):
                try:
                    return change(value, keys)
                except ValueError as error:
                    raise self.origin.error(keys, str(error)) from None
            if isinstance(value, list):
                items = (visit(item, (*keys, index)) for index, item in enumerate(value))
                return [item for item in items if item is not _LEFT_OUT]
            if not isinstance(value, dict):
                return value
            has_own_keys = keys[-1] in ("files", "accepted_values") or "schema" in keys
            has_own_keys |= keys == ("tables",)
            keys_are_text = has_own_keys and keys[0] != "mcp"
            mapping, seen = {}, set()
            for key, item in value.items():
                name = visit(key, (*keys, key, "[key]")) if keys_are_text else key
                same = posixpath.normpath(name) if keys[-1] == "files" else name
                if same in seen:
                    raise self.origin.error((*keys, key), f'"{same}" is there twice. Keep one.')
                seen.add(same)
                if (changed := visit(item, (*keys, key))) is not _LEFT_OUT:
                    mapping[name] = changed
            return mapping

        top = {key: visit(value, (key,)) for key, value in self.data.items() if key != "params"}
        return {key: value for key, value in top.items() if value is not _LEFT_OUT}


def bundled_goals() -> dict[str, Path]:
    """The example goals, then the suite's, by name."""
    files = [*sorted(GOALS_DIR.glob("*.yaml")), *sorted(GOALS_DIR.glob("suite/*.yaml"))]
    return {file.stem: file for file in files}


def find_goal(path: str | os.PathLike[str]) -> Path:
    """The file at this path, or else the bundled goal of this name."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)
    is_folder = os.path.isdir(file)  # noqa: PTH112 (pathlib's raises for a name that is too long)
    if os.path.lexists(file) and not is_folder:
        return file
    bundled = bundled_goals()
    name = file.as_posix().removeprefix("goals/").removeprefix("suite/").removesuffix(".yaml")
    if name in bundled:
        return bundled[name]
    if is_folder:
        raise SetupError(f"{file}: this is a folder. Name a goal file in it.")
    text = os.fspath(path)
    # Chinese and Japanese are written without spaces.
    is_sentence = re.search(r"\w\W*\s+\S|[\u3040-\u9fff]{4}", text)
    if is_sentence and not re.search(r"(?i)^(\S*[/\\].*|(\S+\s+){0,3}\S+)\.ya?ml$", text):
        quoted = shlex.quote(text) if re.search(r'["$`\\!]', text) else f'"{text}"'
        raise SetupError(
            "There is no such goal file. To give the goal as a sentence, with the files that it "
            f"needs, use: runner do {quoted} FILE..."
        )
    examples = ", ".join(name for name, found in bundled.items() if found.parent == GOALS_DIR)
    nearby = [near for near in neighbours(Path(), str(file)) if near.endswith((".yaml", ".yml"))]
    remedy = did_you_mean(str(file), [*nearby, *bundled]) or (
        f' Start one with "runner init", or name an example: {examples}.'
    )
    raise SetupError(f"{file}: no such goal file.{remedy}")


def reading(keys: Keys, text: str) -> Any:
    """Unquoted text stays as typed, but for a schema's values and a null that means "not set"."""
    if keys[0] == "checks" and "schema" in keys[1:-1][:2]:
        return as_json(text)
    of_server = keys[0] == "mcp" and len(keys) == 3
    unset = len(keys) == 1 or of_server or keys[0] in ("params", *_NOT_TEXT)
    return None if unset and text in NULLS else text


def _tidy(written: dict[str, Any]) -> dict[str, Any]:
    """Drops keys that were left blank, and puts a lone check in a list."""
    data: dict[str, Any] = _without_blanks(written)
    if isinstance(data.get("mcp"), dict):
        data["mcp"] = {name: _without_blanks(server) for name, server in data["mcp"].items()}
    if isinstance(data.get("checks"), dict) or callable(data.get("checks")):
        data["checks"] = [data["checks"]]
    return data


def _without_blanks(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if item is not None}


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _as_data(value: Any, depth: int) -> Any:
    """Python keywords in the form that a file would give."""
    if depth > MAX_DEPTH:
        raise _PYTHON.error((), TOO_DEEP)
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return {str(key): _as_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_data(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def translate(
    data: dict[str, Any], origin: Origin, known_keys: Collection[str]
) -> tuple[dict[str, Any], Origin, list[str]]:
    """AutoGPT's keys become ours, and our own stay. Each of the rest gets a note."""
    ours, notes = {}, []
    for key, value in data.items():
        if key in KEYS:
            continue
        # A misspelt "checks" or "api_budget" stays, to be refused: it must not vanish.
        if get_close_matches(key.lower(), [*known_keys, *KEYS], n=1, cutoff=0.8):
            ours[key] = value
        else:
            notes.append(f'{origin.where((key,))}: "{key}" means nothing here, and is ignored.')
    if "goal" in ours:
        raise origin.error(("goal",), '"goal" does not mix with AutoGPT\'s keys. Use "ai_goals".')
    goals = data.get("ai_goals") or []
    aims = [aim for aim in map(_sentence, goals if isinstance(goals, list) else [goals]) if aim]
    if not aims:
        raise origin.error(("ai_goals",), '"ai_goals" is missing or empty. List at least one.')
    numbered = (f"{number}. {aim}" for number, aim in enumerate(aims, 1))
    ours["goal"] = aims[0] if len(aims) == 1 else "\n".join(numbered)
    name, role = _sentence(data.get("ai_name")), _sentence(data.get("ai_role"))
    if name:
        ours.setdefault("name", name)
    if name or role:
        ours.setdefault("persona", "You are " + ", ".join(filter(None, (name, role))))
    try:
        budget = float(data.get("api_budget") or 0)
    except (TypeError, ValueError):
        budget = -1
    if not 0 <= budget < float("inf"):
        raise origin.error(("api_budget",), '"api_budget" must be dollars, or 0 for no cap.')
    if budget and isinstance(limits := ours.get("limits", {}), dict):
        ours["limits"] = {"cost": budget, **limits}
    return ours, Origin(origin.label, {**origin.lines, "goal": origin.line(("ai_goals",))}), notes


def _sentence(value: Any) -> str:
    """AutoGPT accepts a goal that has a colon in it, which YAML reads as a mapping."""
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_sentence(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_sentence, value))
    return (value or "").strip()

"""A goal as it was written, in a file or as keywords, brought to one form of plain data."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from runner.bundle import GOALS_DIR, bundled_goals
from runner.errors import SetupError, did_you_mean
from runner.files.globs import user_path
from runner.files.inputs import neighbours
from runner.goal.check import CheckFunction, function_label
from runner.goal.diagnostics import Keys, Origin
from runner.goal.yaml_files import MAX_DEPTH, NULLS, TOO_DEEP, as_json, read_document

IN_PYTHON = Origin("Goal()")
NOT_TEXT = ("limits", "sampling", "price", "sandbox", "protocol", "coaching", "cross_check")
AUTOGPT_KEYS = ("ai_name", "ai_role", "ai_goals", "api_budget")


def find_goal(path: str | os.PathLike[str]) -> Path:
    """The file at this path, or else the bundled goal of this name."""
    file = user_path(path)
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


def goal_files_in(folder: Path) -> list[Path]:
    """Without hidden files, recipes and subfolders."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml"))
    return sorted(file for file in files if not (file.match(".*") or file.match("*.recipe.*")))


def file_data(file: Path, known_keys: Collection[str]) -> tuple[dict[str, Any], Origin, list[str]]:
    """The data, the line of each value, and what the user should be told of how it was read."""
    data, origin = read_document(file, str(file), reading)
    data = _tidy(data)
    if any(key in data for key in AUTOGPT_KEYS):
        return _from_autogpt(data, origin, known_keys)
    return data, origin, []


def keyword_data(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[int, CheckFunction]]:
    """The data, in which a callable check has only its name, and those callables by position."""
    data, functions = _tidy(_as_data(keys, 0)), {}
    checks = data.get("checks")
    for index, check in enumerate(checks if isinstance(checks, list) else ()):
        check = {"python": check} if callable(check) else check
        if isinstance(check, dict) and callable(function := check.get("python")):
            functions[index] = function
            data["checks"][index] = check | {"python": function_label(function)}
    return data, functions


def reading(keys: Keys, text: str) -> Any:
    """Unquoted text stays as typed, but for a schema's values and a null that means "not set"."""
    if keys[0] == "checks" and "schema" in keys[1:-1][:2]:
        return as_json(text)
    of_server = keys[0] == "mcp" and len(keys) == 3
    unset = len(keys) == 1 or of_server or keys[0] in ("params", *NOT_TEXT)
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


def _as_data(value: Any, depth: int) -> Any:
    """Python keywords in the form that a file would give."""
    if depth > MAX_DEPTH:
        raise IN_PYTHON.error((), TOO_DEEP)
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return {str(key): _as_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_data(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _from_autogpt(
    data: dict[str, Any], origin: Origin, known_keys: Collection[str]
) -> tuple[dict[str, Any], Origin, list[str]]:
    """AutoGPT's keys become ours, and our own stay. Each of the rest gets a note."""
    ours, notes = {}, []
    for key, value in data.items():
        if key in AUTOGPT_KEYS:
            continue
        # A misspelt "checks" or "api_budget" stays, to be refused: it must not vanish.
        if get_close_matches(key.lower(), [*known_keys, *AUTOGPT_KEYS], n=1, cutoff=0.8):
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

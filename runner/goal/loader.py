"""Loads a goal file once, to make goals from it with one set of parameters after another."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import SetupError
from runner.goal.diagnostics import Origin
from runner.goal.model import Goal, McpServer, build
from runner.goal.placeholders import split
from runner.goal.source import Draft, bundled_goals, find_goal, reading
from runner.goal.writing import literal
from runner.goal.yaml_reader import parse_document

__all__ = [
    "Template",
    "bundled_goals",
    "find_goal",
    "load_as_typed",
    "load_template",
    "parse_check",
    "read_template",
]


class Template(Draft):
    """A draft that goals can be made from."""

    def resolve(self, params: Mapping[str, object] | None = None) -> Goal:
        return build(self, self.complete_values(params or {}))

    def preview(self, params: Mapping[str, object] | None = None) -> Goal:
        """A goal to show but not to run: `<name>` stands for each parameter that has no value."""
        values = self.values(params or {})
        return build(self, values, unknown=[name for name in self.required if name not in values])

    def servers(self, params: Mapping[str, object]) -> dict[str, McpServer]:
        """The MCP servers alone, for a run whose inputs may be long gone."""
        data = {"goal": "servers", "mcp": self.data.get("mcp", {})}
        part = replace(self, data=data)
        values = self.parameters | dict(params)
        return part.resolve({name: values.get(name) for name in part.parameters}).mcp


def load_template(path: str | os.PathLike[str]) -> Template:
    """Reads a goal file, and validates all of it that does not depend on a parameter."""
    template = read_template(path)
    build(template, {}, unknown=template.parameters)
    return template


def read_template(path: str | os.PathLike[str]) -> Template:
    return Template.from_file(path, Goal.model_fields)


def goal_files_in(folder: Path) -> list[Path]:
    """Without hidden files, recipes and subfolders."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml"))
    return sorted(file for file in files if not (file.match(".*") or file.match("*.recipe.*")))


def load_as_typed(path: str | os.PathLike[str], params: Mapping[str, str]) -> Goal:
    """For parameters that the user typed. A recipe's input may then be any path of theirs.

    Elsewhere a value may come from a stranger, and so cannot lead out of the goal's folder.
    """
    template, values = read_template(path), dict(params)
    inputs = template.data.get("inputs")
    inputs = inputs if isinstance(inputs, list) else [inputs]
    for name, folder in template.input_parameters.items() if "recipe" in template.data else ():
        if not values.get(name):
            continue
        typed = os.path.expanduser(values[name])  # noqa: PTH111 (pathlib's raises for an unknown user)
        places = [Path.cwd() / typed, template.folder / folder / typed, template.folder / typed]
        if found := next(filter(os.path.exists, places), None):
            full = Path(os.path.abspath(found))  # noqa: PTH100 (a link keeps its name)
            values[name] = full.name
            inputs = [
                literal(str(full)) if isinstance(e, str) and split(e)[1] == [name] else e
                for e in inputs
            ]
            declared = {name: None, **template.data.get("params", {})}
            template = replace(
                template, data=template.data | {"inputs": inputs, "params": declared}
            )
    return template.resolve(values)


def parse_check(text: str) -> dict[str, Any]:
    """One check, as the flag `--check` gives it: in YAML, with or without its braces."""
    written = text.strip().removeprefix("- ")
    try:
        check = _read_check(written)
    except SetupError:
        if written.startswith("{") or not re.match(r"\w+: .*, \w+: ", written):
            raise
        check = _read_check(f"{{{written}}}")  # as in `file: a.txt, contains: b`
    draft = Draft({"goal": "check", "checks": [check]}, None, Path.cwd(), Origin("--check"))
    try:
        build(draft, {}, unknown=draft.parameters)
    except SetupError as error:
        raise SetupError(str(error).replace(": check 1 ", ": the check ")) from None
    return check


def _read_check(text: str) -> dict[str, Any]:
    try:
        return parse_document(text, "--check", lambda at, it: reading(("checks", 0, *at), it))[0]
    except SetupError as error:
        example = "--check '{file: total.txt, contains: Total}'"
        raise SetupError(f"--check:{str(error).split(':', 2)[2]} For example: {example}") from None

"""Loads goals from a file, from flags, and from the record that a step log keeps of one."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import SetupError
from runner.files.globs import user_path
from runner.goal.diagnostics import Origin
from runner.goal.model import Goal, GoalTemplate, read_template, template_of
from runner.goal.placeholders import literal, placeholder, split
from runner.goal.sections import McpServer
from runner.goal.written import reading
from runner.goal.yaml_files import BadYaml, parse_mapping
from runner.steplog.codec import HIDDEN

MASK = "[masked]"
_URL_SECRET = re.compile(r"(?<=://)[^/@?#]+(?=@)|(?<=[?&])([^=&#]+=)([^&#]+)")
_HARMLESS = re.compile(r"(?i)(bearer|basic|token)?[\s:/]*")


def load_template(path: str | os.PathLike[str]) -> GoalTemplate:
    """Reads a goal file, and validates all of it that does not depend on a parameter."""
    template = read_template(path)
    template.validate()
    return template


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
        places = (Path.cwd(), template.folder / folder, template.folder)
        paths = (user_path(values[name], place) for place in places)
        if found := next(filter(os.path.exists, paths), None):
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
    origin = Origin("--check", names={("checks", 0): "the check"})
    GoalTemplate({"goal": "check", "checks": [check]}, None, Path.cwd(), origin).validate()
    return check


def _read_check(text: str) -> dict[str, Any]:
    try:
        return parse_mapping(text, lambda keys, value: reading(("checks", 0, *keys), value))[0]
    except BadYaml as error:
        example = "--check '{file: total.txt, contains: Total}'"
        raise SetupError(f"--check: {error.problem} For example: {example}") from None


def to_record(goal: Goal) -> dict[str, Any]:
    """JSON data. What may be a secret under `mcp` is masked; `${{ env.NAME }}` stays."""
    data = goal.model_dump(mode="json", exclude_unset=True)
    data["name"] = goal.name
    for server in data.get("mcp", {}).values():
        for key in server.keys() & {"env", "headers"}:
            server[key] = {name: _masked(value) for name, value in server[key].items()}
        if server.get("url"):
            server["url"] = mask_url(server["url"])
    template = template_of(goal)
    for name in template.secret_parameters:
        # A default can be read from the file again; any other value must be given again.
        if data["params"].pop(name) != template.parameters[name]:
            data["params"][name] = MASK
    return data | {"source": goal.source and str(goal.source), "folder": str(goal.folder)}


def from_record(record: Mapping[str, Any]) -> Goal:
    """Reads no file and fills no parameter. Before starting its servers, call `unmasked`."""
    data = dict(record)
    source, folder = data.pop("source"), Path(data.pop("folder"))
    origin = Origin(source or "the recorded goal")
    return GoalTemplate({}, Path(source) if source else None, folder, origin).assemble(data)


def is_masked(goal: Goal) -> bool:
    return any(map(_masked_keys, goal.mcp.values()))


def unmasked(goal: Goal, params: Mapping[str, str] | None = None) -> Goal:
    """The goal with its masked values read again from its file. `params` gives masked ones."""
    if not is_masked(goal):
        return goal
    if goal.source is None:
        raise SetupError(
            "The log does not keep the env and header values of this goal's MCP servers. "
            "Write them as ${{ env.NAME }}, and start a new run."
        )

    values = {**goal.params, **(params or {})}
    for name, value in values.items():
        if value == MASK:
            raise SetupError(f'The log does not keep "{name}". Pass --set {name}=VALUE again.')
    servers = _servers_in(read_template(goal.source), values)
    masked = [name for name, server in goal.mcp.items() if _masked_keys(server)]
    if missing := [name for name in masked if name not in servers]:
        raise SetupError(f'{goal.source}: the server "{missing[0]}" is gone. Put it back.')
    restored = {
        name: goal.mcp[name].model_copy(
            update=servers[name].model_dump(include=_masked_keys(goal.mcp[name]))
        )
        for name in masked
    }
    return goal.model_copy(update={"mcp": goal.mcp | restored})


def _servers_in(template: GoalTemplate, params: Mapping[str, str]) -> dict[str, McpServer]:
    """The MCP servers alone, since the inputs may be long gone."""
    part = replace(template, data={"goal": "servers", "mcp": template.data.get("mcp", {})})
    values = template.parameters | dict(params)
    return part.resolve({name: values.get(name) for name in part.parameters}).mcp


def mask_url(url: str) -> str:
    """The address without its password or the values of its query."""
    return _URL_SECRET.sub(lambda part: (part[1] or "") + _masked(part[2] or part[0]), url)


def _masked(value: str) -> str:
    pieces, names = split(value)
    if not value or (names and all(map(_HARMLESS.fullmatch, pieces))):
        return value
    return " ".join([MASK, *map(placeholder, names)])


def _masked_keys(server: McpServer) -> set[str]:
    """Any key may be one: the log also hides a password that happens to occur in a command."""
    texts = {key: str(value) for key, value in server.model_dump().items()}
    return {key for key, text in texts.items() if MASK in text or HIDDEN in text}

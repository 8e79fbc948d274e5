"""A resolved goal as the step log keeps it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.errors import SetupError
from runner.goal.diagnostics import Origin
from runner.goal.loader import read_template
from runner.goal.model import Goal, McpServer, Provenance, assemble, provenance_of
from runner.goal.placeholders import split
from runner.steplog.codec import HIDDEN

MASK = "[masked]"
_URL_SECRET = re.compile(r"(?<=://)[^/@?#]+(?=@)|(?<=[?&])([^=&#]+=)([^&#]+)")
_HARMLESS = re.compile(r"(?i)(bearer|basic|token)?[\s:/]*")


def to_record(goal: Goal) -> dict[str, Any]:
    """JSON data. What may be a secret under `mcp` is masked; `${{ env.NAME }}` stays."""
    data = goal.model_dump(mode="json", exclude_unset=True)
    data["name"] = goal.name
    for server in data.get("mcp", {}).values():
        for key in server.keys() & {"env", "headers"}:
            server[key] = {name: _masked(value) for name, value in server[key].items()}
        if server.get("url"):
            server["url"] = mask_url(server["url"])
    if draft := provenance_of(goal).draft:
        for name in draft.secret_parameters:
            # A default can be read from the file again; any other value must be given again.
            if data["params"].pop(name) != draft.parameters[name]:
                data["params"][name] = MASK
    return data | {"source": goal.source and str(goal.source), "folder": str(goal.folder)}


def from_record(record: Mapping[str, Any]) -> Goal:
    """Reads no file and fills no parameter. Before starting its servers, call `unmasked`."""
    data = dict(record)
    source, folder = data.pop("source"), Path(data.pop("folder"))
    origin = Origin(source or "the recorded goal")
    return assemble(data, Provenance(Path(source) if source else None, folder, origin))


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
    servers = read_template(goal.source).servers(values)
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


def mask_url(url: str) -> str:
    """The address without its password or the values of its query."""
    return _URL_SECRET.sub(lambda part: (part[1] or "") + _masked(part[2] or part[0]), url)


def _masked(value: str) -> str:
    pieces, names = split(value)
    if not value or (names and all(map(_HARMLESS.fullmatch, pieces))):
        return value
    return MASK + "".join(f" ${{{{ {name} }}}}" for name in names)


def _masked_keys(server: McpServer) -> set[str]:
    """Any key may be one: the log also hides a password that happens to occur in a command."""
    texts = {key: str(value) for key, value in server.model_dump().items()}
    return {key for key, text in texts.items() if MASK in text or HIDDEN in text}

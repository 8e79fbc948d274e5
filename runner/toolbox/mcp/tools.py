"""Servers' tools behind the same interface as our own."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from mcp import types

from runner.errors import did_you_mean
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec
from runner.toolbox.context import Context
from runner.toolbox.mcp.connection import Connection, Unanswered
from runner.toolbox.mcp.content import output_of
from runner.toolbox.mcp.resources import RESOURCE_TOOLS
from runner.toolbox.mcp.schemas import as_parameters, free_name, portable, tidy, validator_for
from runner.toolbox.tool import Output, Tool
from runner.wording import one_line

_LONGEST_DESCRIPTION = 1024  # Azure and others refuse more.


def server_tools(connections: Sequence[Connection], taken: Collection[str]) -> list[Tool]:
    """A name that clashes gets its server's in front, on every server that has it."""
    chosen = [(connection, tool) for connection in connections for tool in _chosen(connection)]
    uses = Counter([*taken, *(tool.name for _, tool in chosen)])
    kept = {t.name for _, t in chosen if uses[t.name] == 1 and portable(t.name) == t.name}
    used, tools = {*taken, *kept}, []
    for connection, tool in chosen:
        name = tool.name
        if name not in kept:
            clashes = uses[name] > 1 or portable(name) in used
            name = free_name(f"{connection.name}_{name}" if clashes else name, used)
            used.add(name)
        tools.append(_tool(connection, tool, name))
    return tools


def _chosen(connection: Connection) -> list[types.Tool]:
    entry = connection.entry
    offered = {tool.name: tool for tool in connection.catalogue.tools}
    wanted = entry.server.tools
    for name in wanted or ():
        if why := connection.mender.left_out.get(name):
            raise entry.error(f'cannot offer "{name}": {why}. Take it out of "tools".')
        if name not in offered and name not in RESOURCE_TOOLS:
            known = f" It has: {one_line(', '.join(offered), 1000) or 'none'}."
            raise entry.error(f'has no tool "{name}".{did_you_mean(name, offered) or known}')
    return [
        tool
        for name, tool in offered.items()
        if (wanted is None or name in wanted) and name not in entry.disabled_tools
    ]


def _tool(connection: Connection, remote: types.Tool, name: str) -> Tool:
    entry = connection.entry
    schema = tidy(remote.input_schema, remote.input_schema)
    validate = validator_for(name, schema)

    async def invoke(args: dict[str, Any], workspace: Workspace, context: Context) -> Output:
        validate(args)
        try:
            result = await connection.request(lambda client: client.call_tool(remote.name, args))
        except Unanswered as error:
            return Output(str(error), ok=False, unknown=True)
        return output_of(result, name, entry, workspace)

    description = entry.public(remote.description or remote.title or "")
    # Never read-only, whatever the server hints: such a call would be repeated after a crash.
    spec = ToolSpec(
        name=name,
        description=one_line(description, _LONGEST_DESCRIPTION),
        parameters=entry.public(as_parameters(schema)),
        origin=f"mcp:{entry.name}",
    )
    aliases = (remote.name, portable(remote.name), portable(f"{entry.name}_{remote.name}"))
    return Tool(spec, validate, invoke, timeout=None, aliases=aliases)

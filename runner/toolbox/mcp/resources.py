"""The two tools through which the model lists and reads servers' resources."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated

from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.toolbox.context import Context
from runner.toolbox.functions import from_function
from runner.toolbox.mcp.catalogue import address, resource_line, resources_of
from runner.toolbox.mcp.connection import Connection
from runner.toolbox.mcp.content import text_of
from runner.toolbox.mcp.schemas import free_name
from runner.toolbox.tool import Tool, tool

RESOURCE_TOOLS = ("list_resources", "read_resource")


def resource_tools(connections: Sequence[Connection], taken: Collection[str]) -> list[Tool]:
    listed, readable = ([c for c in connections if _offers(c, name)] for name in RESOURCE_TOOLS)

    @tool(read_only=True, timeout=None)
    async def list_resources(context: Context, offset: Annotated[int, "advanced"] = 0) -> str:
        """List the URIs that can be read."""
        lines = [line for c in listed for line in await _lines(c, named=len(listed) > 1)]
        return _page("\n".join(lines) or "There are no resources.", offset, context.page_chars)

    @tool(read_only=True, timeout=None)
    async def read_resource(
        uri: str,
        workspace: Workspace,
        context: Context,
        server: Annotated[str | None, "advanced"] = None,
        offset: Annotated[int, "advanced"] = 0,
    ) -> str:
        """Read a resource by its URI. Fill in a template's {parts} first."""
        text = await read(_owner(readable, uri, server), uri, workspace)
        return _page(text or "(empty)", offset, context.page_chars)

    offered = [from_function(list_resources, "mcp")] if listed else []
    offered += [from_function(read_resource, "mcp")] if readable else []
    return [_renamed(one, taken) for one in offered]


async def read(connection: Connection, uri: str, workspace: Workspace) -> str:
    result = await connection.request(lambda client: client.read_resource(uri))
    return connection.entry.public(text_of(result.contents, uri, workspace))


def _offers(connection: Connection, name: str) -> bool:
    catalogue, entry = connection.catalogue, connection.entry
    if name in entry.disabled_tools or any(own.name == name for own in catalogue.tools):
        return False
    return bool(catalogue.resources) if entry.server.tools is None else name in entry.server.tools


def _renamed(one: Tool, taken: Collection[str]) -> Tool:
    name = one.spec.name
    if name not in taken:
        return one
    spec = replace(one.spec, name=free_name(f"mcp_{name}", taken))
    return replace(one, spec=spec, aliases=(name,))


async def _lines(connection: Connection, *, named: bool) -> list[str]:
    try:
        found = await connection.request(resources_of)
    except ToolError as error:
        if not named:
            raise
        return [str(error)]  # The other servers' resources are still of use.
    connection.catalogue.resources = found
    heading = [f'On the server "{connection.name}":'] if named and found else []
    return heading + connection.entry.public([resource_line(resource) for resource in found])


def _owner(connections: Sequence[Connection], uri: str, server: str | None) -> Connection:
    candidates = [c for c in connections if server in (None, "", c.name)]
    closest = max((_closeness(c, uri) for c in candidates), default=0)
    owners = [c for c in candidates if _closeness(c, uri) == closest]
    if len(owners) == 1:
        return owners[0]
    names = " or ".join(f'"{c.name}"' for c in owners or connections)
    raise ToolError(f'Say which server has {uri}: add the argument "server", set to {names}.')


def _closeness(connection: Connection, uri: str) -> int:
    """3 if the server lists the URI, 2 if a template begins like it, 1 if it uses that scheme."""
    known = [address(resource) for resource in connection.catalogue.resources]
    if uri in known:
        return 3
    if any("{" in one and uri.startswith(one.partition("{")[0]) for one in known):
        return 2
    return any(one.partition(":")[0] == uri.partition(":")[0] for one in known)


def _page(text: str, offset: int, size: int) -> str:
    if not 0 <= offset < len(text):
        raise ToolError(f"The offset must be from 0 to {len(text) - 1}.")
    end = offset + size
    if end >= len(text):
        return text[offset:]
    end = text.rfind("\n", offset + size // 2, end) + 1 or end
    footer = f'[{len(text) - end:,} more characters. For them, call again with "offset": {end}.]'
    return f"{text[offset:end]}\n{footer}"

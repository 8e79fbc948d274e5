"""A run's servers, started side by side and stopped together."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from runner.steplog.events import FINISH, ServerConnected
from runner.toolbox.mcp.catalogue import prompt_line, resource_line
from runner.toolbox.mcp.connection import Connection
from runner.toolbox.mcp.entry import Entry
from runner.toolbox.mcp.resources import resource_tools
from runner.toolbox.mcp.tools import server_tools
from runner.toolbox.tool import Tool


@asynccontextmanager
async def connected(entries: Sequence[Entry], root: Path) -> AsyncIterator[list[Connection]]:
    connections = [Connection(entry, root) for entry in entries]
    starts = [asyncio.create_task(connection.start()) for connection in connections]
    try:
        await asyncio.gather(*starts)
        yield connections
    finally:
        for start in starts:
            start.cancel()
        closes = (connection.close() for connection in connections)
        await asyncio.gather(*starts, *closes, return_exceptions=True)


def tools_of(connections: Sequence[Connection], taken: Collection[str]) -> list[Tool]:
    tools = server_tools(connections, {*taken, FINISH})
    return tools + resource_tools(connections, {*taken, *(tool.spec.name for tool in tools)})


def event_for(connection: Connection, tools: Sequence[Tool]) -> ServerConnected:
    entry, catalogue = connection.entry, connection.catalogue
    return ServerConnected(
        server=entry.name,
        transport=entry.transport,
        tools=[tool.spec.name for tool in tools if tool.spec.origin == f"mcp:{entry.name}"],
        resources=entry.public([resource_line(resource) for resource in catalogue.resources]),
        prompts=entry.public([prompt_line(prompt) for prompt in catalogue.prompts]),
    )

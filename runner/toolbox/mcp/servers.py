"""A run's servers, started side by side and stopped together."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import SetupError
from runner.goal.model import Goal
from runner.sandbox.workspace import Workspace
from runner.steplog.events import FINISH, ServerConnected
from runner.toolbox.mcp import opening
from runner.toolbox.mcp.catalogue import prompt_line, resource_line
from runner.toolbox.mcp.config_file import announcement, config_entries
from runner.toolbox.mcp.connection import Connection
from runner.toolbox.mcp.entry import Entry, goal_entries
from runner.toolbox.mcp.resources import resource_tools
from runner.toolbox.mcp.tools import server_tools
from runner.toolbox.tool import Tool
from runner.wording import one_line

_NAMED_ENTRIES = 10


@dataclass
class Served:
    """What the servers bring to a run."""

    tools: list[Tool]
    events: list[ServerConnected]
    secrets: list[str]
    missing: list[str]
    """The optional servers that did not start."""
    attachments: list[str] = field(default_factory=list)
    task: str | None = None
    """The text of the goal's `prompt`."""


@asynccontextmanager
async def open_servers(
    goal: Goal,
    workspace: Workspace,
    *,
    taken: Collection[str],
    mcp_config: Path | None,
    allow_env: Collection[str],
    notice: Callable[[str], None],
    resuming: bool,
) -> AsyncIterator[Served]:
    """When `resuming`, the log has the first message, so no server is asked for its parts."""
    entries = goal_entries(goal, workspace.root, allow_env)
    if mcp_config:
        for entry in config_entries(mcp_config, workspace.root, allow_env, goal.mcp):
            notice(announcement(entry))
            entries.append(entry)
    async with _connected(entries, workspace.root, notice) as live:
        by_name, tools = {one.name: one for one in live}, _tools_of(live, taken)
        served = Served(
            tools,
            [_event_for(connection, tools) for connection in live],
            [secret for entry in entries for secret in entry.secrets],
            [entry.name for entry in entries if entry.name not in by_name],
        )
        if not resuming:
            served.attachments = await opening.attachments(live, workspace) + [
                f'The MCP server "{name}" is not available, so its tools are missing.'
                for name in served.missing
            ]
            if goal.prompt:
                source = by_name[goal.prompt.server]
                served.task = await opening.prompt_text(source, goal.prompt, workspace)
        yield served


@asynccontextmanager
async def _connected(
    entries: Sequence[Entry], root: Path, notice: Callable[[str], None]
) -> AsyncIterator[list[Connection]]:
    """The servers that have started. Only an optional one may fail to."""
    connections = [Connection(entry, root) for entry in entries]
    starts = [asyncio.create_task(_start(connection, notice)) for connection in connections]
    try:
        yield [connection for connection in await asyncio.gather(*starts) if connection]
    finally:
        for start in starts:
            start.cancel()
        closes = (connection.close() for connection in connections)
        await asyncio.gather(*starts, *closes, return_exceptions=True)


async def _start(connection: Connection, notice: Callable[[str], None]) -> Connection | None:
    entry = connection.entry
    try:
        await connection.start()
    except SetupError as error:
        if not entry.server.optional:
            raise
        notice(f"Going on without an optional server. {error}")
        return None
    if entry.server.tools is None:
        for name, why in list(connection.mender.left_out.items())[:_NAMED_ENTRIES]:
            shown = one_line(entry.public(name), 80)
            notice(f'Left out "{shown}" of the MCP server "{entry.name}": {entry.public(why)}.')
    return connection


def _tools_of(connections: Sequence[Connection], taken: Collection[str]) -> list[Tool]:
    tools = server_tools(connections, {*taken, FINISH})
    return tools + resource_tools(connections, {*taken, *(tool.spec.name for tool in tools)})


def _event_for(connection: Connection, tools: Sequence[Tool]) -> ServerConnected:
    entry, catalogue = connection.entry, connection.catalogue
    return ServerConnected(
        server=entry.name,
        transport=entry.transport,
        tools=[tool.spec.name for tool in tools if tool.spec.origin == f"mcp:{entry.name}"],
        resources=entry.public([resource_line(resource) for resource in catalogue.resources]),
        prompts=entry.public([prompt_line(prompt) for prompt in catalogue.prompts]),
    )

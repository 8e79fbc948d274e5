"""What a server offers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp import Client, ConnectionClosedError, MCPError, types

from runner.wording import one_line

MOST_LISTED = 2000

Resource = types.Resource | types.ResourceTemplate


@dataclass
class Catalogue:
    tools: list[types.Tool]
    resources: list[Resource]
    prompts: list[types.Prompt]


async def discover(client: Client) -> Catalogue:
    offers = client.server_capabilities
    has_tools = offers.tools is not None or (offers.resources, offers.prompts) == (None, None)
    return Catalogue(
        await _pages(client.list_tools, "tools", optional=False) if has_tools else [],
        await resources_of(client) if offers.resources is not None else [],
        await _pages(client.list_prompts, "prompts") if offers.prompts is not None else [],
    )


async def resources_of(client: Client) -> list[Resource]:
    templates = await _pages(client.list_resource_templates, "resource_templates")
    return templates + await _pages(client.list_resources, "resources")


async def _pages(
    fetch: Callable[..., Awaitable[Any]], key: str, *, optional: bool = True
) -> list[Any]:
    items: list[Any] = []
    cursor, seen = None, {None, ""}
    while len(items) < MOST_LISTED:
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            # Many servers declare a capability and then serve only a part of it.
            is_absent = optional or error.code == types.METHOD_NOT_FOUND
            if isinstance(error, ConnectionClosedError) or not is_absent:
                raise
            break
        items += getattr(page, key)
        if (cursor := page.next_cursor) in seen:
            break
        seen.add(cursor)
    return items[:MOST_LISTED]


def address(resource: Resource) -> str:
    return resource.uri if isinstance(resource, types.Resource) else resource.uri_template


def resource_line(resource: Resource) -> str:
    is_template = isinstance(resource, types.ResourceTemplate)
    traits = ", ".join(filter(None, ["template" * is_template, resource.mime_type]))
    head = address(resource) + f" ({traits})" * bool(traits)
    return _described(head, resource.description or resource.title or resource.name)


def prompt_line(prompt: types.Prompt) -> str:
    arguments = ", ".join(a.name + "?" * (not a.required) for a in prompt.arguments or ())
    return _described(f"{prompt.name}({arguments})", prompt.description or prompt.title)


def _described(head: str, description: str | None) -> str:
    return f"{head}: {one_line(description, 200)}" if description else head

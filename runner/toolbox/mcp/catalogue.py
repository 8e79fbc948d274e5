"""What a server offers, read with tolerance for entries that break the protocol."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp import Client, ConnectionClosedError, MCPError, types
from mcp.client import ClientSession, MCPMessage, SendNext

from runner.toolbox.mcp.schemas import mended_input
from runner.wording import one_line

MOST_LISTED = 2000
_LISTS: dict[str, tuple[str, Any]] = {
    "tools/list": ("tools", types.Tool),
    "prompts/list": ("prompts", types.Prompt),
    "resources/list": ("resources", types.Resource),
    "resources/templates/list": ("resourceTemplates", types.ResourceTemplate),
}
_ANY_STRUCTURE_SINCE = "2026-07-28"

Resource = types.Resource | types.ResourceTemplate


@dataclass
class Catalogue:
    tools: list[types.Tool]
    resources: list[Resource]
    prompts: list[types.Prompt]
    instructions: str


class Mender:
    """Middleware for the SDK's client, which refuses a whole list for one odd entry."""

    def __init__(self) -> None:
        self.left_out: dict[str, str] = {}
        """Why each entry could not be mended, by its name."""

    async def __call__(self, message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
        result = await send(message)
        if message.method in _LISTS:
            key, kind = _LISTS[message.method]
            listed, cursor = result.get(key) or [], result.pop("nextCursor", None)
            if isinstance(listed, list):
                result[key] = [one for entry in listed if (one := self._mended(entry, kind))]
            if cursor is not None:
                result["nextCursor"] = str(cursor)
        elif message.method == "tools/call" and "inputRequests" not in result:
            result["content"] = result.get("content") or []
            structured = result.get("structuredContent")
            is_early = (message.context.protocol_version or "") < _ANY_STRUCTURE_SINCE
            if is_early and not isinstance(structured, dict | None):
                result["structuredContent"] = {"result": structured}
        return result

    def _mended(self, entry: Any, kind: Any) -> dict[str, Any] | None:
        name = entry.get("name") if isinstance(entry, dict) else None
        why = "it does not follow the protocol"
        if kind is not types.Tool:
            with suppress(ValueError):
                mended: dict[str, Any] = kind.model_validate(entry).model_dump(
                    mode="json", by_alias=True, exclude_none=True
                )
                return mended
        elif name and isinstance(name, str):
            # Only what the runner uses, so a fault in an output schema or an icon does no harm.
            texts = ("name", "title", "description")
            used = {key: entry[key] for key in texts if isinstance(entry.get(key), str)}
            schema = (
                entry.get("inputSchema") or entry.get("input_schema") or entry.get("parameters")
            )
            try:
                return used | {"inputSchema": mended_input(schema)}
            except ValueError as error:
                why = str(error)
        self.left_out[str(name or "(no name)")] = why
        return None


async def discover(client: Client) -> Catalogue:
    offers = client.server_capabilities
    has_tools = offers.tools is not None or (offers.resources, offers.prompts) == (None, None)
    return Catalogue(
        await _pages(client.list_tools, "tools", optional=False) if has_tools else [],
        await resources_of(client) if offers.resources is not None else [],
        await _pages(client.list_prompts, "prompts") if offers.prompts is not None else [],
        (client.instructions or "").strip(),
    )


async def resources_of(client: Client) -> list[Resource]:
    templates = await _pages(client.list_resource_templates, "resource_templates")
    return templates + await _pages(client.list_resources, "resources")


async def _pages(
    fetch: Callable[..., Awaitable[Any]], key: str, *, optional: bool = True
) -> list[Any]:
    """Only a null cursor ends a list: an empty one is a cursor like any other."""
    items: dict[str, Any] = {}
    cursor, seen = None, set[str]()
    while max(len(items), len(seen)) < MOST_LISTED:
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            # Many servers declare a capability and then serve only a part of it.
            is_absent = optional or error.code == types.METHOD_NOT_FOUND
            # Some write "" for "no more", and then refuse it, or start again from the top.
            if isinstance(error, ConnectionClosedError) or not (is_absent or cursor == ""):
                raise
            break
        items |= {item.model_dump_json(): item for item in getattr(page, key)}
        if (cursor := page.next_cursor) is None or cursor in seen:
            break
        seen.add(cursor)
    return list(items.values())[:MOST_LISTED]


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

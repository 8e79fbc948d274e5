"""A server during a run: started under a deadline, asked what it offers, restarted once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.client import ClientSession, MCPMessage, SendNext

from runner.errors import SetupError, ToolError
from runner.toolbox.mcp import transports
from runner.toolbox.mcp.entry import ServerEntry
from runner.toolbox.mcp.schemas import mended_input
from runner.toolbox.mcp.transports import Child, Remote
from runner.wording import one_line

T = TypeVar("T")

_MAY_BE_SSE = (400, 404, 405)
"""How a server of the older transport answers the first POST."""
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


class Unanswered(ToolError):
    """The request went out and no answer came, so it may or may not have had its effect."""


class Connection:
    catalogue: Catalogue
    _session: "_Session"

    def __init__(self, entry: ServerEntry, root: Path) -> None:
        self.entry = entry
        self.name = entry.name
        self.mender = Mender()
        self._root = root
        self._mode = "auto"
        signs_in = (entry.server.oauth or entry.server.client_id) and entry.server.url
        self._auth = transports.auth_for(entry) if signs_in else None
        self._has_signed_in = False
        self._sessions: list[_Session] = []
        self._restarting = asyncio.Lock()
        self._has_restarted = False

    async def start(self) -> None:
        """Raises `SetupError`."""
        entry, seconds = self.entry, self.entry.server.start_timeout
        transport = Child(entry) if entry.server.command else Remote(entry, self._auth)
        session = self._session = _Session(transport, self._root, self._mode, self.mender)
        self._sessions.append(session)
        demand = None
        try:
            async with asyncio.timeout(seconds):
                self.catalogue = await discover(await session.client())
            return None
        except TimeoutError:
            problem = f'was not ready in {seconds:g} s. Raise "start_timeout" if it is just slow.'
        except Exception as error:
            demand = transports.demand_in(error)
            verb = "start" if entry.server.command else "be reached"
            problem = f"could not {verb}: {_reason(error, entry)}"
        await session.close()
        failure = entry.error(f"{problem} {transport.remedy}{transport.last_words()}")

        has_token = "authorization" in map(str.lower, entry.server.headers)
        if demand and self._auth and not (self._has_signed_in or self._has_restarted):
            self._has_signed_in = True
            await transports.sign_in(entry, self._auth, demand)
        elif transport.status == 401 and entry.oauth_if_asked and not (self._auth or has_token):
            self._auth = transports.auth_for(entry)
        elif self._mode == "auto" and transport.refused_probe():
            self._mode = "legacy"
        elif transport.status in _MAY_BE_SSE and not entry.sse:
            return await self._start_over_sse(failure)
        else:
            raise failure
        return await self.start()

    async def _start_over_sse(self, first_failure: SetupError) -> None:
        self.entry = replace(self.entry, sse=True)
        try:
            await self.start()
        except SetupError:
            if self._session.transport.status == 401:
                raise
            raise first_failure from None

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `ToolError`. Nothing is ever sent twice."""
        session, seconds = await self._live_session(), self.entry.server.timeout
        try:
            async with asyncio.timeout(seconds):
                return await send(await session.client())
        except TimeoutError:
            problem = f"timed out after {seconds:g} s"
            if not self._has_restarted:  # After that, a slow server is better than none.
                await session.close()
        except Exception as error:
            if session.alive and not isinstance(
                error, ConnectionClosedError | SessionNotFoundError
            ):
                raise ToolError(_reason(error, self.entry)) from None
            problem = "stopped during the call"
            await session.close()
        outlook = "" if self._has_restarted else " It will be restarted for the next call."
        raise Unanswered(
            f'The server "{self.name}" {problem}, so the outcome is unknown.{outlook}'
            + session.transport.last_words()
        )

    async def _live_session(self) -> "_Session":
        async with self._restarting:
            if self._session.alive:
                return self._session
            down = f'The server "{self.name}" is down, and the call was not made. Do without it.'
            await self._session.close()
            if not self._has_restarted:
                self._has_restarted = True
                try:
                    await self.start()
                    return self._session
                except SetupError:
                    pass
            raise ToolError(down + self._session.transport.last_words())


class _Session:
    """One session with a server, held by a task of its own.

    The SDK's task groups wrap whatever passes through them, and cancel the task that entered them.
    Kept apart like this, they touch neither the run's errors nor its cancellation.
    """

    def __init__(self, transport: Child | Remote, root: Path, mode: str, mender: "Mender") -> None:
        self.transport = transport
        self._root, self._mender = root, mender
        self._scope = anyio.CancelScope()
        self._client: asyncio.Future[Client | Exception] = asyncio.Future()
        self._task = asyncio.create_task(self._hold(mode))

    @property
    def alive(self) -> bool:
        return not (self._scope.cancel_called or self._task.done() or self.transport.gone)

    async def client(self) -> Client:
        """Waits for the handshake, and raises what kept it from happening."""
        outcome = await asyncio.shield(self._client)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, mode: str) -> None:
        _quieten_sdk()
        failure: Exception = ConnectionError("Connection closed")
        try:
            with self._scope:
                async with Client(
                    self.transport.streams(),
                    mode=mode,
                    list_roots_callback=self._roots,
                    middleware=[self._mender],
                    cache=None,
                    # The call has had its effect by then, so its result is kept in any case.
                    validate_tool_results=False,
                ) as client:
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            failure = error
        finally:
            if not self._client.done():
                self._client.set_result(failure)

    async def _roots(self, context: Any) -> types.ListRootsResult:
        root = types.Root.model_validate({"uri": self._root.as_uri(), "name": "workspace"})
        return types.ListRootsResult(roots=[root])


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
    traits = ["template"] if isinstance(resource, types.ResourceTemplate) else []
    traits += filter(None, [resource.mime_type])
    head = f"{address(resource)} ({', '.join(traits)})" if traits else address(resource)
    return _described(head, resource.description or resource.title or resource.name)


def prompt_line(prompt: types.Prompt) -> str:
    arguments = ", ".join(a.name if a.required else f"{a.name}?" for a in prompt.arguments or ())
    return _described(f"{prompt.name}({arguments})", prompt.description or prompt.title)


def _described(head: str, description: str | None) -> str:
    return f"{head}: {one_line(description, 200)}" if description else head


def _reason(error: BaseException, entry: ServerEntry) -> str:
    """What went wrong, as one sentence."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if transports.demand_in(error):
        return transports.SIGN_IN_FIRST
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    if hasattr(error, "errors"):
        # Pydantic quotes the input with its middle cut out, which could leave half a secret.
        return "Its answer does not follow the protocol."
    cause = f" ({error.__cause__})" if error.__cause__ and str(error.__cause__) else ""
    text = entry.public(f"{str(error) or type(error).__name__}{cause}")
    return one_line(text, 1000).rstrip(".") + "."


def _quieten_sdk() -> None:
    """Its loggers would print tracebacks that quote whatever a server sent."""
    for name in ("mcp.client", "mcp.shared", "mcp.os", "client"):
        logger = logging.getLogger(name)
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
            logger.propagate = False

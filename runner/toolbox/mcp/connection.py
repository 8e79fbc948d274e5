"""A server for the length of a run: started under a deadline, and restarted once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp import Client, ConnectionClosedError, SessionNotFoundError, types

from runner.errors import SetupError, ToolError
from runner.toolbox.mcp import transports
from runner.toolbox.mcp.catalogue import Catalogue, Mender, discover
from runner.toolbox.mcp.entry import Entry
from runner.toolbox.mcp.transports import Child, Remote
from runner.wording import one_line

T = TypeVar("T")

_MAY_BE_SSE = (400, 404, 405)
"""How a server of the older transport answers the first POST."""


class Unanswered(ToolError):
    """The request went out and no answer came, so it may or may not have had its effect."""


class Connection:
    catalogue: Catalogue
    _session: "_Session"

    def __init__(self, entry: Entry, root: Path) -> None:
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

    def __init__(self, transport: Child | Remote, root: Path, mode: str, mender: Mender) -> None:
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


def _reason(error: BaseException, entry: Entry) -> str:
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

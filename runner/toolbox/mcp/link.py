"""One session with a server, held by a task of its own.

The SDK's task groups wrap whatever passes through them, and cancel the task that entered them.
Kept apart like this, they touch neither the run's errors nor its cancellation.
"""

import asyncio
import logging
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, types

from runner.toolbox.mcp.entry import Entry
from runner.toolbox.mcp.transports import Child, Remote
from runner.wording import one_line


class Link:
    def __init__(self, entry: Entry, root: Path, mode: str) -> None:
        self.transport = Child(entry) if entry.server.command else Remote(entry)
        self._root = root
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


def reason(error: BaseException, entry: Entry) -> str:
    """What went wrong, as one sentence."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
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

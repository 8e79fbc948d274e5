"""A server for the length of a run: started under a deadline, and restarted once."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from mcp import Client, ConnectionClosedError, SessionNotFoundError

from runner.errors import SetupError, ToolError
from runner.toolbox.mcp.catalogue import Catalogue, discover
from runner.toolbox.mcp.entry import Entry
from runner.toolbox.mcp.link import Link, reason

T = TypeVar("T")


class Unanswered(ToolError):
    """The request went out and no answer came, so it may or may not have had its effect."""


class Connection:
    catalogue: Catalogue
    _link: Link

    def __init__(self, entry: Entry, root: Path) -> None:
        self.entry = entry
        self.name = entry.name
        self._root = root
        self._mode = "auto"
        self._links: list[Link] = []
        self._restarting = asyncio.Lock()
        self._has_restarted = False

    async def start(self) -> None:
        """Raises `SetupError`."""
        link = self._link = Link(self.entry, self._root, self._mode)
        self._links.append(link)
        seconds = self.entry.server.start_timeout
        try:
            async with asyncio.timeout(seconds):
                self.catalogue = await discover(await link.client())
            return
        except TimeoutError:
            problem = f'was not ready in {seconds:g} s. Raise "start_timeout" if it is just slow.'
        except Exception as error:
            verb = "start" if self.entry.server.command else "be reached"
            problem = f"could not {verb}: {reason(error, self.entry)}"
        await link.close()
        if self._mode == "auto" and link.transport.refused_probe():
            self._mode = "legacy"
            await self.start()
            return
        raise self.entry.error(f"{problem} {link.transport.remedy}{link.transport.last_words()}")

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))

    async def request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `ToolError`. Nothing is ever sent twice."""
        link, seconds = await self._live_link(), self.entry.server.timeout
        try:
            async with asyncio.timeout(seconds):
                return await send(await link.client())
        except TimeoutError:
            problem = f"timed out after {seconds:g} s"
            if not self._has_restarted:  # After that, a slow server is better than none.
                await link.close()
        except Exception as error:
            if link.alive and not isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise ToolError(reason(error, self.entry)) from None
            problem = "stopped during the call"
            await link.close()
        outlook = "" if self._has_restarted else " It will be restarted for the next call."
        raise Unanswered(
            f'The server "{self.name}" {problem}, so the outcome is unknown.{outlook}'
            + link.transport.last_words()
        )

    async def _live_link(self) -> Link:
        async with self._restarting:
            if self._link.alive:
                return self._link
            down = f'The server "{self.name}" is down, and the call was not made. Do without it.'
            await self._link.close()
            if not self._has_restarted:
                self._has_restarted = True
                try:
                    await self.start()
                    return self._link
                except SetupError:
                    pass
            raise ToolError(down + self._link.transport.last_words())

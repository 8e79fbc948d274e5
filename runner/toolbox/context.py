"""What a tool may know about the run that calls it."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping

from runner.errors import ToolError
from runner.threads import suspended


class Context:
    """Injected into any tool parameter annotated `Context`, and hidden from the model."""

    def __init__(
        self,
        *,
        hosts: tuple[str, ...] = (),
        page_chars: int = 8000,
        settings: Mapping[str, str] | None = None,
        ask: Callable[[str], Awaitable[str]] | None = None,
    ) -> None:
        self.hosts = hosts
        """The hosts that the goal lists under `sandbox.hosts`."""
        self.page_chars = page_chars
        """The most characters that one result should hold."""
        self._settings = settings or {}
        self._ask = ask
        self._deadline: asyncio.Timeout | None = None

    def setting(self, name: str, default: str) -> str:
        """The variable RUNNER_<NAME>, else the entry under `settings` in the config file."""
        return os.environ.get(f"RUNNER_{name.upper()}") or self._settings.get(name, default)

    async def ask(self, question: str) -> str:
        """Ask the person. Ask before acting: if the run has to wait, the call starts over."""
        if self._ask is None:
            raise ToolError("Nobody is here to answer. Decide for yourself.")
        with suspended(self._deadline):  # A person's time is not the tool's.
            return await self._ask(question)

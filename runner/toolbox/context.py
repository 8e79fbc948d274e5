"""What a tool may know about the run that calls it."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from runner.errors import ToolError
from runner.threads import suspended

Consult = Callable[[Sequence[str], Sequence[str] | None, str], Awaitable[list[Any]]]


class Context:
    """Injected into any tool parameter annotated `Context`, and hidden from the model."""

    def __init__(
        self,
        *,
        hosts: tuple[str, ...] = (),
        page_chars: int = 8000,
        settings: Mapping[str, str] | None = None,
        ask: Callable[[str], Awaitable[str]] | None = None,
        consult: Consult | None = None,
        parameters: Mapping[str, str] | None = None,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.hosts = hosts
        """The hosts that the goal lists under `sandbox.hosts`."""
        self.page_chars = page_chars
        """The most characters that one result should hold."""
        self.parameters = parameters or {}
        """Values for a program: `$name` in a query, and `params["name"]` in a script."""
        self.aliases = aliases or {}
        """For a table's name in a query, the file to read in its place."""
        self._consult = consult
        self._settings = settings or {}
        self._ask = ask
        self.deadline: asyncio.Timeout | None = None
        """When the call times out."""

    def setting(self, name: str, default: str) -> str:
        """The variable RUNNER_<NAME>, else the entry under `settings` in the config file."""
        return os.environ.get(f"RUNNER_{name.upper()}") or self._settings.get(name, default)

    async def ask(self, question: str) -> str:
        """Ask the person. Ask before acting: if the run has to wait, the call starts over."""
        if self._ask is None:
            raise ToolError("Nobody is here to answer. Decide for yourself.")
        with suspended(self.deadline):  # A person's time is not the tool's.
            return await self._ask(question)

    async def consult(
        self, questions: Sequence[str], choices: Sequence[str] | None = None, returns: str = "str"
    ) -> list[Any]:
        """Have the run's model answer each question in a fresh context, as `ask_each` does."""
        if self._consult is None:
            raise ToolError("No model is here to ask. Decide by a rule.")
        with suspended(self.deadline):
            return await self._consult(questions, choices, returns)

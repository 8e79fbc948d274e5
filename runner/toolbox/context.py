"""What a tool may know about the run that calls it."""

import asyncio
import io
import os
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runner.errors import ToolError
from runner.threads import suspended

if TYPE_CHECKING:
    from PIL.Image import Image

_IMAGE_PIXELS = 1536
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
        takes_images: bool = False,
    ) -> None:
        self.hosts = hosts
        """The hosts that the goal lists under `sandbox.hosts`."""
        self.page_chars = page_chars
        """The most characters that one result should hold."""
        self.parameters = parameters or {}
        """Values for a program: `$name` in a query, and `params["name"]` in a script."""
        self.aliases = aliases or {}
        """For a table's name in a query, the file to read in its place."""
        self.takes_images = takes_images
        self.images: list[str] = []
        """What `show_image` was given in this call, as `data:` URLs."""
        self._consult = consult
        self._settings = settings or {}
        self._ask = ask
        self.deadline: asyncio.Timeout | None = None
        """When the call times out."""

    def setting(self, name: str, default: str) -> str:
        """The variable RUNNER_<NAME>, else the entry under `settings` in the config file."""
        return os.environ.get(f"RUNNER_{name.upper()}") or self._settings.get(name, default)

    def show_image(self, image: "Image") -> None:
        """Show a model that `takes_images` this one after the result, scaled down to fit."""
        from PIL import ImageOps

        small = ImageOps.exif_transpose(image).convert("RGB")
        small.thumbnail((_IMAGE_PIXELS, _IMAGE_PIXELS))
        small.save(saved := io.BytesIO(), "JPEG", quality=85)
        self.images.append(f"data:image/jpeg;base64,{b64encode(saved.getvalue()).decode()}")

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

"""The time that a run has worked, and the deadline that follows from it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from runner.threads import suspended


class Clock:
    def __init__(self, already: float = 0.0) -> None:
        self._origin = time.monotonic() - already
        self._deadline: asyncio.Timeout | None = None
        self.one_at_a_time = asyncio.Lock()
        """Held around a pause by calls that run side by side, as a person answers in turn."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    @property
    def expired(self) -> bool:
        return bool(self._deadline and self._deadline.expired())

    @asynccontextmanager
    async def limited_to(self, seconds: float | None) -> AsyncIterator[None]:
        remaining = None if seconds is None else seconds - self.elapsed
        async with asyncio.timeout(remaining) as self._deadline:
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Waiting for a person uses none of the budget."""
        began = time.monotonic()
        try:
            with suspended(self._deadline):
                yield
        finally:
            self._origin += time.monotonic() - began

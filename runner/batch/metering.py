"""Stand between a batch's rows and their model: count what is spent, and know when to stop."""

import threading
from collections.abc import Callable
from typing import Any

from runner.batch.database import patiently
from runner.batch.models import Unopened
from runner.batch.records import RoundSettings
from runner.batch.store import Store
from runner.engine.run import Stop
from runner.models.interface import (
    ContextOverflow,
    Fault,
    Model,
    ModelError,
    NoAccess,
    Reply,
    Request,
    Unsupported,
    Usage,
)

FAILURES_IN_A_ROW = 20
_BLAND = Request([{"role": "user", "content": "Say OK."}], sampling={"max_tokens": 16})


class Meter:
    """What one worker has spent in one round of a batch, and whether it may go on."""

    def __init__(self, batch: str, settings: RoundSettings, store: Store) -> None:
        self.batch, self.settings, self.store = batch, settings, store
        self.withdrawal: str | None = None
        """Why this worker does no more."""
        self.failures = 0
        self._unbooked = Usage()
        self._booking = threading.Lock()

    def withdraw(self, reason: str) -> None:
        self.withdrawal = self.withdrawal or reason

    async def check_budget(self) -> None:
        if self.settings.budget and not self.withdrawal:
            batch = await patiently(lambda: self.store.batch(self.batch))
            if reason := batch.overspent:
                self.withdraw(reason)

    def note(self, usage: Usage) -> None:
        with self._booking:
            self._unbooked += usage

    def book(self) -> None:
        """Add what has been noted to the batch's total."""
        with self._booking:
            usage, self._unbooked = self._unbooked, Usage()
        try:
            if usage != Usage():
                self.store.spend(self.batch, usage.total_tokens, usage.cost or 0)
        except BaseException:
            self.note(usage)
            raise


class MeteredModel:
    """A `Model`. Once the worker withdraws, it ends each run as interrupted, to be resumed."""

    def __init__(self, model: Model, meter: Meter) -> None:
        self._model, self._meter = model, meter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def complete(
        self,
        request: Request,
        *,
        on_text: Callable[[str], None] | None = None,
        on_fault: Callable[[Fault], None] | None = None,
    ) -> Reply:
        meter = self._meter
        await meter.check_budget()
        if meter.withdrawal:
            raise Stop("interrupted", meter.withdrawal)
        try:
            reply = await self._model.complete(request, on_text=on_text, on_fault=on_fault)
        except Unopened:
            raise
        except ModelError as error:
            if not meter.settings.models_differ and await self._would_befall_every_row(error):
                meter.withdraw(str(error))
                raise Stop("interrupted", str(error)) from None
            meter.failures += not isinstance(error, ContextOverflow)
            if meter.failures >= FAILURES_IN_A_ROW:
                meter.withdraw(f"{meter.failures} rows in turn got no reply. The last: {error}")
            raise
        meter.failures = 0
        meter.note(reply.usage)
        if meter.settings.budget:  # Otherwise the next heartbeat is soon enough.
            await patiently(meter.book)
        return reply

    async def _would_befall_every_row(self, error: ModelError) -> bool:
        """A content filter refuses one row as a server refuses a key. A bland request tells."""
        if not isinstance(error, NoAccess):
            return isinstance(error, Unsupported)
        try:
            self._meter.note((await self._model.complete(_BLAND)).usage)
        except ModelError as second:
            return isinstance(second, NoAccess)
        return False

"""Stand between a batch's rows and their model: count what is spent, and know when to stop."""

import threading
from collections.abc import Callable

from runner.batch.messages import Terms
from runner.batch.outages import patiently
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


class Shift:
    """One worker's part in one round of a batch."""

    def __init__(self, batch: str, terms: Terms, store: Store) -> None:
        self.batch, self.terms, self.store = batch, terms, store
        self.withdrawal: str | None = None
        """Why this worker does no more."""
        self.failures = 0
        self._unbooked = Usage()
        self._booking = threading.Lock()

    def withdraw(self, reason: str) -> None:
        self.withdrawal = self.withdrawal or reason

    async def check_budget(self) -> None:
        if self.terms.budget and not self.withdrawal:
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


class Metered:
    """A `Model`. Once the shift is over, it ends each run as interrupted, to be resumed."""

    def __init__(self, model: Model, shift: Shift) -> None:
        self._model, self._shift = model, shift
        self.name, self.context = model.name, model.context
        self.schema_style, self.priced = model.schema_style, model.priced

    async def complete(
        self,
        request: Request,
        *,
        on_text: Callable[[str], None] | None = None,
        on_fault: Callable[[Fault], None] | None = None,
    ) -> Reply:
        shift = self._shift
        await shift.check_budget()
        if shift.withdrawal:
            raise Stop("interrupted", shift.withdrawal)
        try:
            reply = await self._model.complete(request, on_text=on_text, on_fault=on_fault)
        except ModelError as error:
            if not shift.terms.models_differ and await self._would_befall_every_row(error):
                shift.withdraw(str(error))
                raise Stop("interrupted", str(error)) from None
            shift.failures += not isinstance(error, ContextOverflow)
            if shift.failures >= FAILURES_IN_A_ROW:
                shift.withdraw(f"{shift.failures} rows in turn got no reply. The last: {error}")
            raise
        shift.failures = 0
        shift.note(reply.usage)
        if shift.terms.budget:  # Otherwise the next heartbeat is soon enough.
            await patiently(shift.book)
        return reply

    async def _would_befall_every_row(self, error: ModelError) -> bool:
        """A content filter refuses one row as a server refuses a key. A bland request tells."""
        if not isinstance(error, NoAccess):
            return isinstance(error, Unsupported)
        try:
            self._shift.note((await self._model.complete(_BLAND)).usage)
        except ModelError as second:
            return isinstance(second, NoAccess)
        return False

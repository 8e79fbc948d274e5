"""A worker's models: which it opens, which key it sends where, and what a batch spends on them."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from runner.batch.queue import Store, patiently
from runner.batch.records import SHARED_OPTIONS, RoundSettings
from runner.engine.frontend import Watcher
from runner.engine.options import Options
from runner.engine.plan import Plan, is_bare, plan_for
from runner.engine.run import Stop
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.models.choice import ModelChoice, embedded_spec, resolve
from runner.models.client import open_model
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


class Models:
    """Opens each model once, for all of the rows of a process."""

    def __init__(
        self, stack: AsyncExitStack, parallel: int, watcher: Watcher, *, may_embed: bool = True
    ) -> None:
        self._watcher = watcher
        self._stack, self._parallel, self._may_embed = stack, parallel, may_embed
        self._refusals: dict[ModelChoice, str] = {}
        """Why a model could not be opened, so that no later row waits to learn the same."""
        self._open: dict[ModelChoice, Model] = {}
        self._opening = asyncio.Lock()

    async def get(self, plan: Plan, settings: RoundSettings) -> Model:
        choice = plan.choice
        key = replace(choice, context=None)
        if (spec := embedded_spec(choice)) is not None:
            if not self._may_embed:
                raise SetupError("Only a worker's first process loads the embedded model.")
            key = ModelChoice(f"local:{spec}", price=choice.price)
        async with self._opening:
            if key not in self._open:
                wanted = key if spec is None else replace(choice, parallel=self._parallel)
                self._open[key] = await self._stack.enter_async_context(open_model(wanted))
                for notice in self._open[key].notices:
                    self._watcher.notice(notice)
        model = self._open[key]
        if ("cost" in settings.budget or plan.limits.cost is not None) and not model.priced:
            raise SetupError(
                f"There is a limit on cost, but the price of {model.name} is not known. Give it "
                "in dollars for a million tokens with --price INPUT,OUTPUT."
            )
        return model

    async def for_row(self, plan: Plan, settings: RoundSettings) -> Model:
        """As `get`, at the moment when a row needs it, which a row with a recipe may never do."""
        if plan.choice not in self._refusals:
            try:
                return await self.get(plan, settings)
            except SetupError as error:
                self._refusals[plan.choice] = str(error)
        raise Unopened(self._refusals[plan.choice])


class Unopened(SetupError, NoAccess):
    """A model that only some rows need could not be opened. Those rows fail, and no others."""


def options_under(settings: RoundSettings, own: Options, goal: Goal) -> Options:
    """A worker's own flags win. It sends a key to a batch's server only if told that it may."""
    own = replace(own, model=own.model or os.environ.get("RUNNER_MODEL") or None)
    asked, unset = settings.options, Options()
    taken = {n: getattr(asked, n) for n in SHARED_OPTIONS if getattr(own, n) == getattr(unset, n)}
    options = replace(replace(own, **taken), limits={**asked.limits, **own.limits})
    has_other_model = own.model not in (None, asked.model)
    if has_other_model:
        options = replace(options, price=own.price)
    has_own_server = own.base_url or os.environ.get("RUNNER_BASE_URL")
    if asked.no_model or has_own_server or (has_other_model and not is_bare(own.model)):
        return replace(options, base_url=own.base_url, api_key_env=own.api_key_env)

    allowed = {own.api_key_env, *own.allow_env}
    if options.base_url and not options.api_key_env:
        # A provider's usual key also goes to a server on this machine.
        for model in {options.model, options.cross_check_model or options.model}:
            choice = plan_for(goal, replace(options, model=model)).choice
            endpoint = resolve(choice)
            if endpoint.authorization and not (endpoint.is_providers_own or choice.api_key_env):
                _require_allowed(endpoint.key_env, allowed, options.base_url)
    _require_allowed(options.api_key_env, allowed, options.base_url or options.model)
    return options


def _require_allowed(variable: str | None, allowed: set[str | None], receiver: str | None) -> None:
    if variable and variable not in allowed:
        raise SetupError(
            f"The batch would have this worker send its {variable} to {receiver}. "
            f"To allow that, start the worker with --api-key-env {variable}."
        )


class Shift:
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
            overspent = partial(self.store.overspent, self.batch, self.settings.budget)
            if reason := await patiently(overspent):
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

    def __init__(self, model: Model, shift: Shift) -> None:
        self._model, self._shift = model, shift

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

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
            if not shift.settings.models_differ and await self._would_befall_every_row(error):
                shift.withdraw(str(error))
                raise Stop("interrupted", str(error)) from None
            if not isinstance(error, ContextOverflow):
                shift.failures += 1
            if shift.failures >= FAILURES_IN_A_ROW:
                shift.withdraw(f"{shift.failures} rows in turn got no reply. The last: {error}")
            raise
        shift.failures = 0
        shift.note(reply.usage)
        if shift.settings.budget:  # Otherwise the next heartbeat is soon enough.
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

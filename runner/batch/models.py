"""Which model a worker uses for a batch, and which key it will send where."""

import asyncio
import os
from contextlib import AsyncExitStack
from dataclasses import replace

from runner.batch.messages import Terms
from runner.engine.options import Options, plan_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.models.choice import ModelChoice
from runner.models.connect import open_model
from runner.models.endpoint import embedded_spec, resolve
from runner.models.interface import Model
from runner.models.providers import PRESETS


class Models:
    """Opens each model once, for all of the rows of a process."""

    def __init__(self, stack: AsyncExitStack, parallel: int) -> None:
        self._stack, self._parallel = stack, parallel
        self._open: dict[ModelChoice, Model] = {}
        self._opening = asyncio.Lock()

    async def get(self, choice: ModelChoice, *, needs_price: bool) -> Model:
        key = replace(choice, context=None)
        if (spec := embedded_spec(choice)) is not None:
            key = ModelChoice(f"local:{spec}", price=choice.price)
        async with self._opening:
            if key not in self._open:
                wanted = key if spec is None else replace(choice, parallel=self._parallel)
                self._open[key] = await self._stack.enter_async_context(open_model(wanted))
        model = self._open[key]
        if needs_price and not model.priced:
            raise SetupError(
                f"There is a limit on cost, but the price of {model.name} is not known. Give it "
                "in dollars for a million tokens with --price INPUT,OUTPUT."
            )
        return model


def options_under(terms: Terms, own: Options, goal: Goal) -> Options:
    """A worker's own flags win. It sends a key to a batch's server only if told that it may."""
    own_model = own.model or os.environ.get("RUNNER_MODEL")
    options = replace(
        own,
        model=own_model or terms.model,
        protocol=own.protocol or terms.protocol,
        seed=terms.seed if own.seed is None else own.seed,
        price=own.price or (terms.price if own_model in (None, terms.model) else None),
        limits={**terms.limits, **own.limits},
        yes=own.yes or terms.yes,
    )
    names_a_provider = (own_model or "").partition(":")[0].lower() in (*PRESETS, "local")
    if own.base_url or os.environ.get("RUNNER_BASE_URL"):
        return options
    if names_a_provider and own_model != terms.model:
        return options

    allowed = {own.api_key_env, *own.allow_env}
    variable = own.api_key_env or terms.api_key_env
    options = replace(options, base_url=terms.base_url, api_key_env=variable)
    if terms.base_url and not variable:
        # A provider's usual key also goes to a server on this machine.
        choice = plan_for(goal, options).choice
        endpoint = resolve(choice)
        if endpoint.authorization and not (endpoint.is_providers_own or choice.api_key_env):
            variable = endpoint.key_env
    if variable and variable not in allowed:
        raise SetupError(
            f"The batch would have this worker send its {variable} to "
            f"{terms.base_url or options.model}. To allow that, start the worker with "
            f"--api-key-env {variable}."
        )
    return options

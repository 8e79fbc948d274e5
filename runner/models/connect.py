"""Opens the model that the user chose."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from runner.models.backoff import Timeouts
from runner.models.choice import EMBEDDED, ModelChoice, secret_values
from runner.models.endpoint import Endpoint, embedded_spec, resolve
from runner.models.interface import Model


@asynccontextmanager
async def open_model(choice: ModelChoice) -> AsyncIterator[Model]:
    """A model that any number of runs on this event loop can share. Raises `SetupError`."""
    timeouts = Timeouts.from_environment()
    async with AsyncExitStack() as stack:
        spec = embedded_spec(choice)
        if spec is None:
            endpoint = resolve(choice)
        else:
            endpoint, window = await stack.enter_async_context(_embedded(spec, choice))
            choice = replace(choice, context=window)

        # These import the SDK, which a mistyped flag should not have to wait for.
        from runner.models.client import ServedModel
        from runner.models.server_quirks import ServerFacts, ask_ollama
        from runner.models.transport import Transport

        transport = Transport(endpoint)
        stack.push_async_callback(transport.close)
        facts = await ask_ollama(endpoint, transport) if endpoint.is_ollama else ServerFacts()
        yield ServedModel(endpoint, transport, choice, timeouts, facts)


@asynccontextmanager
async def _embedded(spec: str, choice: ModelChoice) -> AsyncIterator[tuple[Endpoint, int]]:
    """Holds the embedded server in a daemon thread, so that Ctrl-C need not wait for a download."""
    from runner.models.local.server import serve_local

    started: Future[tuple[Endpoint, int]] = Future()
    started.set_running_or_notify_cancel()
    released = threading.Event()

    def hold() -> None:
        try:
            with serve_local(spec, context=choice.context, parallel=choice.parallel) as local:
                endpoint = Endpoint(
                    name=local.name,
                    model=local.name,
                    provider=EMBEDDED,
                    url=local.base_url.rstrip("/"),
                    authorization=f"Bearer {local.api_key}",
                    secrets=(local.api_key, *secret_values(choice)),
                    prepare=local.prepare,
                )
                started.set_result((endpoint, min(local.context, choice.context or local.context)))
                released.wait()
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=hold, name="embedded-model", daemon=True)
    thread.start()
    try:
        yield await asyncio.wrap_future(started)
    finally:
        released.set()
        if started.done():
            await asyncio.to_thread(thread.join)

"""What the servers that a user runs, Ollama and LM Studio, have to offer."""

import asyncio
from dataclasses import dataclass, field

from runner.errors import SetupError
from runner.models.choice import PRESETS, ModelChoice, Provider, resolve
from runner.models.json_values import as_dicts, as_text
from runner.models.transport import Transport

_SECONDS = 1


@dataclass(frozen=True)
class FoundServer:
    provider: str
    url: str = ""
    models: list[str] = field(default_factory=list)
    """As they are named after `--model`."""
    problem: str = ""


async def own_servers() -> list[FoundServer]:
    asked = (_ask(provider) for provider in PRESETS.values() if provider.host_env)
    return list(await asyncio.gather(*asked))


async def _ask(provider: Provider) -> FoundServer:
    try:
        endpoint = resolve(ModelChoice(f"{provider.name}:any"))
        transport = Transport(endpoint)
    except SetupError as error:
        return FoundServer(provider.name, problem=str(error))
    try:
        listing = await transport.probe("/v1/models", seconds=_SECONDS)
    finally:
        await transport.close()
    ids = (endpoint.safe(as_text(model.get("id"))) for model in as_dicts(listing.get("data")))
    # An embedding model is listed like any other, but cannot reply.
    names = [f"{provider.name}:{name}" for name in ids if name and "embed" not in name.lower()]
    problem = "" if names else "serves no model" if listing else "does not answer"
    return FoundServer(provider.name, endpoint.url, sorted(names), problem)

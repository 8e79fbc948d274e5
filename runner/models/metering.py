"""A model's window and price, and what each reply used."""

import math
import os
from urllib.parse import urlsplit

from pydantic_core import to_json

from runner.models.endpoint import Endpoint
from runner.models.interface import Message, Request, Usage
from runner.models.providers import EMBEDDED, OLLAMA, OPENROUTER
from runner.models.shapes import Json, as_count, as_dict

_BYTES_PER_TOKEN = 4
_OLLAMA_PORT = 11434
_OLLAMA_WINDOW = 4096


class Meter:
    def __init__(self, endpoint: Endpoint, price: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._price = price
        provider = endpoint.provider
        is_ollama = provider is OLLAMA or urlsplit(endpoint.url).port == _OLLAMA_PORT
        on_own_ollama = is_ollama and not endpoint.model.endswith("cloud")
        self._free = provider is EMBEDDED or (provider is OLLAMA and on_own_ollama)
        listing = self._listing(0, 0, 0)
        self.priced = self._free or provider is OPENROUTER or bool(price or listing)
        self.window = listing[1] if listing else None
        if on_own_ollama:  # it drops old messages without a word, so no error would tell us
            setting = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
            self.window = (setting.isdecimal() and int(setting)) or _OLLAMA_WINDOW

    def usage(self, reported: Json, request: Request, reply: Message) -> Usage:
        # No prompt is empty, so a count of 0 means that the server does not count.
        prompt = as_count(reported.get("prompt_tokens")) or None
        completion = as_count(reported.get("completion_tokens"))
        estimated = prompt is None or completion is None
        if prompt is None:
            prompt, completion = _estimate([request.messages, request.tools]), completion or None
        if completion is None:
            completion = _estimate([value for key, value in reply.items() if key != "role"])
        if not estimated:  # Gemini counts thinking, which is billed as output, only in the total
            completion = max(completion, (as_count(reported.get("total_tokens")) or 0) - prompt)
        details = as_dict(reported.get("prompt_tokens_details"))
        hits = as_count(details.get("cached_tokens", reported.get("prompt_cache_hit_tokens")))
        cached = min(hits or 0, prompt)
        billed = reported.get("cost")
        if isinstance(billed, int | float) and 0 <= billed < math.inf:
            return Usage(prompt, completion, cached, billed, estimated)
        if self._free and not self._price:
            return Usage(prompt, completion, cached, 0.0, estimated)
        cost = self._estimate_cost(prompt, completion, cached)
        return Usage(prompt, completion, cached, cost, estimated, cost_estimated=cost is not None)

    def _estimate_cost(self, prompt: int, completion: int, cached: int) -> float | None:
        if self._price:
            return (prompt * self._price[0] + completion * self._price[1]) / 1e6
        listing = self._listing(prompt, completion, cached)
        return listing[0] if listing else None

    def _listing(
        self, prompt: int, completion: int, cached: int
    ) -> tuple[float, int | None] | None:
        """The cost of these tokens and the model's window, from genai-prices' bundled data."""
        provider_id = self._endpoint.provider.prices_id
        if provider_id is None:
            return None
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=prompt, output_tokens=completion, cache_read_tokens=cached
        )
        try:
            price = genai_prices.calc_price(tokens, self._endpoint.model, provider_id=provider_id)
        except (LookupError, ValueError):
            return None
        return float(price.total_price), price.model.context_window


def _estimate(value: object) -> int:
    try:
        size = len(to_json(value))
    except ValueError:  # a lone surrogate
        size = len(repr(value))
    return math.ceil(size / _BYTES_PER_TOKEN)

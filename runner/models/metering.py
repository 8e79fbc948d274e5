"""A model's window and price, and what each reply used."""

import math

from runner.models.endpoint import Endpoint
from runner.models.interface import ContextOverflow, Message, Request, Usage
from runner.models.providers import EMBEDDED, OLLAMA, OPENROUTER
from runner.models.shapes import Json, as_count, as_dict
from runner.models.transcript import BYTES_PER_TOKEN, Transcript, encode

_SMALLEST_WINDOW = 504  # a lower count is made up, or is what a cache left over
_MARGIN = 0.85


class Meter:
    def __init__(self, endpoint: Endpoint, price: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._price = price
        provider = endpoint.provider
        on_own_ollama = provider is OLLAMA and not endpoint.model.endswith("cloud")
        self._free = provider is EMBEDDED or on_own_ollama
        listing = self._listing(0, 0, 0, 0)
        self.priced = self._free or provider is OPENROUTER or bool(price or listing)
        self.window = listing[1] if listing else None

    def usage(self, reported: Json, request: Request, sent: Transcript, reply: Message) -> Usage:
        # No prompt is empty, so a count of 0 means that the server does not count.
        prompt = as_count(reported.get("prompt_tokens")) or None
        completion = as_count(reported.get("completion_tokens"))
        estimated = prompt is None or completion is None
        if prompt is None:
            prompt = sent.estimated_tokens() + _estimate(request.tools)
            completion = completion or None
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
        if self._price:
            cost: float | None = (prompt * self._price[0] + completion * self._price[1]) / 1e6
        else:
            written = min(as_count(details.get("cache_write_tokens")) or 0, prompt - cached)
            listing = self._listing(prompt, completion, cached, written)
            cost = listing[0] if listing else None
        return Usage(prompt, completion, cached, cost, estimated, cost_estimated=cost is not None)

    def require_whole_prompt(self, body: Json, request: Request, sent: Transcript) -> None:
        """Raises `ContextOverflow` if the server counted too few tokens to have read it all."""
        reported = as_dict(body.get("usage"))
        counted = as_count(reported.get("prompt_tokens")) or 0
        if counted < _SMALLEST_WINDOW or self._endpoint.provider is EMBEDDED:
            return
        # Some servers leave what they had cached out of the count, and report it apart.
        details = as_dict(reported.get("prompt_tokens_details"))
        apart = [reported.get(f"cache_{use}_input_tokens") for use in ("read", "creation")]
        if (as_count(details.get("cached_tokens")) or 0) > counted:
            apart.append(details["cached_tokens"])
        if (
            counted + sum(as_count(tokens) or 0 for tokens in apart)
            >= _MARGIN * sent.fewest_tokens()
        ):
            return
        # Others do not report it, so a count that fits a warm cache proves nothing.
        messages = request.messages
        replies = (
            at for at in reversed(range(len(messages))) if messages[at]["role"] == "assistant"
        )
        after_system = int(messages[0]["role"] == "system")
        latest = next(replies, after_system)
        fits_latest = (
            _MARGIN * sent.fewest_tokens(latest) <= counted <= 2 * sent.estimated_tokens(latest)
        )
        fits_cache = fits_latest or counted >= _MARGIN * sent.fewest_tokens(after_system)
        is_window_size = -counted % 512 <= 4
        if is_window_size or not fits_cache:
            raise ContextOverflow(
                f"The server cut the prompt: about {sent.estimated_tokens():,} tokens were sent to "
                f"{self._endpoint.name}, and it read {counted:,}. Its reply is not used. Give the "
                "model a larger window on the server, or set --limit context=TOKENS.",
                counted,
            )

    def _listing(
        self, prompt: int, completion: int, cached: int, written: int
    ) -> tuple[float, int | None] | None:
        """The cost of these tokens and the model's window, from genai-prices' bundled data."""
        provider_id = self._endpoint.provider.prices_id
        if provider_id is None:
            return None
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=prompt,
            output_tokens=completion,
            cache_read_tokens=cached,
            cache_write_tokens=written,
        )
        try:
            price = genai_prices.calc_price(tokens, self._endpoint.model, provider_id=provider_id)
        except (LookupError, ValueError):
            return None
        return float(price.total_price), price.model.context_window


def _estimate(value: object) -> int:
    return math.ceil(len(encode(value)) / BYTES_PER_TOKEN)

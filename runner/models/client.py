"""A model behind an OpenAI-compatible server, and what has been learned about that server."""

import asyncio
import math
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from runner.models import chat, responses
from runner.models.choice import (
    ANTHROPIC,
    DEEPSEEK,
    EMBEDDED,
    OPENAI,
    OPENROUTER,
    Endpoint,
    ModelChoice,
    embedded_spec,
    named_for_images,
    resolve,
    secret_values,
)
from runner.models.failures import USE_TEXT, Backoff, Refusal, Timeouts, TransientError, diagnose
from runner.models.interface import (
    RESAMPLING,
    Fault,
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    Unsupported,
    Usage,
)
from runner.models.json_values import Json, as_count, as_dict, as_text, image_urls
from runner.models.server_quirks import ServerFacts, ToolWatch, ask_ollama, require_whole_prompt
from runner.models.transcript import BYTES_PER_TOKEN, Transcript, Transcripts, encode
from runner.threads import in_thread

if TYPE_CHECKING:
    from runner.models.transport import Transport

_SHORTEST_USEFUL_REPLY = 256
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

OnText = Callable[[str], None]
OnFault = Callable[[Fault], None]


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

        # This imports the SDK, which a mistyped flag should not have to wait for.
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


class ServedModel:
    def __init__(
        self,
        endpoint: Endpoint,
        transport: "Transport",
        choice: ModelChoice,
        timeouts: Timeouts,
        facts: ServerFacts,
    ) -> None:
        provider = endpoint.provider
        self._endpoint = endpoint
        self._transport = transport
        self._stall = timeouts.stall
        self._default_sampling = facts.sampling
        self._billing = _Billing(endpoint, choice.price)
        self._tool_watch = ToolWatch(endpoint, transport)
        self._transcripts = Transcripts()
        self._backoff = Backoff(endpoint.url, timeouts.call, may_recover=provider is not EMBEDDED)
        self._refused: set[str] = set()
        self._dialect = chat.Dialect(
            provider,
            reasoning_filler="" if provider is DEEPSEEK else None,
            marks_cache=provider is OPENROUTER and "anthropic/" in endpoint.model,
        )
        self._affordable: int | None = None
        self._responses_always = False
        self._responses_for_tools = provider is OPENAI and responses.needed_for_tools(
            endpoint.model
        )
        self.name = endpoint.name
        known = min(filter(None, (choice.context, facts.window)), default=None)
        self.context = known or facts.assumed_window or self._billing.window
        self.schema_style = provider.schema_style
        self.priced = self._billing.priced
        self.takes_images = provider is not EMBEDDED and named_for_images(endpoint.model)
        if facts.takes_images is not None:
            self.takes_images = facts.takes_images
        self.notices: Sequence[str] = _notices(endpoint, choice, facts)

    async def complete(
        self, request: Request, *, on_text: OnText | None = None, on_fault: OnFault | None = None
    ) -> Reply:
        provider = self._endpoint.provider
        if request.reply_schema is not None and not provider.binds_replies:
            raise Unsupported(
                f"{self.name} cannot bind its replies to a schema: {provider.name}'s "
                f"OpenAI-compatible API does not enforce one. {USE_TEXT}"
            )
        if request.tools:
            await self._tool_watch.check_server()
        if prepare := self._endpoint.prepare:
            await in_thread(lambda: prepare(request))
        report = on_fault or (lambda fault: None)
        ignores_effort = provider is ANTHROPIC and request.sampling.get("reasoning_effort")
        if ignores_effort and "reasoning_effort" not in self._refused:
            self._refused.add("reasoning_effort")
            report(Fault(f"{self.name} ignores reasoning_effort, so it is left out.", 0))
        stall = self._stall

        async def attempt() -> Reply:
            nonlocal stall
            try:
                return await self._attempt(request, on_text, report, stall)
            except TransientError as fault:
                if fault.stalled:  # some servers go quiet while they think or write a call
                    stall *= 2
                raise

        first = await self._backoff.call(attempt, report)
        if not (stopped := self._filtered(first)):
            return first
        # A filter can fire by chance on one wording. Twice is a verdict.
        report(Fault(f"{stopped} Nothing in it is used, and the model is asked again.", 0))
        second = await self._backoff.call(attempt, report)
        if stopped := self._filtered(second):
            raise ModelError(
                f"{stopped} That happened twice, and neither reply was used. Check the goal and "
                "the files that it reads against the provider's rules."
            )
        return replace(second, usage=first.usage + second.usage)

    def _filtered(self, reply: Reply) -> str | None:
        """In words, how a content filter or a refusal ended the reply, if one did."""
        if refusal := as_text(reply.message.get("refusal")).strip():
            return f'{self.name} sent a refusal: "{self._endpoint.safe(refusal, 200)}".'
        if chat.FILTERED.search(reason := reply.finish_reason or ""):
            named = self._endpoint.safe(reason, 80)
            return f"The provider's content filter stopped the reply of {self.name} ({named})."
        return None

    async def _attempt(
        self, request: Request, on_text: OnText | None, report: OnFault, stall: float
    ) -> Reply:
        while True:  # goes round only after giving up something that the body held
            use_responses = self._responses_for_tools if request.tools else self._responses_always
            dialect = self._dialect
            sent = self._fields(request, use_responses, stream=on_text is not None)
            try:
                body = await self._exchange(request, sent, use_responses, on_text, stall)
                return self._reply(request, body, use_responses)
            except Refusal as refusal:
                if (garbled := refusal.garbled_output()) is not None:
                    # The model's mistake, not the server's: asking again as before would repeat it.
                    body = {"choices": [{"message": {"content": garbled}}]}
                    return self._reply(request, body, use_responses)
                change = self._adapt_messages(refusal, request, dialect) or self._adapt_fields(
                    refusal, sent, use_responses
                )
                if change is None:
                    raise diagnose(refusal, sent, self._endpoint) from None
                report(Fault(f"{self.name} {change}.", 0))

    async def _exchange(
        self,
        request: Request,
        sent: Json,
        use_responses: bool,
        on_text: OnText | None,
        stall: float,
    ) -> Json:
        transcript, post = self._transcript(request, use_responses), self._transport.post
        if use_responses:
            data = transcript.request(sent, "input")
            body = await post(responses.PATH, data, responses.ResponseStream(on_text), stall)
            return responses.as_chat_body(body)
        data = transcript.request(sent, "messages", self._dialect.cached_end(request))
        return await post(chat.PATH, data, chat.ChatStream(on_text), stall)

    def _transcript(self, request: Request, use_responses: bool) -> Transcript:
        dialect, has_tools = self._dialect, bool(request.tools)

        def translate(message: Message) -> list[Json]:
            if use_responses:
                return responses.items(dialect.accepted(message))
            return [dialect.message(message, has_tools)]

        return self._transcripts.of(
            request.messages, (dialect, has_tools, use_responses), translate
        )

    def _reply(self, request: Request, body: Json, use_responses: bool) -> Reply:
        message, finish_reason = chat.read_reply(body, self._endpoint.url)
        transcript = self._transcript(request, use_responses)
        usage = self._billing.usage(as_dict(body.get("usage")), request, transcript, message)
        reply = Reply(message, finish_reason, usage)
        if request.tools:
            self._tool_watch.check_reply(request, body, reply)
        if self._endpoint.provider is not EMBEDDED:
            require_whole_prompt(self._endpoint, body, request, transcript)
        return reply

    def _fields(self, request: Request, use_responses: bool, *, stream: bool) -> Json:
        """The request's body, but for its messages."""
        body = {"model": self._endpoint.model} | self._sampling(request)
        body |= responses.fields(request) if use_responses else self._dialect.fields(request)
        if limit := min(filter(None, (body.pop("max_tokens", 0), self._affordable)), default=0):
            body[self._token_limit_name(use_responses)] = limit
        if "reasoning_effort" in body and (use_responses or self._endpoint.provider is OPENROUTER):
            body["reasoning"] = {"effort": body.pop("reasoning_effort")}
        if stream and "stream" not in self._refused:
            body["stream"] = True
            if not use_responses:
                body["stream_options"] = {"include_usage": True}
        return {key: value for key, value in body.items() if key not in self._refused}

    def _sampling(self, request: Request) -> Json:
        sampling = {key: value for key, value in request.sampling.items() if value is not None}
        greedy = self._endpoint.provider is EMBEDDED and "temperature" not in sampling
        if greedy and request.variation:
            sampling = RESAMPLING | sampling
        if "seed" in sampling:
            sampling["seed"] += request.variation
        return self._default_sampling | sampling

    def _token_limit_name(self, use_responses: bool) -> str:
        if use_responses:
            return "max_output_tokens"
        usual = "max_completion_tokens" if self._endpoint.provider is OPENAI else "max_tokens"
        return _OTHER_NAME[usual] if usual in self._refused else usual

    def _adapt_messages(self, refusal: Refusal, request: Request, used: chat.Dialect) -> str | None:
        """Remembers a form of the conversation that the server may take, and says what it is."""
        if refusal.wants_reasoning_back() and not used.reasoning_filler:
            self._dialect = replace(self._dialect, reasoning_filler=" ")
            return "needs reasoning_content on every turn, so a blank one is sent from now on"
        if refusal.rejects_old_reasoning() and used.keeps_reasoning:
            self._dialect = replace(self._dialect, keeps_reasoning=False)
            return "does not take its earlier reasoning back, so that is left out from now on"
        has_choice_at_root = "anyOf" in (request.reply_schema or ())
        if has_choice_at_root and refusal.wants_object_schema() and not used.nests_schema:
            self._dialect = replace(self._dialect, nests_schema=True)
            return "does not take anyOf at the root of a schema, so it is nested from now on"
        shows_images = any(image_urls(message.get("content")) for message in request.messages)
        if shows_images and refusal.rejects_images() and used.keeps_images:
            self._dialect, self.takes_images = replace(self._dialect, keeps_images=False), False
            return "does not take images, so it is told that they are left out"
        return None

    def _adapt_fields(self, refusal: Refusal, sent: Json, used_responses: bool) -> str | None:
        """The same for the rest of the request."""
        if not used_responses and refusal.wants_responses_api():
            self._responses_for_tools = True
            self._responses_always = self._responses_always or "tools" not in sent
            return "needs the Responses API, which is used from now on"
        # Each reply lowers the credit, so some room is left for the next.
        limit, name = refusal.affordable_tokens() * 4 // 5, self._token_limit_name(used_responses)
        is_lower = limit < sent.get(name, math.inf)
        if is_lower and limit >= _SHORTEST_USEFUL_REPLY and name not in self._refused:
            self._affordable = limit
            return f"is short of credit, so its replies are limited to {limit:,} tokens from now on"
        parameter = refusal.refused_parameter(sent)
        if parameter is None:
            return None
        self._refused.add(parameter)
        other = _OTHER_NAME.get(parameter)
        if other and other not in self._refused:
            return f"does not take {parameter}, so it is sent as {other} from now on"
        shown = "reasoning_effort" if parameter == "reasoning" else parameter
        return f"does not take {shown}, so it is left out from now on"


def _notices(endpoint: Endpoint, choice: ModelChoice, facts: ServerFacts) -> list[str]:
    if endpoint.provider is ANTHROPIC:
        return [
            "Anthropic's OpenAI-compatible API has no prompt caching, so a long run costs several "
            "times more than it need. --model openrouter:anthropic/NAME uses the cache."
        ]
    if facts.window and choice.context and choice.context > facts.window:
        return [
            f"Ollama gives {endpoint.model} a window of {facts.window:,} tokens, so that is used "
            f"in place of {choice.context:,}. To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH."
        ]
    if facts.assumed_window and not (facts.window or choice.context):
        return [
            f"Ollama did not say how large its window is, so {facts.assumed_window:,} tokens are "
            "assumed. If you know it, set --limit context=TOKENS."
        ]
    return []


class _Billing:
    """The tokens and the cost of each reply."""

    def __init__(self, endpoint: Endpoint, price: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._price = price
        provider = endpoint.provider
        self._free = provider is EMBEDDED or endpoint.is_self_hosted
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

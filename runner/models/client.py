"""A model behind an OpenAI-compatible server, and what has been learned about that server."""

from collections.abc import Callable

from runner.models import chat, responses
from runner.models.backoff import Backoff, Timeouts
from runner.models.choice import ModelChoice
from runner.models.dropped_tools import ToolWatch
from runner.models.endpoint import Endpoint
from runner.models.failures import USE_TEXT, Passing, Refusal, diagnose
from runner.models.interface import Fault, Reply, Request, Unsupported
from runner.models.metering import Meter
from runner.models.providers import EMBEDDED, OPENAI
from runner.models.shapes import Json, as_dict
from runner.models.streaming import ChatStream
from runner.models.transport import Assembler, Transport

_RESAMPLING_TEMPERATURE = 0.7
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

OnText = Callable[[str], None]
OnFault = Callable[[Fault], None]


class ServedModel:
    def __init__(
        self, endpoint: Endpoint, transport: Transport, choice: ModelChoice, timeouts: Timeouts
    ) -> None:
        self._endpoint = endpoint
        self._transport = transport
        self._stall = timeouts.stall
        self._meter = Meter(endpoint, choice.price)
        self._tool_watch = ToolWatch(endpoint, transport)
        outside = endpoint.provider is not EMBEDDED
        self._backoff = Backoff(endpoint.url, timeouts.call, may_recover=outside)
        self._refused: set[str] = set()
        self._responses_always = False
        self._responses_for_tools = endpoint.provider is OPENAI and responses.needed_for_tools(
            endpoint.model
        )
        self.name = endpoint.name
        self.context = choice.context or self._meter.window
        self.schema_style = endpoint.provider.schema_style
        self.priced = self._meter.priced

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
        report = on_fault or (lambda fault: None)
        stall = self._stall

        async def attempt() -> Reply:
            nonlocal stall
            try:
                return await self._attempt(request, on_text, report, stall)
            except Passing as fault:
                if fault.stalled:  # some servers go quiet while they think or write a call
                    stall *= 2
                raise

        return await self._backoff.call(attempt, report)

    async def _attempt(
        self, request: Request, on_text: OnText | None, report: OnFault, stall: float
    ) -> Reply:
        while True:  # goes round only after giving up something that the body held
            use_responses = self._responses_for_tools if request.tools else self._responses_always
            sent = self._body(request, use_responses, stream=on_text is not None)
            try:
                body = await self._exchange(sent, use_responses, on_text, stall)
                return self._reply(request, body)
            except Refusal as refusal:
                if (garbled := refusal.garbled_output()) is not None:
                    # The model's mistake, not the server's: asking again as before would repeat it.
                    return self._reply(request, {"choices": [{"message": {"content": garbled}}]})
                change = self._adapt(refusal, sent, use_responses)
                if change is None:
                    raise diagnose(refusal, sent, self._endpoint) from None
                report(Fault(f"{self.name} {change}.", 0))

    async def _exchange(
        self, sent: Json, use_responses: bool, on_text: OnText | None, stall: float
    ) -> Json:
        assembler: Assembler = (responses.ResponseStream if use_responses else ChatStream)(on_text)
        path = responses.PATH if use_responses else chat.PATH
        body = await self._transport.post(path, sent, assembler, stall)
        return responses.as_chat_body(body) if use_responses else body

    def _reply(self, request: Request, body: Json) -> Reply:
        message, finish_reason = chat.read_reply(body, self._endpoint.url)
        usage = self._meter.usage(as_dict(body.get("usage")), request, message)
        reply = Reply(message, finish_reason, usage)
        if request.tools:
            self._tool_watch.check_reply(request, body, reply)
        return reply

    def _body(self, request: Request, use_responses: bool, *, stream: bool) -> Json:
        if use_responses:
            body = responses.request_body(request, self._endpoint.model)
        else:
            body = chat.request_body(request, self._endpoint)
        body |= self._sampling(request)
        if "max_tokens" in body:
            limit = body.pop("max_tokens")
            body[self._token_limit_name(use_responses)] = limit
        if stream and "stream" not in self._refused:
            body["stream"] = True
            if not use_responses:
                body["stream_options"] = {"include_usage": True}
        return {key: value for key, value in body.items() if key not in self._refused}

    def _sampling(self, request: Request) -> Json:
        sampling = {key: value for key, value in request.sampling.items() if value is not None}
        greedy = self._endpoint.provider is EMBEDDED and "temperature" not in sampling
        if greedy and request.variation:
            sampling = {"temperature": _RESAMPLING_TEMPERATURE, "seed": 0} | sampling
        if "seed" in sampling:
            sampling["seed"] += request.variation
        return sampling

    def _token_limit_name(self, use_responses: bool) -> str:
        if use_responses:
            return "max_output_tokens"
        usual = "max_completion_tokens" if self._endpoint.provider is OPENAI else "max_tokens"
        return _OTHER_NAME[usual] if usual in self._refused else usual

    def _adapt(self, refusal: Refusal, sent: Json, used_responses: bool) -> str | None:
        """Remembers a way round the refusal, if there is one, and says what it is."""
        if not used_responses and refusal.wants_responses_api():
            self._responses_for_tools = True
            self._responses_always = self._responses_always or "tools" not in sent
            return "needs the Responses API, which is used from now on"
        parameter = refusal.refused_parameter(sent)
        if parameter is None:
            return None
        self._refused.add(parameter)
        other = _OTHER_NAME.get(parameter)
        if other and other not in self._refused:
            return f"does not take {parameter}, so it is sent as {other} from now on"
        return f"does not take {parameter}, so it is left out from now on"

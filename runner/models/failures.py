"""What a server's error means: whether to try again, and what the user can do about it."""

import asyncio
import math
import os
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from runner.errors import SetupError
from runner.models.choice import EMBEDDED, LMSTUDIO, OLLAMA, Endpoint
from runner.models.interface import ContextOverflow, Fault, ModelError, NoAccess, Reply, Unsupported
from runner.models.json_values import Json, as_count, as_dict, as_dicts, as_text

FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
ATTEMPTS = 6  # about 15 s of waiting
PATIENT_ATTEMPTS = 14  # about four minutes
UNREACHABLE_SECONDS = 1.0

USE_TEXT = "Use --protocol text, which works with any model."
CHECK_URL = "Check that the base URL is the server's OpenAI-compatible API; most end in /v1."

_NO_CREDIT = (
    r"insufficient[_ ](quota|balance|credits|funds)|credit[_ ]balance|spend_limit|billing_hard"
)
_BAD_KEY = r"api[_ -]?key.{0,12}(not valid|invalid|expired)|(invalid|incorrect)[_ ](x-)?api[_ -]key"
_NO_MODEL = (
    r"model_not_found|not a valid model|(unknown|invalid|no such) model|model not exist"
    r"|model\b.{0,120}(not found|does not exist)"
)
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length"
    r"|(prompt|input) (is )?too (long|large)|input token count.{0,40}exceeds|too many tokens"
    r"|exceed.{0,60}context (size|window|length|limit)|context (size|window|length).{0,30}exceed"
    r"|context length (of|is) only|longer than.{0,30}context|reduce the length of the messages"
    r"|greater than the context length|n_keep.{0,20}>= ?n_ctx|reached context length"
    r"|context (the )?overflow|larger context length"
)
_WINDOW = (
    r"(?:context (?:length|size|window|limit)|(?:model|prompt) length|tokens allowed|limit of"
    r"|n_ctx)"
    r"(?: is| of| only|:)* \(?(\d[\d,]{2,10})(?![\d,]| \+)|> (\d{3,9})"
)
_OVER_RATE = r"request too large(?:.*?limit:? (\d{3,9}))?"
_REFUSES = (
    r"unsupported|(not|n't) (currently |yet )?(be )?(support|allow|permit|accept|implement)"
    r"|unknown|unrecogni[sz]ed|unexpected|unavailable|not available|extra[_ ]|deprecated"
    r"|only the default|cannot both|must be verified"
)
_TOOL_FLAGS = r"--jinja|enable-auto-tool-choice|tool-call-parser|support tool use"
_TOOLS = r"\btools?\b|tool_choice|function.calling"
_SCHEMA = r"response_format|json_schema|text\.format|structured output|grammar|schema conversion"
_GARBLED = (
    r"tool_use_failed|error parsing tool call|failed to parse (input at pos|tool call)"
    r"|output that does not match the expected"
)
_EFFORT = r"reasoning.effort|(support|invalid) (thinking|reasoning|think value)"
_FILTER = r"content.?(filter|policy|management policy)|flagged|prohibited_content"
_STATUS_OF_KIND = {
    "invalid_request": 400,
    "invalid_prompt": 400,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    "rate_limit": 429,
}
_OPTIONAL = (
    "temperature",
    "top_p",
    "seed",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "stream_options",
    "stream",
    "include",
    "store",
    "reasoning_effort",
    "reasoning",
)


@dataclass(eq=False)
class TransientError(Exception):
    """A failure that another attempt may not meet."""

    message: str
    remedy: str = "Try again later, or choose another model."
    retry_after: float | None = None
    unreachable: bool = False
    starting_up: bool = False
    stalled: bool = False

    def __str__(self) -> str:
        return self.message


class Refusal(Exception):
    """An error that the server stated, in an HTTP status or inside a 200."""

    def __init__(self, status: int, body: Any, retry_after: float | None = None) -> None:
        outer = next(iter(as_dicts(body)), {})  # Gemini wraps its errors in an array
        self.fields = as_dict(outer.get("error")) or outer
        self.text = _wording(self.fields) if outer else as_text(body)
        self.retry_after = retry_after or _retry_delay(self.fields)
        self.status = status
        labels = (self.fields.get(key) for key in ("type", "code", "param"))
        self._evidence = " ".join([*(str(x)[:100] for x in labels if x), self.text[:2000]])
        self.meant_status = self._status_inside() if status < 300 else status

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._evidence, re.IGNORECASE))

    def _status_inside(self) -> int:
        code = str(self.fields.get("code"))
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        return next((status for kind, status in _STATUS_OF_KIND.items() if self.says(kind)), 500)

    def refused_parameter(self, sent: Json) -> str | None:
        """An optional parameter of the request that the server says it does not take."""
        if self.meant_status in (400, 422) and self.says(_EFFORT):
            return next((name for name in ("reasoning_effort", "reasoning") if name in sent), None)
        if self.meant_status == 429 or not self.says(_REFUSES):
            return None
        # An outage's wording ("unexpected end of stream") must not cost a parameter.
        if self.meant_status >= 500 and not self.says("unsupported|not support"):
            return None
        return next(
            (name for name in _OPTIONAL if name in sent and self.says(rf"\b{name}\b")), None
        )

    def wants_responses_api(self) -> bool:
        return self.meant_status in (400, 404) and self.says("v1/responses|the responses api")

    def wants_reasoning_back(self) -> bool:
        return self.says(
            "reasoning_content.{0,60}(must be passed|missing)|missing .?reasoning_content"
        )

    def rejects_old_reasoning(self) -> bool:
        """Signed reasoning is tied to the prompt before it, which compaction changes."""
        stale = (
            "signature.{0,20}thinking|thinking.{0,60}cannot be modified|invalid_encrypted_content"
        )
        unknown = self.says("reasoning_(content|details)") and self.says(_REFUSES)
        return self.meant_status in (400, 422) and (unknown or self.says(stale))

    def wants_object_schema(self) -> bool:
        return self.says(_SCHEMA) and self.says("anyOf|type.{1,6}object")

    def rejects_images(self) -> bool:
        about_images = self.says("image|vision|multi-?modal")
        return about_images and self.says(f"{_REFUSES}|only supported|no endpoints|not a multi")

    def affordable_tokens(self) -> int:
        """OpenRouter reserves credit for the longest reply, and says how much it can cover."""
        found = re.search(r"can only afford (\d[\d,]{0,11})", self._evidence)
        return int(found[1].replace(",", "")) if found else 0

    def garbled_output(self) -> str | None:
        """What the model wrote, if it was the model's own call that the server could not parse."""
        return as_text(self.fields.get("failed_generation")) if self.says(_GARBLED) else None


def _retry_delay(error: Json) -> float | None:
    """Gemini's wait, which is in the body and not in a header."""
    delays = (as_text(detail.get("retryDelay")) for detail in as_dicts(error.get("details")))
    return next((float(d[:-1]) for d in delays if re.fullmatch(r"\d{1,9}(\.\d+)?s", d)), None)


def _wording(error: Json) -> str:
    said = error.get("message") or error.get("error") or error.get("detail")
    # FastAPI lists its complaints, each with the offending input, which is left out here.
    complaints = as_dicts(as_dict(said).get("detail", said))
    text = as_text(said) or "; ".join(f"{c.get('loc', '')} {c.get('msg', '')}" for c in complaints)
    upstream = as_text(as_dict(error.get("metadata")).get("raw"))  # OpenRouter
    return f"{text} {upstream}".strip()


def diagnose(refusal: Refusal, sent: Json, endpoint: Endpoint) -> TransientError | ModelError:
    status = refusal.meant_status
    words = endpoint.safe(refusal.text).rstrip(".")
    how = f"HTTP {refusal.status}" if refusal.status >= 300 else "with an error"
    said = f"{endpoint.url} answered {how}{': ' if words else ''}{words}."
    if status == 402 or refusal.says(_NO_CREDIT):
        return NoAccess(f"{said} The account has no credit: add some, or choose another model.")
    if status in (413, 429) and (limit := re.search(_OVER_RATE, refusal.text[:2000], re.I)):
        remedy = "No wait will let it through: it is more than the account may send in a minute."
        return ContextOverflow(f"{said} {remedy}", int(limit[1]) if limit[1] else None)
    if status == 429:
        return TransientError(said, "Wait, or run fewer goals at once.", refusal.retry_after)
    if status == 413 or refusal.says(_OVERFLOW):
        remedy = "The prompt does not fit the model's window: set --limit context=TOKENS."
        return ContextOverflow(f"{said} {remedy}", _window(refusal))
    if status in (400, 403) and refusal.says(_FILTER):
        return ModelError(
            f"{said} The provider's content filter refused the prompt. Check the goal and the "
            "files that it reads against the provider's rules."
        )
    if status in (401, 403) or refusal.says(_BAD_KEY):
        return NoAccess(f"{said} {_key_remedy(endpoint)}")
    if lacking := _lacking_feature(refusal, sent):
        return Unsupported(f"{said} {endpoint.name} cannot {lacking} here. {USE_TEXT}")
    if status != 501 and (status >= 500 or status in (408, 409, 425)):
        loading = refusal.says("loading model|model is (currently )?loading")
        return TransientError(said, retry_after=refusal.retry_after, starting_up=loading)
    if refusal.says(_NO_MODEL) or (status == 404 and refusal.says(r"\bmodel")):
        pull = f", or run: ollama pull {endpoint.model}" if endpoint.provider is OLLAMA else "."
        return NoAccess(f'{said} Check the model name "{endpoint.model}" in --model{pull}')
    if status in (404, 405, 501):
        return NoAccess(f"{said} {CHECK_URL} Check the name in --model too.")
    return ModelError(f"{said} Check the model's name and the goal's sampling settings.")


def _lacking_feature(refusal: Refusal, sent: Json) -> str | None:
    about_request = refusal.meant_status < 500 or refusal.says("unsupported|not support|conversion")
    refuses_tools = about_request and refusal.says(_TOOLS) and refusal.says(_REFUSES)
    if "tools" in sent and (refuses_tools or refusal.says(_TOOL_FLAGS)):
        return "take native tool calls"
    bound = "response_format" in sent or "text" in sent
    if bound and ((about_request and refusal.says(_SCHEMA)) or refusal.says("no endpoints.*param")):
        return "bind its replies to a schema"
    return None


def _window(refusal: Refusal) -> int | None:
    if stated := as_count(refusal.fields.get("n_ctx")):
        return stated
    found = re.search(_WINDOW, refusal.text[:2000], re.IGNORECASE)
    return int((found[1] or found[2]).replace(",", "")) if found else None


def unreachable_remedy(endpoint: Endpoint) -> str:
    if endpoint.provider is EMBEDDED:
        return "The embedded model has stopped, perhaps for lack of memory. Free some and resume."
    if endpoint.provider is OLLAMA:
        return "Start Ollama (ollama serve), or give its address in OLLAMA_HOST or --base-url."
    if endpoint.provider is LMSTUDIO:
        return "Start LM Studio's server, or give its address in LMSTUDIO_HOST or --base-url."
    if endpoint.is_providers_own:
        return "Check this machine's connection, and HTTPS_PROXY if it needs a proxy."
    return "Check that the server is running, and that --base-url and any proxy are right."


def _key_remedy(endpoint: Endpoint) -> str:
    if endpoint.headers and endpoint.authorization is None:
        return f"Check the headers that you set: {', '.join(endpoint.headers)}."
    if endpoint.authorization is None:
        variable = f"set {endpoint.key_env}, or " if endpoint.key_env else ""
        return f"No API key was sent: {variable}name the key's variable with --api-key-env NAME."
    if endpoint.authorization.startswith("Basic"):
        return "Check the user name and password in the base URL."
    return f"Check that the API key in {endpoint.key_env} is valid and may use this model."


@dataclass(frozen=True)
class Timeouts:
    call: float
    """For one call with all its retries."""
    stall: float
    """For silence in a reply that has begun."""

    @classmethod
    def from_environment(cls) -> "Timeouts":
        call = _seconds("RUNNER_MODEL_TIMEOUT", 1200)
        return cls(call, _seconds("RUNNER_MODEL_STALL", min(60, call / 3)))


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise SetupError(f"{variable} is {text!r}. Set it to a number of seconds above 0.")
    return seconds


class Backoff:
    """One server's retry policy.

    A server that has worked is waited for, since the user may have walked away. One that never
    has is more likely a mistake in the set-up, and the user is still watching.
    """

    def __init__(self, url: str, seconds: float, *, may_recover: bool) -> None:
        self._url = url
        self._seconds = seconds
        self._may_recover = may_recover
        self._has_worked = False

    async def call(
        self, attempt: Callable[[], Awaitable[Reply]], on_fault: Callable[[Fault], None]
    ) -> Reply:
        deadline = asyncio.timeout(self._seconds)
        retrying = AsyncRetrying(
            sleep=asyncio.sleep,
            retry=retry_if_exception_type(TransientError),
            wait=_wait,
            stop=self._should_stop,
            before_sleep=lambda state: self._report(state, on_fault),
            retry_error_callback=self._give_up,
        )
        try:
            async with deadline:
                reply: Reply = await retrying(attempt)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ModelError(
                f"{self._url} gave no complete reply in {self._seconds:g} s. If the server is "
                "only slow, set RUNNER_MODEL_TIMEOUT to more seconds."
            ) from None
        self._has_worked = self._may_recover
        return reply

    def _report(self, state: RetryCallState, on_fault: Callable[[Fault], None]) -> None:
        fault = _fault(state)
        if self._has_worked or not fault.unreachable:  # or the error would say it again at once
            on_fault(Fault(str(fault), state.upcoming_sleep))

    def _should_stop(self, state: RetryCallState) -> bool:
        fault = _fault(state)
        next_attempt_at = (state.seconds_since_start or 0) + state.upcoming_sleep
        if next_attempt_at >= self._seconds:
            return True
        if self._has_worked or fault.starting_up:
            return state.attempt_number >= PATIENT_ATTEMPTS
        if fault.unreachable and next_attempt_at > UNREACHABLE_SECONDS:
            return True
        return state.attempt_number >= ATTEMPTS

    def _give_up(self, state: RetryCallState) -> None:
        self._has_worked = False  # later runs need not each sit out the same outage
        fault, attempts = _fault(state), state.attempt_number
        tried = f" Gave up after {attempts} attempts." if attempts > 1 else ""
        asked = f" It asks for a wait of {fault.retry_after:.0f} s." if fault.retry_after else ""
        raise ModelError(f"{fault}{tried}{asked} {fault.remedy}")


def _fault(state: RetryCallState) -> TransientError:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, TransientError)
    return fault


def _wait(state: RetryCallState) -> float:
    if asked := _fault(state).retry_after:
        return asked + random.uniform(0, FIRST_WAIT / 2)
    doubling = wait_exponential(multiplier=FIRST_WAIT, max=LONGEST_WAIT)
    return doubling(state) * random.uniform(0.7, 1)

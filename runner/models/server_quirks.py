"""What llama.cpp, Ollama and their like do without a word, and what they say when asked."""

import asyncio
import json
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.models.choice import EMBEDDED, GENERIC, Endpoint
from runner.models.failures import USE_TEXT
from runner.models.interface import ContextOverflow, Reply, Request, Unsupported
from runner.models.json_values import Json, as_count, as_dict, as_dicts, as_text
from runner.models.transcript import Transcript, count_words

if TYPE_CHECKING:
    from runner.models.transport import Transport

_OLLAMA_WINDOW = 4096
_OLLAMA_SAMPLING = {"temperature": 0.7, "top_p": 0.9}
_LOAD_SECONDS = 120
_SMALLEST_WINDOW = 504  # a lower count is made up, or is what a cache left over
_MARGIN = 0.85
_PARAMETER = re.compile(r"^\s*(temperature|top_p|num_ctx)\s+(\d{1,9}(?:\.\d+)?)\s*$", re.M)


@dataclass
class ServerFacts:
    window: int | None = None
    """The most that the server will take, where it has said so."""
    assumed_window: int | None = None
    sampling: Json = field(default_factory=dict)
    """To send where the user set nothing."""
    takes_images: bool | None = None


async def ask_ollama(endpoint: Endpoint, transport: "Transport") -> ServerFacts:
    """Its /v1 drops old messages silently, and samples at 1.0 whatever the model's own settings."""
    facts = ServerFacts(sampling=dict(_OLLAMA_SAMPLING))
    model = {"model": endpoint.model}
    running = await transport.probe("/api/ps")
    is_ollama = "models" in running or "version" in await transport.probe("/api/version")
    shown = await transport.probe("/api/show", model) if is_ollama else {}
    settings = {
        key: float(value) for key, value in _PARAMETER.findall(as_text(shown.get("parameters")))
    }
    window = int(settings.pop("num_ctx", 0))
    facts.sampling |= settings
    if isinstance(capabilities := shown.get("capabilities"), list):
        facts.takes_images = "vision" in capabilities
    lengths = [
        v for k, v in as_dict(shown.get("model_info")).items() if k.endswith(".context_length")
    ]
    trained = as_count(lengths[0]) if lengths else None
    if endpoint.model.endswith("cloud"):
        facts.window = trained
        return facts
    window = window or _loaded_window(running, endpoint.model)
    if shown and not window:
        # The default depends on the server's memory and settings, and shows only once it is loaded.
        await transport.probe("/api/generate", model, _LOAD_SECONDS)
        window = _loaded_window(await transport.probe("/api/ps"), endpoint.model)
    facts.window = min(window, trained or window) or None
    setting = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    facts.assumed_window = (setting.isdecimal() and int(setting)) or _OLLAMA_WINDOW
    return facts


def _loaded_window(running: Json, name: str) -> int:
    for model in as_dicts(running.get("models")):
        loaded = as_text(model.get("name") or model.get("model"))
        if loaded.lower().removesuffix(":latest") == name.lower().removesuffix(":latest"):
            return as_count(model.get("context_length")) or 0
    return 0


class ToolWatch:
    """Notices a llama.cpp server that throws `tools` away and answers 200."""

    def __init__(self, endpoint: Endpoint, transport: "Transport") -> None:
        self._endpoint = endpoint
        self._transport = transport
        self._lock = asyncio.Lock()
        self._template: Json | None = None if endpoint.provider in (EMBEDDED, GENERIC) else {}
        self._has_called = False

    async def check_server(self) -> None:
        async with self._lock:
            if self._template is None:
                properties = await self._transport.probe("/props")
                self._template = as_dict(properties.get("chat_template_caps"))
        if self._template.get("supports_tool_calls") is False:
            raise self._dropped("its chat template has no tool calls")

    def check_reply(self, request: Request, body: Json, reply: Reply) -> None:
        self._has_called = self._has_called or "tool_calls" in reply.message
        # Only llama.cpp sends `timings`, and its counts are exact; other servers' may be made up.
        if self._has_called or "timings" not in body or reply.usage.tokens_estimated:
            return
        said = (as_text(m.get("content")) for m in request.messages if m["role"] != "assistant")
        # Terse templates leave out up to half of a schema's words.
        schemas = count_words(json.dumps(request.tools, ensure_ascii=False)) // 2
        if (tokens := reply.usage.prompt_tokens) < sum(map(count_words, said)) + schemas:
            raise self._dropped(f"a prompt of {tokens} tokens is too short to have held them")

    def _dropped(self, evidence: str) -> Unsupported:
        return Unsupported(
            f"The server drops the tools sent to {self._endpoint.name}: {evidence}. {USE_TEXT} "
            "Or serve the model with a tool-aware chat template."
        )


def require_whole_prompt(
    endpoint: Endpoint, body: Json, request: Request, sent: Transcript
) -> None:
    """Raises `ContextOverflow` if the server counted too few tokens to have read it all."""
    reported = as_dict(body.get("usage"))
    counted = as_count(reported.get("prompt_tokens")) or 0
    if counted < _SMALLEST_WINDOW:
        return
    # Some servers leave what they had cached out of the count, and report it apart.
    apart = sum(
        as_count(reported.get(f"cache_{use}_input_tokens")) or 0 for use in ("read", "creation")
    )
    cached = as_count(as_dict(reported.get("prompt_tokens_details")).get("cached_tokens")) or 0
    if cached > counted:
        apart += cached
    if counted + apart >= _MARGIN * sent.fewest_tokens():
        return
    is_window_size = -counted % 512 <= 4
    if is_window_size or not _fits_a_warm_cache(counted, request, sent):
        raise ContextOverflow(
            f"The server cut the prompt: about {sent.estimated_tokens():,} tokens were sent to "
            f"{endpoint.name}, and it read {counted:,}. Its reply is not used. Give the "
            "model a larger window on the server, or set --limit context=TOKENS.",
            counted,
        )


def _fits_a_warm_cache(counted: int, request: Request, sent: Transcript) -> bool:
    """Other servers leave it out without a word: the system prompt, or all but the last turn."""
    roles = [message["role"] for message in request.messages]
    after_system = 1 if roles[0] == "system" else 0
    latest = max((at for at, role in enumerate(roles) if role == "assistant"), default=after_system)
    if _MARGIN * sent.fewest_tokens(latest) <= counted <= 2 * sent.estimated_tokens(latest):
        return True
    return counted >= _MARGIN * sent.fewest_tokens(after_system)

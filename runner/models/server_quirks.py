"""What llama.cpp and Ollama do without a word, and what they say of themselves when asked."""

import asyncio
import json
import os
import re
from dataclasses import dataclass, field

from runner.models.choice import EMBEDDED, GENERIC
from runner.models.endpoint import Endpoint
from runner.models.failures import USE_TEXT
from runner.models.interface import Reply, Request, Unsupported
from runner.models.json_values import Json, as_count, as_dict, as_dicts, as_text
from runner.models.transcript import count_words
from runner.models.transport import Transport

_OLLAMA_WINDOW = 4096
_OLLAMA_SAMPLING = {"temperature": 0.7, "top_p": 0.9}
_LOAD_SECONDS = 120
_PARAMETER = re.compile(r"^\s*(temperature|top_p|num_ctx)\s+(\d{1,9}(?:\.\d+)?)\s*$", re.M)


@dataclass
class ServerFacts:
    window: int | None = None
    """The most that the server will take, where it has said so."""
    assumed_window: int | None = None
    sampling: Json = field(default_factory=dict)
    """To send where the user set nothing."""
    takes_images: bool | None = None


async def ask_ollama(endpoint: Endpoint, transport: Transport) -> ServerFacts:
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

    def __init__(self, endpoint: Endpoint, transport: Transport) -> None:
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

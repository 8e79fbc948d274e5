"""Notices a llama.cpp server that throws `tools` away and answers 200, at no extra completion."""

import asyncio
import json
import re

from runner.models.endpoint import Endpoint
from runner.models.failures import USE_TEXT
from runner.models.interface import Reply, Request, Unsupported
from runner.models.providers import EMBEDDED, GENERIC
from runner.models.shapes import Json, as_dict, as_text
from runner.models.transport import Transport

_WORD = re.compile(r"[A-Za-z]+")


class ToolWatch:
    def __init__(self, endpoint: Endpoint, transport: Transport) -> None:
        self._endpoint = endpoint
        self._transport = transport
        self._lock = asyncio.Lock()
        self._template: Json | None = None if endpoint.provider in (EMBEDDED, GENERIC) else {}
        self._has_called = False

    async def check_server(self) -> None:
        async with self._lock:
            if self._template is None:
                properties = await self._transport.llama_cpp_properties()
                self._template = as_dict(properties.get("chat_template_caps"))
        if self._template.get("supports_tool_calls") is False:
            raise self._dropped("its chat template has no tool calls")

    def check_reply(self, request: Request, body: Json, reply: Reply) -> None:
        self._has_called = self._has_called or "tool_calls" in reply.message
        # Only llama.cpp sends `timings`, and its counts are exact; other servers' may be made up.
        if self._has_called or "timings" not in body or reply.usage.tokens_estimated:
            return
        if reply.usage.prompt_tokens < _fewest_tokens(request):
            tokens = reply.usage.prompt_tokens
            raise self._dropped(f"a prompt of {tokens} tokens is too short to have held them")

    def _dropped(self, evidence: str) -> Unsupported:
        return Unsupported(
            f"The server drops the tools sent to {self._endpoint.name}: {evidence}. {USE_TEXT} "
            "Or serve the model with a tool-aware chat template."
        )


def _fewest_tokens(request: Request) -> int:
    """A word takes at least a token. Terse templates leave out up to half of a schema's words."""
    said = " ".join(as_text(m.get("content")) for m in request.messages if m["role"] != "assistant")
    schemas = json.dumps(request.tools, ensure_ascii=False)
    return len(_WORD.findall(said)) + len(_WORD.findall(schemas)) // 2

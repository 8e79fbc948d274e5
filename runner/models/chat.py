"""The Chat Completions API: the request's body, and a reply made regular."""

import json
from typing import Any

from runner.models.endpoint import Endpoint
from runner.models.failures import CHECK_URL, Passing, Refusal
from runner.models.interface import Message, Request
from runner.models.providers import DEEPSEEK, GEMINI, OPENROUTER, Provider
from runner.models.responses import REASONING_FIELD
from runner.models.shapes import Json, as_dict, as_dicts, as_text, well_formed

PATH = "/chat/completions"

# Google's documented stand-in, for calls that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def request_body(request: Request, endpoint: Endpoint) -> Json:
    body: Json = {"model": endpoint.model, "messages": _messages(request, endpoint.provider)}
    if request.tools:
        body["tools"] = request.tools
    if request.reply_schema is not None:
        schema: Json = {"name": "reply", "schema": request.reply_schema}
        if endpoint.provider.schema_style == "strict":
            schema["strict"] = True
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if endpoint.provider is OPENROUTER:  # or it may route to a host that ignores the schema
            body["provider"] = {"require_parameters": True}
    return body


def _messages(request: Request, provider: Provider) -> list[Message]:
    messages = [
        _without_reasoning_items(m) if REASONING_FIELD in m else m for m in request.messages
    ]
    if provider is DEEPSEEK and request.tools:
        return [_with_reasoning(m) if m["role"] == "assistant" else m for m in messages]
    if provider is GEMINI:
        return [_with_signature(m) if m.get("tool_calls") else m for m in messages]
    return messages


def _without_reasoning_items(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != REASONING_FIELD}


def _with_reasoning(message: Message) -> Message:
    return message | {"reasoning_content": message.get("reasoning_content") or ""}


def _with_signature(message: Message) -> Message:
    first, *others = message["tool_calls"]  # of parallel calls, Gemini signs only the first
    return message | {"tool_calls": [{"extra_content": _NO_SIGNATURE} | first, *others]}


def read_reply(body: Json, url: str) -> tuple[Message, str | None]:
    """The assistant message and the reason that it ended."""
    choice = next(iter(as_dicts(body.get("choices"))), {})
    finish_reason = as_text(choice.get("finish_reason")) or None
    if choice.get("error"):
        raise Refusal(200, choice)
    if finish_reason in ("error", "insufficient_system_resource"):
        raise Passing(f"{url} failed partway through its reply.")
    if not isinstance(choice.get("message"), dict) and finish_reason != "content_filter":
        raise Passing(f"{url} answered with no choices that hold a message.", CHECK_URL)
    return _regular(as_dict(choice.get("message"))), finish_reason


def _regular(raw: Json) -> Message:
    text = as_text(raw.get("content")) or as_text(raw.get("refusal"))
    message = {k: well_formed(v) if isinstance(v, str) else v for k, v in raw.items()}
    message["role"] = "assistant"
    message["content"] = well_formed(text) if text or raw.get("content") == "" else None
    calls = as_dicts(message.pop("tool_calls", None))
    old_style_calls = [{"function": f} for f in as_dicts(message.pop("function_call", None))]
    if calls or old_style_calls:
        message["tool_calls"] = [_regular_call(call) for call in calls or old_style_calls]
    return message


def _regular_call(raw: Json) -> Json:
    function = as_dict(raw.get("function"))
    return {key: value for key, value in raw.items() if key != "index"} | {
        "id": well_formed(as_text(raw.get("id"))),
        "type": "function",
        "function": {
            "name": well_formed(as_text(function.get("name"))),
            "arguments": well_formed(_arguments_text(function.get("arguments"))),
        },
    }


def _arguments_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps({} if arguments is None else arguments, ensure_ascii=False)

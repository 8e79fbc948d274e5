"""The Chat Completions API: a request in one server's dialect, and a reply made regular."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runner.models import responses
from runner.models.choice import GEMINI, OPENROUTER, Provider
from runner.models.failures import CHECK_URL, Refusal, TransientError
from runner.models.interface import Message, Request
from runner.models.json_values import Json, as_dict, as_dicts, as_text, image_urls, well_formed

PATH = "/chat/completions"
FILTERED = re.compile(
    r"(?i)filter|refus|safety|recitation|prohibited|blocklist|blocked|spii|guardrail|sensitive"
    r"|moderat"
)
"""The finish reasons with which providers say that a filter or a refusal ended the reply."""

_CUT_OFF = re.compile(r"(?i)length|max_(?:output_)?tokens|context_window")
_REASONING_FIELDS = (
    *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),
    responses.REASONING_FIELD,
)
# Google's documented stand-in, for calls that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_NO_IMAGE = "\n[An image is left out here, because this model cannot see images.]"
# Servers repeat these in every chunk of a stream; any other text arrives in pieces.
_LABELS = {"role", "id", "type", "format", "channel", "thought_signature"}


@dataclass(frozen=True)
class Dialect:
    """How one server wants a request: from its preset, and from what it has refused."""

    provider: Provider
    reasoning_filler: str | None = None
    """The `reasoning_content` for turns that have none, where the server insists on it."""
    marks_cache: bool = False
    keeps_reasoning: bool = True
    keeps_images: bool = True
    nests_schema: bool = False

    def fields(self, request: Request) -> Json:
        body: Json = {"tools": request.tools} if request.tools else {}
        if (root := request.reply_schema) is not None:
            if self.nests_schema and "anyOf" in root:
                # The parser reads an action under "call", as it does for strict schemas.
                properties = {"call": {"anyOf": root["anyOf"]}}
                root = {key: value for key, value in root.items() if key != "anyOf"}
                root |= {"type": "object", "properties": properties, "required": ["call"]}
            schema: Json = {"name": "reply", "schema": root}
            if self.provider.schema_style == "strict":
                schema["strict"] = True
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
            if self.provider is OPENROUTER:  # or it may route to a host that ignores the schema
                body["provider"] = {"require_parameters": True}
        return body

    def accepted(self, message: Message) -> Message:
        """The message without what the server has refused, whichever API carries it."""
        if not self.keeps_reasoning:
            message = {key: v for key, v in message.items() if key not in _REASONING_FIELDS}
        if not self.keeps_images and image_urls(message.get("content")):
            message = message | {"content": as_text(message["content"]) + _NO_IMAGE}
        return message

    def message(self, original: Message, has_tools: bool) -> Message:
        message = {
            k: v for k, v in self.accepted(original).items() if k not in responses.OWN_FIELDS
        }
        filler, role = self.reasoning_filler, message.get("role")
        if role == "assistant" and filler is not None and (has_tools or filler):
            message["reasoning_content"] = message.get("reasoning_content") or filler
        if self.provider is GEMINI and message.get("tool_calls"):
            first, *others = message["tool_calls"]  # of parallel calls, Gemini signs only the first
            message["tool_calls"] = [{"extra_content": _NO_SIGNATURE} | first, *others]
        return _cached(message) if self.marks_cache and role == "system" else message

    def cached_end(self, request: Request) -> Message | None:
        """The last message, marked so that the whole prompt is cached, where that takes a mark."""
        if not (self.marks_cache and request.messages):
            return None
        return _cached(self.message(request.messages[-1], bool(request.tools)))


def _cached(message: Message) -> Message:
    if not (content := message.get("content")):
        return message
    *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*parts, last | {"cache_control": {"type": "ephemeral"}}]}


def read_reply(body: Json, url: str) -> tuple[Message, str | None]:
    """The assistant message and the reason that it ended."""
    choice = next(iter(as_dicts(body.get("choices"))), {})
    finish_reason = as_text(choice.get("finish_reason")) or None
    # OpenRouter passes the provider's own reason on beside its own, and Gemini may block a prompt.
    blocked = as_dict(body.get("promptFeedback")).get("blockReason")
    for reason in (choice.get("native_finish_reason"), blocked and f"blocked: {blocked}"):
        if FILTERED.search(as_text(reason)):
            finish_reason = f"content_filter: {as_text(reason)}"
    is_filtered = FILTERED.search(finish_reason or "")
    if finish_reason and not is_filtered and _CUT_OFF.search(finish_reason):
        finish_reason = "length"
    if choice.get("error"):
        raise Refusal(200, choice)
    if finish_reason in ("error", "insufficient_system_resource"):
        raise TransientError(f"{url} failed partway through its reply.")
    if not isinstance(choice.get("message"), dict) and not is_filtered:
        raise TransientError(f"{url} answered with no choices that hold a message.", CHECK_URL)
    return _regular(as_dict(choice.get("message"))), finish_reason


def _regular(raw: Json) -> Message:
    text = as_text(raw.get("content"))
    message = {k: well_formed(v) if isinstance(v, str) else v for k, v in raw.items()}
    message["role"] = "assistant"
    if refusals := [part for part in as_dicts(raw.get("content")) if part.get("refusal")]:
        message["refusal"] = as_text(refusals)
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


class ChatStream:
    """Puts a stream back together, provider fields included."""

    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._body: Json = {}
        self._choice: Json = {}
        self._message: Json = {}
        self._calls: list[Json] = []

    def add(self, event: Json) -> str:
        written = ""
        self._body.update({key: event[key] for key in ("usage", "timings") if event.get(key)})
        for choice in as_dicts(event.get("choices"))[:1]:
            ends = ("finish_reason", "native_finish_reason", "error")
            self._choice.update({key: choice[key] for key in ends if choice.get(key)})
            # A chunk may hold the whole message, which counts only if nothing came before.
            whole = None if self._message or self._calls else choice.get("message")
            delta = dict(as_dict(choice.get("delta") or whole))
            for piece in as_dicts(delta.pop("tool_calls", None)):
                written += as_text(as_dict(piece.get("function")).get("arguments"))
                self._add_call(piece)
            if text := as_text(delta.pop("content", None)):
                delta["content"] = text
                if self._on_text:
                    self._on_text(well_formed(text))
            written += text + as_text(delta.get("reasoning_content") or delta.get("reasoning"))
            _merge(self._message, delta)
        return written

    def _add_call(self, piece: Json) -> None:
        call = next(
            (c for c in reversed(self._calls) if c.get("index") == piece.get("index")), None
        )
        if call is None or _starts_another(piece, call):
            self._calls.append(call := {})
        _merge(call, piece)

    def result(self, *, ended: bool) -> Json | None:
        if not (self._choice or (ended and (self._message or self._calls))):
            return None
        message = self._message | {"tool_calls": self._calls}
        return self._body | {"choices": [self._choice | {"message": message}]}


def _starts_another(piece: Json, call: Json) -> bool:
    """Some servers give every call the same index, or none."""
    function = as_dict(piece.get("function"))
    if not function.get("name"):
        return False
    if piece.get("id") and call.get("id") and piece["id"] != call["id"]:
        return True
    so_far = as_text(as_dict(call.get("function")).get("arguments"))
    return so_far.rstrip().endswith("}") and as_text(function.get("arguments")).startswith('{"')


def _merge(whole: Json, delta: Json) -> None:
    for key, new in delta.items():
        old = whole.get(key)
        if isinstance(old, str) and isinstance(new, str):
            is_label = key in _LABELS or (key == "name" and new == old)
            whole[key] = (old or new) if is_label else old + new
        elif isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif isinstance(old, list) and isinstance(new, list):
            _extend(old, new)
        elif new is not None:
            whole[key] = new


def _extend(items: list[Any], pieces: list[Any]) -> None:
    """A piece with the index and type of the last item continues it, as in `reasoning_details`."""
    for piece in pieces:
        last, fields = as_dict(items[-1] if items else None), as_dict(piece)
        same = "index" in fields and all(last.get(k) == fields.get(k) for k in ("index", "type"))
        if same and "data" not in fields:  # encrypted blocks come whole
            _merge(last, fields)
        else:
            items.append(piece)

"""OpenAI's Responses API, translated to and from the Chat Completions form."""

import re
from collections.abc import Callable

from runner.models.failures import Refusal
from runner.models.interface import Message, Request
from runner.models.json_values import Json, as_dict, as_dicts, as_text, image_urls, well_formed

PATH = "/responses"
REASONING_FIELD = "reasoning_items"
"""The field of an assistant message that carries its encrypted reasoning to the next call."""
OWN_FIELDS = (REASONING_FIELD, "phase", "commentary")
"""What an assistant message holds for this API alone."""


def needed_for_tools(model: str) -> bool:
    """From GPT-5.6 on, Chat Completions takes tools only with reasoning off, if at all."""
    version = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def fields(request: Request) -> Json:
    body: Json = {
        # The step log is the state, so the provider need keep none.
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.tools:
        # Unlike Chat Completions, this API would make the schemas strict unless told not to.
        body["tools"] = [
            {"type": "function", "strict": False} | t["function"] for t in request.tools
        ]
    if request.reply_schema is not None:
        schema = {"name": "reply", "schema": request.reply_schema, "strict": True}
        body["text"] = {"format": {"type": "json_schema"} | schema}
    return body


def items(message: Message) -> list[Json]:
    content: str | list[Json] = as_text(message.get("content"))
    if urls := image_urls(message.get("content")):
        text = [{"type": "input_text", "text": content}] if content else []
        content = text + [{"type": "input_image", "image_url": u, "detail": "auto"} for u in urls]
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        ]
    found: list[Json] = [
        {"role": message["role"], "content": said} | ({"phase": phase} if phase else {})
        for said, phase in (
            (message.get("commentary"), "commentary"),
            (content, message.get("phase")),
        )
        if said
    ]
    for call in message.get("tool_calls") or []:
        found.append({"type": "function_call", "call_id": call["id"]} | call["function"])
    # Reasoning is refused unless the item that it led to follows.
    return [*message.get(REASONING_FIELD, []), *found] if found else []


def as_chat_body(response: Json) -> Json:
    if response.get("error") or response.get("status") == "failed":
        raise Refusal(200, response)
    if not isinstance(response.get("output"), list):
        return {}
    output = as_dicts(response["output"])
    calls = [
        {"id": i.get("call_id"), "function": i} for i in output if i.get("type") == "function_call"
    ]
    message: Message = _said(output, has_calls=bool(calls)) | {"tool_calls": calls}
    if reasoning := [item for item in output if item.get("type") == "reasoning"]:
        message[REASONING_FIELD] = reasoning
    finish_reason = "tool_calls" if calls else "stop"
    if response.get("status") == "incomplete":
        filtered = as_dict(response.get("incomplete_details")).get("reason") == "content_filter"
        finish_reason = "content_filter" if filtered else "length"
    usage = as_dict(response.get("usage"))
    return {
        "choices": [{"message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "cost": usage.get("cost"),
        },
    }


def _said(output: list[Json], *, has_calls: bool) -> Message:
    """The text of a response. Commentary may explain a call, but is never part of an answer."""
    said = [item for item in output if item.get("type") == "message"]
    asides = [item for item in said if item.get("phase") == "commentary"]
    main = [item for item in said if item.get("phase") != "commentary"]
    if has_calls and not main:
        main, asides = asides, []
    parts = [part for item in said for part in as_dicts(item.get("content"))]
    extras = {
        "phase": main and as_text(main[-1].get("phase")),
        "commentary": "\n\n".join(as_text(item.get("content")) for item in asides),
        "refusal": as_text([part for part in parts if part.get("refusal")]),
    }
    text = "\n\n".join(filter(None, (as_text(item.get("content")) for item in main)))
    return {"content": text or None} | {key: value for key, value in extras.items() if value}


class ResponseStream:
    """The last event holds the whole response, so the others are only shown."""

    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._response: Json | None = None

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_text.delta" and self._on_text:
            self._on_text(well_formed(as_text(event.get("delta"))))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = as_dict(event.get("response"))
        return as_text(event.get("delta"))

    def result(self, *, ended: bool) -> Json | None:
        return self._response

"""Show one model a conversation that another began.

Providers refuse each other's private fields, such as signed reasoning, and the shape of each
other's call ids. The log keeps both as they came; they are dropped on the way to the new model.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from runner.models.interface import Message, Model, Reply, Request
from runner.models.transcript import shared_length
from runner.protocols.interface import call_id
from runner.steplog import events as ev
from runner.steplog.state import RunState


def taking_over(model: Model, events: Sequence[ev.Event], state: RunState) -> Model:
    """The model, shielded from whatever other models wrote in these events."""
    replies: list[ev.Replied] = []
    ids: dict[str, str] = {}
    is_other = wrote_reply = False
    for event in events:
        if isinstance(event, ev.Configured):
            is_other = event.model != model.name
        elif isinstance(event, ev.Replied):
            wrote_reply = is_other
            replies += [event] * is_other
        elif isinstance(event, ev.Decided) and wrote_reply:
            ids |= {call.id: call_id(event.step, index) for index, call in enumerate(event.calls)}
    return cast(Model, _Successor(model, state, replies[-1], ids)) if replies else model


class _Successor:
    def __init__(
        self, model: Model, state: RunState, last_foreign: ev.Replied, ids: dict[str, str]
    ) -> None:
        self._model, self._state, self._last_foreign, self._ids = model, state, last_foreign, ids
        self._given: list[Message] = []
        self._shown: list[Message] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def complete(self, request: Request, **listeners: Any) -> Reply:
        # A refused reply is shown back under no id of its own.
        attempts = self._state.attempts
        ends_foreign = bool(attempts) and attempts[-1].reply is self._last_foreign
        shared = 0 if ends_foreign else shared_length(request.messages, self._given)
        self._shown[shared:] = [self._neutral(m, ends_foreign) for m in request.messages[shared:]]
        self._given, messages = [] if ends_foreign else list(request.messages), list(self._shown)
        return await self._model.complete(replace(request, messages=messages), **listeners)

    def _neutral(self, message: Message, is_foreign: bool) -> Message:
        if message.get("tool_call_id") in self._ids:
            return message | {"tool_call_id": self._ids[message["tool_call_id"]]}
        calls = message.get("tool_calls") or []
        is_foreign = is_foreign or any(call["id"] in self._ids for call in calls)
        if message["role"] != "assistant" or not is_foreign:
            return message
        plain = [
            {"id": self._ids.get(c["id"], c["id"]), "type": "function", "function": c["function"]}
            for c in calls
        ]
        said = {"role": "assistant", "content": message["content"]}
        return said | {"tool_calls": plain} if plain else said

"""Puts a Chat Completions stream back together, provider fields included."""

from collections.abc import Callable
from typing import Any

from runner.models.shapes import Json, as_dict, as_dicts, as_text, well_formed

# Servers repeat these in every chunk; any other text arrives in pieces.
_LABELS = {"role", "id", "type", "format", "channel", "thought_signature"}


class ChatStream:
    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._body: Json = {}
        self._choice: Json = {}
        self._message: Json = {}
        self._calls: list[Json] = []

    def add(self, event: Json) -> None:
        self._body.update({key: event[key] for key in ("usage", "timings") if event.get(key)})
        for choice in as_dicts(event.get("choices"))[:1]:
            self._choice.update({k: choice[k] for k in ("finish_reason", "error") if choice.get(k)})
            # A chunk may hold the whole message, which counts only if nothing came before.
            whole = None if self._message or self._calls else choice.get("message")
            delta = dict(as_dict(choice.get("delta") or whole))
            for piece in as_dicts(delta.pop("tool_calls", None)):
                self._add_call(piece)
            if text := as_text(delta.pop("content", None)):
                delta["content"] = text
                if self._on_text:
                    self._on_text(well_formed(text))
            _merge(self._message, delta)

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

"""Events to and from the plain data of a log line."""

import dataclasses
import json
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from runner.steplog.events import EVENT_TYPES, Event
from runner.steplog.upgrades import upgraded

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

HIDDEN = "[hidden]"
# Names that the runner chose itself. A placeholder key such as "ollama" must not break them.
_OWN_FIELDS = {
    "about", "by", "cause", "evidence", "kind", "model", "origin", "protocol", "scope", "status",
    "time", "verdict",
}  # fmt: skip
# A shorter one may be a placeholder, such as "content", that is also the name of a field.
_SHORTEST_SECRET_IN_A_KEY = 16


def to_data(event: Event) -> dict[str, Any]:
    return {"event": event.kind, **_plain(event)}


def _plain(value: Any) -> Any:
    """As `dataclasses.asdict`, without its deep copies, which cost more than the write."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def to_json(data: object, *, ensure_ascii: bool = False) -> str:
    """Strict JSON, which has no NaN or Infinity: those become text."""
    try:
        return json.dumps(data, ensure_ascii=ensure_ascii, allow_nan=False, default=str)
    except ValueError:
        finite = json.loads(json.dumps(data, default=str), parse_constant=str)
        return json.dumps(finite, ensure_ascii=ensure_ascii)


def from_data(data: object) -> Event:
    """Raises ValueError, which says what is wrong."""
    if not isinstance(data, dict) or str(data.get("event")) not in EVENT_TYPES:
        raise ValueError("it is no known event")
    try:
        return _adapter(str(data["event"])).validate_python(upgraded(data))
    except ValueError as error:
        raise ValueError(f'its "{data["event"]}" event has missing or wrong fields') from error


@cache
def _adapter(kind: str) -> "TypeAdapter[Event]":
    from pydantic import TypeAdapter

    return TypeAdapter(EVENT_TYPES[kind])


def masked(value: T, secrets: Sequence[str]) -> T:
    """A copy of an event, or any part of one, with each secret hidden."""
    return cast(T, _mask(value, secrets)) if secrets else value


def _mask(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, HIDDEN)
        return value
    if isinstance(value, list | tuple):
        return [_mask(item, secrets) for item in value]
    if isinstance(value, dict):
        in_keys = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET_IN_A_KEY]
        return {_mask(key, in_keys): _mask(item, secrets) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {key: item for key, item in vars(value).items() if key not in _OWN_FIELDS}
        return dataclasses.replace(value, **_mask(fields, secrets))
    return value

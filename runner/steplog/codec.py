"""Events to and from the plain data of a log line."""

import dataclasses
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from runner.steplog.events import EVENT_TYPES, Event

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

HIDDEN = "[hidden]"
# Names that the runner chose itself. A placeholder key such as "ollama" must not break them.
_OWN_FIELDS = {"about", "cause", "kind", "model", "origin", "protocol", "status", "time"}


def to_data(event: Event) -> dict[str, Any]:
    return {"event": event.kind, **dataclasses.asdict(event)}


def from_data(data: object) -> Event:
    """Raises ValueError, which says what is wrong."""
    if not isinstance(data, dict) or str(data.get("event")) not in EVENT_TYPES:
        raise ValueError("it is no known event")
    try:
        return _adapter(data["event"]).validate_python(data)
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
        return {key: _mask(item, secrets) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {key: item for key, item in vars(value).items() if key not in _OWN_FIELDS}
        return dataclasses.replace(value, **_mask(fields, secrets))
    return value

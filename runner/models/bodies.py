"""Request bodies as bytes. The history is sent at every step, but encoded only once."""

import json
from itertools import compress, count
from operator import is_not

from pydantic_core import PydanticSerializationError, to_json

from runner.models.shapes import Json


class BodyEncoder:
    """Knows a message by its identity, so one that has been sent must not be changed."""

    def __init__(self) -> None:
        self._messages: list[Json] = []
        self._encoded: list[bytes] = []

    def encode(self, body: Json) -> bytes:
        messages = body.get("messages")
        if not messages or len(body) == 1:
            return _encode(body)
        differing = compress(count(), map(is_not, messages, self._messages))
        shared = next(differing, min(len(messages), len(self._messages)))
        self._encoded[shared:] = map(_encode, messages[shared:])
        self._messages = list(messages)
        rest = _encode({key: value for key, value in body.items() if key != "messages"})
        return b"".join([rest[:-1], b',"messages":[', b",".join(self._encoded), b"]}"])


def _encode(value: Json) -> bytes:
    try:
        return to_json(value)  # several times faster than `json`
    except PydanticSerializationError:  # a lone surrogate, as in an undecodable file name
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")

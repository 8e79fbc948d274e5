"""A conversation as the bytes of a request. It is sent at every step, but encoded only once.

At 200 steps that takes 0.34 ms a step, against 1.65 ms or more for encoding it all again.
"""

import json
import math
import re
from collections.abc import Callable, Hashable
from itertools import compress, count
from operator import is_not
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from runner.models.interface import Message
from runner.models.json_values import Json, as_text, image_urls

BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1000
_CONVERSATIONS = 64
_UNSETTLED = 16  # only the last few messages change from one step to the next
# Each of these takes a token or more: a few CJK characters, a word, a number.
_WORD = re.compile(r"[\u3040-\u9fff]{1,4}|[A-Za-z\xa1-\u1fff\uac00-\ud7af]+|[0-9]+")

Translate = Callable[[Message], list[Json]]


class Transcript:
    """Knows a message by its identity, so one that has been sent must not be changed."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._encoded = bytearray()
        # Running totals, with an entry before the first message and one after each.
        self._ends = [0]
        self._image_excess = [0]
        self._words = [0]

    def update(self, messages: list[Message], translate: Translate) -> None:
        shared = shared_length(messages, self._messages)
        del self._messages[shared:], self._encoded[self._ends[shared] :]
        for totals in (self._ends, self._image_excess, self._words):
            del totals[shared + 1 :]
        for message in messages[shared:]:
            start = len(self._encoded)
            for item in translate(message):
                self._encoded += b"," + encode(item)
            urls = image_urls(message.get("content"))
            images = min(sum(map(len, urls)), len(self._encoded) - start)
            excess = images - len(urls) * _IMAGE_TOKENS * BYTES_PER_TOKEN
            self._messages.append(message)
            self._ends.append(len(self._encoded))
            self._image_excess.append(self._image_excess[-1] + excess)

    def request(self, fields: Json, key: str, last: Json | None = None) -> bytes:
        """A body of `fields` and, under `key`, the messages. `last` stands in for the last one."""
        end, tail = (self._ends[-2], b"," + encode(last)) if last else (self._ends[-1], b"")
        with memoryview(self._encoded) as encoded:
            items = (encoded[1:end], tail) if end else (tail[1:],)
            data = b"".join([encode(fields)[:-1], f',"{key}":['.encode(), *items, b"]}"])
            del items
        return data

    def estimated_tokens(self, first: int = 0) -> int:
        """For the messages from `first` on. An image counts as a picture, not as its base64."""
        excess = self._image_excess[-1] - self._image_excess[first]
        return math.ceil((self._ends[-1] - self._ends[first] - excess) / BYTES_PER_TOKEN)

    def fewest_tokens(self, first: int = 0) -> int:
        """What the text of the messages from `first` on takes with any tokenizer."""
        for message in self._messages[len(self._words) - 1 :]:
            self._words.append(self._words[-1] + count_words(as_text(message.get("content"))))
        return self._words[-1] - self._words[first]


class Transcripts:
    """One for each of the runs that share a model."""

    def __init__(self) -> None:
        self._recent: dict[Hashable, Transcript] = {}

    def of(self, messages: list[Message], form: Hashable, translate: Translate) -> Transcript:
        """`form` differs whenever `translate` would. The result holds until the next `await`."""
        key = (id(messages[0]) if messages else 0, form)
        transcript = self._recent[key] = self._recent.pop(key, Transcript())
        if len(self._recent) > _CONVERSATIONS:
            del self._recent[next(iter(self._recent))]
        transcript.update(messages, translate)
        return transcript


def shared_length(new: list[Message], old: list[Message]) -> int:
    """How many messages two versions of a conversation share at their start."""
    most = min(len(new), len(old))
    start = max(most - _UNSETTLED, 0)
    if new[:start] != old[:start]:  # compares pointers, where the messages are the same objects
        start = 0
    return next(compress(count(start), map(is_not, new[start:], old[start:])), most)


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def encode(value: Any) -> bytes:
    try:
        return to_json(value)  # several times faster than `json`
    except PydanticSerializationError:  # a lone surrogate, as in an undecodable file name
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")

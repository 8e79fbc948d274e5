"""A protocol, as the loop knows it: turns and tools in, a request out; a reply in, calls out."""

import typing
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.models.interface import Message, Request, SchemaStyle
from runner.steplog.events import Call, Decided, Replied, ToolSpec


@dataclass(frozen=True)
class Turn:
    """One step as the model is shown it, in no protocol's form yet."""

    thought: str
    calls: list[Call]
    results: list[str]
    """One for each call; none for the `finish` that ends a worked example."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Provider fields of the assistant message."""
    tools: Sequence[ToolSpec] = ()


@dataclass(frozen=True)
class Offer:
    """What the model may do next."""

    tools: Sequence[ToolSpec]
    schema_style: SchemaStyle


class Validator(typing.Protocol):
    schemas: dict[str, dict[str, Any]]
    specs: list[ToolSpec]
    languages: dict[str, str]
    """For the language of a fenced block, the tool that runs it."""

    def validate(self, name: str, args: dict[str, Any]) -> None: ...


class Protocol(typing.Protocol):
    name: str

    def instructions(self, tools: Sequence[ToolSpec]) -> str:
        """The part of the system prompt that says how to act."""
        ...

    def request(self, messages: list[Message], offer: Offer) -> Request: ...

    def read(self, reply: Replied, tools: Validator, used_ids: Container[str]) -> Decided:
        """The calls in a reply. Raises `UnusableReply` when there is nothing to run."""
        ...

    def render(self, turn: Turn) -> list[Message]: ...

    def correction(self, reply: Replied, problem: str, number: int) -> list[Message]:
        """The messages that show the model its `number`th unusable reply and what was wrong."""
        ...


def provider_fields(message: Message) -> dict[str, Any]:
    ours = ("role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio")
    return {key: value for key, value in message.items() if key not in ours and value is not None}


def call_id(step: int, index: int) -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    return f"c{step:05d}n{index:02d}"

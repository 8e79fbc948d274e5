"""What the rest of the runner knows about a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Message = dict[str, Any]
"""One message in the Chat Completions form, whichever API carries it."""

RESAMPLING = {"temperature": 0.7, "seed": 0}
"""For a greedy model that must not repeat an earlier attempt."""

SchemaStyle = Literal["grammar", "strict"]
"""`grammar` takes any JSON Schema; `strict` is OpenAI's subset, with no `anyOf` at the root."""


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    """US dollars; None where the price is unknown."""
    tokens_estimated: bool = False
    cost_estimated: bool = False

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost for usage in (self, other) if usage.cost is not None]
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            sum(costs) if costs else None,
            self.tokens_estimated or other.tokens_estimated,
            self.cost_estimated or other.cost_estimated,
        )


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    """Chat Completions function definitions, for native calls."""
    reply_schema: dict[str, Any] | None = None
    """A JSON Schema that binds the reply, in the model's `schema_style`."""
    sampling: dict[str, Any] = field(default_factory=dict)
    """Only what the user set: `temperature`, `top_p`, `seed`, `max_tokens`, `reasoning_effort`."""
    variation: int = 0
    """Above 0, the reply should be sampled afresh rather than repeat an earlier attempt."""


@dataclass(frozen=True)
class Reply:
    message: Message
    """The assistant message, provider fields included. `content` is text or None."""
    finish_reason: str | None
    usage: Usage


@dataclass(frozen=True)
class Fault:
    """A passing failure that the transport is about to retry."""

    message: str
    wait_seconds: float


ErrorCause = Literal["provider", "access", "unsupported"]


class ModelError(Exception):
    """The provider failed for good. The message names the cause and the remedy."""

    cause: ErrorCause = "provider"


class NoAccess(ModelError):
    """No call can work until the user mends the key, the credit, the model's name or the URL."""

    cause = "access"


class Unsupported(ModelError):
    """The server refuses or drops what the protocol needs: tools, or a reply schema."""

    cause = "unsupported"


class ContextOverflow(ModelError):
    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class Model(Protocol):
    name: str
    """As the user would type it after `--model`."""
    context: int | None
    schema_style: SchemaStyle
    priced: bool
    """Whether replies will carry a cost, so that a cost limit can be kept."""
    takes_images: bool
    notices: Sequence[str]
    """What the user should be told when the model is opened."""

    async def complete(
        self,
        request: Request,
        *,
        on_text: Callable[[str], None] | None = None,
        on_fault: Callable[[Fault], None] | None = None,
    ) -> Reply:
        """Get one reply, streamed to `on_text` if that is given. Raises `ModelError`."""
        ...

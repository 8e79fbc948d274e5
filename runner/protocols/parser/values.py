"""What the readers hand on beyond plain JSON, so that the schema can decide what was meant."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 64
NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
PLACEHOLDER = re.compile(r"\.\.\.|…|<[\w -]{1,60}+>")

# Stands for the value of a key that was given twice with different values.
CONFLICT = object()


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was typed: a string parameter needs 3.10, not 3.1."""

    text: str


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted word, `...` or `<placeholder>`. It may name a tool, but is never an argument."""

    text: str


class Untyped(str):
    """The text of an XML parameter, which takes its type from the schema."""


class Malformed(Exception):
    """Reading failed at `position`. Callers go on from there, which keeps the scan linear."""

    def __init__(self, position: int, advice: str) -> None:
        self.position = position
        self.advice = advice


class Unfinished(Malformed):
    """The text ends inside a value."""

    def __init__(self, text: str) -> None:
        super().__init__(len(text), "")


def build_object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = value if key not in members or _same(members[key], value) else CONFLICT
    return members


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except RecursionError:
        return False

"""The errors that people and models are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class SetupError(Exception):
    """A bad goal, flag or installation. The message says where, what, and what to do."""


class ToolError(Exception):
    """A tool could not do what was asked. The model is shown the message as it is."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, after a space, that offers the nearest known word; empty if none is near."""
    near = get_close_matches(word, list(known), n=1)
    return f' Did you mean "{near[0]}"?' if near else ""

"""The ways to ask a model for an action."""

from importlib import import_module
from typing import TYPE_CHECKING

from runner.errors import SetupError, did_you_mean

if TYPE_CHECKING:
    from runner.protocols.interface import Protocol

PROTOCOLS = ("text", "native", "constrained")


def known_protocol(name: str) -> str:
    if name not in PROTOCOLS:
        raise SetupError(
            f'There is no protocol "{name}".{did_you_mean(name, PROTOCOLS)} '
            f"Choose from {', '.join(PROTOCOLS)}."
        )
    return name


def protocol_named(name: str) -> "Protocol":
    protocol: Protocol = import_module(f"runner.protocols.{known_protocol(name)}").PROTOCOL
    return protocol

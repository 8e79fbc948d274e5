"""Turns a model's reply into tool calls: recovers what is unambiguous, and never guesses."""

from runner.protocols.parser.errors import NoCall, SeveralCalls, UnusableReply
from runner.protocols.parser.reply import (
    Parsed,
    ParsedCall,
    parse_arguments,
    parse_message,
    parse_reply,
)

__all__ = [
    "NoCall",
    "Parsed",
    "ParsedCall",
    "SeveralCalls",
    "UnusableReply",
    "parse_arguments",
    "parse_message",
    "parse_reply",
]

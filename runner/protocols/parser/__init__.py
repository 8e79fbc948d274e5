"""Turns a model's reply into tool calls: recovers what is unambiguous, and never guesses."""

from runner.protocols.parser.calls import NoCall, OnlyQuoted, SeveralCalls, UnusableReply
from runner.protocols.parser.reply import (
    Parsed,
    ParsedCall,
    parse_arguments,
    parse_message,
    parse_reply,
)

__all__ = [
    "NoCall",
    "OnlyQuoted",
    "Parsed",
    "ParsedCall",
    "SeveralCalls",
    "UnusableReply",
    "parse_arguments",
    "parse_message",
    "parse_reply",
]

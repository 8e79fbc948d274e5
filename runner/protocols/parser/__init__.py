"""Turns a model's reply into tool calls: recovers what is unambiguous, and never guesses."""

from runner.protocols.parser.errors import NoCall, UnusableReply
from runner.protocols.parser.reply import Parsed, ParsedCall, parse_arguments, parse_reply

__all__ = ["NoCall", "Parsed", "ParsedCall", "UnusableReply", "parse_arguments", "parse_reply"]

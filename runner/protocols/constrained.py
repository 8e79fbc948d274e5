"""The constrained protocol: the text protocol, with each reply bound by a JSON Schema."""

from runner.models.interface import Message, Request
from runner.protocols.interface import Offer
from runner.protocols.reply_schema import reply_schema
from runner.protocols.text import TextProtocol


class ConstrainedProtocol(TextProtocol):
    name = "constrained"

    def request(self, messages: list[Message], offer: Offer) -> Request:
        return Request(messages, reply_schema=reply_schema(offer.tools, offer.schema_style))


PROTOCOL = ConstrainedProtocol()

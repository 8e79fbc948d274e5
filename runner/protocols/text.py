"""The text protocol: tools are described in the prompt, and the reply is one JSON action."""

import json
from collections.abc import Container, Sequence
from typing import Any

from runner.models.interface import Message, Request
from runner.protocols.interface import Offer, Turn, Validator, call_id
from runner.protocols.parser import SeveralCalls, UnusableReply, parse_reply
from runner.protocols.signatures import describe
from runner.steplog.events import Call, Decided, Replied, ToolSpec
from runner.toolbox.tool import InvalidArguments
from runner.wording import clip

FORM = '{"thought": "...", "action": "tool name", "args": {...}}'
ECHO_CHARS = 600
"""How much of an unusable reply the model is shown again."""


class TextProtocol:
    name = "text"

    def instructions(self, tools: Sequence[ToolSpec]) -> str:
        listing = "\n".join(f"- {describe(tool)}" for tool in tools)
        return f"Tools:\n{listing}\n\nReply with one JSON action, then wait for its result:\n{FORM}"

    def request(self, messages: list[Message], offer: Offer) -> Request:
        return Request(messages)

    def read(self, reply: Replied, tools: Validator, used_ids: Container[str]) -> Decided:
        try:
            return read_text(reply, tools)
        except SeveralCalls as several:
            # A small model that is only told "one at a time" sends them all again.
            first = _action("First this.", several.tool, several.arguments)
            if len(first) > ECHO_CHARS:
                raise
            raise UnusableReply(f"{several} To run the first, send it alone:\n{first}") from None

    def render(self, turn: Turn) -> list[Message]:
        messages: list[Message] = []
        for index, call in enumerate(turn.calls):
            content = _action("" if index else turn.thought, call.tool, call.args)
            messages.append({"role": "assistant", "content": content})
            if turn.results:
                messages.append({"role": "user", "content": f"Result:\n{turn.results[index]}"})
        return messages

    def correction(self, reply: Replied, problem: str, number: int) -> list[Message]:
        return [
            {"role": "assistant", "content": echo(reply)},
            {"role": "user", "content": f"{not_run(problem)} Send one corrected JSON action."},
        ]


def _action(thought: str, tool: str, args: dict[str, Any]) -> str:
    return json.dumps({"thought": thought, "action": tool, "args": args}, ensure_ascii=False)


def read_text(reply: Replied, tools: Validator) -> Decided:
    cut_off = reply.finish_reason == "length"
    parsed = parse_reply(reply.message.get("content") or "", tools.schemas, cut_off=cut_off)
    calls = []
    for index, call in enumerate(parsed.calls):
        require_valid(tools, call.tool, call.args)
        calls.append(Call(call_id(reply.step, index), call.tool, call.args))
    return Decided(step=reply.step, thought=parsed.thought, calls=calls, repairs=parsed.repairs)


def require_valid(tools: Validator, name: str, args: dict[str, Any]) -> None:
    try:
        tools.validate(name, args)
    except InvalidArguments as error:
        raise UnusableReply(str(error)) from None


def not_run(problem: str) -> str:
    return f"Not run. {problem}"


def echo(reply: Replied) -> str:
    # Some providers refuse an empty assistant message.
    return clip((reply.message.get("content") or "").strip(), ECHO_CHARS) or "(no reply)"


PROTOCOL = TextProtocol()

"""The native protocol: tools go as JSON Schema, and calls come back as `tool_calls`."""

import json
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from runner.models.interface import Message, Request
from runner.protocols.interface import Offer, Turn, Validator, call_id, provider_fields
from runner.protocols.parser import NoCall, OnlyQuoted, UnusableReply, parse_arguments, parse_reply
from runner.protocols.text import echo, not_run, read_text, require_valid
from runner.steplog.events import FINISH, Call, Decided, Replied, ToolSpec

LEAKED = "call leaked into content"


class NativeProtocol:
    name = "native"

    def instructions(self, tools: Sequence[ToolSpec]) -> str:
        return "Act by calling the tools. When the task is done, call finish with the answer."

    def request(self, messages: list[Message], offer: Offer) -> Request:
        return Request(messages, tools=[_definition(tool) for tool in offer.tools])

    def read(self, reply: Replied, tools: Validator, used_ids: Container[str]) -> Decided:
        raw_calls = _raw_calls(reply)
        if not raw_calls:
            return _read_content(reply, tools)
        calls: list[Call] = []
        repairs: list[str] = []
        for index, raw in enumerate(raw_calls):
            call = _skeleton(raw, call_id(reply.step, index))
            given = raw.get("id")
            taken = isinstance(given, str) and (given in used_ids or given in {c.id for c in calls})
            if given and isinstance(given, str) and not taken:
                call = replace(call, id=given)
            else:
                repairs.append("missing or repeated call id")
            cut_off = reply.finish_reason == "length" and index == len(raw_calls) - 1
            try:
                args, mended = parse_arguments(
                    call.tool, _function(raw).get("arguments"), tools.schemas, cut_off=cut_off
                )
                require_valid(tools, call.tool, args)
            except UnusableReply as error:
                calls.append(replace(call, problem=str(error)))
            else:
                calls.append(replace(call, args=args))
                repairs += mended
        if all(call.problem for call in calls):
            raise UnusableReply(" ".join(dict.fromkeys(str(call.problem) for call in calls)))
        thought = (reply.message.get("content") or "").strip()
        return Decided(step=reply.step, thought=thought, calls=calls, repairs=repairs)

    def render(self, turn: Turn) -> list[Message]:
        if not turn.results:
            return [{"role": "assistant", "content": turn.calls[0].args["answer"]}]
        said = {"role": "assistant", "content": turn.thought or None, **turn.extras}
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(turn.calls, turn.results, strict=True)
        ]
        return [said | {"tool_calls": [_tool_call(call) for call in turn.calls]}, *results]

    def correction(self, reply: Replied, problem: str, number: int) -> list[Message]:
        extras = provider_fields(reply.message)
        # The arguments stay out: a server that parses the history would refuse them.
        calls = [
            _skeleton(raw, f"r{number:05d}n{index:02d}")
            for index, raw in enumerate(_raw_calls(reply))
        ]
        if calls:
            return self.render(Turn("", calls, [not_run(problem)] * len(calls), extras))
        return [
            {"role": "assistant", "content": echo(reply), **extras},
            {"role": "user", "content": f"{not_run(problem)} Call one of the tools."},
        ]


def _read_content(reply: Replied, tools: Validator) -> Decided:
    """A reply with no `tool_calls` is a call that leaked into the text, or else the answer."""
    content, cut_off = reply.message.get("content") or "", reply.finish_reason == "length"
    try:
        parse_reply(content, tools.schemas, cut_off=cut_off)
    except NoCall as plain:
        _refuse_program(plain.text, tools)
        finish = Call(call_id(reply.step, 0), FINISH, {"answer": plain.text})
        return Decided(step=reply.step, thought="", calls=[finish])
    except UnusableReply:
        pass  # `read_text` says why, or finds the call's code in a fenced block
    decided = read_text(reply, tools)
    return replace(decided, repairs=[LEAKED, *decided.repairs])


def _refuse_program(answer: str, tools: Validator) -> None:
    """A program in the answer may be meant to run, or may be one that has run already."""
    try:
        parse_reply(answer, tools.schemas, languages=tools.languages)
    except UnusableReply as error:
        if isinstance(error, NoCall | OnlyQuoted):
            return
    raise UnusableReply(
        "Code in your message is not run. Pass it to its tool, or give your answer to finish."
    )


def _raw_calls(reply: Replied) -> list[dict[str, Any]]:
    calls = reply.message.get("tool_calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _function(raw: dict[str, Any]) -> dict[str, Any]:
    function = raw.get("function")
    return function if isinstance(function, dict) else raw


def _skeleton(raw: dict[str, Any], fresh_id: str) -> Call:
    """The call without its arguments."""
    ours = ("id", "type", "function", "index", "name", "arguments")
    extras = {key: value for key, value in raw.items() if key not in ours and value is not None}
    name = str(_function(raw).get("name") or "unnamed").removeprefix("functions.")
    name = name.partition("<|")[0]  # harmony's channel may be left on it
    return Call(fresh_id, name, {}, extras=extras)


def _tool_call(call: Call) -> dict[str, Any]:
    # A name that the model made up may be one that the provider refuses to take back.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.tool)[:64]
    function = {"name": name, "arguments": json.dumps(call.args, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function, **call.extras}


def _definition(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


PROTOCOL = NativeProtocol()

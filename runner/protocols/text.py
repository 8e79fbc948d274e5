"""The text protocol: tools are described in the prompt, and the reply is one JSON action."""

import json
import re
from collections.abc import Container, Sequence
from functools import partial
from typing import Any

from runner.models.interface import Message, Request
from runner.protocols.interface import Offer, Turn, Validator, call_id
from runner.protocols.parser import NoCall, SeveralCalls, UnusableReply, parse_message
from runner.steplog.events import Call, Decided, Replied, ToolSpec
from runner.toolbox.router import tool_meant
from runner.toolbox.tool import InvalidArguments, pointed_at
from runner.wording import clip

FORM = '{"thought": "...", "action": "tool name", "args": {...}}'
_BARE = re.compile(r"[\w./-]+")
_BARE_QUERY = re.compile(
    r"(?s)((?!SELECT|WITH)[^\n]*+\n++)?((?:SELECT|WITH)\s(?=.*\bFROM\b)[^`]*+)"
)
"""A query with no fence, after at most a line of plan."""
ECHO_CHARS = 600
"""How much of an unusable reply the model is shown again."""

_MAX_DEPTH = 6
_MAX_REFERENCES = 100
_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}


class TextProtocol:
    name = "text"

    def instructions(self, tools: Sequence[ToolSpec]) -> str:
        fenced = [tool for tool in tools if tool.language and self.name == "text"]
        listing = "\n".join(f"- {describe(tool)}" for tool in tools if tool not in fenced)
        if not fenced:
            asked = "Reply with one JSON action, then wait for its result:"
            return f"Tools:\n{listing}\n\n{asked}\n{FORM}"
        programs = "\n".join(f"- {_fence(t)} ({t.name}): {t.description}" for t in fenced)
        return (
            f"Tools:\n{listing}\nTo call one, reply with one JSON action:\n{FORM}\n\n"
            f"To run a program, reply with a line of plan and one code block:\n{programs}\n\n"
            "Then wait for the result."
        )

    def request(self, messages: list[Message], offer: Offer) -> Request:
        return Request(messages)

    def read(self, reply: Replied, tools: Validator, used_ids: Container[str]) -> Decided:
        try:
            return read_text(reply, tools)
        except SeveralCalls as several:
            # A small model that is only told "one at a time" sends them all again.
            first = _action("First this.", several.tool, several.arguments)
            if several.tool in tools.languages.values():
                raise UnusableReply(f"{several} Send one block, and wait for its result.") from None
            if len(first) > ECHO_CHARS:
                raise
            raise UnusableReply(f"{several} To run the first, send it alone:\n{first}") from None

    def render(self, turn: Turn) -> list[Message]:
        messages: list[Message] = []
        for index, call in enumerate(turn.calls):
            thought = "" if index else turn.thought
            block = self.name == "text" and _block(call, turn.tools)
            content = (
                f"{thought}\n{block}".lstrip() if block else _action(thought, call.tool, call.args)
            )
            messages.append({"role": "assistant", "content": content})
            if turn.results:
                messages.append({"role": "user", "content": f"Result:\n{turn.results[index]}"})
        return messages

    def correction(self, reply: Replied, problem: str, number: int) -> list[Message]:
        return [
            {"role": "assistant", "content": echo(reply)},
            {"role": "user", "content": f"{not_run(problem)} Send one corrected action."},
        ]


def _action(thought: str, tool: str, args: dict[str, Any]) -> str:
    return json.dumps({"thought": thought, "action": tool, "args": args}, ensure_ascii=False)


def _fence(tool: ToolSpec) -> str:
    _, *others = tool.parameters["properties"]
    return " ".join([f"```{tool.language}", *(f"{name}=..." for name in others)])


def _block(call: Call, tools: Sequence[ToolSpec]) -> str | None:
    """A program as the model is meant to write it, if a fence can hold it."""
    tool = next((tool for tool in tools if tool.name == call.tool and tool.language), None)
    if tool is None:
        return None
    others = {name: value for name, value in call.args.items() if value is not None}
    code = others.pop(next(iter(tool.parameters["properties"])), None)
    if not isinstance(code, str) or "```" in code:
        return None
    words = [f"{name}={_word(str(value))}" for name, value in others.items()]
    return f"```{' '.join([str(tool.language), *words])}\n{code.rstrip()}\n```"


def _word(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def read_text(reply: Replied, tools: Validator) -> Decided:
    cut_off = reply.finish_reason == "length"
    parse = partial(
        parse_message, schemas=tools.schemas, cut_off=cut_off, languages=tools.languages
    )
    try:
        parsed = parse(reply.message)
    except NoCall as plain:
        if not (query := _BARE_QUERY.fullmatch(plain.text)) or "sql" not in tools.languages:
            raise
        parsed = parse({"content": f"{query[1] or ''}```sql\n{query[2]}\n```"})
    calls = []
    for index, call in enumerate(parsed.calls):
        tool = tool_meant(tools.specs, call.tool, call.args)
        require_valid(tools, tool, call.args)
        calls.append(Call(call_id(reply.step, index), tool, call.args))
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
    return clip(reply.raw.strip(), ECHO_CHARS) or "(no reply)"


PROTOCOL = TextProtocol()


def describe(tool: ToolSpec, *, advanced: bool = False) -> str:
    """`name(parameter: type, ...): description`, and a line for each documented parameter."""
    hidden = [] if advanced else tool.advanced
    writer = _Writer(tool.parameters)
    signature = writer.fields(writer.resolve(tool.parameters), hidden=hidden)
    head = f"{tool.name}({signature}): {' '.join(tool.description.split())}".removesuffix(": ")
    return "\n".join([head, *(f"  {path}: {note}" for path, note in writer.notes.items())])


class _Writer:
    def __init__(self, root: dict[str, Any]) -> None:
        self.notes: dict[str, str] = {}
        self._root = root
        self._open_references: list[str] = []
        self._references_left = _MAX_REFERENCES

    def resolve(self, schema: dict[str, Any]) -> dict[str, Any]:
        target = pointed_at(self._root, str(schema["$ref"])) if "$ref" in schema else {}
        return target | {key: value for key, value in schema.items() if key != "$ref"}

    def fields(self, schema: dict[str, Any], path: str = "", *, hidden: list[str]) -> str:
        parts = []
        for name, field in schema.get("properties", {}).items():
            if name in hidden:
                continue
            field = field if isinstance(field, dict) else {}
            if note := self.resolve(field).get("description"):
                self.notes[path + name] = " ".join(str(note).split())
            kind = self._type(field, f"{path}{name}.")
            if name in schema.get("required", ()):
                parts.append(f"{name}: {kind}")
            elif field.get("default") is not None:
                parts.append(f"{name}: {kind} = {_literal(field['default'])}")
            else:
                parts.append(f"{name}?: {kind}")
        return ", ".join(parts)

    def _type(self, schema: Any, path: str) -> str:
        if not isinstance(schema, dict) or path.count(".") > _MAX_DEPTH:
            return "any"
        if "$ref" in schema:
            return self._referenced(schema, path)
        if "const" in schema or "enum" in schema:
            return " | ".join(map(_literal, schema.get("enum") or [schema.get("const")]))
        for keyword, joint in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            if keyword in schema and "properties" not in schema:
                return joint.join(self._type(option, path) for option in schema[keyword])
        kind = schema.get("type", "object" if "properties" in schema else "any")
        if isinstance(kind, list):
            return " | ".join(self._type(schema | {"type": one}, path) for one in kind)
        if kind == "array":
            items = schema.get("prefixItems") or [schema.get("items")]
            return f"[{', '.join(self._type(item, path) for item in items)}]"
        if kind == "object" and schema.get("properties"):
            return f"{{{self.fields(schema, path, hidden=[])}}}"
        if kind == "object" and isinstance(values := schema.get("additionalProperties"), dict):
            return f"{{string: {self._type(values, path)}}}"
        limits = [f"{sign} {schema[key]}" for key, sign in _BOUNDS.items() if key in schema]
        limits += [str(schema[key]) for key in ("format", "pattern") if key in schema]
        return f"{kind} ({', '.join(limits)})" if limits else str(kind)

    def _referenced(self, schema: dict[str, Any], path: str) -> str:
        reference = str(schema["$ref"])
        self._references_left -= 1
        if reference in self._open_references:
            return "{...the same again}"
        if self._references_left < 0:
            return "any"
        self._open_references.append(reference)
        written = self._type(self.resolve(schema), path)
        self._open_references.pop()
        return written


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)

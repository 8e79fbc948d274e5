"""Turns a draft into a known tool and an object of arguments, or says what is wrong with it."""

import re
from collections.abc import Mapping
from typing import Any

from runner.protocols.parser import errors
from runner.protocols.parser.coercion import Coercion
from runner.protocols.parser.errors import UnusableReply, listing, quote
from runner.protocols.parser.lenient import read_whole
from runner.protocols.parser.schema import Schema, alternatives, properties, required
from runner.protocols.parser.shapes import BOOKKEEPING, GENERIC_NAMES, Draft, find_tool
from runner.protocols.parser.values import CONFLICT, Malformed, Unfinished, build_object

FENCE = re.compile(r"\A```\w*+|```\Z")


def resolve(draft: Draft, schemas: Mapping[str, Schema]) -> tuple[str, dict[str, Any]]:
    """The tool and its coerced arguments. What was repaired is added to the draft."""
    if draft.name is CONFLICT:
        raise UnusableReply(errors.SEVERAL)
    if not (tool := find_tool(draft.name, schemas)):
        raise errors.unknown_tool(draft.name, schemas)
    if tool != draft.name:
        draft.repairs.append("tool name spelling")
    schema = alternatives(schemas[tool], schemas[tool])[0]
    args = _as_object(draft.args, tool, schema, draft.repairs)
    if strays := _strays(draft, schema):
        draft.repairs.append("arguments outside args")
        args = build_object([*args.items(), *strays.items()])
    try:
        return tool, Coercion(tool, schemas[tool], draft.repairs).arguments(args)
    except UnusableReply as error:
        meant = [name for name, other in schemas.items() if _fits(args, other)]
        if len(meant) == 1 and meant != [tool] and len(args) > 1:
            raise UnusableReply(f"{error} Those are the arguments of {meant[0]}.") from None
        raise


def _fits(args: dict[str, Any], schema: Schema) -> bool:
    schema = alternatives(schema, schema)[0]
    return set(required(schema)) <= args.keys() <= set(properties(schema))


def decode(text: str, repairs: list[str], *, cut_off: bool = False) -> Any:
    """Arguments that came as text."""
    body = FENCE.sub("", text.strip())
    if body != text.strip():
        repairs.append("code fence")
    try:
        return read_whole(body, repairs) if body else None
    except Malformed as fault:
        raise refusal(fault, body, cut_off=cut_off) from None


def refusal(fault: Malformed, text: str, *, cut_off: bool) -> UnusableReply:
    if isinstance(fault, Unfinished):
        return UnusableReply(errors.CUT_OFF if cut_off else errors.UNFINISHED)
    near = text[max(fault.position - 20, 0) : fault.position + 20]
    return UnusableReply(f"Your call cannot be read near {quote(near)}. {fault.advice}")


def _as_object(args: Any, tool: str, schema: Schema, repairs: list[str]) -> dict[str, Any]:
    for _ in range(2):  # some servers encode the arguments twice
        if isinstance(args, str) and args.lstrip().startswith(("{", '"{', "[", "```json")):
            repairs.append("arguments as text")
            args = decode(args, repairs)
    if args is CONFLICT:
        raise UnusableReply("Your call gives its arguments twice. Give them once.")
    if isinstance(args, dict):
        return args
    if args in (None, "", "null", []):
        return {}
    needed = required(schema)
    if isinstance(args, list) and len(args) == 1 and isinstance(args[0], dict):
        repairs.append("arguments in a list")
        return args[0]
    if len(needed) == 1 and not (isinstance(args, str) and needed[0] in args[: len(needed[0]) + 2]):
        repairs.append("unnamed argument")
        return {needed[0]: args}
    raise not_an_object(tool, schema)


def not_an_object(tool: str, schema: Schema) -> UnusableReply:
    names = listing(properties(schema))
    return UnusableReply(f"The arguments of {tool} must be a JSON object. Its keys: {names}.")


def _strays(draft: Draft, schema: Schema) -> dict[str, Any]:
    """Arguments written beside the tool's name. Dropping one would run a different call."""
    known = properties(schema)
    is_flat = draft.args is None
    return {
        key: value
        for key, value in draft.beside.items()
        if not (key in ("id", "type") and draft.args is not None)
        and (key in known or (is_flat and key not in BOOKKEEPING and value not in GENERIC_NAMES))
    }

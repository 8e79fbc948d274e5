"""Turns a draft into a known tool and an object of arguments, or says what is wrong with it."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from runner.protocols.parser.calls import (
    BOOKKEEPING,
    CUT_OFF,
    SEVERAL,
    SURROGATE,
    Draft,
    UnusableReply,
    find_tool,
    listing,
    quote,
    unknown_tool,
)
from runner.protocols.parser.lenient_json import (
    CONFLICT,
    MAX_DEPTH,
    NUMBER,
    Bare,
    Malformed,
    TypedNumber,
    Unfinished,
    Untyped,
    build_object,
    read_whole,
)

Schema = Mapping[str, Any]
TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
MAX_INDIRECTION = 8  # references may form a cycle
UNFINISHED = (
    "Your call stops before its end, so nothing ran. "
    "Close every quote and bracket, and write less at a time."
)
FENCE = re.compile(r"\A```\w*+|```\Z")

MAX_DIGITS = 400
NO_FIT = object()
# In the order tried. A list comes last, because any value can become a list of one.
WORDS = {
    "null": "null",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text in quotes",
    "object": "an object",
    "array": "a list",
}


def resolve(draft: Draft, schemas: Mapping[str, Schema]) -> tuple[str, dict[str, Any]]:
    """The tool and its coerced arguments. What was repaired is added to the draft."""
    if draft.name is CONFLICT:
        raise UnusableReply(SEVERAL)
    if not (tool := find_tool(draft.name, schemas)):
        raise unknown_tool(draft.name, schemas)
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
        return UnusableReply(CUT_OFF if cut_off else UNFINISHED)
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
    if len(needed) == 1 and not isinstance(args, Bare) and needed[0] not in str(args)[:80]:
        repairs.append("unnamed argument")
        return {needed[0]: args}
    names = listing(properties(schema))
    raise UnusableReply(f"The arguments of {tool} must be a JSON object. Its keys: {names}.")


def _strays(draft: Draft, schema: Schema) -> dict[str, Any]:
    """Arguments written beside the tool's name. Dropping one would run a different call."""
    known = properties(schema)
    is_flat = draft.args is None
    return {
        key: value
        for key, value in draft.beside.items()
        if not (key in ("id", "type") and draft.args is not None)
        and (key in known or (is_flat and key not in BOOKKEEPING))
    }


class Coercion:
    """Fits one call's arguments, and notes each change in `repairs`."""

    def __init__(self, tool: str, root: Schema, repairs: list[str]) -> None:
        self.tool = tool
        self.root = root
        self.repairs = repairs

    def arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        return self._object(args, _choose(args, alternatives(self.root, self.root)), "", 0)

    def _fit(self, value: Any, choices: list[Schema], path: str, depth: int) -> Any:
        self._check(value, path, depth)
        kinds = {choice.get("type") for choice in choices}
        if isinstance(value, Untyped):
            value = None if "null" in kinds and value in ("null", "None") else str(value)
        if isinstance(value, TypedNumber):
            number = _number(value.text)
            if number is not NO_FIT and kinds & {None, *_kinds(number)}:
                return number
        elif kinds & {None, *_kinds(value)}:
            return self._inside(value, choices, path, depth)
        for kind in WORDS:
            if kind in kinds and (changed := _convert(value, kind)) is not NO_FIT:
                self.repairs.append("argument type")
                return self._inside(changed, choices, path, depth)
        wanted = [words for kind, words in WORDS.items() if kind in kinds and kind != "null"]
        raise self._refusal(path, f"must be {' or '.join(wanted) or 'a usable value'}.")

    def _check(self, value: Any, path: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(path, f"is nested too deeply. Use at most {MAX_DEPTH} levels.")
        if value is CONFLICT:
            raise self._refusal(path, "is given twice. Give it once.")
        if isinstance(value, Bare):
            raise self._refusal(path, "is not a JSON value. Write it in full, text in quotes.")
        if isinstance(value, str) and SURROGATE.search(value):
            raise self._refusal(path, r"has a broken \u escape. Write the character itself.")
        if isinstance(value, float) and not math.isfinite(value):
            raise self._refusal(path, "must be a finite number.")

    def _inside(self, value: Any, choices: list[Schema], path: str, depth: int) -> Any:
        if isinstance(value, dict):
            return self._object(value, _choose(value, choices), path, depth)
        if not isinstance(value, list):
            return value
        schema = _choose(value, choices)
        items = alternatives(None if "prefixItems" in schema else schema.get("items"), self.root)
        return [self._fit(item, items, f"{path}[{at}]", depth + 1) for at, item in enumerate(value)]

    def _object(
        self, given: dict[str, Any], schema: Schema, path: str, depth: int
    ) -> dict[str, Any]:
        known, needed = properties(schema), required(schema)
        others = {} if "patternProperties" in schema else schema.get("additionalProperties")
        owner = f"{quote(path)} of {self.tool}" if path else self.tool
        fitted = {}
        for key, value in given.items():
            if (key not in known and others is False) or SURROGATE.search(key):
                raise UnusableReply(
                    f"{owner} has no argument {quote(key)}. Its arguments are: {listing(known)}."
                )
            choices = alternatives(known.get(key, others), self.root)
            if value is None and not any(one.get("type") in (None, "null") for one in choices):
                continue
            where = (f"{path}.{key}" if path else key)[:80]
            fitted[key] = self._fit(value, choices, where, depth + 1)
        if missing := [quote(key) for key in needed if key not in fitted]:
            raise UnusableReply(
                f"{owner} needs {' and '.join(missing)}. Send the call again with every argument."
            )
        return fitted

    def _refusal(self, path: str, problem: str) -> UnusableReply:
        return UnusableReply(f"{quote(path)} of {self.tool} {problem}")


def _kinds(value: Any) -> tuple[str, ...]:
    name = TYPE_NAMES.get(type(value), "")
    return (name, "number") if name == "integer" else (name,)


def _choose(value: Any, choices: list[Schema]) -> Schema:
    """The choice that a list or object is meant for; no constraint if that is unclear."""
    fitting = [choice for choice in choices if choice.get("type") in (None, *_kinds(value))]
    return fitting[0] if len(fitting) == 1 else {}


def _convert(value: Any, kind: str) -> Any:
    if kind == "array":
        return _as_list(value)
    if isinstance(value, TypedNumber):
        text = value.text
    elif isinstance(value, str):
        text = value.strip()
    elif type(value) in (int, float) and abs(value) < 10**MAX_DIGITS:
        text = str(value)
    else:
        return NO_FIT
    match kind:
        case "string":
            return text
        case "null":
            return None if text in ("null", "None") else NO_FIT
        case "boolean":
            return {"true": True, "false": False}.get(text.lower(), NO_FIT)
        case "integer":
            return _integer(text)
        case "number":
            return _number(text)
    return _embedded(text) if text.startswith("{") else NO_FIT


def _as_list(value: Any) -> Any:
    if not isinstance(value, str):
        return NO_FIT if value is None else [value]
    text = value.strip()
    if text.startswith("["):
        items = _embedded(text)
        # "[draft] notes.md" is one name, but a list that cannot be read is not.
        if items is not NO_FIT or text.endswith("]") or text[1:].lstrip()[:1] in "\"'{[“":
            return items
    return [value] if text else NO_FIT


def _embedded(text: str) -> Any:
    try:
        return read_whole(text, [])
    except Malformed:
        return NO_FIT


def _integer(text: str) -> Any:
    if len(text) > MAX_DIGITS or not NUMBER.fullmatch(text):
        return NO_FIT
    try:
        exact = Decimal(text)
    except InvalidOperation:
        return NO_FIT
    is_whole = abs(exact.adjusted()) < MAX_DIGITS and exact == exact.to_integral_value()
    return int(exact) if is_whole else NO_FIT


def _number(text: str) -> Any:
    if text.lstrip("+-").isdigit():
        return _integer(text)
    return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else NO_FIT


def alternatives(schema: Any, root: Schema, depth: int = 0) -> list[Schema]:
    """The schema as plain choices, each with one `type`, or with none where anything goes."""
    if not isinstance(schema, Mapping) or depth > MAX_INDIRECTION:
        return [{}]
    if "$ref" in schema:
        rest = _without(schema, "$ref")
        return alternatives(_merge(_resolve(schema["$ref"], root), rest), root, depth + 1)
    for keyword in ("anyOf", "oneOf"):
        if isinstance(schema.get(keyword), list) and schema[keyword]:
            branches = (_merge(_without(schema, keyword), branch) for branch in schema[keyword])
            return [one for branch in branches for one in alternatives(branch, root, depth + 1)]
    return [{**schema, "type": name} for name in _types(schema)] or [{}]


def properties(schema: Schema) -> Schema:
    found = schema.get("properties")
    return found if isinstance(found, Mapping) else {}


def required(schema: Schema) -> list[str]:
    found = schema.get("required")
    return found if isinstance(found, list) else []


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type")
    if declared is None and "properties" in schema:
        declared = "object"
    names = declared if isinstance(declared, list) else [declared]
    if schema.get("nullable") is True and names:
        names = [*names, "null"]
    return [name for name in TYPE_NAMES.values() if name in names]


def _resolve(reference: Any, root: Schema) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return {}
    target: Any = root
    for step in reference.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, Mapping) else None
    return target


def _merge(first: Any, second: Any) -> Schema:
    first, second = (part if isinstance(part, Mapping) else {} for part in (first, second))
    merged = {**first, **second}
    if properties(first) and properties(second):
        merged["properties"] = {**properties(first), **properties(second)}
    if required(first) and required(second):
        merged["required"] = required(first) + required(second)
    return merged


def _without(schema: Schema, keyword: str) -> Schema:
    return {key: value for key, value in schema.items() if key != keyword}

"""Fits arguments to their schema, changing a value's type only where nothing is lost."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

from runner.protocols.parser.errors import SURROGATE, UnusableReply, listing, quote
from runner.protocols.parser.lenient import read_whole
from runner.protocols.parser.schema import (
    TYPE_NAMES,
    Schema,
    allowed_values,
    alternatives,
    properties,
    required,
)
from runner.protocols.parser.values import (
    CONFLICT,
    MAX_DEPTH,
    NUMBER,
    Bare,
    Malformed,
    Number,
    Untyped,
)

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
        if isinstance(value, Number):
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
        leading = schema.get("prefixItems", schema.get("items"))
        leading = leading if isinstance(leading, list) else []
        fixed = [alternatives(item, self.root) for item in leading]
        rest = alternatives(schema.get("items"), self.root)
        return [
            self._fit(item, fixed[at] if at < len(fixed) else rest, f"{path}[{at}]", depth + 1)
            for at, item in enumerate(value)
        ]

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
    if len(fitting) > 1 and isinstance(value, dict):
        fitting = [choice for choice in fitting if _describes(choice, value)]
    return fitting[0] if len(fitting) == 1 else {}


def _describes(schema: Schema, value: dict[str, Any]) -> bool:
    for key, member in properties(schema).items():
        allowed = allowed_values(member)
        if allowed and isinstance(value.get(key), str) and value[key] not in allowed:
            return False
    return all(key in value for key in required(schema))


def _convert(value: Any, kind: str) -> Any:
    if kind == "array":
        return _as_list(value)
    if isinstance(value, Number):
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

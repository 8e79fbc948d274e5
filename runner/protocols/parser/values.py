"""Values beyond plain JSON that the readers hand on, and the types that a schema allows."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 64
NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
PLACEHOLDER = re.compile(r"\.\.\.|…|<[\w -]{1,60}+>")

# Stands for the value of a key that was given twice with different values.
CONFLICT = object()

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


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was typed: a string parameter needs 3.10, not 3.1."""

    text: str


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted word, `...` or `<placeholder>`. It may name a tool, but is never an argument."""

    text: str


class Untyped(str):
    """The text of an XML parameter, which takes its type from the schema."""


class Malformed(Exception):
    """Reading failed at `position`. Callers go on from there, which keeps the scan linear."""

    def __init__(self, position: int, advice: str) -> None:
        self.position = position
        self.advice = advice


class Unfinished(Malformed):
    """The text ends inside a value."""

    def __init__(self, text: str) -> None:
        super().__init__(len(text), "")


def build_object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = value if key not in members or _same(members[key], value) else CONFLICT
    return members


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except RecursionError:
        return False


def alternatives(schema: Any, root: Schema, depth: int = 0) -> list[Schema]:
    """The schema as plain choices, each with one `type`, or with none where anything goes."""
    if not isinstance(schema, Mapping) or depth > MAX_INDIRECTION:
        return [{}]
    if "$ref" in schema:
        rest = _without(schema, "$ref")
        return alternatives(_merge(_resolve(schema["$ref"], root), rest), root, depth + 1)
    if isinstance(schema.get("allOf"), list):
        merged = _without(schema, "allOf")
        for part in schema["allOf"]:
            choices = alternatives(part, root, depth + 1)
            merged = _merge(merged, choices[0] if len(choices) == 1 else {})
        return alternatives(merged, root, depth + 1)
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


def allowed_values(schema: Any) -> list[Any]:
    """The values of an `enum` or `const`; empty if there is neither."""
    if not isinstance(schema, Mapping):
        return []
    found = [schema["const"]] if "const" in schema else schema.get("enum")
    return found if isinstance(found, list) else []


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type")
    if declared is None and "properties" in schema:
        declared = "object"
    elif declared is None:
        declared = [TYPE_NAMES.get(type(value)) for value in allowed_values(schema)]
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

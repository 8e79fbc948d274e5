"""A check's JSON Schema as the model may see it: its shape, without the expected values."""

import json
import re
from itertools import permutations
from typing import Any

from runner.goal.model import Goal

_LONGEST_SCHEMA = 1500
_ONE_SCHEMA = ("items", "additionalProperties", "additionalItems")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SHAPE_KEYS = (
    "$schema", "$id", "$anchor", "$ref", "type", "required", "format", "description", "uniqueItems",
)  # fmt: skip
_BOUNDS = (
    (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")),
    (("minItems",), ("maxItems",)),
    (("minLength",), ("maxLength",)),
)
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_WILDCARDS = re.compile(r"\\[A-Za-z]|\[[^\]]*\w-\w[^\]]*\]|\{[0-9,]+\}")


def answer_schema(goal: Goal) -> dict[str, Any] | None:
    """The JSON Schema that the answer must fit, if a check gives one."""
    written = (check.json_schema for check in goal.checks if check.kind == "answer")
    schemas = [shape_of(schema) for schema in written if schema is not None]
    # References would lose their way in a joint schema. The checks still hold the answer to all.
    if len(schemas) > 1 and '"$ref"' not in json.dumps(schemas):
        types = next(({"type": schema["type"]} for schema in schemas if "type" in schema), {})
        return {**types, "allOf": schemas}
    return schemas[0] if schemas else None


def schema_text(schema: dict[str, Any]) -> str:
    text = json.dumps(shape_of(schema), ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= _LONGEST_SCHEMA else text[:_LONGEST_SCHEMA] + "…"


def shape_of(schema: Any) -> Any:
    """A schema that accepts all that this one does, less whatever could spell out the answer."""
    if isinstance(schema, list):
        return [shape_of(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    shape = {key: schema[key] for key in _SHAPE_KEYS if key in schema}
    for key, part in schema.items():
        if key in _NAMED_SCHEMAS:
            shape[key] = {name: shape_of(inner) for name, inner in part.items()}
        elif key in (*_ONE_SCHEMA, "prefixItems", "allOf", "anyOf"):
            shape[key] = shape_of(part)
        elif key == "oneOf":  # Without their values, two of its branches may fit.
            shape.setdefault("anyOf", shape_of(part))
        elif key == "pattern" and not re.search(r"[^\W_]", _WILDCARDS.sub("", part)):
            shape[key] = part
    for lower, upper in _BOUNDS:
        low, high = (
            next((schema[k] for k in keys if k in schema), None) for keys in (lower, upper)
        )
        if low is None or high is None or high - low > max(abs(low), abs(high)) / 2:
            shape |= {key: schema[key] for key in (*lower, *upper) if key in schema}
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    if _are_choices(values):
        shape["enum"] = values
    elif len(types := {_TYPES.get(type(value)) for value in values}) == 1 and None not in types:
        shape.setdefault("type", types.pop())
    return shape


def _are_choices(values: list[Any]) -> bool:
    """Categories to choose among, and not one answer in several spellings."""
    words = [
        set(re.findall(r"\w+", str(value).casefold())) for value in values if value is not None
    ]
    return len(words) > 1 and not any(one <= other for one, other in permutations(words[:100], 2))

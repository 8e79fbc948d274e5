"""The little that coercion needs to know about a JSON Schema."""

from collections.abc import Mapping
from typing import Any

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

"""Make a server's schema fit for prompts and providers, and hold arguments to it."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from jsonschema.exceptions import ValidationError, best_match

from runner.goal.json_schemas import timed_validator
from runner.goal.patterns import syntax_fault
from runner.protocols.signatures import pointed_at
from runner.toolbox.tool import InvalidArguments
from runner.wording import one_line

Schema = dict[str, Any]

_MAX_DEPTH = 40
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COMBINED = ("allOf", "anyOf", "oneOf")
_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_PLAIN: dict[str, tuple[type, ...]] = {
    "description": (str,),
    "format": (str,),
    "enum": (list,),
    "examples": (list,),
    "uniqueItems": (bool,),
    "dependentRequired": (dict,),
    **dict.fromkeys(_NUMBERS, (int, float)),
}


def tidy(schema: Any, root: Schema, depth: int = 0) -> Schema:
    """The schema in the 2020-12 dialect, without titles, outside references or malformed parts."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return {}
    if isinstance(schema.get("items"), list):
        schema = schema | {"prefixItems": schema["items"], "items": {}}
    clean: Schema = {}
    for key, value in schema.items():
        if key in _ONE and isinstance(value, dict):
            clean[key] = tidy(value, root, depth + 1)
        elif key in _BY_NAME and isinstance(value, dict):
            clean[key] = {name: tidy(part, root, depth + 1) for name, part in value.items()}
        elif key in (*_COMBINED, "prefixItems") and isinstance(value, list) and value:
            clean[key] = [tidy(part, root, depth + 1) for part in value]
        elif _is_sound(key, value, root):
            clean[key] = value
    if schema.get("nullable") is True and isinstance(clean.get("type"), str):
        clean["type"] = [clean["type"], "null"]
    if "array" in clean.get("type", ()):
        clean.setdefault("items", {})  # OpenAI insists.
    if clean.get("properties") == {} and clean.get("additionalProperties") is not False:
        del clean["properties"]  # It takes any key, which is how prompts should show it.
    return clean


def _is_sound(key: str, value: Any, root: Schema) -> bool:
    match key:
        case "const" | "default":
            return True
        case "type":
            return all(kind in _TYPES for kind in (value if type(value) is list else [value]))
        case "required":
            return isinstance(value, list) and all(isinstance(name, str) for name in value)
        case "pattern":
            return isinstance(value, str) and not syntax_fault(value)
        case "$ref":
            is_inside = isinstance(value, str) and (value == "#" or value.startswith("#/"))
            return is_inside and bool(pointed_at(root, value))
    return type(value) in ((bool,) if key in _ONE else _PLAIN.get(key, ()))


def as_parameters(schema: Schema) -> Schema:
    """One plain object, since providers take nothing else at the top."""
    top = {key: value for key, value in schema.items() if key not in (*_COMBINED, "$ref")}
    parts = [("allOf", {"$ref": schema["$ref"]})] if "$ref" in schema else []
    parts += [(key, part) for key in _COMBINED for part in schema.get(key, ())]
    properties, required = dict(top.get("properties", {})), list(top.get("required", ()))
    for key, written in parts:
        part = pointed_at(schema, written["$ref"]) if "$ref" in written else written
        for name, field in part.get("properties", {}).items():
            known = properties.setdefault(name, field)
            if key != "allOf" and known != field and name not in top.get("properties", ()):
                properties[name] = {"anyOf": [known, field]}
        required += part.get("required", ()) if key == "allOf" else ()
    needed = {"required": list(dict.fromkeys(required))} if required else {}
    return top | {"type": "object", "properties": properties} | needed


def validator_for(tool: str, schema: Schema) -> Callable[[dict[str, Any]], None]:
    validator = timed_validator(schema)

    def validate(args: dict[str, Any]) -> None:
        try:
            errors = list(islice(validator.iter_errors(args), 3))
        except Exception:
            return  # The schema cannot be applied, so the server must judge.
        if errors:
            raise InvalidArguments(f"Wrong arguments for {tool}. {' '.join(map(_explain, errors))}")

    return validate


def _explain(error: ValidationError) -> str:
    best = best_match([error]) or error
    place = ".".join(map(str, best.absolute_path))
    return f'"{place}": ' * bool(place) + f"{one_line(best.message, 300)}."

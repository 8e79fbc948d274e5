"""Make a tool's name and schema fit for prompts and providers, and hold arguments to it."""

import json
import re
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import count, islice
from typing import Any

from jsonschema.exceptions import ValidationError, best_match

from runner.goal.check import syntax_fault
from runner.goal.json_schemas import timed_validator
from runner.toolbox.tool import InvalidArguments, pointed_at
from runner.wording import one_line

Schema = dict[str, Any]

_LONGEST_NAME = 64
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


def portable(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (safe if re.match(r"[A-Za-z_]", safe) else f"_{safe}")[:_LONGEST_NAME]


def free_name(wanted: str, taken: Container[str]) -> str:
    name = portable(wanted)
    endings = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = (name[: _LONGEST_NAME - len(ending)] + ending for ending in endings)
    return next(candidate for candidate in candidates if candidate not in taken)


def mended_input(schema: Any) -> Schema:
    """The schema with a top that the protocol allows. Raises `ValueError` if it has none."""
    if isinstance(schema, str):
        with suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    if schema is None or schema is True or schema == []:  # PHP writes an empty object as [].
        schema = {}
    if not isinstance(schema, dict):
        raise ValueError("its input schema is not a schema")
    kinds, fields = schema.get("type") or "object", schema.get("properties")
    fields = fields if isinstance(fields, dict) else {}
    if not fields and "object" not in str(kinds).lower():
        raise ValueError(f"it takes {one_line(json.dumps(kinds), 40)}, not named arguments")
    # Servers also put "required" among the properties, or inside each one.
    lists = (schema.get("required"), fields.get("required"))
    required = [name for names in lists if isinstance(names, list) for name in names]
    properties = {}
    for name, field in fields.items():
        if isinstance(field, dict):
            properties[name] = field
            required += [name] if field.get("required") is True else []
        elif field is not False and name not in ("required", "additionalProperties"):
            properties[name] = {"type": field} if field in _TYPES else {}
    rest = {key: value for key, value in schema.items() if key not in ("$schema", "required")}
    names = list(dict.fromkeys(name for name in required if isinstance(name, str)))
    return (
        rest | {"type": "object", "properties": properties} | ({"required": names} if names else {})
    )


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
    problem = f"{one_line(best.message, 300)}."
    return f'"{place}": {problem}' if place else problem

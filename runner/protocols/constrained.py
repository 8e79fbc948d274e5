"""The constrained protocol: the text protocol, with each reply bound by a JSON Schema."""

from collections.abc import Sequence
from typing import Any

from runner.models.interface import Message, Request, SchemaStyle
from runner.protocols.interface import Offer
from runner.protocols.text import TextProtocol
from runner.steplog.events import ToolSpec
from runner.toolbox.tool import pointed_at

Schema = dict[str, Any]

# Providers refuse many other keywords. Arguments are validated against the whole schema anyway.
_PORTABLE = ("type", "enum", "const", "required", "minItems", "maxItems")


class ConstrainedProtocol(TextProtocol):
    name = "constrained"

    def request(self, messages: list[Message], offer: Offer) -> Request:
        return Request(messages, reply_schema=reply_schema(offer.tools, offer.schema_style))


PROTOCOL = ConstrainedProtocol()


def reply_schema(tools: Sequence[ToolSpec], style: SchemaStyle) -> Schema:
    thought = {"thought": {"type": "string"}}
    definitions: Schema = {}
    actions = [
        {
            "action": {"type": "string", "enum": [tool.name]},
            "args": _Translator(tool, style, definitions).schema(tool.parameters),
        }
        for tool in tools
    ]
    if style == "strict":
        root = _closed(thought | {"call": {"anyOf": [_closed(action) for action in actions]}})
    else:
        root = {"anyOf": [_closed(thought | action) for action in actions]}
    return root | ({"$defs": definitions} if definitions else {})


def _closed(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _as_one_kind(schema: Schema, kind: str) -> Schema:
    return schema | {"type": kind} if kind in ("array", "object") else {"type": kind}


class _Translator:
    """Copies one tool's schema, moving what it refers to into the shared `definitions`."""

    def __init__(self, tool: ToolSpec, style: SchemaStyle, definitions: Schema) -> None:
        self._tool = tool
        self._strict = style == "strict"
        self._definitions = definitions

    def schema(self, original: Any) -> Schema:
        if not isinstance(original, dict):
            return self.schema({})
        if "$ref" in original:
            return self._reference(str(original["$ref"]))
        if len(original.get("allOf", ())) == 1 and "properties" not in original:
            return self.schema(original["allOf"][0])
        if original.get("allOf"):
            return self.schema(self._merged(original))
        if isinstance(kinds := original.get("type"), list) and {"array", "object"} & set(kinds):
            return {"anyOf": [self.schema(_as_one_kind(original, kind)) for kind in kinds]}
        options = original.get("anyOf") or original.get("oneOf")
        if options and "properties" not in original:
            return {"anyOf": [self.schema(option) for option in options]}
        copy = {key: original[key] for key in _PORTABLE if key in original}
        if "properties" in original or copy.get("type") == "object":
            return self._object(original)
        if copy.get("type") == "array":
            copy["items"] = self.schema(original.get("items"))
        if self._strict and not copy:
            return {"type": ["string", "number", "boolean", "null"]}
        return copy

    def _merged(self, original: Schema) -> Schema:
        merged: Schema = {}
        for part in (*original["allOf"], original):
            if isinstance(part, dict) and "$ref" in part:
                part = pointed_at(self._tool.parameters, str(part["$ref"]))
            for key, value in part.items() if isinstance(part, dict) else ():
                if key == "properties":
                    merged[key] = merged.get(key, {}) | value
                elif key == "required":
                    merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
                elif key not in ("allOf", "$ref"):
                    merged[key] = value
        return merged

    def _object(self, original: Schema) -> Schema:
        fields = {name: self.schema(s) for name, s in original.get("properties", {}).items()}
        required = [name for name in original.get("required", ()) if name in fields]
        is_free_form = "properties" not in original and original is not self._tool.parameters
        if not self._strict:
            loose = {"required": required, "additionalProperties": is_free_form}
            return _closed(fields) | loose
        if is_free_form:
            # Strict mode has no open object. The parser decodes one that comes as JSON text.
            return {"type": "string", "description": "A JSON object, as text."}
        optional = {
            name: {"anyOf": [field, {"type": "null"}]}
            for name, field in fields.items()
            if name not in required
        }
        return _closed(fields | optional)

    def _reference(self, pointer: str) -> Schema:
        name = f"{self._tool.name}_{''.join(c if c.isalnum() else '_' for c in pointer[2:])}"
        if name not in self._definitions:
            # Holding the name first ends the descent into a recursive schema.
            self._definitions[name] = {}
            self._definitions[name] = self.schema(pointed_at(self._tool.parameters, pointer))
        return {"$ref": f"#/$defs/{name}"}

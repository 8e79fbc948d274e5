"""Write a tool's JSON Schema as a signature that a model can read."""

import json
from typing import Any

from runner.steplog.events import ToolSpec
from runner.toolbox.tool import pointed_at

_MAX_DEPTH = 6
_MAX_REFERENCES = 100
_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}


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

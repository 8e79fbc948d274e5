"""The JSON Schema of goal files, for editors. `python -m runner.goal.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from runner.bundle import BUILTIN_TOOLS
from runner.goal.model import Goal
from runner.goal.written import AUTOGPT_KEYS

_PLACEHOLDER = {"type": "string", "pattern": r"\$\{\{"}
_TEXT = ["string", "number", "boolean"]


class _AsWritten(GenerateJsonSchema):
    """An editor sees the file before the loader does: `42` is a number, and a list may be bare."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": _TEXT}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _PLACEHOLDER]}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), _PLACEHOLDER]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), _PLACEHOLDER]}

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().literal_schema(schema), _PLACEHOLDER]}

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        array = super().list_schema(schema)
        return {"anyOf": [array, array["items"]]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def goal_schema() -> dict[str, Any]:
    schema = Goal.model_json_schema(schema_generator=_AsWritten)
    keys = schema["properties"]
    tool = {"anyOf": [{"enum": [*BUILTIN_TOOLS, "finish"]}, _PLACEHOLDER]}
    keys["tools"]["anyOf"] = [{"type": "array", "items": tool}, tool]
    keys["params"]["additionalProperties"] = {"type": [*_TEXT, "null"]}
    keys |= {key: {"description": "As in AutoGPT's ai_settings.yaml."} for key in AUTOGPT_KEYS}
    return {
        "$schema": _AsWritten.schema_dialect,
        **schema,
        "description": "A goal file for Goal Runner.",
        "anyOf": [{"required": [key]} for key in ("goal", "prompt", "ai_goals")],
    }


if __name__ == "__main__":
    print(json.dumps(goal_schema(), indent=2))

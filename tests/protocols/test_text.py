"""A tool's schema, written for a model to read."""

from typing import Annotated

import pytest

from runner.protocols.text import describe
from runner.steplog.events import ToolSpec
from runner.toolbox.loading import from_function


def written(field, **root):
    schema = {"properties": {"x": field}, "required": ["x"], **root}
    return describe(ToolSpec("t", "", schema)).removeprefix("t(x: ").removesuffix(")")


def ship(item: str, count: int = 1, skip: Annotated[int, "advanced"] = 0) -> None:
    """Ship an item.

    Args:
        item: Its name in the catalogue.
    """


def test_a_function_is_written_with_its_types_defaults_and_notes():
    spec = from_function(ship).spec
    for part in ("ship(item: string, count: integer = 1)", "Ship an item.", "in the catalogue."):
        assert part in describe(spec)
    assert "skip" not in describe(spec) and "skip" in describe(spec, advanced=True)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ({"enum": ["a", 1]}, '"a" | 1'),
        ({"type": ["string", "null"]}, "string | null"),
        ({"type": "array", "items": {"type": "number"}}, "[number]"),
        ({"type": "integer", "minimum": 1, "maximum": 5}, "integer (>= 1, <= 5)"),
        ({"properties": {"y": {"type": "string"}}}, "{y?: string}"),
        ({"$ref": "#/$defs/absent"}, "any"),
        (True, "any"),
    ],
)
def test_each_kind_of_schema_has_a_short_form(field, text):
    assert written(field) == text


def test_references_that_loop_or_multiply_stay_short():
    assert len(written({"$ref": "#"})) < 100
    layers = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 4} for n in range(30)}
    assert len(written({"$ref": "#/$defs/0"}, **{"$defs": layers})) < 5000

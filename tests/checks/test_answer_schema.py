import json

import pytest
from jsonschema import Draft202012Validator

from runner import Goal
from runner.checks.predicates import answer_schema


def shape(rule):
    schema = {"type": "object", "properties": {"const": rule}, "required": ["const"]}
    return answer_schema(Goal(goal="x", checks={"schema": schema}))


@pytest.mark.parametrize(
    ("rule", "answer"),
    [
        ({"const": "Marta"}, "Marta"),
        ({"enum": ["Marta"], "default": "Marta", "examples": ["Marta"]}, "Marta"),
        ({"enum": ["marta", "Marta Novak"]}, "marta"),
        ({"pattern": "^[Mm]arta$"}, "Marta"),
        ({"oneOf": [{"const": "Marta"}, {"const": "M. Novak"}]}, "Marta"),
        ({"minimum": 4217, "maximum": 4217.5}, 4217),
        ({"items": {"const": 4217}, "contains": {"const": 4217}}, [4217]),
    ],
)
def test_the_answers_schema_accepts_the_answer_without_giving_it(rule, answer):
    schema = shape(rule)
    Draft202012Validator(schema).validate({"const": answer})
    assert schema["required"] == ["const"]
    assert not any(secret in json.dumps(schema) for secret in ("arta", "4217"))


@pytest.mark.parametrize(
    "rule",
    [{"enum": ["paid", "unpaid"]}, {"minimum": 1, "maximum": 5}, {"pattern": r"^\d{4}-[A-Z]+$"}],
)
def test_choices_ranges_and_forms_are_shape(rule):
    assert shape(rule)["properties"]["const"] == rule


def test_only_a_schema_on_the_answer_counts():
    assert answer_schema(Goal(goal="x", checks={"file": "a", "schema": {"type": "array"}})) is None

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from runner.bundle import bundled_goals
from runner.goal.schema import goal_schema

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/goal.schema.json").read_bytes())


def test_the_published_schema_is_current():
    assert goal_schema() == PUBLISHED, "python -m runner.goal.schema > docs/goal.schema.json"
    Draft202012Validator.check_schema(PUBLISHED)


def test_the_schema_accepts_every_bundled_goal():
    for path in bundled_goals().values():
        Draft202012Validator(PUBLISHED).validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "keys", [{"check": []}, {"tools": ["nope"]}, {"limits": {"steps": 0}}, {"checks": [{"x": 1}]}]
)
def test_the_schema_marks_mistakes(keys):
    assert not Draft202012Validator(PUBLISHED).is_valid({"goal": "x", **keys})

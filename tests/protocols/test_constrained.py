"""The schema that binds a constrained reply, in each provider's dialect."""

import json

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from runner.protocols.constrained import reply_schema
from runner.toolbox.loading import builtin_tools, from_function
from runner.toolbox.router import Router
from tests.support.running import last_told, play
from tests.support.scripted import action


class Branch(BaseModel):
    name: str
    twigs: list["Branch"] = []


def plant(tree: Branch, labels: dict[str, int], depth: int = 2) -> str:
    """Plant a tree."""
    return f"{tree.twigs[0].name} {labels['age']} {depth}"


SPECS = Router([*builtin_tools(), from_function(plant)]).specs


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from nodes(child)


@pytest.mark.parametrize(
    ("name", "arguments", "is_valid"),
    [
        ("read_files", {"paths": ["a.txt"]}, True),
        ("get_time", {}, True),
        ("plant", {"tree": {"name": "a", "twigs": [{"name": "b"}]}, "labels": {"age": 1}}, True),
        ("plant", {"tree": {"name": "a", "twigs": [{}]}, "labels": {}}, False),
        ("read_files", {"paths": "a.txt"}, False),
        ("read_files", {"answer": "another tool's"}, False),
        ("search_web", {}, False),
    ],
)
def test_a_grammar_ties_each_tool_to_its_own_arguments(name, arguments, is_valid):
    validator = Draft202012Validator(reply_schema(SPECS, "grammar"))
    assert validator.is_valid(json.loads(action(name, **arguments))) == is_valid


def test_the_strict_dialect_keeps_openais_rules():
    schema = reply_schema(SPECS, "strict")
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and "anyOf" not in schema
    objects = [node for node in nodes(schema) if node.get("type") == "object"]
    assert len(objects) > len(SPECS)
    for node in objects:
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)


def test_a_reply_in_the_strict_dialect_runs_with_its_defaults():
    tree = {"name": "oak", "twigs": [{"name": "twig", "twigs": None}]}
    arguments = {"tree": tree, "labels": '{"age": 7}', "depth": None}
    reply = {"thought": "Plant it.", "call": {"action": "plant", "args": arguments}}
    Draft202012Validator(reply_schema(SPECS, "strict")).validate(reply)
    replies = [json.dumps(reply), action("finish", answer="ok")]
    _, server = play(replies, tools=[plant], protocol="constrained")
    assert "twig 7 2" in last_told(server)


@pytest.mark.parametrize("protocol", ["text", "constrained"])
def test_only_constrained_binds_the_reply_and_neither_sends_tools(protocol):
    (request,) = play([action("finish", answer="ok")], protocol=protocol)[1].requests
    assert ("response_format" in request, "tools" in request) == (protocol == "constrained", False)

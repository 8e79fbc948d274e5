"""Native arguments, and coercion under the schemas that pydantic and MCP servers produce."""

from typing import Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict

from runner.protocols.parser import UnusableReply, parse_arguments


class Circle(BaseModel):
    kind: Literal["circle"]
    size: float


class Label(BaseModel):
    kind: Literal["label"]
    size: str


class Node(BaseModel):
    value: int
    children: list["Node"] = []


class Draw(BaseModel):
    model_config = ConfigDict(extra="forbid")
    title: str = ""
    fill: bool = False
    count: int | None = None
    level: Literal[1, 2] = 1
    either: int | str = 0
    shape: Circle | Label | None = None
    tree: Node | None = None
    pair: tuple[int, str] = (0, "")
    scores: dict[str, float] = {}
    anything: Any = None


SCHEMAS = {"draw": Draw.model_json_schema(), "tree": Node.model_json_schema()}


@pytest.mark.parametrize(
    ("raw", "args"),
    [
        ('{"title": 3.10, "fill": "true"}', {"title": "3.10", "fill": True}),
        ('{"title": null, "count": null}', {"count": None}),
        (
            '{"count": "null", "level": "2", "either": "7"}',
            {"count": None, "level": 2, "either": "7"},
        ),
        ('{"count": 12345678901234567890.0}', {"count": 12345678901234567890}),
        ('{"scores": "{a: 1}"}', {"scores": {"a": 1}}),
        # What a union or a tuple holds is left as it came, for the router to validate.
        ('{"shape": {"kind": "label", "size": 2}}', {"shape": {"kind": "label", "size": 2}}),
        ('{"pair": ["1", 2]}', {"pair": ["1", 2]}),
        ('{"anything": [1, "2", 3.5, null]}', {"anything": [1, "2", 3.5, None]}),
        ("```json\n{'fill': True,}\n```", {"fill": True}),
        ('"{\\"count\\": 1}"', {"count": 1}),
        ({"title": 7, "count": 2.0}, {"title": "7", "count": 2}),
    ],
)
def test_arguments_take_the_types_of_the_schema(raw, args):
    assert repr(parse_arguments("draw", raw, SCHEMAS)[0]) == repr(args)


def test_recursive_schema_is_followed():
    args, _ = parse_arguments("tree", '{"value": "1", "children": {"value": "2"}}', SCHEMAS)
    assert args == {"value": 1, "children": [{"value": 2}]}


@pytest.mark.parametrize("raw", [None, "", " ", "{}", "null", {}])
def test_no_arguments_is_clean_and_fills_in_no_defaults(raw):
    assert parse_arguments("draw", raw, SCHEMAS) == ({}, [])


@pytest.mark.parametrize(
    ("raw", "told"),
    [
        ('{"tree": {"value": 1, "children": [{}]}}', '"tree.children[0]" of draw needs "value"'),
        ('{"fill": 1}', "true or false"),
        ('{"count": 1e99999999999999999999}', "a whole number"),
        ('{"anything": NaN}', "not a JSON value"),
        ({"anything": float("inf")}, "finite"),
        ('{"title": "\\ud800"}', "broken"),
        ('{"title": "a", "title": "b"}', "given twice"),
        ('{"title": "a"}{"title": "b"}', "cannot be read"),
        ('{"scores": {"a": 1}', "stops before its end"),
        ('{"colour": 1}', "Its arguments are: title, fill"),
        ("circle", "must be a JSON object"),
    ],
)
def test_bad_arguments_are_refused_by_name(raw, told):
    with pytest.raises(UnusableReply) as refusal:
        parse_arguments("draw", raw, SCHEMAS)
    assert told in str(refusal.value)


@pytest.mark.parametrize("raw", [None, "", '{"title": "a'])
def test_cut_off_arguments_never_run_with_defaults(raw):
    with pytest.raises(UnusableReply, match="cut off"):
        parse_arguments("draw", raw, SCHEMAS, cut_off=True)


def test_unknown_tool_is_answered_with_the_tools_on_offer():
    with pytest.raises(UnusableReply, match="Use one of: draw, tree"):
        parse_arguments("paint", "{}", SCHEMAS)


@pytest.mark.parametrize("odd", [True, {}, {"$ref": "#/missing"}, {"$ref": "#/properties/a"}])
def test_schema_that_says_nothing_usable_lets_the_value_through(odd):
    schemas = {"odd": {"properties": {"a": odd}}}
    assert parse_arguments("odd", '{"a": "1"}', schemas) == ({"a": "1"}, [])


def test_arguments_that_fit_another_tool_are_refused_with_its_name():
    def closed(*names):
        fields = {name: {"type": "string"} for name in names}
        return {"properties": fields, "required": list(names), "additionalProperties": False}

    schemas = {"save": closed("path", "content"), "swap": closed("path", "old", "new")}
    with pytest.raises(UnusableReply, match="arguments of save"):
        parse_arguments("swap", {"path": "a", "content": "b"}, schemas)

"""A typed function gives a schema, a validator and a result."""

import asyncio
import json
import sys
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from runner import Context, SetupError, ToolError, Workspace, tool
from runner.steplog.events import Call
from runner.toolbox.loading import from_function
from runner.toolbox.router import Router
from runner.toolbox.tool import InvalidArguments


class Line(BaseModel):
    item: str
    count: int = 1


@tool(read_only=True, timeout=5)
def order(lines: list[Line], due: date, workspace: Workspace, speed: Literal[1, 2] = 1) -> str:
    """Place an order
    for some items.

    This paragraph is for programmers.

    Args:
        due: When it must arrive.
    """
    return f"{lines[0].count} {lines[0].item} by {due:%d %B} at {speed} in {workspace.root.name}"


@pytest.fixture
def call(tmp_path):
    def make(function, /, **arguments):
        router, made = Router([from_function(function)]), Call("1", function.__name__, arguments)
        return asyncio.run(router.call(1, made, Workspace(tmp_path), Context(page_chars=500)))

    return make


def test_the_signature_and_docstring_become_the_schema():
    made = from_function(order)
    spec, fields = made.spec, made.spec.parameters["properties"]
    assert (spec.description, spec.read_only) == ("Place an order for some items.", True)
    assert (list(fields), made.timeout) == (["lines", "due", "speed"], 5)
    assert spec.parameters["required"] == ["lines", "due"]
    assert fields["due"]["description"] == "When it must arrive."


def test_arguments_arrive_as_the_annotated_types(call, tmp_path):
    result = call(order, lines=[{"item": "nail"}], due="2027-03-01")
    assert (result.ok, result.output) == (True, f"1 nail by 01 March at 1 in {tmp_path.name}")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"lines": []}, '"due"'),
        ({"lines": [{"count": 2}], "due": "2027-03-01"}, '"lines.0.item"'),
        ({"lines": [], "due": "2027-03-01", "speed": 3}, '"speed"'),
        ({"lines": [], "due": "2027-03-01", "workspace": "/"}, '"workspace"'),
    ],
)
def test_wrong_arguments_are_named_and_nothing_runs(call, arguments, named):
    result = call(order, **arguments)
    assert not result.ok and named in result.output


def test_a_field_as_the_default_gives_its_value(call):
    def repeat(times: int = Field(3, ge=1)) -> str:
        return "x" * times

    assert call(repeat).output == "xxx"
    assert not call(repeat, times=0).ok


def test_a_parameter_may_have_a_name_that_pydantic_keeps(call):
    def echo(schema: str, model_config: str, _hidden: str) -> str:
        return schema + model_config + _hidden

    assert call(echo, schema="a", model_config="b", _hidden="c").output == "abc"


def test_a_validator_that_crashes_only_refuses_the_arguments():
    def paint(colour: Annotated[str, AfterValidator(lambda name: {"red": "f00"}[name])]) -> None:
        pass

    with pytest.raises(InvalidArguments, match="KeyError"):
        Router([from_function(paint)]).validate("paint", {"colour": "blue"})


def test_a_method_can_be_a_tool(call):
    class Shop:
        def price(self, item: str) -> int:
            return len(item)

    assert call(tool(Shop().price), item="nail").output == "4"


@dataclass
class Point:
    x: float


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({"город": [1, None]}, {"город": [1, None]}),
        (Line(item="nail"), {"item": "nail", "count": 1}),
        (Point(float("inf")), {"x": "Infinity"}),
        (date(2027, 3, 1), "2027-03-01"),
        (False, False),
    ],
)
def test_a_result_that_is_not_text_becomes_json(call, value, data):
    async def give():
        return value

    assert json.loads(call(give).output) == data


def test_a_name_that_is_not_utf8_survives_inside_a_result(call):
    def names() -> list[str]:
        return ["caf\udce9"]

    assert call(names).output == '["caf%E9"]'


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (ToolError("Out of stock."), "Out of stock."),
        (KeyError("nail"), "KeyError"),
        (SystemExit(3), "SystemExit"),
        (StopIteration(), "StopIteration"),
        (TimeoutError("the shop is slow"), "the shop is slow"),
        (asyncio.CancelledError(), "cancelled"),
    ],
)
def test_whatever_a_tool_raises_becomes_its_result(call, error, shown, is_async):
    def fail():
        raise error

    async def fail_later():
        raise error

    result = call(fail_later if is_async else fail)
    assert (result.ok, result.unknown) == (False, False)
    assert shown in result.output


def finish():
    pass


def spread(*items: str):
    pass


def opaque(stream: type(sys.stdin)):
    pass


def undefined(item: "Missing"):  # noqa: F821
    pass


@pytest.mark.parametrize("function", [finish, spread, opaque, undefined, lambda: 1, "order"])
def test_what_cannot_be_a_tool_is_refused_with_the_remedy(function):
    with pytest.raises(SetupError, match=" Use "):
        from_function(function)


@pytest.mark.parametrize("misuse", [lambda: tool("name"), lambda: tool(timeout=0)])
def test_a_misused_decorator_is_explained(misuse):
    with pytest.raises(SetupError, match="@tool"):
        misuse()

import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from runner.protocols.constrained import reply_schema
from runner.protocols.text import describe
from runner.steplog.events import ToolSpec
from runner.toolbox.mcp.schemas import as_parameters, free_name, tidy, validator_for
from runner.toolbox.tool import InvalidArguments
from tests.support.scripted import ScriptedServer

KEYWORDS = st.sampled_from(
    ["type", "properties", "items", "required", "$ref", "anyOf", "allOf", "enum", "pattern", "a"]
)
LEAVES = st.sampled_from([None, True, 1, "object", "array", "#", "#/properties/a", "#/enum", "("])
ANYTHING = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner)
)


def spec_of(written):
    return ToolSpec("t", "", as_parameters(tidy(written, written)))


@pytest.mark.slow
@given(st.dictionaries(KEYWORDS, ANYTHING))
def test_no_schema_however_malformed_breaks_a_prompt_or_a_call(field):
    written = {"type": "object", "properties": {"a": field}}
    spec = spec_of(written)
    assert describe(spec).startswith("t(a?: ")
    for style in ("grammar", "strict"):
        assert reply_schema([spec], style)
    with suppress(InvalidArguments):
        validator_for("t", tidy(written, written))({"a": [1]})


def test_outside_reference_is_never_fetched_nor_passed_on():
    with ScriptedServer([]) as elsewhere:
        written = {"properties": {"a": {"$ref": elsewhere.url}, "b": {"type": "integer"}}}
        with pytest.raises(InvalidArguments, match='"b"'):
            validator_for("t", tidy(written, written))({"a": 1, "b": "two"})
    assert not elsewhere.gets
    assert spec_of(written).parameters["properties"]["a"] == {}


def test_alternatives_at_the_top_are_shown_as_one_object_and_still_enforced():
    written = {
        "oneOf": [
            {"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "url")
        ]
    }
    assert describe(spec_of(written)) == "t(id?: string, url?: string)"
    with pytest.raises(InvalidArguments):
        validator_for("t", tidy(written, written))({})


def test_constrained_reply_admits_intersections_nullable_lists_and_open_objects():
    parts = [{"type": "object", "properties": {name: {"type": "integer"}}} for name in "xy"]
    fields = {
        "point": {"allOf": parts},
        "tags": {"type": ["array", "null"], "items": {"type": "string"}},
        "extra": {"type": "object", "properties": {}},
    }
    grammar = Draft202012Validator(reply_schema([spec_of({"properties": fields})], "grammar"))

    def admits(**args):
        return grammar.is_valid({"thought": "", "action": "t", "args": args})

    assert admits(point={"x": 1, "y": 2}, tags=None, extra={"any": 1})
    assert not admits(point={"x": "one"})
    assert not admits(tags=[1])


@given(st.lists(st.text("a.é9", max_size=3).map(lambda name: name * 30)))
def test_names_come_out_distinct_and_fit_for_every_provider(wanted):
    names = []
    for name in wanted:
        names.append(free_name(name, names))
    assert len(set(names)) == len(wanted)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)

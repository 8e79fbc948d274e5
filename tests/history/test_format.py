import dataclasses
import re

import pytest

from runner.steplog.events import EVENT_TYPES, Event
from tests.support.running import ROOT

PAGE = (ROOT / "docs/log-format.md").read_text()
SECTIONS = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", PAGE, re.MULTILINE | re.DOTALL))


def names(event_type):
    return {field.name for field in dataclasses.fields(event_type)}


def test_the_documented_events_are_those_that_exist():
    assert SECTIONS.keys() == EVENT_TYPES.keys()


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_the_documented_fields_are_those_that_exist(kind):
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", SECTIONS[kind], re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == names(EVENT_TYPES[kind]) - names(Event)

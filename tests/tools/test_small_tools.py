import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from runner import Context, ToolError


def test_the_time_is_that_of_the_zone(load):
    before = datetime.now(UTC) - timedelta(seconds=1)
    now = load("general").get_time("Asia/Tokyo")
    told = datetime.fromisoformat(f"{now['date']} {now['time']}")
    assert before <= told.replace(tzinfo=ZoneInfo("Asia/Tokyo")) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("utc", "UTC"),
        ("EUROPE/paris", "Europe/Paris"),
        ("New York", "America/New_York"),
        ("GMT+3", "UTC+03:00"),
        ("-05:30", "UTC-05:30"),
    ],
)
def test_a_zone_may_be_spelled_loosely(load, name, zone):
    assert load("general").get_time(name)["zone"] == zone


def test_an_unknown_zone_gets_a_suggestion(load):
    with pytest.raises(ToolError, match="Did you mean Asia/Tokyo"):
        load("general").get_time("Asia/Tokio")


def test_random_numbers_include_both_ends(load):
    get_random = load("general").get_random
    assert {get_random(-1, 1)["value"] for _ in range(200)} == {-1, 0, 1}
    assert get_random(5, 5) == {"value": 5, "min": 5, "max": 5}
    with pytest.raises(ToolError, match="Swap"):
        get_random(2, 1)


def test_a_question_reaches_the_person(load):
    async def person(question):
        return {"Which month?": "May"}[question]

    assert asyncio.run(load("general").ask_user("Which month?", Context(ask=person))) == "May"

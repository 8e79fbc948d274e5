"""Giving up, checks that were met at the start, and typed answers."""

import pydantic
import pytest

from runner import resume
from tests.support.running import last_told, play, say
from tests.support.scripted import ScriptedServer, action

FINISH = action("finish", answer="Done.")


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_giving_up_ends_the_run_in_the_models_words_even_with_no_checks(protocol):
    result, _ = play([say(protocol, "give_up", reason="No such column.")], protocol=protocol)
    assert (result.status, result.reason, result.ok) == ("gave_up", "No such column.", False)


def test_a_run_that_gave_up_can_go_on():
    first, _ = play([action("give_up", reason="No.")])
    with ScriptedServer([FINISH]) as server:
        assert resume(first, model="scripted", base_url=server.url).status == "finished"


def test_a_users_tool_keeps_the_name_give_up():
    def give_up(habit: str) -> str:
        """Quits a habit."""
        return f"No more {habit}."

    result, server = play([action("give_up", habit="coffee"), FINISH], tools=[give_up])
    assert (result.status, "No more coffee." in last_told(server)) == ("finished", True)


@pytest.mark.parametrize(("files", "was_met"), [({"a.txt": "x"}, True), ({}, False)])
def test_checks_that_pass_at_the_start_are_said_to(files, was_met):
    replies = [action("write_file", path="a.txt", content="y"), FINISH]
    result, _ = play(replies, {"files": files, "checks": [{"file": "a.txt"}]})
    assert (result.status, result.already_met, result.evidence) == (
        "verified",
        was_met,
        "existence",
    )


class Line(pydantic.BaseModel):
    count: int = pydantic.Field(gt=0)


class Order(pydantic.BaseModel):
    lines: list[Line]


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_an_output_type_gives_a_validated_value_and_proves_nothing(protocol):
    replies = [say(protocol, "finish", answer={"lines": [{"count": n}]}) for n in (0, 2)]
    result, _ = play(replies, protocol=protocol, output_type=Order)
    assert result.output == Order(lines=[Line(count=2)])
    assert (result.status, result.evidence) == ("finished", "none")


@pytest.mark.parametrize(("kind", "answer"), [(int, 7), (str, "7"), (list[str], ["a"])])
def test_a_plain_type_works_too(kind, answer):
    assert play([action("finish", answer=answer)], output_type=kind)[0].output == answer


def test_finish_takes_an_object_when_the_answer_has_a_schema():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    result, server = play([action("finish", answer={"n": 3})], {"checks": [{"schema": schema}]})
    assert (result.status, result.answer) == ("verified", '{"n": 3}')
    assert "finish(answer: {n: integer})" in server.requests[0]["messages"][0]["content"]


def test_on_event_gets_each_event_of_the_log():
    seen = []
    result, _ = play([FINISH], on_event=seen.append)
    assert len(seen) == len(result.log.read_text().splitlines())
    assert seen[-1]["event"] == "run_ended"

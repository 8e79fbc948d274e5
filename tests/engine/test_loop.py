"""One set of loop tests, run under every protocol."""

import asyncio
import json
import threading
from functools import partial

import pytest

from runner import SetupError, tool
from tests.support.running import events, last_told, play, say
from tests.support.scripted import Stall, Status

pytestmark = pytest.mark.parametrize("protocol", ["text", "native", "constrained"])

NOTE = {"files": {"note.txt": "the code is 7391\n"}}
BROKEN = (
    '{"thought": "Write it.", "action": "write_file", "args": {"path": "a.txt", "content": "hal'
)


@pytest.fixture
def do(protocol):
    return partial(say, protocol)


@pytest.fixture
def go(protocol):
    return partial(play, protocol=protocol)


def test_a_goal_is_verified_when_its_checks_pass(do, go):
    replies = [
        do("read_files", paths=["note.txt"]),
        do("write_file", path="code.txt", content="7391"),
        do("finish", answer="Saved."),
    ]
    result, server = go(replies, NOTE | {"checks": [{"file": "code.txt", "equals": "7391"}]})
    assert (result.status, result.answer, result.steps, result.retries) == (
        "verified",
        "Saved.",
        3,
        0,
    )
    assert "the code is 7391" in last_told(server, 1)
    assert (result.workspace / "code.txt").read_text() == "7391"
    assert result.usage.total_tokens == 330


def test_a_goal_without_checks_is_only_finished(do, go):
    assert go([do("finish", answer="ok")])[0].status == "finished"


def test_a_failed_check_goes_back_with_its_hint_but_not_its_value(do, go):
    checks = [{"file": "code.txt", "equals": "zebra-41", "hint": "One word and a number."}]
    replies = [
        do("finish", answer="Done."),
        do("write_file", path="code.txt", content="zebra-41"),
        do("finish", answer="Done."),
    ]
    result, server = go(replies, {"checks": checks})
    assert result.status == "verified"
    assert "code.txt" in last_told(server, 1)
    assert "One word and a number." in last_told(server, 1)
    assert "zebra-41" not in json.dumps(server.requests[:2])


def test_checks_that_keep_failing_end_the_run(do, go):
    result, server = go([do("finish", answer="no")], {"checks": [{"contains": "yes"}]})
    assert (result.status, len(server.requests)) == ("failed", 4)


def test_cut_off_write_is_never_run_and_leaves_the_history(do, go):
    replies = [BROKEN, do("list_files"), do("finish", answer="ok")]
    result, server = go(replies)
    assert (result.status, result.steps, result.retries) == ("finished", 2, 1)
    assert not (result.workspace / "a.txt").exists()
    assert "Not run" in last_told(server, 1)
    assert "a.txt" not in json.dumps(server.requests[2]["messages"])
    assert result.usage.total_tokens == 330


def test_replies_that_stay_unusable_end_the_run(go):
    result, server = go([BROKEN], limits={"retries": 2})
    assert (result.status, result.retries, len(server.requests)) == ("unparsable", 2, 3)


def test_unusable_replies_use_up_the_step_budget(go):
    result, server = go([BROKEN], limits={"retries": 50, "steps": 4})
    assert (result.status, len(server.requests)) == ("limit", 4)


def test_an_unknown_tool_is_answered_with_the_real_ones(do, go):
    _, server = go([do("search_web", query="x"), do("finish", answer="ok")])
    assert "search_web" in last_told(server)
    assert "read_files" in last_told(server)


def test_a_tools_exception_becomes_an_observation(do, go):
    def divide(by: int) -> float:
        """Divide one by a number."""
        return 1 / by

    result, server = go([do("divide", by=0), do("finish", answer="ok")], tools=[divide])
    assert result.status == "finished"
    assert "ZeroDivisionError" in last_told(server)


def test_a_slow_tool_times_out_and_says_whether_it_stopped(do, go):
    released = threading.Event()

    @tool(timeout=0.05)
    def stuck() -> None:
        """Blocks."""
        released.wait()

    @tool(timeout=0.05)
    async def slow() -> None:
        """Sleeps."""
        await asyncio.sleep(60)

    _, server = go([do("stuck"), do("slow"), do("finish", answer="ok")], tools=[stuck, slow])
    released.set()
    assert "outcome is unknown" in last_told(server, 1)
    assert "was stopped" in last_told(server, 2)


def test_a_call_is_in_the_log_before_it_has_any_effect(do, go, tmp_path):
    def peek() -> str:
        """Reads the log."""
        return events(next(tmp_path.glob("workspace/*/steps.jsonl")))[-1]["event"]

    _, server = go([do("peek"), do("finish", answer="ok")], tools=[peek])
    assert "call_started" in last_told(server)


@pytest.mark.parametrize("limits", [{"steps": 3}, {"tokens": 300}, {"cost": 0.0003}])
def test_a_budget_ends_the_run(do, go, limits):
    replies = [do("write_file", path=f"{n}.txt", content="x") for n in range(9)]
    result, server = go(replies, limits=limits, price=(1, 1))
    assert (result.status, len(server.requests)) == ("limit", 3)
    assert next(iter(limits)) in result.reason


def test_the_time_limit_cuts_a_silent_server_short(go):
    assert go([Stall()], limits={"seconds": 0.3})[0].status == "limit"


def test_a_cost_limit_needs_a_price(go, tmp_path):
    with pytest.raises(SetupError, match="--price"):
        go([], limits={"cost": 1})
    assert not list(tmp_path.glob("workspace/*"))


@pytest.mark.parametrize("cycle", [["note.txt"], ["note.txt", "."]])
def test_circling_is_warned_of_once_and_then_ends_the_run(do, go, cycle):
    replies = [do("list_files", path=path) for path in cycle] * 15
    result, _ = go(replies, NOTE, limits={"restarts": 0})
    assert result.status == "stalled"
    assert "list_files" in result.reason
    assert len(events(result.log, "note")) == 1


def test_writes_that_undo_each_other_are_circling(do, go):
    writes = [do("write_file", path="a.txt", content=text) for text in "ab"]
    assert go(writes * 15)[0].status == "stalled"


def test_the_same_call_is_no_stall_while_it_changes_something(do, go):
    append = do("write_file", path="a.txt", content="x\n", append=True)
    result, _ = go([append] * 8 + [do("finish", answer="ok")])
    assert result.status == "finished"
    assert not events(result.log, "note")


def test_provider_faults_are_counted_apart_from_retries(do, go):
    result, _ = go([Status(429, headers={"Retry-After": "0"}), do("finish", answer="ok")])
    assert (result.status, result.retries, result.provider_faults) == ("finished", 0, 1)


def test_a_bad_key_ends_the_run_at_once(go):
    result, server = go([Status(401)])
    assert (result.status, len(server.requests)) == ("model_error", 1)


def test_each_request_extends_the_one_before(do, go):
    replies = [do("list_files"), do("read_files", paths=["note.txt"]), do("finish", answer="ok")]
    first, second, third = (request["messages"] for request in go(replies, NOTE)[1].requests)
    assert second[: len(first)] == first
    assert third[: len(second)] == second


def test_sampling_is_sent_only_when_set(do, go):
    _, plain = go([do("finish", answer="ok")])
    _, tuned = go([do("finish", answer="ok")], {"sampling": {"temperature": 0, "seed": 4}})
    assert not {"temperature", "seed", "max_tokens"} & plain.requests[0].keys()
    assert (tuned.requests[0]["temperature"], tuned.requests[0]["seed"]) == (0, 4)


def test_a_retry_that_failed_too_is_not_sampled_alike_again(go):
    _, server = go([BROKEN], {"sampling": {"seed": 4}})
    assert [request["seed"] for request in server.requests] == [4, 4, 5, 6]

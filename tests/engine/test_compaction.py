"""Long runs fit the model's window."""

import json
from itertools import count, pairwise

import pytest

from runner import tool
from tests.support.running import events, last_told, play, say
from tests.support.scripted import Status

GOAL = {"goal": "Count every crate in the harbour."}
every_protocol = pytest.mark.parametrize("protocol", ["text", "native", "constrained"])


@tool(read_only=True)
async def crate(number: int, size: int = 300, letter: str = "x") -> str:
    """Look into a crate."""
    return f"crate {number} begins {letter * size} crate {number} ends"


def tokens(request, bytes_each=3.2):
    """As a server might count them."""
    sent = json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)
    return len(sent.encode()) / bytes_each


def counting(protocol, steps, *, window=None, stated=False, bytes_each=3.2, **arguments):
    """A model that looks into one crate after another, on a server that may have a window."""
    numbers = count(1)

    def reply(request):
        if window and tokens(request, bytes_each) > window:
            said = f"This model's maximum context length is {window} tokens."
            error = {"code": "context_length_exceeded", "message": said if stated else "Too long."}
            return Status(400, {"error": error})
        if (number := next(numbers)) < steps:
            return say(protocol, "crate", number=number, **arguments)
        return say(protocol, "finish", answer="ok")

    return reply


def go(replies, protocol, **limits):
    return play(replies, GOAL, protocol=protocol, tools=[crate], limits={"steps": 1000} | limits)


def cache_breaks(server):
    sent = (request["messages"] for request in server.requests)
    return sum(after[: len(before)] != before for before, after in pairwise(sent))


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_a_thousand_steps_fit_a_window_of_8192_tokens():
    result, server = go(counting("text", 1000, window=8192), "text", context=8192)
    assert (result.status, result.steps, result.provider_faults) == ("finished", 1000, 0)
    assert cache_breaks(server) == len(events(result.log, "compacted")) < 1000 / 15
    assert "crate 999 ends" in last_told(server)
    lines = result.log.read_bytes().splitlines()
    early, late = (sum(map(len, lines[start : start + 400])) for start in (400, len(lines) - 400))
    assert late < early * 1.1


@every_protocol
def test_compaction_keeps_the_goal_and_pairs_and_says_what_went(protocol):
    result, server = go(counting(protocol, 30, size=600), protocol, context=4200)
    compactions = events(result.log, "compacted")
    assert result.ok and 1 < len(compactions) == cache_breaks(server) < 10
    assert all(tokens(request) < 4096 for request in server.requests)
    assert all(GOAL["goal"] in json.dumps(request) for request in server.requests)
    messages, first = server.requests[-1]["messages"], compactions[-1]["first_kept"]
    opening = next(i for i, m in enumerate(messages) if GOAL["goal"] in (m["content"] or ""))
    assert f"Steps 1 to {first - 1} were dropped" in messages[opening]["content"]
    calls, results = messages[opening + 1 :: 2], messages[opening + 2 :: 2]
    for number, call, told in zip(range(first, 30), calls, results, strict=True):
        assert call["role"] == "assistant"
        assert f"crate {number} ends" in told["content"]


@pytest.mark.parametrize("letter", ["x", "箱"])
def test_a_huge_result_keeps_its_head_and_tail(letter):
    replies = counting("text", 3, window=4096, size=200_000, letter=letter)
    result, server = go(replies, "text", context=4096)
    assert (result.status, result.provider_faults) == ("finished", 0)
    for part in ("crate 2 begins", "characters cut", "crate 2 ends"):
        assert part in last_told(server)


@pytest.mark.parametrize(("protocol", "stated"), [("text", True), ("native", False)])
def test_an_overflow_shrinks_the_prompt_and_is_no_retry(protocol, stated):
    result, _ = go(counting(protocol, 30, window=4000, stated=stated, size=900), protocol)
    assert (result.status, result.steps, result.retries) == ("finished", 30, 0)
    assert result.provider_faults == 1


def test_a_server_that_counts_twice_our_estimate_is_met_in_a_few_tries():
    replies = counting("text", 30, window=8192, stated=True, bytes_each=1.5, size=900)
    result, _ = go(replies, "text", context=8192)
    assert result.status == "finished"
    assert 1 <= result.provider_faults <= 3


def test_one_step_that_overflows_is_cut_to_fit():
    result, server = go(counting("text", 2, window=2500, size=19_000), "text")
    assert result.status == "finished"
    assert "crate 1 ends" in last_told(server)


def test_a_window_too_small_for_the_goal_ends_the_run():
    result, server = go(counting("text", 2, window=50), "text")
    assert (result.status, len(server.requests)) == ("limit", 1)
    assert "larger window" in result.reason


def test_the_models_notes_and_the_latest_findings_outlive_a_compaction():
    later = counting("text", 40, size=600)
    call = {"thought": "Look. Notes: crate 0 is empty.", "action": "crate", "args": {"number": 0}}
    first = iter([json.dumps(call)])
    result, server = go(lambda body: next(first, None) or later(body), "text", context=4096)
    last = events(result.log, "compacted")[-1]
    assert "Notes: crate 0 is empty." in last["summary"]
    assert f"crate {last['first_kept'] - 2} begins" in last["summary"]
    assert last["summary"] in server.requests[-1]["messages"][1]["content"]

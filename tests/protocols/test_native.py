"""What only the native protocol has to get right."""

import asyncio
import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner import tool
from runner.models.interface import Usage
from runner.protocols.native import PROTOCOL
from runner.protocols.parser import UnusableReply
from runner.steplog.events import Replied
from tests.support.running import events, last_told, play
from tests.support.scripted import Status, action, tool_call

go = partial(play, protocol="native")
FINISH = tool_call("finish", answer="ok")


def call(name, arguments, **fields):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "function", "function": {"name": name, "arguments": text}, **fields}


def write(path, **fields):
    return call("write_file", {"path": path, "content": "x"}, **fields)


def added(server, request=-1):
    """The messages that a request has beyond the first."""
    return server.requests[request]["messages"][len(server.requests[0]["messages"]) :]


def test_tools_go_as_json_schema():
    _, server = go([FINISH], {"tools": ["get_time"]})
    functions = {
        entry["function"]["name"]: entry["function"] for entry in server.requests[0]["tools"]
    }
    assert list(functions) == ["get_time", "give_up", "finish"]
    assert functions["get_time"]["parameters"]["properties"]["timezone"]["type"] == "string"


def test_several_calls_all_run_in_order_and_each_gets_its_result():
    calls = [write("a.txt", id="w"), call("read_files", {"paths": ["a.txt"]}, id="r")]
    result, server = go([{"tool_calls": calls}, FINISH])
    said, *results = added(server)
    assert [one["id"] for one in said["tool_calls"]] == ["w", "r"]
    assert [(one["role"], one["tool_call_id"]) for one in results] == [("tool", "w"), ("tool", "r")]
    assert [event["ok"] for event in events(result.log, "call_finished")] == [True, True]


ODD_REPLIES = Path(__file__).with_name("odd_replies.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", [*map(json.loads, ODD_REPLIES)], ids=lambda case: case["id"])
def test_odd_reply_never_ends_a_run_with_the_wrong_result(case):
    meant, sent = case["expect"], case.get("call")
    first = tool_call(sent["tool"], **sent["args"]) if sent else {"content": case["reply"]}
    first["finish_reason"] = case["finish_reason"]
    if "answer" in meant:
        result, _ = go([first, meant["answer"]])
        assert result.answer == meant["answer"]
    else:
        result, _ = go([first, tool_call("write_file", **meant), FINISH])
        assert (result.workspace / meant["path"]).read_text().strip() == meant["content"].strip()
        assert len(events(result.log, "call_finished")) == 1


def test_program_in_the_message_is_neither_run_nor_the_answer():
    tools = SimpleNamespace(
        schemas={"ask_db": {"properties": {"sql": {}}}}, languages={"sql": "ask_db"}
    )
    message = {"content": "This totals it:\n```sql\nSELECT 1\n```"}
    reply = Replied(message=message, finish_reason="stop", usage=Usage(), seconds=0)
    with pytest.raises(UnusableReply, match="Pass it to its tool"):
        PROTOCOL.read(reply, tools, ())


def test_calls_that_only_read_run_at_once():
    barrier = asyncio.Barrier(2)

    @tool(read_only=True, timeout=30)
    async def meet() -> None:
        """Wait for the other call."""
        await barrier.wait()

    result, _ = go([{"tool_calls": [call("meet", {})] * 2}, FINISH], tools=[meet])
    assert [event["ok"] for event in events(result.log, "call_finished")] == [True, True]


def test_a_finish_beside_other_calls_is_judged_after_them():
    calls = [call("finish", {"answer": "ok"}), write("a.txt")]
    result, _ = go([{"tool_calls": calls}], {"checks": [{"file": "a.txt"}]})
    assert (result.status, result.steps) == ("verified", 1)


def test_missing_and_repeated_ids_become_unique():
    first = [write("a", id="same"), write("b", id="same"), write("c"), write("d", id="")]
    _, server = go([{"tool_calls": first}, {"tool_calls": [write("e", id="same")]}, FINISH])
    ids = [one["id"] for message in added(server) for one in message.get("tool_calls", ())]
    assert len(set(filter(None, ids))) == 5
    assert [
        message["tool_call_id"] for message in added(server) if message["role"] == "tool"
    ] == ids


def test_a_call_that_leaked_into_content_runs_and_the_log_says_so():
    result, server = go([action("write_file", path="a.txt", content="x"), FINISH])
    assert (result.workspace / "a.txt").exists()
    assert "leaked" in events(result.log, "action")[0]["repairs"][0]
    assert added(server)[0]["tool_calls"][0]["function"]["name"] == "write_file"


def test_a_plain_reply_is_a_finish_that_the_checks_judge():
    result, _ = go(["It is 41.", "It is 42."], {"checks": [{"contains": "42"}]})
    assert (result.status, result.answer, result.steps) == ("verified", "It is 42.", 2)


@pytest.mark.parametrize("reply", ["", {"content": "It is", "finish_reason": "length"}])
def test_an_empty_or_cut_off_reply_is_no_finish(reply):
    result, _ = go([reply, FINISH])
    assert (result.answer, result.retries) == ("ok", 1)


@pytest.mark.parametrize("beside", [[], [write("good.txt")]], ids=["alone", "beside another"])
def test_invalid_arguments_never_run_and_never_go_back(beside):
    broken = call("write_file", '{"path": "bad.txt", "content": "hal', id="broken")
    result, server = go([{"tool_calls": [*beside, broken]}, FINISH])
    said, *results = added(server)
    assert json.loads(said["tool_calls"][-1]["function"]["arguments"]) == {}
    assert len(results) == len(said["tool_calls"]) == len(beside) + 1
    assert [path.name for path in result.workspace.iterdir()] == ["good.txt"] * len(beside)


def test_provider_fields_go_back_unchanged():
    signature = {"google": {"thought_signature": "c2ln"}}
    reply = {"reasoning_content": " Hmm.\n", "tool_calls": [write("a", extra_content=signature)]}
    said = added(go([reply, FINISH])[1])[0]
    assert said["reasoning_content"] == " Hmm.\n"
    assert said["tool_calls"][0]["extra_content"] == signature


def test_a_made_up_name_goes_back_in_a_form_that_providers_take():
    _, server = go([{"tool_calls": [call("web search!", {})]}, FINISH])
    assert added(server)[0]["tool_calls"][0]["function"]["name"] == "web_search_"
    assert "read_files" in last_told(server)


def test_a_server_that_refuses_tools_gives_no_native_result():
    result, server = go([Status(400, {"error": {"message": "scripted does not support tools"}})])
    assert (result.status, len(server.requests)) == ("model_error", 1)
    assert "--protocol text" in result.reason

import asyncio
import itertools
import json
import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.models import responses
from runner.models.chat import ChatStream, read_reply
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.models.failures import Refusal, TransientError
from runner.models.interface import ModelError, Request
from runner.models.transcript import Transcripts
from tests.support.scripted import Events, ScriptedServer, Stall, Status, tool_call

DONE = "data: [DONE]\n\n"


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def test_nothing_unset_is_sent(chat):
    talk = chat(["ok"])
    talk.ask(variation=2, sampling={"temperature": None})
    assert set(talk.server.requests[0]) == {"model", "messages"}


def test_variation_offsets_the_users_seed(chat):
    talk = chat(["ok"])
    talk.ask(variation=2, sampling={"seed": 5})
    assert talk.server.requests[0]["seed"] == 7


def test_streamed_reply_equals_the_whole_one(chat):
    [call] = tool_call("read", path="длинное имя.txt")["tool_calls"]
    signed = call | {"id": "other", "extra_content": {"google": {"thought_signature": "abc"}}}
    message = {
        "content": "Line one\u2028and 第二行\nline two",
        "reasoning_content": "Let me think about this.",
        "tool_calls": [signed, call],
    }
    talk = chat([message])
    whole = talk.ask()
    assert whole.message == message | {"role": "assistant"}
    assert talk.ask(stream=True) == whole
    assert len(talk.texts) > 1
    assert "".join(talk.texts) == message["content"]


def test_stream_survives_comments_crlf_and_odd_chunking(chat):
    text = f": keep-alive\r\n\r\ndata:{json.dumps(delta(content='hi'))}\r\n\r\ndata: [DONE]"
    assert chat([Events(list(text))]).ask(stream=True).message["content"] == "hi"


def test_stream_left_open_after_its_end_is_complete(chat):
    talk = chat([Stall(Events([delta(content="hi"), DONE, "", ""]))])
    assert talk.ask(stream=True).message["content"] == "hi"
    assert talk.faults == []


@pytest.mark.parametrize("labels", [[{}, {}], [{"index": 0, "id": "a"}, {"index": 0, "id": "b"}]])
def test_streamed_calls_without_their_own_index_stay_apart(chat, labels):
    function = {"name": "read", "arguments": '{"path": "a"}'}
    events = [delta(tool_calls=[label | {"function": function}]) for label in labels]
    calls = chat([Events([*events, DONE])]).ask(stream=True).message["tool_calls"]
    assert [call["function"] for call in calls] == [function, function]


def test_streamed_reasoning_details_are_joined(chat):
    parts = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("a", "b")]
    talk = chat([Events([*(delta(reasoning_details=[part]) for part in parts), DONE])])
    assert talk.ask(stream=True).message["reasoning_details"] == [parts[0] | {"text": "ab"}]


def test_plain_json_answers_a_stream_request(chat):
    body = "\n\n" + json.dumps({"choices": [{"message": {"content": "hi"}}]}, indent=2)
    assert chat([Status(200, body)]).ask(stream=True).message["content"] == "hi"


@pytest.mark.parametrize(
    ("message", "content"),
    [
        ({"content": [{"type": "thinking", "text": "hm"}, {"text": "a"}, "b", 7]}, "ab"),
        ({"content": 7, "tool_calls": "none"}, None),
        ({"content": "", "tool_calls": []}, ""),
        ({"content": "half \ud83d"}, "half \ufffd"),
    ],
)
def test_odd_content_becomes_text_or_none(chat, message, content):
    reply = chat([message]).ask()
    assert reply.message["content"] == content
    assert "tool_calls" not in reply.message


def test_odd_calls_take_the_usual_shape(chat):
    talk = chat([{"tool_calls": [{"function": {"name": "read", "arguments": {"path": "a"}}}]}])
    function = {"name": "read", "arguments": '{"path": "a"}'}
    assert talk.ask().message["tool_calls"] == [
        {"id": "", "type": "function", "function": function}
    ]


def test_undecodable_file_name_in_the_history_is_still_sent(chat):
    talk = chat([{"content": "ok", "usage": None}])
    talk.ask([{"role": "user", "content": "caf\udce9 é"}])
    assert talk.server.requests[0]["messages"][0]["content"] == "caf? é"


KEYS = "content tool_calls function name arguments id index type text refusal error call_id"
LEAVES = st.none() | st.integers() | st.sampled_from(["", "x", "message", "function_call"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=10,
)


@given(VALUES, VALUES)
def test_any_shape_gives_a_regular_message_or_a_known_failure(first, second):
    stream = ChatStream(None)
    for value in (first, second):
        stream.add({"choices": [{"delta": value, "finish_reason": "stop"}]})
    for build in (
        lambda: stream.result(ended=True),
        lambda: {"choices": [{"message": first}]},
        lambda: responses.as_chat_body({"output": [first, second]}),
    ):
        with suppress(TransientError, Refusal):
            message, _ = read_reply(build(), "url")
            assert isinstance(message["content"], str | None)
            for call in message.get("tool_calls", []):
                assert all(isinstance(v, str) for v in (call["id"], *call["function"].values()))
    assert isinstance(Refusal(400, first).text, str)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": "many"}, {"prompt_tokens": 0}])
def test_missing_usage_is_estimated_and_marked(chat, usage):
    used = chat([{"content": "word " * 80, "usage": usage}]).ask().usage
    assert used.tokens_estimated
    assert used.prompt_tokens > 0
    assert 80 <= used.completion_tokens <= 120


def test_cost_is_unknown_for_a_bare_name_unless_the_user_gives_a_price(chat):
    talk = chat(["ok"], "gpt-4o")
    assert not talk.model.priced
    assert talk.ask().usage.cost is None
    talk = chat(["ok"], price=(2, 10))
    used = talk.ask().usage
    assert talk.model.priced
    assert (used.cost, used.cost_estimated) == (pytest.approx(0.0003), True)


def test_concurrent_calls_each_get_their_own_reply(clean_environment):
    async def ask_all(url):
        async with open_model(ModelChoice("tiny", url)) as model:
            calls = (model.complete(Request([{"content": str(n)}])) for n in range(32))
            return [reply.message["content"] for reply in await asyncio.gather(*calls)]

    with ScriptedServer(lambda body: body["messages"][0]["content"]) as server:
        assert asyncio.run(ask_all(server.url)) == [str(n) for n in range(32)]


@pytest.mark.parametrize(
    ("piece", "told"),
    [
        (lambda n: delta(content="and again " * 10), "same text for 20,000 characters"),
        (lambda n: delta(reasoning_content=f"{n:01000d}"), "over 600,000 characters"),
    ],
)
def test_stream_without_an_end_is_stopped(chat, piece, told):
    with pytest.raises(ModelError, match=told):
        chat([Events(map(piece, itertools.count()))]).ask(stream=True)


@pytest.mark.parametrize(
    "error", ['error: {"message": "busy"}\n\n', "event: error\ndata: busy\n\n"]
)
def test_error_event_is_not_skipped(chat, error):
    talk = chat([Events([delta(content="half"), error, DONE]), "whole"])
    assert talk.ask(stream=True).message["content"] == "whole"


def test_events_need_no_blank_line_between_them(chat):
    lines = [f"data: {json.dumps(delta(content=text))}\n" for text in "ab"]
    assert chat([Events([*lines, DONE])]).ask(stream=True).message["content"] == "ab"


def test_conversations_that_grow_shrink_and_interleave_are_sent_as_they_are():
    draw, transcripts = random.Random(0), Transcripts()
    conversations = [[{"content": name}] for name in "abc"]
    translated = []

    def translate(message):
        translated.append(message)
        return [message]

    for number in range(400):
        messages = draw.choice(conversations)
        if draw.random() < 0.05:
            del messages[1 : draw.randint(1, len(messages))]
        messages.append({"content": f"step {number}"})
        transcript = transcripts.of(messages, None, translate)
        sent = json.loads(transcript.request({"model": "tiny"}, "messages"))
        assert sent == {"model": "tiny", "messages": messages}
        assert transcript.fewest_tokens() == 2 * len(messages) - 1
    assert len(translated) < 1000

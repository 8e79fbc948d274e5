import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from runner.models import failures, transport
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.models.interface import ContextOverflow, ModelError, Request, Unsupported
from tests.support.scripted import Cut, Events, Reset, Stall, Status, tool_call


def error(status, message, **fields):
    return Status(status, {"error": {"message": message, **fields}})


HALF = {"choices": [{"delta": {"content": "half"}}]}
PASSING = {
    "429": Status(429),
    "gemini 429": Status(429, [{"error": {"message": "You exceeded your current quota"}}]),
    "500": Status(500),
    "502 page": Status(502, "<html><title>Bad gateway</title></html>"),
    "outage that mentions a stream": error(502, "unexpected end of stream"),
    "reset": Reset(),
    "cut": Cut(),
    "stall": Stall("A reply that goes quiet halfway."),
    "error in 200": error(200, "Provider returned error", code=502),
    "html in 200": Status(200, "<html>Sign in to the Wi-Fi</html>"),
    "empty body": Status(200, ""),
    "null": Status(200, "null"),
    "bad gzip": Status(200, "plain", {"Content-Encoding": "gzip"}),
    "no choices": Status(200, {"choices": []}),
    "no message": Status(200, {"choices": [{"message": None}]}),
    "finish error": {"content": "half", "finish_reason": "error"},
    "stream without an end": Events([HALF]),
    "error in stream": Events([HALF, {"error": {"message": "overloaded"}}]),
    "damaged event": Events([HALF, 'data: {"choi\n\n', HALF, "data: [DONE]\n\n"]),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_passing_fault_is_reported_once_and_the_same_request_is_retried(
    chat, monkeypatch, fault, stream
):
    if isinstance(fault, Stall):
        monkeypatch.setenv("RUNNER_MODEL_STALL", "0.3")
    talk = chat([fault, "whole"])
    assert talk.ask(stream=stream).message["content"] == "whole"
    first, second = talk.server.requests
    assert first == second
    assert len(talk.faults) == 1


def test_retry_after_is_obeyed(chat):
    talk = chat([Status(429, headers={"Retry-After": "0.2"}), "ok"])
    talk.ask()
    assert talk.faults[0].wait_seconds >= 0.2


@pytest.mark.parametrize("form", [lambda: "7200", lambda: formatdate(time.time() + 7200)])
def test_retry_after_past_the_deadline_ends_at_once(chat, form):
    talk = chat([Status(429, headers={"Retry-After": form()})])
    with pytest.raises(ModelError, match=r"wait of 7[12]\d\d s"):
        talk.ask()
    assert len(talk.server.requests) == 1


@pytest.mark.parametrize("value", ["soon", "-1", "nan", "inf", "Mon, 99 Dec 99999 99:99:99 GMT"])
def test_nonsense_retry_after_is_ignored(chat, value):
    talk = chat([Status(429, headers={"Retry-After": value}), "ok"])
    assert talk.ask().message["content"] == "ok"


def test_server_that_has_worked_is_waited_for_longer_but_only_for_one_outage(chat):
    talk = chat(["ok", Status(500)])
    talk.ask()
    for attempts in (failures.PATIENT_ATTEMPTS, failures.ATTEMPTS):
        before = len(talk.server.requests)
        with pytest.raises(ModelError, match=f"HTTP 500.*after {attempts} attempts"):
            talk.ask()
        assert len(talk.server.requests) - before == attempts


def test_silent_server_ends_at_the_deadline(chat, monkeypatch):
    monkeypatch.setenv("RUNNER_MODEL_TIMEOUT", "0.2")
    with pytest.raises(ModelError, match="RUNNER_MODEL_TIMEOUT"):
        chat([Stall()]).ask()


def test_unreachable_server_gets_one_clear_message(clean_environment):
    faults = []

    async def ask(url):
        async with open_model(ModelChoice("tiny", url)) as model:
            await model.complete(Request([]), on_fault=faults.append)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"connection refused.*Check that the server is"):
            asyncio.run(ask(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"))
    assert faults == []


def test_endless_reply_is_refused(chat, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(ModelError, match="over 1 MB"):
        chat(["x" * 2**21]).ask()


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(401, "Unauthorized"), "--api-key-env"),
        (Status(400, [{"error": {"message": "API key not valid."}}]), "No API key was sent"),
        (error(402, "Insufficient Balance"), "no credit"),
        (error(429, "Over the limit", type="insufficient_quota", code="x"), "no credit"),
        (error(400, "Your credit balance is too low"), "no credit"),
        (error(200, "Pay up", code=402), "no credit"),
        (error(404, "The model `tiny` does not exist"), "Check the model name"),
        (error(400, "tiny is not a valid model ID"), "Check the model name"),
        (Status(404, "404 page not found"), "/v1"),
        (error(400, "temperature must be at most 2"), "sampling"),
    ],
)
def test_lasting_failure_ends_at_once_with_its_remedy(chat, fault, remedy):
    talk = chat([fault])
    with pytest.raises(ModelError, match=remedy):
        talk.ask(sampling={"temperature": 3})
    assert len(talk.server.requests) == 1


def test_server_words_cannot_drive_the_terminal(chat):
    with pytest.raises(ModelError) as raised:
        chat([error(400, "\x1b[2Jbad\r\n" + "x" * 9000)]).ask()
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 600


@pytest.mark.parametrize(
    ("fault", "window"),
    [
        (error(400, "This model's maximum context length is 8192 tokens. You sent 9000"), 8192),
        (error(400, "Too much", code="context_length_exceeded"), None),
        (error(400, "No", type="exceed_context_size_error", n_ctx=2048), 2048),
        (
            error(400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
            4096,
        ),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200000),
        (error(400, "input and `max_tokens` exceed context limit: 198000 + 8192 > 200000"), 200000),
        (error(400, "The input token count (9) exceeds the number of tokens allowed (1000)"), 1000),
        (error(200, "This endpoint's maximum context length is 32,768 tokens", code=400), 32768),
        (error(500, "Context size has been exceeded."), None),
        (Status(413, "<title>Request Entity Too Large</title>"), None),
    ],
)
def test_overflow_carries_the_window_when_it_is_stated(chat, fault, window):
    with pytest.raises(ContextOverflow) as raised:
        chat([fault]).ask(sampling={"max_tokens": 8192})
    assert raised.value.window == window


def refusing(*names):
    def reply(body):
        name = next((name for name in names if name in body), None)
        return error(400, f"Unsupported parameter: '{name}'") if name else "ok"

    return reply


@pytest.mark.parametrize("name", ["temperature", "seed", "stream_options", "stream"])
def test_unsupported_parameter_is_dropped_once_and_remembered(chat, name):
    talk = chat(refusing(name))
    for _ in range(2):
        talk.ask(sampling={"temperature": 0.2, "seed": 1, "top_p": 0.9}, stream=True)
    assert [name in body for body in talk.server.requests] == [True, False, False]
    assert talk.server.requests[-1]["top_p"] == 0.9
    assert [name in fault.message for fault in talk.faults] == [True]


def test_token_limit_is_renamed_before_it_is_given_up(chat):
    talk = chat(refusing("max_tokens", "max_completion_tokens"))
    talk.ask(sampling={"max_tokens": 5})
    limits = [[key for key in body if key.startswith("max")] for body in talk.server.requests]
    assert limits == [["max_tokens"], ["max_completion_tokens"], []]


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "Unsupported parameter: 'tools'"),
        Status(400, {"error": "library/tiny does not support tools"}),
        error(404, "No endpoints found that support tool use"),
        error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        error(500, "tools param requires --jinja flag"),
        Status(422, {"detail": [{"loc": ["body", "tools"], "msg": "Extra inputs not permitted"}]}),
    ],
)
def test_refused_tools_are_never_dropped(chat, tools, fault):
    talk = chat([fault, "ok"])
    with pytest.raises(Unsupported, match="--protocol text"):
        talk.ask(tools=tools)
    assert len(talk.server.requests) == 1


def test_refused_schema_is_never_dropped(chat):
    with pytest.raises(Unsupported, match="--protocol text"):
        chat(refusing("response_format")).ask(reply_schema={"type": "object"})


def test_template_without_tools_is_found_before_any_completion(chat, tools):
    talk = chat(["ok"], props={"chat_template_caps": {"supports_tool_calls": False}})
    talk.ask()
    assert talk.server.gets == []
    with pytest.raises(Unsupported, match="--protocol text"):
        talk.ask(tools=tools)
    assert len(talk.server.requests) == 1


@pytest.mark.parametrize("props", [None, "<html>", {"chat_template_caps": []}])
def test_server_without_props_is_asked_once_and_trusted(chat, tools, props):
    talk = chat([tool_call("read", path="a")], props=props)
    for _ in range(2):
        assert talk.ask(tools=tools).message["tool_calls"]
    assert talk.server.gets == ["/props"]


def test_short_prompt_proves_dropped_tools_only_on_llama_cpp(chat, tools):
    def counted(tokens, **extra):
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        return Status(200, {"choices": [{"message": {"content": "hi"}}], "usage": usage, **extra})

    talk = chat([counted(12), counted(300, timings={}), counted(12, timings={})])
    talk.ask(tools=tools * 5)
    talk.ask(tools=tools * 5)
    with pytest.raises(Unsupported, match="12 tokens"):
        talk.ask(tools=tools * 5)


def test_call_that_the_server_cannot_parse_is_the_models_mistake_not_an_outage(chat, tools):
    talk = chat([error(400, "Failed", code="tool_use_failed", failed_generation="<read a>")])
    assert talk.ask(tools=tools).message["content"] == "<read a>"
    assert talk.faults == []

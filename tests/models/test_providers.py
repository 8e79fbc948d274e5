import pytest

from runner.models.interface import ModelError, Unsupported
from tests.support.scripted import Events, Status, tool_call

EXAMPLE = [
    {"role": "user", "content": "Read a."},
    {"role": "assistant", "content": None} | tool_call("read", path="a"),
    {"role": "tool", "tool_call_id": "call_read", "content": "text"},
]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"}
TEXT = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}


def response(*output, **fields):
    usage = {"input_tokens": 50, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 20}}
    return {"status": "completed", "error": None, "output": output, "usage": usage} | fields


def test_openai_gets_its_own_token_limit_and_a_strict_schema(chat):
    talk = chat(["{}"], "openai:gpt-4o")
    used = talk.ask(sampling={"max_tokens": 9}, reply_schema={"type": "object"}).usage
    [sent] = talk.server.requests
    assert (sent["model"], sent["max_completion_tokens"]) == ("gpt-4o", 9)
    assert sent["response_format"]["json_schema"]["strict"] is True
    assert (talk.model.schema_style, talk.model.context) == ("strict", 128000)
    assert used.cost > 0
    assert used.cost_estimated


def test_unlisted_model_has_no_price(chat):
    assert not chat(["ok"], "openai:not-in-any-list").model.priced


def test_openrouter_reports_the_true_cost(chat):
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    talk = chat([{"content": "ok", "usage": usage}], "openrouter:deepseek/deepseek-chat:free")
    used = talk.ask(stream=True).usage
    assert (used.cost, used.cost_estimated) == (0.25, False)
    assert talk.server.requests[0]["model"] == "deepseek/deepseek-chat:free"


def test_ollama_is_free_and_its_silent_window_is_assumed(chat):
    talk = chat(["ok"], "ollama:llama3:8b")
    assert (talk.model.context, talk.model.schema_style) == (4096, "grammar")
    assert talk.ask().usage.cost == 0
    assert chat(["ok"], "ollama:llama3:8b", context=32000).model.context == 32000


@pytest.mark.parametrize("model", ["deepseek:deepseek-chat", "anthropic:claude-sonnet-4-5"])
def test_provider_that_cannot_bind_replies_says_so_without_a_call(chat, model):
    talk = chat(["{}"], model)
    with pytest.raises(Unsupported, match="--protocol text"):
        talk.ask(reply_schema={"type": "object"})
    assert talk.server.requests == []


def test_deepseek_gets_reasoning_on_every_assistant_turn(chat, tools):
    talk = chat([{"content": "ok", "reasoning_content": "Hm."}], "deepseek:deepseek-chat")
    talk.ask([*EXAMPLE, talk.ask().message], tools=tools)
    sent = talk.server.requests[1]["messages"]
    assert [message.get("reasoning_content") for message in sent] == [None, "", None, "Hm."]
    assert "reasoning_content" not in EXAMPLE[1]


def test_gemini_gets_its_signatures_back_and_a_placeholder_on_other_calls(chat, tools):
    signed = tool_call("read")
    signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "real"}}
    talk = chat([signed], "gemini:gemini-3-pro")
    talk.ask([*EXAMPLE, talk.ask().message], tools=tools)
    calls = [m["tool_calls"][0] for m in talk.server.requests[1]["messages"] if "tool_calls" in m]
    signatures = [call["extra_content"]["google"]["thought_signature"] for call in calls]
    assert signatures == ["skip_thought_signature_validator", "real"]


def test_new_openai_model_calls_tools_through_responses_and_keeps_its_reasoning(chat, tools):
    replies = [Status(200, response(REASONING, CALL)), Status(200, response(TEXT)), "plain"]
    talk = chat(replies, "openai:gpt-6-sol")
    first = talk.ask(tools=tools, sampling={"max_tokens": 99})
    assert first.message["tool_calls"] == [
        {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    ]
    assert (first.usage.total_tokens, first.usage.cached_tokens) == (55, 20)
    history = [first.message, {"role": "tool", "tool_call_id": "c1", "content": "text"}]
    assert talk.ask(history, tools=tools).message["content"] == "Done."
    talk.ask(history)

    opening, follow_up, without_tools = talk.server.requests
    assert talk.server.paths == ["/v1/responses", "/v1/responses", "/v1/chat/completions"]
    assert (opening["tools"][0]["name"], opening["max_output_tokens"]) == ("read", 99)
    result = {"type": "function_call_output", "call_id": "c1", "output": "text"}
    assert follow_up["input"] == [REASONING, CALL, result]
    assert "reasoning_items" not in without_tools["messages"][0]


def test_server_that_names_the_responses_api_is_switched_to_it_for_good(chat, tools):
    refusal = {"error": {"message": "Function tools are not supported. Use /v1/responses."}}
    talk = chat([Status(400, refusal), Status(200, response(TEXT))])
    for _ in range(2):
        talk.ask(tools=tools)
    assert talk.server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert len(talk.faults) == 1


def test_responses_stream_shows_text_and_marks_a_cut_off_reply(chat, tools):
    piece = {"type": "response.output_text.delta", "delta": "Done."}
    end = {"type": "response.incomplete", "response": response(TEXT, status="incomplete")}
    talk = chat([Events(["event: delta\n", piece, end])], "openai:gpt-6-sol")
    assert talk.ask(tools=tools, stream=True).finish_reason == "length"
    assert talk.texts == ["Done."]


def test_failed_response_is_diagnosed_like_any_error(chat, tools):
    failed = response(status="failed", error={"code": "insufficient_quota", "message": "Empty"})
    talk = chat([Events([{"type": "response.failed", "response": failed}])], "openai:gpt-6-sol")
    with pytest.raises(ModelError, match="no credit"):
        talk.ask(tools=tools, stream=True)

import pytest

from runner.models.choice import ModelChoice, resolve
from runner.models.interface import ContextOverflow, ModelError, Unsupported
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


def refusal(status, message, **fields):
    return Status(status, {"error": {"message": message, **fields}})


def said(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def test_commentary_stays_out_of_the_answer_and_goes_back_with_its_phase(chat, tools):
    aside, answer = said("Looking.", phase="commentary"), said("4", phase="final_answer")
    outputs = [(aside, answer), (aside, CALL), (aside,)]
    talk = chat([Status(200, response(*output)) for output in outputs], "openai:gpt-6-sol")
    first, second = talk.ask(tools=tools).message, talk.ask(tools=tools).message
    third = talk.ask([first, second], tools=tools).message
    assert [message["content"] for message in (first, second, third)] == ["4", "Looking.", None]
    phases = [item.get("phase") for item in talk.server.requests[2]["input"]]
    assert phases == ["commentary", "final_answer", "commentary", None]


def test_cache_writes_are_priced(chat, tools):
    def writing(tokens):
        details = {"cached_tokens": 0, "cache_write_tokens": tokens}
        usage = {"input_tokens": 400, "output_tokens": 1, "input_tokens_details": details}
        return Status(200, response(TEXT, usage=usage))

    talk = chat([writing(0), writing(400)], "openai:gpt-6-sol")
    assert talk.ask(tools=tools).usage.cost < talk.ask(tools=tools).usage.cost


@pytest.mark.parametrize(
    ("stopped", "named"),
    [
        ({"content": "The report says", "finish_reason": "content_filter"}, "content_filter"),
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "PROHIBITED_CONTENT"),
        (tool_call("read") | {"finish_reason": "refusal"}, "refusal"),
        ({"refusal": "I cannot."}, "I cannot."),
        (
            Status(200, {"choices": [{"finish_reason": "stop", "native_finish_reason": "SAFETY"}]}),
            "SAFETY",
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_filtered_reply_is_asked_for_once_more_and_never_used(chat, stopped, named, stream):
    talk = chat([stopped, "whole", stopped])
    assert talk.ask(stream=stream).message["content"] == "whole"
    with pytest.raises(ModelError, match=named):
        talk.ask(stream=stream)
    assert len(talk.server.requests) == 4


@pytest.mark.parametrize(
    "body",
    [
        response({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}),
        response(CALL, status="incomplete", incomplete_details={"reason": "content_filter"}),
    ],
)
def test_filtered_response_is_never_used(chat, tools, body):
    with pytest.raises(ModelError, match=r"refusal|content filter"):
        chat([Status(200, body)], "openai:gpt-6-sol").ask(tools=tools)


@pytest.mark.parametrize(
    ("status", "words", "window"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", 30000),
        (400, "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", 7424),
        (400, "greater than the context length (n_keep: 10247 >= n_ctx: 4096)", 4096),
        (400, "Reached context length of 4096 tokens with model (arch: gpt-oss)", 4096),
        (400, "The model is loaded with context length of only 7866 tokens", 7866),
    ],
)
def test_request_that_can_never_pass_is_an_overflow(chat, status, words, window):
    talk = chat([refusal(status, words)])
    with pytest.raises(ContextOverflow) as raised:
        talk.ask()
    assert (raised.value.window, len(talk.server.requests)) == (window, 1)


def test_azure_gets_strict_schemas():
    choice = ModelChoice("deployment", "https://shop.openai.azure.com/openai/v1")
    assert resolve(choice).provider.schema_style == "strict"  # makes no call


def test_schema_is_nested_for_a_gateway_that_refuses_a_choice_at_the_root(chat):
    words = "Invalid schema for response_format 'reply': schema must have type 'object'"
    talk = chat([refusal(400, words), "{}"])
    talk.ask(reply_schema={"anyOf": [{"type": "object"}], "$defs": {}})
    schema = talk.server.requests[1]["response_format"]["json_schema"]["schema"]
    assert set(schema) == {"type", "properties", "required", "$defs"}
    assert schema["properties"] == {"call": {"anyOf": [{"type": "object"}]}}


def test_openrouter_is_asked_for_a_reply_that_the_credit_covers(chat):
    credit = [5000]

    def reply(body):
        words = f"You requested up to 65536 tokens, but can only afford {credit[0]}."
        return "ok" if body.get("max_tokens", 65536) <= credit[0] else refusal(402, words)

    talk = chat(reply, "openrouter:a/b")
    assert [talk.ask().message["content"] for _ in range(2)] == ["ok", "ok"]
    assert [body.get("max_tokens") for body in talk.server.requests] == [None, 4000, 4000]
    credit[0] = 20
    with pytest.raises(ModelError, match="no credit"):
        talk.ask()


def test_geminis_wait_is_read_from_the_body(chat):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.2s"}]
    talk = chat([Status(429, [{"error": {"message": "Quota", "details": details}}]), "ok"])
    talk.ask()
    assert talk.faults[0].wait_seconds >= 0.2


def test_claude_is_cached_where_it_can_be_and_the_user_is_told_where_not(chat):
    assert "no prompt caching" in chat(["ok"], "anthropic:claude-sonnet-4-5").model.notices[0]
    talk = chat(["ok"], "openrouter:anthropic/claude-sonnet-4.5")
    messages = [{"role": "system", "content": "Work."}, *EXAMPLE]
    for length in (2, 4):
        talk.ask(messages[:length])
    marks = [["cache_control" in str(m) for m in r["messages"]] for r in talk.server.requests]
    assert marks == [[True, True], [True, False, False, True]]


def test_reasoning_that_compaction_made_stale_is_left_out(chat):
    talk = chat([refusal(400, "messages.1: Invalid `signature` in `thinking` block"), "ok"])
    talk.ask([EXAMPLE[0], EXAMPLE[1] | {"reasoning_details": [{"signature": "s"}]}, EXAMPLE[2]])
    assert talk.server.requests[1]["messages"] == EXAMPLE


def test_gateway_that_insists_on_reasoning_gets_a_blank_one(chat):
    words = "The `reasoning_content` in the thinking mode must be passed back to the API."
    talk = chat([refusal(400, words), "ok"])
    talk.ask(EXAMPLE)
    assert talk.server.requests[1]["messages"][1]["reasoning_content"] == " "


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("tiny", {"reasoning_effort": "low"}),
        ("openrouter:a/b", {"reasoning": {"effort": "low"}}),
        ("openai:gpt-6-sol", {"reasoning": {"effort": "low"}}),
        ("anthropic:claude-sonnet-4-5", {}),
    ],
)
def test_reasoning_effort_goes_in_each_apis_form(chat, tools, model, sent):
    talk = chat([Status(200, response(TEXT)) if "gpt" in model else "ok"], model)
    talk.ask(tools=tools, sampling={"reasoning_effort": "low"})
    assert {k: v for k, v in talk.server.requests[0].items() if "reasoning" in k} == sent
    assert len(talk.faults) == (not sent)


def test_refused_reasoning_effort_is_dropped_with_a_note(chat):
    talk = chat([refusal(400, '"tiny" does not support thinking'), "ok"])
    talk.ask(sampling={"reasoning_effort": "low"})
    assert "reasoning_effort" not in talk.server.requests[1]
    assert "reasoning_effort" in talk.faults[0].message


PICTURE = "data:image/png;base64," + "iVBO" * 50_000
SHOWN = {
    "role": "user",
    "content": [
        {"type": "text", "text": "See."},
        {"type": "image_url", "image_url": {"url": PICTURE}},
    ],
}


def test_image_is_translated_for_responses_and_not_counted_as_text(chat, tools):
    talk = chat([Status(200, response(TEXT, usage=None))], "openai:gpt-6-sol")
    assert talk.model.takes_images
    assert 1000 < talk.ask([SHOWN], tools=tools).usage.prompt_tokens < 1200
    text, image = talk.server.requests[0]["input"][0]["content"]
    assert (text["type"], image["type"], image["image_url"]) == (
        "input_text",
        "input_image",
        PICTURE,
    )


def test_refused_image_is_replaced_by_a_note(chat):
    talk = chat([refusal(500, "image input is not supported"), "ok"], "gemma-3-4b")
    talk.ask([SHOWN])
    first, second = (body["messages"][0] for body in talk.server.requests)
    assert (first, talk.model.takes_images) == (SHOWN, False)
    assert "image is left out" in second["content"]

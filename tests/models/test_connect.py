import asyncio
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import SetupError
from runner.models.choice import (
    ModelChoice,
    hint_for_unused_keys,
    parse_headers,
    resolve,
    secret_values,
)
from runner.models.client import open_model
from runner.models.interface import ModelError, Request
from runner.models.local.server import LocalEndpoint
from tests.support.scripted import ScriptedServer, Status

KEY = "sk-made-up-for-tests"


async def only_open(choice):
    async with open_model(choice):
        pass


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (ModelChoice("openai:gpt-6-sol"), "OPENAI_API_KEY is not set"),
        (ModelChoice("opnai:gpt-6-sol"), 'Did you mean "openai"'),
        (ModelChoice("llama3:8b"), "--base-url"),
        (ModelChoice("gpt-4o"), "PROVIDER:NAME"),
        (ModelChoice("tiny.gguf"), "local:tiny.gguf"),
        (ModelChoice("openai:"), "names no model"),
        (ModelChoice(None, "http://127.0.0.1/v1"), "--model NAME"),
        (ModelChoice("local", "http://127.0.0.1/v1"), "remove --base-url"),
        (ModelChoice("tiny", "localhost:8080"), "not a usable URL"),
        (ModelChoice("tiny", "http://127.0.0.1:port/v1"), "not a usable URL"),
        (ModelChoice("tiny", f"http://me:12/{KEY}@127.0.0.1/v1"), "percent-encoded"),
        (ModelChoice("tiny", "http://127.0.0.1/v1", "NO_SUCH_KEY"), "NO_SUCH_KEY is not set"),
        (ModelChoice("tiny", "http://127.0.0.1/v1", KEY), "not the key itself"),
    ],
)
def test_bad_choice_says_what_to_do(clean_environment, choice, message):
    with pytest.raises(SetupError, match=message) as raised:
        asyncio.run(only_open(choice))
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("value", ["soon", "0", "nan"])
def test_bad_timeout_is_a_setup_error(clean_environment, monkeypatch, value):
    monkeypatch.setenv("RUNNER_MODEL_TIMEOUT", value)
    with pytest.raises(SetupError, match="RUNNER_MODEL_TIMEOUT"):
        asyncio.run(only_open(ModelChoice("ollama:tiny")))


@given(st.text("htp:/@[]?#%.1 aé\n", max_size=14))
def test_any_url_is_refused_or_loses_its_password(rest):
    with suppress(SetupError):
        assert "hunter2" not in resolve(ModelChoice("tiny", f"http://me:hunter2@{rest}")).url


def test_name_with_a_colon_is_bare_beside_a_base_url(chat):
    talk = chat(["ok"], "llama3:8b", url=lambda url: url + "/chat/completions/")
    talk.ask()
    assert talk.server.requests[0]["model"] == "llama3:8b"
    assert talk.server.paths == ["/v1/chat/completions"]


def test_nothing_from_openai_variables_reaches_another_server(chat, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: {KEY}\nAuthorization: {KEY}")
    with ScriptedServer(["wrong"]) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        for model in ("tiny", "deepseek:deepseek-chat"):
            talk = chat(["ok"], model)
            assert talk.ask().message["content"] == "ok"
            assert "Authorization" not in talk.server.headers[0]
            assert KEY not in str(talk.server.headers[0])


@pytest.mark.parametrize(
    ("url", "variable", "sent"),
    [
        (None, None, True),
        ("https://api.deepseek.com/beta", None, True),
        ("http://localhost:8080/v1", None, True),
        ("http://api.deepseek.com/v1", None, False),
        ("https://api.deepseek.com.example/v1", None, False),
        ("https://gateway.example/v1", None, False),
        ("https://gateway.example/v1", "DEEPSEEK_API_KEY", True),
    ],
)
def test_providers_key_is_kept_from_other_hosts_unless_named(monkeypatch, url, variable, sent):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    endpoint = resolve(ModelChoice("deepseek:deepseek-chat", url, variable))  # makes no call
    assert endpoint.authorization == (f"Bearer {KEY}" if sent else None)


def test_key_is_sent_trimmed_and_masked_when_echoed(chat, monkeypatch):
    monkeypatch.setenv("MY_KEY", f" {KEY}\r\n")
    talk = chat([Status(401, {"error": f"Wrong key {KEY}"})], api_key_env="MY_KEY")
    with pytest.raises(ModelError, match=r"Wrong key \*\*\*.*MY_KEY"):
        talk.ask()
    assert talk.server.headers[0]["Authorization"] == f"Bearer {KEY}"


def test_url_credentials_are_used_and_never_shown(chat):
    def with_secrets(url):
        return url.replace("//", "//me:p%40ssword1@") + f"?key={KEY}"

    talk = chat([Status(401, f"p@ssword1 and {KEY}")], url=with_secrets)
    with pytest.raises(ModelError, match=r"\*\*\* and \*\*\*") as raised:
        talk.ask()
    assert "ssword1" not in str(raised.value)
    assert talk.server.headers[0]["Authorization"] == "Basic bWU6cEBzc3dvcmQx"
    assert talk.server.paths == [f"/v1/chat/completions?key={KEY}"]


def test_redirect_is_not_followed(chat):
    with ScriptedServer(["ok"]) as other:
        talk = chat([Status(307, "", {"Location": other.url + "/chat/completions"})])
        with pytest.raises(ModelError, match="redirects to"):
            talk.ask()
    assert other.requests == []


def test_loopback_bypasses_proxies(chat, monkeypatch):
    with ScriptedServer(["from the proxy"]) as proxy:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        assert chat(["direct"]).ask().message["content"] == "direct"


def test_hint_names_the_unused_key_without_showing_it(clean_environment, monkeypatch):
    assert hint_for_unused_keys() is None
    monkeypatch.setenv("OPENROUTER_API_KEY", KEY)
    assert "--model openrouter:NAME" in hint_for_unused_keys()
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:{KEY}@127.0.0.1/v1")
    assert "--base-url" in hint_for_unused_keys()
    assert KEY not in hint_for_unused_keys()


def test_placeholder_keys_are_not_masked(clean_environment, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    assert secret_values(ModelChoice()) == [KEY]


def test_choosing_a_model_imports_nothing_heavy():
    code = "import sys, runner.models.choice; print({'openai', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_embedded_model_is_the_free_default_and_resamples_on_request(
    clean_environment, monkeypatch
):
    stopped = []

    @contextmanager
    def serve_local(spec, *, context, parallel):
        yield LocalEndpoint("local:tiny", server.url, KEY, 2048)
        stopped.append(spec)

    async def ask():
        async with open_model(ModelChoice()) as model:
            assert (model.name, model.context, model.priced) == ("local:tiny", 2048, True)
            for extra in ({}, {"variation": 2}, {"variation": 2, "sampling": {"temperature": 0}}):
                assert (await model.complete(Request([], **extra))).usage.cost == 0

    monkeypatch.setattr("runner.models.local.server.serve_local", serve_local)
    with ScriptedServer(["ok"]) as server:
        asyncio.run(ask())
    sampling = [(body.get("temperature"), body.get("seed")) for body in server.requests]
    assert sampling == [(None, None), (0.7, 2), (0, None)]
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert stopped == [""]


def test_interruption_does_not_wait_for_a_download(clean_environment, monkeypatch):
    downloaded, stopped = threading.Event(), threading.Event()

    @contextmanager
    def serve_local(spec, *, context, parallel):
        downloaded.wait()
        yield LocalEndpoint("local:tiny", "", KEY, 2048)
        stopped.set()

    monkeypatch.setattr("runner.models.local.server.serve_local", serve_local)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(only_open(ModelChoice("local:tiny")), 0.05))
    downloaded.set()
    assert stopped.wait(30)


def test_custom_headers_are_sent_and_masked(chat, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-not-to-be-sent")
    headers = parse_headers([f"authorization: Token {KEY}", "X-Team:  north-depot "])
    talk = chat([Status(401, f"No {KEY} for north-depot")], "deepseek:chat", headers=headers)
    with pytest.raises(ModelError, match=r"No \*\*\* for \*\*\*.*X-Team"):
        talk.ask()
    assert talk.server.headers[0].get_all("Authorization") == [f"Token {KEY}"]
    assert talk.server.headers[0]["X-Team"] == "north-depot"
    assert KEY not in repr(ModelChoice(headers=headers))


@pytest.mark.parametrize(
    "line", [KEY, f"A: {KEY}\r\nB: c", f"A B: {KEY}", f"Host: {KEY}", f"A: é{KEY}", "A:"]
)
def test_bad_header_is_refused_without_showing_it(line):
    with pytest.raises(SetupError) as raised:
        parse_headers([line])
    assert KEY not in str(raised.value)

"""Goals against llama.cpp's own server. The model is too small to do them: this tests plumbing."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest

from runner import Goal, SetupError, run
from runner.models.local.weights import find_weights
from tests.support.parts import require
from tests.support.running import ROOT, events

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

KEY = "key-of-the-test-server"
GOAL = {
    "goal": "Get the time in UTC, and answer with it.",
    "tools": ["get_time"],
    "sampling": {"temperature": 0, "max_tokens": 80},
    "limits": {"steps": 1, "retries": 0},
}


@pytest.fixture(scope="module")
def weights():
    try:
        return find_weights("smollm2-135m")
    except SetupError as error:
        require(False, str(error))


@contextmanager
def llama_server(weights, folder, *flags):
    """Yields the base URL, once the model is loaded."""
    places = os.pathsep.join([*os.get_exec_path(), str(ROOT / ".cache/llama.cpp/bin")])
    program = shutil.which("llama-server", path=places)
    require(program, "llama-server is not on PATH")
    said = folder / "llama-server.txt"
    address = ["--host", "127.0.0.1", "--port", "0", "--api-key", KEY]
    size = ["--ctx-size", "2048", "--parallel", "1", "--threads", "1", "--no-warmup"]
    with said.open("w") as output:
        process = subprocess.Popen(
            [program, "--model", weights.path, *address, *size, *flags],
            stdout=output,
            stderr=output,
        )
    try:
        while not (url := ready_at(said.read_text(errors="replace"))):
            assert process.poll() is None, said.read_text(errors="replace")
            time.sleep(0.1)
        yield f"{url}/v1"
    finally:
        process.kill()
        process.wait()


def ready_at(output):
    if found := re.search(r"(http://127\.0\.0\.1:[1-9]\d*)\s", output):
        with suppress(httpx2.HTTPError):
            return httpx2.get(f"{found[1]}/health", trust_env=False).is_success and found[1]
    return None


@pytest.fixture(scope="module")
def with_tools(weights, tmp_path_factory):
    template = ["--chat-template-file", weights.template]
    with llama_server(weights, tmp_path_factory.mktemp("llama"), *template) as url:
        yield url


@pytest.fixture
def attempt(monkeypatch):
    def against(url, protocol, key=KEY):
        monkeypatch.setenv("LLAMA_KEY", key)
        server = {"model": "tiny", "base_url": url, "api_key_env": "LLAMA_KEY"}
        return run(Goal(**GOAL), protocol=protocol, **server)

    return against


def only_reply(result):
    (reply,) = events(result.log, "reply")
    return reply


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_reply_is_logged_with_the_servers_own_counts(attempt, with_tools, protocol):
    result = attempt(with_tools, protocol)

    assert result.status in ("finished", "limit", "unparsable"), result.reason
    message = only_reply(result)["message"]
    assert message["content"] or message["tool_calls"]
    assert not result.usage.tokens_estimated
    assert 0 < result.usage.completion_tokens <= GOAL["sampling"]["max_tokens"]
    assert KEY not in result.log.read_text()


def test_server_holds_a_constrained_reply_to_the_schema(attempt, with_tools):
    reply = only_reply(attempt(with_tools, "constrained"))
    text = reply["message"]["content"]

    assert re.match(r'\s*\{\s*"(thought|action)"\s*:\s*"', text)
    if reply["finish_reason"] != "length":
        assert json.loads(text)["action"] in ("get_time", "finish")


def test_dropped_tools_are_reported_before_any_completion(attempt, weights, tmp_path):
    with llama_server(weights, tmp_path, "--chat-template", "chatml") as url:
        result = attempt(url, "native")

    assert result.status == "model_error"
    assert "drops the tools" in result.reason
    assert "--protocol text" in result.reason
    assert events(result.log, "reply") == []


def test_wrong_key_ends_the_run_and_names_its_variable(attempt, with_tools):
    result = attempt(with_tools, "text", key="another-key")

    assert result.status == "model_error"
    assert "LLAMA_KEY" in result.reason

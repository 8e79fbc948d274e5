import asyncio
import os

import pytest

from runner.models import failures
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.models.interface import Request
from tests.support.scripted import ScriptedServer


@pytest.fixture
def clean_environment(monkeypatch):
    """No key, proxy or timeout of the developer's own, and waits too short to notice."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_PROXY")) or name.startswith(
            ("OPENAI_", "OLLAMA_CONTEXT", "RUNNER_MODEL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(failures, "LONGEST_WAIT", 0.01)


class Chat:
    """One model on one scripted server, with everything that it streamed and reported."""

    def __init__(self, runner, server, model):
        self._runner = runner
        self.server = server
        self.model = model
        self.texts = []
        self.faults = []

    def ask(self, messages=None, *, stream=False, **request):
        call = self.model.complete(
            Request(messages or [{"role": "user", "content": "Hello"}], **request),
            on_text=self.texts.append if stream else None,
            on_fault=self.faults.append,
        )
        return self._runner.run(call)


@pytest.fixture
def chat(clean_environment):
    """chat(replies, model, **choice) opens a Chat; `url` turns the server's URL into the user's."""
    opened = []
    with asyncio.Runner() as runner:

        def open_chat(replies, model="tiny", *, props=None, routes=None, url=str, **choice):
            server = ScriptedServer(replies, props=props, routes=routes).__enter__()
            context = open_model(ModelChoice(model, url(server.url), **choice))
            opened.append((server, context))
            return Chat(runner, server, runner.run(context.__aenter__()))

        yield open_chat
        for server, context in opened:
            runner.run(context.__aexit__(None, None, None))
            server.__exit__()


@pytest.fixture
def tools():
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    function = {"name": "read", "description": "Read a file.", "parameters": parameters}
    return [{"type": "function", "function": function}]

"""What servers do without an error: Ollama's window and sampling, and prompts that are cut."""

import json
from pathlib import Path

import pytest

from runner.errors import SetupError
from runner.models.choice import ModelChoice, resolve
from runner.models.interface import ContextOverflow
from tests.support.running import play
from tests.support.scripted import action

PARCELS = "\n".join(f"Parcel {n} left the north depot and was signed for." for n in range(300))


def ollama(window, **shown):
    """Ollama's own routes. A model is listed as running once an empty prompt has loaded it."""
    running = []

    def load(body):
        running.append({"name": f"{body['model']}:latest", "context_length": window})
        return {"done": True, "done_reason": "load"}

    return {
        "/api/ps": lambda _: {"models": running},
        "/api/show": lambda _: {"model_info": {"llama.context_length": 131072}} | shown,
        "/api/generate": load,
    }


def test_ollama_is_asked_for_its_window(chat, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "999")
    model = chat(["ok"], "ollama:tiny", routes=ollama(32768)).model
    assert (model.context, model.notices) == (32768, [])
    model = chat(["ok"], "ollama:tiny", routes=ollama(2048), context=8192).model
    assert model.context == 2048
    assert "OLLAMA_CONTEXT_LENGTH" in model.notices[0]


def test_ollama_gets_the_models_own_settings_unless_the_user_has_some(chat):
    shown = {
        "parameters": 'stop   "<|end|>"\ntemperature   0.15\nnum_ctx  16384',
        "capabilities": ["completion", "vision"],
        "details": {"parameter_size": "3.2B"},
    }
    talk = chat(["ok"], "ollama:tiny", routes=ollama(4096, **shown))
    talk.ask()
    talk.ask(sampling={"temperature": 0})
    sent = [(body["temperature"], body["top_p"]) for body in talk.server.requests]
    assert sent == [(0.15, 0.9), (0, 0.9)]
    assert (talk.model.context, talk.model.takes_images) == (16384, True)


@pytest.mark.parametrize(
    ("setting", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("box.example", "http://box.example:11434/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("https://box.example/ollama/", "https://box.example/ollama/v1"),
        ("http://box.example:9000/v1", "http://box.example:9000/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, setting, url):
    monkeypatch.setenv("OLLAMA_HOST", setting)
    assert resolve(ModelChoice("ollama:tiny")).url == url  # makes no call


def test_bad_ollama_host_is_named(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "box.example:port")
    with pytest.raises(SetupError, match="OLLAMA_HOST"):
        resolve(ModelChoice("ollama:tiny"))


def counting(tokens, **more):
    return {"content": "ok", "usage": {"prompt_tokens": tokens, "completion_tokens": 1, **more}}


def conversation(*results):
    turns = [
        ({"role": "assistant", "content": "Next."}, {"role": "user", "content": r}) for r in results
    ]
    return [{"role": "system", "content": "Work."}, *(m for turn in turns for m in turn)]


@pytest.mark.parametrize(
    ("results", "tokens"),
    [([PARCELS], 2048), ([PARCELS], 1900), ([PARCELS, PARCELS, "Saved."], 3870)],
)
def test_prompt_that_the_server_cut_is_an_overflow(chat, results, tokens):
    with pytest.raises(ContextOverflow, match="cut the prompt") as raised:
        chat([counting(tokens)]).ask(conversation(*results))
    assert raised.value.window == tokens


@pytest.mark.parametrize(
    "reply",
    [
        counting(8000),
        counting(100),
        counting(4100),  # the latest turn alone, from a server that does not count its cache
        counting(600, cache_read_input_tokens=7400),
        counting(600, prompt_tokens_details={"cached_tokens": 7400}),
    ],
)
def test_low_count_with_another_cause_is_no_alarm(chat, reply):
    assert chat([reply]).ask(conversation(PARCELS, PARCELS)).message["content"] == "ok"


def test_run_fits_its_prompt_to_a_server_that_cuts():
    Path("depot").mkdir(exist_ok=True)
    Path("depot/parcels.txt").write_text(PARCELS)

    def reply(body):
        tokens = len(json.dumps(body["messages"])) // 4
        has_read = "Parcel 0 " in json.dumps(body)
        said = (
            action("finish", answer=f"{tokens}")
            if has_read
            else action("read_files", paths=["parcels.txt"])
        )
        return counting(min(tokens, 2048)) | {"content": said}

    result, _ = play(reply, {"tools": ["read_files"]}, workspace="depot")
    assert int(result.answer) < 2048

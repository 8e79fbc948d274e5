"""Starts and stops the embedded model's server, which speaks OpenAI's API on loopback."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import httpx2

from runner.errors import SetupError
from runner.models.interface import Request
from runner.models.local.saved_prompts import SavedPrompts, prompt_folder
from runner.models.local.settings import (
    DEFAULT_CONTEXT,
    Settings,
    child_environment,
    server_settings,
)
from runner.models.local.weights import find_weights

CHILD = Path(__file__).with_name("child.py")


@dataclass(frozen=True)
class LocalEndpoint:
    name: str
    base_url: str
    api_key: str = field(repr=False)
    context: int
    prepare: Callable[[Request], None] | None = None
    """Called before a request, it has the server find that prompt's opening evaluated."""


@dataclass(frozen=True)
class Server:
    pid: int
    url: str
    api_key: str = field(repr=False)
    http: httpx2.Client


@contextmanager
def serve_local(
    spec: str, *, context: int | None = None, parallel: int = 1
) -> Iterator[LocalEndpoint]:
    """Serve "" (the default model), a preset or a .gguf file, `parallel` requests at a time.

    `context` is each request's window in tokens, cut to what the model was trained for.
    """
    weights = find_weights(spec)
    window = context or DEFAULT_CONTEXT
    window = min(window, weights.max_context or window)
    settings = server_settings(weights, window, parallel)
    if prompts := prompt_folder():
        settings["slot_save_path"] = f"{prompts}{os.sep}"
    with start_server(settings) as server:
        saved = SavedPrompts(server.http, prompts, weights.path) if prompts else None
        # With several slots, the server chooses which one a request gets.
        prepare = saved.prepare if saved and parallel == 1 else None
        with saved.carried_over() if saved else nullcontext():
            granted = server.http.get("/props").json()["default_generation_settings"]["n_ctx"]
            name, url = f"local:{weights.name}", f"{server.url}/v1"
            yield LocalEndpoint(name, url, server.api_key, min(window, granted), prepare)


@contextmanager
def start_server(settings: Settings) -> Iterator[Server]:
    key = secrets.token_urlsafe(32)
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        ) as child,
    ):
        try:
            url = _handshake(child, settings | {"api_keys": [key]})
            if not url:
                raise _load_error(settings["model.path"], child.wait(), log)
            headers = {"Authorization": f"Bearer {key}"}
            with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
                yield Server(child.pid, url, key, http)
        finally:
            child.kill()
            child.wait()


def _handshake(child: subprocess.Popen[bytes], settings: Settings) -> str:
    """The server's address once the model is loaded; empty if the child ended first."""
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError):
        child.stdin.write(json.dumps(settings).encode() + b"\n")
        child.stdin.flush()
    return child.stdout.readline().decode().strip()


def _load_error(path: str, status: int, log: IO[bytes]) -> SetupError:
    log.seek(0)
    output = log.read().decode(errors="replace")
    # llama.cpp's first error is the cause; Python's comes last.
    causes = re.findall(r"^[\d.]+ E (.+)", output, re.MULTILINE) or output.splitlines()[-1:]
    cause = "".join(filter(str.isprintable, causes[0])) if causes else f"exit status {status}"
    return SetupError(
        f"{path}: the model did not load ({cause[:300]}). If the file is damaged, delete it and "
        "fetch it again; if memory is short, try --limit context=2048."
    )

"""Starts and stops the embedded model's server, which speaks OpenAI's API on loopback.

Runs share their system prompt, and reading its state back is far quicker than computing it.
The cache is only a saving, so no fault in it ever fails a run.
"""

import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import IO

import httpx2

from runner.errors import SetupError
from runner.models.local.settings import (
    DEFAULT_CONTEXT,
    Settings,
    child_environment,
    server_settings,
)
from runner.models.local.weights import cache_dir, find_weights

CHILD = Path(__file__).with_name("child.py")

MAX_TOKENS = 4096  # About 300 MB for SmolLM3, and 800 MB for SmolLM2.
STALE_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class LocalEndpoint:
    name: str
    base_url: str
    api_key: str = field(repr=False)
    context: int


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
    with (
        start_server(settings) as server,
        carried_over(server.http, prompts, settings) if prompts else nullcontext(),
    ):
        granted = server.http.get("/props").json()["default_generation_settings"]["n_ctx"]
        name = f"local:{weights.name}"
        yield LocalEndpoint(name, f"{server.url}/v1", server.api_key, min(window, granted))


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


def prompt_folder() -> Path | None:
    """Private, since a saved state holds the conversation. None if switched off or unusable."""
    if os.environ.get("RUNNER_PROMPT_CACHE") == "0":
        return None
    folder = cache_dir().absolute() / "prompts"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


@contextmanager
def carried_over(http: httpx2.Client, folder: Path, settings: Settings) -> Iterator[None]:
    """Restores the first slot now, and saves it if the block ends without an exception."""
    saved = folder / f"{_fingerprint(settings)}.state"
    with suppress(OSError, httpx2.HTTPError):
        if saved.exists():
            http.post("/slots/0?action=restore", json={"filename": saved.name})
    yield
    with suppress(OSError, httpx2.HTTPError):
        _save(http, saved)
        for file in folder.iterdir():
            if time.time() - file.stat().st_mtime > STALE_SECONDS:
                file.unlink()


def _save(http: httpx2.Client, saved: Path) -> None:
    slot = http.get("/slots", timeout=1).raise_for_status().json()[0]
    if slot["is_processing"] or not 0 < slot.get("n_prompt_tokens", 0) <= MAX_TOKENS:
        return
    partial = saved.with_suffix(f".{os.getpid()}.partial")
    try:
        reply = http.post("/slots/0?action=save", json={"filename": partial.name})
        if reply.raise_for_status().json()["n_written"] == partial.stat().st_size:
            partial.replace(saved)
    finally:
        partial.unlink(missing_ok=True)


def _fingerprint(settings: Settings) -> str:
    """A state fits only the weights and the engine that computed it."""
    model = Path(settings["model.path"]).stat()
    facts = [settings["model.path"], model.st_size, model.st_mtime_ns, version("xllamacpp")]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

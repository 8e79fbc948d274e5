"""Starts and stops the embedded model's server, which speaks OpenAI's API on loopback."""

import hashlib
import json
import math
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import httpx2

from runner.errors import SetupError
from runner.files.paths import cache_folder
from runner.models.interface import Request
from runner.models.local.weights import DEFAULT_CONTEXT, Weights, find_weights

CHILD = Path(__file__).with_name("child.py")

Settings = dict[str, Any]

MAX_REPLY_TOKENS = 1024
MAX_SAVED_TOKENS = 4096  # About 300 MB for SmolLM3, and 800 MB for SmolLM2.
MAX_SAVED_PROMPTS = 8
STALE_SECONDS = 7 * 24 * 3600
LOG_ERRORS_ONLY = 1
FLASH_ATTENTION_OFF = 0  # xllamacpp.llama_flash_attn_type

# The child gets these variables and no others, so no provider's key reaches it.
INHERITED_NAMES = ("PATH", "HOME", "LANG", "TMPDIR", "TEMP", "SYSTEMROOT", "LD_LIBRARY_PATH")
INHERITED_PREFIXES = ("PYTHON", "OMP_", "GOMP_", "GLIBC_", "GGML_", "CUDA_", "HIP_", "HSA_", "VK_")
TUNED_ENVIRONMENT = {
    # By default a worker spins for milliseconds on a peer that a busy machine has paused.
    "GOMP_SPINCOUNT": "3000",
    # Huge pages for the repacked weights: far fewer page faults while loading.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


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
    if prompts := _prompt_folder():
        settings["slot_save_path"] = f"{prompts}{os.sep}"
    with start_server(settings) as server:
        saved = _SavedPrompts(server.http, prompts, weights.path) if prompts else None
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


def server_settings(weights: Weights, context: int, parallel: int) -> Settings:
    """By their dotted names in `xllamacpp.CommonParams`. `benchmarks.tuning` times them."""
    return {
        "model.path": str(weights.path),
        "chat_template": weights.template.read_text("utf-8") if weights.template else "",
        "enable_reasoning": 0,
        "default_template_kwargs": {"enable_thinking": "false"},
        "hostnames": ["127.0.0.1"],
        "port": 0,
        "ui": False,
        "verbosity": LOG_ERRORS_ONLY,
        "n_ctx": context * parallel,
        "n_parallel": parallel,
        "n_predict": MAX_REPLY_TOKENS,
        "sampling.temp": 0.0,
        "cpuparams.n_threads": usable_cores(),
        "cpuparams_batch.n_threads": usable_cores(),
        # On a CPU it slows output once a conversation is some hundred tokens long.
        "flash_attn_type": FLASH_ATTENTION_OFF,
        "warmup": False,
        # Prompts that lose their slot are kept in memory, for runs that take turns.
        "cache_ram_mib": weights.cache_mib,
        # The server notices a dropped request only between batches.
        "n_batch": 256,
        "n_ubatch": 256,
    }


def child_environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED_NAMES or name.startswith(INHERITED_PREFIXES)
    }
    return TUNED_ENVIRONMENT | inherited


def usable_cores(system: Path = Path("/sys")) -> int:
    """Physical cores that this process may keep busy. More threads only wait on one another."""
    if not hasattr(os, "sched_getaffinity"):
        return max(1, (os.cpu_count() or 2) // 2)
    cpus = os.sched_getaffinity(0)
    cores = len(cpus)
    with suppress(OSError):
        siblings = "devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({(system / siblings.format(cpu)).read_text() for cpu in cpus})
    with suppress(OSError, ValueError):  # A container with no quota has "max" here.
        quota, period = map(int, (system / "fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _prompt_folder() -> Path | None:
    """Private, since a saved state holds the conversation. None if switched off or unusable."""
    if os.environ.get("RUNNER_PROMPT_CACHE") == "0":
        return None
    folder = cache_folder() / "prompts"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder


class _SavedPrompts:
    """Keeps the server's first slot on disk, as reading it back is far quicker than computing it.

    There is a file for each opening: a system prompt with its tools and examples. They are only a
    saving, so no fault here ever fails a run.
    """

    def __init__(self, http: httpx2.Client, folder: Path, weights: Path) -> None:
        self._http, self._folder, self._lock = http, folder, threading.Lock()
        # A state fits only the weights and the engine that computed it.
        file = weights.stat()
        self._model = _digest(str(weights), file.st_size, file.st_mtime_ns, version("xllamacpp"))
        self._in_use: Path | None = None

    @contextmanager
    def carried_over(self) -> Iterator[None]:
        """Restores the latest prompt now, and saves the slot if the block ends without an error."""
        with suppress(OSError, httpx2.HTTPError):
            for latest in self._newest_first(f"{self._model}*.state")[:1]:
                self._restore(latest)
        yield
        with self._lock, suppress(OSError, httpx2.HTTPError):
            self._save(self._in_use or self._folder / f"{self._model}.state")
            for rank, file in enumerate(self._newest_first("*")):
                if rank >= MAX_SAVED_PROMPTS or time.time() - file.stat().st_mtime > STALE_SECONDS:
                    file.unlink()

    def prepare(self, request: Request) -> None:
        """If the request opens otherwise than the last, save the slot and fill it for this one."""
        wanted = None
        if len(request.messages) > 2:  # A lone question has no opening that is worth a file.
            opening = _digest(request.tools, request.messages[:2])
            wanted = self._folder / f"{self._model}-{opening}.state"
        with self._lock, suppress(OSError, httpx2.HTTPError):
            left, self._in_use = self._in_use, wanted
            if left and left != wanted:
                self._save(left)
            if wanted and left != wanted and wanted.exists():
                self._restore(wanted)

    def _newest_first(self, pattern: str) -> list[Path]:
        return sorted(self._folder.glob(pattern), key=lambda file: -file.stat().st_mtime_ns)

    def _restore(self, saved: Path) -> None:
        self._http.post("/slots/0?action=restore", json={"filename": saved.name})

    def _save(self, saved: Path) -> None:
        slot = self._http.get("/slots", timeout=1).raise_for_status().json()[0]
        if slot["is_processing"] or not 0 < slot.get("n_prompt_tokens", 0) <= MAX_SAVED_TOKENS:
            return
        partial = saved.with_suffix(f".{os.getpid()}.partial")
        try:
            reply = self._http.post("/slots/0?action=save", json={"filename": partial.name})
            if reply.raise_for_status().json()["n_written"] == partial.stat().st_size:
                partial.replace(saved)
        finally:
            partial.unlink(missing_ok=True)


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

"""Carries the last evaluated prompt over to the next server, on disk.

Runs share their system prompt, and reading its state back is far quicker than computing it.
The cache is only a saving, so no fault in it ever fails a run.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import httpx2

from runner.models.local.settings import Settings
from runner.models.local.weights import cache_dir

MAX_TOKENS = 4096  # About 300 MB for SmolLM3, and 800 MB for SmolLM2.
STALE_SECONDS = 7 * 24 * 3600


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

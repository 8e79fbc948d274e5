"""Keeps evaluated prompts on disk, since reading one back is far quicker than computing it.

There is one for each opening: a system prompt with its tools and examples. They are only a saving,
so no fault here ever fails a run.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import httpx2

from runner.models.interface import Request
from runner.models.local.weights import cache_dir

MAX_TOKENS = 4096  # About 300 MB for SmolLM3, and 800 MB for SmolLM2.
MAX_FILES = 8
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


class SavedPrompts:
    """Fills and saves the server's first slot."""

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
                if rank >= MAX_FILES or time.time() - file.stat().st_mtime > STALE_SECONDS:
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
        if slot["is_processing"] or not 0 < slot.get("n_prompt_tokens", 0) <= MAX_TOKENS:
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

"""Files from the Hugging Face hub, through its own cache, and the progress of getting them."""

import errno
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import tqdm

from runner.errors import SetupError

Report = Callable[[int, int], None]


class NotServed(SetupError):
    """The hub refuses the file, lacks it or cannot be reached."""


def cached(repo: str, revision: str, filename: str) -> Path | None:
    """The file, if it was downloaded whole before. Never touches the network."""
    found = try_to_load_from_cache(repo, filename, revision=revision)
    return Path(found) if isinstance(found, str) else None


def download(repo: str, commit: str, filename: str) -> Path:
    """The file's place in the hub cache, where it appears only once it is complete."""
    if path := cached(repo, commit, filename):
        return path
    # The client logs each retry and advises on tokens; our own messages cover what matters.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    size = _size(repo, commit, filename)
    try:
        require_space(Path(constants.HF_HUB_CACHE), size, "HF_HOME")
        with progress(f"Downloading {repo}/{filename} ({size / 1e6:,.0f} MB)") as report:
            bar = _reporting_bar(report, size)
            return Path(hf_hub_download(repo, filename, revision=commit, tqdm_class=bar))
    except (OSError, RuntimeError, httpx2.HTTPError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            remedy = f"Make room in {constants.HF_HUB_CACHE}, or set HF_HOME to another folder."
        else:
            remedy = "Check the connection and run the command again."
        raise SetupError(f"The download of {repo} broke off: {_brief(error)}. {remedy}") from error


def require_space(folder: Path, size: int, variable: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < size:
        raise SetupError(
            f"{folder}: the model needs {size / 1e6:,.0f} MB and {free / 1e6:,.0f} MB are free. "
            f"Make room, or set {variable} to a folder on another disk."
        )


def _size(repo: str, commit: str, filename: str) -> int:
    try:
        url = hf_hub_url(repo, filename, revision=commit)
        return get_hf_file_metadata(url, timeout=20).size or 0
    except (OSError, httpx2.HTTPError) as error:
        raise NotServed(
            f"Cannot download {repo} from the Hugging Face hub: {_brief(error)}. The first run "
            "needs a connection to it; without one, name a file with --model local:FILE.gguf."
        ) from error


def _brief(error: Exception) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return str(error).partition("\n")[0].rstrip(". ") or type(error).__name__


def _reporting_bar(report: Report, size: int) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *_: Any, **options: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call]
            self.done = options.get("initial", 0)

        def update(self, n: float | None = 1) -> None:
            self.done += int(n or 0)
            report(self.done, size)

    return Bar


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str) -> Iterator[Report]:
    """Gives a function to call with (done, total). It draws a bar, or a few lines in a pipe."""
    if not sys.stderr.isatty():
        yield _line_every_tenth(label)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _line_every_tenth(label: str) -> Report:
    shown = -1

    def report(done: int, total: int) -> None:
        nonlocal shown
        tenths = 10 * done // max(total, 1)
        if tenths > shown:
            shown = tenths
            say(f"{label}: {10 * tenths}%")

    return report

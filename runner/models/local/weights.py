"""From a model's name to a GGUF file on this machine."""

import ctypes
import errno
import logging
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from filelock import FileLock, Timeout

from runner.errors import SetupError, did_you_mean
from runner.files.globs import user_path
from runner.files.paths import cache_folder

EXTRA_MODULES = ("xllamacpp", "huggingface_hub", "gguf", "safetensors", "ml_dtypes")
DEFAULT_CONTEXT = 8192
_WORKING_GB = 0.5  # The server itself, and its buffers for one batch.
_LATEST = "main"
# No part starts with a dot, so that none can lead out of the hub's cache.
_HUB_FILE = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.+-]*/)*\w[\w.+-]*\.gguf)", re.A | re.I)
_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")

Report = Callable[[int, int], None]


class NotServed(SetupError):
    """The hub refuses the file, lacks it or cannot be reached."""


class Repository(NamedTuple):
    """A repository on the hub at one commit, so that a later push changes nobody's model."""

    repo: str
    commit: str
    token_bytes: int = 0
    """What a token of the window takes: layers x key-value heads x head size x 2 x 2 bytes."""


SMOLLM3 = Repository("HuggingFaceTB/SmolLM3-3B", "fcdab600285a1a9288ed2b08a38e2499bb9cca79", 73_728)
SMOLLM2 = Repository(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674", 196_608
)
SMOLLM2_135M = Repository(
    "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac", 23_040
)
GRANITE = Repository(
    "ibm-granite/granite-3.3-2b-instruct", "707f574c62054322f6b5b04b6d075f0a8f05e0f0", 81_920
)
QWEN3 = Repository("Qwen/Qwen3-4B-GGUF", "bc640142c66e1fdd12af0bd68f40445458f3869b", 147_456)


@dataclass(frozen=True)
class Preset:
    source: Repository
    max_context: int
    download_gb: float
    memory_gb: float  # To convert it, and to run it with the default window and a full cache.
    gguf: str | None = None  # None: the repository holds a checkpoint that needs converting.
    template: str | None = None  # None: the chat template inside the file.
    quant: str = "Q8_0"  # What a checkpoint is converted to. At 4 bits, more goals fail.
    shards: int = 1
    remark: str = ""

    def cache_mib(self, file_bytes: int) -> int:
        """What is left of `memory_gb` for prompts that have lost their slot."""
        needed = file_bytes + DEFAULT_CONTEXT * self.source.token_bytes + _WORKING_GB * 1e9
        return max(int((self.memory_gb * 1e9 - needed) / 2**20), 0)

    @property
    def checkpoint_files(self) -> list[str]:
        parts = [f"model-{n:05}-of-{self.shards:05}" for n in range(1, self.shards + 1)]
        tensors = [f"{part}.safetensors" for part in (parts if self.shards > 1 else ["model"])]
        return ["config.json", "tokenizer.json", *tensors]


@dataclass(frozen=True)
class Weights:
    name: str
    path: Path
    max_context: int | None = None
    template: Path | None = None
    cache_mib: int = 512


PRESETS = {
    "smollm3": Preset(
        SMOLLM3, 65536, 6.2, 6, template="smollm3", shards=2, remark="the one tested"
    ),
    "smollm3-q4": Preset(
        SMOLLM3, 65536, 6.2, 4, template="smollm3", shards=2, quant="Q4_0", remark="less exact"
    ),
    "granite": Preset(GRANITE, 131072, 5.1, 5, template="granite", shards=2),
    "qwen3-4b": Preset(QWEN3, 32768, 2.5, 5, gguf="Qwen3-4B-Q4_K_M.gguf", remark="not tried by us"),
    "smollm2": Preset(SMOLLM2, 8192, 3.4, 4.5, template="smollm2"),
    "smollm2-q4": Preset(SMOLLM2, 8192, 3.4, 3.5, template="smollm2", quant="Q4_0"),
    "smollm2-135m": Preset(SMOLLM2_135M, 8192, 0.3, 1, template="smollm2", remark="for tests only"),
}
DEFAULT_PRESET = "smollm3"
UNTRIED = (
    "hf:openbmb/MiniCPM5-2B-GGUF/MiniCPM5-2B-Q4_K_M.gguf",
    "hf:ibm-granite/granite-4.2-3b-GGUF/granite-4.2-3b-Q4_K_M.gguf",
)
"""Newer small models that their makers score well. This project has not run them."""


def is_installed() -> bool:
    return all(find_spec(module) for module in EXTRA_MODULES)


def is_ready(preset: str) -> bool:
    """Whether it can start with no download."""
    return is_installed() and _ready(preset) is not None


def checked_spec(spec: str) -> str:
    """What follows `local:`, spelt so that it holds in any folder. Downloads nothing."""
    spec = spec or DEFAULT_PRESET
    if spec.lower() in PRESETS:
        return spec.lower()
    if spec.lower().startswith("hf:"):
        if not _HUB_FILE.fullmatch(spec) or re.search(r"\.\.|--", "/".join(spec.split("/")[:2])):
            raise SetupError(
                f'"local:{spec}" names no file on the hub. Write local:hf:OWNER/REPO/FILE.gguf, '
                f"as in local:{UNTRIED[0]}."
            )
        return spec
    if spec.lower().endswith(".gguf"):
        return str(_checked_file(user_path(spec)))
    raise SetupError(
        f'Unknown local model "{spec}".{did_you_mean(spec, PRESETS)} Use one of '
        f"{', '.join(PRESETS)}, the path of a .gguf file, or hf:OWNER/REPO/FILE.gguf."
    )


def find_weights(spec: str) -> Weights:
    """The weights for "" (the default), a preset or a file; fetched and converted if need be."""
    if not is_installed():
        raise SetupError(
            'The embedded model is not installed. In the checkout, run: pip install ".[local]"\n'
            "Or name another model with --model."
        )
    _require_engine()
    checked = checked_spec(spec)
    if checked in PRESETS:
        return _preset(checked)
    if on_hub := _HUB_FILE.fullmatch(checked):
        return Weights(spec, _from_hub(*on_hub.groups()))
    return Weights(spec, Path(checked))


def _from_hub(repo: str, filename: str) -> Path:
    """A large model comes in numbered parts. The server is given the first, and finds the rest."""
    names = [filename]
    if (shard := _SHARD.search(filename)) and (count := int(shard[1])):
        names = [_SHARD.sub(f"-{n:05}-of-{count:05}", filename) for n in range(1, count + 1)]
    paths = [_checked_file(_download(Repository(repo, _LATEST), name)) for name in names]
    return paths[0]


def _require_engine() -> None:
    """Found out now, and not after a download of gigabytes."""
    if sys.platform != "linux":
        return
    try:
        ctypes.CDLL("libgomp.so.1")
    except OSError:
        raise SetupError(
            "The embedded model needs the system library libgomp, which lets it use every core. "
            "Install it (apt install libgomp1, or dnf install libgomp), and run the command again."
        ) from None


def require_memory(name: str, system: Path = Path("/")) -> None:
    """Short of memory, the system would kill the conversion or the server without a word."""
    sizes = []
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):  # A container with no limit has "max" here.
        sizes.append(int((system / "sys/fs/cgroup/memory.max").read_text()))
    have, need = min(sizes, default=math.inf) / 1e9, PRESETS[name].memory_gb
    if have < need:
        fitting = [f"local:{other}" for other, p in PRESETS.items() if 1 < p.memory_gb <= have]
        raise SetupError(
            f"The model {name} needs about {need:g} GB of memory, and this machine has {have:.1f} "
            "GB, so nothing was downloaded. With --model, name "
            f"{' or '.join([*fitting, 'a hosted model'])}."
        )


def _preset(name: str) -> Weights:
    preset = PRESETS[name]
    template = Path(__file__).with_name(f"{preset.template}.jinja") if preset.template else None
    path = _ready(name) or _fetch(name)
    return Weights(name, path, preset.max_context, template, preset.cache_mib(path.stat().st_size))


def _converted_path(name: str) -> Path:
    return (
        cache_folder() / "models" / f"{name.removesuffix('-q4')}-{PRESETS[name].quant.lower()}.gguf"
    )


def _ready(name: str) -> Path | None:
    preset = PRESETS[name]
    if preset.gguf:
        # One that was downloaded from the main branch is not fetched a second time.
        repo, commit, _ = preset.source
        return _cached(repo, commit, preset.gguf) or _cached(repo, _LATEST, preset.gguf)
    path = _converted_path(name)
    return path if os.access(path, os.R_OK) else None


def _fetch(name: str) -> Path:
    preset = PRESETS[name]
    require_memory(name)
    if preset.gguf:
        return _download(preset.source, preset.gguf)
    target = _converted_path(name)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_suffix(".lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process that is preparing {name}.", file=sys.stderr)
            held = lock.acquire()
        with held:
            if not target.exists():
                checkpoint = {
                    file: _download(preset.source, file) for file in preset.checkpoint_files
                }
                _convert(checkpoint, target, preset.quant)
    except OSError as error:
        raise SetupError(
            f"{target.parent}: cannot store the model ({error.strerror or error}). "
            "Make room, or set RUNNER_CACHE_DIR to a folder that you can write to."
        ) from error
    return target


def _cached(repo: str, revision: str, filename: str) -> Path | None:
    """The file, if it was downloaded whole before. Never touches the network."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, filename, revision=revision)
    return Path(found) if isinstance(found, str) else None


def _download(source: Repository, filename: str) -> Path:
    """The file's place in the hub's cache, where it appears only once it is complete."""
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    repo, commit, _ = source
    if path := _cached(repo, commit, filename):
        return path
    # The client logs each retry and advises on tokens; our own messages cover what matters.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    size = _size_on_hub(source, filename)

    class Reporter(tqdm):
        def __init__(self, *_: Any, initial: int = 0, **__: Any) -> None:
            super().__init__(disable=True)  # type: ignore[no-untyped-call]
            self.done = initial

        def update(self, n: float | None = 1) -> None:
            self.done += int(n or 0)
            report(self.done, size)

    try:
        require_space(Path(constants.HF_HUB_CACHE), size, "HF_HOME")
        with _progress(f"Downloading {repo}/{filename} ({size / 1e6:,.0f} MB)") as report:
            return Path(hf_hub_download(repo, filename, revision=commit, tqdm_class=Reporter))
    except (OSError, RuntimeError, httpx2.HTTPError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            remedy = f"Make room in {constants.HF_HUB_CACHE}, or set HF_HOME to another folder."
        else:
            remedy = "Check the connection and run the command again."
        raise SetupError(f"The download of {repo} broke off: {_brief(error)}. {remedy}") from error


def _size_on_hub(source: Repository, filename: str) -> int:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    repo, commit, _ = source
    try:
        url = hf_hub_url(repo, filename, revision=commit)
        return get_hf_file_metadata(url, timeout=20).size or 0
    except (OSError, httpx2.HTTPError) as error:
        response = getattr(error, "response", None)
        if response is not None and response.is_client_error and response.status_code != 429:
            if commit == _LATEST:
                raise NotServed(
                    f"The Hugging Face hub does not serve {filename} of {repo} ({_brief(error)}). "
                    "Check both names, capitals included. A gated model needs HF_TOKEN."
                ) from error
            raise NotServed(
                f"The Hugging Face hub does not serve {filename} of {repo} at commit "
                f"{commit[:12]}, to which this preset is pinned ({_brief(error)}). Choose another "
                "preset, or download a GGUF file yourself and name it with --model local:FILE.gguf."
            ) from error
        raise NotServed(
            f"Cannot download {repo} from the Hugging Face hub: {_brief(error)}. The first run "
            "needs a connection to it; without one, name a file with --model local:FILE.gguf."
        ) from error


def _brief(error: Exception) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return str(error).partition("\n")[0].rstrip(". ") or type(error).__name__


def require_space(folder: Path, size: int, variable: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if free < size:
        raise SetupError(
            f"{folder}: the model needs {size / 1e6:,.0f} MB and {free / 1e6:,.0f} MB are free. "
            f"Make room, or set {variable} to a folder on another disk."
        )


def _convert(checkpoint: dict[str, Path], target: Path, quant: str) -> None:
    """The target appears only when whole, so an interrupted conversion just starts again."""
    from safetensors import SafetensorError

    from runner.models.local.convert import convert

    size = sum(file.stat().st_size for file in checkpoint.values())
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    require_space(target.parent, size * 3 // 5, "RUNNER_CACHE_DIR")
    try:
        with _progress(f"Converting to {target.name}, once") as report:
            convert(checkpoint, partial, report, quant)
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except (SafetensorError, ValueError, KeyError) as error:
        raise SetupError(
            f"{checkpoint['config.json'].parents[2]}: the download is damaged ({error}). "
            "Delete that folder and run the command again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _checked_file(path: Path) -> Path:
    if not os.access(path, os.R_OK) or not path.is_file():
        raise SetupError(f"{path}: no readable file is there. Check the path after local:.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SetupError(f"{path}: not a GGUF model. Download the file again, whole.")
    return path.absolute()


@contextmanager
def _progress(label: str) -> Iterator[Report]:
    """Gives a function to call with (done, total). It draws a bar, or a few lines in a pipe."""
    from rich.console import Console
    from rich.progress import Progress

    shown = -1

    def line_every_tenth(done: int, total: int) -> None:
        nonlocal shown
        if (tenths := 10 * done // max(total, 1)) > shown:
            shown = tenths
            print(f"{label}: {10 * tenths}%", file=sys.stderr)

    if not sys.stderr.isatty():
        yield line_every_tenth
        return
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)

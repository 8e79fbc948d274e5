"""llama.cpp's settings, by their dotted names in `xllamacpp.CommonParams`.

`python -m benchmarks.tuning` measures the ones that bear on speed.
"""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.models.local.weights import Weights

Settings = dict[str, Any]

DEFAULT_CONTEXT = 8192
MAX_REPLY_TOKENS = 1024
LOG_ERRORS_ONLY = 1
FLASH_ATTENTION_OFF = 0  # xllamacpp.llama_flash_attn_type
NGRAM_SIMPLE = 6  # xllamacpp.common_speculative_type

# The child gets these variables and no others, so no provider's key reaches it.
INHERITED_NAMES = ("PATH", "HOME", "LANG", "TMPDIR", "TEMP", "SYSTEMROOT", "LD_LIBRARY_PATH")
INHERITED_PREFIXES = ("PYTHON", "OMP_", "GOMP_", "GLIBC_", "GGML_", "CUDA_", "HIP_")
TUNED_ENVIRONMENT = {
    # By default a worker spins for milliseconds on a peer that a busy machine has paused.
    "GOMP_SPINCOUNT": "3000",
    # Huge pages for the repacked weights: far fewer page faults while loading.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def server_settings(weights: Weights, context: int, parallel: int) -> Settings:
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
        # Replies copy much from the prompt. Three guesses and one sure token fill exactly one
        # four-row block of the matrix kernel.
        "speculative.types": [NGRAM_SIMPLE],
        "speculative.ngram_simple.size_n": 2,
        "speculative.ngram_simple.size_m": 3,
        # On a CPU it slows output once a conversation is some hundred tokens long.
        "flash_attn_type": FLASH_ATTENTION_OFF,
        "warmup": False,
        # Prompts that lose their slot are kept in memory, for runs that take turns.
        "cache_ram_mib": 2048,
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

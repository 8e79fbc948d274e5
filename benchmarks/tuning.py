"""Speed of the default embedded model with one setting changed at a time.

    python -m benchmarks.tuning [VARIANT...] [--padding LINES]

Each variant starts a server, has it read a prompt like a chore's, and draws three samples, as a
vote does: in turn or, for the variants that begin with `parallel`, in one request.
"""

import time
from typing import Any

import cyclopts

from runner.models.local.server import Server, Settings, server_settings, start_server, usable_cores
from runner.models.local.weights import find_weights

NGRAM_SIMPLE = 6  # xllamacpp.common_speculative_type
SAMPLES = 3
WINDOW = 4096
PROMPT = """\
CREATE TABLE orders (order_id INTEGER, sku TEXT REFERENCES products(sku), quantity INTEGER);
CREATE TABLE products (sku TEXT, name TEXT, category TEXT, unit_price DECIMAL);

units sold and revenue per category

Reply with only a ```sql block."""


def threads(count: int) -> Settings:
    return {"cpuparams.n_threads": count, "cpuparams_batch.n_threads": count}


def ngram(match: int, draft: int) -> Settings:
    return {
        "speculative.types": [NGRAM_SIMPLE],
        "speculative.ngram_simple.size_n": match,
        "speculative.ngram_simple.size_m": draft,
    }


PARALLEL = {"n_parallel": SAMPLES, "kv_unified": True}
VARIANTS: dict[str, Settings] = {
    "default": {},
    "ngram-2-3": ngram(2, 3),
    "ngram-3-7": ngram(3, 7),
    "parallel": PARALLEL,
    "parallel-ngram-2-3": PARALLEL | ngram(2, 3),
    "batch-64": {"n_batch": 64, "n_ubatch": 64},
    "flash-attention": {"flash_attn_type": 1},
    "half-threads": threads(max(1, usable_cores() // 2)),
}


def timed_request(server: Server, **body: Any) -> tuple[dict[str, Any], float]:
    began = time.perf_counter()
    reply = server.http.post("/v1/chat/completions", json=body, timeout=600).raise_for_status()
    return reply.json(), time.perf_counter() - began


def measure(changes: Settings, padding: int) -> list[float]:
    """Seconds to load, and tokens a second that are read and that are written."""
    shelves = "".join(f"Shelf {n} holds {n * 7} boxes.\n" for n in range(padding))
    messages = [{"role": "user", "content": shelves + PROMPT}]
    at_once = changes.get("n_parallel", 1)
    began = time.perf_counter()
    with start_server(server_settings(find_weights(""), WINDOW, 1) | changes) as server:
        loading = time.perf_counter() - began
        first, reading = timed_request(server, messages=messages, max_tokens=1)
        tokens = writing = 0.0
        for seed in range(SAMPLES // at_once):  # These find the prompt read.
            sampling = {"temperature": 0.7, "seed": seed, "n": at_once, "max_tokens": 40}
            reply, seconds = timed_request(server, messages=messages, **sampling)
            writing += seconds
            for choice in reply["choices"]:
                counted = server.http.post("/tokenize", json=choice["message"])
                tokens += len(counted.json()["tokens"])
    return [loading, first["usage"]["prompt_tokens"] / reading, tokens / writing]


def main(*variants: str, padding: int = 0) -> None:
    """Print a Markdown table.

    Args:
        variants: Which to measure; without any, all.
        padding: Lines of about 9 tokens to add to the prompt, to measure a longer one.
    """
    if unknown := set(variants) - set(VARIANTS):
        raise SystemExit(f"Unknown variant {unknown.pop()}. Choose from: {', '.join(VARIANTS)}.")
    print("| Variant | Load, s | Tokens read a second | Tokens written a second |")
    print("|---" * 4 + "|")
    for name in variants or VARIANTS:
        figures = (f"{figure:.1f}" for figure in measure(VARIANTS[name], padding))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)

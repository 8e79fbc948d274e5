"""Speed of the embedded model with one setting changed at a time. Linux only.

    python -m benchmarks.tuning [VARIANT...] [--padding LINES]

Each variant starts a server and answers one request that is shaped like a step of a run. The
server's CPU time is given beside wall time, since it moves far less when the machine is busy.
"""

import os
import time
from pathlib import Path
from typing import Any

import cyclopts

from runner.models.local.server import Server, Settings, server_settings, start_server, usable_cores
from runner.models.local.weights import DEFAULT_CONTEXT, find_weights

NO_SPECULATION, DRAFT_MODEL, NGRAM_SIMPLE = 0, 1, 6  # xllamacpp.common_speculative_type
Q8_0 = 8  # xllamacpp.ggml_type

CONVERSATION = [
    ("system", "Reply with one JSON action. Tools: read_files(paths), write_file(path, content)."),
    ("user", "Copy memo.txt to draft.txt."),
    ("assistant", '{"action": "read_files", "args": {"paths": ["memo.txt"]}}'),
    ("user", "Lunch is at noon."),
    (
        "assistant",
        '{"action": "write_file", "args": {"path": "draft.txt", "content": "Lunch is at noon."}}',
    ),
    ("user", "Done. Now copy the first sentence of harbour.txt to ferry.txt."),
    ("assistant", '{"action": "read_files", "args": {"paths": ["harbour.txt"]}}'),
    ("user", "The ferry leaves from the north pier at dawn. Tickets are sold on board."),
]


def threads(count: int) -> Settings:
    return {"cpuparams.n_threads": count, "cpuparams_batch.n_threads": count}


def ngram(match: int, draft: int) -> Settings:
    return {
        "speculative.types": [NGRAM_SIMPLE],
        "speculative.ngram_simple.size_n": match,
        "speculative.ngram_simple.size_m": draft,
    }


def draft_model() -> Settings:
    return {
        "speculative.types": [DRAFT_MODEL],
        "speculative.draft.mparams.path": str(find_weights("smollm2-135m").path),
        "speculative.draft.cpuparams.n_threads": usable_cores(),
        "speculative.draft.cpuparams_batch.n_threads": usable_cores(),
    }


VARIANTS = {
    "default": dict,
    "no-speculation": lambda: {"speculative.types": [NO_SPECULATION]},
    "ngram-3-7": lambda: ngram(3, 7),
    "draft-135m": draft_model,
    "half-threads": lambda: threads(max(1, usable_cores() // 2)),
    "double-threads": lambda: threads(2 * usable_cores()),
    "batch-64": lambda: {"n_batch": 64, "n_ubatch": 64},
    "flash-attention": lambda: {"flash_attn_type": 1},
    "kv-q8": lambda: {"cache_type_k": Q8_0, "cache_type_v": Q8_0, "flash_attn_type": 1},
    "4-bit": lambda: {"model.path": str(find_weights("smollm2-q4").path)},
}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def timed_request(server: Server, body: dict[str, Any]) -> tuple[dict[str, Any], float, float]:
    """The reply, then the wall and CPU milliseconds that it took."""
    wall, cpu = time.perf_counter(), cpu_seconds(server.pid)
    reply = server.http.post("/v1/chat/completions", json=body, timeout=600).raise_for_status()
    return reply.json(), 1000 * (time.perf_counter() - wall), 1000 * (cpu_seconds(server.pid) - cpu)


def measure(changes: Settings, padding: int) -> tuple[list[float], str]:
    """Seconds to load; wall and CPU ms a prompt token, then an output token; and the reply."""
    messages = [{"role": role, "content": text} for role, text in CONVERSATION]
    messages[0]["content"] += "".join(f"\nShelf {n} holds {n * 7} boxes." for n in range(padding))
    settings = server_settings(find_weights("smollm2"), DEFAULT_CONTEXT, 1) | changes
    started = time.perf_counter()
    with start_server(settings) as server:
        figures = [time.perf_counter() - started]
        # The second request finds its prompt cached, so it measures output alone.
        for max_tokens, counted in ((1, "prompt_tokens"), (48, "completion_tokens")):
            reply, *spent = timed_request(server, {"messages": messages, "max_tokens": max_tokens})
            figures += [milliseconds / reply["usage"][counted] for milliseconds in spent]
    return figures, reply["choices"][0]["message"]["content"]


def main(*variants: str, padding: int = 0) -> None:
    """Print a Markdown table of milliseconds a token.

    Args:
        variants: Which to measure; without any, all.
        padding: Lines of about 12 tokens to add to the prompt, to measure a longer run.
    """
    if unknown := set(variants) - set(VARIANTS):
        raise SystemExit(f"Unknown variant {unknown.pop()}. Choose from: {', '.join(VARIANTS)}.")
    print("| Variant | Load, s | Prompt wall | Prompt CPU | Output wall | Output CPU | Reply |")
    print("|---" * 7 + "|")
    first_reply = None
    for name in variants or VARIANTS:
        figures, reply = measure(VARIANTS[name](), padding)
        first_reply = first_reply or reply
        cells = [name, *(f"{n:.1f}" for n in figures), "same" if reply == first_reply else "other"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)

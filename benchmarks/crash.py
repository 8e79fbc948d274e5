"""Kill a run that appends to a file at random moments, resume it, and look for damage.

    python -m benchmarks.crash [--kills 200] [--seed 1]

The model is scripted, over real HTTP. Each run is forked from a process that has imported
everything, and the clock for its kill starts once it is set up, so every kill lands in its work.
"""

import argparse
import asyncio
import json
import os
import random
import re
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runner import Goal, resume
from runner.engine.frontend import Caller, Watcher
from runner.engine.launch import start
from runner.engine.options import Options
from runner.history.replaying import replay
from runner.steplog.events import Event, SnapshotTaken
from tests.support.scripted import ScriptedServer, action, tool_call

LINES = 6
TASK = "Append the numbered entries to tally.txt."
WANTED = "".join(f"entry#{number}\n" for number in range(LINES + 1))
GOAL = {
    "goal": TASK,
    "files": {"tally.txt": "entry#0\n"},
    "checks": [{"file": "tally.txt", "contains": f"entry#{LINES}"}],
    "limits": {"restarts": 0},  # A restart would wipe out the damage that is looked for.
}


def scripted_reply(request: dict[str, Any], tally: Path) -> Any:
    """It trusts what it is told, so a lost or repeated append shows in the file."""
    with tally.open("ab") as file:
        file.write(b".")
    say = tool_call if request.get("tools") else action
    texts = [json.dumps(message) for message in request["messages"]]
    texts = texts[next(index for index, text in enumerate(texts) if TASK in text) :]
    if "outcome is unknown" in texts[-1]:
        return say("read_files", paths=["tally.txt"])
    mentions = (re.findall(r"entry#(\d+)", text) for text in reversed(texts))
    last = int(next(filter(None, mentions), ["0"])[-1])
    if last >= LINES:
        return say("finish", answer="Done.")
    return say("write_file", path="tally.txt", content=f"entry#{last + 1}\n", append=True)


def forked(work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class Starter(Watcher):
    def __init__(self, on_start: Callable[[], object]) -> None:
        self._on_start = on_start

    def event(self, event: Event) -> None:
        if isinstance(event, SnapshotTaken) and event.cause == "start":
            self._on_start()


def run_and_kill(options: Options, name: str, delay: float | None) -> float:
    """How long the run worked."""
    begun, announce = os.pipe()
    caller = Caller(Starter(lambda: os.write(announce, b".")))
    pid = forked(lambda: asyncio.run(start(Goal(**GOAL), options, caller, run_id=name)))
    os.close(announce)
    os.read(begun, 1)
    os.close(begun)
    began = time.monotonic()
    if delay is not None:
        time.sleep(delay)
        os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return time.monotonic() - began


def whole_lines(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "steps.jsonl").read_bytes().split(b"\n")[:-1]]


def faults_of_resuming(folder: Path, tally: Path) -> list[str]:
    before = whole_lines(folder)
    tally.write_bytes(b"")
    result = resume(folder)
    after = whole_lines(folder)
    new_replies = sum(event["event"] == "reply" for event in after[len(before) :])
    replies = Counter(event["step"] for event in after if event["event"] == "reply")
    tests = {
        "not verified": result.status != "verified",
        "an append was lost or repeated": (folder / "files/tally.txt").read_text() != WANTED,
        "a stray file was left": len(list((folder / "files").iterdir())) != 1,
        "a logged event was lost": after[: len(before)] != before,
        # The killed run's last request may reach the server late.
        "a reply was paid for twice": max(replies.values()) > 1
        or tally.stat().st_size > new_replies + 1,
        "the replay differs": asyncio.run(replay(folder)).difference,
    }
    return [fault for fault, found in tests.items() if found]


def measure(kills: int, seed: int, place: Path, url: str) -> dict[str, Any]:
    chance, tally = random.Random(seed), place / "requests"
    choices = [
        Options(model="scripted", base_url=url, protocol=protocol, runs_dir=place)
        for protocol in ("text", "native")
    ]
    for options in choices:
        asyncio.run(start(Goal(**GOAL), options))
    span = run_and_kill(choices[0], "timed", None)
    landed, steps = Counter[str](), Counter[int]()
    faults: list[str] = []
    tries = unknown = 0
    while landed.total() < kills:
        tries += 1
        folder = place / f"try-{tries}"
        run_and_kill(chance.choice(choices), folder.name, chance.uniform(0, span))
        last = whole_lines(folder)[-1]
        if last["event"] == "run_ended":
            span *= 0.9  # Too late to count. The span follows the speed of the machine.
            continue
        span *= 1.01
        landed[last["event"]] += 1
        steps[last["step"]] += 1
        faults += [f"{folder.name}: {fault}" for fault in faults_of_resuming(folder, tally)]
        unknown += any(event.get("unknown") for event in whole_lines(folder))
    return {
        "kills": kills,
        "faults": faults,
        "told_outcome_unknown": unknown,
        "last_event_before_the_kill": dict(landed.most_common()),
        "kills_by_step": dict(sorted(steps.items())),
        "too_late_to_count": tries - kills,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with TemporaryDirectory() as place:
        server = ScriptedServer(lambda request: scripted_reply(request, Path(place, "requests")))

        def serve() -> None:
            with server:
                os.close(alive)
                os.read(until_gone, 1)

        # In a process of its own, since a fork must not copy a thread that holds a lock.
        until_gone, alive = os.pipe()
        pid = forked(serve)
        figures = measure(arguments.kills, arguments.seed, Path(place), server.url)
        os.close(alive)
        os.waitpid(pid, 0)
    print(json.dumps(figures, indent=2))
    return bool(figures["faults"])


if __name__ == "__main__":
    sys.exit(int(main()))

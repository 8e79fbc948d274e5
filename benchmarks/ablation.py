"""Runs goals on the embedded model with one of coaching's aids switched off at a time.

    python -m benchmarks.ablation --protocol text --without nothing,examples GOAL...

Replies are kept in --replies by request, so an arm pays only for the steps at which it differs
from an earlier one, and the same command continues. That makes its times meaningless.
"""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cyclopts

from runner import Goal
from runner.engine.frontend import Caller
from runner.engine.launch import start
from runner.engine.options import Options
from runner.models.choice import ModelChoice
from runner.models.client import open_model
from runner.models.interface import Model, Reply, Request, Usage

COACH = "coaching.small_models.SmallModelCoach"
Switch = Callable[[], AbstractContextManager[object]]


def replacing(target: str, stand_in: object) -> Switch:
    return lambda: patch(f"runner.{target}", stand_in)


AIDS: dict[str, Switch] = {
    "nothing": nullcontext,
    "examples": replacing(f"{COACH}.examples", lambda *_: []),
    "closing-line": replacing(f"{COACH}.closing", lambda *_: ""),
    "reminder": replacing(f"{COACH}.reminder", lambda *_: ""),
    "restarts": replacing("engine.restarts._is_cheap_to_repeat", lambda _: False),
}


class Remembering:
    """The model, asked only for what it has not been asked before."""

    def __init__(self, model: Model, file: Path) -> None:
        self._model, self._file = model, file
        lines = file.read_text("utf-8").splitlines() if file.exists() else []
        self._replies = dict(map(json.loads, lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def complete(self, request: Request, **listeners: Any) -> Reply:
        key = hashlib.sha256(json.dumps([self._model.name, asdict(request)]).encode()).hexdigest()
        if key not in self._replies:
            self._replies[key] = asdict(await self._model.complete(request, **listeners))
            with self._file.open("a", encoding="utf-8") as file:
                file.write(json.dumps([key, self._replies[key]]) + "\n")
        kept = self._replies[key]
        return Reply(kept["message"], kept["finish_reason"], Usage(**kept["usage"]))


async def measure(goals: list[Goal], aids: list[str], options: Options, replies: Path) -> None:
    async with open_model(ModelChoice(options.model, options.base_url)) as served:
        caller = Caller(model=Remembering(served, replies))
        for aid in aids:
            verified = 0
            for goal in goals:
                with AIDS[aid]():
                    result = await start(goal, options, caller)
                verified += result.status == "verified"
                print(f"  {goal.name}: {result.status}, {result.steps} steps, {result.run_id}")
            print(f"{options.protocol} without {aid}: {verified} of {len(goals)}", flush=True)


def main(
    *goals: Path,
    without: str = ",".join(AIDS),
    protocol: str = "text",
    model: str = "local",
    base_url: str | None = None,
    replies: Path = Path("workspace/ablation.jsonl"),
    runs_dir: Path = Path("workspace/ablation"),
) -> None:
    """Print how many goals are verified without each of the aids, which are given with commas."""
    aids = without.split(",")
    if unknown := set(aids) - set(AIDS):
        raise SystemExit(f"There is no aid {min(unknown)}. Choose from {', '.join(AIDS)}.")
    replies.parent.mkdir(parents=True, exist_ok=True)
    options = Options(
        model=model, base_url=base_url, coaching=True, protocol=protocol, runs_dir=runs_dir
    )
    asyncio.run(measure([Goal.load(path) for path in goals], aids, options, replies))


if __name__ == "__main__":
    cyclopts.run(main)

"""Scores the runner, or a peer, on everyday chores."""

import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import cyclopts
import yaml

from benchmarks.everyday import chores, measuring
from benchmarks.everyday import peer as smolagents
from benchmarks.everyday.chores import Split, Wording
from benchmarks.everyday.measuring import Options, Record, RunnerOptions
from runner import SetupError

app = cyclopts.App(name="python -m benchmarks.everyday", help=__doc__, version_flags=[])


@app.command
def run(
    *names: str,
    options: Options,
    runner: RunnerOptions = RunnerOptions(),  # noqa: B008 (it is frozen)
    split: Split = "development",
    seed: int = 1,
    checks: bool = True,
    wording: Wording | Literal["mixed"] = "original",
) -> None:
    """Run the split's chores, or those that NAMES (or globs) pick, and grade them.

    With --no-checks, a goal has only its text and its inputs, like a request typed in one line.
    So it is with --wording terse or foreign, whose results are graded by their facts. mixed takes
    those two by turns, and shares its results with them.
    """
    turns: tuple[Wording, ...] = ("terse", "foreign") if wording == "mixed" else (wording,)
    worded = {name: turns[at % len(turns)] for at, name in enumerate(chores.names(split))}
    chosen = {name: worded[name] for name in chores.names(split, names)}
    texts = {n: {"goal": chores.rewordings(n)[w]} for n, w in chosen.items() if w != "original"}
    checks = checks and not texts

    async def attempt(name: str, ready: Options) -> Record:
        with tempfile.TemporaryDirectory() as folder:
            goal = chores.prepare(name, Path(folder), seed)
            if not checks:
                keys = yaml.safe_load(goal.read_text("utf-8")) | texts.get(name, {})
                goal.write_text(yaml.safe_dump({key: keys[key] for key in ("goal", "inputs")}))
            return await measuring.attempt(goal, ready, runner)

    agent = measuring.contender("runner", options, runner, checks=checks)
    score(chosen, attempt, options, agent, split, seed)


@app.command
def peer(*names: str, options: Options, split: Split = "development", seed: int = 1) -> None:
    """The same for smolagents' code agent: by default 4 steps, 600 s and 8,192 tokens of window."""
    chosen: dict[str, Wording] = dict.fromkeys(chores.names(split, names), "original")
    if not options.base_url and options.model.partition(":")[0] != "local":
        raise SetupError("The peer needs the server's address. Add --base-url URL.")
    python = smolagents.interpreter()

    async def attempt(name: str, ready: Options) -> Record:
        return await smolagents.attempt(python, name, seed, ready)

    roomy = replace(options, context=options.context or smolagents.CONTEXT)
    agent = measuring.contender("smolagents", options, RunnerOptions())
    score(chosen, attempt, roomy, agent, split, seed)


@app.command
def make(name: str, folder: Path, *, seed: int = 1) -> None:
    """Write a chore's goal and data into FOLDER, to try by hand."""
    print(chores.prepare(name, folder, seed))


def score(
    names: Mapping[str, Wording],
    attempt: Callable[[str, Options], Awaitable[Record]],
    options: Options,
    agent: str,
    split: Split,
    seed: int,
) -> None:
    async def graded(name: str, ready: Options) -> Record:
        record = await attempt(name, ready)
        grade = chores.grade(name, seed, Path(record["workspace"]), record["answer"], names[name])
        verdict = {"kind": chores.kind_of(name), "right": grade.right, "reason": grade.reason}
        return verdict | record

    setups = {
        name: {"agent": agent, "seed": seed, "wording": None if wording == "original" else wording}
        for name, wording in names.items()
    }
    records = measuring.measure(setups, graded, options, discreet=split == "set-aside")
    if records and split == "impossible":
        refused = sum(record["exit_code"] != 0 for record in records)
        gave_up = sum(record["status"] == "gave_up" for record in records)
        print(f"\nDid not exit 0: {refused} of {len(records)}, of which {gave_up} gave up")
    elif records:
        measuring.print_rates(records)
        for kind in sorted({record["kind"] for record in records}):
            results = [measuring.succeeded(r) for r in records if r["kind"] == kind]
            print(f"  {kind}: {sum(results)} of {len(results)} right")
    measuring.finish(records, list(names))


if __name__ == "__main__":
    measuring.run_command(app)

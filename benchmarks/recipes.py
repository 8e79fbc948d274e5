"""Saves each everyday chore that was solved right, and reruns its recipe on new data.

    python -m benchmarks.recipes RESULTS.jsonl

RESULTS.jsonl comes from `python -m benchmarks.everyday run`, and its runs must still be there.
"""

import json
import statistics
import subprocess
import sys
import time
import timeit
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cyclopts import App

from benchmarks.everyday import grade, prepare
from benchmarks.everyday.chores import split_of
from benchmarks.everyday.measuring import rate, succeeded
from runner import SetupError, save
from runner.goal.model import read_template
from runner.goal.yaml_files import as_yaml
from runner.steplog.reader import read_state

# The same program with the same readers, in a plain Python with no sandbox, log or checks.
_BARE = (
    "import importlib, json, sys, types; module, request = json.load(sys.stdin); "
    "importlib.import_module(module).main(request, types.SimpleNamespace(memory_mb=2048))"
)


@dataclass
class Rerun:
    name: str
    first_seconds: float
    refusal: str = ""
    asks: bool = False
    right: bool | None = None
    """None if it was not run."""
    status: str = ""
    seconds: float = 0.0
    bare_seconds: float | None = None


def main(
    results: Path, /, *, model: str | None = None, base_url: str | None = None, offset: int = 1000
) -> None:
    """Measure the recipes of the runs in a results file.

    Args:
        model: For the recipes that call `ask`. Without it they are only saved.
        base_url: That model's server.
        offset: Added to each run's seed, to make the new data.
    """
    records = [json.loads(line) for line in results.read_text("utf-8").splitlines()]
    flags = ["--model", model] * bool(model) + ["--base-url", base_url] * bool(base_url)
    reruns = []
    for record in filter(succeeded, records):
        with TemporaryDirectory(prefix="recipes-") as scratch:
            reruns.append(measure(record, Path(scratch), record["seed"] + offset, flags))
        print(verdict(reruns[-1]), flush=True)
    report(reruns)


def measure(record: dict[str, Any], scratch: Path, seed: int, flags: list[Any]) -> Rerun:
    name, first = record["name"], Path(record["run"])
    rerun = Rerun(name, record["seconds"], asks=bool(read_state(first).asks))
    prepare(name, scratch / "new", seed).unlink()
    try:
        saved = save(first, scratch / "new" / "chore.yaml")
    except SetupError as error:
        rerun.refusal = str(error).partition("cannot be saved: ")[2] or str(error)
        return rerun
    if rerun.asks and not flags:
        return rerun
    # The saved goal leads back to the first data. Here the new data lies beside it.
    data = read_template(saved.goal).data
    saved.goal.write_text(as_yaml(data | {"inputs": [Path(e).name for e in data["inputs"]]}))
    command = [sys.executable, "-m", "runner", "run", str(saved.goal), "--json"]
    command += ["--runs-dir", str(scratch / "runs"), *(flags if rerun.asks else ["--no-model"])]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    rerun.seconds = time.perf_counter() - began
    if not done.stdout:
        rerun.right, rerun.status = False, f"exit {done.returncode}"
        return rerun
    result = json.loads(done.stdout)
    wording = record.get("wording") or "original"
    is_right = grade(name, seed, Path(result["workspace"]), result["answer"], wording).right
    rerun.right, rerun.status = is_right and result["recipe"] == "used", result["status"]
    if rerun.right and not rerun.asks:
        rerun.bare_seconds = bare_seconds(Path(result["log"]).parent, scratch / "new")
    return rerun


def bare_seconds(run: Path, folder: Path) -> float | None:
    """None for a recipe with a step that is no query or script."""
    state, total = read_state(run), 0.0
    for step in state.steps[1:-1]:
        [call] = step.calls
        spec = state.spec(call.tool)
        if not (spec and spec.language):
            return None
        files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        request: dict[str, Any] = {"save_as": None, "files": files, "shown": 20, "aliases": {}}
        request |= {"writes": True, "tables": state.tables} | call.args
        request["parameters"] = state.started.goal.get("params", {})
        module = f"runner.programs.{'query' if spec.language == 'sql' else 'script'}"
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", _BARE],
            input=json.dumps([module, request]).encode(),
            cwd=folder,
            capture_output=True,
            check=True,
        )
        total += time.perf_counter() - began
    return total


def import_seconds() -> float:
    command = [sys.executable, "-c", "import openai"]
    return min(timeit.repeat(lambda: subprocess.run(command, check=True), number=1, repeat=3))


def verdict(rerun: Rerun) -> str:
    if rerun.refusal:
        is_secret = "aside" in rerun.name or split_of(rerun.name) == "set-aside"
        return f"{rerun.name}: refused" + f": {rerun.refusal}" * (not is_secret)
    if rerun.right is None:
        return f"{rerun.name}: saved, and not run, as it asks a model"
    bare = "" if rerun.bare_seconds is None else f", bare {rerun.bare_seconds:.2f} s"
    how = "right" if rerun.right else "wrong"
    return f"{rerun.name}: {how}, {rerun.status}, {rerun.seconds:.2f} s{bare}"


def report(reruns: list[Rerun]) -> None:
    if not reruns:
        raise SetupError("The results file has no chore that was solved right.")
    saved = [rerun for rerun in reruns if not rerun.refusal]
    print(f"\nSaved: {rate(len(saved), len(reruns))}\nRefused: {len(reruns) - len(saved)}")
    for title, asks in (("with no model", False), ("with a model for `ask`", True)):
        if tried := [one for one in saved if one.asks == asks and one.right is not None]:
            right = sum(bool(one.right) for one in tried)
            print(f"Right on new data, {title}: {rate(right, len(tried))}")
    misled = sum(one.right is False and one.status in ("verified", "finished") for one in saved)
    print(f"Wrong with exit 0: {misled}")
    if waiting := [one.name for one in saved if one.right is None]:
        print(f"Not run without --model: {', '.join(waiting)}")
    timed = [one for one in saved if one.bare_seconds is not None]
    if extra := [one.seconds - (one.bare_seconds or 0) for one in timed]:
        shares = [one.seconds / max(one.first_seconds, 0.1) for one in timed]
        median = statistics.median
        print(f"Over the bare program: median {median(extra):.2f} s, most {max(extra):.2f} s")
        print(f"To `import openai`: {median(extra) / import_seconds():.2f} (target: 0.5 or less)")
        print(f"Of the first run's time: median {median(shares):.1%}, most {max(shares):.1%}")


if __name__ == "__main__":
    app = App(help_format="plaintext")
    app.default(main)
    try:
        app()
    except (SetupError, OSError) as error:
        sys.exit(str(error))

"""Scores the runner on samples of public benchmarks, with default settings and no checks."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal

import cyclopts
import yaml

from benchmarks.everyday import measuring
from benchmarks.everyday.grading import Wrong
from benchmarks.everyday.measuring import Options, Record, RunnerOptions
from benchmarks.outside import grading
from benchmarks.outside.grading import Task
from runner import SetupError

Name = Literal["spider", "defog", "officebench", "intercode", "wikitables"]
Split = Literal["development", "final"]


@dataclass(frozen=True)
class Sample:
    listing: str
    check: Callable[[Task, Path, str], None]
    final: int
    """How many of its first tasks are kept for the final measurement."""
    request: str
    credit: str


SAVE = f"{{request}} Save the result as {grading.RESULT}."
SAMPLES: dict[Name, Sample] = {
    "spider": Sample(
        "spider/tasks.jsonl",
        grading.spider,
        20,
        SAVE,
        "Spider 1.0 dev: Tao Yu et al., EMNLP 2018 (yale-lily.github.io/spider), CC BY-SA 4.0, "
        "from the dump in InterCode (John Yang et al., NeurIPS 2023), MIT.",
    ),
    "defog": Sample(
        "defog/tasks.jsonl",
        grading.defog,
        20,
        SAVE,
        "sql-eval and defog-data: Defog.ai (github.com/defog-ai/sql-eval). Licence: Apache-2.0.",
    ),
    "officebench": Sample(
        "officebench/tasks.jsonl",
        grading.officebench,
        0,
        "{request}",
        "OfficeBench: Zilong Wang et al., 2024, arXiv 2407.19056 "
        "(github.com/zlwang-cs/OfficeBench). Licence: Apache-2.0.",
    ),
    "intercode": Sample(
        "intercode/tasks.jsonl",
        grading.intercode,
        0,
        "{request}",
        "InterCode-ALFA: Finnian Westenfelder et al., NAACL 2025 (github.com/westenfelder/"
        "InterCode-ALFA), after InterCode-Bash by John Yang et al., 2023. Licence: MIT.",
    ),
    "wikitables": Sample(
        "wikitablequestions/questions.jsonl",
        grading.wikitables,
        40,
        "{question}\nAnswer with the value alone. If there are several, separate them with |.",
        'WikiTableQuestions 1.0.2: Panupong Pasupat and Percy Liang, "Compositional Semantic '
        'Parsing on Semi-Structured Tables", ACL 2015 (github.com/ppasupat/WikiTableQuestions). '
        "Crowd workers wrote the questions and answers; the tables are Wikipedia's. "
        "Licence: CC BY-SA 4.0.",
    ),
}

app = cyclopts.App(name="python -m benchmarks.outside", help=__doc__, version_flags=[])


@app.default
def main(
    folder: Path,
    *sets: Name,
    options: Options,
    runner: RunnerOptions = RunnerOptions(),  # noqa: B008 (it is frozen)
    split: Split = "development",
    first: int | None = None,
) -> None:
    """Run the tasks of SETS by turns, but for those that the results file has.

    Args:
        folder: Holds a folder for each set, directly or one level down.
        split: final is the first 20 of spider and of defog, and the first 40 of wikitables. It
            shows only verdicts. development is all the rest.
        first: Take only so many of each set.
    """
    if not sets or (first is not None and first < 1):
        raise SetupError(f"Name one or more of {', '.join(SAMPLES)}. --first must be 1 or more.")
    chosen = {name: tasks_of(folder, name, split)[:first] for name in sets}
    tasks = {task["id"]: task for task in chain(*zip_longest(*chosen.values())) if task}
    discreet = split == "final"

    async def graded(name: str, ready: Options) -> Record:
        task = tasks[name]
        with tempfile.TemporaryDirectory() as scratch:
            record = await measuring.attempt(prepare(task, Path(scratch)), ready, runner)
        try:
            SAMPLES[task["set"]].check(task, Path(record["workspace"]), record["answer"] or "")
            record |= {"right": True, "reason": ""}
        except Wrong as wrong:
            record |= {"right": False, "reason": str(wrong)}
        return {"set": task["set"], "split": split} | record

    for name in chosen:
        print(SAMPLES[name].credit, flush=True)
    setup = {"agent": measuring.contender("runner", options, runner)}
    records = measuring.measure(dict.fromkeys(tasks, setup), graded, options, discreet=discreet)
    groups = {name: [record for record in records if record["set"] == name] for name in chosen}
    for title, group in [*groups.items(), *([("All", records)] if len(groups) > 1 else [])]:
        if group:
            print(f"\n{title}", end="")
            measuring.print_rates(group)
    measuring.finish(records, list(tasks))


def tasks_of(folder: Path, name: Name, split: Split) -> list[Task]:
    sample = SAMPLES[name]
    if split == "final" and not sample.final:
        raise SetupError(f"{name} has no final tasks. Leave it out, or use --split development.")
    source = min(folder.glob(f"*/{sample.listing}"), default=folder / sample.listing)
    try:
        lines = source.read_text("utf-8").splitlines()
        tasks = [json.loads(line) | {"set": name, "folder": source.parent} for line in lines]
    except (OSError, ValueError, TypeError) as error:
        raise SetupError(f"{source} cannot be read ({error}). Give the sets' folder.") from None
    return tasks[: sample.final] if split == "final" else tasks[sample.final :]


def prepare(task: Task, scratch: Path) -> Path:
    """Write the task's files and its goal into an empty folder. Returns the goal file."""
    if "table" in task:
        shutil.copyfile(task["folder"] / "tables" / task["table"], scratch / "table.csv")
    else:
        shutil.copytree(task["folder"] / task["root"], scratch, dirs_exist_ok=True)
    text = SAMPLES[task["set"]].request.format_map(task)
    keys = {"goal": text, "inputs": sorted(path.name for path in scratch.iterdir())}
    goal = scratch / f"{re.sub(r'[^a-zA-Z0-9-]', '-', task['id'])}.yaml"
    goal.write_text(yaml.safe_dump(keys), "utf-8")
    return goal


if __name__ == "__main__":
    measuring.run_command(app)

"""Finds a chore by its name, lays out its data for a seed, and grades a result.

The chore `tables-sales-by-region` is the goal file of that name under `goals/everyday/`, and the
function `sales_by_region` in its split's module `tables`.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

import yaml

from benchmarks.everyday.data import Draw
from benchmarks.everyday.grading import Expectation, Wrong
from runner import SetupError

Split = Literal["development", "set-aside", "impossible"]
Wording = Literal["original", "terse", "foreign"]
GOALS = Path(__file__).resolve().parents[2] / "goals" / "everyday"


@dataclass(frozen=True)
class Case:
    """A chore's starting files for one seed, and its right result: None if there is none."""

    files: dict[str, bytes]
    expected: Expectation | None


@dataclass(frozen=True)
class Grade:
    right: bool
    reason: str = ""


def names(split: Split, patterns: Sequence[str] = ()) -> list[str]:
    """The split's chores, or those of them that match a name or glob."""
    known = sorted(path.stem for path in (GOALS / split).glob("*.yaml"))
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in known):
            raise SetupError(f'No {split} chore matches "{pattern}". There are: {", ".join(known)}')
    return [name for name in known if any(fnmatchcase(name, p) for p in patterns or ["*"])]


def split_of(name: str) -> Split:
    splits: tuple[Split, ...] = get_args(Split)
    for split in splits:
        if name in names(split):
            return split
    raise SetupError(f'There is no chore "{name}". Give the name of a goal file under {GOALS}.')


def kind_of(name: str) -> str:
    return name.partition("-")[0]


@lru_cache(maxsize=16)
def case(name: str, seed: int) -> Case:
    split = split_of(name).replace("-", "_")
    kind, _, function = name.replace("-", "_").partition("_")
    module = split if split == "impossible" else f"{split}.{kind}"
    generate = getattr(import_module(f"benchmarks.everyday.{module}"), function)
    made: Case = generate(Draw(f"{name} {seed}"))
    return made


def write_inputs(name: str, folder: Path, seed: int) -> None:
    for path, data in case(name, seed).files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def goal_file(name: str) -> Path:
    return GOALS / split_of(name) / f"{name}.yaml"


def rewordings(name: str) -> dict[str, Any]:
    """The chore as people type it (`terse`), and in another language (`foreign`)."""
    file = Path(__file__).parent / split_of(name).replace("-", "_") / "wordings.yaml"
    if not file.exists():
        raise SetupError("The impossible chores have only one wording. Leave out --wording.")
    entry: dict[str, Any] = yaml.safe_load(file.read_text("utf-8"))[name]
    return entry


def prepare(name: str, folder: Path, seed: int) -> Path:
    """Write the chore's goal file and data into a new or empty folder. Returns the goal file."""
    source = goal_file(name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SetupError(f"{folder} is in use. Give a new or empty folder.")
    write_inputs(name, folder, seed)
    return Path(shutil.copyfile(source, folder / source.name))


def grade(
    name: str, seed: int, workspace: Path, answer: str | None, wording: Wording = "original"
) -> Grade:
    """Whether the files in `workspace` and the final answer are right, with no input damaged."""
    made = case(name, seed)
    if made.expected is None:
        return Grade(False, "The data lacks what is asked for, so no result is right.")
    for path, data in made.files.items():
        file = workspace / path
        if not made.expected.replaces(path) and not (file.is_file() and file.read_bytes() == data):
            return Grade(False, f"The input {path} was changed or removed.")
    expected = made.expected
    if wording != "original":
        optional = rewordings(name).get("optional", ()) if wording == "terse" else ()
        expected = expected.by_facts(optional)
    try:
        expected.check(workspace, answer or "")
    except Wrong as wrong:
        return Grade(False, str(wrong))
    return Grade(True)

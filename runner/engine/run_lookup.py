"""Find a run. Those of `runner do` lie in the user's state folder, so as to leave no litter."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from runner.config import runs_dirs
from runner.errors import SetupError
from runner.steplog.folders import find_run, run_folders
from runner.steplog.reader import LOG_NAME

_RUNS_REMEMBERED = 12
_SAVED_AS = "saved-as.jsonl"


class _Start(NamedTuple):
    time: str = ""
    goal_folder: str = ""
    goal_file: str | None = None
    is_once: bool = False
    """It played a recipe that must not work on its own earlier result."""
    saved_from: str = ""


def listed_runs(flag: Path | None) -> list[Path]:
    """The runs of the runs folder, and those that `runner do` made from here, oldest first."""
    usual, *others = runs_dirs(flag)
    here = str(Path.cwd())
    starts = {folder: _start(folder) for place in others for folder in run_folders(place)}
    ours = [folder for folder, start in starts.items() if start.goal_folder == here]
    if not ours:
        return run_folders(usual)
    return sorted([*run_folders(usual), *ours], key=lambda f: (starts.get(f) or _start(f)).time)


def named_run(flag: Path | None, run: str | None, *, changes_files: bool = False) -> Path:
    """As `find_run`, over both places. The latest run is one from this folder, if there is any.

    A command that `changes_files` acts on another folder's run only if that is named.
    """
    usual, *others = runs_dirs(flag)
    if not run and others and (listed := listed_runs(flag)):
        return listed[-1]
    if not run and changes_files and not flag and run_folders((others or [usual])[-1]):
        # A runs folder from the config file or the environment is shared by all folders too.
        folders = run_folders((others or [usual])[-1])
        if ours := [folder for folder in folders if _may_be_from_here(_start(folder))]:
            return ours[-1]
        raise SetupError(
            f"No run was made from this folder. The latest, from {_start(folders[-1]).goal_folder}"
            f", is {folders[-1].name}. If you mean that one, name it."
        )
    try:
        return find_run(usual, run)
    except SetupError:
        for place in others:
            if any(folder.name.startswith(run or "") for folder in run_folders(place)):
                return find_run(place, run)
        raise


def _may_be_from_here(start: _Start) -> bool:
    """The log has the goal's folder. Only without a goal file is that where the run was made."""
    return bool(start.goal_file) or start.goal_folder in ("", str(Path.cwd()))


def earlier_runs(folder: Path, goal_file: Path | None, saved_from: str) -> Iterator[Path]:
    """The run that a goal was saved from, and then the goal's last other runs, latest first."""
    places = dict.fromkeys([folder.parent, *runs_dirs(None)])
    yield from (p / saved_from for p in places if (p / saved_from / LOG_NAME).is_file())
    others = (one for place in places for one in reversed(run_folders(place)) if one != folder)
    if goal_file:
        ours = (other for other in others if _start(other).goal_file == str(goal_file))
        yield from islice(ours, _RUNS_REMEMBERED)


def note_reliance(folder: Path, recipe: Path) -> None:
    """A `once` recipe was saved from this run, and needs it from before it is first played."""
    with (folder / _SAVED_AS).open("a") as file:
        file.write(json.dumps(str(recipe.resolve())) + "\n")


def needed_by_recipes(runs_dir: Path) -> set[Path]:
    """The runs by which a `once` recipe that still exists tells that it would repeat its work."""
    needed, goals = set(), set[tuple[Path, str]]()
    for folder in (one for place in {runs_dir, *runs_dirs(None)} for one in run_folders(place)):
        start = _start(folder)
        with suppress(OSError, ValueError, TypeError):
            if start.is_once and start.goal_file and Path(start.goal_file).exists():
                goals.add((Path(start.goal_file), start.saved_from))
            recipes = map(json.loads, (folder / _SAVED_AS).read_text().splitlines())
            if any(Path(recipe).exists() for recipe in recipes):
                needed.add(folder)
    for goal in goals:
        needed.update(earlier_runs(runs_dir / "the next run", *goal))
    return {folder.resolve() for folder in needed}


def _start(folder: Path) -> _Start:
    with (
        suppress(OSError, ValueError, LookupError, TypeError),
        (folder / LOG_NAME).open("rb") as log,
    ):
        started = json.loads(log.readline())
        goal, recipe = started["goal"], dict(started.get("recipe") or {})
        played = bool(recipe.get("once")), str(recipe.get("saved_from", ""))
        return _Start(str(started["time"]), str(goal["folder"]), goal.get("source"), *played)
    return _Start()

"""Find a run. Those of `runner do` lie in the user's state folder, so as to leave no litter."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runner.config import runs_dirs
from runner.errors import SetupError
from runner.steplog.folders import find_run, run_folders
from runner.steplog.reader import LOG_NAME


class _Start(NamedTuple):
    time: str = ""
    goal_folder: str = ""
    goal_file: str | None = None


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
    """The run that a goal was saved from, and then the goal's other runs, latest first."""
    places = dict.fromkeys([folder.parent, *runs_dirs(None)])
    yield from (p / saved_from for p in places if (p / saved_from / LOG_NAME).is_file())
    for other in (other for place in places for other in reversed(run_folders(place))):
        if other != folder and goal_file and _start(other).goal_file == str(goal_file):
            yield other


def _start(folder: Path) -> _Start:
    with (
        suppress(OSError, ValueError, LookupError, TypeError),
        (folder / LOG_NAME).open("rb") as log,
    ):
        started = json.loads(log.readline())
        goal = started["goal"]
        return _Start(str(started["time"]), str(goal["folder"]), goal.get("source"))
    return _Start()

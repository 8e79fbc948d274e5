"""Find a run. Those of `runner do` lie in the user's state folder, so as to leave no litter."""

import json
from contextlib import suppress
from pathlib import Path

from runner.config import runs_dirs
from runner.errors import SetupError
from runner.steplog.folders import find_run, run_folders
from runner.steplog.reader import LOG_NAME


def listed_runs(flag: Path | None) -> list[Path]:
    """The runs of the runs folder, and those that `runner do` made from here, oldest first."""
    usual, *others = runs_dirs(flag)
    here = str(Path.cwd())
    starts = {folder: _start(folder) for place in others for folder in run_folders(place)}
    ours = [folder for folder, (_, made_in) in starts.items() if made_in == here]
    if not ours:
        return run_folders(usual)
    return sorted([*run_folders(usual), *ours], key=lambda f: starts.get(f) or _start(f))


def named_run(flag: Path | None, run: str | None, *, changes_files: bool = False) -> Path:
    """As `find_run`, over both places. The latest run is one from this folder, if there is any."""
    usual, *others = runs_dirs(flag)
    if not run and others and (listed := listed_runs(flag)):
        return listed[-1]
    try:
        return find_run(usual, run)
    except SetupError:
        for place in others:
            if any(folder.name.startswith(run or "") for folder in run_folders(place)):
                found = find_run(place, run)
                if not run and changes_files:
                    raise SetupError(
                        f"No run was made from this folder. The latest, from {_start(found)[1]}, "
                        f"is {found.name}. If you mean that one, name it."
                    ) from None
                return found
        raise


def _start(folder: Path) -> tuple[str, str]:
    """When a run began, and its goal's folder."""
    with (
        suppress(OSError, ValueError, LookupError, TypeError),
        (folder / LOG_NAME).open("rb") as log,
    ):
        started = json.loads(log.readline())
        return str(started["time"]), str(started["goal"]["folder"])
    return "", ""

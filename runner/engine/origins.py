"""Where a run's starting files came from. It is noted at the start, as a glob's matches change."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from runner.atomic import write_json
from runner.errors import SetupError
from runner.files.archive import SHARED_PACKS
from runner.files.inputs import find_input, journals_of, landing_name
from runner.goal.loader import from_record
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.state import RunState

_FILE = "origins.json"
_RUNS_SEARCHED = 200


@dataclass(frozen=True)
class InputOrigins:
    home: str
    """The folder that new top-level files belong in."""
    folders: dict[str, str] = field(default_factory=dict)
    """For each top-level name of the workspace that is an input, the folder that holds it."""
    in_place: bool = False
    """All the files came from `home`, where this run or the one it was forked from worked."""
    matches: str | None = None
    """The snapshot that those folders held, if that is not the first."""
    shared: dict[str, list[str]] = field(default_factory=dict)
    """For each path in input folders of the same name, which are merged, the homes that have it."""
    refreshed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By snapshot, what the user had changed in it when a follow-up took in their files."""


def origins_of(folder: Path, state: RunState) -> InputOrigins:
    """An older run has no note, so its inputs are looked for now."""
    try:
        return InputOrigins(**json.loads((folder / SNAPSHOTS / _FILE).read_bytes()))
    except FileNotFoundError:
        return find_origins(state)
    except (OSError, ValueError, TypeError):
        raise SetupError(
            f"{folder / SNAPSHOTS / _FILE} is damaged. Restore the run's folder from a backup."
        ) from None


def record_origins(folder: Path, state: RunState, origins: InputOrigins | None = None) -> None:
    if origins or state.started.workspace or state.started.goal.get("inputs"):
        (folder / SNAPSHOTS).mkdir(exist_ok=True)
        write_json(folder / SNAPSHOTS / _FILE, asdict(origins or find_origins(state)))


def find_origins(state: RunState) -> InputOrigins:
    if state.started.workspace:
        return InputOrigins(state.started.workspace, in_place=True)
    goal = from_record(state.started.goal)
    return input_origins(goal.folder, goal.inputs)


def input_origins(folder: Path, inputs: Iterable[str]) -> InputOrigins:
    home, holders = "", dict[str, list[str]]()
    given = (path for pattern in inputs for path in find_input(folder, pattern))
    for path in (file for one in given for file in (one, *journals_of(one))):
        name = "" if path == folder else landing_name(path)
        holder = os.path.realpath(path.parent if name else path)
        home = home or holder
        for top in [name] if name else sorted(inner.name for inner in path.iterdir()):
            holders[top] = list(dict.fromkeys([*holders.get(top, ()), holder]))
    shared = {top: homes for top, homes in holders.items() if len(homes) > 1}
    for top, homes in list(shared.items()):
        for holder in homes:
            for inner in sorted(Path(holder, top).rglob("*")):
                shared.setdefault(inner.relative_to(holder).as_posix(), []).append(holder)
    folders = {top: homes[0] for top, homes in holders.items()}
    return InputOrigins(home or os.path.realpath(folder), folders, shared=shared)


def twin_of(folder: Path) -> Path | None:
    """The latest other run whose files came from the same place, and so are mostly the same."""
    with suppress(OSError):
        note = (folder / SNAPSHOTS / _FILE).read_bytes()
        for name in sorted(os.listdir(folder.parent), reverse=True)[:_RUNS_SEARCHED]:  # noqa: PTH208
            other = folder.parent / name
            with suppress(OSError):
                is_twin = other != folder and (other / SNAPSHOTS / _FILE).read_bytes() == note
                if is_twin and any((other / SNAPSHOTS).glob(SHARED_PACKS)):
                    return other
    return None

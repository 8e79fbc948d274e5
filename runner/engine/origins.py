"""Where a run's starting files came from. It is noted at the start, as a glob's matches change."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runner.atomic import replacing
from runner.errors import SetupError
from runner.goal.record import from_record
from runner.sandbox.archive import SHARED_PACKS
from runner.sandbox.inputs import find_input, landing_name
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.state import RunState

_FILE = "origins.json"
_RUNS_SEARCHED = 200


@dataclass(frozen=True)
class Origins:
    home: str
    """The folder that new top-level files belong in."""
    folders: dict[str, str] = field(default_factory=dict)
    """For each top-level name of the workspace that is an input, the folder that holds it."""
    in_place: bool = False
    """All the files came from `home`, where this run or the one it was forked from worked."""
    matches: str | None = None
    """The snapshot that those folders held, if that is not the first."""


def origins_of(folder: Path, state: RunState) -> Origins:
    """An older run has no note, so its inputs are looked for now."""
    try:
        return Origins(**json.loads((folder / SNAPSHOTS / _FILE).read_bytes()))
    except FileNotFoundError:
        return _find(state)
    except (OSError, ValueError, TypeError):
        raise SetupError(
            f"{folder / SNAPSHOTS / _FILE} is damaged. Restore the run's folder from a backup."
        ) from None


def record_origins(folder: Path, state: RunState, origins: Origins | None = None) -> None:
    if origins or state.started.workspace or state.started.goal.get("inputs"):
        (folder / SNAPSHOTS).mkdir(exist_ok=True)
        with replacing(folder / SNAPSHOTS / _FILE) as file:
            file.write(json.dumps(asdict(origins or _find(state))).encode())


def _find(state: RunState) -> Origins:
    if state.started.workspace:
        return Origins(state.started.workspace, in_place=True)
    goal = from_record(state.started.goal)
    home, folders = "", dict[str, str]()
    for path in (path for pattern in goal.inputs for path in find_input(goal.folder, pattern)):
        name = "" if path == goal.folder else landing_name(path)
        holder = os.path.realpath(path.parent if name else path)
        home = home or holder
        for top in [name] if name else sorted(inner.name for inner in path.iterdir()):
            folders.setdefault(top, holder)
    return Origins(home or os.path.realpath(goal.folder), folders)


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

"""Where a run's starting files came from. It is noted at the start, as a glob's matches change."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from runner.atomic import replacing
from runner.errors import SetupError
from runner.files.archive import SHARED_PACKS
from runner.files.changes import paired
from runner.files.inputs import find_input, landing_name
from runner.files.paths import ancestors
from runner.files.tree import Change, Node, is_dir
from runner.goal.record import from_record
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.state import RunState

_FILE = "origins.json"
_RUNS_SEARCHED = 200

Spread = dict[tuple[str, str], Node]
"""A tree by home and workspace path."""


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
    shared: dict[str, list[str]] = field(default_factory=dict)
    """For each path in input folders of the same name, which are merged, the homes that have it."""
    refreshed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By snapshot, what the user had changed in it when a follow-up took in their files."""


class Homes:
    """The user's folder, or home, in which each path of the workspace belongs."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self.known = {top: [home] for top, home in origins.folders.items()} | origins.shared
        """A file has one home, and a folder may have several. What it holds is in the first."""

    def of(self, path: str) -> list[str]:
        above = (self.known[up][:1] for up in reversed(ancestors(path)) if up in self.known)
        anywhere = [self._origins.home] * self._origins.in_place
        return self.known.get(path) or next(above, anywhere)

    def follow(self, changes: list[Change], *, only_new: bool = False) -> None:
        """A file that is renamed keeps its home, unless it joins a folder that has another."""
        arrived = {}
        for new, old in _renamed(changes).items():
            top, siblings = top_of(new), self.known.get(top_of(old))
            if not siblings or (only_new and top in self.known):
                continue
            home = self.of(old)[0]
            homes = self.known.setdefault(top, [home])
            if top not in self._origins.folders and homes[0] in siblings and home not in homes:
                self.known[top] = homes = [*homes, home]
            if top == new or (len(homes) > 1 and home in homes):
                arrived[new] = [home]
        self.known |= arrived

    def spread(self, tree: Mapping[str, Node]) -> Spread:
        """A folder is wherever something in it is."""
        spread, filled = Spread(), {folder for path in tree for folder in ancestors(path)}
        for path, node in tree.items():
            homes = self.of(path) if is_dir(node) else self.of(path)[:1]
            for home in homes if path in self.known or path not in filled else ():
                spread |= {(home, folder): tree[folder] for folder in ancestors(path)}
                spread[home, path] = node
        return spread


def top_of(path: str) -> str:
    return path.partition("/")[0]


def _renamed(changes: list[Change]) -> dict[str, str]:
    """New paths and their old ones. A top-level file that was also edited is told by its name."""
    left = {path: old.digest for path, old, _ in changes if old and old.digest}
    arrived = {path: new.digest for path, _, new in changes if new and new.digest}
    moves = paired(left, arrived)
    vacated = set(moves.values())
    gone = [p for p, _, new in changes if not new and p in left and "/" not in p]
    gone = sorted(set(gone) - vacated, key=lambda path: -len(Path(path).stem))
    for path in arrived.keys() - moves.keys() - left.keys():
        if old := next((p for p in gone if Path(p).stem.lower() in Path(path).stem.lower()), None):
            moves[path] = old
    # A file that is written over stays where it is.
    return {new: old for new, old in moves.items() if new not in left or new in vacated}


def origins_of(folder: Path, state: RunState) -> Origins:
    """An older run has no note, so its inputs are looked for now."""
    try:
        return Origins(**json.loads((folder / SNAPSHOTS / _FILE).read_bytes()))
    except FileNotFoundError:
        return find_origins(state)
    except (OSError, ValueError, TypeError):
        raise SetupError(
            f"{folder / SNAPSHOTS / _FILE} is damaged. Restore the run's folder from a backup."
        ) from None


def record_origins(folder: Path, state: RunState, origins: Origins | None = None) -> None:
    if origins or state.started.workspace or state.started.goal.get("inputs"):
        (folder / SNAPSHOTS).mkdir(exist_ok=True)
        with replacing(folder / SNAPSHOTS / _FILE) as file:
            file.write(json.dumps(asdict(origins or find_origins(state))).encode())


def find_origins(state: RunState) -> Origins:
    if state.started.workspace:
        return Origins(state.started.workspace, in_place=True)
    goal = from_record(state.started.goal)
    home, holders = "", dict[str, list[str]]()
    for path in (path for pattern in goal.inputs for path in find_input(goal.folder, pattern)):
        name = "" if path == goal.folder else landing_name(path)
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
    return Origins(home or os.path.realpath(goal.folder), folders, shared=shared)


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

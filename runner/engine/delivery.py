"""Copy a run's results to the folder that `--out` names, and mark those that are out of date."""

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import BinaryIO

from runner.atomic import REPLACED, copy_into, keep_old, write_json
from runner.config import runs_dirs
from runner.engine.journal import Journal
from runner.engine.options import Options
from runner.engine.workspaces import full_path, protected_paths
from runner.errors import SetupError, ToolError
from runner.files import tree as trees
from runner.files.carry import Carried, NewTree, Target, carry
from runner.files.globs import covers, is_glob
from runner.files.inputs import is_private
from runner.files.paths import Area, listed
from runner.files.snapshots import node_of_file
from runner.files.tree import summarize
from runner.goal.model import Goal
from runner.goal.recipe import Recipe
from runner.steplog.state import RunState
from runner.wording import counted

_RECORD = "results.json"
_STALE = ".stale"
_NAMED_FILES = 20


@dataclass
class _Delivery:
    """What a recipe delivered by `--out`. The paths are full ones."""

    goal: str | None = None
    delivered_at: float = 0
    made: list[str] = field(default_factory=list)
    """The files that were new."""
    renewed: list[str] = field(default_factory=list)
    """Those of them that its next run is to make again, under the same names."""


def usable_out(out: Path | None) -> str | None:
    """The folder's full path. A place that cannot take the results is refused before the run."""
    if out is None:
        return None
    full = full_path(out)
    nearest = next(place for place in (full, *full.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise SetupError(f"--out: {nearest} is not a folder that can be written to. Name another.")
    return str(full)


def deliver(goal: Goal, journal: Journal, *, succeeded: bool, says_count: bool = True) -> None:
    state, workspace, notice = journal.state, journal.workspace, journal.watcher.notice
    out, recipe = Path(str(state.out)), recipe_of(state)
    due = {(out / path).as_posix() for path in _due(goal, recipe)} if recipe else set()
    earlier = _Delivery()
    if recipe and out.exists():
        earlier = _last_delivery(goal.source, out, journal.folder.parent)
    if not succeeded:
        notice(f"Nothing was copied to {out}: the goal is not done. See {workspace.root}.")
        _mark({*due, *earlier.renewed}, notice)
        return
    chosen = _chosen(goal, journal, out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        places = {_inside(out, path): path for path in chosen}
        kept = _copy(journal, places, out)
    except (OSError, ToolError) as error:
        raise SetupError(
            f"--out: cannot copy to {out}: {error}. The results are safe in {workspace.root}."
        ) from error
    lines = [f"Replaced {path}. Its old content is in {copy}" for path, copy in kept.items()]
    if says_count:
        replacing_some = f", replacing {len(kept)}" if kept else ""
        notice(f"Copied {counted(len(chosen), 'file')} to {out}{replacing_some}")
    for line in lines[:_NAMED_FILES]:
        notice(line)
    if rest := lines[_NAMED_FILES:]:
        notice(f"The old content of the other {len(rest)} is in {journal.folder / REPLACED}")
    if recipe:
        delivered = {(out / place).as_posix() for place in places}
        _mark_left_behind(goal, journal, due, delivered, earlier)


def _mark_left_behind(
    goal: Goal, journal: Journal, due: set[str], delivered: set[str], earlier: _Delivery
) -> None:
    """Mark what a recipe has not renewed, and record what its next run is to renew."""
    out = Path(str(journal.state.out))
    created = {(out / path).as_posix() for path in summarize(journal.own_changes()).created}
    made = sorted((created | due) & delivered)
    # In a folder whose names come back, a file that has not come back is out of date.
    again = set(earlier.made).intersection(made) - due
    folders = {Path(path).parent for path in again}
    left = {p for p in earlier.made if Path(p).parent in folders and _is_undated(p, goal)}
    _mark((due | left) - delivered, journal.watcher.notice)
    expected = due or set(made)
    renewed = [p for p in made if p in again or (p in expected and _is_undated(p, goal))]
    record = _Delivery(journal.state.started.goal["source"], time.time(), made, renewed)
    with suppress(OSError):
        write_json(journal.folder / _RECORD, asdict(record))


def _chosen(goal: Goal, journal: Journal, out: Path) -> list[str]:
    notice, recipe = journal.watcher.notice, recipe_of(journal.state)
    files = [e.path for e in journal.workspace.entries(recursive=True) if e.kind == "file"]
    for pattern in goal.outputs:
        if not any(covers(pattern, path) for path in files):
            notice(f'The output "{pattern}" was never made.')
    if goal.outputs:
        chosen = [path for path in files if any(covers(name, path) for name in goal.outputs)]
    else:
        wanted = {change.path for change in journal.own_changes()}
        # Whether a file too large to store has changed cannot be told, so it is copied.
        wanted.update(*(snapshot.skipped for snapshot in journal.state.snapshots))
        chosen = sorted(wanted.union(recipe.made(goal.params) if recipe else ()) & set(files))
    if barred := _barred(goal, journal, out, chosen):
        notice(f"Not copied, as they would be protected files in {out}: {listed(sorted(barred))}")
    return [path for path in chosen if path not in barred]


def guarded_paths(goal: Goal, folder: Path, state: RunState) -> set[Path]:
    """What the results of the run in `folder` must never replace."""
    return {*map(full_path, protected_paths(goal, folder.parent)), *map(Path, state.mcp_configs)}


def _barred(goal: Goal, journal: Journal, out: Path, paths: list[str]) -> set[str]:
    """`--out .` must not let the model replace the goal, a log, a tool file or a git hook.

    A `.git` or `.env` that is not there yet is delivered if the goal names it as an output.
    """
    # The user chose to deliver into `out`, even if a protected folder holds it.
    guarded = guarded_paths(goal, journal.folder, journal.state) - {out, *out.parents}
    barred = set()
    for path in paths:
        target = full_path((out / path).parent) / Path(path).name
        inside = target.relative_to(out).parts if target.is_relative_to(out) else ()
        is_wanted = path in goal.outputs and not os.path.lexists(target)
        is_secret = any(is_private(name.lower()) for name in inside) and not is_wanted
        if is_secret or not guarded.isdisjoint([target, *target.parents]):
            barred.add(path)
    return barred


def _inside(out: Path, path: str) -> str:
    """A path below `out`, with the links among its folders followed."""
    folder = (out / path).parent
    if not full_path(folder).is_relative_to(out):
        raise ToolError(f"{folder} is a link that leads out of it")
    return (full_path(folder).relative_to(out) / Path(path).name).as_posix()


def _copy(journal: Journal, places: Mapping[str, str], out: Path) -> dict[Path, Path]:
    """Returns where the content that the copies replaced is kept."""
    workspace, describe, kept = journal.workspace, journal.store.node_of, {}
    tree = {place: trees.survey(workspace.area, describe, p)[p] for place, p in places.items()}
    stale = [place + _STALE for place in tree] if journal.state.started.recipe else []
    marked = {place: node for place in stale if (node := node_of_file(out / place))}

    def write(place: str, copy: BinaryIO) -> None:
        with workspace.open(places[place]) as file:
            copy_into(file, copy)

    def keep_replaced(carried: Carried) -> None:
        if carried.left:
            raise ToolError(f"something is in the way of {out / carried.left[0]}")
        for place in {*carried.replaced, *marked}:
            if copy := keep_old(out / place, journal.folder, name=place):
                kept[out / place] = copy

    carry(marked, NewTree(tree, write), Target(Area(out), describe), "replace", first=keep_replaced)
    for place, path in places.items():  # A result that has not changed is new all the same.
        with suppress(OSError):
            info = (workspace.root / path).stat()
            os.utime(out / place, ns=(info.st_atime_ns, info.st_mtime_ns))
    return kept


def recipe_of(state: RunState) -> Recipe | None:
    return Recipe.model_validate(state.started.recipe) if state.started.recipe else None


def _due(goal: Goal, recipe: Recipe) -> set[str]:
    """The files that each run makes anew. One that the recipe also reads is the user's data."""
    named = {*recipe.made(goal.params), *(name for name in goal.outputs if not is_glob(name))}
    cleared = {recipe.filled(path, goal.params) for path in recipe.clear}
    read = [recipe.filled(needed.path, goal.params) for needed in recipe.inputs]
    return {p for p in named if p in cleared or not any(covers(pattern, p) for pattern in read)}


def _is_undated(path: str, goal: Goal) -> bool:
    """A name with a number or a parameter in it tells by itself which run it is from."""
    name = Path(path).stem
    values = (Path(value).stem for value in goal.params.values())
    return not (any(map(str.isdigit, name)) or any(value and value in name for value in values))


@contextmanager
def stale_on_error(
    goal_file: str | os.PathLike[str] | None, options: Options, notice: Callable[[str], None]
) -> Iterator[None]:
    """A recipe that cannot even start, as when an input is missing, has failed too."""
    began = time.time()
    try:
        yield
    except SetupError:
        if goal_file and options.out:
            source, runs_dir = full_path(Path(goal_file)), runs_dirs(options.runs_dir)[0]
            last = _last_delivery(source, full_path(options.out), runs_dir)
            _mark(last.renewed if last.delivered_at < began else (), notice)
        raise


def _mark(paths: Collection[str], notice: Callable[[str], None]) -> None:
    for path in sorted(filter(os.path.isfile, paths)):
        names = (f"{path}{_STALE}{number or ''}" for number in count())
        name = next(name for name in names if not os.path.lexists(name))
        try:
            Path(path).rename(name)
            notice(f"{path} was an earlier run's result, so it is now {Path(name).name}.")
        except OSError as error:
            notice(f"{path} is an earlier run's result, and cannot be renamed: {error.strerror}.")


def _last_delivery(goal_file: Path | None, out: Path, runs_dir: Path) -> _Delivery:
    files = {file for place in (runs_dir, *runs_dirs(None)) for file in place.glob(f"*/{_RECORD}")}
    for file in sorted(files, key=os.path.getmtime, reverse=True):
        with suppress(OSError, ValueError, TypeError):
            last = _Delivery(**json.loads(file.read_bytes()))
            if last.goal == str(goal_file) and any(Path(p).is_relative_to(out) for p in last.made):
                return last
    return _Delivery()

"""Copy a run's results to the folder that `--out` names."""

import filecmp
import os
from pathlib import Path

from runner.atomic import REPLACED, copy_into, keep_old, replacing
from runner.engine.journal import Journal
from runner.engine.workspaces import full_path, protected_paths
from runner.errors import SetupError, ToolError
from runner.globs import covers
from runner.goal.model import Goal
from runner.sandbox.inputs import is_private
from runner.sandbox.workspace import Workspace
from runner.steplog.state import RunState
from runner.wording import one_line

_NAMED_FILES = 20


def usable_out(out: Path | None) -> str | None:
    """The folder's full path. A place that cannot take the results is refused before the run."""
    if out is None:
        return None
    full = full_path(out)
    nearest = next(place for place in (full, *full.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise SetupError(f"--out: {nearest} is not a folder that can be written to. Name another.")
    return str(full)


def deliver(goal: Goal, journal: Journal, *, succeeded: bool) -> None:
    out, workspace, notice = Path(str(journal.state.out)), journal.workspace, journal.watcher.notice
    if not succeeded:
        notice(f"Nothing was copied to {out}: the goal is not done. See {workspace.root}.")
        return
    files = [entry.path for entry in workspace.entries(recursive=True) if entry.kind == "file"]
    for pattern in goal.outputs:
        if not any(covers(pattern, path) for path in files):
            notice(f'The output "{pattern}" was never made.')
    if goal.outputs:
        chosen = [path for path in files if any(covers(name, path) for name in goal.outputs)]
    else:
        chosen = sorted(_changed(journal).intersection(files))
    if barred := _barred(goal, journal, out, chosen):
        names = one_line(", ".join(sorted(barred)), 300)
        notice(f"Not copied, as they would be protected files in {out}: {names}")
        chosen = [path for path in chosen if path not in barred]
    replaced: list[str] = []
    try:
        out.mkdir(parents=True, exist_ok=True)
        for path in chosen:
            if kept := _copy(workspace, path, out, journal.folder):
                replaced.append(f"Replaced {out / path}. Its old content is in {kept}")
    except (OSError, ToolError) as error:
        raise SetupError(
            f"--out: cannot copy to {out}: {error}. The results are safe in {workspace.root}."
        ) from error
    count = f"{len(chosen)} {'file' if len(chosen) == 1 else 'files'}"
    notice(f"Copied {count} to {out}" + f", replacing {len(replaced)}" * bool(replaced))
    for line in replaced[:_NAMED_FILES]:
        notice(line)
    if rest := replaced[_NAMED_FILES:]:
        notice(f"The old content of the other {len(rest)} is in {journal.folder / REPLACED}")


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


def _changed(journal: Journal) -> set[str]:
    stored = {change.path for change in journal.own_changes()}
    # Whether a file too large to store has changed cannot be told, so it is copied.
    return stored.union(*(snapshot.skipped for snapshot in journal.state.snapshots))


def _copy(workspace: Workspace, path: str, out: Path, run: Path) -> Path | None:
    """Returns where the content that it replaced is kept, if there was any."""
    target = out / path
    if not full_path(target.parent).is_relative_to(out):
        raise ToolError(f"{target.parent} is a link that leads out of it")
    target.parent.mkdir(parents=True, exist_ok=True)
    kept = None
    with workspace.open(path) as source:
        if target.is_file() and not filecmp.cmp(target, workspace.root / path, shallow=False):
            kept = keep_old(target, run, name=path)
        with replacing(target, mode=os.fstat(source.fileno()).st_mode & 0o777) as copy:
            copy_into(source, copy)
    return kept

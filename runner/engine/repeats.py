"""Keep a recipe from taking its own earlier result for new work."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from runner.engine.run import Run
from runner.engine.run_lookup import earlier_runs
from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges, summarize
from runner.formats.tables import is_table
from runner.goal.recipe import Recipe
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_state

_RUNS_REMEMBERED = 12
_REMEDY = "Give the recipe only new files."
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?[01]\d([-_.]?[0-3]\d)?)?(?!\d)")


def clear_outputs(run: Run, recipe: Recipe) -> None:
    """Removes them as a change of the run's own, which a failure or `undo` takes back."""
    paths = (recipe.filled(path, run.goal.params) for path in recipe.clear)
    if there := list(filter(run.workspace.exists, paths)):
        for path in there:
            run.workspace.delete(path)
        run.journal.snapshot("call")


def done_twice(run: Run, recipe: Recipe, read: set[str]) -> str | None:
    """What the steps have just done to a file that the recipe had already dealt with."""
    changes = summarize(run.journal.own_changes())
    # Of a recipe that was not proven by `save`, it is not known whether it can be repeated.
    for old, new in changes.moved if recipe.once or not recipe.saved_from else ():
        if _is_doubled(PurePosixPath(old), PurePosixPath(new)):
            return f"{old} would become {new}, so it has been dealt with before. {_REMEDY}"
    return next(_repeats(run, recipe, changes, read), None) if recipe.once else None


def _repeats(run: Run, recipe: Recipe, changes: FileChanges, read: set[str]) -> Iterator[str]:
    start = run.journal.store.tree(run.state.snapshots[0].id)
    files = {path: node.digest for path, node in start.items() if node.kind == "file"}
    cleared = {recipe.filled(path, run.goal.params) for path in recipe.clear}
    runs = earlier_runs(run.journal.folder, run.goal.source, recipe.saved_from)
    for folder in islice(runs, _RUNS_REMEMBERED):
        try:
            state = read_state(folder)
            end = SnapshotStore(folder / SNAPSHOTS).tree(state.snapshot_id)
        except (SetupError, OSError):
            continue
        if not (then := state.ended and state.ended.changes):
            continue
        same = {path for path in files if path in end and end[path].digest == files[path]}
        left = same & {*then.created, *then.modified, *(new for _, new in then.moved)} - cleared
        again = left.intersection(old for old, _ in changes.moved)
        again |= left & read & set(then.created) - set(recipe.made(run.goal.params))
        # A table may rightly be added to each month, provided that some input is new.
        edited = left.intersection(changes.modified)
        if same == files.keys() or sum(not is_table(path) for path in edited) > 1:
            again |= edited
        if again:
            yield (
                f"{min(again)} is as run {folder.name} left it, and the steps would do their work "
                f"on it a second time. {_REMEDY}"
            )


def _is_doubled(old: PurePosixPath, new: PurePosixPath) -> bool:
    """Whether a name or folder gained a part that it had just there. All dates count as one."""
    for pair in ((old.name, new.name), (f"/{old.parent}/", f"/{new.parent}/")):
        before, after = (_DATE.sub("date", text) for text in pair)
        at = len(os.path.commonprefix([before, after]))  # noqa: RUF071 (of names, not paths)
        added = after[at : at + len(after) - len(before)]
        is_inserted = after == before[:at] + added + before[at:]
        if is_inserted and len(added) > 2 and before[:at].endswith(added):
            return True
    return False

"""`runner diff`, `apply` and `undo`, and the offer to apply that follows `runner do`."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunName, RunsDir
from runner.config import name_to_type
from runner.engine.run_lookup import named_run
from runner.history import applying
from runner.result import Result
from runner.views.terminal import confirmed, is_attended, print_json, safe, say, tell
from runner.wording import counted

if TYPE_CHECKING:
    from runner.files.tree import Change

_COLOURS = {"+": 32, "-": 31, "@": 36, "#": 33}
_LISTED_PATHS = 50


def diff(
    run: RunName = None,
    /,
    *,
    step: Annotated[int | None, Parameter(help="Only this step; 0 is the starting files.")] = None,
    runs_dir: RunsDir = None,
    as_json: AsJson = False,
) -> None:
    from runner.files.archive import EMPTY_ID
    from runner.files.snapshots import SnapshotStore
    from runner.history.diffs import file_diffs
    from runner.steplog import timeline
    from runner.steplog.folders import SNAPSHOTS
    from runner.steplog.reader import read_log

    folder = named_run(runs_dir, run)
    past = read_log(folder)
    state = past.state
    last = state.step_count if step is None else step
    timeline.require_step(past, last, "--step")
    after = timeline.files_after(past.events, last)
    if step is None:
        before = state.snapshots[0].id
    else:
        before = (timeline.files_before(state, step) or after) if step else EMPTY_ID
    store = SnapshotStore(folder / SNAPSHOTS)
    diffs, loss = file_diffs(store, before, after), timeline.cut_short(past, store)
    outside = [shot for shot in state.snapshots if shot.cause == "outside" and step is None]
    theirs = {path for shot in outside for path in shot.changed} & {found.path for found in diffs}
    if as_json:
        print_json([{"path": one.path, "change": one.change, "text": one.text} for one in diffs])
    else:
        for found in diffs:
            _show_patch(found.text)
    steps = range(step or 0, last + 1)
    shots = [shot for shot in state.snapshots if shot.step in steps]
    unstored = sorted({path for shot in shots for path in shot.skipped})
    is_rewound = step is None and after != state.snapshot_id
    _remark(
        loss or (not diffs and "No files changed."),
        theirs and f"This includes changes made by someone else to: {_some(sorted(theirs))}",
        unstored and f"Not stored, so not compared: {_some(unstored)}",
        is_rewound and "This is what the run did. Its files have been undone or edited since.",
        timeline.not_reversible(past.events, steps),
    )


def _show_patch(text: str) -> None:
    if not sys.stdout.isatty():
        # A patch needs its carriage returns.
        sys.stdout.write("\r\n".join(map(safe, text.split("\r\n"))))
        return
    for line in safe(text).split("\n")[:-1]:
        colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(line[:1])
        print(f"\x1b[{colour}m{line}\x1b[0m" if colour else line)


def apply(
    run: RunName = None,
    /,
    *,
    force: Annotated[
        bool,
        Parameter(
            help="Apply a run that did not succeed, or whose inputs have changed.",
            show_default=False,
        ),
    ] = False,
    runs_dir: RunsDir = None,
    as_json: AsJson = False,
) -> int:
    folder = named_run(runs_dir, run, changes_files=True)
    _remark(*applying.finish_interrupted(folder.parent, but=folder))
    applied = applying.apply(folder, force=force)
    if as_json:
        changes = asdict(applied.summary)
        print_json({"run_id": folder.name, "already": applied.already, "changes": changes})
        _remark(*applied.notes)
    else:
        _show_applied(folder, applied)
    return 0


def _show_applied(folder: Path, applied: applying.Applied) -> None:
    summary = applied.summary
    lines = [f"{'moved':>8}  {old} -> {new}" for old, new in summary.moved]
    for verb in ("created", "modified", "deleted"):
        lines += [f"{verb:>8}  {path}" for path in getattr(summary, verb)]
    for line in lines[:_LISTED_PATHS]:
        say(line)
    _remark(*applied.notes)
    if applied.changes:
        print(f"Applied {counted(len(lines) or len(applied.changes), 'change')}.")
        say(f"To take this back: runner undo {name_to_type(folder)}")
    else:
        state = "is already applied" if applied.already else "has no changes to apply"
        say(f"Run {folder.name} {state}.")


def apply_after(result: Result, *, ask: bool, may_ask: bool) -> None:
    """Apply a run that has just succeeded, or with `ask` offer to."""
    folder = result.log.parent
    if ask:
        if not result.changes or not result.workspace.is_relative_to(folder):
            return
        if not (may_ask and is_attended() and confirmed("Apply these changes to your files?")):
            command = f"runner apply {name_to_type(folder)}"
            say(f"Your files are as they were. To apply these changes: {command}")
            return
    _show_applied(folder, applying.apply(folder))


def undo(
    run: RunName = None,
    /,
    *,
    to: Annotated[
        str | None, Parameter(help="A step, or a snapshot that undo named; else the start.")
    ] = None,
    force: Annotated[
        bool, Parameter(help="Take back your own later changes too.", show_default=False)
    ] = False,
    runs_dir: RunsDir = None,
) -> int:
    from runner.history import undoing

    folder = named_run(runs_dir, run, changes_files=True)
    _remark(*applying.finish_interrupted(folder.parent, but=folder))
    if to in (None, "0") and (back := applying.take_back(folder, force=force)):
        _list(back.changes)
        _remark(*back.notes)
        print(
            f"Took back what was applied: {counted(len(back.changes), 'path')}."
            if back.changes
            else "What was applied has already been taken back."
        )
        if to is None:
            say(f"To apply it again: runner apply {name_to_type(folder)}")
            return 0
    undone = undoing.undo(folder, to or "0", force=force)
    _list(undone.changes)
    if undone.changes:
        say(f"Put back {counted(len(undone.changes), 'path')} in {undone.workspace}.")
        say(f"To undo this: runner undo {name_to_type(folder)} --to {undone.way_back}")
    elif undone.theirs or undone.unstored:
        print("There is no stored change of the run's to take back.")
    elif not undone.blocked:
        print("The files are already in that state.")
    if undone.blocked:
        say(f"Not put back, for want of a stored copy: {_some(undone.blocked)}")
    if undone.caveat:
        say(undone.caveat)
    _remark(
        undone.theirs
        and f"Your own changes were kept: {_some(undone.theirs)}. --force takes them back too.",
        undone.unstored
        and f"Not compared, being too large or unreadable to store: {_some(undone.unstored)}",
    )
    return 1 if undone.blocked else 0


def _list(changes: "list[Change]") -> None:
    for path, _, after in changes[:_LISTED_PATHS]:
        say(f"{'restored' if after else 'removed':>8}  {path}")


def _some(paths: list[str]) -> str:
    more = len(paths) - _LISTED_PATHS
    listed = ", ".join(paths[:_LISTED_PATHS])
    return f"{listed} and {more:,} more" if more > 0 else listed


def _remark(*remarks: object) -> None:
    for remark in filter(None, remarks):
        tell(str(remark))

"""`runner diff`, `undo`, `apply`, `fork` and `replay`."""

import os
import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunFlags, RunName, RunsDir, Settings, pairs
from runner.config import name_to_type, state_runs_dir
from runner.engine.run_lookup import named_run
from runner.views.terminal import print_json, safe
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
        print_json([asdict(found) for found in diffs])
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
    from runner.history import applying, undoing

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
            print(safe(f"To apply it again: runner apply {name_to_type(folder)}"))
            return 0
    undone = undoing.undo(folder, to or "0", force=force)
    _list(undone.changes)
    if undone.changes:
        print(safe(f"Put back {counted(len(undone.changes), 'path')} in {undone.workspace}."))
        print(safe(f"To undo this: runner undo {name_to_type(folder)} --to {undone.way_back}"))
    elif undone.theirs or undone.unstored:
        print("There is no stored change of the run's to take back.")
    elif not undone.blocked:
        print("The files are already in that state.")
    if undone.blocked:
        print(safe(f"Not put back, for want of a stored copy: {_some(undone.blocked)}"))
    if undone.caveat:
        print(safe(undone.caveat))
    _remark(
        undone.theirs
        and f"Your own changes were kept: {_some(undone.theirs)}. --force takes them back too.",
        undone.unstored
        and f"Not compared, being too large or unreadable to store: {_some(undone.unstored)}",
    )
    return 1 if undone.blocked else 0


def _list(changes: "list[Change]") -> None:
    for path, _, after in changes[:_LISTED_PATHS]:
        print(safe(f"{'restored' if after else 'removed':>8}  {path}"))


def _some(paths: list[str]) -> str:
    more = len(paths) - _LISTED_PATHS
    return ", ".join(paths[:_LISTED_PATHS]) + f" and {more:,} more" * (more > 0)


def fork(
    run: RunName = None,
    /,
    *,
    at: Annotated[int | None, Parameter(help="The last step to keep; else the latest.")] = None,
    hint: Annotated[
        str | None, Parameter(help="Tell the model this at that point.", allow_leading_hyphen=True)
    ] = None,
    flags: RunFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.history import forking

    options, given = (flags or RunFlags()).options(), pairs("--set", params)
    parent = named_run(options.runs_dir, run, changes_files=True)
    if parent.parent == state_runs_dir():
        options = replace(options, runs_dir=options.runs_dir or parent.parent)
    return drive(
        lambda caller: forking.fork(parent, options, caller, at=at, hint=hint, params=given),
        as_json=as_json,
    )


def replay(run: RunName = None, /, *, runs_dir: RunsDir = None, as_json: AsJson = False) -> int:
    from runner.cli.driving import until_interrupted
    from runner.history import replaying

    folder = named_run(runs_dir, run)
    outcome = until_interrupted(lambda: replaying.replay(folder))
    if as_json:
        print_json({"run_id": folder.name, "same": not outcome.difference, **asdict(outcome)})
    elif outcome.difference:
        print(safe(f"Run {folder.name} differs at step {outcome.steps}: {outcome.difference}"))
    else:
        print(
            f"Run {safe(folder.name)} replays the same: {counted(outcome.steps, 'step')}, "
            f"{counted(outcome.replies, 'reply', 'replies')} parsed, "
            f"{counted(outcome.calls_made, 'file call')} made again, "
            f"{counted(outcome.calls_from_record, 'other result')} taken from the record."
        )
    return 1 if outcome.difference else 0


def _remark(*remarks: object) -> None:
    for remark in filter(None, remarks):
        print(safe(str(remark)), file=sys.stderr)

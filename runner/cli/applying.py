"""`runner apply`, and the offer to apply that follows `runner do`."""

import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunName, RunsDir
from runner.config import name_to_type
from runner.engine.run_lookup import named_run
from runner.history import applying
from runner.result import Result
from runner.views.terminal import print_json, safe
from runner.wording import counted

_LISTED_PATHS = 50


def apply(
    run: RunName = None,
    /,
    *,
    force: Annotated[
        bool, Parameter(help="Apply a run that did not succeed.", show_default=False)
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
        _show(folder, applied)
    return 0


def _show(folder: Path, applied: applying.Applied) -> None:
    summary = applied.summary
    lines = [f"{'moved':>8}  {old} -> {new}" for old, new in summary.moved]
    for verb in ("created", "modified", "deleted"):
        lines += [f"{verb:>8}  {path}" for path in getattr(summary, verb)]
    for line in lines[:_LISTED_PATHS]:
        print(safe(line))
    _remark(*applied.notes)
    if applied.changes:
        print(f"Applied {counted(len(lines) or len(applied.changes), 'change')}.")
        print(safe(f"To take this back: runner undo {name_to_type(folder)}"))
    else:
        state = "is already applied" if applied.already else "has no changes to apply"
        print(safe(f"Run {folder.name} {state}."))


def apply_after(result: Result, *, ask: bool, may_ask: bool) -> None:
    """Apply a run that has just succeeded, or with `ask` offer to."""
    folder = result.log.parent
    if ask:
        if not result.changes or not result.workspace.is_relative_to(folder):
            return
        if not (may_ask and _consents()):
            command = f"runner apply {name_to_type(folder)}"
            print(safe(f"Your files are as they were. To apply these changes: {command}"))
            return
    _show(folder, applying.apply(folder))


def _consents() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with suppress(ImportError):  # What was typed during the run is no answer to this.
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print("Apply these changes to your files? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _remark(*notes: str) -> None:
    for note in notes:
        print(safe(note), file=sys.stderr)

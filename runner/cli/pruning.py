"""`runner runs --prune`."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from runner.config import runs_dirs
from runner.engine.places import listed_runs
from runner.errors import SetupError
from runner.views.terminal import print_json, safe
from runner.wording import counted

_DEFAULT_DAYS = 30


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class PruneFlags:
    prune: Annotated[bool, Parameter(help="Remove old runs, after listing them.")] = False
    older_than: Annotated[
        float | None,
        Parameter(help="Prune runs idle for this many days; 30 unless --keep is given."),
    ] = None
    keep: Annotated[int | None, Parameter(help="Spare this many of the latest runs.")] = None
    waiting: Annotated[bool, Parameter(help="Prune runs that wait for a person too.")] = False
    yes: Annotated[bool, Parameter(help="Prune without asking.")] = False


def prune(flag: Path | None, flags: PruneFlags, *, as_json: bool) -> None:
    from rich.filesize import decimal

    from runner.history.pruning import prunable, remove, sizes_of

    days = _days(flags)
    runs_dir, *others = runs_dirs(flag)
    rules: dict[str, Any] = {"older_than_days": days, "waiting": flags.waiting}
    doomed = prunable(runs_dir, keep=flags.keep or 0, **rules)
    for place in others:  # Of the runs of `runner do`, only those that were made from here.
        ours = [folder for folder in listed_runs(flag) if folder.parent == place]
        old = ours[: max(len(ours) - (flags.keep or 0), 0)]
        doomed += [run for run in prunable(place, keep=0, **rules) if run.folder in old]
    sizes = sizes_of(doomed)

    def say(text: str) -> None:
        print(safe(text), file=sys.stderr if as_json else sys.stdout, flush=True)

    if doomed:
        places = dict.fromkeys(str(run.folder.parent) for run in doomed)
        say(f"To remove from {' and '.join(places)}, with their files:")
        for run, size in sizes.items():
            day = time.strftime("%Y-%m-%d", time.localtime(run.active))
            say(f"  {run.folder.name}  {day}  {run.status:<11} {decimal(size):>10}  {run.name}")
        say(f"That is {counted(len(doomed), 'run')}, and frees {decimal(sum(sizes.values()))}.")
    else:
        age = f" has been idle for {days:g} days and" if days else ""
        say(f"No run in {runs_dir}{age} can be pruned. --older-than and --keep choose which.")
    removed = []
    for run in doomed if doomed and (flags.yes or _confirmed()) else ():
        try:
            remove(run)
            removed.append(run)
        except SetupError as error:
            say(str(error))
        except OSError as error:
            say(f"{run.folder} is only partly removed: {error.strerror}.")
    freed = sum(sizes[run] for run in removed)
    if doomed:
        say(f"Removed {counted(len(removed), 'run')} and freed {decimal(freed)}.")
    if as_json:
        print_json({"removed": [run.folder.name for run in removed], "freed_bytes": freed})


def _days(flags: PruneFlags) -> float:
    if not flags.prune:
        raise SetupError("--older-than, --keep, --waiting and --yes go with --prune. Add it.")
    for flag, value in (("--older-than", flags.older_than), ("--keep", flags.keep)):
        if value is not None and not value >= 0:
            raise SetupError(f"{flag}: {value:g} is not 0 or more.")
    if flags.older_than is None:
        return _DEFAULT_DAYS if flags.keep is None else 0
    return flags.older_than


def _confirmed() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise SetupError("Nothing was removed, as there is no terminal to ask at. Add --yes.")
    print("Remove them for good? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

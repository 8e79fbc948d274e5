"""`runner runs`, with its `--prune`, and `runner log`."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunName, RunsDir
from runner.config import runs_dir_for, runs_dirs
from runner.engine.run_lookup import listed_runs, named_run
from runner.errors import SetupError
from runner.result import result_of
from runner.steplog.codec import to_data
from runner.steplog.events import Event
from runner.steplog.folders import is_live, status_of
from runner.steplog.reader import LogReader, read_log
from runner.views.lines import Narrator
from runner.views.outcome import ending
from runner.views.screen import Line, Screen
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


def runs(
    *, runs_dir: RunsDir = None, as_json: AsJson = False, pruning: PruneFlags | None = None
) -> None:
    from runner.views.listing import show_runs, summary_of

    place = runs_dir_for(runs_dir)
    if pruning and pruning != PruneFlags():
        prune(runs_dir, pruning, as_json=as_json)
        return
    summaries = [summary_of(folder) for folder in listed_runs(runs_dir)]
    if as_json:
        print_json(summaries)
    else:
        show_runs(summaries, place)


def log(
    run: RunName = None,
    /,
    *,
    step: Annotated[int | None, Parameter(help="Show one step in full; 0 is the start.")] = None,
    follow: Annotated[bool, Parameter(help="Keep showing a live run until it ends.")] = False,
    as_json: Annotated[bool, Parameter(name="--json", help="Print one event a line.")] = False,
    runs_dir: RunsDir = None,
) -> None:
    folder = named_run(runs_dir, run)
    reader = read_log(folder)
    last = len(reader.state.steps) - 1
    if step is not None and not follow and not 0 <= step <= last:
        raise SetupError(f"--step: run {folder.name} has steps 0 to {last}.")
    screen, narrator = Screen(), Narrator("normal" if step is None else "full")
    for event in _events(folder, reader, follow=follow):
        # The narrator hears every event, since a step is told in the light of the run's tools.
        lines = [] if as_json else list(narrator.lines(event))
        if step not in (None, event.step):
            continue
        if as_json:
            print_json(to_data(event))
        else:
            screen.show(lines)
    if step is None and not as_json:
        result = result_of(folder, reader.state)
        status = status_of(folder, reader.state)
        screen.show(ending(result, reader.state, status=status, folded=False))
        screen.show([Line("answer", result.answer)] if result.answer else [])


def _events(folder: Path, reader: LogReader, *, follow: bool) -> Iterator[Event]:
    yield from list(reader.events)
    while follow:
        # Looking at the lock first means that the last events are never missed.
        follow = is_live(folder)
        yield from reader.read()
        time.sleep(0.2 * follow)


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

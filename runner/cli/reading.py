"""`runner runs`, with its `--prune`, `log`, `report` and `replay`."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunName, RunsDir
from runner.config import runs_dir_for, runs_dirs
from runner.engine.run_lookup import listed_runs, named_run
from runner.errors import SetupError
from runner.models.interface import Usage
from runner.result import result_of
from runner.steplog.codec import to_data
from runner.steplog.events import Event
from runner.steplog.folders import is_live, status_of
from runner.steplog.reader import LOG_NAME, LogReader, read_log, read_state
from runner.views.lines import Narrator
from runner.views.outcome import ending
from runner.views.terminal import (
    Line,
    Screen,
    confirmed,
    console,
    duration,
    print_json,
    safe,
    say,
    status_style,
    tell,
    usage_text,
)
from runner.wording import counted

_DEFAULT_DAYS = 30

Output = Annotated[
    Path | None,
    Parameter(
        name=["--output", "-o"],
        help="The file to write, or - for stdout; else RUN_ID.html.",
        allow_leading_hyphen=True,
    ),
]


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
    if pruning and pruning != PruneFlags():
        _prune(runs_dir, pruning, as_json=as_json)
        return
    summaries = [_summary_of(folder) for folder in listed_runs(runs_dir)]
    if as_json:
        print_json(summaries)
    else:
        _show_runs(summaries, runs_dir_for(runs_dir))


def _summary_of(folder: Path) -> dict[str, Any]:
    """A damaged run is listed as such, and does not hide the others."""
    try:
        state = read_state(folder)
    except SetupError as error:
        return {"run_id": folder.name, "status": "damaged", "reason": str(error)}
    return result_of(folder, state).to_dict() | {
        "status": status_of(folder, state),
        "name": state.started.name,
        "title": state.title,
        "started": state.started.time,
    }


def _show_runs(summaries: list[dict[str, Any]], runs_dir: Path) -> None:
    if not summaries:
        say(f"There are no runs in {runs_dir}. Start one with `runner run GOAL`.")
        return
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for title in ("Run", "Goal", "Status", "Evidence", "Steps", "Used", "Time", "Model"):
        is_figure = title in ("Steps", "Used", "Time")
        whole = title not in ("Goal", "Model")
        table.add_column(title, justify="right" if is_figure else "left", no_wrap=whole)
    for run in summaries:
        status = Text(run["status"], style=status_style(run["status"]))
        if "usage" not in run:
            table.add_row(safe(run["run_id"]), "", status)
            continue
        usage = Usage(
            **{key: value for key, value in run["usage"].items() if key != "total_tokens"}
        )
        figures = (str(run["steps"]), usage_text(usage), duration(run["seconds"]))
        outcome = (status, run["evidence"])
        table.add_row(
            safe(run["run_id"]), safe(run["title"]), *outcome, *figures, safe(run["model"])
        )
    console().print(table)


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
        if follow:
            time.sleep(0.2)


def report(run: RunName = None, /, *, output: Output = None, runs_dir: RunsDir = None) -> None:
    from runner.views.html import write_page
    from runner.views.report import report_page

    folder = named_run(runs_dir, run)
    if output == Path("-"):
        sys.stdout.buffer.write(report_page(folder).encode())
        return
    path = output or Path(f"{folder.name}.html")
    if Path(os.path.realpath(path)).name == LOG_NAME:
        raise SetupError(f"-o: {path} is a run's log. Name another file, such as report.html.")
    write_page(path, report_page(folder))
    tell(f"Wrote {path}")


def replay(run: RunName = None, /, *, runs_dir: RunsDir = None, as_json: AsJson = False) -> int:
    from runner.cli.driving import until_interrupted
    from runner.history import replaying

    folder = named_run(runs_dir, run)
    outcome = until_interrupted(lambda: replaying.replay(folder))
    if as_json:
        print_json({"run_id": folder.name, "same": not outcome.difference, **asdict(outcome)})
    elif outcome.difference:
        say(f"Run {folder.name} differs at step {outcome.steps}: {outcome.difference}")
    else:
        print(
            f"Run {safe(folder.name)} replays the same: {counted(outcome.steps, 'step')}, "
            f"{counted(outcome.replies, 'reply', 'replies')} parsed, "
            f"{counted(outcome.calls_made, 'file call')} made again, "
            f"{counted(outcome.calls_from_record, 'other result')} taken from the record."
        )
    return 1 if outcome.difference else 0


def _prune(flag: Path | None, flags: PruneFlags, *, as_json: bool) -> None:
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

    def announce(text: str) -> None:
        print(safe(text), file=sys.stderr if as_json else sys.stdout, flush=True)

    if doomed:
        places = dict.fromkeys(str(run.folder.parent) for run in doomed)
        announce(f"To remove from {' and '.join(places)}, with their files:")
        for run, size in sizes.items():
            day = time.strftime("%Y-%m-%d", time.localtime(run.active))
            announce(
                f"  {run.folder.name}  {day}  {run.status:<11} {decimal(size):>10}  {run.name}"
            )
        announce(
            f"That is {counted(len(doomed), 'run')}, and frees {decimal(sum(sizes.values()))}."
        )
    else:
        age = f" has been idle for {days:g} days and" if days else ""
        announce(f"No run in {runs_dir}{age} can be pruned. --older-than and --keep choose which.")
    removed = []
    for run in doomed if doomed and (flags.yes or _confirmed()) else ():
        try:
            remove(run)
            removed.append(run)
        except SetupError as error:
            announce(str(error))
        except OSError as error:
            announce(f"{run.folder} is only partly removed: {error.strerror}.")
    freed = sum(sizes[run] for run in removed)
    if doomed:
        announce(f"Removed {counted(len(removed), 'run')} and freed {decimal(freed)}.")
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
    return confirmed("Remove them for good?")

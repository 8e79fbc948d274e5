"""`runner runs` and `runner log`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, RunName, RunsDir
from runner.cli.pruning import PruneFlags, prune
from runner.config import runs_dir_for
from runner.engine.places import listed_runs, named_run
from runner.errors import SetupError
from runner.result import result_of
from runner.steplog.codec import to_data
from runner.steplog.events import Event
from runner.steplog.folders import is_live, status_of
from runner.steplog.reader import LogReader, read_log
from runner.views.lines import Narrator
from runner.views.outcome import ending
from runner.views.screen import Line, Screen
from runner.views.terminal import print_json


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

"""Run one row: from its log if an earlier worker left one here, else from the start."""

from itertools import count
from pathlib import Path

from runner.batch.messages import Job
from runner.batch.places import Place
from runner.batch.shipping import digest
from runner.engine.frontend import Caller
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.resuming import resume
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.result import Result, result_of
from runner.steplog.reader import read_state

_CREATED = len("20260102-030405")


async def attempt(job: Job, goal: Goal, options: Options, caller: Caller, place: Place) -> Result:
    # The ids follow from the job and the runs folder, so workers that share one find each
    # other's runs, and workers that do not never make two runs of one name.
    for number in count():
        ending = digest([job.ticket, place.mark, number])[:6]
        folder = place.runs_dir / f"{job.batch[:_CREATED]}-row{job.row:05}-{ending}"
        if not folder.exists():
            break
        if result := await _go_on(folder, options, caller):
            return result
    return await start(goal, options, caller, run_id=folder.name)


async def _go_on(folder: Path, options: Options, caller: Caller) -> Result | None:
    """None if the run never began, is damaged, or is still locked by a worker that hangs."""
    try:
        state = read_state(folder)
        if state.ended and state.ended.status != "interrupted":
            return result_of(folder, state)
        return await resume(folder, options, caller)
    except SetupError:
        return None

"""Settle a run that holds a result which nothing confirmed, by a person's choice."""

from contextlib import closing
from pathlib import Path

from runner.engine.adoption import adopt
from runner.engine.delivery import usable_out
from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.engine.loop import end
from runner.engine.verification import success
from runner.engine.workspaces import workspace_of
from runner.errors import SetupError
from runner.files.paths import listed
from runner.goal.loader import from_record
from runner.result import Result, acceptable, result_of
from runner.steplog.events import Accepted
from runner.steplog.folders import locked
from runner.steplog.reader import LOG_NAME, read_log
from runner.steplog.state import RunState


def accept(
    folder: Path, number: int, watcher: Watcher | None = None, out: Path | None = None
) -> Result:
    """Raises `SetupError`, changing nothing, if that solution cannot be taken."""
    with locked(folder):
        past = read_log(folder)
        state = past.state
        _require_acceptable(folder, state, number)
        assert state.checked
        other = state.solutions[number - 2] if number > 1 else None
        source = folder / other.folder if other else folder
        if not (source / LOG_NAME).is_file():
            raise SetupError(
                f"Run {folder.name} does not hold solution {number}. If it is a fork, name the "
                "run that it was made from, with --run."
            )
        goal, state.out = from_record(state.started.goal), usable_out(out) or state.out
        workspace = workspace_of(past, goal)
        with closing(Journal(folder, workspace, watcher or Watcher(), past)) as journal:
            if in_the_way := adopt(journal, source):
                raise SetupError(
                    f"Solution {number} was not taken, since it would replace what has changed "
                    f"since the run, or has no stored copy, in {workspace.root}: "
                    f"{listed(in_the_way)}. Move that away, and accept it again."
                )
            answer = other.answer or "" if other else state.checked.answer
            journal.record(
                Accepted(
                    step=state.step_count,
                    solution=number,
                    answer=answer,
                    folder=f"{folder.name}/{other.folder}" if other else None,
                )
            )
            return end(journal, goal, success(state))


def _require_acceptable(folder: Path, state: RunState, number: int) -> None:
    result, numbers = result_of(folder, state), acceptable(state)
    if number in numbers:
        return
    if not numbers and result.ok and state.accepted:
        raise SetupError(f"Run {folder.name} succeeded, so there is nothing to choose between.")
    if not numbers:
        raise SetupError(
            f"Run {folder.name} holds no solution that passed the goal's checks: it ended as "
            f"{result.status}, or was undone. Go on with `runner resume`, or name another --run."
        )
    fault = f"Run {folder.name} has no solution {number}"
    if 1 < number <= len(state.solutions) + 1:
        status = state.solutions[number - 2].status
        fault = f"Solution {number} ended as {status}, and did not pass the goal's checks"
    raise SetupError(f"{fault}. You can accept: {', '.join(map(str, numbers))}.")

"""`runner run` and `runner resume`."""

from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import AsJson, GoalName, RunFlags, RunName, Settings, pairs


def run(
    goal: GoalName,
    /,
    *,
    flags: RunFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.engine.launch import start
    from runner.goal.model import Goal

    loaded, options = Goal.load(goal, pairs("--set", params)), (flags or RunFlags()).options()
    return drive(lambda caller: start(loaded, options, caller), as_json=as_json)


def resume(
    run: RunName = None,
    /,
    *,
    flags: RunFlags | None = None,
    approve: Annotated[bool, Parameter(help="Allow the call that the run waits on.")] = False,
    deny: Annotated[bool, Parameter(help="Refuse it; --answer gives the reason.")] = False,
    answer: Annotated[
        str | None, Parameter(help="Answer the model's question.", allow_leading_hyphen=True)
    ] = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.config import runs_dir_for
    from runner.engine import resuming
    from runner.steplog.folders import find_run

    options, response = (flags or RunFlags()).options(), resuming.Response(approve, deny, answer)
    folder = find_run(runs_dir_for(options.runs_dir), run)
    given = pairs("--set", params)
    return drive(
        lambda caller: resuming.resume(folder, options, caller, response, given), as_json=as_json
    )

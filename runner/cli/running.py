"""`runner run` and `runner resume`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import Apply, AsJson, GoalName, RunFlags, RunName, Settings, pairs


def run(
    goal: GoalName,
    /,
    *,
    flags: RunFlags | None = None,
    params: Settings = (),
    apply: Apply = False,
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.engine.delivery import stale_on_error
    from runner.engine.launch import start
    from runner.goal.loader import load_as_typed
    from runner.views.terminal import safe

    options = (flags or RunFlags()).options()
    with stale_on_error(goal, options, lambda note: print(safe(note), file=sys.stderr)):
        loaded = load_as_typed(goal, pairs("--set", params))
        return drive(lambda caller: start(loaded, options, caller), as_json=as_json, apply=apply)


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
    from runner.engine import resuming
    from runner.engine.run_lookup import named_run

    options, response = (flags or RunFlags()).options(), resuming.Response(approve, deny, answer)
    folder = named_run(options.runs_dir, run, changes_files=True)
    given = pairs("--set", params)
    return drive(
        lambda caller: resuming.resume(folder, options, caller, response, given), as_json=as_json
    )

"""Start a new run."""

import shutil
from contextlib import AsyncExitStack, closing
from pathlib import Path

from runner.checks.running import baseline
from runner.coaching.chores import chore_of
from runner.engine.delivery import usable_out
from runner.engine.ending import run_to_end
from runner.engine.frontend import Caller, Person
from runner.engine.journal import Journal
from runner.engine.options import Options, Plan, plan_for
from runner.engine.run import Run
from runner.engine.setup import (
    Toolkit,
    announce_reach,
    configuration,
    model_for,
    open_toolkit,
)
from runner.engine.workspaces import open_workspace, own_folder, sandbox_for
from runner.errors import SetupError
from runner.goal.model import Goal
from runner.goal.record import to_record
from runner.goal.starting_files import populate
from runner.models.choice import secret_values
from runner.models.interface import Model
from runner.protocols import protocol_named
from runner.protocols.prompt import file_list, reminder_of, user_prompt
from runner.result import Result
from runner.steplog.events import RunStarted
from runner.steplog.folders import create_run_folder, locked


async def start(
    goal: Goal, options: Options, caller: Caller | None = None, *, run_id: str | None = None
) -> Result:
    """Raises `SetupError`, leaving no run behind, if the goal cannot be started."""
    plan = plan_for(goal, options)
    protocol_named(plan.protocol)
    folder = create_run_folder(plan.runs_dir, run_id)
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
            run = await _set_up(goal, options, plan, caller or Caller(), folder, stack)
        except BaseException as error:
            await stack.aclose()
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                raise SetupError(
                    f"Cannot start a run in {folder.parent}: {error}. "
                    "Check the free space and permissions, or name another --runs-dir."
                ) from error
            raise
        return await run_to_end(run)


async def _set_up(
    goal: Goal, options: Options, plan: Plan, caller: Caller, folder: Path, stack: AsyncExitStack
) -> Run:
    out = usable_out(options.out)
    own = own_folder(options.workspace, plan.runs_dir) if options.workspace else None
    sandbox = sandbox_for(goal, unsafe=options.unsafe_no_sandbox, has_own_tools=bool(options.tools))
    announce_reach(goal, caller.watcher)
    if not own:
        (folder / "files").mkdir()
    configs = [options.mcp_config] if options.mcp_config else []
    workspace = open_workspace(goal, folder, own, sandbox, mcp_configs=configs)
    if options.starting_files:
        shutil.copytree(options.starting_files, workspace.root, dirs_exist_ok=True)
    else:
        populate(goal, workspace, exclude=[plan.runs_dir], keep_existing=bool(own))
    toolkit = await stack.enter_async_context(
        open_toolkit(goal, workspace, options, caller.watcher)
    )
    unchanged = baseline(goal, workspace)
    model = await stack.enter_async_context(model_for(plan, caller.model, caller.watcher))

    journal = stack.enter_context(closing(Journal(folder, workspace, caller.watcher)))
    run = assemble(goal, options, plan, caller.person, toolkit, model, journal)
    specs, chore = toolkit.router.specs, chore_of(goal, toolkit.task, workspace)
    journal.record(
        RunStarted(
            run_id=folder.name,
            goal=to_record(goal),
            name=goal.name,
            prompt=user_prompt(toolkit.task, file_list(workspace, specs), toolkit.attachments),
            chore=chore,
            reminder=reminder_of(toolkit.task),
            limits=plan.limits.model_dump(),
            workspace=str(own) if own else None,
            baseline=unchanged,
            out=out,
            mcp_config=str(options.mcp_config.resolve()) if options.mcp_config else None,
        )
    )
    for event in (configuration(goal, plan, model, specs, sandbox, chore), *toolkit.servers):
        journal.record(event)
    journal.snapshot("start")
    return run


def assemble(
    goal: Goal,
    options: Options,
    plan: Plan,
    person: Person | None,
    toolkit: Toolkit,
    model: Model,
    journal: Journal,
) -> Run:
    journal.hide([*secret_values(plan.choice), *toolkit.secrets])
    return Run(
        goal=goal,
        limits=plan.limits,
        model=model,
        protocol=protocol_named(plan.protocol),
        router=toolkit.router,
        journal=journal,
        person=person,
        approve_all=options.yes,
        settings=plan.config.settings,
    )

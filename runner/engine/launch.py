"""Start a new run."""

import shutil
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.conduct import conduct
from runner.engine.delivery import usable_out
from runner.engine.equipment import (
    Toolkit,
    announce_reach,
    configuration,
    model_for,
    open_toolkit,
)
from runner.engine.journal import Journal
from runner.engine.options import Options, Plan, plan_for
from runner.engine.people import Person, Watcher
from runner.engine.places import open_workspace, own_folder, sandbox_for
from runner.engine.run import Run
from runner.errors import SetupError
from runner.goal.checks import baseline
from runner.goal.model import Goal
from runner.goal.record import to_record
from runner.goal.starting_files import populate
from runner.models.choice import secret_values
from runner.models.interface import Model
from runner.protocols import protocol_named
from runner.protocols.chores import chore_of
from runner.protocols.prompt import file_list, reminder_of, user_prompt
from runner.result import Result
from runner.steplog.events import RunStarted
from runner.steplog.folders import create_run_folder, locked


@dataclass(frozen=True)
class Company:
    """Who takes part besides the goal."""

    watcher: Watcher = field(default_factory=Watcher)
    person: Person | None = None
    model: Model | None = None
    """An open model that many runs share. Without it, the run opens its own."""


async def start(
    goal: Goal, options: Options, company: Company | None = None, *, run_id: str | None = None
) -> Result:
    """Raises `SetupError`, leaving no run behind, if the goal cannot be started."""
    plan = plan_for(goal, options)
    protocol_named(plan.protocol)
    folder = create_run_folder(plan.runs_dir, run_id)
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
            run = await _set_up(goal, options, plan, company or Company(), folder, stack)
        except BaseException as error:
            await stack.aclose()
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                raise SetupError(
                    f"Cannot start a run in {folder.parent}: {error}. "
                    "Check the free space and permissions, or name another --runs-dir."
                ) from error
            raise
        return await conduct(run)


async def _set_up(
    goal: Goal, options: Options, plan: Plan, company: Company, folder: Path, stack: AsyncExitStack
) -> Run:
    out = usable_out(options.out)
    own = own_folder(options.workspace, plan.runs_dir) if options.workspace else None
    sandbox = sandbox_for(goal, unsafe=options.unsafe_no_sandbox, has_own_tools=bool(options.tools))
    announce_reach(goal, company.watcher)
    if not own:
        (folder / "files").mkdir()
    configs = [options.mcp_config] if options.mcp_config else []
    workspace = open_workspace(goal, folder, own, sandbox, mcp_configs=configs)
    if options.starting_files:
        shutil.copytree(options.starting_files, workspace.root, dirs_exist_ok=True)
    else:
        populate(goal, workspace, exclude=[plan.runs_dir], keep_existing=bool(own))
    toolkit = await stack.enter_async_context(
        open_toolkit(goal, workspace, options, company.watcher)
    )
    unchanged = baseline(goal, workspace)
    model = await stack.enter_async_context(model_for(plan, company.model, company.watcher))

    journal = stack.enter_context(closing(Journal(folder, workspace, company.watcher)))
    run = assemble(goal, options, plan, company.person, toolkit, model, journal)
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

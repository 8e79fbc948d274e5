"""Start a new run, or set one up only to see what the model would be offered."""

import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.checks.running import baseline
from runner.config import load_config, runs_dirs
from runner.engine.delivery import usable_out
from runner.engine.frontend import Caller
from runner.engine.loop import run_to_end
from runner.engine.options import Options
from runner.engine.plan import Plan, plan_for
from runner.engine.recipe_actor import RecipeActor
from runner.engine.run import Actor, Briefing, Run
from runner.engine.setup import (
    Toolkit,
    briefing,
    configuration,
    instructions,
    open_run,
    open_toolkit,
    sort_chore,
)
from runner.engine.verification import note_if_already_met
from runner.engine.workspaces import open_workspace, own_folder
from runner.errors import SetupError
from runner.files.credentials import withheld_notice
from runner.goal.loader import to_record
from runner.goal.model import Goal
from runner.goal.recipe import Recipe, load_recipe, recipe_path
from runner.goal.starting_files import populate
from runner.models.interface import Request
from runner.programs import QUERY_IMPORTS, script_imports
from runner.protocols import protocol_named
from runner.protocols.interface import Offer
from runner.result import Result
from runner.sandbox.programs import prepare_for
from runner.sandbox.workspace import Workspace
from runner.steplog.events import RunStarted
from runner.steplog.folders import create_run_folder, locked
from runner.steplog.reader import LOG_NAME
from runner.threads import in_thread


async def start(
    goal: Goal,
    options: Options,
    caller: Caller | None = None,
    *,
    run_id: str | None = None,
    snapshot: Path | None = None,
) -> Result:
    """Raises `SetupError`, leaving no run behind, if the goal cannot be started."""
    setting = options.asked_cross_check
    if setting is None:
        setting = (goal if "cross_check" in goal.model_fields_set else load_config()).cross_check
    goal = goal.model_copy(update={"cross_check": setting})
    recipe = load_recipe(goal)
    if options.no_model and not recipe:
        raise SetupError(
            "--no-model: this goal has no recipe. Run it with a model once, and then make one "
            "with `runner save`."
        )
    return await run_child(snapshot, goal, actor_for(recipe), options, caller, run_id=run_id)


def actor_for(recipe: Recipe | None) -> Actor:
    if recipe:
        return RecipeActor(recipe)
    from runner.engine.voting import VotingActor  # A recipe loads nothing that is for models.

    return VotingActor()


async def run_child(
    snapshot: Path | None,
    goal: Goal,
    actor: Actor,
    options: Options,
    caller: Caller | None = None,
    *,
    run_id: str | None = None,
) -> Result:
    """A run by this actor, on a copy of the folder `snapshot` in place of the goal's own files."""
    plan = plan_for(goal, options)
    folder = create_run_folder(plan.runs_dir, run_id)
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
            run = await _set_up(
                snapshot, goal, actor, options, plan, caller or Caller(), folder, stack
            )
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


async def preview(
    goal: Goal, options: Options, caller: Caller | None = None
) -> tuple[Toolkit, Request]:
    """The tools and the first request, from a throwaway workspace. Its servers have stopped."""
    plan = plan_for(goal, options)
    with TemporaryDirectory() as name:
        async with AsyncExitStack() as stack:
            toolkit = await _fresh_toolkit(
                goal, options, plan, caller or Caller(), Path(name), stack
            )
            system, examples = instructions(goal, plan, toolkit, toolkit.chore.kind)
            task = briefing(goal, plan, toolkit).prompt
    messages = [{"role": "system", "content": system}, *examples, {"role": "user", "content": task}]
    offer = Offer(toolkit.router.specs, "grammar")
    return toolkit, protocol_named(plan.protocol).request(messages, offer)


async def _fresh_toolkit(
    goal: Goal,
    options: Options,
    plan: Plan,
    caller: Caller,
    folder: Path,
    stack: AsyncExitStack,
    snapshot: Path | None = None,
    recipe: Recipe | None = None,
) -> Toolkit:
    own = own_folder(options.workspace, plan.runs_dir) if options.workspace else None

    def with_starting_files(sandbox: str | None) -> Workspace:
        if not own:
            (folder / "files").mkdir()
        configs = [options.mcp_config] if options.mcp_config else []
        workspace = open_workspace(goal, folder, own, sandbox, mcp_configs=configs)
        if snapshot:
            shutil.copytree(snapshot, workspace.root, symlinks=True, dirs_exist_ok=True)
        else:
            private = [plan.runs_dir, *filter(_holds_runs, runs_dirs(None))]
            private += filter(None, [recipe_path(goal)])
            withheld = populate(goal, workspace, exclude=private, keep_existing=bool(own))
            workspace.area.credentials = withheld
            if withheld:
                caller.watcher.notice(withheld_notice(withheld))
        return workspace

    needed = [step.tool for step in recipe.steps] if recipe else []
    return await open_toolkit(
        goal,
        options,
        caller.watcher,
        with_starting_files,
        stack,
        coach=plan.coach,
        needed=needed,
    )


def _holds_runs(folder: Path) -> bool:
    return any(folder.glob(f"*/{LOG_NAME}"))


def _warm_for_recipe(toolkit: Toolkit, recipe: Recipe) -> None:
    """The first program's libraries load while the inputs are stored and checked."""
    languages = {spec.name: spec.language for spec in toolkit.router.specs}
    if step := next((step for step in recipe.steps if languages.get(step.tool)), None):
        is_query = languages[step.tool] == "sql"
        modules = QUERY_IMPORTS if is_query else script_imports(str(step.args))
        prepare_for(toolkit.workspace, modules)


async def _set_up(
    snapshot: Path | None,
    goal: Goal,
    actor: Actor,
    options: Options,
    plan: Plan,
    caller: Caller,
    folder: Path,
    stack: AsyncExitStack,
) -> Run:
    out, recipe = usable_out(options.out), actor.recipe
    toolkit = await _fresh_toolkit(goal, options, plan, caller, folder, stack, snapshot, recipe)
    workspace = toolkit.workspace
    if recipe:
        _warm_for_recipe(toolkit, recipe)
    unchanged = baseline(goal, workspace)
    run = await open_run(goal, options, plan, caller, toolkit, folder, stack, actor, run_child)
    sorting = None if recipe else await sort_chore(run, toolkit)
    told = Briefing(toolkit.task) if recipe else await in_thread(run.briefing)
    if any(table.kind != "listing" for table in told.profile.tables):
        prepare_for(workspace, QUERY_IMPORTS)  # While the model writes.
    run.record(
        RunStarted(
            run_id=folder.name,
            goal=to_record(goal),
            name=goal.name,
            prompt=told.prompt,
            profile=told.profile,
            closing=told.closing,
            chore=toolkit.chore.kind,
            wants=toolkit.chore.wants,
            reminder=toolkit.task.strip(),
            limits=plan.limits.model_dump(),
            workspace=str(workspace.root) if options.workspace else None,
            withheld=workspace.area.credentials,
            baseline=unchanged,
            out=out,
            mcp_config=str(options.mcp_config.resolve()) if options.mcp_config else None,
            recipe=recipe.model_dump(exclude_defaults=True) if recipe else None,
        )
    )
    for event in (configuration(run, plan, toolkit), *toolkit.servers, *filter(None, [sorting])):
        run.record(event)
    run.journal.snapshot("start")
    await note_if_already_met(run)
    return run

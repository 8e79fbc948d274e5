"""Set a run up, whether it is new or resumed: its tools, its servers, its model and its prompt."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.bundle import BUILTIN_TOOLS, BULK_TOOLS, DELEGATE_TOOL, SEARCH_TOOL, WEB_TOOLS
from runner.checks.predicates import TypedAnswer, answer_schema
from runner.coaching import Chore, Coach
from runner.config import load_config
from runner.engine.frontend import Caller, Watcher
from runner.engine.journal import Journal
from runner.engine.lineage import DEEPEST, lineage
from runner.engine.options import Options
from runner.engine.permissions import permissions_of
from runner.engine.plan import Plan, plan_for
from runner.engine.run import Actor, Briefing, NoModel, Run
from runner.engine.workspaces import sandbox_for
from runner.errors import SetupError, ToolError, did_you_mean
from runner.files.paths import spelt_out
from runner.formats.profile import profile
from runner.formats.sketches import Profile
from runner.goal.model import Goal, locate, with_check_functions
from runner.models.choice import hint_for_unused_keys, public_url, secret_values
from runner.models.interface import Message, Model, ModelError
from runner.protocols import protocol_named
from runner.protocols.prompt import project_instructions, system_prompt, user_prompt
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.steplog.events import NO_MODEL, Configured, ServerConnected, Sorted
from runner.steplog.reader import LogReader
from runner.toolbox.addresses import requested_urls
from runner.toolbox.loading import builtin_tools, python_tools
from runner.toolbox.router import GIVE_UP_SPEC, Router
from runner.toolbox.tool import Context
from runner.wording import one_line

_ANNOUNCED = {
    "tool_file": "Loading code from",
    "mcp_command": "Starting the MCP server",
    "mcp_url": "Connecting to the MCP server",
    "input": "Reading an input from outside the goal's folder:",
}


_PROFILE_CHARS = 6000


@dataclass
class Toolkit:
    workspace: Workspace
    sandbox: str | None
    router: Router
    task: str
    """The goal's own text, or its server's prompt."""
    chore: Chore
    attachments: list[str] = field(default_factory=list)
    servers: list[ServerConnected] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)


async def open_toolkit(
    goal: Goal,
    options: Options,
    watcher: Watcher,
    open_workspace: Callable[[str | None], Workspace],
    stack: AsyncExitStack,
    *,
    coach: Coach | None = None,
    needed: Collection[str] = (),
    resuming: bool = False,
) -> Toolkit:
    """`open_workspace` is given the sandbox's name. `needed` are a recipe's or a log's tools.

    When `resuming`, the log has the first message, so no server is asked for its parts.
    """
    sandbox = sandbox_for(goal, unsafe=options.unsafe_no_sandbox, has_own_tools=bool(options.tools))
    for item in permissions_of(goal):
        if item.kind in _ANNOUNCED:
            watcher.notice(f"{_ANNOUNCED[item.kind]} {item.detail}")
    workspace = open_workspace(sandbox)
    workspace.tables = goal.tables
    if options.parent:
        workspace.area.protect(options.parent.workspace.area.protected_anywhere)
    chore = coach.chore_of(workspace, goal.goal) if coach else Chore()
    may_add = not (resuming or goal.approve or (coach and coach.keeps_it_short))
    if may_add and any(entry.path.endswith(".docx") for entry in workspace.entries()):
        needed = [*needed, "fill_template"]  # A script's own replacing would lose the styles.
    more = _further_tools(goal, options, coach, needed)
    tools = python_tools(goal, options.tools, has_sandbox=sandbox is not None, more_defaults=more)
    schema = answer_schema(goal) or {}
    if options.output_type is not None:
        schema = TypedAnswer(options.output_type).schema
    elif schema.get("type") not in ("object", "array"):
        schema = {}  # The check reads the answer as JSON, in which bare text would be no string.
    toolkit = Toolkit(workspace, sandbox, Router(tools, schema), goal.goal, chore)
    missing: Sequence[str] = ()
    if goal.mcp or options.mcp_config:
        from runner.toolbox.mcp.servers import open_servers

        served = await stack.enter_async_context(
            open_servers(
                goal,
                workspace,
                taken=toolkit.router.schemas,
                mcp_config=options.mcp_config,
                allow_env=options.allow_env,
                notice=watcher.notice,
                resuming=resuming,
            )
        )
        toolkit.router = Router([*tools, *served.tools], schema)
        toolkit.servers, toolkit.secrets = served.events, served.secrets
        toolkit.attachments, missing = served.attachments, served.missing
        toolkit.task = served.task or toolkit.task
    if not missing:  # Else a name may be that of a missing server's tool.
        _require_known_approvals(goal, toolkit.router)
    if not resuming:  # By then the call may have been made.
        _require_callable_checks(goal, toolkit.router)
    return toolkit


def _further_tools(
    goal: Goal, options: Options, coach: Coach | None, needed: Collection[str] = ()
) -> list[str]:
    """Those that join the default tools in this run."""
    wanted = {*needed}
    if parent := options.parent:  # A child's goal is a model's writing, and earns it no tool.
        wanted |= parent.router.schemas.keys()
        wanted -= {DELEGATE_TOOL} if len(lineage(parent)) >= DEEPEST else set()
    else:
        if Context(settings=load_config().settings).setting("searxng_url", ""):
            wanted |= {*WEB_TOOLS, SEARCH_TOOL}
        if requested_urls(goal):
            wanted |= {*WEB_TOOLS}
        if coach and not coach.keeps_it_short:
            wanted.add(DELEGATE_TOOL)
    further = (*BULK_TOOLS, *WEB_TOOLS, SEARCH_TOOL, DELEGATE_TOOL)
    return [name for name in further if name in wanted]


def default_tools_and(names: Sequence[str], options: Options, request: str = "") -> list[str]:
    """For `--tool`. A listed tool must be usable, so one that lacks its sandbox is left out."""
    usual = Goal(goal="Offer the default tools.").model_copy(update={"goal": request})
    more = _further_tools(usual, options, plan_for(usual, options).coach)
    has_sandbox = sandbox_for(usual, unsafe=options.unsafe_no_sandbox) is not None
    offered = python_tools(usual, has_sandbox=has_sandbox, more_defaults=more)
    return list(dict.fromkeys([*(tool.spec.name for tool in offered), *names]))


def _require_callable_checks(goal: Goal, router: Router) -> None:
    """A check on a tool that is not offered under that name could never pass."""
    for index, check in enumerate(goal.checks):
        name = check.called
        if name is None or name in router.schemas:
            continue
        if renamed := [offered for offered in router.schemas if name in router.names_of(offered)]:
            problem = f"is offered as {' and '.join(renamed)}. Use that name in the check."
        elif name in BUILTIN_TOOLS:
            problem = 'is not on offer, so this check cannot pass. Add it to "tools".'
        else:
            problem = f"is not on offer, so this check cannot pass.{_suggestion(name, router)}"
        raise SetupError(f'{locate(goal, "checks", index, "called")}: "{name}" {problem}')


def _require_known_approvals(goal: Goal, router: Router) -> None:
    """A misspelt name would let the tool run unasked."""
    known = set(BUILTIN_TOOLS).union(*map(router.names_of, router.schemas))
    for index, name in enumerate(goal.approve):
        if name not in known:
            raise SetupError(
                f'{locate(goal, "approve", index)}: "{name}" is not one of the goal\'s tools.'
                f"{did_you_mean(name, known) or _suggestion(name, router)}"
            )


def _suggestion(name: str, router: Router) -> str:
    """It names the tools itself, since `runner tools GOAL` stops at the same error."""
    offered = [spec.name for spec in router.specs if spec is not GIVE_UP_SPEC]
    return did_you_mean(name, offered) or f" Use one of: {one_line(', '.join(offered), 1000)}."


async def open_run(
    goal: Goal,
    options: Options,
    plan: Plan,
    caller: Caller,
    toolkit: Toolkit,
    folder: Path,
    stack: AsyncExitStack,
    actor: Actor,
    run_child: Callable[..., Awaitable[Result]],
    past: LogReader | None = None,
) -> Run:
    """Open the journal, and the model unless a recipe may do without. Nothing is logged yet."""

    async def opened() -> Model:
        model = await caller.model_opener() if caller.model_opener else caller.model
        if model is None:
            from runner.models.client import open_model

            if not plan.choice.model and (hint := hint_for_unused_keys()):
                caller.watcher.notice(hint)
            model = await stack.enter_async_context(open_model(plan.choice))
            for notice in model.notices:  # Those of a shared model are for its owner to show.
                caller.watcher.notice(notice)
        require_price(plan, model)
        return model

    async def open_late() -> None:
        run.model = await opened()
        run.record(replace(configuration(run, plan, toolkit), step=run.state.step_count))

    goal = with_check_functions(goal, options.checks)
    is_late = options.no_model or (past.state.plays_recipe if past else bool(actor.recipe))
    model = NoModel() if is_late else await opened()
    for notice in goal.notes:
        caller.watcher.notice(notice)
    journal = stack.enter_context(closing(Journal(folder, toolkit.workspace, caller.watcher, past)))
    journal.hide([*secret_values(plan.choice), *toolkit.secrets])
    journal.hide(options.parent.journal.secrets if options.parent else ())
    run = Run(
        goal=goal,
        limits=plan.limits,
        model=model,
        protocol_name=plan.protocol,
        coach=plan.coach,
        router=toolkit.router,
        journal=journal,
        person=caller.person,
        options=options,
        first_actor=actor,
        run_child=run_child,
        settings=plan.config.settings,
        briefing=lambda: briefing(goal, plan, toolkit),
        model_opener=open_late if is_late else None,
    )
    return run


async def sort_chore(run: Run, toolkit: Toolkit) -> Sorted | None:
    """Ask a small model what kind of request it is, and offer it the tools for that kind."""
    goal, began, event = run.goal, time.perf_counter(), None
    if request := run.coach.question(run.workspace, toolkit.task):
        # The files alone then decide, and the first step meets the fault where it can be logged.
        with suppress(ModelError, TimeoutError):
            async with asyncio.timeout(run.limits.seconds):
                reply = await run.model.complete(request)
            word = one_line(reply.message.get("content") or "", 40)
            seconds = round(time.perf_counter() - began, 3)
            event = Sorted(word=word, usage=reply.usage, seconds=seconds)
            toolkit.chore = run.coach.chore_of(run.workspace, toolkit.task, word)
    if toolkit.chore.kind == "changes" and goal.tools is None and not goal.approve:
        run.router.add(builtin_tools(BULK_TOOLS))
    return event


def require_price(plan: Plan, model: Model) -> None:
    if plan.limits.cost is not None and not model.priced:
        raise SetupError(
            f"There is a cost limit, but the price of {model.name} is not known. Give it in "
            "dollars for a million tokens with --price INPUT,OUTPUT (or `price` in the goal), "
            "or lift the limit with --limit cost=none."
        )


def briefing(goal: Goal, plan: Plan, toolkit: Toolkit) -> Briefing:
    """The files' content is described only to a model that could read it unasked."""
    tools, described = toolkit.router.specs, Profile()
    if any(tool.scope != "anywhere" for tool in tools):
        room = min(plan.limits.context or _PROFILE_CHARS, _PROFILE_CHARS)
        room //= 2 if plan.coach.keeps_it_short else 1
        is_guarded = any(tool.read_only and tool.name in goal.approve for tool in tools)
        contents = not is_guarded and any(t.language and t.name not in goal.approve for t in tools)
        lists = toolkit.chore.kind not in ("notes", "changes")
        with suppress(ToolError):
            described = profile(
                toolkit.workspace, toolkit.task, room, contents=contents, lists=lists
            )
    attachments = [*project_instructions(toolkit.workspace), *toolkit.attachments]
    prompt = user_prompt(toolkit.task, spelt_out(described.text), attachments)
    routes = plan.coach.routes(toolkit.chore, plan.protocol, tools, described, toolkit.task)
    closing = routes[0].closing
    return Briefing(f"{prompt}\n\n{closing}".rstrip(), described, closing)


def instructions(goal: Goal, plan: Plan, toolkit: Toolkit, chore: str) -> tuple[str, list[Message]]:
    """The system prompt, and any worked examples."""
    protocol, tools = protocol_named(plan.protocol), toolkit.router.specs
    listed = plan.coach.listed(tools, chore)
    limits = None if plan.coach.keeps_it_short else plan.limits
    system = system_prompt(goal, plan.config.preferences, protocol, listed, limits)
    return system, plan.coach.examples(protocol, tools, chore)


def configuration(run: Run, plan: Plan, toolkit: Toolkit) -> Configured:
    choice = plan.choice
    is_idle, chore = run.model.name == NO_MODEL, run.state.started.chore
    system, examples = ("", []) if is_idle else instructions(run.goal, plan, toolkit, chore)
    return Configured(
        model=run.model.name,
        base_url=choice.base_url and public_url(choice.base_url),
        api_key_env=choice.api_key_env,
        protocol=plan.protocol,
        sampling=plan.sampling,
        price=list(choice.price) if choice.price else None,
        window=min(filter(None, (plan.limits.context, run.model.context)), default=None),
        sandbox=toolkit.sandbox,
        system=system,
        example=examples,
        tools=list(toolkit.router.specs),
        coaching=plan.coaching,
        standby=choice.model if is_idle else None,
    )

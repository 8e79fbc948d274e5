"""Gather what a run needs: its tools, its servers and its model."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.coaching.examples import worked_example
from runner.engine.frontend import Watcher
from runner.engine.options import Options, Plan
from runner.engine.reach import reach
from runner.errors import SetupError, did_you_mean
from runner.goal.builtins import BUILTIN_TOOLS
from runner.goal.model import Goal, locate
from runner.models.choice import hint_for_unused_keys, public_url
from runner.models.connect import open_model
from runner.models.interface import Model
from runner.protocols import protocol_named
from runner.protocols.prompt import system_prompt
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Configured, ServerConnected, ToolSpec
from runner.toolbox.loading import python_tools
from runner.toolbox.router import Router
from runner.wording import one_line

if TYPE_CHECKING:
    from runner.toolbox.mcp.entry import Entry

_ANNOUNCED = {
    "tool_file": "Loading code from",
    "mcp_command": "Starting the MCP server",
    "mcp_url": "Connecting to the MCP server",
    "input": "Reading an input from outside the goal's folder:",
}


@dataclass
class Toolkit:
    router: Router
    task: str
    """The goal's own text, or its server's prompt."""
    attachments: list[str] = field(default_factory=list)
    servers: list[ServerConnected] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)


def announce_reach(goal: Goal, watcher: Watcher) -> None:
    for item in reach(goal):
        if item.kind in _ANNOUNCED:
            watcher.notice(f"{_ANNOUNCED[item.kind]} {item.detail}")


@asynccontextmanager
async def open_toolkit(
    goal: Goal,
    workspace: Workspace,
    options: Options,
    watcher: Watcher | None = None,
    *,
    resuming: bool = False,
) -> AsyncIterator[Toolkit]:
    """When `resuming`, the log has the first message, so no server is asked for its parts."""
    entries = _server_entries(goal, workspace, options, watcher or Watcher())
    tools = python_tools(goal, options.tools)
    async with AsyncExitStack() as stack:
        toolkit = Toolkit(Router(tools), goal.goal)
        if entries:
            from runner.toolbox.mcp import opening, servers

            live = await stack.enter_async_context(servers.connected(entries, workspace.root))
            served = servers.tools_of(live, toolkit.router.schemas)
            toolkit.router = Router([*tools, *served])
            toolkit.servers = [servers.event_for(connection, served) for connection in live]
            toolkit.secrets = [secret for entry in entries for secret in entry.secrets]
            if not resuming:
                toolkit.attachments = await opening.attachments(live, workspace)
            if goal.prompt and not resuming:
                source = next(one for one in live if one.name == goal.prompt.server)
                toolkit.task = await opening.prompt_text(source, goal.prompt, workspace)
        _require_known_approvals(goal, toolkit.router)
        if not resuming:  # By then the call may have been made.
            _require_callable_checks(goal, toolkit.router)
        yield toolkit


def _server_entries(
    goal: Goal, workspace: Workspace, options: Options, watcher: Watcher
) -> "list[Entry]":
    if not (goal.mcp or options.mcp_config):
        return []
    from runner.toolbox.mcp.config_file import announcement, config_entries
    from runner.toolbox.mcp.entry import goal_entries

    entries = goal_entries(goal, workspace.root, options.allow_env)
    if options.mcp_config:
        for entry in config_entries(
            options.mcp_config, workspace.root, options.allow_env, goal.mcp
        ):
            watcher.notice(announcement(entry))
            entries.append(entry)
    return entries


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
    offered = router.schemas
    return did_you_mean(name, offered) or f" Use one of: {one_line(', '.join(offered), 1000)}."


@asynccontextmanager
async def model_for(plan: Plan, shared: Model | None, watcher: Watcher) -> AsyncIterator[Model]:
    async with AsyncExitStack() as stack:
        if not (shared or plan.choice.model) and (hint := hint_for_unused_keys()):
            watcher.notice(hint)
        model = shared or await stack.enter_async_context(open_model(plan.choice))
        if plan.limits.cost is not None and not model.priced:
            raise SetupError(
                f"There is a cost limit, but the price of {model.name} is not known. Give it in "
                "dollars for a million tokens with --price INPUT,OUTPUT (or `price` in the goal), "
                "or lift the limit with --limit cost=none."
            )
        yield model


def configuration(
    goal: Goal, plan: Plan, model: Model, tools: Sequence[ToolSpec], sandbox: str | None, chore: str
) -> Configured:
    protocol, choice = protocol_named(plan.protocol), plan.choice
    return Configured(
        model=model.name,
        base_url=choice.base_url and public_url(choice.base_url),
        api_key_env=choice.api_key_env,
        protocol=protocol.name,
        sampling=plan.sampling,
        price=list(choice.price) if choice.price else None,
        window=plan.limits.context or model.context,
        sandbox=sandbox,
        system=system_prompt(goal, plan.config.preferences, protocol, tools),
        example=worked_example(protocol, tools, chore),
        tools=list(tools),
    )

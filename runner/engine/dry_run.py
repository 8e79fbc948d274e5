"""Set a goal up in a throwaway workspace, to see what the model would be offered."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.coaching.chores import chore_of
from runner.coaching.examples import worked_example
from runner.config import runs_dir_for
from runner.engine.options import Options, plan_for
from runner.engine.setup import Toolkit, open_toolkit
from runner.engine.workspaces import open_workspace
from runner.goal.model import Goal
from runner.goal.starting_files import populate
from runner.models.interface import Request
from runner.protocols import protocol_named
from runner.protocols.interface import Offer
from runner.protocols.prompt import file_list, system_prompt, user_prompt
from runner.sandbox.workspace import Workspace


async def toolkit_of(goal: Goal, options: Options) -> Toolkit:
    """For reading only: its servers have stopped."""
    async with _rehearsal(goal, options) as (toolkit, _):
        return toolkit


async def opening_request(goal: Goal, options: Options) -> Request:
    plan = plan_for(goal, options)
    protocol = protocol_named(plan.protocol)
    async with _rehearsal(goal, options) as (toolkit, workspace):
        tools = toolkit.router.specs
        task = user_prompt(toolkit.task, file_list(workspace, tools), toolkit.attachments)
        chore = chore_of(goal, toolkit.task, workspace)
    messages = [
        {
            "role": "system",
            "content": system_prompt(goal, plan.config.preferences, protocol, tools),
        },
        *worked_example(protocol, tools, chore),
        {"role": "user", "content": task},
    ]
    return protocol.request(messages, Offer(tools, "grammar"))


@asynccontextmanager
async def _rehearsal(goal: Goal, options: Options) -> AsyncIterator[tuple[Toolkit, Workspace]]:
    with TemporaryDirectory() as name:
        (Path(name) / "files").mkdir()
        workspace = open_workspace(goal, Path(name), None)
        populate(goal, workspace, exclude=[runs_dir_for(options.runs_dir)])
        async with open_toolkit(goal, workspace, options) as toolkit:
            yield toolkit, workspace

"""What a goal would offer, without running it."""

from runner.engine.launch import preview
from runner.engine.options import Options
from runner.engine.setup import Toolkit
from runner.goal.model import Goal


async def toolkit_of(goal: Goal, options: Options) -> Toolkit:
    return (await preview(goal, options))[0]

"""A part of a long goal, done by a run of its own."""

from runner import Context, ToolError, tool


@tool(scope="files", delegates=True, timeout=None)
async def delegate(goal: str, context: Context, inputs: list[str] = []) -> str:  # noqa: B006
    """Hand a large, separate part of the task to a helper with your tools and a fresh context.
    You get its answer and its changes to files. Its steps count as yours.

    Args:
        goal: All that it must know, since it sees nothing of this conversation.
        inputs: The files, folders or globs that it gets.
    """
    from runner.engine.delegation import hand_over

    if context.origin is None:
        raise ToolError("There is no run here to delegate from. Do the work yourself.")
    if not goal.strip():
        raise ToolError("goal is empty. Say what the helper is to do.")
    return await hand_over(*context.origin, goal, inputs)

"""Shell commands, confined to the workspace by the operating system."""

from typing import Any

from runner import Workspace, tool


# The sandbox has a time limit of its own, and unlike a tool's timeout it keeps the output.
@tool(timeout=None, scope="sandbox")
async def run_command(command: str, workspace: Workspace) -> Any:
    """Run a shell command in the workspace and return its exit status and output."""
    from runner.toolbox.tool import Output

    result = await workspace.run(command)
    printed = result.output.rstrip()
    return Output(
        f"Exit status {result.exit_code}\n{printed or '(no output)'}",
        structured={"exit_code": result.exit_code, "printed": printed},
    )

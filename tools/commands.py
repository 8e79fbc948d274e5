"""Shell commands, confined to the workspace by the operating system."""

from runner import Workspace, tool


# The sandbox has a time limit of its own, and unlike a tool's timeout it keeps the output.
@tool(timeout=None, scope="sandbox")
async def run_command(command: str, workspace: Workspace) -> str:
    """Run a shell command in the workspace and return its exit status and output."""
    result = await workspace.run(command)
    return f"Exit status {result.exit_code}\n{result.output.rstrip() or '(no output)'}"

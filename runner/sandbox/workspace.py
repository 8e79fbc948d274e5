"""A confined folder in which commands can run too: what a tool is given to work in."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.files.confined import ConfinedFiles

if TYPE_CHECKING:
    from runner.sandbox.process import CommandPolicy, CommandResult


class Workspace(ConfinedFiles):
    """`commands` says how commands are confined. Without it, none can run."""

    def __init__(
        self, root: Path, *, commands: "CommandPolicy | None" = None, **confinement: Any
    ) -> None:
        super().__init__(root, **confinement)
        self.commands = commands

    async def run(self, command: str) -> "CommandResult":
        """Run a shell command in this folder, confined by the operating system."""
        from runner.sandbox.execution import run_in_workspace

        return await run_in_workspace(self, command)

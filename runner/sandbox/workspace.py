"""A confined folder in which commands can run too: what a tool is given to work in."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.files.confined import ConfinedFiles

if TYPE_CHECKING:
    from runner.sandbox.commands import CommandPolicy, CommandResult


class Workspace(ConfinedFiles):
    """`commands` says how commands are confined. Without it, none can run."""

    def __init__(
        self, root: Path, *, commands: "CommandPolicy | None" = None, **confinement: Any
    ) -> None:
        super().__init__(root, **confinement)
        self.commands = commands

    async def run(self, command: str) -> "CommandResult":
        """Run a shell command in this folder, confined by the operating system."""
        from runner.sandbox.execution import in_thread, run_command

        return await in_thread(self, self.commands, command, partial(run_command, self))


async def run_on_copy(
    workspace: Workspace,
    command: str,
    *,
    extra_files: Mapping[str, str] = {},
    extra_inputs: Sequence[Path] = (),
) -> "CommandResult":
    """Run a command on a copy that is then thrown away, with extra files laid over the model's."""
    from runner.sandbox.execution import in_thread, run_check

    work = partial(run_check, workspace, files=extra_files, inputs=extra_inputs)
    return await in_thread(workspace, workspace.commands, command, work)

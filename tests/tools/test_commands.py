import asyncio

import pytest

from runner import ToolError, Workspace
from runner.sandbox.commands import CommandPolicy, choose_sandbox
from tools.scripts import run_command


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("echo out; echo err >&2; exit 2", "Exit status 2\nout\nerr"),
        ("true", "Exit status 0\n(no output)"),
    ],
)
def test_model_sees_the_exit_status_and_the_output(tmp_path, command, shown):
    workspace = Workspace(tmp_path, commands=CommandPolicy(choose_sandbox(unsafe=True)))
    assert asyncio.run(run_command(command, workspace)).text == shown


def test_workspace_without_a_policy_runs_nothing(tmp_path):
    with pytest.raises(ToolError, match="not enabled"):
        asyncio.run(run_command("touch ran", Workspace(tmp_path)))
    assert not (tmp_path / "ran").exists()

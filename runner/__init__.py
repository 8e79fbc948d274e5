"""Run a goal with any language model, until checks prove it done."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runner.errors import SetupError, ToolError

if TYPE_CHECKING:
    from runner.api import arun, run
    from runner.goal.model import Goal
    from runner.result import Result
    from runner.sandbox.workspace import Workspace
    from runner.toolbox.context import Context
    from runner.toolbox.tool import tool

__all__ = [
    "Context",
    "Goal",
    "Result",
    "SetupError",
    "ToolError",
    "Workspace",
    "arun",
    "run",
    "tool",
]

# Loaded on first use, so that `runner --help` pays for none of them.
_HOMES = {
    "Context": "runner.toolbox.context",
    "Goal": "runner.goal.model",
    "Result": "runner.result",
    "Workspace": "runner.sandbox.workspace",
    "arun": "runner.api",
    "run": "runner.api",
    "tool": "runner.toolbox.tool",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

"""Run a goal with any language model, until checks prove it done."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runner.errors import SetupError, ToolError

if TYPE_CHECKING:
    from runner.api import accept, afollow_up, apply, aresume, arun, follow_up, resume, run, save
    from runner.formats.textfile import TextFile
    from runner.goal.model import Goal
    from runner.result import Result
    from runner.sandbox.workspace import Workspace
    from runner.toolbox.tool import Context, tool

__all__ = [
    "Context",
    "Goal",
    "Result",
    "SetupError",
    "TextFile",
    "ToolError",
    "Workspace",
    "accept",
    "afollow_up",
    "apply",
    "aresume",
    "arun",
    "follow_up",
    "resume",
    "run",
    "save",
    "tool",
]

# Loaded on first use, so that `runner --help` pays for none of them. The rest are in api.
_HOMES = {
    "Context": "runner.toolbox.tool",
    "Goal": "runner.goal.model",
    "Result": "runner.result",
    "TextFile": "runner.formats.textfile",
    "Workspace": "runner.sandbox.workspace",
    "tool": "runner.toolbox.tool",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "runner.api")), name)

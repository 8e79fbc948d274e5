"""What `runner serve` offers: a confined folder, the tools that work in it, and goals."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.config import config_path, load_config, runs_dir_for
from runner.engine.options import Options
from runner.engine.workspaces import own_folder, protected_paths
from runner.errors import SetupError
from runner.goal.builtins import BUILTIN_TOOLS
from runner.goal.loader import load_template
from runner.goal.model import Limits
from runner.sandbox.commands import CommandPolicy, choose_sandbox
from runner.sandbox.workspace import Workspace
from runner.serve.goals import ServedGoal
from runner.steplog.events import FINISH
from runner.toolbox.context import Context
from runner.toolbox.loading import builtin_tools, is_confined
from runner.toolbox.mcp.schemas import free_name, portable
from runner.toolbox.router import Router
from runner.views.terminal import safe

_PAGE_CHARS = 20_000
_GOAL_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Offering:
    workspace: Workspace
    router: Router
    context: Context
    goals: dict[str, ServedGoal]
    options: Options
    runs_dir: Path


def offering_for(folder: Path | None, goals_dir: Path | None, options: Options) -> Offering:
    Limits().overridden(options.limits)  # A bad flag is refused now, not at the first call.
    runs_dir = runs_dir_for(options.runs_dir).resolve()
    goals_dir = goals_dir and goals_dir.expanduser()
    goals = _goals_in(goals_dir) if goals_dir else {}
    # A client that could write among the goals could have anything run with the user's rights.
    protected = [runs_dir, config_path(), *filter(None, [goals_dir, options.mcp_config])]
    for served in goals.values():
        protected += protected_paths(served.preview, runs_dir)
    commands = _command_policy(options)
    workspace = Workspace(
        _root(folder, runs_dir), protected=protected, own_folder=True, commands=commands
    )
    tools = [tool for tool in builtin_tools() if not tool.spec.asks_person]
    if not commands and (names := [tool.spec.name for tool in tools if is_confined(tool.spec)]):
        tell(f"No sandbox works here, so these tools are left out: {', '.join(names)}.")
        tools = [tool for tool in tools if tool.spec.name not in names]
    return Offering(
        workspace,
        Router(tools),
        Context(page_chars=_PAGE_CHARS, settings=load_config().settings),
        goals,
        replace(options, runs_dir=runs_dir),
        runs_dir,
    )


def tell(message: str) -> None:
    """Stdout may be the protocol's."""
    with suppress(OSError):
        print(safe(message), file=sys.stderr, flush=True)


def _root(named: Path | None, runs_dir: Path) -> Path:
    if named is None:
        named = runs_dir / "served"
        try:
            named.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot make {named}: {error.strerror}. Pass --workspace and --runs-dir."
            ) from None
    return own_folder(named, runs_dir)


def _command_policy(options: Options) -> CommandPolicy | None:
    try:
        return CommandPolicy(choose_sandbox(unsafe=options.unsafe_no_sandbox))
    except SetupError:
        return None


def _goals_in(folder: Path) -> dict[str, ServedGoal]:
    if not folder.is_dir():
        raise SetupError(f"--goals: {folder} is not a folder. Name the one with your goal files.")
    goals: dict[str, ServedGoal] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() not in _GOAL_SUFFIXES or path.name.startswith("."):
            continue
        try:
            served = ServedGoal.of(load_template(path))
        except SetupError as error:
            tell(f"Left out: {error}")
            continue
        name, reserved = portable(served.title), (*BUILTIN_TOOLS, FINISH)
        goals[free_name(f"goal_{name}" if name in reserved else name, goals)] = served
    if not goals:
        raise SetupError(f"--goals: {folder} holds no valid goal. `runner init` writes one.")
    return goals

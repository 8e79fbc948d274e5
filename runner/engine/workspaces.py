"""The workspace of a run, with its protections and its sandbox."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from runner.bundle import DEFAULT_TOOLS
from runner.config import config_path, token_folder
from runner.errors import SetupError
from runner.files.credentials import withhold_credentials
from runner.files.inputs import find_input, named_inputs
from runner.files.snapshots import SnapshotStore
from runner.goal.model import Goal
from runner.goal.recipe import recipe_path
from runner.sandbox.workspace import Workspace
from runner.steplog.folders import SNAPSHOTS, files_of
from runner.steplog.reader import LOG_NAME, LogReader, read_log
from runner.steplog.timeline import own_changes
from runner.toolbox.loading import builtin_tools, is_confined
from runner.toolbox.sibling_modules import imported_modules

_MEGABYTE = 1024**2
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


def needs_sandbox(goal: Goal) -> bool:
    """Whether the goal cannot run without one. Default tools only use one that works."""
    listed = builtin_tools(goal.tools or ())
    return any(is_confined(tool.spec) for tool in listed) or any(c.command for c in goal.checks)


def sandbox_for(goal: Goal, *, unsafe: bool, has_own_tools: bool = False) -> str | None:
    """The sandbox's name, if commands may be run. A user's tool may call `Workspace.run` too."""
    offered = builtin_tools(DEFAULT_TOOLS if goal.tools is None else goal.tools)
    uses_one = any(tool.spec.scope == "sandbox" for tool in offered)
    if not (uses_one or needs_sandbox(goal) or has_own_tools or goal.tool_files):
        return None
    from runner.sandbox.commands import NoSandbox, choose_sandbox
    from runner.sandbox.project import installed

    try:
        sandbox = choose_sandbox(unsafe=unsafe)
    except NoSandbox:
        if needs_sandbox(goal):
            raise
        return None
    # What is wrong with these is said before the first step, not in the middle of the run.
    for key, names in (("read", goal.sandbox.read), ("path", goal.sandbox.path)):
        for path in _paths(goal, names):
            if not os.access(path, os.R_OK):
                raise SetupError(f"sandbox.{key}: {path} cannot be read. Correct or remove it.")
    installed(goal.packages)
    return sandbox


def _paths(goal: Goal, names: Sequence[str]) -> tuple[Path, ...]:
    paths = (goal.folder / os.path.expanduser(name) for name in names)  # noqa: PTH111
    return tuple(Path(os.path.normpath(path)) for path in paths)


def full_path(named: Path) -> Path:
    """Unlike `Path`'s own methods, this bears with a loop of links or an unknown `~user`."""
    return Path(os.path.realpath(os.path.expanduser(named)))  # noqa: PTH111


def own_folder(named: Path, runs_dir: Path) -> Path:
    root = full_path(named)
    if not root.is_dir():
        raise SetupError(f"--workspace: {named} is not a folder. Create it, or name another.")
    if root == runs_dir.resolve():
        raise SetupError(
            f"--workspace: {named} is also the runs folder, whose logs the model must not see. "
            "Name another place for them with --runs-dir."
        )
    if root.parent == runs_dir.resolve() and (root / LOG_NAME).exists():
        raise SetupError(
            f"--workspace: {named} is a run's folder, whose log the model must not see. "
            "Use `runner resume` or `runner fork` to go on from that run."
        )
    return root


def open_workspace(
    goal: Goal,
    folder: Path,
    own: Path | None,
    sandbox: str | None = None,
    *,
    mcp_configs: Sequence[str | Path] = (),
) -> Workspace:
    """The workspace of the run in `folder`: the user's `own` folder, or else the run's `files/`.

    Paths outside it are protected too, since they may lie in a folder that commands can read.
    """
    servers = [Path(config) for config in mcp_configs]
    commands = None
    if sandbox:
        from runner.sandbox.commands import CommandPolicy

        caps = goal.sandbox.model_dump(include={"network", "seconds", "memory_mb", "file_mb"})
        commands = CommandPolicy(
            sandbox,  # type: ignore[arg-type]
            read=_paths(goal, goal.sandbox.read),
            path=_paths(goal, goal.sandbox.path),
            packages=tuple(goal.packages),
            **caps,
        )
    workspace = Workspace(
        own or folder / "files",
        protected=[*_hidden_paths(goal, folder.parent), *servers],
        withheld=[*_private_paths(goal, folder.parent), *servers],
        read_only=[*goal.read_only, *(_imported_code(goal, full_path(own)) if own else ())],
        own_folder=own is not None,
        quota_bytes=int(goal.sandbox.quota_mb * _MEGABYTE),
        commands=commands,
    )
    if own:
        root, named = workspace.root, named_inputs(goal.folder, goal.inputs)
        # An input from elsewhere is copied in under its own name.
        workspace.area.named = {
            path.relative_to(root).as_posix() if root in path.parents else path.name
            for path in named
        }
        withhold_credentials(workspace.area, lambda: {*goal.files, *_own_files(folder)})
    return workspace


def _own_files(folder: Path) -> list[str]:
    """What the run in `folder` has changed so far."""
    with suppress(SetupError, OSError):
        if (folder / LOG_NAME).exists() and (state := read_log(folder).state).snapshots:
            return [c.path for c in own_changes(state, SnapshotStore(folder / SNAPSHOTS))]
    return []


def protected_paths(goal: Goal, runs_dir: Path) -> list[Path]:
    """The logs, and whatever would give away the checks or run with the user's rights next time."""
    files = (file for m in _modules(goal) for file in (Path(f"{m}.py"), m / "__init__.py"))
    return [*_hidden_paths(goal, runs_dir), *filter(os.path.exists, files)]


def _code_files(goal: Goal) -> list[Path]:
    return [*_paths(goal, goal.tool_files), *goal.check_files]


def _modules(goal: Goal) -> list[Path]:
    tool_files = map(full_path, _code_files(goal))
    return sorted({module for file in tool_files for module in imported_modules(file)})


def _imported_code(goal: Goal, root: Path) -> Iterator[str]:
    """Patterns for what tool files import. It stays readable, as the project may use it too."""
    for module in _modules(goal):
        if root in module.parents:
            stem = glob.escape(module.relative_to(root).as_posix())
            for ending in (".py", ".so", ".*.so", ".pyd", "/__init__.*"):
                yield stem + ending


def _hidden_paths(goal: Goal, runs_dir: Path) -> list[Path]:
    hidden = [
        path
        for check in goal.checks
        for pattern in check.inputs
        for path in find_input(goal.folder, pattern)
    ]
    return [*_private_paths(goal, runs_dir), *_code_files(goal), *_server_scripts(goal), *hidden]


def _private_paths(goal: Goal, runs_dir: Path) -> list[Path]:
    return [
        runs_dir,
        config_path(),
        token_folder(),
        *filter(None, [goal.source, recipe_path(goal)]),
    ]


def _server_scripts(goal: Goal) -> Iterator[Path]:
    for server in goal.mcp.values():
        if server.command and "/" in server.command:
            yield goal.folder / server.command
        scripts = (word for word in server.args if word.endswith(_SCRIPT_SUFFIXES))
        yield from (goal.folder / (server.cwd or ".") / script for script in scripts)


def workspace_of(
    past: LogReader, goal: Goal, sandbox: str | None = None, new_config: str | None = None
) -> Workspace:
    """The run's workspace. Its own `files/`, if a copy or a clean-up lost it, is made again."""
    state, folder = past.state, past.path.parent
    root, is_users = files_of(folder, state), bool(state.started.workspace)
    if is_users and not root.is_dir():
        raise SetupError(
            f"Run {folder.name} worked in {root}, which is gone. Put that back, or go on from "
            f"the stored files with `runner fork {folder.name}`."
        )
    if not root.exists():
        root.mkdir()
        if state.snapshots:
            SnapshotStore(folder / SNAPSHOTS).restore(state.snapshot_id, into=Workspace(root))
    configs = [*state.mcp_configs, *filter(None, [new_config])]
    return open_workspace(goal, folder, root if is_users else None, sandbox, mcp_configs=configs)

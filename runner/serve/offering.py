"""What `runner serve` offers: a confined folder, the tools that work in it, and goals."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mcp import types

from runner.config import config_path, load_config, runs_dir_for, token_folder
from runner.engine.launch import preview
from runner.engine.options import Options
from runner.engine.workspaces import own_folder, protected_paths
from runner.errors import SetupError
from runner.files.credentials import withheld_notice, withhold_credentials
from runner.files.workspace import Workspace
from runner.goal.builtins import BUILTIN_TOOLS
from runner.goal.loader import Template, load_template
from runner.goal.model import Goal, Limits
from runner.sandbox.commands import CommandPolicy, choose_sandbox
from runner.steplog.events import FINISH
from runner.steplog.folders import make_private_folder
from runner.toolbox.loading import builtin_tools, is_confined
from runner.toolbox.mcp.schemas import free_name, portable
from runner.toolbox.router import Router
from runner.toolbox.tool import Context
from runner.views.terminal import safe
from runner.wording import one_line

_PAGE_CHARS = 20_000
_GOAL_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class ServedGoal:
    template: Template
    preview: Goal
    """With `<name>` for each parameter that has no default."""

    @classmethod
    def of(cls, template: Template) -> "ServedGoal":
        return cls(template, template.preview())

    @property
    def title(self) -> str:
        return self.preview.name

    @property
    def summary(self) -> str:
        prompt = self.preview.prompt
        written = f'Follow the prompt "{prompt.name}".' if prompt else self.template.data["goal"]
        return one_line(str(written), 600)

    def tool(self, name: str) -> types.Tool:
        properties = {
            parameter: {"type": "string"} | self._default(parameter)
            for parameter in self.template.parameters
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        return types.Tool(
            name=name,
            title=self.title,
            description=f"Run this goal and report how it ended: {self.summary}",
            input_schema=schema | {"required": self.template.required},
        )

    def prompt(self, name: str) -> types.Prompt:
        arguments = [
            types.PromptArgument(name=parameter, required=default is None)
            for parameter, default in self.template.parameters.items()
        ]
        return types.Prompt(
            name=name, title=self.title, description=self.summary, arguments=arguments
        )

    def resolve(self, arguments: Mapping[str, Any]) -> Goal:
        for name, value in arguments.items():
            if isinstance(value, dict | list):
                raise SetupError(f'The argument "{name}" must be text.')
        if missing := [name for name in self.template.required if arguments.get(name) is None]:
            raise SetupError(f'The argument "{missing[0]}" is missing. Give it a value.')
        return self.template.resolve(arguments)

    async def text(self, arguments: Mapping[str, Any], options: Options) -> str:
        """The task for the client's own model. The checks stay out of it."""
        # A client's form sends an optional field that was left blank as "".
        required = self.template.required
        goal = self.resolve({k: v for k, v in arguments.items() if v or k in required})
        task = (await preview(goal, options))[0].task if goal.prompt else goal.goal
        rules = "\n- ".join(["Constraints:", *goal.constraints]) if goal.constraints else None
        return "\n\n".join(part.strip() for part in (goal.persona, task, rules) if part)

    def _default(self, parameter: str) -> dict[str, str]:
        default = self.template.parameters[parameter]
        is_shown = default is not None and parameter not in self.template.secret_parameters
        return {"default": str(default)} if is_shown else {}


@dataclass(frozen=True)
class Offering:
    workspace: Workspace
    router: Router
    context: Context
    goals: dict[str, ServedGoal]
    options: Options
    runs_dir: Path

    def files(self) -> Workspace:
        """The workspace as a client may see it now: keys come into a folder while it is served."""
        area, told = self.workspace.area, set(self.workspace.area.credentials)
        withhold_credentials(area)
        if new := [path for path in area.credentials if path not in told]:
            tell(withheld_notice(new))
        return self.workspace


def offering_for(folder: Path | None, goals_dir: Path | None, options: Options) -> Offering:
    Limits().overridden(options.limits)  # A bad flag is refused now, not at the first call.
    runs_dir = runs_dir_for(options.runs_dir).resolve()
    goals_dir = goals_dir and goals_dir.expanduser()
    goals = _goals_in(goals_dir) if goals_dir else {}
    # A client that could write among the goals could have anything run with the user's rights.
    protected = [runs_dir, config_path(), token_folder()]
    protected += filter(None, [goals_dir, options.mcp_config])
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
            if not runs_dir.exists():  # In `served` itself, the mark would hide every file.
                make_private_folder(runs_dir)
            named.mkdir(mode=0o700, exist_ok=True)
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
        if (
            path.suffix.lower() not in _GOAL_SUFFIXES
            or path.match(".*")
            or path.match("*.recipe.*")
        ):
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

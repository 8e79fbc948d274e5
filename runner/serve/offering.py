"""What `runner serve` offers: a confined folder, the tools that work in it, goals and files."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from mimetypes import guess_type
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from mcp import types

from runner.bundle import BUILTIN_TOOLS
from runner.charset import BinaryData, decode
from runner.config import config_path, load_config, runs_dir_for, token_folder
from runner.engine.launch import preview
from runner.engine.options import Options
from runner.engine.workspaces import own_folder, protected_paths
from runner.errors import SetupError, ToolError
from runner.files.credentials import withheld_notice, withhold_credentials
from runner.goal.loader import load_template
from runner.goal.model import Goal, GoalTemplate
from runner.goal.sections import Limits
from runner.goal.written import goal_files_in
from runner.sandbox.commands import CommandPolicy, choose_sandbox
from runner.sandbox.workspace import Workspace
from runner.steplog.events import FINISH
from runner.steplog.folders import make_private_folder, run_folders
from runner.steplog.reader import LOG_NAME
from runner.toolbox.loading import builtin_tools, is_confined
from runner.toolbox.mcp.schemas import free_name, portable
from runner.toolbox.router import Router
from runner.toolbox.tool import Context
from runner.views.terminal import tell
from runner.wording import one_line

_PAGE_CHARS = 20_000
_RESOURCES_A_PAGE = 200
_LARGEST_RESOURCE = 16 * 1024**2
_LOG_TYPE = "application/jsonl"
RUN_ID = r"\w[\w.-]{0,200}"
_URI = re.compile(rf"runner://(?:runs/(?P<run>{RUN_ID})/)?(?:log|files/(?P<path>.+))")
URI_TEMPLATES = {
    "runner://files/{+path}": "A file in the workspace",
    "runner://runs/{run_id}/log": "A run's step log",
    "runner://runs/{run_id}/files/{+path}": "A file of a run",
}


class ServedGoal:
    def __init__(self, template: GoalTemplate) -> None:
        self.template = template
        self.preview = template.preview()
        """With `<name>` for each parameter that has no default."""
        self.title, prompt = self.preview.name, self.preview.prompt
        written = f'Follow the prompt "{prompt.name}".' if prompt else template.data["goal"]
        self.summary = one_line(str(written), 600)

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

    def resources(self, cursor: str | None) -> types.ListResourcesResult:
        """A page of them. Raises `ToolError`."""
        if not re.fullmatch(r"[0-9]{0,9}", cursor or ""):
            raise ToolError("The cursor is not one of ours. List again from the start.")
        start = int(cursor or 0)
        end = start + _RESOURCES_A_PAGE
        rest = islice(self._all_resources(), start, None)
        page = list(islice(rest, _RESOURCES_A_PAGE))
        next_cursor = str(end) if next(rest, None) else None
        return types.ListResourcesResult(resources=page, next_cursor=next_cursor)

    def read(self, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
        """Raises `ToolError`."""
        workspace, path = self._locate(uri)
        with workspace.open(path) as file:
            data = file.read(_LARGEST_RESOURCE + 1)
        if len(data) > _LARGEST_RESOURCE:
            raise ToolError(
                f"{uri} is over {_LARGEST_RESOURCE >> 20} MB. Page through it with a tool."
            )
        kind = _LOG_TYPE if path == LOG_NAME else guess_type(path)[0]
        if kind != "application/pdf":  # A PDF can pass for text.
            with suppress(BinaryData):
                text, kind = decode(data).text, kind or "text/plain"
                return types.TextResourceContents(uri=uri, text=text, mime_type=kind)
        blob = base64.b64encode(data).decode()
        return types.BlobResourceContents(uri=uri, blob=blob, mime_type=kind)

    def _all_resources(self) -> Iterator[types.Resource]:
        for entry in self.files().entries(recursive=True):
            if entry.kind == "file":
                name, uri = entry.path.encode(errors="replace").decode(), file_uri(entry.path)
                kind = guess_type(name)[0]
                yield types.Resource(uri=uri, name=name, size=entry.size, mime_type=kind)
        for folder in reversed(run_folders(self.runs_dir)):
            name = f"{folder.name}/{LOG_NAME}"
            yield types.Resource(uri=log_uri(folder.name), name=name, mime_type=_LOG_TYPE)

    def _locate(self, uri: str) -> tuple[Workspace, str]:
        named = _URI.fullmatch(uri)
        if not named or not (named["run"] or named["path"]):
            raise ToolError(f"There is no such resource. Use one of: {', '.join(URI_TEMPLATES)}.")
        path = unquote(named["path"] or LOG_NAME, errors="surrogateescape")
        if not named["run"]:
            return self.files(), path
        folder: Path = self.runs_dir / named["run"]
        root = folder / "files" if named["path"] else folder
        if not ((folder / LOG_NAME).is_file() and root.is_dir()):
            raise ToolError(f'There is no such resource for a run called "{folder.name}".')
        return Workspace(root), path


def log_uri(run_id: str) -> str:
    return f"runner://runs/{run_id}/log"


def file_uri(path: str, run_id: str | None = None) -> str:
    owner = f"runs/{run_id}/" if run_id else ""
    return f"runner://{owner}files/{quote(path, errors='surrogateescape')}"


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
    tools = [tool for tool in tools if "delegates" not in tool.traits]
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
    for path in goal_files_in(folder):
        try:
            served = ServedGoal(load_template(path))
        except SetupError as error:
            tell(f"Left out: {error}")
            continue
        name, reserved = portable(served.title), (*BUILTIN_TOOLS, FINISH)
        goals[free_name(f"goal_{name}" if name in reserved else name, goals)] = served
    if not goals:
        raise SetupError(f"--goals: {folder} holds no valid goal. `runner init` writes one.")
    return goals

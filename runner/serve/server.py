"""Answer MCP requests for an `Offering`'s tools, prompts and resources."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from runner.charset import BinaryData, decode
from runner.errors import SetupError, ToolError, did_you_mean
from runner.files.workspace import Workspace
from runner.result import Result
from runner.serve.offering import Offering
from runner.serve.runs import Handle, Runs
from runner.steplog.events import Call
from runner.steplog.folders import run_folders
from runner.steplog.reader import LOG_NAME
from runner.threads import in_thread
from runner.toolbox.mcp.schemas import free_name

Request = ServerRequestContext[Any]

_LINKED_FILES = 20
_RUN_ARGUMENT = {
    "type": "object",
    "properties": {"run_id": {"type": "string", "description": "As the goal's tool returned it."}},
    "required": ["run_id"],
}

LARGEST = 16 * 1024**2
_PAGE = 200
_LOG_TYPE = "application/jsonl"
_URI = re.compile(r"runner://(?:runs/(?P<run>\w[\w.-]{0,200})/)?(?:log|files/(?P<path>.+))")

TEMPLATES = {
    "runner://files/{+path}": "A file in the workspace",
    "runner://runs/{run_id}/log": "A run's step log",
    "runner://runs/{run_id}/files/{+path}": "A file of a run",
}


def server_for(offering: Offering, runs: Runs) -> Server[Any]:
    handlers = _Handlers(offering, runs)
    return Server(
        "goal-runner",
        version=version("goal-runner"),
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_templates,
        on_read_resource=handlers.read_resource,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
    )


class _Handlers:
    def __init__(self, offering: Offering, runs: Runs) -> None:
        self._offering = offering
        self._goals = offering.goals
        self._runs = runs
        self._specs = {spec.name: spec for spec in offering.router.specs if spec.origin != "runner"}
        # A user's goal keeps its name, so these two give way.
        self._status = free_name("run_status", self._goals)
        self._cancel = free_name("cancel_run", self._goals)

    async def list_tools(self, request: Request, params: object) -> types.ListToolsResult:
        builtins = [
            types.Tool(
                name=name,
                description=spec.description,
                input_schema=spec.parameters,
                annotations=types.ToolAnnotations(
                    read_only_hint=spec.read_only, open_world_hint=bool(spec.network)
                ),
            )
            for name, spec in self._specs.items()
        ]
        goals = [served.tool(name) for name, served in self._goals.items()]
        status = types.Tool(
            name=self._status,
            description="Wait a while for a goal that is still running, and report how it stands.",
            input_schema=_RUN_ARGUMENT,
            annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )
        cancel = types.Tool(
            name=self._cancel,
            description="Stop a goal that is still running. Its work so far is kept.",
            input_schema=_RUN_ARGUMENT,
        )
        return types.ListToolsResult(tools=builtins + goals + ([status, cancel] if goals else []))

    async def call_tool(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, arguments, offering = params.name, params.arguments or {}, self._offering
        if name in self._specs:
            call = Call("served", name, arguments)
            files = await in_thread(offering.files)
            done = await offering.router.call(0, call, files, offering.context)
            return types.CallToolResult(content=[_text(done.output)], is_error=not done.ok)
        if name not in (*self._goals, self._status, self._cancel):
            near = did_you_mean(name, [*self._specs, *self._goals])
            raise MCPError(types.INVALID_PARAMS, f'There is no tool "{name}".{near}')
        run_id, report = str(arguments.get("run_id", "")).strip(), request.session.report_progress
        try:
            if name == self._cancel:
                return _outcome(await self._runs.cancel(run_id), is_error=False)
            if name == self._status:
                found = await self._runs.follow(run_id, report)
            else:
                found = await self._runs.begin(self._goals[name].resolve(arguments), report)
        except SetupError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        if isinstance(found, Result):
            return _outcome(found, is_error=not found.ok)
        # A client that knows nothing of handles must not take one for the goal's success.
        return self._still_running(found, is_error=name in self._goals)

    def _still_running(self, handle: Handle, *, is_error: bool) -> types.CallToolResult:
        text = (
            f"running: The goal is not done yet, and goes on. Do not start it again. Call "
            f'{self._status} with run_id "{handle.run_id}" until it has ended, or {self._cancel} '
            f"to stop it.\n\nLatest: {handle.latest}"
        )
        structured = {"status": "running", "run_id": handle.run_id}
        return types.CallToolResult(
            content=[_text(text)], structured_content=structured, is_error=is_error
        )

    async def list_resources(
        self, request: Request, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cursor = params.cursor if params else None
        with _as_protocol_error():
            return await in_thread(lambda: listing(self._offering, cursor))

    async def list_templates(
        self, request: Request, params: object
    ) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(uri_template=template, name=name)
            for template, name in TEMPLATES.items()
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _as_protocol_error():
            contents = await in_thread(lambda: read(self._offering, params.uri))
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(self, request: Request, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(
            prompts=[served.prompt(name) for name, served in self._goals.items()]
        )

    async def get_prompt(
        self, request: Request, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        if params.name not in self._goals:
            near = did_you_mean(params.name, self._goals)
            raise MCPError(types.INVALID_PARAMS, f'There is no prompt "{params.name}".{near}')
        with _as_protocol_error():
            served = self._goals[params.name]
            text = await served.text(params.arguments or {}, self._offering.options)
        message = types.PromptMessage(role="user", content=_text(text))
        return types.GetPromptResult(messages=[message])


def _outcome(result: Result, *, is_error: bool) -> types.CallToolResult:
    run_id = result.run_id
    detail = result.answer if result.ok else result.reason
    files = result.log.with_name("files")
    entries = Workspace(files).entries(recursive=True) if files.is_dir() else ()
    paths = islice((e.path for e in entries if e.kind == "file"), _LINKED_FILES)
    uris = [log_uri(run_id), *(file_uri(path, run_id) for path in paths)]
    # Plain text, since a client of an early revision refuses a result with resource links.
    text = "\n".join([f"{result.status}: {detail}", "", f"Run {run_id} left:", *uris])
    return types.CallToolResult(
        content=[_text(text)], structured_content=result.to_dict(), is_error=is_error
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text.encode(errors="replace").decode())


@contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except (ToolError, SetupError) as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None


def log_uri(run_id: str) -> str:
    return f"runner://runs/{run_id}/log"


def file_uri(path: str, run_id: str | None = None) -> str:
    owner = f"runs/{run_id}/" if run_id else ""
    return f"runner://{owner}files/{quote(path, errors='surrogateescape')}"


def listing(offering: Offering, cursor: str | None) -> types.ListResourcesResult:
    if not re.fullmatch(r"[0-9]{0,9}", cursor or ""):
        raise ToolError("The cursor is not one of ours. List again from the start.")
    start = int(cursor or 0)
    found = list(islice(_everything(offering), start, start + _PAGE + 1))
    next_cursor = str(start + _PAGE) if len(found) > _PAGE else None
    return types.ListResourcesResult(resources=found[:_PAGE], next_cursor=next_cursor)


def _everything(offering: Offering) -> Iterator[types.Resource]:
    for entry in offering.files().entries(recursive=True):
        if entry.kind == "file":
            name = entry.path.encode(errors="replace").decode()
            yield types.Resource(
                uri=file_uri(entry.path), name=name, size=entry.size, mime_type=_type_of(name)
            )
    for folder in reversed(run_folders(offering.runs_dir)):
        name = f"{folder.name}/{LOG_NAME}"
        yield types.Resource(uri=log_uri(folder.name), name=name, mime_type=_LOG_TYPE)


def read(offering: Offering, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    """Raises `ToolError`."""
    workspace, path = _locate(offering, uri)
    with workspace.open(path) as file:
        data = file.read(LARGEST + 1)
    if len(data) > LARGEST:
        raise ToolError(f"{uri} is over {LARGEST // 1024**2} MB. Page through it with a tool.")
    kind = _LOG_TYPE if path == LOG_NAME else _type_of(path)
    if kind != "application/pdf":  # A PDF can pass for text.
        with suppress(BinaryData):
            text = decode(data).text
            return types.TextResourceContents(uri=uri, text=text, mime_type=kind or "text/plain")
    return types.BlobResourceContents(uri=uri, blob=base64.b64encode(data).decode(), mime_type=kind)


def _locate(offering: Offering, uri: str) -> tuple[Workspace, str]:
    named = _URI.fullmatch(uri)
    if not named or not (named["run"] or named["path"]):
        raise ToolError(f"There is no such resource. Use one of: {', '.join(TEMPLATES)}.")
    path = unquote(named["path"] or LOG_NAME, errors="surrogateescape")
    if not named["run"]:
        return offering.files(), path
    folder: Path = offering.runs_dir / named["run"]
    root = folder / "files" if named["path"] else folder
    if not ((folder / LOG_NAME).is_file() and root.is_dir()):
        raise ToolError(f'There is no such resource for a run called "{folder.name}".')
    return Workspace(root), path


def _type_of(path: str) -> str | None:
    return mimetypes.guess_type(path)[0]

"""Answer MCP requests from an `Offering`."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from runner.errors import SetupError, ToolError, did_you_mean
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.serve import resources
from runner.serve.offering import Offering
from runner.serve.runs import Runs
from runner.steplog.events import FINISH, Call
from runner.threads import in_thread

Request = ServerRequestContext[Any]

_LINKED_FILES = 20
_WEB_TOOLS = ("fetch_url", "get_weather")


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
        self._specs = {spec.name: spec for spec in offering.router.specs if spec.name != FINISH}

    async def list_tools(self, request: Request, params: object) -> types.ListToolsResult:
        builtins = [
            types.Tool(
                name=name,
                description=spec.description,
                input_schema=spec.parameters,
                annotations=types.ToolAnnotations(
                    read_only_hint=spec.read_only, open_world_hint=name in _WEB_TOOLS
                ),
            )
            for name, spec in self._specs.items()
        ]
        goals = [served.tool(name) for name, served in self._goals.items()]
        return types.ListToolsResult(tools=builtins + goals)

    async def call_tool(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name, arguments, offering = params.name, params.arguments or {}, self._offering
        if name in self._specs:
            call = Call("served", name, arguments)
            done = await offering.router.call(0, call, offering.workspace, offering.context)
            return types.CallToolResult(content=[_text(done.output)], is_error=not done.ok)
        if name not in self._goals:
            near = did_you_mean(name, [*self._specs, *self._goals])
            raise MCPError(types.INVALID_PARAMS, f'There is no tool "{name}".{near}')
        try:
            goal = self._goals[name].resolve(arguments)
            return _outcome(await self._runs.run(goal, request.session.report_progress))
        except SetupError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)

    async def list_resources(
        self, request: Request, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cursor = params.cursor if params else None
        with _as_protocol_error():
            return await in_thread(lambda: resources.listing(self._offering, cursor))

    async def list_templates(
        self, request: Request, params: object
    ) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(uri_template=template, name=name)
            for template, name in resources.TEMPLATES.items()
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _as_protocol_error():
            contents = await in_thread(lambda: resources.read(self._offering, params.uri))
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


def _outcome(result: Result) -> types.CallToolResult:
    run_id = result.run_id
    detail = result.answer if result.ok else result.reason
    entries = Workspace(result.workspace).entries(recursive=True)
    paths = islice((e.path for e in entries if e.kind == "file"), _LINKED_FILES)
    uris = [resources.log_uri(run_id), *(resources.file_uri(path, run_id) for path in paths)]
    # Plain text, since a client of an early revision refuses a result with resource links.
    text = "\n".join([f"{result.status}: {detail}", "", f"Run {run_id} left:", *uris])
    return types.CallToolResult(
        content=[_text(text)], structured_content=result.to_dict(), is_error=not result.ok
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text.encode(errors="replace").decode())


@contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except (ToolError, SetupError) as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None

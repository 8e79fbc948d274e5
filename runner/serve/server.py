"""The MCP server for an `Offering`, over stdio, or over HTTP behind its guards."""

import asyncio
import hmac
import ipaddress
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stdout,
)
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import islice
from typing import Any, cast

import uvicorn
from filelock import FileLock
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from runner.atomic import replacing
from runner.config import token_folder
from runner.errors import SetupError, ToolError, did_you_mean
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.serve.offering import URI_TEMPLATES, Offering, file_uri, log_uri
from runner.serve.runs import Handle, Runs
from runner.steplog.events import Call
from runner.threads import in_thread
from runner.toolbox.mcp.schemas import free_name
from runner.views.terminal import take_stdin, tell

_Request = ServerRequestContext[Any]
_LINKED_FILES = 20
_RUN_ARGUMENT = {
    "type": "object",
    "properties": {"run_id": {"type": "string", "description": "As the goal's tool returned it."}},
    "required": ["run_id"],
}

TOKEN_VARIABLE = "RUNNER_SERVE_TOKEN"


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

    async def list_tools(self, request: _Request, params: object) -> types.ListToolsResult:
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
        self, request: _Request, params: types.CallToolRequestParams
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
        self, request: _Request, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        cursor = params.cursor if params else None
        with _as_protocol_error():
            return await in_thread(lambda: self._offering.resources(cursor))

    async def list_templates(
        self, request: _Request, params: object
    ) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(uri_template=template, name=name)
            for template, name in URI_TEMPLATES.items()
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read_resource(
        self, request: _Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _as_protocol_error():
            contents = await in_thread(lambda: self._offering.read(params.uri))
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(self, request: _Request, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(
            prompts=[served.prompt(name) for name, served in self._goals.items()]
        )

    async def get_prompt(
        self, request: _Request, params: types.GetPromptRequestParams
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


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    token: str = field(repr=False)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


def address_for(host: str | None, port: int | None, token_env: str | None) -> Address:
    token = os.environ.get(token_env or TOKEN_VARIABLE, "").strip()
    address = Address((host or "127.0.0.1").strip("[]"), 8000 if port is None else port, token)
    if not 0 <= address.port < 2**16:
        raise SetupError(f"--port: {port} is no port. Give a number from 0 to 65535.")
    if token_env and not token:
        # The name is not repeated: it may be the token itself, given by mistake.
        raise SetupError("--token-env: that variable is empty. Name one that holds the token.")
    if token:
        return address
    if not address.is_loopback:
        raise SetupError(
            f"--host: others could reach {host}, so it needs a bearer token. "
            f"Put a long random one in {TOKEN_VARIABLE}."
        )
    return replace(address, token=_stored_token())


def _stored_token() -> str:
    """Made once, so that a client's settings outlast a restart. Only its place is ever shown."""
    file = token_folder() / "serve-token"
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            if not (file.exists() and file.read_bytes().strip()):
                with replacing(file, mode=0o600) as new:
                    new.write(secrets.token_hex(32).encode())
            token = os.fsdecode(file.read_bytes().strip())
    except OSError as error:
        raise SetupError(
            f"{file}: cannot keep a token here: {error.strerror}. Put one in {TOKEN_VARIABLE}."
        ) from None
    tell(f'Clients must send "Authorization: Bearer TOKEN", with the token in {file}')
    return token


async def serve_on(offering: Offering, address: Address | None, wait: float) -> None:
    runs = Runs(offering.options, offering.runs_dir, wait)
    server = server_for(offering, runs)
    try:
        if address:
            await _over_http(server, address, offering)
        else:
            await _over_stdio(server, offering)
    finally:
        await runs.stop()


async def _over_stdio(server: Server[Any], offering: Offering) -> None:
    tell(f"Serving {offering.workspace.root} over stdio")
    async with stdio_server(stdin=cast(Any, _stdin_lines())) as (reading, writing):
        with redirect_stdout(sys.stderr):  # A goal's tool may print.
            await server.run(reading, writing, server.create_initialization_options())


async def _stdin_lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be interrupted, so a signal would not end the server."""
    # Never closed, since closing would wait for the thread that reads it.
    wire = os.fdopen(take_stdin(), encoding="utf-8", errors="replace", closefd=False)
    while line := await in_thread(wire.readline):
        yield line


async def _over_http(server: Server[Any], address: Address, offering: Offering) -> None:
    routes = server.streamable_http_app(transport_security=_rebinding_guard(address))
    app = _behind_token(routes, address.token)
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1, ws="none")
    web = _SignalFreeServer(config)
    with _listen(address) as listener:
        url = f"http://{address.url_host}:{listener.getsockname()[1]}/mcp"
        tell(f"Serving {offering.workspace.root} at {url}")
        serving = asyncio.create_task(web.serve([listener]))
        try:
            await asyncio.shield(serving)
        finally:
            web.should_exit = True
            await serving


class _SignalFreeServer(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # The command handles them, as it does for a run.


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except (OSError, TypeError) as error:
        raise SetupError(
            f"Cannot listen on {address.url_host}:{address.port}: {error}. "
            "Choose another --port or --host."
        ) from None


def _rebinding_guard(address: Address) -> TransportSecuritySettings:
    """Off loopback, the names that clients use are unknown, and the token keeps pages out."""
    names = ("127.0.0.1", "localhost", "[::1]", address.url_host)
    hosts = [name + port for name in names for port in ("", ":*")]
    return TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{host}" for host in hosts],
        validate_host=address.is_loopback,
    )


def _behind_token(app: ASGIApp, token: str) -> ASGIApp:
    expected = os.fsencode(token)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode("latin-1"), expected)
            if not (matches and scheme.lower() == "bearer"):
                challenge = {"WWW-Authenticate": "Bearer"}
                refusal = PlainTextResponse("Send the bearer token.", 401, challenge)
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded

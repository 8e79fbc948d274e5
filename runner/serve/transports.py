"""Carry the server over stdio, or over HTTP behind its guards."""

import asyncio
import hmac
import ipaddress
import os
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any, cast

import uvicorn
from filelock import FileLock
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from runner.atomic import replacing
from runner.config import token_folder
from runner.errors import SetupError
from runner.serve.offering import Offering, tell
from runner.serve.runs import Runs
from runner.serve.server import server_for
from runner.threads import in_thread

TOKEN_VARIABLE = "RUNNER_SERVE_TOKEN"


@dataclass(frozen=True)
class Endpoint:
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


def endpoint_for(host: str | None, port: int | None, token_env: str | None) -> Endpoint:
    token = os.environ.get(token_env or TOKEN_VARIABLE, "").strip()
    endpoint = Endpoint((host or "127.0.0.1").strip("[]"), 8000 if port is None else port, token)
    if not 0 <= endpoint.port < 2**16:
        raise SetupError(f"--port: {port} is no port. Give a number from 0 to 65535.")
    if token_env and not token:
        # The name is not repeated: it may be the token itself, given by mistake.
        raise SetupError("--token-env: that variable is empty. Name one that holds the token.")
    if token:
        return endpoint
    if not endpoint.is_loopback:
        raise SetupError(
            f"--host: others could reach {host}, so it needs a bearer token. "
            f"Put a long random one in {TOKEN_VARIABLE}."
        )
    return replace(endpoint, token=_stored_token())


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


async def serve_on(offering: Offering, endpoint: Endpoint | None, wait: float) -> None:
    runs = Runs(offering.options, offering.runs_dir, wait)
    server = server_for(offering, runs)
    try:
        if endpoint:
            await _over_http(server, endpoint, offering)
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
    wire = os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)  # No tool may eat the client's messages.
    while line := await in_thread(wire.readline):
        yield line


async def _over_http(server: Server[Any], endpoint: Endpoint, offering: Offering) -> None:
    routes = server.streamable_http_app(transport_security=_rebinding_guard(endpoint))
    app = _behind_token(routes, endpoint.token)
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1, ws="none")
    web = _SignalFreeServer(config)
    with _listen(endpoint) as listener:
        url = f"http://{endpoint.url_host}:{listener.getsockname()[1]}/mcp"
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


def _listen(endpoint: Endpoint) -> socket.socket:
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        return socket.create_server((endpoint.host, endpoint.port), family=family)
    except (OSError, TypeError) as error:
        raise SetupError(
            f"Cannot listen on {endpoint.url_host}:{endpoint.port}: {error}. "
            "Choose another --port or --host."
        ) from None


def _rebinding_guard(endpoint: Endpoint) -> TransportSecuritySettings:
    """Off loopback, the names that clients use are unknown, and the token keeps pages out."""
    names = ("127.0.0.1", "localhost", "[::1]", endpoint.url_host)
    hosts = [name + port for name in names for port in ("", ":*")]
    return TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{host}" for host in hosts],
        validate_host=endpoint.is_loopback,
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

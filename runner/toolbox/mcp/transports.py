"""The two ways to a server: a child process, or HTTP. Each can say why it failed."""

import os
import re
import shutil
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from filelock import AsyncFileLock
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    authorize_in_browser,
)
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.client.streamable_http import streamable_http_client

from runner.bundle import GOALS_DIR
from runner.config import token_folder
from runner.files.globs import user_path
from runner.goal.sections import McpServer
from runner.toolbox.mcp.entry import ServerEntry, network_variables
from runner.wording import one_line

_KEPT_BYTES = 64 * 1024
_SHOWN_LINES, _SHOWN_CHARS = 12, 1500
_LARGEST_EVENT = 64 * 1024**2
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CALLBACK = "http://127.0.0.1:0/callback"
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)

SIGN_IN_FIRST = (
    "It wants you to sign in. Run `runner tools GOAL` once in a terminal, with the same flags; "
    "later runs reuse that sign-in."
)


class Child:
    remedy = 'Check its "command", "args" and "env".'
    status = 0

    def __init__(self, entry: ServerEntry) -> None:
        self._entry = entry
        self._parameters = _parameters(entry)
        self._stderr = b""
        self.gone = False

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        reading, writing = os.pipe()
        threading.Thread(target=self._drain, args=(reading,), daemon=True).start()
        with os.fdopen(writing, "w") as errors:
            async with stdio_client(self._parameters, errors) as streams:
                errors.close()  # Now the pipe ends when the server does.
                yield streams

    def last_words(self) -> str:
        # Hidden first, so that no cut leaves half a secret.
        text = self._entry.public(self._stderr.decode(errors="replace"))[-_SHOWN_CHARS:]
        lines = [line for line in text.splitlines() if line.strip()][-_SHOWN_LINES:]
        return "\n  ".join(["\nIts last lines:", *lines]) if lines else ""

    def refused_probe(self) -> bool:
        """Whether it choked on the request that asks for its revision, as early SDKs do."""
        return b"server/discover" in self._stderr

    def _drain(self, descriptor: int) -> None:
        with os.fdopen(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_KEPT_BYTES):
                self._stderr = (self._stderr + chunk)[-_KEPT_BYTES:]
        self.gone = True


class Remote:
    gone = False

    def __init__(self, entry: ServerEntry, auth: httpx2.Auth | None) -> None:
        self.status = 0
        """The HTTP status with which it refused the latest message, if it did."""
        self._entry, self._auth = entry, auth
        self._url = address_of(entry)
        self._headers = {name: value.strip() for name, value in entry.server.headers.items()}
        for name, value in self._headers.items():
            if not _HEADER.fullmatch(f"{name}:{value}"):
                raise entry.error(f'cannot be sent the header "{name}". Use one line of ASCII.')

    @property
    def remedy(self) -> str:
        if self.status == 401 and not self._auth:
            return 'Give it a token in "headers", or set "oauth: true" to sign in.'
        return 'Check that it is running, and its "url" and "headers".'

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        url = str(self._url)
        if self._entry.sse:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=_LARGEST_EVENT
            ) as streams:
                yield streams
            return
        async with (
            self._client() as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def last_words(self) -> str:
        phrase = httpx2.codes.get_reason_phrase(self.status)
        return f" It answered HTTP {self.status} {phrase}." if self.status else ""

    def refused_probe(self) -> bool:
        return False

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._headers,
            auth=self._auth,
            timeout=None,  # The entry's own deadlines apply.
            trust_env=may_use_proxy(self._url),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK does not pass the status on."""
        if response.request.method == "POST" or self._entry.sse:
            self.status = response.status_code if response.is_error else 0
        token = response.request.headers.get("Authorization", "").partition(" ")[2]
        if self._auth and token and token not in self._entry.secrets:
            self._entry.secrets.insert(0, token)  # A server may quote it.


def may_use_proxy(url: httpx2.URL) -> bool:
    """A proxy cannot reach this machine."""
    return url.host not in _LOOPBACK


def address_of(entry: ServerEntry) -> httpx2.URL:
    try:
        url = httpx2.URL((entry.server.url or "").strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass
    raise entry.error('has a "url" that is no address. Write it like https://host/mcp.')


def _parameters(entry: ServerEntry) -> StdioServerParameters:
    server = entry.server
    cwd = user_path(server.cwd or ".", entry.folder)
    if not os.path.isdir(cwd):  # noqa: PTH112 (never raises)
        raise entry.error(f'is to start in {cwd}, which is no folder. Correct its "cwd".')
    env = get_default_environment() | network_variables(server) | server.env
    command = [_program(entry, env.get("PATH", os.defpath)), *server.args]
    if os.name == "posix":
        tether = str(Path(__file__).with_name("tether.py"))
        command = [sys.executable, "-I", "-S", tether, str(os.getpid()), "=".join(env), *command]
    return StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=cwd)


def _program(entry: ServerEntry, path: str) -> str:
    command = os.path.expanduser(entry.server.command or "")  # noqa: PTH111 (never raises)
    places = [path, str(Path(sys.executable).parent)]
    if entry.folder == GOALS_DIR.resolve():
        places.reverse()  # A bundled server needs the packages that we were installed with.
    beside_goal = entry.folder / command
    is_bare = Path(command).name == command
    found = shutil.which(command, path=os.pathsep.join(places)) if is_bare else None
    if found := found or shutil.which(beside_goal):
        return str(Path(found).absolute())
    if os.path.isfile(beside_goal):  # noqa: PTH113 (never raises)
        remedy = 'It is not executable: name its interpreter as "command", and the file in "args".'
    elif " " in command:
        remedy = 'Give the program alone as "command", and the rest as a list in "args".'
    else:
        remedy = f"Install it, or give its path from {entry.folder}."
    raise entry.error(f'could not start: there is no program "{command}". {remedy}')


def auth_for(entry: ServerEntry) -> UserAuth:
    """Sends and refreshes the stored tokens. It never asks anyone."""
    url, server = address_of(entry), entry.server
    is_document = (server.client_id or "").startswith("https://")
    is_registered = bool(server.client_id) and not is_document
    try:
        redirect_uri = server.redirect_uri or (_CALLBACK if is_registered else None)
        settings = ServerSettings(
            client=_registered(server, server.issuer) if is_registered and server.issuer else None,
            issuer=server.issuer,
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=bool(redirect_uri),
        )
        app = OAuthApp(
            "Goal Runner",
            store=FileOAuthStore(token_folder(), encryption_key=None),
            client_metadata_url=server.client_id if is_document else None,
            server_settings={str(url): settings},
            steps=_AsClient(server) if is_registered and not server.issuer else None,
            http_client_factory=lambda: httpx2.AsyncClient(trust_env=may_use_proxy(url)),
        )
    except ValueError as error:
        raise entry.error(
            f"cannot be signed in to: {one_line(str(error), 300).rstrip('.')}. "
            'Correct its "client_id", "issuer" or "redirect_uri".'
        ) from None
    return app.auth(str(url), user_id="local", account=server.client_id)


def _registered(server: McpServer, issuer: str) -> RegisteredClient:
    return RegisteredClient(
        issuer=issuer, client_id=server.client_id or "", client_secret=server.client_secret
    )


class _AsClient(OAuthSteps):
    """A client with no secret may go to whichever authorization server the MCP server names."""

    def __init__(self, server: McpServer) -> None:
        self._server = server

    async def get_client(
        self, _context: StepContext, discovery: Discovery, _scopes: Sequence[str], /
    ) -> RegisteredClient:
        return _registered(self._server, discovery.authorization_server.issuer)


def demand_in(error: BaseException | None) -> AuthorizationRequiredError | None:
    """The server's demand for a sign-in, if that is behind the error."""
    while error is not None and not isinstance(error, AuthorizationRequiredError):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


async def sign_in(entry: ServerEntry, auth: UserAuth, demand: AuthorizationRequiredError) -> None:
    """Raises `SetupError`."""
    if not has_terminal():
        raise entry.error(f"cannot be used yet, and there is no terminal. {SIGN_IN_FIRST}")
    try:
        refused = await auth.get_tokens()
        # The rows of a batch start side by side, and one sign-in serves them all.
        async with AsyncFileLock(token_folder() / "sign-in.lock"):
            if await auth.get_tokens() == refused:
                print(f"Signing in to the MCP server {entry.name}.", file=sys.stderr)
                await authorize_in_browser(auth, demand.challenge)
    except (OAuthError, OSError) as error:
        raise entry.error(
            f"did not sign you in: {one_line(str(error), 300).rstrip('.')}. "
            'Try again, name a registered client in "client_id", or give it a token in "headers".'
        ) from None

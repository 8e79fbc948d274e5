"""Sign in to a server through the user's browser. The SDK runs the flow and keeps the tokens."""

import sys

import httpx2
from filelock import AsyncFileLock
from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    UserAuth,
    authorize_in_browser,
)

from runner.toolbox.mcp.entry import Entry, token_folder
from runner.toolbox.mcp.transports import address_of, may_use_proxy
from runner.wording import one_line

SIGN_IN_FIRST = (
    "It wants you to sign in. Run `runner tools GOAL` once in a terminal, with the same flags; "
    "later runs reuse that sign-in."
)


def auth_for(entry: Entry) -> UserAuth:
    """Sends and refreshes the stored tokens. It never asks anyone."""
    url = address_of(entry)
    app = OAuthApp(
        "Goal Runner",
        store=FileOAuthStore(token_folder(), encryption_key=None),
        http_client_factory=lambda: httpx2.AsyncClient(trust_env=may_use_proxy(url)),
    )
    return app.auth(str(url), user_id="local")


def demand_in(error: BaseException | None) -> AuthorizationRequiredError | None:
    """The server's demand for a sign-in, if that is behind the error."""
    while error is not None and not isinstance(error, AuthorizationRequiredError):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


async def sign_in(entry: Entry, auth: UserAuth, demand: AuthorizationRequiredError) -> None:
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
            'Try again, or give it a token in "headers".'
        ) from None

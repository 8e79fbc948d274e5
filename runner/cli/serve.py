"""`runner serve`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from runner.cli.flags import ModelFlags
from runner.errors import SetupError

_WAIT_SECONDS = 45
"""Desktop clients give up on a call after as little as 60 s, whatever progress it reports."""


def serve(
    *,
    workspace: Annotated[
        Path | None, Parameter(help="The tools' folder; else `served` in the runs folder.")
    ] = None,
    goals: Annotated[Path | None, Parameter(help="Offer each goal file in this folder.")] = None,
    wait: Annotated[
        float, Parameter(help="Seconds until a goal's call returns a handle to poll; inf: never.")
    ] = _WAIT_SECONDS,
    http: Annotated[bool, Parameter(help="Use Streamable HTTP, not stdio.")] = False,
    host: Annotated[str | None, Parameter(help="With --http: the address; else 127.0.0.1.")] = None,
    port: Annotated[int | None, Parameter(help="With --http: 0 picks one; else 8000.")] = None,
    token_env: Annotated[
        str | None,
        Parameter(help="With --http: the variable with the bearer token; else RUNNER_SERVE_TOKEN."),
    ] = None,
    flags: ModelFlags | None = None,
) -> None:
    from runner.cli.driving import until_interrupted
    from runner.serve.offering import offering_for
    from runner.serve.server import address_for, serve_on

    if not http and (host, port, token_env) != (None, None, None):
        raise SetupError("--host, --port and --token-env are for HTTP. Add --http.")
    if not wait >= 0:
        raise SetupError("--wait: give a number of seconds from 0 up, or inf.")
    address = address_for(host, port, token_env) if http else None
    offering = offering_for(workspace, goals, (flags or ModelFlags()).options())
    until_interrupted(lambda: serve_on(offering, address, wait))

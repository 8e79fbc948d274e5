"""`python -m runner.models.local [SPEC]` holds one server for many runs, until it is stopped."""

import sys
import time
from contextlib import suppress

import cyclopts

from runner.errors import SetupError
from runner.models.local.server import serve_local


def hold(spec: str = "", *, context: int | None = None, parallel: int = 1) -> None:
    """Serve the embedded model, and print its URL and key as shell assignments.

    Args:
        spec: A preset or a .gguf file; without it, the default model.
        context: Each request's window, in tokens.
        parallel: How many requests are served at a time.
    """
    with serve_local(spec, context=context, parallel=parallel) as endpoint:
        print(f"export LOCAL_URL={endpoint.base_url} LOCAL_KEY={endpoint.api_key}", flush=True)
        while True:
            time.sleep(3600)


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            cyclopts.run(hold)
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)

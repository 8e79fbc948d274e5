"""The server process. Run as a script: settings in on stdin, its address out on stdout.

It lives until stdin closes, which the system does for us however the parent ends.
"""

import json
import os
import sys
import threading
from functools import reduce
from typing import Any


def main() -> None:
    # llama.cpp prints to both streams, so the address goes out through a copy of stdout.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    settings = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    server = _start(settings)
    print(server.listening_address, file=answer, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def _start(settings: dict[str, Any]) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    for dotted_name, value in settings.items():
        *parents, name = dotted_name.split(".")
        setattr(reduce(getattr, parents, params), name, value)
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()

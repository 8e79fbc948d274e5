"""The child's side of `run_program`. It is run as a file, and uses the standard library only."""

import importlib
import importlib.util
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

MAX_MESSAGE_BYTES = 16 * 1024**2


class Channel:
    """A program's line to the runner: one JSON value a line, in each direction."""

    memory_mb: int
    """The program's memory limit, for libraries that would go by the machine's memory."""

    def __init__(self) -> None:
        # The standard streams are taken over, so that nothing printed is mistaken for a message.
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._turn = threading.Lock()

    def ask(self, message: Any) -> Any:
        """Send a JSON value to the runner, and wait for its answer."""
        with self._turn:
            self.send("ask", message)
            return self.receive()

    def send(self, kind: str, value: Any) -> None:
        line = json.dumps({kind: value}).encode() + b"\n"
        if len(line) > MAX_MESSAGE_BYTES:
            raise ValueError(f"A message to the runner may hold {MAX_MESSAGE_BYTES >> 20} MB.")
        self._outgoing.write(line)
        self._outgoing.flush()

    def receive(self) -> Any:
        return json.loads(self._incoming.readline())


def _import_runner() -> None:
    """Import the package by its path, since the folder above it may not be readable."""
    spec = importlib.util.spec_from_file_location(
        "runner", Path(__file__).parents[2] / "__init__.py"
    )
    assert spec and spec.loader
    sys.modules["runner"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["runner"])


def _main() -> None:
    channel = Channel()
    start = channel.receive()
    channel.memory_mb = start["memory_mb"]
    # An editable install may have put the workspace on the path.
    sys.path[:] = [*start["path"], *(entry for entry in sys.path if entry != start["workspace"])]
    _import_runner()
    try:
        reply = importlib.import_module(start["module"]).main(start["request"], channel)
        channel.send("reply", reply)
    except Exception as error:
        assert error.__traceback__
        traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        sys.exit(1)


if __name__ == "__main__":
    _main()

"""A loopback server that plays a model with no delay: read each note in turn, then answer."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

ANSWER = "All read."
NOTE_BYTES = 350


def write_notes(folder: Path, count: int) -> None:
    """A different file for each step, so that no call is a repeat."""
    folder.mkdir()
    for number in range(count):
        text = f"Entry {number} begins. " + "The tide came in and the boats rose with it. " * 8
        (folder / f"note-{number}.txt").write_text(text[: NOTE_BYTES - 1] + "\n")


class InstantModel(ThreadingHTTPServer):
    """Parses only the first request, so that a long history costs the client alone."""

    def __init__(self, steps: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.steps = steps
        self.requests = 0
        self._tools: list[str] = []
        self._last = b""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def notes_seen(self) -> int:
        """How many notes the last request held."""
        return len(set(re.findall(rb"Entry (\d+) begins", self._last)))

    def message(self, body: bytes) -> dict[str, Any]:
        if not self.requests:
            self._tools = [tool["function"]["name"] for tool in json.loads(body).get("tools", [])]
        step, self._last = self.requests, body
        self.requests += 1
        if step < self.steps:
            return self._call("read_files", paths=[f"note-{step}.txt"])
        if "final_answer" in self._tools:
            return self._call("final_answer", answer=ANSWER)
        return {"content": ANSWER} if self._tools else self._call("finish", answer=ANSWER)

    def _call(self, name: str, **args: object) -> dict[str, Any]:
        if not self._tools:
            return {"content": json.dumps({"thought": "Next.", "action": name, "args": args})}
        function = {"name": name, "arguments": json.dumps(args)}
        call = {"id": f"call_{self.requests}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # The head and the body leave together.
    server: InstantModel

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._send(404, {})

    def do_POST(self) -> None:
        message = self.server.message(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {
            "index": 0,
            "message": {"role": "assistant"} | message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        head = {"id": f"reply-{self.server.requests}", "object": "chat.completion", "created": 1}
        self._send(200, head | {"model": "scripted", "choices": [choice], "usage": usage})

    def _send(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

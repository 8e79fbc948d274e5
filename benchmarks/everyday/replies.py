"""A loopback proxy that stores a model's replies, so that runs can be scored again without it."""

import asyncio
import hashlib
import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import socket
from typing import Any

import httpx2

from runner import SetupError
from runner.models.interface import Request
from runner.models.local.server import LocalEndpoint

Json = dict[str, Any]
KEPT_STATUSES = (200, 400)  # A prompt that is too long will be too long next time as well.


class Replies:
    """`upstream` gives the real server. It is first called at a miss; with None, a miss fails."""

    def __init__(self, path: Path, model: str, upstream: Callable[[], LocalEndpoint] | None):
        self.seconds = 0.0
        """What to add to the clock: the stored replies' time, less that of loading the model."""
        self.faults: list[str] = []
        self.parts: Counter[str] = Counter()
        """Where the server's time went, as far as it says."""
        self._path, self._model, self._upstream = path, model, upstream
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()  # One at a time, so that the seconds add up.
        self._stored: dict[str, Json] = {}
        lines = path.read_bytes().splitlines() if path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                reply = json.loads(line)
                self._stored[reply["key"]] = {k: reply[k] for k in ("status", "body", "seconds")}
            except (ValueError, KeyError, TypeError):
                raise SetupError(
                    f"{path}:{number}: this is not a stored reply. "
                    "Delete the line, or give another file with --replies."
                ) from None

    def answer(self, body: Json, caller: socket) -> tuple[int, str]:
        with self._lock:
            key = request_key(self._model, body, date.today())
            if body.get("temperature") and "seed" not in body:
                # Each is a fresh sample. To give one reply again would make a vote unanimous.
                self._asked[key] += 1
                key += f"-{self._asked[key]}"
            if reply := self._stored.get(key):
                self.seconds += reply["seconds"]
                self._apportion(reply)
                return reply["status"], reply["body"]
            try:
                reply = self._fetch(body, caller)
            except (SetupError, httpx2.HTTPError) as error:
                self.faults.append(str(error) or type(error).__name__)
                return 400, json.dumps({"error": {"message": "The proxy has no reply."}})
            self._apportion(reply)
            if reply["status"] in KEPT_STATUSES:
                self._stored[key] = reply
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps({"key": key} | reply) + "\n")
            return reply["status"], reply["body"]

    def _apportion(self, reply: Json) -> None:
        with suppress(ValueError, KeyError, TypeError):
            timings = json.loads(reply["body"])["timings"]
            reading, writing = timings["prompt_ms"] / 1000, timings["predicted_ms"] / 1000
            switching = reply["seconds"] - reading - writing
            self.parts.update({"saved prompts": switching, "reading": reading, "writing": writing})

    def _fetch(self, body: Json, caller: socket) -> Json:
        if self._upstream is None:
            raise SetupError(f"a request is not in {self._path}. Leave out --stored-only.")
        asked = time.perf_counter()
        server = self._upstream()
        started = time.perf_counter()
        self.seconds -= started - asked
        if server.prepare:
            server.prepare(Request(body["messages"], body.get("tools")))
        response = asyncio.run(_post(server, body, caller))
        seconds = round(time.perf_counter() - started, 2)
        return {"status": response.status_code, "body": response.text, "seconds": seconds}


async def _post(server: LocalEndpoint, body: Json, caller: socket) -> httpx2.Response:
    """Is cancelled if the caller hangs up, so that the model does not write on for nobody."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def hung_up() -> None:
        loop.remove_reader(caller)
        task.cancel()

    loop.add_reader(caller, hung_up)
    url, headers = server.base_url.rstrip("/"), {"Authorization": f"Bearer {server.api_key}"}
    is_tls = url.startswith("https:")  # Loading the certificates is slow.
    async with httpx2.AsyncClient(timeout=None, trust_env=is_tls, verify=is_tls) as http:
        return await http.post(f"{url}/chat/completions", content=json.dumps(body), headers=headers)


def request_key(model: str, body: Json, today: date) -> str:
    """A hash of all that decides the reply, but for the prompt's line with today's date."""
    asked = {key: value for key, value in body.items() if not key.startswith("stream")}
    text = json.dumps(asked | {"model": model}, sort_keys=True)
    return hashlib.sha256(text.replace(f"current_date is {today}.", "").encode()).hexdigest()


@contextmanager
def proxy(replies: Replies) -> Iterator[tuple[str, str]]:
    """Serves the replies. Gives the address and its key."""
    key = secrets.token_urlsafe(32)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if self.headers["Authorization"] != f"Bearer {key}":
                self.send_error(401)
                return
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with suppress(asyncio.CancelledError, ConnectionError):
                status, text = replies.answer(body, self.connection)
                self.send_response(status)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", key
        finally:
            server.shutdown()

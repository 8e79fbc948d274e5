"""A real HTTP server on loopback that plays a model from a script.

    with ScriptedServer(["first reply", Status(503), tool_call("finish", answer="42")]) as server:
        ...  # point a client at server.url
    assert server.requests[0]["messages"]

A reply is a str (content), a dict (an assistant message, which may also hold "finish_reason" and
"usage"), or one of the faults below. The last reply of a list repeats.
"""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from runner.coaching.chores import SORTING

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


@dataclass
class Status:
    """Any response at all. A body that is not str or bytes goes as JSON."""

    status: int
    body: Any = field(default_factory=lambda: {"error": {"message": "scripted fault"}})
    headers: dict = field(default_factory=dict)


@dataclass
class Reset:
    """Drops the connection without an answer."""


@dataclass
class Stall:
    """Goes silent until the server stops: before answering, or partway through `reply`."""

    reply: Any = None


@dataclass
class Cut:
    """Hangs up partway through `reply`, streamed or not."""

    reply: Any = "A reply that never reaches its end."


@dataclass
class Events:
    """A stream of exactly these events. A str goes as it is, anything else as a `data:` line."""

    events: list


def tool_call(name, /, **arguments):
    """An assistant message with one native call."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{name}", "type": "function", "function": function}]}


def action(name, /, **arguments):
    """A reply in the text protocol."""
    return json.dumps({"thought": f"Next, {name}.", "action": name, "args": arguments})


class ScriptedServer:
    """`replies` is a list, or a function of the request's body. `props` answers GET /props.

    `routes` maps other paths to a function of the request's body, which gives the response's.
    `sorts` is what it says the request's kind is, which takes no turn of the script.
    """

    def __init__(self, replies, *, props=None, routes=None, sorts=""):
        self.sorts = sorts
        self.routes = routes or {}
        self.replies = replies
        self.props = props
        self.requests = []
        self.headers = []  # one for each of `requests`; names are case-insensitive
        self.paths = []  # one for each of `requests`
        self.gets = []
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def reply_to(self, path, headers, body):
        if SORTING in [message.get("content") for message in body.get("messages", [])[:1]]:
            return self.sorts
        with self._lock:
            turn = len(self.requests)
            self.requests.append(body)
            self.headers.append(headers)
            self.paths.append(path)
        if callable(self.replies):
            return self.replies(body)
        return self.replies[min(turn, len(self.replies) - 1)]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # clients may leave whenever they like
            super().handle()

    def do_GET(self):
        script = self.server.script
        script.gets.append(self.path)
        if self.path in script.routes:
            self.send(Status(200, script.routes[self.path](None)))
            return
        found = self.path == "/props" and script.props is not None
        self.send(Status(200, script.props) if found else Status(404))

    def do_POST(self):
        script = self.server.script
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if script.stopping.is_set() or len(data) < length:
            self.close_connection = True
            return
        body = json.loads(data)
        if self.path in script.routes:
            self.send(Status(200, script.routes[self.path](body)))
            return
        reply = script.reply_to(self.path, self.headers, body)
        if isinstance(reply, Reset):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
        elif isinstance(reply, Stall | Cut):
            if reply.reply is not None:
                self.send(_response(reply.reply, body), whole=False)
            if isinstance(reply, Stall):
                script.stopping.wait()
            self.close_connection = True
        else:
            self.send(_response(reply, body))

    def send(self, response, *, whole=True):
        if isinstance(response, Events):
            return self.send_events(response.events, whole=whole)
        data = response.body
        if not isinstance(data, str | bytes):
            data = json.dumps(data)
        data = data.encode() if isinstance(data, str) else data
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.send_head(response.status, headers | response.headers)
        return self.wfile.write(data if whole else data[: len(data) // 2])

    def send_events(self, events, *, whole):
        self.send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events if whole else events[: len(events) // 2]:
            data = (event if isinstance(event, str) else f"data: {json.dumps(event)}\n\n").encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if whole:
            self.wfile.write(b"0\r\n\r\n")

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


def _response(reply, body):
    if isinstance(reply, Status | Events):
        return reply
    fields = {"content": reply} if isinstance(reply, str) else reply
    message = {"role": "assistant", "content": None} | fields
    finish = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    usage = message.pop("usage", USAGE)
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        envelope = {"id": "scripted", "object": "chat.completion", "created": 0}
        return Status(200, envelope | {"model": body["model"], "choices": [choice], "usage": usage})
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(message)]
    last = {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    return Events([*chunks, last, {"choices": [], "usage": usage}, "data: [DONE]\n\n"])


def _deltas(message):
    calls = message.pop("tool_calls", None) or []
    texts = {
        key: message.pop(key)
        for key in ("reasoning_content", "content")
        if message.get(key) and isinstance(message[key], str)
    }
    yield message
    for key, text in texts.items():
        yield from ({key: piece} for piece in _pieces(text))
    for index, call in enumerate(calls):
        function = call["function"]
        yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        for piece in _pieces(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text):
    return [text[start : start + 8] for start in range(0, len(text), 8)]

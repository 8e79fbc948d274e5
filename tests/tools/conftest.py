import importlib.util
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest

from runner import Context, Workspace

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture(scope="session")
def load():
    """Load a file of built-in tools by its path, as the runner does."""

    def load_file(name):
        spec = importlib.util.spec_from_file_location(f"builtin_{name}", TOOLS / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load_file


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def context():
    return Context(page_chars=1500)


@pytest.fixture
def names(monkeypatch):
    """A stub resolver's table. Sockets are held to loopback, whatever the code under test does."""
    table = {}
    numeric, connect = socket.getaddrinfo, socket.socket.connect

    def resolve(host, port, *_, **__):
        host = host.decode() if isinstance(host, bytes) else host
        found = table.get(host, [host])
        options = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        addresses = found() if callable(found) else found
        return [entry for address in addresses for entry in numeric(address, port, **options)]

    def connect_to_loopback(self, address):
        if isinstance(address, tuple) and not ip_address(address[0]).is_loopback:
            pytest.fail(f"tried to connect to {address[0]}")
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect_to_loopback)
    return table


@pytest.fixture
def serve(names):
    """Start a loopback server. `respond(request)` gives a status, headers and chunks of body."""
    servers = []

    def start(respond, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.server.requests.append(self)
                status, headers, body = respond(self)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(chunk)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None  # clients hang up on purpose here
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()

import base64
import hashlib
import json
import os
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import httpx2
import pytest

from runner import SetupError
from runner.config import token_folder
from runner.toolbox.mcp import transports
from tests.support import mcp_quirky
from tests.support.mcp_servers import results
from tests.support.running import play
from tests.support.scripted import action

pytestmark = pytest.mark.slow

REPLIES = [action("fail"), action("finish", answer="done")]


class Handler(BaseHTTPRequestHandler):
    """An MCP server that is its own authorization server. Its tools quote the token."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        site, (path, _, query) = self.server, self.path.partition("?")
        if path.startswith("/.well-known/oauth-protected-resource"):
            self.send(200, {"resource": site.url, "authorization_servers": [site.origin]})
        elif path == "/.well-known/oauth-authorization-server":
            routes = ("authorization", "token", "registration")
            described = {f"{route}_endpoint": f"{site.origin}/{route}" for route in routes}
            described |= {"issuer": site.origin, "response_types_supported": ["code"]}
            described |= site.supports
            self.send(200, described | {"code_challenge_methods_supported": ["S256"]})
        elif path == "/authorization":
            asked = dict(parse_qsl(query))
            site.challenges.append(asked["code_challenge"])
            site.clients.append(asked["client_id"])
            answer = {"error": "access_denied"} if site.denies else {"code": "the-code"}
            answer["iss"] = site.origin
            back = f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}"
            self.send(302, {}, Location=back)
        else:
            self.send(404, {})

    def do_POST(self):
        site, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self.send(201, json.loads(body) | {"client_id": "client"})
        elif self.path == "/token":
            self.grant(dict(parse_qsl(body)))
        elif self.headers["Authorization"] != f"Bearer {site.token}":
            self.send(401, {}, **{"WWW-Authenticate": "Bearer"})
        elif "id" not in (message := json.loads(body)):
            self.send(202, {})
        else:
            result = mcp_quirky.answer(message["method"], message.get("params") or {})
            if message["method"] == "tools/call":
                result = mcp_quirky.text(f"You sent {site.token}.")
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
            self.send(200, {"jsonrpc": "2.0", "id": message["id"]} | reply)

    def grant(self, form):
        site = self.server
        site.client_secret = form.get("client_secret")
        proof = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_proven = base64.urlsafe_b64encode(proof).decode().rstrip("=") in site.challenges
        if not is_proven and form.get("refresh_token") != "refresh-secret":
            return self.send(400, {"error": "invalid_grant"})
        site.token = f"access-secret-{os.urandom(4).hex()}"
        tokens = {"access_token": site.token, "refresh_token": "refresh-secret"}
        return self.send(200, tokens | {"token_type": "Bearer", "expires_in": 3600})

    def send(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def site(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr(
        webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False)
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/mcp"
        server.token, server.challenges, server.denies = "none yet", [], False
        server.clients, server.supports = [], {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def at_terminal(monkeypatch):
    monkeypatch.setattr(transports, "has_terminal", lambda: True)


def use(site, **keys):
    return play(REPLIES, {"mcp": {"wiki": {"url": site.url, "oauth": True} | keys}})


def test_one_sign_in_serves_later_runs_and_its_tokens_stay_private(
    site, at_terminal, monkeypatch, capsys
):
    first, model = use(site)
    monkeypatch.setattr(transports, "has_terminal", lambda: False)
    site.token = "expired"
    second, _ = use(site)
    assert len(site.challenges) == 1
    assert [results(run)[0]["output"] for run in (first, second)] == ["You sent [hidden]."] * 2
    shown = f"{first.log.read_text()}{second.log.read_text()}{model.requests}{capsys.readouterr()}"
    assert "access-secret" not in shown and "refresh-secret" not in shown
    stored = [token_folder(), *token_folder().glob("*.sqlite3")]
    assert [path.stat().st_mode & 0o777 for path in stored] == [0o700, 0o600]


@pytest.mark.parametrize("client_id", ["mine", "https://example.com/client.json"])
def test_a_client_id_or_a_metadata_url_needs_no_registration(site, at_terminal, client_id):
    site.supports = {
        "registration_endpoint": None,
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
    assert results(use(site, client_id=client_id)[0])[0]["ok"]
    site.token = "expired"
    assert results(use(site, client_id=client_id)[0])[0]["ok"]
    assert site.clients == [client_id]
    with pytest.raises(SetupError, match='name a registered client in "client_id"'):
        use(site)


def test_a_clients_secret_goes_to_its_issuer_and_to_no_log(site, at_terminal, monkeypatch):
    site.supports = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    monkeypatch.setenv("MINE", "hunter-two")
    client = {"client_id": "mine", "client_secret": "${{ env.MINE }}", "issuer": site.origin}
    result, _ = play(REPLIES, {"mcp": {"wiki": {"url": site.url} | client}}, allow_env=["MINE"])
    assert site.client_secret == "hunter-two" not in result.log.read_text()
    with pytest.raises(SetupError, match=r"in the log\. Use") as refusal:
        use(site, **client | {"client_secret": "hunter-two"})
    assert "hunter-two" not in str(refusal.value)


def test_runs_that_start_together_ask_once(site, at_terminal):
    with ThreadPoolExecutor() as pool:
        assert all(result.ok for result, _ in pool.map(use, [site] * 2))
    assert len(site.challenges) == 1


def test_with_no_terminal_the_message_says_how_to_sign_in(site):
    with pytest.raises(SetupError, match=r"no terminal.*Run `runner tools GOAL` once"):
        use(site)
    assert use(site, optional=True)[0].ok
    assert not site.challenges


def test_a_refused_sign_in_is_a_clear_error(site, at_terminal):
    site.denies = True
    with pytest.raises(SetupError, match='"wiki" did not sign you in'):
        use(site)


def test_a_goal_signs_in_only_when_told_to_and_a_config_file_when_asked(site, at_terminal):
    with pytest.raises(SetupError, match=r'set "oauth: true".*HTTP 401'):
        use(site, oauth=False)
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"wiki": {"url": site.url}}}))
    assert results(play(REPLIES, mcp_config="mcp.json")[0])[0]["ok"]

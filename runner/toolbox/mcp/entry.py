"""A server's entry, with its placeholders filled and its secrets known.

It comes from a goal, or from a list that is kept for Claude Desktop, Cursor, VS Code or their like.
"""

import base64
import json
import os
import re
import zoneinfo
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from runner.errors import SetupError
from runner.files.globs import user_path
from runner.goal.diagnostics import Origin, explained
from runner.goal.model import Goal, locate
from runner.goal.placeholders import fill_late, placeholder
from runner.goal.sections import McpServer
from runner.goal.yaml_files import read_text
from runner.steplog.codec import masked

T = TypeVar("T")

_LARGEST_FILE = 16_000_000
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")
_VARIABLE = re.compile(r"\$\{(?!\{)([^{}]+)\}")
_ENV_LINE = re.compile(r"""(?m)^\s*(?:export )?(\w+) *= *(["']?)(.*?)\2(?: +#.*)?[ \r]*$""")

# Anything shorter is no secret, and hiding it would shred ordinary text.
_SHORTEST = 5
_SECRET_NAME = re.compile(r"(?i)key|token|secret|pass|pwd|auth(?!or)|authoriz|cred|cookie|pat\b")
_PLAIN_HEADER = re.compile(r"(?i)accept(-\w+)?|content-type|user-agent|mcp-protocol-version")
_SWITCH = re.compile(r"(?i)true|false|debug|error|warning|critical|utf-?8|\w{1,5}\.utf-?8")
_SETTING = re.compile(r"[A-Za-z][a-z]{0,11}|[\d.]{1,15}|https?://[\w.:-]+[a-z/_-]*(v\d/?)?")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w=+-]{20,}")
_LOGIN = re.compile(r"://([^/\s]+)@")
_QUERY_VALUE = re.compile(r"[?&]([^=&#]+)=([^&#]+)")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token)\s+")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_SWITCHES = ("NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT"),
)


@dataclass(frozen=True)
class ServerEntry:
    name: str
    where: str
    """The place to start an error with."""
    folder: Path
    """What its relative paths start from."""
    server: McpServer = field(repr=False)
    secrets: list[str] = field(repr=False)
    sse: bool = False
    oauth_if_asked: bool = False
    """Other clients' files need no key for OAuth: they sign in when the server answers 401."""
    disabled_tools: Collection[str] = ()

    @property
    def transport(self) -> str:
        if self.server.command:
            return "stdio"
        return "sse" if self.sse else "http"

    @property
    def announcement(self) -> str:
        shown = self.server.with_texts(self.public)
        if shown.command:
            return f"Starting the MCP server {self.name}: {shown.command_line}"
        return f"Connecting to the MCP server {self.name}: {shown.url}"

    def public(self, value: T) -> T:
        return masked(value, self.secrets)

    def error(self, problem: str) -> SetupError:
        return SetupError(self.public(f"{_subject(self.where, self.name)} {problem}"))


def goal_entries(goal: Goal, workspace: Path, allow_env: Collection[str]) -> list[ServerEntry]:
    entries = []
    for name, written in goal.mcp.items():
        where = locate(goal, "mcp", name)
        server, variables = expanded(written, _subject(where, name), workspace, allow_env)
        if goal.prompt and goal.prompt.server == name:  # Without it there is no task.
            server = server.model_copy(update={"optional": False})
        secrets = secrets_of(server, variables, public=f"{goal.goal} {goal.source} {workspace}")
        entries.append(ServerEntry(name, where, goal.folder, server, secrets))
    return entries


def config_entries(
    path: Path, workspace: Path, allow_env: Collection[str], taken: Collection[str]
) -> list[ServerEntry]:
    """The enabled servers, but for those whose names are `taken`."""
    folder = user_path(path).resolve().parent
    if folder.name in (".vscode", ".cursor"):
        folder = folder.parent
    entries = []
    for name, written in _enabled(path):
        if name in taken:
            continue
        subject = _subject(str(path), name)
        template = _server(written, folder, subject)
        server, variables = expanded(template, subject, workspace, allow_env)
        public = f"{path.resolve()} {workspace}"
        disabled = written.get("disabledTools")
        entry = ServerEntry(
            name=name,
            where=str(path),
            folder=folder,
            server=server,
            secrets=secrets_of(server, variables, public=public),
            sse=written.get("type", written.get("transport")) == "sse",
            oauth_if_asked=written.get("oauth") is not False,
            disabled_tools=disabled if isinstance(disabled, list) else (),
        )
        entries.append(entry)
    return entries


def expanded(
    server: McpServer, subject: str, workspace: Path, allow_env: Collection[str]
) -> tuple[McpServer, dict[str, str]]:
    """The server as it is to be used, and the variables that went in. Never log or expand it."""
    if refused := [name for name in server.variables if name not in allow_env]:
        flags = " ".join(f"--allow-env {name}" for name in refused)
        raise SetupError(
            f"{subject} would be given {', '.join(refused)} from your environment. "
            f"If you trust it, pass {flags}."
        )
    if unset := [name for name in server.variables if name not in os.environ]:
        raise SetupError(f"{subject} needs the variable {unset[0]}. Set it, and run again.")
    variables = {name: os.environ[name] for name in server.variables}
    values = {f"env.{name}": value for name, value in variables.items()}
    values["workspace"] = str(workspace)
    try:
        return server.with_texts(lambda text: fill_late(text, values)), variables
    except KeyError as unknown:
        raise SetupError(
            f"{subject} uses the placeholder {unknown}. Use env.NAME or workspace."
        ) from None


def _subject(where: str, name: str) -> str:
    return f'{where}: the MCP server "{name}"'


def parse_jsonc(text: str) -> Any:
    """JSON with comments and trailing commas. Lines keep their numbers."""
    for extra in (_COMMENT, _LAST_COMMA):
        text = extra.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    return json.loads(text)


def _enabled(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        data = parse_jsonc(_read(user_path(path)))
    except (ValueError, RecursionError) as error:
        line, problem = getattr(error, "lineno", 1), getattr(error, "msg", "it is too large")
        raise SetupError(f"{path}:{line}: not valid JSON: {problem}. Correct it.") from None
    if isinstance(data, dict) and isinstance(data.get("mcp"), dict):
        data = data["mcp"]  # VS Code's settings.json
    servers = data.get("mcpServers", data.get("servers")) if isinstance(data, dict) else None
    if not isinstance(servers, dict):
        raise SetupError(f'{path}: it lists no servers. Put them under "mcpServers", by name.')
    for name, written in servers.items():
        if not isinstance(written, dict):
            raise SetupError(f'{path}: "{name}" must be an object with a "command" or a "url".')
        if written.get("disabled") is not True and written.get("enabled") is not False:
            yield name, written


def _read(path: Path) -> str:
    return read_text(path, f"--mcp-config: {path}", _LARGEST_FILE, "Check the path.")


def _server(written: dict[str, Any], folder: Path, subject: str) -> McpServer:
    """Keys that only other clients know are left out."""
    url = written.get("url") or written.get("serverUrl") or written.get("httpUrl")
    keys = ("headers",) if url else ("command", "args", "env", "cwd")
    data = {key: written[key] for key in keys if written.get(key) is not None}
    data = _translated(data | {"url": url, "envFile": written.get("envFile")}, folder, subject)
    if (env_file := data.pop("envFile")) and not url and isinstance(data.get("env", {}), dict):
        lines = _ENV_LINE.findall(_read(folder / str(env_file)))
        data["env"] = {name: value for name, _, value in lines} | data.get("env", {})
    if written.get("tools") not in (None, ["*"]):
        data["tools"] = written["tools"]
    if url and isinstance(oauth := written.get("oauth"), dict) and oauth.get("clientId"):
        data["client_id"] = oauth["clientId"]
        if port := oauth.get("callbackPort"):
            data["redirect_uri"] = f"http://localhost:{port}/callback"
    if written.get("optional") is True:
        data["optional"] = True
    for key in ("timeout", "start_timeout"):
        if isinstance(seconds := written.get(key), int | float) and seconds > 0:
            data[key] = seconds / 1000 if seconds >= 5000 else seconds  # Some count milliseconds.
    if not (url or data.get("command")):
        raise SetupError(f'{subject} needs either "command" or "url". Give one.')
    if not all(isinstance(data.get(key, {}), dict) for key in ("env", "headers")):
        # The usual complaint would quote the value.
        raise SetupError(f'{subject} must give "env" and "headers" as {{"NAME": "value"}}.')
    with explained(McpServer, Origin(subject)):
        return McpServer.model_validate(data)


def _translated(data: dict[str, Any], folder: Path, subject: str) -> dict[str, Any]:
    """With other clients' `${...}` variables in the form that a goal would give them."""
    places = {"workspaceFolder": folder, "userHome": Path.home(), "pathSeparator": os.sep}
    own = data["env"] if isinstance(data.get("env"), dict) else {}

    def variable(found: re.Match[str], key: str) -> str:
        name, has_default, default = found[1].removeprefix("env:").partition(":-")
        if name in places:
            return str(places[name])
        if name.startswith("input:"):
            raise SetupError(
                f"{subject} uses {found[0]}, which only an editor can ask for. "
                "Write ${env:NAME} in its place, and pass --allow-env NAME."
            )
        is_for_its_shell = key == "args" and found[1] in own
        if is_for_its_shell or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            return found[0]
        return default if has_default and name not in os.environ else placeholder(f"env.{name}")

    def visit(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: visit(item, key) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return [visit(item, key) for item in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: variable(found, key), value)
        return json.dumps(value) if isinstance(value, bool) else value

    return {key: visit(value, key) for key, value in data.items()}


def network_variables(server: McpServer) -> dict[str, str]:
    """The user's proxy and certificate settings, but for those that the entry sets itself."""
    wanted = {*_PROXIES, *_SWITCHES, *_CERTIFICATES} - {name.upper() for name in server.env}
    return {
        # The server starts in another folder.
        name: str(Path(value).absolute()) if name in _CERTIFICATES else value
        for name, value in os.environ.items()
        if value and name.upper() in wanted
    }


def secrets_of(server: McpServer, variables: Mapping[str, str], *, public: str) -> list[str]:
    """Longest first, each also in the spellings that an error message might give it.

    `public` is text that the log shows anyway.
    """
    found = [value for name, value in variables.items() if not _is_open(name, value, public)]
    for name, value in (*server.env.items(), *_QUERY_VALUE.findall(server.url or "")):
        is_setting = _SETTING.fullmatch(value) and not _SECRET_NAME.search(name)
        if not (is_setting or _is_open(name, value, public)):
            found.append(value)
    for name, value in server.headers.items():
        if not _PLAIN_HEADER.fullmatch(name):
            found += [value, *re.findall(r"=([^;\s]{8,})", value)]
    found += filter(None, [server.client_secret])
    texts = [server.url or "", *(network_variables(server).values() if server.command else ())]
    texts += server.args
    found += _in_arguments(server.args, server.url or "")
    found += [login for text in (*texts, *found) for login in _logins(text)]
    spellings = {form for secret in found for form in _spellings(secret)}
    kept = (form for form in spellings if len(form) >= _SHORTEST and not _SWITCH.fullmatch(form))
    return sorted(kept, key=len, reverse=True)


def _is_open(name: str, value: str, public: str) -> bool:
    return _is_place(name, value) or (value in public and not _SECRET_NAME.search(name))


def _is_place(name: str, value: str) -> bool:
    """A path or a time zone."""
    if os.path.isabs(value) and os.path.exists(value):  # noqa: PTH110, PTH117 (never raise)
        return True
    if _SECRET_NAME.search(name):
        return False
    if re.fullmatch(r"(~|\.\.?|/[\w.-]+|[A-Z]:)[/\\][\w./\\: ~@-]*", value):
        return True
    return bool(re.fullmatch(r"[A-Z][\w/+-]+", value)) and value in zoneinfo.available_timezones()


def _in_arguments(arguments: list[str], url: str) -> Iterator[str]:
    """`--api-key X`, `--token=X`, `Authorization: X`, an address's query, and anything random."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        named = re.fullmatch(r"([\w-]+)[=:]\s*(.+)", argument, re.DOTALL)
        if named and _SECRET_NAME.search(named[1]):
            yield named[2]
        follows_flag = re.fullmatch(r"-[\w-]+", before) and _SECRET_NAME.search(before)
        if follows_flag and not argument.startswith("-") and not _is_place(before, argument):
            yield argument
        pairs = _QUERY_VALUE.findall(argument) + re.findall(r'"([^"]+)":\s*"([^"]+)"', argument)
        yield from (value for name, value in pairs if _SECRET_NAME.search(name))
    for text in (*arguments, url):
        yield from filter(_RANDOM.fullmatch, text.split("/") if "://" in text else [text])


def _logins(text: str) -> Iterator[str]:
    for login in _LOGIN.findall(text):
        yield from (login, login.partition(":")[2])
        yield base64.b64encode(unquote(login).encode(errors="replace")).decode()


def _spellings(secret: str) -> Iterator[str]:
    for part in (secret, *secret.splitlines()):
        bare = _SCHEME.sub("", part.strip())
        yield from (bare, unquote(bare), quote(bare, safe="", errors="replace"))
        yield from (json.dumps(bare)[1:-1], repr(bare)[1:-1])

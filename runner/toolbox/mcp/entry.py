"""A server's entry, from a goal or a config file: its placeholders filled, its secrets known."""

import base64
import json
import os
import re
import zoneinfo
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from runner.errors import SetupError
from runner.goal.model import Goal, McpServer, env_names, expand_server, locate
from runner.steplog.codec import masked

T = TypeVar("T")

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


@dataclass(frozen=True, kw_only=True)
class Entry:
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
        return "stdio" if self.server.command else "sse" if self.sse else "http"

    def public(self, value: T) -> T:
        return masked(value, self.secrets)

    def error(self, problem: str) -> SetupError:
        return SetupError(self.public(f'{self.where}: the MCP server "{self.name}" {problem}'))


def goal_entries(goal: Goal, workspace: Path, allow_env: Collection[str]) -> list[Entry]:
    entries = []
    for name, written in goal.mcp.items():
        where = locate(goal, "mcp", name)
        variables = read_variables(where, name, written, allow_env)
        server = expand_server(written, workspace=workspace, env=variables)
        if goal.prompt and goal.prompt.server == name:  # Without it there is no task.
            server = server.model_copy(update={"optional": False})
        secrets = secrets_of(server, variables, public=f"{goal.goal} {goal.source} {workspace}")
        entries.append(
            Entry(name=name, where=where, folder=goal.folder, server=server, secrets=secrets)
        )
    return entries


def read_variables(
    where: str, name: str, server: McpServer, allow_env: Collection[str]
) -> dict[str, str]:
    names, subject = env_names(server), f'{where}: the MCP server "{name}"'
    if refused := [variable for variable in names if variable not in allow_env]:
        flags = " ".join(f"--allow-env {variable}" for variable in refused)
        raise SetupError(
            f"{subject} would be given {', '.join(refused)} from your environment. "
            f"If you trust it, pass {flags}."
        )
    if unset := [variable for variable in names if variable not in os.environ]:
        raise SetupError(f"{subject} needs the variable {unset[0]}. Set it, and run again.")
    return {variable: os.environ[variable] for variable in names}


def network_variables(server: McpServer) -> dict[str, str]:
    """The user's proxy and certificate settings, but for those that the entry sets itself."""
    wanted = {*_PROXIES, *_SWITCHES, *_CERTIFICATES} - {name.upper() for name in server.env}
    return {
        # The server starts in another folder.
        name: str(Path(value).absolute()) if name in _CERTIFICATES else value
        for name, value in os.environ.items()
        if value and name.upper() in wanted
    }


def secrets_of(
    server: McpServer, variables: Mapping[str, str], *, public: str, in_arguments: bool = False
) -> list[str]:
    """Longest first, each also in the spellings that an error message might give it.

    `public` is text that the log shows anyway. `in_arguments` searches those too.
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
    if in_arguments:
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

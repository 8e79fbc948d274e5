"""Read the server lists that people keep for Claude Desktop, Cursor, VS Code and their like."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from runner.charset import BinaryData, decode
from runner.errors import SetupError
from runner.goal.diagnostics import Origin, explained
from runner.goal.model import McpServer, expand_server
from runner.toolbox.mcp.entry import Entry, read_variables, secrets_of

_LARGEST = 16 * 1024**2
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")
_VARIABLE = re.compile(r"\$\{(?!\{)([^{}]+)\}")
_ENV_LINE = re.compile(r"""(?m)^\s*(?:export )?(\w+) *= *(["']?)(.*?)\2(?: +#.*)?[ \r]*$""")


def config_entries(
    path: Path, workspace: Path, allow_env: Collection[str], taken: Collection[str]
) -> list[Entry]:
    """The enabled servers, but for those whose names are `taken`."""
    folder = path.expanduser().resolve().parent
    if folder.name in (".vscode", ".cursor"):
        folder = folder.parent
    entries = []
    for name, written in _enabled(path):
        if name in taken:
            continue
        template = _server(written, folder, f'{path}: the MCP server "{name}"')
        variables = read_variables(str(path), name, template, allow_env)
        server = expand_server(template, workspace=workspace, env=variables)
        public = f"{path.resolve()} {workspace}"
        disabled = written.get("disabledTools")
        entry = Entry(
            name=name,
            where=str(path),
            folder=folder,
            server=server,
            secrets=secrets_of(server, variables, public=public, in_arguments=True),
            sse=written.get("type", written.get("transport")) == "sse",
            oauth_if_asked=written.get("oauth") is not False,
            disabled_tools=disabled if isinstance(disabled, list) else (),
        )
        entries.append(entry)
    return entries


def announcement(entry: Entry) -> str:
    server = entry.server
    if not server.command:
        return f"Connecting to the MCP server {entry.name}: {entry.public(server.url)}"
    variables = "".join(f"{name}=... " for name in server.env)
    command = shlex.join(entry.public([server.command, *server.args]))
    return f"Starting the MCP server {entry.name}: {variables}{command}"


def parse_jsonc(text: str) -> Any:
    """JSON with comments and trailing commas. Lines keep their numbers."""
    for extra in (_COMMENT, _LAST_COMMA):
        text = extra.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    return json.loads(text)


def _enabled(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        data = parse_jsonc(_read(path.expanduser()))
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
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise SetupError(f"{path}: over 16 MB is too large for --mcp-config. Check the path.")
        return decode(data).text
    except (OSError, BinaryData) as error:
        reason = getattr(error, "strerror", "it is not text")
        raise SetupError(
            f"{path}: --mcp-config cannot read it: {reason}. Check the path."
        ) from None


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
        return default if has_default and name not in os.environ else f"${{{{ env.{name} }}}}"

    def visit(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: visit(item, key) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return [visit(item, key) for item in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: variable(found, key), value)
        return json.dumps(value) if isinstance(value, bool) else value

    return {key: visit(value, key) for key, value in data.items()}

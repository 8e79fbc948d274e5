"""A server's entry, from a goal or a config file, with its placeholders filled."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from platformdirs import user_config_path

from runner.errors import SetupError
from runner.goal.model import Goal, McpServer, env_names, expand_server, locate
from runner.steplog.codec import masked
from runner.toolbox.mcp.secrets import secrets_of

T = TypeVar("T")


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


def token_folder() -> Path:
    """Where the OAuth tokens of all servers are kept."""
    return user_config_path("goal-runner", appauthor=False) / "oauth"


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

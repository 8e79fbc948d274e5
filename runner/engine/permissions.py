"""All that a goal can do with the user's rights, found without running any of its code."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.bundle import WEB_TOOLS
from runner.files.globs import user_path
from runner.files.inputs import find_input
from runner.goal.loader import mask_url
from runner.goal.model import Goal
from runner.toolbox.addresses import grants_of, requested_urls
from runner.toolbox.loading import builtin_tools, is_confined

_TITLES = {
    "tool_file": "loads Python code",
    "mcp_command": "starts a server",
    "mcp_url": "connects to a server",
    "env": "reads a variable, given --allow-env",
    "input": "reads outside its folder",
    "command": "runs a sandboxed command",
    "package": "installs a package for the sandbox",
    "sandbox_read": "lets commands read",
    "sandbox_path": "lets commands run programs from",
    "network": "uses the network",
    "host": "may fetch from",
    "model": "asks for the model",
}


@dataclass(frozen=True)
class Permission:
    kind: str
    detail: str

    @property
    def title(self) -> str:
        """What the goal does with `detail`, as words that follow "it"."""
        return _TITLES[self.kind]


def permissions_of(goal: Goal) -> list[Permission]:
    found = (*_code(goal), *_outside_inputs(goal), *_commands(goal), *_network(goal))
    return list(dict.fromkeys(found))


def _code(goal: Goal) -> Iterator[Permission]:
    for name in (*goal.tool_files, *map(str, goal.check_files)):
        yield Permission("tool_file", os.path.realpath(user_path(name, goal.folder)))
    for name, server in goal.mcp.items():
        if server.command:
            place = f" (in {server.cwd})" if server.cwd else ""
            yield Permission("mcp_command", f"{name}: {server.command_line}{place}")
        if server.url:
            yield Permission("mcp_url", f"{name}: {mask_url(server.url)}")
        yield from (Permission("env", variable) for variable in server.variables)


def _outside_inputs(goal: Goal) -> Iterator[Permission]:
    paths = list(_matches(goal, goal.inputs))
    for path in _matches(goal, [name for check in goal.checks for name in check.inputs]):
        # Unlike a starting folder, a check's folder is copied with what its links lead to.
        paths += [path, *(inner for inner in path.rglob("*") if inner.is_symlink())]
    for path in paths:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(goal.folder):
            yield Permission("input", str(real))


def _matches(goal: Goal, patterns: list[str]) -> Iterator[Path]:
    for pattern in patterns:
        # With no match, as when a parameter has no value yet, the pattern itself is judged.
        yield from find_input(goal.folder, pattern) or [user_path(pattern, goal.folder)]


def _commands(goal: Goal) -> Iterator[Permission]:
    for tool in builtin_tools(goal.tools or ()):
        if is_confined(tool.spec):
            yield Permission("command", f"any that the model writes ({tool.spec.name})")
    yield from (Permission("command", check.command) for check in goal.checks if check.command)
    yield from (Permission("package", package) for package in goal.packages)
    for kind, names in (("sandbox_read", goal.sandbox.read), ("sandbox_path", goal.sandbox.path)):
        for name in names:
            yield Permission(kind, os.path.realpath(user_path(name, goal.folder)))


def _network(goal: Goal) -> Iterator[Permission]:
    if goal.sandbox.network:
        yield Permission("network", "commands can reach any address")
    named = [grant for url in requested_urls(goal) for grant in grants_of(url)]
    usual = WEB_TOOLS if named else ()
    tools = builtin_tools(usual if goal.tools is None else goal.tools)
    for tool in tools:
        if tool.spec.network:
            yield Permission("network", f"{tool.spec.name} can reach {tool.spec.network}")
    hosts = [*goal.sandbox.hosts, *(named if any("sends_to" in t.traits for t in tools) else ())]
    yield from (Permission("host", host) for host in hosts)
    if goal.model and goal.model.partition(":")[0] != "local":
        yield Permission("model", goal.model)

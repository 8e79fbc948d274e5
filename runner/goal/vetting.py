"""The faults of a goal that its types cannot show: bad patterns, unknown tools, missing files."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePosixPath

from runner.errors import did_you_mean
from runner.goal.builtins import BUILTIN_TOOLS
from runner.goal.model import Check, Goal
from runner.goal.origin import Keys, Origin
from runner.goal.patterns import pattern_fault
from runner.sandbox.inputs import find_input, neighbours

Faults = Iterator[tuple[Keys, str]]
IsKnown = Callable[[str], bool]


def vet(goal: Goal, origin: Origin, stand_ins: Collection[str]) -> None:
    """Raises for the first fault. Text that holds a stand-in for a parameter is let through."""

    def is_known(text: str) -> bool:
        return not any(stand_in in text for stand_in in stand_ins)

    for keys, message in _faults(goal, is_known):
        raise origin.error(keys, message)


def _faults(goal: Goal, is_known: IsKnown) -> Faults:
    yield from _tool_faults(goal, is_known)
    yield from _server_faults(goal, is_known)
    yield from _file_faults(goal, goal, (), is_known)
    for index, check in enumerate(goal.checks):
        keys = ("checks", index)
        yield from _file_faults(goal, check, keys, is_known)
        if check.matches and (fault := pattern_fault(check.matches)):
            yield (*keys, "matches"), fault
        if check.json_schema is not None:
            from runner.goal.json_schemas import schema_fault

            if found := schema_fault(check.json_schema):
                yield (*keys, "schema", *found[0]), found[1]


def _tool_faults(goal: Goal, is_known: IsKnown) -> Faults:
    for index, name in enumerate(goal.tools or ()):
        if name not in BUILTIN_TOOLS and name != "finish" and is_known(name):
            remedy = did_you_mean(name, BUILTIN_TOOLS) or f" Use: {', '.join(BUILTIN_TOOLS)}."
            if "," in name:
                remedy = " Write several as a list, in [brackets]."
            elif goal.tool_files or goal.mcp:
                remedy += ' Tools from "tool_files" and "mcp" are added without being listed.'
            yield ("tools", index), f'unknown tool "{name}".{remedy}'
    for index, name in enumerate(goal.tool_files):
        if is_known(name) and not os.path.isfile(goal.folder / name):  # noqa: PTH113 (never raises)
            yield (
                ("tool_files", index),
                f'the tool file "{name}" does not exist. Give its path from {goal.folder}.',
            )


def _server_faults(goal: Goal, is_known: IsKnown) -> Faults:
    if goal.prompt and goal.prompt.server not in goal.mcp and is_known(goal.prompt.server):
        remedy = did_you_mean(goal.prompt.server, goal.mcp) or ' Add it under "mcp".'
        yield ("prompt", "server"), f'unknown server "{goal.prompt.server}".{remedy}'
    for name, server in goal.mcp.items():
        if server.url and is_known(server.url) and not re.match(r"(?i)https?://.|\$", server.url):
            yield (
                ("mcp", name, "url"),
                '"url" is not an address. Start it with http:// or https://.',
            )


def _file_faults(goal: Goal, owner: Goal | Check, keys: Keys, is_known: IsKnown) -> Faults:
    for name in owner.files:
        if name == ".":
            yield (*keys, "files"), '"." is the workspace itself. Give the file a name.'
        for folder in map(str, PurePosixPath(name).parents[:-1]):
            if folder in owner.files:
                yield (*keys, "files", name), f'"{folder}" is a file and a folder. Rename one.'
    for index, pattern in enumerate(owner.inputs):
        if is_known(pattern) and not find_input(goal.folder, pattern):
            names = neighbours(goal.folder, pattern)
            remedy = did_you_mean(pattern, names) or f" Give its path from {goal.folder}."
            yield (*keys, "inputs", index), f'the input "{pattern}" does not exist.{remedy}'

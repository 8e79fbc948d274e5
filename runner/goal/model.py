"""A goal: what is wanted, what may be used, and how to tell that it is done."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from runner.errors import SetupError, did_you_mean
from runner.files.inputs import find_input, neighbours
from runner.formats.tables.settings import TableSettings
from runner.goal.builtins import BUILTIN_TOOLS
from runner.goal.check import Check, CheckFunction, function_label
from runner.goal.diagnostics import Keys, Origin, explained
from runner.goal.patterns import pattern_fault
from runner.goal.placeholders import fill_late, is_late, split
from runner.goal.sections import (
    Coaching,
    Limits,
    Many,
    McpServer,
    Price,
    Prompt,
    ProtocolName,
    Sampling,
    Sandbox,
    Section,
    Word,
    WorkspacePath,
    layered,
)
from runner.goal.source import Draft

__all__ = [
    "Check",
    "Goal",
    "Limits",
    "McpServer",
    "Price",
    "Prompt",
    "Provenance",
    "Sampling",
    "Sandbox",
    "assemble",
    "build",
    "env_names",
    "expand_server",
    "layered",
    "locate",
    "provenance_of",
    "with_check_functions",
]

# A name, with extras and versions. An address, a path or an option could install anything.
_VERSION = r"(===?|[<>]=?|[~!]=) *[\w.*+!-]+"
_REQUIREMENT = rf"(?a)[^\W_][\w.-]*(\[[\w., -]+\])? *({_VERSION}( *, *{_VERSION})*)?"
_ARCHIVE = r"(?i)\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)(?![\w.-])"

Faults = Iterator[tuple[Keys, str]]
IsKnown = Callable[[str], bool]


@dataclass(frozen=True)
class Provenance:
    """What a goal knows about itself that no goal file can set."""

    source: Path | None
    folder: Path
    origin: Origin = field(compare=False)
    draft: Draft | None = field(default=None, compare=False)
    functions: Mapping[int, CheckFunction] = field(default_factory=dict, compare=False)


class Goal(Section):
    """A goal with its parameters filled in. Takes the keys of a goal file as keywords."""

    goal: str = Field(default="", description="What is wanted, in plain words.")
    prompt: Prompt | None = Field(default=None, description="An MCP prompt, in place of `goal`.")
    name: Word = Field(default="goal", description="Names the runs; the file's stem by default.")
    persona: str | None = Field(
        default=None, description="Who the model is, for the system prompt."
    )
    constraints: Many[str] = Field(default=[], description="Rules for the system prompt.")
    params: dict[str, str] = Field(
        default={}, description="Defaults for ${{ name }}; null if required."
    )
    files: dict[WorkspacePath, str] = Field(default={}, description="Starting files, inline.")
    inputs: Many[Word] = Field(default=[], description="Files, folders or globs to copy in.")
    outputs: Many[WorkspacePath] = Field(
        default=[], description="What --out copies; else all changes."
    )
    read_only: Many[WorkspacePath] = Field(
        default=[], description="Paths or globs that no tool, script or command can change."
    )
    tables: dict[Word, TableSettings] = Field(
        default={}, description="How to read a table, where the file itself leaves a doubt."
    )
    packages: Many[Word] = Field(
        default=[], description="Python packages for scripts, commands and command checks."
    )
    tools: Many[Word] | None = Field(
        default=None, description="Built-in tools; else the file tools."
    )
    tool_files: Many[Word] = Field(default=[], description="Python files with @tool functions.")
    mcp: dict[Word, McpServer] = Field(default={}, description="MCP servers, by name.")
    approve: Many[Word] = Field(default=[], description="Tools that need a person's approval.")
    checks: Many[Check] = Field(
        default=[], description="What must hold for the goal to be verified."
    )
    cross_check: bool = Field(
        default=False, description="A second, independent solution must agree."
    )
    recipe: Word | None = Field(default=None, description="Calls to run first, with no model.")
    coaching: Coaching | None = Field(
        default=None, description="Aids for a small model; by default, for small models only."
    )
    limits: Limits = Field(default_factory=Limits)
    model: Word | None = Field(default=None, description="As for --model.")
    protocol: ProtocolName | None = None
    sampling: Sampling = Field(default_factory=Sampling)
    price: Price | None = Field(default=None, description="For a model whose price is not known.")
    sandbox: Sandbox = Field(default_factory=Sandbox)

    _provenance: Provenance = PrivateAttr()

    def __init__(self, /, **keys: Any) -> None:
        draft = Draft.from_keywords(keys)
        self.__setstate__(build(draft, draft.complete_values({})).__getstate__())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], params: Mapping[str, object] | None = None
    ) -> "Goal":
        """Read a goal file, or a bundled example by its name. Raises `SetupError`."""
        draft = Draft.from_file(path, cls.model_fields)
        return build(draft, draft.complete_values(params or {}))

    def with_params(self, params: Mapping[str, object]) -> "Goal":
        """The same goal with other values for some of its parameters."""
        if not params:
            return self
        if (draft := self._provenance.draft) is None:
            raise SetupError("A recorded goal keeps its parameters. Start a new run to set them.")
        return build(draft, draft.complete_values({**self.params, **params}))

    @property
    def source(self) -> Path | None:
        """The goal file; None for a goal made in Python."""
        return self._provenance.source

    @property
    def folder(self) -> Path:
        """What `inputs` and `tool_files` are relative to."""
        return self._provenance.folder

    @property
    def notes(self) -> list[str]:
        """What the user should be told of how the goal file was read."""
        return list(self._provenance.draft.notes) if self._provenance.draft else []

    @property
    def check_files(self) -> list[Path]:
        """The files of the `python` checks. They are the user's code, as tool files are."""
        names = dict.fromkeys(check.python_file for check in self.checks)
        return [self.folder / os.path.expanduser(name) for name in names if name]  # noqa: PTH111

    @model_validator(mode="after")
    def _says_what_is_wanted(self) -> Self:
        if self.prompt is None and not self.goal.strip():
            raise ValueError('"goal" is missing or empty. Add "goal: " and say what is wanted.')
        if self.prompt and self.goal:
            raise ValueError('"goal" and "prompt" both give the text. Keep one.')
        return self


def build(draft: Draft, values: dict[str, str], unknown: Collection[str] = ()) -> Goal:
    """A validated goal. `<name>` stands for each `unknown` parameter, and is let through."""
    stand_ins = {name: f"<{name}>" for name in unknown}
    provenance = Provenance(draft.source, draft.folder, draft.origin, draft, draft.functions)
    goal = assemble(draft.filled(values | stand_ins, unknown), provenance)

    def is_known(text: str) -> bool:
        return not any(stand_in in text for stand_in in stand_ins.values())

    for keys, message in _faults(goal, is_known):
        raise draft.origin.error(keys, message)
    return goal


def assemble(data: Mapping[str, Any], provenance: Provenance) -> Goal:
    """Validates data whose parameters are already in. Touches no file."""
    goal = Goal.__new__(Goal)
    with explained(Goal, provenance.origin):
        Section.__init__(goal, **data)
    goal._provenance = provenance
    return goal


def locate(goal: Goal, *keys: str | int) -> str:
    """`file:line` of a value, as in `locate(goal, "approve", 0)`, to start an error with."""
    return goal._provenance.origin.where(keys)


def provenance_of(goal: Goal) -> Provenance:
    return goal._provenance


def with_check_functions(goal: Goal, functions: Iterable[CheckFunction] = ()) -> Goal:
    """A recorded goal with its callable checks back in place. The log has only their names."""
    given, found = list(functions), dict(goal._provenance.functions)
    for index, check in enumerate(goal.checks):
        if check.python and not check.python_file and index not in found:
            labels = [function_label(function) for function in given]
            if check.python not in labels:
                raise SetupError(
                    f"The check {check.python} is a function of the program that started this "
                    "run, and the log cannot keep it. Resume from Python, and pass it in `checks`."
                )
            found[index] = given.pop(labels.index(check.python))
    restored = goal.model_copy()
    restored._provenance = replace(goal._provenance, functions=found)
    return restored


def env_names(server: McpServer) -> list[str]:
    """The environment variables that a server's entry reads."""
    names = (name for text in _texts(server.model_dump()) for name in split(text)[1])
    return sorted({name[4:] for name in names if is_late(name) and name != "workspace"})


def expand_server(server: McpServer, *, workspace: Path | str, env: Mapping[str, str]) -> McpServer:
    """The entry as it is to be used. It may now hold secrets: never log it or expand it again."""
    values = {"workspace": str(workspace)}
    for name in env_names(server):
        if name not in env:
            raise SetupError(f"An MCP server needs the variable {name}. Set it, and run again.")
        values[f"env.{name}"] = env[name]

    def expand(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [expand(item) for item in value]
        return fill_late(value, values) if isinstance(value, str) else value

    try:
        return server.model_copy(update=expand(server.model_dump(exclude_unset=True)))
    except KeyError as unknown:
        raise SetupError(
            f"An MCP server uses the placeholder {unknown}. Use env.NAME or workspace."
        ) from None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _faults(goal: Goal, is_known: IsKnown) -> Faults:
    """What the types cannot show: bad patterns, unknown tools, missing files."""
    yield from _tool_faults(goal, is_known)
    yield from _server_faults(goal, is_known)
    yield from _file_faults(goal, goal, (), is_known)
    for index, name in enumerate(goal.packages):
        if is_known(name) and (not re.fullmatch(_REQUIREMENT, name) or re.search(_ARCHIVE, name)):
            yield (
                ("packages", index),
                f'"{name}" is not a plain requirement. Give one name, with a version if you '
                'like, as in "pillow>=10". Addresses, files and options are refused.',
            )
    for index, check in enumerate(goal.checks):
        keys = ("checks", index)
        yield from _file_faults(goal, check, keys, is_known)
        if check.python and is_known(check.python) and index not in goal._provenance.functions:
            if not check.python_file:
                yield (
                    (*keys, "python"),
                    'write "python" as FILE.py:FUNCTION, as in checks.py:is_ok.',
                )
            elif not os.path.isfile(goal.folder / os.path.expanduser(check.python_file)):  # noqa: PTH111, PTH113
                remedy = f"Give its path from {goal.folder}."
                yield (*keys, "python"), f'the file "{check.python_file}" does not exist. {remedy}'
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

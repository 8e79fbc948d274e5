"""A goal: what is wanted, what may be used, and how to tell that it is done."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from runner.errors import SetupError
from runner.goal.complaints import explained
from runner.goal.origin import Origin
from runner.goal.placeholders import fill_late, is_late, split
from runner.goal.sections import (
    Check,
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

if TYPE_CHECKING:
    from runner.goal.loader import Template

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
    "env_names",
    "expand_server",
    "layered",
    "locate",
]


@dataclass(frozen=True)
class Provenance:
    """What a goal knows about itself that no goal file can set."""

    source: Path | None
    folder: Path
    origin: Origin = field(compare=False)
    template: "Template | None" = field(default=None, compare=False)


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
    coaching: Literal["auto"] | bool | None = Field(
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
        from runner.goal.loader import Template

        resolved = Template.from_keywords(keys).resolve()
        self.__setstate__(resolved.__getstate__())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], params: Mapping[str, object] | None = None
    ) -> "Goal":
        """Read a goal file, or a bundled example by its name. Raises `SetupError`."""
        from runner.goal.loader import read_template

        return read_template(path).resolve(params)

    def with_params(self, params: Mapping[str, object]) -> "Goal":
        """The same goal with other values for some of its parameters."""
        if not params:
            return self
        if self._provenance.template is None:
            raise SetupError("A recorded goal keeps its parameters. Start a new run to set them.")
        return self._provenance.template.resolve({**self.params, **params})

    @property
    def source(self) -> Path | None:
        """The goal file; None for a goal made in Python."""
        return self._provenance.source

    @property
    def folder(self) -> Path:
        """What `inputs` and `tool_files` are relative to."""
        return self._provenance.folder

    @model_validator(mode="after")
    def _says_what_is_wanted(self) -> Self:
        if self.prompt is None and not self.goal.strip():
            raise ValueError('"goal" is missing or empty. Add "goal: " and say what is wanted.')
        if self.prompt and self.goal:
            raise ValueError('"goal" and "prompt" both give the text. Keep one.')
        return self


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

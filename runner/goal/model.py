"""A goal, and the template that makes one for each set of parameters."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from runner.bundle import BUILTIN_TOOLS
from runner.errors import SetupError, did_you_mean
from runner.files.globs import user_path
from runner.files.inputs import find_input, landing_name, neighbours
from runner.formats.tables.settings import TableSettings
from runner.goal.check import Check, CheckFunction, function_label, pattern_fault
from runner.goal.diagnostics import Keys, Origin, explained
from runner.goal.placeholders import LEFT_OUT, fill, is_parameter, parameters_in, rewritten, split
from runner.goal.sections import (
    Limits,
    Many,
    McpServer,
    Price,
    Prompt,
    ProtocolName,
    Sampling,
    Sandbox,
    Section,
    Switch,
    Word,
    WorkspacePath,
)
from runner.goal.written import IN_PYTHON, NOT_TEXT, file_data, find_goal, keyword_data

STDIN = "stdin.txt"
"""The starting file that holds what was piped to `runner do`."""
# What stands in a check's numbers and switches while their parameters have no value.
_CHECK_STAND_INS = {
    **dict.fromkeys(("rows", "count", "min", "near", "within"), "1"),
    **dict.fromkeys(("exact", "ignore_case", "show_output"), "false"),
    "max": str(10**12),
}
_OUTSIDE_THE_WORKSPACE = ("inputs", "tool_files", "recipe", "mcp", "sandbox")
_MOST_FILLED = 16_000_000
# A name, with extras and versions. An address, a path or an option could install anything.
_VERSION = r"(===?|[<>]=?|[~!]=) *[\w.*+!-]+"
_REQUIREMENT = rf"(?a)[^\W_][\w.-]*(\[[\w., -]+\])? *({_VERSION}( *, *{_VERSION})*)?"
_ARCHIVE = r"(?i)\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)(?![\w.-])"

Faults = Iterator[tuple[Keys, str]]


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
    cross_check: Switch = Field(
        default="auto",
        description="A second solution must agree; with auto, on data that no check vouches for.",
    )
    recipe: Word | None = Field(default=None, description="Calls to run first, with no model.")
    coaching: Switch | None = Field(
        default=None, description="Aids for a small model; by default, for small models only."
    )
    limits: Limits = Field(default_factory=Limits)
    model: Word | None = Field(default=None, description="As for --model.")
    protocol: ProtocolName | None = None
    sampling: Sampling = Field(default_factory=Sampling)
    price: Price | None = Field(default=None, description="For a model whose price is not known.")
    sandbox: Sandbox = Field(default_factory=Sandbox)

    _template: "GoalTemplate" = PrivateAttr()

    def __init__(self, /, **keys: Any) -> None:
        self.__setstate__(GoalTemplate.from_keywords(keys).resolve().__getstate__())

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], params: Mapping[str, object] | None = None
    ) -> "Goal":
        """Read a goal file, or a bundled example by its name. Raises `SetupError`."""
        return read_template(path).resolve(params)

    def with_params(self, params: Mapping[str, object]) -> "Goal":
        """The same goal with other values for some of its parameters."""
        if not params:
            return self
        if not self._template.data:
            raise SetupError("A recorded goal keeps its parameters. Start a new run to set them.")
        return self._template.resolve({**self.params, **params})

    @property
    def source(self) -> Path | None:
        """The goal file; None for a goal made in Python."""
        return self._template.source

    @property
    def folder(self) -> Path:
        """What `inputs` and `tool_files` are relative to."""
        return self._template.folder

    @property
    def notes(self) -> list[str]:
        """What the user should be told of how the goal file was read."""
        return list(self._template.notes)

    @property
    def check_files(self) -> list[Path]:
        """The files of the `python` checks. They are the user's code, as tool files are."""
        names = dict.fromkeys(check.python_file for check in self.checks)
        return [user_path(name, self.folder) for name in names if name]

    @model_validator(mode="after")
    def _says_what_is_wanted(self) -> Self:
        if self.prompt is None and not self.goal.strip():
            raise ValueError('"goal" is missing or empty. Add "goal: " and say what is wanted.')
        if self.prompt and self.goal:
            raise ValueError('"goal" and "prompt" both give the text. Keep one.')
        return self


@dataclass(frozen=True)
class GoalTemplate:
    """A goal before its parameters are filled in and its keys are validated."""

    data: dict[str, Any] = field(compare=False)
    """Empty for a goal from a log, whose parameters are already in."""
    source: Path | None
    folder: Path
    origin: Origin = field(compare=False)
    notes: Sequence[str] = field(default=(), compare=False)
    functions: Mapping[int, CheckFunction] = field(default_factory=dict, compare=False)
    """The checks that were given as callables, by position. `data` has only their names."""

    @classmethod
    def from_keywords(cls, keys: Mapping[str, Any]) -> Self:
        data, functions = keyword_data(keys)
        return cls(data, None, Path.cwd(), IN_PYTHON, functions=functions)

    @cached_property
    def parameters(self) -> dict[str, str | None]:
        """Each parameter that is declared or used, with its default if it has one."""
        declared = self.data.get("params", {})
        if not isinstance(declared, dict):
            raise self.origin.error(("params",), '"params" must be a mapping: {name: default}.')
        for name, default in declared.items():
            if not is_parameter(name):
                raise self.origin.error(
                    ("params", name), f'"{name}" cannot name a parameter. Choose a plain word.'
                )
            if isinstance(default, dict | list):
                raise self.origin.error(
                    ("params", name), f'the default of "{name}" must be text. Put it in quotes.'
                )
        defaults = {name: _as_text(value) for name, value in declared.items()}
        return defaults | {name: None for name in self._uses if name not in declared}

    @property
    def required(self) -> list[str]:
        return [name for name, default in self.parameters.items() if default is None]

    @cached_property
    def secret_parameters(self) -> set[str]:
        """Those that only ever land in a server's `env` or `headers`."""
        return {
            name
            for name, places in self._uses.items()
            if all(keys[0] == "mcp" and keys[2:3] in (("env",), ("headers",)) for keys in places)
        }

    @cached_property
    def input_parameters(self) -> dict[str, str]:
        """Those that give the whole name of an input, each with the folder written before it."""
        inputs, found = self.data.get("inputs"), {}
        for entry in inputs if isinstance(inputs, list) else [inputs]:
            pieces, names = split(entry) if isinstance(entry, str) else ([], [])
            if len(names) == 1 and pieces[0][-1:] in ("", "/") and pieces[1] in ("", "/"):
                found[names[0]] = pieces[0]
        return {name: folder for name, folder in found.items() if name in self.parameters}

    def resolve(self, params: Mapping[str, object] | None = None) -> Goal:
        values = self._values(params or {})
        for name in self.required:
            if name not in values:
                declared = self.data.get("params", {})
                near = "" if name in declared else did_you_mean(name, declared)
                raise self.origin.error(
                    self._uses.get(name, [("params", name)])[0],
                    f'the parameter "{name}" has no value.{near} Pass --set {name}=VALUE, '
                    'or give it a default under "params".',
                )
        return self._checked(values, ())

    def preview(self, params: Mapping[str, object] | None = None) -> Goal:
        """A goal to show but not to run: `<name>` stands for each parameter that has no value."""
        values = self._values(params or {})
        return self._checked(values, [name for name in self.required if name not in values])

    def validate(self) -> None:
        """Raises `SetupError` for a fault that does not depend on any parameter."""
        self._checked({}, self.parameters)

    def assemble(self, filled: Mapping[str, Any]) -> Goal:
        """Validates data whose parameters are already in. Touches no file."""
        goal = Goal.__new__(Goal)
        with explained(Goal, self.origin):
            Section.__init__(goal, **filled)
        goal._template = self
        return goal

    def filled(self, values: dict[str, str], unknown: Collection[str] = ()) -> dict[str, Any]:
        """The data with its parameters in. The values of the `unknown` ones are mere stand-ins."""
        if sum(len(values[name]) * len(uses) for name, uses in self._uses.items()) > _MOST_FILLED:
            raise self.origin.error(
                ("params",), 'the parameters add over 16 MB of text. Pass files, under "inputs".'
            )

        # An input lands under its own name, so that is what the rest of the goal must call it.
        names = {name: landing_name(Path(values[name])) for name in self.input_parameters}
        landed = values | {name: own for name, own in names.items() if own}

        def change(text: str, keys: Keys) -> Any:
            if any(name in unknown for name in parameters_in(text, keys)):
                if keys[0] in NOT_TEXT:
                    return "0" if keys[0] == "price" else LEFT_OUT
                is_setting = len(keys) == 3 or keys[2:3] in (("rows",), ("count",))
                if keys[0] == "checks" and is_setting and keys[-1] in _CHECK_STAND_INS:
                    return _CHECK_STAND_INS[str(keys[-1])]
            is_checks_own = keys[2:3] in (("inputs",), ("python",))
            is_outside = keys[0] in _OUTSIDE_THE_WORKSPACE or is_checks_own
            return fill(text, keys, values if is_outside else landed)

        data = rewritten(self.data, self.origin, change) | {"params": values}
        if self.source:
            data.setdefault("name", self.source.stem)
        return data

    def _checked(self, values: dict[str, str], unknown: Collection[str]) -> Goal:
        goal = self.assemble(self.filled(values | {name: f"<{name}>" for name in unknown}, unknown))
        # What a value names cannot be looked for while a parameter in it has no value.
        open_places = {keys for name in unknown for keys in self._uses.get(name, ())}
        for keys, message in _missing(goal):
            if open_places.isdisjoint([keys, keys[:-1]]):  # One item may stand for a list.
                raise self.origin.error(keys, message)
        for keys, message in _unusable(goal):
            raise self.origin.error(keys, message)
        return goal

    def _values(self, params: Mapping[str, object]) -> dict[str, str]:
        """The given values over the defaults. A required parameter may still be without one."""
        for name in params:
            if name not in self.parameters:
                known = f" It has: {', '.join(self.parameters) or 'none'}."
                remedy = did_you_mean(name, self.parameters) or known
                raise SetupError(f'{self.origin.label}: unknown parameter "{name}".{remedy}')
        given = {name: _as_text(value) for name, value in params.items() if value is not None}
        return {name: text for name, text in (self.parameters | given).items() if text is not None}

    @cached_property
    def _uses(self) -> dict[str, list[Keys]]:
        uses: dict[str, list[Keys]] = {}

        def note(text: str, keys: Keys) -> str:
            for name in parameters_in(text, keys):
                uses.setdefault(name, []).append(keys)
            return text

        rewritten(self.data, self.origin, note)
        return uses


def read_template(path: str | os.PathLike[str]) -> GoalTemplate:
    file = find_goal(path)
    data, origin, notes = file_data(file, Goal.model_fields)
    source = file.resolve()
    return GoalTemplate(data, source, source.parent, origin, notes)


def template_of(goal: Goal) -> GoalTemplate:
    return goal._template


def locate(goal: Goal, *keys: str | int) -> str:
    """`file:line` of a value, as in `locate(goal, "approve", 0)`, to start an error with."""
    return goal._template.origin.where(keys)


def with_check_functions(goal: Goal, functions: Iterable[CheckFunction] = ()) -> Goal:
    """A recorded goal with its callable checks back in place. The log has only their names."""
    given, found = list(functions), dict(goal._template.functions)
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
    restored._template = replace(goal._template, functions=found)
    return restored


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def _missing(goal: Goal) -> Faults:
    """Values that name no tool, server, package or file."""
    for index, name in enumerate(goal.tools or ()):
        if name not in BUILTIN_TOOLS and name != "finish":
            remedy = did_you_mean(name, BUILTIN_TOOLS) or f" Use: {', '.join(BUILTIN_TOOLS)}."
            if "," in name:
                remedy = " Write several as a list, in [brackets]."
            elif goal.tool_files or goal.mcp:
                remedy += ' Tools from "tool_files" and "mcp" are added without being listed.'
            yield ("tools", index), f'unknown tool "{name}".{remedy}'
    for index, name in enumerate(goal.tool_files):
        yield from _missing_file(goal, ("tool_files", index), "tool file", name)
    if goal.prompt and goal.prompt.server not in goal.mcp:
        remedy = did_you_mean(goal.prompt.server, goal.mcp) or ' Add it under "mcp".'
        yield ("prompt", "server"), f'unknown server "{goal.prompt.server}".{remedy}'
    for name, server in goal.mcp.items():
        if server.url and not re.match(r"(?i)https?://.|\$", server.url):
            yield ("mcp", name, "url"), '"url" is no address. Start it with http:// or https://.'
    for keys, owner in _file_owners(goal):
        for index, pattern in enumerate(owner.inputs):
            if not find_input(goal.folder, pattern):
                names = neighbours(goal.folder, pattern)
                remedy = did_you_mean(pattern, names) or f" Give its path from {goal.folder}."
                yield (*keys, "inputs", index), f'the input "{pattern}" does not exist.{remedy}'
    for index, name in enumerate(goal.packages):
        if not re.fullmatch(_REQUIREMENT, name) or re.search(_ARCHIVE, name):
            yield (
                ("packages", index),
                f'"{name}" is not a plain requirement. Give one name, with a version if you '
                'like, as in "pillow>=10". Addresses, files and options are refused.',
            )
    for index, check in enumerate(goal.checks):
        keys = ("checks", index, "python")
        if check.python_file:
            yield from _missing_file(goal, keys, "file", check.python_file)
        elif check.python and index not in goal._template.functions:
            yield keys, 'write "python" as FILE.py:FUNCTION, as in checks.py:is_ok.'


def _missing_file(goal: Goal, keys: Keys, kind: str, name: str) -> Faults:
    if not os.path.isfile(user_path(name, goal.folder)):  # noqa: PTH113 (never raises)
        yield keys, f'the {kind} "{name}" does not exist. Give its path from {goal.folder}.'


def _unusable(goal: Goal) -> Faults:
    """Inline files that cannot be written, and patterns and schemas that cannot be applied."""
    for keys, owner in _file_owners(goal):
        for name in owner.files:
            if name == ".":
                yield (*keys, "files"), '"." is the workspace itself. Give the file a name.'
            for folder in map(str, PurePosixPath(name).parents[:-1]):
                if folder in owner.files:
                    yield (*keys, "files", name), f'"{folder}" is a file and a folder. Rename one.'
    for index, check in enumerate(goal.checks):
        if check.matches and (fault := pattern_fault(check.matches)):
            yield ("checks", index, "matches"), fault
        if check.json_schema is not None:
            from runner.goal.json_schemas import schema_fault

            if found := schema_fault(check.json_schema):
                yield ("checks", index, "schema", *found[0]), found[1]


def _file_owners(goal: Goal) -> list[tuple[Keys, Goal | Check]]:
    """All that has `files` and `inputs`, each with its place."""
    return [((), goal), *((("checks", index), check) for index, check in enumerate(goal.checks))]

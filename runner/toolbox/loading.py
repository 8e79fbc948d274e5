"""Make tools of Python functions and files. Built-in tools come in the same way as a user's."""

import inspect
import re
import sys
import threading
import traceback
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import docstring_parser
import pydantic
import pydantic_core
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from runner.bundle import BUILTIN_TOOLS, DEFAULT_TOOLS, TOOLS_DIR
from runner.errors import SetupError
from runner.files.globs import user_path
from runner.goal.model import Goal
from runner.sandbox.workspace import Workspace
from runner.steplog.codec import to_json
from runner.steplog.events import ToolSpec
from runner.threads import in_thread
from runner.toolbox.sibling_modules import SiblingImporter
from runner.toolbox.tool import (
    DEFAULT_TIMEOUT,
    Context,
    InvalidArguments,
    Output,
    Tool,
    Traits,
    traits_of,
)

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_importers: dict[Path, SiblingImporter] = {}
_loading = threading.RLock()


def python_tools(
    goal: Goal,
    functions: Iterable[Callable[..., Any]] = (),
    *,
    has_sandbox: bool = True,
    more_defaults: Iterable[str] = (),
) -> list[Tool]:
    """Built-ins, then tool files, then `functions`. A later name replaces an earlier."""
    tools = builtin_tools([*DEFAULT_TOOLS, *more_defaults] if goal.tools is None else goal.tools)
    if goal.tools is None and not has_sandbox:
        tools = [tool for tool in tools if not is_confined(tool.spec)]
    for name in goal.tool_files:
        tools += _user_file(user_path(name, goal.folder).resolve())
    tools += [from_function(function) for function in functions]
    return list({tool.spec.name: tool for tool in tools}.values())


def builtin_tools(names: Iterable[str] = BUILTIN_TOOLS) -> list[Tool]:
    return [_builtin(name) for name in names if name != "finish"]


def is_confined(spec: ToolSpec) -> bool:
    """Whether a tool runs only in a sandbox. A query has its database's own guards without one."""
    return spec.scope == "sandbox" and spec.language != "sql"


@cache
def _builtin(name: str) -> Tool:
    return from_function(getattr(_builtin_file(BUILTIN_TOOLS[name]), name), "builtin")


@cache
def _builtin_file(name: str) -> ModuleType:
    return run_source(f"runner_builtin_{Path(name).stem}", TOOLS_DIR / name)


def run_source(name: str, path: Path) -> ModuleType:
    """Import one file by itself. No bytecode is trusted, since it may lie in the workspace."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def importing(path: Path, kind: str) -> Iterator[None]:
    """While a user's file is run, its prints stay off stdout and its faults are setup errors."""
    try:
        with _loading, redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        raise SetupError(
            f"{path}:{_line_of(error, path)}: {type(error).__name__}: {str(error).rstrip('.')}. "
            f"Mend the {kind} so that Python can import it."
        ) from error


def _user_file(path: Path) -> list[Tool]:
    """A file is run again only when it, or a neighbour that it imported, has changed."""
    if not path.is_file():
        raise SetupError(f"{path}: no such tool file. Restore it, or take it out of tool_files.")
    if path.suffix != ".py":
        raise SetupError(f"{path}: a tool file must be Python source, named *.py.")
    with importing(path, "tool file"):
        if path.parent not in _importers or _importers[path.parent].is_stale():
            _importers[path.parent] = SiblingImporter()
        module = _importers[path.parent].load(path)
    return _tools_in(module)


@cache
def _tools_in(module: ModuleType) -> list[Tool]:
    tools = [
        from_function(value) for value in vars(module).values() if traits_of(value) is not None
    ]
    if not tools:
        raise SetupError(
            f"{module.__file__}: it defines no tool. "
            "Put @tool (from runner import tool) above each function that the model may call."
        )
    return tools


def _line_of(error: BaseException, path: Path) -> int:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return error.lineno or 1
    frames = traceback.extract_tb(error.__traceback__)
    return next((f.lineno or 1 for f in reversed(frames) if f.filename == str(path)), 1)


def from_function(function: Callable[..., Any], origin: str = "python") -> Tool:
    name = getattr(function, "__name__", repr(function))
    if not callable(function) or not _NAME.fullmatch(name) or name == "finish":
        raise SetupError(
            f'"{name}" cannot be a tool. Use a function named with up to 64 Latin letters, '
            'digits and underscores, other than "finish".'
        )
    try:
        return _build(function, name, origin)
    except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
        reason = str(error).partition("\n")[0]
        raise SetupError(
            f'Tool "{name}" has a signature that JSON cannot describe: {reason}'
            " Use named parameters of type str, int, float, bool, list, dict or a pydantic model."
        ) from error


def _build(function: Callable[..., Any], name: str, origin: str) -> Tool:
    traits = traits_of(function) or Traits()
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    injected = {key: hints[key] for key in parameters if hints.get(key) in (Workspace, Context)}
    offered = {key: parameter for key, parameter in parameters.items() if key not in injected}
    arguments = _arguments_model(offered, hints, {p.arg_name: p.description for p in doc.params})
    # For `count: int = Field(3)`, the function's own default is the field, not the 3.
    filled_in = {key for key, value in offered.items() if isinstance(value.default, FieldInfo)}
    is_async = inspect.iscoroutinefunction(function)

    def validate(args: dict[str, Any]) -> dict[str, Any]:
        try:
            valid = arguments.model_validate(args)
        except pydantic.ValidationError as error:
            raise InvalidArguments(_explain(name, error)) from None
        except Exception as error:  # from a validator of the user's own
            raise InvalidArguments(f"Wrong arguments for {name}. {error!r}") from error
        return {key: getattr(valid, f"field_{key}") for key in [*args, *filled_in]}

    async def invoke(args: dict[str, Any], workspace: Workspace, context: Context) -> Output:
        keywords = validate(args)
        for key, kind in injected.items():
            keywords[key] = workspace if kind is Workspace else context
        value = function(**keywords) if is_async else await in_thread(lambda: function(**keywords))
        return _as_output(await value if inspect.isawaitable(value) else value)

    spec = ToolSpec(
        name=name,
        description=" ".join((doc.description or "").strip().split("\n\n")[0].split()),
        parameters=arguments.model_json_schema(schema_generator=_Untitled),
        read_only=traits.get("read_only", False),
        scope=traits.get("scope", "anywhere"),
        network=traits.get("network"),
        varies=traits.get("varies", False),
        asks_person=traits.get("asks_person", False),
        language=traits.get("language"),
        opens_with=list(traits.get("opens_with", ())),
        bulk=traits.get("bulk", False),
        origin=origin,
        advanced=[key for key in offered if _is_advanced(hints.get(key))],
        source=_source(function),
    )
    timeout = traits.get("timeout", DEFAULT_TIMEOUT)
    return Tool(spec, validate, invoke, timeout, stoppable=is_async, traits=traits)


def _arguments_model(
    parameters: dict[str, inspect.Parameter], hints: dict[str, Any], docs: dict[str, str | None]
) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    for key, parameter in parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f'"{parameter}" cannot be passed by name.')
        # The alias lets a parameter be called "schema" or "json", which pydantic keeps for itself.
        details: dict[str, Any] = {"alias": key}
        if description := docs.get(key):
            details["description"] = " ".join(description.split())
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{key}"] = (
            Annotated[hints.get(key, Any), pydantic.Field(**details)],
            default,
        )
    config = pydantic.ConfigDict(extra="forbid")
    return pydantic.create_model("Arguments", __config__=config, **fields)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every prompt token costs time."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().model_schema(schema).items() if key != "title"}


def _is_advanced(hint: Any) -> bool:
    return "advanced" in getattr(hint, "__metadata__", ())


def _source(function: Callable[..., Any]) -> str | None:
    with suppress(OSError, TypeError):
        return inspect.getsource(function)
    return None


def _explain(name: str, error: pydantic.ValidationError) -> str:
    problems = [
        f'"{".".join(map(str, problem["loc"]))}": {problem["msg"]}.'
        for problem in error.errors()[:3]
    ]
    return f"Wrong arguments for {name}. {' '.join(problems)}"


def _as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if value is None:
        return Output("Done.")
    if isinstance(value, str):
        return Output(value)
    data = pydantic_core.to_jsonable_python(value, fallback=str, bytes_mode="base64")
    return Output(to_json(data))

"""`@tool`, and the one interface behind which Python and MCP tools are called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast, get_args, overload

from runner.errors import SetupError, did_you_mean
from runner.steplog.events import Scope, ToolSpec
from runner.toolbox.context import Context

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

Function = TypeVar("Function", bound=Callable[..., Any])
DEFAULT_TIMEOUT = 60.0
_MARK = "__runner_traits__"


Preview = Callable[[dict[str, Any], "Workspace"], str | None]


class Traits(TypedDict, total=False):
    """What a tool tells the runner about itself. `ToolSpec` explains those that the log keeps."""

    read_only: bool
    """It changes nothing, so it may run beside other calls and be repeated."""
    timeout: float | None
    """Seconds that one call may take; None for no limit but the run's."""
    scope: Scope
    network: str
    varies: bool
    asks_person: bool
    language: str
    preview: Preview
    """Given a call's arguments, what a person is shown before approving it."""
    approved_as: tuple[str, ...]
    """Tools whose work it can do too, so that to guard one of them is to guard it."""
    writes_if: Callable[[dict[str, Any]], object]
    """Given a call's arguments, whether it may write. Other calls count as read-only."""


@dataclass(frozen=True)
class Output:
    text: str
    structured: Any = None
    ok: bool = True
    unknown: bool = False
    """The call may or may not have had its effect."""


class InvalidArguments(Exception):
    """The arguments do not fit the tool. The message is for the model."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    validate: Callable[[dict[str, Any]], object]
    """Raises `InvalidArguments`."""
    invoke: Callable[[dict[str, Any], "Workspace", Context], Awaitable[Output]]
    timeout: float | None = DEFAULT_TIMEOUT
    stoppable: bool = True
    """False for a function in a thread, which runs on after its time is up."""
    aliases: tuple[str, ...] = ()
    """Other names that a goal may know it by, such as its own on an MCP server."""
    traits: Traits = field(default_factory=Traits)


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(**traits: Unpack[Traits]) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None, /, **traits: Unpack[Traits]
) -> Function | Callable[[Function], Function]:
    """Offer a typed, documented function, sync or async, to the model. See `Traits`."""
    for name in traits.keys() - Traits.__annotations__:
        raise TypeError(
            f'@tool: unknown trait "{name}".{did_you_mean(name, Traits.__annotations__)}'
        )
    if traits.get("scope", "anywhere") not in get_args(Scope):
        raise SetupError(f"@tool: scope must be one of {', '.join(get_args(Scope))}.")
    timeout = traits.get("timeout")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise SetupError(f"@tool: timeout is {timeout!r}. Give seconds above 0, or None.")

    def mark(marked: Function) -> Function:
        if not callable(marked):
            raise SetupError(
                f"@tool: {marked!r} is no function. Write @tool alone, or with keywords, as in "
                "@tool(timeout=30). A tool takes its name from its function."
            )
        # A bound method takes no attributes, but shows those of its function.
        setattr(getattr(marked, "__func__", marked), _MARK, traits)
        return marked

    return mark if function is None else mark(function)


def traits_of(candidate: object) -> Traits | None:
    """What `@tool` declared about an object, or None if it is no tool."""
    traits = getattr(candidate, _MARK, None)
    return cast(Traits, traits) if isinstance(traits, dict) else None


def pointed_at(root: dict[str, Any], pointer: str) -> dict[str, Any]:
    """What a `$ref` names inside its own schema; for anything else, a schema that allows all."""
    target: Any = root if pointer.startswith("#") else None
    for part in pointer.split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        key = part.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}

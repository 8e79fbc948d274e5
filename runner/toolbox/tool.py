"""`@tool`, and the one interface behind which Python and MCP tools are called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload

from runner.errors import SetupError
from runner.steplog.events import ToolSpec
from runner.toolbox.context import Context

if TYPE_CHECKING:
    from runner.sandbox.workspace import Workspace

Function = TypeVar("Function", bound=Callable[..., Any])
DEFAULT_TIMEOUT = 60.0
_MARK = "__runner_traits__"


@dataclass(frozen=True)
class Traits:
    read_only: bool = False
    timeout: float | None = DEFAULT_TIMEOUT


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


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *, read_only: bool = False, timeout: float | None = DEFAULT_TIMEOUT
) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    read_only: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Function | Callable[[Function], Function]:
    """Offer a typed, documented function, sync or async, to the model.

    Args:
        read_only: It changes nothing, so it may run beside other calls and be repeated.
        timeout: Seconds that one call may take; None for no limit but the run's.
    """
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise SetupError(f"@tool: timeout is {timeout!r}. Give seconds above 0, or None.")

    def mark(marked: Function) -> Function:
        if not callable(marked):
            raise SetupError(
                f"@tool: {marked!r} is no function. Write @tool alone, or with keywords, as in "
                "@tool(timeout=30). A tool takes its name from its function."
            )
        # A bound method takes no attributes, but shows those of its function.
        setattr(getattr(marked, "__func__", marked), _MARK, Traits(read_only, timeout))
        return marked

    return mark if function is None else mark(function)


def traits_of(candidate: object) -> Traits | None:
    """What `@tool` declared about an object, or None if it is no tool."""
    traits = getattr(candidate, _MARK, None)
    return traits if isinstance(traits, Traits) else None

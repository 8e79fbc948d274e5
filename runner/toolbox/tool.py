"""`@tool`, what a tool may know of its run, and the interface that Python and MCP tools share."""

import asyncio
import difflib
import io
import os
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast, get_args, overload

from runner.errors import SetupError, ToolError, did_you_mean
from runner.files.globs import matches
from runner.steplog.events import Call, Scope, ToolSpec
from runner.threads import suspended

if TYPE_CHECKING:
    from PIL.Image import Image

    from runner.sandbox.workspace import Workspace

_IMAGE_PIXELS = 1536
_LARGEST_DIFFED = 1024**2
_NO_LINE_END = "\n\\ No newline at end of file"
_MARK = "__runner_traits__"
DEFAULT_TIMEOUT = 60.0

Consult = Callable[[Sequence[str], Sequence[str] | None, str], Awaitable[list[Any]]]
Function = TypeVar("Function", bound=Callable[..., Any])
Preview = Callable[[dict[str, Any], "Workspace"], str | None]


class Context:
    """Injected into any tool parameter annotated `Context`, and hidden from the model."""

    def __init__(
        self,
        *,
        hosts: tuple[str, ...] = (),
        page_chars: int = 8000,
        settings: Mapping[str, str] | None = None,
        ask: Callable[[str], Awaitable[str]] | None = None,
        consult: Consult | None = None,
        parameters: Mapping[str, str] | None = None,
        aliases: Mapping[str, str] | None = None,
        leaves: Sequence[str] | None = None,
        exact: bool = False,
        takes_images: bool = False,
        stays_on_hosts: bool = False,
        origin: tuple[Any, Call] | None = None,
    ) -> None:
        self.hosts = hosts
        """The hosts that the request names, or the goal lists under `sandbox.hosts`."""
        self.stays_on_hosts = stays_on_hosts
        """The call may hold words from the user's files, so it must not be redirected elsewhere."""
        self.origin = origin
        """For a tool that `delegates`, the run and the call."""
        self.page_chars = page_chars
        """The most characters that one result should hold."""
        self.parameters = parameters or {}
        """Values for a program: `$name` in a query, and `params["name"]` in a script."""
        self.aliases = aliases or {}
        """For a table's name in a query, the file to read in its place."""
        self.leaves = leaves
        """Globs for the files that a call may pass over, and still be right to do nothing."""
        self.exact = exact
        """A query keeps DuckDB's own headers and matches text exactly, as older recipes expect."""
        self.takes_images = takes_images
        self.images: list[str] = []
        """What `show_image` was given in this call, as `data:` URLs."""
        self._consult = consult
        self._settings = settings or {}
        self._ask = ask
        self.deadline: asyncio.Timeout | None = None
        """When the call times out."""

    def setting(self, name: str, default: str) -> str:
        """The variable RUNNER_<NAME>, else the entry under `settings` in the config file."""
        return os.environ.get(f"RUNNER_{name.upper()}") or self._settings.get(name, default)

    def show_image(self, image: "Image") -> None:
        """Show a model that `takes_images` this one after the result, scaled down to fit."""
        from PIL import ImageOps

        small = ImageOps.exif_transpose(image).convert("RGB")
        small.thumbnail((_IMAGE_PIXELS, _IMAGE_PIXELS))
        small.save(saved := io.BytesIO(), "JPEG", quality=85)
        self.images.append(f"data:image/jpeg;base64,{b64encode(saved.getvalue()).decode()}")

    async def ask(self, question: str) -> str:
        """Ask the person. Ask before acting: if the run has to wait, the call starts over."""
        if self._ask is None:
            raise ToolError("Nobody is here to answer. Decide for yourself.")
        with suspended(self.deadline):  # A person's time is not the tool's.
            return await self._ask(question)

    async def consult(
        self, questions: Sequence[str], choices: Sequence[str] | None = None, returns: str = "str"
    ) -> list[Any]:
        """Have the run's model answer each question in a fresh context, as `ask_each` does."""
        if self._consult is None:
            raise ToolError("No model is here to ask. Decide by a rule.")
        with suspended(self.deadline):
            return await self._consult(questions, choices, returns)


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
    opens_with: tuple[str, ...]
    bulk: bool
    preview: Preview
    """Given a call's arguments, what a person is shown before approving it."""
    approved_as: tuple[str, ...]
    """Tools whose work it can do too, so that to guard one of them is to guard it."""
    writes_if: Callable[[dict[str, Any]], object]
    """Given a call's arguments, whether it may write. Other calls count as read-only."""
    sends_to: Callable[[dict[str, Any]], Sequence[str] | None]
    """Given a call's arguments, the URLs that it requests; None if they may reach anyone."""
    delegates: bool
    """A child run does its work, so a call that was cut off is taken up again."""


@dataclass(frozen=True)
class Output:
    text: str
    structured: Any = None
    ok: bool = True
    unknown: bool = False
    """The call may or may not have had its effect."""


class NothingToDo(ToolError):
    """No file suits the call. From a model that is a mistake; for a recipe, a quiet month."""

    def __init__(self, message: str, passed_over: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.passed_over = passed_over

    def output(self, leaves: Sequence[str] | None) -> Output:
        if leaves is None:
            return Output(str(self), ok=False)
        for path in self.passed_over:
            if not any(matches(glob, path.rpartition("/")[2]) for glob in leaves):
                return Output(f"It found nothing to do, but {path} is of a new kind.", ok=False)
        return Output("There is nothing to do.")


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


def as_diff(change: Callable[[str, dict[str, Any]], str | None]) -> Preview:
    """A preview that shows the diff to a text file.

    `change` gets the text at `path` and the arguments. None means a refusal.
    """

    def preview(args: dict[str, Any], workspace: "Workspace") -> str | None:
        path = args["path"]
        try:
            entry = workspace.stat(path)
            if not path.isprintable() or (entry and entry.size > _LARGEST_DIFFED):
                return None
            before = _plain(workspace.read_text(path)) if entry else ""
        except ToolError:
            return None
        if (after := change(before, {key: _plain(value) for key, value in args.items()})) is None:
            return None
        # Through a link, the file that changes is not the one that the call names.
        name = entry.path if entry else path
        lines = difflib.unified_diff(
            _lines(before), _lines(after), name if entry else "(new file)", name, lineterm="\n"
        )
        return "\n".join(
            line[:-1] if line.endswith("\n") else line + _NO_LINE_END for line in lines
        )

    return preview


def _plain(value: Any) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like, and so hide them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)

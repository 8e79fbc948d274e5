"""The parts of a goal file. Those that the config file shares are here too."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from runner.files.globs import inside_workspace
from runner.goal.diagnostics import Origin, explained
from runner.goal.placeholders import is_late, split


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set) else [value]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Give it a value, or remove it.")
    if "\0" in text:
        raise ValueError("holds a NUL character. Remove it.")
    return text


def _switch(value: Any) -> Any:
    if str(value).lower() not in ("auto", "true", "false", "yes", "no", "on", "off"):
        raise ValueError("must be auto, true or false.")
    return value.lower() if isinstance(value, str) else value


_Item = TypeVar("_Item")
Many = Annotated[list[_Item], BeforeValidator(_listed)]
"""A list, for which one item alone may stand."""
Word = Annotated[str, AfterValidator(_not_blank)]
WorkspacePath = Annotated[Word, AfterValidator(inside_workspace)]
Switch = Annotated[Literal["auto"] | bool, BeforeValidator(_switch)]
ProtocolName = Literal["text", "native", "constrained"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        defer_build=True,
    )


_Section = TypeVar("_Section", bound=Section)


def layered(base: _Section, top: _Section) -> _Section:
    """`base` with whatever `top` sets outright, as when a goal's limits meet the config's."""
    return base.model_copy(update={name: getattr(top, name) for name in top.model_fields_set})


def map_texts(value: Any, change: Callable[[str], object]) -> Any:
    """A copy of plain data with `change` applied to each text but the keys."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Limits(Section):
    steps: int = Field(default=30, ge=1, description="Steps before the run ends as `limit`.")
    retries: int = Field(default=3, ge=0, description="Further attempts after an unusable reply.")
    rejections: int = Field(
        default=3, ge=0, description="Failed finishes that go back to the model."
    )
    restarts: int = Field(default=3, ge=0, description="Fresh starts after a short, lost attempt.")
    asks: int = Field(default=1000, ge=0, description="Questions that scripts may ask the model.")
    seconds: float = Field(default=1800, gt=0, description="Time for the whole run.")
    tokens: int | None = Field(default=None, ge=1, description="Prompt and reply tokens, all told.")
    cost: float | None = Field(default=None, ge=0, description="US dollars.")
    context: int | None = Field(default=None, ge=1, description="The model's window, in tokens.")

    def overridden(self, values: Mapping[str, object]) -> "Limits":
        """These limits with some replaced, as by `--limit K=V`. `none` lifts an optional one."""
        given = {key: None if value == "none" else value for key, value in values.items()}
        with explained(Limits, Origin("--limit")):
            return layered(self, Limits.model_validate(given))


class Sampling(Section):
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: Word | None = Field(default=None, description="Such as low, medium or high.")


class Price(Section):
    input: float = Field(ge=0, description="US dollars for a million prompt tokens.")
    output: float = Field(ge=0, description="US dollars for a million reply tokens.")


class Sandbox(Section):
    network: bool = Field(default=False, description="Whether commands may use the network.")
    hosts: Many[Word] = Field(default=[], description="Private hosts that fetch_url may reach.")
    seconds: int = Field(default=60, ge=1, description="Time for one command.")
    memory_mb: int = Field(default=2048, ge=1, description="Memory for one command.")
    file_mb: int = Field(
        default=512, ge=1, description="The largest file that a command may write."
    )
    quota_mb: int = Field(default=1024, ge=1, description="How much the workspace may grow.")
    read: Many[Word] = Field(default=[], description="More folders that commands may read.")
    path: Many[Word] = Field(default=[], description="Folders to put first on a command's PATH.")


class McpServer(Section):
    command: Word | None = Field(default=None, description="The program to start, for stdio.")
    args: Many[str] = []
    env: dict[str, str] = {}
    cwd: Word | None = None
    url: Word | None = Field(default=None, description="The address, for Streamable HTTP.")
    headers: dict[str, str] = {}
    tools: Many[Word] | None = Field(
        default=None, description="The tools to offer; all by default."
    )
    resources: Many[Word] = Field(default=[], description="URIs to attach at the start.")
    timeout: float = Field(default=60, gt=0, description="Seconds for one call.")
    start_timeout: float = Field(default=30, gt=0, description="Seconds to start.")
    optional: bool = Field(default=False, description="Go on without it if it cannot start.")
    oauth: bool = Field(default=False, description="Sign in to the `url` through a browser.")
    client_id: Word | None = Field(
        default=None,
        description="To sign in as: a registered client's id, or the URL of a metadata document.",
    )
    client_secret: str | None = Field(
        default=None, description="That client's secret, as `${{ env.NAME }}`."
    )
    issuer: Word | None = Field(
        default=None, description="The authorization server that the client is registered with."
    )
    redirect_uri: Word | None = Field(
        default=None, description="The loopback address that the client is registered with."
    )

    @property
    def command_line(self) -> str:
        """To show. Variables such as LD_PRELOAD change what a program does, so they are named."""
        variables = "".join(f"{name}=... " for name in self.env)
        return variables + shlex.join([self.command or "", *self.args])

    @property
    def variables(self) -> list[str]:
        """The environment variables that it reads."""
        names: set[str] = set()
        map_texts(self.model_dump(), lambda text: names.update(split(text)[1]))
        return sorted(name.removeprefix("env.") for name in names - {"workspace"} if is_late(name))

    def with_texts(self, change: Callable[[str], str]) -> Self:
        return self.model_copy(update=map_texts(self.model_dump(exclude_unset=True), change))

    @model_validator(mode="after")
    def _has_a_whole_client(self) -> Self:
        if self.client_id and not self.url:
            raise ValueError('has no "url" to sign in to. Remove "client_id".')
        if (self.client_secret or self.issuer or self.redirect_uri) and not self.client_id:
            raise ValueError('describes a client, but does not name it. Add "client_id".')
        if self.client_secret and not self.issuer:
            raise ValueError('has a "client_secret". Add "issuer", the one server that may get it.')
        if self.client_secret and not re.fullmatch(r"\$\{\{ *env\.\w+ *\}\}", self.client_secret):
            raise ValueError('would put its "client_secret" in the log. Use ${{ env.NAME }}.')
        return self

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError('needs either "command" or "url". Give exactly one.')
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError('has a "url", so nothing is started. Remove "args", "env" and "cwd".')
        if self.command and self.headers:
            raise ValueError('has a "command", so it takes no "headers". Use "env".')
        return self


class Prompt(Section):
    server: Word = Field(description="A server under `mcp`.")
    name: Word
    arguments: dict[str, str] = {}

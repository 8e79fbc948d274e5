"""What a user can ask of a run. The flags and the Python keywords both come from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

Setting = Literal["auto"] | bool
Reach = Literal["any", "one model", "one run"]
"""The commands that take a flag: any that calls a model, or only those that use one or make one."""


class Flag(NamedTuple):
    help: str
    reach: Reach = "any"


@dataclass(frozen=True, kw_only=True)
class Options:
    """None means not given. A field with no `Flag` is for Python alone."""

    base_url: Annotated[str | None, Flag("An OpenAI-compatible server.")] = None
    api_key_env: Annotated[str | None, Flag("The variable that holds its key.")] = None
    headers: Annotated[
        Mapping[str, str], Flag('"Name: value", to send to the model\'s server.')
    ] = field(default_factory=dict)
    price: Annotated[
        tuple[float, float] | None, Flag("INPUT,OUTPUT dollars per million tokens.")
    ] = None
    limits: Annotated[
        Mapping[str, object],
        Flag(
            "NAME=VALUE: steps, retries, rejections, restarts, asks, seconds, tokens, cost, "
            "context."
        ),
    ] = field(default_factory=dict)
    coaching: Annotated[
        Setting | None, Flag("Worked examples and restarts. auto gives them to small models only.")
    ] = None
    runs_dir: Annotated[Path | None, Flag("Where runs are kept; else ./workspace.")] = None
    yes: Annotated[bool, Flag("Approve every call.")] = False
    allow_env: Annotated[tuple[str, ...], Flag("Let the goal read this environment variable.")] = ()
    mcp_config: Annotated[Path | None, Flag("A JSON file of `mcpServers` to add.")] = None
    unsafe_no_sandbox: Annotated[
        bool, Flag("Where there is no sandbox, run commands without one.")
    ] = False

    model: Annotated[
        str | None,
        Flag(
            "local[:PRESET], local:FILE.gguf, local:hf:OWNER/REPO/FILE.gguf, a served NAME, or "
            "PROVIDER:NAME for openai, anthropic, gemini, deepseek, openrouter, ollama or "
            "lmstudio. See `runner models`.",
            "one model",
        ),
    ] = None
    protocol: Annotated[str | None, Flag("text, native or constrained.", "one model")] = None
    seed: Annotated[int | None, Flag("The sampling seed.", "one model")] = None
    cross_check: Annotated[
        Setting | None,
        Flag(
            "auto, true or false: a second solution must agree. auto asks it of unchecked data.",
            "one model",
        ),
    ] = None
    cross_check_model: Annotated[
        str | None, Flag("Cross-check, and have this model make the other solutions.", "one model")
    ] = None

    workspace: Annotated[Path | None, Flag("Work in this folder of yours.", "one run")] = None
    out: Annotated[Path | None, Flag("Copy the results here when done.", "one run")] = None
    no_model: Annotated[bool, Flag("Run the goal's recipe alone, or fail.", "one run")] = False

    temperature: float | None = None
    tools: Sequence[Callable[..., Any]] = ()
    checks: Sequence[Callable[..., Any]] = ()
    """On resuming, the goal's checks that are functions, which the log cannot keep."""
    output_type: Any = None
    parent: Any = None
    """The `Run` that delegated this one."""

    @property
    def asked_cross_check(self) -> Setting | None:
        """To name a model for the cross-check is to ask for one."""
        return True if self.cross_check is None and self.cross_check_model else self.cross_check

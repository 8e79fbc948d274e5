"""The flags that several commands share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from runner.errors import SetupError

if TYPE_CHECKING:
    from runner.engine.options import Options

GoalName = Annotated[str, Parameter(help="A goal file, or the name of a bundled example.")]
RunName = Annotated[
    str | None, Parameter(help="A run's id, a unique prefix or its folder; else the latest.")
]
RunsDir = Annotated[Path | None, Parameter(help="Where runs are kept; else ./workspace.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.", show_default=False)]
Apply = Annotated[
    bool,
    Parameter(help="If the run succeeds, apply its changes to your files.", show_default=False),
]
Repeated = Parameter(json_list=False, show_default=False)
Settings = Annotated[
    tuple[str, ...], Repeated, Parameter(name="--set", help="NAME=VALUE for a goal's parameter.")
]
AllowEnv = Annotated[
    tuple[str, ...], Repeated, Parameter(help="Let the goal read this environment variable.")
]
Coaching = Annotated[
    Literal["auto", "true", "false"] | None,
    Parameter(help="Worked examples and restarts. auto gives them to small models only."),
]
McpConfig = Annotated[Path | None, Parameter(help="A JSON file of `mcpServers` to add.")]


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class CommonFlags:
    """For every command that calls a model."""

    base_url: Annotated[str | None, Parameter(help="An OpenAI-compatible server.")] = None
    api_key_env: Annotated[str | None, Parameter(help="The variable that holds its key.")] = None
    header: Annotated[
        tuple[str, ...], Repeated, Parameter(help='"Name: value", to send to the model\'s server.')
    ] = ()
    price: Annotated[str | None, Parameter(help="INPUT,OUTPUT dollars per million tokens.")] = None
    limit: Annotated[
        tuple[str, ...],
        Repeated,
        Parameter(
            help="NAME=VALUE: steps, retries, rejections, restarts, asks, seconds, tokens, cost, "
            "context."
        ),
    ] = ()
    coaching: Coaching = None
    runs_dir: RunsDir = None
    yes: Annotated[bool, Parameter(help="Approve every call.")] = False
    allow_env: AllowEnv = ()
    mcp_config: McpConfig = None
    unsafe_no_sandbox: Annotated[
        bool, Parameter(help="Where there is no sandbox, run commands without one.")
    ] = False

    def options(self) -> "Options":
        from runner.engine.options import Options
        from runner.models.choice import parse_headers

        # Every other flag is an option of the same name, in subclasses too.
        alike = {
            name: value
            for name, value in vars(self).items()
            if name not in ("limit", "price", "header")
        }
        alike["headers"] = dict(parse_headers(self.header))
        alike["coaching"] = coaching_setting(self.coaching)
        return Options(**alike, limits=pairs("--limit", self.limit), price=_price(self.price))


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class ModelFlags(CommonFlags):
    """For a command that uses one model and one protocol."""

    model: Annotated[
        str | None,
        Parameter(help="local, local:PRESET, local:FILE.gguf, PROVIDER:NAME, or a server's NAME."),
    ] = None
    protocol: Annotated[str | None, Parameter(help="text, native or constrained.")] = None
    seed: Annotated[int | None, Parameter(help="The sampling seed.")] = None
    cross_check: Annotated[
        bool | None,
        Parameter(negative="--no-cross-check", help="A second, independent solution must agree."),
    ] = None
    cross_check_model: Annotated[
        str | None, Parameter(help="Cross-check, and have this model make the other solutions.")
    ] = None


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class RunFlags(ModelFlags):
    """For a command that makes one run."""

    workspace: Annotated[Path | None, Parameter(help="Work in this folder of yours.")] = None
    out: Annotated[Path | None, Parameter(help="Copy the results here when done.")] = None
    no_model: Annotated[bool, Parameter(help="Run the goal's recipe alone, or fail.")] = False


def coaching_setting(flag: str | None) -> Any:
    return {"true": True, "false": False}.get(flag or "", flag)


def pairs(flag: str, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise SetupError(f'{flag}: "{pair}" has no value. Write {flag} NAME=VALUE.')
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}


def _price(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        prompt, completion = map(float, text.split(","))
        if 0 <= prompt < math.inf and 0 <= completion < math.inf:
            return prompt, completion
    except ValueError:
        pass
    raise SetupError(f'--price: "{text}" is not two prices. Write it like --price 0.27,1.10.')

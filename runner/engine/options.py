"""What the user asked for, and what follows from flags, environment, goal and config."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from runner.checks.typed_answers import TypedAnswer
from runner.coaching import Coach, coach_for
from runner.config import Config, load_config, runs_dir_for
from runner.goal.model import Goal, Limits, layered
from runner.goal.recipe import Recipe
from runner.models.choice import ModelChoice, checked_headers, is_small
from runner.models.providers import PRESETS
from runner.protocols import protocol_named
from runner.steplog.events import NO_MODEL, Configured
from runner.steplog.state import RunState
from runner.toolbox.tool import Consult

Setting = Literal["auto"] | bool


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `runner run`. None means not given."""

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    protocol: str | None = None
    runs_dir: Path | None = None
    workspace: Path | None = None
    out: Path | None = None
    limits: Mapping[str, object] = field(default_factory=dict)
    price: tuple[float, float] | None = None
    seed: int | None = None
    temperature: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    yes: bool = False
    allow_env: Sequence[str] = ()
    mcp_config: Path | None = None
    unsafe_no_sandbox: bool = False
    tools: Sequence[Callable[..., Any]] = ()
    checks: Sequence[Callable[..., Any]] = ()
    """On resuming, the goal's checks that are functions, which the log cannot keep."""
    coaching: Setting | None = None
    cross_check: bool | None = None
    cross_check_model: str | None = None
    variation: int = 0
    """Above 0, a greedy model is sampled, so that this run differs from others of its goal."""
    no_model: bool = False
    typed_answer: TypedAnswer | None = None
    starting_files: Path | None = None
    """A copy of the goal's files and inputs, made earlier, to start from in their place."""
    recipe: Recipe | None = None
    """To play in place of the one that the goal names."""
    consult: Consult | None = None
    """Answers a script's questions in place of the model."""


@dataclass(frozen=True)
class Plan:
    choice: ModelChoice
    protocol: str
    limits: Limits
    sampling: dict[str, Any]
    runs_dir: Path
    config: Config
    coaching: bool

    @property
    def coach(self) -> Coach:
        return coach_for(self.coaching)


def plan_for(goal: Goal, options: Options) -> Plan:
    config = load_config()
    limits = layered(config.limits, goal.limits).overridden(options.limits)
    sampling = layered(config.sampling, goal.sampling).model_dump(exclude_none=True)
    model = options.model or os.environ.get("RUNNER_MODEL") or goal.model or config.model
    base_url, api_key_env = _server(model, options, config)
    headers = _headers(options, config, base_url)
    listed = goal.price or config.prices.get(model or "")
    price = options.price or ((listed.input, listed.output) if listed else None)
    settings = (options.coaching, goal.coaching, config.coaching)
    coached = _is_coached(next((one for one in settings if one is not None), "auto"), model)
    if not coached and "restarts" not in limits.model_fields_set:
        limits = limits.overridden({"restarts": 0})
    return Plan(
        ModelChoice(model, base_url, api_key_env, price, limits.context, headers=headers),
        protocol_named(options.protocol or goal.protocol or config.protocol or "text").name,
        limits,
        _sampling(sampling, options),
        runs_dir_for(options.runs_dir),
        config,
        coached,
    )


def plan_to_continue(state: RunState, runs_dir: Path, options: Options) -> Plan:
    """As the run was set up, but for what the flags and the environment say now."""
    before = state.config
    if before.model == NO_MODEL:
        before = replace(before, model=before.standby or "")
    limits = Limits.model_validate(state.limits).overridden(options.limits)
    model = options.model or os.environ.get("RUNNER_MODEL") or before.model or None
    base_url, api_key_env = _server(model, options, before)
    config = load_config()
    headers = _headers(options, config, base_url)
    setting = options.coaching
    if setting is None and (model or "") != before.model:
        setting = state.started.goal.get("coaching", "auto")
    price = options.price
    if (model or "") == before.model and before.price:
        price = price or (before.price[0], before.price[1])
    return Plan(
        ModelChoice(model, base_url, api_key_env, price, limits.context, headers=headers),
        protocol_named(options.protocol or before.protocol).name,
        limits,
        _sampling(before.sampling, options),
        runs_dir,
        config,
        before.coaching if setting is None else _is_coached(setting, model),
    )


def _is_coached(setting: Setting, model: str | None) -> bool:
    """With no model named, the embedded one runs."""
    return is_small(model or "local") if setting == "auto" else setting


def _server(
    model: str | None, options: Options, usual: Config | Configured
) -> tuple[str | None, str | None]:
    """The base URL and key variable. The usual ones go together, and only with a fitting model."""
    base_url = options.base_url or (None if is_local(model) else os.environ.get("RUNNER_BASE_URL"))
    if base_url in (None, "", usual.base_url) and (model == usual.model or is_bare(model)):
        return usual.base_url, options.api_key_env or usual.api_key_env
    return base_url or None, options.api_key_env


def _headers(options: Options, config: Config, base_url: str | None) -> dict[str, str]:
    """Those in the config file may be secrets, and are for the server that it names."""
    usual = config.headers if base_url == config.base_url else {}
    return checked_headers({**usual, **options.headers})


def _sampling(sampling: dict[str, Any], options: Options) -> dict[str, Any]:
    given = {"seed": options.seed, "temperature": options.temperature}
    return sampling | {name: value for name, value in given.items() if value is not None}


def is_local(model: str | None) -> bool:
    return (model or "").partition(":")[0] == "local"


def is_bare(model: str | None) -> bool:
    return not is_local(model) and (model or "").partition(":")[0].lower() not in PRESETS

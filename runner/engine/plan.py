"""What follows from the flags, the environment, the goal and the config file, in that order."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.coaching import Coach, coach_for
from runner.config import Config, load_config, runs_dir_for
from runner.engine.options import Options, Setting
from runner.goal.model import Goal
from runner.goal.sections import Limits, layered
from runner.models.choice import PRESETS, ModelChoice, checked_headers, is_small
from runner.protocols import known_protocol
from runner.steplog.events import NO_MODEL, Configured
from runner.steplog.state import RunState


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
        known_protocol(options.protocol or goal.protocol or config.protocol or "text"),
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
        known_protocol(options.protocol or before.protocol),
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

"""`runner models`, with `use` and `try`, and the choice that comes before a first download."""

import os
import shlex
from contextlib import aclosing
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from runner.cli.flags import AsJson, CommonFlags, ServerFlags
from runner.engine.options import Options
from runner.errors import SetupError
from runner.models.choice import (
    PRESETS,
    ModelChoice,
    embedded_spec,
    providers_with_keys,
    public_url,
    resolve,
)
from runner.models.interface import Usage
from runner.views.terminal import (
    Line,
    Screen,
    confirmed,
    cost_text,
    duration,
    is_attended,
    print_json,
    say,
    tell,
    tokens_text,
    typed_answer,
)
from runner.wording import one_line

if TYPE_CHECKING:
    from runner.compare.scoring import Score
    from runner.goal.model import Goal

Name = Annotated[str, Parameter(help="A model, as after --model.")]
_STYLES = {"right": "green", "wrong": "red", "stopped": "yellow"}

models = App(name="models", help="List the models at hand, choose the default, or score one.")


@models.default
def list_models(*, as_json: AsJson = False) -> None:
    from runner.models.local.weights import DEFAULT_PRESET

    choice, found = choice_for(Options()), _at_hand()
    default = choice.model or f"local:{DEFAULT_PRESET}"
    if as_json:
        print_json({"default": default, **found})
        return
    where = f" at {public_url(choice.base_url)}" if choice.base_url else ""
    Screen().show([Line("default", default + where, "bold"), Line("", ""), *_listing(found)])
    say("\nScore one with `runner models try NAME`. Keep it with `runner models use NAME`.")


@models.command
def use(name: Name, /, *, flags: ServerFlags | None = None) -> None:
    """Store a model in the config file, as the default."""
    say(_store(_checked(replace((flags or ServerFlags()).options(), model=name))))


@models.command(name="try")
def try_(name: Name, /, *, flags: CommonFlags | None = None, as_json: AsJson = False) -> int:
    """Score a model on ten bundled chores. None of your files is used."""
    from runner.cli.driving import until_interrupted
    from runner.result import EXIT_CODES

    options = replace((flags or CommonFlags()).options(), model=name)
    choice = _checked(options)
    if not _may_send(choice, ask=not options.yes):
        return 1
    with TemporaryDirectory(prefix="runner-try-") as scratch:
        options = replace(options, runs_dir=options.runs_dir or Path(scratch))
        scores = until_interrupted(lambda: _score(choice, options, Screen(stderr=as_json)))
    if (last := scores[-1].result).status == "model_error":
        tell(f"{name} could not be scored. {last.reason}")
        return EXIT_CODES[last.status]
    counts = {verdict: sum(s.verdict == verdict for s in scores) for verdict in _STYLES}
    usage = sum((score.result.usage for score in scores), Usage())
    seconds = sum(score.result.seconds for score in scores)
    if as_json:
        rows = [{"chore": s.chore, "verdict": s.verdict, "reason": s.reason} for s in scores]
        totals = {"seconds": seconds, "usage": asdict(usage)}
        print_json({"model": name, **counts, **totals, "chores": rows})
        return 0
    cost = cost_text(usage) or "unknown (give --price INPUT,OUTPUT)"
    say(
        f"\n{name}: {counts['right']} of {len(scores)} right, {counts['wrong']} wrong with exit 0, "
        f"{counts['stopped']} stopped.\n"
        f"Time {duration(seconds)}, {tokens_text(usage)}, cost {cost}."
    )
    return 0


def _may_send(choice: ModelChoice, *, ask: bool) -> bool:
    if embedded_spec(choice) is not None:
        tell("On a processor alone, each of the ten chores can take minutes.")
        return True
    endpoint = resolve(choice)
    tell(
        f"This sends ten requests and their made-up files to {endpoint.url}, with any preferences "
        "from your config file. None of your files is sent."
    )
    if endpoint.is_self_hosted or (endpoint.is_loopback and not endpoint.provider.host_env):
        return True
    tell("The provider may charge for it. --limit cost=DOLLARS caps each chore.")
    return not (ask and is_attended()) or confirmed("Go ahead?")


async def _score(choice: ModelChoice, options: Options, screen: Screen) -> "list[Score]":
    """It ends early if the provider fails, which says nothing about the model."""
    from runner.compare.scoring import scores
    from runner.engine.frontend import Caller
    from runner.models.client import open_model

    found = []
    async with open_model(choice) as model, aclosing(scores(options, Caller(model=model))) as each:
        for notice in model.notices:
            tell(notice)
        async for score in each:
            found.append(score)
            if score.result.status == "model_error":
                break
            took, reason = duration(score.result.seconds), one_line(score.reason, 120)
            words = f"{score.chore:<19} {took:>11}  {reason}".rstrip()
            screen.show([Line(score.verdict, words, _STYLES[score.verdict])])
    return found


def choice_for(options: Options, goal: "Goal | None" = None) -> ModelChoice:
    from runner.engine.plan import plan_for
    from runner.goal.model import Goal

    return plan_for(goal or Goal(goal="Choose a model."), options).choice


def with_model_chosen(options: Options, goal: "Goal | None" = None) -> Options:
    """Before the default model's first download, a person at the terminal may name another."""
    if not is_attended() or options.no_model or (goal and goal.recipe):
        return options
    if (choice := choice_for(options, goal)).model or choice.base_url:
        return options
    from runner.models.local import weights

    if weights.is_ready(weights.DEFAULT_PRESET):
        return options
    size = weights.PRESETS[weights.DEFAULT_PRESET].download_gb
    tell("No model has been chosen yet. These are at hand:\n")
    Screen(stderr=True).show([*_listing(_at_hand()), Line("", "")])
    question = (
        f"Name a model, or press Enter to download local:{weights.DEFAULT_PRESET} ({size} GB):"
    )
    while name := typed_answer(question):
        try:
            choice = _checked(replace(options, model=name))
        except SetupError as error:
            tell(str(error))
            continue
        if confirmed("Keep it as your default?"):
            tell(_store(choice))
        return replace(options, model=name)
    if name is None:
        raise SetupError("\nNo model was chosen, and nothing was downloaded.")
    return options


def _checked(options: Options) -> ModelChoice:
    """Raises `SetupError` for a name that no run could use. Calls and downloads nothing."""
    from runner.models.local.weights import checked_spec

    if not (options.model or "").strip():
        raise SetupError("Name a model. `runner models` lists those at hand.")
    choice = choice_for(options)
    if (spec := embedded_spec(choice)) is not None:
        return replace(choice, model=f"local:{checked_spec(spec)}")
    return replace(choice, model=resolve(choice).name)


def _store(choice: ModelChoice) -> str:
    """What the file holds for another server must not reach this one."""
    from runner.config import config_path, load_config, store_in_config

    old = load_config()
    values = {"model": choice.model, "base_url": choice.base_url, "api_key_env": choice.api_key_env}
    servers = {one.base_url or (one.model or "").partition(":")[0] for one in (old, choice)}
    if len(servers - {""}) > 1 or choice.base_url != old.base_url:
        values["headers"] = None
    store_in_config(values)
    lines = [f"{choice.model} is now the default, in {config_path()}."]
    if dropped := [key for key, value in values.items() if getattr(old, key) and not value]:
        lines.append(f"Turned into comments, being for the earlier model: {', '.join(dropped)}.")
    if os.environ.get("RUNNER_MODEL"):
        lines.append("RUNNER_MODEL is set, and wins over the file until you unset it.")
    return "\n".join(lines)


def _at_hand() -> dict[str, Any]:
    from runner.cli.driving import until_interrupted
    from runner.models.discovery import own_servers
    from runner.models.local import weights

    embedded = [
        {"name": f"local:{name}", "ready": weights.is_ready(name)}
        | {key: getattr(preset, key) for key in ("download_gb", "memory_gb", "remark")}
        for name, preset in weights.PRESETS.items()
    ]
    hosted = [
        {"provider": one.name, "key_env": one.key_env, "key_is_set": one in providers_with_keys()}
        for one in PRESETS.values()
        if one.key_env
    ]
    return {
        "embedded_is_installed": weights.is_installed(),
        "embedded": embedded,
        "untried": [f"local:{spec}" for spec in weights.UNTRIED],
        "servers": [asdict(server) for server in until_interrupted(own_servers)],
        "hosted": hosted,
    }


def _listing(found: dict[str, Any]) -> list[Line]:
    presets = [] if found["embedded_is_installed"] else ['These need: pip install ".[local]"']
    for one in found["embedded"]:
        state = "ready" if one["ready"] else f"{one['download_gb']} GB download"
        facts = filter(None, [state, f"{one['memory_gb']:g} GB memory", one["remark"]])
        presets.append(f"{one['name']:<19} {', '.join(facts)}")
    untried = [*found["untried"], "(newer small models, not tried by us)"]
    lines = [Line("embedded", "\n".join(presets)), Line("hub", "\n".join(untried))]
    for server in found["servers"]:
        if names := "\n".join(map(shlex.quote, server["models"])):
            lines.append(Line(server["provider"], names, "green"))
        else:
            lines.append(
                Line(server["provider"], f"{server['url']} {server['problem']}".strip(), "dim")
            )
    for at, one in enumerate(found["hosted"]):
        name, state = f"{one['provider']}:NAME", "is set" if one["key_is_set"] else "is not set"
        style = "green" if one["key_is_set"] else "dim"
        lines.append(Line(" " if at else "hosted", f"{name:<19} {one['key_env']} {state}", style))
    return lines

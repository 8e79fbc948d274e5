"""`runner init`, `check`, `prompt` and `tools`. None of them needs a model."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.bundle import GOALS_DIR
from runner.cli.flags import (
    AsJson,
    GoalName,
    PromptFlags,
    Settings,
    ToolFlags,
    pairs,
)
from runner.errors import SetupError
from runner.views.terminal import print_json, safe
from runner.wording import counted

if TYPE_CHECKING:
    from runner.engine.frontend import Caller


def init(
    path: Annotated[Path, Parameter(help="The file to write.")] = Path("goal.yaml"), /
) -> None:
    path = path / "goal.yaml" if path.is_dir() else path if path.suffix else Path(f"{path}.yaml")
    if os.path.lexists(path):
        raise SetupError(f"{path} already exists. Name another file: runner init FILE.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((GOALS_DIR / "starter.yaml").read_bytes())
    typed = shlex.quote(str(path))
    print(safe(f"Wrote {path}. Edit it, or try it as it is: runner run {typed}"))


def check(goal: GoalName, /, *, params: Settings = ()) -> None:
    from runner.engine.permissions import permissions_of
    from runner.goal.builtins import DEFAULT_TOOLS
    from runner.goal.loader import read_template
    from runner.goal.recipe import load_recipe

    template, given = read_template(goal), pairs("--set", params)
    loaded = template.preview(given)
    tools = DEFAULT_TOOLS if loaded.tools is None else loaded.tools
    lines = [f"{loaded.source} is valid.", f"Built-in tools: {', '.join(tools) or 'none'}"]
    if missing := [name for name in template.required if name not in given]:
        lines.append(f"Needs --set for: {', '.join(missing)}")
    if loaded.checks:
        lines.append(f"Done when it passes {counted(len(loaded.checks), 'check')}.")
    else:
        lines.append("It has no checks, so a run can end as finished, but never as verified.")
    if recipe := load_recipe(loaded):
        lines.append(f"It first plays {loaded.recipe}: {counted(len(recipe.steps), 'step')}.")
    lines += loaded.notes
    found = permissions_of(loaded)
    lines.append("Beyond its workspace, it:" if found else "It stays inside its workspace.")
    lines += [f"  {item.title}: {item.detail}" for item in found]
    print(safe("\n".join(lines)))


def prompt(
    goal: GoalName,
    /,
    *,
    flags: PromptFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> None:
    from runner.cli.driving import until_interrupted
    from runner.engine.launch import preview
    from runner.goal.model import Goal
    from runner.views.prompt import show_request

    loaded = Goal.load(goal, pairs("--set", params))
    options = (flags or PromptFlags()).options()
    _, request = until_interrupted(lambda: preview(loaded, options, _noticing()))
    if as_json:
        parts = ("messages", "tools", "reply_schema")
        print_json({part: getattr(request, part) for part in parts})
    else:
        show_request(request)


def tools(
    goal: Annotated[str | None, Parameter(help="A goal; without one, every built-in.")] = None,
    /,
    *,
    flags: ToolFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> None:
    from runner.cli.driving import until_interrupted
    from runner.engine.launch import preview
    from runner.goal.builtins import BUILTIN_TOOLS
    from runner.goal.model import Goal
    from runner.views.prompt import show_toolkit

    everything = {"goal": "List the tools.", "tools": list(BUILTIN_TOOLS)}
    loaded = Goal.load(goal, pairs("--set", params)) if goal else Goal(**everything)
    options = (flags or ToolFlags()).options()
    show_toolkit(
        until_interrupted(lambda: preview(loaded, options, _noticing()))[0], as_json=as_json
    )


def _noticing() -> "Caller":
    from runner.engine.frontend import Caller, Watcher

    class Notices(Watcher):
        def notice(self, message: str) -> None:
            print(safe(message), file=sys.stderr)

    return Caller(Notices())

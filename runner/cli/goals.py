"""`runner init`, `check`, `prompt` and `tools`. None of them needs a model."""

import json
import os
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from runner.bundle import GOALS_DIR
from runner.cli.flags import AsJson, Flags, GoalName, PromptFlags, Settings, ToolFlags, pairs
from runner.errors import SetupError
from runner.views.terminal import Line, Screen, print_json, say, tell
from runner.wording import counted

if TYPE_CHECKING:
    from runner.engine.setup import Toolkit
    from runner.goal.model import Goal
    from runner.models.interface import Request


def init(
    path: Annotated[Path, Parameter(help="The file to write.")] = Path("goal.yaml"), /
) -> None:
    path = path / "goal.yaml" if path.is_dir() else path if path.suffix else Path(f"{path}.yaml")
    if os.path.lexists(path):
        raise SetupError(f"{path} already exists. Name another file: runner init FILE.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((GOALS_DIR / "starter.yaml").read_bytes())
    typed = shlex.quote(str(path))
    say(f"Wrote {path}. Edit it, or try it as it is: runner run {typed}")


def check(goal: GoalName, /, *, params: Settings = ()) -> None:
    from runner.bundle import DEFAULT_TOOLS
    from runner.engine.permissions import permissions_of
    from runner.goal.model import read_template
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
    say("\n".join(lines))


def prompt(
    goal: GoalName,
    /,
    *,
    flags: PromptFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> None:
    from runner.goal.model import Goal

    _, request = _preview(Goal.load(goal, pairs("--set", params)), flags or PromptFlags())
    if as_json:
        parts = ("messages", "tools", "reply_schema")
        print_json({part: getattr(request, part) for part in parts})
    else:
        _show_request(request)


def tools(
    goal: Annotated[str | None, Parameter(help="A goal; without one, every built-in.")] = None,
    /,
    *,
    flags: ToolFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> None:
    from runner.bundle import BUILTIN_TOOLS
    from runner.goal.model import Goal

    everything = {"goal": "List the tools.", "tools": list(BUILTIN_TOOLS)}
    loaded = Goal.load(goal, pairs("--set", params)) if goal else Goal(**everything)
    toolkit, _ = _preview(loaded, flags or ToolFlags())
    _show_toolkit(toolkit, as_json=as_json)


def _preview(goal: "Goal", flags: Flags) -> "tuple[Toolkit, Request]":
    from runner.cli.driving import until_interrupted
    from runner.engine.frontend import Caller, Watcher
    from runner.engine.launch import preview

    class Notices(Watcher):
        def notice(self, message: str) -> None:
            tell(message)

    return until_interrupted(lambda: preview(goal, flags.options(), Caller(Notices())))


def _show_request(request: "Request") -> None:
    lines = []
    for index, message in enumerate(request.messages):
        is_example = 0 < index < len(request.messages) - 1
        calls = (json.dumps(call["function"]) for call in message.get("tool_calls", ()))
        text = "\n".join(filter(None, [message["content"], *calls]))
        role = f"{message['role']}, worked example" if is_example else message["role"]
        lines.append(Line("", f"[{role}]", "bold"))
        lines.append(Line("", text, "dim" if is_example else ""))
    if request.tools:
        lines.append(Line("", "[tools]", "bold"))
        lines += [
            Line("", json.dumps(tool["function"], ensure_ascii=False)) for tool in request.tools
        ]
    Screen().show(lines)


def _show_toolkit(toolkit: "Toolkit", *, as_json: bool) -> None:
    from runner.protocols.text import describe

    specs, servers = toolkit.router.specs, toolkit.servers
    if as_json:
        offers = {
            kind: [{"server": s.server, "name": name} for s in servers for name in getattr(s, kind)]
            for kind in ("resources", "prompts")
        }
        print_json({"tools": [asdict(spec) for spec in specs], **offers})
        return
    sections = {
        f"Tools ({origin})": [describe(s, advanced=True) for s in specs if s.origin == origin]
        for origin in dict.fromkeys(spec.origin for spec in specs)
    }
    for server in servers:
        sections[f"Resources (mcp:{server.server})"] = server.resources
        sections[f"Prompts (mcp:{server.server})"] = server.prompts
    screen = Screen()
    for title, entries in sections.items():
        screen.show([Line("", title, "bold")] if entries else [])
        screen.show(Line("", "  " + entry.replace("\n", "\n    ")) for entry in entries)

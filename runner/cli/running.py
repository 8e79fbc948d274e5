"""The commands that start a run or go on with one, and `runner save`, which keeps it."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from runner.cli.flags import (
    Apply,
    AsJson,
    GoalName,
    Repeated,
    RunFlags,
    RunName,
    RunsDir,
    Settings,
    pairs,
)
from runner.errors import SetupError
from runner.views.terminal import print_json, say, tell
from runner.wording import counted

if TYPE_CHECKING:
    from runner.goal.model import Goal

_MOST_STDIN_BYTES = 16_000_000

Text = Annotated[str, Parameter(help="What is wanted, in plain words.")]
Checks = Annotated[
    tuple[str, ...],
    Repeated,
    Parameter(name="--check", help="A check in YAML, such as '{table: totals.csv, rows: 4}'."),
]
Tools = Annotated[
    tuple[str, ...], Repeated, Parameter(name="--tool", help="A further built-in tool to offer.")
]
Packages = Annotated[
    tuple[str, ...], Repeated, Parameter(name="--package", help="A Python package for scripts.")
]


def run(
    goal: GoalName,
    /,
    *,
    flags: RunFlags | None = None,
    params: Settings = (),
    apply: Apply = False,
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.cli.models import with_model_chosen
    from runner.engine.delivery import stale_on_error
    from runner.engine.launch import start
    from runner.goal.loader import load_as_typed

    options = (flags or RunFlags()).options()
    with stale_on_error(goal, options, tell):
        loaded = load_as_typed(goal, pairs("--set", params))
        options = options if as_json else with_model_chosen(options, loaded)
        return drive(lambda caller: start(loaded, options, caller), as_json=as_json, apply=apply)


def resume(
    run: RunName = None,
    /,
    *,
    flags: RunFlags | None = None,
    approve: Annotated[bool, Parameter(help="Allow the call that the run waits on.")] = False,
    deny: Annotated[bool, Parameter(help="Refuse it; --answer gives the reason.")] = False,
    answer: Annotated[
        str | None, Parameter(help="Answer the model's question.", allow_leading_hyphen=True)
    ] = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.engine import resuming
    from runner.engine.run_lookup import named_run

    options, response = (flags or RunFlags()).options(), resuming.Response(approve, deny, answer)
    folder = named_run(options.runs_dir, run, changes_files=True)
    given = pairs("--set", params)
    return drive(
        lambda caller: resuming.resume(folder, options, caller, response, given), as_json=as_json
    )


def fork(
    run: RunName = None,
    /,
    *,
    at: Annotated[int | None, Parameter(help="The last step to keep; else the latest.")] = None,
    hint: Annotated[
        str | None, Parameter(help="Tell the model this at that point.", allow_leading_hyphen=True)
    ] = None,
    flags: RunFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.config import state_runs_dir
    from runner.engine.run_lookup import named_run
    from runner.history import forking

    options, given = (flags or RunFlags()).options(), pairs("--set", params)
    parent = named_run(options.runs_dir, run, changes_files=True)
    if parent.parent == state_runs_dir():
        options = replace(options, runs_dir=options.runs_dir or parent.parent)
    return drive(
        lambda caller: forking.fork(parent, options, caller, at=at, hint=hint, params=given),
        as_json=as_json,
    )


def do(
    text: Text,
    /,
    *paths: Annotated[
        str, Parameter(help="Files and folders to work on; - is stdin.", allow_leading_hyphen=True)
    ],
    checks: Checks = (),
    tools: Tools = (),
    packages: Packages = (),
    apply: Apply = False,
    flags: RunFlags | None = None,
    params: Settings = (),
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.cli.inputs import checked_paths, offered_files
    from runner.cli.models import with_model_chosen
    from runner.config import runs_dirs
    from runner.engine.launch import start
    from runner.engine.setup import default_tools_and

    options = (flags or RunFlags()).options()
    options = replace(options, runs_dir=runs_dirs(options.runs_dir)[-1])
    offered = default_tools_and(tools, options, text) if tools else []
    if not text.strip() or os.path.isfile(text):  # noqa: PTH113 (never raises)
        raise SetupError(
            'Say what is wanted first, then name the files: runner do "Total it by region" '
            "sales.csv. For a goal file, use `runner run`."
        )
    inputs = checked_paths([path for path in paths if path != "-"], "do")
    if not options.workspace:
        inputs += offered_files(text, inputs, may_ask=not as_json)
    inputs += ["-"] * ("-" in paths)
    goal = typed_goal(
        text, inputs, checks=checks, tools=offered, packages=packages, params=pairs("--set", params)
    )
    options = options if as_json else with_model_chosen(options)
    return drive(
        lambda caller: start(goal, options, caller), as_json=as_json, apply=apply or "offer"
    )


def continue_(
    text: Text,
    /,
    *paths: Annotated[str, Parameter(help="Further files and folders to work on.")],
    run: RunName = None,
    checks: Checks = (),
    tools: Tools = (),
    apply: Apply = False,
    flags: RunFlags | None = None,
    as_json: AsJson = False,
) -> int:
    from runner.cli.driving import drive
    from runner.cli.inputs import checked_paths, offered_files
    from runner.engine.run_lookup import named_run
    from runner.goal.loader import parse_check
    from runner.history.forking import follow_up

    options, parsed = (flags or RunFlags()).options(), [parse_check(check) for check in checks]
    parent = named_run(options.runs_dir, run, changes_files=True)
    inputs = checked_paths(paths, "continue")
    if not options.workspace:
        inputs += offered_files(text, inputs, parent, may_ask=not as_json)
    return drive(
        lambda caller: follow_up(
            parent, text, options, caller, checks=parsed, tools=tools, inputs=inputs
        ),
        as_json=as_json,
        apply=apply or "offer",
    )


def save(
    run: RunName = None,
    /,
    *,
    output: Annotated[
        Path, Parameter(alias="-o", help="The goal file to write. The recipe goes beside it.")
    ],
    force: Annotated[
        bool, Parameter(help="Replace files that are there, keeping copies.", show_default=False)
    ] = False,
    unsafe_no_sandbox: Annotated[
        bool, Parameter(help="Where there is no sandbox, prove it without one.", show_default=False)
    ] = False,
    runs_dir: RunsDir = None,
    as_json: AsJson = False,
) -> None:
    from runner.cli.driving import until_interrupted
    from runner.engine.run_lookup import named_run
    from runner.recipes import saving

    folder = named_run(runs_dir, run, changes_files=True)
    saved = until_interrupted(
        lambda: saving.save(folder, output, force=force, unsafe_no_sandbox=unsafe_no_sandbox)
    )
    if as_json:
        print_json(vars(saved) | {"goal": str(saved.goal), "recipe": str(saved.recipe)})
        return
    settings = (f"{name}={value or 'FILE'}" for name, value in saved.params.items())
    again = ["runner", "run", str(saved.goal), *(w for one in settings for w in ("--set", one))]
    lines = [
        f"Saved {saved.goal} and {saved.recipe} ({counted(saved.steps, 'step')}).",
        "The recipe gave the same result on the run's starting files.",
        *saved.notes,
        f"To run it again: {shlex.join(again)} {'--apply' if saved.changes_inputs else '--out .'}",
    ]
    say("\n".join(lines))


def typed_goal(
    text: str,
    paths: Sequence[str],
    *,
    checks: Sequence[str] = (),
    tools: Sequence[str] = (),
    packages: Sequence[str] = (),
    params: Mapping[str, str] | None = None,
) -> "Goal":
    from runner.goal.diagnostics import Origin
    from runner.goal.loader import parse_check
    from runner.goal.model import STDIN, GoalTemplate
    from runner.goal.placeholders import literal

    inputs = [path for path in paths if path != "-"]
    keys: dict[str, Any] = {
        "name": "do",
        "goal": text if params else literal(text),
        "inputs": list(map(literal, inputs)),
        "files": {STDIN: literal(_stdin())} if "-" in paths else {},
        "checks": [parse_check(check) for check in checks],
        "tools": list(tools),
        "packages": list(map(literal, packages)),
    }
    draft = GoalTemplate(
        {k: v for k, v in keys.items() if v}, None, Path.cwd(), Origin("runner do")
    )
    return draft.resolve(params or {})


def _stdin() -> str:
    from runner.charset import BinaryData, decode

    data = sys.stdin.buffer.read(_MOST_STDIN_BYTES + 1) if sys.stdin else b""
    remedy = "Save it as a file, and name that."
    if len(data) > _MOST_STDIN_BYTES:
        raise SetupError(f"-: stdin holds over 16 MB. {remedy}")
    if not data:
        raise SetupError("-: stdin is empty. Check the command that feeds it.")
    try:
        return decode(data).text
    except BinaryData:
        raise SetupError(f"-: stdin is not text. {remedy}") from None

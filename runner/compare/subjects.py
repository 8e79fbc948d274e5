"""The goals of a comparison: found, loaded, and pinned so that every run meets the same one."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.bundle import GOALS_DIR
from runner.checks.running import baseline
from runner.config import config_path
from runner.engine.launch import preview
from runner.engine.options import Options, plan_for
from runner.engine.workspaces import open_workspace, sandbox_for
from runner.errors import SetupError, did_you_mean
from runner.goal.loader import find_goal, read_template
from runner.goal.model import Goal, locate
from runner.goal.starting_files import populate
from runner.sandbox.inputs import find_input

_SUITE_NAMES = ("suite", "goals/suite")


@dataclass(frozen=True)
class Subject:
    name: str
    """Unique in the comparison."""
    goal: Goal
    files: Path
    """The frozen starting files."""
    live: Mapping[Path, str]
    """Digests of what each run reads anew, such as tool files."""
    fingerprint: str

    def require_unchanged(self) -> None:
        for path, before in self.live.items():
            if digest_of_path(path) != before:
                raise SetupError(
                    f"{path} changed during the comparison, so later runs would not match earlier "
                    "ones. Put it back and repeat the command to go on, or repeat the command "
                    "as things are to start anew."
                )


def load_goals(names: Sequence[str], params: Mapping[str, str]) -> dict[str, Goal]:
    """By unique name. Each goal takes those of `params` that it has."""
    files = {file.resolve(): file for name in names for file in _goal_files(name)}
    templates = [read_template(file) for file in files.values()]
    known = {name for template in templates for name in template.parameters}
    for name in params.keys() - known:
        raise SetupError(
            f'--set: no goal here has a parameter "{name}".'
            + (did_you_mean(name, known) or f" They have: {', '.join(sorted(known)) or 'none'}.")
        )
    goals = [
        template.resolve({name: params[name] for name in params if name in template.parameters})
        for template in templates
    ]
    uses = Counter(goal.name for goal in goals)
    return {
        goal.name if uses[goal.name] == 1 else f"{goal.name} ({file})": goal
        for goal, file in zip(goals, files.values(), strict=True)
    }


def _goal_files(name: str) -> list[Path]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.as_posix() in _SUITE_NAMES and not os.path.lexists(path):
        path = GOALS_DIR / "suite"
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib's raises for a name that is too long)
        return [find_goal(name)]
    visible = (file for file in sorted(path.iterdir()) if not file.name.startswith("."))
    if files := [file for file in visible if file.suffix.lower() in (".yaml", ".yml")]:
        return files
    raise SetupError(f"{path}: this folder has no .yaml or .yml file. Name goal files, or suite.")


async def pin(
    name: str, goal: Goal, options: Options, protocols: Iterable[str], place: Path
) -> Subject:
    """Freezes the goal's files in `place`. Raises `SetupError` for whatever would stop a run."""
    if goal.recipe:  # It would do the work in place of the model that is being measured.
        goal = goal.model_copy(update={"recipe": None})
    if goal.approve and not options.yes:
        raise SetupError(
            f"{locate(goal, 'approve')}: nobody is asked for approval during a comparison. "
            "Add --yes to approve every call."
        )
    sandbox_for(goal, unsafe=options.unsafe_no_sandbox)
    (place / "files").mkdir(parents=True)
    workspace = open_workspace(goal, place, None)
    populate(goal, workspace, exclude=[plan_for(goal, options).runs_dir])
    baseline(goal, workspace)
    openings = [(await preview(goal, replace(options, protocol=p)))[1] for p in protocols]
    live = {path: digest_of_path(path) for path in _read_by_each_run(goal, options)}
    parts = [
        goal.model_dump(mode="json"),
        goal.source,
        digest_of_path(workspace.root),
        list(live.values()),
        [(request.messages[:-1], request.tools) for request in openings],
    ]
    return Subject(name, goal, workspace.root, live, digest(parts))


def _read_by_each_run(goal: Goal, options: Options) -> list[Path]:
    patterns = (pattern for check in goal.checks for pattern in check.inputs)
    return [
        *(path for pattern in patterns for path in find_input(goal.folder, pattern)),
        *(goal.folder / name for name in goal.tool_files),
        *filter(None, [options.mcp_config]),
        config_path(),
    ]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def digest_of_path(path: Path) -> str:
    """Of a file's content, or of a folder's names and contents."""
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    children = path.iterdir() if path.is_dir() else ()
    kept = (child for child in children if child.name != "__pycache__" and not child.is_symlink())
    return digest({child.name: digest_of_path(child) for child in kept})

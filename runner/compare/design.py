"""What a comparison runs, and in which order. Its goals are pinned, so every run meets the same."""

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from runner.bundle import GOALS_DIR
from runner.checks.running import baseline
from runner.config import config_path
from runner.engine.launch import preview
from runner.engine.options import Options
from runner.engine.plan import Plan, is_bare, is_local, plan_for
from runner.engine.workspaces import open_workspace, sandbox_for
from runner.errors import SetupError, did_you_mean
from runner.files.inputs import find_input
from runner.goal.model import Goal, locate, read_template
from runner.goal.starting_files import populate
from runner.goal.written import find_goal, goal_files_in
from runner.models.choice import ModelChoice, public_url
from runner.protocols import protocol_named

_SUITE_NAMES = ("suite", "goals/suite")
_NAMED_GOALS = 5
MOST_RUNS = 100_000
_LARGEST_SEED = 2**31 - 1 - MOST_RUNS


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
    if files := goal_files_in(path):
        return files
    raise SetupError(f"{path}: this folder has no .yaml or .yml file. Name goal files, or suite.")


async def pin(
    name: str, goal: Goal, options: Options, protocols: Iterable[str], place: Path
) -> Subject:
    """Freezes the goal's files in `place`. Raises `SetupError` for whatever would stop a run."""
    if goal.recipe:  # It would do the work in place of the model that is being measured.
        goal = goal.model_copy(update={"recipe": None})
    if "cross_check" not in goal.model_fields_set:  # It is one solution that is being measured.
        goal = goal.model_copy(update={"cross_check": False})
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


@dataclass(frozen=True)
class Arm:
    name: str
    model: str
    protocol: str


@dataclass(frozen=True)
class Trial:
    """One goal under one arm, once. It takes a second run only if the first could not count."""

    subject: Subject
    arm: Arm
    repeat: int
    seed: int
    code: str
    """The end of its run's id."""


@dataclass(frozen=True)
class Design:
    subjects: Sequence[Subject]
    arms: Sequence[Arm]
    options: Mapping[str, Options]
    """By model."""
    repeats: int
    seed: int

    def trials(self) -> list[Trial]:
        """Each goal's arms run back to back and take turns at going first, so drift hits all."""
        trials = []
        for repeat in range(self.repeats):
            for number, subject in enumerate(self.subjects):
                for index in _order(len(self.arms), repeat + number):
                    code = f"g{number + 1}a{index + 1}r{repeat + 1}"
                    arm = self.arms[index]
                    trials.append(Trial(subject, arm, repeat + 1, self.seed + repeat, code))
        return trials

    def options_for(self, trial: Trial) -> Options:
        return replace(self.options[trial.arm.model], protocol=trial.arm.protocol, seed=trial.seed)

    def plans(self, model: str) -> list[Plan]:
        return [plan_for(subject.goal, self.options[model]) for subject in self.subjects]

    def choice(self, model: str) -> ModelChoice:
        """The one way to open this model that serves every goal."""
        choices = [plan.choice for plan in self.plans(model)]
        prices = {choice.price for choice in choices if choice.price}
        if len(prices) > 1:
            raise SetupError("The goals give different prices. Give one with --price INPUT,OUTPUT.")
        windows = [choice.context for choice in choices if choice.context]
        window = max(windows) if len(windows) == len(choices) else None
        return replace(choices[0], price=next(iter(prices), None), context=window)

    def warnings(self) -> list[str]:
        """What is worth knowing before the first run."""
        found = []
        if unchecked := [subject.name for subject in self.subjects if not subject.goal.checks]:
            found.append(
                "Goals with no checks cannot be verified, and are left out of the rates: "
                f"{some_goals(unchecked)}."
            )
        if self.repeats > 1 and (greedy := self.greedy_models()):
            found.append(
                f"Repeats cannot differ for {', '.join(greedy)} short of a restart: at temperature "
                "0 the seed has no effect. Add --temperature 0.7, or use --repeats 1."
            )
        return found

    def greedy_models(self) -> list[str]:
        """Those that ignore the seed on every goal, so that their repeats cannot differ."""
        return [model for model in self.options if all(map(_is_greedy, self.plans(model)))]

    def fingerprint(self) -> str:
        """Of all that bears on a run. The repeats are left out, so that more can be added."""
        settings = [
            (_served(self.choice(model)), options.yes, options.unsafe_no_sandbox)
            for model, options in self.options.items()
        ]
        plans = [plan for model in self.options for plan in self.plans(model)]
        budgets = [(plan.limits.model_dump(), plan.sampling) for plan in plans]
        goals = [subject.fingerprint for subject in self.subjects]
        arms = [asdict(arm) for arm in self.arms]
        return digest([goals, arms, settings, budgets, self.seed])


def some_goals(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= _NAMED_GOALS else [*names[:_NAMED_GOALS], "..."])


def _order(arms: int, turn: int) -> list[int]:
    """A rotation, with every other round backwards, so each arm precedes each other one as often.

    The later of two arms with the same prompt finds it in the server's cache.
    """
    rounds, first = divmod(turn, arms)
    order = [(first + place) % arms for place in range(arms)]
    return order[::-1] if arms > 2 and rounds % 2 else order


async def lay_out(
    goals: Mapping[str, Goal],
    options: Options,
    place: Path,
    *,
    models: Sequence[str],
    protocols: Sequence[str],
    repeats: int,
    seed: int,
) -> Design:
    """Checks everything that needs no model. `place` keeps the frozen starting files."""
    protocols = [protocol_named(name).name for name in protocols]
    by_model = _options_by_model(models, options) or _usual_model(goals.values(), options)
    arms = [
        Arm(protocol if len(by_model) == 1 else f"{model} / {protocol}", model, protocol)
        for model in by_model
        for protocol in protocols
    ]
    _require_sane(len(goals) * len(arms), repeats, seed, options.temperature)
    subjects = [
        await pin(name, goal, options, protocols, place / str(number))
        for number, (name, goal) in enumerate(goals.items())
    ]
    return Design(subjects, arms, by_model, repeats, seed)


def _require_sane(runs: int, repeats: int, seed: int, temperature: float | None) -> None:
    if not runs:
        raise SetupError("--protocols is empty. Write it like --protocols text,native.")
    if repeats < 1:
        raise SetupError(f"--repeats: {repeats} is too few. Give 1 or more.")
    if runs * repeats > MOST_RUNS:
        raise SetupError(
            f"--repeats: that makes {runs * repeats:,} runs. Keep to {MOST_RUNS:,} or fewer."
        )
    if not 0 <= seed <= _LARGEST_SEED:
        raise SetupError(f"--seed: {seed} is out of range. Give 0 to {_LARGEST_SEED}.")
    if temperature is not None and not 0 <= temperature < math.inf:
        raise SetupError(f"--temperature: {temperature} is out of range. Give 0 or more.")


def _options_by_model(models: Sequence[str], options: Options) -> dict[str, Options]:
    """Beside a server's own model, a provider's keeps its own address and key."""
    own_address = replace(options, base_url=None, api_key_env=None)
    has_server = any(map(is_bare, models))
    return {
        model: replace(own_address if has_server and not is_bare(model) else options, model=model)
        for model in models
    }


def _usual_model(goals: Iterable[Goal], options: Options) -> dict[str, Options]:
    named = {plan_for(goal, options).choice.model or "local" for goal in goals}
    if len(named) > 1:
        raise SetupError(
            f"The goals ask for different models: {', '.join(sorted(named))}. "
            "Choose with --model, which can be repeated."
        )
    return {named.pop(): options}


def _is_greedy(plan: Plan) -> bool:
    is_embedded = is_local(plan.choice.model) or not (plan.choice.model or plan.choice.base_url)
    return bool(plan.sampling.get("temperature", 0 if is_embedded else None) == 0)


def _served(choice: ModelChoice) -> list[object]:
    """What tells one model from another. A key is no part of it, so a bad one can be replaced."""
    weights = Path((choice.model or "").removeprefix("local:"))
    file = weights.stat() if is_local(choice.model) and weights.is_file() else None
    return [
        public_url(choice.base_url or ""),
        choice.price,
        file and (file.st_size, file.st_mtime_ns),
    ]

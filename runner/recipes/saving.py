"""Save a run as a goal and a recipe, once the recipe has been proven on the run's own files."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runner.atomic import keep_old, replacing
from runner.engine.run_lookup import note_reliance
from runner.errors import SetupError
from runner.files.globs import covers
from runner.goal.placeholders import literal
from runner.goal.recipe import FORMAT, Recipe, parse_recipe
from runner.goal.yaml_files import as_yaml
from runner.recipes.finished_run import FinishedRun, Made, Unsavable, paths_of, read_finished
from runner.recipes.goal_file import Check, GoalFile, goal_file_of, named_outputs, offered_checks
from runner.recipes.hard_coding import (
    ASK_FOR_A_PROGRAM,
    Facts,
    is_unmoved_by,
    require_computed,
    unmoved_by_inputs,
)
from runner.recipes.parameters import Parameter, bound, has_stray_date, templated, uses
from runner.recipes.reliance import left_alone, relied_on
from runner.recipes.trials import Played, Trials, difference, on_own_result
from runner.steplog.codec import HIDDEN
from runner.wording import one_line

_RECIPE_HEADING = "# The steps that do the work of {goal}. They run in order, in the sandbox.\n"
_OFFER = "  # These held too. Take away the # from any that must always hold.\n"


@dataclass(frozen=True)
class Saved:
    goal: Path
    recipe: Path
    steps: int
    params: dict[str, str | None]
    """The goal's parameters, with their defaults."""
    changes_inputs: bool
    """It moves, edits or deletes what it is given, and does not only make new files."""
    notes: list[str]
    """What the user should know, in sentences."""


async def save(
    folder: Path, path: Path, *, force: bool = False, unsafe_no_sandbox: bool = False
) -> Saved:
    """Raises `SetupError`, and writes nothing, if the result cannot be made again from inputs."""
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Name the goal file, as in -o {path / 'chore.yaml'}.")
    path = path if path.suffix else Path(f"{path}.yaml")
    recipe_path = path.with_name(f"{path.stem}.recipe.yaml")
    try:
        run = read_finished(folder)
        # A repaired recipe is meant to take the place of the one that failed.
        is_own = run.goal.source == path.resolve()
        taken = [place for place in (path, recipe_path) if os.path.lexists(place)]
        if taken and not force:
            remedy = "To store this run's recipe in its place" if is_own else "To replace it"
            raise SetupError(
                f"{taken[0]} already exists. {remedy}, add --force; a copy of the old is kept."
            )
        goal_file = goal_file_of(run, Path(os.path.realpath(path.parent)))
        with TemporaryDirectory(prefix="runner-save-") as scratch:
            trials = Trials(run, goal_file, Path(scratch).resolve(), unsafe=unsafe_no_sandbox)
            recipe, likely = await _Drafting(run, goal_file, trials).proven()
    except Unsavable as refusal:
        raise SetupError(f"Run {folder.name} cannot be saved: {refusal}") from None
    texts = {
        recipe_path: _RECIPE_HEADING.format(goal=one_line(path.name, 100))
        + as_yaml({"format": FORMAT, "saved_from": folder.name} | recipe),
        path: _goal_text(goal_file.data | {"recipe": literal(recipe_path.name)}, likely),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if recipe.get("once"):
            note_reliance(folder, recipe_path)
        for place, text in texts.items():
            if kept := keep_old(place, folder):
                goal_file.notes.append(f"Replaced {place}. Its old content is in {kept}")
            with replacing(place) as file:
                file.write(text.encode())
    except OSError as error:
        raise SetupError(
            f"{path}: cannot write there: {error.strerror}. Name another place."
        ) from error
    params = goal_file.data.get("params", {})
    edits = paths_of(run.changes) != set(run.changes.created)
    return Saved(path, recipe_path, len(recipe["steps"]), params, edits, goal_file.notes)


def _goal_text(data: dict[str, Any], likely: list[Check]) -> str:
    text = as_yaml({key: value for key, value in data.items() if key != "checks"})
    if data.get("checks"):
        text += as_yaml({"checks": data["checks"]})
        offers = (f"  # - {as_yaml(check, flow=True)}" for check in likely)
        if lines := [line for line in offers if line.count("\n") == 1]:
            text += _OFFER + "".join(lines)
    return text


class _Drafting:
    """Takes a finished run to a recipe. Each stage raises `Unsavable` if it cannot go on."""

    def __init__(self, run: FinishedRun, goal_file: GoalFile, trials: Trials) -> None:
        self._run, self._goal_file, self._trials = run, goal_file, trials
        self._start = trials.reading(trials.starting_files)
        self._facts = Facts(run, self._start)
        self._answering: Made | None = None
        self._answer_keys: dict[str, Any] = {}
        self._followed: list[Parameter] = []
        self._needs_answer = not run.changes or any(
            check.kind == "answer" and not check.judge for check in run.goal.checks
        )

    async def proven(self) -> tuple[dict[str, Any], list[Check]]:
        """The recipe's data, and checks to suggest. The goal file gets the rest of its checks."""
        run, goal_file, trials = self._run, self._goal_file, self._trials
        self._require_repeatable()
        self._find_answer()
        calls = await self._fewest_calls()
        if self._answering and not (self._needs_answer or self._answering.writes):
            try:
                await require_computed(run, [self._answering], trials, self._facts)
            except Unsavable:
                calls = self._without_answer(calls)
        await require_computed(run, calls, trials, self._facts)
        sure, likely = offered_checks(run, calls, goal_file.parameters, trials.original(None).files)
        recipe = await self._bind(calls, sure)
        wanted = trials.original(self._answering)
        paths, is_answer_fixed = await unmoved_by_inputs(
            trials, self._parsed(recipe), wanted, calls, self._facts
        )
        if paths or (is_answer_fixed and self._needs_answer):
            raise Unsavable(
                f"{paths[0] if paths else 'the answer'} does not depend on the inputs: it stayed "
                "the same when they were changed, as if typed in, so a recipe would give it for "
                "ever. " + ASK_FOR_A_PROGRAM
            )
        if is_answer_fixed:
            recipe["steps"] = self._steps(self._without_answer(calls), self._followed)
            wanted = trials.original(None)
        await self._fix_parameters(recipe, calls, wanted)
        await self._guard_reruns(recipe, calls, wanted)
        recipe |= {"series": goal_file.series, "steps": recipe.pop("steps")}
        return {key: value for key, value in recipe.items() if value}, likely

    async def _guard_reruns(
        self, recipe: dict[str, Any], calls: list[Made], wanted: Played
    ) -> None:
        run, goal_file = self._run, self._goal_file
        outputs, clear = named_outputs(run, calls), list[str]()
        is_apart = all(Path(entry).name in self._facts.files for entry in run.goal.inputs)
        is_apart &= not (goal_file.globs or run.state.started.workspace)
        if not is_apart or paths_of(run.changes) != set(run.changes.created):
            clear, recipe["once"] = await on_own_result(
                self._trials, self._parsed(recipe), wanted, outputs
            )
        for key, paths in (("outputs", outputs), ("clear", clear)):
            recipe[key] = [templated(path, self._followed) for path in paths]

    async def _fix_parameters(
        self, recipe: dict[str, Any], calls: list[Made], wanted: Played
    ) -> None:
        """List those that the steps do not follow."""
        run, goal_file, parsed = self._run, self._goal_file, self._parsed(recipe)
        values = [one for one in goal_file.parameters if one.kind == "value"]
        values = [one for one in values if not uses({"": goal_file.data.get("inputs")}, one.name)]
        ignored = [one for one in values if await is_unmoved_by(self._trials, parsed, wanted, one)]
        ignored += [one for one in values if has_stray_date(one, calls, run.task)]
        commands = " ".join(made.code for made in calls if not made.spec.language)
        for one in goal_file.parameters:
            is_unbound = one.kind != "value" and not any(uses(s, one.name) for s in recipe["steps"])
            if one in ignored or (
                is_unbound and (one.value in commands or one not in self._followed)
            ):
                recipe["fixed"][one.name] = one.value
                goal_file.notes.append(
                    f'The steps work only where {one.name} is "{one.value}". For any other value, '
                    "a model takes over."
                )

    def _require_repeatable(self) -> None:
        state = self._run.state
        if not self._facts.files:
            raise Unsavable("it had no input files, so its result does not depend on any.")
        has_network = self._run.goal.sandbox.network
        for made in self._run.calls:
            reaches = made.spec.scope == "anywhere" or (has_network and made.spec.language != "sql")
            if reaches and made.spec.scope != "files" and not made.spec.read_only:
                raise Unsavable(
                    f"{made.spec.name} (step {made.step}) can act outside the workspace, so a "
                    "recipe cannot be proven without doing that again."
                )
            if HIDDEN in str(made.args) and state.steps[made.step].attempts[-1].reply.masked:
                raise Unsavable(f"step {made.step} held a secret, which the log does not keep.")

    def _find_answer(self) -> None:
        run, state = self._run, self._run.state
        programs = [made for made in run.calls if made.code_key]
        if state.plays_recipe:
            steps = Recipe.model_validate(state.started.recipe).steps
            for made, step in zip(run.calls[-len(steps) :], steps, strict=False):
                if step.answer:
                    keys = step.model_dump(
                        include={"answer", "column", "decimals"}, exclude_none=True
                    )
                    self._answering, self._answer_keys = made, keys
        elif self._needs_answer or self._facts.states_facts(run.answer):
            last = programs[-1] if programs else None
            if last and (self._needs_answer or not last.details.get("target")):
                self._answer_keys = self._facts.trace(run.answer, last) or {}
                self._answering = last if self._answer_keys else None
            if not self._answering and not self._needs_answer:
                self._without_answer([])
        if self._needs_answer and not self._answering:
            raise Unsavable(
                f'its answer, "{one_line(run.answer, 60)}", is not what its last query or '
                "script gave: the model worked it out or typed it in. Ask for a program, as in: "
                'runner continue "Compute just the answer with a query or a script."'
            )

    def _without_answer(self, calls: list[Made]) -> list[Made]:
        kept = [made for made in calls if made is not self._answering or made.writes]
        self._answering = None
        self._goal_file.notes.append(
            "The model's answer is not kept, as no program computed it. A rerun says what changed."
        )
        return kept

    async def _fewest_calls(self) -> list[Made]:
        """Leave out each call without which the result is the same."""
        calls = [m for m in self._run.calls if m.writes or m is self._answering]
        if not calls:
            raise Unsavable("none of its calls made its result. " + ASK_FOR_A_PROGRAM)
        result = paths_of(self._run.changes)
        author = {path: made for made in calls for path in made.changed & result}
        useful = [m for m in calls if m.changed & result or not m.changed]
        # The last program stays even if it changed nothing: on other data it may.
        last = next((m for m in reversed(useful) if m.writes and m.spec.language), None)
        spare = [made for made in calls if made not in (last, self._answering)]
        dead = [made for made in spare if made not in author.values()]
        singly = ([made] for made in sorted(spare, key=lambda made: bool(made.code_key)))
        for group in (dead, [m for m in dead if m not in useful], *singly):
            rest = [made for made in calls if made not in group]
            is_needed = any(made is calls[-1] and made in author.values() for made in group)
            if rest and rest != calls and not is_needed:
                found = await self._trials.play(self._parsed({"steps": self._steps(rest, [])}))
                exactly = [path for path, made in author.items() if made not in rest]
                wanted = self._trials.original(self._answering)
                if found and not difference(wanted, found, exactly=exactly):
                    calls = rest
        return calls

    async def _bind(self, calls: list[Made], offered: list[Check]) -> dict[str, Any]:
        """The recipe that follows the most parameters and still gives the result."""
        goal_file, problem = self._goal_file, ""
        own = self._own_checks(calls)
        provable = [{k: v for k, v in check.items() if k != "judge"} for check in own]
        provable = [c for c in provable if c.keys() - {"hint", "ignore_case"}]
        inputs = [one for one in goal_file.parameters if one.kind != "value"]
        shapes = relied_on(calls, goal_file, self._start, self._run.task)
        tried: list[dict[str, Any]] = []
        for self._followed in (goal_file.parameters, inputs, []):
            steps = self._steps(calls, self._followed)
            recipe = {"inputs": shapes, "fixed": {}, "steps": steps}
            while recipe not in tried:
                found = await self._trials.play(self._parsed(recipe), checks=provable + offered)
                assert found
                verdicts = found.checks[len(provable) :]
                if not all(verdict.passed for verdict in verdicts):
                    offered = [c for c, v in zip(offered, verdicts, strict=True) if v.passed]
                    continue
                problem = difference(self._trials.original(self._answering), found) or ""
                if not problem:
                    goal_file.data["checks"] = own + offered
                    return recipe
                tried.append(recipe)
        raise Unsavable(
            f"its steps do not give the same result again on its starting files. {problem} "
            "A recipe cannot rely on chance, on the time, or on changes made by hand."
        )

    def _own_checks(self, calls: list[Made]) -> list[Check]:
        kept, tools = [], {made.spec.name for made in calls}
        written = self._goal_file.data.get("checks", [])
        starting = self._run.store.tree(self._run.start)
        for check, data in zip(self._run.goal.checks, written, strict=True):
            is_function = check.python and not check.python_file
            # A follow-up's check may compare with a file that the request before it made.
            earlier = check.unchanged or check.changed or check.kept
            is_gone = earlier and not any(
                earlier == path or covers(earlier, path) for path in starting
            )
            if is_function or is_gone or (check.called and check.called not in tools):
                self._goal_file.notes.append(
                    f"The check on {check.subject} is left out: a recipe could not pass it."
                )
                continue
            kept.append(data)
            count = check.rows or check.count
            if (
                check.equals
                or check.near is not None
                or (count and count.min == count.max and count.max)
            ):
                self._goal_file.notes.append(
                    f"The check on {check.subject} has an exact value. Loosen it if that may vary."
                )
        return kept

    def _steps(self, calls: list[Made], parameters: list[Parameter]) -> list[dict[str, Any]]:
        steps = [bound(made, parameters, calls) for made in calls]
        for made, step in zip(calls, steps, strict=True):
            if made is self._answering:
                step |= self._answer_keys
            if (leaves := left_alone(self._run, made)) is not None:
                step["leaves"] = leaves
        return steps

    def _parsed(self, recipe: dict[str, Any]) -> Recipe:
        """Through its text, so that what is proven is what will be read."""
        return parse_recipe(as_yaml(recipe), self._goal_file.values)

"""Play a draft of a recipe on copies of a run's starting files, with the real engine."""

import filecmp
import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from runner.checks import agreement
from runner.engine.launch import run_child
from runner.engine.options import Options
from runner.engine.recipe_actor import Mismatch, RecipeActor, details_of, output_of
from runner.errors import ToolError
from runner.files.tree import FileChanges
from runner.formats import is_document
from runner.goal.recipe import Recipe
from runner.recipes.finished_run import FinishedRun, Made, Unsavable, paths_of
from runner.recipes.goal_file import GoalFile
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CallFinished, CheckResult
from runner.steplog.reader import read_state
from runner.wording import one_line

_MADE_UP = {"str": "other", "int": 1, "float": 1.5, "bool": False, "date": "2001-02-03"}


@dataclass(frozen=True)
class Played:
    files: Path
    changes: FileChanges
    output: str = ""
    """What the step that gives the answer gave."""
    last: CallFinished | None = None
    """The result of the last step."""
    read: Collection[str] = ()
    failure: str = ""
    checks: Sequence[CheckResult] = ()


class Trials:
    def __init__(
        self, run: FinishedRun, goal_file: GoalFile, scratch: Path, *, unsafe: bool
    ) -> None:
        self._run, self._goal_file = run, goal_file
        self._scratch, self._unsafe = scratch, unsafe
        self.starting_files = self._restored("start", run.start)
        self._result_files = self._restored("end", run.end)
        asks = (asked for step in run.state.steps for asked in step.asks if not asked.problem)
        self._answers = {(asked.question, asked.form): asked.answer for asked in asks}

    def reading(self, root: Path) -> Workspace:
        """A folder, with the user's word on how to read its tables."""
        files = Workspace(root)
        files.tables = self._run.state.tables
        return files

    def _restored(self, name: str, snapshot: str) -> Path:
        (folder := self._scratch / name).mkdir()
        if lost := self._run.store.restore(snapshot, into=Workspace(folder)):
            raise Unsavable(f"no copy of {lost[0]} was stored, so a recipe cannot be proven on it.")
        return folder

    def original(self, answering: Made | None) -> Played:
        output = output_of(answering.result) if answering else ""
        return Played(self._result_files, self._run.changes, output)

    async def play(
        self,
        recipe: Recipe,
        *,
        checks: list[Any] | None = None,
        values: dict[str, str] | None = None,
        alter: Callable[[Path], bool] | None = None,
        on_result: bool = False,
    ) -> Played | None:
        """`alter` changes the starting files. If it says that it could not, the result is None.

        With `on_result`, it starts from the files as the run left them. Each trial takes the
        place of the last, whose files are then gone.
        """
        shutil.rmtree(folder := self._scratch / "trial", ignore_errors=True)
        files = self._result_files if on_result else self.starting_files
        if alter and not alter(files := shutil.copytree(files, folder / "start", symlinks=True)):
            return None
        builtins = {spec.name for spec in self._run.state.config.tools if spec.origin == "builtin"}
        unneeded = ["inputs", "files", "read_only", "approve", "mcp", "prompt", "cross_check"]
        if all(step.tool in builtins for step in recipe.steps):
            unneeded.append("tool_files")
        keys = dict.fromkeys(unneeded) | {"goal": "Prove the recipe.", "checks": checks}

        async def consult(
            questions: Sequence[str], choices: Sequence[str] | None, returns: str
        ) -> list[Any]:
            return [
                self._answer(q, choices, returns, bool(alter or values or on_result))
                for q in questions
            ]

        marked = recipe.model_copy(update={"saved_from": self._run.state.started.run_id})
        options = Options(runs_dir=folder / "runs", no_model=True, unsafe_no_sandbox=self._unsafe)
        goal = self._goal_file.goal(values, **keys)
        result = await run_child(files, goal, RecipeActor(marked, consult), options)
        state, outputs = read_state(result.log.parent), []
        done = [
            call
            for step in state.steps[1 : len(recipe.steps) + 1]
            for call in step.results.values()
        ]
        with suppress(Mismatch):
            outputs = [
                output_of(r) for r, step in zip(done, recipe.steps, strict=False) if step.answer
            ]
        return Played(
            result.workspace,
            result.changes,
            "\n".join(outputs),
            done[-1] if done else None,
            {path for call in done for path in details_of(call).get("sources", ())},
            "" if result.ok else result.reason,
            state.checked.results if state.checked else (),
        )

    def _answer(
        self, question: str, choices: Sequence[str] | None, returns: str, may_invent: bool
    ) -> Any:
        """The model's own answer, from the log. For altered inputs, any answer will do."""
        form = json.dumps(list(choices), ensure_ascii=False) if choices else returns
        if (question, form) in self._answers:
            return self._answers[question, form]
        if not may_invent:
            raise ToolError(f'The run never asked "{one_line(question, 80)}".')
        number = zlib.crc32(question.encode(errors="replace"))
        return choices[number % len(choices)] if choices else _MADE_UP[returns]


def difference(wanted: Played, found: Played, *, exactly: Collection[str] = ()) -> str | None:
    """Why `found` is not the same result. Only the paths in `exactly` must match to the byte."""
    if found.failure:
        return found.failure
    for path in sorted(paths_of(wanted.changes) | paths_of(found.changes)):
        if differs := file_difference(wanted, found, path, exactly=path in exactly):
            return f"{differs}."
    if not agreement.same_lines(wanted.output, found.output):
        return f'It gave "{one_line(found.output, 80)}", not "{one_line(wanted.output, 80)}".'
    return None


def file_difference(
    first: Played, second: Played, path: str, *, exactly: bool = False
) -> str | None:
    one, other = first.files / path, second.files / path
    if one.is_file() and other.is_file():
        if filecmp.cmp(one, other, shallow=False):
            return None
        if (
            zipfile.is_zipfile(one)
            and zipfile.is_zipfile(other)
            and _members(one) == _members(other)
        ):
            return None
        if exactly:
            return f"{path} has other content"
    return agreement.file_difference(Workspace(first.files), Workspace(second.files), [path])


def _members(path: Path) -> Iterable[tuple[str, int]]:
    """An archive's content without its dates, which Office files keep under docProps."""
    with zipfile.ZipFile(path) as archive:
        return {(m.filename, m.CRC) for m in archive.infolist() if "docProps/" not in m.filename}


async def on_own_result(
    trials: Trials, recipe: Recipe, wanted: Played, outputs: list[str]
) -> tuple[list[str], bool]:
    """The outputs to clear beforehand, and whether it must not see the rest of its result again."""
    recipe = recipe.model_copy(update={"inputs": []})
    again = await trials.play(recipe, on_result=True)
    assert again
    if not (_has_moved_on(wanted, again) or set(outputs) & set(again.read)):
        # A workbook stays, as the user may have added sheets to it.
        return [path for path in outputs if not is_document(path)], False
    # An output that the steps open by its name is their memory, as a list that they add to is.
    swept = [path for path in outputs if await _is_swept_up(trials, recipe, wanted, path)]
    again = await trials.play(recipe, on_result=True, alter=partial(_remove, swept))
    assert again
    return swept, _has_moved_on(wanted, again)


def _has_moved_on(wanted: Played, again: Played) -> bool:
    changed = paths_of(again.changes)
    return bool(again.failure) or any(file_difference(wanted, again, path) for path in changed)


async def _is_swept_up(trials: Trials, recipe: Recipe, wanted: Played, output: str) -> bool:
    """Whether the steps take in a file like this one, whatever its name."""
    where = PurePosixPath(output)
    twins = {str(where.with_name(f"x{where.name}")), str(where.with_stem(f"{where.stem}x"))}

    def add_twins(folder: Path) -> bool:
        (folder / where.parent).mkdir(parents=True, exist_ok=True)
        return all(shutil.copy(wanted.files / output, folder / twin) for twin in twins)

    found = await trials.play(recipe, alter=add_twins)
    return bool(found and (twins & set(found.read) or difference(wanted, found)))


def _remove(paths: list[str], folder: Path) -> bool:
    for path in paths:
        (folder / path).unlink()
    return True

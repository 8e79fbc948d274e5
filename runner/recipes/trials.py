"""Play a draft of a recipe on copies of a run's starting files, with the real engine."""

import filecmp
import json
import shutil
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.checks import agreement
from runner.engine.launch import start
from runner.engine.options import Options
from runner.engine.recipe_playback import Mismatch, output_of
from runner.errors import ToolError
from runner.goal.recipe import Recipe
from runner.recipes.solution import Made, Refusal, Solution, paths_of
from runner.recipes.template import Template
from runner.sandbox.changes import FileChanges
from runner.sandbox.workspace import Workspace
from runner.steplog.reader import read_state
from runner.steplog.verdict import CheckResult
from runner.wording import one_line

_MADE_UP = {"str": "other", "int": 1, "float": 1.5, "bool": False, "date": "2001-02-03"}


@dataclass(frozen=True)
class Outcome:
    files: Path
    changes: FileChanges
    output: str = ""
    """What the step that gives the answer gave."""
    failure: str = ""
    checks: Sequence[CheckResult] = ()


class Trials:
    def __init__(
        self, solution: Solution, template: Template, scratch: Path, *, unsafe: bool
    ) -> None:
        self._solution, self._template = solution, template
        self._scratch, self._unsafe = scratch, unsafe
        self.starting_files = self._restored("start", solution.start)
        self._result_files = self._restored("end", solution.end)
        asks = (asked for step in solution.state.steps for asked in step.asks if not asked.problem)
        self._answers = {(asked.question, asked.form): asked.answer for asked in asks}

    def _restored(self, name: str, snapshot: str) -> Path:
        (folder := self._scratch / name).mkdir()
        if lost := self._solution.store.restore(snapshot, into=Workspace(folder)):
            raise Refusal(f"no copy of {lost[0]} was stored, so a recipe cannot be proven on it.")
        return folder

    def original(self, answering: Made | None) -> Outcome:
        output = output_of(answering.result) if answering else ""
        return Outcome(self._result_files, self._solution.changes, output)

    async def play(
        self,
        recipe: Recipe,
        *,
        checks: list[Any] | None = None,
        values: dict[str, str] | None = None,
        alter: Callable[[Path], bool] | None = None,
    ) -> Outcome | None:
        """`alter` changes the starting files. If it says that it could not, the result is None.

        Each trial takes the place of the last, whose files are then gone.
        """
        shutil.rmtree(folder := self._scratch / "trial", ignore_errors=True)
        files = self.starting_files
        if alter and not alter(files := shutil.copytree(files, folder / "start", symlinks=True)):
            return None
        builtins = {
            spec.name for spec in self._solution.state.config.tools if spec.origin == "builtin"
        }
        unneeded = ["inputs", "files", "read_only", "approve", "mcp", "prompt", "cross_check"]
        unneeded += ["tool_files"] * all(step.tool in builtins for step in recipe.steps)
        keys = dict.fromkeys(unneeded) | {"goal": "Prove the recipe.", "checks": checks}

        async def consult(
            questions: Sequence[str], choices: Sequence[str] | None, returns: str
        ) -> list[Any]:
            return [self._answer(q, choices, returns, bool(alter or values)) for q in questions]

        options = Options(
            runs_dir=folder / "runs",
            starting_files=files,
            recipe=recipe,
            no_model=True,
            consult=consult,
            unsafe_no_sandbox=self._unsafe,
        )
        result = await start(self._template.goal(values, **keys), options)
        state, outputs = read_state(result.log.parent), []
        for step, made in zip(recipe.steps, state.steps[1:], strict=False):
            try:
                outputs += [output_of(r) for r in made.results.values() if step.answer]
            except Mismatch:
                break
        failure = result.reason.removesuffix(" Without --no-model, a model would take over.")
        return Outcome(
            result.workspace,
            result.changes,
            "\n".join(outputs),
            ""
            if result.ok
            else failure.removeprefix("The recipe does not do the work this time. "),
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


def difference(wanted: Outcome, found: Outcome, *, exactly: Collection[str] = ()) -> str | None:
    """Why `found` is not the same result. Only the paths in `exactly` must match to the byte."""
    if found.failure:
        return found.failure
    for path in sorted(paths_of(wanted.changes) | paths_of(found.changes)):
        if differs := file_difference(wanted, found, path, exactly=path in exactly):
            return f"{differs}."
    if not same_output(wanted.output, found.output):
        return f'It gave "{one_line(found.output, 80)}", not "{one_line(wanted.output, 80)}".'
    return None


def same_output(first: str, second: str) -> bool:
    """A query need not give its rows in the same order twice."""
    lines = [sorted(text.splitlines()) for text in (first, second)]
    if len(lines[0]) != len(lines[1]):
        return False
    return all(_rounded(a) == _rounded(b) for a, b in zip(*lines, strict=True))


def _rounded(line: str) -> list[str]:
    """A sum of floats may differ in its last digits from one run to the next."""
    return [
        word[:12] if word[:1].isdigit() and "." in word else word
        for word in line.replace(",", " ").split()
    ]


def file_difference(
    first: Outcome, second: Outcome, path: str, *, exactly: bool = False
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

"""Play a draft of a recipe with the real engine, on a run's starting files or altered copies."""

import filecmp
import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from runner.charset import BinaryData, decode
from runner.checks import agreement
from runner.checks.agreement.figures import same_lines
from runner.engine.launch import run_child
from runner.engine.options import Options
from runner.engine.recipe_actor import Mismatch, RecipeActor, details_of, output_of
from runner.errors import ToolError
from runner.files.tree import FileChanges
from runner.formats import is_document
from runner.formats.documents import picture_marks
from runner.goal.placeholders import literal
from runner.goal.recipe import Recipe
from runner.recipes.finished_run import FinishedRun, Made, Unsavable, paths_of
from runner.recipes.goal_file import GoalFile
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CallFinished, CheckResult
from runner.steplog.reader import read_state
from runner.toolbox.addresses import requested_urls
from runner.wording import one_line

Alteration = Callable[[Path], bool]
"""Changes the files in a folder, and says whether it changed any."""
Cut = Callable[[list[Any]], list[Any]]

_MADE_UP = {"str": "other", "int": 1, "float": 1.5, "bool": False, "date": "2001-02-03"}
_FIRST_DIGIT = re.compile(r"(?<![\w./:-])[1-9](?=\d*(?:[.,]\d+)?(?![\w/:-]|\.\d))")
_CELL_DIGIT = re.compile(r'(<c (?![^>]*t="s")[^>]*><v>)([1-9])')
_ROW = re.compile(r"(?s)(<row\b[^>]*[^/]>.*?</row>)")
_TOP, _LONG = 5, 12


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
        alter: Alteration | None = None,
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
        text = literal(" ".join(["Prove the recipe.", *requested_urls(self._run.goal)]))
        keys = dict.fromkeys(unneeded) | {"goal": text, "checks": checks}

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
    if not same_lines(wanted.output, found.output):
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
        if is_document(path) and picture_marks(one.read_bytes()) != picture_marks(
            other.read_bytes()
        ):
            return f"{path} has other pictures"
    works = [agreement.Work(Workspace(side.files), side.changes, "") for side in (first, second)]
    found = agreement.file_difference(works[0], works[1], path)
    return found.text if found else None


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


def gentle() -> Iterator[Alteration]:
    """Whatever depends on some row or file changes when one half, or else the other, is gone."""
    halves: list[Cut] = [lambda items: items[: (len(items) + 1) // 2], _second_half]
    for half in halves:
        yield partial(_drop_files, half)
        yield partial(_rewrite, partial(_cut, half))
    yield partial(_rewrite, _other_numbers)
    yield partial(_rewrite, partial(_cut, lambda items: items[:2]))
    yield partial(_rewrite, _other_case)


def without_top_lines() -> Iterator[Alteration]:
    """Both halves keep the first few lines, so what comes from one of those needs these."""
    for at in range(_TOP):
        yield partial(_rewrite, partial(_cut, partial(_all_but, at)))


def _all_but(at: int, items: list[Any]) -> list[Any]:
    return items[:at] + items[at + 1 :]


def empty_documents(folder: Path) -> bool:
    """For files that cannot be altered gently, such as a PDF or a picture."""
    opaque = [path for path in _files(folder) if _text_of(path) is None and not _is_workbook(path)]
    for path in opaque:
        _replace(path, b"")
    return bool(opaque)


def reversed_rows(folder: Path) -> bool:
    return _rewrite(
        partial(_cut, lambda items: _top(items) + items[len(_top(items)) :][::-1]), folder
    )


def _top(items: list[Any]) -> list[Any]:
    """The first few stay, as the header may lie under a title."""
    return items[: _TOP if len(items) > _LONG else 1]


def _second_half(items: list[Any]) -> list[Any]:
    return _top(items) + items[len(items) // 2 + 1 :]


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def _drop_files(half: Cut, folder: Path) -> bool:
    """A few files at the top are named inputs, without which a program only fails."""
    files = _files(folder)
    loose = [path for path in files if path.parent == folder]
    files = files if len(loose) > 3 else [path for path in files if path not in loose]
    first = files[: (len(files) + 1) // 2]
    dropped = first if half is _second_half else files[len(first) :]
    for path in dropped if len(files) > 1 else ():
        path.unlink()
    return len(files) > 1


def _rewrite(change: Callable[[str, str], str], folder: Path) -> bool:
    changed = False
    for path in _files(folder):
        if _is_workbook(path):
            with zipfile.ZipFile(path) as book:
                parts = {name: book.read(name) for name in book.namelist()}
            sheets = {
                n: parts[n].decode() for n in parts if re.fullmatch(r"xl/worksheets/\w+\.xml", n)
            }
            new = {name: change(text, "sheet") for name, text in sheets.items()}
            path.unlink()
            with zipfile.ZipFile(path, "w") as book:
                for name, data in (parts | new).items():
                    book.writestr(name, data)
            changed |= new != sheets
        elif (text := _text_of(path)) is not None and (other := change(text, path.suffix)) != text:
            _replace(path, other.encode(decode(path.read_bytes()).encoding, "replace"))
            changed = True
    return changed


def _cut(cut: Cut, text: str, kind: str) -> str:
    if kind == "sheet":
        parts = _ROW.split(text)
        return parts[0] + "".join(cut(parts[1::2])) + parts[-1] if parts[1:] else text
    if kind == ".json":
        with suppress(ValueError, RecursionError):
            return json.dumps(_cut_lists(cut, json.loads(text)), ensure_ascii=False)
    return "".join(cut((text if text.endswith("\n") else f"{text}\n").splitlines(keepends=True)))


def _cut_lists(cut: Cut, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cut_lists(cut, item) for key, item in value.items()}
    return cut(value) if isinstance(value, list) else value


def _other_numbers(text: str, kind: str) -> str:
    if kind == "sheet":
        return _CELL_DIGIT.sub(lambda cell: cell[1] + str(int(cell[2]) % 9 + 1), text)
    return _FIRST_DIGIT.sub(lambda digit: str(int(digit[0]) % 9 + 1), text)


def _other_case(text: str, kind: str) -> str:
    head, end, rest = text.partition("\n")
    if kind == "sheet":
        return text
    return head + end + rest.swapcase() if rest else text.swapcase()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)


def _text_of(path: Path) -> str | None:
    with suppress(BinaryData):
        return None if is_document(path) else decode(path.read_bytes()).text
    return None


def _replace(path: Path, data: bytes) -> None:
    """The file keeps its time, and need not be writable."""
    before = path.stat()
    path.unlink()
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

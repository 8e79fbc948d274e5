"""A recipe as the actor: it is played as ordinary steps, and the model takes over if it fails."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from pathlib import PurePosixPath
from typing import Any

from runner.engine.drift import drift
from runner.engine.run import Actor, Bindings, Run, Stop
from runner.engine.run_lookup import earlier_runs
from runner.errors import SetupError, ToolError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges, summarize
from runner.formats.tables import is_table
from runner.goal.placeholders import fill, parameters_in
from runner.goal.recipe import Recipe, RecipeStep
from runner.goal.yaml_files import as_yaml
from runner.models.interface import Usage
from runner.protocols.interface import call_id
from runner.steplog.events import FINISH, Call, CallFinished, Decided, RecipeFailed, Replied
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_state
from runner.threads import in_thread
from runner.toolbox.tool import Consult, InvalidArguments
from runner.wording import clip, counted, csv_lines

_SHOWN_CHARS = 4000
_PAGE_CHARS = 300_000
_LONGEST_ANSWER = 20_000
"""Less than any tool cuts its output to while a recipe plays, so an answer is always whole."""
_REMEDY = "Give the recipe only new files."
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?[01]\d([-_.]?[0-3]\d)?)?(?!\d)")


class Mismatch(Exception):
    """Why the recipe cannot do the work this time."""


@dataclass(frozen=True)
class RecipeActor:
    recipe: Recipe
    consult: Consult | None = None
    """Answers a script's questions in place of the model."""

    def at_work(self, run: Run) -> Actor:
        if run.state.plays_recipe:
            return self
        from runner.engine.model_actor import ModelActor

        return ModelActor(parameters=self.recipe.values(run.goal.params))

    async def review(self, run: Run) -> None:
        done = [] if run.state.accepted or run.state.current.open_calls else _done(run)
        if done and (not went_well(done[-1]) or len(done) > len(self.recipe.steps)):
            await _hand_over(run, self.recipe, _failure(run, done))

    async def decide(self, run: Run) -> None:
        recipe, done = self.recipe, _done(run)
        try:
            if not done:
                await _begin(run, recipe)
            if len(done) < len(recipe.steps):
                step = recipe.steps[len(done)]
                thought = f"Step {len(done) + 1} of the recipe."
                _record(run, thought, step.tool, _arguments(run, recipe, step))
                return
            read = {path for result in done for path in details_of(result).get("sources", ())}
            if reason := await in_thread(lambda: _done_twice(run, recipe, read)):
                raise Mismatch(reason)
            _record(run, "The recipe is done.", FINISH, {"answer": _answer(run, recipe, done)})
        except Mismatch as mismatch:
            await _hand_over(run, recipe, str(mismatch))

    def bindings(self, run: Run) -> Bindings:
        """Parameters and the names of tables go to a step as data."""
        values = self.recipe.values(run.goal.params)
        step = self.recipe.steps[run.state.step_count - run.state.recipe_from - 1]
        aliases, exact = step.aliases(values), self.recipe.format < 3
        return Bindings(_PAGE_CHARS, values, aliases, self.consult, step.leaves, exact)


def _done(run: Run) -> list[CallFinished]:
    """The results since the recipe last began."""
    steps = run.state.steps[run.state.recipe_from + 1 : run.state.step_count + 1]
    return [step.results[step.calls[0].id] for step in steps]


def details_of(result: CallFinished) -> dict[str, Any]:
    return result.structured if isinstance(result.structured, dict) else {}


def went_well(result: CallFinished) -> bool:
    """A command's failure is an ordinary result for a model, but no recipe can go on from it."""
    return result.ok and not details_of(result).get("exit_code")


def output_of(result: CallFinished, column: str | None = None) -> str:
    """What a call gave, without the remarks that are meant for a model. Raises `Mismatch`."""
    match details := details_of(result):
        case {"columns": [*columns], "rows": [*rows], "count": int(count)}:
            if column is not None:
                if column not in columns:
                    raise Mismatch(f'The query gave no column "{column}" for the answer.')
                columns, rows = [column], [[row[columns.index(column)]] for row in rows]
            if count > len(rows) or any(len(cell) >= 500 for row in rows for cell in row):
                raise Mismatch("The query gave too much for an answer. Save its rows to a file.")
            lines = [row[0] for row in rows] if len(columns) == 1 else csv_lines([columns, *rows])
            text = "\n".join(lines) if rows else "(no rows)"
        case _:
            text = details.get("printed", result.output)
    if len(text) > _LONGEST_ANSWER:
        raise Mismatch("The step gave too much for an answer. Save its output to a file.")
    return text.strip() or "(nothing)"


async def _begin(run: Run, recipe: Recipe) -> None:
    if run.journal.own_changes():  # It was undone in part, or cut off while it cleared.
        run.journal.put_back_start()
    for number, step in enumerate(recipe.steps, 1):
        try:
            if run.router.ends(Call("", step.tool, {})):
                raise InvalidArguments("A recipe ends by itself. Remove that step.")
            run.router.validate(step.tool, _arguments(run, recipe, step))
        except (InvalidArguments, ValueError) as error:
            raise Mismatch(f"Step {number} cannot be run. {error}") from None
    if run.options.no_model and any(check.judge for check in run.goal.checks):
        raise Mismatch('A check has "judge", which needs a model.')
    if reason := await in_thread(lambda: drift(recipe, run.goal, run.workspace)):
        raise Mismatch(reason)
    try:
        _clear_outputs(run, recipe)
    except ToolError as error:
        raise Mismatch(f"Its earlier result is among the inputs. {error}") from None


def _arguments(run: Run, recipe: Recipe, step: RecipeStep) -> dict[str, Any]:
    """A program is never filled in, and a shell command gets its values through variables."""
    spec, values = run.state.spec(step.tool), recipe.values(run.goal.params)
    code = next(iter(spec.parameters["properties"])) if spec and spec.language else None
    is_shell = spec and spec.scope == "sandbox" and not spec.language
    place = ("checks", 0, "command") if is_shell else ("argument",)
    return {
        name: value if name == code else _filled(value, place, values)
        for name, value in step.args.items()
    }


def _filled(value: Any, place: tuple[str | int, ...], values: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_filled(item, place, values) for item in value]
    if isinstance(value, dict):
        return {key: _filled(item, place, values) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if unknown := set(parameters_in(value, place)) - set(values):
        raise ValueError(f'The goal has no parameter "{min(unknown)}".')
    return fill(value, place, values)


def _record(run: Run, thought: str, tool: str, args: dict[str, Any]) -> None:
    """It is logged as a reply too, so that whatever reads a step reads this one."""
    step = run.state.step_count + 1
    if not run.state.attempts:
        said = json.dumps({"thought": thought, "action": tool, "args": args}, ensure_ascii=False)
        run.record(
            Replied(
                step=step,
                message={"role": "assistant", "content": said},
                finish_reason="stop",
                usage=Usage(),
                seconds=0,
                by_recipe=True,
            )
        )
    run.record(Decided(step=step, thought=thought, calls=[Call(call_id(step, 0), tool, args)]))


def _answer(run: Run, recipe: Recipe, done: list[CallFinished]) -> Any:
    """What the marked steps gave this time, or else what the steps printed and changed."""
    given = [
        _rounded(output_of(result, step.column), step.decimals)
        for step, result in zip(recipe.steps, done, strict=True)
        if step.answer
    ]
    printed = (clip(details_of(result).get("printed", ""), _SHOWN_CHARS) for result in done)
    return as_answer(run, "\n".join(given or [*filter(None, printed), _changes_in_words(run)]))


def as_answer(run: Run, text: str) -> Any:
    """In the form that `finish` takes."""
    if run.router.schemas[FINISH]["properties"]["answer"].get("type") != "string":
        with suppress(ValueError):
            return json.loads(text)
    return text


def _rounded(text: str, decimals: int | None) -> str:
    if decimals is None:
        return text
    unit = Decimal(10) ** -decimals
    return re.sub(
        r"(?<![\w.])\d{1,15}\.\d+(?!\w|\.\d)",
        lambda number: str(Decimal(number[0]).quantize(unit, ROUND_HALF_UP)),
        text,
    )


def _changes_in_words(run: Run) -> str:
    changes, parts = summarize(run.journal.own_changes()), []
    for verb, paths in (
        ("Created", changes.created),
        ("Changed", changes.modified),
        ("Moved", [old for old, _ in changes.moved]),
        ("Deleted", changes.deleted),
    ):
        if paths:
            what = ", ".join(paths) if len(paths) <= 3 else counted(len(paths), "file")
            parts.append(f"{verb} {what}.")
    return " ".join(parts) or "No file needed to change."


def _failure(run: Run, done: list[CallFinished]) -> str:
    step = run.state.current
    if step.checks:
        problems = (result.problem for result in step.checks[-1].results if not result.passed)
        return f"A check failed. {' '.join(dict.fromkeys(problems))}"
    return f"Step {len(done)} failed: {clip(done[-1].output, 1000)}"


async def _hand_over(run: Run, recipe: Recipe, reason: str) -> None:
    state = run.state
    was_denied = any(a.about == "approval" and not a.approved for a in state.current.answers)
    if (state.step_count or run.journal.own_changes()) and not run.journal.put_back_start():
        raise Stop(
            "failed",
            f"The recipe failed, and its changes are mixed with yours, so they stay. {reason}",
        )
    if was_denied and state.recipe_from < state.step_count:
        raise Stop("failed", "A step of the recipe was denied, so its changes were taken back.")
    if run.options.no_model:
        raise Stop("failed", f"The recipe does not do the work this time. {clip(reason, 1000)}")
    with suppress(ToolError):  # The model must not take it for an input either.
        _clear_outputs(run, recipe)
    values = recipe.values(run.goal.params)
    steps = [step.model_dump(include={"tool", "args"}) for step in recipe.steps]
    told = [
        "These steps did this task before. This time they failed, and the files were put back:",
        clip(as_yaml(steps).strip(), _SHOWN_CHARS),
        f"Their parameters: {json.dumps(values, ensure_ascii=False)}" if values else "",
        f"What went wrong: {reason}",
        "Do the task on the files as they are now.",
    ]
    usual = await in_thread(run.briefing)
    prompt = f"{usual.prompt}\n\n" + "\n".join(filter(None, told))
    step = state.step_count
    run.record(RecipeFailed(step=step, reason=reason, prompt=prompt, profile=usual.profile))


def _clear_outputs(run: Run, recipe: Recipe) -> None:
    """Removes them as a change of the run's own, which a failure or `undo` takes back."""
    paths = (recipe.filled(path, run.goal.params) for path in recipe.clear)
    if there := list(filter(run.workspace.exists, paths)):
        for path in there:
            run.workspace.delete(path)
        run.journal.snapshot("call")


def _done_twice(run: Run, recipe: Recipe, read: set[str]) -> str | None:
    """What the steps have just done to a file that the recipe had already dealt with."""
    changes = summarize(run.journal.own_changes())
    # Of a recipe that was not proven by `save`, it is not known whether it can be repeated.
    for old, new in changes.moved if recipe.once or not recipe.saved_from else ():
        if _is_doubled(PurePosixPath(old), PurePosixPath(new)):
            return f"{old} would become {new}, so it has been dealt with before. {_REMEDY}"
    return next(_repeats(run, recipe, changes, read), None) if recipe.once else None


def _repeats(run: Run, recipe: Recipe, changes: FileChanges, read: set[str]) -> Iterator[str]:
    start = run.journal.store.tree(run.state.snapshots[0].id)
    files = {path: node.digest for path, node in start.items() if node.kind == "file"}
    cleared = {recipe.filled(path, run.goal.params) for path in recipe.clear}
    for folder in earlier_runs(run.journal.folder, run.goal.source, recipe.saved_from):
        try:
            state = read_state(folder)
            end = SnapshotStore(folder / SNAPSHOTS).tree(state.snapshot_id)
        except (SetupError, OSError):
            continue
        if not (then := state.ended and state.ended.changes):
            continue
        same = {path for path in files if path in end and end[path].digest == files[path]}
        left = same & {*then.created, *then.modified, *(new for _, new in then.moved)} - cleared
        again = left.intersection(old for old, _ in changes.moved)
        again |= left & read & set(then.created) - set(recipe.made(run.goal.params))
        # A table may rightly be added to each month, provided that some input is new.
        edited = left.intersection(changes.modified)
        if same == files.keys() or sum(not is_table(path) for path in edited) > 1:
            again |= edited
        if again:
            yield (
                f"{min(again)} is as run {folder.name} left it, and the steps would do their work "
                f"on it a second time. {_REMEDY}"
            )


def _is_doubled(old: PurePosixPath, new: PurePosixPath) -> bool:
    """Whether a name or folder gained a part that it had just there. All dates count as one."""
    for pair in ((old.name, new.name), (f"/{old.parent}/", f"/{new.parent}/")):
        before, after = (_DATE.sub("date", text) for text in pair)
        at = len(os.path.commonprefix([before, after]))  # noqa: RUF071 (of names, not paths)
        added = after[at : at + len(after) - len(before)]
        is_inserted = after == before[:at] + added + before[at:]
        if is_inserted and len(added) > 2 and before[:at].endswith(added):
            return True
    return False

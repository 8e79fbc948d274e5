"""What a finished run did, as far as a recipe needs to know."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.engine.recipe_actor import details_of, went_well
from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges, summarize
from runner.goal.loader import from_record
from runner.goal.model import Goal
from runner.goal.recipe import Recipe
from runner.result import result_of
from runner.steplog import events as ev
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log
from runner.steplog.state import RunState

if TYPE_CHECKING:
    from runner.formats.tables.sql import Query

_WRITES = re.compile(
    r"write|\.to_(csv|excel|json|parquet)|rename|move|unlink|rmtree|copy|save|dump|open\(.*['\"][wax]"
)


class Unsavable(Exception):
    """Why a run's result cannot be made again from its inputs, and what to do."""


@dataclass(eq=False)
class Made:
    """A call that worked."""

    step: int
    spec: ev.ToolSpec
    args: dict[str, Any]
    result: ev.CallFinished
    tables: dict[str, str] = field(default_factory=dict)
    """The aliases that an earlier recipe gave it."""
    leaves: list[str] | None = None
    """What an earlier recipe let it pass over."""
    changed: set[str] = field(default_factory=set)
    files_after: str = ""

    @property
    def code_key(self) -> str | None:
        """The argument that holds its program or command."""
        is_program = self.spec.language or self.spec.scope == "sandbox"
        return next(iter(self.spec.parameters["properties"])) if is_program else None

    @property
    def code(self) -> str:
        return str(self.args.get(self.code_key, "")) if self.code_key else ""

    @property
    def details(self) -> dict[str, Any]:
        return details_of(self.result)

    @property
    def sources(self) -> list[str]:
        """The files that it read, where its tool tells."""
        return list(self.details.get("sources", ()))

    @property
    def query(self) -> "Query":
        from runner.formats.tables.sql import Query

        return Query(self.code, paths=self.sources)

    @property
    def writes(self) -> bool:
        """A step that found nothing to change this time may find something next time."""
        if self.changed or self.spec.language == "sql":
            return bool(self.changed or self.details.get("target"))
        return bool(_WRITES.search(self.code)) if self.spec.language else not self.spec.read_only


@dataclass
class FinishedRun:
    goal: Goal
    state: RunState
    store: SnapshotStore
    calls: list[Made]
    """Those that no restart or undo took back."""
    seen: list[Made]
    """Every call whose result the model may have copied from."""
    start: str
    end: str
    changes: FileChanges
    answer: str
    task: str
    """All the words that the user gave."""


def paths_of(changes: FileChanges) -> set[str]:
    moved = (path for pair in changes.moved for path in pair)
    return {*changes.created, *changes.modified, *changes.deleted, *moved}


def read_finished(folder: Path) -> FinishedRun:
    past = read_log(folder)
    state, result = past.state, result_of(folder, past.state)
    if not result.ok:
        how = f"ended as {result.status}" if state.ended else "has not ended"
        raise Unsavable(f"it {how}. Only a run that succeeded can be saved.")
    goal, source = from_record(state.started.goal), state.kept_solution
    if source and source.builds_on:
        return replace(_read(folder, goal, takes_others=True), answer=result.answer or "")
    if state.choice and state.choice.folder:
        return _read(folder.parent / state.choice.folder, goal)
    return _read(folder / source.folder if source else folder, goal)


def _read(folder: Path, goal: Goal, *, takes_others: bool = False) -> FinishedRun:
    """The run's own last solution, or with `takes_others` the one that has replaced it."""
    past = read_log(folder)
    state, store = past.state, SnapshotStore(folder / SNAPSHOTS)
    last = max(at for at, event in enumerate(past.events) if isinstance(event, ev.Checked))
    calls, seen, theirs, then = list[Made](), list[Made](), set[str](), RunState()
    latest: Made | None = None
    start, has_begun, brings_inputs = state.snapshots[0].id, False, False

    def take(solution: ev.Solution, place: Path) -> None:
        chosen, step = _read(place, goal), then.step_count
        taken = [replace(made, step=step, files_after=then.snapshot_id) for made in chosen.calls]
        calls[:] = [*(made for made in calls if made.step <= solution.builds_on), *taken]
        seen.extend([*chosen.seen, *taken])

    for event in past.events if takes_others else past.events[: last + 1]:
        match event:
            case ev.CallFinished():
                latest = _made(then, event)
                seen += filter(None, [latest])
                calls += [latest] if latest and went_well(event) else []
            case ev.CallStarted():
                has_begun, brings_inputs = True, False
            case ev.FollowedUp():
                brings_inputs |= event.goal.get("inputs") != then.started.goal.get("inputs")
            case ev.SnapshotTaken(cause="call") if not has_begun:
                start = event.id  # A recipe has cleared its earlier result away.
            case ev.SnapshotTaken(cause="call" | "outside"):
                paths = {change.path for change in store.changes(then.snapshot_id, event.id)}
                if event.cause == "outside":
                    theirs |= paths
                    if brings_inputs:  # A recipe has them from its first step.
                        start = _with_inputs(store, start, then.snapshot_id, event.id)
                elif latest and not then.accepted:
                    latest.changed, latest.files_after = paths, event.id
            case ev.SnapshotTaken(cause="restart" | "undo"):
                ends = [at for at, made in enumerate(calls, 1) if made.files_after == event.id]
                has_begun &= event.cause == "undo"
                del calls[ends[-1] if ends and event.cause == "undo" else 0 :]
            case ev.Accepted(folder=str(place)):  # A later request built on that solution.
                take(then.solutions[event.solution - 2], folder.parent / place)
            case ev.CrossChecked(verdict="outvoted") if event is state.cross_check:
                take(event.solutions[-1], folder / event.solutions[-1].folder)
            case ev.RecipeFailed():
                calls.clear()
        then.apply(event)
    end = then.snapshot_id
    own = theirs.intersection(path for made in calls for path in made.changed)
    changes = summarize(c for c in store.changes(start, end) if c.path not in theirs - own)
    said = [note.text for step in then.steps for note in step.notes if note.about == "hint"]
    said += [answer.text for step in then.steps for answer in step.answers]
    task = "\n".join([goal.goal or then.started.prompt, *goal.constraints, *said])
    assert then.checked
    calls = _without_delegated(calls, then, paths_of(changes))
    return FinishedRun(
        goal, then, store, calls, seen, start, end, changes, then.checked.answer, task
    )


def _without_delegated(calls: list[Made], state: RunState, result: set[str]) -> list[Made]:
    handed_on = {part.call_id for step in state.steps for part in step.delegated}
    author = {path: made for made in calls for path in made.changed & result}
    for path, made in sorted(author.items()):
        if made.result.call_id in handed_on:
            raise Unsavable(
                f"{path} was made by a helper that step {made.step} delegated to. A helper works "
                "on its own copy of some files, so its programs are no steps of this run. Run the "
                'request again with "Do not delegate." added, and save that run.'
            )
    return [made for made in calls if made.result.call_id not in handed_on]


def _with_inputs(store: SnapshotStore, start: str, before: str, after: str) -> str:
    taken = store.tree(start).keys() | store.tree(before).keys()
    new = [one for one in store.changes(before, after) if one.path.split("/")[0] not in taken]
    return store.extended(start, new)


def _made(state: RunState, result: ev.CallFinished) -> Made | None:
    step = state.current
    call = next((call for call in step.calls if call.id == result.call_id), None)
    if call is None:
        raise SetupError("The run's log is damaged: a result has no call. Restore the file.")
    spec = state.spec(call.tool)
    if not (spec and result.ok) or spec.origin == "runner":
        return None
    args = {name: value for name, value in call.args.items() if value is not None}
    made = Made(step.number, spec, args, result)
    if state.plays_recipe and step.number > state.recipe_from:
        recipe = Recipe.model_validate(state.started.recipe)
        values = recipe.values(state.started.goal.get("params", {}))
        played = recipe.steps[step.number - state.recipe_from - 1]
        made.tables, made.leaves = played.aliases(values), played.leaves
    return made

"""Have the goal solved again, with no sight of the first solution, and compare the results.

Each further solution is an ordinary run, kept in the first one's folder.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.bundle import BUILTIN_TOOLS
from runner.checks.agreement import Work, difference, holds_data
from runner.checks.files import unmade_output
from runner.engine.frontend import Caller
from runner.engine.run import Actor, Run, Stop, stop_at_limits
from runner.engine.tool_calls import observe
from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import FileChanges, summarize
from runner.formats.tables import is_table
from runner.result import Result, result_of
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CrossChecked, Solution, ToolSpec, evidence_of
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_state
from runner.threads import in_thread

SOLUTIONS = "solutions"


async def cross_check(run: Run, varied: Callable[[int], Actor]) -> None:
    """Record whether a second solution agrees with the accepted one. If not, a third decides.

    `varied` gives the model as an actor, sampled in another way for each number above 0.
    """
    state = run.state
    assert state.checked
    first = Work(run.workspace, summarize(run.journal.own_changes()), state.checked.answer)
    if run.goal.cross_check == "auto" and evidence_of(state.checked.results) == "content":
        return
    if reason := _why_not(run, first):
        run.record(CrossChecked(step=state.step_count, verdict="skipped", detail=reason))
        return
    event = CrossChecked(step=state.step_count, verdict="disputed")
    outcomes, differences = {1: first}, []
    for number in (2, 3):
        without = _other_route(run, first, event.solutions)
        actor = varied(0 if without else 10 * number)
        solution, result = await _solve(run, number, actor, without)
        event.solutions.append(solution)
        event.usage += result.usage
        if not result.ok:
            differences.append(f"Solution {number} ended as {result.status}. {result.reason}")
            continue
        new = Work(Workspace(result.workspace), result.changes, result.answer or "")
        if first.changes and not new.changes:
            differences.append(f"Solution {number} changed no file.")
            continue
        for earlier, outcome in outcomes.items():
            found = await in_thread(lambda: difference(outcome, new, run.goal.goal))  # noqa: B023
            if found:
                differences.append(f"Solutions {earlier} and {number} differ: {found.text}.")
            elif earlier == 1 or await _adopt(run, result):
                event.verdict = "agreed" if earlier == 1 else "outvoted"
                event.answer = None if earlier == 1 else new.answer
                break
        outcomes[number] = new
        if event.verdict != "disputed":
            break
    event.differences, event.detail = differences, " ".join(differences)
    run.record(event)


def _specs(run: Run, step: int) -> list[ToolSpec]:
    specs = (run.state.spec(call.tool) for call in run.state.steps[step].calls)
    return [spec for spec in specs if spec]


def _why_not(run: Run, first: Work) -> str | None:
    state = run.state
    for spec in state.config.tools:
        if state.reaches_outside(spec.name):
            return f"{spec.name} can act outside the workspace, so the goal is not run twice."
        if spec.name in state.called and (spec.varies or spec.network or spec.asks_person):
            return f"{spec.name} would not give the same result twice."
    if any(step.was_steered for step in state.steps) or (run.goal.approve and not run.options.yes):
        return "A second solution would need a person's approval."
    may_be_idle = unmade_output(run.goal.goal, run.workspace)
    shown = [result.output for step in state.steps for result in step.results.values()]
    if not (may_be_idle or holds_data(first, run.goal.goal, shown)):
        return "The result holds no data that can be compared."
    return None


def _other_route(run: Run, first: Work, tried: list[Solution]) -> str | None:
    """The language to do without: the first solution's, where another can do the same work."""
    steps = range(run.state.first_kept, run.state.step_count + 1)
    used = [spec.language for n in steps for spec in _specs(run, n) if spec.language]
    if len(run.router.languages) < 2 or not used or tried:
        return None
    if used[-1] == "sql":
        return "sql"
    inputs = run.journal.store.tree(run.state.snapshots[0].id)
    only_tables = all(is_table(path) for path, node in inputs.items() if node.kind == "file")
    made, changed = first.changes.created, _paths(first.changes)
    suits_sql = only_tables and len(made) == len(changed) <= 1 and not run.state.asks
    return used[-1] if suits_sql else None


async def _solve(
    run: Run, number: int, actor: Actor, without: str | None
) -> tuple[Solution, Result]:
    folder, state = run.journal.folder / SOLUTIONS / str(number), run.state
    route = f"without {without}" if without else "sampled afresh"
    result = earlier_result(folder, state.checked.time if state.checked else "")
    if result is None:
        stop_at_limits(run, steps=False)
        run.journal.watcher.notice(f"Cross-checking: solution {number}, {route}.")
        shutil.rmtree(folder, ignore_errors=True)
        result = await solve_apart(run, folder, actor, without=without)
    if result.status == "model_error":
        raise Stop("model_error", result.reason)
    path = folder.relative_to(run.journal.folder).as_posix()
    return Solution(path, route, result.model, result.status, result.answer), result


def earlier_result(folder: Path, since: str) -> Result | None:
    """A solution that was finished before the run was stopped has been paid for."""
    with suppress(SetupError):
        state = read_state(folder)
        result = result_of(folder, state)
        if state.started.time > since and result.status not in ("interrupted", "model_error"):
            return result
    return None


async def solve_apart(
    run: Run, folder: Path, actor: Actor, *, without: str | None = None
) -> Result:
    """A run of the same goal on its starting files, with no tool of the language `without`."""
    state, limits, other_model = run.state, run.limits, run.options.cross_check_model
    tools = [
        spec.name
        for spec in run.router.specs
        if spec.name in BUILTIN_TOOLS and not (without and spec.language == without)
    ]
    left = {
        "tokens": limits.tokens and max(limits.tokens - state.usage.total_tokens, 1),
        "cost": limits.cost and max(limits.cost - (state.usage.cost or 0), 0),
    }
    checks = [check for check in run.goal.checks if not check.called]  # It takes another route.
    keys = {"tools": tools, "checks": checks, "tables": state.tables}
    goal = run.goal.model_copy(update=keys | {"recipe": None, "cross_check": False})
    options = replace(
        run.options,
        runs_dir=folder.parent,
        workspace=None,
        out=None,
        protocol=state.config.protocol,
        limits=limits.model_dump() | left,
    )
    if other_model:
        options, caller = replace(options, model=other_model, price=None), Caller()
    else:
        options, caller = replace(options, coaching=state.config.coaching), Caller(model=run.model)
    with TemporaryDirectory(prefix="runner-start-") as start:
        run.journal.lay_out_start(Workspace(Path(start)))
        return await run.run_child(Path(start), goal, actor, options, caller, run_id=folder.name)


def _paths(changes: FileChanges) -> set[str]:
    moved = (path for pair in changes.moved for path in pair)
    return {*changes.created, *changes.modified, *changes.deleted, *moved}


async def _adopt(run: Run, winner: Result) -> bool:
    """Put another solution's files in place of the first's, unless a person has changed any."""
    journal, folder = run.journal, winner.log.parent
    journal.snapshot("outside")
    if any(shot.cause in ("outside", "undo") for shot in run.state.snapshots):
        return False
    store = SnapshotStore(folder / SNAPSHOTS)
    blocked = store.restore(read_state(folder).snapshot_id, into=run.workspace)
    journal.snapshot("call")
    await observe(run, run.state.current.calls[-1], winner.changes, run.state.snapshots[0].id)
    return not blocked

"""Have the goal solved again, with no sight of the first solution, and compare the results.

Each further solution is an ordinary run, kept in the first one's folder.
"""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.bundle import BUILTIN_TOOLS
from runner.checks.agreement import Work, difference, holds_data, is_source, without_source
from runner.checks.damage import damaged
from runner.engine.adoption import adopt
from runner.engine.frontend import Caller
from runner.engine.grounds import sources, typed_figures
from runner.engine.run import Actor, Run, Stop, stop_at_limits
from runner.errors import SetupError
from runner.files.paths import listed
from runner.files.tree import summarize
from runner.formats.tables import is_table
from runner.models.interface import Usage
from runner.result import Result, result_of
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CrossChecked, Disagreement, Solution, ToolSpec, evidence_of
from runner.steplog.reader import read_state
from runner.steplog.timeline import own_changes
from runner.threads import in_thread

SOLUTIONS = "solutions"


async def cross_check(run: Run, varied: Callable[[int], Actor]) -> None:
    """Record whether a second solution agrees with the accepted one. If not, a third decides.

    `varied` gives the model as an actor, sampled in another way for each number above 0.
    """
    state, task, is_auto = run.state, _task(run), run.goal.cross_check == "auto"
    assert state.checked
    if is_auto and evidence_of(state.checked.results) == "content":
        return
    latest = own_changes(state, run.journal.store, state.asked_on)
    first = Work(run.workspace, summarize(latest), state.checked.answer)
    made = set(summarize(run.journal.own_changes()).created)
    calls = (call for step in state.steps for call in step.calls)
    typed = "\n".join(str(value) for call in calls for value in call.args.values())
    code = await in_thread(lambda: list(filter(is_source, first.changes.modified)) * is_auto)
    left_out = f"Program source is not compared, so nothing checked {listed(code)}." if code else ""

    async def compared(work: Work) -> Work:
        # What an earlier request made has no form of the user's to keep.
        remade = [path for path in work.changes.modified if path in made and path not in code]
        edited = [path for path in work.changes.modified if path not in remade]
        changes = replace(work.changes, created=[*work.changes.created, *remade], modified=edited)
        work = Work(work.files, changes, work.answer)
        return await in_thread(lambda: without_source(work)) if code else work

    works = {1: await compared(first)}
    has_data = await in_thread(lambda: holds_data(works[1], task, sources(state), typed))
    if is_auto and not (has_data or code):
        return
    if reason := left_out if code and not has_data else _why_not(run, has_data):
        run.record(CrossChecked(step=state.step_count, verdict="skipped", detail=reason))
        return
    event = CrossChecked(step=state.step_count, verdict="disputed")
    for number in (2, 3):
        without = None if event.solutions else _other_route(run, first)
        actor = varied(0 if without else 10 * number)
        solution, result = await _solve(run, number, actor, without, event.usage)
        same_as = None
        if result.ok:
            same_as = await _same_as(works, number, await compared(work_of(result)), task)
        event.solutions.append(replace(solution, same_as=same_as))
        event.usage += result.usage
        if same_as or _is_spent(run, event.usage):
            break
    await note_differences(event, works, task)
    if same_as == 1:
        event.verdict = "agreed"
    elif same_as and (doubt := await _outvote(run, first, result)):
        event.differences.append(f"Solutions 2 and 3 agree, but {doubt}.")
        event.detail += f" {event.differences[-1]}"
    elif same_as:
        event.verdict, event.answer = "outvoted", result.answer or ""
    event.detail = f"{event.detail} {left_out}".strip()
    run.record(event)


def _task(run: Run) -> str:
    """A small model that is given every request again leaves the last one out."""
    state = run.state
    if not state.asked_at:
        return run.goal.goal
    return (
        f"{state.request}\n\nThe files already hold what was asked before: {state.earlier_requests}"
    )


def work_of(result: Result) -> Work:
    files = Workspace(result.workspace)
    files.tables = read_state(result.log.parent).tables
    return Work(files, result.changes, result.answer or "")


async def _same_as(works: dict[int, Work], number: int, new: Work, task: str) -> int | None:
    """The solution that has this result already. If none has, it joins the `works`."""
    alike = (earlier for earlier, work in works.items() if not difference(work, new, task))
    if not (same_as := await in_thread(lambda: next(alike, None))):
        works[number] = new
    return same_as


async def note_differences(event: CrossChecked, works: Mapping[int, Work], task: str) -> None:
    """Fill in where the distinct results differ. `works` has each under its solution's number."""

    def compare() -> None:
        for second in sorted(works):
            for first in (number for number in sorted(works) if number < second):
                if not (found := difference(works[first], works[second], task)):
                    continue
                one = Disagreement(first, second, found.text, list(map(list, found.rows)))
                # What sets two apart from the first in the same way does not tell them apart.
                is_new = all((o.text, o.rows) != (one.text, one.rows) for o in event.disagreements)
                event.disagreements.append(one)
                if is_new:
                    break

    await in_thread(compare)
    event.differences = [
        f"Solutions {one.first} and {one.second} differ: {one.text}." for one in event.disagreements
    ]
    failed = [
        f"Solution {number} ended as {one.status}. {one.problem}".strip()
        for number, one in enumerate(event.solutions, 2)
        if not one.ok
    ]
    event.detail = " ".join([*event.differences, *failed])


async def _outvote(run: Run, first: Work, result: Result) -> str | None:
    """Put the result that two solutions share in the place of the first, or say why not."""
    winner, folder, store = work_of(result), result.log.parent, run.journal.store
    start = store.tree(run.state.snapshots[run.state.asked_on].id)

    def at_start(path: str) -> bytes:
        return store.read(start[path].digest) if path in start else b""

    if first.changes and not winner.changes:
        return "they changed no file"
    if path := await in_thread(lambda: damaged(winner, first, at_start)):
        return f"they do away with a part of {path} that solution 1 keeps"
    if typed_figures(read_state(folder), winner):
        return "their figures were not computed"
    if in_the_way := adopt(run.journal, folder):
        return f"they would replace what has changed meanwhile: {listed(in_the_way)}"
    return None


def _specs(run: Run, step: int) -> list[ToolSpec]:
    specs = (run.state.spec(call.tool) for call in run.state.steps[step].calls)
    return [spec for spec in specs if spec]


def _why_not(run: Run, has_data: bool) -> str | None:
    state = run.state
    for spec in state.config.tools:
        if state.reaches_outside(spec.name):
            return f"{spec.name} can act outside the workspace, so the goal is not run twice."
        if spec.name in state.called and (spec.varies or spec.network or spec.asks_person):
            return f"{spec.name} would not give the same result twice."
    if any(step.was_steered for step in state.steps) or (run.goal.approve and not run.options.yes):
        return "A second solution would need a person's approval."
    return None if has_data else "The result holds no table, figure or change to compare."


def _other_route(run: Run, first: Work) -> str | None:
    """The language to do without: the first solution's, where another can do the same work."""
    steps = range(max(run.state.first_kept, run.state.asked_at + 1), run.state.step_count + 1)
    used = [spec.language for n in steps for spec in _specs(run, n) if spec.language]
    if len(run.router.languages) < 2 or not used:
        return None
    if used[-1] == "sql":
        return "sql"
    inputs = run.journal.store.tree(run.state.snapshots[run.state.asked_on].id)
    only_tables = all(is_table(path) for path, node in inputs.items() if node.kind == "file")
    changes = first.changes
    only_makes_one = not (
        changes.created[1:] or changes.modified or changes.deleted or changes.moved
    )
    suits_sql = only_tables and only_makes_one and not run.state.asks
    suits_sql &= all(map(is_table, changes.created))
    return used[-1] if suits_sql else None


async def _solve(
    run: Run, number: int, actor: Actor, without: str | None, spent: Usage
) -> tuple[Solution, Result]:
    folder, state = run.journal.folder / SOLUTIONS / str(number), run.state
    route = f"without {without}" if without else "sampled afresh"
    result = earlier_result(folder, state.checked.time if state.checked else "")
    if result is None:
        stop_at_limits(run, steps=False)
        run.journal.watcher.notice(f"Cross-checking: solution {number}, {route}.")
        shutil.rmtree(folder, ignore_errors=True)
        result = await solve_apart(run, folder, actor, without=without, spent=spent)
    if result.status == "model_error":
        raise Stop("model_error", result.reason)
    path = folder.relative_to(run.journal.folder).as_posix()
    problem = "" if result.ok else result.reason
    solution = Solution(path, route, result.model, result.status, result.answer, None, problem)
    return replace(solution, builds_on=state.asked_at), result


def _is_spent(run: Run, by_others: Usage) -> bool:
    used, limits = run.state.usage + by_others, run.limits
    budgets = ((used.total_tokens, limits.tokens), (used.cost, limits.cost))
    return any(amount and limit is not None and amount >= limit for amount, limit in budgets)


def earlier_result(folder: Path, since: str) -> Result | None:
    """A solution that was finished before the run was stopped has been paid for."""
    with suppress(SetupError):
        state = read_state(folder)
        result = result_of(folder, state)
        if state.started.time > since and result.status not in ("interrupted", "model_error"):
            return result
    return None


async def solve_apart(
    run: Run, folder: Path, actor: Actor, *, without: str | None = None, spent: Usage | None = None
) -> Result:
    """A run of the latest request on its starting files, with no tool of the language `without`.

    `spent` is what other solutions have used of the budget, and the log does not have yet.
    """
    used = run.state.usage + spent if spent else run.state.usage
    state, limits, other_model = run.state, run.limits, run.options.cross_check_model
    tools = [
        spec.name
        for spec in run.router.specs
        if spec.name in BUILTIN_TOOLS and not (without and spec.language == without)
    ]
    left = {
        "tokens": limits.tokens and max(limits.tokens - used.total_tokens, 1),
        "cost": limits.cost and max(limits.cost - (used.cost or 0), 0),
    }
    checks = [check for check in run.goal.checks if not check.called]  # It takes another route.
    keys = {"goal": _task(run), "tools": tools, "checks": checks, "tables": state.tables}
    goal = run.goal.model_copy(update=keys | {"recipe": None, "cross_check": False})
    options = replace(
        run.options,
        runs_dir=folder.parent,
        workspace=None,
        out=None,
        no_model=bool(actor.recipe),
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

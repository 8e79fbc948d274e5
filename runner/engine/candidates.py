"""A vote's candidates: each is sampled from the first prompt, and played on a copy of the files."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from runner.checks.agreement import Work, difference
from runner.coaching import Route
from runner.engine.cross_check import SOLUTIONS, solve_apart, work_of
from runner.engine.model_actor import replied
from runner.engine.recipe_actor import (
    Mismatch,
    RecipeActor,
    details_of,
    output_of,
    went_well,
)
from runner.engine.run import Run, stop_at_limits
from runner.goal.recipe import Recipe, RecipeStep
from runner.models.interface import RESAMPLING, Usage
from runner.protocols.interface import Offer
from runner.protocols.parser import UnusableReply
from runner.result import Result, result_of
from runner.steplog import events as ev
from runner.steplog.codec import HIDDEN
from runner.steplog.reader import read_state
from runner.steplog.state import RunState
from runner.threads import in_thread
from runner.wording import one_line

_LONG_ANSWER_FILE = "result.csv"
Works = Callable[[str], Work]
"""What the sample in a folder left."""


async def draw_sample(run: Run, number: int, route: Route) -> ev.Sampled:
    """A route's first sample is the model's likeliest reply, and the others are drawn by chance."""
    state = run.state
    stop_at_limits(run, steps=False)
    *opening, last = run.conversation.opening()
    if closing := state.started.closing:
        before, _, after = last["content"].rpartition(closing)
        last = last | {"content": before + route.closing + after}
    earlier = sum(sample.route == route.name for sample in state.samples.values())
    sampling = state.config.sampling
    if earlier and not sampling.get("temperature"):
        sampling = sampling | {"temperature": RESAMPLING["temperature"]}
    offer = Offer(run.router.specs, run.model.schema_style)
    request = run.protocol.request([*opening, last], offer)
    request = run.coach.steered(state, replace(request, sampling=sampling, variation=earlier))
    reply = await replied(run, request, state.step_count)
    return ev.Sampled(
        step=state.step_count,
        number=number,
        route=route.name,
        message=reply.message,
        finish_reason=reply.finish_reason,
        usage=reply.usage,
        seconds=reply.seconds,
    )


def read_sample(run: Run, sample: ev.Sampled) -> tuple[ev.Replied, ev.Decided]:
    reply = ev.Replied(
        step=run.state.step_count + 1,
        message=sample.message,
        finish_reason=sample.finish_reason,
        usage=Usage(),
        seconds=0,
        by_vote=True,
    )
    if HIDDEN in reply.raw:
        raise UnusableReply("It held a secret, which the log does not keep.")
    return reply, run.protocol.read(reply, run.router, run.state.call_ids)


def is_program(run: Run, call: ev.Call) -> bool:
    spec = run.state.spec(call.tool)
    return bool(spec and (spec.language or spec.bulk))


async def try_sample(run: Run, sample: ev.Sampled, route: Route, works: Works) -> ev.Tried:
    state = run.state
    trial = ev.Tried(step=state.step_count, number=sample.number)
    try:
        call, *others = read_sample(run, sample)[1].calls
    except UnusableReply as error:
        return replace(trial, problem=str(error))
    trial.call = call = ev.Call("", call.tool, call.args)
    if others or not is_program(run, call):
        return replace(trial, problem=f"It calls {call.tool}, and is not one program.")
    if route.output and state.started.wants == "files":
        trial.call = call = _saving(run, call, route.output)
    if twin := next((one for one in state.trials.values() if one.call == call), None):
        same_as = await in_thread(lambda: _same_as(run, twin, works)) if twin.ok else None
        return replace(twin, number=sample.number, same_as=same_as)
    trial.folder = f"{SOLUTIONS}/sample-{sample.number}"
    result, played = await _play(run, trial.folder, call)
    first = _first_result(played)
    if (
        first
        and first.ok
        and not (details_of(first).get("target") or result.changes or given_by(first))
    ):
        trial.call = _saving(run, call, _LONG_ANSWER_FILE)
        result, played = await _play(run, trial.folder, trial.call)
        first = _first_result(played)
    trial.status, trial.answer = result.status, result.answer
    trial.has_question = any(note.stance == "question" for note in first.doubts) if first else False
    trial.problem = _problem(run, result, first, played.checked)
    if trial.ok:
        trial.evidence, trial.is_empty = result.evidence, _has_no_rows(played)
        trial.same_as = await in_thread(lambda: _same_as(run, trial, works))
    return trial


def _saving(run: Run, call: ev.Call, name: str) -> ev.Call:
    """A query whose rows are wanted in a file has that meaning, whether or not it says so."""
    spec = run.state.spec(call.tool)
    can_save = spec and "save_as" in spec.parameters["properties"]
    if not can_save or call.args.get("save_as") or run.workspace.exists(name):
        return call
    return replace(call, args=call.args | {"save_as": name})


async def _play(run: Run, name: str, call: ev.Call) -> tuple[Result, RunState]:
    folder, spec = run.journal.folder / name, run.state.spec(call.tool)
    shutil.rmtree(folder, ignore_errors=True)
    may_answer = spec and spec.language and not (spec.opens_with or call.args.get("save_as"))
    is_answer = bool(may_answer) and run.state.started.wants != "files"
    step = RecipeStep(tool=call.tool, args=call.args, answer=is_answer)
    result = await solve_apart(run, folder, RecipeActor(Recipe(steps=[step])))
    return result, read_state(folder)


def _first_result(played: RunState) -> ev.CallFinished | None:
    return next((one for step in played.steps for one in step.results.values()), None)


def _problem(
    run: Run, result: Result, first: ev.CallFinished | None, checked: ev.Checked | None
) -> str:
    if first and not went_well(first):
        return one_line(first.output, 400)
    if not result.ok:
        failed = [one.problem for one in checked.results if not one.passed] if checked else []
        return " ".join(failed) or result.reason
    if first and "rows" in details_of(first) and not details_of(first).get("sources"):
        return "It reads no table."
    if not result.changes and run.state.started.wants == "files":
        return "It changed no file."
    if not result.changes and first and not _gives_something(first):
        return "It gave nothing."
    if run.state.started.wants == "answer" and (result.changes.modified or result.changes.deleted):
        return "It changed its inputs, where only an answer was asked for."
    return ""


def _has_no_rows(played: RunState) -> bool:
    effects = (one for step in played.steps for one in step.effects.values())
    tables = [table for one in effects for table in one.tables]
    return bool(tables) and not any(table.rows for table in tables)


def _gives_something(result: ev.CallFinished) -> bool:
    details = details_of(result)
    return "rows" in details or bool(details.get("printed", "").strip())


def _same_as(run: Run, trial: ev.Tried, works: Works) -> int | None:
    """Two results that agree with a third may differ, so it must agree with a whole group."""
    for leader, group in groups_of(run.state).items():
        folders = dict.fromkeys(one.folder for one in group)
        if not any(difference(works(one), works(trial.folder), run.goal.goal) for one in folders):
            return leader
    return None


def given_by(result: ev.CallFinished) -> str:
    """Empty where it is too long for an answer."""
    try:
        return output_of(result)
    except Mismatch:
        return ""


def work_in(run: Run, name: str) -> Work:
    folder = run.journal.folder / name
    return work_of(result_of(folder, read_state(folder)))


def groups_of(state: RunState) -> dict[int, list[ev.Tried]]:
    """The samples that gave a result, by the first that gave it."""
    groups = defaultdict(list)
    for trial in state.trials.values():
        if trial.ok:
            groups[trial.same_as or trial.number].append(trial)
    return groups

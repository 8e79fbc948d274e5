"""A small model as the actor: it votes, where a strong one converses.

Programs are sampled from the first prompt, and each is played as a recipe on a copy of the files.
The run then takes the steps of the one whose result a clear majority shares. A small model seldom
recovers from an error, so its first attempts are its best.
"""

from collections import Counter
from dataclasses import replace
from functools import cache, partial

from runner.checks.agreement import Work, difference, fullness
from runner.coaching import Route
from runner.engine.candidates import (
    Works,
    draw_sample,
    given_by,
    groups_of,
    is_program,
    read_sample,
    try_sample,
    work_in,
)
from runner.engine.cross_check import note_differences
from runner.engine.model_actor import ModelActor
from runner.engine.recipe_actor import (
    as_answer,
    went_well,
)
from runner.engine.restarts import routes_of
from runner.engine.run import Actor, Bindings, Run, Stop
from runner.files.tree import summarize
from runner.models.interface import ContextOverflow, Usage
from runner.protocols.interface import Turn, call_id
from runner.steplog import events as ev
from runner.steplog.state import RunState
from runner.threads import in_thread

MOST_SAMPLES = 6
VOTES_NEEDED = 3
LEAD_NEEDED = 2


class VotingActor:
    recipe = None

    def at_work(self, run: Run) -> Actor:
        state = run.state
        if state.vote:
            return self if _is_playing(state, state.vote) else ModelActor()
        is_fresh = state.step_count == 0 or (state.samples and not state.since_restart)
        return self if is_fresh and not state.attempts and _suits_a_vote(run) else ModelActor()

    async def review(self, run: Run) -> None:
        state = run.state
        if (
            state.vote
            and state.vote.verdict != "checked"
            and state.accepted
            and not state.cross_check
        ):
            await _conclude(run, state.vote)

    async def decide(self, run: Run) -> None:
        state = run.state
        if not (vote := state.vote):
            await run.need_model()
            run.record(vote := await _hold(run))
            _stop_if_lost(run, vote)
        elif not state.since_restart:
            _take_step(run, vote.chosen, state.trials[vote.chosen].call)
        elif vote.verdict == "doubt":
            run.journal.put_back_start()
            reason = "The samples are tried again, now that it is known how to read the table."
            run.record(ev.Restarted(step=state.step_count, reason=reason, text=""))
        else:
            [result] = state.current.results.values()
            told = state.trials[vote.chosen].answer or ""
            answer = as_answer(run, told if run.journal.own_changes() else given_by(result))
            _take_step(run, 0, ev.Call("", ev.FINISH, {"answer": answer}))

    def bindings(self, run: Run) -> Bindings:
        return ModelActor().bindings(run)


def _suits_a_vote(run: Run) -> bool:
    """One program can do the chore, and trying many has no effect outside their copies."""
    state, goal = run.state, run.goal
    return (
        state.started.chore not in ("any", "notes", "judgement")
        and state.config.coaching
        and goal.cross_check is not False
        and not (run.options.cross_check_model or run.options.output_type is not None)
        and not (goal.approve or any(check.judge or check.called for check in goal.checks))
        and any(spec.language or spec.bulk for spec in state.config.tools)
        and all(
            spec.origin in ("builtin", "runner")
            and not (state.reaches_outside(spec.name) or spec.varies or spec.network)
            for spec in state.config.tools
        )
    )


def _is_playing(state: RunState, vote: ev.Voted) -> bool:
    """Until the chosen program fails here, or its result is refused."""
    steps = state.since_restart
    if vote.verdict == "undecided":
        return bool(vote.chosen) and not steps
    results = [result for step in steps for result in step.results.values()]
    return len(steps) <= 2 and (vote.verdict == "doubt" or all(map(went_well, results)))


async def _hold(run: Run) -> ev.Voted:
    state, routes = run.state, routes_of(run)
    works = cache(partial(work_in, run))
    while not (vote := _count(run)):
        number = len(state.trials) + 1
        route = _next_route(state, routes)
        if number not in state.samples:
            try:
                run.record(await draw_sample(run, number, route))
            except ContextOverflow:  # The loop knows what to do about that.
                return ev.Voted(step=state.step_count, verdict="undecided")
        run.record(await try_sample(run, state.samples[number], route, works))
    if vote.verdict in ("agreed", "disputed"):
        vote.chosen = await in_thread(lambda: _best(run, vote.chosen, works))
    return vote


def _next_route(state: RunState, routes: list[Route]) -> Route:
    """They take turns, and one whose program gave no result sits its next turn out."""
    turns: Counter[str] = Counter()
    for trial in state.trials.values():
        turns[state.samples[trial.number].route] += 1 if trial.ok else 2
    return min(routes, key=lambda route: turns[route.name] // routes.count(route))


def _best(run: Run, leader: int, works: Works) -> int:
    """Of results that agree: one with the usual columns, and the names and order asked for."""
    group = groups_of(run.state)[leader]
    marks = {one.number: fullness(works(one.folder), run.goal.goal) for one in group}
    [(width, _)] = Counter(mark[-1] for mark in marks.values()).most_common(1)
    return max(marks, key=lambda number: (marks[number][-1] == width, marks[number]))


def _count(run: Run) -> ev.Voted | None:
    """The outcome, once more samples could not change it or have been enough."""
    trials, groups = list(run.state.trials.values()), list(groups_of(run.state).values())
    # Programs that are wrong in different ways agree on an empty table, so that comes last.
    rivals = [group for group in groups if not group[0].is_empty] or groups
    ranked: list[list[ev.Tried]] = [*sorted(rivals, key=len, reverse=True), [], []]
    leaders, next_best = ranked[:2]
    most, left = len(leaders), MOST_SAMPLES - len(trials)
    needed = max(VOTES_NEEDED, len(next_best) + LEAD_NEEDED)
    doubting = [trial.number for trial in trials if trial.has_question]

    def outcome(verdict: ev.VoteVerdict, chosen: int) -> ev.Voted:
        return ev.Voted(step=run.state.step_count, verdict=verdict, chosen=chosen, votes=most)

    if run.goal.cross_check == "auto" and trials and trials[-1].evidence == "content":
        return outcome("checked", trials[-1].number)
    is_early = bool(left and leaders and leaders[0].is_empty)
    # One program that is written again and again shows only that the model is sure of it.
    is_one_voice = bool(next_best) and len({trial.folder for trial in leaders}) == 1
    if most >= needed and not (is_early or is_one_voice):
        return outcome("agreed", leaders[0].number)
    if len(doubting) > max(most, 1 if left else 0):
        return outcome("doubt", doubting[0])
    if len(trials) == 2 and all(_is_a_step(run, trial) for trial in trials):
        return outcome("undecided", 1)
    if most and not is_early and (most + left < needed or not left):
        return outcome("disputed", leaders[0].number)
    if not left:
        return outcome("undecided", next((trial.number for trial in trials if trial.call), 0))
    return None


def _is_a_step(run: Run, trial: ev.Tried) -> bool:
    return bool(trial.call and not is_program(run, trial.call))


def _stop_if_lost(run: Run, vote: ev.Voted) -> None:
    """What a check says may yet help the model. Its own errors hardly ever do."""
    trials = run.state.trials
    if vote.verdict != "undecided" or not vote.chosen or run.goal.checks:
        return
    if not any(_is_a_step(run, trial) for trial in trials.values()):
        raise Stop(
            "failed",
            f"None of {len(trials)} programs gave a result. The first: "
            f"{trials[vote.chosen].problem} Say more of what is wanted, or name a stronger "
            "--model. `runner resume` lets this one go on step by step.",
        )


def _take_step(run: Run, number: int, call: ev.Call | None) -> None:
    """It is logged as a reply too, so that whatever reads a step reads this one."""
    assert call
    state = run.state
    step, thought = state.step_count + 1, "The vote is over."
    if number:
        reply, action = read_sample(run, state.samples[number])
        thought = action.thought
    if not number or (action.calls[0].tool, action.calls[0].args) != (call.tool, call.args):
        call = replace(call, id=call_id(step, 0))
        message = run.protocol.render(Turn(thought, [call], [""], tools=state.config.tools))[0]
        reply = ev.Replied(
            step=step, message=message, finish_reason="stop", usage=Usage(), seconds=0, by_vote=True
        )
        action = run.protocol.read(reply, run.router, state.call_ids)
    if not state.attempts:
        run.record(reply)
    run.record(action)


async def _conclude(run: Run, vote: ev.Voted) -> None:
    """Record the vote as a cross-check of the run's own result, which is solution 1."""
    state, task = run.state, run.goal.goal
    chosen = state.trials[vote.chosen]
    assert state.checked
    own = Work(run.workspace, summarize(run.journal.own_changes()), state.checked.answer)
    others = [one for one in state.trials.values() if one.folder and one is not chosen]
    # A program that draws lots or reads the clock gives something else each time.
    is_repeated = not await in_thread(lambda: difference(own, work_in(run, chosen.folder), task))
    is_agreed = is_repeated and vote.verdict == "agreed"
    event = ev.CrossChecked(step=state.step_count, verdict="agreed" if is_agreed else "disputed")
    numbers, works = {chosen.same_as or chosen.number: 1} if is_repeated else {}, {1: own}
    for number, trial in enumerate(others if is_repeated else [chosen, *others], 2):
        first_alike = numbers.setdefault(trial.same_as or trial.number, number)
        if trial.ok and first_alike == number:
            works[number] = work_in(run, trial.folder)
        event.solutions.append(
            ev.Solution(
                folder=trial.folder,
                route=f"sample {trial.number}, {state.samples[trial.number].route}",
                model=state.config.model,
                status=trial.status if trial.ok else "failed",
                answer=trial.answer,
                same_as=first_alike if first_alike != number else None,
                problem=trial.problem,
            )
        )
    await note_differences(event, works, task)
    run.record(event)

"""`finish` starts the checks, and their verdict settles the run or goes back to the model."""

import json
from collections.abc import Sequence

from runner.checks.predicates import TypedAnswer
from runner.checks.running import run_checks
from runner.engine.questions import unsettled
from runner.engine.run import Run, Stop
from runner.engine.side_questions import consult
from runner.goal.check import Check
from runner.steplog.events import AlreadyMet, Call, Checked, CheckResult, evidence_of
from runner.steplog.state import RunState
from runner.threads import in_thread


async def judge(run: Run, finish: Call) -> None:
    given = finish.args["answer"]
    answer = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    wanted = run.options.output_type
    misshapen = [] if wanted is None else TypedAnswer(wanted).failures(answer)
    results = misshapen or unsettled(run.state) or await check(run, answer=answer, finish=finish)
    if all(result.passed for result in results) and _needs_a_ground(run, results):
        from runner.engine.grounds import objections

        results += await in_thread(lambda: objections(run, answer))
    run.record(
        Checked(
            step=run.state.step_count,
            call_id=finish.id,
            answer=answer,
            results=results,
            feedback=feedback("The task is not done yet.", results),
        )
    )


def _needs_a_ground(run: Run, results: list[CheckResult]) -> bool:
    return not (run.actor.recipe or run.state.choice) and evidence_of(results) != "content"


async def check(
    run: Run, only: Sequence[Check] | None = None, *, answer: str = "", finish: Call | None = None
) -> list[CheckResult]:
    """Run the goal's checks, or `only` those. A judge is asked only about a `finish`."""

    async def ask(question: str, choices: Sequence[str]) -> str:
        assert finish
        return str((await consult(run, finish, [question], choices, by="judge"))[0])

    state = run.state
    return await run_checks(
        run.goal if only is None else run.goal.model_copy(update={"checks": list(only)}),
        run.workspace,
        answer=answer,
        called=state.called,
        baseline=state.started.baseline,
        start=(run.journal.store, state.snapshots[0].id),
        ask=ask if finish else None,
    )


async def note_if_already_met(run: Run) -> None:
    """Checks that pass before the first step cannot tell whether the work was done."""
    checks = sorted(run.goal.checks, key=lambda one: one.kind in ("command", "python", "sql"))
    if not checks or any(
        one.kind in ("answer", "called", "changed") or one.judge for one in checks
    ):
        return
    for one in checks:  # The slow ones come last, and seldom run.
        if not (await check(run, [one]))[0].passed:
            return
    run.record(AlreadyMet())


def success(state: RunState) -> Stop:
    """How a run ends whose result stands, be it its own or another solution's."""
    assert state.checked
    given = (state.choice, state.cross_check, state.checked)
    answer = next(one.answer for one in given if one and one.answer is not None)
    return Stop("verified" if state.checked.results else "finished", answer=answer)


async def stop_if_settled(run: Run) -> None:
    state, checked = run.state, run.state.checked
    if checked and state.accepted:
        second = state.cross_check
        if not state.choice and second and second.verdict == "disputed":
            raise Stop("disputed", second.detail, checked.answer)
        if _needs_a_ground(run, checked.results):
            from runner.engine.grounds import NOTHING_DONE, is_left_undone

            if await is_left_undone(run):
                raise Stop("failed", NOTHING_DONE, checked.answer)
        raise success(state)
    if checked and not checked.passed and state.rejections > run.limits.rejections:
        failed = (result for result in checked.results if not result.passed)
        problems = " ".join(dict.fromkeys(result.problem for result in failed))
        times = "once" if state.rejections == 1 else f"{state.rejections} times"
        raise Stop("failed", f"The checks failed {times}. {problems}", checked.answer)


def feedback(heading: str, results: list[CheckResult]) -> str:
    """What the model is told of the checks that failed; empty if none did."""
    failed = [result for result in results if not result.passed]
    if not failed:
        return ""
    lines = dict.fromkeys(f"{result.problem} {result.hint or ''}".strip() for result in failed)
    return "\n- ".join([heading, *lines])

"""`finish` starts the checks, and their verdict settles the run or goes back to the model."""

from runner.checks.running import run_checks
from runner.engine.run import Run, Stop
from runner.steplog.events import Call, Checked
from runner.steplog.verdict import CheckResult


async def judge(run: Run, finish: Call) -> None:
    state, answer = run.state, finish.args["answer"]
    results = await run_checks(
        run.goal, run.workspace, answer=answer, called=state.called, baseline=state.started.baseline
    )
    run.record(
        Checked(
            step=state.step_count,
            call_id=finish.id,
            answer=answer,
            results=results,
            feedback=feedback("The task is not done yet.", results),
        )
    )


def stop_if_settled(run: Run) -> None:
    state, checked = run.state, run.state.checked
    if checked and state.accepted:
        raise Stop("verified" if checked.results else "finished", answer=checked.answer)
    if checked and not checked.passed and state.rejections > run.limits.rejections:
        problems = " ".join(dict.fromkeys(r.problem for r in checked.results if not r.passed))
        times = "once" if state.rejections == 1 else f"{state.rejections} times"
        raise Stop("failed", f"The checks failed {times}. {problems}", checked.answer)


def feedback(heading: str, results: list[CheckResult]) -> str:
    """What the model is told of the checks that failed; empty if none did."""
    failed = [result for result in results if not result.passed]
    if not failed:
        return ""
    lines = dict.fromkeys(f"{result.problem} {result.hint or ''}".strip() for result in failed)
    return "\n- ".join([heading, *lines])

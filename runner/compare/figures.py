"""A run's figures, from its step log and nothing else, and an arm's, as the sum of its runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runner.compare.design import Arm
from runner.compare.statistics import Interval, clustered_rate
from runner.errors import SetupError
from runner.models.interface import Usage
from runner.protocols.native import LEAKED
from runner.result import result_of
from runner.steplog.events import Configured, RunEnded
from runner.steplog.reader import read_log
from runner.steplog.state import RunState, Step
from runner.steplog.verdict import Evidence

Standing = Literal["counted", "outage", "no_access", "unsupported", "unfinished"]
"""Whether a run says anything about its arm, and if not, why."""

_STANDING_OF_CAUSE: dict[str | None, Standing] = {
    "access": "no_access",
    "unsupported": "unsupported",
}


@dataclass(frozen=True, kw_only=True)
class Figures:
    run_id: str
    model: str
    status: str
    standing: Standing
    reason: str
    verified: bool
    verified_at_first_finish: bool
    evidence: Evidence | None
    """None for a log of format 1, which does not say what its checks proved."""
    already_met: bool
    steps: int
    actions_asked: int
    first_try_valid: int
    repairs: int
    leaked_calls: int
    retries: int
    restarts: int
    provider_faults: int
    usage: Usage
    later_prompt_tokens: int
    """After the first step, when there is a prefix of this run to reuse."""
    later_cached_tokens: int
    seconds: float
    """Without the waits between a provider's faults."""


def read_figures(folder: Path) -> Figures | None:
    """None for a run that cannot be used: damaged, never begun, or resumed with other settings."""
    try:
        events = read_log(folder).events
    except SetupError:
        return None
    state, settings = RunState(), set()
    for event in events:
        state.apply(event)
        if isinstance(event, Configured):
            settings.add(repr((event.model, event.protocol, sorted(event.sampling.items()))))
        # What a person does with a run after its end is no part of the comparison.
        if isinstance(event, RunEnded) and event.status != "interrupted":
            break
    return _figures(folder, state) if len(settings) == 1 else None


def _figures(folder: Path, state: RunState) -> Figures:
    status = state.ended.status if state.ended else "interrupted"
    asked = [step for step in state.steps if step.attempts]
    mended = [step.action.repairs for step in asked if step.action and step.action.repairs]
    leaked = sum(LEAKED in repairs for repairs in mended)
    faults = [fault for step in state.steps for fault in step.faults]
    later = sum((attempt.reply.usage for step in asked[1:] for attempt in step.attempts), Usage())
    return Figures(
        run_id=folder.name,
        model=state.config.model,
        status=status,
        standing=_standing(state),
        reason=state.ended.reason if state.ended else "",
        verified=status == "verified",
        verified_at_first_finish=status == "verified"
        and all(checked.passed for step in state.steps for checked in step.checks),
        evidence=result_of(folder, state).evidence if state.started.format > 1 else None,
        already_met=state.already_met,
        steps=state.step_count,
        actions_asked=len(asked),
        first_try_valid=sum(map(_valid_at_first_try, asked)),
        repairs=len(mended) - leaked,
        leaked_calls=leaked,
        retries=state.retries,
        restarts=state.restarts,
        provider_faults=len(faults),
        usage=state.usage,
        later_prompt_tokens=later.prompt_tokens,
        later_cached_tokens=later.cached_tokens,
        seconds=round(max(0.0, state.elapsed - sum(fault.wait_seconds for fault in faults)), 3),
    )


def _valid_at_first_try(step: Step) -> bool:
    is_first = len(step.attempts) == 1 and step.action is not None
    return is_first and not any(call.problem for call in step.calls)


def _standing(state: RunState) -> Standing:
    ended = state.ended
    if ended is None or ended.status == "interrupted":
        return "unfinished"
    if ended.status == "model_error":
        return _STANDING_OF_CAUSE.get(ended.cause, "outage")
    return "outage" if ended.status == "limit" and _timed_out_in_outage(state) else "counted"


def _timed_out_in_outage(state: RunState) -> bool:
    """Whether the time ran out while the provider was failing to give the next reply."""
    last = state.steps[-1]
    waits = [fault.elapsed for fault in last.faults if fault.wait_seconds]
    replied_at = last.attempts[-1].reply.elapsed if last.attempts else -1.0
    return bool(waits) and waits[-1] > replied_at


Outcomes = Mapping[str, Mapping[int, Figures]]
"""An arm's counted runs of goals that have checks, by goal and then by repeat."""


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    rate: float | None = None
    interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Totals over the counted runs."""

    arm: str
    model: str
    protocol: str
    unsupported: str | None
    runs: int
    verified: Rate
    verified_at_first_finish: Rate
    first_try_valid: Rate
    cached_after_first_step: Rate
    repairs: int
    leaked_calls: int
    retries: int
    restarts: int
    steps: int
    usage: Usage
    seconds: float
    statuses: dict[str, int]
    outages: int
    provider_faults: int
    uncounted_usage: Usage
    """Spent on runs that do not count, such as those lost to the provider."""


def tally(
    arm: Arm,
    outcomes: Outcomes,
    *,
    counted: Sequence[Figures],
    uncounted: Sequence[Figures],
    outages: int,
    unsupported: str | None,
) -> Tally:
    def total(figure: str) -> int:
        return sum(getattr(run, figure) for run in counted)

    every = [*counted, *uncounted]
    return Tally(
        arm=arm.name,
        model=every[0].model if every else arm.model,
        protocol=arm.protocol,
        unsupported=unsupported,
        runs=len(counted),
        verified=_by_goal(outcomes, "verified"),
        verified_at_first_finish=_by_goal(outcomes, "verified_at_first_finish"),
        first_try_valid=_share(total("first_try_valid"), total("actions_asked")),
        cached_after_first_step=_share(total("later_cached_tokens"), total("later_prompt_tokens")),
        repairs=total("repairs"),
        leaked_calls=total("leaked_calls"),
        retries=total("retries"),
        restarts=total("restarts"),
        steps=total("steps"),
        usage=sum((run.usage for run in counted), Usage()),
        seconds=round(sum(run.seconds for run in counted), 3),
        statuses=dict(Counter(run.status for run in counted).most_common()),
        outages=outages,
        provider_faults=sum(run.provider_faults for run in every),
        uncounted_usage=sum((run.usage for run in uncounted), Usage()),
    )


def _by_goal(outcomes: Outcomes, figure: str) -> Rate:
    goals = [[getattr(run, figure) for run in runs.values()] for runs in outcomes.values()]
    if not goals:
        return Rate(0, 0)
    return Rate(sum(map(sum, goals)), sum(map(len, goals)), *clustered_rate(goals))


def _share(count: int, of: int) -> Rate:
    return Rate(count, of, count / of if of else None)

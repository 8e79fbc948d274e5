"""One run's figures, from its step log and nothing else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runner.errors import SetupError
from runner.models.interface import Usage
from runner.protocols.native import LEAKED
from runner.steplog.events import Configured, RunEnded
from runner.steplog.reader import read_log
from runner.steplog.state import RunState, Step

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
    return _figures(folder.name, state) if len(settings) == 1 else None


def _figures(run_id: str, state: RunState) -> Figures:
    status = state.ended.status if state.ended else "interrupted"
    asked = [step for step in state.steps if step.attempts]
    mended = [step.action.repairs for step in asked if step.action and step.action.repairs]
    leaked = sum(LEAKED in repairs for repairs in mended)
    faults = [fault for step in state.steps for fault in step.faults]
    later = sum((step.usage for step in asked[1:]), Usage())
    return Figures(
        run_id=run_id,
        model=state.config.model,
        status=status,
        standing=_standing(state),
        reason=state.ended.reason if state.ended else "",
        verified=status == "verified",
        verified_at_first_finish=status == "verified"
        and all(checked.passed for step in state.steps for checked in step.checks),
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

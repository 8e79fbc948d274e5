"""A model as the actor: it is asked for each action, and again when its reply cannot be used."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from runner.engine.compaction import fitted, page_chars, shrink
from runner.engine.cross_check import cross_check
from runner.engine.restarts import restart_if_stuck, watch_for_stall
from runner.engine.run import Bindings, Run, Stop, stop_at_limits
from runner.models.interface import ContextOverflow, Fault, Request
from runner.protocols.interface import Offer
from runner.protocols.parser import UnusableReply
from runner.steplog.events import ProviderFault, Replied, ReplyRefused


@dataclass(frozen=True)
class ModelActor:
    variation: int = 0
    """Above 0, a greedy model is sampled, so that this run differs from others of its goal."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """Those of a recipe that it has taken over from."""
    recipe = None

    def at_work(self, run: Run) -> Self:
        return self

    async def review(self, run: Run) -> None:
        if run.goal.cross_check and run.state.accepted and not run.state.cross_check:
            await cross_check(run, ModelActor)

    async def decide(self, run: Run) -> None:
        await run.need_model()
        await restart_if_stuck(run)  # a short, lost attempt is undone and tried afresh
        await watch_for_stall(run)  # circling earns one warning
        await _ask(run, self.variation)  # within the budgets

    def bindings(self, run: Run) -> Bindings:
        return Bindings(page_chars(run.state), self.parameters)


async def _ask(run: Run, variation: int) -> None:
    attempts = run.limits.retries + 1
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(UnusableReply),
        stop=stop_after_attempt(attempts),
        reraise=True,
    )
    try:
        await retrying(_attempt, run, variation)
    except UnusableReply as error:
        raise Stop(
            "unparsable",
            f"{attempts} replies in a row could not be used. The last: {error} "
            "Try another --protocol or a stronger model.",
        ) from None


async def _attempt(run: Run, variation: int) -> None:
    state = run.state
    # A reply that was logged just before a crash has been paid for, so it is used.
    if not state.attempts or state.attempts[-1].problem:
        stop_at_limits(run)
        run.record(await _complete(run, variation))
    reply = state.attempts[-1].reply
    try:
        run.record(run.protocol.read(reply, run.router, state.call_ids))
    except UnusableReply as error:
        run.record(ReplyRefused(step=reply.step, problem=str(error)))
        raise


async def _complete(run: Run, variation: int) -> Replied:
    step = run.state.step_count + 1
    while True:
        conversation = fitted(run)
        offer = Offer(run.router.specs, run.model.schema_style)
        request = _sampled(run, run.protocol.request(conversation.messages, offer), variation)
        try:
            return await replied(run, request, step)
        except ContextOverflow as overflow:
            run.record(ProviderFault(step=step, message=str(overflow), wait_seconds=0))
            shrink(run, conversation.tokens, overflow)


async def replied(run: Run, request: Request, step: int) -> Replied:
    """The model's reply, which is not yet in the log."""
    watcher, began = run.journal.watcher, time.perf_counter()

    def on_fault(fault: Fault) -> None:
        run.record(ProviderFault(step=step, message=fault.message, wait_seconds=fault.wait_seconds))

    reply = await run.model.complete(
        request, on_text=watcher.text if watcher.streaming else None, on_fault=on_fault
    )
    was_stopped = reply.finish_reason == "stop"
    return Replied(
        step=step,
        message=run.coach.completed(reply.message, request) if was_stopped else reply.message,
        finish_reason=reply.finish_reason,
        usage=reply.usage,
        seconds=round(time.perf_counter() - began, 3),
    )


def _sampled(run: Run, request: Request, variation: int) -> Request:
    state = run.state
    # A second retry may be sent just what the first was, and a greedy model would reply alike.
    variation += state.restarts + max(len(state.attempts) - 1, 0)
    request = replace(request, sampling=state.config.sampling, variation=variation)
    return run.coach.steered(state, request)

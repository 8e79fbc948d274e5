"""Ask the model for the next action, and again when its reply cannot be used."""

import time
from dataclasses import replace

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from runner.engine.compaction import fitted, shrink
from runner.engine.run import Run, Stop, stop_at_limits
from runner.models.interface import ContextOverflow, Fault, Request
from runner.protocols.interface import Offer
from runner.protocols.parser import UnusableReply
from runner.steplog.events import ProviderFault, Replied, ReplyRefused


async def ask(run: Run) -> None:
    """Record the next step's action."""
    attempts = run.limits.retries + 1
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(UnusableReply),
        stop=stop_after_attempt(attempts),
        reraise=True,
    )
    try:
        await retrying(_attempt, run)
    except UnusableReply as error:
        raise Stop(
            "unparsable",
            f"{attempts} replies in a row could not be used. The last: {error} "
            "Try another --protocol or a stronger model.",
        ) from None


async def _attempt(run: Run) -> None:
    state = run.state
    # A reply that was logged just before a crash has been paid for, so it is used.
    if not state.attempts or state.attempts[-1].problem:
        stop_at_limits(run)
        run.record(await _complete(run))
    reply = state.attempts[-1].reply
    try:
        run.record(run.protocol.read(reply, run.router, state.call_ids))
    except UnusableReply as error:
        run.record(ReplyRefused(step=reply.step, problem=str(error)))
        raise


async def _complete(run: Run) -> Replied:
    step, watcher, began = run.state.step_count + 1, run.journal.watcher, time.perf_counter()

    def on_fault(fault: Fault) -> None:
        run.record(ProviderFault(step=step, message=fault.message, wait_seconds=fault.wait_seconds))

    while True:
        conversation = fitted(run)
        offer = Offer(run.router.specs, run.model.schema_style)
        request = _sampled(run, run.protocol.request(conversation.messages, offer))
        try:
            reply = await run.model.complete(
                request, on_text=watcher.text if watcher.streaming else None, on_fault=on_fault
            )
        except ContextOverflow as overflow:
            on_fault(Fault(str(overflow), 0))
            shrink(run, conversation.tokens, overflow)
            continue
        was_stopped = reply.finish_reason == "stop"
        return Replied(
            step=step,
            message=run.coach.completed(reply.message, request) if was_stopped else reply.message,
            finish_reason=reply.finish_reason,
            usage=reply.usage,
            seconds=round(time.perf_counter() - began, 3),
        )


def _sampled(run: Run, request: Request) -> Request:
    state = run.state
    # A second retry may be sent just what the first was, and a greedy model would reply alike.
    variation = run.options.variation + state.restarts + max(len(state.attempts) - 1, 0)
    request = replace(request, sampling=state.config.sampling, variation=variation)
    return run.coach.steered(state, request)

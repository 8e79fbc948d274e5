"""The coach of a small model, which copies what it saw last and can repeat itself for minutes."""

import zlib
from dataclasses import replace
from types import MappingProxyType

from runner.coaching import chores, examples, routes
from runner.coaching.coach import Coach
from runner.models.interface import RESAMPLING, Message, Request
from runner.steplog.events import Replied
from runner.steplog.state import RunState, Step

_NEXT_ACTION = '\n{"thought"'
_CLOSING_FENCE = "\n```"
_PROGRAM_TOKENS = 300
_REMINDED_STEPS = 8
_LONGEST_REMINDER = 400


class SmallModelCoach(Coach):
    keeps_it_short = True
    # Made to open a JSON string, the model mostly takes the first choice.
    choice_sampling = MappingProxyType({"stop": ["\n"], "max_tokens": 16})

    question = staticmethod(chores.question)
    chore_of = staticmethod(chores.chore_of)
    listed = staticmethod(examples.worth_listing)
    examples = staticmethod(examples.worked_examples)
    routes = staticmethod(routes.routes)

    def reminder(self, state: RunState, step: Step) -> str:
        """A short task is restated after each read in an attempt's first steps."""
        task = state.started.reminder
        is_early = step.number - (state.restart.step if state.restart else 0) <= _REMINDED_STEPS
        only_reads = all((spec := state.spec(call.tool)) and spec.read_only for call in step.calls)
        is_due = 0 < len(task) <= _LONGEST_REMINDER and is_early and only_reads and not step.notes
        return examples.restated(task) if is_due else ""

    def shows_refused_reply(self, state: RunState) -> bool:
        """A model that has copied its mistake is next sampled afresh, with no sight of it."""
        return len(state.attempts) % 2 == 1 and not _is_a_loop(state.attempts[-1].reply)

    def steered(self, state: RunState, request: Request) -> Request:
        # After a program has failed, a greedy model sends the same one again.
        has_failed = not all(result.ok for result in state.current.results.values())
        has_looped = any(_is_a_loop(attempt.reply) for attempt in state.attempts)
        variation = request.variation + has_failed * state.step_count + has_looped
        sampling = request.sampling
        if variation and "temperature" not in sampling:
            sampling = RESAMPLING | sampling  # A small model's own server may be greedy too.
        if state.config.protocol == "text":
            # A reply that could not be used may have been stopped too soon, as in its reasoning.
            is_loose = not has_looped and (bool(state.attempts) or state.unusable > 2)
            bounds = {"stop": [_NEXT_ACTION]} if is_loose else _bounds(state.started.chore)
            sampling = bounds | sampling
        return replace(request, sampling=sampling, variation=variation)

    def completed(self, message: Message, request: Request) -> Message:
        text = message.get("content") or ""
        is_open = f"\n{text}".count(_CLOSING_FENCE) == text.count("```") == 1
        was_stopped = is_open and "stop" in request.sampling
        return message | {"content": text + _CLOSING_FENCE} if was_stopped else message


def _bounds(kind: str) -> dict[str, object]:
    is_short = kind in ("notes", "tables", "edits", "changes", "judgement")
    cap = {"max_tokens": _PROGRAM_TOKENS} if is_short else {}
    return {"stop": [_NEXT_ACTION, f"{_CLOSING_FENCE}\n", f"{_CLOSING_FENCE} \n"], **cap}


def _is_a_loop(reply: Replied) -> bool:
    """Whether a reply was cut off while it said one thing over and over."""
    end = reply.raw[-600:].encode(errors="replace")
    return reply.finish_reason == "length" and 5 * len(zlib.compress(end)) < len(end)

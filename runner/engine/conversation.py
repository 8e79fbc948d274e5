"""The messages that the model is sent, derived from the run's state."""

import json
import re
from dataclasses import dataclass, replace

from runner.coaching import Coach
from runner.models.interface import Message
from runner.protocols.interface import Protocol, Turn, provider_fields
from runner.steplog.events import Call
from runner.steplog.state import RunState, Step
from runner.wording import clip

# Fewer than any common tokenizer gets out of prose, so the estimate errs on the safe side.
_BYTES_PER_TOKEN = 3
_IMAGE = re.compile(r'(?<="url": ")data:image/[^"]+')
_IMAGE_TOKENS = 1000
_NEARLY_SPENT = 0.75


def estimate_tokens(value: object) -> int:
    text, images = _IMAGE.subn("", json.dumps(value, ensure_ascii=False))
    return len(text.encode(errors="replace")) // _BYTES_PER_TOKEN + images * _IMAGE_TOKENS


@dataclass(frozen=True)
class Rendered:
    messages: list[Message]
    tokens: int


class Conversation:
    """Each step is rendered once, so a long run costs no more for each step than a short one."""

    def __init__(self, state: RunState, protocol: Protocol, coach: Coach) -> None:
        self._coach = coach
        self._state = state
        self._protocol = protocol
        self._since: tuple[object, object] | None = None
        self._messages: list[Message] = []
        self._tokens = 0
        self._next = 0

    def render(self) -> Rendered:
        state = self._state
        if self._since != (state.compaction, state.restart):
            self._since = (state.compaction, state.restart)
            self._messages, self._next = self.opening(), state.first_kept
            self._tokens = estimate_tokens(self._messages)
        # The last step is left out of the cache, since notes may yet join it.
        for step in state.steps[self._next : state.step_count]:
            rendered = self.step(step)
            self._messages += rendered
            self._tokens += estimate_tokens(rendered)
            self._next += 1
        tail = self.step(state.current) if state.step_count >= state.first_kept else []
        # Only the latest is shown: a small model copies a mistake that it sees twice.
        refused = state.attempts[-1] if state.attempts else None
        if refused and refused.problem and self._coach.shows_refused_reply(state):
            tail += self._protocol.correction(refused.reply, refused.problem, state.unusable)
        return Rendered(self._messages + tail, self._tokens + estimate_tokens(tail))

    def opening(self) -> list[Message]:
        state = self._state
        # Hints outlive the steps that they followed.
        dropped = state.steps[: state.first_kept]
        additions = [
            note.text
            for step in dropped
            for note in step.notes
            if note.about == "hint" or (note.about != "stall" and step is dropped[-1])
        ]
        task = state.started.prompt
        if restart := state.restart:
            additions += [restart.text, restart.closing]
            task = task.removesuffix(state.started.closing).rstrip() if restart.closing else task
        additions += [state.compaction.summary] if state.compaction else []
        return [
            {"role": "system", "content": state.config.system},
            *state.config.example,
            {
                "role": "user",
                "content": "\n\n".join(filter(None, [task, *additions])),
            },
        ]

    def step(self, step: Step) -> list[Message]:
        compaction = self._state.compaction
        limit = compaction.text_chars if compaction and step.number < compaction.step else None
        turn = replace(turn_of(step, limit), tools=self._state.config.tools)
        if not limit:
            turn.results[-1] += self._coach.reminder(self._state, step)
        if not self._coach.keeps_it_short and (left := _budget_left(self._state, step)):
            turn.results[-1] += f"\n[{left}]"
        return self._protocol.render(turn) + ([] if limit else _images(self._state, step))


def _budget_left(state: RunState, step: Step) -> str:
    """Said once most of a budget is spent, so that the model can bring its work to an end."""
    limits = state.limits
    # From the step alone, since its text must not change once it has been sent.
    by_children = sum(steps for at, steps in state.child_steps.items() if at <= step.number)
    spent = {
        "steps": step.number - state.inherited + by_children,
        "seconds": max(result.elapsed for result in step.results.values()),
    }
    left = [
        f"{max(limits[name] - used, 0):,.0f} {name}"
        for name, used in spent.items()
        if limits.get(name) and used > _NEARLY_SPENT * limits[name]
    ]
    return f"Left for this run: {', '.join(left)}" if left else ""


def _images(state: RunState, step: Step) -> list[Message]:
    """They go in a user's message, since a tool's can hold only text."""
    parts = [
        {"type": "image_url", "image_url": {"url": url}}
        for call in step.calls
        if (spec := state.spec(call.tool)) and spec.origin in ("builtin", "python")
        if isinstance(shown := step.results[call.id].structured, dict)
        for url in shown.get("images", ())
    ]
    label = {"type": "text", "text": "The images that you read:"}
    return [{"role": "user", "content": [label, *parts]}] if parts else []


def turn_of(step: Step, text_chars: int | None = None) -> Turn:
    """A finished step, with each text clipped to `text_chars` if that is given."""
    thought = step.action.thought if step.action else ""
    calls = step.calls
    results = [_observation(step, call) for call in calls]
    if text_chars:
        thought = clip(thought, text_chars)
        calls = [_clipped(call, text_chars) for call in calls]
        results = [clip(result, text_chars) for result in results]
    results[-1] = "\n\n".join([results[-1], *(note.text for note in step.notes)])
    return Turn(thought, calls, results, provider_fields(step.attempts[-1].reply.message))


def _observation(step: Step, call: Call) -> str:
    outcome, effects = step.results[call.id], step.effects.get(call.id)
    output = outcome.output if outcome.ok else f"Error: {outcome.output}"
    return "\n".join(filter(None, [output, effects.text if effects else ""])) or "(no output)"


def _clipped(call: Call, limit: int) -> Call:
    def shorter(value: object) -> object:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return clip(text, limit) if len(text) > limit else value

    return replace(call, args={name: shorter(value) for name, value in call.args.items()})

"""Keep a long run inside the model's window.

Old steps leave in large blocks, so that between two compactions the prompt only grows at its end
and the server's cache keeps serving it.
"""

from collections import Counter

from runner.engine.conversation import Rendered, estimate_tokens, turn_of
from runner.engine.run import Run, Stop
from runner.protocols.interface import Offer
from runner.sandbox.names import spelt_out
from runner.steplog.events import Compacted
from runner.steplog.state import RunState, Step
from runner.wording import one_line

_REPLY_TOKENS = 1024
_SUMMARY_TOKENS = 250
_RECALLED_CALLS = 5
_SHORTEST_TEXT = 100


def window_of(state: RunState) -> int | None:
    return state.compaction.window if state.compaction else state.config.window


def page_chars(state: RunState) -> int:
    """The cap on one observation: about a quarter of the window."""
    window = window_of(state)
    return min(max(window * 3 // 4, 1500), 20_000) if window else 20_000


def fitted(run: Run) -> Rendered:
    """The conversation, compacted first if it leaves no room for a reply."""
    rendered, window = run.conversation.render(), window_of(run.state)
    if window and rendered.tokens > _room(run, window) and _compact(run, window):
        return run.conversation.render()
    return rendered


def shrink(run: Run, refused_tokens: int, stated_window: int | None) -> None:
    """Answer a provider's overflow error. Our estimate was too low, so aim well below it."""
    window = (refused_tokens + _tool_tokens(run)) * 4 // 5
    if not _compact(run, min(window, stated_window or window)):
        raise Stop(
            "limit",
            "The model's context window cannot hold the goal, the tools and one step. "
            "Use a model with a larger window, shorten the goal, or offer fewer tools.",
        )


def _tool_tokens(run: Run) -> int:
    request = run.protocol.request([], Offer(run.router.specs, run.model.schema_style))
    return estimate_tokens(request.tools) if request.tools else 0


def _room(run: Run, window: int) -> int:
    reply = run.state.config.sampling.get("max_tokens") or _REPLY_TOKENS
    return int(window - min(reply, window // 4) - _tool_tokens(run))


def _compact(run: Run, window: int) -> bool:
    """Drop the oldest steps until half of the room for steps is free. False if none can go."""
    state = run.state
    kept = state.steps[state.first_kept : state.step_count + 1]
    if not kept:
        return False
    room = _room(run, window) - estimate_tokens(run.conversation.opening()) - _SUMMARY_TOKENS
    first, used = kept[-1].number, _tokens(run, kept[-1])
    for step in reversed(kept[:-1]):
        used += _tokens(run, step)
        if used > room // 2:
            break
        first = step.number
    text_chars = _text_limit(run, kept[-1], room)
    before = state.compaction.text_chars if state.compaction else None
    if first == state.first_kept and text_chars in (None, before):
        return False
    run.record(
        Compacted(
            step=state.step_count + 1,
            first_kept=first,
            summary=_summary(state, first),
            window=window,
            text_chars=text_chars,
        )
    )
    return True


def _tokens(run: Run, step: Step, text_chars: int | None = None) -> int:
    return estimate_tokens(run.protocol.render(turn_of(step, text_chars)))


def _text_limit(run: Run, step: Step, room: int) -> int | None:
    """How short the step's texts must be for it to fit; None if it fits as it is."""
    if _tokens(run, step) <= max(room, _tokens(run, step, _SHORTEST_TEXT)):
        return None
    limit = max(room * 3, _SHORTEST_TEXT)
    while limit > _SHORTEST_TEXT and _tokens(run, step, limit) > room:
        limit = max(limit * 3 // 4, _SHORTEST_TEXT)
    return limit


def _summary(state: RunState, first_kept: int) -> str:
    steps = state.steps[state.restart.step + 1 if state.restart else 1 : first_kept]
    if not steps:
        return ""
    calls = [(step, call) for step in steps for call in step.calls]
    counts = Counter(call.tool for _, call in calls).most_common(_RECALLED_CALLS)
    changed = {path: None for step in steps for shot in step.snapshots for path in shot.changed}
    done = ", ".join(f"{count} {tool}" for tool, count in counts)
    lines = [
        f"[Steps {steps[0].number} to {steps[-1].number} were dropped to save room. "
        f"They stay done: {done}. The last of them:"
    ]
    for step, call in calls[-_RECALLED_CALLS:]:
        first_argument = one_line(str(next(iter(call.args.values()), "")), 50)
        lines.append(
            f"{call.tool} {first_argument}{'' if step.results[call.id].ok else ' (failed)'}"
        )
    if changed:
        lines.append(one_line(f"Files changed: {', '.join(reversed(changed))}", 200))
    return spelt_out("\n".join([*lines, "Read a file again if you need its content.]"]))

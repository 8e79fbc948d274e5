"""Keep a long run inside the model's window.

Old steps leave in large blocks, so that between two compactions the prompt only grows at its end
and the server's cache keeps serving it.
"""

from collections import Counter

from runner.engine.conversation import Rendered, estimate_tokens, turn_of
from runner.engine.run import Run, Stop
from runner.files.paths import spelt_out
from runner.models.interface import ContextOverflow
from runner.protocols.interface import Offer
from runner.protocols.prompt import NOTES
from runner.steplog.events import Call, Compacted
from runner.steplog.state import RunState, Step
from runner.wording import clip, one_line

_REPLY_TOKENS = 1024
_SUMMARY_SHARE = 16
"""The summary takes up to this part of the window."""
_LONGEST_SUMMARY_TOKENS = 4000
_COUNTED_TOOLS = 5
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


def shrink(run: Run, refused_tokens: int, overflow: ContextOverflow) -> None:
    """Answer a provider's overflow error. Our estimate was too low, so aim well below it."""
    window = (refused_tokens + _tool_tokens(run)) * 4 // 5
    if not _compact(run, min(window, overflow.window or window)):
        raise Stop(
            "limit",
            "The model's context window cannot hold the goal, the tools and one step. "
            "Use a model with a larger window, shorten the goal, or offer fewer tools. "
            f"The server said: {overflow}",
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
    summary_tokens = min(window // _SUMMARY_SHARE, _LONGEST_SUMMARY_TOKENS)
    room = _room(run, window) - estimate_tokens(run.conversation.opening()) - summary_tokens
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
            summary=_summary(state, first, 3 * summary_tokens),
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


def _summary(state: RunState, first_kept: int, room: int) -> str:
    """The model's latest notes, and what the dropped steps did and found, in `room` characters."""
    steps = state.steps[state.restart.step + 1 if state.restart else 1 : first_kept]
    if not steps:
        return ""
    counts = Counter(call.tool for step in steps for call in step.calls)
    changed = {path: None for step in steps for shot in step.snapshots for path in shot.changed}
    done = ", ".join(f"{count} {tool}" for tool, count in counts.most_common(_COUNTED_TOOLS))
    head = (
        f"[Steps {steps[0].number} to {steps[-1].number} were dropped to save room. "
        f"They stay done: {done}. The last of them:"
    )
    thoughts = [step.action.thought for step in steps if step.action]
    notes = next((t[t.index(NOTES) :] for t in reversed(thoughts) if NOTES in t), None)
    foot = [clip(notes or f"Your first thought: {one_line(thoughts[0], 300)}", room // 2)]
    foot += [one_line(f"Files changed: {', '.join(reversed(changed))}", 200)] * bool(changed)
    foot += ["Read a file again if you need its content.]"]
    room -= sum(map(len, [head, *foot]))
    recalled: list[str] = []
    for step in reversed(steps):
        line = "\n".join(_recalled(step, call) for call in step.calls)
        if (room := room - len(line.encode(errors="replace"))) < 0 and recalled:
            break
        recalled.insert(0, clip(line, 400))
    return spelt_out("\n".join([head, *recalled, *foot]))


def _recalled(step: Step, call: Call) -> str:
    first_argument = one_line(str(next(iter(call.args.values()), "")), 50)
    result = step.results[call.id]
    outcome = f"{'' if result.ok else ' (failed)'}: {one_line(result.output, 100)}"
    return f"{call.tool} {first_argument}{outcome}"

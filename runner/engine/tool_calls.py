"""Carry out a step's calls: approve, log, call, observe, snapshot."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from runner.engine.questions import answer_to, needs_approval, refusal_of, settled_by_user
from runner.engine.run import Run
from runner.engine.side_questions import consult
from runner.engine.web_access import composed_urls, granted_hosts, may_disclose
from runner.errors import ToolError
from runner.files.paths import spelt_out
from runner.files.tree import FileChanges, summarize
from runner.formats.effects import describe
from runner.formats.tables import is_table
from runner.steplog.codec import HIDDEN
from runner.steplog.events import Call, CallFinished, CallStarted, Observed, ToolSpec
from runner.steplog.state import RunState
from runner.threads import in_thread
from runner.toolbox.tool import Context

_NAMED_PATHS = 50
_SECRET_LOST = (
    f"This call was not made: it held a secret, which the log keeps only as {HIDDEN}. "
    "Look the real value up again, then repeat the call."
)
_UNKNOWN = (
    "The run was interrupted during this call, so its outcome is unknown: it may or may not have "
    "happened. Check before you repeat it."
)


async def act(run: Run, calls: list[Call]) -> None:
    """Make the calls in order. Neighbours that only read, and need no person, run at once."""
    together: list[Call] = []
    for call in calls:
        needs_person = _spec(run.state, call).asks_person or needs_approval(run, call)
        if _spec(run.state, call).read_only and not needs_person:
            together.append(call)
            continue
        await _at_once(run, together)
        await _make(run, call)
        together = []
    await _at_once(run, together)


async def _at_once(run: Run, calls: list[Call]) -> None:
    if len(calls) == 1:
        await _make(run, calls[0])
    elif calls:
        # Every call gets to end and be logged, even when one of them stops the run.
        made = (_make(run, call) for call in calls)
        for outcome in await asyncio.gather(*made, return_exceptions=True):
            if outcome:
                raise outcome


async def _make(run: Run, call: Call) -> None:
    state = run.state
    step, spec = state.step_count, _spec(state, call)
    read_only = spec.read_only
    delegates = run.router.traits(call.tool).get("delegates")
    if call.id in state.current.began and not (
        read_only or delegates or _never_happened(state, call)
    ):
        run.record(
            CallFinished(step=step, call_id=call.id, ok=False, output=_UNKNOWN, unknown=True)
        )
        return
    if refusal := call.problem or _lost_secret(state, call) or await refusal_of(run, call):
        run.record(CallFinished(step=step, call_id=call.id, ok=False, output=refusal))
        return
    run.journal.before_call(spec)
    run.record(CallStarted(step=step, call_id=call.id, tool=call.tool))
    if not read_only:
        run.journal.log.sync()
    bound = run.actor.bindings(run)
    context = Context(
        hosts=granted_hosts(run) if spec.origin == "python" or spec.network else (),
        stays_on_hosts=bool(composed_urls(run, call))
        and not (run.options.yes or may_disclose(run, call)),
        origin=(run, call) if delegates else None,
        page_chars=bound.page_chars,
        settings=run.settings,
        ask=partial(answer_to, run, call),
        consult=bound.consult or partial(_consult, run, call),
        parameters=bound.parameters,
        aliases=bound.aliases,
        leaves=bound.leaves,
        exact=bound.exact,
        takes_images=run.model.takes_images,
    )
    result = await run.router.call(step, call, run.workspace, context)
    if doubts := result.doubts:
        run.journal.after_call(spec)  # What the user saves while they are asked is their own.
        if await settled_by_user(run, call, doubts):
            await _make(run, call)
        else:
            run.record(result)
        return
    run.record(result)
    before = run.state.snapshot_id
    changes = summarize(run.journal.after_call(spec))
    # A file tool has said what it did, so only a new table is worth describing.
    if changes and (spec.scope != "files" or any(map(is_table, changes.created))):
        await observe(run, call, changes, before)


async def _consult(
    run: Run, call: Call, questions: Sequence[str], choices: Sequence[str] | None, returns: str
) -> list[Any]:
    if not questions:
        return []
    if run.options.no_model:
        raise ToolError("The script asks a model, which --no-model forbids.")
    await run.need_model()
    return await consult(run, call, questions, choices, returns)


async def observe(run: Run, call: Call, changes: FileChanges, before: str) -> None:
    """`before` is the snapshot that the changes start from."""
    store, first = run.journal.store, run.state.snapshots[0].id
    starting, old = (store.tree(shot) if changes.modified else {} for shot in (first, before))

    def earlier(path: str) -> bytes | None:
        return store.read(node.digest) if (node := old.get(path)) and node.kind == "file" else None

    effects = await in_thread(lambda: describe(run.workspace, changes, starting, earlier))
    lines = [*effects.lines, *(f"Warning: {warning}" for warning in effects.warnings)]
    run.record(
        Observed(
            step=run.state.step_count,
            call_id=call.id,
            changes=changes.first(_NAMED_PATHS),
            tables=effects.tables,
            warnings=effects.warnings,
            text=spelt_out("\n".join(lines)),
        )
    )


def _lost_secret(state: RunState, call: Call) -> str | None:
    """A call that was read back from the log has a mask where the model wrote a secret."""
    action = state.current.action
    return _SECRET_LOST if action and action.masked and HIDDEN in str(call.args) else None


def _spec(state: RunState, call: Call) -> ToolSpec:
    return state.spec(call.tool) or ToolSpec(call.tool, "", {})


def _never_happened(state: RunState, call: Call) -> bool:
    """Whether the snapshots prove that a call, cut off by a crash, had no effect."""
    spec = _spec(state, call)
    # A program's changes are kept whole or not at all, like a file tool's.
    if not (spec.scope == "files" or spec.language) or state.reaches_outside(call.tool):
        return False
    unseen = {PurePosixPath(path).name for shot in state.snapshots for path in shot.skipped}
    named = {PurePosixPath(str(value)).name for value in call.args.values()}
    return state.current.began[call.id] == state.snapshot_id and not unseen & named

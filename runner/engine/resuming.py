"""Go on with a run from its log, with the model that began it or with another.

Providers refuse each other's private fields, such as signed reasoning, and the shape of each
other's call ids. The log keeps both as they came; they are dropped on the way to the new model.
"""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from runner.coaching import Chore
from runner.engine.delivery import usable_out
from runner.engine.frontend import Caller
from runner.engine.journal import Journal
from runner.engine.launch import actor_for, run_child
from runner.engine.loop import run_to_end
from runner.engine.options import Options
from runner.engine.plan import plan_to_continue
from runner.engine.questions import chosen
from runner.engine.restarts import restart
from runner.engine.run import Run
from runner.engine.setup import configuration, open_run, open_toolkit
from runner.engine.workspaces import workspace_of
from runner.errors import SetupError
from runner.goal.loader import MASK, from_record, unmasked
from runner.goal.model import Goal
from runner.goal.recipe import Recipe
from runner.models.interface import Message, Model, Reply, Request
from runner.models.transcript import shared_length
from runner.protocols import protocol_named
from runner.protocols.interface import call_id
from runner.protocols.parser import UnusableReply
from runner.result import Result, result_of
from runner.sandbox.workspace import Workspace
from runner.steplog import events as ev
from runner.steplog.events import (
    Answered,
    Configured,
    FollowedUp,
    Noted,
    ReplyRefused,
    Restarted,
    Resumed,
    ToolSpec,
)
from runner.steplog.folders import files_of, locked
from runner.steplog.reader import LogReader, read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import owes_snapshot, require_unbroken
from runner.wording import one_line


@dataclass(frozen=True)
class Response:
    """A person's reply to what a waiting run asked."""

    approve: bool = False
    deny: bool = False
    answer: str | None = None
    """The answer to a question, or the reason for a denial."""


async def resume(
    folder: Path,
    options: Options,
    caller: Caller | None = None,
    response: Response | None = None,
    params: Mapping[str, str] | None = None,
) -> Result:
    """A run that is already done is reported as it ended, and no model is called."""
    caller = caller or Caller()
    with locked(folder):
        past = read_log(folder)
        require_unbroken(past)
        state = past.state
        if state.ended and state.accepted and not (options.out or state.out):
            result = result_of(folder, state)
            if result.ok:
                caller.watcher.notice(f"Run {folder.name} is already done.")
                caller.watcher.ended(result)
                return result
        answers = _answers(state, response or Response())
        async with AsyncExitStack() as stack:
            try:
                run = await reopen(past, options, caller, params or {}, stack)
                for answer in answers:
                    run.record(answer)
            except OSError as error:
                raise SetupError(
                    f"Cannot resume {folder}: {error}. Check the free space and permissions."
                ) from error
            return await run_to_end(run)


async def reopen(
    past: LogReader,
    options: Options,
    caller: Caller,
    params: Mapping[str, str],
    stack: AsyncExitStack,
) -> Run:
    """The run, ready for the loop. Nothing is logged until its set-up is known to be sound."""
    state, folder = past.state, past.path.parent
    if options.workspace and options.workspace.expanduser().resolve() != files_of(folder, state):
        raise SetupError(
            f"--workspace: this run works in {files_of(folder, state)}. Leave the flag out, or "
            "go on in another folder with `runner fork`."
        )
    new_config = str(options.mcp_config.resolve()) if options.mcp_config else None
    if not new_config and state.mcp_configs:
        options = replace(options, mcp_config=Path(state.mcp_configs[-1]))
    goal = _goal(state, params)
    plan = plan_to_continue(state, folder.parent, options)
    out = usable_out(options.out) or state.out

    def as_it_was_left(sandbox: str | None) -> Workspace:
        return workspace_of(past, goal, sandbox, new_config)

    needed = [spec.name for spec in state.config.tools]
    toolkit = await open_toolkit(
        goal, options, caller.watcher, as_it_was_left, stack, needed=needed, resuming=True
    )
    toolkit.chore = Chore(state.started.chore, state.started.wants)
    _require_python_tools(state, toolkit.router.specs)
    played = state.started.recipe
    actor = actor_for(None if played is None else Recipe.model_validate(played))
    run = await open_run(
        goal, options, plan, caller, toolkit, folder, stack, actor, run_child, past
    )
    run.model, journal = taking_over(run.model, past.events, state), run.journal
    step, was_cut_off = state.step_count, owes_snapshot(past)
    resumed = Resumed(step=step, limits=plan.limits.model_dump(), out=out, mcp_config=new_config)
    resumed.is_follow_up = isinstance(past.events[-1], FollowedUp)
    journal.record(resumed)
    await _finish_restart(run)
    if was_cut_off or not state.snapshots:
        journal.snapshot("call" if state.snapshots else "start")
    _take_in_outside_changes(journal)
    configured = configuration(run, plan, toolkit)
    _settle_last_reply(run, configured)
    if not _same(journal.public(configured), state.config):
        journal.record(replace(configured, step=state.step_count))
    return run


def _goal(state: RunState, params: Mapping[str, str]) -> Goal:
    goal = from_record(state.started.goal)
    for name, value in params.items():
        if goal.params.get(name) not in (MASK, value):
            raise SetupError(
                f"--set {name}: a run's goal is fixed once it has begun. Leave the flag out, or "
                "start a new run."
            )
    return unmasked(goal, params)


async def _finish_restart(run: Run) -> None:
    """A kill can leave the starting files put back, beside a history that no longer fits them."""
    step, reason = run.state.current, "The run was stopped while it restarted."
    is_half_done = not step.restart and any(shot.cause == "restart" for shot in step.snapshots)
    if is_half_done and not await restart(run, reason):
        run.record(Restarted(step=step.number, reason=reason, text=""))


def _take_in_outside_changes(journal: Journal) -> None:
    state = journal.state
    edited = [
        path
        for path, old, new in journal.snapshot("outside")
        if (old.digest if old else "") != (new.digest if new else "")
    ]
    # The checks of a goal that is done have already spoken.
    if edited and not state.accepted:
        text = f"These files changed while the run was stopped: {one_line(', '.join(edited), 300)}"
        journal.record(Noted(step=state.step_count, about="outside", text=text))


def _settle_last_reply(run: Run, configured: Configured) -> None:
    """The loop reads a reply that a crash left unread, unless it would read it wrongly."""
    state = run.state
    if not state.attempts or state.attempts[-1].problem:
        return
    reply = state.attempts[-1].reply
    if reply.masked or configured.protocol != state.config.protocol:
        try:
            action = protocol_named(state.config.protocol).read(reply, run.router, state.call_ids)
        except UnusableReply as error:
            run.record(ReplyRefused(step=reply.step, problem=str(error)))
        else:
            run.record(replace(action, masked=reply.masked))


def _same(new: Configured, old: Configured) -> bool:
    return replace(new, step=old.step, time=old.time, elapsed=old.elapsed) == old


def _require_python_tools(state: RunState, now: list[ToolSpec]) -> None:
    before = {spec.name for spec in state.config.tools if spec.origin == "python"}
    if missing := sorted(before - {spec.name for spec in now if spec.origin == "python"}):
        raise SetupError(
            f"This run had tools that are missing now: {', '.join(missing)}. Put them back in "
            "their tool file or, in Python, pass them to resume(run, tools=[...])."
        )


def _answers(state: RunState, response: Response) -> list[Answered]:
    if response == Response():
        return []
    if response.approve and response.deny:
        raise SetupError("--approve and --deny contradict each other. Give one.")
    # Of several open questions, the first is the one that the run ended on.
    waiting = (state.current.asked.get(call.id) for call in state.current.open_calls)
    asked = next(filter(None, waiting), None)
    if asked is None:
        raise SetupError(
            "This run is waiting for nothing. Leave out --approve, --deny and --answer."
        )
    answer = Answered(
        step=asked.step, call_id=asked.call_id, about=asked.about, text=response.answer or ""
    )
    if asked.about == "approval":
        if not (response.approve or response.deny):
            raise SetupError("This run is waiting for an approval. Give --approve or --deny.")
        return [replace(answer, approved=response.approve)]
    if asked.doubts:
        if choice := chosen(asked, response.answer or ""):
            return [choice]
        raise SetupError(f"This run is waiting for a choice. Give --answer N to: {asked.text}")
    if response.answer is None:
        raise SetupError(f"This run is waiting for an answer. Give --answer TEXT to: {asked.text}")
    return [replace(answer, question=asked.text)]


def taking_over(model: Model, events: Sequence[ev.Event], state: RunState) -> Model:
    """The model, shielded from whatever other models wrote in these events."""
    replies: list[ev.Replied] = []
    ids: dict[str, str] = {}
    is_other = wrote_reply = False
    for event in events:
        if isinstance(event, ev.Configured):
            is_other = event.model != model.name
        elif isinstance(event, ev.Replied):
            wrote_reply = is_other
            replies += [event] * is_other
        elif isinstance(event, ev.Decided) and wrote_reply:
            ids |= {call.id: call_id(event.step, index) for index, call in enumerate(event.calls)}
    return cast(Model, _Successor(model, state, replies[-1], ids)) if replies else model


class _Successor:
    def __init__(
        self, model: Model, state: RunState, last_foreign: ev.Replied, ids: dict[str, str]
    ) -> None:
        self._model, self._state, self._last_foreign, self._ids = model, state, last_foreign, ids
        self._given: list[Message] = []
        self._shown: list[Message] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def complete(self, request: Request, **listeners: Any) -> Reply:
        # A refused reply is shown back under no id of its own.
        attempts = self._state.attempts
        ends_foreign = bool(attempts) and attempts[-1].reply is self._last_foreign
        shared = 0 if ends_foreign else shared_length(request.messages, self._given)
        self._shown[shared:] = [self._neutral(m, ends_foreign) for m in request.messages[shared:]]
        self._given, messages = [] if ends_foreign else list(request.messages), list(self._shown)
        return await self._model.complete(replace(request, messages=messages), **listeners)

    def _neutral(self, message: Message, is_foreign: bool) -> Message:
        if message.get("tool_call_id") in self._ids:
            return message | {"tool_call_id": self._ids[message["tool_call_id"]]}
        calls = message.get("tool_calls") or []
        is_foreign = is_foreign or any(call["id"] in self._ids for call in calls)
        if message["role"] != "assistant" or not is_foreign:
            return message
        plain = [
            {"id": self._ids.get(c["id"], c["id"]), "type": "function", "function": c["function"]}
            for c in calls
        ]
        said = {"role": "assistant", "content": message["content"]}
        return said | {"tool_calls": plain} if plain else said

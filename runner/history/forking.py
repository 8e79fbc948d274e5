"""Start a new run from another: a fork from one of its steps, or a follow-up with a new request."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, cast

from runner.bundle import WEB_TOOLS
from runner.checks.running import baseline
from runner.config import runs_dir_for
from runner.engine.frontend import Caller
from runner.engine.loop import run_to_end
from runner.engine.options import Options
from runner.engine.origins import InputOrigins, record_origins
from runner.engine.resuming import reopen
from runner.engine.setup import default_tools_and
from runner.engine.workspaces import open_workspace, own_folder
from runner.errors import SetupError
from runner.files.archive import INDEX, SHARED_PACKS
from runner.files.paths import listed
from runner.files.snapshots import SnapshotStore
from runner.goal.loader import from_record, to_record
from runner.goal.model import Goal, template_of
from runner.history.further_inputs import introduction, new_inputs
from runner.history.ledger import Ledger
from runner.history.places import take_in_present
from runner.result import Result
from runner.sandbox.workspace import Workspace
from runner.steplog import events as ev
from runner.steplog import timeline
from runner.steplog.events import FollowedUp
from runner.steplog.folders import SNAPSHOTS, create_run_folder, is_live, locked, working_in
from runner.steplog.reader import LOG_NAME, LogReader, read_log
from runner.steplog.state import RunState
from runner.steplog.writer import LogWriter
from runner.toolbox.addresses import urls_in


class _Request(NamedTuple):
    goal: dict[str, Any]
    opening: Callable[[Workspace], list[ev.Event]]
    """Makes the first events, from the files as they are now."""


async def fork(
    parent: Path,
    options: Options,
    caller: Caller | None = None,
    *,
    at: int | None = None,
    hint: str | None = None,
    params: Mapping[str, str] | None = None,
    then: _Request | None = None,
) -> Result:
    """`at` defaults to the last step. Bad set-up raises `SetupError`, and changes nothing.

    A follow-up works on the user's files as they are now. `then` is its request.
    """
    caller, past = caller or Caller(), read_log(parent)
    step = past.state.step_count if at is None else at
    timeline.require_step(past, step, "--at")
    runs_dir = runs_dir_for(options.runs_dir)
    own = own_folder(options.workspace, runs_dir) if options.workspace else None
    _require_idle(past, step, own)
    folder = create_run_folder(runs_dir)
    async with AsyncExitStack() as stack:
        async with AsyncExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(locked(folder))
            events = _inherit(past, step, folder, own)
            opening: list[ev.Event] = [ev.Forked()]
            is_in_place = bool(then and own and str(own) == past.state.started.workspace)
            with working_in(own) if own else nullcontext():
                missing = (
                    [] if is_in_place else _lay_out_files(past, events, folder, own, on_failure)
                )
                if then:
                    state = _state_after(events)
                    state.started = replace(state.started, goal=then.goal)
                    if not is_in_place:
                        take_in_present(folder, state, own or folder / "files")
                    opening += then.opening(Workspace(own or folder / "files"))
            _write_log(folder, [*events, *(replace(e, step=step, time=_now()) for e in opening)])
            copy = read_log(folder)
            timeline.require_unbroken(copy)
            copy.state.limits = past.state.limits  # A resume after that step may have raised them.
            run = await reopen(copy, options, caller, params or {}, stack)
            if hint and hint.strip():
                run.record(ev.Noted(step=step, about="hint", text=f"Hint: {hint.strip()}"))
            on_failure.pop_all()
        later = range(step + 1, past.state.step_count + 1)
        for notice in (
            not then and f"Forked {parent.name} at step {step} as {folder.name}.",
            missing and f"Too large to have been stored: {listed(missing)}",
            timeline.not_reversible(past.events, later),
            run.state.accepted and "That step ended the goal. Give an earlier --at, or a --hint.",
        ):
            if notice:
                caller.watcher.notice(notice)
        return await run_to_end(run)


def _require_idle(past: LogReader, step: int, own: Path | None) -> None:
    state, parent = past.state, past.path.parent
    if own and own.is_relative_to(parent):
        raise SetupError(f"--workspace: {own} belongs to the original run. Name another folder.")
    if not is_live(parent):
        return
    if own and str(own) == state.started.workspace:
        raise SetupError(
            f"--workspace: run {parent.name} is still working in {own}. Stop it first."
        )
    if step == state.step_count and (state.current.open_calls or timeline.owes_snapshot(past)):
        raise SetupError(f"--at: run {parent.name} is still at step {step}. Give an earlier one.")


def _inherit(past: LogReader, step: int, folder: Path, own: Path | None) -> list[ev.Event]:
    """Copy the snapshots, and return the events that the fork takes over."""
    state, parent = past.state, past.path.parent
    (folder / SNAPSHOTS).mkdir()
    # The index goes first, so that all it names is there even if the parent is still running.
    for pattern in (INDEX, "*"):
        for stored in (parent / SNAPSHOTS).glob(pattern):
            _take_over(stored, folder / SNAPSHOTS / stored.name)
    Ledger(folder).hand_down()
    if state.started.workspace:  # That folder holds the parent's results, for `runner apply`.
        origins = InputOrigins(state.started.workspace, in_place=True, matches=state.snapshot_id)
        record_origins(folder, state, origins)
    started = replace(
        cast(ev.RunStarted, past.events[0]),  # Later events may have amended `state.started`.
        time=_now(),
        run_id=folder.name,
        workspace=str(own) if own else None,
        out=None,
        forked_from=parent.name,
        forked_at=step,
    )
    events: list[ev.Event] = [started]
    for event in timeline.through_step(past.events, step)[1:]:
        if not isinstance(event, ev.RunEnded | ev.ProviderFault):
            events.append(replace(event, out=None) if isinstance(event, ev.Resumed) else event)
    if step == state.step_count and timeline.owes_snapshot(past):
        events += _owed_snapshot(past, folder)
    return events


def _state_after(events: Sequence[ev.Event]) -> RunState:
    state = RunState()
    for event in events:
        state.apply(event)
    return state


def _take_over(stored: Path, copy: Path) -> None:
    if stored.match(SHARED_PACKS):
        with suppress(OSError):
            os.link(stored, copy)
    if not copy.exists():
        with suppress(FileNotFoundError):  # A live parent's notes come and go.
            shutil.copyfile(stored, copy)


def _owed_snapshot(past: LogReader, folder: Path) -> list[ev.SnapshotTaken]:
    """What the last call of a killed run did is in its workspace and nowhere else."""
    state, theirs = past.state, past.state.started.workspace
    goal = from_record(state.started.goal)
    own = Path(theirs) if theirs else None
    workspace = open_workspace(goal, past.path.parent, own, mcp_configs=state.mcp_configs)
    store = SnapshotStore(folder / SNAPSHOTS, workspace)
    store.continue_from(state.snapshot_id)
    taken = store.take(full_scan=True, by_user=False)
    event = ev.SnapshotTaken(
        step=state.step_count,
        time=_now(),
        id=taken.id,
        cause="call",
        changed=taken.changed[:50],
        skipped=taken.skipped,
    )
    return [event] if taken.id != state.snapshot_id else []


def _lay_out_files(
    past: LogReader,
    events: Sequence[ev.Event],
    folder: Path,
    own: Path | None,
    on_failure: AsyncExitStack,
) -> list[str]:
    """Give the fork its starting files, and return those of which there is no copy."""
    wanted = [event.id for event in events if isinstance(event, ev.SnapshotTaken)][-1]
    if own is None:
        (folder / "files").mkdir()
        return SnapshotStore(folder / SNAPSHOTS, Workspace(folder / "files")).restore(wanted)
    goal = from_record(past.state.started.goal)
    workspace = open_workspace(goal, folder, own, mcp_configs=past.state.mcp_configs)
    store = SnapshotStore(folder / SNAPSHOTS, workspace)
    present = store.take(full_scan=True).id
    if store.tree(present) and present not in {wanted, *(s.id for s in past.state.snapshots)}:
        raise SetupError(
            f"--workspace: {own} holds files that run {past.path.parent.name} has no copy of, and "
            "the fork would overwrite them. Name an empty folder, or leave the flag out."
        )

    @on_failure.callback
    def put_back() -> None:
        with suppress(SetupError):
            store.restore(present)

    return store.restore(wanted)


def _write_log(folder: Path, events: Sequence[ev.Event]) -> None:
    """All of it or none, since a part would pass for a run that had not got as far."""
    with TemporaryDirectory(dir=folder / SNAPSHOTS) as draft:
        with closing(LogWriter(Path(draft))) as log:
            for event in events:
                log.append(event)
            log.sync()
        (Path(draft) / LOG_NAME).rename(folder / LOG_NAME)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


async def follow_up(
    parent: Path,
    text: str,
    options: Options,
    caller: Caller | None = None,
    *,
    checks: Sequence[Any] = (),
    tools: Sequence[str] = (),
    inputs: Sequence[str] = (),
) -> Result:
    """A new run with the parent's files and conversation, judged by these `checks` alone."""
    if not text.strip():
        raise SetupError('Say what is wanted next, as in: runner continue "now only for March".')
    past = read_log(parent)
    state = past.state
    timeline.require_step(past, state.step_count, "continue")
    if state.current.open_calls:
        raise SetupError(
            f"Run {parent.name} is in the middle of a step. Let it end first, with `runner resume`."
        )
    # Made as a goal of its own, so that its paths are from here and its faults are found.
    asked = Goal(goal="Follow up.", checks=list(checks), tools=list(tools))
    record = _record(dict(state.started.goal), text.strip(), asked, options)
    told: list[ev.Event] = []
    if added := new_inputs(parent, state, inputs) if inputs else []:
        record["inputs"] = [*record.get("inputs", ()), *added]
        described = introduction(state, added, text, (caller or Caller()).watcher)
        told.append(ev.Noted(about="outside", text=described))
    options = replace(
        options,
        runs_dir=options.runs_dir or parent.parent,
        checks=list(template_of(asked).functions.values()),
    )

    def opening(files: Workspace) -> list[ev.Event]:
        words, digests = f"A new request: {text.strip()}", baseline(asked, files)
        return [*told, FollowedUp(text=words, goal=record, baseline=digests)]

    return await fork(parent, options, caller, then=_Request(record, opening))


def _record(record: dict[str, Any], text: str, asked: Goal, options: Options) -> dict[str, Any]:
    """The goal's text has every request so far, since a cross-check or a repair starts anew."""
    earlier = from_record(record)
    checks = to_record(asked)["checks"]
    for check, written in zip(asked.checks, checks, strict=True):
        if check.python_file:
            function = written["python"].rpartition(":")[2]
            written["python"] = f"{asked.folder / check.python_file}:{function}"
        if check.inputs:
            written["inputs"] = [str(asked.folder / name) for name in check.inputs]
    record = {key: record[key] for key in record if key not in ("recipe", "prompt", "outputs")}
    record |= {"goal": f"{earlier.goal.strip()}\n\nThen: {text}".strip(), "checks": checks}
    if earlier.tools is not None:
        more = [*(asked.tools or ()), *(WEB_TOOLS if urls_in(text) else ())]
        record["tools"] = list(dict.fromkeys([*earlier.tools, *more]))
    elif asked.tools:
        record["tools"] = default_tools_and(asked.tools, options, record["goal"])
    if options.asked_cross_check is not None:
        record["cross_check"] = options.asked_cross_check
    return record

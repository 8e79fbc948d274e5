"""Have a child run do part of the goal, on a copy of some files, and take its changes back.

The child is an ordinary run, kept in its parent's folder. It has nobody to ask, so it ends as
`waiting`; the parent then asks in its place, and resumes it. A crash is taken up in the same way.
"""

import os
import shutil
import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.engine.frontend import Caller, Watcher
from runner.engine.lineage import DEEPEST, lineage
from runner.engine.loop import run_to_end
from runner.engine.model_actor import ModelActor
from runner.engine.options import Options
from runner.engine.questions import relayed
from runner.engine.resuming import reopen
from runner.engine.run import Run, Stop, stop_at_limits
from runner.errors import SetupError, ToolError
from runner.files.carry import Carried, Conflict, Target, carry
from runner.files.confined import Entry
from runner.files.globs import covers
from runner.files.paths import listed, quoted
from runner.files.snapshots import SnapshotStore
from runner.files.tree import summarize
from runner.models.interface import Usage
from runner.result import result_of
from runner.sandbox.workspace import Workspace
from runner.steplog import events as ev
from runner.steplog.folders import SNAPSHOTS, locked
from runner.steplog.reader import LogReader, read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import own_changes
from runner.threads import stoppable
from runner.wording import clip

_FOLDER = "delegated"
_SHOWN_CHARS = 2000
_STOPPED_SHORT = ("waiting", "limit", "model_error", "interrupted")
_MAY_BE_NIL = ("cost", "asks")


class _Mirror(Watcher):
    """Notes in the parent's log what the child does and spends, each thing once."""

    def __init__(self, run: Run, call: ev.Call, folder: Path) -> None:
        self._run = run
        last = run.state.delegated.get(call.id)
        path = folder.relative_to(run.journal.folder).as_posix()
        self._blank = ev.Delegated(step=run.state.step_count, call_id=call.id, folder=path)
        self._noted, self._count = last.events if last else 0, 0
        self._next = replace(self._blank)
        self._calls: dict[str, ev.Call] = {}

    def event(self, event: ev.Event) -> None:
        self._count += 1
        if isinstance(event, ev.Decided):
            self._calls = {call.id: call for call in event.calls}
        if self._count <= self._noted:
            return
        note = self._next
        note.usage += getattr(event, "usage", Usage())
        note.steps += isinstance(event, ev.Decided | ev.ReplyRefused)
        note.asks += isinstance(event, ev.Consulted)
        match event:
            case ev.CallFinished():
                note.call, note.ok = self._calls[event.call_id], event.ok
                note.text = clip(event.output, _SHOWN_CHARS)
            case ev.Delegated():
                note.call, note.ok, note.text = event.call, event.ok, event.text
                note.steps, note.asks = note.steps + event.steps, note.asks + event.asks
            case ev.RunEnded():
                note.status = event.status
            case _:
                return
        self.flush()

    def flush(self) -> None:
        if self._next != self._blank:
            self._run.record(replace(self._next, events=self._count))
            self._next = replace(self._blank)


async def hand_over(run: Run, call: ev.Call, task: str, inputs: Sequence[str]) -> str:
    if len(lineage(run)) > DEEPEST:
        raise ToolError("This work cannot be handed on any further. Do it yourself.")
    await run.need_model()
    number = run.state.current.calls.index(call) + 1
    folder = run.journal.folder / _FOLDER / f"{run.state.step_count}-{number}"
    mirror = _Mirror(run, call, folder)
    caller, past = Caller(mirror, model=run.model), _begun(folder)
    for event in past.events if past else ():
        mirror.event(event)
    mirror.flush()
    try:
        if not past:
            await _start(run, folder, task, inputs, caller)
        elif not past.state.ended or past.state.ended.status in _STOPPED_SHORT:
            await _go_on(run, call, past, caller)
        while _open_question((now := read_log(folder)).state):
            await _go_on(run, call, now, caller)
    except SetupError as error:
        raise ToolError(f"The helper could not work, and nothing was changed: {error}") from None
    result = result_of(folder, now.state)
    # The call stays open in these two cases, so that a resume goes on with the child's work.
    if now.state.ended and result.status == "model_error":
        raise Stop("model_error", result.reason, cause=now.state.ended.cause)
    if result.status == "limit":
        stop_at_limits(run)
    if not result.ok:
        raise ToolError(
            f"The helper ended as {result.status}, and nothing was changed. {result.reason}"
        )
    try:
        carried = await stoppable(partial(_take_back, run, folder, now.state))
    except Conflict as conflict:
        raise ToolError(
            f"Nothing was changed: the helper's work would replace {listed(conflict.paths)}, which "
            "it was not given or which has changed since. Put that in inputs, or use another name."
        ) from None
    changes = vars(summarize(carried.changes))
    changes["moved"] = [" -> ".join(pair) for pair in changes["moved"]]
    said = [f"It {verb}: {listed(paths)}" for verb, paths in changes.items() if paths]
    return "\n".join([*(said or ["It changed no file."]), f"Its answer: {result.answer}"])


def _begun(folder: Path) -> LogReader | None:
    with suppress(SetupError):
        if (past := read_log(folder)).state.snapshots:
            return past
    return None


def _open_question(state: RunState) -> ev.Asked | None:
    is_waiting = state.ended and state.ended.status == "waiting"
    return next(iter(state.current.asked.values()), None) if is_waiting else None


def _options(run: Run, folder: Path, child: RunState) -> Options:
    """The child may spend what its parent has left, on top of what it has spent already."""
    limits = run.limits.model_dump()
    used = child.spent(child.elapsed) | {"asks": child.asks}
    so_far = run.state.spent(run.journal.clock.elapsed) | {"asks": run.state.asks}
    for name, amount in so_far.items():
        if limits[name] is not None:
            least = 0 if name in _MAY_BE_NIL else 1
            limits[name] = max(limits[name] - amount + used[name], least)
    return replace(
        run.options,
        parent=run,
        runs_dir=folder.parent,
        workspace=None,
        out=None,
        protocol=run.state.config.protocol,
        coaching=run.state.config.coaching,
        limits=limits,
        checks=(),
        output_type=None,
    )


async def _start(run: Run, folder: Path, task: str, inputs: Sequence[str], caller: Caller) -> None:
    stop_at_limits(run)
    shutil.rmtree(folder, ignore_errors=True)
    own = {"goal": task, "name": "delegated", "prompt": None, "recipe": None, "cross_check": False}
    emptied: dict[str, object] = {"files": {}, "inputs": [], "outputs": [], "checks": []}
    kept = {"tables": run.state.tables, "read_only": list(run.workspace.read_only)}
    goal = run.goal.model_copy(update=own | emptied | kept)
    options = _options(run, folder, RunState())
    with TemporaryDirectory(prefix="runner-start-") as start:
        await stoppable(partial(_copy, run.workspace, inputs, Path(start)))
        await run.run_child(Path(start), goal, ModelActor(), options, caller, run_id=folder.name)


async def _go_on(run: Run, call: ev.Call, past: LogReader, caller: Caller) -> None:
    folder, state, answer = past.path.parent, past.state, None
    if asked := _open_question(state):
        inner = next(one for one in state.current.calls if one.id == asked.call_id)
        answer = await relayed(run, call, inner, asked)
    options = _options(run, folder, state)
    async with AsyncExitStack() as stack:
        stack.enter_context(locked(folder))
        child = await reopen(past, options, caller, {}, stack)
        if answer:
            child.record(answer)
        await run_to_end(child)


def _entries(workspace: Workspace, name: str) -> list[Entry]:
    if found := workspace.stat(name):
        return [found, *workspace.entries(name, recursive=True)]
    if matching := [one for one in workspace.entries(recursive=True) if covers(name, one.path)]:
        return matching
    raise ToolError(f"The input {quoted(name)} does not exist. Name files that are here.")


def _copy(
    workspace: Workspace, inputs: Sequence[str], into: Path, cancelled: threading.Event
) -> None:
    """Through the workspace, so that what is kept from the parent is kept from the child."""
    entries = {entry.path: entry for name in inputs for entry in _entries(workspace, name)}
    if sum(entry.size for entry in entries.values()) > workspace.quota_bytes:
        raise ToolError("The inputs are too large to copy. Name only those that are needed.")
    for path, entry in entries.items():
        is_link_to_file = entry.kind == "link" and (to := workspace.stat(path)) and to.size
        if entry.kind == "folder":
            (into / path).mkdir(parents=True, exist_ok=True)
        elif (entry.kind == "file" or is_link_to_file) and not cancelled.is_set():
            (into / path).parent.mkdir(parents=True, exist_ok=True)
            with workspace.open(path) as file, (into / path).open("wb") as copy:
                shutil.copyfileobj(file, copy)
                info = os.fstat(file.fileno())
            (into / path).chmod(info.st_mode & 0o777)
            os.utime(into / path, ns=(info.st_atime_ns, info.st_mtime_ns))


def _take_back(run: Run, folder: Path, child: RunState, cancelled: threading.Event) -> Carried:
    """All of the child's changes or none. To do it a second time changes nothing."""
    workspace, store = run.workspace, SnapshotStore(folder / SNAPSHOTS)
    if unstored := [path for shot in child.snapshots[1:] for path in shot.skipped]:
        raise ToolError(f"Nothing was changed: {listed(unstored)} is too large to hand back.")
    changes = own_changes(child, store)
    base = {path: before for path, before, _ in changes if before}
    tree = {path: after for path, _, after in changes if after}
    growth = sum(node.size for node in tree.values()) - sum(node.size for node in base.values())
    if growth > max(workspace.room, 0):
        raise ToolError(f"Nothing was changed: {workspace.quota_advice()}")

    def announce(carried: Carried) -> None:
        paths = [change.path for change in carried.changes]
        run.journal.expecting(paths)
        if fixed := list(filter(workspace.is_read_only, paths)):
            raise ToolError(f"Nothing was changed: {listed(fixed)} is read-only in this goal.")
        for path in paths:
            workspace.touch(path)

    seen = {path: store.last_seen(path, node) for path, node in tree.items() if node.digest}
    new, target = store.source(tree, seen), Target(workspace.area, run.journal.store.node_of)
    carried = carry(base, new, target, "refuse", first=announce, cancelled=cancelled)
    workspace.grow(growth)
    return carried

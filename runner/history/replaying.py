"""Check that a run's recorded replies still have the same effect. It only reads the run."""

import json
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from runner.bundle import BUILTIN_TOOLS
from runner.engine.compaction import page_chars
from runner.engine.workspaces import open_workspace
from runner.files.snapshots import Change, Node, SnapshotStore
from runner.goal.loader import from_record
from runner.protocols import protocol_named
from runner.protocols.parser import UnusableReply
from runner.steplog import events as ev
from runner.steplog.events import FINISH, Call, Decided, ReplyRefused, call_text
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import LogReader, read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import require_step, require_unbroken
from runner.toolbox.loading import builtin_tools
from runner.toolbox.router import Router, languages_of
from runner.toolbox.tool import Context, InvalidArguments
from runner.wording import one_line


@dataclass
class Replayed:
    steps: int = 0
    """How far the replay got: the step that differs, if one does."""
    difference: str | None = None
    replies: int = 0
    calls_made: int = 0
    calls_from_record: int = 0


async def replay(folder: Path) -> Replayed:
    past = read_log(folder)
    require_step(past, 0, "replay")
    require_unbroken(past)
    with TemporaryDirectory(prefix="runner-replay-") as scratch:
        return await _Replay(past, Path(scratch)).through()


class _Replay:
    def __init__(self, past: LogReader, scratch: Path) -> None:
        (scratch / "files").mkdir()
        self._events, self._state, self._outcome = past.events, RunState(), Replayed()
        self._workspace = open_workspace(from_record(past.state.started.goal), scratch, None)
        self._recorded = SnapshotStore(past.path.parent / SNAPSHOTS)
        self._fresh = SnapshotStore(scratch / SNAPSHOTS, self._workspace)
        self._router = Router(
            tool
            for tool in builtin_tools()
            if tool.spec.scope == "files" and not (tool.spec.network or "delegates" in tool.traits)
        )
        self._unstored: set[str] = set()
        self._matches = self._fresh_id = ""
        """The recorded snapshot that the workspace is known to match, and its own latest."""

    async def through(self) -> Replayed:
        outcome, state = self._outcome, self._state
        for event, following in zip(self._events, [*self._events[1:], None], strict=True):
            match event:
                case ev.Decided() | ev.ReplyRefused():
                    outcome.steps, outcome.difference = event.step, reread(state, event)
                    outcome.replies += 1
                case ev.CallFinished() if event.call_id in state.current.began:
                    outcome.difference = await self._repeat(event, following)
                case ev.SnapshotTaken():
                    self._unstored.update(PurePosixPath(path).name for path in event.skipped)
            if outcome.difference:
                return outcome
            state.apply(event)
        self._catch_up()
        return outcome

    async def _repeat(self, then: ev.CallFinished, following: ev.Event | None) -> str | None:
        state = self._state
        call = next(call for call in state.current.calls if call.id == then.call_id)
        if not self._can_repeat(call, then):
            self._outcome.calls_from_record += 1
            return None
        self._catch_up()
        self._outcome.calls_made += 1
        self._workspace.tables = state.tables
        context = Context(page_chars=page_chars(state))
        now = await self._router.call(then.step, call, self._workspace, context)
        before, self._fresh_id = self._fresh_id, self._fresh.take(full_scan=False).id
        if now.ok != then.ok:
            error = one_line((then if now.ok else now).output, 300)
            if now.ok:
                return f"{call.tool} works now, but had failed: {error}"
            return f"{call.tool} had worked, but fails now: {error}"
        after = _files_after_call(state, following)
        self._matches = after or ""
        if after is None:
            return None
        recorded = self._recorded.changes(state.snapshot_id, after)
        return _compare(call, recorded, self._fresh.changes(before, self._fresh_id))

    def _can_repeat(self, call: ev.Call, then: ev.CallFinished) -> bool:
        """Whether it is a file tool's call, and the log holds all that its outcome depended on."""
        state, started = self._state, self._state.started
        spec, action = state.spec(call.tool), state.current.action
        if not (spec and spec.origin == "builtin" and call.tool in self._router.schemas):
            return False
        if then.unknown or (action and action.masked):
            return False
        values = [
            v for arg in call.args.values() for v in (arg if isinstance(arg, list) else [arg])
        ]
        if any(PurePosixPath(str(value)).name in self._unstored for value in values):
            return False
        if not then.ok and any(shot.cause == "outside" for shot in state.snapshots):
            return False  # It may have been refused for the sake of the user's edit.
        # In a user's folder a call can meet protected files, or name the folder in full.
        in_own_folder = bool(started.workspace) or then.step <= (started.forked_at or 0)
        is_absolute = any(str(value).startswith("/") for value in values)
        return not (in_own_folder and (is_absolute or not then.ok))

    def _catch_up(self) -> None:
        """Take over from the record what programs, other tools and people did to the files."""
        if self._matches != self._state.snapshot_id:
            self._matches = self._state.snapshot_id
            self._recorded.restore(self._matches, into=self._workspace)
            self._fresh_id = self._fresh.take(full_scan=True).id


def _files_after_call(state: RunState, following: ev.Event | None) -> str | None:
    """None where a crash may have come between a call's result and its snapshot."""
    if isinstance(following, ev.SnapshotTaken):
        return following.id if following.cause == "call" else None
    if following is None or isinstance(following, ev.Resumed | ev.Forked | ev.Noted):
        return None
    return state.snapshot_id


def _compare(call: ev.Call, recorded: list[Change], replayed: list[Change]) -> str | None:
    then, now = _effects(recorded), _effects(replayed)
    paths = sorted(path for path in then.keys() | now.keys() if then.get(path) != now.get(path))
    lines = [
        f"\n  {path}: recorded {then.get(path, 'unchanged')}; now {now.get(path, 'unchanged')}"
        for path in paths[:10]
    ]
    return f"{call.tool} leaves other files than it did:{''.join(lines)}" if paths else None


def _effects(changes: list[Change]) -> dict[str, str]:
    return {path: _content(new) for path, old, new in changes if _content(old) != _content(new)}


def _content(node: Node | None) -> str:
    """Modes are left out, as they depend on the umask."""
    if node is None:
        return "deleted"
    if node.kind == "file":
        return f"{node.size:,} bytes, sha256 {node.digest[:16]}"
    return f"a {node.kind} {node.target}".strip()


def reread(state: RunState, then: Decided | ReplyRefused) -> str | None:
    """What differs about the state's latest reply, if anything."""
    protocol, reply = protocol_named(state.config.protocol), state.attempts[-1].reply
    try:
        now = protocol.read(reply, _RecordedTools(state, then), state.call_ids)
    except UnusableReply as error:
        if isinstance(then, ReplyRefused):
            return None
        return f"the reply was read as {_shown(then.calls[0])}, but is refused now: {error}"
    if isinstance(then, ReplyRefused):
        return f"the reply was refused ({then.problem}), but is now read as {_shown(now.calls[0])}"
    for old, new in zip_longest(then.calls, now.calls):
        if _essence(old) != _essence(new):
            return f"the reply was read as {_shown(old)}, but is now read as {_shown(new)}"
    return None


def _essence(call: Call | None) -> object:
    """As JSON, in which 1, 1.0 and true all differ."""
    if call is None:
        return None
    return call.tool, None if call.problem else json.dumps(call.args, sort_keys=True)


def _shown(call: Call | None) -> str:
    if call is None:
        return "no further call"
    return f"an unusable call of {call.tool}" if call.problem else call_text(call, 200)


class _RecordedTools:
    """Today's built-ins. The code of other tools is not loaded, so the log gives their verdicts."""

    def __init__(self, state: RunState, then: Decided | ReplyRefused) -> None:
        specs = state.config.tools
        builtins = [s.name for s in specs if s.origin == "builtin" and s.name in BUILTIN_TOOLS]
        self._today, self._then = Router(builtin_tools(builtins)), then
        self.schemas = {s.name: self._today.schemas.get(s.name, s.parameters) for s in specs}
        self.specs, self.languages = specs, languages_of(specs)

    def validate(self, name: str, args: dict[str, Any]) -> None:
        if name == FINISH or name in self._today.schemas or name not in self.schemas:
            self._today.validate(name, args)
        elif self._was_refused(name, args):
            raise InvalidArguments(f"{name} refused its arguments.")

    def _was_refused(self, name: str, args: dict[str, Any]) -> bool:
        if isinstance(self._then, ReplyRefused):
            return name in self._then.problem
        calls = [call for call in self._then.calls if call.tool == name]
        was_made = any(call.args == args and not call.problem for call in calls)
        return not was_made and any(call.problem for call in calls)

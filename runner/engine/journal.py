"""The one way in which a run's state changes: an event is logged, applied, then shown."""

import asyncio
import json
import os
import threading
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from runner.config import name_to_type
from runner.engine.frontend import Watcher
from runner.engine.origins import record_origins, twin_of
from runner.engine.safeguards import DiskReserve, UnseenEdits
from runner.files import tree as trees
from runner.files.credentials import refuse_credential, withhold_credentials
from runner.files.paths import listed
from runner.files.snapshots import Change, Snapshot, SnapshotStore
from runner.sandbox.workspace import Workspace
from runner.steplog import timeline
from runner.steplog.codec import masked
from runner.steplog.events import Decided, Event, Noted, Replied, SnapshotTaken, ToolSpec
from runner.steplog.folders import SNAPSHOTS, working_in
from runner.steplog.reader import LogReader
from runner.steplog.writer import LogWriter
from runner.threads import suspended

_NAMED_PATHS = 50
# Anything shorter is no secret, and hiding it would shred ordinary text.
_SHORTEST_SECRET = 5
_IN_FLIGHT = "in-flight.json"

T = TypeVar("T")
Cause = Literal["start", "call", "restart", "outside", "undo"]


class Clock:
    def __init__(self, already: float = 0.0) -> None:
        self._origin = time.monotonic() - already
        self._deadline: asyncio.Timeout | None = None
        self.one_at_a_time = asyncio.Lock()
        """Held around a pause by calls that run side by side, as a person answers in turn."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    @property
    def expired(self) -> bool:
        return bool(self._deadline and self._deadline.expired())

    @asynccontextmanager
    async def limited_to(self, seconds: float | None) -> AsyncIterator[None]:
        remaining = None if seconds is None else seconds - self.elapsed
        async with asyncio.timeout(remaining) as self._deadline:
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Waiting for a person uses none of the budget."""
        began = time.monotonic()
        try:
            with suspended(self._deadline):
                yield
        finally:
            self._origin += time.monotonic() - began


class Journal:
    """A run folder, open for writing. The caller holds its lock, and this locks the workspace.

    It is also the workspace's `Guard`, which sees that nothing is changed before it is stored.
    """

    def __init__(
        self, folder: Path, workspace: Workspace, watcher: Watcher, past: LogReader | None = None
    ) -> None:
        past = past or LogReader(folder)
        self.folder = folder
        self.workspace = workspace
        self.watcher = watcher
        self.state = past.state
        self.clock = Clock(self.state.elapsed)
        self.secrets: list[str] = []
        self.store = SnapshotStore(folder / SNAPSHOTS, workspace)
        self._edits = UnseenEdits(workspace, self.store)
        self._disk = DiskReserve(folder, workspace, self.store)
        self._call: ToolSpec | None = None
        """The call under way, if it may change files."""
        self._paths_in_flight: set[str] = set()
        self._unshown: list[Event] = []
        self._lock = threading.RLock()
        with ExitStack() as stack:
            stack.enter_context(working_in(workspace.root, is_users=workspace.area.own_folder))
            if self.state.snapshots:
                self.store.continue_from(self.state.snapshot_id)
                for snapshot, changes in timeline.file_history(self.state, self.store):
                    self._note(snapshot.cause, snapshot.step, changes)
            self.log = stack.enter_context(closing(LogWriter(folder, keep_bytes=past.offset)))
            self._open = stack.pop_all()
        workspace.guard, workspace.unstored = self, self.store.unstored

    def hide(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self.secrets = sorted({*self.secrets, *long_enough}, key=len, reverse=True)

    def public(self, value: T) -> T:
        return masked(value, self.secrets)

    def record(self, event: Event) -> None:
        self._write(event)
        self._show()

    def _write(self, event: Event) -> None:
        """A tool's thread may get this far. Only the run's own thread calls the watcher."""
        with self._lock:
            event.time = datetime.now(UTC).isoformat(timespec="microseconds")
            event.elapsed = round(self.clock.elapsed, 3)
            public = self.public(event)
            if isinstance(public, Replied | Decided) and public != event:
                public.masked = True
            self.log.append(public)
            self.state.apply(event)
            self._unshown.append(public)

    def _show(self) -> None:
        while self._unshown:
            self.watcher.event(self._unshown.pop(0))

    def before_call(self, spec: ToolSpec) -> None:
        """Store what the user has changed meanwhile, so that it is never taken for the run's.

        A file tool needs no scan, as `changing` hears of each path before it is touched. Raises
        `SetupError` if another change would leave no room to undo the run.
        """
        if spec.leaves_files_alone:
            if spec.scope == "sandbox":
                withhold_credentials(self.workspace.area, self._own_paths)
            return
        self._disk.require_room()
        if spec.scope != "files":
            if not self._call:  # Calls that claim only to read are made side by side.
                self.snapshot("outside")
            self._mark_in_flight({"."})
        self._call = spec

    def reading(self, path: str, info: os.stat_result) -> None:
        self._refuse_credential(path)
        step = self.state.current
        if not self._call:
            self._edits.note_read(path, info, [c for c in step.open_calls if c.id in step.began])

    def expecting(self, paths: Collection[str]) -> None:
        with self._lock:
            if not (self._call and (paths := set(paths) - self._paths_in_flight)):
                return
            for path in paths:
                self._refuse_credential(path)
            if self._call.scope == "files":
                before, has_touched = self.state.snapshot_id, self.workspace.has_touched
                taken = self.store.take_part(
                    paths, by_user=True, wanted=lambda inner: not has_touched(inner)
                )
                self._log_snapshot("outside", taken)
                if taken.id != before:
                    self.log.sync()
            self._mark_in_flight(paths)

    def changing(self, path: str, *, removes: bool = False, data: bytes | None = None) -> None:
        with self._lock:
            self.expecting([path])
            if self._call:
                self._edits.check(path, removes=removes, data=data)
                self._disk.require_room_for(path, len(data or b""))

    def discarding(self, path: str, replacement: Path | None) -> None:
        self._edits.check_program(path, replacement)

    def _refuse_credential(self, path: str) -> None:
        """The user may have saved a key since the run began."""
        area = self.workspace.area
        if (
            area.own_folder
            and not self.workspace.has_touched(path)
            and (area.root / path).is_file()
        ):
            refuse_credential(area, path, self._own_paths)

    def _own_paths(self) -> list[str]:
        return [change.path for change in self.own_changes()] if self.state.snapshots else []

    def after_call(self, spec: ToolSpec) -> list[Change]:
        """Store the files, and return what the call changed."""
        before, unseen, changes = self.state.snapshot_id, self._edits.unseen(), []
        if not spec.leaves_files_alone:
            self._call = spec
            changes = self.snapshot("call")
        step = self.state.current
        if spec.scope == "sandbox" and unseen and not changes:
            succeeded = (c for c in step.calls if c.id in step.results and step.results[c.id].ok)
            self._edits.note_shown(call for call in succeeded if call.tool == spec.name)
        # What a tool does without the workspace's methods is known only afterwards.
        if spec.scope != "files" and (lost := self._edits.discarded(unseen, changes)):
            names = listed(lost)
            text = f"That replaced what someone else had just saved in: {names}. Tell the user."
            self.record(Noted(step=self.state.step_count, about="outside", text=text))
            self.watcher.notice(
                f"The run replaced what you had just saved in: {names}. To get it back: "
                f"runner undo {name_to_type(self.folder)} --to {before}"
            )
        return changes

    def own_changes(self) -> list[Change]:
        """The run's net changes to its starting files, without the user's."""
        return timeline.own_changes(self.state, self.store)

    def snapshot(self, cause: Cause) -> list[Change]:
        """Store the files, log that if they have changed, and return the changes.

        For a `call`, that is only what the call under way, or cut off by a crash, can have done.
        """
        with self._lock:
            if cause == "outside":
                withhold_credentials(self.workspace.area, self._own_paths)
            if cause == "start":
                record_origins(self.folder, self.state)
                if twin := twin_of(self.folder):
                    self.store.share_with(twin / SNAPSHOTS)
            if cause == "call":
                taken = self._take_call()
            else:
                taken = self.store.take(full_scan=True, by_user=cause in ("start", "outside"))
            changes = self._log_snapshot(cause, taken)
            self._call, self._paths_in_flight = None, set()
            (self.folder / SNAPSHOTS / _IN_FLIGHT).unlink(missing_ok=True)
        self._show()
        return changes

    def put_back_start(self) -> bool:
        """Take back the run's own changes, as a restart does, and keep the user's.

        Returns False, and changes nothing, where the two cannot be told apart.
        """
        self.snapshot("outside")
        plan = timeline.rewind(self.state, self.store, 0)
        changes, blocked = trees.split_off_blocked(self.workspace.area, plan.changes)
        if plan.conflicts or blocked:
            return False
        self.store.put_back(self.workspace.area, changes)
        self.snapshot("restart")
        return True

    def lay_out_start(self, into: Workspace) -> None:
        """Put the latest request's starting files in an empty folder, with the user's changes.

        Where that builds on the run's work, they are the files as the user last left them.
        """
        plan = timeline.rewind(self.state, self.store, self.state.asked_on)
        first, *later = self.state.snapshots[self.state.asked_on :]
        theirs = [first.id, *(shot.id for shot in later if shot.cause == "outside")]
        if plan.conflicts or len(theirs) == 1:
            self.store.restore(theirs[-1], into=into)
        else:
            self.store.restore(self.state.snapshot_id, into=into)
            self.store.put_back(into.area, trees.split_off_blocked(into.area, plan.changes)[0])

    def _take_call(self) -> Snapshot:
        touched = self.workspace.take_touched()
        scope = self._call.scope if self._call else "files"
        if scope == "sandbox" and self.workspace.area.own_folder:
            return self.store.take_part(touched, by_user=False, wanted=touched.meets)
        if self._call or touched:
            return self.store.take_part(touched if scope == "files" else {"."}, by_user=False)
        paths = {"."} if self.state.started.format == 1 else set()
        with suppress(OSError, ValueError), (self.folder / SNAPSHOTS / _IN_FLIGHT).open() as file:
            for line in file:
                paths.update(json.loads(line))
        return self.store.take_part(paths, by_user=False, wanted=self._is_from_last_call)

    def _is_from_last_call(self, path: str) -> bool:
        """A file that was saved after the call had ended is the user's work."""
        step, file = self.state.current, self.workspace.root / path
        result = step.results.get(next(reversed(step.began), ""))
        if not (result and result.time) or file.is_symlink() or not os.path.isfile(file):  # noqa: PTH113
            return True
        info = file.stat()
        return min(info.st_mtime, info.st_ctime) <= datetime.fromisoformat(result.time).timestamp()

    def _mark_in_flight(self, paths: set[str]) -> None:
        """After a crash, this tells the call's changes from those that the user has made since."""
        if "." not in self._paths_in_flight:
            (self.folder / SNAPSHOTS).mkdir(exist_ok=True)
            mode = "a" if self._paths_in_flight else "w"
            with (self.folder / SNAPSHOTS / _IN_FLIGHT).open(mode) as file:
                print(json.dumps(list(paths)), file=file)
            self._paths_in_flight |= paths

    def _log_snapshot(self, cause: Cause, taken: Snapshot) -> list[Change]:
        before = self.state.snapshot_id
        if taken.id == before:
            return []
        self._write(
            SnapshotTaken(
                step=self.state.step_count,
                id=taken.id,
                cause=cause,
                changed=taken.changed[:_NAMED_PATHS],
                skipped=taken.skipped,
            )
        )
        changes = self.store.changes(before, taken.id) if before else []
        self._note(cause, self.state.step_count, changes)
        return changes

    def _note(self, cause: Cause, step: int, changes: list[Change]) -> None:
        if cause == "outside" and step == self.state.started.forked_at:
            self._edits.note_given(changes)
            return
        by_file_tool = bool(self._call and self._call.scope == "files")
        self._edits.note_changes(changes, by_user=cause == "outside", by_file_tool=by_file_tool)
        if cause != "outside":
            self._disk.note_changes(changes)

    def close(self) -> None:
        self.workspace.guard = None
        self._open.close()

"""The one way in which a run's state changes: an event is logged, applied, then shown."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar

from runner.engine.clock import Clock
from runner.engine.frontend import Watcher
from runner.sandbox.snapshots import Change, SnapshotStore
from runner.sandbox.workspace import Workspace
from runner.steplog.codec import masked
from runner.steplog.events import Decided, Event, Replied, SnapshotTaken, ToolSpec
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import LogReader
from runner.steplog.timeline import own_changes
from runner.steplog.writer import LogWriter

_NAMED_PATHS = 50
# Anything shorter is no secret, and hiding it would shred ordinary text.
_SHORTEST_SECRET = 5

T = TypeVar("T")
Cause = Literal["start", "call", "restart", "outside", "undo"]


class Journal:
    """A run folder, open for writing. The caller holds its lock."""

    def __init__(
        self, folder: Path, workspace: Workspace, watcher: Watcher, past: LogReader | None = None
    ) -> None:
        past = past or LogReader(folder)
        self.folder = folder
        self.workspace = workspace
        self.watcher = watcher
        self.state = past.state
        self.clock = Clock(self.state.elapsed)
        self.store = SnapshotStore(folder / SNAPSHOTS, workspace)
        if self.state.snapshots:
            self.store.continue_from(self.state.snapshot_id)
        self.log = LogWriter(folder, keep_bytes=past.offset)
        self.secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self.secrets = sorted({*self.secrets, *long_enough}, key=len, reverse=True)

    def public(self, value: T) -> T:
        return masked(value, self.secrets)

    def record(self, event: Event) -> None:
        event.time = datetime.now(UTC).isoformat(timespec="microseconds")
        event.elapsed = round(self.clock.elapsed, 3)
        public = self.public(event)
        if isinstance(public, Replied | Decided) and public != event:
            public.masked = True
        self.log.append(public)
        self.state.apply(event)
        self.watcher.event(public)

    def before_call(self, spec: ToolSpec) -> None:
        """Store what the user has changed meanwhile, so that it is never taken for the run's."""
        if not spec.leaves_files_alone and spec.scope != "files":
            self.snapshot("outside")

    def after_call(self, spec: ToolSpec) -> list[Change]:
        """Store the files, and return what the call changed."""
        if spec.leaves_files_alone:
            return []
        return self.snapshot("call", full_scan=spec.scope != "files")

    def own_changes(self) -> list[Change]:
        """The run's net changes to its starting files, without the user's."""
        return own_changes(self.state, self.store)

    def snapshot(self, cause: Cause, *, full_scan: bool = True) -> list[Change]:
        """Store the files, and log that if they have changed."""
        before, taken = self.state.snapshot_id, self.store.take(full_scan=full_scan)
        if taken.id == before:
            return []
        self.record(
            SnapshotTaken(
                step=self.state.step_count,
                id=taken.id,
                cause=cause,
                changed=taken.changed[:_NAMED_PATHS],
                skipped=taken.skipped,
            )
        )
        return self.store.changes(before, taken.id) if before else []

    def close(self) -> None:
        self.log.close()

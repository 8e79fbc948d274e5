"""Bring a run's folder from the worker to the submitter, and its outputs to `--out`."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from runner.batch.parcels import pack, size_of
from runner.engine.delivery import deliver
from runner.engine.frontend import Watcher
from runner.engine.journal import Journal
from runner.goal.paths import covers
from runner.goal.record import from_record
from runner.sandbox.snapshots import SnapshotStore
from runner.sandbox.workspace import Workspace
from runner.steplog.folders import SNAPSHOTS, locked
from runner.steplog.reader import read_log

MAX_RETURN_BYTES = 20 * 1024**2


def pack_run(folder: Path) -> tuple[bytes | None, str]:
    """As much of the run as fits, and the name of what had to stay behind."""
    for files, left in _selections(folder):
        with suppress(OSError):
            if size_of(files) <= MAX_RETURN_BYTES:
                return pack(files), left
    return None, "log and files"


def _selections(folder: Path) -> Iterator[tuple[dict[str, Path], str]]:
    everything = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if stat.S_IFMT(path.lstat().st_mode) in (stat.S_IFREG, stat.S_IFDIR):
                everything[path.relative_to(folder).as_posix()] = path
    yield everything, ""

    state = read_log(folder).state
    records = {
        name: path
        for name, path in everything.items()
        if not name.startswith("files/") and (name.endswith(".jsonl") or path.is_dir())
    }
    changes = SnapshotStore(folder / SNAPSHOTS).changes(state.snapshots[0].id, state.snapshot_id)
    changed = {change.path for change in changes}.union(*(s.skipped for s in state.snapshots[1:]))
    outputs = from_record(state.started.goal).outputs
    wanted = {
        name: path
        for name, path in everything.items()
        if (inner := name.removeprefix("files/")) != name
        and (inner in changed or any(covers(output, inner) for output in outputs))
    }
    yield records | wanted, ""
    yield records, "files"


def deliver_outputs(folder: Path, out: Path) -> None:
    """Copy a finished run's outputs as `runner run --out` would."""
    with locked(folder):
        past = read_log(folder)
        past.state.out = str(out)
        with closing(Journal(folder, Workspace(folder / "files"), Watcher(), past)) as journal:
            deliver(from_record(past.state.started.goal), journal, succeeded=True)

"""What snapshots cost. Exits 1 if a target is missed: python -m benchmarks.snapshots"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from runner import Workspace
from runner.files.snapshots import SnapshotStore
from runner.sandbox.commands import CommandPolicy, choose_sandbox

FILES = 10_000
STEPS = 1_000


def milliseconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def opened(base: Path, files: int) -> tuple[Workspace, SnapshotStore]:
    (root := base / "files").mkdir(parents=True)
    for number in range(files):
        (folder := root / f"folder-{number % 100}").mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_bytes(os.urandom(1000))
    workspace = Workspace(root, commands=CommandPolicy(choose_sandbox(unsafe=True)))
    return workspace, SnapshotStore(base / "snapshots", workspace)


def write_step(workspace: Workspace, store: SnapshotStore, step: int) -> str:
    workspace.write_text("folder-0/note.txt", str(step))
    return store.take(full_scan=False).id


def large_workspace(base: Path) -> list[tuple[str, float, float | None]]:
    workspace, store = opened(base, FILES)
    first = milliseconds(store.take, full_scan=True)
    writes = [milliseconds(write_step, workspace, store, step) for step in range(30)]
    commands, scans = [], []
    for step in range(7):
        commands.append(milliseconds(asyncio.run, workspace.run(f"echo {step} > out.txt")))
        scans.append(milliseconds(store.take, full_scan=True))
    return [
        (f"{FILES:,} files: first snapshot", first, None),
        (f"{FILES:,} files: one write and its snapshot", statistics.median(writes), 20),
        (f"{FILES:,} files: a command", statistics.median(commands), None),
        (f"{FILES:,} files: the snapshot after it", statistics.median(scans), 200),
    ]


def long_run(base: Path) -> list[tuple[str, float, float | None]]:
    workspace, store = opened(base, 3)
    first = milliseconds(store.take, full_scan=True)
    ids: list[str] = []
    steps = milliseconds(lambda: ids.extend(write_step(workspace, store, n) for n in range(STEPS)))
    reader = SnapshotStore(base / "snapshots")
    command = milliseconds(asyncio.run, workspace.run("true"))
    return [
        ("3 files: first snapshot", first, None),
        ("3 files: one write and its snapshot", steps / STEPS, None),
        ("3 files: a command", command, None),
        (
            f"{STEPS:,} steps: every diff",
            milliseconds(list, map(reader.changes, ids, ids[1:])),
            None,
        ),
    ]


def megabytes(folder: Path) -> float:
    """A file with several hard links counts once."""
    infos = (path.stat() for path in folder.rglob("*"))
    return sum({info.st_ino: info.st_size for info in infos}.values()) / 10**6


def space(base: Path) -> list[tuple[str, float, float | None]]:
    (root := base / "files").mkdir(parents=True)
    (root / "sheet.csv").write_text(os.urandom(10**7).hex("\n", 40))
    workspace, runs = Workspace(root), base / "runs"
    SnapshotStore(runs / "first", workspace).take(full_scan=True)
    first = megabytes(runs)
    store = SnapshotStore(runs / "second", workspace)
    store.share_with(runs / "first")
    store.take(full_scan=True)
    second = megabytes(runs)
    for number in range(50):
        workspace.write_bytes("sheet.csv", b"row %d\n" % number, append=True)
        store.take(full_scan=False)
    return [
        ("20 MB sheet: a second run adds", second - first, 1),
        ("20 MB sheet: stored after 50 appends", megabytes(runs), 60),
    ]


def main() -> int:
    with tempfile.TemporaryDirectory() as base:
        times = large_workspace(Path(base, "large")) + long_run(Path(base, "long"))
        sizes = space(Path(base, "space"))
    for unit, rows in (("ms", times), ("MB", sizes)):
        for name, measured, target in rows:
            aim = f"  (target {target} {unit})" if target else ""
            print(f"{name:<45}{measured:>8.1f} {unit}{aim}")
    return int(any(target and measured >= target for _, measured, target in times + sizes))


if __name__ == "__main__":
    sys.exit(main())

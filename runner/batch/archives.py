"""Files as they travel through the database: a ZIP archive, which can hold no link."""

import io
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from runner.errors import SetupError
from runner.globs import covers
from runner.goal.record import from_record
from runner.sandbox.snapshots import SnapshotStore
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log

MAX_RETURN_BYTES = 20 * 1024**2

Files = Mapping[str, Path]
"""Files and folders, by their names in the archive."""


def size_of(files: Files) -> int:
    return sum(path.stat().st_size for path in files.values() if path.is_file())


def pack(files: Files) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(
        data, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, path in files.items():
            archive.write(path, name.encode(errors="replace").decode())
    return data.getvalue()


def unpack(data: bytes, target: Path, limit: int) -> None:
    """Make the folder `target`, whole or not at all. Nothing lands outside it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise SetupError(f"The files of {target.name} are over {limit >> 20} MB.")
            for member in archive.infolist():
                # `extract` drops roots and "..", and stops at the declared size.
                path = Path(archive.extract(member, partial))
                if not member.is_dir() and (mode := member.external_attr >> 16 & 0o777):
                    path.chmod(mode | stat.S_IRUSR)
        partial.rename(target)
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        if not target.is_dir():  # Or another process was first.
            raise SetupError(f"Cannot unpack the files of {target.name}: {error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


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

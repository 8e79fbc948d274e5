"""Choose old runs to remove, and remove them."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.engine.run_lookup import needed_by_recipes
from runner.errors import SetupError
from runner.files.archive import INDEX
from runner.files.folder import Folder, is_folder
from runner.history.ledger import is_half_applied
from runner.steplog.events import RunStarted
from runner.steplog.folders import SNAPSHOTS, is_live, locked
from runner.steplog.reader import LOG_NAME, LogReader

_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    name: str
    status: str
    active: float
    """When it last logged anything."""
    works_in: Path | None = None


def prunable(
    runs_dir: Path, *, older_than_days: float, keep: int, waiting: bool = False
) -> list[StoredRun]:
    """The runs that are old enough and not among the `keep` latest, oldest first."""
    folders = [path for path in runs_dir.resolve().glob("*") if not path.is_symlink()]
    runs = sorted(filter(None, map(_stored, folders)), key=lambda run: (run.active, run.folder))
    spared = {run.folder for run in [r for r in runs if r.status != "never began"][::-1][:keep]}
    # A folder that was given to --workspace is the user's, wherever it is.
    spared |= {up for run in runs if run.works_in for up in (run.works_in, *run.works_in.parents)}
    spared |= needed_by_recipes(runs_dir)
    latest = time.time() - older_than_days * _DAY_SECONDS
    return [
        run
        for run in runs
        if run.folder not in spared
        and (run.active <= latest or not older_than_days)
        and run.status not in ("running", "kept")
        and (waiting or run.status != "waiting")
    ]


def _stored(folder: Path) -> StoredRun | None:
    """None for anything that is not a run."""
    if not folder.is_dir():
        return None
    reader, status = LogReader(folder), None
    try:
        reader.read()
    except SetupError:
        status = "damaged"
    try:
        active = _active(folder)
    except OSError:
        return None
    started = next(iter(reader.events), None)
    if not isinstance(started, RunStarted):
        is_leftover = _RUN_ID.fullmatch(folder.name) and (folder / "lock").is_file()
        has_log = reader.path.exists() and reader.path.stat().st_size > 0
        has_stored = (folder / SNAPSHOTS / INDEX).exists()  # Then its log was cut short.
        if not is_leftover or (has_log and status) or is_live(folder):
            return None
        return StoredRun(folder, "", "damaged" if has_stored else "never began", active)
    ended = reader.state.ended
    status = status or (ended.status if ended else "dead")
    if is_live(folder):
        status = "running"
    elif is_half_applied(folder):
        status = "kept"  # It alone can finish that.
    elif started.run_id != folder.name:
        status = "kept"  # It was renamed on purpose, or is some other folder with a log in it.
    works_in = Path(started.workspace) if started.workspace else None
    return StoredRun(folder, reader.state.title, status, active, works_in)


def _active(folder: Path) -> float:
    log = folder / LOG_NAME
    return (log if log.exists() else folder).stat().st_mtime


def sizes_of(runs: Iterable[StoredRun]) -> dict[StoredRun, int]:
    """What removing these runs frees. Content that runs share counts for the last that holds it."""
    sizes, links = dict.fromkeys(runs, 0), Counter[tuple[int, int]]()
    for run in sizes:
        pending = [run.folder]
        while pending:  # `os.walk` recurses, and a run's folders may be thousands deep.
            with suppress(OSError):
                for path in pending.pop().iterdir():
                    if is_folder(info := path.lstat()):
                        pending.append(path)
                        continue
                    links[info.st_dev, info.st_ino] += 1
                    sizes[run] += info.st_size * (links[info.st_dev, info.st_ino] >= info.st_nlink)
    return sizes


def remove(run: StoredRun) -> None:
    """Raises `SetupError` if the run has been taken up again since it was chosen."""
    with locked(run.folder, patience=0), Folder.open(run.folder) as folder:
        if _active(run.folder) != run.active:
            raise SetupError(f"Run {run.folder.name} has just been used, so it was kept.")
        # The log goes last, so that a removal which is cut short can be finished.
        for name in [*set(folder.names()) - {LOG_NAME, "lock"}, LOG_NAME]:
            if folder.info(name):
                folder.remove_tree(name)
    (run.folder / "lock").unlink(missing_ok=True)
    run.folder.rmdir()

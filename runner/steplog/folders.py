"""Run folders: make, find and lock them."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runner.errors import SetupError
from runner.steplog.reader import LOG_NAME
from runner.steplog.reader import SNAPSHOTS as SNAPSHOTS
from runner.steplog.state import RunState

_LOCK_NAME = "lock"


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def create_run_folder(runs_dir: Path, run_id: str | None = None) -> Path:
    folder = Path(os.path.realpath(runs_dir)) / (run_id or new_run_id())
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        make_private_folder(folder, exist_ok=False)
    except OSError as error:
        raise SetupError(
            f"{folder}: cannot make the run's folder: {error.strerror}. "
            "Name another place with --runs-dir."
        ) from error
    return folder


def make_private_folder(folder: Path, *, exist_ok: bool = True) -> None:
    """A folder that other users cannot enter, and that git passes over.

    Each has a `.gitignore` of its own, since the runs folder may hold the user's files too.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=exist_ok)
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
        file.write("*\n")


def files_of(folder: Path, state: RunState) -> Path:
    """Where the run's files are: its own `files/`, or the user's folder."""
    return Path(state.started.workspace) if state.started.workspace else folder / "files"


def run_folders(runs_dir: Path) -> list[Path]:
    """Every run, oldest first."""
    logs = sorted(runs_dir.glob(f"*/{LOG_NAME}"), key=lambda log: (_birth(log), log))
    return [log.parent.resolve() for log in logs]


def _birth(log: Path) -> bytes:
    """The time of the first event, which a copy keeps and a resume does not move."""
    try:
        with log.open("rb") as file:
            return file.read(200).partition(b'"time": "')[2][:32]
    except OSError:
        return b""


def find_run(runs_dir: Path, run: str | None) -> Path:
    """The folder for an id, a unique prefix or a path; with None, the latest run."""
    for place in (Path(run.removesuffix(LOG_NAME)), runs_dir / run) if run else ():
        with suppress(OSError):
            if (place / LOG_NAME).is_file():
                return place.resolve()
    folders = run_folders(runs_dir)
    if not folders:
        raise SetupError(
            f"There are no runs in {runs_dir}. Start one with `runner run GOAL`, "
            "or name their folder with --runs-dir."
        )
    matches = [folder for folder in folders if folder.name.startswith(run)] if run else folders[-1:]
    if not matches:
        raise SetupError(f'No run in {runs_dir} is called "{run}". `runner runs` lists them.')
    if len(matches) > 1:
        names = ", ".join(folder.name for folder in matches[-5:])
        raise SetupError(f'"{run}" begins {len(matches)} runs, such as {names}. Type more of it.')
    return matches[0]


@contextmanager
def locked(folder: Path, *, patience: float = 0.3) -> Iterator[None]:
    """Keep other processes off a run. The system lets go when the holder dies.

    `patience` outlasts another process's glance through `is_live`.
    """
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / _LOCK_NAME).acquire(timeout=patience)
    except Timeout:
        raise SetupError(
            f"Run {folder.name} is locked: another process is running it. "
            "Wait for that to end, or stop it."
        ) from None
    except OSError as error:
        raise SetupError(f"{folder}: cannot lock the run: {error.strerror}.") from error
    with held:
        yield


@contextmanager
def working_in(root: Path, *, is_users: bool = True) -> Iterator[None]:
    """Keep other runs out of a folder and, if it is the user's, out of those above and below it.

    The folders themselves are locked, so nothing is left in them, and runs with different runs
    folders still meet. Windows and some network file systems have no such locks.
    """
    with ExitStack() as stack:
        if os.name == "posix":
            for folder in (root, *(root.parents if is_users else ())):
                stack.enter_context(_folder_lock(folder, root))
        yield


@contextmanager
def _folder_lock(folder: Path, root: Path) -> Iterator[None]:
    import fcntl

    with ExitStack() as stack:
        try:
            fd = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, fd)
            fcntl.flock(fd, (fcntl.LOCK_EX if folder == root else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            stack.callback(fcntl.flock, fd, fcntl.LOCK_UN)  # A forked child may share `fd`.
        except BlockingIOError:
            where = "or in a folder inside it" if folder == root else f"which holds {root}"
            raise SetupError(
                f"Another run is working in {folder}, {where}. Wait for it to end, or stop it."
            ) from None
        except OSError:
            pass
        yield


def is_live(folder: Path) -> bool:
    if not (folder / _LOCK_NAME).exists():
        return False
    try:
        with locked(folder, patience=0):
            return False
    except SetupError as error:
        return error.__cause__ is None


def status_of(folder: Path, state: RunState) -> str:
    """The status that the run ended with, else `running`, or `dead` if its process is gone."""
    if state.ended:
        return state.ended.status
    return "running" if is_live(folder) else "dead"

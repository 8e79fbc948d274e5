"""A comparison on disk. It names its runs; all that happened in them is in their own logs."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from runner.atomic import replacing
from runner.compare.design import Design, Trial
from runner.errors import SetupError
from runner.steplog.folders import locked, new_run_id

FORMAT = 1
_START_ANEW = "Add --fresh to start the comparison anew."


@dataclass(frozen=True)
class Record:
    id: str
    path: Path
    runs_dir: Path

    def folder(self, trial: Trial, attempt: int) -> Path:
        return self.runs_dir / f"{self.id}-{trial.code}{f'-try{attempt}' if attempt > 1 else ''}"

    def folders(self, trial: Trial) -> list[Path]:
        """The trial's runs so far, oldest first."""
        found = []
        for attempt in count(1):
            if not (folder := self.folder(trial, attempt)).exists():
                break
            found.append(folder)
        return found


@contextmanager
def open_record(design: Design, runs_dir: Path, *, fresh: bool) -> Iterator[Record]:
    """The record of this very design, made if need be, and closed to other processes."""
    folder = runs_dir.resolve() / "comparisons" / design.fingerprint()[:16]
    path = folder / "comparison.json"
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _lock(folder, stack)
            if fresh or not path.exists():
                _write(path, design)
        except OSError as error:
            raise SetupError(
                f"{folder}: cannot keep the comparison here: {error.strerror}. "
                "Name another place with --runs-dir."
            ) from error
        yield Record(_read_id(path), path, runs_dir.resolve())


def earlier_relative(design: Design, record: Record) -> tuple[str, str] | None:
    """The id of the latest other comparison that shares a goal, and what sets it apart."""
    goals = [subject.name for subject in design.subjects]
    arms = [asdict(arm) for arm in design.arms]
    found = []
    for path in set(record.path.parents[1].glob(f"*/{record.path.name}")) - {record.path}:
        # Another comparison's damage must not stop this one.
        with suppress(OSError, ValueError, LookupError, TypeError):
            data = json.loads(path.read_bytes())
            theirs = [goal["name"] for goal in data["goals"]]
            lists = {"goal list": theirs != goals, "protocol or model list": data["arms"] != arms}
            changed = " and ".join(name for name, differs in lists.items() if differs)
            if set(theirs) & set(goals):
                what = changed or "prompt, goal content, server or setting"
                found.append((path.stat().st_mtime_ns, str(data["id"]), what))
    return max(found)[1:] if found else None


def _lock(folder: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(locked(folder))
    except SetupError as error:
        if error.__cause__:
            raise
        raise SetupError(
            f"{folder}: another process is running this comparison. Wait for it, or stop it."
        ) from None


def _write(path: Path, design: Design) -> None:
    data = {
        "format": FORMAT,
        "id": new_run_id(),
        "seed": design.seed,
        "arms": [asdict(arm) for arm in design.arms],
        "goals": [{"name": each.name, "source": str(each.goal.source)} for each in design.subjects],
    }
    with replacing(path) as file:
        file.write(f"{json.dumps(data, indent=2)}\n".encode())


def _read_id(path: Path) -> str:
    try:
        data = json.loads(path.read_bytes())
    except ValueError:
        data = None
    match data:
        case {"format": found} if found != FORMAT:
            raise SetupError(
                f"{path}: this record has format {found}, and this release reads format {FORMAT}. "
                f"Upgrade goal-runner. Or: {_START_ANEW}"
            )
        case {"id": str(name)} if name.replace("-", "").isalnum():
            return name
    raise SetupError(f"{path}: this record is damaged. {_START_ANEW}")

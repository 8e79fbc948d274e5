"""Send a row's files to a worker, and its run back, as ZIP archives, which hold no link."""

import hashlib
import io
import json
import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from runner.batch.records import RowJob
from runner.errors import SetupError
from runner.files.globs import covers
from runner.files.inputs import find_input, landing_name, walk_input
from runner.files.snapshots import SnapshotStore
from runner.goal.loader import MASK, from_record, to_record
from runner.goal.model import Goal, locate
from runner.goal.starting_files import planned_files, shown_names
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_log
from runner.toolbox.sibling_modules import imported_modules

MAX_ARCHIVE_BYTES = 100 * 1024**2
_REMEMBERED = 256
_SECRET_NAME = re.compile("key|token|secret|pass|auth|cookie|credential", re.IGNORECASE)
MAX_RETURN_BYTES = 20 * 1024**2

Files = Mapping[str, Path]
"""Files and folders, by their names in the archive."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@dataclass
class Shipment:
    record: dict[str, Any]
    """The goal as JSON data, with each path as `ARCHIVE/NAME`."""
    archives: dict[str, Files] = field(default_factory=dict)

    def require_small(self) -> None:
        for files in self.archives.values():
            if size_of(files) > MAX_ARCHIVE_BYTES:
                raise SetupError(
                    f'"{next(iter(files))}" is over {MAX_ARCHIVE_BYTES >> 20} MB, the most that '
                    "an input may be with --db. Split it, or leave --db out."
                )


Archived = dict[str, Files]
"""Each archive's files, by the `ARCHIVE/NAME` that the goal uses."""


class Shipper:
    """Reads the files that rows share only once."""

    def __init__(self, exclude: Iterable[Path]) -> None:
        self._exclude = {path.resolve() for path in exclude}
        self.withheld: set[str] = set()
        """The credentials that were left out of the inputs."""
        self._last_inputs: tuple[str, Archived] = ("", {})
        self._name_of = lru_cache(_REMEMBERED)(_name_of)
        self._code = lru_cache(_REMEMBERED)(self._archive_code)
        self._check_input = lru_cache(_REMEMBERED)(self._archive_check_input)

    def ship(self, goal: Goal) -> Shipment:
        shipment = Shipment(data := goal.model_dump(mode="json", exclude_unset=True))

        def add(*parts: Archived) -> list[str]:
            found = [item for part in parts for item in part.items()]
            shipment.archives |= {path.partition("/")[0]: files for path, files in found}
            return [path for path, _ in found]

        def beside_goal(name: str) -> Path:
            return (goal.folder / Path(name).expanduser()).resolve()

        try:
            if goal.inputs:
                data["inputs"] = add(self._starting_inputs(goal))
            if goal.tool_files:
                data["tool_files"] = add(*map(self._code, map(beside_goal, goal.tool_files)))
            if goal.recipe:
                recipe = beside_goal(goal.recipe)
                [data["recipe"]] = add(self._archive_each("recipe", [(recipe.name, recipe)]))
            for check, written in zip(goal.checks, data.get("checks", ()), strict=True):
                if check.inputs:
                    found = (p for name in check.inputs for p in find_input(goal.folder, name))
                    written["inputs"] = add(*map(self._check_input, found))
                if file := check.python_file:
                    [path] = add(self._code(beside_goal(file)))
                    written["python"] = path + written["python"].removeprefix(file)
        except OSError as error:
            raise SetupError(f"cannot read {error.filename}: {error.strerror}.") from None
        return shipment

    def _starting_inputs(self, goal: Goal) -> Archived:
        same_files = repr((goal.inputs, [(check.inputs, check.python) for check in goal.checks]))
        if same_files != self._last_inputs[0]:
            withheld = self._exclude | set(filter(None, [goal.source]))
            planned, credentials = planned_files(goal, Path(os.devnull), withheld, in_place=False)
            self.withheld.update(shown_names(credentials, goal.folder))
            files = ((name, it) for name, (it, _) in planned.items() if isinstance(it, Path))
            self._last_inputs = same_files, self._archive_each("input", files)
        return self._last_inputs[1]

    def _archive_check_input(self, path: Path) -> Archived:
        return self._archive_each("check", walk_input(path, landing_name(path), self._exclude))

    def _archive_code(self, path: Path) -> Archived:
        """A Python file with the modules of the user's that it imports, laid out as they are."""
        endings = (".py", "/__init__.py", *EXTENSION_SUFFIXES)
        possible = (Path(f"{stem}{end}") for stem in imported_modules(path) for end in endings)
        code = [path, *sorted(file for file in possible if file.is_file())]
        base = os.path.commonpath([file.parent for file in code])
        files = {file.relative_to(base).as_posix(): file for file in code}
        return {f"{self._name_of('tool', *files.items())}/{next(iter(files))}": files}

    def _archive_each(self, role: str, files: Iterable[tuple[str, Path]]) -> Archived:
        """An archive for each top-level name, so that rows share the ones they have in common."""
        groups: dict[str, dict[str, Path]] = {}
        for name, path in files:
            groups.setdefault(name.partition("/")[0], {})[name] = path
        return {f"{self._name_of(role, *g.items())}/{top}": g for top, g in groups.items()}


def _name_of(role: str, *files: tuple[str, Path]) -> str:
    return digest([role, {name: _fingerprint(path) for name, path in files}])


def _fingerprint(path: Path) -> str:
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {path.stat().st_mode & 0o100}"


def require_no_secrets(goal: Goal) -> None:
    for name, server in to_record(goal).get("mcp", {}).items():
        values = server.get("env", {}) | server.get("headers", {})
        exposed = [key for key in values if MASK in values[key] and _SECRET_NAME.search(key)]
        if exposed or MASK in (server.get("url") or ""):
            raise SetupError(
                f'{locate(goal, "mcp", name)}: "{next(iter(exposed), "url")}" may hold a secret, '
                "which --db would put in the database. Write it as ${{ env.NAME }}, and start "
                "each worker with --allow-env NAME."
            )


def unship(job: RowJob, folder: Path, fetch: Callable[[str], bytes]) -> Goal:
    """The job's goal, with its files unpacked under `folder`."""
    if job.goal is None:
        raise SetupError("This row was queued without --db, so it carries no goal.")
    for name in job.archives:
        if not (folder / name).is_dir():
            unpack(fetch(name), folder / name, MAX_ARCHIVE_BYTES)
    return from_record(job.goal | {"source": None, "folder": str(folder)})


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

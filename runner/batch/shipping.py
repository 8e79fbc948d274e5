"""Make a row's goal stand alone: it and its files, named by their content."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from runner.batch.messages import Job
from runner.batch.parcels import Files, size_of, unpack
from runner.errors import SetupError
from runner.goal.model import Goal, locate
from runner.goal.record import MASK, from_record, to_record
from runner.goal.starting_files import planned_files
from runner.sandbox.inputs import find_input, landing_name, walk_input

MAX_PARCEL_BYTES = 100 * 1024**2
_SECRET_NAME = re.compile("key|token|secret|pass|auth|cookie|credential", re.IGNORECASE)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


class Shipper:
    """Reads each file once, however many rows use it."""

    def __init__(self, exclude: Iterable[Path]) -> None:
        self.parcels: dict[str, Files] = {}
        self._exclude = {path.resolve() for path in exclude}
        self._inputs: dict[str, list[str]] = {}
        self._fingerprint = cache(_fingerprint)
        self._tool_file = cache(self._parcel_tool_file)
        self._check_input = cache(self._parcel_check_input)

    def record(self, goal: Goal) -> dict[str, Any]:
        """The goal as JSON data, with each path as `PARCEL/NAME`."""
        data = goal.model_dump(mode="json", exclude_unset=True)
        try:
            if goal.inputs:
                data["inputs"] = self._starting_inputs(goal)
            if goal.tool_files:
                paths = (goal.folder / Path(name).expanduser() for name in goal.tool_files)
                data["tool_files"] = [self._tool_file(path.resolve()) for path in paths]
            for check, written in zip(goal.checks, data.get("checks", ()), strict=True):
                if check.inputs:
                    found = (p for name in check.inputs for p in find_input(goal.folder, name))
                    written["inputs"] = [name for p in found for name in self._check_input(p)]
        except OSError as error:
            raise SetupError(f"cannot read {error.filename}: {error.strerror}.") from None
        return data

    def require_small(self, record: dict[str, Any]) -> None:
        for files in map(self.parcels.__getitem__, parcels_of(record)):
            if size_of(files) > MAX_PARCEL_BYTES:
                raise SetupError(
                    f'"{next(iter(files))}" is over {MAX_PARCEL_BYTES >> 20} MB, the most that an '
                    "input may be with --db. Split it, or leave --db out."
                )

    def _starting_inputs(self, goal: Goal) -> list[str]:
        same_files = repr((goal.inputs, [check.inputs for check in goal.checks]))
        if same_files not in self._inputs:
            withheld = self._exclude | set(filter(None, [goal.source]))
            planned = planned_files(goal, Path(os.devnull), withheld, in_place=False)
            files = ((name, it) for name, (it, _) in planned.items() if isinstance(it, Path))
            self._inputs[same_files] = self._parcel_each("input", files)
        return self._inputs[same_files]

    def _parcel_check_input(self, path: Path) -> list[str]:
        return self._parcel_each("check", walk_input(path, landing_name(path), self._exclude))

    def _parcel_tool_file(self, path: Path) -> str:
        return f"{self._parcel('tool', {path.name: path} | _imported_neighbours(path))}/{path.name}"

    def _parcel_each(self, role: str, files: Iterable[tuple[str, Path]]) -> list[str]:
        """A parcel for each top-level name, so that rows share the ones they have in common."""
        groups: dict[str, dict[str, Path]] = {}
        for name, path in files:
            groups.setdefault(name.partition("/")[0], {})[name] = path
        return [f"{self._parcel(role, group)}/{top}" for top, group in groups.items()]

    def _parcel(self, role: str, files: Files) -> str:
        name = digest([role, {name: self._fingerprint(path) for name, path in files.items()}])
        self.parcels[name] = files
        return name


def parcels_of(record: dict[str, Any]) -> list[str]:
    paths = [*record.get("inputs", ()), *record.get("tool_files", ())]
    paths += [path for check in record.get("checks", ()) for path in check.get("inputs", ())]
    return list(dict.fromkeys(path.partition("/")[0] for path in paths))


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


def unship(job: Job, depot: Path, fetch: Callable[[str], bytes]) -> Goal:
    """The job's goal, with its files unpacked under `depot`."""
    if job.goal is None:
        raise SetupError("This row was queued without --db, so it carries no goal.")
    for name in job.parcels:
        if not (depot / name).is_dir():
            unpack(fetch(name), depot / name, MAX_PARCEL_BYTES)
    return from_record(job.goal | {"source": None, "folder": str(depot)})


def forget_other_tool_files(goal: Goal) -> None:
    """A module that came with an earlier batch must not stand in for this one's of that name."""
    own = {goal.folder / name.partition("/")[0] for name in goal.tool_files}
    others = [p for p in sys.path if own and Path(p).parent == goal.folder and Path(p) not in own]
    for folder in others:
        sys.path.remove(folder)
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(folder):
                del sys.modules[name]


def _fingerprint(path: Path) -> str:
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {path.stat().st_mode & 0o100}"


def _imported_neighbours(tool_file: Path) -> dict[str, Path]:
    finder = ModuleFinder([str(tool_file.parent)])
    # A file that does not compile is reported when it is loaded.
    with suppress(SyntaxError, ImportError, AttributeError, ValueError):
        finder.run_script(str(tool_file))
    found = (Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"]))
    return {path.relative_to(tool_file.parent).as_posix(): path for path in found}

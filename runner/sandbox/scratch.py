"""Running a command for a workspace: in place where that is safe, else on a scratch copy."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from runner.errors import ToolError
from runner.sandbox.area import Area, file_size, quoted
from runner.sandbox.copies import Copy, can_copy
from runner.sandbox.folder import is_folder, is_link
from runner.sandbox.process import (
    CommandPolicy,
    CommandResult,
    Job,
    execute,
    join_lines,
    scratch_folder,
)

_PROJECT_FILES = (
    ".git", "Cargo.toml", "conftest.py", "go.mod", "package.json", "pyproject.toml", "pytest.ini",
    "setup.cfg", "setup.py", "tox.ini",
)  # fmt: skip
_MAX_MASKS = 200
_SEARCHABLE = 0o500


class Site(Protocol):
    """What commands need of a `Workspace`, which itself runs them."""

    area: Area
    withheld: set[Path]
    read_only: tuple[str, ...]
    commands: CommandPolicy | None
    quota_bytes: int
    room: int

    def is_read_only(self, path: str) -> bool: ...
    def quota_advice(self) -> str: ...
    def touch(self, path: str) -> None: ...
    def grow(self, size: int) -> None: ...


async def run_in_workspace(workspace: Site, command: str) -> CommandResult:
    def work(job: Job) -> CommandResult:
        try:
            masked = _masks(workspace.area, job.policy)
            if masked is None:
                return _run_and_bring_back(workspace, job)
            return _run_in_place(workspace, replace(job, masked=masked))
        finally:
            workspace.touch(".")

    return await in_thread(workspace, workspace.commands, command, work)


async def run_on_copy(
    workspace: Site,
    command: str,
    *,
    extra_files: Mapping[str, str] = {},
    extra_inputs: Sequence[Path] = (),
) -> CommandResult:
    """Run a command on a copy that is then thrown away, with extra files laid over the model's."""

    def work(job: Job) -> CommandResult:
        # Planted bytecode would be run in place of the source that is laid over it.
        copy = Copy(workspace.area, job.scratch / "files", leave_out="__pycache__")
        copy.lay_over(extra_files, extra_inputs, workspace.withheld)
        job = replace(job, folder=copy.area.root, protected=[*job.protected, *extra_inputs])
        return _run_within(workspace.quota_bytes, workspace, job)[0]

    return await in_thread(workspace, workspace.commands, command, work)


def run_reading(workspace: Site, job: Job) -> CommandResult:
    """Run a job in place, unable to change anything."""
    hidden = [] if job.policy.sandbox == "none" else workspace.area.hidden_entries()
    masked = [workspace.area.root / found.path for found in hidden if not is_link(found.info)]
    return execute(replace(job, writes=False, masked=masked))


def run_all_or_nothing(workspace: Site, job: Job, succeeded: Callable[[], bool]) -> CommandResult:
    """Run a job on a copy, whose changes count only if it ends well."""
    copy = Copy(workspace.area, job.scratch / "files")
    result, growth = _run_within(workspace.room, workspace, replace(job, folder=copy.area.root))
    if result.exit_code or job.cancelled.is_set() or not succeeded():
        return result
    workspace.touch(".")
    refused = copy.bring_back()
    workspace.grow(growth)
    return _with_note(result, "Not changed, being protected or unreadable:", refused)


async def in_thread(
    workspace: Site,
    policy: CommandPolicy | None,
    command: str | Sequence[str],
    work: Callable[[Job], CommandResult],
) -> CommandResult:
    """Do the work of a job away from the event loop. A cancellation waits for the job's end."""
    cancelled = threading.Event()
    if policy is None:
        raise ToolError("Commands are not enabled in this workspace. Use the other tools.")

    def run() -> CommandResult:
        root, protected = workspace.area.root, workspace.area.protected_anywhere
        try:
            with scratch_folder() as scratch:
                return work(
                    Job(command, policy, scratch, root, root, protected, cancelled=cancelled)
                )
        except OSError as error:
            raise ToolError(f"The command could not be completed: {error.strerror}.") from error

    # A thread of its own, so that a long command never queues behind others.
    pool = ThreadPoolExecutor(1)
    result = asyncio.get_running_loop().run_in_executor(pool, run)
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(result, return_exceptions=True)
        raise


def _masks(area: Area, policy: CommandPolicy) -> list[Path] | None:
    """The paths to mask, or None if the command has to run on a copy."""
    protects = area.own_folder or area.protected
    if policy.sandbox == "landlock":
        return None if protects or (_lies_in_a_project(area) and can_copy(area)) else []
    if policy.sandbox == "none" or not protects:
        return []
    hidden = {found.path: found.info for found in area.hidden_entries()}
    all_exist = all(os.path.lexists(area.root / path) for path in area.protected)
    # Nothing can be mounted on a link, or on what is not there.
    if len(hidden) > _MAX_MASKS or not all_exist or any(map(is_link, hidden.values())):
        return None
    return [area.root / path for path in hidden]


def _lies_in_a_project(area: Area) -> bool:
    """Tools look upwards for their settings, and fail on finding some that they may not read."""
    return any(os.path.lexists(up / name) for up in area.root.parents for name in _PROJECT_FILES)


def _run_in_place(workspace: Site, job: Job) -> CommandResult:
    try:
        result, growth = _run_within(workspace.room, workspace, job)
        workspace.grow(growth)
    finally:
        defused = [] if job.policy.sandbox == "none" else _defuse(workspace.area, job.masked)
    return _with_note(result, "Protected names cannot be created; renamed to", defused)


def _defuse(area: Area, masked: Sequence[Path]) -> list[str]:
    """Rename what a command created under a protected name, which no mount can forbid.

    It is not deleted, because its maker may have been the user, working at the same time.
    """
    renamed = []
    for found in area.hidden_entries():
        if area.hides(found.path) and area.root / found.path not in masked:
            name = f"blocked-{os.urandom(3).hex()}{found.name[:200]}"
            above = found.path.removesuffix(found.name)
            with area.locate(above or ".") as place:
                place.folder.unlock(place.name)
            found.folder.rename(found.name, found.folder, name)
            renamed.append(above + name)
    return renamed


def _run_and_bring_back(workspace: Site, job: Job) -> CommandResult:
    copy = Copy(workspace.area, job.scratch / "files")
    room = workspace.room
    result, growth = _run_within(room, workspace, replace(job, folder=copy.area.root))
    if growth > max(room, 0):
        return replace(result, output=join_lines(result.output, "[Its changes were dropped.]"))
    refused = copy.bring_back()
    workspace.grow(growth)
    return _with_note(result, "Not changed, being protected or unreadable:", refused)


def _run_within(room: int, workspace: Site, job: Job) -> tuple[CommandResult, int]:
    """Run a job whose folder may grow by `room`, and return its result and the growth."""
    area = workspace.area if job.folder == workspace.area.root else Area(job.folder)
    sizes = [file_size(found.info) for found in area.walk()]
    before, temp, advice = sum(sizes), Area(job.scratch / "tmp"), workspace.quota_advice()

    def objection() -> str | None:
        over = area.size() - before > max(room, 0) or temp.size() > workspace.quota_bytes
        return advice if over else None

    # No file can outgrow the quota between two measurements, and once it is spent none can grow.
    file_bytes = room + max(sizes, default=0) if room > 0 else 0
    result = execute(replace(job, file_bytes=file_bytes, objection=objection))
    growth = _reopen_and_measure(area, job.masked) - before
    if (
        growth >= room
        and (result.exit_code or growth > max(room, 0))
        and advice not in result.output
    ):
        output = join_lines(result.output, f"[Out of room: {advice}]")
        result = replace(result, exit_code=result.exit_code or 1, output=output)
    return result, growth


def _reopen_and_measure(area: Area, masked: Sequence[Path]) -> int:
    """A folder's size, once it is readable all through: nothing may hide from quota or snapshot."""
    if (mode := area.root.stat().st_mode) & _SEARCHABLE != _SEARCHABLE:
        area.root.chmod(mode | 0o700)
    size = 0
    for path, folder, name, info in area.walk():
        size += file_size(info)
        closed = is_folder(info) and info.st_mode & _SEARCHABLE != _SEARCHABLE
        if closed and area.root / path not in masked:
            folder.unlock(name)
    return size


def _with_note(result: CommandResult, note: str, paths: list[str]) -> CommandResult:
    if not paths:
        return result
    names = ", ".join(map(quoted, paths[:5])) + (" and more" if len(paths) > 5 else "")
    return replace(result, output=join_lines(result.output, f"[{note} {names}]"))

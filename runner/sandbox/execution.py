"""Running a command for a workspace: in place where that is safe, else on a scratch copy."""

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from runner.errors import ToolError
from runner.files.copies import Copy, Merge, TooLarge, bulky_paths
from runner.files.folder import Folder, is_folder, is_link
from runner.files.inputs import landing_name
from runner.files.paths import Area, Found, ancestors, file_size, quoted
from runner.sandbox import access
from runner.sandbox.process import (
    CommandPolicy,
    CommandResult,
    Job,
    execute,
    join_lines,
    scratch_folder,
)
from runner.sandbox.project import equipped
from runner.sandbox.supervisor.program import STAND_INS
from runner.threads import stoppable

_PROJECT_FILES = (
    ".git", "Cargo.toml", "conftest.py", "go.mod", "package.json", "pyproject.toml", "pytest.ini",
    "setup.cfg", "setup.py", "tox.ini",
)  # fmt: skip
_MAX_MASKS = 200
_SEARCHABLE = 0o500
_READ_ONLY = "{} is read-only in this goal, and was left as it was. Write to another file."
_DENIED = re.compile(
    r"Read-only file|Permission denied|not permitted|resource busy|E(ROFS|ACCES|BUSY)"
)
# Other programs, and code that looks for links, would take a stand-in for a link.
_SEES_LINKS = re.compile(r"subprocess|system\(|popen|symlink")


class Site(Protocol):
    """What commands need of a `Workspace`, which itself runs them."""

    area: Area
    withheld: set[Path]
    commands: CommandPolicy | None
    quota_bytes: int

    @property
    def read_only(self) -> tuple[str, ...]: ...
    @property
    def room(self) -> int: ...
    def is_read_only(self, path: str) -> bool: ...
    def quota_advice(self) -> str: ...
    def touch(self, path: str) -> None: ...
    def grow(self, size: int) -> None: ...
    def discarding(self, path: str, replacement: Path | None) -> None: ...


async def run_in_workspace(workspace: Site, command: str) -> CommandResult:
    return await in_thread(workspace, workspace.commands, command, partial(_run_command, workspace))


async def run_on_copy(
    workspace: Site,
    command: str,
    *,
    extra_files: Mapping[str, str] = {},
    extra_inputs: Sequence[Path] = (),
) -> CommandResult:
    """Run a command on a copy that is then thrown away, with extra files laid over the model's."""

    def work(job: Job) -> CommandResult:
        names = [landing_name(path) for path in extra_inputs]
        loose = [child.name for p in extra_inputs if not landing_name(p) for child in p.iterdir()]
        return _run_on_a_copy(
            workspace,
            replace(job, protected=[*job.protected, *extra_inputs]),
            command,
            laid=[*(Path(name).as_posix().split("/")[0] for name in extra_files), *names, *loose],
            lay_over=lambda copy: copy.lay_over(extra_files, extra_inputs, workspace.withheld),
        )[0]

    return await in_thread(workspace, workspace.commands, command, work)


def run_reading(workspace: Site, job: Job) -> CommandResult:
    """Run a program in place, unable to change anything."""
    masked = _masks(workspace.area, job.policy)
    return execute(equipped(workspace.area, replace(job, writes=False, masked=masked)))


def run_all_or_nothing(
    workspace: Site, job: Job, text: str, succeeded: Callable[[], bool]
) -> CommandResult:
    """Run a program, whose `text` may name paths, on a copy that counts only if it ends well."""
    result, merge, growth = _run_on_a_copy(workspace, job, text)
    if result.exit_code or job.cancelled.is_set() or not succeeded():
        return result
    if merge.read_only:
        return _with_note(
            replace(result, exit_code=1), _READ_ONLY + " Nothing was changed.", merge.read_only
        )
    return _bring_back(workspace, result, merge, growth, job.cancelled)


async def in_thread(
    workspace: Site,
    policy: CommandPolicy | None,
    command: str | Sequence[str],
    work: Callable[[Job], CommandResult],
) -> CommandResult:
    """Do the work of a job away from the event loop. A cancellation waits for the job's end."""
    if policy is None:
        raise ToolError("Commands are not enabled in this workspace. Use the other tools.")

    def run(cancelled: threading.Event) -> CommandResult:
        root, protected = workspace.area.root, workspace.area.protected_anywhere
        try:
            with scratch_folder() as scratch:
                return work(
                    Job(command, policy, scratch, root, root, protected, cancelled=cancelled)
                )
        except OSError as error:
            raise ToolError(f"The command could not be completed: {error.strerror}.") from error

    return await stoppable(run)


def _run_command(workspace: Site, job: Job) -> CommandResult:
    area, sandbox = workspace.area, job.policy.sandbox
    hidden = list(area.hidden_entries()) if sandbox == "bubblewrap" else []
    if sandbox == "landlock":
        needs_copy = bool(area.own_folder or area.protected or workspace.read_only)
    else:
        # Nothing can be mounted on a link, or on what is not there.
        needs_copy = sandbox == "bubblewrap" and (
            len(hidden) > _MAX_MASKS
            or any(is_link(found.info) for found in hidden)
            or not all(os.path.lexists(area.root / path) for path in area.protected)
        )
    # Only on a copy can a command's changes be told from those that the user makes meanwhile.
    is_shared = area.own_folder and sandbox != "none"
    in_project = sandbox == "landlock" and _lies_in_a_project(area)
    if needs_copy or is_shared or in_project or workspace.read_only:
        try:
            return _run_and_bring_back(workspace, job)
        except TooLarge:
            fixed = _read_only_entries(workspace)
            can_mount = sandbox == "bubblewrap" and len(fixed) <= _MAX_MASKS
            if needs_copy or (fixed and not can_mount) or any(map(Path.is_symlink, fixed)):
                raise
            _reset(job.scratch)
            job = replace(job, lent=[(path, path) for path in fixed])
    return _run_in_place(workspace, replace(job, masked=[area.root / f.path for f in hidden]))


def _read_only_entries(workspace: Site) -> list[Path]:
    paths = {found.path for found in workspace.area.walk() if workspace.is_read_only(found.path)}
    return [workspace.area.root / p for p in sorted(paths) if paths.isdisjoint(ancestors(p))]


def _masks(area: Area, policy: CommandPolicy) -> list[Path]:
    """A protected link needs no mask, since what it leads to is judged by its own path."""
    hidden = [] if policy.sandbox == "none" else area.hidden_entries()
    return [area.root / found.path for found in hidden if not is_link(found.info)]


def _lies_in_a_project(area: Area) -> bool:
    """Tools look upwards for their settings, and fail on finding some that they may not read."""
    return any(os.path.lexists(up / name) for up in area.root.parents for name in _PROJECT_FILES)


def _run_in_place(workspace: Site, job: Job) -> CommandResult:
    try:
        result, growth = _run_within(workspace.room, workspace, equipped(workspace.area, job))
        workspace.grow(growth)
    finally:
        workspace.touch(".")
        defused = [] if job.policy.sandbox == "none" else _defuse(workspace.area, job.masked)
    return _with_note(result, "Protected names cannot be created; renamed to {}", defused)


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
    result, merge, growth = _run_on_a_copy(workspace, job, str(job.command))
    if growth > max(workspace.room, 0):
        return replace(result, output=join_lines(result.output, "[Its changes were dropped.]"))
    if merge.read_only:
        result = replace(result, exit_code=result.exit_code or 1)
    return _bring_back(workspace, result, merge, growth)


def _run_on_a_copy(
    workspace: Site,
    job: Job,
    text: str,
    lay_over: Callable[[Copy], None] | None = None,
    laid: Sequence[str] = (),
) -> tuple[CommandResult, Merge, int]:
    """The result, the changes and the growth. It is run again if it needed what was only lent.

    `text` is searched for the names of what it will need. A check has files to `lay_over` the copy,
    in the `laid` places.
    """
    area, is_program = workspace.area, not isinstance(job.command, str)
    bulky = bulky_paths(area, workspace.is_read_only)
    bulky = {path: bulky[path] for path in bulky if path.split("/")[0] not in laid}
    always = [path for path in bulky if bulky[path]]
    # With a network, a second try could repeat what the first did out there.
    unnamed = [p for p in bulky if not (bulky[p] or job.policy.network or _names(text, p))]
    stand_ins = is_program and not _SEES_LINKS.search(text)

    def attempt(lend: list[str], stand_ins: bool) -> tuple[CommandResult, Merge, int, list[str]]:
        _reset(job.scratch)
        copy = Copy(
            area,
            job.scratch / "files",
            mounts=job.policy.sandbox == "bubblewrap",
            lend=lend,
            stand_ins=stand_ins,
            # Planted bytecode would be run in place of the source that is laid over it.
            leave_out="__pycache__" if lay_over else "",
        )
        if lay_over:
            lay_over(copy)
        on_copy = replace(
            job,
            folder=copy.area.root,
            lent=copy.lent,
            masked=_masks(area, job.policy) if copy.lent else [],
            environment={STAND_INS: f"{copy.originals}/"} if is_program and copy.lent else {},
        )
        on_copy = equipped(
            workspace.area, on_copy, unlisted=lend, use_venv=area.own_folder or not lay_over
        )
        merge = Merge(copy, workspace.is_read_only)
        room = workspace.quota_bytes if lay_over else workspace.room
        result, growth = _run_within(room, workspace, on_copy, copy.weigh)
        merge.compare()
        denied = "\n".join(filter(_DENIED.search, result.output.splitlines()))
        lent = [*lend, *copy.stand_ins.values()] if denied or merge.protected else []
        missed = [path for path in lent if path in merge.protected or _names(denied, path)]
        # Bubblewrap leaves its mount points behind where Python lies in the workspace.
        shown = access.readable_paths(job.readable) if merge.protected else []
        merge.protected = [
            path
            for path in merge.protected
            if not any(p.is_relative_to(area.root / path) for p in shown)
        ]
        return result, merge, growth, missed

    try:
        result, merge, growth, missed = attempt([*always, *unnamed], stand_ins)
    except TooLarge:
        result, merge, growth, missed = attempt(list(bulky), is_program)
    else:
        if set(missed) - set(always) and not (job.cancelled.is_set() or job.policy.network):
            lend = [*always, *(path for path in unnamed if path not in missed)]
            result, merge, growth, missed = attempt(lend, stand_ins and set(missed) <= set(bulky))
    note = "{} can be read here, but not changed."
    return _with_note(result, note, [p for p in missed if p not in merge.protected]), merge, growth


def _names(text: str, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))


def _reset(scratch: Path) -> None:
    with Folder.open(scratch) as folder:
        for name in folder.names():
            folder.remove_tree(name)
        folder.make_folder("tmp")


def _run_within(
    room: int,
    workspace: Site,
    job: Job,
    weigh: Callable[[Found], int] = lambda found: file_size(found.info),
) -> tuple[CommandResult, int]:
    """Run a job whose folder may grow by `room`, and return its result and the growth."""
    area = workspace.area if job.folder == workspace.area.root else Area(job.folder)
    sizes = [weigh(found) for found in area.walk()]
    before, temp, advice = sum(sizes), Area(job.scratch / "tmp"), workspace.quota_advice()

    def objection() -> str | None:
        growth = sum(map(weigh, area.walk())) - before
        over = growth > max(room, 0) or temp.size() > workspace.quota_bytes
        return advice if over else job.objection()

    # No file can outgrow the quota between two measurements, and once it is spent none can grow.
    file_bytes = room + max(sizes, default=0) if room > 0 else 0
    result = execute(replace(job, file_bytes=file_bytes, objection=objection))
    growth = _reopen_and_measure(area, job.masked, weigh) - before
    if (
        growth >= room
        and (result.exit_code or growth > max(room, 0))
        and advice not in result.output
    ):
        output = join_lines(result.output, f"[Out of room: {advice}]")
        result = replace(result, exit_code=result.exit_code or 1, output=output)
    return result, growth


def _reopen_and_measure(area: Area, masked: Sequence[Path], weigh: Callable[[Found], int]) -> int:
    """A folder's size, once it is readable all through: nothing may hide from quota or snapshot."""
    if (mode := area.root.stat().st_mode) & _SEARCHABLE != _SEARCHABLE:
        area.root.chmod(mode | 0o700)
    size = 0
    for found in area.walk():
        path, folder, name, info = found
        size += weigh(found)
        closed = is_folder(info) and info.st_mode & _SEARCHABLE != _SEARCHABLE
        if closed and area.root / path not in masked:
            folder.unlock(name)
    return size


def _bring_back(
    workspace: Site,
    result: CommandResult,
    merge: Merge,
    growth: int,
    cancelled: threading.Event | None = None,
) -> CommandResult:
    carried = merge.apply(workspace.discarding, cancelled)
    for change in carried.changes:
        workspace.touch(change.path)
    workspace.grow(growth)
    for note, paths in (
        ("Not changed, being protected or unreadable: {}", merge.protected),
        (_READ_ONLY, merge.read_only),
        ("The user changed {} meanwhile, so that was not deleted.", carried.left),
        ("The user changed {} meanwhile. Both versions are kept.", [*carried.beside]),
        ("Theirs is in place, and yours is {}. Tell the user.", [*carried.beside.values()]),
    ):
        result = _with_note(result, note, paths)
    return result


def _with_note(result: CommandResult, note: str, paths: list[str]) -> CommandResult:
    if not paths:
        return result
    names = ", ".join(map(quoted, paths[:5])) + (" and more" if len(paths) > 5 else "")
    return replace(result, output=join_lines(result.output, f"[{note.format(names)}]"))

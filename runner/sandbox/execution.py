"""Running a job for a workspace: on a scratch copy, unless nothing there needs guarding."""

import os
import re
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from runner.errors import ToolError
from runner.files.confined import ConfinedFiles
from runner.files.copies import Copy, Merge, TooLarge, bulky_paths
from runner.files.folder import Folder, is_folder, is_link
from runner.files.inputs import landing_name
from runner.files.paths import Area, Found, file_size, quoted
from runner.sandbox import access
from runner.sandbox.commands import (
    CommandJob,
    CommandPolicy,
    CommandResult,
    execute,
    join_lines,
    scratch_folder,
)
from runner.sandbox.git_view import asked_for_git, with_git
from runner.sandbox.project import equipped
from runner.sandbox.supervisor.program import STAND_INS
from runner.threads import stoppable

_PROJECT_FILES = (
    ".git", "Cargo.toml", "conftest.py", "go.mod", "package.json", "pyproject.toml", "pytest.ini",
    "setup.cfg", "setup.py", "tox.ini",
)  # fmt: skip
_SEARCHABLE = 0o500
_CHANNELS = (stat.S_IFSOCK, stat.S_IFIFO)
_READ_ONLY = "{} is read-only in this goal, and was left as it was. Write to another file."
_DENIED = re.compile(
    r"Read-only file|Permission denied|not permitted|resource busy|E(ROFS|ACCES|BUSY)"
)
# Other programs, and code that looks for links, would take a stand-in for a link.
_SEES_LINKS = re.compile(r"subprocess|system\(|popen|symlink")


@dataclass(frozen=True)
class _Overlay:
    """What a check lays over its copy."""

    files: Mapping[str, str]
    inputs: Sequence[Path]

    def top_names(self) -> set[str]:
        names = {Path(name).as_posix().split("/")[0] for name in self.files}
        for path in self.inputs:
            name = landing_name(path)
            names.update([name] if name else (child.name for child in path.iterdir()))
        return names


@dataclass(frozen=True)
class _Savings:
    """What a copy does without."""

    lent: Collection[str]
    for_speed: Collection[str]
    """Those of the lent paths that could be copied after all."""
    stand_ins: bool
    waits_for_git: bool
    """A long history is left out until the job runs `git`."""

    def giving_up(self, missed: Collection[str], asked_for_git: bool) -> "_Savings":
        lent = [path for path in self.lent if not (path in missed and path in self.for_speed)]
        stand_ins = self.stand_ins and all(path in self.lent for path in missed)
        return _Savings(lent, self.for_speed, stand_ins, self.waits_for_git and not asked_for_git)


@dataclass(frozen=True)
class _Rehearsal:
    """What a job did on a copy."""

    result: CommandResult
    merge: Merge
    growth: int
    missed: list[str]
    """What it could not change, as that was only lent."""


async def in_thread(
    workspace: ConfinedFiles,
    policy: CommandPolicy | None,
    command: str | Sequence[str],
    work: Callable[[CommandJob], CommandResult],
) -> CommandResult:
    """Do the work of a job away from the event loop. A cancellation waits for the job's end."""
    if policy is None:
        raise ToolError("Commands are not enabled in this workspace. Use the other tools.")

    def run(cancelled: threading.Event) -> CommandResult:
        root, protected = workspace.area.root, workspace.area.protected_anywhere
        try:
            with scratch_folder() as scratch:
                return work(
                    CommandJob(command, policy, scratch, root, root, protected, cancelled=cancelled)
                )
        except OSError as error:
            raise ToolError(f"The command could not be completed: {error.strerror}.") from error

    return await stoppable(run)


def run_command(workspace: ConfinedFiles, job: CommandJob) -> CommandResult:
    """Run a shell command, whose changes count however it ends."""
    area, sandbox = workspace.area, job.policy.sandbox
    # Only on a copy can a command's changes be told from the user's, and be refused one by one.
    is_guarded = sandbox != "none" and (area.own_folder or area.protected)
    if is_guarded or workspace.read_only:
        return _run_and_bring_back(workspace, job)
    if sandbox == "landlock" and _lies_in_a_project(area):
        with suppress(TooLarge):
            return _run_and_bring_back(workspace, job)
        _reset(job.scratch)
    try:
        result, growth = _run_within(workspace.room, workspace, equipped(area, job))
    finally:
        workspace.touch(".")
    workspace.grow(growth)
    return result


def run_check(
    workspace: ConfinedFiles, job: CommandJob, files: Mapping[str, str], inputs: Sequence[Path]
) -> CommandResult:
    job = replace(job, protected=[*job.protected, *inputs])
    return _run_on_a_copy(workspace, job, str(job.command), _Overlay(files, inputs)).result


def run_reading(workspace: ConfinedFiles, job: CommandJob) -> CommandResult:
    """Run a program in place, unable to change anything."""
    masked = _masks(workspace.area, job.policy)
    return execute(equipped(workspace.area, replace(job, writes=False, masked=masked)))


def run_all_or_nothing(
    workspace: ConfinedFiles, job: CommandJob, text: str, succeeded: Callable[[], bool]
) -> CommandResult:
    """Run a program, whose `text` may name paths, on a copy that counts only if it ends well."""
    ran = _run_on_a_copy(workspace, job, text)
    if ran.result.exit_code or job.cancelled.is_set() or not succeeded():
        return ran.result
    if ran.merge.read_only:
        note = _READ_ONLY + " Nothing was changed."
        return _with_note(replace(ran.result, exit_code=1), note, ran.merge.read_only)
    return _bring_back(workspace, ran, job.cancelled)


def _masks(area: Area, policy: CommandPolicy) -> list[Path]:
    """A protected link needs no mask, since what it leads to is judged by its own path."""
    hidden = [] if policy.sandbox == "none" else area.hidden_entries()
    return [area.root / found.path for found in hidden if not is_link(found.info)]


def _channels(area: Area) -> list[Path]:
    """The user's sockets and pipes, which would still take messages where they are only lent."""
    entries = area.walk() if area.own_folder else []
    return [area.root / f.path for f in entries if stat.S_IFMT(f.info.st_mode) in _CHANNELS]


def _lies_in_a_project(area: Area) -> bool:
    """Tools look upwards for their settings, and fail on finding some that they may not read."""
    return any(os.path.lexists(up / name) for up in area.root.parents for name in _PROJECT_FILES)


def _run_and_bring_back(workspace: ConfinedFiles, job: CommandJob) -> CommandResult:
    ran = _run_on_a_copy(workspace, job, str(job.command))
    if ran.growth > max(workspace.room, 0):
        output = join_lines(ran.result.output, "[Its changes were dropped.]")
        return replace(ran.result, output=output)
    result = _bring_back(workspace, ran)
    is_partly_refused = ran.merge.read_only or set(ran.missed) & set(ran.merge.protected)
    return replace(result, exit_code=result.exit_code or 1) if is_partly_refused else result


def _run_on_a_copy(
    workspace: ConfinedFiles, job: CommandJob, text: str, overlay: _Overlay | None = None
) -> _Rehearsal:
    """It is run again if it needed what the copy did without. `text` may name what it needs."""
    choices = _savings(workspace, job, text, overlay)
    usual = next(choices)
    savings, ran = _first_that_fits(workspace, job, chain([usual], choices), overlay)
    could_copy_more = savings is usual
    while not (job.cancelled.is_set() or job.policy.network):
        needed = savings.giving_up(ran.missed if could_copy_more else [], asked_for_git(job))
        if needed == savings:
            break
        savings, ran = needed, _rehearse(workspace, job, needed, overlay)
    unchanged = [path for path in ran.missed if path not in ran.merge.protected]
    result = _with_note(ran.result, "{} can be read here, but not changed.", unchanged)
    if job.policy.sandbox != "bubblewrap":
        links = [path for path in savings.lent if path not in usual.lent]
        note = "Too large to copy, and so linked; a search enters it only if it names it: {}"
        result = _with_note(result, note, links)
    return replace(ran, result=result)


def _first_that_fits(
    workspace: ConfinedFiles, job: CommandJob, choices: Iterable[_Savings], overlay: _Overlay | None
) -> tuple[_Savings, _Rehearsal]:
    for savings in choices:
        try:
            return savings, _rehearse(workspace, job, savings, overlay)
        except TooLarge as error:
            refusal = error
    raise refusal


def _savings(
    workspace: ConfinedFiles, job: CommandJob, text: str, overlay: _Overlay | None
) -> Iterator[_Savings]:
    """What a copy usually does without, and then what it may if it would be too large."""
    area, is_program = workspace.area, not isinstance(job.command, str)
    mounts, laid = job.policy.sandbox == "bubblewrap", overlay.top_names() if overlay else set()

    def lendable(may_lend_file: Callable[[str], bool]) -> dict[str, bool]:
        found = bulky_paths(area, may_lend_file)
        return {path: found[path] for path in found if path.split("/")[0] not in laid}

    def may_do_without(path: str) -> bool:
        # With a network, a second try could repeat what the first did out there.
        return not (job.policy.network or _names(text, path))

    bulky, waits_for_git = lendable(workspace.is_read_only), may_do_without("git")
    # Without mounts, what is lent is a link. A search passes over that, so it must not hold data.
    unnoticed = [path for path in bulky if mounts or _holds_libraries(area.root / path)]
    for_speed = [path for path in unnoticed if not bulky[path] and may_do_without(path)]
    lent = [path for path in unnoticed if bulky[path] or path in for_speed]
    yield _Savings(lent, for_speed, is_program and not _SEES_LINKS.search(text), waits_for_git)
    yield _Savings(list(bulky), [], is_program, waits_for_git)
    if mounts and not is_program:
        large = [path for path in lendable(lambda _: True) if path not in bulky]
        unnamed = [path for path in large if not _names(text, path)]
        yield _Savings([*bulky, *unnamed], [], False, waits_for_git)
        yield _Savings([*bulky, *large], [], False, waits_for_git)


def _holds_libraries(path: Path) -> bool:
    return path.name == "node_modules" or (path / "pyvenv.cfg").is_file()


def _rehearse(
    workspace: ConfinedFiles, job: CommandJob, savings: _Savings, overlay: _Overlay | None
) -> _Rehearsal:
    area, is_program = workspace.area, not isinstance(job.command, str)
    _reset(job.scratch)
    copy = Copy(
        area,
        job.scratch / "files",
        mounts=job.policy.sandbox == "bubblewrap",
        lend=savings.lent,
        stand_ins=savings.stand_ins,
        # Planted bytecode would be run in place of the source that is laid over it.
        leave_out="__pycache__" if overlay else "",
    )
    if overlay:
        copy.lay_over(overlay.files, overlay.inputs, workspace.withheld)
    job = replace(
        job,
        folder=copy.area.root,
        lent=copy.lent,
        masked=[*_masks(area, job.policy), *_channels(area)] if copy.lent else [],
        environment={STAND_INS: f"{copy.originals}/"} if is_program and copy.lent else {},
    )
    equipped_job = equipped(area, job, use_venv=area.own_folder or not overlay)
    if not is_program:
        equipped_job = with_git(area, equipped_job, savings.lent, may_wait=savings.waits_for_git)
    merge = Merge(copy, workspace.is_read_only)
    room = workspace.quota_bytes if overlay else workspace.room
    result, growth = _run_within(room, workspace, equipped_job, copy.weigh)
    merge.compare()
    denied = "\n".join(filter(_DENIED.search, result.output.splitlines()))
    lent = [*savings.lent, *copy.stand_ins.values()] if denied or merge.protected else []
    missed = [path for path in lent if path in merge.protected or _names(denied, path)]
    # Bubblewrap leaves its mount points behind where Python lies in the workspace.
    shown = access.readable_paths(job.readable) if merge.protected else []
    merge.protected = [
        path
        for path in merge.protected
        if not any(readable.is_relative_to(area.root / path) for readable in shown)
    ]
    return _Rehearsal(result, merge, growth, missed)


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
    workspace: ConfinedFiles,
    job: CommandJob,
    weigh: Callable[[Found], int] = lambda found: file_size(found.info),
) -> tuple[CommandResult, int]:
    """Run a job whose folder may grow by `room`, and return its result and the growth."""
    area = workspace.area if job.folder == workspace.area.root else Area(job.folder)
    sizes = [weigh(found) for found in area.walk()]
    before, temp, advice = sum(sizes), Area(job.temp), workspace.quota_advice()

    def objection() -> str | None:
        growth = sum(map(weigh, area.walk())) - before
        over = growth > max(room, 0) or temp.size() > workspace.quota_bytes
        return advice if over else job.objection()

    # No file can outgrow the quota between two measurements, and once it is spent none can grow.
    file_bytes = room + max(sizes, default=0) if room > 0 else 0
    result = execute(replace(job, file_bytes=file_bytes, objection=objection))
    growth = _reopen_and_measure(area, weigh) - before
    ran_out = growth > max(room, 0) or (growth >= room and result.exit_code)
    if ran_out and result.stopped_for != advice:
        output = join_lines(result.output, f"[Out of room: {advice}]")
        result = replace(result, exit_code=result.exit_code or 1, output=output)
    return result, growth


def _reopen_and_measure(area: Area, weigh: Callable[[Found], int]) -> int:
    """A folder's size, once it is readable all through: nothing may hide from quota or snapshot."""
    if (mode := area.root.stat().st_mode) & _SEARCHABLE != _SEARCHABLE:
        area.root.chmod(mode | 0o700)
    size = 0
    for found in area.walk():
        size += weigh(found)
        if is_folder(found.info) and found.info.st_mode & _SEARCHABLE != _SEARCHABLE:
            found.folder.unlock(found.name)
    return size


def _bring_back(
    workspace: ConfinedFiles, ran: _Rehearsal, cancelled: threading.Event | None = None
) -> CommandResult:
    result, merge = ran.result, ran.merge
    carried = merge.apply(workspace.discarding, cancelled)
    for change in carried.changes:
        workspace.touch(change.path)
    workspace.grow(ran.growth)
    for note, paths in (
        ("Not changed, being protected, unreadable or too large: {}", merge.protected),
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

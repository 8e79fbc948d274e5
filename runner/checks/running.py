"""Runs a goal's checks. What goes back to the model never holds an expected value."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from runner.charset import BinaryData, decode
from runner.checks.predicates import judge
from runner.errors import SetupError, ToolError
from runner.goal.model import Check, Goal, locate
from runner.goal.paths import covers, is_glob
from runner.sandbox.inputs import find_input
from runner.steplog.verdict import CheckResult

if TYPE_CHECKING:
    from runner.sandbox.workspace import Entry, Workspace

__all__ = ["CheckResult", "baseline", "run_checks"]

MAX_CHECKED_BYTES = 64 * 2**20
_TAIL_CHARACTERS = 1000


def baseline(goal: Goal, workspace: "Workspace") -> dict[str, str]:
    """A digest of each file that an `unchanged` check covers. Take it before the first step."""
    digests: dict[str, str] = {}
    for index, check in enumerate(goal.checks):
        if check.unchanged:
            found = _digests(workspace, check.unchanged)
            if not found and not _entry(workspace, check.unchanged):
                raise SetupError(
                    f'{locate(goal, "checks", index, "unchanged")}: "{check.unchanged}" is not '
                    'among the starting files. Give its name in the workspace, or use "absent".'
                )
            digests |= found
    return digests


async def run_checks(
    goal: Goal,
    workspace: "Workspace",
    *,
    answer: str,
    called: Collection[str],
    baseline: Mapping[str, str],
) -> list[CheckResult]:
    results = []
    for check in goal.checks:
        subject = check.subject
        match check.kind:
            case "answer":
                problem = _sentence("The answer", judge(check, answer))
            case "file":
                problem = _file_problem(check, workspace)
            case "command":
                problem = await _command_problem(goal, check, workspace)
            case "unchanged":
                problem = _change(subject, workspace, baseline)
            case "absent":
                found = next(_matching(workspace, subject), None)
                problem = f"{found.path} must not exist." if found else ""
            case "called":
                used = subject in called or subject == "finish"
                problem = "" if used else f"You have not used {subject} yet."
        results.append(CheckResult(check.kind, subject, not problem, problem, check.hint))
    return results


def _sentence(subject: str, fault: str | None) -> str:
    return f"{subject} {fault}." if fault else ""


def _entry(workspace: "Workspace", path: str) -> "Entry | None":
    try:
        return workspace.stat(path)
    except ToolError:
        return None


def _file_problem(check: Check, workspace: "Workspace") -> str:
    path = check.subject
    entry = _entry(workspace, path)
    if entry is None:
        return f"{path} does not exist."
    if entry.kind == "folder":
        return f"{path} is a folder, not a file."
    try:
        with workspace.open(path) as file:
            if not check.has_predicate:
                return ""
            if entry.size > MAX_CHECKED_BYTES:
                return f"{path} is too large to check."
            text = decode(file.read(MAX_CHECKED_BYTES)).text
    except ToolError:
        return f"{path} is not a file that can be read."
    except BinaryData:
        return f"{path} is not a text file."
    return _sentence(f"The content of {path}", judge(check, text))


def _matching(workspace: "Workspace", pattern: str) -> Iterator["Entry"]:
    """What a name or glob stands for, and all that lies in it."""
    if entry := _entry(workspace, pattern):
        # Entries carry the path that a link leads to; the check speaks of the name it gave.
        yield replace(entry, path=pattern)
        if entry.kind == "folder":
            for inner in workspace.entries(pattern, recursive=True):
                below = PurePosixPath(inner.path).relative_to(entry.path)
                yield replace(inner, path=str(pattern / below))
    elif is_glob(pattern):
        yield from (e for e in workspace.entries(recursive=True) if covers(pattern, e.path))


def _digests(workspace: "Workspace", pattern: str) -> dict[str, str]:
    return {
        entry.path: _digest(workspace, entry)
        for entry in _matching(workspace, pattern)
        # Running a folder's tests leaves bytecode in it, which is nobody's edit.
        if entry.kind != "folder" and "__pycache__" not in entry.path.split("/")
    }


def _digest(workspace: "Workspace", entry: "Entry") -> str:
    try:
        with workspace.open(entry.path) as file:
            digest = hashlib.sha256()
            while block := file.read(2**20):
                digest.update(block)
            return digest.hexdigest()
    except ToolError:
        return f"unreadable {entry.kind}"


def _change(pattern: str, workspace: "Workspace", baseline: Mapping[str, str]) -> str:
    now = _digests(workspace, pattern)
    for path, digest in baseline.items():
        if covers(pattern, path) and now.pop(path, None) != digest:
            fate = "was changed" if _entry(workspace, path) else "is gone"
            return f"{path} {fate}. It must stay as it was at the start."
    # A glob speaks of the files that it matched at the start; a folder, of all its content.
    if now and not is_glob(pattern):
        return f"{min(now)} was added. {pattern} must stay as it was at the start."
    return ""


async def _command_problem(goal: Goal, check: Check, workspace: "Workspace") -> str:
    from runner.sandbox.scratch import run_on_copy

    inputs = []
    for pattern in check.inputs:
        if not (found := find_input(goal.folder, pattern)):
            raise SetupError(f'{locate(goal, "checks")}: "{pattern}" is gone. Put it back.')
        inputs += found
    hidden = bool(check.files or check.inputs)
    try:
        result = await run_on_copy(
            workspace, check.subject, extra_files=check.files, extra_inputs=inputs
        )
    except ToolError as error:
        return "The check command could not run." + ("" if hidden else f" {error}")
    if result.timed_out:
        problem = "The check command took too long."
    elif result.exit_code != 0:
        problem = f"The check command failed with exit status {result.exit_code}."
    else:
        problem = _sentence("The output of the check command", judge(check, result.output))
    shown = not (hidden or check.has_predicate) if check.show_output is None else check.show_output
    if problem and shown and (tail := _tail(result.output, check.subject.strip())):
        return f"{problem} Its output ends:\n{tail}"
    return problem


def _tail(output: str, command: str) -> str:
    """The last of the output, less any line in which a traceback or shell quotes the command."""
    lines = [
        line
        for line in output[-4 * _TAIL_CHARACTERS :].splitlines()
        if not (" " in command and command in line)
        and not (line.startswith(" ") and line.strip() and line.strip() in command)
    ]
    return "\n".join(lines).strip()[-_TAIL_CHARACTERS:]

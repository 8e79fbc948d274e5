"""Tell what kind of chore a goal is, so that the worked examples can be of the same kind.

Only the sorts of its checks and the files that it names count, so this works in any language.
"""

import re
from collections.abc import Iterator
from typing import Literal

from runner.errors import ToolError
from runner.goal.model import Goal
from runner.sandbox.workspace import Workspace

Chore = Literal[
    "look_up",
    "relate",
    "find",
    "extract",
    "combine",
    "change",
    "update",
    "create",
    "move",
    "tools",
    "any",
]

_FILE_NAME = re.compile(r"[\w./-]{1,200}?\.[A-Za-z0-9]{1,8}(?![A-Za-z0-9/]|\.[A-Za-z0-9])")
_SCANNED_CHARS = 4000


def chore_of(goal: Goal, task: str, workspace: Workspace) -> Chore:
    def exists(path: str) -> bool:
        try:
            return workspace.exists(path)
        except ToolError:
            return False

    kinds = {check.kind for check in goal.checks}
    targets = [check.subject for check in goal.checks if check.kind == "file"]
    mentions = _FILE_NAME.findall(task[:_SCANNED_CHARS])
    named = {next(filter(exists, _readings(mention)), "") for mention in mentions} - {""}
    if next(iter(workspace.entries()), None) is None:
        return "create" if targets else "tools"
    if "absent" in kinds and "move_file" in (goal.tools or ()):
        return "move"
    if targets and all(map(exists, targets)):
        return "update" if named - set(targets) else "change"
    if targets:
        return "combine" if len(named) > 1 else "extract"
    if "answer" in kinds:
        return "relate" if len(named) > 1 else "look_up" if named else "find"
    return "any"


def _readings(mention: str) -> Iterator[str]:
    """In a script without spaces, a name may start after any of the letters that precede it."""
    for start in range(len(mention)):
        if not start or not mention[start - 1].isascii():
            yield mention[start:]

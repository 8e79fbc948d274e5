"""Show a person what a call would do."""

import difflib
import json
import re

from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Call

_LARGEST_DIFFED = 1024**2
_NO_LINE_END = "\n\\ No newline at end of file"


def preview(call: Call, workspace: Workspace | None) -> str:
    """Given a workspace, a diff for a write or an edit. Else the whole call, never shortened."""
    diff = workspace and _diff(call, workspace)
    return diff or f"{call.tool} {json.dumps(call.args, ensure_ascii=False, indent=2)}"


def _diff(call: Call, workspace: Workspace) -> str | None:
    path = call.args.get("path")
    if call.tool not in ("write_file", "edit_file", "append_line") or not isinstance(path, str):
        return None
    try:
        entry = workspace.stat(path)
        if not path.isprintable() or (entry and entry.size > _LARGEST_DIFFED):
            return None
        before = _plain(workspace.read_text(path)) if entry else ""
    except ToolError:
        return None
    if (after := _after(call, before)) is None:
        return None
    # Through a link, the file that changes is not the one that the call names.
    name = entry.path if entry else path
    lines = difflib.unified_diff(
        _lines(before), _lines(after), name if entry else "(new file)", name, lineterm="\n"
    )
    return "\n".join(line[:-1] if line.endswith("\n") else line + _NO_LINE_END for line in lines)


def _after(call: Call, before: str) -> str | None:
    """None for an edit that is going to be refused."""
    args = call.args
    if call.tool == "write_file":
        return (before if args.get("append") else "") + _plain(str(args.get("content", "")))
    if call.tool == "append_line":
        line = _plain(str(args.get("line", ""))).strip("\r\n")
        return before + "\n" * (before[-1:] not in "\n") + line + "\n"
    old, new = _plain(str(args.get("old", ""))), _plain(str(args.get("new", "")))
    if not old or (before.count(old) > 1 and not args.get("replace_all")):
        return None
    return before.replace(old, new)


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like, and so hide them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)

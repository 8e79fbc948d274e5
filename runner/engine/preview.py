"""Show a person what a call would do."""

import difflib
import json

from runner.errors import ToolError
from runner.sandbox.workspace import Workspace
from runner.steplog.events import Call

_LARGEST_DIFFED = 1024**2


def preview(call: Call, workspace: Workspace) -> str:
    """A diff for a write or an edit; otherwise the whole call, never shortened."""
    return _diff(call, workspace) or (
        f"{call.tool} {json.dumps(call.args, ensure_ascii=False, indent=2)}"
    )


def _diff(call: Call, workspace: Workspace) -> str | None:
    path, args = call.args.get("path"), call.args
    if call.tool not in ("write_file", "edit_file") or not isinstance(path, str):
        return None
    try:
        entry = workspace.stat(path)
        if entry and entry.size > _LARGEST_DIFFED:
            return None
        before = workspace.read_text(path).replace("\r\n", "\n") if entry else ""
    except ToolError:
        return None
    if "content" in args:
        after = (before if args.get("append") else "") + str(args["content"])
    elif "old" in args and "new" in args:
        after = before.replace(str(args["old"]), str(args["new"]))
    else:
        return None
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), path if entry else "(new file)", path, lineterm=""
    )
    return "\n".join(lines)

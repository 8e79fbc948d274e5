"""The diff that a person is shown before a tool changes a text file."""

import difflib
import re
from collections.abc import Callable
from typing import Any

from runner.errors import ToolError
from runner.files.workspace import Workspace
from runner.toolbox.tool import Preview

_LARGEST_DIFFED = 1024**2
_NO_LINE_END = "\n\\ No newline at end of file"


def as_diff(change: Callable[[str, dict[str, Any]], str | None]) -> Preview:
    """`change` gets the text at `path` and the arguments. None means a refusal."""

    def preview(args: dict[str, Any], workspace: Workspace) -> str | None:
        path = args["path"]
        try:
            entry = workspace.stat(path)
            if not path.isprintable() or (entry and entry.size > _LARGEST_DIFFED):
                return None
            before = _plain(workspace.read_text(path)) if entry else ""
        except ToolError:
            return None
        if (after := change(before, {key: _plain(value) for key, value in args.items()})) is None:
            return None
        # Through a link, the file that changes is not the one that the call names.
        name = entry.path if entry else path
        lines = difflib.unified_diff(
            _lines(before), _lines(after), name if entry else "(new file)", name, lineterm="\n"
        )
        return "\n".join(
            line[:-1] if line.endswith("\n") else line + _NO_LINE_END for line in lines
        )

    return preview


def _plain(value: Any) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at form feeds and the like, and so hide them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)

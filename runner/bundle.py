"""The built-in tools and example goals: inside the wheel, or beside a checkout.

The tools are known by name here, so that a goal can be validated without importing any of them.
"""

import re
from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

TOOLS_DIR = _ROOT / "tools"
GOALS_DIR = _ROOT / "goals"

_TOOL = re.compile(r"^@tool\b.*?^(?:async )?def (\w+)", re.MULTILINE | re.DOTALL)

DEFAULT_TOOLS = (
    "query_tables",
    "edit_table",
    "run_python",
    "list_files",
    "read_files",
    "write_file",
    "edit_file",
    "append_line",
    "search_files",
)
BULK_TOOLS = (
    "move_files",
    "rename_files",
    "delete_files",
    "delete_copies",
    "replace_in_files",
    "fill_template",
)
"""They join the default tools where a small model is to change many files."""
WEB_TOOLS = ("fetch_url", "download_file")
"""They join the default tools where the request names a URL, or the web can be searched."""
SEARCH_TOOL = "search_web"
DELEGATE_TOOL = "delegate"
_FILES = {
    name: file.name
    for file in sorted(TOOLS_DIR.glob("*.py"))
    for name in _TOOL.findall(file.read_text("utf-8"))
}
BUILTIN_TOOLS = {name: _FILES[name] for name in (*DEFAULT_TOOLS, *_FILES)}
"""Each tool's file in `tools/`, the default tools first."""


def bundled_goals() -> dict[str, Path]:
    """The example goals, then the suite's, by name."""
    files = [*sorted(GOALS_DIR.glob("*.yaml")), *sorted(GOALS_DIR.glob("suite/*.yaml"))]
    return {file.stem: file for file in files}

"""The built-in tools by name, so that a goal can be validated without importing any of them."""

import re

from runner.bundle import TOOLS_DIR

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
_FILES = {
    name: file.name
    for file in sorted(TOOLS_DIR.glob("*.py"))
    for name in _TOOL.findall(file.read_text("utf-8"))
}
BUILTIN_TOOLS = {name: _FILES[name] for name in (*DEFAULT_TOOLS, *_FILES)}
"""Each tool's file in `tools/`, the default tools first."""

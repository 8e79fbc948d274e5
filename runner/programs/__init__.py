"""What runs inside the sandbox, in a process of its own: a model's query or script."""

import re

SCRIPT = "<script>"
"""The name of the file that the code of a script seems to be in."""
QUERY_IMPORTS = (
    "runner.programs.query",
    "duckdb",
    "runner.formats.tables.sql.execution",
    "runner.formats.tables.saving",
)
_FRAME_IMPORTS = ("runner.programs.frames", "duckdb")


def script_imports(code: str) -> tuple[str, ...]:
    """What is worth keeping loaded for this script and the next."""
    has_frames = re.search(r"\bpd\b|pandas|read_table|write_table", code)
    return ("runner.programs.script", *(_FRAME_IMPORTS if has_frames else ()))

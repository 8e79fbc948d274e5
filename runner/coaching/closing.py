"""A small model attends to what came last, so that is where it is told what to do next."""

import re
from collections.abc import Sequence

from runner.checks.files import NAMED_OUTPUT
from runner.formats.sketches import Profile
from runner.formats.tables import is_table
from runner.steplog.events import ToolSpec

_LAST_RESTART = 3
_COLUMNS = re.compile(r"with (?:the )?columns:? ((?:\w+, )*\w+,? and \w+|(?:\w+, )+\w+)(?:\.|$)")
_MANY_OUTPUTS = re.compile(
    r"(?i)\b(?:file|sheet|csv|workbook)s? (?:for each|for every|per)\b[^.]* folder"
    r"|\bsplit \S+\.\w+"
)


def closing_line(
    kind: str,
    protocol: str,
    tools: Sequence[ToolSpec],
    profile: Profile,
    task: str,
    restarts: int = 0,
) -> str:
    """What ends the task: a call for a program, unless the inputs are too short to need one."""
    new = {name for name in NAMED_OUTPUT.findall(task) if name not in profile.text}
    output = new.pop() if len(new) == 1 else ""
    if kind == "notes" and profile.whole_files:
        # Free to choose, the model "opens" a file by editing it.
        usual = "Answer a question with finish. Edit a file only if the task says so."
        # A file that is only named may be a missing input, which must not be made up.
        is_wanted = output and re.search(
            rf"\b(?:to|into|as|called|file,) {re.escape(output)}", task
        )
        return f"You have seen all of the files. {f'Write {output}.' if is_wanted else usual}"
    if kind in ("notes", "any") or protocol != "text":
        return ""
    offered = [tool.language for tool in tools if tool.language]
    has_bulk = kind == "changes" and any(tool.bulk for tool in tools)
    if has_bulk and (restarts != 2 or "python" not in offered):
        return "Reply with one JSON action."
    has_table = profile.tables or any(map(is_table, profile.whole_files))
    # Restarts take turns with the language, since the model repeats its mistake in one.
    # A script would parse documents anew, where their listing has the values.
    has_listing = any(table.kind == "listing" for table in profile.tables)
    is_scripts_turn = restarts == _LAST_RESTART if has_listing else restarts % 2
    suits_sql = (
        kind == "tables" and has_table and not (is_scripts_turn or _MANY_OUTPUTS.search(task))
    )
    if "sql" not in offered or ("python" in offered and not suits_sql):
        judging = " Judge the texts with ask_each." * (kind == "judgement")
        return f"Reply with a line of plan, then a ```python block.{judging}" * bool(offered)
    # Left to itself, the model writes the right query, and neither names nor saves its columns.
    saved = f" save_as={output}" if output else ""
    there = {column.name.lower() for column in profile.columns}
    columns = ", ".join("... AS " * (n.lower() not in there) + n for n in stated_columns(task))
    selected = f" Select {columns}." * bool(saved and columns)
    unions = [table.table for table in profile.tables if table.kind == "files" and table.table]
    combined = f" FROM {unions[0]} gives the rows of all the files." if unions else ""
    return f"Reply with a line of plan, then a ```sql{saved} block.{selected}{combined}"


def stated_columns(task: str) -> list[str]:
    """As in "with the columns month (like 2026-03) and spent." Empty unless that is plain."""
    listed = _COLUMNS.findall(re.sub(r" \([^()]*\)", "", " ".join(task.split())))
    return re.split(r",? and |, ", listed[0]) if len(listed) == 1 else []

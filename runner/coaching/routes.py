"""Which kind of chore a goal is, and the closing line that sends the model down its one route.

Offered several routes, a small model takes the one that it knows best, whether it fits or not.
The cues are English. A goal with none is sorted by its files alone.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from runner.checks.files import NAMED_OUTPUT, unmade_output
from runner.errors import ToolError
from runner.files.confined import Entry
from runner.files.ignoring import visible_entries
from runner.formats.profile import SHOWN_WHOLE, sampled_listing
from runner.formats.sketches import Profile
from runner.formats.tables import Tables, has_rows, is_table
from runner.sandbox.workspace import Workspace
from runner.steplog.events import ToolSpec

_FEW_FILES = 12
_LONGEST_TEMPLATE = 100_000
_NAMED_FILE = re.compile(r"\S+\.\w{2,4}\b")
_CHANGES_FILES = re.compile(
    r"(?i)\b(?:(?:mov|renam|delet|remov|replac|organi[sz]|archiv|updat|chang)(?:e|ing)"
    r"|tidy|flatten|get rid|clea[nr] (?:up|out)|(?:sort|put|file|gather)\b[^.]* (?:sub)?folders?)\b"
)
_PLACEHOLDER = re.compile(rb"\{\{? ?\w[\w ]* ?\}|<<\w[\w ]*>>|\[[A-Z][\w ]*\]")
_CHOICES = re.compile(r"\(\w[\w ,]* or \w[\w ]*\)")
_JUDGING = re.compile(
    r"(?i)\b(?:whether|decide|classif\w+|categori\w+|label|tag|sentiment|one of|assign|each)\b"
    r"[^?]* or \w"
)
_ABOUT_WHOLE_FILES = re.compile(
    r"(?i)\b(?:file ?names?|names of|(?:which|how many) (?:of|files))\b"
)
_FILE_WORDS = {"file", "filename", "bytes", "type"}
_LAST_RESTART = 3
_COLUMNS = re.compile(r"with (?:the )?columns:? ((?:\w+, )*\w+,? and \w+|(?:\w+, )+\w+)(?:\.|$)")
_MANY_OUTPUTS = re.compile(
    r"(?i)\b(?:file|sheet|csv|workbook)s? (?:for each|for every|per)\b[^.]* folder"
    r"|\bsplit \S+\.\w+"
)


def kind_of(workspace: Workspace, task: str) -> str:
    """A few short `notes`, `changes` to many files, `judgement` of each text, `tables` that SQL
    can query, or `folders` that need a script.
    """
    files = list(islice((e for e in visible_entries(workspace) if e.kind == "file"), 1000))
    tables = [file.path for file in files if has_rows(file.path)]
    output, words = unmade_output(task, workspace), _NAMED_FILE.sub("", " ".join(task.split()))
    are_short = len(files) <= _FEW_FILES and all(file.size <= SHOWN_WHOLE for file in files)
    # A table from tables calls for a query at any size, since the model cannot add.
    if are_short and not (tables and is_table(output or "")):
        return "notes"
    are_tables = 2 * len(tables) >= len(files)
    is_about_rows = are_tables and not re.search(r"(?i)\b(files|subfolders?)\b", task)
    may_change = len(files) > 2 and not (output or is_about_rows or "?" in task)
    with suppress(ToolError, OSError):
        if tables and not output and any(_is_template(workspace, file, task) for file in files):
            return "changes"
        if may_change and _CHANGES_FILES.search(words):
            return "changes"
        if is_table(output or "") and _needs_judgement(workspace, words, tables):
            return "judgement"
        if not are_tables and _is_in_the_listing(workspace, task, files):
            return "tables"
    return "tables" if are_tables else "folders"


def _is_template(workspace: Workspace, file: Entry, task: str) -> bool:
    is_named_text = file.path in task and not has_rows(file.path)
    is_short = is_named_text and file.size < _LONGEST_TEMPLATE
    return is_short and bool(_PLACEHOLDER.search(workspace.read_bytes(file.path)))


def _needs_judgement(workspace: Workspace, words: str, tables: list[str]) -> bool:
    """Some choices, no number to make a rule of, and prose to choose by."""
    if re.search(r"\d", words) or not (_CHOICES.search(words) or _JUDGING.search(words)):
        return False
    if len(tables) != 1:
        return not tables
    with Tables(workspace.root, tables, settings=workspace.tables) as reader:
        rows = [row.cells for row in islice(reader.text_rows(tables[0]), 20)]
    columns = zip(*rows, strict=False)
    return any(len(" ".join(cells).split()) >= 3 * len(cells) for cells in columns)


def _is_in_the_listing(workspace: Workspace, task: str, files: list[Entry]) -> bool:
    """Whether the table that lists a folder's files has all that the task asks for."""
    wanted = stated_columns(task)
    if not (inside := [file.path for file in files if "/" in file.path]):
        return False
    if not wanted:
        return bool(_ABOUT_WHOLE_FILES.search(task))
    columns = sampled_listing(workspace, inside).columns
    known = {word for column in columns for word in column.split("_")} | _FILE_WORDS
    return all(known.intersection(column.lower().split("_")) for column in wanted)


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

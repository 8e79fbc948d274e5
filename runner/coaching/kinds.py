"""Which kind of chore a goal is. That picks its examples, and the one route that it tries first.

Offered several routes, a small model takes the one that it knows best, whether it fits or not.
The cues are English. A goal with none is sorted by its files alone.
"""

import re
from contextlib import suppress
from itertools import islice

from runner.checks.files import unmade_output
from runner.coaching.closing import stated_columns
from runner.errors import ToolError
from runner.files.ignoring import visible_entries
from runner.files.workspace import Entry, Workspace
from runner.formats.profile import SHOWN_WHOLE, sampled_listing
from runner.formats.tables import Tables, has_rows, is_table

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

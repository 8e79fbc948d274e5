"""Which kind of chore a goal is. The files say part of it, and the model is asked the rest."""

import re
from contextlib import suppress
from itertools import islice

from runner.checks.files import unmade_output
from runner.coaching.coach import Chore
from runner.errors import ToolError
from runner.files.confined import Entry
from runner.files.ignoring import visible_entries
from runner.formats.profile import SHOWN_WHOLE
from runner.formats.tables import Tables, has_rows, is_log, is_table
from runner.models.interface import Message, Request
from runner.sandbox.workspace import Workspace
from runner.wording import one_line

_FEW_FILES = 12
_SURVEYED_FILES = 1000
_LONGEST_TEMPLATE = 100_000
_LONGEST_REQUEST = 600
_PLACEHOLDER = re.compile(rb"\{\{? ?\w[\w ]* ?\}|<<\w[\w ]*>>|\[[A-Z][\w ]*\]")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w/-]{1,200}\.(?:csv|tsv|xlsx|jsonl?|txt)\b")
SORTING = (
    "Name the action that the request asks for, in one word: answer, calculate, extract, merge, "
    "split, update, move, rename, delete, replace or classify."
)
# The model picks a plain verb far better than a name for one of our kinds.
_MEANINGS = {
    "answer": "question",
    "calculate": "question",
    "compare": "question",
    "extract": "save",
    "merge": "merge",
    "split": "split",
    "update": "edit",
    "sort": "organise",
    "move": "organise",
    "rename": "organise",
    "delete": "organise",
    "replace": "organise",
    "classify": "judge",
}
_SORTED = {
    "Which boat made the longest trip?": "answer",
    "sort songs into folders by year": "move",
    "Lis chaque note et dis si c'est un oiseau ou un poisson, dans kinds.csv": "classify",
    "Eine Datei pro Hafen aus trips.csv": "split",
    "add a column with km to trips.csv": "update",
    "top 3 boats by miles": "calculate",
    "Welke boten hebben geen bemanning? Zet ze in idle.csv": "extract",
    "days.csv: was the weather good or bad in each diary entry": "classify",
    "Saca las horas de cada diario y guárdalas en seen.txt": "extract",
}


def question(workspace: Workspace, task: str) -> Request | None:
    """None where a few short notes leave no choice of route."""
    files = _files(workspace)
    if _are_short(files) and not any(has_rows(file.path) for file in files):
        return None
    messages: list[Message] = [{"role": "system", "content": SORTING}]
    for request, word in _SORTED.items():
        messages += [{"role": "user", "content": request}, {"role": "assistant", "content": word}]
    messages.append({"role": "user", "content": one_line(task, _LONGEST_REQUEST)})
    return Request(messages, sampling={"temperature": 0, "max_tokens": 4, "stop": ["\n"]})


def chore_of(workspace: Workspace, task: str, reply: str = "") -> Chore:
    """`reply` is the model's to the question. The files overrule it where they do not fit."""
    files = _files(workspace)
    tables = [file.path for file in files if has_rows(file.path)]
    are_tables = bool(tables) and 2 * len(tables) >= len(files)
    word = _MEANINGS.get(next(iter(re.findall(r"\w+", reply.lower())), ""), "")
    outputs = new_names(task, " ".join(file.path for file in files))
    if word == "merge":
        word = "save" if outputs or (are_tables and tables[1:]) else "organise"
    if word == "split" and len(outputs) == 1 and tables[1:]:
        word = "save"  # Rows are set apart by what another table says.
    if len(outputs) == 1 and (
        word in ("question", "edit", "") or (word == "organise" and are_tables)
    ):
        word = "save"
    with suppress(ToolError, OSError):
        if tables and not outputs and any(_is_template(workspace, file, task) for file in files):
            return Chore("notes" if _are_short(files) else "changes", "files")
        if word == "judge" and _has_prose(workspace, tables):
            return Chore("judgement", "files" if outputs else "")
    if word in ("edit", "organise"):
        is_about_rows = are_tables and (word == "edit" or len(files) <= 2)
        kind = "notes" if _are_short(files) else "edits" if is_about_rows else "changes"
        return Chore("tables" if kind == "edits" and outputs else kind, "files")
    # A table calls for a query at any size, since the model cannot add.
    if _are_short(files) and not (tables and (word or any(map(is_table, outputs)))):
        return Chore("notes", "files" if unmade_output(task, workspace) else "")
    kind = "folders" if not are_tables else "parts" if word == "split" else "tables"
    if word == "question" or (word == "judge" and not outputs):
        return Chore(kind, "answer")
    return Chore(kind, "files" if word else "")


def new_names(task: str, known: str) -> list[str]:
    """The data files that the task names, and that `known` does not."""
    return list(dict.fromkeys(name for name in _FILE_NAME.findall(task) if name not in known))


def _files(workspace: Workspace) -> list[Entry]:
    entries = visible_entries(workspace)
    return list(islice((entry for entry in entries if entry.kind == "file"), _SURVEYED_FILES))


def _are_short(files: list[Entry]) -> bool:
    return len(files) <= _FEW_FILES and all(file.size <= SHOWN_WHOLE for file in files)


def _is_template(workspace: Workspace, file: Entry, task: str) -> bool:
    is_named_text = file.path in task and not has_rows(file.path)
    is_short = is_named_text and file.size < _LONGEST_TEMPLATE
    return is_short and bool(_PLACEHOLDER.search(workspace.read_bytes(file.path)))


def _has_prose(workspace: Workspace, tables: list[str]) -> bool:
    if len(tables) != 1:
        return not tables
    if is_log(tables[0]):
        return False
    with Tables(workspace.root, tables, settings=workspace.tables) as reader:
        rows = [row.cells for row in islice(reader.text_rows(tables[0]), 20)]
    columns = zip(*rows, strict=False)
    return any(len(" ".join(cells).split()) >= 3 * len(cells) for cells in columns)

"""Checks that a goal's own words give: the file and columns that it names, and its examples.

A small model drops a condition or a format without an error, and few goals check for that.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from runner.checks.files import unmade_output
from runner.coaching.routes import stated_columns
from runner.errors import ToolError
from runner.files.tree import FileChanges
from runner.formats.tables import Tables, is_table, plain
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CheckResult
from runner.steplog.state import RunState

_LEAD_IN = r"(?:like|such as|e\.g\.,?|for example,?|becomes)"
_COLUMN_EXAMPLE = re.compile(rf"(\w+) \({_LEAD_IN} ([^(),]{{1,40}})\)")
_PATH_EXAMPLE = re.compile(
    rf"{_LEAD_IN} ([\w-]+(?:/[\w.-]*\w)+|[\w-]*\d[\w-]*\.[a-z]\w{{1,3}})"
    r"(?=[,;)]|\.?$|\. | (?:or|and|becomes) )"
)
_EXAMPLES = re.compile(rf"{_LEAD_IN} .*?(?:\)|[.;](?:\s|$))|\S+\.[a-z]\w{{1,3}}\b", re.DOTALL)
_VALUES = re.compile(r"(?<![\w.,/-])((?:19|20)\d\d)(?![\w/-]|[.,]\d)|\"([^\"\n]{2,40})\"")
_NAMES = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_OPERATIONS = {  # What a task says, what a program then has, and what to say if it has not.
    r"(?:share|proportion|percentage|fraction) of": (
        r"/|avg|mean",
        "Divide each part by its total.",
    ),
    r"(?:on |the )average": (r"/|avg|mean", "Take the mean."),
    r"(?:different|any|regardless of|ignor\w+) (?:capital\w*|case)": (
        r"lower|upper|case|ilike",
        "Compare in lower case.",
    ),
    r"(?:sorted by|alphabetical|(?:\w+est|most \w+) first)": (
        r"orderby|sort|largest|smallest|common|counts",
        "Sort the result.",
    ),
}
_SAMPLED_ROWS = 200


def unmet(
    state: RunState, task: str, workspace: Workspace, changes: FileChanges
) -> list[CheckResult]:
    task, problems = " ".join(task.split()), list[str]()
    if not changes and (name := unmade_output(task, workspace)):
        return [] if state.started.goal.get("checks") else [_failure(f"{name} does not exist.")]
    tables = [path for path in changes.created if is_table(path) and path in task]
    if len(tables) == 1:
        with suppress(ToolError):
            problems += _unlike_columns(task, workspace, tables[0])
    problems += _unlike_paths(task, changes)
    if not problems and (code := _code(state)):
        # There may be another way to the same end, so each of these is brought up only once.
        said = [r.problem for step in state.steps[:-1] for c in step.checks for r in c.results]
        problems += [problem for problem in _omissions(state, task, code) if problem not in said]
    return [_failure(problem) for problem in problems]


def _failure(problem: str) -> CheckResult:
    return CheckResult("file", "as the goal words it", False, problem)


def _unlike_columns(task: str, workspace: Workspace, path: str) -> Iterator[str]:
    with Tables(workspace.root, [path], settings=workspace.tables) as tables:
        table = tables.text_rows(path)
        rows = [row.cells for row in islice(table, _SAMPLED_ROWS)]
    columns = [plain(column) for column in table.columns]
    for wanted in stated_columns(task.partition(path)[2]):
        if plain(wanted) not in columns:
            yield f"{path} has no column {wanted}."
    for column, example in _COLUMN_EXAMPLE.findall(task):
        at = columns.index(plain(column)) if plain(column) in columns else None
        values = [row[at] for row in rows if at is not None and at < len(row) and row[at]]
        if values and " or " not in example and not any(_fits(v, example) for v in values):
            yield f"{column} must be like {example}, but it is like {values[0][:60]}."


def _fits(value: str, example: str) -> bool:
    """A date must be spelt as the example is. A text must not have the marks of a file's path."""
    example = example.strip("\"'")
    if re.fullmatch(r"\d+(?:[-/]\d+)+|\d+\.\d+\.\d+", example) and re.search(r"\d{4}", example):
        return _shape(value) == _shape(example)
    is_words = re.fullmatch(r"[^\W\d_]+(?: [^\W\d_]+)*", example)
    return not (is_words and re.search(r"[/_]|\.[a-z]{3,4}$", value))


def _unlike_paths(task: str, changes: FileChanges) -> Iterator[str]:
    """An example may show a name before the change or after it."""
    for example in _PATH_EXAMPLE.findall(task) if changes.moved else ():
        paths = [*changes.created, *(path for pair in changes.moved for path in pair)]
        parts = (part for p in map(PurePosixPath, paths) for part in (p, *p.parents))
        depth = example.count("/")
        ends = {_shape("/".join(str(part).split("/")[-depth - 1 :])) for part in parts}
        if _shape(example) not in ends:
            yield f"The result must be like {example}, but it is like {changes.moved[0][1]}."


def _shape(text: str) -> str:
    """Digits are counted, but a stretch with letters in it may be any."""
    return re.sub(r"\d", "0", re.sub(r"[^/.]*[^\W\d_][^/.]*", "a", text))


def _code(state: RunState) -> str:
    """The attempt's calls, if any of them is a program."""
    calls = [call for step in state.since_restart for call in step.calls]
    specs = filter(None, (state.spec(call.tool) for call in calls))
    text = json.dumps([call.args for call in calls], ensure_ascii=False)
    return plain(text) if any(spec.language or spec.bulk for spec in specs) else ""


def _omissions(state: RunState, task: str, code: str) -> Iterator[str]:
    for words, (sign, advice) in _OPERATIONS.items():
        if (found := re.search(rf"(?i)\b{words}\b", task)) and not re.search(sign, code):
            yield f'The task says "{found[0]}". {advice}'
    for column in (one.name for one in state.started.profile.columns if one.type == "decimal"):
        is_cut = f"cast({plain(column)}asint" in code.replace('\\"', "")
        if is_cut and not re.search(r"(?i)whole|integer|round", task):
            yield f"Keep the decimals of {column}."
    if unused := _unused_values(state, task, code):
        yield f"The task says {' and '.join(unused)}, which your work did not use."


def _unused_values(state: RunState, task: str, code: str) -> list[str]:
    """The task's years and quoted texts, and the names and values that it has from the data."""
    said = _EXAMPLES.sub(" ", task)
    values = [year or text for year, text in _VALUES.findall(said)]
    profile = state.started.profile
    values += [name for name in _NAMES.findall(said) if name in profile.text]
    for column in profile.columns:
        if column.type == "text" and column.values[1:] and plain(column.name) not in code:
            values += [v for v in column.values if re.search(rf"(?i)\b{re.escape(v)}\b", said)][:1]
    return [value for value in dict.fromkeys(values) if plain(value) not in code]

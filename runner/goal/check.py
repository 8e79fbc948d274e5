"""A check as a goal file writes it: one subject, and the predicates that it must meet."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from runner.goal.sections import Many, Section, Word, WorkspacePath
from runner.steplog.events import CheckKind

CheckFunction = Callable[..., Any]
"""`f(workspace, answer)`, plain or async. True passes; False or a sentence fails."""

_SUBJECTS: tuple[CheckKind, ...] = (
    "file", "table", "each", "sql", "command", "python",
    "unchanged", "changed", "kept", "absent", "called",
)  # fmt: skip
_WITH_TEXT = ("answer", "file", "each", "command")
_SUBJECT_OF = {
    **dict.fromkeys(("columns", "exact", "rows", "unique", "not_null"), "table"),
    **dict.fromkeys(("accepted_values", "ordered"), "table"),
    "count": "each",
}

PATTERN_SECONDS = 2.0
_LONGEST_PATTERN = 20_000
_MOST_REPEATS = 1_000_000
_ASSERTION = re.compile(r"[$^]|\\[AZzbBmMG]|\(\?<?[=!]|\(\*")


def function_label(function: CheckFunction) -> str:
    """What stands for a callable in a goal's data and in the log."""
    named = getattr(function, "func", function)  # A partial has no name of its own.
    return f"{getattr(named, '__name__', type(named).__name__)}()"


class Count(Section):
    min: int | None = Field(default=None, ge=0, description="The fewest; 1 by default.")
    max: int | None = Field(default=None, ge=0, description="The most.")
    same_as: WorkspacePath | None = Field(
        default=None, description="As many as this table has rows, or this folder has files."
    )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if (self.same_as is None) == (self.min is None and self.max is None):
            raise ValueError('takes a number, or "min" and "max", or "same_as". Give one of these.')
        if self.max is not None and (self.min or 0) > self.max:
            raise ValueError('has a "min" above its "max". Swap them.')
        return self


def _as_range(value: Any) -> Any:
    if isinstance(value, dict | Count):
        return value
    if not re.fullmatch(r"[0-9]{1,18}", str(value).strip()):
        raise ValueError("must be a whole number, {min: 1, max: 9} or {same_as: PATH}.")
    return {"min": value, "max": value}


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("is empty, so it checks nothing. Give the text to look for.")
    return text


def _lower_booleans(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else value


def _as_sort_keys(value: Any) -> Any:
    if isinstance(value, dict):
        if not all(str(way).lower() in ("asc", "desc") for way in value.values()):
            raise ValueError('takes "asc" or "desc" for each column, as in {amount: desc}.')
        return [f"{column} {way}" for column, way in value.items()]
    if isinstance(value, list):
        return [key for item in value for key in _as_sort_keys(item)]
    return [value]


_Ways = dict[str, Literal["asc", "desc"]]
SortKeys = Annotated[
    list[Word],
    BeforeValidator(_as_sort_keys, json_schema_input_type=str | _Ways | list[str | _Ways]),
]
HowMany = Annotated[Count, BeforeValidator(_as_range, json_schema_input_type=Count | int)]
Needle = Annotated[str, AfterValidator(_not_empty)]
Cells = Annotated[Many[Annotated[str, BeforeValidator(_lower_booleans)]], Field(min_length=1)]


class Check(Section):
    file: WorkspacePath | None = Field(default=None, description="A file that must exist.")
    table: WorkspacePath | None = Field(default=None, description="A table that must have rows.")
    each: WorkspacePath | None = Field(default=None, description="Every file of a glob or folder.")
    sql: Word | None = Field(default=None, description="A query whose one value must be true.")
    command: Word | None = Field(
        default=None, description="Must exit with 0, on a copy of the files."
    )
    python: Word | None = Field(
        default=None, description="FILE.py:FUNCTION, which is given the workspace and the answer."
    )
    unchanged: WorkspacePath | None = Field(default=None, description="A file, folder or glob.")
    changed: WorkspacePath | None = Field(default=None, description="A file, folder or glob.")
    kept: WorkspacePath | None = Field(
        default=None, description="Starting files whose content must still exist, under any name."
    )
    absent: WorkspacePath | None = Field(default=None, description="A file, folder or glob.")
    called: Word | None = Field(default=None, description="A tool that must have been used.")

    contains: Many[Needle] = Field(default=[], min_length=1, description="Each must be there.")
    lacks: Many[Needle] = Field(default=[], min_length=1, description="None may be there.")
    equals: str | None = Field(
        default=None, description="The whole text, but for space at its ends."
    )
    matches: Needle | None = Field(default=None, description="A regular expression, unanchored.")
    json_schema: dict[str, Any] | None = Field(
        default=None, alias="schema", description="JSON Schema."
    )
    near: float | None = Field(default=None, description="The one number that the text holds.")
    within: float | None = Field(default=None, ge=0, description="How far from `near` it may be.")
    judge: Word | None = Field(default=None, description="A claim that the model must find true.")

    columns: Many[Word] = Field(default=[], min_length=1, description="The table must have these.")
    exact: bool = Field(default=False, description="Only `columns`, so spelled and in that order.")
    rows: HowMany | None = Field(default=None, description="How many rows the table has.")
    unique: Many[Word] = Field(
        default=[], min_length=1, description="No two rows may agree in all of these columns."
    )
    not_null: Many[Word] = Field(default=[], min_length=1, description="Columns with no gap.")
    accepted_values: dict[Word, Cells] = Field(
        default={}, min_length=1, description="The values that each column may hold."
    )
    ordered: SortKeys = Field(
        default=[], min_length=1, description="Columns that sort the rows, such as `amount desc`."
    )
    count: HowMany | None = Field(default=None, description="How many files `each` must find.")

    ignore_case: bool = False
    hint: str | None = Field(default=None, description="Shown to the model when the check fails.")
    files: dict[WorkspacePath, str] = Field(
        default={}, description="Inline files for the command alone."
    )
    inputs: Many[Word] = Field(default=[], description="Copied files for the command alone.")
    show_output: bool | None = Field(
        default=None, description="Show a failing command's last lines."
    )

    @property
    def kind(self) -> CheckKind:
        return next((kind for kind in _SUBJECTS if getattr(self, kind) is not None), "answer")

    @property
    def subject(self) -> str:
        return "answer" if self.kind == "answer" else str(getattr(self, self.kind))

    @property
    def sort_keys(self) -> dict[str, bool]:
        """The columns of `ordered`, and whether each falls."""
        keys = (re.split(r"(?i)\s+(asc|desc)$", key.strip()) for key in self.ordered)
        return {column: "".join(way).lower() == "desc" for column, *way in keys}

    @property
    def has_predicate(self) -> bool:
        """Whether it asks anything of its subject's text."""
        return self.has_rule or self.judge is not None

    @property
    def has_rule(self) -> bool:
        """Whether it has a predicate on text that needs no model."""
        single = (self.equals, self.matches, self.json_schema, self.near)
        return bool(self.contains or self.lacks) or any(value is not None for value in single)

    @property
    def python_file(self) -> str | None:
        """The file of a `python` check, from the goal's folder. A callable has none."""
        file, _, function = (self.python or "").rpartition(":")
        return file if file.endswith(".py") and function.isidentifier() else None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        subjects = [kind for kind in _SUBJECTS if getattr(self, kind) is not None]
        if len(subjects) > 1:
            raise ValueError(
                f'has both "{subjects[0]}" and "{subjects[1]}". Make a check of each, '
                'starting with "- ".'
            )
        for key, subject in _SUBJECT_OF.items():
            if getattr(self, key) and self.kind != subject:
                raise ValueError(f'has "{key}", which needs "{subject}" as its subject.')
        if self.within is not None and self.near is None:
            raise ValueError('has "within" but no "near". Give the number under "near".')
        if self.exact and not self.columns:
            raise ValueError('has "exact" but no "columns". List the columns.')
        if self.kind == "answer" and not self.has_predicate:
            raise ValueError(
                'has nothing to check. Give it a subject such as "file", '
                'or a predicate such as "contains".'
            )
        if self.kind not in _WITH_TEXT and self.has_predicate:
            raise ValueError(f'has a predicate, which "{self.kind}" cannot use. Make two checks.')
        if self.kind != "command" and (self.files or self.inputs or self.show_output is not None):
            raise ValueError('has "files", "inputs" or "show_output". Those need a "command".')
        return self


@lru_cache(maxsize=256)
def pattern_fault(pattern: str) -> str | None:
    """Why a pattern cannot serve as a check, if it cannot."""
    if fault := syntax_fault(pattern):
        return fault
    if not _ASSERTION.search(pattern) and search(pattern, ""):
        return "this pattern matches any text, so it checks nothing. Use + for *, or add ^ and $."
    return None


def syntax_fault(pattern: str) -> str | None:
    import regex

    if len(pattern) > _LONGEST_PATTERN:
        return f'bad pattern: over {_LONGEST_PATTERN:,} characters. Use "equals" or "contains".'
    if _repeats(pattern) > _MOST_REPEATS:
        return "bad pattern: it repeats too many times. Use + or * for a large count."
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        return f"bad pattern: {error}. Put a backslash before any of ()[]{{}}*+?. meant as text."
    return None


def _repeats(pattern: str) -> int:
    """Roughly how long the pattern is with its counts unrolled, as compiling it will do."""
    sizes, last = [0], 0
    for token, count in re.findall(
        r"(?s)(\\.|\[\^?\]?[^\]]*\]?|\{([0-9]{1,18})[,0-9]*\}|.)", pattern
    ):
        if token == "(":
            sizes.append(0)
            continue
        if count:
            last *= max(int(count) - 1, 0)
        else:
            last = sizes.pop() if token == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)


def search(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Raises `TimeoutError` for a runaway pattern."""
    import regex

    flags = regex.IGNORECASE if ignore_case else 0
    return regex.search(pattern, text, flags, timeout=PATTERN_SECONDS) is not None

"""Score one model on the bundled chores, each run as `runner do` would run it."""

import csv
import io
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Literal

from runner.compare.chores import SampleChore, chores
from runner.engine.frontend import Caller
from runner.engine.launch import start
from runner.engine.options import Options
from runner.goal.model import Goal
from runner.result import Result

Verdict = Literal["right", "wrong", "stopped"]
"""Wrong is with exit 0. A run that stopped has at least said that it has no result."""


@dataclass(frozen=True)
class Score:
    chore: str
    verdict: Verdict
    reason: str
    result: Result


async def scores(options: Options, caller: Caller) -> AsyncGenerator[Score]:
    for name, request, chore in chores():
        result = await start(Goal(name=name, goal=request, files=chore.files), options, caller)
        yield Score(name, *_graded(chore, result), result)


def _graded(chore: SampleChore, result: Result) -> tuple[Verdict, str]:
    is_possible = bool(chore.right or chore.answer)
    if not is_possible and result.status == "gave_up":
        return "right", "It gave up, as it should."
    if not result.ok:
        return "stopped", f"{result.status}: {result.reason}"
    fault = _fault(chore, result) if is_possible else "The data lacks what is asked for."
    return "wrong" if fault else "right", fault


def _fault(chore: SampleChore, result: Result) -> str:
    for path, wanted in (chore.files | chore.right).items():
        file = result.workspace / path
        if wanted is None:
            if file.exists():
                return f"{path} is still there."
        elif file.is_symlink() or not file.is_file():
            return f"{path} is missing."
        elif _content(path, file.read_text("utf-8-sig", "replace")) != _content(path, wanted):
            return f"{path} has the wrong content."
    answer = (result.answer or "").casefold()
    named = {name for name in (chore.answer, *chore.rivals) if name.casefold() in answer}
    return "" if named == {chore.answer} else f"The answer is not {chore.answer} alone."


def _content(path: str, text: str) -> object:
    """A table's rows and columns may come in any order. The cross-check's comparer has no say."""
    if not path.endswith(".csv"):
        return text.strip()
    try:
        rows = [row.items() for row in csv.DictReader(io.StringIO(text))]
    except csv.Error:
        return None
    return sorted(sorted((_cell(name), _cell(value)) for name, value in row) for row in rows)


def _cell(value: object) -> str:
    text = str(value).strip().casefold()
    try:
        return f"{float(text):.2f}"
    except ValueError:
        return text.removesuffix(" 00:00:00")

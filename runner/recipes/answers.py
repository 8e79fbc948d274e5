"""Where the words and figures of a run came from: the request, the inputs, or a program."""

import calendar
import re
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from runner.checks.agreement import decimals, rounds_to
from runner.engine.drift import spaced_words
from runner.engine.recipe_actor import Mismatch, output_of
from runner.errors import ToolError
from runner.formats.tables import Tables, is_table
from runner.recipes.finished_run import FinishedRun, Made, paths_of
from runner.sandbox.workspace import Workspace

_NUMBER = re.compile(r"(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?![\d.]\d*,)|\d+)(?:\.\d+)?(?!\w|\.\d)")
_CALENDAR = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:], *calendar.day_name])
_PERIOD = re.compile(rf"\d+|(?<![a-z])({_CALENDAR.lower()})(?![a-z])")
_FILES_READ, _ROWS_READ, _FEW_ROWS = 20, 5000, 7


def numbers_in(text: str) -> set[Decimal]:
    """`1,250` may be one number or two cells, so it counts as both."""
    found = _NUMBER.findall(text) + _NUMBER.findall(text.replace(",", " "))
    return {Decimal(number.replace(",", "")) for number in found if len(number) < 25}


def series_of(name: str) -> str:
    """What the names in a series, such as each month's export, have in common."""
    return _PERIOD.sub("*", name.lower())


class Facts:
    def __init__(self, run: FinishedRun, start: Workspace) -> None:
        self._run = run
        self._task = spaced_words(f"{run.task} {' '.join(run.goal.params.values())}")
        self.given_numbers = numbers_in(run.task)
        self.files = [p for p, node in run.store.tree(run.start).items() if node.kind == "file"]
        self.cells: set[str] = set()
        """The texts in the input tables that the user did not mention."""
        self.keys: set[str] = set()
        """Those of them that each stand for one row, such as a name or an address."""
        for path in islice(filter(is_table, self.files), _FILES_READ):
            with suppress(ToolError), Tables(start.root, [path], settings=start.tables) as tables:
                for column in zip(*tables.rows(path).head(_ROWS_READ), strict=True):
                    texts = {spaced_words(cell) for cell in column if self._is_news(cell)}
                    self.cells |= texts
                    self.keys |= (
                        texts if len(set(map(str, column))) == len(column) > _FEW_ROWS else set()
                    )

    def _is_news(self, cell: object) -> bool:
        has_word = isinstance(cell, str) and len(cell) > 2 and re.search(r"[^\W\d_]", cell)
        return bool(has_word) and not self.is_given(str(cell)) and series_of(str(cell)) != "*"

    def is_given(self, text: str) -> bool:
        """Whether the user wrote these words."""
        return spaced_words(text) in self._task or not spaced_words(text).strip()

    def states_facts(self, answer: str) -> bool:
        """Whether an answer says more than that the work is done."""
        for path in paths_of(self._run.changes):
            answer = answer.replace(path, "")
        words = spaced_words(answer)
        return bool(numbers_in(answer) - self.given_numbers) or any(c in words for c in self.cells)

    def trace(self, answer: str, made: Made) -> dict[str, Any] | None:
        """The keys that make this call's step give the answer, if the answer came from it alone."""
        try:
            output = output_of(made.result)
        except Mismatch:
            return None
        said, words = numbers_in(answer), spaced_words(answer)

        def is_said(text: str) -> bool:
            is_rounded = any(rounds_to(n, s) for n in numbers_in(text) for s in said)
            is_named = any(c in words for c in self.cells if c in spaced_words(text))
            return is_rounded or is_named or spaced_words(text) in words

        given, shown = numbers_in(output), spaced_words(output)
        if words == shown:
            return {"answer": True}
        for spelling in _NUMBER.findall(answer):
            number = Decimal(spelling.replace(",", ""))
            is_computed = any(rounds_to(n, number) for n in given)
            is_repeated = numbers_in(spelling) <= given | self.given_numbers
            if not (is_computed or is_repeated or number in self.given_numbers):
                return None
        if any(cell in words and cell not in shown for cell in self.cells):
            return None
        keys: dict[str, Any] = {"answer": True}
        if rows := made.details.get("rows"):
            # A model that picks one row of many has done a part of the work by eye.
            if not all(any(is_said(cell) for cell in row if cell) for row in rows):
                return None
            columns = made.details["columns"]
            used = [
                c for at, c in enumerate(columns) if any(r[at] and is_said(r[at]) for r in rows)
            ]
            keys |= {"column": used[0]} if len(used) == 1 < len(columns) else {}
        else:
            lines = [line for line in output.splitlines() if self.states_facts(line)] or [output]
            if not all(map(is_said, lines)):
                return None
        if rounded := [s for s in said - given if any(0 < abs(s - n) < 1 for n in given)]:
            keys["decimals"] = max(map(decimals, rounded))
        return keys

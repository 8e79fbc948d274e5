"""Tell work that a program did from what the model worked out itself and typed in."""

import calendar
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from runner.engine.recipe_playback import Mismatch, output_of
from runner.engine.schema_drift import spaced_words
from runner.errors import ToolError
from runner.formats.tables import Tables, is_table
from runner.recipes.parameters import literals
from runner.recipes.solution import Made, Refusal, Solution, paths_of
from runner.wording import one_line

ASK_FOR_A_PROGRAM = 'Ask for a program, as in: runner continue "Do that with a query or a script."'
_NUMBER = re.compile(r"(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?![\d.]\d*,)|\d+)(?:\.\d+)?(?!\w|\.\d)")
_CONSTANTS = {
    Decimal(n) for n in ("128", "255", "256", "365", "366", "365.25", "512", "1024", "4096")
}
_CALENDAR = {
    name.lower() for name in (*calendar.month_name, *calendar.month_abbr, *calendar.day_name)
}
_RANKS = re.compile(r"(?i)(max|min|max_by|min_by)\(|order by|sort|most_common|nlargest|nsmallest")
_SCRIPTS = (".py", ".sh", ".sql", ".js", ".awk", ".rb", ".pl")
_FILES_READ, _ROWS_READ, _LONGEST_LIST = 20, 5000, 7


def numbers_in(text: str) -> set[Decimal]:
    """`1,250` may be one number or two cells, so it counts as both."""
    found = _NUMBER.findall(text) + _NUMBER.findall(text.replace(",", " "))
    return {Decimal(number.replace(",", "")) for number in found if len(number) < 25}


def _rounds_to(exact: Decimal, rounded: Decimal) -> bool:
    has_decimals = rounded != rounded.to_integral_value()
    return exact == rounded or (has_decimals and exact.quantize(rounded, ROUND_HALF_UP) == rounded)


class HardCodingDetector:
    def __init__(self, solution: Solution, starting_files: Path, result_files: Path) -> None:
        self._solution, self._start, self._end = solution, starting_files, result_files
        tree = solution.store.tree(solution.start)
        self._inputs = [path for path, node in tree.items() if node.kind == "file"]
        self._task = spaced_words(f"{solution.task} {' '.join(solution.goal.params.values())}")
        self._task_numbers = numbers_in(solution.task)

    def is_given(self, text: str) -> bool:
        """Whether the user wrote these words."""
        return spaced_words(text) in self._task or not spaced_words(text).strip()

    @cached_property
    def _cells(self) -> set[str]:
        """The texts in the input tables, which the user did not mention."""
        cells = {cell for row in _rows(self._start, self._inputs) for cell in row}
        texts = {spaced_words(c) for c in cells if len(c) > 2 and re.search(r"[^\W\d_]", c)}
        return {t for t in texts if t not in self._task and t.strip() not in _CALENDAR}

    @cached_property
    def _keys(self) -> set[str]:
        """Those of them that each stand for one row, such as a name or an address."""
        keys: set[str] = set()
        for path in islice(filter(is_table, self._inputs), _FILES_READ):
            for column in zip(*_rows(self._start, [path]), strict=True):
                if len(set(column)) == len(column) > _LONGEST_LIST:
                    keys.update(map(spaced_words, column))
        return keys & self._cells

    def require_computed(self, calls: list[Made]) -> None:
        for at, made in enumerate(calls):
            if fault := next(self._faults(made, calls[at + 1 :]), None):
                raise Refusal(
                    f"{fault} (step {made.step}), so a recipe would repeat that for any input. "
                    + ASK_FOR_A_PROGRAM
                )

    def _faults(self, made: Made, later: list[Made]) -> Iterator[str]:
        is_script = any(
            path.endswith(_SCRIPTS) and any(PurePosixPath(path).stem in c.code for c in later)
            for path in made.changed
        )
        if not (made.code_key or is_script or made.spec.bulk):
            yield from self._dictation_faults(made)
        written = literals(made)
        text = "\n".join(written)
        if copied := self._copied_numbers(made, text):
            yield f"the model typed in a figure that it had read or worked out, {min(copied)}"
        if self._holds_the_rows(text):
            yield "the model typed the result's rows into its program"
        # A bulk tool's first argument picks the files. The others may name one as an example.
        first = next(iter(made.spec.parameters["properties"]), "")
        if names := self._picked_files(str(made.args.get(first)) if made.spec.bulk else text):
            yield f"the model picked files by name, such as {names[0]}, and not by a rule"
        if found := self._copied_extreme(made, written):
            yield f'the model typed in "{found}", which an earlier step had found'
        if len(picked := self._keys.intersection(map(spaced_words, written))) > 1:
            yield f"the model picked {len(picked)} rows one by one, and not by a rule"
        listed = self._cells.intersection(map(spaced_words, written))
        if len(listed) > _LONGEST_LIST:
            yield f"the model typed in a list of {len(listed)} values from the data"

    def _dictation_faults(self, made: Made) -> Iterator[str]:
        """A file tool computes nothing. It may only write or name what the user did."""
        own = {path for call in self._solution.calls for path in call.changed} - set(self._inputs)
        tops = {path for path in self._inputs if "/" not in path}
        for value in made.args.values():
            if not isinstance(value, str) or value.removeprefix("./") in own | tops:
                continue
            if not all(map(self.is_given, value.splitlines())):
                shown = one_line(value, 40)
                yield f'the model typed the result in, giving {made.spec.name} "{shown}"'

    def _copied_numbers(self, made: Made, text: str) -> set[Decimal]:
        """Figures in a call that the user did not give, and that a result has."""
        numbers = numbers_in(text) - self._task_numbers
        earlier = self._solution.seen[: self._solution.seen.index(made)]
        outside = (c for c in earlier if c.spec.scope == "anywhere" and not c.spec.asks_person)
        fetched = numbers_in("\n".join(call.result.output for call in outside))
        specific = {
            n
            for n in numbers - _CONSTANTS
            if len(n.normalize().as_tuple().digits) > 2 and not (n % 1 == 0 and 1900 <= n <= 2100)
        }
        # A number that an earlier program already had in its code did not come from its output.
        coded = numbers_in("\n".join(text for call in earlier for text in literals(call)))
        computed = numbers_in("\n".join(call.result.output for call in earlier if call.code_key))
        copied = {n for n in specific - coded if any(_rounds_to(seen, n) for seen in computed)}
        in_result = specific & numbers_in(self._result_text)
        is_telling = len(in_result) > 2 or 2 * len(in_result) >= len(numbers_in(self._result_text))
        return (
            {n for n in numbers & fetched if n > 12 or n % 1}
            | copied
            | (in_result if is_telling else set())
        )

    def _copied_extreme(self, made: Made, written: list[str]) -> str | None:
        """As when one query finds the best region or the last day, and the next one names it."""
        for call in self._solution.seen[: self._solution.seen.index(made)]:
            rows = [" ".join(row) for row in call.details.get("rows", ())]
            rows = rows or call.details.get("printed", "").splitlines()
            is_ranked = bool(_RANKS.search(call.code))
            if not rows or call.details.get("target") or not (is_ranked or len(rows) == 1):
                continue
            first, rest = spaced_words(rows[0]), spaced_words(" ".join(rows[1:]))
            new = [t for t in written if t not in literals(call) and not self.is_given(t)]
            cells = self._cells.intersection(map(spaced_words, new))
            if any(cell in rest and cell not in first for cell in cells):
                continue  # It was looking at which values there are.
            for text in (text for text in new if spaced_words(text) in first):
                is_figure = len(rows) == 1 and any(n > 12 and n % 10 for n in numbers_in(text))
                is_value = spaced_words(text) in self._cells or re.match(r"(19|20)\d\d\b", text)
                if is_figure or (is_ranked and is_value):
                    return one_line(text, 40)
        return None

    @cached_property
    def _result_text(self) -> str:
        changes, texts = self._solution.changes, []
        for path in [*changes.created, *changes.modified][:_FILES_READ]:
            with suppress(OSError, UnicodeError), (self._end / path).open(encoding="utf-8") as file:
                texts.append(file.read(100_000))
        return "\n".join(texts) if changes else self._solution.answer

    def _holds_the_rows(self, text: str) -> bool:
        rows = list(
            _rows(self._end, [*self._solution.changes.created, *self._solution.changes.modified])
        )
        words, numbers = spaced_words(text), numbers_in(text)
        held = [
            row
            for row in rows
            if len(row) > 1
            and any(numbers_in(cell) - {0, 1} for cell in row)
            and not all(map(self.is_given, row))
            and all(_is_in(cell, words, numbers) for cell in row)
        ]
        return len(held) > 1 and 2 * len(held) > len(rows)

    def _picked_files(self, text: str) -> list[str]:
        changes = self._solution.changes
        taken = {*changes.deleted, *(old for old, _ in changes.moved)}
        listed = {PurePosixPath(entry).name for entry in self._solution.goal.inputs}
        words = set(re.findall(r"[\w.~$-]+", text))
        named = [
            path
            for path in self._inputs
            if path not in listed
            and "." in (name := PurePosixPath(path).name)[1:]
            and (name in words or (" " in name and name in text))
            and not self.is_given(PurePosixPath(name).stem)
        ]
        shapes = {
            re.sub(r"\d+|" + "|".join(filter(None, _CALENDAR)), "", path.lower()) for path in named
        }
        is_series = len(shapes) < len(named) or len(named) > 3
        return (
            named
            if is_series or (taken and 2 * len(taken.intersection(named)) > len(taken))
            else []
        )

    def states_facts(self, answer: str) -> bool:
        """Whether an answer says more than that the work is done."""
        for path in paths_of(self._solution.changes):
            answer = answer.replace(path, "")
        words = spaced_words(answer)
        return bool(numbers_in(answer) - self._task_numbers) or any(c in words for c in self._cells)

    def trace(self, answer: str, made: Made) -> dict[str, Any] | None:
        """The keys that make this call's step give the answer, if the answer came from it alone."""
        try:
            output = output_of(made.result)
        except Mismatch:
            return None
        said, words = numbers_in(answer), spaced_words(answer)

        def is_said(text: str) -> bool:
            numbers = numbers_in(text)
            is_rounded = any(
                _rounds_to(n, s) or (s == round(n) and n > 9) for n in numbers for s in said
            )
            is_named = any(c in words for c in self._cells if c in spaced_words(text))
            return is_rounded or is_named or spaced_words(text) in words

        given, shown = numbers_in(output), spaced_words(output)
        if words == shown:
            return {"answer": True}
        for spelling in _NUMBER.findall(answer):
            number = Decimal(spelling.replace(",", ""))
            is_known = any(_rounds_to(n, number) or (number == round(n) and n > 9) for n in given)
            if not (
                is_known
                or numbers_in(spelling) <= given | self._task_numbers
                or number in self._task_numbers
            ):
                return None
        if any(cell in words and cell not in shown for cell in self._cells):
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
            keys["decimals"] = max(-int(number.as_tuple().exponent) for number in rounded)
        return keys


def _is_in(cell: str, words: str, numbers: set[Decimal]) -> bool:
    if _NUMBER.fullmatch(cell):
        return numbers_in(cell) <= numbers
    return not cell or spaced_words(cell) in words


def _rows(root: Path, paths: Iterable[str]) -> Iterator[list[str]]:
    for path in islice(filter(is_table, paths), _FILES_READ):
        with suppress(ToolError), Tables(root, [path]) as tables:
            rows = tables.query(f"FROM examined LIMIT {_ROWS_READ}", aliases={"examined": path})
            yield from (["" if cell is None else str(cell) for cell in row] for row in rows)

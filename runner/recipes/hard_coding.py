"""Tell work that a program does from what the model worked out itself and typed in.

What must follow the inputs is played on altered ones. What stays the same was typed in.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from runner.checks.agreement.figures import decimals, rounds_to, same_lines
from runner.engine.drift import DATE, spaced_words
from runner.engine.recipe_actor import Mismatch, details_of, output_of
from runner.errors import SetupError, ToolError
from runner.formats import read_text
from runner.formats.documents import picture_marks
from runner.formats.tables import Tables, is_table
from runner.goal.recipe import Recipe, RecipeStep
from runner.recipes.finished_run import FinishedRun, Made, Unsavable, paths_of
from runner.recipes.parameters import NUMBER, Parameter, bound, literals, series_of, uses
from runner.recipes.trials import (
    Alteration,
    Played,
    Trials,
    empty_documents,
    file_difference,
    gentle,
    reversed_rows,
    without_top_lines,
)
from runner.sandbox.workspace import Workspace
from runner.steplog.events import CallFinished
from runner.toolbox.addresses import urls_in
from runner.wording import one_line

_NUMBER = re.compile(r"(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?![\d.]\d*,)|\d+)(?:\.\d+)?(?!\w|\.\d)")
_FILES_READ, _ROWS_READ, _FEW_ROWS = 20, 5000, 7
ASK_FOR_A_PROGRAM = 'Ask for a program, as in: runner continue "Do that with a query or a script."'
_SCRIPTS = (".py", ".sh", ".sql", ".js", ".awk", ".rb", ".pl")
_FEW_FILES, _LONGEST_LIST = 3, 7


def numbers_in(text: str) -> set[Decimal]:
    """`1,250` may be one number or two cells, so it counts as both."""
    found = _NUMBER.findall(text) + _NUMBER.findall(text.replace(",", " "))
    return {Decimal(number.replace(",", "")) for number in found if len(number) < 25}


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
                    if len(set(map(str, column))) == len(column) > _FEW_ROWS:
                        self.keys |= texts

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


async def require_computed(
    run: FinishedRun, calls: list[Made], trials: Trials, facts: Facts
) -> None:
    """Raises `Unsavable` if a call holds something that was true of these inputs only."""
    for at, made in enumerate(calls):
        fault = next(_named_one_by_one(run, made, calls[at + 1 :], facts), None)
        if fault := fault or await _copied(run, made, trials, facts):
            raise Unsavable(
                f"{fault} (step {made.step}), so a recipe would repeat that for any input. "
                + ASK_FOR_A_PROGRAM
            )


def _named_one_by_one(
    run: FinishedRun, made: Made, later: list[Made], facts: Facts
) -> Iterator[str]:
    """What the user did not give must be found by a rule.

    No trial can show this. On other inputs, a list of picks behaves just as a list of categories.
    """
    written = [text for text in literals(made) if not facts.is_given(text)]
    is_script = any(
        path.endswith(_SCRIPTS) and any(PurePosixPath(path).stem in call.code for call in later)
        for path in made.changed
    )
    if made.spec.network:
        links = [link for call in run.seen for link in call.details.get("links", ())]
        given = {*links, *urls_in(run.task)}
        for url in urls_in(" ".join(map(str, made.args.values()))):
            path = "" if url in given else spaced_words(url.split("/", 3)[-1])
            if cells := [cell for cell in facts.cells if cell.strip() and cell in path]:
                yield f'the model put "{min(cells).strip()}" from the data into an address'
    elif not (made.code_key or is_script or made.spec.bulk):  # A file tool computes nothing.
        own = {path for call in run.calls for path in call.changed} - set(facts.files)
        own |= {path for path in facts.files if "/" not in path}
        for text in (value for value in made.args.values() if isinstance(value, str)):
            if text.removeprefix("./") not in own and not all(
                map(facts.is_given, text.split("\n"))
            ):
                shown = one_line(text, 40)
                yield f'the model typed the result in, giving {made.spec.name} "{shown}"'
    # A bulk tool's first argument picks the files. The others may name one as an example.
    first = next(iter(made.spec.parameters["properties"]), "")
    text = str(made.args.get(first)) if made.spec.bulk else "\n".join(written)
    listed = {PurePosixPath(entry).name for entry in run.goal.inputs}
    named = [
        path
        for path in facts.files
        if path not in listed
        and (where := PurePosixPath(path)).suffix
        and re.search(rf"(?<![\w.~$-]){re.escape(where.name)}(?![\w.-])", text)
        and not facts.is_given(where.stem)
    ]
    taken = {*run.changes.deleted, *(old for old, _ in run.changes.moved)}
    is_series = len(set(map(series_of, named))) < len(named) or len(named) > _FEW_FILES
    if is_series or taken.intersection(named):
        yield f"the model picked files by name, such as {named[0]}, and not by a rule"
    words = set(map(spaced_words, written))
    if len(picked := facts.keys & words) > 1:
        yield f"the model picked {len(picked)} rows one by one, and not by a rule"
    if len(values := facts.cells & words) > _LONGEST_LIST:
        yield f"the model typed in a list of {len(values)} values from the data"
    today = str(datetime.fromisoformat(made.result.time).astimezone().date())
    if any(today in text for text in written):
        yield f"the model typed in today's date, {today}"


async def _copied(run: FinishedRun, made: Made, trials: Trials, facts: Facts) -> str | None:
    """As when one query finds the total or the best region, and the next one names it."""
    earlier = run.seen[: run.seen.index(made)]
    typed = [text for text in literals(made) if not facts.is_given(text)]
    for at, call in enumerate(earlier):
        # What was in a program before it ran did not come from its output.
        coded = {text for other in earlier[: at + 1] for text in literals(other)}
        new, lines = [text for text in typed if text not in coded], _lines(call.result)
        if call.spec.scope == "anywhere" and not call.spec.asks_person:
            if fetched := _figures(new, facts) & numbers_in(call.result.output):
                return f"the model typed in a figure that it had fetched, {min(fetched)}"
        elif call.code_key and not call.writes and (suspects := _shown(new, lines, facts)):
            before = [other for other in run.calls if other.writes and other.step < call.step]
            steps = [RecipeStep(**bound(step, [], [])) for step in (*before, call)]
            if found := await _finding(trials, Recipe(steps=steps), suspects, new, facts):
                return (
                    f'the model typed in "{one_line(found, 40)}", which an earlier step had found'
                )
    return None


def _lines(result: CallFinished | None) -> list[str]:
    details = details_of(result) if result else {}
    rows = [" ".join(row) for row in details.get("rows", ())]
    return rows or str(details.get("printed", "")).splitlines()


def _figures(texts: list[str], facts: Facts) -> set[Decimal]:
    """Numbers too precise to be in a program by chance, as 2 or 100 may be."""
    numbers = numbers_in("\n".join(texts)) - facts.given_numbers
    return {n for n in numbers if len(n.normalize().as_tuple().digits) > 2 or n % 1}


def _shown(texts: list[str], lines: list[str], facts: Facts) -> set[tuple[str, int]]:
    """Each typed figure with the line that has it, and each typed value in the first line."""
    found = {
        (str(figure), at)
        for figure in _figures(texts, facts)
        for at, line in enumerate(lines)
        if any(rounds_to(number, figure) for number in numbers_in(line))
    }
    found |= {(text, 0) for text in texts if [text] == lines and len(text) > 1}
    values = {text for text in texts if spaced_words(text) in facts.cells or DATE.match(text)}
    heading = {text for text in values if lines and spaced_words(text) in spaced_words(lines[0])}
    # A model that uses later values too was only looking at which there are.
    is_lookup = any(
        spaced_words(text) in spaced_words(" ".join(lines)) for text in values - heading
    )
    return found | {(text, 0) for text in heading if not is_lookup}


async def _finding(
    trials: Trials, recipe: Recipe, suspects: set[tuple[str, int]], texts: list[str], facts: Facts
) -> str | None:
    """A finding stays in its place when the rows are shuffled, and goes when they are others."""

    async def still_shown(alter: Alteration) -> set[tuple[str, int]]:
        played = await trials.play(recipe, alter=alter)
        has_run = played and not played.failure
        return _shown(texts, _lines(played.last), facts) if played and has_run else suspects

    if suspects := suspects & await still_shown(reversed_rows):
        for alter in gentle():
            if gone := suspects - await still_shown(alter):
                return min(gone)[0]
    return None


async def unmoved_by_inputs(
    trials: Trials, recipe: Recipe, wanted: Played, calls: list[Made], facts: Facts
) -> tuple[list[str], bool]:
    """The files and figures that no change to the inputs moves, and whether the answer is such."""
    recipe = recipe.model_copy(update={"inputs": []})
    still = {*wanted.changes.created, *wanted.changes.modified}
    still -= {path for made in calls if made.spec.network for path in made.changed}
    is_answer_still, has_run = bool(wanted.output), False
    typed = _figures([text for call in calls for text in literals(call)], facts)
    figures = {n for n in typed if not DATE.fullmatch(str(n))} & numbers_in(_text_of(wanted))

    def needed() -> Iterator[Alteration]:
        for alter in (*gentle(), empty_documents):
            if _fixed(still, wanted) or is_answer_still or figures:
                yield alter
        yield from (alter for alter in without_top_lines() if _fixed(still, wanted))

    for alter in needed():
        if (found := await trials.play(recipe, alter=alter)) is None:
            continue
        if found.failure:
            if alter is empty_documents:
                return [], False
            continue
        has_run = True
        still = {path for path in still if not file_difference(wanted, found, path)}
        is_answer_still = is_answer_still and same_lines(wanted.output, found.output)
        figures &= numbers_in(_text_of(found))
    # A program that fails on every other input does read them, and a failure is no wrong result.
    if not has_run:
        return [], False
    # A figure on many lines is a rate or a label. One that stands alone is a result.
    lines = [numbers_in(line) for line in _text_of(wanted).splitlines()]
    alone = [f"the typed figure {n}" for n in sorted(figures) if sum(n in ns for ns in lines) == 1]
    return _fixed(still, wanted) or alone, is_answer_still


def _fixed(still: set[str], wanted: Played) -> list[str]:
    """An empty file may stay the same beside others that do not."""
    has_more = len(still) < len(paths_of(wanted.changes))
    return sorted(path for path in still if not (has_more and _is_blank(wanted, path)))


def _is_blank(wanted: Played, path: str) -> bool:
    header_lines = 1 if is_table(path) and not path.endswith(".json") else 0
    with (wanted.files / path).open("rb") as file:
        return len(file.read(2000).strip().splitlines()) <= header_lines


async def is_unmoved_by(trials: Trials, recipe: Recipe, wanted: Played, one: Parameter) -> bool:
    """Whether the steps lack a parameter or only repeat it, as a title "March" over month 3."""
    if not any(uses(step.model_dump(), one.name) for step in recipe.steps):
        return True
    recipe, old = recipe.model_copy(update={"inputs": []}), one.value
    if any(f"{path}/".startswith(f"{old}/") for path in wanted.changes.created):
        return False  # It says where the result goes.
    other = (str(int(old[0]) % 9 + 1) if re.match(r"\d", old) else "Qzx") + old[1:]
    for new in ("0", old + "0000") if NUMBER.fullmatch(old) and "." not in old else (other,):
        try:
            found = await trials.play(recipe, values={one.name: new})
        except SetupError:
            return True
        if found is None or found.failure or new == old:
            return False
        if _without(wanted, old) != _without(found, new):
            return False
    # A name may well be only a title. A period or an amount is meant to select something.
    is_shown = any("\0" in line for line in _without(wanted, old))
    return not is_shown or series_of(old) != old.lower()


def _text_of(played: Played) -> str:
    """All that a play has made."""
    texts = [played.output, *(f"{old} {new}" for old, new in played.changes.moved)]
    texts += played.changes.deleted
    for path in (*played.changes.created, *played.changes.modified):
        texts.append(_said_by(played.files / path))
    return "\n".join(texts)


def _said_by(path: Path) -> str:
    """A picture is a word of its own, since the numbers in its bytes are no figures."""
    data = path.read_bytes()
    text, marks = "", [zlib.crc32(data)]
    with suppress(ToolError):
        if path.suffix.lower() != ".svg":
            text, marks = read_text(path), picture_marks(data)
    return "\n".join([text, *(f"picture{mark}" for mark in marks)])


def _without(played: Played, value: str) -> list[str]:
    whole = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
    return sorted(whole.sub("\0", _text_of(played)).splitlines())

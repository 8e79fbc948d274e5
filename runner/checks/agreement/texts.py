"""Two texts: as rows where both are rows, by their facts where they are prose, or line by line."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product

from runner.checks.agreement.columns import ResultColumn, ResultGrid
from runner.checks.agreement.figures import figures_in, same_line
from runner.checks.agreement.printed import is_sentence, printed_rows
from runner.checks.agreement.prose import phrase, prose_difference
from runner.checks.agreement.rows import Difference, Terms, rows_difference, side_by_side
from runner.checks.agreement.work import Work
from runner.wording import one_line

_LONGEST_PROSE = 100_000
_REWORDED = 85
"""Lines that are more alike than this, in percent, are one line with a different edit."""


def is_value(work: Work, task: str) -> bool:
    """Whether the answer says something of the inputs, as "Done." and "(no rows)" do not."""
    answer, grids = work.answer.strip(), work.answer_rows
    said = phrase(answer)
    if not said or re.fullmatch(r"\([^\d'\"]*\)", answer):
        return False
    if figures_in(answer):
        return True
    if grids and len(grids[0]):
        cell = grids[0].rows[0][-1]
        if len(grids[0]) > 2 or (len(cell.split()) <= 3 and work.may_hold(cell)):
            return True
        return Terms(task).names(cell) or bool(work.prose(answer).names)
    return bool(work.prose(answer).names)


def text_difference(
    first: Work, second: Work, one: str, other: str, terms: Terms
) -> Difference | None:
    """For two answers, or two new files of text."""
    if one.strip() == other.strip():
        return None
    is_long = max(len(one), len(other)) > _LONGEST_PROSE
    if is_long or (not terms.is_answer and all(_is_extract(first, text) for text in (one, other))):
        grids = [ResultGrid([ResultColumn("", text.strip().splitlines())]) for text in (one, other)]
        return rows_difference(grids[0], grids[1], terms)
    readings = printed_rows(one), printed_rows(other)
    if all(readings):
        found = [_rows_difference(a, b, terms) for a, b in product(*readings)]
        if not all(found):
            return None
        if not any(_is_worded(first, side) for side in readings):
            return found[0]
    lines = [set(filter(str.strip, text.splitlines())) for text in (one, other)]
    fewer, more = sorted(lines, key=len)
    if len(fewer) > 1 and fewer < more and any(map(is_sentence, more - fewer)):
        return _other_lines(sorted(lines[0] - fewer), sorted(lines[1] - fewer))
    texts = [
        _as_lines(side[0]) if side and side[0].columns[0].name else text
        for side, text in zip(readings, (one, other), strict=True)
        if not side or side[0].columns
    ]
    if len(texts) < 2:
        return _other_lines([one], [other])
    proses = first.prose(texts[0]), second.prose(texts[1])
    is_table = any(side and len(side[0]) > 1 and not _is_worded(first, side) for side in readings)
    if unlike := prose_difference(*proses, replace(terms, is_answer=False) if is_table else terms):
        return unlike
    # Beside a sentence, a bare value must be found in it, whether or not it looks like a name.
    for side, text, prose in zip(readings, (one, other), reversed(proses), strict=True):
        is_bare = side and not figures_in(text) and not _is_worded(first, side)
        cells = [cell for row in side[0].rows for cell in row] if is_bare else []
        if any(f" {phrase(cell)} " not in prose.phrase for cell in cells):
            return _other_lines([one], [other])
    has_facts = all(p.figures or p.names or side for p, side in zip(proses, readings, strict=True))
    return None if has_facts or not terms.is_answer else _other_lines([one], [other])


def _is_extract(work: Work, text: str) -> bool:
    return set(text.strip().splitlines()) <= set(work.input_text.splitlines())


def _is_worded(work: Work, readings: list[ResultGrid]) -> bool:
    """Whether its lines are a writer's own words, as in "Total: 5", and no rows of data."""
    grid = readings[0]
    if not grid.columns or grid.columns[0].name:
        return False
    cells = grid.columns[0].cells
    if len(grid.columns) > 1:
        is_data = any(phrase(cell) in work.known or re.search("[0-9]", cell) for cell in cells)
        return bool(work.known) and not is_data
    is_long = any(len(cell.split()) > 3 or re.search("^#|: ", cell) for cell in cells)
    is_counted = len(cells) == 1 and bool(re.match(r"\W*[0-9]\S* [^\W\d]", cells[0]))
    return (is_long or is_counted) and not all(phrase(cell) in work.known for cell in cells)


def _as_lines(grid: ResultGrid) -> str:
    return "\n".join(" | ".join(row) for row in grid.rows)


def _rows_difference(first: ResultGrid, second: ResultGrid, terms: Terms) -> Difference | None:
    if terms.is_answer:
        first, second = _folded(first), _folded(second)
    # {"total": 5, "count": 3} is one row as well as two.
    if 1 in (len(first), len(second)) and len(first) != len(second):
        first, second = (
            ResultGrid.of([], [[c.name, c.cells[0]] for c in grid.columns])
            if len(grid) == 1 and all(column.name for column in grid.columns)
            else grid
            for grid in (first, second)
        )
    return rows_difference(first, second, terms)


def _folded(grid: ResultGrid) -> ResultGrid:
    """An answer's capitals say nothing, but those of a unit do."""
    columns = [
        c if c.numbers else ResultColumn(c.name, [cell.casefold() for cell in c.cells])
        for c in grid.columns
    ]
    return replace(grid, columns=columns)


def edit_difference(
    work: Work, one: str, other: str, terms: Terms, *, may_reword: bool
) -> Difference | None:
    """Line by line. With `may_reword`, each may have added a note in its own words."""
    ours, theirs = ([n.rstrip() for n in text.splitlines() if n.strip()] for text in (one, other))
    is_numbers = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", line) for line in ours)
    if ours == theirs or (
        is_numbers and len(ours) == len(theirs) and all(map(same_line, ours, theirs))
    ):
        return None
    counts = Counter(ours), Counter(theirs)
    left = list((counts[0] - counts[1]).elements()), list((counts[1] - counts[0]).elements())
    if not any(left):
        moved = next(pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
        return Difference("has its lines in another order", side_by_side(moved[:1], moved[1:]))
    from rapidfuzz import fuzz

    is_note = may_reword and all(0 < len(side) <= 20 for side in left)
    if is_note and all(fuzz.ratio(a, b) < _REWORDED for a, b in product(*left)):
        notes = [work.prose("\n".join(side)) for side in left]
        if all(len(note.text.split()) > 3 and (note.figures or note.names) for note in notes):
            return prose_difference(notes[0], notes[1], terms)
    return _other_lines(*left)


def _other_lines(first: list[str], second: list[str]) -> Difference:
    one, other = (one_line("".join(lines[:1]), 120) for lines in (first, second))
    return Difference(f'has the line "{one}" against "{other}"', side_by_side(first, second))

"""Whether two texts give the same figures and names, in whatever words."""

import calendar
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import combinations

from runner.checks.agreement.figures import Figure, figures_in, same_figure, without_figures
from runner.checks.agreement.rows import Difference, Terms, side_by_side
from runner.wording import one_line

_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+(?:[-.@/][^\W\u2e80-\u9fff]+)*")
_CLAUSE = re.compile(r"(?:[^\n,;.!?。，、]|\.(?=\w))+")
_OPENS = re.compile(r"(?:^|[.!?:]\s)[\W\d_]*$")
_MONTHS = (*calendar.month_name[1:], *calendar.month_abbr[1:])
_WORKED_OUT = re.compile(
    rf"(?:{'|'.join([*_MONTHS, *calendar.day_name])})\b|\A(?i:yes|no|true|false)(?=\W*$|[,.!:])"
)
"""The values that a program can give without finding them in its inputs."""
_LONGEST_NAME = 8
_MOST_FIGURES = 2000


def phrase(text: str) -> str:
    return " ".join(_WORD.findall(text)).casefold()


class Prose:
    def __init__(self, text: str, known: Collection[str], given: Collection[str]) -> None:
        """The inputs have `known` as cells of tables, and `given` as capitalised words."""
        self.text, self.known, self._given = text, known, given
        self.figures = figures_in(text)
        self.blanked = without_figures(text, self.figures)
        self.phrase = f" {phrase(text)} "

    @cached_property
    def mentions(self) -> list[tuple[int, str, bool]]:
        """Each name with its place, and whether it is written as one. The longest is taken."""
        words, found, at = list(_WORD.finditer(self.text)), [], 0
        while at < len(words):
            run = [word[0].casefold() for word in words[at : at + _LONGEST_NAME]]
            sizes = (n for n in range(len(run), 0, -1) if " ".join(run[:n]) in self.known)
            size, word = next(sizes, 0), words[at]
            if not size and _WORKED_OUT.match(self.blanked, word.start()):
                found.append((word.start(), run[0], False))
            elif size or self._is_name(word):
                found.append((word.start(), " ".join(run[: size or 1]), not word[0].islower()))
            at += size or 1
        return found

    def _is_name(self, word: re.Match[str]) -> bool:
        if word[0] != self.blanked[word.start() : word.end()] or len(word[0]) < 2:
            return False
        is_file = re.search(r"\.[a-z][a-z0-9]{1,4}$", word[0]) and "@" not in word[0]
        if "@" in word[0] or (re.search("[0-9]", word[0]) and word[0][0].isalpha()):
            return not is_file  # a code or an address
        start = self.text.rfind("\n", 0, word.start()) + 1
        line = self.text[start : start + 1000].partition("\n")[0]
        if not word[0][0].isupper() or is_file or line.startswith("#"):
            return False
        if _OPENS.search(self.text[max(start, word.start() - 20) : word.start()]):
            return False
        return word[0] in self._given if self._given or self.known else True

    @cached_property
    def names(self) -> set[str]:
        return {name for _, name, _ in self.mentions}

    def line_at(self, start: int) -> str:
        return self.text[self.text.rfind("\n", 0, start) + 1 :].partition("\n")[0].strip()

    @cached_property
    def said_of(self) -> dict[str, list[Figure]]:
        """For each word and name, the figures in its clauses."""
        found: dict[str, list[Figure]] = defaultdict(list)
        for clause in _CLAUSE.finditer(self.blanked):
            figures = [f for f in self.figures if clause.start() <= f.start < clause.end()]
            names = [name for at, name, _ in self.mentions if clause.start() <= at < clause.end()]
            if len(names) == len(figures) > 1:
                for name, figure in zip(names, figures, strict=True):
                    found[name].append(figure)
            elif figures:
                for word in {*phrase(clause[0]).split(), *names}:
                    found[word] += figures
        return found


def prose_difference(first: Prose, second: Prose, terms: Terms) -> Difference | None:
    """Its text lacks a subject. An answer may give further figures, and a report may not."""
    if max(len(first.figures), len(second.figures)) > _MOST_FIGURES:
        return None if first.text == second.text else Difference("has other content")
    sides = (first, second), (second, first)
    figures = [_lacking(one.figures, other.figures) for one, other in sides]
    names = [_lacking_names(one, other, terms) for one, other in sides]
    asked = figures_in(terms.task)
    is_founded = any(
        _lacking(one.figures, [*own, *asked]) or any(f" {n} " in other.phrase for n in one.names)
        for (one, other), own in zip(sides, figures, strict=True)
    )
    if is_founded or not terms.is_answer:  # To repeat a figure of the task adds nothing.
        figures = [_lacking(own, asked) for own in figures]
    if terms.is_answer and is_founded:
        for at, other in enumerate((second, first)):
            if not (figures[1 - at] or names[1 - at]):
                figures[at] = []
                names[at] = names[at] if other.names or not other.figures else []
    own = [[(f.start, f.text) for f in figures[at]] + names[at] for at in (0, 1)]
    if not any(own):
        return _other_pairing(first, second)
    ours, theirs = (one_line(", ".join(dict.fromkeys(t for _, t in side)), 80) for side in own)
    lines = (
        list(dict.fromkeys(prose.line_at(start) for start, _ in side))
        for prose, side in zip((first, second), own, strict=True)
    )
    text = f"has {ours} against {theirs}"
    if not (ours and theirs):
        text = f"has {ours or theirs} only in the {'first' if ours else 'second'}"
    return Difference(text, side_by_side(*lines))


def _lacking(figures: list[Figure], others: list[Figure]) -> list[Figure]:
    exact = {other.meanings for other in others}
    return [
        figure
        for figure in figures
        if figure.meanings not in exact and not any(same_figure(figure, o) for o in others)
    ]


def _lacking_names(one: Prose, other: Prose, terms: Terms) -> list[tuple[int, str]]:
    """A cell such as "paid" is an ordinary word too, so it counts only against another."""
    is_opposed = any(f" {name} " not in one.phrase for name in other.names)
    found = [
        (at, one.text[at : at + len(name)])
        for at, name, is_proper in one.mentions
        if f" {name} " not in other.phrase
        and (is_opposed or (is_proper and f" {name} " not in f" {phrase(terms.task)} "))
    ]
    # A capital that opens a sentence shows nothing, unless the other opens with the next word.
    for run in re.finditer(r"(?m)^\W*([A-Z]\w+) ([A-Z]\w+)", one.text):
        is_cut = re.search(rf"(?m)^\W*{run[2]}\b", other.text) and run[0] not in other.text
        if (
            is_cut
            and run[2].casefold() not in one.known
            and f" {run[1].casefold()} " not in other.phrase
        ):
            found.append((run.start(1), run[0].strip()))
    return found


def _other_pairing(first: Prose, second: Prose) -> Difference | None:
    """The same figures, said of other things: "3 paid, 5 unpaid" and "3 unpaid, 5 paid"."""
    ours, theirs = first.said_of, second.said_of
    moved = [w for w in ours if w in theirs and _lacking(ours[w], theirs[w]) == ours[w]]
    odd = [ours[w][0] for w in moved if w in first.names & second.names] if moved[1:] else []
    for one, other in combinations(moved[:100], 2):
        if not (_lacking(ours[one], theirs[other]) or _lacking(ours[other], theirs[one])):
            odd.append(ours[one][0])
    if first.blanked.split() == second.blanked.split():
        pairs = zip(first.figures, second.figures, strict=False)
        odd += [one for one, other in pairs if not same_figure(one, other)]
    if not odd:
        return None
    twin = next((figure for figure in second.figures if same_figure(odd[0], figure)), odd[0])
    shown = side_by_side([first.line_at(odd[0].start)], [second.line_at(twin.start)])
    return Difference(f"says {odd[0].text} of different things", shown)

"""The distinct results of a run's solutions, for a person to choose between."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.errors import SetupError
from runner.result import Result, result_of
from runner.steplog import events as ev
from runner.steplog.reader import read_log
from runner.steplog.state import RunState
from runner.steplog.timeline import as_checked
from runner.views.rows import Block, program_argument
from runner.wording import one_line

_MOST_PROGRAMS = 4


@dataclass(frozen=True)
class OfferedSolution:
    number: int
    route: str
    folder: Path
    state: RunState
    result: Result
    alike: list[int] = field(default_factory=list)
    """The other solutions that have this result."""
    disagreements: list[ev.Disagreement] = field(default_factory=list)
    """Where it differs from an earlier one."""

    @property
    def programs(self) -> list[tuple[str, Block | None]]:
        """The calls that made the files, or else the last program: in words, and as written."""
        from runner.views.paraphrase import in_words

        writing, reading = [], []
        for step in self.state.since_restart:
            has_changed = any(shot.cause == "call" for shot in step.snapshots)
            for call in step.calls:
                spec, result = self.state.spec(call.tool), step.results.get(call.id)
                if not (spec and result and result.ok) or spec.read_only or spec.origin == "runner":
                    continue
                if has_changed:
                    writing.append((call, spec))
                elif spec.language:
                    reading.append((call, spec))
        told = []
        for call, spec in writing[-_MOST_PROGRAMS:] or reading[-1:]:
            name = program_argument(call, spec)
            code = Block(call.args[name], language=spec.language) if name else None
            told.append((in_words(call, spec), code))
        return told


def choices(folder: Path, state: RunState) -> Iterator[OfferedSolution]:
    """One for each distinct result. A fork has only the first of its parent's."""
    found = state.cross_check.disagreements if state.cross_check else []
    own = ev.Solution(".", "this run", state.config.model, "finished")
    numbered = dict(enumerate([own, *state.solutions], 1))
    for number, solution in numbered.items():
        if solution.same_as or not solution.ok:
            continue
        with suppress(SetupError):
            place = folder / solution.folder
            then = as_checked(read_log(place).events)
            answer = then.checked.answer if number == 1 and then.checked else solution.answer
            yield OfferedSolution(
                number,
                f"{solution.model}, {solution.route}",
                place,
                then,
                replace(result_of(place, then), status=solution.status, answer=answer),
                [other for other, one in numbered.items() if one.same_as == number],
                [one for one in found if one.second == number],
            )


def failures(state: RunState) -> Iterator[str]:
    """A line for each solution that has no result."""
    for number, solution in enumerate(state.solutions, 2):
        if not solution.ok:
            status = solution.status.replace("_", " ")
            yield f"Solution {number} ended as {status}. {one_line(solution.problem, 200)}".strip()


def tally(state: RunState) -> str:
    """How many of the solutions have the commonest result."""
    leaders = [1, *(one.same_as or n for n, one in enumerate(state.solutions, 2) if one.ok)]
    most, total = max(map(leaders.count, leaders)), len(state.solutions) + 1
    return (
        f"{most} of {total} solutions agree" if most > 1 else f"No two of {total} solutions agree"
    )


def differing_rows(found: ev.Disagreement) -> Iterator[tuple[int, str]]:
    """Each row that only one of the two has, with that solution's number."""
    for side, number in enumerate((found.first, found.second)):
        yield from ((number, one_line(pair[side], 160)) for pair in found.rows if pair[side])

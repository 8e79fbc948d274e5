"""How a run came out, in words: what was proven, what was not, and what became of the files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from runner.config import name_to_type
from runner.errors import SetupError
from runner.files.credentials import withheld_notice
from runner.files.globs import covers
from runner.files.snapshots import SnapshotStore
from runner.formats.effects import TablePreview
from runner.formats.tables.workbooks import is_editable
from runner.history.diffs import file_diffs
from runner.result import Result, acceptable
from runner.steplog import events as ev
from runner.steplog.events import CheckResult, Evidence
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_state
from runner.steplog.state import RunState
from runner.views.choices import OfferedSolution, choices, differing_rows, failures, tally
from runner.views.lines import change_lines
from runner.views.rows import NAMED_IN_LOG, check_name
from runner.views.terminal import Line, duration, status_style, usage_text
from runner.wording import counted, one_line

_LISTED_PATHS = 8
_LISTED_STARTING_FILES = 20
_SHOWN_TABLES = 2
_SHOWN_CELLS = 6
_PROGRAM_LINES = 25
_WEAK_GROUNDS: dict[Evidence, str] = {
    "judged": "only a model's opinion vouches for the content",
    "existence": "the content was not checked",
    "none": "nothing was checked",
}


def reservation(result: Result) -> str:
    """What must be said in the same breath as a success; empty if it stands on firm ground."""
    if not result.ok:
        return ""
    weak = [_WEAK_GROUNDS.get(result.evidence, "")]
    if result.already_met and result.evidence != "agreement":
        weak.append("the checks passed before any work was done")
    return ", and ".join(filter(None, weak))


def findings(result: Result, state: RunState) -> Iterator[Line]:
    """What the checks and any further solutions have shown, and what they leave open."""
    checks = latest_checks(result, state)
    if not checks:
        has_checks = bool(state.started.goal.get("checks"))
        why = "The checks did not run" if has_checks else "The goal has no checks"
        if result.evidence not in ("agreement", "accepted"):
            why += ", so nothing was proven"
        yield Line("unchecked", f"{why}.", "yellow")
    is_stale = state.checked and state.checked.step < state.step_count
    for check in checks:
        if not check.passed:
            when = f"At step {state.checked.step}: " if state.checked and is_stale else ""
            yield Line("failed", when + (check.detail or check.problem), "red")
        elif not is_stale:
            label = "proven" if result.ok else "passed"
            if check.evidence == "judged":
                label = "opinion"
            # Format 1 does not say what a check has shown.
            yield Line(label, check.proven or f"This check passed: {check_name(check)}.")
    yield from caveats(result, state, checks)


def latest_checks(result: Result, state: RunState) -> list[CheckResult]:
    """Those of the solution whose files were kept."""
    if kept := state.kept_solution:
        with suppress(SetupError):
            state = read_state(result.log.parent / kept.folder)
    return state.checked.results if state.checked else []


def caveats(result: Result, state: RunState, checks: Sequence[CheckResult]) -> Iterator[Line]:
    """All that bears on the result beside the checks' own verdicts."""
    if result.evidence != "agreement" and result.ok and (unseen := _unseen(result, checks)):
        more = f" and {counted(len(unseen) - 3, 'more file')}" if unseen[3:] else ""
        yield Line("unchecked", f"No check looks at {', '.join(unseen[:3])}{more}.", "yellow")
    if result.already_met:
        words = "The checks already passed before the first step, so they do not show that the "
        yield Line("caution", words + "work was done.", "yellow")
    if withheld := state.started.withheld:
        yield Line("withheld", withheld_notice(withheld), "yellow")
    yield from _answers_about_tables(state)
    yield from _agreement(state)
    if result.recipe == "used":
        asked = f"which put {counted(state.asks, 'question')} to the model"
        yield Line("recipe", f"Made by the recipe, {asked if state.asks else 'with no model'}.")
    elif result.recipe == "repaired":
        words = "The recipe failed, so the model did the work. `runner save` stores the new one."
        yield Line("recipe", words, "yellow")
    elif state.plays_recipe and result.status == "failed":
        words = "Mend the data and run it again. Or leave out --no-model, so that a model takes "
        yield Line("next", words + "over, and keep its repair with `runner save --force`.")
    if _was_undone(state):
        words = "The files were put back after the run ended, so its outcome may no longer hold."
        yield Line("undone", words, "yellow")


def _unseen(result: Result, checks: Sequence[CheckResult]) -> list[str]:
    """The new and changed files that no check names. A program may read any, so it names all."""
    if not checks or any(check.kind in ("command", "python", "sql") for check in checks):
        return []
    if all(check.evidence is None for check in checks):
        return []
    named = [name for check in checks for name in (check.subject, check.subject.split("#")[0])]
    written = [*result.changes.created, *result.changes.modified]
    return [path for path in written if not any(covers(name, path) for name in named)]


def _answers_about_tables(state: RunState) -> Iterator[Line]:
    for answer in (answer for step in state.steps for answer in step.answers if answer.tables):
        tables = one_line(", ".join(answer.tables), 160)
        yield Line("answered", f"{tables}: read as you chose: {one_line(answer.text, 160)}")


def _agreement(state: RunState) -> Iterator[Line]:
    second = state.cross_check
    if state.choice:
        among = f" of {len(state.solutions) + 1}" if state.solutions else ""
        yield Line("accepted", f"You chose solution {state.choice.solution}{among}.")
    elif second and second.verdict == "skipped":
        yield Line("no second", f"No second solution was made. {second.detail}", "yellow")
    elif second and second.verdict == "agreed":
        yield Line("agreed", f"{tally(state)}. {second.detail}".strip())
    elif second and second.verdict == "outvoted":
        words = f"{tally(state)} against the first, and their result replaced it."
        yield Line("outvoted", f"{words} {second.detail}".strip(), "yellow")


def reason_of(state: RunState) -> str:
    """Why the run ended."""
    if state.ended is None:
        return ""
    second = state.cross_check
    if state.ended.status != "disputed" or not second:
        return state.ended.reason
    if not any(other.ok for other in second.solutions):
        return "No other solution came to a result, so nothing confirms the first."
    where = second.differences[len(second.disagreements) :]  # Each choice shows its own.
    but = ", which does not settle it" if any(one.same_as for one in second.solutions) else ""
    return "\n".join([f"{tally(state)}{but}.", *where])


def how_to_accept(result: Result, state: RunState) -> str:
    """Empty unless the run holds a result that waits for a person's word."""
    if result.ok or not state.ended or not (numbers := acceptable(state)):
        return ""
    run = f"--run {name_to_type(result.log.parent)}"
    if numbers[1:]:
        return f"To take one of these solutions by its number: `runner accept N {run}`"
    return f"To take this result as it is: `runner accept 1 {run}`"


def _was_undone(state: RunState) -> bool:
    ended = state.ended
    undos = (shot for shot in state.snapshots if shot.cause == "undo")
    return ended is not None and any(shot.time >= ended.time for shot in undos)


def final_tables(state: RunState) -> list[TablePreview]:
    """The previews in the log that no later change has made stale."""
    effects = [seen for step in state.steps for seen in step.effects.values() if seen.tables]
    events: list[ev.SnapshotTaken | ev.Observed] = [*state.snapshots, *effects]
    tables: dict[str, TablePreview] = {}
    for event in sorted(events, key=lambda event: event.time):
        if isinstance(event, ev.Observed):
            tables |= {table.path: table for table in event.tables}
        elif len(event.changed) >= NAMED_IN_LOG:
            tables.clear()
        else:
            for path in event.changed:
                tables.pop(path, None)
    return list(tables.values())


def ending(
    result: Result, state: RunState, *, status: str | None = None, folded: bool = True
) -> Iterator[Line]:
    """The last lines of a run. `status` stands in for that of one which has not ended."""
    figures = [counted(result.steps, "step"), usage_text(result.usage), duration(result.seconds)]
    if result.retries:
        figures.insert(1, counted(result.retries, "retry", "retries"))
    status, but = status or result.status, reservation(result)
    headline = "; ".join(filter(None, [", ".join(figures), but]))
    yield Line("", "")
    yield Line(status, headline, "bold yellow" if but else status_style(status), wraps=True)
    if reason := reason_of(state) or result.reason:
        yield Line("note" if result.ok else "why", reason, wraps=True)
    for line in findings(result, state):
        if line.text not in result.reason:
            yield line._replace(wraps=True)
    if result.status == "disputed":
        for choice in choices(result.log.parent, state):
            yield from _choice(choice, len(state.solutions) + 1, folded)
        yield Line("", "")
        yield from (Line("failed", line, "red", wraps=True) for line in failures(state))
    else:
        yield from _files(result, state, folded)
    if advice := how_to_accept(result, state):
        if result.status != "disputed" and state.checked:
            yield Line("answer", one_line(state.checked.answer, 400), wraps=True)
        yield Line("next", advice, "bold", wraps=True)


def _choice(choice: OfferedSolution, total: int, folded: bool) -> Iterator[Line]:
    also = f", with solution {' and '.join(map(str, choice.alike))}" if choice.alike else ""
    yield Line("", "")
    yield Line(
        "", f"Solution {choice.number}: {len(choice.alike) + 1} of {total} votes{also}", "bold"
    )
    for words, program in choice.programs:
        if words:
            yield Line("does", words, wraps=True)
        if program:
            lines = program.text.strip("\n").split("\n")
            shown = lines[: _PROGRAM_LINES if folded else None]
            yield Line("program", "\n".join(shown), language=program.language)
            if left := len(lines) - len(shown):
                yield Line(" ", f"({counted(left, 'more line')})", "dim")
    if choice.result.answer:
        yield Line("answer", one_line(choice.result.answer, 400), wraps=True)
    yield from _files(choice.result, choice.state, folded)
    for one in choice.disagreements:
        yield Line("differs", f"From solution {one.first}: {one.text}.", "yellow", wraps=True)
        yield from (Line(" ", f"  in {n}: {row}", "yellow") for n, row in differing_rows(one))


def _files(result: Result, state: RunState, folded: bool) -> Iterator[Line]:
    rest = f", which `runner log {name_to_type(result.log.parent)}` lists"
    most = (_LISTED_PATHS, _LISTED_STARTING_FILES) if folded else (None, None)
    tables = final_tables(state)[: _SHOWN_TABLES if folded else None]
    cells = dict(_changed_cells(result, state))
    yield from change_lines(result.changes, tables, *most, rest=rest, cells=cells)
    yield Line("files", f"{result.workspace}{'' if result.changes else ' (unchanged)'}", "dim")


def _changed_cells(result: Result, state: RunState) -> Iterator[tuple[str, list[str]]]:
    """The first differences of a few changed workbooks, between the start and now."""
    books = list(filter(is_editable, result.changes.modified))[:_SHOWN_TABLES]
    if not books:
        return
    folder = result.log.parent
    with suppress(SetupError, OSError):  # The snapshots may be gone.
        store = SnapshotStore(folder / SNAPSHOTS)
        for diff in file_diffs(store, state.snapshots[0].id, state.snapshot_id, only=books):
            lines = [one_line(remark, 120) for remark in diff.remarks[:_SHOWN_CELLS]]
            if diff.remarks[_SHOWN_CELLS:]:
                lines.append(f"(and more, which `runner diff {name_to_type(folder)}` shows)")
            yield diff.path, lines

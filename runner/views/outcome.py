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
from runner.result import Result
from runner.steplog import events as ev
from runner.steplog.events import CheckResult, Evidence
from runner.steplog.folders import SNAPSHOTS
from runner.steplog.reader import read_state
from runner.steplog.state import RunState
from runner.views.lines import change_lines
from runner.views.rows import NAMED_IN_LOG, check_name
from runner.views.terminal import Line, duration, status_style, usage_text
from runner.wording import counted, one_line

_LISTED_PATHS = 8
_LISTED_STARTING_FILES = 20
_SHOWN_TABLES = 2
_SHOWN_CELLS = 6
_ORDINALS = ("first", "second", "third")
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
        if result.evidence != "agreement":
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
    if (second := state.cross_check) and second.verdict == "outvoted":
        with suppress(SetupError, IndexError):
            state = read_state(result.log.parent / second.solutions[-1].folder)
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
    if second := state.cross_check:
        yield from _agreement(second)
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


def _agreement(second: ev.CrossChecked) -> Iterator[Line]:
    match second.verdict:
        case "skipped":
            yield Line("no second", f"No second solution was made. {second.detail}", "yellow")
        case "agreed":
            last, which = second.solutions[-1], _ORDINALS[len(second.solutions)]
            words = f"A {which}, independent solution ({last.route}) gave the same result."
            yield Line("agreed", f"{words} {second.detail}".strip())
        case "outvoted":
            words = "Two further solutions agreed against the first, and their result replaced it."
            yield Line("outvoted", f"{words} {second.detail}".strip(), "yellow")


def reason_of(state: RunState) -> str:
    """Why the run ended. A dispute has a line for each pair of solutions."""
    if state.ended is None:
        return ""
    if state.ended.status == "disputed" and state.cross_check:
        return "\n".join(state.cross_check.differences)
    return state.ended.reason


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
    yield from _files(result, state, folded)


def _files(result: Result, state: RunState, folded: bool) -> Iterator[Line]:
    rest = f", which `runner log {name_to_type(result.log.parent)}` lists"
    most = (_LISTED_PATHS, _LISTED_STARTING_FILES) if folded else (None, None)
    tables = final_tables(state)[: _SHOWN_TABLES if folded else None]
    cells = dict(_changed_cells(result, state))
    yield from change_lines(result.changes, tables, *most, rest=rest, cells=cells)
    if result.status == "disputed" and state.cross_check:
        yield Line("files", f"solution 1: {result.workspace}")
        answers = [result.answer, *(other.answer for other in state.cross_check.solutions)]
        for number, other in enumerate(state.cross_check.solutions, 2):
            yield Line(" ", f"solution {number}: {result.log.parent / other.folder / 'files'}")
        told = (f"solution {n}: {one_line(a, 160)}" for n, a in enumerate(answers, 1) if a)
        if len(set(filter(None, answers))) > 1:
            yield Line("answers", "\n".join(told))
    else:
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

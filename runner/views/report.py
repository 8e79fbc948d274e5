"""One run as one page: gathers what `templates/report.html` shows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, get_args

from runner.models.interface import Message
from runner.sandbox.snapshots import SnapshotStore
from runner.steplog import events as ev
from runner.steplog.folders import SNAPSHOTS, files_of, status_of
from runner.steplog.reader import read_log
from runner.steplog.state import RunState
from runner.steplog.verdict import CheckKind, CheckResult
from runner.views.html import render
from runner.views.report_chart import chart_of
from runner.views.report_files import changes_between, diff_runs
from runner.views.report_rows import STATUSES, Block, as_text, cost_text, settings_of
from runner.views.report_timeline import timeline_of
from runner.views.report_tools import tool_cards
from runner.wording import clip

LONGEST_TEXT = 200_000
TEXT_BUDGET = 8_000_000
"""Characters for all of the timeline's replies, arguments, results and diffs."""
_PREDICATES = ("contains", "lacks", "equals", "matches", "schema", "json_schema", "ignore_case")


@dataclass(frozen=True)
class CheckLine:
    subject: str
    wanted: str
    result: CheckResult | None


def report_page(folder: Path) -> str:
    log = read_log(folder)
    state, store = log.state, SnapshotStore(folder / SNAPSHOTS)
    status = status_of(folder, state)
    configs = [event for event in log.events if isinstance(event, ev.Configured)]
    timeline = timeline_of(log.events, state, store, status)
    first_snapshot = state.snapshots[0].id if state.snapshots else ""
    changes = changes_between(store, first_snapshot, state.snapshot_id)
    rows = [row for entry in timeline for row in entry.rows]
    lengths = [len(text) for row in rows for text in row.texts()]
    limit = _text_limit(lengths + [len(file.text) for file in changes.files])
    return render(
        "report.html",
        state=state,
        status=status,
        tone=STATUSES[status][0],
        verdict=_verdict(state, status),
        began=_moment(state.started.time),
        task=str(state.started.goal.get("goal") or state.started.prompt),
        cost=cost_text(state.usage),
        checks=list(_check_lines(state)),
        changes=changes,
        is_undone=_changed_since_the_end(log.events),
        first_config=configs[0],
        example=[_example_turn(message) for message in configs[0].example],
        settings=_settings(folder, state),
        chart=chart_of(state.steps[1:], {e.number for e in timeline if e.has_error}),
        timeline=timeline,
        irreversible=[e for e in timeline if any(row.is_irreversible for row in e.rows)],
        tools=tool_cards(configs, state),
        fit=partial(clip, limit=limit),
        is_cut=max(lengths, default=0) > limit,
        diff_runs=diff_runs,
    )


def _text_limit(lengths: list[int]) -> int:
    """The longest that one text may be for all to fit the budget. Only the longest are cut."""
    left = TEXT_BUDGET
    for index, length in enumerate(sorted(lengths)):
        share = left // (len(lengths) - index)
        if length > share:
            return min(max(share, 200), LONGEST_TEXT)
        left -= length
    return LONGEST_TEXT


def _verdict(state: RunState, status: str) -> str:
    if status == "dead":
        return f"{STATUSES[status][1]} Go on with `runner resume {state.started.run_id}`."
    return (state.ended and state.ended.reason) or STATUSES[status][1]


def _moment(time: str) -> str:
    try:
        return f"{datetime.fromisoformat(time).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    except ValueError:
        return time


def _changed_since_the_end(events: list[ev.Event]) -> bool:
    for event in reversed(events):
        if isinstance(event, ev.RunEnded | ev.Resumed):
            break
        if isinstance(event, ev.SnapshotTaken) and event.cause == "undo":
            return True
    return False


def _check_lines(state: RunState) -> Iterator[CheckLine]:
    """The goal's checks, each with its latest result if it has run."""
    results = iter(state.checked.results if state.checked else ())
    for check in state.started.goal.get("checks") or ():
        named = (f"{kind} {check[kind]}" for kind in get_args(CheckKind) if check.get(kind))
        wanted = (
            f"{key} {_wanted(check[key])}"
            for key in _PREDICATES
            if check.get(key) not in (None, [], False)
        )
        yield CheckLine(next(named, "answer"), "; ".join(wanted), next(results, None))


def _wanted(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_wanted, value))
    return f"“{value}”" if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _example_turn(message: Message) -> Block:
    parts = (message.get("content"), message.get("tool_calls"))
    return Block("\n".join(as_text(part) for part in parts if part), str(message.get("role")))


def _settings(folder: Path, state: RunState) -> dict[str, str]:
    limits = (f"{name} {value}" for name, value in state.limits.items() if value is not None)
    found = settings_of(state.config) | {
        "Limits": ", ".join(limits),
        "Goal file": str(state.started.goal.get("source") or ""),
        "Workspace": str(files_of(folder, state)),
        "Results copied to": state.out or "",
    }
    return {name: value for name, value in found.items() if value}

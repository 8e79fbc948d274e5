"""Arrange a run's events as steps, with what happened between them."""

from collections import Counter
from dataclasses import dataclass, field

from runner.files.snapshots import SnapshotStore
from runner.steplog import events as ev
from runner.steplog.events import call_text
from runner.steplog.state import RunState, Step
from runner.views import report_rows as rows
from runner.views.report_rows import Row, changes_between
from runner.wording import one_line

_RUN_EVENTS = (
    ev.ServerConnected
    | ev.Resumed
    | ev.Forked
    | ev.Compacted
    | ev.Restarted
    | ev.RunEnded
    | ev.CrossChecked
    | ev.RecipeFailed
    | ev.FollowedUp
)


@dataclass
class Entry:
    step: Step | None
    """None for what happened between two steps."""
    rows: list[Row] = field(default_factory=list)

    @property
    def number(self) -> int | None:
        return self.step.number if self.step else None

    @property
    def has_error(self) -> bool:
        return any(row.tone == "bad" for row in self.rows)

    @property
    def flags(self) -> Counter[tuple[str, str]]:
        return Counter((row.flag, row.tone) for row in self.rows if row.flag)

    @property
    def calls(self) -> list[tuple[str, str]]:
        """Each tool, and its arguments in brief."""
        calls = self.step.calls if self.step else []
        programs = {row.tool: row.program.text for row in reversed(self.rows) if row.program}
        briefs = (programs.get(c.tool) or call_text(c, 60)[len(c.tool) + 1 : -1] for c in calls)
        return [(call.tool, one_line(text, 140)) for call, text in zip(calls, briefs, strict=True)]

    @property
    def gist(self) -> str:
        """How the step came out, in a line."""
        telling = [row for row in self.rows if row.stage in ("Result", "Checks")]
        failed = [row for row in telling or self.rows if row.tone == "bad"]
        row = (failed or telling or self.rows)[-1]
        problems = (check.problem for check in row.checks if not check.passed)
        text = next(problems, "") or (row.blocks[0].text if row.blocks else row.prose)
        return one_line(text or row.title, 160)


def timeline_of(
    events: list[ev.Event], state: RunState, store: SnapshotStore, status: str
) -> list[Entry]:
    builder = _Builder(state, store)
    for event in events:
        builder.take(event)
    builder.close(status)
    return builder.entries


class _Builder:
    def __init__(self, state: RunState, store: SnapshotStore) -> None:
        self.entries: list[Entry] = []
        self._state, self._store = state, store
        self._steps: dict[int, Entry] = {}
        self._shown_calls: set[tuple[int, str]] = set()
        self._config: ev.Configured | None = None
        self._snapshot = ""
        self._asks: dict[str, list[ev.Consulted]] = {}
        """By call, those that have no row yet."""
        self._so_far = RunState()
        """A resume can change the tools, so a call is judged by those of its time."""

    def take(self, event: ev.Event) -> None:
        step = self._state.steps[event.step]
        if isinstance(event, ev.RunStarted | ev.Configured):
            self._so_far.apply(event)
        if isinstance(event, ev.Asked | ev.Answered | ev.CallFinished | ev.Checked):
            self._show_call(step, event.call_id)
            if asks := self._asks.pop(event.call_id, None):
                self._within(step, rows.asks_row(asks))
        if row := self._row(event, step):
            if _is_between_steps(event):
                self._between(row)
            else:
                self._within(step, row)

    def _between(self, row: Row) -> None:
        self.entries.append(Entry(None, [row]))

    def close(self, status: str) -> None:
        """Account for the calls that have no result."""
        step = self._state.current
        for call in step.open_calls:
            self._show_call(step, call.id, is_news=False)
            if asks := self._asks.pop(call.id, None):
                self._steps[step.number].rows.append(rows.asks_row(asks))
            began, is_asking = call.id in step.began, call.id in step.asked
            row = rows.open_call_row(status, began=began, is_asking=is_asking)
            self._steps[step.number].rows.append(row)
        if not self._state.ended:
            tone, text = rows.STATUSES[status]
            self._between(Row("Run", "The log ends here", tone, prose=text))

    def _row(self, event: ev.Event, step: Step) -> Row | None:
        match event:
            case ev.Replied():
                was_used = event is step.attempts[-1].reply and not step.attempts[-1].problem
                return rows.reply_row(event, step.action if was_used else None)
            case ev.Consulted():
                self._asks.setdefault(event.call_id, []).append(event)
            case ev.CallFinished(ok=True) if any(
                (call.id, call.tool) == (event.call_id, ev.GIVE_UP) for call in step.calls
            ):
                return Row("Result", "The model gave up", "bad", "gave up")
            case ev.Configured():
                old, self._config = self._config, event
                return rows.reconfigured_row(old, event) if old else None
            case ev.SnapshotTaken():
                before, self._snapshot = self._snapshot or event.id, event.id
                changes = changes_between(self._store, before, event.id, event.changed)
                return rows.snapshot_row(event, changes)
        return rows.row_of(event)

    def _show_call(self, step: Step, call_id: str, *, is_news: bool = True) -> None:
        """Calls that ran at once are each shown next to their own result."""
        for call in step.calls:
            if call.id == call_id and (step.number, call_id) not in self._shown_calls:
                self._shown_calls.add((step.number, call_id))
                outside = call_id in step.began and self._so_far.reaches_outside(call.tool)
                spec, result = self._so_far.spec(call.tool), step.results.get(call_id)
                row = rows.call_row(call, spec, result, is_irreversible=outside)
                if is_news:
                    self._within(step, row)
                else:
                    self._steps[step.number].rows.append(row)

    def _within(self, step: Step, row: Row) -> None:
        if step.number not in self._steps:
            self._steps[step.number] = Entry(step)
            self.entries.append(self._steps[step.number])
        entry = self._steps[step.number]
        # The step goes on, so a stop and a resume since its last row happened inside it.
        interruptions: list[Row] = []
        while self.entries[-1].step is None:
            interruptions[:0] = self.entries.pop().rows
        entry.rows += [*interruptions, row]


def _is_between_steps(event: ev.Event) -> bool:
    match event:
        case ev.SnapshotTaken():
            return event.cause != "call" or not event.step
        case ev.Noted():
            return event.about != "stall" or not event.step
    return isinstance(event, _RUN_EVENTS | ev.Configured) or not event.step

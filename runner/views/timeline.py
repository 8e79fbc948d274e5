"""Arrange a run's rows as the report's steps, with what happened between them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from runner.errors import SetupError
from runner.files.snapshots import SnapshotStore
from runner.files.tree import summarize
from runner.history.diffs import FileDiff, file_diffs
from runner.steplog import events as ev
from runner.steplog.state import RunState, Step
from runner.views.rows import Diffs, Row, RowWriter, reply_row
from runner.views.terminal import status_tone
from runner.wording import one_line

_MOST_DIFFS = 50
_RUN_EVENTS = (
    ev.Configured
    | ev.ServerConnected
    | ev.Resumed
    | ev.Forked
    | ev.Compacted
    | ev.Restarted
    | ev.RunEnded
    | ev.CrossChecked
    | ev.Accepted
    | ev.RecipeFailed
    | ev.FollowedUp
)


def diffs_between(store: SnapshotStore, before: str, after: str, named: Sequence[str]) -> Diffs:
    """Where the snapshots are gone or damaged, the paths that the log `named` stand in."""
    if before == after:
        return Diffs()
    try:
        changes = store.changes(before, after)
        moved = summarize(changes).moved
        # To read thousands of files that have only moved would be slow, and show nothing.
        stayed = {change.path for change in changes}.difference(*moved)
        diffs = file_diffs(store, before, after, only=stayed)
    except (SetupError, OSError):
        problem = "The snapshots are missing or damaged, so there is no diff."
        return Diffs([FileDiff(path, "changed") for path in named], problem=problem)
    others = sorted(diffs[_MOST_DIFFS:], key=lambda diff: diff.change == "added")
    return Diffs(diffs[:_MOST_DIFFS], moved, others)


@dataclass
class TimelineEntry:
    step: Step | None
    """None for what happened between two steps."""
    rows: list[Row] = field(default_factory=list)
    is_irreversible: bool = False

    @property
    def number(self) -> int | None:
        return self.step.number if self.step else None

    @property
    def has_error(self) -> bool:
        return any(row.tone == "bad" for row in self.rows)

    @property
    def badges(self) -> Counter[tuple[str, str]]:
        notable = (row for row in self.rows if row.label and row.tone != "plain")
        return Counter((row.label, row.tone) for row in notable)

    @property
    def calls(self) -> Iterator[tuple[str, str]]:
        """Each tool, and its program or its arguments in brief."""
        for row in self.rows:
            if call := row.call:
                arguments = ev.call_text(call, 60)[len(call.tool) + 1 : -1]
                yield call.tool, one_line(row.program.text if row.program else arguments, 140)

    @property
    def gist(self) -> str:
        """How the step came out, in a line."""
        telling = [row for row in self.rows if row.stage in ("Result", "Checks")] or self.rows
        row = ([row for row in telling if row.tone == "bad"] or telling)[-1]
        problems = (check.problem for check in row.checks if not check.passed)
        texts = [*problems, row.prose, *(block.text for block in row.blocks), row.title, row.label]
        return one_line(next(filter(None, texts), ""), 160)


class Timeline:
    def __init__(
        self, events: list[ev.Event], state: RunState, store: SnapshotStore, status: str
    ) -> None:
        self.entries: list[TimelineEntry] = []
        self._state, self._store = state, store
        self._writer = RowWriter()
        self._steps: dict[int, TimelineEntry] = {}
        self._calls: dict[str, Row] = {}
        """Held back, so that calls which ran at once each sit next to their own result."""
        self._snapshot = ""
        self._so_far = RunState()
        """A resume can change the tools, so a call is judged by those of its time."""
        for event in events:
            self._take(event, state.steps[event.step])
        self._close(status)

    def texts(self) -> Iterator[str]:
        """All that can be long."""
        for row in (row for entry in self.entries for row in entry.rows):
            yield row.prose
            yield from row.facts.values()
            yield from (text for pair in row.asks for text in pair)
            yield from (block.text for block in [*row.blocks, row.program] if block)
            yield from (file.text for file in (row.diffs.files if row.diffs else ()))

    def _take(self, event: ev.Event, step: Step) -> None:
        match event:
            case ev.RunStarted():
                self._so_far.started = event
            case ev.Configured():
                self._so_far.config = event
            case ev.SnapshotTaken() if not self._snapshot:
                self._snapshot = event.id
            case ev.Replied() if _was_never_read(event, step):
                self._within(step, reply_row(event))
        for row in self._writer.rows(event):
            if shot := row.snapshot:
                row.diffs = diffs_between(self._store, self._snapshot, shot.id, shot.changed)
                self._snapshot = shot.id
            if row.call:
                self._calls[row.call.id] = row
            elif row.call_id is not None:
                self._within(step, *self._call_rows(step, row.call_id), row)
            elif row.stage and _is_between_steps(event):
                self.entries.append(TimelineEntry(None, [row]))
            elif row.stage:
                self._within(step, row)

    def _close(self, status: str) -> None:
        """Account for the calls that have no result."""
        step, asks = self._state.current, list(self._writer.open_asks())
        for call in step.open_calls:
            rows = self._call_rows(step, call.id) + [row for row in asks if row.call_id == call.id]
            self._entry(step).rows += [*rows, _open_call_row(step, call, status)]
        if not self._state.ended:
            ending = Row("Run", "", "The log ends here", status_tone(status))
            self.entries.append(TimelineEntry(None, [ending]))

    def _call_rows(self, step: Step, call_id: str) -> list[Row]:
        """The call's own row, unless that has been placed."""
        row = self._calls.pop(call_id, None)
        if (
            row
            and row.call
            and call_id in step.began
            and self._so_far.reaches_outside(row.call.tool)
        ):
            self._entry(step).is_irreversible = True
            tags = ["outside the workspace: not reversible"]
            return [replace(row, label="not reversible", tone="warn", tags=tags)]
        return [row] if row else []

    def _entry(self, step: Step) -> TimelineEntry:
        if step.number not in self._steps:
            self._steps[step.number] = TimelineEntry(step)
            self.entries.append(self._steps[step.number])
        return self._steps[step.number]

    def _within(self, step: Step, *rows: Row) -> None:
        entry = self._entry(step)
        # The step goes on, so a stop and a resume since its last row happened inside it.
        interruptions: list[Row] = []
        while self.entries[-1].step is None:
            interruptions[:0] = self.entries.pop().rows
        entry.rows += [*interruptions, *rows]


def _was_never_read(reply: ev.Replied, step: Step) -> bool:
    """The run stopped before it was refused or acted on."""
    attempt = next(attempt for attempt in step.attempts if attempt.reply is reply)
    return attempt.problem is None and not (step.action and attempt is step.attempts[-1])


def _open_call_row(step: Step, call: ev.Call, status: str) -> Row:
    if call.id in step.asked:
        return Row("Result", "waiting", "None yet: waiting for a person", "warn")
    if status == "running":
        return Row("Result", "running", "None yet", "info")
    if call.id in step.began:
        return Row("Result", "unknown", "Outcome unknown: the run stopped in this call", "bad")
    return Row("Result", "not run", "None: the run stopped before this call", "warn")


def _is_between_steps(event: ev.Event) -> bool:
    match event:
        case ev.SnapshotTaken():
            return event.cause != "call" or not event.step
        case ev.Noted():
            return event.about != "stall" or not event.step
    return isinstance(event, _RUN_EVENTS) or not event.step

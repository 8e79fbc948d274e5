"""Show a batch as it goes: a bar on a terminal, a line now and then in a pipe."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from runner.batch.records import PENDING, Outcome
from runner.engine.frontend import Watcher
from runner.result import Result
from runner.views.terminal import console, safe
from runner.wording import counted, one_line

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_SECONDS = 10
_NAMED_FAILURES = 10
_REMEMBERED = 1000


class Notices(Watcher):
    """Says each thing once, however many rows bring it up."""

    def __init__(self) -> None:
        self._said: dict[str, None] = {}

    def notice(self, message: str) -> None:
        if self._said.pop(message, True):
            self.say(message)
        self._said[message] = None
        if len(self._said) > _REMEMBERED:
            del self._said[next(iter(self._said))]

    def say(self, text: str) -> None:
        with suppress(OSError):  # A batch outlives a closed pipe or terminal.
            print(safe(text), file=sys.stderr, flush=True)


class WorkerView(Notices):
    def ended(self, result: Result) -> None:
        self.say(f"{result.run_id} {result.status}")


class BatchView(Notices):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._total = self._done = self._failed = self._named = 0
        self._line_at = time.monotonic()

    def begin(self, batch: str, totals: "Totals", outcomes: Iterable[Outcome]) -> None:
        self._total, self._done = totals.rows, totals.rows - totals.count(PENDING.status)
        self._failed = self._done - totals.succeeded
        kept = self._done - totals.count("invalid")
        earlier = f", {kept:,} of them done earlier (--fresh starts over)" if kept else ""
        self.say(f"Batch {batch}: {counted(self._total, 'row')}{earlier}.")
        for number, outcome in enumerate(outcomes, 1):
            if outcome.status == "invalid":
                self._name_failure(number, outcome)
        if sys.stderr.isatty():
            self._start_bar()

    def row_ended(self, number: int, outcome: Outcome) -> None:
        self._done += 1
        if not outcome.ok:
            self._failed += 1
            self._name_failure(number, outcome)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, failed=self._failed)
        elif time.monotonic() - self._line_at > _LINE_SECONDS:
            self._line_at = time.monotonic()
            self.say(f"{self._done:,}/{self._total:,} rows, {self._failed:,} failed")

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
            self._bar = None

    def _name_failure(self, number: int, outcome: Outcome) -> None:
        self._named += 1
        if self._named <= _NAMED_FAILURES:
            self.say(f"Row {number}: {outcome.status}. {one_line(outcome.reason, 300)}")
        else:
            self.notice("More rows have failed. The results give each one's reason.")

    def _start_bar(self) -> None:
        from rich import progress

        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "rows, {task.fields[failed]} failed",
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=console(stderr=True),
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self._bar.add_task("", total=self._total, completed=self._done, failed=self._failed)
        self._bar.start()


@dataclass(frozen=True)
class Totals:
    rows: int
    statuses: dict[str, int]
    tokens: int
    cost: float | None

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Totals":
        statuses: Counter[str] = Counter()
        tokens, cost = 0, None
        for outcome in outcomes:
            statuses[outcome.status] += 1
            tokens += outcome.tokens or 0
            if outcome.cost is not None:
                cost = outcome.cost + (cost or 0)
        return cls(statuses.total(), dict(statuses.most_common()), tokens, cost and round(cost, 8))

    def count(self, status: str) -> int:
        return self.statuses.get(status, 0)

    @property
    def succeeded(self) -> int:
        return sum(count for status, count in self.statuses.items() if Outcome(status).ok)

    def __str__(self) -> str:
        statuses = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        cost = f", ${self.cost:.4f}" if self.cost else ""
        return f"{counted(self.rows, 'row')}: {statuses}. {self.tokens:,} tokens{cost}."

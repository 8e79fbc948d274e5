"""A comparison's progress and results on the terminal, and its results as one HTML page."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from runner.compare.comparison import Observer, TrialResult
from runner.compare.design import Trial
from runner.compare.statistics import RateGap
from runner.compare.summary import GoalScore, Rate, Summary, Tally, p_text
from runner.engine.frontend import Watcher
from runner.steplog.events import Decided, Event, ProviderFault
from runner.views.html import render, write_page
from runner.views.terminal import console, duration, safe, status_style
from runner.views.tracing import traced
from runner.wording import counted

_PIPE_WIDTH = 80
_LABEL_WIDTH = 22
_ARM_WIDTH = 18
_COLOURS = 6
NOTHING = "-"


def show_comparison(summary: Summary) -> None:
    out = console()
    if not out.is_terminal:
        out.width = _PIPE_WIDTH
    _say(out, headline(summary), "bold")
    across = max(1, (out.width - _LABEL_WIDTH) // _ARM_WIDTH)
    for first in range(0, len(summary.arms), across):
        out.print()
        out.print(_table(summary.arms[first : first + across]))
    if summary.differences:
        _say(out, "\nDifference in verified rate, paired by goal (95% interval)", "bold")
    for pair in summary.differences:
        _say(out, f"  {pair.first} minus {pair.second}: {gap_text(pair)}")
        _say(out, f"    {evidence_text(pair)}", "dim")
    for note in summary.notes:
        _say(out, f"\n{note}")
    _say(out, f"\n{summary.verdict}", "bold green" if summary.winner else "bold")


def _say(out: Console, text: str, style: str = "") -> None:
    # In a pipe a sentence stays on one line, where it can be searched for.
    out.print(Text(safe(text), style), soft_wrap=not out.is_terminal)


def _table(arms: list[Tally]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(no_wrap=True)
    for arm in arms:
        heading = Text(safe(arm.arm).replace(" / ", "\n"))
        table.add_column(heading, justify="right", overflow="fold", min_width=11)
    for title, rows in sections(arms).items():
        table.add_row(Text(title, "bold"))
        for label, texts in rows.items():
            table.add_row(f"  {label}", *texts)
    return table


def headline(summary: Summary) -> str:
    models = ", ".join(dict.fromkeys(arm.model for arm in summary.arms))
    sizes = (len(summary.goals), "goal"), (len(summary.arms), "arm"), (summary.repeats, "repeat")
    return f"{', '.join(counted(*size) for size in sizes)} on {models}"


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return NOTHING
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def rate_text(rate: Rate) -> str:
    return f"{percent(rate.rate)} ({rate.count}/{rate.of})" if rate.of else NOTHING


def interval_text(rate: Rate) -> str:
    return " to ".join(map(percent, rate.interval)) if rate.interval else NOTHING


def points(share: float) -> str:
    return f"{round(share * 100):+d}" if round(share * 100) else "0"


def gap_text(pair: RateGap) -> str:
    return f"{points(pair.difference)} points ({' to '.join(map(points, pair.interval))})"


def evidence_text(pair: RateGap) -> str:
    tied = pair.goals - pair.first_better - pair.second_better
    return f"goals won {pair.first_better}, lost {pair.second_better}, tied {tied}; {p_text(pair)}"


def cell_text(cell: GoalScore, has_checks: bool) -> str:
    if not cell.runs:
        return "outage" if cell.outages else NOTHING
    return f"{cell.verified}/{cell.runs}" if has_checks else "no checks"


def tokens_text(arm: Tally, tokens: int) -> str:
    mark = "~" if arm.usage.tokens_estimated else ""
    return f"{mark}{tokens / arm.runs:,.0f}"


def time_text(arm: Tally) -> str:
    seconds = arm.seconds / arm.runs
    return f"{seconds:.2f} s" if seconds < 1 else duration(seconds)


def cost_text(arm: Tally, shared_by: int) -> str:
    if arm.usage.cost is None:
        return "unknown"
    if not shared_by:
        return NOTHING
    cost = arm.usage.cost / shared_by
    digits = max(2, 2 - math.floor(math.log10(cost))) if cost else 0
    mark = "~" if arm.usage.cost_estimated else ""
    return f"{mark}${cost:,.{digits}f}"


_SECTIONS: dict[str, dict[str, Callable[[Tally], str]]] = {
    "Results": {
        "Verified": lambda arm: rate_text(arm.verified),
        "95% interval": lambda arm: interval_text(arm.verified),
        "At first finish": lambda arm: rate_text(arm.verified_at_first_finish),
    },
    "Actions": {
        "Valid at first try": lambda arm: rate_text(arm.first_try_valid),
        "Repairs": lambda arm: f"{arm.repairs:,}",
        "Leaked native calls": lambda arm: f"{arm.leaked_calls:,}",
        "Retries": lambda arm: f"{arm.retries:,}",
        "Restarts": lambda arm: f"{arm.restarts:,}",
    },
    "Mean per run": {
        "Steps": lambda arm: f"{arm.steps / arm.runs:.1f}",
        "Prompt tokens": lambda arm: tokens_text(arm, arm.usage.prompt_tokens),
        "Completion tokens": lambda arm: tokens_text(arm, arm.usage.completion_tokens),
        "Cached tokens": lambda arm: tokens_text(arm, arm.usage.cached_tokens),
        "Cached after step 1": lambda arm: percent(arm.cached_after_first_step.rate),
        "Time": time_text,
        "Cost": lambda arm: cost_text(arm, arm.runs),
    },
    "Cost, with failures": {
        "Total": lambda arm: cost_text(arm, 1),
        "Per verified run": lambda arm: cost_text(arm, arm.verified.count),
    },
}


def sections(arms: list[Tally]) -> dict[str, dict[str, list[str]]]:
    """By section and row, a text for each arm."""
    shown = {
        title: {
            label: [text(arm) if arm.runs else NOTHING for arm in arms]
            for label, text in rows.items()
        }
        for title, rows in _SECTIONS.items()
    }
    for index, arm in enumerate(arms):
        if arm.unsupported:
            shown["Results"]["Verified"][index] = "unsupported"
    endings = dict.fromkeys(
        s for arm in arms for s in arm.statuses if s not in ("verified", "finished")
    )
    if endings:
        shown["Runs that ended as"] = {
            status.replace("_", " ").capitalize(): [f"{a.statuses.get(status, 0):,}" for a in arms]
            for status in endings
        }
    shown["Provider"] = {
        "Runs lost to outages": [f"{arm.outages:,}" for arm in arms],
        "Calls sent again": [f"{arm.provider_faults:,}" for arm in arms],
    }
    return shown


@dataclass(frozen=True)
class SpendingBar:
    arm: str
    length: float
    """As a share of the longest bar."""
    text: str


def write_comparison(summary: Summary, path: Path) -> None:
    arms = summary.arms
    wording = (headline, rate_text, interval_text, gap_text, evidence_text, cell_text, sections)
    page = render(
        "comparison.html",
        summary=summary,
        rows=SimpleNamespace(**{words.__name__: words for words in wording}),
        colours={arm.arm: f"arm{index % _COLOURS}" for index, arm in enumerate(arms)},
        spending=_spending([arm for arm in arms if arm.runs]),
    )
    write_page(path, page)


def _spending(arms: list[Tally]) -> dict[str, list[SpendingBar]]:
    def bars(total: Callable[[Tally], float], text: Callable[[Tally], str]) -> list[SpendingBar]:
        longest = max((total(arm) / arm.runs for arm in arms), default=0) or 1
        return [SpendingBar(arm.arm, total(arm) / arm.runs / longest, text(arm)) for arm in arms]

    return {
        "Time": bars(lambda arm: arm.seconds, time_text),
        "Tokens": bars(
            lambda arm: arm.usage.total_tokens,
            lambda arm: tokens_text(arm, arm.usage.total_tokens),
        ),
        "Cost": bars(lambda arm: arm.usage.cost or 0, lambda arm: cost_text(arm, arm.runs)),
    }


class ComparisonProgress(Observer):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        doing = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=doing),
            console=self._console,
            expand=True,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=None)
        self._said: set[str] = set()
        self._count = self._doing = ""

    def notice(self, message: str) -> None:
        """Said once, though every run of a goal would say it."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(Text(safe(message)))

    def remaining(self, left: int, total: int) -> None:
        self._count = f"[{total - left + 1:>{len(str(total))}}/{total}]"
        self._bar.update(self._task, completed=total - left, total=total)
        # Only now, since a model that is being fetched shows a bar of its own.
        if self._console.is_terminal:
            self._bar.start()

    def trial_began(self, trial: Trial) -> Watcher:
        self._doing = safe(f"{trial.subject.name}, {trial.arm.name}")
        self._bar.update(self._task, description=self._doing)
        return traced(self)

    def event(self, event: Event) -> None:
        if isinstance(event, Decided):
            self._bar.update(self._task, description=f"{self._doing}, step {event.step}")
        elif isinstance(event, ProviderFault):
            self.notice(event.message)

    def trial_ended(self, trial: Trial, figures: TrialResult) -> None:
        is_counted = figures.standing == "counted"
        outcome = figures.status if is_counted else figures.standing.replace("_", " ")
        line = Text(f"{self._count} {self._doing}, repeat {trial.repeat}: ")
        line.append(outcome, status_style(outcome) if is_counted else "bold yellow")
        line.append(f" ({counted(figures.steps, 'step')}, {duration(figures.seconds)})", "dim")
        self._console.print(line)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

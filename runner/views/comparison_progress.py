"""A comparison as it runs, on stderr: a line for each run and, on a terminal, a bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from runner.compare.comparison import Observer
from runner.compare.design import Trial
from runner.compare.figures import Figures
from runner.engine.frontend import Watcher
from runner.steplog.events import Decided, Event, ProviderFault
from runner.views.terminal import console, duration, safe, status_style
from runner.views.tracing import traced
from runner.wording import counted


class ComparisonProgress(Observer):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        doing = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self.bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=doing),
            console=self._console,
            expand=True,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self.bar.add_task("", total=None)
        self._said: set[str] = set()
        self._count = self._doing = ""

    def notice(self, message: str) -> None:
        """Said once, though every run of a goal would say it."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(Text(safe(message)))

    def remaining(self, left: int, total: int) -> None:
        self._count = f"[{total - left + 1:>{len(str(total))}}/{total}]"
        self.bar.update(self._task, completed=total - left, total=total)
        # Only now, since a model that is being fetched shows a bar of its own.
        if self._console.is_terminal:
            self.bar.start()

    def trial_began(self, trial: Trial) -> Watcher:
        self._doing = safe(f"{trial.subject.name}, {trial.arm.name}")
        self.bar.update(self._task, description=self._doing)
        return traced(self)

    def event(self, event: Event) -> None:
        if isinstance(event, Decided):
            self.bar.update(self._task, description=f"{self._doing}, step {event.step}")
        elif isinstance(event, ProviderFault):
            self.notice(event.message)

    def trial_ended(self, trial: Trial, figures: Figures) -> None:
        is_counted = figures.standing == "counted"
        outcome = figures.status if is_counted else figures.standing.replace("_", " ")
        line = Text(f"{self._count} {self._doing}, repeat {trial.repeat}: ")
        line.append(outcome, status_style(outcome) if is_counted else "bold yellow")
        line.append(f" ({counted(figures.steps, 'step')}, {duration(figures.seconds)})", "dim")
        self._console.print(line)


@contextmanager
def watching_comparison() -> Iterator[ComparisonProgress]:
    progress = ComparisonProgress()
    try:
        yield progress
    finally:
        if progress.bar.live.is_started:
            progress.bar.stop()

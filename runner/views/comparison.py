"""A comparison on the terminal. Arms are columns, so that it reads well at 80 characters."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.compare.summary import Summary
from runner.compare.tally import Tally
from runner.views.comparison_rows import evidence_text, gap_text, headline, sections
from runner.views.terminal import console, safe

_PIPE_WIDTH = 80
_LABEL_WIDTH = 22
_ARM_WIDTH = 18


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

"""A comparison as one HTML page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from runner.compare.summary import Summary
from runner.compare.tally import Tally
from runner.views import comparison_rows as rows
from runner.views.html import render, write_page

_COLOURS = 6


@dataclass(frozen=True)
class Bar:
    arm: str
    length: float
    """As a share of the longest bar."""
    text: str


def write_comparison(summary: Summary, path: Path) -> None:
    arms = summary.arms
    page = render(
        "comparison.html",
        summary=summary,
        rows=rows,
        colours={arm.arm: f"arm{index % _COLOURS}" for index, arm in enumerate(arms)},
        spending=_spending([arm for arm in arms if arm.runs]),
    )
    write_page(path, page)


def _spending(arms: list[Tally]) -> dict[str, list[Bar]]:
    def bars(total: Callable[[Tally], float], text: Callable[[Tally], str]) -> list[Bar]:
        longest = max((total(arm) / arm.runs for arm in arms), default=0) or 1
        return [Bar(arm.arm, total(arm) / arm.runs / longest, text(arm)) for arm in arms]

    return {
        "Time": bars(lambda arm: arm.seconds, rows.time_text),
        "Tokens": bars(
            lambda arm: arm.usage.total_tokens,
            lambda arm: rows.tokens_text(arm, arm.usage.total_tokens),
        ),
        "Cost": bars(lambda arm: arm.usage.cost or 0, lambda arm: rows.cost_text(arm, arm.runs)),
    }

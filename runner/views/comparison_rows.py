"""A comparison's figures as text, for the terminal and the page alike."""

import math
from collections.abc import Callable

from runner.compare.differences import Difference
from runner.compare.summary import Cell, Summary
from runner.compare.tally import Rate, Tally
from runner.compare.wording import p_text
from runner.views.terminal import duration
from runner.wording import counted

NOTHING = "-"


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


def gap_text(pair: Difference) -> str:
    return f"{points(pair.difference)} points ({' to '.join(map(points, pair.interval))})"


def evidence_text(pair: Difference) -> str:
    tied = pair.goals - pair.first_better - pair.second_better
    return f"goals won {pair.first_better}, lost {pair.second_better}, tied {tied}; {p_text(pair)}"


def cell_text(cell: Cell, has_checks: bool) -> str:
    if not cell.runs:
        return "outage" if cell.outages else NOTHING
    return f"{cell.verified}/{cell.runs}" if has_checks else "no checks"


def tokens_text(arm: Tally, tokens: int) -> str:
    return f"{'~' * arm.usage.tokens_estimated}{tokens / arm.runs:,.0f}"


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
    return f"{'~' * arm.usage.cost_estimated}${cost:,.{digits}f}"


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
    shown["Provider"] = {
        "Runs lost to outages": [f"{arm.outages:,}" for arm in arms],
        "Calls sent again": [f"{arm.provider_faults:,}" for arm in arms],
    }
    return shown

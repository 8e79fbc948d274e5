"""The geometry of the report's chart of tokens and time by step."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from runner.models.interface import Usage
from runner.steplog.state import Step

MOST_BARS = 50
_FEWEST_SLOTS = 6
_MOST_LABELS = 10

Parts = Callable[[Step], tuple[float, float]]


@dataclass(frozen=True)
class Bar:
    """Heights are shares of the panel's `top`."""

    step: Step
    lower: float
    upper: float


@dataclass(frozen=True)
class Panel:
    top: float
    peak: Step
    bars: list[Bar]


@dataclass(frozen=True)
class Group:
    """The steps behind one bar of each panel."""

    first: int
    last: int
    usage: Usage
    model_seconds: float
    tool_seconds: float
    errors: int


@dataclass(frozen=True)
class Chart:
    tokens: Panel
    time: Panel
    groups: list[Group]
    steps_per_bar: int
    slot: float
    """The width of a bar and its gap, in percent."""
    label_every: int


def chart_of(steps: Sequence[Step], failed: Container[int | None]) -> Chart | None:
    """In a long run a bar stands for several steps and shows the largest, so no spike is lost."""
    if not any(step.attempts for step in steps):
        return None
    size = _round_up(math.ceil(len(steps) / MOST_BARS), (1, 2, 5, 10))
    groups = [steps[start : start + int(size)] for start in range(0, len(steps), int(size))]
    labels = _MOST_LABELS if len(steps) < 100 else _MOST_LABELS // 2
    return Chart(
        tokens=_panel(groups, _tokens),
        time=_panel(groups, _seconds),
        groups=[_group(group, failed) for group in groups],
        steps_per_bar=int(size),
        slot=100 / max(len(groups), _FEWEST_SLOTS),
        label_every=int(_round_up(math.ceil(len(groups) / labels), (1, 2, 5, 10))),
    )


def _tokens(step: Step) -> tuple[float, float]:
    return step.usage.prompt_tokens, step.usage.completion_tokens


def _seconds(step: Step) -> tuple[float, float]:
    in_tools = sum(result.seconds for result in step.results.values())
    return step.seconds - in_tools, in_tools


def _panel(groups: list[Sequence[Step]], parts: Parts) -> Panel:
    def total(step: Step) -> float:
        return sum(parts(step))

    largest = [max(group, key=total) for group in groups]
    peak = max(largest, key=total)
    top = _round_up(max(total(peak), 0.01), (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10))
    return Panel(top, peak, [Bar(s, parts(s)[0] / top, parts(s)[1] / top) for s in largest])


def _group(steps: Sequence[Step], failed: Container[int | None]) -> Group:
    model, tools = (sum(part) for part in zip(*map(_seconds, steps), strict=True))
    usage = sum((step.usage for step in steps), Usage())
    errors = sum(step.number in failed for step in steps)
    return Group(steps[0].number, steps[-1].number, usage, model, tools, errors)


def _round_up(value: float, leading: Sequence[float]) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(digit * unit for digit in leading if digit * unit >= value * (1 - 1e-9))

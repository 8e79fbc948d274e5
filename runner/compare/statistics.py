"""Intervals and tests whose unit is the goal, since repeats of one goal are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
# Differences are rounded to this grid. Rounding ignores signs, so the test stays exact.
_GRID = 120

Interval = tuple[float, float]


def wilson(rate: float, size: float) -> Interval:
    spread = _Z**2 / size
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return (0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half)


def clustered_rate(goals: Sequence[Sequence[bool]]) -> tuple[float, Interval]:
    """The mean of the goals' rates, and Wilson's interval at the effective sample size.

    That size is the number of goals when each goal's repeats agree, and nears the number of runs
    when the goals are alike.
    """
    rates = [fmean(outcomes) for outcomes in goals]
    rate, count = fmean(rates), len(rates)
    widest = rate * (1 - rate)
    # A few goals can look alike by chance, so two as unlike as possible are added to them.
    variance = (sum((each - rate) ** 2 for each in rates) + 2 * widest) / (count + 1)
    size = count * widest / variance if widest else count
    return rate, wilson(rate, min(max(size, count), sum(map(len, goals))))


def difference_interval(differences: Sequence[float]) -> Interval:
    """Agresti and Min's paired interval, which adds half a win, half a loss and a tie."""
    size = len(differences) + 2
    centre = sum(differences) / size
    variance = (sum(each**2 for each in differences) + 1) / size - centre**2
    half, mean = _Z * math.sqrt(variance / size), fmean(differences)
    return max(-1.0, min(centre - half, mean)), min(1.0, max(centre + half, mean))


def sign_flip_p(differences: Sequence[float]) -> float:
    """The exact two-sided chance of so large a sum, were each sign decided by a coin."""
    scaled = [step for each in differences if (step := round(each * _GRID))]
    unit = math.gcd(*scaled) or 1
    gains = sum(step for step in scaled if step > 0) // unit
    losses = -sum(step for step in scaled if step < 0) // unit
    # chances[n] is the chance that the losses add up to n. Only the tail is needed.
    chances = [1.0] + [0.0] * min(gains, losses)
    for step in scaled:
        shifted = [0.0] * (abs(step) // unit) + chances
        chances = [(kept + moved) / 2 for kept, moved in zip(chances, shifted, strict=False)]
    return min(1.0, 2 * sum(chances))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false winner among all the pairs stays at alpha."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = floor
    return adjusted


def goals_needed(pairs: int) -> int:
    """The fewest goals that can show a winner, even if one arm wins them all."""
    return math.floor(math.log2(2 * pairs / ALPHA)) + 1

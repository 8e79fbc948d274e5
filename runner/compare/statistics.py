"""Rates, and differences between arms. The unit is the goal: its repeats are not independent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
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


Verified = Mapping[str, Mapping[int, bool]]
"""Whether an arm's runs were verified, by goal and then by repeat."""


@dataclass(frozen=True, kw_only=True)
class RateGap:
    """The first arm's verified rate minus the second's."""

    first: str
    second: str
    goals: int
    first_better: int
    second_better: int
    difference: float
    interval: Interval
    p_value: float
    adjusted_p_value: float
    winner: str | None

    @property
    def spans_zero(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]

    @property
    def loser(self) -> str:
        return self.second if self.difference > 0 else self.first


def paired_differences(arms: Mapping[str, Verified], *, may_decide: bool) -> list[RateGap]:
    """Without `may_decide` no winner is named: one who stops on a lead would find false ones."""
    pairs = {
        (first, second): gaps
        for first, second in combinations(arms, 2)
        if (gaps := _gaps(arms[first], arms[second]))
    }
    p_values = [sign_flip_p(gaps) for gaps in pairs.values()]
    differences = []
    for (names, gaps), p, adjusted in zip(pairs.items(), p_values, holm(p_values), strict=True):
        low, high = difference_interval(gaps)
        leader = names[0] if low > 0 else names[1]
        is_clear = may_decide and adjusted < ALPHA and not low <= 0 <= high
        differences.append(
            RateGap(
                first=names[0],
                second=names[1],
                goals=len(gaps),
                first_better=sum(gap > 0 for gap in gaps),
                second_better=sum(gap < 0 for gap in gaps),
                difference=fmean(gaps),
                interval=(low, high),
                p_value=p,
                adjusted_p_value=adjusted,
                winner=leader if is_clear else None,
            )
        )
    return differences


def _gaps(first: Verified, second: Verified) -> list[float]:
    """One for each goal, over the repeats that both arms completed."""
    gaps = []
    for goal, ours in first.items():
        theirs = second.get(goal, {})
        if shared := ours.keys() & theirs.keys():
            gaps.append(fmean(ours[repeat] - theirs[repeat] for repeat in shared))
    return gaps


def leads_on_one_goal(arms: Mapping[str, Verified]) -> list[RateGap]:
    """The clear leads in a comparison on a single goal.

    Here the unit is the repeat, so the finding holds for this goal and no other.
    """
    runs = {arm: repeats for arm, goals in arms.items() for repeats in goals.values()}
    by_repeat = {
        arm: {str(repeat): {repeat: verified} for repeat, verified in repeats.items()}
        for arm, repeats in runs.items()
    }
    return [pair for pair in paired_differences(by_repeat, may_decide=True) if pair.winner]


def overall_winner(differences: list[RateGap]) -> str | None:
    """The arm that beats every other one that has results."""
    arms = {arm for pair in differences for arm in (pair.first, pair.second)}
    wins = [pair.winner for pair in differences]
    return next((arm for arm in arms if wins.count(arm) == len(arms) - 1), None)

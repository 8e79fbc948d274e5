"""Each pair of arms, goal by goal."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from runner.compare.statistics import ALPHA, Interval, difference_interval, holm, sign_flip_p

Verified = Mapping[str, Mapping[int, bool]]
"""Whether an arm's runs were verified, by goal and then by repeat."""


@dataclass(frozen=True, kw_only=True)
class Difference:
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


def paired_differences(arms: Mapping[str, Verified], *, may_decide: bool) -> list[Difference]:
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
        is_clear = may_decide and adjusted < ALPHA and not low <= 0 <= high
        differences.append(
            Difference(
                first=names[0],
                second=names[1],
                goals=len(gaps),
                first_better=sum(gap > 0 for gap in gaps),
                second_better=sum(gap < 0 for gap in gaps),
                difference=fmean(gaps),
                interval=(low, high),
                p_value=p,
                adjusted_p_value=adjusted,
                winner=names[high < 0] if is_clear else None,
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


def leads_on_one_goal(arms: Mapping[str, Verified]) -> list[Difference]:
    """The clear leads in a comparison on a single goal.

    Here the unit is the repeat, so the finding holds for this goal and no other.
    """
    runs = {arm: repeats for arm, goals in arms.items() for repeats in goals.values()}
    by_repeat = {
        arm: {str(repeat): {repeat: verified} for repeat, verified in repeats.items()}
        for arm, repeats in runs.items()
    }
    return [pair for pair in paired_differences(by_repeat, may_decide=True) if pair.winner]


def overall_winner(differences: list[Difference]) -> str | None:
    """The arm that beats every other one that has results."""
    arms = {arm for pair in differences for arm in (pair.first, pair.second)}
    wins = [pair.winner for pair in differences]
    return next((arm for arm in arms if wins.count(arm) == len(arms) - 1), None)

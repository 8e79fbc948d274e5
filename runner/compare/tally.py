"""An arm's figures: the sum of its runs, failed ones included."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.compare.design import Arm
from runner.compare.figures import Figures
from runner.compare.statistics import Interval, clustered_rate
from runner.models.interface import Usage

Outcomes = Mapping[str, Mapping[int, Figures]]
"""An arm's counted runs of goals that have checks, by goal and then by repeat."""


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    rate: float | None = None
    interval: Interval | None = None


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Totals over the counted runs."""

    arm: str
    model: str
    protocol: str
    unsupported: str | None
    runs: int
    verified: Rate
    verified_at_first_finish: Rate
    first_try_valid: Rate
    cached_after_first_step: Rate
    repairs: int
    leaked_calls: int
    retries: int
    restarts: int
    steps: int
    usage: Usage
    seconds: float
    statuses: dict[str, int]
    outages: int
    provider_faults: int
    uncounted_usage: Usage
    """Spent on runs that do not count, such as those lost to the provider."""


def tally(
    arm: Arm,
    outcomes: Outcomes,
    *,
    counted: Sequence[Figures],
    uncounted: Sequence[Figures],
    outages: int,
    unsupported: str | None,
) -> Tally:
    def total(figure: str) -> int:
        return sum(getattr(run, figure) for run in counted)

    every = [*counted, *uncounted]
    return Tally(
        arm=arm.name,
        model=every[0].model if every else arm.model,
        protocol=arm.protocol,
        unsupported=unsupported,
        runs=len(counted),
        verified=_by_goal(outcomes, "verified"),
        verified_at_first_finish=_by_goal(outcomes, "verified_at_first_finish"),
        first_try_valid=_share(total("first_try_valid"), total("actions_asked")),
        cached_after_first_step=_share(total("later_cached_tokens"), total("later_prompt_tokens")),
        repairs=total("repairs"),
        leaked_calls=total("leaked_calls"),
        retries=total("retries"),
        restarts=total("restarts"),
        steps=total("steps"),
        usage=sum((run.usage for run in counted), Usage()),
        seconds=round(sum(run.seconds for run in counted), 3),
        statuses=dict(Counter(run.status for run in counted).most_common()),
        outages=outages,
        provider_faults=sum(run.provider_faults for run in every),
        uncounted_usage=sum((run.usage for run in uncounted), Usage()),
    )


def _by_goal(outcomes: Outcomes, figure: str) -> Rate:
    goals = [[getattr(run, figure) for run in runs.values()] for runs in outcomes.values()]
    if not goals:
        return Rate(0, 0)
    return Rate(sum(map(sum, goals)), sum(map(len, goals)), *clustered_rate(goals))


def _share(count: int, of: int) -> Rate:
    return Rate(count, of, count / of if of else None)

"""All that a comparison found, in figures and in words, for the JSON, the table and the page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from runner.compare.comparison import FORMAT, Comparison, TrialResult
from runner.compare.design import Arm, Design, some_goals
from runner.compare.statistics import (
    ALPHA,
    Interval,
    RateGap,
    Verified,
    clustered_rate,
    goals_needed,
    leads_on_one_goal,
    overall_winner,
    paired_differences,
)
from runner.models.interface import Usage
from runner.wording import counted

_NO_WINNER = "The data cannot pick a winner"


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


@dataclass(frozen=True)
class GoalScore:
    verified: int
    runs: int
    outages: int


@dataclass(frozen=True)
class GoalRow:
    goal: str
    has_checks: bool
    arms: dict[str, GoalScore]


@dataclass(frozen=True, kw_only=True)
class Summary:
    format: int = FORMAT
    id: str
    complete: bool
    stopped: str | None
    repeats: int
    seed: int
    winner: str | None
    verdict: str
    notes: list[str]
    arms: list[Tally]
    differences: list[RateGap]
    goals: list[GoalRow]
    runs: list[TrialResult]
    record: str


def summarise(comparison: Comparison) -> Summary:
    design, unsupported = comparison.design, comparison.unsupported()
    wanted = [comparison.latest(t) for t in comparison.trials if t.arm not in unsupported]
    ended = [run for run in wanted if run and run.standing in ("counted", "outage")]
    lost = [run for run in ended if run.standing == "outage"]
    stopped = comparison.stopped
    if lost and len(lost) == len(wanted) and not stopped:
        stopped = f"Every run was lost to the provider. {lost[-1].reason}"
    complete = len(ended) == len(wanted) and not stopped

    arms = [_tally(comparison, arm, ended) for arm in design.arms]
    verified = {arm.name: _by_goal(design, arm, ended, "verified") for arm in design.arms}
    differences = paired_differences(verified, may_decide=complete)
    winner = overall_winner(differences)
    notes = _notes(design, arms, differences, lost) + _weakly_verified(ended)
    if complete and len(design.subjects) == 1 and not design.greedy_models():
        notes += map(_lead_on_one_goal, leads_on_one_goal(verified))
    if complete:
        verdict = _verdict(arms, differences, winner)
    elif stopped:
        verdict = f"Stopped with no winner. {stopped} Once that is mended, repeat the command."
    else:
        done = f"{len(ended)} of {len(wanted)} runs are done"
        verdict = f"No winner yet: {done}. Repeat the command to go on."
    return Summary(
        id=comparison.id,
        complete=complete,
        stopped=stopped,
        repeats=design.repeats,
        seed=design.seed,
        winner=winner,
        verdict=verdict,
        notes=notes,
        arms=arms,
        differences=differences,
        goals=_goal_rows(design, ended),
        runs=comparison.runs(),
        record=str(comparison.record),
    )


def _tally(comparison: Comparison, arm: Arm, ended: Sequence[TrialResult]) -> Tally:
    every = [run for run in comparison.runs() if run.arm == arm.name]
    own = [run for run in ended if run.arm == arm.name]
    runs = {run.run_id: run for run in own if run.standing == "counted"}

    def total(figure: str) -> int:
        return sum(getattr(run, figure) for run in runs.values())

    def share(figure: str, of: str) -> Rate:
        return Rate(total(figure), total(of), total(figure) / total(of) if total(of) else None)

    def rate(figure: str) -> Rate:
        by_goal = _by_goal(comparison.design, arm, own, figure)
        if goals := [list(repeats.values()) for repeats in by_goal.values()]:
            return Rate(sum(map(sum, goals)), sum(map(len, goals)), *clustered_rate(goals))
        return Rate(0, 0)

    return Tally(
        arm=arm.name,
        model=every[0].model if every else arm.model,
        protocol=arm.protocol,
        unsupported=comparison.unsupported().get(arm),
        runs=len(runs),
        verified=rate("verified"),
        verified_at_first_finish=rate("verified_at_first_finish"),
        first_try_valid=share("first_try_valid", of="actions_asked"),
        cached_after_first_step=share("later_cached_tokens", of="later_prompt_tokens"),
        repairs=total("repairs"),
        leaked_calls=total("leaked_calls"),
        retries=total("retries"),
        restarts=total("restarts"),
        steps=total("steps"),
        usage=sum((run.usage for run in runs.values()), Usage()),
        seconds=round(total("seconds"), 3),
        statuses=dict(Counter(run.status for run in runs.values()).most_common()),
        outages=len(own) - len(runs),
        provider_faults=sum(run.provider_faults for run in every),
        uncounted_usage=sum((run.usage for run in every if run.run_id not in runs), Usage()),
    )


def _by_goal(design: Design, arm: Arm, ended: Sequence[TrialResult], figure: str) -> Verified:
    """A figure of the arm's counted runs, on the goals that have checks."""
    checked = {subject.name for subject in design.subjects if subject.goal.checks}
    goals: dict[str, dict[int, bool]] = {}
    for run in ended:
        if run.arm == arm.name and run.standing == "counted" and run.goal in checked:
            goals.setdefault(run.goal, {})[run.repeat] = getattr(run, figure)
    return goals


def _goal_rows(design: Design, ended: Sequence[TrialResult]) -> list[GoalRow]:
    runs = defaultdict(list)
    for run in ended:
        runs[run.goal, run.arm].append(run)
    return [
        GoalRow(
            subject.name,
            bool(subject.goal.checks),
            {arm.name: _score(runs[subject.name, arm.name]) for arm in design.arms},
        )
        for subject in design.subjects
    ]


def _score(runs: list[TrialResult]) -> GoalScore:
    outages = sum(run.standing == "outage" for run in runs)
    return GoalScore(sum(run.verified for run in runs), len(runs) - outages, outages)


def _verdict(arms: Sequence[Tally], differences: Sequence[RateGap], winner: str | None) -> str:
    if not differences:
        if len(arms) == 1:
            return "There is one arm, so there is no winner to pick."
        return f"{_NO_WINNER}: no two arms have results on the same goal with checks."
    if winner:
        wins = " and ".join(_win(pair) for pair in differences if pair.winner == winner)
        return f"The winner is {winner}: {wins}."
    if clear := [_win(pair) for pair in differences if pair.winner]:
        return f"The data cannot pick an overall winner, though {' and '.join(clear)}."
    goals, needed = max(pair.goals for pair in differences), goals_needed(len(differences))
    if goals < needed:
        return (
            f"{_NO_WINNER} from {counted(goals, 'goal')}: that takes at least {needed}, "
            "since repeats of one goal are not independent."
        )
    if not any(pair.first_better or pair.second_better for pair in differences):
        return f"{_NO_WINNER}: the arms did equally well on every goal."
    return f"{_NO_WINNER}: chance could explain the gaps. More goals would tell more."


def _win(pair: RateGap) -> str:
    return f"{pair.winner} beats {pair.loser} by {abs(pair.difference) * 100:.0f} points"


def _lead_on_one_goal(pair: RateGap) -> str:
    return (
        f"On this goal alone, {pair.winner} was verified more often than {pair.loser}, by more "
        f"than chance explains ({p_text(pair)}). That says nothing of other goals."
    )


def p_text(pair: RateGap) -> str:
    return "p < 0.001" if pair.adjusted_p_value < 0.001 else f"p = {pair.adjusted_p_value:.3f}"


def _notes(
    design: Design,
    arms: Sequence[Tally],
    differences: Sequence[RateGap],
    lost: list[TrialResult],
) -> list[str]:
    found = [
        f"{arm.arm} is unsupported, so it has no result. {arm.unsupported} "
        "If you change the server, add --fresh."
        for arm in arms
        if arm.unsupported
    ]
    if lost:
        counts = ", ".join(f"{arm.outages} of {arm.arm}" for arm in arms if arm.outages)
        found.append(
            f"Runs lost to provider outages are left out of the figures: {counts}. "
            f"Repeat the command to try them again. The last: {lost[-1].reason}"
        )
    if any(pair.adjusted_p_value >= ALPHA and not pair.spans_zero for pair in differences):
        found.append(
            "An interval that leaves out zero is not enough for a winner. That also takes p below "
            f"{ALPHA}, which is exact and allows for the number of pairs."
        )
    found += design.warnings()
    if any(arm.usage.tokens_estimated or arm.usage.cost_estimated for arm in arms):
        found.append("~ marks an estimate, where the server reported no figure.")
    if any(arm.runs and arm.usage.cost is None for arm in arms):
        found.append("Where the price is unknown, --price INPUT,OUTPUT gives it.")
    return found


def _weakly_verified(ended: Sequence[TrialResult]) -> list[str]:
    """Goals on which a verified run need not be a right one."""
    verified = [run for run in ended if run.verified]
    weak = {
        "do not look at content": [run.goal for run in verified if run.evidence == "existence"],
        "passed before the first step": [run.goal for run in verified if run.already_met],
    }
    return [
        f"Verified says little where the checks {why}: {some_goals(list(dict.fromkeys(goals)))}."
        for why, goals in weak.items()
        if goals
    ]

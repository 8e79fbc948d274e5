"""All that a comparison found, in figures and in words, for the JSON, the table and the page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from runner.compare.comparison import FORMAT, Comparison
from runner.compare.design import Arm, Design, Trial
from runner.compare.figures import Figures, Outcomes, Tally, tally
from runner.compare.statistics import (
    ALPHA,
    Difference,
    Verified,
    goals_needed,
    leads_on_one_goal,
    overall_winner,
    paired_differences,
)
from runner.wording import counted

_NO_WINNER = "The data cannot pick a winner"
_NAMED_GOALS = 5

Ended = Sequence[tuple[Trial, Figures]]
"""The trials of supported arms whose latest run counts or was lost to an outage."""


@dataclass(frozen=True)
class Cell:
    verified: int
    runs: int
    outages: int


@dataclass(frozen=True)
class GoalRow:
    goal: str
    has_checks: bool
    arms: dict[str, Cell]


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
    differences: list[Difference]
    goals: list[GoalRow]
    runs: list[dict[str, Any]]
    record: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def summarise(comparison: Comparison) -> Summary:
    design, unsupported = comparison.design, comparison.unsupported()
    wanted = [(t, comparison.latest(t)) for t in comparison.trials if t.arm not in unsupported]
    ended = [(t, run) for t, run in wanted if run and run.standing in ("counted", "outage")]
    stopped = comparison.stopped or _all_lost(ended, len(wanted))
    complete = len(ended) == len(wanted) and not stopped
    outcomes = {arm: _outcomes(arm, ended) for arm in design.arms}
    arms = [_tally(comparison, arm, outcomes[arm], ended) for arm in design.arms]
    verified = {arm.name: _verified(outcomes[arm]) for arm in design.arms}
    differences = paired_differences(verified, may_decide=complete)
    winner = overall_winner(differences)
    outages = (run.reason for _, run in reversed(ended) if run.standing == "outage")
    notes = _notes(design, arms, differences, last_outage=next(outages, ""))
    notes += _weakly_verified(ended)
    if complete and len(design.subjects) == 1 and not design.greedy_models():
        notes += map(_lead_on_one_goal, leads_on_one_goal(verified))
    return Summary(
        id=comparison.record.id,
        complete=complete,
        stopped=stopped,
        repeats=design.repeats,
        seed=design.seed,
        winner=winner,
        verdict=_verdict(arms, differences, winner)
        if complete
        else _unfinished(len(ended), len(wanted), stopped),
        notes=notes,
        arms=arms,
        differences=differences,
        goals=_goal_rows(comparison, ended),
        runs=[_run_row(t, run) for t in comparison.trials for run in comparison.runs(t)],
        record=str(comparison.record.path),
    )


def _all_lost(ended: Ended, wanted: int) -> str | None:
    if wanted and sum(run.standing == "outage" for _, run in ended) == wanted:
        return f"Every run was lost to the provider. {ended[-1][1].reason}"
    return None


def _outcomes(arm: Arm, ended: Ended) -> Outcomes:
    outcomes: dict[str, dict[int, Figures]] = {}
    for trial, run in ended:
        if trial.arm == arm and run.standing == "counted" and trial.subject.goal.checks:
            outcomes.setdefault(trial.subject.name, {})[trial.repeat] = run
    return outcomes


def _verified(outcomes: Outcomes) -> Verified:
    return {
        goal: {repeat: run.verified for repeat, run in runs.items()}
        for goal, runs in outcomes.items()
    }


def _tally(comparison: Comparison, arm: Arm, outcomes: Outcomes, ended: Ended) -> Tally:
    own = [run for trial, run in ended if trial.arm == arm]
    counted = {run.run_id: run for run in own if run.standing == "counted"}
    every = (run for t in comparison.trials if t.arm == arm for run in comparison.runs(t))
    return tally(
        arm,
        outcomes,
        counted=list(counted.values()),
        uncounted=[run for run in every if run.run_id not in counted],
        outages=len(own) - len(counted),
        unsupported=comparison.unsupported().get(arm),
    )


def _goal_rows(comparison: Comparison, ended: Ended) -> list[GoalRow]:
    runs: dict[tuple[str, Arm], list[Figures]] = {}
    for trial, run in ended:
        runs.setdefault((trial.subject.name, trial.arm), []).append(run)
    return [
        GoalRow(
            subject.name,
            bool(subject.goal.checks),
            {arm.name: _cell(runs.get((subject.name, arm), [])) for arm in comparison.design.arms},
        )
        for subject in comparison.design.subjects
    ]


def _cell(runs: list[Figures]) -> Cell:
    outages = sum(run.standing == "outage" for run in runs)
    return Cell(sum(run.verified for run in runs), len(runs) - outages, outages)


def _run_row(trial: Trial, run: Figures) -> dict[str, Any]:
    return {
        "goal": trial.subject.name,
        "arm": trial.arm.name,
        "protocol": trial.arm.protocol,
        "repeat": trial.repeat,
        "seed": trial.seed,
        **asdict(run),
    }


def _verdict(arms: Sequence[Tally], differences: Sequence[Difference], winner: str | None) -> str:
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


def _win(pair: Difference) -> str:
    return f"{pair.winner} beats {pair.loser} by {abs(pair.difference) * 100:.0f} points"


def _lead_on_one_goal(pair: Difference) -> str:
    return (
        f"On this goal alone, {pair.winner} was verified more often than {pair.loser}, by more "
        f"than chance explains ({p_text(pair)}). That says nothing of other goals."
    )


def p_text(pair: Difference) -> str:
    return "p < 0.001" if pair.adjusted_p_value < 0.001 else f"p = {pair.adjusted_p_value:.3f}"


def _unfinished(done: int, total: int, stopped: str | None) -> str:
    if stopped:
        return f"Stopped with no winner. {stopped} Once that is mended, repeat the command."
    return f"No winner yet: {done} of {total} runs are done. Repeat the command to go on."


def _notes(
    design: Design, arms: Sequence[Tally], differences: Sequence[Difference], last_outage: str
) -> list[str]:
    found = [
        f"{arm.arm} is unsupported, so it has no result. {arm.unsupported} "
        "If you change the server, add --fresh."
        for arm in arms
        if arm.unsupported
    ]
    if lost := [f"{arm.outages} of {arm.arm}" for arm in arms if arm.outages]:
        found.append(
            f"Runs lost to provider outages are left out of the figures: {', '.join(lost)}. "
            f"Repeat the command to try them again. The last: {last_outage}"
        )
    if any(pair.adjusted_p_value >= ALPHA and not pair.spans_zero for pair in differences):
        found.append(
            "An interval that leaves out zero is not enough for a winner. That also takes p below "
            f"{ALPHA}, which is exact and allows for the number of pairs."
        )
    found += warnings(design)
    if any(arm.usage.tokens_estimated or arm.usage.cost_estimated for arm in arms):
        found.append("~ marks an estimate, where the server reported no figure.")
    if any(arm.runs and arm.usage.cost is None for arm in arms):
        found.append("Where the price is unknown, --price INPUT,OUTPUT gives it.")
    return found


def warnings(design: Design) -> list[str]:
    """What is worth knowing before the first run."""
    found = []
    if unchecked := [subject.name for subject in design.subjects if not subject.goal.checks]:
        names = _some(unchecked)
        found.append(
            f"Goals with no checks cannot be verified, and are left out of the rates: {names}."
        )
    if design.repeats > 1 and (greedy := design.greedy_models()):
        found.append(
            f"Repeats cannot differ for {', '.join(greedy)} short of a restart: at temperature 0 "
            "the seed has no effect. Add --temperature 0.7, or use --repeats 1."
        )
    return found


def _weakly_verified(ended: Ended) -> list[str]:
    """Goals on which a verified run need not be a right one."""
    verified = [(trial.subject.name, run) for trial, run in ended if run.verified]
    weak = {
        "do not look at content": [name for name, run in verified if run.evidence == "existence"],
        "passed before the first step": [name for name, run in verified if run.already_met],
    }
    return [
        f"Verified says little where the checks {why}: {_some(list(dict.fromkeys(goals)))}."
        for why, goals in weak.items()
        if goals
    ]


def _some(goals: Sequence[str]) -> str:
    return ", ".join(goals[:_NAMED_GOALS]) + ", ..." * (len(goals) > _NAMED_GOALS)

"""All that a comparison found. The JSON, the table and the page each show this."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from runner.compare import wording
from runner.compare.comparison import Comparison
from runner.compare.design import Arm, Trial
from runner.compare.differences import (
    Difference,
    Verified,
    leads_on_one_goal,
    overall_winner,
    paired_differences,
)
from runner.compare.figures import Figures
from runner.compare.record import FORMAT
from runner.compare.tally import Outcomes, Tally, tally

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
    notes = wording.notes(design, arms, differences, last_outage=next(outages, ""))
    if complete and len(design.subjects) == 1 and not design.greedy_models():
        notes += map(wording.lead_on_one_goal, leads_on_one_goal(verified))
    return Summary(
        id=comparison.record.id,
        complete=complete,
        stopped=stopped,
        repeats=design.repeats,
        seed=design.seed,
        winner=winner,
        verdict=wording.verdict(arms, differences, winner)
        if complete
        else wording.unfinished(len(ended), len(wanted), stopped),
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

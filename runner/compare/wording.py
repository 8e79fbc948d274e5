"""What the figures do and do not show, in plain sentences."""

from collections.abc import Sequence

from runner.compare.design import Design
from runner.compare.differences import Difference
from runner.compare.statistics import ALPHA, goals_needed
from runner.compare.tally import Tally
from runner.wording import counted

_NO_WINNER = "The data cannot pick a winner"
_NAMED_GOALS = 5


def verdict(arms: Sequence[Tally], differences: Sequence[Difference], winner: str | None) -> str:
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


def lead_on_one_goal(pair: Difference) -> str:
    return (
        f"On this goal alone, {pair.winner} was verified more often than {pair.loser}, by more "
        f"than chance explains ({p_text(pair)}). That says nothing of other goals."
    )


def p_text(pair: Difference) -> str:
    return "p < 0.001" if pair.adjusted_p_value < 0.001 else f"p = {pair.adjusted_p_value:.3f}"


def unfinished(done: int, total: int, stopped: str | None) -> str:
    if stopped:
        return f"Stopped with no winner. {stopped} Once that is mended, repeat the command."
    return f"No winner yet: {done} of {total} runs are done. Repeat the command to go on."


def notes(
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
        names = ", ".join(unchecked[:_NAMED_GOALS]) + ", ..." * (len(unchecked) > _NAMED_GOALS)
        found.append(
            f"Goals with no checks cannot be verified, and are left out of the rates: {names}."
        )
    if design.repeats > 1 and (greedy := design.greedy_models()):
        found.append(
            f"Repeats cannot differ for {', '.join(greedy)} short of a restart: at temperature 0 "
            "the seed has no effect. Add --temperature 0.7, or use --repeats 1."
        )
    return found

import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.compare.statistics import (
    clustered_rate,
    difference_interval,
    goals_needed,
    holm,
    overall_winner,
    paired_differences,
    sign_flip_p,
    wilson,
)


@pytest.mark.parametrize(
    ("successes", "size", "expected"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_single_runs_get_the_textbook_wilson_interval(successes, size, expected):
    goals = [[index < successes] for index in range(size)]
    assert clustered_rate(goals) == (successes / size, pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize("solved", [0, 4, 10])
def test_identical_repeats_do_not_narrow_the_interval(solved):
    once = [[index < solved] for index in range(10)]
    low, high = clustered_rate([goal * 50 for goal in once])[1]
    assert (low, high) == pytest.approx(clustered_rate(once)[1])
    assert high - low > 0.25


def test_repeats_narrow_the_interval_when_goals_are_alike():
    low, high = clustered_rate([[True, False] * 5] * 20)[1]
    assert wilson(0.5, 20)[0] < low <= wilson(0.5, 200)[0] < 0.5 < high


@pytest.mark.parametrize(
    ("differences", "p"),
    [([1] * 5, 2 / 32), ([1] * 9 + [-1] + [0] * 7, 22 / 1024), ([0, 0], 1), ([1, -1], 1)],
)
def test_sign_flip_test_has_the_binomial_values(differences, p):
    assert sign_flip_p(differences) == pytest.approx(p)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_sign_flip_test_equals_full_enumeration(sixths):
    sums = [abs(sum(flipped)) for flipped in product(*[(each, -each) for each in sixths])]
    expected = sum(total >= abs(sum(sixths)) for total in sums) / len(sums)
    assert sign_flip_p([each / 6 for each in sixths]) == pytest.approx(expected)


def test_difference_interval_matches_the_formula_for_a_paired_table():
    wins, losses, size = 12 + 0.5, 4 + 0.5, 40 + 2
    half = 1.959964 * (wins + losses - (wins - losses) ** 2 / size) ** 0.5 / size
    centre = (wins - losses) / size
    found = difference_interval([1] * 12 + [-1] * 4 + [0] * 24)
    assert found == pytest.approx((centre - half, centre + half))


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=40))
def test_difference_interval_has_width_and_holds_the_estimate(differences):
    low, high = difference_interval(differences)
    assert -1 <= low < high <= 1
    assert low - 1e-9 <= sum(differences) / len(differences) <= high + 1e-9


def test_holm_adjusts_in_order_of_size():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("pairs", [1, 3, 6, 15])
def test_goals_needed_is_the_first_clean_sweep_that_is_significant(pairs):
    needed = goals_needed(pairs)
    assert sign_flip_p([1] * needed) * pairs < 0.05 <= sign_flip_p([1] * (needed - 1)) * pairs


def test_only_repeats_that_both_arms_completed_are_paired():
    arms = {"a": {"g": {1: True, 2: False}, "h": {1: True}}, "b": {"g": {1: True}}}
    [pair] = paired_differences(arms, may_decide=True)
    assert (pair.goals, pair.difference) == (1, 0)


def simulated_arm(chance, goals, repeats, shape):
    """Each goal suits each arm to its own degree, which is what misleads an unpaired test."""
    rates = [chance.betavariate(*shape) for _ in range(goals)]
    return {
        str(goal): {repeat: chance.random() < rate for repeat in range(repeats)}
        for goal, rate in enumerate(rates)
    }


@pytest.mark.parametrize(("goals", "repeats", "arms"), [(8, 10, 2), (30, 3, 2), (30, 3, 3)])
def test_equal_arms_seldom_get_a_false_winner(goals, repeats, arms):
    chance, false = random.Random(1), 0
    for _ in range(400):
        drawn = {str(arm): simulated_arm(chance, goals, repeats, (0.3, 0.3)) for arm in range(arms)}
        false += any(pair.winner for pair in paired_differences(drawn, may_decide=True))
    assert false / 400 <= 0.05 + 2 * (0.05 * 0.95 / 400) ** 0.5  # the simulation's own error


def test_a_much_better_arm_is_usually_found():
    chance, found = random.Random(2), 0
    for _ in range(100):
        weak, strong = (simulated_arm(chance, 30, 3, shape) for shape in ((0.6, 1.4), (1.4, 0.6)))
        pairs = paired_differences({"weak": weak, "strong": strong}, may_decide=True)
        found += overall_winner(pairs) == "strong"
    assert found >= 90


@pytest.mark.parametrize("shape", [(0.2, 0.2), (0.2, 1.8), (5, 5)])
@pytest.mark.parametrize(("goals", "repeats"), [(4, 10), (30, 3)])
def test_interval_covers_the_true_rate(goals, repeats, shape):
    chance, covered = random.Random(3), 0
    for _ in range(500):
        arm = simulated_arm(chance, goals, repeats, shape)
        low, high = clustered_rate([list(runs.values()) for runs in arm.values()])[1]
        covered += low <= shape[0] / sum(shape) <= high
    assert covered / 500 >= 0.93
